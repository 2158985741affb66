"""The register tile, TILE_ROWS rows by one strip, and the loops that feed it."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcross.kernels.numba_backend.compiling import Doubles, Rows, inline
from fastcross.kernels.numba_backend.lowering import (
    INT64,
    TILE_ROWS,
    VectorType,
    emit_load,
    emit_math,
    emit_splat,
    typed,
)
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    HALF_STRIP,
    load,
    load_first,
    read,
    read_first,
    read_half,
    read_one,
    smaller,
    splat_half,
    store,
    store_first,
    total,
)

Tile = Any  # a tuple of TILE_ROWS vectors
_ROWS = range(TILE_ROWS)


def _tile_type(dtype: Any) -> Any:
    return types.UniTuple(VectorType(dtype), TILE_ROWS)


@intrinsic
def zero_tile(_: Any) -> Any:
    tile = _tile_type(types.float64)
    return typed(tile, (), lambda b: cgutils.pack_array(b, [tile.dtype.llvm(None)] * TILE_ROWS))


@intrinsic
def splat_tile(_: Any, values: Any) -> Any:
    """The tile whose row r is all values[r]."""
    tile = _tile_type(values.dtype)

    def emit(b: Any, values: Any) -> Any:
        scalars = (b.load(b.gep(values, [INT64(r)])) for r in _ROWS)
        return cgutils.pack_array(b, [emit_splat(b, x, tile.dtype.lanes) for x in scalars])

    return typed(tile, (values,), emit)


@intrinsic
def multiply(
    _: Any, tile: Any, strips: Any, stride: Any, scalars: Any, row_step: Any, step: Any, depth: Any
) -> Any:
    """tile[r] + sum over t < depth of scalars[r * row_step + t * step] * strips[t * stride:]."""
    vector, index = tile.dtype, types.int64

    def emit(b: Any, start: Any, *values: Any) -> Any:
        strips, stride, scalars, row_step, step, depth = values
        rows = [cgutils.alloca_once_value(b, row) for row in cgutils.unpack_tuple(b, start)]
        with cgutils.for_range(b, depth) as loop:
            strip = emit_load(b, b.gep(strips, [b.mul(loop.index, stride)]), vector.llvm)
            for r, row in enumerate(rows):
                at = b.add(b.mul(INT64(r), row_step), b.mul(loop.index, step))
                scalar = emit_splat(b, b.load(b.gep(scalars, [at])), vector.lanes)
                b.store(emit_math("fmuladd")(b, strip, scalar, b.load(row)), row)
        return cgutils.pack_array(b, [b.load(row) for row in rows])

    return typed(tile, (tile, strips, index, scalars, index, index, index), emit)


@inline
def add_tile(tile: Tile, out: Doubles, stride: int, rows: int, columns: int) -> None:
    """Add the tile to the matrix at ``out``, of which only ``rows`` by ``columns`` remain."""
    if rows >= TILE_ROWS and columns >= DOUBLE_STRIP:
        for r in range(TILE_ROWS):
            store(out + r * stride, load(out + r * stride) + tile[r])
    else:
        for r in range(smaller(rows, TILE_ROWS)):
            store_first(out + r * stride, load_first(out + r * stride, columns) + tile[r], columns)


@inline
def centre_row(rows: Rows, size: int, at: int, origin: Doubles, width: int, out: Doubles) -> None:
    """out[j] = rows[at + j] - origin[j], for j < width."""
    j = 0
    while j + DOUBLE_STRIP <= width:
        store(out + j, read(rows, size, at + j) - load(origin + j))
        j += DOUBLE_STRIP
    if j < width:
        rest = width - j
        store_first(
            out + j, read_first(rows, size, at + j, rest) - load_first(origin + j, rest), rest
        )


@inline
def pack_panel(rows: Rows, size: int, first: int, count: int, width: int, panel: Doubles) -> None:
    """Turn ``count`` rows into a panel: one strip per feature, one lane per row.

    Spare lanes repeat the last row.
    """
    for lane in range(DOUBLE_STRIP):
        at = (first + smaller(lane, count - 1)) * width
        for j in range(width):
            panel[j * DOUBLE_STRIP + lane] = read_one(rows, size, at + j)


@inline
def squared_distance(
    a: Rows, a_size: int, i: int, b: Rows, b_size: int, j: int, width: int
) -> float:
    """By direct differences: eight running sums, then the tail, and nothing fused."""
    sums = splat_half(0.0)
    t = 0
    while t + HALF_STRIP <= width:
        differences = read_half(a, a_size, i * width + t) - read_half(b, b_size, j * width + t)
        sums += differences * differences
        t += HALF_STRIP
    result = total(sums)
    while t < width:
        difference = read_one(a, a_size, i * width + t) - read_one(b, b_size, j * width + t)
        result += difference * difference
        t += 1
    return result
