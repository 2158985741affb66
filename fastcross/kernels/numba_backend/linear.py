"""Per-class linear scores: offsets[c] + weights[c]·(row - origin)."""

from math import inf

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, Rows, Vector, inline
from fastcross.kernels.numba_backend.lowering import HALF_TILE, TILE_ROWS
from fastcross.kernels.numba_backend.tile import multiply, pack_either_order, zero_tile
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    absolute,
    bits,
    choose,
    load,
    smaller,
    splat,
    store,
    store_first,
)


@inline
def score_classes(
    used: int, panel: Doubles, width: int, weights: Doubles, offsets: Doubles, c: int, classes: int,
    scores: Doubles, stride: int, count: int, tops: Vector, winners: Vector,
) -> tuple[Vector, Vector]:  # fmt: skip
    """Score a panel against ``used`` classes from c on. Given a constant, the compiler drops the rest."""
    tile = multiply(zero_tile(), panel, DOUBLE_STRIP, weights + c * width, width, 1, width)
    for r in range(TILE_ROWS):
        if r < used and c + r < classes:
            score = tile[r] + offsets[c + r]
            better = score > tops
            tops, winners = choose(better, score, tops), choose(better, c + r, winners)
            if stride:
                store_first(scores + (c + r) * stride, score, count)
    return tops, winners


def linear_scores(
    rows: Rows, size: int, step: int, n: int, width: int, origin: Doubles, weights: Doubles,
    offsets: Doubles, classes: int, panel: Doubles, scores: Doubles, stride: int, best: Integers,
) -> int:  # fmt: skip
    """Write each row's best class, the first on a tie, and if ``stride`` is not 0 the scores.

    They go to scores[c * stride + i]. The weights have zero rows up to a multiple of ROW_PADDING.
    ``panel`` holds one strip per feature. ``step`` is as in `pack_either_order`. Returns 0 if a
    row has no finite score.
    """
    finite = True
    for first in range(0, n, DOUBLE_STRIP):
        pack_either_order(rows, size, step, first, n - first, width, panel)
        for j in range(width):
            store(panel + j * DOUBLE_STRIP, load(panel + j * DOUBLE_STRIP) - origin[j])
        tops, winners = splat(-inf), splat(0.0)
        for c in range(0, classes, TILE_ROWS):
            given = panel, width, weights, offsets, c, classes, scores + first, stride, n - first
            if classes - c > HALF_TILE:
                tops, winners = score_classes(TILE_ROWS, *given, tops, winners)
            else:
                tops, winners = score_classes(HALF_TILE, *given, tops, winners)
        finite &= not bits(~(absolute(tops) < inf))
        store(panel, winners)
        for i in range(smaller(DOUBLE_STRIP, n - first)):
            best[first + i] = int(panel[i])
    return finite
