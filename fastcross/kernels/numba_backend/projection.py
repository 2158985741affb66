"""An affine map of rows. A row's result does not depend on the rows around it."""

from fastcross.kernels.numba_backend.compiling import Doubles, Rows
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import (
    multiply,
    multiply_panels,
    pack_either_order,
    prefetch_items,
    zero_tile,
)
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    ROW_PADDING,
    load,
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


def project_to_few(
    rows: Rows, size: int, step: int, n: int, width: int, origin: Doubles, panels: Doubles,
    offset: Doubles, columns: int, work: Doubles, out: Doubles,
) -> None:  # fmt: skip
    """The same to the last bit, with rows in the lanes, for a matrix of one panel.

    ``step`` is as in `pack_either_order`, and ``work`` holds one strip per feature and one more.
    """
    sums = work + width * DOUBLE_STRIP
    for first in range(0, n, DOUBLE_STRIP):
        pack_either_order(rows, size, step, first, n - first, width, work)
        for j in range(width):
            store(work + j * DOUBLE_STRIP, load(work + j * DOUBLE_STRIP) - origin[j])
        for c in range(0, columns, TILE_ROWS):
            for start in range(0, width, DEPTH):
                at, depth = start * DOUBLE_STRIP, smaller(DEPTH, width - start)
                tile = multiply(
                    zero_tile(), work + at, DOUBLE_STRIP, panels + at + c, 1, DOUBLE_STRIP, depth
                )
                for r in range(TILE_ROWS):
                    if c + r < columns:
                        to = out + first * columns + c + r
                        store(sums, tile[r])
                        for i in range(smaller(DOUBLE_STRIP, n - first)):
                            to[i * columns] = (to[i * columns] if start else offset[c + r]) + sums[
                                i
                            ]
