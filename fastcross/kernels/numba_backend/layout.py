"""Getting rows ready for the other kernels."""

from fastcross.kernels.numba_backend.compiling import Doubles, Rows
from fastcross.kernels.numba_backend.tile import prefetch_byte, read_square
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    HALF_STRIP,
    load,
    maximum,
    minimum,
    on_stack,
    read_first,
    smaller,
    splat,
    store,
    store_first,
    write_first,
)

MOST_SAMPLED, RUN = 32, 64
SAMPLE_DOUBLES = MOST_SAMPLED * DOUBLE_STRIP


def rows_from_columns(columns: Rows, size: int, step: int, n: int, width: int, out: Rows) -> None:
    """Copy ``width`` columns of n items, which lie ``step`` apart, into rows of the same item size."""
    for first in range(0, n, RUN):
        for j in range(0, width, HALF_STRIP):
            for i in range(first, smaller(first + RUN, n), HALF_STRIP):
                for c in range(HALF_STRIP):
                    prefetch_byte(columns, ((j + c) * step + i + RUN) * size)
                rows = read_square(columns, size, j * step + i, step, width - j, n - i)
                for r in range(HALF_STRIP):
                    if i + r < n:
                        write_first(out, size, (i + r) * width + j, rows[r], width - j)


def sample_medians(
    rows: Rows, size: int, step: int, count: int, width: int, medians: Doubles
) -> float:
    """Each feature's upper median over ``count`` <= MOST_SAMPLED rows, ``step`` items apart.

    Returns the widest range of a feature among them.
    """
    ordered, ranges = on_stack(medians, SAMPLE_DOUBLES), splat(0.0)
    for j in range(0, width, DOUBLE_STRIP):
        for i in range(count):
            value = read_first(rows, size, i * step + j, width - j)
            for at in range(0, i * DOUBLE_STRIP, DOUBLE_STRIP):
                other = load(ordered + at)
                store(ordered + at, minimum(other, value))
                value = maximum(other, value)
            store(ordered + i * DOUBLE_STRIP, value)
        store_first(medians + j, load(ordered + count // 2 * DOUBLE_STRIP), width - j)
        ranges = maximum(ranges, load(ordered + (count - 1) * DOUBLE_STRIP) - load(ordered))
    store(ordered, ranges)
    widest = 0.0
    for lane in range(DOUBLE_STRIP):
        widest = max(widest, ordered[lane])
    return widest
