"""Gaussian radial basis functions, exp(-|row - landmark|²), and weighted sums of them."""

from fastcross.kernels.numba_backend.compiling import Doubles, Rows, Vector, inline, shared
from fastcross.kernels.numba_backend.exp_log import exp_lanes
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import multiply, multiply_panels, zero_tile
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    bits,
    choose,
    fmadd,
    load,
    load_first,
    maximum,
    on_stack,
    read_first,
    round_up,
    smaller,
    splat,
    store,
    store_first,
    total,
)

BATCH, CHUNK, DEPTH = 64, 128, 128
FARTHEST = 600.0  # beyond this exponent a value is 0, so no later product is subnormal
CANCELLED = 2.0**-10  # of the squared norms; above it, a value is right to 1e-12


@inline
def gaussian(squared: Vector) -> Vector:
    return choose(squared < FARTHEST, exp_lanes(-maximum(squared, 0.0)), 0.0)


def gaussian_values(squared: Doubles, count: int, gamma: float, out: Doubles) -> None:
    """out[i] = exp(-gamma squared[i])."""
    for i in range(0, count, DOUBLE_STRIP):
        store_first(out + i, gaussian(load_first(squared + i, count - i) * gamma), count - i)


@shared
def scale_row(
    rows: Rows, size: int, at: int, width: int, origin: Doubles, scales: Doubles, out: Doubles
) -> float:
    """out = (the row at item ``at`` - origin) * scales, in whole strips. Returns its squared norm."""
    squares = splat(0.0)
    for t in range(0, width, DOUBLE_STRIP):
        centred = read_first(rows, size, at + t, width - t) - load_first(origin + t, width - t)
        scaled = centred * load_first(scales + t, width - t)
        store(out + t, scaled)
        squares = fmadd(scaled, scaled, squares)
    return total(squares)


@shared
def to_gaussians(
    values: Doubles, row: Doubles, norm: float, panels: Doubles, norms: Doubles, count: int,
    width: int,
) -> None:  # fmt: skip
    """Replace a row's products with ``count`` landmarks by the values of their Gaussians."""
    for j in range(0, count, DOUBLE_STRIP):
        both = load(norms + j) + norm
        squared = fmadd(load(values + j), -2.0, both)
        if bits(squared + 1.0 < both * CANCELLED):
            squared = splat(0.0)
            for t in range(width):
                difference = load(panels + j * width + t * DOUBLE_STRIP) - row[t]
                squared = fmadd(difference, difference, squared)
        store(values + j, squared)
    for j in range(0, count, DOUBLE_STRIP):
        store(values + j, gaussian(load(values + j)))


def radial_sums(
    rows: Rows, size: int, n: int, width: int, origin: Doubles, scales: Doubles, landmarks: Doubles,
    norms: Doubles, m: int, coefficients: Doubles, offset: Doubles, columns: int, work: Doubles,
    out: Doubles,
) -> int:  # fmt: skip
    """out[i] = offset + the sum over the m landmarks j of exp(-|z - landmark j|²) coefficients[j].

    Here z = (rows[i] - origin) * scales. The landmarks, whose squared norms are ``norms``, and the
    columns of the coefficients are in panels of one strip. ``work`` holds BATCH rows of
    CHUNK + width numbers, in whole strips. Returns 0 if a row's norm is not finite.
    """
    stride = round_up(width, DOUBLE_STRIP)
    values, scaled, row_norms = work, work + BATCH * CHUNK, on_stack(work, BATCH)
    for first in range(0, n, BATCH):
        count = smaller(BATCH, n - first)
        for i in range(round_up(count, TILE_ROWS)):
            at = (first + smaller(i, count - 1)) * width
            row_norms[i] = scale_row(rows, size, at, width, origin, scales, scaled + i * stride)
            if not row_norms[i] < 1e307:
                return 0
        for start in range(0, m, CHUNK):
            chunk, panels = smaller(CHUNK, m - start), landmarks + start * width
            for t in range(0, width, DEPTH):
                depth = smaller(DEPTH, width - t)
                for j in range(0, chunk, DOUBLE_STRIP):
                    panel = panels + j * width + t * DOUBLE_STRIP
                    for i in range(0, count, TILE_ROWS):
                        row = scaled + i * stride + t
                        tile = multiply(zero_tile(), panel, DOUBLE_STRIP, row, stride, 1, depth)
                        for r in range(TILE_ROWS):
                            to = values + (i + r) * CHUNK + j
                            store(to, load(to) + tile[r] if t else tile[r])
            for i in range(round_up(count, TILE_ROWS)):
                row = scaled + i * stride
                to_gaussians(
                    values + i * CHUNK, row, row_norms[i], panels, norms + start, chunk, width
                )
            to = out + first * columns
            multiply_panels(
                values, CHUNK, count, chunk, coefficients, start, m, offset, columns, to
            )
    return 1
