"""Statistics of each column of a tile, in either memory order.

A tile has ``count`` rows of ``width`` features. Its lines are ``stride`` items apart, and are
columns if ``by_column``, else rows. Per-column arrays are padded to whole strips.
"""

from fastcross.kernels.numba_backend.compiling import (
    Doubles,
    Integers,
    Rows,
    Vector,
    inline,
    shared,
)
from fastcross.kernels.numba_backend.exp_log import log_lanes
from fastcross.kernels.numba_backend.tile import prefetch_items
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    fmadd,
    load,
    maximum,
    minimum,
    on_stack,
    read,
    read_first,
    read_one,
    smaller,
    splat,
    store,
    total,
)

BATCH = 8  # lines that are read side by side
AHEAD = 512  # items that are fetched while the logarithms keep the processor busy


@inline
def deficit(r: Vector) -> Vector:
    """r ln r - (r - 1), which is never negative and keeps its digits near r = 1."""
    return fmadd(r, log_lanes(maximum(r, 1e-300)), 1.0 - r)


def column_extents(
    tile: Rows, size: int, stride: int, by_column: int, count: int, width: int, origin: Doubles,
    low: Doubles, high: Doubles, sums: Doubles,
) -> None:  # fmt: skip
    """Update each column's least and greatest value, and its sum about ``origin``."""
    if by_column:
        lows, highs = on_stack(low, DOUBLE_STRIP), on_stack(high, DOUBLE_STRIP)
        whole = count - count % DOUBLE_STRIP
        for j in range(width):
            lo, hi = low[j], high[j]
            least, most, summed = splat(lo), splat(hi), splat(0.0)
            for i in range(0, whole, DOUBLE_STRIP):
                x = read(tile, size, j * stride + i)
                least, most, summed = minimum(x, least), maximum(x, most), summed + (x - origin[j])
            store(lows, least)
            store(highs, most)
            for lane in range(DOUBLE_STRIP):
                lo = lows[lane] if lows[lane] < lo else lo
                hi = highs[lane] if highs[lane] > hi else hi
            rest = total(summed)
            for i in range(whole, count):
                one = read_one(tile, size, j * stride + i)
                lo, hi = one if one < lo else lo, one if one > hi else hi
                rest += one - origin[j]
            low[j], high[j] = lo, hi
            sums[j] += rest
        return
    for first in range(0, count, BATCH):
        for j in range(0, width, DOUBLE_STRIP):
            least, most, centre = load(low + j), load(high + j), load(origin + j)
            summed = splat(0.0)
            for i in range(first, smaller(first + BATCH, count)):
                prefetch_items(tile, size, (i + BATCH) * stride + j, DOUBLE_STRIP)
                x = read_first(tile, size, i * stride + j, width - j)
                least, most, summed = minimum(x, least), maximum(x, most), summed + (x - centre)
            store(low + j, least)
            store(high + j, most)
            store(sums + j, load(sums + j) + summed)


def column_deficits(
    tile: Rows, size: int, stride: int, by_column: int, count: int, width: int, shift: Doubles,
    scale: Doubles, sums: Doubles,
) -> None:  # fmt: skip
    """Add to each column's sum of deficit((x + shift) * scale)."""
    if by_column:
        last, whole = on_stack(sums, DOUBLE_STRIP), count - count % DOUBLE_STRIP
        for j in range(width):
            summed = splat(0.0)
            for i in range(0, whole, DOUBLE_STRIP):
                prefetch_items(tile, size, j * stride + i + AHEAD, DOUBLE_STRIP)
                summed += deficit((read(tile, size, j * stride + i) + shift[j]) * scale[j])
            x = read_first(tile, size, j * stride + whole, count - whole)
            store(last, deficit((x + shift[j]) * scale[j]))
            result = total(summed)
            for lane in range(count - whole):
                result += last[lane]
            sums[j] += result
        return
    for first in range(0, count, BATCH):
        for j in range(0, width, DOUBLE_STRIP):
            by, times, summed = load(shift + j), load(scale + j), splat(0.0)
            for i in range(first, smaller(first + BATCH, count)):
                prefetch_items(tile, size, (i + BATCH) * stride + j, DOUBLE_STRIP)
                summed += deficit((read_first(tile, size, i * stride + j, width - j) + by) * times)
            store(sums + j, load(sums + j) + summed)


def sort_by_group(
    codes: Integers, count: int, groups: int, starts: Integers, order: Integers
) -> None:
    """A counting sort: afterwards group g has the rows order[starts[g]:starts[g + 1]]."""
    for g in range(groups + 2):
        starts[g] = 0
    for i in range(count):
        starts[codes[i] + 2] += 1
    for g in range(2, groups + 2):
        starts[g] += starts[g - 1]
    for i in range(count):
        order[starts[codes[i] + 1]] = i
        starts[codes[i] + 1] += 1


_sort_by_group = shared(sort_by_group)


def column_group_sums(
    tile: Rows, size: int, stride: int, by_column: int, count: int, width: int, codes: Integers,
    groups: int, order: Integers, seen: Integers, step: int, origins: Doubles,
    sums: Doubles, squares: Doubles,
) -> None:  # fmt: skip
    """Add to each group's sums and sums of squares about the first row of it that was seen.

    The three arrays have one row of ``step`` per group. ``order`` has room for count + groups + 2
    numbers.
    """
    starts = order + count
    down, across = (1, stride) if by_column else (stride, 1)
    _sort_by_group(codes, count, groups, starts, order)
    for g in range(groups):
        if not seen[g] and starts[g] < starts[g + 1]:
            for j in range(width):
                origins[g * step + j] = read_one(tile, size, order[starts[g]] * down + j * across)
        seen[g] += starts[g + 1] - starts[g]
    if by_column:
        column = on_stack(order, BATCH)
        firsts, seconds = on_stack(sums, BATCH), on_stack(sums, BATCH)
        for j in range(0, width, BATCH):
            for c in range(BATCH):
                column[c] = smaller(j + c, width - 1) * stride
            for g in range(groups):
                at = g * step + j
                for c in range(BATCH):
                    firsts[c] = seconds[c] = 0.0
                for i in range(starts[g], starts[g + 1]):
                    for c in range(BATCH):
                        one = read_one(tile, size, column[c] + order[i]) - origins[at + c]
                        firsts[c] += one
                        seconds[c] += one * one
                for c in range(BATCH):
                    sums[at + c] += firsts[c]
                    squares[at + c] += seconds[c]
        return
    for g in range(groups):
        for first in range(starts[g], starts[g + 1], BATCH):
            for j in range(0, width, DOUBLE_STRIP):
                at = g * step + j
                centre, summed, square = load(origins + at), splat(0.0), splat(0.0)
                for i in range(first, smaller(first + BATCH, starts[g + 1])):
                    x = read_first(tile, size, order[i] * stride + j, width - j) - centre
                    summed, square = summed + x, fmadd(x, x, square)
                store(sums + at, load(sums + at) + summed)
                store(squares + at, load(squares + at) + square)
