"""The 16-bit integer prefilter, in front of the float32 one.

Each row is scaled to a norm of INTEGER_NORM and rounded, and features t and t + depth share a 32-bit
lane, so a tile takes half the steps. Its scores are lower bounds too, but less sharp.
docs/kernels.md derives the bound.
"""

from math import sqrt

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcross.kernels.numba_backend.compiling import Floats, inline, shared
from fastcross.kernels.numba_backend.lowering import (
    INT32,
    INT64,
    TILE_ROWS,
    Builder,
    Lowered,
    Type,
    Value,
    VectorType,
    call,
    emit_load,
    emit_math,
    emit_shuffle,
    emit_splat,
    lanewise,
    typed,
)
from fastcross.kernels.numba_backend.prefilter import BOUND_FLOOR
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
    ROW_PADDING,
    load,
    round_up,
    smaller,
    splat_floats,
    square_root,
    store,
)

INTEGER_NORM = 32000.0  # under 2^15, so no item overflows 16 bits and no sum 32
_WORDS = ir.VectorType(INT32, FLOAT_STRIP)
_ITEMS = 2 * FLOAT_STRIP


@inline
def rounded_length(width: int) -> int:
    """The lanes that a rounded row takes: its pairs and its unit."""
    return (width + 1) // 2 + 1


@intrinsic
def round_pairs(_: object, low: Type, high: Type, factor: Type) -> Lowered:
    """Round ``low`` and ``high``, times ``factor``, into the two halves of each lane."""

    def emit(b: Builder, low: Value, high: Value, factor: Value) -> Value:
        shift = low.type(1.5 * 2**23)  # adding it leaves the nearest integer in the last bits
        first, second = (
            b.bitcast(emit_math("fmuladd")(b, x, factor, shift), _WORDS) for x in (low, high)
        )
        return b.bitcast(b.or_(b.and_(first, _WORDS(0xFFFF)), b.shl(second, _WORDS(16))), low.type)

    return lanewise((low, high, factor), emit)


def _emit_pair_products(b: Builder, *factors: Value) -> Value:
    """In each lane, the sum of the products of the halves. LLVM knows this as pmaddwd."""
    narrow, wide = (ir.VectorType(ir.IntType(size), _ITEMS) for size in (16, 32))
    products = b.mul(*(b.sext(b.bitcast(x, narrow), wide) for x in factors))
    return b.add(*(emit_shuffle(b, products, products, [*range(h, _ITEMS, 2)]) for h in (0, 1)))


@intrinsic
def integer_tile(_: object, panel: Type, rows: Type, halves: Type, j: Type, width: Type) -> Lowered:
    """Lower bounds of what `score_tile` gives, from a rounded panel and rounded rows."""
    vector, index = VectorType(types.float32), types.int64

    def emit(b: Builder, panel: Value, rows: Value, halves: Value, j: Value, width: Value) -> Value:
        def strip(t: Value, kind: ir.Type) -> Value:
            return emit_load(b, b.gep(panel, [b.mul(t, INT64(FLOAT_STRIP))]), kind)

        def splat_at(items: Value, at: Value) -> Value:
            return emit_splat(b, b.load(b.gep(items, [at])), FLOAT_STRIP)

        depth, double = b.lshr(b.add(width, INT64(1)), INT64(1)), ir.DoubleType()
        numbers = [b.add(j, INT64(r)) for r in range(TILE_ROWS)]
        starts = [b.gep(rows, [b.mul(number, b.add(depth, INT64(1)))]) for number in numbers]
        root = call(b, "llvm.sqrt.f64", double, b.sitofp(width, double))
        # The margin is more than rounding can add to a sum.
        margin = b.fmul(b.fadd(root, double(1)), double(2**15))
        start = emit_splat(b, b.neg(b.fptosi(margin, INT32)), FLOAT_STRIP)
        sums = [cgutils.alloca_once_value(b, start) for _ in numbers]
        with cgutils.for_range(b, depth) as loop:
            lanes, at = strip(loop.index, _WORDS), b.add(loop.index, INT64(1))
            for row, total in zip(starts, sums, strict=True):
                pair = splat_at(b.bitcast(row, INT32.as_pointer()), at)
                b.store(b.add(b.load(total), _emit_pair_products(b, lanes, pair)), total)
        units, tile = strip(depth, vector.llvm), []
        for row, total, number in zip(starts, sums, numbers, strict=True):
            products = b.fmul(b.sitofp(b.load(total), vector.llvm), units)
            tile.append(
                emit_math("fmuladd")(b, products, splat_at(row, INT64(0)), splat_at(halves, number))
            )
        return cgutils.pack_array(b, tile)

    return typed(types.UniTuple(vector, TILE_ROWS), (panel, rows, halves, index, index), emit)


@shared
def round_panel(panel: Floats, norms: Floats, width: int, pairs: Floats) -> None:
    """Round a panel, whose lanes have these squared norms, into strips of pairs and one of units."""
    depth = (width + 1) >> 1
    units = square_root(load(norms) + BOUND_FLOOR) * (1 / INTEGER_NORM)
    store(pairs + depth * FLOAT_STRIP, units)
    for t in range(depth):
        high = load(panel + (t + depth) * FLOAT_STRIP) if t + depth < width else splat_floats(0)
        store(pairs + t * FLOAT_STRIP, round_pairs(load(panel + t * FLOAT_STRIP), high, 1 / units))


@shared
def round_rows(rows: Floats, halves: Floats, count: int, width: int, pairs: Floats) -> None:
    """Round ``count`` packed rows into their unit and ``depth`` pairs each.

    A row spills up to a strip into the next, which then overwrites it.
    """
    depth, stride = (width + 1) >> 1, round_up(width, DOUBLE_STRIP)
    for j in range(round_up(count, ROW_PADDING)):
        row, out = rows + j * stride, pairs + j * (depth + 1)
        norm = types.float32(2 * halves[smaller(j, count - 1)] + BOUND_FLOOR)
        out[0] = sqrt(norm) * types.float32(1 / INTEGER_NORM)
        factor = types.float32(1) / out[0]
        for t in range(0, depth, FLOAT_STRIP):
            store(out + 1 + t, round_pairs(load(row + t), load(row + depth + t), factor))
