"""The register tile, TILE_ROWS rows by one strip, and the loops that feed it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcross.kernels.numba_backend.compiling import Doubles, Rows, inline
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
    emit_by_size,
    emit_either,
    emit_load,
    emit_math,
    emit_shuffle,
    emit_splat,
    typed,
)
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    HALF_STRIP,
    load,
    load_first,
    load_like,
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
SHORT_ROW = 256  # the processor fetches longer rows ahead by itself
_ROWS = range(TILE_ROWS)


def _zeros(vector: VectorType) -> Lowered:
    rows = [vector.llvm(None)] * TILE_ROWS
    return typed(types.UniTuple(vector, TILE_ROWS), (), lambda b: cgutils.pack_array(b, rows))


@intrinsic
def zero_tile(_: object) -> Lowered:
    return _zeros(VectorType(types.float64))


@intrinsic
def zero_half_tile(_: object) -> Lowered:
    return _zeros(VectorType(types.float64, HALF_STRIP))


@intrinsic
def splat_tile(_: object, values: Type) -> Lowered:
    """The tile whose row r is all values[r]."""
    tile = types.UniTuple(VectorType(values.dtype), TILE_ROWS)

    def emit(b: Builder, values: Value) -> Value:
        scalars = (b.load(b.gep(values, [INT64(r)])) for r in _ROWS)
        return cgutils.pack_array(b, [emit_splat(b, x, tile.dtype.lanes) for x in scalars])

    return typed(tile, (values,), emit)


@intrinsic
def multiply(
    _: object,
    tile: Type,
    strips: Type,
    stride: Type,
    scalars: Type,
    row_step: Type,
    step: Type,
    depth: Type,
) -> Lowered:
    """tile[r] + sum over t < depth of scalars[r * row_step + t * step] * strips[t * stride:]."""
    vector, index = tile.dtype, types.int64

    def emit(b: Builder, start: Value, *values: Value) -> Value:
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
def store_tile(
    tile: Tile, base: Doubles, base_step: int, count: int, left: int, out: Doubles, columns: int
) -> None:
    """out = base + tile, for the ``count`` rows by ``left`` columns that remain."""
    for r in range(TILE_ROWS):
        if r < count:
            store_first(
                out + r * columns, load_like(tile[r], base + r * base_step, left) + tile[r], left
            )


@inline
def multiply_panels(
    rows: Doubles, stride: int, count: int, depth: int, panels: Doubles, start: int, height: int,
    offset: Doubles, columns: int, out: Doubles,
) -> None:  # fmt: skip
    """Add to ``out`` the product of ``count`` rows with rows start to start + depth of a matrix.

    The matrix is ``height`` by ``columns``, in panels. At start 0 the sums begin from ``offset``.
    """
    for j in range(0, columns, DOUBLE_STRIP):
        panel, left = panels + j * height + start * DOUBLE_STRIP, columns - j
        for i in range(0, count, TILE_ROWS):
            to = out + i * columns + j
            base, step = (to, columns) if start else (offset + j, 0)
            factors = panel, DOUBLE_STRIP, rows + i * stride, stride, 1, depth
            if left > HALF_STRIP:
                store_tile(
                    multiply(zero_tile(), *factors), base, step, count - i, left, to, columns
                )
            else:
                half = multiply(zero_half_tile(), *factors)
                store_tile(half, base, step, count - i, left, to, columns)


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


def emit_lines(
    b: Builder,
    corner: Value,
    vector: ir.Type,
    step: Value,
    count: Value = None,
    width: Value = None,
) -> list[Value]:
    """The rows of a square as vectors; at an edge, only ``count`` by ``width`` items are read."""
    stored, rows = ir.VectorType(corner.type.pointee, vector.count), map(INT64, range(vector.count))
    last = count and b.sub(count, INT64(1))
    indices = [call(b, "llvm.smin.i64", INT64, row, last) if count else row for row in rows]
    starts = [b.gep(corner, [b.mul(index, step)]) for index in indices]
    return [b.fpext(emit_load(b, start, stored, width), vector) for start in starts]


def emit_exchanged(builder: Builder, a: Value, b: Value, distance: int) -> tuple[Value, Value]:
    """Swap each lane of a whose number has the bit ``distance`` set with b's lane that far below."""
    count = a.type.count
    low = [count + lane - distance if lane & distance else lane for lane in range(count)]
    high = [lane + distance for lane in low]
    return emit_shuffle(builder, a, b, low), emit_shuffle(builder, a, b, high)


