"""Exact top-k search for many queries, which fill the lanes and keep a shortlist each.

Results are as in search.py.
"""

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
from fastcross.kernels.numba_backend.heap import farther
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.screen import (
    SCREEN_FLOOR,
    any_below,
    pack_gallery,
    pack_queries,
    rows_below,
    score_tile,
)
from fastcross.kernels.numba_backend.sieve import (
    round_panel,
    round_rows,
    rounded_length,
    sieve_tile,
)
from fastcross.kernels.numba_backend.tile import squared_distance
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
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
MOST_PASSING = 0.3  # the sieve saves nothing if a larger share of the tiles passes


@shared
def round_queries(panels: Floats, floors: Doubles, count: int, width: int, pairs: Floats) -> None:
    norms = on_stack(pairs, FLOAT_STRIP)
    for i in range(0, count, FLOAT_STRIP):
        for lane in range(FLOAT_STRIP):
            norms[lane] = floors[i + lane] + SCREEN_FLOOR
        round_panel(panels + i * width, norms, width, pairs + i * rounded_length(width))


@shared
def next_passing(
    panel: Floats, rows: Floats, halves: Floats, start: int, count: int, width: int, limits: Floats
) -> int:
    """The first tile from row ``start`` on where a panel may score below its limits, or ``count``."""
    for j in range(start, count, TILE_ROWS):
        if any_below(sieve_tile(panel, rows, halves, j, width), limits):
            return j
    return count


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
    panel: Floats, rows: Floats, halves: Floats, count: int, width: int, lows: Floats,
    places: Floats,
) -> None:  # fmt: skip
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
    Returns how many are in doubt, or -1 if a row does not fit float32.
    """
    panels, rows = work, work + batch * width
    halves = rows + chunk * round_up(width, DOUBLE_STRIP)
    lows, places = halves + chunk, halves + chunk + batch * slots
    step, doubts = rounded_length(width), 0
    panel_pairs, row_pairs = places + batch * slots, places + batch * (slots + step)
    for first in range(0, n, batch):
        count, resume = smaller(batch, n - first), sieve_from
        if not pack_queries(
            queries, query_size, first, count, width, origin, scale, rows, panels, floors
        ):
            return -1
        if resume < m:
            round_queries(panels, floors, count, width, panel_pairs)
        for at in range(0, round_up(count, FLOAT_STRIP) * slots, FLOAT_STRIP):
            store(lows + at, splat_floats(inf))
        for start in range(0, m, chunk):
            packed = smaller(chunk, m - start)
            if not pack_gallery(
                gallery, gallery_size, start, packed, width, origin, scale, rows, halves
            ):
                return -1
            if start >= resume:
                round_rows(rows, halves, packed, width, row_pairs)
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
                    found[0], doubts = -1, doubts + 1
                    break
                j = int(places[at])
                distance = squared_distance(
                    queries, query_size, first + i, gallery, gallery_size, j, width
                )
                insert_sorted(best, found, smaller(slot, k), k, distance, j)
    return doubts
