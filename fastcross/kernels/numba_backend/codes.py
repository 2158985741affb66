"""Exact top-k search behind 8-bit codes. Results are as in search.py.

A centred and scaled row x is rounded to x' = unit · codes, which leaves e = x - x'. As
q·g = q'·g' + q'·e_g + e_q·g, Cauchy-Schwarz gives

    |q - g|² / 2 ≥ |q|² / 2 + |g|² / 2 - q'·g' - (|q| + |e_q|) |e_g| - |e_q| |g|.

q'·g' is summed exactly, in integers. No term is above 4 |q| |g|, since |e| ≤ |x|, so taking
4 `bound_slack` off the two squares covers all the rounding in float32.

A panel holds 32 rows: a strip for each four features, and in each lane a row's four codes, plus 128.
"""

from numba import types

from fastcross.kernels.numba_backend.compiling import (
    Bytes,
    Doubles,
    Floats,
    Integers,
    Rows,
    Vector,
    inline,
    shared,
)
from fastcross.kernels.numba_backend.heap import clear_heaps, sort_heap
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.prefilter import (
    BOUND_FLOOR,
    bound_slack,
    exact_in_float32,
    narrow_panel,
)
from fastcross.kernels.numba_backend.quads import (
    HAS_QUADS,
    STRIP_BYTES,
    add_run,
    load_sums,
    store_quads,
)
from fastcross.kernels.numba_backend.survivors import measure_chunk
from fastcross.kernels.numba_backend.tile import prefetch_items
from fastcross.kernels.numba_backend.vector import (
    FLOAT_STRIP,
    absolute,
    floats_on_stack,
    fmadd,
    load,
    maximum,
    smaller,
    splat_floats,
    square_root,
    store,
    untyped,
)

RUN = 16  # strips
UNIT, NORM, ERROR = 0, 32, 64  # a panel's measures are strips of unit, |x| and |e|
SUMS = FLOAT_STRIP * FLOAT_STRIP
SHIFT = 1.5 * 2**23 + 128  # adding it leaves the code in the last byte

# Without an instruction for four products, each 16-bit half of a lane adds up two features of every
# strip in a run. Rounding adds at most 1 to a pair and √32 / 2 to a norm, so no pair saturates
# (255 · 128 < 2¹⁵), and a half that wraps on the way ends in range (181² < 2¹⁵).
LARGEST_PAIR, LARGEST_HALF = 127.0, 178.0


@inline
def root(squares: Vector) -> Vector:
    return square_root(squares + BOUND_FLOOR)


@inline
def least_unit(panel: Floats, quads: int) -> Vector:
    """The least unit that keeps each lane's pairs and halves in range."""
    pair, half = splat_floats(0.0), splat_floats(0.0)
    for start in range(0, 2 * quads, 2 * RUN):
        for first in range(start, start + 2):
            squares = splat_floats(0.0)
            for t in range(first, smaller(start + 2 * RUN, 2 * quads), 2):
                a, b = load(panel + 2 * t * FLOAT_STRIP), load(panel + (2 * t + 1) * FLOAT_STRIP)
                pair = maximum(pair, absolute(a) + absolute(b))
                squares += fmadd(a, a, b * b)
            half = maximum(half, squares)
    return maximum(pair * (1 / LARGEST_PAIR), root(half) * (1 / LARGEST_HALF))


def pack_codes(
    rows: Rows, size: int, m: int, width: int, origin: Doubles, scale: float, panel: Floats,
    codes: Bytes, measures: Floats,
) -> int:  # fmt: skip
    """Round ``m`` rows into panels of codes and their measures; 0 if one does not fit float32.

    ``panel`` has room for 32 rows in float32.
    """
    quads, exact = (width + 3) >> 2, size == 4 and exact_in_float32(origin, scale, width)
    for j in range(0, m, FLOAT_STRIP):
        for t in range(width, 4 * quads):
            store(panel + t * FLOAT_STRIP, splat_floats(0.0))
        own = measures + 3 * j
        if not narrow_panel(
            rows, size, j * width, width, m - j, width, origin, scale, exact, panel, own + NORM
        ):
            return 0
        unit, errors = least_unit(panel, quads), splat_floats(0.0)
        factor = 1 / unit
        for t in range(quads):
            quad = panel + 4 * t * FLOAT_STRIP
            for byte in range(4):
                x = load(quad + byte * FLOAT_STRIP)
                shifted = fmadd(x, factor, SHIFT)
                error = fmadd(SHIFT - shifted, unit, x)
                errors = fmadd(error, error, errors)
                store(quad + byte * FLOAT_STRIP, shifted)
            store_quads(codes + (4 * quads * j + t * STRIP_BYTES), quad)
        store(own + UNIT, unit)
        store(own + NORM, root(load(own + NORM)))
        store(own + ERROR, root(errors))
    return 1


