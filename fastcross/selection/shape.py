"""Selection by shape similarity: one feature from each cluster of features that look alike."""

from typing import TYPE_CHECKING, Self

import numpy as np

from fastcross.data.arrays import Data, Rows
from fastcross.data.finite import Inputs
from fastcross.kernels.shapes import LINKAGES
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.memory import check_memory
from fastcross.selection.base import ScoringSelector
from fastcross.selection.feature_scores import SHIFTS, best_first
from fastcross.selection.shapes import cluster_shapes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_FEATURES = 30_000


class ShapeSelector(ScoringSelector):
    """Cluster the features by their shapes, and keep one of each cluster.

    A feature's shape is its shares of its sum over the rows, smoothed. With labels, the rows are put
    in an order of their own, class by class, and each cluster's best by Fisher's ratio is kept.
    Without, they stay in the order given, and each cluster's medoid is kept. Constant features have
    no shape, and are chosen last. There can be at most 30,000 features.

    Parameters
    ----------
    n_features : int
    window : int, optional
        Smooth by a moving average of this many rows. The default is a running sum.
    linkage : "average", "single", "complete" or "ward"
    shift : "absolute" or "minimum"
        As in `EntropySelector`.

    Attributes
    ----------
    clusters_ : (features,), each feature's cluster from 0, or -1 if it is constant
    linkage_ : SciPy's linkage matrix, whose leaves are the features that are not constant
    scores_ : (features,), Fisher's ratio, or without labels minus the mean distance within the cluster
    support_ : (features,) bool
    """

    _needs_labels = False

    def __init__(
        self,
        n_features: int,
        *,
        window: int | None = None,
        linkage: str = "average",
        shift: str = "absolute",
    ) -> None:
        self.n_features = n_features
        self.window = window
        self.linkage = linkage
        self.shift = shift

    def fit(self, X: Data, y: Data = None) -> Self:
        """Cluster the columns of X; y holds optional class labels."""
        with self._fitting():
            rows, labels = (
                (self._training_rows(X), None) if y is None else self._labelled_rows(X, y)
            )
            wanted, n, window = self._wanted(), rows.shape[0], 0
            if self.window is not None:
                window = check_count(
                    self.window, "window", n - 1, f"one fewer than the {n} sample(s)"
                )
            check_choice(self.linkage, "linkage", LINKAGES)
            check_choice(self.shift, "shift", SHIFTS)
            _check_size(rows)
            with Inputs(X=rows):
                self.clusters_, self.scores_, self.linkage_ = cluster_shapes(
                    np.asarray(rows), labels, wanted, self.linkage, self.shift, window
                )
            self._score_name = "minus the mean distance" if labels is None else "Fisher's ratio"
            varying, constant = (
                np.flatnonzero(self.clusters_ >= 0),
                np.flatnonzero(self.clusters_ < 0),
            )
            ranked = varying[best_first(self.scores_[varying])]
            best = ranked[np.unique(self.clusters_[ranked], return_index=True)[1]]
            self._keep(np.concatenate([best, constant])[:wanted])
        return self

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the dendrogram, with the cut and the chosen features. Returns the axes."""
        from fastcross.plots.feature_scores import plot_dendrogram

        names, leaves = np.array(self._feature_names(), object), self.clusters_ >= 0
        return plot_dendrogram(self.linkage_, self.support_[leaves], list(names[leaves]), ax)

    def plot_scores(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each feature's score, with the chosen ones marked. Returns the axes."""
        return super().plot(ax)


def _check_size(rows: Rows) -> None:
    n, width = rows.shape
    pairs, remedy = width * (width - 1) // 2, "wrap the selector in HierarchicalSelector"
    if width > MOST_FEATURES:
        raise ValueError(
            f"X has {width:,} features, whose distances would take {pairs * 8 / 1e9:,.1f} GB, and "
            f"shape selection takes at most {MOST_FEATURES:,}: {remedy}"
        )
    check_memory(
        pairs + n * (width + 24), "the shapes and their distances", f"use fewer rows, or {remedy}"
    )
