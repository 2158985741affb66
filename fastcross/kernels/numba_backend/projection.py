"""An affine map of rows. A row's result does not depend on the rows around it."""

from fastcross.kernels.numba_backend.compiling import Doubles, Rows
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import (
    add_tile,
    centre_row,
    multiply,
    prefetch_items,
    zero_tile,
)
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    ROW_PADDING,
    load_first,
    round_up,
    smaller,
    store_first,
)

BATCH, DEPTH, SMALL_MATRIX = 64, 256, 2048


def project_rows(
    rows: Rows, size: int, n: int, width: int, origin: Doubles, panels: Doubles, offset: Doubles,
    columns: int, work: Doubles, out: Doubles,
) -> None:  # fmt: skip
    """out = (rows - origin) @ matrix + offset, with the matrix in panels of one strip of columns.

    ``work`` holds BATCH * DEPTH numbers.
    """
    # Under a small matrix, short batches let the next rows arrive while these are multiplied.
    batch = ROW_PADDING if width * columns <= SMALL_MATRIX else BATCH
    for first in range(0, n, batch):
        count = smaller(batch, n - first)
        for i in range(first, first + count):
            for j in range(0, columns, DOUBLE_STRIP):
                store_first(out + i * columns + j, load_first(offset + j, columns - j), columns - j)
        for start in range(0, width, DEPTH):
            depth = smaller(DEPTH, width - start)
            for i in range(round_up(count, TILE_ROWS)):
                at = (first + smaller(i, count - 1)) * width + start
                prefetch_items(rows, size, at + ROW_PADDING * width, depth)
                centre_row(rows, size, at, origin + start, depth, work + i * depth)
            for j in range(0, columns, DOUBLE_STRIP):
                panel = panels + j * width + start * DOUBLE_STRIP
                for i in range(0, count, TILE_ROWS):
                    tile = multiply(
                        zero_tile(), panel, DOUBLE_STRIP, work + i * depth, depth, 1, depth
                    )
                    add_tile(tile, out + (first + i) * columns + j, columns, count - i, columns - j)
