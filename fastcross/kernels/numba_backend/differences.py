"""Lower bounds of squared distances, by differences of rows where they lie.

Features fill the lanes, so nothing is packed, and the rounding is relative to the distance, so
nothing is centred.
"""

from math import inf

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcross.kernels.numba_backend.compiling import Floats, Rows, Vector, inline, shared
from fastcross.kernels.numba_backend.lowering import (
    FLOAT_LANES,
    INT64,
    Builder,
    Lowered,
    Type,
    Value,
    call,
    emit_by_size,
    emit_either,
    emit_load,
    emit_math,
    emit_shuffle,
    typed,
)
from fastcross.kernels.numba_backend.prefilter import LINE, ROWS_AHEAD, bound_slack, zero_line
from fastcross.kernels.numba_backend.tile import SHORT_ROW, emit_exchanged, prefetch_items
from fastcross.kernels.numba_backend.vector import bits, on_stack, smaller, store

GROUP = 4 if FLOAT_LANES == 16 else 2  # queries in a tile
QUAD = 4  # gallery rows in a tile
LONGEST_RUN = 512  # features, so that a tile's rows stay in cache
_QUAD_FLOATS = QUAD * GROUP * FLOAT_LANES


def emit_folds(builder: Builder, lines: list[Value], distance: int) -> list[Value]:
    """Of each two lines, one: lanes with the bit ``distance`` set get sums of the second's lanes."""
    pairs = zip(lines[::2], lines[1::2], strict=True)
    return [builder.fadd(*emit_exchanged(builder, a, b, distance)) for a, b in pairs]


def emit_squares(
    b: Builder, queries: Value, rows: Value, depth: Value, vector: ir.Type
) -> list[Value]:
    """The lanes' sums of squared differences, by query, then by row.

    ``queries(t, count)`` and ``rows(t, count)`` read ``count`` features of each from feature t.
    """
    sums = [cgutils.alloca_once_value(b, vector(None)) for _ in range(GROUP * QUAD)]

    def add(t: Value, count: Value = None) -> None:
        near, far = (cgutils.unpack_tuple(b, read(t, count)) for read in (queries, rows))
        for total, gap in zip(sums, (b.fsub(q, r) for q in near for r in far), strict=True):
            b.store(emit_math("fmuladd")(b, gap, gap, b.load(total)), total)

    whole = b.and_(depth, INT64(-vector.count))
    with cgutils.for_range_slice(b, INT64(0), whole, INT64(vector.count)) as (t, _):
        add(t)
    with b.if_then(b.icmp_signed("<", whole, depth)):
        add(whole, b.and_(depth, INT64(vector.count - 1)))
    return [b.load(total) for total in sums]


