"""All distances between two sets of rows."""

from math import inf, sqrt

from fastcross.kernels.numba_backend.compiling import Doubles, Rows, shared
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import (
    centre_row,
    multiply,
    pack_panel,
    squared_distance,
    zero_tile,
)
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    bits,
    fmadd,
    load,
    lowest_bit,
    on_stack,
    round_up,
    smaller,
    splat,
    square_root,
    store,
    untyped,
    write_first,
)

# Below this share of the two squared norms, the expansion has cancelled too many digits.
CANCELLED = 2.0**-10
TILE_DOUBLES = TILE_ROWS * DOUBLE_STRIP


@shared
def pack_columns(
    b: Rows, size: int, first: int, count: int, width: int, origin: Doubles, panels: Doubles,
    norms: Doubles,
) -> None:  # fmt: skip
    """Centre ``count`` rows of b into panels, and keep their squared norms."""
    for j in range(0, count, DOUBLE_STRIP):
        panel = panels + j * width
        pack_panel(b, size, first + j, count - j, width, panel)
        for t in range(width):
            store(panel + t * DOUBLE_STRIP, load(panel + t * DOUBLE_STRIP) - origin[t])
    for j in range(round_up(count, DOUBLE_STRIP)):
        norms[j] = squared_distance(
            b, size, first + smaller(j, count - 1), untyped(origin), 8, 0, width
        )


@shared
def measure_again(
    a: Rows, a_size: int, i: int, b: Rows, b_size: int, j: int, width: int, lanes: int,
    squared: int, out: Rows, out_size: int, at: int,
) -> None:  # fmt: skip
    """Replace the distances from a[i] to the rows of b marked in ``lanes`` by direct differences."""
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        value = squared_distance(a, a_size, i, b, b_size, j + lane, width)
        write_first(out, out_size, at + lane, splat(value if squared else sqrt(value)), 1)


def pairwise_distances(
    a: Rows, a_size: int, n: int, b: Rows, b_size: int, m: int, width: int, origin: Doubles,
    squared: int, chunk: int, work: Doubles, out: Rows, out_size: int, stride: int,
) -> int:  # fmt: skip
    """out[i * stride + j] = |a[i] - b[j]|, or its square. Returns 0 if a norm is not finite."""
    panels, b_norms = work, work + chunk * width
    rows = b_norms + chunk
    a_norms = on_stack(work, TILE_ROWS)
    products = on_stack(work, TILE_DOUBLES)
    finite = True
    for start in range(0, m, chunk):
        count = smaller(chunk, m - start)
        pack_columns(b, b_size, start, count, width, origin, panels, b_norms)
        for j in range(count):
            finite &= b_norms[j] < 1e307
        for i in range(0, n, TILE_ROWS):
            for r in range(TILE_ROWS):
                row = smaller(i + r, n - 1)
                centre_row(a, a_size, row * width, origin, width, rows + r * width)
                a_norms[r] = squared_distance(a, a_size, row, untyped(origin), 8, 0, width)
                finite &= a_norms[r] < 1e307
            for j in range(0, count, DOUBLE_STRIP):
                columns = smaller(DOUBLE_STRIP, count - j)
                tile = multiply(
                    zero_tile(), panels + j * width, DOUBLE_STRIP, rows, width, 1, width
                )
                for r in range(TILE_ROWS):
                    store(products + r * DOUBLE_STRIP, tile[r])
                for r in range(smaller(TILE_ROWS, n - i)):
                    at = (i + r) * stride + start + j
                    norms = load(b_norms + j) + a_norms[r]
                    value = fmadd(load(products + r * DOUBLE_STRIP), -2.0, norms)
                    cancelled = bits(value < norms * CANCELLED) & ((1 << columns) - 1)
                    write_first(
                        out, out_size, at, value if squared else square_root(value), columns
                    )
                    if cancelled:
                        measure_again(
                            a, a_size, i + r, b, b_size, start + j, width, cancelled, squared,
                            out, out_size, at,
                        )  # fmt: skip
    return finite


def direct_distances(
    a: Rows, a_size: int, n: int, b: Rows, b_size: int, m: int, width: int, squared: int, out: Rows,
    out_size: int, stride: int,
) -> int:  # fmt: skip
    """The same by direct differences alone. Returns 0 if a distance is not finite."""
    finite = True
    for start in range(0, m, DOUBLE_STRIP):
        for i in range(n):
            for j in range(start, smaller(start + DOUBLE_STRIP, m)):
                value = squared_distance(a, a_size, i, b, b_size, j, width)
                finite &= value < inf
                write_first(
                    out, out_size, i * stride + j, splat(value if squared else sqrt(value)), 1
                )
    return finite
