"""Missing cells.

Cells are missing from every row of both views, in training and in the tests: each at random, or as one
run of neighbouring columns in each row. There are 600 labelled reference rows, 400 unlabelled pairs and
1,000 tests, from one seed. Figures are means over two ordered pairs of mfeat's views, and over both
directions of pbmc_citeseq, of which the 80 most variable genes are kept so that the rivals finish. The
first rival is an `IterativeImputer` for each view, on standardised columns, before our default. The second
is pseudo-labelling with `HistGradientBoostingClassifier`. Times are processor seconds of one fit.
"""

import time
import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.preprocessing import StandardScaler

import fastcross
from benchmarks.accuracy.recipes import cached
from benchmarks.accuracy.tasks import labels_of, view_of

DIRECTIONS = {
    "mfeat": [("kar", "zer"), ("fou", "kar")],
    "pbmc_citeseq": [("rna", "protein"), ("protein", "rna")],
}
KNOWN, PAIRED, TESTED = slice(0, 600), slice(600, 1000), slice(1000, 2000)
MOST_COLUMNS = 80


def shuffled(rows):
    return rows[np.random.default_rng(0).permutation(len(rows))[: TESTED.stop]]


def with_gaps(data, view, share, pattern):
    rows = view_of(data, view)
    rows = shuffled(rows)[:, np.sort(np.argsort(-rows.var(axis=0))[:MOST_COLUMNS])]
    rng, (count, width) = np.random.default_rng(list(view.encode())), rows.shape
    if pattern == "at random":
        return np.where(rng.random(rows.shape) < share, np.nan, rows)
    offsets = (np.arange(width) - rng.integers(width, size=(count, 1))) % width
    return np.where(offsets < round(share * width), np.nan, rows)


@cached
def imputed(data, view, share, pattern, first):
    """The filled rows, and the seconds of the fit, whose training rows begin at ``first``."""
    rows = with_gaps(data, view, share, pattern)
    training = rows[first : PAIRED.stop]
    scaler, start = StandardScaler().fit(training), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        imputer = IterativeImputer(random_state=0).fit(scaler.transform(training))
    seconds = time.process_time() - start
    return scaler.inverse_transform(imputer.transform(scaler.transform(rows))), seconds


@cached
def boosting_error(data, direction, share, pattern):
    x, y = (with_gaps(data, view, share, pattern) for view in direction)
    labels = shuffled(labels_of(data))
    teacher = HistGradientBoostingClassifier().fit(x[KNOWN], labels[KNOWN])
    student = HistGradientBoostingClassifier().fit(y[PAIRED], teacher.predict(x[PAIRED]))
    return 1 - student.score(y[TESTED], labels[TESTED])


def error_and_seconds(x, y, labels):
    start = time.process_time()
    model = fastcross.CrossClassifier().fit(
        y[PAIRED], reference=x[PAIRED], labelled=(x[KNOWN], labels[KNOWN])
    )
    seconds = time.process_time() - start
    return 1 - model.score(y[TESTED], labels[TESTED]), seconds


def figures(data, direction, *gaps):
    labels = shuffled(labels_of(data))
    ours, seconds = error_and_seconds(*(with_gaps(data, v, *gaps) for v in direction), labels)
    x, first = imputed(data, direction[0], *gaps, KNOWN.start)
    y, second = imputed(data, direction[1], *gaps, PAIRED.start)
    theirs, third = error_and_seconds(x, y, labels)
    return {
        "Our error": ours,
        "IterativeImputer's": theirs,
        "Boosting's": boosting_error(data, direction, *gaps),
        "Our seconds": seconds,
        "IterativeImputer's seconds": first + second + third,
    }


def results():
    for data, share, pattern in product(DIRECTIONS, (0.1, 0.3), ("at random", "in runs")):
        runs = pd.DataFrame(figures(data, way, share, pattern) for way in DIRECTIONS[data])
        means = {name: f"{value:.3f}" for name, value in runs.mean().items()}
        yield {"Task": f"{data}, {share:.0%} {pattern}"} | means
