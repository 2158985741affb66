"""Cholesky factors of stacks of covariances."""

from math import sqrt

from fastcross.kernels.numba_backend.compiling import Doubles, inline
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import add_tile, multiply, zero_tile
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    fmadd,
    load,
    load_first,
    round_up,
    smaller,
    splat,
    square_root,
    store,
    store_first,
)


@inline
def triangle(row: int) -> int:
    return row * (row + 1) * (DOUBLE_STRIP // 2)


@inline
def factor_lanes(lower: Doubles, width: int, pivots: Doubles) -> None:
    """Factor DOUBLE_STRIP matrices at once, one per lane.

    ``lower`` holds a lower triangle by rows, one strip per entry, then a vector as row ``width``.
    That row becomes L⁻¹ vector, and ``pivots`` the squared diagonal of L: their product is the
    determinant. The triangle is overwritten.
    """
    for j in range(width):
        above, end, scale = lower + triangle(j), j * DOUBLE_STRIP, splat(0.0)
        for i in range(j, width + 1, 2):  # two rows at a time share the loads of row j
            row, after = lower + triangle(i), lower + triangle(smaller(i + 1, width))
            first, second = load(row + end), load(after + end)
            for t in range(j):
                at = t * DOUBLE_STRIP
                first = fmadd(-load(above + at), load(row + at), first)
                second = fmadd(-load(above + at), load(after + at), second)
            if i == j:
                store(pivots + end, first)
                scale = 1.0 / square_root(first)
            store(row + end, first * scale)
            store(after + end, second * scale)


def factor_and_solve(
    covariances: Doubles, vectors: Doubles, n: int, width: int, work: Doubles, pivots: Doubles,
    solved: Doubles,
) -> None:  # fmt: skip
    """For each covariance L Lᵀ and vector, the squared diagonal of L and L⁻¹ vector, as (width, n).

    ``work`` holds (width + 1) * (width + 4) / 2 strips.
    """
    vector, diagonal = work + triangle(width), work + triangle(width + 1)
    for first in range(0, n, DOUBLE_STRIP):
        for lane in range(DOUBLE_STRIP):
            at = smaller(first + lane, n - 1) * width
            for i in range(width):
                for j in range(i + 1):
                    work[triangle(i) + j * DOUBLE_STRIP + lane] = covariances[(at + i) * width + j]
                vector[i * DOUBLE_STRIP + lane] = vectors[at + i]
        factor_lanes(work, width, diagonal)
        for j in range(width):
            store_first(pivots + j * n + first, load(diagonal + j * DOUBLE_STRIP), n - first)
            store_first(solved + j * n + first, load(vector + j * DOUBLE_STRIP), n - first)


@inline
def eliminate(rows: Doubles, width: int, half: int, stride: int) -> None:
    """Eliminate on the rows of -[P 1], whose halves are ``half`` apart, until they are [Lᵀ L⁻¹].

    Row j matters from column j to column half + j.
    """
    for first in range(0, width, TILE_ROWS):
        last, left = smaller(first + TILE_ROWS, width), first - first % DOUBLE_STRIP
        for c in range(left, half + first, DOUBLE_STRIP):
            top = c - smaller(c, half)  # above it, this strip of L⁻¹ is 0
            above = rows + top * stride
            tile = multiply(zero_tile(), above + c, stride, above + first, 1, stride, first - top)
            add_tile(tile, rows + (first * stride + c), stride, last - first, DOUBLE_STRIP)
        for j in range(first, last):
            row = rows + j * stride
            scale = -1 / sqrt(-row[j])
            for c in range(left, half + j + 1, DOUBLE_STRIP):
                store(row + c, load(row + c) * scale)
            for i in range(j + 1, last):
                later, weight = rows + i * stride, row[i]
                for c in range(left, half + j + 1, DOUBLE_STRIP):
                    store(later + c, fmadd(load(row + c), weight, load(later + c)))


def invert_factors(
    covariances: Doubles, n: int, width: int, work: Doubles, stride: int, factors: Doubles,
    inflations: Doubles,
) -> None:  # fmt: skip
    """For each of n covariances P = L Lᵀ: L⁻¹, and the diagonal of P times that of its inverse.

    ``work`` holds ``width`` rows, ``stride`` apart, of two halves that are each padded to whole strips.
    """
    half = round_up(width, DOUBLE_STRIP)
    for matrix in range(n):
        top = matrix * width
        for i in range(width):
            row = work + i * stride
            for c in range(0, half, DOUBLE_STRIP):
                store(row + c, -load_first(covariances + ((top + i) * width + c), width - c))
                store(row + (half + c), splat(0.0))
            row[half + i] = -1.0
        eliminate(work, width, half, stride)
        for c in range(0, width, DOUBLE_STRIP):
            squares = splat(0.0)
            for i in range(width):
                entries = load(work + (i * stride + half + c))
                squares = fmadd(entries, entries, squares)
                store_first(factors + ((top + i) * width + c), entries, width - c)
            store_first(inflations + (top + c), squares, width - c)
        for j in range(width):
            inflations[top + j] *= covariances[(top + j) * width + j]
