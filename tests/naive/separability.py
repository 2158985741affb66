"""Divergences by their textbook formulas, and by numerical integration of their definitions."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def random_gaussian(rng, width, spread=1.0):
    root = np.eye(width) + 0.4 * rng.normal(size=(width, width)) / np.sqrt(width)
    return spread * rng.normal(size=width), root @ root.T


def class_gaussians(X, y, ridge=0.0, ridge_rows=0.0):
    found = []
    for label in np.unique(y):
        rows = X[y == label]
        centred = rows - rows.mean(axis=0)
        scatter = centred.T @ centred + np.eye(X.shape[1]) * ridge
        found.append((rows.mean(axis=0), scatter / (len(rows) - 1 + ridge_rows)))
    return found


def _log_det(matrix):
    return np.linalg.slogdet(matrix)[1]


def chernoff_terms(a, b, alpha):
    gap, blend = a[0] - b[0], (1 - alpha) * a[1] + alpha * b[1]
    if np.linalg.eigvalsh(blend)[0] <= 0:
        return -np.inf, -np.inf
    logs = _log_det(blend) - (1 - alpha) * _log_det(a[1]) - alpha * _log_det(b[1])
    return alpha * (1 - alpha) / 2 * gap @ np.linalg.solve(blend, gap), logs / 2


def kullback_leibler(a, b):
    gap, inverse = a[0] - b[0], np.linalg.inv(b[1])
    logs = _log_det(b[1]) - _log_det(a[1])
    return (np.trace(inverse @ a[1]) + gap @ inverse @ gap - len(gap) + logs) / 2


def _derived(measure, alpha, chernoff, forward, backward):
    if measure == "chernoff" and alpha is None:
        options = {"xatol": 1e-9}
        return -minimize_scalar(lambda s: -chernoff(s), bounds=(0, 1), options=options).fun
    coefficient = np.exp(-chernoff(0.5))
    return {
        "bhattacharyya": lambda: chernoff(0.5),
        "bhattacharyya-coefficient": lambda: coefficient,
        "hellinger": lambda: np.sqrt(max(1 - coefficient, 0)),
        "jeffries-matusita": lambda: 2 * (1 - coefficient),
        "kullback-leibler": lambda: forward,
        "symmetric-kullback-leibler": lambda: forward + backward,
        "transformed-divergence": lambda: 2 * (1 - np.exp(-(forward + backward) / 8)),
        "chernoff": lambda: chernoff(alpha),
        "renyi": lambda: forward if alpha == 1 else chernoff(alpha) / (1 - alpha),
    }[measure]()


def closed_form(a, b, measure, alpha=None):
    mean, covariance = chernoff_terms(a, b, 0.5)
    parts = {
        "mahalanobis": np.sqrt(8 * mean),
        "bhattacharyya-mean": mean,
        "bhattacharyya-covariance": covariance,
    }
    if measure in parts:
        return parts[measure]
    both_ways = kullback_leibler(a, b), kullback_leibler(b, a)
    return _derived(measure, alpha, lambda s: sum(chernoff_terms(a, b, s)), *both_ways)


def table(gaussians, measure, alpha=None):
    return np.array([[closed_form(a, b, measure, alpha) for b in gaussians] for a in gaussians])


def log_masses(gaussians, reach=16.0, side=301):
    """The logarithm of each Gaussian's mass in each cell of a grid, in one or two features."""
    axis = np.linspace(-reach, reach, side)
    width = len(gaussians[0][0])
    grid = np.stack(np.meshgrid(*[axis] * width), axis=-1).reshape(-1, width)
    cell = width * np.log(axis[1] - axis[0])
    return [multivariate_normal(*gaussian).logpdf(grid) + cell for gaussian in gaussians]


def integrated(a, b, measure, alpha=None):
    p, q = log_masses([a, b])
    if measure == "jensen-shannon":
        middle = np.logaddexp(p, q) - np.log(2)
        return (np.exp(p) @ (p - middle) + np.exp(q) @ (q - middle)) / 2
    both_ways = np.exp(p) @ (p - q), np.exp(q) @ (q - p)
    return _derived(measure, alpha, lambda s: -logsumexp(s * p + (1 - s) * q), *both_ways)


def bayes_error(gaussians, priors):
    masses = np.exp(log_masses(gaussians, side=4001)) * np.array(priors)[:, None]
    return (masses.sum(axis=0) - masses.max(axis=0)).sum()


def sampled_jensen_shannon(a, b, rng, count):
    sources, total = (multivariate_normal(*a), multivariate_normal(*b)), 0
    for own, other in (sources, sources[::-1]):
        rows = own.rvs(count, random_state=rng)
        total += np.mean(np.log(2) - np.logaddexp(0, other.logpdf(rows) - own.logpdf(rows)))
    return total / 2


class World:
    """Gaussian classes in the reference view, and a noisy linear sensor of them."""

    def __init__(self, seed, reference, measured, priors, spread=1.0, noise=0.7, pooled=False):
        self.rng, self.priors, self.noise = np.random.default_rng(seed), priors, noise
        self.classes = [random_gaussian(self.rng, reference, spread) for _ in priors]
        if pooled:
            self.classes = [(mean, self.classes[0][1]) for mean, _ in self.classes]
        self.sensor = self.rng.normal(size=(reference, measured)) / np.sqrt(reference)

    def draw(self, count):
        """Measured rows, labels, reference rows."""
        y = self.rng.choice(len(self.priors), count, p=self.priors)
        X = self.rng.normal(size=(count, len(self.sensor)))
        for label, (mean, covariance) in enumerate(self.classes):
            X[y == label] = X[y == label] @ np.linalg.cholesky(covariance).T + mean
        noise = self.noise * self.rng.normal(size=(count, self.sensor.shape[1]))
        return X @ self.sensor + noise + 3, y, X - 2
