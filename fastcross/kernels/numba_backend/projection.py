"""An affine map of rows. A row's result does not depend on the rows around it."""

from fastcross.kernels.numba_backend.compiling import Doubles, Rows
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import multiply_panels, prefetch_items
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    ROW_PADDING,
    load_first,
    read_first,
    round_up,
    smaller,
    store,
)

BATCH, DEPTH, SMALL_MATRIX = 64, 256, 2048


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
            to = out + first * columns
            multiply_panels(work, stride, count, depth, panels, start, width, offset, columns, to)
