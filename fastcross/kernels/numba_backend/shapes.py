"""The shapes of features, their distances, and their agglomeration.

Shapes lie in panels of one strip of features by ``length`` positions. Distances are condensed: the
pair i < j is at row_start(i) + j.
"""

from math import inf, sqrt

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, Rows, inline, shared
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import add_tile, multiply, zero_tile
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    bits,
    fmadd,
    load,
    load_first,
    read_one,
    round_up,
    smaller,
    splat,
    square_root,
    store,
    store_first,
)

DEPTH = 128
SINGLE, COMPLETE, AVERAGE, WARD = range(4)
# Below this share of the two squared norms, the expansion has cancelled too many digits.
CANCELLED = 2.0**-18


@inline
def row_start(i: int, count: int) -> int:
    return i * count - (i + 1) * (i + 2) // 2


@inline
def shape_at(panels: Doubles, step: int, i: int) -> Doubles:
    return panels + (i // DOUBLE_STRIP * step + i % DOUBLE_STRIP)


@shared
def shape_panel(
    items: Rows, size: int, down: Integers, n: int, across: Integers, low: Doubles, above: Doubles,
    scale: Doubles, window: int, panel: Doubles, norms: Doubles,
) -> None:  # fmt: skip
    """Fill one panel with ((x - low) - above) * scale at the offsets down[t] + across[lane].

    Then replace it by its running sums, or by the sums of each ``window`` successive values, and
    keep the squared norms.
    """
    for t in range(n):
        for lane in range(DOUBLE_STRIP):
            panel[t * DOUBLE_STRIP + lane] = read_one(items, size, down[t] + across[lane])
    running, before, norm = splat(0.0), splat(0.0), splat(0.0)
    for t in range(n):
        at = panel + t * DOUBLE_STRIP
        running += (load(at) - load(low) - load(above)) * load(scale)
        store(at, running)
    for t in range(n - window + 1 if window else n):
        at = panel + t * DOUBLE_STRIP
        value = load(at)
        if window:
            before, value = value, load(at + (window - 1) * DOUBLE_STRIP) - before
            store(at, value)
        norm = fmadd(value, value, norm)
    store(norms, norm)


def shape_panels(
    items: Rows, size: int, down: Integers, n: int, across: Integers, count: int, low: Doubles,
    above: Doubles, scale: Doubles, window: int, panels: Doubles, step: int, norms: Doubles,
) -> None:  # fmt: skip
    """The shapes of ``count`` features, a whole number of panels, which are ``step`` apart."""
    for j in range(0, count, DOUBLE_STRIP):
        shape_panel(
            items, size, down, n, across + j, low + j, above + j, scale + j, window,
            shape_at(panels, step, j), norms + j,
        )  # fmt: skip


@shared
def measure_directly(shape: Doubles, panel: Doubles, length: int, out: Doubles) -> None:
    """The squared distances from one shape to those of a panel, by direct differences."""
    summed = splat(0.0)
    for at in range(0, length * DOUBLE_STRIP, DOUBLE_STRIP):
        gap = load(panel + at) - shape[at]
        summed = fmadd(gap, gap, summed)
    store(out, summed)


def shape_distances(
    panels: Doubles, step: int, length: int, count: int, norms: Doubles, first: int, last: int,
    block: int, work: Doubles, out: Doubles,
) -> None:  # fmt: skip
    """The distances from the shapes first..last, which start a panel, to all later ones.

    Panels are ``step`` apart. ``work`` holds ``block`` numbers for each of those shapes, padded to a
    panel.
    """
    for start in range(first, count, block):
        stop = smaller(start + block, count)
        for at in range(round_up(last - first, DOUBLE_STRIP) * block):
            work[at] = 0.0
        for t in range(0, length, DEPTH):
            chunk, depth = panels + t * DOUBLE_STRIP, smaller(DEPTH, length - t)
            for j in range(start, stop, DOUBLE_STRIP):
                for i in range(first, smaller(last, j + DOUBLE_STRIP), TILE_ROWS):
                    strips, scalars = shape_at(chunk, step, j), shape_at(chunk, step, i)
                    tile = multiply(
                        zero_tile(), strips, DOUBLE_STRIP, scalars, 1, DOUBLE_STRIP, depth
                    )
                    corner = work + ((i - first) * block + j - start)
                    add_tile(tile, corner, block, TILE_ROWS, DOUBLE_STRIP)
        for i in range(first, last):
            row, begin = work + ((i - first) * block - start), max(i + 1, start)
            for j in range(begin - begin % DOUBLE_STRIP, stop, DOUBLE_STRIP):
                both = load(norms + j) + norms[i]
                value = fmadd(load(row + j), -2.0, both)
                store(row + j, value)
                used = (1 << smaller(stop - j, DOUBLE_STRIP)) - 1
                cancelled = bits(value < both * CANCELLED) & used
                if cancelled >> max(begin - j, 0):
                    measure_directly(
                        shape_at(panels, step, i), shape_at(panels, step, j), length, row + j
                    )
            for j in range(begin, stop, DOUBLE_STRIP):
                roots = square_root(load_first(row + j, stop - j))
                store_first(out + (row_start(i, count) + j), roots, stop - j)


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
