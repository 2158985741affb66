"""Per-class quadratic scores: offsets[c] - |factors[c] (row - means[c])|² / 2."""

from math import inf

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, Rows, Vector, inline
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import multiply, pack_either_order, zero_tile
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    ROW_PADDING,
    choose,
    fmadd,
    load,
    on_stack,
    round_up,
    smaller,
    splat,
    store,
    store_first,
)

BATCH = 4 * DOUBLE_STRIP


@inline
def whitened_norms(panel: Doubles, factor: Doubles, width: int) -> Vector:
    """The squared norm of each lane of a panel under a lower triangular factor.

    The factor has zero rows on top, up to a multiple of ROW_PADDING.
    """
    height = round_up(width, ROW_PADDING)
    padding = height - width
    norms = splat(0.0)
    for r in range(padding - padding % TILE_ROWS, height, TILE_ROWS):
        depth = r + TILE_ROWS - padding
        tile = multiply(zero_tile(), panel, DOUBLE_STRIP, factor + r * width, width, 1, depth)
        for row in range(TILE_ROWS):
            norms = fmadd(tile[row], tile[row], norms)
    return norms


def quadratic_scores(
    rows: Rows, size: int, step: int, n: int, width: int, means: Doubles, factors: Doubles,
    offsets: Doubles, classes: int, work: Doubles, scores: Doubles, stride: int, best: Integers,
) -> int:  # fmt: skip
    """Write each row's best class, the first on a tie, and if ``stride`` is not 0 the scores.

    They go to scores[c * stride + i]. ``work`` holds (BATCH + DOUBLE_STRIP) * width numbers.
    ``step`` is as in `pack_either_order`. Returns 0 if a row has no finite score.
    """
    panels, centred = work, work + BATCH * width
    tops, winners = on_stack(work, BATCH), on_stack(work, BATCH)
    finite = True
    for first in range(0, n, BATCH):
        count = smaller(BATCH, n - first)
        for i in range(0, count, DOUBLE_STRIP):
            pack_either_order(rows, size, step, first + i, count - i, width, panels + i * width)
            store(tops + i, splat(-inf))
            store(winners + i, splat(0.0))
        for c in range(classes):
            factor = factors + c * round_up(width, ROW_PADDING) * width
            for i in range(0, count, DOUBLE_STRIP):
                for j in range(width):
                    at = j * DOUBLE_STRIP
                    store(centred + at, load(panels + i * width + at) - means[c * width + j])
                score = fmadd(whitened_norms(centred, factor, width), -0.5, offsets[c])
                better = score > load(tops + i)
                store(tops + i, choose(better, score, load(tops + i)))
                store(winners + i, choose(better, c, load(winners + i)))
                if stride:
                    store_first(scores + c * stride + first + i, score, count - i)
        for i in range(count):
            best[first + i] = int(winners[i])
            finite &= tops[i] > -inf
    return finite
