"""Cholesky factors of stacks of covariances."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, aligned
from fastcross.runtime.threads import round_up, row_blocks, run_tasks


def factor_and_solve(covariances: Array, vectors: Array) -> tuple[Array, Array]:
    """For stacks of covariances L Lᵀ and of vectors: the squared diagonals of L, and L⁻¹ vector.

    The feature axis comes first in both results. Their first j entries are those of the first j
    features alone. A covariance that is not positive definite gives a pivot that is not positive.
    """
    *stack, width = vectors.shape
    if covariances.shape != (*stack, width, width):
        raise ValueError(f"covariances {covariances.shape} do not match vectors {vectors.shape}")
    pivots, solved = np.empty((2, width, *stack))
    kernel("cholesky.factor_and_solve")(
        np.ascontiguousarray(covariances), np.ascontiguousarray(vectors), vectors.size // width, width,
        aligned((width + 1) * (width + 4) // 2 * DOUBLE_STRIP), pivots, solved,
    )  # fmt: skip
    return pivots, solved


def inverse_factors(covariances: Array) -> tuple[Array, Array]:
    """For a stack of covariances L Lᵀ: each L⁻¹, and each one's largest variance inflation.

    That is a feature's variance over what the others leave of it. It is NaN or infinite for a
    covariance that is not positive definite.
    """
    count, width, _ = covariances.shape
    covariances = np.ascontiguousarray(covariances)
    factors, inflations = np.empty((count, width, width)), np.empty((count, width))
    stride = 2 * round_up(width, DOUBLE_STRIP) + DOUBLE_STRIP // 2  # no shared cache sets

    def fill(some: slice) -> None:
        kernel("cholesky.invert_factors")(
            covariances[some], some.stop - some.start, width, aligned(width * stride), stride,
            factors[some], inflations[some],
        )  # fmt: skip

    run_tasks(fill, row_blocks(count, (width + 16) ** 3))
    return factors, inflations.max(axis=1, initial=1)


def log_determinants(factors: Array) -> Array:
    """ln|P| of the covariances that have these `inverse_factors`."""
    return -2 * np.log(factors.diagonal(0, -2, -1)).sum(axis=-1)
