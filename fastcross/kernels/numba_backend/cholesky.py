"""Cholesky factorisation of DOUBLE_STRIP matrices at once, one per lane."""

from fastcross.kernels.numba_backend.compiling import Doubles, inline
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    fmadd,
    load,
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
    """``lower`` holds a lower triangle by rows, one strip per entry, then a vector as row ``width``.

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
