"""Exact top-k search with a heap per query, behind lower bounds in float32.

Results are squared distances, nearest first, ties to the lowest index.
"""

from math import inf

from fastcross.kernels.numba_backend.compiling import (
    Doubles,
    Floats,
    Integers,
    Rows,
    inline,
    shared,
)
from fastcross.kernels.numba_backend.differences import GROUP, bound_by_differences
from fastcross.kernels.numba_backend.heap import clear_heaps, offer, sort_heap
from fastcross.kernels.numba_backend.lowering import HALF_TILE, TILE_ROWS
from fastcross.kernels.numba_backend.prefilter import (
    BOUND_FLOOR,
    NORM_CEILING,
    bound_slack,
    exact_in_float32,
    narrow_items,
    narrow_panel,
    score_tile,
)
from fastcross.kernels.numba_backend.tile import Tile, squared_distance
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
    ROW_PADDING,
    bits,
    choose,
    floats_on_stack,
    fmadd,
    load,
    lowest_bit,
    minimum,
    on_stack,
    round_up,
    smaller,
    splat_floats,
    store,
)

DEPTH = 256
DIRECT_BATCH, DIRECT_BOUNDS = 32, 4096


@inline
def add_bounds(
    tile: Tile, used: int, norms: Floats, share: float, later: int, bounds: Floats, chunk: int
) -> None:
    """Write the bounds of a tile's first ``used`` rows; after the first run of features, add to them."""
    for r in range(TILE_ROWS):
        if r < used:
            to, bound = bounds + r * chunk, fmadd(load(norms), share, tile[r])
            store(to, bound + load(to) if later else bound)


@shared
def bound_panel(
    panel: Floats, norms: Floats, rows: Floats, halves: Floats, count: int, depth: int,
    share: float, later: int, bounds: Floats, chunk: int,
) -> None:  # fmt: skip
    """The bounds of ``count`` packed queries against one panel of gallery rows."""
    for i in range(0, count, TILE_ROWS):
        factors = panel, rows, halves, i, depth
        to = norms, share, later, bounds + i * chunk, chunk
        if count - i > HALF_TILE:  # else the compiler drops the products of unused rows
            add_bounds(score_tile(*factors), TILE_ROWS, *to)
        else:
            add_bounds(score_tile(*factors), HALF_TILE, *to)


