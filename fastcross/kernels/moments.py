"""Grouped counts, means and scatter, in one pass over the rows."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, aligned, aligned_zeros, native
from fastcross.runtime import thresholds
from fastcross.runtime.memory import check_memory
from fastcross.runtime.settings import thread_count
from fastcross.runtime.threads import cut, round_up, run_tasks

# One scatter matrix per group; their sum alone; or each group's diagonal alone.
Form = Literal["full", "pooled", "diagonal"]
Sums = tuple[Array, Array, Array, Array]  # counts, masses, means, scatter

_CHUNK = 128  # as in the kernel
_NO_WEIGHTS = np.empty(0)
_MOST_PARTS = 64
_PART_ITEMS = 2**23  # all parts together hold no more numbers than this, or else there are two


def partial_moments(
    views: Sequence[Rows],
    codes: Array | None,
    groups: int,
    form: Form,
    weights: Array | None = None,
) -> list[Sums]:
    """The moments of successive parts of one view, or of two side by side.

    The parts depend on the shape alone, so that neither threads nor layout change their sum. Where
    there is only one, threads share out the columns of its scatter. Rows of weight 0 are not read.
    """
    n, width = views[0].shape[0], sum(view.shape[1] for view in views)
    diagonal = form == "diagonal"
    shape = (groups, width) if diagonal else (1 if form == "pooled" else groups, width, width)
    items = math.prod(shape)
    check_memory(4 * items, "the scatter matrices", "use fewer features or classes")
    work = n * (width + 8) * (32 if diagonal else width + 32)
    wide = width >= thresholds.WIDE_SCATTER and not diagonal
    parts = _count_parts(n * width, work, items, wide)
    bands = _bands(
        width, thread_count() if wide and parts == 1 and work > thresholds.SMALL_JOB else 1
    )
    block_rows = max(
        2 * thresholds.CONVERTED_ITEMS // width,
        min(_CHUNK * groups, 8 * thresholds.CONVERTED_ITEMS // width),
        1,
    )
    block_rows = (
        block_rows // _CHUNK * _CHUNK or block_rows
    )  # each chunk is a pass over the scatter
    # One spare half strip keeps the rows of a chunk out of each other's cache sets.
    stride = round_up(width, DOUBLE_STRIP) + DOUBLE_STRIP // 2

    def accumulate(part: slice, band: tuple[int, int], scatter: Array) -> Sums:
        counts = np.zeros(groups, np.int64)
        masses = np.zeros(groups)
        means = np.zeros((groups, width))
        work = aligned_zeros(min(n, _CHUNK), stride)
        panels = aligned(0 if diagonal else work.size + stride)
        for start in range(part.start, part.stop, block_rows):
            rows = slice(start, min(start + block_rows, part.stop))
            blocks = [native(view[rows]) for view in views]
            left, right = blocks[0], blocks[-1]
            some = _NO_WEIGHTS if weights is None else weights[rows]
            order, starts = _by_group(
                len(left), None if codes is None else codes[rows], groups, some
            )
            counts += starts[1:] - starts[:-1]
            kernel("moments.accumulate_moments")(
                left, left.itemsize, left.shape[1], right, right.itemsize, width - left.shape[1],
                order, starts[1:], groups, weights is not None, some, diagonal, work, stride,
                panels, masses, means, scatter, 0 if form == "pooled" else items // groups, *band,
            )  # fmt: skip
        if not diagonal:
            kernel("moments.mirror_lower")(scatter, len(scatter), width, *band)
        return counts, masses, means, scatter

    def moments_of(part: slice) -> Sums:
        scatter = np.zeros(shape)
        sums = run_tasks(lambda band: accumulate(part, band, scatter), bands)[0]
        check_result(scatter if diagonal else scatter.diagonal(0, 1, 2))
        return sums

    return run_tasks(moments_of, cut(n, -(-n // parts)))


def _count_parts(numbers: int, work: int, items: int, wide: bool) -> int:
    """A power of two, small enough that adding up the parts costs little beside making them."""
    wanted = min(
        work // thresholds.SMALL_JOB, numbers // (8 * items), _PART_ITEMS // items, _MOST_PARTS
    )
    least = 2 if work > 1.5 * thresholds.SMALL_JOB + 300 * items and not wide else 1
    return max(1 << max(wanted, 1).bit_length() - 1, least)


def _bands(width: int, count: int) -> list[tuple[int, int]]:
    """Runs of whole strips of columns that hold equal shares of a lower triangle."""
    shares = (1 - math.sqrt(1 - band / count) for band in range(count + 1))
    edges = {min(round_up(int(share * width), DOUBLE_STRIP), width) for share in shares}
    return list(pairwise(sorted(edges)))


def _by_group(count: int, codes: Array | None, groups: int, weights: Array) -> tuple[Array, Array]:
    """The rows in order of their groups, without those of weight 0, and the edges of the groups."""
    if weights.size and not weights.min():
        kept = np.flatnonzero(weights > 0)
        order, starts = _by_group(
            len(kept), None if codes is None else codes[kept], groups, _NO_WEIGHTS
        )
        return kept[order], starts
    if codes is None:
        return np.arange(count), np.array([0, count])
    order, starts = np.empty(count, np.int64), np.empty(groups + 2, np.int64)
    kernel("columns.sort_by_group")(codes.astype(np.int64), count, groups, starts, order)
    return order, starts[:-1]
