"""The float32 prefilter.

With q and g centred and scaled, a row's score is (1 - slack) |g|² / 2 - q·g, and
2 score + (1 - slack) |q|² - BOUND_FLOOR never exceeds |q - g|², whatever the rounding.
docs/kernels.md derives the bound.
"""

from math import inf

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fastcross.kernels.numba_backend.compiling import Doubles, Floats, Rows, inline, shared
from fastcross.kernels.numba_backend.lowering import (
    FLOAT_LANES,
    INT64,
    TILE_ROWS,
    Builder,
    Lowered,
    Type,
    Value,
    VectorType,
    emit_by_size,
    emit_either,
    emit_load,
    emit_splat,
    typed,
)
from fastcross.kernels.numba_backend.tile import (
    Tile,
    emit_lines,
    emit_transposed,
    multiply,
    prefetch_byte,
    prefetch_items,
    splat_tile,
)
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
    ROW_PADDING,
    bits,
    fmadd,
    load,
    load_first,
    minimum,
    read,
    read_first,
    round_up,
    smaller,
    splat,
    store,
    total,
    untyped,
)

BOUND_FLOOR = 1e-30  # covers underflow
NORM_CEILING = 1e30  # squared norms above this could overflow
ROWS_AHEAD = 8
LINE = VectorType(types.float32, FLOAT_LANES)


@inline
def bound_slack(width: int) -> float:
    """2.125 (width + 8) times float32's unit roundoff."""
    return (width + 8) * (2.125 * 2.0**-24)


@inline
def narrow_items(
    rows: Rows, size: int, at: int, width: int, origin: Doubles, scale: float, out: Floats
) -> float:
    """Write ``width`` items, centred, scaled and padded to whole strips; return their squared norm."""
    sums = splat(0.0)
    for j in range(0, width, DOUBLE_STRIP):
        value = read_first(rows, size, at + j, width - j)
        value = (value - load_first(origin + j, width - j)) * scale
        store(out + j, value)
        sums = fmadd(value, value, sums)
    return total(sums)


@inline
def narrow_row(
    rows: Rows, size: int, row: int, width: int, origin: Doubles, scale: float, out: Floats
) -> float:
    return narrow_items(rows, size, row * width, width, origin, scale, out)


@shared
def exact_in_float32(origin: Doubles, scale: float, width: int) -> bool:
    """Whether float32 holds the origin and the scale exactly.

    Float32 rows can then be centred as they are, with the same single rounding.
    """
    exact = 2.0**-100 < abs(scale) < 2.0**100
    for j in range(width):
        exact &= types.float32(origin[j]) == origin[j]
    return exact


@intrinsic
def zero_line(_: object) -> Lowered:
    return typed(LINE, (), lambda b: LINE.llvm(None))


@intrinsic
def narrow_square(
    _: object, rows: Type, size: Type, at: Type, step: Type, count: Type, width: Type, origin: Type,
    scale: Type, exact: Type,
) -> Lowered:  # fmt: skip
    """As `read_square`, but FLOAT_LANES a side, centred, scaled and in float32."""
    wide, side = ir.VectorType(ir.DoubleType(), FLOAT_LANES), INT64(FLOAT_LANES)

    def emit(b: Builder, *values: Value) -> Value:
        rows, size, at, step, count, width, origin, scale, exact = values

        def centred(corner: Value, whole: bool, kind: ir.Type) -> Value:
            centre = b.fptrunc(emit_load(b, origin, wide, None if whole else width), kind)
            factor = emit_splat(b, b.fptrunc(scale, kind.element), FLOAT_LANES)
            lines = emit_lines(b, corner, kind, step, *(() if whole else (count, width)))
            scaled = (b.fmul(b.fsub(line, centre), factor) for line in lines)
            return cgutils.pack_array(b, [b.fptrunc(line, LINE.llvm) for line in scaled])

        def square(whole: bool) -> Value:
            corner = b.gep(b.bitcast(rows, ir.FloatType().as_pointer()), [at])
            return emit_either(
                b,
                exact,
                lambda: centred(corner, whole, LINE.llvm),
                lambda: emit_by_size(b, rows, size, at, lambda start: centred(start, whole, wide)),
            )

        whole = b.and_(b.icmp_signed(">=", count, side), b.icmp_signed(">=", width, side))
        lines = emit_either(b, whole, lambda: square(True), lambda: square(False))
        return emit_transposed(b, cgutils.unpack_tuple(b, lines))

    parameters = types.voidptr, *[types.int64] * 5, origin, types.float64, types.boolean
    return typed(types.UniTuple(LINE, FLOAT_LANES), parameters, emit)


