"""The shapes of features, and their clusters."""

from typing import NamedTuple

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.groups import members
from fastcross.data.labels import encode_labels
from fastcross.kernels.projection import Projection
from fastcross.kernels.shapes import agglomerate, row_starts, shape_distances
from fastcross.kernels.tiles import Tile
from fastcross.linalg.extent import Extent
from fastcross.selection.feature_scores import (
    best_first,
    class_moments,
    fisher_ratios,
    shift_and_scale,
)


class Merges(NamedTuple):
    """By rising height, the pairs of clusters that join. Each is named by its first leaf."""

    heights: list[float]
    pairs: list[list[int]]

    def linkage_matrix(self) -> Array:
        """In SciPy's format, where the cluster that row i makes is named leaves + i."""
        leaves = len(self.pairs) + 1
        names, sizes = list(range(leaves)), [1] * leaves
        rows: list[float] = []
        for name, (height, (a, b)) in enumerate(zip(*self, strict=True), leaves):
            sizes[a] += sizes[b]
            rows += names[a], names[b], height, sizes[a]
            names[a] = name
        matrix = np.array(rows, np.float64).reshape(-1, 4)
        matrix[:, :2].sort(axis=1)
        return matrix

    def clusters(self, count: int) -> Array:
        """Each leaf's cluster once ``count`` are left, numbered in the order of their first leaves."""
        leaves = len(self.pairs) + 1
        firsts = list(range(leaves))
        for a, b in reversed(self.pairs[: leaves - count]):
            firsts[b] = firsts[a]
        return np.searchsorted(sorted(set(firsts)), firsts)


class Shapes:
    """Each feature's shares of its sum, in one order of the rows, smoothed.

    Smoothing is a running sum, or with a ``window`` a moving average. The shape of equal shares is
    subtracted from all, which changes no distance and saves their digits.
    """

    def __init__(self, rows: Array, extent: Extent, order: Array, shift: str, window: int) -> None:
        scales = shift_and_scale(extent, shift)[1] / (extent.count * max(window, 1))
        self._scaling = np.array([extent.low, extent.excess / extent.count, scales])
        self._tile, self._order, self._window = Tile.of(rows), order, window

    def distances(self, columns: Array) -> Array:
        """The condensed Euclidean distances between the shapes of these columns."""
        return shape_distances(self._tile, self._order, columns, self._scaling, self._window)

    def merges(self, columns: Array, linkage: str) -> Merges:
        """Their hierarchical clustering."""
        if len(columns) < 2:
            return Merges([], [])
        heights, pairs = agglomerate(self.distances(columns), len(columns), linkage)
        order = np.argsort(heights, kind="stable")
        return Merges(heights[order].tolist(), pairs[order].tolist())

    def mean_distances(self, columns: Array) -> Array:
        """Each of these columns' mean distance from the others."""
        count = len(columns)
        sums = np.zeros(count)
        if count > 1:
            distances = self.distances(columns)
            for i, start in enumerate(row_starts(count)[:-1].tolist()):
                later = distances[start + i + 1 : start + count]
                sums[i] += later.sum()
                sums[i + 1 :] += later
        return sums / max(count - 1, 1)


def cluster_shapes(
    rows: Array, labels: Array | None, count: int, linkage: str, shift: str, window: int
) -> tuple[Array, Array, Array]:
    """Each feature's cluster, or -1 if it is constant; each feature's score; and the linkage matrix."""
    extent, order, scores = Extent.of(rows), np.arange(len(rows)), np.zeros(rows.shape[1])
    if labels is not None:
        codes = encode_labels(labels)[1]
        scores = fisher_ratios(class_moments(rows, codes))[0]
        order = _order_by_class(rows, extent, codes)
    shapes, varying = Shapes(rows, extent, order, shift, window), np.flatnonzero(extent.varies)
    merges, clusters = shapes.merges(varying, linkage), np.full(len(scores), -1)
    clusters[varying] = merges.clusters(min(count, len(varying)))
    if labels is None:
        for cluster in members(clusters[varying]):
            scores[varying[cluster]] -= shapes.mean_distances(varying[cluster])
    return clusters, scores, merges.linkage_matrix()


def _order_by_class(rows: Array, extent: Extent, codes: Array) -> Array:
    """An order of the rows that depends neither on the order they came in nor on the classes' names.

    A row's level is the sum of its features, each scaled to its range. Classes go by their mean
    level, and rows within a class by their own. A second, irregular sum breaks ties.
    """
    weights = 1 / np.where(extent.varies, extent.high - extent.low, np.inf)
    irregular = np.sin(extent.varies.cumsum())  # no whole multiples of these cancel
    keys = Projection(extent.low, np.array([weights, weights * irregular]).T)(rows).T
    order = best_first(-keys[0], keys[1])
    counts, codes = np.bincount(codes), codes[order]
    levels, tiebreaks = (np.bincount(codes, key[order]) / counts for key in keys)
    ranks = best_first(-levels, tiebreaks).argsort().astype(np.min_scalar_type(len(counts)))
    return order[ranks[codes].argsort(kind="stable")]
