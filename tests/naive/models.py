"""Textbook bridges and classifiers, straight from the formulas, on features × features matrices."""

import numpy as np
from scipy.linalg import sqrtm
from scipy.special import softmax


def scatter(rows):
    centred = rows - rows.mean(axis=0)
    return centred.T @ centred


def ridge_matrix(ridge, width):
    return np.diag(np.broadcast_to(ridge, width))


def fit_classes(
    rows,
    labels,
    kind,
    ridge=0.0,
    ridge_rows=0.0,
    priors=None,
    pooling=None,
    scales=None,
    degrees_of_freedom=np.inf,
    directions=None,
):
    """The arguments of `posterior` for the "quadratic", "linear" or "mean" model.

    With ``directions``, the directions beyond that many do not count toward a class's volume.
    """
    classes, counts = np.unique(labels, return_counts=True)
    groups, width = [rows[labels == label] for label in classes], rows.shape[1]
    means, scatters = [g.mean(axis=0) for g in groups], [scatter(g) for g in groups]
    extra, freedom = ridge_matrix(ridge, width), len(rows) - len(classes)
    if kind == "mean":
        sphere = np.eye(width) * np.trace(sum(scatters)) / (freedom * width)
        return means, [sphere] * len(classes), np.ones(len(classes))
    priors = counts if priors is None else np.array([priors[c] for c in classes])
    pooling = np.inf if kind == "linear" else None if pooling == "auto" else pooling
    scales = [scales[c] if isinstance(scales, dict) else 1.0 for c in classes]
    covariances, ridge_weights = [], []
    for own, n, scale in zip(scatters, counts, scales, strict=True):
        divisor = n - 1 + ridge_rows or 1
        if pooling is not None:
            share = (n - 1) / (n - 1 + pooling)
            own = share * own / max(n - 1, 1) * freedom + (1 - share) * scale * sum(scatters)
            divisor = freedom + ridge_rows
        covariances.append((own + scale * extra) / divisor)
        ridge_weights.append(scale / divisor)
    if directions:
        priors = priors * np.array(ridge_weights) ** ((width - directions) / 2)
    tails = np.inf if degrees_of_freedom == "auto" else degrees_of_freedom
    return means, covariances, priors, tails, directions or width


def posterior(points, means, covariances, priors, tails=np.inf, width=None):
    scores = []
    for mean, covariance, prior in zip(means, covariances, priors, strict=True):
        squares = np.sum((points - mean).T * np.linalg.solve(covariance, (points - mean).T), axis=0)
        penalty = squares if tails == np.inf else (tails + width) * np.log(1 + squares / tails)
        scores.append(np.log(prior) - np.linalg.slogdet(covariance)[1] / 2 - penalty / 2)
    return softmax(np.transpose(scores), axis=1)


def votes(points, rows, labels, k):
    order = np.argsort(((points[:, None] - rows) ** 2).sum(axis=2), axis=1, kind="stable")
    return (labels[order[:, :k], None] == np.unique(labels)).mean(axis=1)


def classify(points, rows, labels, kind, **settings):
    if kind == "neighbours":
        return votes(points, rows, labels, **settings)
    return posterior(points, *fit_classes(rows, labels, kind, **settings))


def principal_axes(rows, keep):
    if keep is None:
        return np.eye(rows.shape[1])
    _, singular, axes = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    if isinstance(keep, float):
        keep = 1 + np.sum(np.cumsum(singular**2) < keep * np.sum(singular**2))
    return axes[:keep].T


class Bridge:
    """LMMSE, or with ``components`` CCA. Ridges and pca are (measured, reference)."""

    def __init__(self, measured, reference, ridge=(0, 0), pca=(None, None), components=None):
        self.y_mean, self.x_mean, self.n = (
            measured.mean(axis=0),
            reference.mean(axis=0),
            len(measured),
        )
        self.y_axes, self.x_axes = (
            principal_axes(measured, pca[0]),
            principal_axes(reference, pca[1]),
        )
        y, x = (measured - self.y_mean) @ self.y_axes, (reference - self.x_mean) @ self.x_axes
        self.syy = y.T @ y + self.y_axes.T @ ridge_matrix(ridge[0], measured.shape[1]) @ self.y_axes
        self.sxx = (
            x.T @ x + self.x_axes.T @ ridge_matrix(ridge[1], reference.shape[1]) @ self.x_axes
        )
        self.syx, self.components, self.measured = y.T @ x, components, measured
        if components:
            wy, wx = (np.linalg.inv(sqrtm(s).real) for s in (self.syy, self.sxx))
            left, rho, right = np.linalg.svd(wy @ self.syx @ wx)
            self.rho, unit = rho[:components], np.sqrt(self.n - 1)
            self.b, self.a = wy @ left[:, :components] * unit, wx @ right[:components].T * unit

    def v(self, measured):
        return (measured - self.y_mean) @ self.y_axes @ self.b

    def u(self, reference):
        return (reference - self.x_mean) @ self.x_axes @ self.a

    def estimate(self, measured):
        if self.components:
            centred = self.v(measured) * self.rho @ (self.sxx @ self.a / (self.n - 1)).T
        else:
            centred = (measured - self.y_mean) @ self.y_axes @ np.linalg.solve(self.syy, self.syx)
        return self.x_mean + centred @ self.x_axes.T

    def channel(self, measured, canonical):
        """The points, and the H, origin and R of points = H (reference - origin) + noise."""
        if self.components:
            gain = np.diag(self.rho) if canonical else (self.x_axes @ self.a * self.rho).T
            return self.v(measured), gain, 0 if canonical else self.x_mean, np.diag(1 - self.rho**2)
        gain = np.linalg.solve(self.sxx, self.syx.T).T
        noise = (self.syy - gain @ self.syx.T) / (self.n - 1)
        return (measured - self.y_mean) @ self.y_axes, gain @ self.x_axes.T, self.x_mean, noise


def cross_classify(tests, measured, labels, reference, bridge, rule, canonical, kind, **settings):
    def estimate(rows):
        return bridge.v(rows) * bridge.rho if canonical else bridge.estimate(rows)

    known = bridge.u(reference) if canonical else reference
    if rule == "refit" and kind == "quadratic" and settings.get("ridge_rows"):
        rank = np.linalg.matrix_rank(scatter(estimate(bridge.measured)), 1e-9)
        settings = settings | {"directions": rank}
    if rule != "channel":
        return classify(
            estimate(tests),
            estimate(measured) if rule == "refit" else known,
            labels,
            kind,
            **settings,
        )
    points, gain, origin, noise = bridge.channel(tests, canonical)
    means, covariances, priors, *_ = fit_classes(known, labels, kind, **settings)
    seen = [gain @ covariance @ gain.T + noise for covariance in covariances]
    return posterior(points, [gain @ (mean - origin) for mean in means], seen, priors)


def two_views(n, q, p, classes=3, seed=0):
    """Measured rows, labels of unequal classes, and reference rows."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n) % (classes + 1) % classes)
    reference = (
        rng.standard_normal((n, p)) * rng.uniform(0.5, 2, p)
        + rng.standard_normal((classes, p))[labels]
    )
    measured = reference @ rng.standard_normal((p, q)) / np.sqrt(p) + rng.standard_normal((n, q))
    return measured + 5, labels, reference - 3
