"""Rows with a fifth of their cells missing."""

import warnings
from functools import partial

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import fastcross
from benchmarks.job import Contest, Job


def views(count, width):
    rng = np.random.default_rng(0)
    labels = np.arange(count) % 4
    hidden = rng.normal(size=(4, 10))[labels] + rng.normal(size=(count, 10))
    rows = hidden @ rng.normal(size=(10, 2 * width)) / 3 + rng.normal(size=(count, 2 * width))
    rows[rng.random(rows.shape) < 0.2] = np.nan
    return rows[:, :width], labels, rows[:, width:]


def fit():
    measured, labels, reference = views(700, 48)
    model = fastcross.CrossClassifier()

    def peer():
        with warnings.catch_warnings(action="ignore"):
            y, x = (IterativeImputer().fit_transform(rows) for rows in (measured, reference))
        return model.fit(y, labels, reference=x)

    return Contest(partial(model.fit, measured, labels, reference=reference), peer)


def leave_one_out():
    measured, labels, reference = views(700, 48)
    model = fastcross.CrossClassifier()
    return Contest(
        partial(fastcross.leave_one_out, model, measured, labels, reference=reference),
        partial(model.fit, measured, labels, reference=reference),
        10,
    )


CASE = "700 × (48 + 48), a fifth of the cells missing"
JOBS = [
    Job("CrossClassifier.fit with gaps", CASE, "IterativeImputer, then ours", fit, 10, False),
    Job("leave_one_out with gaps", CASE, "ten fits", leave_one_out, in_mean=False),
]
