"""The terms of many small Gaussian densities, each with a covariance of its own."""

import numpy as np

from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, aligned
from fastcross.validation import Array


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
