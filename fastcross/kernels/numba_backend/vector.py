"""Explicit vectors for Numba. LLVM splits each into the registers that the processor has.

A vector is one strip of 128 bytes, or for the ``_half`` forms eight doubles. Vectors take Python's
arithmetic and comparisons, also with scalars; comparisons give masks, which take ``&``, ``|`` and
``~``. Pointers take ``+``, as in C. The ``_first`` forms touch only ``count`` items, which may be
any number; the other lanes read as 0.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcross.kernels.numba_backend.lowering import (
    INT32,
    INT64,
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
def smaller(_: Any, a: Any, b: Any) -> Any:
    return typed(_INDEX, (_INDEX, _INDEX), lambda b, *xs: call(b, "llvm.smin.i64", INT64, *xs))


@intrinsic
def round_up(_: Any, count: Any, unit: Any) -> Any:
    def emit(b: Any, count: Any, unit: Any) -> Any:
        return b.mul(b.udiv(b.add(count, b.sub(unit, INT64(1))), unit), unit)

    return typed(_INDEX, (_INDEX, _INDEX), emit)


def _emit_room(builder: Any, item: Any, count: Any) -> Any:
    room = cgutils.alloca_once(builder, ir.ArrayType(item, count.literal_value))
    room.align = 64
    return builder.bitcast(room, item.as_pointer())


@intrinsic(prefer_literal=True)
def on_stack(_: Any, like: Any, count: Any) -> Any:
    """Room for a constant number of items of the kind that ``like`` points to."""
    return typed(like, (like, count), lambda b, like, _: _emit_room(b, like.type.pointee, count))


@intrinsic(prefer_literal=True)
def floats_on_stack(_: Any, count: Any) -> Any:
    floats = types.CPointer(types.float32)
    return typed(floats, (count,), lambda b, _: _emit_room(b, ir.FloatType(), count))


@intrinsic
def untyped(_: Any, pointer: Any) -> Any:
    """A pointer as input rows."""
    return typed(types.voidptr, (pointer,), lambda b, p: b.bitcast(p, cgutils.voidptr_t))


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return typed(_DOUBLES, (types.float64,), lambda b, x: emit_splat(b, x, DOUBLE_STRIP))


@intrinsic
def splat_half(_: Any, value: Any) -> Any:
    return typed(_HALF, (types.float64,), lambda b, x: emit_splat(b, x, HALF_STRIP))


@intrinsic
def splat_floats(_: Any, value: Any) -> Any:
    return typed(_FLOATS, (types.float32,), lambda b, x: emit_splat(b, x, FLOAT_STRIP))


@intrinsic
def load(_: Any, pointer: Any) -> Any:
    vector = VectorType(pointer.dtype)
    return typed(vector, (pointer,), lambda b, p: emit_load(b, p, vector.llvm))


@intrinsic
def load_first(_: Any, pointer: Any, count: Any) -> Any:
    vector = VectorType(pointer.dtype)
    return typed(vector, (pointer, _INDEX), lambda b, p, n: emit_load(b, p, vector.llvm, n))


@intrinsic
def load_like(_: Any, like: Any, pointer: Any, count: Any) -> Any:
    """As `load_first`, but with as many lanes as the vector ``like``."""
    return typed(like, (like, pointer, _INDEX), lambda b, _, p, n: emit_load(b, p, like.llvm, n))


@intrinsic
def store(_: Any, pointer: Any, value: Any) -> Any:
    """Doubles stored through a pointer to floats are narrowed."""
    return typed(types.void, (pointer, value), lambda *xs: _nothing(emit_store(*xs)))


@intrinsic
def store_first(_: Any, pointer: Any, value: Any, count: Any) -> Any:
    return typed(types.void, (pointer, value, _INDEX), lambda *xs: _nothing(emit_store(*xs)))


def _nothing(_: Any) -> Any:
    return cgutils.voidptr_t(None)


def _reader(result: Any, extra: int) -> Any:
    """Input rows hold float32 or float64, by their item size, and are always read as float64."""
    wanted = getattr(result, "llvm", ir.DoubleType())

    def emit(builder: Any, rows: Any, size: Any, at: Any, count: Any = None) -> Any:
        def widened(pointer: Any) -> Any:
            if isinstance(result, VectorType):
                stored = ir.VectorType(pointer.type.pointee, result.lanes)
                value = emit_load(builder, pointer, stored, count)
            else:
                value = builder.load(pointer)
            return builder.fpext(value, wanted)

        return emit_by_size(builder, rows, size, at, widened)

    return typed(result, (types.voidptr, *[_INDEX] * (2 + extra)), emit)


@intrinsic
def read(_: Any, rows: Any, size: Any, at: Any) -> Any:
    return _reader(_DOUBLES, 0)


@intrinsic
def read_half(_: Any, rows: Any, size: Any, at: Any) -> Any:
    return _reader(_HALF, 0)


@intrinsic
def read_first(_: Any, rows: Any, size: Any, at: Any, count: Any) -> Any:
    return _reader(_DOUBLES, 1)


@intrinsic
def read_one(_: Any, rows: Any, size: Any, at: Any) -> Any:
    return _reader(types.float64, 0)


@intrinsic
def write_first(_: Any, out: Any, size: Any, at: Any, value: Any, count: Any) -> Any:
    def emit(b: Any, out: Any, size: Any, at: Any, value: Any, count: Any) -> Any:
        return emit_by_size(b, out, size, at, lambda to: _nothing(emit_store(b, to, value, count)))

    return typed(types.void, (types.voidptr, _INDEX, _INDEX, value, _INDEX), emit)


@intrinsic
def fmadd(_: Any, a: Any, b: Any, c: Any) -> Any:
    return lanewise((a, b, c), emit_math("fmuladd"))


@intrinsic
def square_root(_: Any, a: Any) -> Any:
    return lanewise((a,), emit_math("sqrt"))


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return lanewise((a,), emit_math("fabs"))


@intrinsic
def choose(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """At least one of ``yes`` and ``no`` is a vector."""
    return lanewise((mask, yes, no), ir.IRBuilder.select)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    return lanewise((a, b), lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return lanewise((a, b), lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, neighbours first."""

    def emit(builder: Any, value: Any) -> Any:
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
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with one bit per lane."""
    return typed(_INDEX, (mask,), lambda b, m: b.zext(b.bitcast(m, ir.IntType(mask.lanes)), INT64))


@intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    return typed(_INDEX, (_INDEX,), lambda b, x: b.cttz(x, ir.IntType(1)(1)))
