"""The 16-bit sieve in front of the float32 screen.

Each row is scaled to a norm of SIEVE_NORM and rounded, and features t and t + depth share a 32-bit
lane, so a tile takes half the steps. A tile that the sieve stops has no score below its limits.
docs/kernels.md derives the bound.
"""

from math import inf, sqrt
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcross.kernels.numba_backend.compiling import Doubles, Floats, shared
from fastcross.kernels.numba_backend.lowering import (
    INT32,
    INT64,
    TILE_ROWS,
    VectorType,
    emit_load,
    emit_math,
    emit_shuffle,
    emit_splat,
    lanewise,
    typed,
)
from fastcross.kernels.numba_backend.screen import SCREEN_FLOOR
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
    ROW_PADDING,
    bits,
    fmadd,
    load,
    minimum,
    round_up,
    smaller,
    splat_floats,
    store,
)

SIEVE_NORM = 32000.0  # under 2^15, so no item overflows 16 bits and no sum 32
MOST_PASSING = 0.3  # the sieve saves nothing if a larger share of the tiles passes
_WORDS = ir.VectorType(INT32, FLOAT_STRIP)
_ITEMS = 2 * FLOAT_STRIP


@intrinsic
def round_pairs(_: Any, low: Any, high: Any, factor: Any) -> Any:
    """Round ``low`` and ``high``, times ``factor``, into the two halves of each lane."""

    def emit(b: Any, low: Any, high: Any, factor: Any) -> Any:
        shift = low.type(1.5 * 2**23)  # adding it leaves the nearest integer in the last bits
        first, second = (
            b.bitcast(emit_math("fmuladd")(b, x, factor, shift), _WORDS) for x in (low, high)
        )
        return b.bitcast(b.or_(b.and_(first, _WORDS(0xFFFF)), b.shl(second, _WORDS(16))), low.type)

    return lanewise((low, high, factor), emit)


def _emit_pair_products(b: Any, *factors: Any) -> Any:
    """In each lane, the sum of the products of the halves. LLVM knows this as pmaddwd."""
    narrow, wide = (ir.VectorType(ir.IntType(size), _ITEMS) for size in (16, 32))
    products = b.mul(*(b.sext(b.bitcast(x, narrow), wide) for x in factors))
    return b.add(*(emit_shuffle(b, products, products, [*range(h, _ITEMS, 2)]) for h in (0, 1)))


@intrinsic
def multiply_pairs(_: Any, start: Any, panel: Any, rows: Any, step: Any, depth: Any) -> Any:
    """The tile of ``start`` plus the products of a panel and rows, summed as integers."""
    vector, index = VectorType(types.float32), types.int64

    def emit(b: Any, start: Any, panel: Any, rows: Any, step: Any, depth: Any) -> Any:
        rows, start = b.bitcast(rows, INT32.as_pointer()), emit_splat(b, start, FLOAT_STRIP)
        sums = [cgutils.alloca_once_value(b, start) for _ in range(TILE_ROWS)]
        with cgutils.for_range(b, depth) as loop:
            strip = emit_load(b, b.gep(panel, [b.mul(loop.index, INT64(FLOAT_STRIP))]), _WORDS)
            for r, row in enumerate(sums):
                pair = b.load(b.gep(rows, [b.add(b.mul(INT64(r), step), loop.index)]))
                products = _emit_pair_products(b, strip, emit_splat(b, pair, FLOAT_STRIP))
                b.store(b.add(b.load(row), products), row)
        return cgutils.pack_array(b, [b.sitofp(b.load(row), vector.llvm) for row in sums])

    return typed(types.UniTuple(vector, TILE_ROWS), (types.int32, panel, rows, index, index), emit)


@shared
def round_queries(panels: Floats, floors: Doubles, count: int, width: int, pairs: Floats) -> None:
    """Round each panel of queries into ``depth`` strips of pairs and one of the queries' units."""
    depth = (width + 1) >> 1
    for i in range(0, count, FLOAT_STRIP):
        panel, out = panels + i * width, pairs + i * (depth + 1)
        units = out + depth * FLOAT_STRIP
        for lane in range(FLOAT_STRIP):
            units[lane] = sqrt(floors[i + lane] + 2 * SCREEN_FLOOR) / SIEVE_NORM
        factor = 1 / load(units)
        for t in range(depth):
            high = load(panel + (t + depth) * FLOAT_STRIP) if t + depth < width else splat_floats(0)
            store(out + t * FLOAT_STRIP, round_pairs(load(panel + t * FLOAT_STRIP), high, factor))


@shared
def round_gallery(rows: Floats, halves: Floats, count: int, width: int, pairs: Floats) -> None:
    """Round ``count`` packed gallery rows into their unit and ``depth`` pairs each.

    A row spills up to a strip into the next, which then overwrites it.
    """
    depth, stride = (width + 1) >> 1, round_up(width, DOUBLE_STRIP)
    for j in range(round_up(count, ROW_PADDING)):
        row, out = rows + j * stride, pairs + j * (depth + 1)
        norm = types.float32(2 * halves[smaller(j, count - 1)] + SCREEN_FLOOR)
        out[0] = sqrt(norm) * types.float32(1 / SIEVE_NORM)
        factor = types.float32(1) / out[0]
        for t in range(0, depth, FLOAT_STRIP):
            store(out + 1 + t, round_pairs(load(row + t), load(row + depth + t), factor))


@shared
def next_passing(
    panel: Floats, rows: Floats, halves: Floats, start: int, count: int, width: int, limits: Floats
) -> int:
    """The first tile from row ``start`` on where a panel may score below its limits, or ``count``."""
    depth = (width + 1) >> 1
    step = depth + 1
    margin = int(2.0**15 * (sqrt(width) + 1))  # more than rounding can add to a sum
    for j in range(start, count, TILE_ROWS):
        sums = multiply_pairs(-margin, panel, rows + j * step + 1, step, depth)
        units, least = load(panel + depth * FLOAT_STRIP), splat_floats(inf)
        for r in range(TILE_ROWS):
            least = minimum(least, fmadd(sums[r] * units, rows[(j + r) * step], halves[j + r]))
        if bits(least < load(limits)):
            return j
    return count
