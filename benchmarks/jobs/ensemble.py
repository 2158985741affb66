"""The default CrossClassifier beside the pseudo-label recipe: an SVC labels the pairs for another."""

from functools import cache, partial

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import fastcross as fc
from benchmarks.data import labelled, pairs
from benchmarks.job import Contest, Job

WIDTH, CLASSES, LABELLED, TESTS = 64, 10, 600, 2000
TUNED_UP_TO, UNTUNED_UP_TO = 1000, 10_000  # pairs on which the peer is timed


@cache
def problem(count):
    measured, y, reference = pairs(count + LABELLED + TESTS, WIDTH, WIDTH, CLASSES)
    known = slice(count, count + LABELLED)
    return measured[:count], reference[:count], (reference[known], y[known]), measured[-TESTS:]


def ours(count):
    measured, reference, known, _ = problem(count)
    return partial(fc.CrossClassifier().fit, measured, reference=reference, labelled=known)


def recipe(count, tuned, size):
    """Only the student is tuned, and it learns from ``size`` of the pairs."""
    measured, reference, known, _ = problem(count)
    grid = {"C": [1, 10, 100], "gamma": np.array([0.3, 1, 3]) / (WIDTH * measured.var())}
    student = GridSearchCV(SVC(), grid, cv=5) if tuned else SVC(C=10)
    return student.fit(measured[:size], SVC(C=10).fit(*known).predict(reference[:size]))


def fit(count, tuned):
    """An SVC's time grows at least as the rows to the power 1.5, so that extends a sample's."""
    size = min(count, TUNED_UP_TO if tuned else UNTUNED_UP_TO)
    return Contest(ours(count), partial(recipe, count, tuned, size), (count / size) ** 1.5)


def predict(count):
    tests, model, peer = problem(count)[3], ours(count)(), recipe(count, False, count)
    return Contest(partial(model.predict, tests), partial(peer.predict, tests))


def leave_one_out(count):
    measured, y, reference = pairs(count, WIDTH, WIDTH, CLASSES)
    model = fc.CrossClassifier()
    return Contest(
        partial(fc.leave_one_out, model, measured, y, reference=reference),
        partial(model.fit, measured, y, reference=reference),
        5,
    )


def kernel_ridge(count):
    X, y = labelled(count, WIDTH, CLASSES)
    grid = {"alpha": [0.01, 0.1, 1], "gamma": np.array([0.3, 1, 3]) / (WIDTH * X.var())}
    peer = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=5)
    return Contest(
        partial(fc.KernelRidgeClassifier().fit, X, y), partial(peer.fit, X, np.eye(CLASSES)[y])
    )


def case(count):
    return f"{count:,} pairs of {WIDTH} + {WIDTH}, {CLASSES} classes"


JOBS = [
    *(
        Job("The ensemble's fit", case(count), "pseudo-labels, SVC on a 3 × 3 grid at five folds",
            partial(fit, count, True), 2, False)
        for count in (400, 1000)
    ),
    *(
        Job("The ensemble's fit, large", case(count), "pseudo-labels, untuned SVC, timed on a sample",
            partial(fit, count, False), 2, False)
        for count in (20_000, 100_000)
    ),
    *(
        Job("The ensemble's predict", case(count), "that SVC", partial(predict, count), 5, False)
        for count in (400, 4000)
    ),
    Job("The ensemble's leave_one_out", case(1000), "five fits", partial(leave_one_out, 1000), 1, False),
    Job("KernelRidgeClassifier.fit", f"600 × {WIDTH}", "KernelRidge on a 3 × 3 grid at five folds",
        partial(kernel_ridge, 600), 2, False),
]  # fmt: skip
