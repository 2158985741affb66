"""The leading principal axes of tall or wide rows."""

import numbers
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from fastcross.statistics.sample import Sample
from fastcross.statistics.span import Span
from fastcross.statistics.views import kept_components
from fastcross.statistics.whitening import UnsolvableError, leading_signs, spectrum
from fastcross.validation import Array, Rows


def principal_axes(rows: Rows, wanted: Any) -> tuple[Array, Array, Array, float]:
    """The mean, the scatter along each kept axis, those axes as columns, and the total scatter.

    ``wanted`` is a count, or a share of the variance.
    """
    n, width = rows.shape
    if n <= width:
        span = Span(np.asarray(rows))
        squares, trace = span.squares, span.squares.sum()
        count = kept_components(wanted, squares, trace, width, "X")
        mean, axes = span.origin, span.directions(np.eye(len(squares), count))
    else:
        moments = Sample.of([rows]).reduced([0.0])[0]
        scatter, trace = moments.scatter[0], moments.scatter[0].trace()
        if not trace > 0:
            raise UnsolvableError(f"no feature varies among the {n} sample(s)")
        squares, axes = _few_eigenpairs(scatter, wanted) or spectrum(scatter)
        count = kept_components(wanted, squares, trace, width, "X")
        mean, axes = moments.means[0], axes[:, :count]
    return mean, squares[:count], axes * leading_signs(axes), trace


def _few_eigenpairs(matrix: Array, count: Any) -> tuple[Array, Array] | None:
    """The largest eigenpairs by Lanczos iteration, where that is quicker and proves to be right.

    Lanczos can miss a repeated eigenvalue. If it has missed none, what remains of the matrix without
    the pairs lies below the least of them, which a Cholesky factorisation tests.
    """
    size = len(matrix)
    if not isinstance(count, numbers.Integral) or size < max(200, 16 * int(count)):
        return None
    scaled = np.asfortranarray(matrix.T / matrix.trace())
    product = LinearOperator(matrix.shape, lambda v: blas.dsymv(1.0, scaled, v), dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(size)
    try:
        values, vectors = eigsh(product, count, which="LA", v0=start, maxiter=50)
    except ArpackError:
        return None
    if not values[0] > 1e-8 * values[-1]:
        return None
    rest = blas.dsyrk(1.0, vectors * np.sqrt(values), -1.0, scaled, overwrite_c=True)
    rest[np.diag_indices(size)] += values[0] * (1 - 1e-6)
    if lapack.dpotrf(rest, overwrite_a=True, clean=False)[1]:
        return None
    return values[::-1] * matrix.trace(), vectors[:, ::-1]
