from functools import partial
from itertools import combinations

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.metrics import confusion_matrix

import fastcross
from benchmarks.data import labelled, pairs
from benchmarks.expert_choice import best_shrinkage, class_scatter, covariances_with, ordinary
from benchmarks.job import Contest, Job


def class_moments(X, y):
    groups = [np.asarray(X)[y == label] for label in np.unique(y)]
    return np.array([g.mean(axis=0) for g in groups]), np.array([np.cov(g.T) for g in groups])


def batched_chernoff(means, covariances, s=0.5):
    """One batch per class, which is faster than one batch of all pairs."""
    logs, table = np.linalg.slogdet(covariances)[1], np.zeros((len(means), len(means)))
    for j in range(1, len(means)):
        blends, gaps = (1 - s) * covariances[:j] + s * covariances[j], means[:j] - means[j]
        squared = (gaps * np.linalg.solve(blends, gaps[..., None])[..., 0]).sum(axis=1)
        ratio = np.linalg.slogdet(blends)[1] - (1 - s) * logs[:j] - s * logs[j]
        table[j, :j] = (s * (1 - s) * squared + ratio) / 2
    return table + table.T


def batched_kullback_leibler(means, covariances):
    precisions, logs = np.linalg.inv(covariances), np.linalg.slogdet(covariances)[1]
    traces = covariances.reshape(len(means), -1) @ precisions.reshape(len(means), -1).T
    gaps = means - means[:, None]
    squared = (gaps @ precisions * gaps).sum(axis=2).T
    return (traces + squared - means.shape[1] + logs - logs[:, None]) / 2


def one_chernoff(a, b, s=0.5, logs=None):
    logs = logs or [np.linalg.slogdet(each[1])[1] for each in (a, b)]
    blend, gap = (1 - s) * a[1] + s * b[1], a[0] - b[0]
    ratio = np.linalg.slogdet(blend)[1] - (1 - s) * logs[0] - s * logs[1]
    return (s * (1 - s) * gap @ np.linalg.solve(blend, gap) + ratio) / 2


def best_chernoff(a, b):
    logs = [np.linalg.slogdet(each[1])[1] for each in (a, b)]
    return -minimize_scalar(lambda s: -one_chernoff(a, b, s, logs), bounds=(0, 1)).fun


def tuned_moments(X, y):
    kept = ordinary(X)
    X, y = np.asarray(X, float)[kept], y[kept]
    means, scatter, counts = class_scatter(X, y)
    chosen = best_shrinkage(X, y, (0, 0.5, 1), densities=True)
    return means, covariances_with(scatter, counts, *chosen)


def all_pairs(classes, width, layout="float64", measure="bhattacharyya", ridge="auto"):
    X, y = labelled(classes * 3 * width, width, classes, layout)
    peer = batched_chernoff if measure == "bhattacharyya" else batched_kullback_leibler
    moments = tuned_moments if ridge == "auto" else class_moments
    return Contest(
        partial(fastcross.separability, X, y, measure, ridge), lambda: peer(*moments(X, y))
    )


def all_best_chernoff(classes, width, ridge="auto", sample=100):
    """Of many classes, the peer is timed on a ``sample`` of the pairs, with its moments given."""
    X, y = labelled(classes * 3 * width, width, classes)
    ours = partial(fastcross.separability, X, y, "chernoff", ridge)
    count = classes * (classes - 1) // 2
    if count <= sample:
        moments = tuned_moments if ridge == "auto" else class_moments
        return Contest(
            ours,
            lambda: [best_chernoff(*p) for p in combinations(zip(*moments(X, y), strict=True), 2)],
        )
    first, *others = list(zip(*class_moments(X, y), strict=True))[: sample + 1]
    return Contest(ours, lambda: [best_chernoff(first, b) for b in others], count / len(others))


def sampled_jensen_shannon(a, b, count=8192):
    rng, sources = np.random.default_rng(0), (multivariate_normal(*a), multivariate_normal(*b))
    total = 0
    for own, other in (sources, sources[::-1]):
        rows = own.rvs(count, random_state=rng)
        total += np.mean(np.log(2) - np.logaddexp(0, other.logpdf(rows) - own.logpdf(rows)))
    return total / 2


def two_gaussians(width):
    return list(zip(*class_moments(*labelled(8 * width, width, 2)), strict=True))


def one_pair(ours, peer, width):
    a, b = two_gaussians(width)
    return Contest(
        partial(ours, fastcross.Gaussian(*a), fastcross.Gaussian(*b)), partial(peer, a, b)
    )


def construction(width):
    a = two_gaussians(width)[0]
    return Contest(partial(fastcross.Gaussian, *a), partial(multivariate_normal, *a))


def bounds(classes):
    distances = fastcross.separability(*labelled(20 * classes, 4, classes))

    def peer():
        coefficients = np.exp(-distances)
        lower = (1 - np.sqrt(1 - coefficients**2)) / classes
        return -minimum_spanning_tree(-lower).sum(), np.triu(coefficients, 1).sum() / classes

    return Contest(partial(fastcross.error_bounds, distances), peer)


