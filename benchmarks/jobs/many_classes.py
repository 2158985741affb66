"""Hundreds of features, and up to a thousand classes, beside a ridge regression into LDA."""

from functools import cache, partial

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge, RidgeCV

import fastcross as fc
from benchmarks.data import pairs
from benchmarks.job import Contest, Job

WIDTH = 768


def recipe(regression, measured, reference, labelled):
    classifier = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(*labelled)
    return regression.fit(measured, reference), classifier


@cache
def channel():
    """Of banking77's shape."""
    measured, y, reference = pairs(9003, 384, 384, 77)
    given, labelled = (measured[:1000], reference[:1000]), (reference[2000:], y[2000:])
    model = fc.CrossClassifier(rule="channel").fit(given[0], reference=given[1], labelled=labelled)
    return model, *recipe(Ridge(), *given, labelled), measured[1000:2000]


def predict(count):
    model, ridge, classifier, tests = channel()
    rows = tests[:count]
    return Contest(partial(model.predict, rows), lambda: classifier.predict(ridge.predict(rows)))


def fit():
    """The peer's time is in proportion to the rows and classes, so it is timed on an eighth of both."""
    measured, y, reference = pairs(20_000, WIDTH, WIDTH, 1000)
    some = y < 125
    given = measured[some], reference[some], (reference[some], y[some])
    ours = partial(fc.CrossClassifier().fit, measured, y, reference=reference)
    return Contest(ours, partial(recipe, RidgeCV(np.logspace(-3, 4, 15)), *given), 8)


def leave_one_out():
    measured, y, reference = pairs(5000, WIDTH, WIDTH, 30)
    model = fc.CrossClassifier()
    ours = partial(fc.leave_one_out, model, measured, y, reference=reference)
    return Contest(ours, partial(model.fit, measured, y, reference=reference), 5)


JOBS = [
    Job("The channel's predict, 77 classes", "1,000 × 384", "Ridge into LDA",
        partial(predict, 1000), 0.2, False),
    Job("The channel's predict of one row, 77 classes", "1 × 384", "Ridge into LDA",
        partial(predict, 1), 1, False),
    Job("The ensemble's fit, 1,000 classes", "20,000 pairs of 768 + 768",
        "RidgeCV and a shrinkage LDA, timed on a sample", fit, 2, False),
    Job("The ensemble's leave_one_out, wide", "5,000 pairs of 768 + 768, 30 classes", "five fits",
        leave_one_out, 1, False),
]  # fmt: skip
