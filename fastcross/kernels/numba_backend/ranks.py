"""Ranks without a matrix of distances. The gallery is sorted into groups, numbered upward by 1."""

from math import inf, sqrt

from fastcross.kernels.numba_backend.compiling import Doubles, Floats, Integers, inline
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.prefilter import (
    BOUND_FLOOR,
    bound_slack,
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
    on_stack,
    round_up,
    smaller,
    splat_floats,
    store,
    untyped,
)

TILE_FLOATS = TILE_ROWS * FLOAT_STRIP


@inline
def between(a: Doubles, i: int, b: Doubles, j: int, width: int) -> float:
    return squared_distance(untyped(a), 8, i, untyped(b), 8, j, width)


def unit_rows(rows: Doubles, n: int, width: int, blank: float, out: Doubles) -> int:
    """Scale each row to length 1, and append a 0. A row of zeros has ``blank`` appended instead.

    Returns 0 if a length is not finite.
    """
    finite = True
    for i in range(n):
        row, unit = rows + i * width, out + i * (width + 1)
        for j in range(width):
            unit[j] = 0.0
        squares = between(row, 0, unit, 0, width)
        length = sqrt(squares) if squares > 0 else 1.0
        finite &= squares < inf
        for j in range(width):
            unit[j] = row[j] / length  # one feature gives exactly 1
        unit[width] = 0.0 if squares > 0 else blank
    return finite


def nearest_in_range(
    queries: Doubles, n: int, gallery: Doubles, width: int, starts: Integers, stops: Integers,
    distances: Doubles,
) -> None:  # fmt: skip
    """The least squared distance from each query to the gallery rows from its start to its stop."""
    for i in range(n):
        distances[i] = inf
        for j in range(starts[i], stops[i]):
            distance = between(queries, i, gallery, j, width)
            if distance < distances[i]:
                distances[i] = distance


def direct_count(
    queries: Doubles, n: int, gallery: Doubles, m: int, width: int, groups: Integers,
    radii: Doubles, counts: Integers,
) -> None:  # fmt: skip
    """For each query, count the groups that have a row within its squared radius."""
    for i in range(n):
        last, counts[i] = -1, 0
        for j in range(m):
            if groups[j] > last and between(queries, i, gallery, j, width) <= radii[i]:
                counts[i] += 1
                last = groups[j]


@inline
def set_limits(radius: float, floor: float, slack: float, outer: Floats, inner: Floats) -> None:
    """A score at or above ``outer`` is outside the radius.

    One that is still below ``inner`` once its row's margin is added is inside. Either bound leaves
    room for its own rounding.
    """
    limit = (radius - floor) / 2
    room = abs(limit) * 2.0**-21 + 4 * BOUND_FLOOR
    outer[0], inner[0] = limit + room, limit - room - 2 * slack * floor


def prefiltered_count(
    queries: Doubles, n: int, gallery: Doubles, m: int, width: int, groups: Integers,
    radii: Doubles, origin: Doubles, scale: float, chunk: int, work: Floats, floors: Doubles,
    counts: Integers,
) -> int:  # fmt: skip
    """As `direct_count`, but only the rows that the prefilter leaves unresolved are measured.

    There are fewer than 2²⁴ groups. Returns 0 if a row does not fit float32.
    """
    batch, slack = round_up(n, FLOAT_STRIP), bound_slack(width)
    panels, rows = work, work + batch * width
    halves = rows + chunk * round_up(width, DOUBLE_STRIP)
    outer, scores = halves + chunk, on_stack(work, TILE_FLOATS)
    inner, lasts, tallies = outer + batch, outer + 2 * batch, outer + 3 * batch
    if not pack_queries(untyped(queries), 8, 0, n, width, origin, scale, rows, panels, floors):
        return 0
    for i in range(batch):
        outer[i], inner[i], lasts[i], tallies[i] = -inf, -inf, -1.0, 0.0
        if i < n:
            set_limits(radii[i] * scale * scale, floors[i], slack, outer + i, inner + i)
    for start in range(0, m, chunk):
        packed = smaller(chunk, m - start)
        if not pack_gallery(untyped(gallery), 8, start, packed, width, origin, scale, rows, halves):
            return 0
        for strip in range(0, n, FLOAT_STRIP):
            for j in range(0, packed, TILE_ROWS):
                tile = score_tile(panels + strip * width, rows, halves, j, width)
                hits = rows_below(tile, outer + strip, scores)
                while hits:
                    r = lowest_bit(hits)
                    hits &= hits - 1
                    row, saved = start + j + r, scores + r * FLOAT_STRIP
                    score, limit = load(saved), load(inner + strip)
                    lanes = bits(score < load(outer + strip))
                    score = score + splat_floats(4 * slack * halves[j + r])
                    lanes &= ~bits(score < limit)
                    if lanes:
                        store(saved, score)
                        while lanes:
                            lane = lowest_bit(lanes)
                            lanes &= lanes - 1
                            i = strip + lane
                            if between(queries, i, gallery, row, width) <= radii[i]:
                                saved[lane] = -inf
                        score = load(saved)
                    last, tally = load(lasts + strip), load(tallies + strip)
                    now = choose(score < limit, splat_floats(groups[row] - groups[0]), last)
                    store(tallies + strip, choose(last < now, tally + splat_floats(1.0), tally))
                    store(lasts + strip, now)
    for i in range(n):
        counts[i] = int(tallies[i])
    return 1
