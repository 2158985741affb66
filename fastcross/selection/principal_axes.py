"""The leading principal axes of tall or wide rows."""

import numbers

import numpy as np
from scipy.linalg import blas, eigh, lapack
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from fastcross.data.arrays import Array, Rows
from fastcross.linalg.extent import Extent
from fastcross.linalg.sample import Sample
from fastcross.linalg.span import Span
from fastcross.linalg.views import kept_components
from fastcross.linalg.whitening import UnsolvableError, leading_signs, spectrum

Axes = tuple[Array, Array, Array, float]
_LANCZOS_SIZE = 600  # smaller matrices are quicker made tridiagonal
_LEAST_SHARE = 1e-8  # of the largest eigenvalue; below it the whole spectrum must decide the rank
_LEAST_GAP = 1e-6  # the share by which eigenvalues must differ for Lanczos to be trusted


def principal_axes(rows: Rows, wanted: float) -> Axes:
    """The mean, the scatter along each kept axis, those axes as columns, and the total scatter.

    ``wanted`` is a count, or a share of the variance.
    """
    if rows.shape[0] > rows.shape[1]:
        mean, squares, axes, trace = _from_scatter(rows, wanted)
    else:
        rows = np.asarray(rows)
        mean, squares, axes, trace = _few_from_gram(rows, wanted) or _from_span(rows, wanted)
    return mean, squares, axes * leading_signs(axes), trace


def _from_scatter(rows: Rows, wanted: float) -> Axes:
    moments = Sample.of([rows]).reduced([0.0])[0]
    scatter, trace = moments.scatter[0], moments.scatter[0].trace()
    if not trace > 0:
        raise UnsolvableError(f"no feature varies among the {moments.count} sample(s)")
    few = _few_eigenpairs(scatter, int(wanted)) if _is_few(wanted, len(scatter)) else None
    squares, axes = few or spectrum(scatter)
    count = kept_components(wanted, squares, trace, len(scatter), "X")
    return moments.means[0], squares[:count], axes[:, :count], trace


def _from_span(rows: Array, wanted: float) -> Axes:
    span = Span(rows)
    squares, trace = span.squares, span.squares.sum()
    count = kept_components(wanted, squares, trace, rows.shape[1], "X")
    return span.origin, squares[:count], span.directions(np.eye(len(squares), count)), trace


def _few_from_gram(rows: Array, wanted: float) -> Axes | None:
    """What `_from_span` gives, without solving for the whole span. All in SciPy's BLAS."""
    if not _is_few(wanted, len(rows)):
        return None
    extent = Extent.of(rows)
    mean = extent.low + extent.excess / extent.count
    centred = np.subtract(rows, mean, order="C").T
    gram = blas.dsyrk(1.0, centred, trans=True).T
    few = _few_eigenpairs(gram, int(wanted)) if 0 < gram.trace() < np.inf else None
    return few and (mean, few[0], blas.dgemm(1.0, centred, few[1] / np.sqrt(few[0])), gram.trace())


def _is_few(wanted: float, size: int) -> bool:
    return isinstance(wanted, numbers.Integral) and size >= 8 * int(wanted)


def _few_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array] | None:
    """The largest eigenpairs of a lower triangle, falling; or None if the rank may be lower."""
    size = len(matrix)
    if size >= max(_LANCZOS_SIZE, 16 * count) and (found := _by_lanczos(matrix, count)):
        values, vectors = found
    else:
        values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)
    # Where the cut falls among equal eigenvalues, LAPACK can return too few.
    if len(values) < count or not values[0] > _LEAST_SHARE * values[-1]:
        return None
    return values[::-1], vectors[:, ::-1]


def _by_lanczos(matrix: Array, count: int) -> tuple[Array, Array] | None:
    """The largest eigenpairs, rising, if they prove to be right.

    One start vector finds one vector for each distinct eigenvalue. ARPACK draws further starts at
    random, so vectors of equal eigenvalues would differ from run to run, and are refused. If none
    was missed, the matrix less the pairs lies below the least of them, which Cholesky tests.
    """
    size = len(matrix)
    scaled = np.asfortranarray(matrix.T / matrix.trace())
    product = LinearOperator(matrix.shape, lambda v: blas.dsymv(1.0, scaled, v), dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(size)
    try:
        values, vectors = eigsh(product, count, which="LA", v0=start, maxiter=50)
    except ArpackError:
        return None
    if (
        not values[0] > _LEAST_SHARE * values[-1]
        or (np.diff(values) < _LEAST_GAP * values[1:]).any()
    ):
        return None
    rest = blas.dsyrk(1.0, vectors * np.sqrt(values), -1.0, scaled, overwrite_c=True)
    rest[np.diag_indices(size)] += values[0] * (1 - _LEAST_GAP)
    if lapack.dpotrf(rest, overwrite_a=True, clean=False)[1]:
        return None
    return values * matrix.trace(), vectors
