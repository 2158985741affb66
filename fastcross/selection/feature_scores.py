"""Scores of one feature at a time, from statistics of row blocks that add.

Fisher's ratio takes one pass: ``fisher_ratios(sum of class_moments(block, labels))``. Entropy takes
two: ``extent = sum of Extent.of(block)``, then ``sum of extent.entropy_deficits(block, shift)``.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.labels import encode_labels
from fastcross.data.sources import cluster_for
from fastcross.kernels.columns import deficit_sums, partial_extents, partial_group_moments
from fastcross.linalg.moments import Moments

SHIFTS = ("absolute", "minimum")
_ROUNDING = 4 * np.finfo(np.float64).eps
_TIE = 1e-11


@dataclass(frozen=True, eq=False)
class Extent:
    """Each feature's range, and its sum above its least value. ``a + b`` describes the rows of both."""

    count: int
    low: Array
    high: Array
    excess: Array

    @classmethod
    def of(cls, rows: Rows) -> "Extent":
        if cluster := cluster_for(rows):
            return cluster.summed(cls.of, rows)
        return reduce(add, (cls(*part) for part in partial_extents(rows)))

    def __add__(self, other: "Extent") -> "Extent":
        low = np.minimum(self.low, other.low)
        with np.errstate(over="ignore"):
            a, b = (part.excess + part.count * (part.low - low) for part in (self, other))
            excess = check_result(a + b)
        return Extent(self.count + other.count, low, np.maximum(self.high, other.high), excess)

    @cached_property
    def varies(self) -> Array:
        """Which features differ between rows by more than their last bits."""
        return self.high - self.low > np.maximum(_ROUNDING * np.abs(self.high), 1e-290)

    def shifts(self, shift: str) -> Array:
        """What is added to each feature to make it non-negative: |min|, or -min."""
        return np.abs(self.low) if shift == "absolute" else -self.low

    def scales(self, shift: str) -> Array:
        """1 over each shifted feature's mean, and 0 for a constant feature."""
        means = (self.low + self.shifts(shift)) + self.excess / self.count
        return 1 / np.where(self.varies, means, np.inf)

    def entropy_deficits(self, block: Rows, shift: str) -> Array:
        """What some of the rows add to ln(count) - entropy.

        With r = count * share, that gap is the mean of r ln r - (r - 1). Summed in this form it
        still tells apart features whose entropies all round to ln(count).
        """
        if cluster := cluster_for(block):
            return cluster.summed(lambda part: self.entropy_deficits(part, shift), block)
        return deficit_sums(block, self.shifts(shift), self.scales(shift)) / self.count


def class_moments(rows: Rows, labels: Array) -> Moments:
    """The diagonal `Moments` of each class, without converting rows of either memory order."""
    if cluster := cluster_for(rows):
        return cluster.summed(class_moments, rows, labels)
    classes, codes = encode_labels(labels)
    parts = partial_group_moments(rows, codes, len(classes))
    return reduce(add, (Moments(n, means, s, classes, "diagonal") for n, means, s in parts))


def fisher_ratios(moments: Moments) -> tuple[Array, Array]:
    """Each feature's between-class over within-class scatter, and whether it varies at all.

    The ratio is 0 for a constant feature, and infinite for one that varies only between classes.
    """
    if len(moments.counts) < 2:
        raise ValueError("y has only one class, and Fisher's ratio needs at least two")
    if moments.counts.max() < 2:
        raise ValueError("y gives every row a class of its own, so no class has any scatter")
    with np.errstate(over="ignore", invalid="ignore"):
        offsets = moments.means - moments.means[0]
        offsets -= np.einsum("g,gj->j", moments.counts / moments.count, offsets)
        between = check_result(np.einsum("g,gj,gj->j", moments.counts, offsets, offsets))
        within = check_result(moments.scatter.sum(axis=0))
    noise = _ROUNDING * np.abs(moments.means).max(axis=0)
    varies = np.sqrt((between + within) / moments.count) > noise
    if not varies.any() and 0 < noise.max() < 1e-160:
        raise ValueError("X has values too small to square in float64: rescale them")
    with np.errstate(divide="ignore", over="ignore"):
        return np.divide(between, within, out=np.zeros_like(within), where=varies), varies


def best_first(merits: Array, places: Array | None = None) -> Array:
    """Indices by falling merit. Merits that differ by mere rounding go by rising ``places``, which
    are the indices themselves by default.
    """
    order = (-merits).argsort()
    falling = merits[order]
    drops = falling[1:] < falling[:-1] * (1 - _TIE * np.sign(falling[:-1]))
    if drops.all():
        return order
    starts_level = np.concatenate([[True], drops, [True]])
    tied = np.flatnonzero(~(starts_level[:-1] & starts_level[1:]))
    among, levels = order[tied], starts_level[tied].cumsum()
    order[tied] = among[np.lexsort((among if places is None else places[among], levels))]
    return order
