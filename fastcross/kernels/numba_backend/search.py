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
    NORM_CEILING,
    bound_slack,
    exact_in_float32,
    narrow_items,
    narrow_panel,
    score_tile,
)
from fastcross.kernels.numba_backend.survivors import DEPTH, measure_chunk
from fastcross.kernels.numba_backend.tile import Tile, squared_distance
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
    ROW_PADDING,
    floats_on_stack,
    fmadd,
    load,
    on_stack,
    round_up,
    smaller,
    store,
)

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
                        1.0 if sharpest else scale, 0, own, distances + i * k, indices + i * k,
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
                        0, bounds + (i - first) * chunk, best, found,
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