@intrinsic
def quad_sums(
    _: object, queries: Type, query_size: Type, query_at: Type, last_query: Type, gallery: Type,
    gallery_size: Type, row_at: Type, last_row: Type, width: Type, depth: Type,
) -> Lowered:  # fmt: skip
    """For each of GROUP queries, lanes r, r + QUAD, ... add up to its squared distance from row r.

    Each side starts at an item, and repeats the row at its last item once it gets there.
    """
    side = types.voidptr, types.int64, types.int64, types.int64

    def emit(b: Builder, *values: Value) -> Value:
        width, depth = values[8:]

        def reader(
            vector: ir.Type, lines: int, rows: Value, size: Value, at: Value, last: Value
        ) -> Value:
            starts = [b.add(at, b.mul(INT64(line), width)) for line in range(lines)]
            starts = [call(b, "llvm.smin.i64", INT64, start, last) for start in starts]

            def read(items: Value, count: Value) -> Value:
                stored = ir.VectorType(items.type.pointee, vector.count)
                found = (emit_load(b, b.gep(items, [start]), stored, count) for start in starts)
                return cgutils.pack_array(b, [b.fpext(line, vector) for line in found])

            if vector == LINE.llvm:
                items = b.bitcast(rows, vector.element.as_pointer())
                return lambda t, count: read(b.gep(items, [t]), count)
            return lambda t, count: emit_by_size(b, rows, size, t, lambda items: read(items, count))

        def narrowed(sums: Value) -> Value:
            half = ir.VectorType(ir.FloatType(), sums.type.count)
            return emit_shuffle(b, b.fptrunc(sums, half), half(None), list(range(FLOAT_LANES)))

        def sums_in(vector: ir.Type) -> Value:
            sides = reader(vector, GROUP, *values[:4]), reader(vector, QUAD, *values[4:8])
            sums = emit_squares(b, *sides, depth, vector)
            sums = sums if vector == LINE.llvm else list(map(narrowed, sums))
            return cgutils.pack_array(b, emit_folds(b, emit_folds(b, sums, 1), 2))

        single = b.icmp_signed("==", b.add(values[1], values[5]), INT64(8))
        wide = ir.VectorType(ir.DoubleType(), FLOAT_LANES // 2)
        return emit_either(b, single, lambda: sums_in(LINE.llvm), lambda: sums_in(wide))

    return typed(types.UniTuple(LINE, GROUP), (*side, *side, types.int64, types.int64), emit)


@intrinsic
def load_line(_: object, pointer: Type) -> Lowered:
    return typed(LINE, (pointer,), lambda b, pointer: emit_load(b, pointer, LINE.llvm))


@intrinsic
def fold_quads(_: object, quads: Type) -> Lowered:
    """One lane for each row, from one query's `quad_sums`, which follow each other in memory."""

    def emit(b: Builder, quads: Value) -> Value:
        starts = (b.gep(quads, [INT64(quad * FLOAT_LANES)]) for quad in range(FLOAT_LANES // QUAD))
        sums, distance = [emit_load(b, start, LINE.llvm) for start in starts], QUAD
        while len(sums) > 1:
            sums, distance = emit_folds(b, sums, distance), 2 * distance
        return sums[0]

    return typed(LINE, (quads,), emit)


@inline
def bound_lanes(
    queries: Rows, query_size: int, query_at: int, last_query: int, group: int, gallery: Rows,
    gallery_size: int, row_at: int, last_row: int, width: int, depth: int, fetch: bool,
    share: float, later: int, bounds: Floats, chunk: int,
) -> Vector:  # fmt: skip
    """Write ``share`` of the squared distances from a group of queries to FLOAT_LANES rows.

    After the first run of features, add to the bounds. Returns their sum over the queries.
    """
    quads, check = on_stack(bounds, _QUAD_FLOATS), zero_line()
    for quad in range(FLOAT_LANES // QUAD):
        at = row_at + quad * QUAD * width
        if fetch:
            prefetch_items(gallery, gallery_size, at + 2 * ROWS_AHEAD * width, QUAD * width)
        sums = quad_sums(
            queries, query_size, query_at, last_query, gallery, gallery_size, at, last_row, width, depth
        )  # fmt: skip
        for q in range(GROUP):
            if q < group:
                store(quads + (q * QUAD + quad) * FLOAT_LANES, sums[q])
    for q in range(group):
        bound = fold_quads(quads + q * QUAD * FLOAT_LANES) * share
        if later:
            bound += load_line(bounds + q * chunk)
        store(bounds + q * chunk, bound)
        check += bound
    return check


@shared
def bound_by_differences(
    queries: Rows, query_size: int, first: int, count: int, gallery: Rows, gallery_size: int,
    start: int, rows: int, width: int, bounds: Floats, chunk: int,
) -> bool:  # fmt: skip
    """Half a lower bound of each squared distance; false if one does not fit float32.

    That of query first + i and gallery row start + j goes to bounds[i * chunk + j].
    """
    share = (1 - bound_slack(smaller(width, LONGEST_RUN) + width // LONGEST_RUN)) / 2
    check = zero_line()
    for t in range(0, width, LONGEST_RUN):
        last_query, last_row = (first + count - 1) * width + t, (start + rows - 1) * width + t
        for j in range(0, rows, FLOAT_LANES):
            for i in range(0, count, GROUP):
                near = queries, query_size, (first + i) * width + t, last_query
                rest = (
                    gallery, gallery_size, (start + j) * width + t, last_row, width,
                    smaller(LONGEST_RUN, width - t), not i and width <= SHORT_ROW, share, t,
                    bounds + i * chunk + j, chunk,
                )  # fmt: skip
                # Given a constant group, the compiler drops the sums of the other queries.
                if count - i > GROUP // 2:
                    check += bound_lanes(*near, GROUP, *rest)
                elif GROUP > 2 and count - i == 2:
                    check += bound_lanes(*near, 2, *rest)
                else:
                    check += bound_lanes(*near, 1, *rest)
    return bits(check < inf) == (1 << FLOAT_LANES) - 1
