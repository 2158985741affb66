"""Weighted rows, each job beside itself without weights."""

from functools import partial

import numpy as np

import fastcross as fc
from benchmarks.data import labelled
from benchmarks.job import Contest, Job


def weighted(call, argument, shape, whole):
    X, y = labelled(*shape, "float64")
    rng = np.random.default_rng(0)
    weights = rng.integers(1, 4, len(y)) if whole else rng.lognormal(size=len(y))
    return Contest(partial(call, X, y, **{argument: weights}), partial(call, X, y))


def leave_one_out(model):
    return partial(fc.leave_one_out, model)


CASES = [
    ("Moments.of", fc.Moments.of, "weights", (200_000, 8, 4), False),
    ("Moments.of", fc.Moments.of, "weights", (50_000, 64, 4), False),
    ("QuadraticClassifier.fit", fc.QuadraticClassifier().fit, "sample_weight", (21_000, 45, 7), False),
    ("leave_one_out", leave_one_out(fc.QuadraticClassifier()), "sample_weight", (21_000, 45, 7), True),
    ("leave_one_out", leave_one_out(fc.QuadraticClassifier()), "sample_weight", (21_000, 45, 7), False),
    ("leave_one_out", leave_one_out(fc.CrossClassifier()), "sample_weight", (400, 20, 4), False),
]  # fmt: skip
JOBS = [
    Job(
        f"{name}, weighted", f"{shape[0]:,} × {shape[1]}, {'whole' if whole else 'any'} weights",
        "the same without weights", partial(weighted, call, argument, shape, whole), 1 / 1.3, False,
    )
    for name, call, argument, shape, whole in CASES
]  # fmt: skip
