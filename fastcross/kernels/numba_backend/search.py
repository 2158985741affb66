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
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.screen import (
    SCREEN_FLOOR,
    pack_gallery,
    pack_queries,
    rows_below,
    score_tile,
)
from fastcross.kernels.numba_backend.tile import squared_distance
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
    bits,
    choose,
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


@inline
def farther(a: float, i: int, b: float, j: int) -> bool:
    return (a > b) | ((a == b) & (i > j))


@shared
def replace_top(distances: Doubles, indices: Integers, k: int, distance: float, index: int) -> None:
    """Put an entry in place of the top of a heap that keeps the farthest on top."""
    at, child = 0, 1
    while child < k:
        if child + 1 < k:
            child += farther(
                distances[child + 1], indices[child + 1], distances[child], indices[child]
            )
        if not farther(distances[child], indices[child], distance, index):
            break
        distances[at], indices[at] = distances[child], indices[child]
        at, child = child, 2 * child + 1
    distances[at], indices[at] = distance, index


@inline
def clear_heaps(distances: Doubles, indices: Integers, count: int) -> None:
    for at in range(count):
        distances[at], indices[at] = inf, 0


@shared
def sort_heap(distances: Doubles, indices: Integers, k: int) -> None:
    for last in range(k - 1, 0, -1):
        distance, index = distances[last], indices[last]
        distances[last], indices[last] = distances[0], indices[0]
        replace_top(distances, indices, last, distance, index)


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
                if distance < distances[i * k]:
                    replace_top(distances + i * k, indices + i * k, k, distance, j)
    for i in range(n):
        sort_heap(distances + i * k, indices + i * k, k)
    return finite


@inline
def enlist(score: Vector, place: int, lows: Floats, places: Floats, slots: int) -> None:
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
    places: Floats, slots: int,
) -> None:  # fmt: skip
    scores = on_stack(rows, TILE_FLOATS)
    for j in range(0, count, TILE_ROWS):
        tile = score_tile(panel, rows, halves, j, width)
        hits = rows_below(tile, lows + (slots - 1) * FLOAT_STRIP, scores)
        while hits:
            r = lowest_bit(hits)
            enlist(load(scores + r * FLOAT_STRIP), start + j + r, lows, places, slots)
            hits &= hits - 1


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
    k: int, origin: Doubles, scale: float, slots: int, batch: int, chunk: int, work: Floats,
    floors: Doubles, distances: Doubles, indices: Integers,
) -> int:  # fmt: skip
    """Shortlist ``slots`` > k rows per query by their scores, then measure them directly.

    A query whose shortlist cannot be proved to hold its k nearest gets -1 as its first index.
    Returns 0 if a row does not fit float32.
    """
    panels, rows = work, work + batch * width
    halves = rows + chunk * round_up(width, DOUBLE_STRIP)
    lows, places = halves + chunk, halves + chunk + batch * slots
    for first in range(0, n, batch):
        count = smaller(batch, n - first)
        if not pack_queries(
            queries, query_size, first, count, width, origin, scale, rows, panels, floors
        ):
            return 0
        for at in range(0, round_up(count, FLOAT_STRIP) * slots, FLOAT_STRIP):
            store(lows + at, splat_floats(inf))
        for start in range(0, m, chunk):
            packed = smaller(chunk, m - start)
            if not pack_gallery(
                gallery, gallery_size, start, packed, width, origin, scale, rows, halves
            ):
                return 0
            for i in range(0, count, FLOAT_STRIP):
                shortlist_chunk(
                    panels + i * width, rows, halves, start, packed, width,
                    lows + i * slots, places + i * slots, slots,
                )  # fmt: skip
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


def heap_search(
    queries: Rows, query_size: int, n: int, gallery: Rows, gallery_size: int, m: int, width: int,
    k: int, origin: Doubles, scale: float, batch: int, chunk: int, work: Floats, floors: Doubles,
    distances: Doubles, indices: Integers,
) -> int:  # fmt: skip
    """Measure directly every row that the screen cannot rule out, and keep a heap per query.

    Returns 0 if a row does not fit float32.
    """
    panels, rows = work, work + batch * width
    halves = rows + chunk * round_up(width, DOUBLE_STRIP)
    limits, scores = halves + chunk, on_stack(work, TILE_FLOATS)
    clear_heaps(distances, indices, n * k)
    for first in range(0, n, batch):
        count = smaller(batch, n - first)
        if not pack_queries(
            queries, query_size, first, count, width, origin, scale, rows, panels, floors
        ):
            return 0
        for i in range(batch):
            limits[i] = inf if i < count else -inf
        for start in range(0, m, chunk):
            packed = smaller(chunk, m - start)
            if not pack_gallery(
                gallery, gallery_size, start, packed, width, origin, scale, rows, halves
            ):
                return 0
            for strip in range(0, count, FLOAT_STRIP):
                for j in range(0, packed, TILE_ROWS):
                    tile = score_tile(panels + strip * width, rows, halves, j, width)
                    hits = rows_below(tile, limits + strip, scores)
                    while hits:
                        r = lowest_bit(hits)
                        hits &= hits - 1
                        row = start + j + r
                        lanes = bits(load(scores + r * FLOAT_STRIP) < load(limits + strip))
                        while lanes:
                            i = strip + lowest_bit(lanes)
                            lanes &= lanes - 1
                            best = distances + (first + i) * k
                            distance = squared_distance(
                                queries, query_size, first + i, gallery, gallery_size, row, width
                            )
                            if distance < best[0]:
                                replace_top(best, indices + (first + i) * k, k, distance, row)
                                limit = (best[0] * scale * scale - floors[i]) / 2
                                limit += abs(limit) * 2.0**-22 + SCREEN_FLOOR
                                limits[i] = limit if best[0] > 0 else -inf
    for i in range(n):
        sort_heap(distances + i * k, indices + i * k, k)
    return 1
