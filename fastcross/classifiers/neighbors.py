"""The k-neighbours classifier."""

from typing import Any, Self

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_finite
from fastcross.data.labels import class_labels, encode_labels
from fastcross.estimator import Classifier
from fastcross.kernels.layout import native
from fastcross.kernels.search import top_k
from fastcross.runtime.checks import check_count


class NeighborsClassifier(Classifier):
    """A vote among the k nearest training rows, by exact Euclidean search.

    A tied vote goes to the tied class with the nearest row, so the names of the classes do not
    matter. Probabilities are shares of the vote.
    """

    def __init__(self, k: int = 5) -> None:
        self.k = k

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the rows X and their labels y."""
        with self._fitting():
            rows = self._training_rows(X)
            labels = class_labels(y, X=rows)
            self.k_ = check_count(self.k, "k", len(labels), f"as there are {len(labels)} sample(s)")
            check_finite(rows, "X")
            self._gallery = native(rows).copy()
            self.classes_, self._codes = encode_labels(labels)
        return self

    def _working_width(self) -> int:
        return len(self.classes_) + 3 * self.k_

    def _probabilities(self, rows: Rows) -> Array:
        return vote(self._codes[top_k(rows, self._gallery, self.k_)[1]], len(self.classes_))

    def _best(self, rows: Rows) -> Array:
        return self._probabilities(rows).argmax(axis=1)


def vote(neighbours: Array, classes: int) -> Array:
    """Each class's share of the votes, given the classes of each row's neighbours, nearest first."""
    n, k = neighbours.shape
    cells = neighbours + classes * np.arange(n)[:, None]
    shares = np.bincount(cells.ravel(), minlength=n * classes) / k
    winners = cells[np.arange(n), shares[cells].argmax(axis=1)]
    first = shares.reshape(n, classes).argmax(axis=1) + classes * np.arange(n)
    tied = winners[winners != first]
    shares[tied] = np.nextafter(shares[tied], 1)  # so that the winner is also the argmax
    return shares.reshape(n, classes)
