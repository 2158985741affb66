"""Explicit vectors for Numba. LLVM splits each into the registers that the processor has.

A vector is one strip of 128 bytes, or for the ``_half`` forms eight doubles. Vectors take Python's
arithmetic and comparisons, also with scalars; comparisons give masks, which take ``&``, ``|`` and
``~``. Pointers take ``+``, as in C. The ``_first`` forms touch only ``count`` items, which may be
any number; the other lanes read as 0.
"""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcross.kernels.numba_backend.lowering import (
    INT32,
    INT64,
    Builder,
    Lowered,
    Type,
    Value,
    VectorType,
    call,
    emit_by_size,
    emit_load,
    emit_math,
    emit_shuffle,
    emit_splat,
    emit_store,
    lanewise,
    typed,
)

FLOAT_STRIP = 32
DOUBLE_STRIP = 16
HALF_STRIP = 8
ROW_PADDING = 8  # a multiple of every TILE_ROWS

_INDEX = types.int64
_FLOATS, _DOUBLES = VectorType(types.float32), VectorType(types.float64)
_HALF = VectorType(types.float64, HALF_STRIP)


@intrinsic
def smaller(_: object, a: Type, b: Type) -> Lowered:
    return typed(_INDEX, (_INDEX, _INDEX), lambda b, *xs: call(b, "llvm.smin.i64", INT64, *xs))


@intrinsic
def round_up(_: object, count: Type, unit: Type) -> Lowered:
    def emit(b: Builder, count: Value, unit: Value) -> Value:
        return b.mul(b.udiv(b.add(count, b.sub(unit, INT64(1))), unit), unit)

    return typed(_INDEX, (_INDEX, _INDEX), emit)


def _emit_room(builder: Builder, item: ir.Type, count: Value) -> Value:
    room = cgutils.alloca_once(builder, ir.ArrayType(item, count.literal_value))
    room.align = 64
    return builder.bitcast(room, item.as_pointer())


@intrinsic(prefer_literal=True)
def on_stack(_: object, like: Type, count: Type) -> Lowered:
    """Room for a constant number of items of the kind that ``like`` points to."""
    return typed(like, (like, count), lambda b, like, _: _emit_room(b, like.type.pointee, count))


@intrinsic(prefer_literal=True)
def floats_on_stack(_: object, count: Type) -> Lowered:
    floats = types.CPointer(types.float32)
    return typed(floats, (count,), lambda b, _: _emit_room(b, ir.FloatType(), count))


@intrinsic
def untyped(_: object, pointer: Type) -> Lowered:
    """A pointer as input rows."""
    return typed(types.voidptr, (pointer,), lambda b, p: b.bitcast(p, cgutils.voidptr_t))


@intrinsic
def splat(_: object, value: Type) -> Lowered:
    return typed(_DOUBLES, (types.float64,), lambda b, x: emit_splat(b, x, DOUBLE_STRIP))


@intrinsic
def splat_half(_: object, value: Type) -> Lowered:
    return typed(_HALF, (types.float64,), lambda b, x: emit_splat(b, x, HALF_STRIP))


@intrinsic
def splat_floats(_: object, value: Type) -> Lowered:
    return typed(_FLOATS, (types.float32,), lambda b, x: emit_splat(b, x, FLOAT_STRIP))


@intrinsic
def load(_: object, pointer: Type) -> Lowered:
    vector = VectorType(pointer.dtype)
    return typed(vector, (pointer,), lambda b, p: emit_load(b, p, vector.llvm))


@intrinsic
def load_first(_: object, pointer: Type, count: Type) -> Lowered:
    vector = VectorType(pointer.dtype)
    return typed(vector, (pointer, _INDEX), lambda b, p, n: emit_load(b, p, vector.llvm, n))


@intrinsic
def load_like(_: object, like: Type, pointer: Type, count: Type) -> Lowered:
    """As `load_first`, but with as many lanes as the vector ``like``."""
    return typed(like, (like, pointer, _INDEX), lambda b, _, p, n: emit_load(b, p, like.llvm, n))


@intrinsic
def store(_: object, pointer: Type, value: Type) -> Lowered:
    """Doubles stored through a pointer to floats are narrowed."""
    return typed(types.void, (pointer, value), lambda *xs: _nothing(emit_store(*xs)))


