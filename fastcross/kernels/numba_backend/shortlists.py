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
from fastcross.kernels.numba_backend.prefilter import (
    pack_gallery,
    pack_queries,
    rows_below,
    score_tile,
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


@inline
def enlist(score: Vector, position: Vector, lows: Floats, positions: Floats, slots: int) -> None:
    """Merge one gallery row into each lane's sorted list of its ``slots`` lowest scores."""
    for at in range(0, slots * FLOAT_STRIP, FLOAT_STRIP):
        low, low_position = load(lows + at), load(positions + at)
        store(lows + at, minimum(low, score))
        store(positions + at, choose(score < low, position, low_position))
        score, position = maximum(low, score), choose(score < low, low_position, position)


@shared
def shortlist_chunk(
    panel: Floats, rows: Floats, halves: Floats, start: int, count: int, width: int, lows: Floats,
    positions: Floats, slots: int,
) -> None:  # fmt: skip
    scores, limits = on_stack(rows, TILE_FLOATS), lows + (slots - 1) * FLOAT_STRIP
    for j in range(0, count, TILE_ROWS):
        tile = score_tile(panel, rows, halves, j, width)
        hits = rows_below(tile, limits, scores)
        while hits:
            r = lowest_bit(hits)
            enlist(
                load(scores + r * FLOAT_STRIP), splat_floats(start + j + r), lows, positions, slots
            )
            hits &= hits - 1


@shared
def shortlist_two(
    panel: Floats, rows: Floats, halves: Floats, count: int, width: int, lows: Floats,
    positions: Floats,
) -> None:  # fmt: skip
    """The first chunk for a list of two slots, whose second position is never read.

    Early on most tiles change some lane's list, so it is faster to keep each lane's best tile
    without a branch.
    """
    kept = on_stack(rows, TILE_FLOATS)
    best, second, position = splat_floats(inf), splat_floats(inf), splat_floats(0.0)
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
        position = choose(better, splat_floats(j), position)
        second, best = minimum(second, maximum(best, least)), minimum(best, least)
    store(lows + FLOAT_STRIP, second)
    for r in range(TILE_ROWS):
        enlist(load(kept + r * FLOAT_STRIP), position + r, lows, positions, 2)


@inline
def all_unresolved(lasts: Floats, floors: Doubles) -> bool:
    """Whether every list of a strip is full of rows that the prefilter cannot tell from its query.

    Such lists end unresolved, whatever else the gallery holds.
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
    k: int, origin: Doubles, scale: float, slots: int, batch: int, chunk: int,
    work: Floats, floors: Doubles, distances: Doubles, indices: Integers,
) -> int:  # fmt: skip
    """Shortlist ``slots`` > k rows per query by their scores, then measure them directly.

    A query whose shortlist cannot be proved to hold its k nearest gets -1 as its first index.
    Returns how many are unresolved, or -1 if a row does not fit float32.
    """
    panels, rows = work, work + batch * width
    halves = rows + chunk * round_up(width, DOUBLE_STRIP)
    lows, positions = halves + chunk, halves + chunk + batch * slots
    unresolved = 0
    for first in range(0, n, batch):
        count = smaller(batch, n - first)
        if not pack_queries(
            queries, query_size, first, count, width, origin, scale, rows, panels, floors
        ):
            return -1
        for at in range(0, round_up(count, FLOAT_STRIP) * slots, FLOAT_STRIP):
            store(lows + at, splat_floats(inf))
        for start in range(0, m, chunk):
            packed = smaller(chunk, m - start)
            if not pack_gallery(
                gallery, gallery_size, start, packed, width, origin, scale, rows, halves
            ):
                return -1
            for i in range(0, count, FLOAT_STRIP):
                panel, low, position = panels + i * width, lows + i * slots, positions + i * slots
                if all_unresolved(low + (slots - 1) * FLOAT_STRIP, floors + i):
                    continue
                if slots == 2 and not start:
                    shortlist_two(panel, rows, halves, packed, width, low, position)
                else:
                    shortlist_chunk(panel, rows, halves, start, packed, width, low, position, slots)
        for i in range(count):
            best, found = distances + (first + i) * k, indices + (first + i) * k
            lane = i & (FLOAT_STRIP - 1)
            for slot in range(slots):
                at = (i - lane) * slots + slot * FLOAT_STRIP + lane
                if slot >= k and 2.0 * lows[at] + floors[i] > best[k - 1] * scale * scale:
                    break
                if slot == slots - 1:
                    found[0], unresolved = -1, unresolved + 1
                    break
                j = int(positions[at])
                distance = squared_distance(
                    queries, query_size, first + i, gallery, gallery_size, j, width
                )
                insert_sorted(best, found, smaller(slot, k), k, distance, j)
    return unresolved