def moments_of_estimates(rows, width, classes, layout):
    measured, y, reference = pairs(rows, width, width, classes, layout)

    def peer():
        estimates = LinearRegression().fit(measured, reference).predict(measured)
        views = measured, reference, estimates, estimates - np.asarray(reference)
        return [class_moments(view, y) for view in views]

    return Contest(partial(fastcross.estimate_moments, measured, y, reference=reference), peer)


def forecast(width, classes):
    measured, y, reference = pairs(5000, width, width, classes)
    model = fastcross.CrossClassifier(rule="estimate").fit(measured, y, reference=reference)
    bridge, channel = (
        LinearRegression().fit(*p) for p in [(measured, reference), (reference, measured)]
    )
    classifier = QuadraticDiscriminantAnalysis().fit(reference, y)
    noise, gain = np.cov((measured - channel.predict(reference)).T), channel.coef_
    means, covariances = class_moments(reference, y)

    def peer(each=4096):
        rng = np.random.default_rng(0)
        rows = [
            rng.multivariate_normal(mean, gain @ own @ gain.T + noise, each, method="cholesky")
            for mean, own in zip(channel.predict(means), covariances, strict=True)
        ]
        predicted = classifier.predict(bridge.predict(np.concatenate(rows)))
        return confusion_matrix(np.repeat(np.arange(classes), each), predicted, normalize="true")

    return Contest(partial(fastcross.forecast, model, method="gaussian", samples=4096), peer)


BATCHED, NUMPY = "batched NumPy slogdet and solve", "NumPy slogdet and solve"
TUNED = ", tuned in NumPy"
JOBS = [
    Job(
        "separability",
        "200 classes × 32",
        BATCHED + TUNED,
        partial(all_pairs, 200, 32),
        4,
        every_instruction_set=True,
    ),
    *(
        Job(
            "separability",
            f"{classes} classes × {width}, {layout}",
            BATCHED + TUNED,
            partial(all_pairs, classes, width, layout),
        )
        for classes, width, layout in [
            (3, 4, "frame"),
            (10, 12, "frame"),
            (5, 60, "float64"),
            (500, 7, "float32"),
            (30, 90, "Fortran"),
            (6, 300, "float64"),
        ]
    ),
    *(
        Job(
            "separability",
            f"{classes} classes × {width}, {layout}, ridge=0",
            BATCHED,
            partial(all_pairs, classes, width, layout, ridge=0),
        )
        for classes, width, layout in [(3, 4, "frame"), (5, 60, "float64"), (200, 32, "float64")]
    ),
    Job(
        "separability",
        "200 classes × 32, Kullback–Leibler",
        "batched NumPy inv and slogdet" + TUNED,
        partial(all_pairs, 200, 32, measure="kullback-leibler"),
    ),
    *(
        Job(
            "separability",
            f"{classes} classes × {width}, best Chernoff",
            "SciPy's minimize_scalar" + TUNED * (classes == 5),
            partial(all_best_chernoff, classes, width),
        )
        for classes, width in [(60, 20), (5, 70)]
    ),
    *(
        Job(call, f"{width} features{note}", name, partial(one_pair, ours, peer, width))
        for call, note, ours, name, peer, widths in [
            ("divergence", "", fastcross.divergence, NUMPY, one_chernoff, (4, 300)),
            (
                "divergence",
                ", best Chernoff",
                partial(fastcross.divergence, measure="chernoff"),
                "SciPy's minimize_scalar",
                best_chernoff,
                (32,),
            ),
            ("bhattacharyya_terms", "", fastcross.bhattacharyya_terms, NUMPY, one_chernoff, (32,)),
            (
                "jensen_shannon",
                "",
                fastcross.jensen_shannon,
                "SciPy's rvs and logpdf",
                sampled_jensen_shannon,
                (2, 32),
            ),
        ]
        for width in widths
    ),
    *(
        Job(
            "Gaussian",
            f"{width} features",
            "SciPy's multivariate_normal",
            partial(construction, width),
        )
        for width in (4, 300)
    ),
    Job(
        "error_bounds",
        "200 classes",
        "NumPy and SciPy's minimum_spanning_tree",
        partial(bounds, 200),
    ),
    *(
        Job(
            "estimate_moments",
            f"{rows:,} × ({width} + {width}), {classes} classes, {layout}",
            "LinearRegression and np.cov",
            partial(moments_of_estimates, rows, width, classes, layout),
        )
        for rows, width, classes, layout in [(100, 2, 2, "float64"), (50_000, 32, 10, "float32")]
    ),
    *(
        Job(
            "forecast",
            f"{width} + {width} features, {classes} classes",
            "simulation through scikit-learn",
            partial(forecast, width, classes),
        )
        for width, classes in [(4, 2), (32, 10), (70, 2)]
    ),
]
