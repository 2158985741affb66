"""Selection by shape similarity: one feature from each cluster of features that look alike."""

from typing import Any, Self

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import Inputs
from fastcross.data.groups import members
from fastcross.data.labels import class_labels, encode_labels
from fastcross.kernels.shapes import LINKAGES
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.memory import check_memory
from fastcross.selection.base import ScoringSelector
from fastcross.selection.feature_scores import (
    SHIFTS,
    Extent,
    best_first,
    class_moments,
    fisher_ratios,
)
from fastcross.selection.shapes import Shapes, order_by_class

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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the columns of X; y holds optional class labels."""
        with self._fitting():
            rows = self._training_rows(X)
            labels = None if y is None else class_labels(y, X=rows)
            wanted, window = self._wanted(), self._checked_window(rows.shape[0])
            check_choice(self.linkage, "linkage", LINKAGES)
            check_choice(self.shift, "shift", SHIFTS)
            _check_size(rows)
            with Inputs(X=rows):
                self._cluster(np.asarray(rows), labels, wanted, window)
        return self

    def _checked_window(self, n: int) -> int:
        if self.window is None:
            return 0
        return check_count(self.window, "window", n - 1, f"one fewer than the {n} sample(s)")

    def _cluster(self, rows: Array, labels: Array | None, wanted: int, window: int) -> None:
        extent, order, scores = Extent.of(rows), np.arange(len(rows)), np.zeros(rows.shape[1])
        if labels is not None:
            codes = encode_labels(labels)[1]
            scores = fisher_ratios(class_moments(rows, codes))[0]
            order = order_by_class(rows, extent, codes)
        shapes = Shapes(rows, extent, order, self.shift, window)
        (varying,), (constant,) = extent.varies.nonzero(), (~extent.varies).nonzero()
        merges = shapes.merges(varying, self.linkage)
        self.linkage_, self.clusters_ = merges.linkage_matrix(), np.full(len(scores), -1)
        clusters = merges.clusters(min(wanted, len(varying))) if len(varying) else varying
        self.clusters_[varying] = clusters
        if labels is None:
            for places in members(clusters):
                scores[varying[places]] -= shapes.mean_distances(varying[places])
        ranked = varying[best_first(scores[varying])]
        leaders = ranked[np.unique(self.clusters_[ranked], return_index=True)[1]]
        self.scores_ = scores
        self._score_name = "minus the mean distance" if labels is None else "Fisher's ratio"
        self._keep(np.concatenate([leaders, constant])[:wanted])

    def plot(self, ax: Any = None) -> Any:
        """Draw the dendrogram, with the cut and the chosen features. Returns the axes."""
        from fastcross.plots.feature_scores import plot_dendrogram

        names, leaves = np.array(self._feature_names(), object), self.clusters_ >= 0
        return plot_dendrogram(self.linkage_, self.support_[leaves], list(names[leaves]), ax)

    def plot_scores(self, ax: Any = None) -> Any:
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
