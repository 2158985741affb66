"""Gathering the outcomes of folds into one result."""

import numpy as np

from fastcross.classifiers.model import Outcome
from fastcross.data.arrays import Array
from fastcross.data.labels import join_labels
from fastcross.runtime.memory import check_memory


class Table:
    """Predictions and probabilities over all classes, filled in fold by fold."""

    def __init__(self, present: Array, known: Array, tests: int, with_probabilities: bool) -> None:
        """The classes are those ``present`` in the labels, and those ``known`` to a model."""
        self.classes = np.unique(join_labels(present, known))
        shape = tests, len(self.classes)
        check_memory(tests * shape[1], "the probabilities", "evaluate fewer rows or classes")
        self.predictions = np.empty(tests, self.classes.dtype)
        self.probabilities = np.empty(shape) if with_probabilities else None

    def write(self, indices: slice | Array, outcome: Outcome) -> None:
        self.predictions[indices], shares, classes = outcome
        if self.probabilities is None or shares is None:
            return
        if not np.array_equal(classes, self.classes):
            known, shares = shares, np.zeros((len(shares), len(self.classes)))
            shares[:, np.searchsorted(self.classes, classes)] = known
        self.probabilities[indices] = shares
