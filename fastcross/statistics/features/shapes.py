"""The shapes of features, and their clusters."""

import numpy as np

from fastcross.kernels.projection import Projection
from fastcross.kernels.shapes import agglomerate, row_starts, shape_distances
from fastcross.kernels.tiles import Tile
from fastcross.statistics.features.feature_scores import Extent, best_first
from fastcross.validation import Array

_CLEAR_GAP = 1e-10  # more than `best_first` takes for a tie


class Shapes:
    """Each feature's shares of its sum, in one order of the rows, smoothed.

    Smoothing is a running sum, or with a ``window`` a moving average. The shape of equal shares is
    subtracted from all, which changes no distance and saves their digits.
    """

    def __init__(self, rows: Array, extent: Extent, order: Array, shift: str, window: int) -> None:
        scales = extent.scales(shift) / (extent.count * max(window, 1))
        self._scaling = np.array([extent.low, extent.excess / extent.count, scales])
        self._tile, self._order, self._window = Tile.of(rows), order, window

    def distances(self, columns: Array) -> Array:
        """The condensed Euclidean distances between the shapes of these columns."""
        return shape_distances(self._tile, self._order, columns, self._scaling, self._window)

    def tree(self, columns: Array, linkage: str) -> Array:
        """Their hierarchical clustering, as SciPy's linkage matrix."""
        count = len(columns)
        if count < 2:
            return np.empty((0, 4))
        heights, pairs = agglomerate(self.distances(columns), count, linkage)
        order = np.argsort(heights, kind="stable")
        nodes, sizes, tree = list(range(count)), [1] * count, []
        for height, (a, b) in zip(heights[order].tolist(), pairs[order].tolist(), strict=True):
            sizes[a] += sizes[b]
            tree.append((*sorted((nodes[a], nodes[b])), height, sizes[a]))
            nodes[a] = count + len(tree) - 1
        return np.array(tree)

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


def cut_tree(tree: Array, clusters: int) -> Array:
    """The cluster of each leaf once that many are left, numbered in the order of their first leaves."""
    count = len(tree) + 1
    roots, children = list(range(2 * count - clusters)), tree[:, :2].astype(np.intp).tolist()
    for merge in reversed(range(count - clusters)):
        a, b = children[merge]
        roots[a] = roots[b] = roots[count + merge]
    _, firsts, places = np.unique(roots[:count], return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[places]


def order_by_class(rows: Array, extent: Extent, codes: Array) -> Array:
    """An order of the rows that depends neither on the order they came in nor on the classes' names.

    A row's level is the sum of its features, each scaled to its range. Classes go by their mean
    level, and rows within a class by their own. A second, irregular sum settles ties.
    """
    weights = 1 / np.where(extent.varies, extent.high - extent.low, np.inf)
    irregular = np.sin(extent.varies.cumsum())  # no whole multiples of these cancel
    keys = Projection(extent.low, np.column_stack([weights, weights * irregular]))(rows)
    order = _by_two_keys(*keys.T)
    counts = np.bincount(codes)
    means = (np.bincount(codes[order], key[order]) / counts for key in keys.T)
    places = _by_two_keys(*means).argsort().astype(np.min_scalar_type(len(counts)))
    return order[np.argsort(places[codes[order]], kind="stable")]


def _by_two_keys(first: Array, second: Array) -> Array:
    """Rising by the first key, and by the second where the first differs by mere rounding."""
    order = np.argsort(first)
    rising = first[order]
    if (np.diff(rising) > _CLEAR_GAP * np.abs(rising[1:])).all():
        return order
    order = np.argsort(second)
    return order[best_first(-first[order])]