@shared
def narrow_panel(
    rows: Rows, size: int, at: int, step: int, count: int, width: int, origin: Doubles,
    scale: float, exact: bool, panel: Floats, norms: Floats,
) -> bool:  # fmt: skip
    """Centre and scale ``width`` items of ``count`` rows into one panel; keep their squared norms.

    The rows start at ``at`` and lie ``step`` apart. False if one does not fit float32.
    """
    fits = True
    for lane in range(0, FLOAT_STRIP, FLOAT_LANES):
        row = smaller(lane, count - 1)
        start, sums = at + row * step, zero_line()
        for j in range(0, width, FLOAT_LANES):
            if j * size & 63 == 0:
                for r in range(FLOAT_LANES):
                    soon = start + (FLOAT_STRIP + r) * step + j
                    prefetch_byte(rows, soon * size)
                    if FLOAT_LANES * size > 64:
                        prefetch_byte(rows, soon * size + 64)
            columns = narrow_square(
                rows, size, start + j, step, count - row, width - j, origin + j, scale, exact
            )
            squares = zero_line()
            for c in range(FLOAT_LANES):
                if j + c < width:
                    store(panel + (j + c) * FLOAT_STRIP + lane, columns[c])
                    squares = fmadd(columns[c], columns[c], squares)
            sums += squares
        store(norms + lane, sums)
        fits &= bits(sums < NORM_CEILING) == (1 << FLOAT_LANES) - 1
    return fits


@shared
def pack_queries(
    queries: Rows, size: int, first: int, count: int, width: int, origin: Doubles, scale: float,
    buffer: Floats, panels: Floats, floors: Doubles,
) -> bool:  # fmt: skip
    """Pack ``count`` queries, negated, into panels; false if a row does not fit float32.

    ``floors`` gets the part of each query's lower bounds that no gallery row changes.
    """
    fits, exact = True, size == 4 and exact_in_float32(origin, scale, width)
    for i in range(0, count, FLOAT_STRIP):
        fits &= narrow_panel(
            queries, size, (first + i) * width, width, count - i, width, origin, -scale, exact,
            panels + i * width, buffer,
        )  # fmt: skip
        for lane in range(0, FLOAT_STRIP, DOUBLE_STRIP):
            norms = read(untyped(buffer), 4, lane)
            store(floors + i + lane, (1 - bound_slack(width)) * norms - BOUND_FLOOR)
    return fits


@shared
def pack_gallery(
    gallery: Rows, size: int, first: int, count: int, width: int, origin: Doubles, scale: float,
    rows: Floats, halves: Floats,
) -> bool:  # fmt: skip
    """Pack ``count`` gallery rows. Rows that pad the last tile score infinity."""
    stride = round_up(width, DOUBLE_STRIP)
    fits = True
    for j in range(round_up(count, ROW_PADDING)):
        row = first + smaller(j, count - 1)
        prefetch_items(gallery, size, (row + ROWS_AHEAD) * width, width)
        norm = narrow_row(gallery, size, row, width, origin, scale, rows + j * stride)
        halves[j] = (1 - bound_slack(width)) * norm / 2 if j < count else inf
        fits &= norm < NORM_CEILING
    return fits


@inline
def score_tile(panel: Floats, rows: Floats, halves: Floats, j: int, width: int) -> Tile:
    """The scores of one panel of queries against the tile of packed rows that starts at row j."""
    stride = round_up(width, DOUBLE_STRIP)
    return multiply(splat_tile(halves + j), panel, FLOAT_STRIP, rows + j * stride, stride, 1, width)


@inline
def any_below(tile: Tile, limits: Floats) -> bool:
    least = tile[0]
    for r in range(1, TILE_ROWS):
        least = minimum(least, tile[r])
    return bits(least < load(limits)) != 0


@inline
def rows_below(tile: Tile, limits: Floats, scores: Floats) -> int:
    """One bit for each row of the tile with a score below its lane's limit.

    If there is one, the tile is saved in ``scores``.
    """
    rows, limit = 0, load(limits)
    if any_below(tile, limits):
        for r in range(TILE_ROWS):
            rows |= (bits(tile[r] < limit) != 0) << r
            store(scores + r * FLOAT_STRIP, tile[r])
    return rows
