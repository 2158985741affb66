"""Scores of one feature at a time, from statistics of row blocks that add."""

from functools import reduce
from operator import add

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.labels import encode_labels
from fastcross.data.sources import source_of
from fastcross.kernels.columns import deficit_sums, partial_group_moments
from fastcross.linalg.extent import LAST_BITS, Extent
from fastcross.linalg.moments import Moments

SHIFTS = ("absolute", "minimum")
_TIE = 1e-11  # merits that differ by this share are equal


def shift_and_scale(extent: Extent, shift: str) -> tuple[Array, Array]:
    """For each feature x, the a and b with which (x + a) b is not negative and has mean 1.

    The shift a is |min| or -min. A constant feature has b = 0.
    """
    shifts = np.abs(extent.low) if shift == "absolute" else -extent.low
    means = (extent.low + shifts) + extent.excess / extent.count
    return shifts, 1 / np.where(extent.varies, means, np.inf)


def entropy_deficits(rows: Rows, extent: Extent, shift: str) -> Array:
    """What some of the n rows of ``extent`` add to each feature's ln n - entropy.

    With r = n × a row's share of the feature's sum, that deficit is the mean of r ln r - (r - 1).
    Summed in this form it still tells apart features whose entropies all round to ln n.
    """
    scaling = shift_and_scale(extent, shift)
    return source_of(rows).summed(lambda block: deficit_sums(block, *scaling) / extent.count)


def class_moments(rows: Rows, labels: Array) -> Moments:
    """The diagonal `Moments` of each class, without converting rows of either memory order."""

    def of_block(block: Rows, labels: Array) -> Moments:
        classes, codes = encode_labels(labels)
        parts = partial_group_moments(block, codes, len(classes))
        return reduce(add, (Moments(n, means, s, classes, "diagonal") for n, means, s in parts))

    return source_of(rows, labels).summed(of_block)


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
    noise = LAST_BITS * np.abs(moments.means).max(axis=0)
    varies = np.sqrt((between + within) / moments.count) > noise
    if not varies.any() and 0 < noise.max() < 1e-160:
        raise ValueError("X has values too small to square in float64: rescale them")
    with np.errstate(divide="ignore", over="ignore"):
        return np.divide(between, within, out=np.zeros_like(within), where=varies), varies


def best_first(merits: Array, tiebreaks: Array | None = None) -> Array:
    """Indices by falling merit. Those that tie go by rising ``tiebreaks``, or else by rising index."""
    order = (-merits).argsort()
    falling = merits[order]
    drops = falling[1:] < falling[:-1] * (1 - _TIE * np.sign(falling[:-1]))
    if drops.all():
        return order
    starts_level = np.concatenate([[True], drops, [True]])
    tied = np.flatnonzero(~(starts_level[:-1] & starts_level[1:]))
    among, levels = order[tied], starts_level[tied].cumsum()
    order[tied] = among[np.lexsort((among if tiebreaks is None else tiebreaks[among], levels))]
    return order