@shared
def sign_queries(codes: Bytes, n: int, quads: int, runs: int, starts: Integers) -> None:
    """Take the 128 off the codes of ``n`` queries.

    The sums of a run begin from its ``starts``, which take off what the gallery's 128 will add.
    """
    for i in range(n):
        lane = i & (FLOAT_STRIP - 1)
        for run in range(runs):
            low = high = 0
            for t in range(run * RUN, smaller(run * RUN + RUN, quads)):
                quad = codes + (4 * quads * (i - lane) + t * STRIP_BYTES + 4 * lane)
                low -= 128 * (types.int64(quad[0]) + types.int64(quad[1]) - 256)
                high -= 128 * (types.int64(quad[2]) + types.int64(quad[3]) - 256)
                for byte in range(4):
                    quad[byte] ^= 128
            start = low + high if HAS_QUADS else (low & 0xFFFF) + high * 0x10000
            starts[runs * (i - lane) + run * FLOAT_STRIP + lane] = start


@shared
def bound_by_codes(
    panel: Bytes, measures: Floats, queries: Bytes, starts: Integers, own: Floats, count: int,
    quads: int, share: float, bounds: Floats, chunk: int,
) -> None:  # fmt: skip
    """Half a lower bound of each scaled squared distance between two panels.

    That of query i and gallery row j goes to bounds[i * chunk + j].
    """
    sums, whole = floats_on_stack(SUMS), count & -TILE_ROWS
    for t in range(0, quads, RUN):
        run, codes = panel + t * STRIP_BYTES, queries + t * STRIP_BYTES
        steps, start = smaller(RUN, quads - t), starts + t * (FLOAT_STRIP // RUN)
        prefetch_items(untyped(run), 1, 2 * RUN * STRIP_BYTES, steps * STRIP_BYTES)
        for i in range(0, whole, TILE_ROWS):
            add_run(run, codes + 4 * i, start + i, TILE_ROWS, steps, t, sums + i * FLOAT_STRIP)
        for i in range(whole, count):
            add_run(run, codes + 4 * i, start + i, 1, steps, t, sums + i * FLOAT_STRIP)
    units, norms, errors = load(measures + UNIT), load(measures + NORM), load(measures + ERROR)
    halves = share * norms * norms
    for i in range(count):
        unit, norm, error = own[UNIT + i], own[NORM + i], own[ERROR + i]
        most = fmadd(errors, norm + error, fmadd(norms, error, -share * norm * norm))
        most = fmadd(load_sums(sums + i * FLOAT_STRIP) * units, unit, most)
        store(bounds + i * chunk, halves - most)


def code_search(
    queries: Rows, query_size: int, n: int, gallery: Rows, gallery_size: int, m: int, width: int,
    k: int, scale: float, credit: int, query_codes: Bytes, query_measures: Floats, codes: Bytes,
    measures: Floats, chunk: int, bounds: Floats, work: Integers, distances: Doubles,
    indices: Integers,
) -> int:  # fmt: skip
    """Measure directly every row that its codes cannot rule out, and keep a heap per query.

    The queries come packed too, and their codes are spoilt. One that runs out of ``credit``, as in
    `measure_chunk`, gets -1 as its first index. Returns how many are so unresolved.
    """
    quads, unresolved = (width + 3) >> 2, 0
    runs, share = (quads + RUN - 1) // RUN, types.float32((1 - 4 * bound_slack(width)) / 2)
    credits, starts = work, work + n
    sign_queries(query_codes, n, quads, runs, starts)
    clear_heaps(distances, indices, n * k)
    for i in range(n):
        credits[i] = credit
    for start in range(0, m, chunk):
        for first in range(0, n if unresolved < n else 0, FLOAT_STRIP):
            count, rows = smaller(FLOAT_STRIP, n - first), smaller(chunk, m - start)
            own = query_codes + 4 * quads * first, starts + runs * first, query_measures + 3 * first
            for j in range(start, start + rows, FLOAT_STRIP):
                panel = codes + 4 * quads * j, measures + 3 * j
                bound_by_codes(*panel, *own, count, quads, share, bounds + (j - start), chunk)
            for i in range(first, first + count):
                if not credits[i]:
                    continue
                measured = measure_chunk(
                    queries, query_size, i, gallery, gallery_size, start, rows, width, k, scale,
                    credits[i], bounds + (i - first) * chunk, distances + i * k, indices + i * k,
                )  # fmt: skip
                credits[i] = 0 if measured < 0 else credits[i] + rows // 4 - measured
                unresolved += not credits[i]
    for i in range(n):
        sort_heap(distances + i * k, indices + i * k, k)
        if not credits[i]:
            indices[i * k] = -1
    return unresolved
