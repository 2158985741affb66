"""Exact top-k search. Results are squared distances, nearest first, ties to the lowest index."""

from math import inf

from fastcross.kernels.numba_backend.compiling import (
    Doubles,
    Floats,
    Integers,
    Rows,
    Vector,
    inline,
    shared,
)
from fastcross.kernels.numba_backend.heap import clear_heaps, farther, offer, sort_heap
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.screen import (
    SCREEN_CEILING,
    SCREEN_FLOOR,
    SLACK_PER_FEATURE,
    exact_in_float32,
    narrow_items,
    narrow_panel,
    pack_gallery,
    pack_queries,
    rows_below,
    score_tile,
)
from fastcross.kernels.numba_backend.sieve import (
    MOST_PASSING,
    next_passing,
    round_gallery,
    round_queries,
)
from fastcross.kernels.numba_backend.tile import Tile, squared_distance
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
    bits,
    choose,
    fmadd,
    load,
    lowest_bit,
    maximum,
    minimum,
    on_stack,
    round_up,
    smaller,
    splat_floats,
    store,
)

TILE_FLOATS = TILE_ROWS * FLOAT_STRIP
DEPTH = 256


def direct_search(
    queries: Rows, query_size: int, n: int, gallery: Rows, gallery_size: int, m: int, width: int,
    k: int, distances: Doubles, indices: Integers,
) -> int:  # fmt: skip
    """Search by direct differences alone. Returns 0 if a distance is not finite."""
    finite = True
    clear_heaps(distances, indices, n * k)
    for start in range(0, m, 256):
        for i in range(n):
            for j in range(start, smaller(start + 256, m)):
                distance = squared_distance(queries, query_size, i, gallery, gallery_size, j, width)
                finite &= distance < inf
                offer(distances + i * k, indices + i * k, k, j, distance, j)
    for i in range(n):
        sort_heap(distances + i * k, indices + i * k, k)
    return finite


@inline
def enlist(score: Vector, place: Vector, lows: Floats, places: Floats, slots: int) -> None:
    """Merge one gallery row into each lane's sorted list of its ``slots`` lowest scores."""
    previous, previous_place = splat_floats(-inf), splat_floats(0.0)
    for slot in range(slots):
        at = slot * FLOAT_STRIP
        low, low_place = load(lows + at), load(places + at)
        entering = choose(score < previous, previous_place, place)
        store(lows + at, minimum(low, maximum(previous, score)))
        store(places + at, choose(score < low, entering, low_place))
        previous, previous_place = low, low_place


@shared
def shortlist_chunk(
    panel: Floats, rows: Floats, halves: Floats, start: int, count: int, width: int, lows: Floats,
    places: Floats, slots: int, sieved: bool, panel_pairs: Floats, row_pairs: Floats,
) -> int:  # fmt: skip
    """Returns how many of the rows were scored in float32: all, unless they are sieved first."""
    scores, limits = on_stack(rows, TILE_FLOATS), lows + (slots - 1) * FLOAT_STRIP
    j = scored = 0
    while True:
        if sieved:
            j = next_passing(panel_pairs, row_pairs, halves, j, count, width, limits)
        if j >= count:
            return scored
        scored += TILE_ROWS
        tile = score_tile(panel, rows, halves, j, width)
        hits = rows_below(tile, limits, scores)
        while hits:
            r = lowest_bit(hits)
            enlist(load(scores + r * FLOAT_STRIP), splat_floats(start + j + r), lows, places, slots)
            hits &= hits - 1
        j += TILE_ROWS


@shared
def shortlist_two(
    panel: Floats,
    rows: Floats,
    halves: Floats,
    count: int,
    width: int,
    lows: Floats,
    places: Floats,
) -> None:
    """The first chunk for a list of two slots, whose second place is never read.

    Early on most tiles change some lane's list, so it is faster to keep each lane's best tile
    without a branch.
    """
    kept = on_stack(rows, TILE_FLOATS)
    best, second, place = splat_floats(inf), splat_floats(inf), splat_floats(0.0)
    for r in range(TILE_ROWS):
        store(kept + r * FLOAT_STRIP, best)
    for j in range(0, count, TILE_ROWS):
        tile = score_tile(panel, rows, halves, j, width)
        least = tile[0]
        for r in range(1, TILE_ROWS):
            least = minimum(least, tile[r])
        better = least < best
        for r in range(TILE_ROWS):
            store(kept + r * FLOAT_STRIP, choose(better, tile[r], load(kept + r * FLOAT_STRIP)))
        place = choose(better, splat_floats(j), place)
        second, best = minimum(second, maximum(best, least)), minimum(best, least)
    store(lows + FLOAT_STRIP, second)
    for r in range(TILE_ROWS):
        enlist(load(kept + r * FLOAT_STRIP), place + r, lows, places, 2)


@inline
def all_in_doubt(lasts: Floats, floors: Doubles) -> bool:
    """Whether every list of a strip is full of rows that the screen cannot tell from its query.

    Such lists end in doubt, whatever else the gallery holds.
    """
    lane = 0
    while lane < FLOAT_STRIP and 2.0 * lasts[lane] + floors[lane] <= 0:
        lane += 1
    return lane == FLOAT_STRIP


