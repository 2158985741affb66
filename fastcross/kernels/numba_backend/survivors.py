"""Measuring the rows that their lower bounds do not rule out."""

from math import inf

from fastcross.kernels.numba_backend.compiling import (
    Doubles,
    Floats,
    Integers,
    Rows,
    inline,
    shared,
)
from fastcross.kernels.numba_backend.heap import offer
from fastcross.kernels.numba_backend.prefilter import (
    BOUND_FLOOR,
    bound_slack,
)
from fastcross.kernels.numba_backend.quads import as_floats
from fastcross.kernels.numba_backend.tile import squared_distance
from fastcross.kernels.numba_backend.vector import (
    FLOAT_STRIP,
    bits,
    choose,
    fmadd,
    load,
    lowest_bit,
    minimum,
    on_stack,
    round_up,
    splat_floats,
    store,
    total,
)

DEPTH = 256  # features in a run; longer rows are costly to measure


@inline
def bound_of_pair(a: Floats, b: Floats, width: int) -> float:
    """A lower bound of the squared distance of float32 rows, in a third of the time of measuring it."""
    sums = splat_floats(0.0)
    for t in range(0, width & -FLOAT_STRIP, FLOAT_STRIP):
        difference = load(a + t) - load(b + t)
        sums = fmadd(difference, difference, sums)
    result = total(sums)
    return (1 - bound_slack(width)) * result - BOUND_FLOOR if result < inf else 0.0


@inline
def bound_limit(distance: float, scale: float) -> float:
    """A row whose bound is not below this is farther than ``distance``."""
    return distance * scale * scale * (0.5 + 2.0**-22) + BOUND_FLOOR


@inline
def promising_lanes(
    bounds: Floats, count: int, wanted: int, limit: float, positions: Floats
) -> int:
    """A bit for each of the ``wanted`` lanes with the least bounds, if they are below ``limit``.

    Infinity pads the ``count`` bounds to whole strips. ``positions`` gets the start of the strip with
    each lane's least.
    """
    least, position, rank = load(bounds), splat_floats(0.0), splat_floats(0.0)
    for j in range(FLOAT_STRIP, count, FLOAT_STRIP):
        position = choose(load(bounds + j) < least, splat_floats(j), position)
        least = minimum(least, load(bounds + j))
    store(positions, least)
    for lane in range(FLOAT_STRIP):
        rank = choose(positions[lane] < least, rank + 1, rank)
    store(positions, position)
    return bits((rank < wanted) & (least < limit))


@shared
def measure_chunk(
    queries: Rows, query_size: int, i: int, gallery: Rows, gallery_size: int, start: int,
    count: int, width: int, k: int, scale: float, credit: int, bounds: Floats, best: Doubles,
    found: Integers,
) -> int:  # fmt: skip
    """Offer one query's heap the rows of a chunk that their bounds do not rule out.

    The k most promising go first, where the heap is empty or rows are costly to measure. Returns how
    many were measured. Rough bounds come with a ``credit``. Float32 rows then meet `bound_of_pair`
    first, and -1 says that more were measured than the credit and a quarter of those passed, so that
    sharper bounds would cost less.
    """
    seen, positions = start, on_stack(bounds, FLOAT_STRIP)
    for j in range(count, round_up(count, FLOAT_STRIP)):
        bounds[j] = inf
    while (not start or width > DEPTH) and seen < start + k:
        lanes = promising_lanes(
            bounds, count, start + k - seen, bound_limit(best[0], scale), positions
        )
        if not lanes:
            break
        while lanes and seen < start + k:
            row = start + int(positions[lowest_bit(lanes)]) + lowest_bit(lanes)
            lanes &= lanes - 1
            bounds[row - start] = inf
            distance = squared_distance(queries, query_size, i, gallery, gallery_size, row, width)
            offer(best, found, k, seen, distance, row)
            seen += 1
    limit = splat_floats(bound_limit(best[0], scale))
    for j in range(0, count, FLOAT_STRIP):
        lanes = bits(load(bounds + j) < limit)
        if not lanes:
            continue
        if best[0] == 0 and found[0] < start + j:
            break  # later copies lose the tie
        while lanes:
            row = start + j + lowest_bit(lanes)
            lanes, seen = lanes & (lanes - 1), seen + 1
            pair = as_floats(queries) + i * width, as_floats(gallery) + row * width
            if credit and query_size + gallery_size == 8 and bound_of_pair(*pair, width) > best[0]:
                continue
            distance = squared_distance(queries, query_size, i, gallery, gallery_size, row, width)
            offer(best, found, k, seen - 1, distance, row)
        if credit and seen - start >= credit + j // 4:
            return -1
        limit = splat_floats(bound_limit(best[0], scale))
    return seen - start
