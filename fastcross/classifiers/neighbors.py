"""The k-neighbours classifier."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from fastcross.classifiers.base import SampleClassifier
from fastcross.classifiers.model import ClassifierModel
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.finite import check_finite
from fastcross.data.labels import encode_labels
from fastcross.data.pairing import aligned
from fastcross.estimator import from_model
from fastcross.gaps import Familiars, GapsParameter, taking_gaps
from fastcross.kernels.codes import Codes
from fastcross.kernels.layout import native
from fastcross.kernels.search import Part, packed_top_k
from fastcross.linalg.filling import Familiar
from fastcross.linalg.sample import Sample
from fastcross.linalg.tolerances import LEAST_GAP
from fastcross.runtime.checks import check_count
from fastcross.runtime.threads import cut, run_tasks

_TREE_ROWS = (
    2048  # times 2^features: from so many queries and entries, a tree beats comparing them all
)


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

    @cached_property
    def packed(self) -> Part:
        rows = native(self.gallery)
        return rows, Codes.kept(rows)

    def probabilities(self, rows: Rows) -> Array:
        return self.vote(self.nearest(rows, self.k, rows.shape[0]))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.gallery, balanced_tree=False, compact_nodes=False)

    def nearest(self, rows: Rows, k: int, total: int) -> Array:
        """Each row's neighbours, nearest first. ``total`` is how many rows are to be asked about.

        Many rows of very few features go through a k-d tree, which leaves ties to the search.
        """
        count, width = self.gallery.shape
        dense = isinstance(rows, np.ndarray) and isinstance(self.gallery, np.ndarray)
        if not (
            dense
            and k < count
            and min(count, total) >> width >= _TREE_ROWS
            and np.isfinite(rows).all()
        ):
            return packed_top_k(rows, [self.packed], k)[1]
        tree, parts = self._tree, cut(rows.shape[0], _TREE_ROWS)
        found = run_tasks(lambda part: tree.query(rows[part], k + 1), parts)
        distances, neighbors = map(np.concatenate, zip(*found, strict=True))
        tied = np.flatnonzero(~(distances[:, :-1] < (1 - LEAST_GAP) * distances[:, 1:]).all(axis=1))
        if len(tied):
            neighbors[tied, :k] = packed_top_k(rows[tied], [self.packed], k)[1]
        return neighbors[:, :k]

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
    """Classify by a vote among the k nearest training rows, found by exact Euclidean search.

    A tied vote goes to the tied class with the nearest row, so the names of the classes do not
    matter. The probabilities are shares of the vote. The features are not scaled.

    Parameters
    ----------
    k : int, default=5
        The number of rows that vote, at most the number of training rows.
    gaps : {"auto", "always"}, default="auto"
        When to learn to fill missing cells. "auto" waits until it meets one. Use "always" for a
        model that is fitted on complete rows, saved with `save`, and given gaps later. `resolved`
        puts the fitted filler here.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    k_ : int
        The number of rows that vote in the fitted model.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    nearest : The search alone.
    LVQClassifier : A few learnt prototypes in place of all the rows.

    Examples
    --------
    >>> from fastcross import NeighborsClassifier
    >>> model = NeighborsClassifier(k=3).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> model.predict_proba([[0.9]]).round(2)
    array([[0.67, 0.33]])
    """

    form = None
    model_: Neighbors
    k_ = from_model("k")

    def __init__(self, k: int = 5, *, gaps: GapsParameter = "auto") -> None:
        self.k = k
        self.gaps = gaps

    @taking_gaps
    def fit(self, X: Data, y: Data) -> Self:
        """Keep a copy of the rows and their labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self
            The fitted estimator.
        """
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
