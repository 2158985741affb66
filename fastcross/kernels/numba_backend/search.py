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
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.screen import (
    SCREEN_CEILING,
    SCREEN_FLOOR,
    exact_in_float32,
    narrow_items,
    narrow_panel,
    score_tile,
    screen_slack,
)
from fastcross.kernels.numba_backend.tile import Tile, squared_distance
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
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
DIRECT_BOUNDS = 4096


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
def bound_chunk(
    queries: Rows, query_size: int, first: int, count: int, gallery: Rows, gallery_size: int,
    start: int, packed: int, width: int, origin: Doubles, scale: float, chunk: int, work: Floats,
    bounds: Floats,
) -> bool:  # fmt: skip
    """Half a lower bound of each scaled squared distance, summed over runs of DEPTH features.

    That of query first + i and gallery row start + j goes to bounds[i * chunk + j]. Here gallery
    rows fill the lanes, so that few queries waste little of a tile. False if a row does not fit
    float32.
    """
    longest, padded = smaller(width, DEPTH), round_up(count, TILE_ROWS)
    panel, rows = work, work + FLOAT_STRIP * longest
    halves = rows + padded * round_up(longest, DOUBLE_STRIP)
    norms = on_stack(work, FLOAT_STRIP)
    share = (1 - screen_slack(longest + width // DEPTH)) / 2
    fits = True
    for t in range(0, width, DEPTH):
        depth = smaller(DEPTH, width - t)
        for i in range(padded):
            at = (first + smaller(i, count - 1)) * width + t
            row = rows + i * round_up(depth, DOUBLE_STRIP)
            norm = narrow_items(queries, query_size, at, depth, origin + t, -scale, row)
            halves[i] = share * norm
            fits &= norm < SCREEN_CEILING
        exact = gallery_size == 4 and exact_in_float32(origin + t, scale, depth)
        for j in range(0, packed, FLOAT_STRIP):
            fits &= narrow_panel(
                gallery, gallery_size, (start + j) * width + t, width, packed - j, depth,
                origin + t, scale, exact, panel, norms,
            )  # fmt: skip
            for i in range(0, count, TILE_ROWS):
                to = bounds + i * chunk + j
                if count - i > TILE_ROWS // 2:
                    tile = score_tile(panel, rows, halves, i, depth)
                    add_bounds(tile, TILE_ROWS, norms, share, t, to, chunk)
                else:  # the compiler drops the products of the rows that go unused
                    tile = score_tile(panel, rows, halves, i, depth)
                    add_bounds(tile, TILE_ROWS // 2, norms, share, t, to, chunk)
    return fits


@inline
def bound_limit(distance: float, scale: float) -> float:
    """A row whose bound is not below this is farther than ``distance``."""
    return distance * scale * scale * (0.5 + 2.0**-22) + SCREEN_FLOOR


@inline
def promising_lanes(bounds: Floats, count: int, wanted: int, limit: float, places: Floats) -> int:
    """A bit for each of the ``wanted`` lanes with the least bounds, if they are below ``limit``.

    Infinity pads the ``count`` bounds to whole strips. ``places`` gets the strip of each lane's least.
    """
    least, place, rank = load(bounds), splat_floats(0.0), splat_floats(0.0)
    for j in range(FLOAT_STRIP, count, FLOAT_STRIP):
        place = choose(load(bounds + j) < least, splat_floats(j), place)
        least = minimum(least, load(bounds + j))
    store(places, least)
    for lane in range(FLOAT_STRIP):
        rank = choose(places[lane] < least, rank + 1, rank)
    store(places, place)
    return bits((rank < wanted) & (least < limit))


@shared
def measure_chunk(
    queries: Rows, query_size: int, i: int, gallery: Rows, gallery_size: int, start: int,
    count: int, width: int, k: int, scale: float, bounds: Floats, best: Doubles, found: Integers,
) -> None:  # fmt: skip
    """Offer one query's heap the rows of a chunk that their bounds do not rule out.

    The k most promising go first, where the heap is empty or rows are costly to measure.
    """
    seen, places = start, on_stack(bounds, FLOAT_STRIP)
    for j in range(count, round_up(count, FLOAT_STRIP)):
        bounds[j] = inf
    while (not start or width > DEPTH) and seen < start + k:
        lanes = promising_lanes(
            bounds, count, start + k - seen, bound_limit(best[0], scale), places
        )
        if not lanes:
            break
        while lanes and seen < start + k:
            row = start + int(places[lowest_bit(lanes)]) + lowest_bit(lanes)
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
            return  # later copies lose the tie
        while lanes:
            row = start + j + lowest_bit(lanes)
            lanes &= lanes - 1
            distance = squared_distance(queries, query_size, i, gallery, gallery_size, row, width)
            offer(best, found, k, seen, distance, row)
            seen += 1
        limit = splat_floats(bound_limit(best[0], scale))


def heap_search(
    queries: Rows, query_size: int, n: int, gallery: Rows, gallery_size: int, m: int, width: int,
    k: int, origin: Doubles, scale: float, batch: int, chunk: int, work: Floats, bounds: Floats,
    distances: Doubles, indices: Integers,
) -> int:  # fmt: skip
    """Measure directly every row that the screen cannot rule out, and keep a heap per query.

    Returns 0 if a row does not fit float32.
    """
    clear_heaps(distances, indices, n * k)
    for first in range(0, n, batch):
        for start in range(0, m, chunk):
            count, packed = smaller(batch, n - first), smaller(chunk, m - start)
            if not bound_chunk(
                queries, query_size, first, count, gallery, gallery_size, start, packed, width,
                origin, scale, chunk, work, bounds,
            ):  # fmt: skip
                return 0
            for i in range(first, first + count):
                measure_chunk(
                    queries, query_size, i, gallery, gallery_size, start, packed, width, k, scale,
                    bounds + (i - first) * chunk, distances + i * k, indices + i * k,
                )  # fmt: skip
    for i in range(n):
        sort_heap(distances + i * k, indices + i * k, k)
    return 1


def direct_search(
    queries: Rows, query_size: int, n: int, gallery: Rows, gallery_size: int, m: int, width: int,
    k: int, distances: Doubles, indices: Integers,
) -> int:  # fmt: skip
    """Search with no scratch and no origin, behind bounds by differences.

    Returns 0 if a distance is not finite.
    """
    bounds, batch = floats_on_stack(DIRECT_BOUNDS), smaller(round_up(n, GROUP), 32)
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