def emit_transposed(builder: Builder, lines: list[Value]) -> Value:
    for distance in (d for d in (1, 2, 4, 8) if d < len(lines)):
        for r in (r for r in range(len(lines)) if r & distance):
            pair = lines[r - distance], lines[r]
            lines[r - distance], lines[r] = emit_exchanged(builder, *pair, distance)
    return cgutils.pack_array(builder, lines)


@intrinsic
def read_square(
    _: object, rows: Type, size: Type, at: Type, step: Type, count: Type, width: Type
) -> Lowered:
    """Eight columns of input, with one lane for each of ``count`` rows.

    The rows start at item ``at`` and lie ``step`` apart. Spare lanes repeat the last row, and
    columns past ``width`` are 0.
    """
    half, side = VectorType(types.float64, HALF_STRIP), INT64(HALF_STRIP)

    def emit(
        b: Builder, rows: Value, size: Value, at: Value, step: Value, count: Value, width: Value
    ) -> Value:
        def lines(*edges: Value) -> Value:
            def read_all(corner: Value) -> Value:
                return cgutils.pack_array(b, emit_lines(b, corner, half.llvm, step, *edges))

            return lambda: emit_by_size(b, rows, size, at, read_all)

        whole = b.and_(b.icmp_signed(">=", count, side), b.icmp_signed(">=", width, side))
        square = emit_either(b, whole, lines(), lines(count, width))
        return emit_transposed(b, cgutils.unpack_tuple(b, square))

    return typed(types.UniTuple(half, HALF_STRIP), (types.voidptr, *[types.int64] * 5), emit)


@intrinsic
def prefetch_byte(_: object, rows: Type, byte: Type) -> Lowered:
    """Ask for the cache line of input that will be read soon. It need not exist."""

    def emit(b: Builder, rows: Value, byte: Value) -> Value:
        line = b.gep(b.bitcast(rows, cgutils.voidptr_t), [byte])
        call(b, "llvm.prefetch.p0", ir.VoidType(), line, INT32(0), INT32(3), INT32(1))
        return cgutils.voidptr_t(None)

    return typed(types.void, (rows, types.int64), emit)


@inline
def prefetch_items(rows: Rows, size: int, at: int, width: int) -> None:
    for byte in range(0, width * size, 64):
        prefetch_byte(rows, at * size + byte)


@inline
def pack_panel(rows: Rows, size: int, first: int, count: int, width: int, panel: Doubles) -> None:
    """Turn ``count`` rows into a panel: one strip per feature, one lane per row.

    Spare lanes repeat the last row.
    """
    for lane in range(0, DOUBLE_STRIP, HALF_STRIP):
        row = smaller(lane, count - 1)
        for j in range(0, width, HALF_STRIP):
            at = (first + row) * width + j
            if width <= SHORT_ROW:  # each square asks for as much of the rows one panel later
                later = (first + row + DOUBLE_STRIP) * width + j * HALF_STRIP
                prefetch_items(rows, size, later, HALF_STRIP * HALF_STRIP)
            columns = read_square(rows, size, at, width, count - row, width - j)
            for c in range(HALF_STRIP):
                if j + c < width:
                    store(panel + (j + c) * DOUBLE_STRIP + lane, columns[c])


@inline
def pack_either_order(
    rows: Rows, size: int, step: int, first: int, count: int, width: int, panel: Doubles
) -> None:
    """As `pack_panel`, but if ``step`` is not 0 the input is in columns, which lie that far apart."""
    if not step:
        pack_panel(rows, size, first, count, width, panel)
        return
    for j in range(width):
        at, strip = j * step + first, panel + j * DOUBLE_STRIP
        prefetch_items(rows, size, at + 4 * DOUBLE_STRIP, DOUBLE_STRIP)
        if count >= DOUBLE_STRIP:
            store(strip, read(rows, size, at))
        else:
            for lane in range(DOUBLE_STRIP):
                strip[lane] = read_one(rows, size, at + smaller(lane, count - 1))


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
