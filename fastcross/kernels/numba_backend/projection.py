"""An affine map of rows. A row's result does not depend on the rows around it."""

from fastcross.kernels.numba_backend.compiling import Doubles, Rows, inline
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import (
    Tile,
    multiply,
    prefetch_items,
    zero_half_tile,
    zero_tile,
)
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    HALF_STRIP,
    ROW_PADDING,
    load_first,
    load_like,
    read_first,
    round_up,
    smaller,
    store,
    store_first,
)

BATCH, DEPTH, SMALL_MATRIX = 64, 256, 2048


@inline
def store_tile(
    tile: Tile, base: Doubles, base_step: int, count: int, left: int, out: Doubles, columns: int
) -> None:
    """out = base + tile, for the ``count`` rows by ``left`` columns that remain."""
    for r in range(TILE_ROWS):
        if r < count:
            store_first(
                out + r * columns, load_like(tile[r], base + r * base_step, left) + tile[r], left
            )


def project_rows(
    rows: Rows, size: int, n: int, width: int, origin: Doubles, panels: Doubles, offset: Doubles,
    columns: int, work: Doubles, out: Doubles,
) -> None:  # fmt: skip
    """out = (rows - origin) @ matrix + offset, with the matrix in panels of one strip of columns.

    ``work`` holds BATCH rows of up to DEPTH numbers, in whole strips.
    """
    # Under a small matrix, short batches let the next rows arrive while these are multiplied.
    batch = 2 * ROW_PADDING if width * columns <= SMALL_MATRIX else BATCH
    for first in range(0, n, batch):
        count = smaller(batch, n - first)
        for start in range(0, width, DEPTH):
            depth = smaller(DEPTH, width - start)
            stride = round_up(depth, DOUBLE_STRIP)
            for i in range(round_up(count, TILE_ROWS)):
                at = (first + smaller(i, count - 1)) * width + start
                prefetch_items(rows, size, at + 2 * ROW_PADDING * width, depth)
                for t in range(0, depth, DOUBLE_STRIP):
                    centre = load_first(origin + start + t, depth - t)
                    store(work + i * stride + t, read_first(rows, size, at + t, depth - t) - centre)
            for j in range(0, columns, DOUBLE_STRIP):
                panel, left = panels + j * width + start * DOUBLE_STRIP, columns - j
                for i in range(0, count, TILE_ROWS):
                    to = out + (first + i) * columns + j
                    base, step = (to, columns) if start else (offset + j, 0)
                    factors = panel, DOUBLE_STRIP, work + i * stride, stride, 1, depth
                    if left > HALF_STRIP:
                        tile = multiply(zero_tile(), *factors)
                        store_tile(tile, base, step, count - i, left, to, columns)
                    else:
                        half = multiply(zero_half_tile(), *factors)
                        store_tile(half, base, step, count - i, left, to, columns)
