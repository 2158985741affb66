"""The shapes of features, their distances, and their agglomeration.

Each shape is a row of ``step`` numbers, padded with zeros. Distances are condensed:
the pair i < j is at row_start(i) + j.
"""

from math import inf, sqrt

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, Rows, inline
from fastcross.kernels.numba_backend.tile import prefetch_items, squared_distance
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    on_stack,
    read_one,
    smaller,
    splat,
    store,
)

AHEAD = 16
SINGLE, COMPLETE, AVERAGE, WARD = range(4)
# Below this share of the two squared norms, the expansion has cancelled too many digits.
CANCELLED = 2.0**-18


@inline
def row_start(i: int, count: int) -> int:
    return i * count - (i + 1) * (i + 2) // 2


def smooth(
    items: Rows, size: int, down: Integers, n: int, across: Integers, count: int, low: Doubles,
    above: Doubles, scale: Doubles, window: int, shapes: Doubles, step: int,
) -> None:  # fmt: skip
    """The running sums of ((x - low) - above) * scale; or the sums of each ``window`` of those.

    Feature j has its x at the offsets down[t] + across[j].
    """
    sums = on_stack(shapes, DOUBLE_STRIP)
    for first in range(0, count, DOUBLE_STRIP):
        store(sums, splat(0.0))
        for t in range(n):
            soon = down[smaller(t + AHEAD, n - 1)] + across[first]
            prefetch_items(items, size, soon, DOUBLE_STRIP + 1)
            for j in range(first, smaller(first + DOUBLE_STRIP, count)):
                x = read_one(items, size, down[t] + across[j])
                sums[j - first] += (x - low[j] - above[j]) * scale[j]
                shapes[j * step + t] = sums[j - first]
    for j in range(count if window else 0):
        shape, before = shapes + j * step, 0.0
        for t in range(n - window + 1):
            before, shape[t] = shape[t], shape[t + window - 1] - before


def condense(
    shapes: Rows, step: int, count: int, norms: Doubles, first: int, last: int,
    products: Doubles, out: Doubles,
) -> None:  # fmt: skip
    """The distances from the shapes first..last to all later ones, as |a|² + |b|² - 2 a·b.

    ``products`` has a row for each of those shapes, and a column for every shape from ``first`` on.
    """
    for i in range(first, last):
        for j in range(i + 1, count):
            both = norms[i] + norms[j]
            square = both - 2 * products[(i - first) * (count - first) + j - first]
            if square < both * CANCELLED:
                square = squared_distance(shapes, 8, i, shapes, 8, j, step)
            out[row_start(i, count) + j] = sqrt(square)


@inline
def to_union(
    method: int, to_a: float, to_b: float, gap: float, a: float, b: float, k: float
) -> float:
    """Lance and Williams: how far a cluster of size k is from the union of two ``gap`` apart."""
    if method == AVERAGE:
        return to_a + (to_b - to_a) * (b / (a + b))
    least = to_a if to_a < to_b else to_b
    if method == SINGLE:
        return least
    if method == COMPLETE:
        return to_a if to_a > to_b else to_b
    ward = sqrt(((a + k) * to_a * to_a + (b + k) * to_b * to_b - k * gap * gap) / (a + b + k))
    return ward if ward > least else least  # the chain relies on this, and rounding could break it


def agglomerate(
    distances: Doubles, count: int, method: int, done: int, until: int, active: Integers,
    starts: Integers, sizes: Doubles, chain: Integers, pairs: Integers, heights: Doubles,
) -> None:  # fmt: skip
    """Make the merges done..until by the nearest-neighbour chain, overwriting the distances.

    A cluster is named by its lowest member. ``active`` lists those that are left, in order, and
    ``starts`` their row starts; ``chain`` begins with its length. Each merge's two names go to
    ``pairs``, and their distance to ``heights``.
    """
    for merge in range(done, until):
        left = count - merge
        if not chain[0]:
            chain[0], chain[1] = 1, 0
        while True:  # the chain holds indices in `active`
            tip, before = chain[chain[0]], chain[chain[0] - 1] if chain[0] > 1 else -1
            nearest, name, row, gap = before, active[tip], starts[tip], inf
            if before >= 0:
                gap = distances[starts[before] + name if before < tip else row + active[before]]
            for k in range(tip):
                if distances[starts[k] + name] < gap:
                    gap, nearest = distances[starts[k] + name], k
            for k in range(tip + 1, left):
                if distances[row + active[k]] < gap:
                    gap, nearest = distances[row + active[k]], k
            if nearest == before:
                break
            chain[0] += 1
            chain[chain[0]] = nearest
        a, b = min(tip, before), max(tip, before)
        name_a, name_b, row_a, row_b = active[a], active[b], starts[a], starts[b]
        size_a, size_b = sizes[a], sizes[b]
        for k in range(left):
            if k != a and k != b:
                at = starts[k] + name_a if k < a else row_a + active[k]
                to_b = distances[starts[k] + name_b if k < b else row_b + active[k]]
                distances[at] = to_union(method, distances[at], to_b, gap, size_a, size_b, sizes[k])
        pairs[2 * merge], pairs[2 * merge + 1], heights[merge] = name_a, name_b, gap
        sizes[a] += size_b
        for k in range(b, left - 1):
            active[k] = active[k + 1]
        for k in range(b, left - 1):
            starts[k] = starts[k + 1]
        for k in range(b, left - 1):
            sizes[k] = sizes[k + 1]
        chain[0] -= 2
        for link in range(1, chain[0] + 1):
            chain[link] -= chain[link] > b
