"""Spoilt training data.

Each default is fitted on real rows, and again after they are spoilt in one way; the test rows stay clean,
bar their units. A cell is the rise in test error in points, as a mean over five data sets and two seeds,
and in brackets on the worst data set. A bridge's error is the share of the reference view's variance that
it leaves, the matcher's its rank-1 misses among 200, and a selector's that of `LinearClassifier` on its
choice.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

import fastcross as fc
from benchmarks.accuracy.tasks import labels_of, view_of

SETS = [  # measured, reference, training rows
    ("mfeat", "fou", "kar", 300),
    ("mfeat", "pix", "zer", 150),
    ("pbmc_citeseq", "protein", "rna", 300),
    ("tablets", "instrument2", "instrument1", 100),
    ("landuse21", "view59", "view40", 400),
]
SEEDS, TESTS = range(2), 500


def resampled(choose):
    def spoil(rng, y, x, labels, tests):
        rows = choose(rng, labels)
        return y[rows], x[rows], labels[rows], tests

    return spoil


def near_copies(rng, y, x, labels, tests):
    def jittered(view):
        return np.vstack(
            [view + 0.02 * view.std(axis=0) * rng.normal(size=view.shape) for _ in range(4)]
        )

    return jittered(y), jittered(x), np.tile(labels, 4), tests


def interpolated(rng, y, x, labels, tests):
    """As many rows again, each between two rows of a class."""
    partners = np.array([rng.choice(np.flatnonzero(labels == label)) for label in labels])
    shares = rng.random((len(labels), 1))
    y, x = (np.vstack([view, view + shares * (view[partners] - view)]) for view in (y, x))
    return y, x, np.tile(labels, 2), tests


def bad_rows(change, count=1, both=False):
    def spoil(rng, y, x, labels, tests):
        y, x = y.copy(), x.copy()
        for view in (y, x)[: 1 + both]:
            view[:count] = change(view[:count])
        return y, x, labels, tests

    return spoil


def more_columns(make):
    def spoil(rng, y, x, labels, tests):
        extra = make(rng, np.vstack([y, tests]), len(y))
        return np.hstack([y, extra[: len(y)]]), x, labels, np.hstack([tests, extra[len(y) :]])

    return spoil


def nearly_constant(rng, rows, training):
    column = np.zeros((len(rows), 1))
    column[0], column[training:] = 1e-7, 1e-5
    return column


def in_units(make):
    def spoil(rng, y, x, labels, tests):
        units = make(rng, y.shape[1])
        return y * units, x, labels, tests * units

    return spoil


WAYS = {
    "Each row twice": resampled(lambda rng, labels: np.arange(2 * len(labels)) // 2),
    "A tenth of the rows five times": resampled(
        lambda rng, labels: np.r_[
            np.arange(len(labels)), np.repeat(np.arange(len(labels) // 10), 4)
        ]
    ),
    "Four near copies": near_copies,
    "Interpolated rows": interpolated,
    "A pair of −9999": bad_rows(lambda rows: -9999, both=True),
    "Three measured rows × 1,000": bad_rows(lambda rows: 1000 * rows, 3),
    "One cell of 1e9": bad_rows(lambda rows: np.c_[1e9, rows[:, 1:]]),
    "30 rare indicators": more_columns(lambda rng, rows, n: rng.random((len(rows), 30)) < 0.004),
    "A nearly constant column": more_columns(nearly_constant),
    "A column of row numbers": more_columns(
        lambda rng, rows, n: 1e3 * rng.permutation(len(rows))[:, None]
    ),
    "Units from 0.01 to 100": in_units(lambda rng, width: 10 ** rng.uniform(-2, 2, width)),
    "One column × 10,000": in_units(lambda rng, width: np.r_[1e4, np.ones(width - 1)]),
}


def bridge_error(bridge):
    return lambda y, x, labels, tests, known, truth: (
        1 - r2_score(known, bridge().fit(y, x).predict(tests), multioutput="variance_weighted")
    )


def classifier_error(classifier):
    return lambda y, x, labels, tests, known, truth: (
        1 - classifier().fit(y, labels).score(tests, truth)
    )


def cross_error(y, x, labels, tests, known, truth):
    return 1 - fc.CrossClassifier().fit(y, labels, reference=x).score(tests, truth)


def matcher_error(y, x, labels, tests, known, truth):
    return 1 - fc.CrossMatcher().fit(y, x).score(tests[:200], known[:200])


def selector_error(selector):
    def error(y, x, labels, tests, known, truth):
        kept = selector(5).fit(y, labels).get_support()
        return 1 - fc.LinearClassifier().fit(y[:, kept], labels).score(tests[:, kept], truth)

    return error


DEFAULTS = {
    "LMMSE": bridge_error(fc.LMMSE),
    "CCA": bridge_error(fc.CCA),
    "Linear": classifier_error(fc.LinearClassifier),
    "Quadratic": classifier_error(fc.QuadraticClassifier),
    "CrossClassifier": cross_error,
    "CrossMatcher": matcher_error,
    "Fisher": selector_error(fc.FisherSelector),
    "Sequential": selector_error(fc.SequentialSelector),
}


def rises(ways=WAYS, defaults=DEFAULTS, seeds=SEEDS):
    for data, measured, reference, count in SETS:
        y, x, labels = view_of(data, measured), view_of(data, reference), labels_of(data)
        for seed in seeds:
            rng = np.random.default_rng(seed)
            train, test, _ = np.split(rng.permutation(len(y)), [count, count + TESTS])
            clean, answers = (y[train], x[train], labels[train], y[test]), (x[test], labels[test])
            before = {name: error(*clean, *answers) for name, error in defaults.items()}
            for way, spoil in ways.items():
                spoilt = spoil(np.random.default_rng(seed), *clean)
                for name, error in defaults.items():
                    yield (
                        way,
                        name,
                        f"{data} {measured}",
                        100 * (error(*spoilt, *answers) - before[name]),
                    )


def results():
    by_set = (
        pd.DataFrame(rises(), columns=["way", "default", "set", "rise"])
        .groupby(["way", "default", "set"])
        .rise.mean()
    )
    for way in WAYS:
        cells = {
            name: f"{by_set[way, name].mean():.1f} ({by_set[way, name].max():.1f})"
            for name in DEFAULTS
        }
        yield {"Spoilt by": way, **cells}