@inline
def insert_sorted(
    distances: Doubles, indices: Integers, count: int, k: int, distance: float, index: int
) -> None:
    """Keep the first ``count`` entries sorted while adding one; one pushed past k is dropped."""
    at = count
    while at > 0 and farther(distances[at - 1], indices[at - 1], distance, index):
        if at < k:
            distances[at], indices[at] = distances[at - 1], indices[at - 1]
        at -= 1
    if at < k:
        distances[at], indices[at] = distance, index


def shortlist_search(
    queries: Rows, query_size: int, n: int, gallery: Rows, gallery_size: int, m: int, width: int,
    k: int, origin: Doubles, scale: float, slots: int, batch: int, chunk: int, sieve_from: int,
    work: Floats, floors: Doubles, distances: Doubles, indices: Integers,
) -> int:  # fmt: skip
    """Shortlist ``slots`` > k rows per query by their scores, then measure them directly.

    A query whose shortlist cannot be proved to hold its k nearest gets -1 as its first index.
    Chunks from row ``sieve_from`` on are sieved, with a pause whenever too much passes.
    Returns 0 if a row does not fit float32.
    """
    panels, rows = work, work + batch * width
    halves = rows + chunk * round_up(width, DOUBLE_STRIP)
    lows, places = halves + chunk, halves + chunk + batch * slots
    step = (width + 1) // 2 + 1
    panel_pairs, row_pairs = places + batch * slots, places + batch * (slots + step)
    for first in range(0, n, batch):
        count, resume = smaller(batch, n - first), sieve_from
        if not pack_queries(
            queries, query_size, first, count, width, origin, scale, rows, panels, floors
        ):
            return 0
        if resume < m:
            round_queries(panels, floors, count, width, panel_pairs)
        for at in range(0, round_up(count, FLOAT_STRIP) * slots, FLOAT_STRIP):
            store(lows + at, splat_floats(inf))
        for start in range(0, m, chunk):
            packed = smaller(chunk, m - start)
            if not pack_gallery(
                gallery, gallery_size, start, packed, width, origin, scale, rows, halves
            ):
                return 0
            if start >= resume:
                round_gallery(rows, halves, packed, width, row_pairs)
            scored = 0
            for i in range(0, count, FLOAT_STRIP):
                sieved = start >= resume
                panel, low, place = panels + i * width, lows + i * slots, places + i * slots
                if all_in_doubt(low + (slots - 1) * FLOAT_STRIP, floors + i):
                    continue
                if slots == 2 and not start:
                    shortlist_two(panel, rows, halves, packed, width, low, place)
                else:
                    scored += shortlist_chunk(
                        panel, rows, halves, start, packed, width, low, place, slots, sieved,
                        panel_pairs + i * step, row_pairs,
                    )  # fmt: skip
                if sieved and scored > MOST_PASSING * packed * (i // FLOAT_STRIP + 2):
                    resume = start + start // 4 + chunk
        for i in range(count):
            best, found = distances + (first + i) * k, indices + (first + i) * k
            lane = i & (FLOAT_STRIP - 1)
            for slot in range(slots):
                at = (i - lane) * slots + slot * FLOAT_STRIP + lane
                if slot >= k and 2.0 * lows[at] + floors[i] > best[k - 1] * scale * scale:
                    break
                if slot == slots - 1:
                    found[0] = -1
                    break
                j = int(places[at])
                distance = squared_distance(
                    queries, query_size, first + i, gallery, gallery_size, j, width
                )
                insert_sorted(best, found, smaller(slot, k), k, distance, j)
    return 1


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
    share = (1 - (longest + width // DEPTH + 8) * SLACK_PER_FEATURE) / 2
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


@shared
def least_bound(bounds: Floats, count: int) -> int:
    """The place of the least of ``count`` bounds, which infinity pads to whole strips."""
    least, places = load(bounds), splat_floats(0.0)
    for j in range(FLOAT_STRIP, count, FLOAT_STRIP):
        places = choose(load(bounds + j) < least, splat_floats(j), places)
        least = minimum(least, load(bounds + j))
    lows, starts = on_stack(bounds, FLOAT_STRIP), on_stack(bounds, FLOAT_STRIP)
    store(lows, least)
    store(starts, places)
    lowest = lows[0]
    for lane in range(1, FLOAT_STRIP):
        lowest = min(lowest, lows[lane])
    best = lowest_bit(bits(least <= lowest))
    return int(starts[best]) + best


@shared
def measure_chunk(
    queries: Rows, query_size: int, i: int, gallery: Rows, gallery_size: int, start: int,
    count: int, width: int, k: int, scale: float, bounds: Floats, best: Doubles, found: Integers,
) -> None:  # fmt: skip
    """Offer one query's heap the rows of a chunk that their bounds do not rule out.

    Long rows are costly to measure, so there the k most promising go first.
    """
    seen = start
    for j in range(count, round_up(count, FLOAT_STRIP)):
        bounds[j] = inf
    while width > DEPTH and seen < start + k:
        j = least_bound(bounds, count)
        if not bounds[j] < bound_limit(best[0], scale):
            break
        bounds[j] = inf
        distance = squared_distance(queries, query_size, i, gallery, gallery_size, start + j, width)
        offer(best, found, k, seen, distance, start + j)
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
