"""Gathering the outcomes of folds into one result."""

from typing import Any, NamedTuple

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.labels import join_labels
from fastcross.evaluation.problem import Problem
from fastcross.evaluation.results import HeldOutResult
from fastcross.runtime.memory import check_memory


class Outcome(NamedTuple):
    """What a model says of some test rows."""

    predictions: Array
    probabilities: Array | None
    classes: Array  # those that it knew, in the order of its probabilities


class Table:
    """Predictions and probabilities over all classes, filled in fold by fold."""

    def __init__(self, present: Array, known: Array, tests: int, with_probabilities: bool) -> None:
        """The classes are those ``present`` in the labels, and those ``known`` to a model."""
        self.classes = np.unique(join_labels(present, known))
        shape = tests, len(self.classes)
        check_memory(tests * shape[1], "the probabilities", "evaluate fewer rows or classes")
        self.predictions = np.empty(tests, self.classes.dtype)
        self.probabilities = np.empty(shape) if with_probabilities else None

    @classmethod
    def of(cls, problem: Problem, tests: int) -> "Table":
        fitted = problem.fitted
        return cls(problem.present, fitted.classes_, tests, hasattr(fitted, "predict_proba"))

    def write(self, places: slice | Array, outcome: Outcome) -> None:
        self.predictions[places], shares, classes = outcome
        if self.probabilities is None or shares is None:
            return
        if not np.array_equal(classes, self.classes):
            known, shares = shares, np.zeros((len(shares), len(self.classes)))
            shares[:, np.searchsorted(self.classes, classes)] = known
        self.probabilities[places] = shares

    def result(
        self, labels: Array, rows: Array, estimator: Any, path: str, recomputed: int = 0
    ) -> HeldOutResult:
        """``labels`` and ``rows`` are those of the tests."""
        found = self.predictions, self.probabilities
        return HeldOutResult(*found, labels, self.classes, rows, estimator, path, recomputed)
