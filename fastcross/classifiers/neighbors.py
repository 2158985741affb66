"""The k-neighbours classifier."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastcross.classifiers.base import SampleClassifier
from fastcross.classifiers.model import ClassifierModel
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.finite import check_finite
from fastcross.data.labels import encode_labels
from fastcross.data.pairing import aligned
from fastcross.estimator import from_model
from fastcross.gaps import Familiars, GapsParameter, taking_gaps
from fastcross.kernels.layout import native
from fastcross.kernels.search import top_k
from fastcross.linalg.filling import Familiar
from fastcross.linalg.sample import Sample
from fastcross.runtime.checks import check_count


@dataclass(frozen=True, eq=False)
class Neighbors(ClassifierModel):
    classes: Array
    codes: Array  # the index of each gallery row's class
    gallery: Array
    k: int

    @classmethod
    def of(cls, gallery: Array, labels: Array, k: int) -> "Neighbors":
        k = check_count(k, "k", len(gallery), f"as there are {len(gallery)} sample(s)")
        return cls(*encode_labels(labels), gallery, k)

    def probabilities(self, rows: Rows) -> Array:
        return self.vote(top_k(rows, self.gallery, self.k)[1])

    def vote(self, neighbors: Array) -> Array:
        """Each class's share of the votes, given each row's neighbours, nearest first."""
        (n, k), classes = neighbors.shape, len(self.classes)
        cells = self.codes[neighbors] + classes * np.arange(n)[:, None]
        shares = np.bincount(cells.ravel(), minlength=n * classes) / k
        winners = cells[np.arange(n), shares[cells].argmax(axis=1)]
        first = shares.reshape(n, classes).argmax(axis=1) + classes * np.arange(n)
        tied = winners[winners != first]
        shares[tied] = np.nextafter(shares[tied], 1)  # so that the winner is also the argmax
        return shares.reshape(n, classes)

    @property
    def working_width(self) -> int:
        return len(self.classes) + 3 * self.k


class NeighborsClassifier(SampleClassifier):
    """A vote among the k nearest training rows, by exact Euclidean search.

    A tied vote goes to the tied class with the nearest row, so the names of the classes do not
    matter. Probabilities are shares of the vote.
    """

    form = None
    model_: Neighbors
    k_ = from_model("k")

    def __init__(self, k: int = 5, *, gaps: GapsParameter = "auto") -> None:
        self.k = k
        self.gaps = gaps

    @taking_gaps
    def fit(self, X: Data, y: Data) -> Self:
        """Keep a copy of the rows X and their labels y."""
        X, y = aligned(X=X, y=y)
        with self._fitting():
            rows, labels = self._labelled_rows(X, y)
            check_finite(rows, "X")
            self.model_ = Neighbors.of(native(rows).copy(), labels, self.k)
        return self

    def _kept_rows(self) -> Familiars:
        return Familiar((self.model_.gallery,)), None

    def solve(
        self, sample: Sample, shared_units: bool = False, rank: int | None = None
    ) -> Neighbors:
        assert sample.labels is not None
        return Neighbors.of(native(sample.views[0]), sample.labels, self.k)
