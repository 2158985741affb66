"""Eigenpairs of a diagonal matrix less a row's share, for many left-out rows at once."""

from typing import NamedTuple

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, aligned


class Eigenpairs(NamedTuple):
    values: Array  # (problems, count)
    vectors: Array  # (problems, width, count)
    stable: Array  # false where the caller must solve the problem another way, as at repeated poles


def lowest_of_pencil(poles: Array, e: Array, u: Array, count: int) -> Eigenpairs:
    """The lowest roots of (diag(poles) - e eᵀ)a = μ(1 - u uᵀ)a, for each row of e and u.

    The poles rise, and they and the roots lie in [0, 1]. Vectors have unit norm under 1 - u uᵀ.
    """
    return _solve(poles, e, u, 0, count)


def largest_of_downdate(values: Array, e: Array, count: int) -> Eigenpairs:
    """The largest eigenpairs of diag(values) - e eᵀ, falling, for each row of e.

    The values fall, and the matrix has no negative eigenvalue.
    """
    scale = values[0]
    e = e[:, ::-1] / np.sqrt(scale)
    found = _solve(values[::-1] / scale, e, np.zeros(e.shape), len(values) - count, count)
    vectors = np.ascontiguousarray(found.vectors[:, ::-1, ::-1])
    return Eigenpairs(found.values[:, ::-1] * scale, vectors, found.stable)


def _solve(poles: Array, e: Array, u: Array, first: int, count: int) -> Eigenpairs:
    n, width = e.shape
    if poles.shape != (width,) or u.shape != e.shape or not 0 <= first < first + count <= width:
        raise ValueError(
            f"cannot find {count} roots among {len(poles)} poles with weights {e.shape}"
        )
    roots = np.empty((n, count))
    vectors = np.empty((n, width, count))
    stable = np.ones(n, np.int64)
    poles, e, u = map(np.ascontiguousarray, (poles, e, u))
    work = aligned(3 * width * DOUBLE_STRIP)
    kernel("secular.pencil_roots")(
        poles, width, e, u, n, first, count, work, roots, vectors, stable
    )
    return Eigenpairs(roots, vectors, stable > 0)