@intrinsic
def store_first(_: object, pointer: Type, value: Type, count: Type) -> Lowered:
    return typed(types.void, (pointer, value, _INDEX), lambda *xs: _nothing(emit_store(*xs)))


def _nothing(_: Value) -> Value:
    return cgutils.voidptr_t(None)


def _reader(result: Type, extra: int) -> Lowered:
    """Input rows hold float32 or float64, by their item size, and are always read as float64."""
    wanted = getattr(result, "llvm", ir.DoubleType())

    def emit(builder: Builder, rows: Value, size: Value, at: Value, count: Value = None) -> Value:
        def widened(pointer: Value) -> Value:
            if isinstance(result, VectorType):
                stored = ir.VectorType(pointer.type.pointee, result.lanes)
                value = emit_load(builder, pointer, stored, count)
            else:
                value = builder.load(pointer)
            return builder.fpext(value, wanted)

        return emit_by_size(builder, rows, size, at, widened)

    return typed(result, (types.voidptr, *[_INDEX] * (2 + extra)), emit)


@intrinsic
def read(_: object, rows: Type, size: Type, at: Type) -> Lowered:
    return _reader(_DOUBLES, 0)


@intrinsic
def read_half(_: object, rows: Type, size: Type, at: Type) -> Lowered:
    return _reader(_HALF, 0)


@intrinsic
def read_first(_: object, rows: Type, size: Type, at: Type, count: Type) -> Lowered:
    return _reader(_DOUBLES, 1)


@intrinsic
def read_one(_: object, rows: Type, size: Type, at: Type) -> Lowered:
    return _reader(types.float64, 0)


@intrinsic
def write_first(_: object, out: Type, size: Type, at: Type, value: Type, count: Type) -> Lowered:
    def emit(b: Builder, out: Value, size: Value, at: Value, value: Value, count: Value) -> Value:
        return emit_by_size(b, out, size, at, lambda to: _nothing(emit_store(b, to, value, count)))

    return typed(types.void, (types.voidptr, _INDEX, _INDEX, value, _INDEX), emit)


@intrinsic
def fmadd(_: object, a: Type, b: Type, c: Type) -> Lowered:
    return lanewise((a, b, c), emit_math("fmuladd"))


@intrinsic
def square_root(_: object, a: Type) -> Lowered:
    return lanewise((a,), emit_math("sqrt"))


@intrinsic
def absolute(_: object, a: Type) -> Lowered:
    return lanewise((a,), emit_math("fabs"))


@intrinsic
def choose(_: object, mask: Type, yes: Type, no: Type) -> Lowered:
    """At least one of ``yes`` and ``no`` is a vector."""
    return lanewise((mask, yes, no), ir.IRBuilder.select)


@intrinsic
def minimum(_: object, a: Type, b: Type) -> Lowered:
    return lanewise((a, b), lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@intrinsic
def maximum(_: object, a: Type, b: Type) -> Lowered:
    return lanewise((a, b), lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic
def total(_: object, vector: Type) -> Lowered:
    """The sum of the lanes, neighbours first."""

    def emit(builder: Builder, value: Value) -> Value:
        if vector.lanes > HALF_STRIP:
            halves = (range(vector.lanes // 2), range(vector.lanes // 2, vector.lanes))
            value = builder.fadd(*(emit_shuffle(builder, value, value, list(h)) for h in halves))
        lanes, distance = range(value.type.count), 1
        while distance < len(lanes):
            partner = emit_shuffle(builder, value, value, [lane ^ distance for lane in lanes])
            value, distance = builder.fadd(value, partner), 2 * distance
        return builder.extract_element(value, INT32(0))

    return typed(vector.dtype, (vector,), emit)


@intrinsic
def bits(_: object, mask: Type) -> Lowered:
    """A mask as an integer, with one bit per lane."""
    return typed(_INDEX, (mask,), lambda b, m: b.zext(b.bitcast(m, ir.IntType(mask.lanes)), INT64))


@intrinsic
def lowest_bit(_: object, number: Type) -> Lowered:
    return typed(_INDEX, (_INDEX,), lambda b, x: b.cttz(x, ir.IntType(1)(1)))