@shared
def bound_by_products(
    queries: Rows, query_size: int, first: int, count: int, gallery: Rows, gallery_size: int,
    start: int, packed: int, width: int, origin: Doubles, scale: float, work: Floats,
    bounds: Floats, chunk: int,
) -> bool:  # fmt: skip
    """Half a lower bound of each scaled squared distance, summed over runs of DEPTH features.

    That of query first + i and gallery row start + j goes to bounds[i * chunk + j]. Here gallery
    rows fill the lanes, so that few queries waste little of a tile. False if a row does not fit
    float32.
    """
    longest, padded = smaller(width, DEPTH), round_up(count, ROW_PADDING)
    panel, rows = work, work + FLOAT_STRIP * longest
    halves, norms = rows + padded * round_up(longest, DOUBLE_STRIP), on_stack(work, FLOAT_STRIP)
    share = (1 - bound_slack(longest + width // DEPTH)) / 2
    fits = True
    for t in range(0, width, DEPTH):
        depth = smaller(DEPTH, width - t)
        for i in range(padded):
            at = (first + smaller(i, count - 1)) * width + t
            row = rows + i * round_up(depth, DOUBLE_STRIP)
            norm = narrow_items(queries, query_size, at, depth, origin + t, -scale, row)
            halves[i] = share * norm
            fits &= norm < NORM_CEILING
        exact = gallery_size == 4 and exact_in_float32(origin + t, scale, depth)
        for j in range(0, packed, FLOAT_STRIP):
            fits &= narrow_panel(
                gallery, gallery_size, (start + j) * width + t, width, packed - j, depth,
                origin + t, scale, exact, panel, norms,
            )  # fmt: skip
            bound_panel(panel, norms, rows, halves, count, depth, share, t, bounds + j, chunk)
    return fits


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
    count: int, width: int, k: int, scale: float, bounds: Floats, best: Doubles, found: Integers,
) -> int:  # fmt: skip
    """Offer one query's heap the rows of a chunk that their bounds do not rule out.

    The k most promising go first, where the heap is empty or rows are costly to measure.
    Returns how many were measured.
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
            lanes &= lanes - 1
            distance = squared_distance(queries, query_size, i, gallery, gallery_size, row, width)
            offer(best, found, k, seen, distance, row)
            seen += 1
        limit = splat_floats(bound_limit(best[0], scale))
    return seen - start


def heap_search(
    queries: Rows, query_size: int, n: int, gallery: Rows, gallery_size: int, m: int, width: int,
    k: int, origin: Doubles, scale: float, batch: int, chunk: int, work: Floats,
    bounds: Floats, distances: Doubles, indices: Integers,
) -> int:  # fmt: skip
    """Measure directly every row that its bound cannot rule out, and keep a heap per query.

    Bounds by products give way to bounds by differences once the rows that they let through cost
    more than those. Returns 0, or -1 if a row does not fit float32.
    """
    credit = smaller(chunk, m)  # rows that may yet be measured beyond those allowed
    sharpest = False
    clear_heaps(distances, indices, n * k)
    for first in range(0, n, batch):
        for start in range(0, m, chunk):
            i, stop, rows = first, smaller(first + batch, n), smaller(chunk, m - start)
            while i < stop:
                if credit < 0:
                    sharpest, credit = True, 0
                pairs = queries, query_size, i, stop - i, gallery, gallery_size, start, rows, width
                if sharpest:
                    fits = bound_by_differences(*pairs, bounds, chunk)
                else:
                    fits = bound_by_products(*pairs, origin, scale, work, bounds, chunk)
                if not fits:
                    return -1
                allowed, own = 2 * k + rows * gallery_size // 48, bounds
                while i < stop and credit >= 0:
                    measured = measure_chunk(
                        queries, query_size, i, gallery, gallery_size, start, rows, width, k,
                        1.0 if sharpest else scale, own, distances + i * k, indices + i * k,
                    )  # fmt: skip
                    credit += 0 if sharpest else allowed - measured
                    i, own = i + 1, own + chunk
    for i in range(n):
        sort_heap(distances + i * k, indices + i * k, k)
    return 0


def direct_search(
    queries: Rows, query_size: int, n: int, gallery: Rows, gallery_size: int, m: int, width: int,
    k: int, distances: Doubles, indices: Integers,
) -> int:  # fmt: skip
    """Search behind bounds by differences, which need no origin and no scratch but the stack.

    A chunk that does not fit float32 is measured whole. Returns 0 if a distance is not finite.
    """
    bounds, batch = floats_on_stack(DIRECT_BOUNDS), smaller(round_up(n, GROUP), DIRECT_BATCH)
    chunk = DIRECT_BOUNDS // batch // FLOAT_STRIP * FLOAT_STRIP
    finite = True
    clear_heaps(distances, indices, n * k)
    for start in range(0, m, chunk):
        for first in range(0, n, batch):
            count, rows = smaller(batch, n - first), smaller(chunk, m - start)
            fits = bound_by_differences(
                queries, query_size, first, count, gallery, gallery_size, start, rows, width,
                bounds, chunk,
            )  # fmt: skip
            for i in range(first, first + count):
                best, found = distances + i * k, indices + i * k
                if fits:
                    measure_chunk(
                        queries, query_size, i, gallery, gallery_size, start, rows, width, k, 1.0,
                        bounds + (i - first) * chunk, best, found,
                    )  # fmt: skip
                    continue
                for j in range(start, start + rows):
                    distance = squared_distance(
                        queries, query_size, i, gallery, gallery_size, j, width
                    )
                    finite &= distance < inf
                    offer(best, found, k, j, distance, j)
    for i in range(n):
        sort_heap(distances + i * k, indices + i * k, k)
    return finite
