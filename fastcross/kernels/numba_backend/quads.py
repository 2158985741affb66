"""Lanes of four bytes, and the instructions that multiply them. Their sums lie in scratch of floats."""

from functools import reduce

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcross.kernels.numba_backend.lowering import (
    CPU_FEATURES,
    FLOAT_LANES,
    INSTRUCTION_SET,
    INT32,
    INT64,
    Builder,
    Lowered,
    Type,
    Value,
    VectorType,
    call,
    emit_load,
    emit_splat,
    typed,
)
from fastcross.kernels.numba_backend.vector import FLOAT_STRIP

STRIP_BYTES = 128
_VNNI = {"avx512": "+avx512vnni", "avx2": "+avxvnni"}.get(INSTRUCTION_SET)
HAS_QUADS = _VNNI in CPU_FEATURES.split(",")  # one instruction adds four products to a lane
_X86 = {
    "avx512": ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
    "avx2": ("avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
}.get(INSTRUCTION_SET)
_WORDS, _HALVES, _BYTES = (ir.VectorType(ir.IntType(n), FLOAT_LANES * 32 // n) for n in (32, 16, 8))
_STRIP = ir.VectorType(INT32, FLOAT_STRIP)


def _store(b: Builder, pointer: Value, value: Value) -> Value:
    b.store(value, b.bitcast(pointer, value.type.as_pointer()), align=4)
    return cgutils.voidptr_t(None)


def _add_products(b: Builder, sums: Value, unsigned: Value, signed: Value) -> Value:
    """Add the products of the bytes to each lane; without HAS_QUADS, two to each of its halves."""
    if HAS_QUADS:
        return call(
            b, f"llvm.x86.avx512.vpdpbusd.{32 * FLOAT_LANES}", _WORDS, sums, unsigned, signed
        )
    if _X86:
        factors = (b.bitcast(x, _BYTES) for x in (unsigned, signed))
        pairs = call(b, f"llvm.x86.{_X86[0]}", _HALVES, *factors)
    else:
        x, y, eight = b.bitcast(unsigned, _HALVES), b.bitcast(signed, _HALVES), _HALVES(8)
        low = b.mul(b.and_(x, _HALVES(255)), b.ashr(b.shl(y, eight), eight))
        pairs = b.add(low, b.mul(b.lshr(x, eight), b.ashr(y, eight)))
    return b.bitcast(b.add(b.bitcast(sums, _HALVES), pairs), _WORDS)


def _add_halves(b: Builder, sums: Value) -> Value:
    if _X86:
        return call(b, f"llvm.x86.{_X86[1]}", _WORDS, b.bitcast(sums, _HALVES), _HALVES(1))
    return b.add(b.ashr(b.shl(sums, _WORDS(16)), _WORDS(16)), b.ashr(sums, _WORDS(16)))


@intrinsic(prefer_literal=True)
def add_run(
    _: object, panel: Type, queries: Type, starts: Type, used: Type, steps: Type, later: Type, sums: Type
) -> Lowered:  # fmt: skip
    """The products of a constant number of queries with a panel; if ``later``, add to the sums."""
    rows, lanes = range(used.literal_value), range(0, FLOAT_STRIP, FLOAT_LANES)

    def emit(b: Builder, *values: Value) -> Value:
        panel, queries, starts, _, steps, later, sums = values
        tile: dict[tuple[int, int], Value] = {}
        for r in rows:
            start = emit_splat(b, b.trunc(b.load(b.gep(starts, [INT64(r)])), INT32), FLOAT_LANES)
            tile |= {(r, lane): cgutils.alloca_once_value(b, start) for lane in lanes}
        b.assume(b.icmp_signed(">", steps, INT64(0)))
        with cgutils.for_range(b, steps) as loop:
            at = b.mul(loop.index, INT64(STRIP_BYTES))
            strip, quads = (b.bitcast(b.gep(x, [at]), INT32.as_pointer()) for x in (panel, queries))
            for (r, lane), total in tile.items():
                signed = emit_splat(b, b.load(b.gep(quads, [INT64(r)])), FLOAT_LANES)
                unsigned = emit_load(b, b.gep(strip, [INT64(lane)]), _WORDS)
                b.store(_add_products(b, b.load(total), unsigned, signed), total)
        with b.if_else(b.icmp_signed("!=", later, INT64(0))) as branches:
            for adds, branch in zip((True, False), branches, strict=True):
                with branch:
                    for (r, lane), total in tile.items():
                        to = b.gep(sums, [INT64(r * FLOAT_STRIP + lane)])
                        value = b.load(total) if HAS_QUADS else _add_halves(b, b.load(total))
                        _store(b, to, b.add(value, emit_load(b, to, _WORDS)) if adds else value)
        return cgutils.voidptr_t(None)

    return typed(types.void, (panel, queries, starts, used, types.int64, types.int64, sums), emit)


@intrinsic
def load_sums(_: object, sums: Type) -> Lowered:
    """A strip of what `add_run` has summed, as floats."""
    floats = VectorType(types.float32)
    return typed(floats, (sums,), lambda b, at: b.sitofp(emit_load(b, at, _STRIP), floats.llvm))


@intrinsic
def store_quads(_: object, codes: Type, strips: Type) -> Lowered:
    """Store the last bytes of four strips of floats as one strip."""

    def emit(b: Builder, codes: Value, strips: Value) -> Value:
        loaded = (emit_load(b, b.gep(strips, [INT64(t * FLOAT_STRIP)]), _STRIP) for t in range(4))
        moved = (b.shl(b.and_(x, _STRIP(255)), _STRIP(8 * t)) for t, x in enumerate(loaded))
        return _store(b, codes, reduce(b.or_, moved))

    return typed(types.void, (codes, strips), emit)


@intrinsic
def as_floats(_: object, rows: Type) -> Lowered:
    floats = ir.FloatType().as_pointer()
    return typed(types.CPointer(types.float32), (rows,), lambda b, p: b.bitcast(p, floats))
