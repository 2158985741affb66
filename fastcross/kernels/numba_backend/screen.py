"""The float32 screen.

With q and g centred and scaled, a row's score is (1 - slack) |g|² / 2 - q·g, and
2 score + (1 - slack) |q|² - SCREEN_FLOOR never exceeds |q - g|², whatever the rounding.
docs/kernels.md derives the bound.
"""

from math import inf

from fastcross.kernels.numba_backend.compiling import Doubles, Floats, Rows, inline, shared
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import (
    Tile,
    multiply,
    prefetch_square,
    read_square,
    splat_tile,
)
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
    HALF_STRIP,
    ROW_PADDING,
    bits,
    fmadd,
    load,
    load_first,
    minimum,
    read_first,
    round_up,
    smaller,
    splat,
    splat_half,
    store,
    total,
)

SCREEN_FLOOR = 1e-30  # covers underflow
SCREEN_CEILING = 1e30  # squared norms above this could overflow
SLACK_PER_FEATURE = 17 * 2.0**-27


@inline
def narrow_items(
    rows: Rows, size: int, at: int, width: int, origin: Doubles, scale: float, out: Floats
) -> float:
    """Write ``width`` items, centred, scaled and padded to whole strips; return their squared norm."""
    sums = splat(0.0)
    for j in range(0, width, DOUBLE_STRIP):
        value = read_first(rows, size, at + j, width - j)
        value = (value - load_first(origin + j, width - j)) * scale
        store(out + j, value)
        sums = fmadd(value, value, sums)
    return total(sums)


@inline
def narrow_row(
    rows: Rows, size: int, row: int, width: int, origin: Doubles, scale: float, out: Floats
) -> float:
    return narrow_items(rows, size, row * width, width, origin, scale, out)


@shared
def narrow_panel(
    rows: Rows, size: int, at: int, step: int, count: int, width: int, origin: Doubles,
    scale: float, panel: Floats, norms: Doubles,
) -> bool:  # fmt: skip
    """Centre and scale ``width`` items of ``count`` rows into one panel; keep their squared norms.

    The rows start at ``at`` and lie ``step`` apart. False if one does not fit float32.
    """
    fits = True
    for lane in range(0, FLOAT_STRIP, HALF_STRIP):
        row = smaller(lane, count - 1)
        start, sums = at + row * step, splat_half(0.0)
        for j in range(0, width, HALF_STRIP):
            if j * size & 63 == 0:
                prefetch_square(rows, size, start + FLOAT_STRIP * step + j, step)
            columns = read_square(rows, size, start + j, step, count - row, width - j)
            squares = splat_half(0.0)
            for c in range(HALF_STRIP):
                if j + c < width:
                    value = (columns[c] - origin[j + c]) * scale
                    store(panel + (j + c) * FLOAT_STRIP + lane, value)
                    squares = fmadd(value, value, squares)
            sums += squares
        store(norms + lane, sums)
        fits &= bits(sums < SCREEN_CEILING) == (1 << HALF_STRIP) - 1
    return fits


@shared
def pack_queries(
    queries: Rows, size: int, first: int, count: int, width: int, origin: Doubles, scale: float,
    buffer: Floats, panels: Floats, floors: Doubles,
) -> bool:  # fmt: skip
    """Pack ``count`` queries, negated, into panels; false if a row does not fit float32.

    ``floors`` gets the part of each query's lower bounds that no gallery row changes.
    """
    fits = True
    for i in range(0, count, FLOAT_STRIP):
        fits &= narrow_panel(
            queries, size, (first + i) * width, width, count - i, width, origin, -scale,
            panels + i * width, floors + i,
        )  # fmt: skip
    for i in range(0, round_up(count, FLOAT_STRIP), DOUBLE_STRIP):
        store(floors + i, (1 - (width + 8) * SLACK_PER_FEATURE) * load(floors + i) - SCREEN_FLOOR)
    return fits


@shared
def pack_gallery(
    gallery: Rows, size: int, first: int, count: int, width: int, origin: Doubles, scale: float,
    rows: Floats, halves: Floats,
) -> bool:  # fmt: skip
    """Pack ``count`` gallery rows. Rows that pad the last tile score infinity."""
    stride = round_up(width, DOUBLE_STRIP)
    fits = True
    for j in range(round_up(count, ROW_PADDING)):
        row = first + smaller(j, count - 1)
        norm = narrow_row(gallery, size, row, width, origin, scale, rows + j * stride)
        halves[j] = (1 - (width + 8) * SLACK_PER_FEATURE) * norm / 2 if j < count else inf
        fits &= norm < SCREEN_CEILING
    return fits


@inline
def score_tile(panel: Floats, rows: Floats, halves: Floats, j: int, width: int) -> Tile:
    """The scores of one panel of queries against the tile of packed rows that starts at row j."""
    stride = round_up(width, DOUBLE_STRIP)
    return multiply(splat_tile(halves + j), panel, FLOAT_STRIP, rows + j * stride, stride, 1, width)


@inline
def rows_below(tile: Tile, limits: Floats, scores: Floats) -> int:
    """One bit for each row of the tile with a score below its lane's limit.

    If there is one, the tile is saved in ``scores``.
    """
    least, limit = tile[0], load(limits)
    for r in range(1, TILE_ROWS):
        least = minimum(least, tile[r])
    rows = 0
    if bits(least < limit):
        for r in range(TILE_ROWS):
            rows |= (bits(tile[r] < limit) != 0) << r
            store(scores + r * FLOAT_STRIP, tile[r])
    return rows
