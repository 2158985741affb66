"""The exponential and the natural logarithm of each lane, good to a few units in the last place."""

import math

from llvmlite import ir
from numba.extending import intrinsic

from fastcross.kernels.numba_backend.compiling import Vector, inline
from fastcross.kernels.numba_backend.lowering import (
    INT64,
    Builder,
    Emit,
    Lowered,
    Type,
    Value,
    emit_splat,
    typed,
)
from fastcross.kernels.numba_backend.vector import fmadd, maximum, splat

LN2, LOG2E, SQRT2 = math.log(2), math.log2(math.e), math.sqrt(2)
LN2_HIGH, LN2_LOW = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
WHOLE = 1.5 * 2**52  # adding it rounds to a whole number, kept in the low bits


def _on_bits(vector: Type, operation: Emit) -> Lowered:
    """``operation(builder, bits, 52)`` on the bits of each lane."""

    def emit(b: Builder, value: Value) -> Value:
        bits = b.bitcast(value, ir.VectorType(INT64, vector.lanes))
        return b.bitcast(operation(b, bits, emit_splat(b, INT64(52), vector.lanes)), vector.llvm)

    return typed(vector, (vector,), emit)


@intrinsic
def _low_bits_to_exponent(_: object, a: Type) -> Lowered:
    return _on_bits(a, ir.IRBuilder.shl)


@intrinsic
def _exponent_to_low_bits(_: object, a: Type) -> Lowered:
    def operation(b: Builder, bits: Value, shift: Value) -> Value:
        whole = emit_splat(b, b.bitcast(ir.DoubleType()(WHOLE), INT64), a.lanes)
        return b.or_(b.lshr(bits, shift), whole)

    return _on_bits(a, operation)


@inline
def power_of_two(whole: Vector) -> Vector:
    return _low_bits_to_exponent(whole + (WHOLE + 1023))


@inline
def binary_exponent(x: Vector) -> Vector:
    return _exponent_to_low_bits(x) - (WHOLE + 1023)


@inline
def exp_lanes(x: Vector) -> Vector:
    """For x up to 700. Anything below -700 counts as -700."""
    x = maximum(x, -700.0)
    whole = fmadd(x, LOG2E, WHOLE) - WHOLE
    rest = fmadd(whole, -LN2_LOW, fmadd(whole, -LN2_HIGH, x))
    coefficient = 1.0 / 479001600  # 1 / 12!
    series = splat(coefficient)
    for term in range(12, 0, -1):
        coefficient *= term
        series = fmadd(series, rest, coefficient)
    return series * power_of_two(whole)


@inline
def log_lanes(x: Vector) -> Vector:
    """For x from 1e-300 to 1e300, by ln m = 2 artanh((m - 1) / (m + 1)) with m near 1."""
    whole = binary_exponent(x * SQRT2)
    unit = power_of_two(whole)
    ratio = (x - unit) / (x + unit)
    square, series = ratio * ratio, splat(2.0 / 19)
    for odd in range(17, 0, -2):
        series = fmadd(series, square, 2.0 / odd)
    return fmadd(whole, LN2, series * ratio)
