"""The leading principal axes of tall or wide rows."""

import numbers
from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, eigh, lapack
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from fastcross.data.arrays import Array, Rows
from fastcross.data.sparse import as_array
from fastcross.linalg.leading import LANCZOS_SIZE, LEAST_SHARE, LeadingSpan, has_leading_span
from fastcross.linalg.sample import Sample
from fastcross.linalg.span import Span, centred_gram
from fastcross.linalg.ties import earliest_first, runs
from fastcross.linalg.tolerances import LEAST_GAP, TIE
from fastcross.linalg.views import kept_components
from fastcross.linalg.whitening import UnsolvableError, leading_signs, spectrum
from fastcross.runtime.products import product

# The mean, the falling eigenvalues, a function that gives that many axes, and the total scatter.
Spectrum = tuple[Array, Array, Callable[[int], Array], float]


def principal_axes(rows: Rows, wanted: float) -> tuple[Array, Array, Array, float]:
    """The mean, the scatter along each kept axis, those axes as columns, and the total scatter.

    ``wanted`` is a count, or a share of the variance.
    """
    few = (
        int(wanted) if isinstance(wanted, numbers.Integral) and 8 * wanted <= min(rows.shape) else 0
    )
    solve = _from_scatter if rows.shape[0] > rows.shape[1] else _from_gram
    mean, squares, leading, trace = _from_products(rows, few) or solve(rows, few)
    count = kept_components(wanted, squares, trace, rows.shape[1], "X")
    ties = list(runs(-np.diff(squares) <= TIE * squares[:-1], count))
    axes = leading(max([count, *(run.stop for run in ties)]))
    for run in ties:
        axes[:, run] = axes[:, run] @ earliest_first(axes[:, run])
    return mean, squares[:count], axes[:, :count] * leading_signs(axes[:, :count]), trace


def _from_scatter(rows: Rows, few: int) -> Spectrum:
    moments = Sample.of([rows]).reduced([0.0])[0]
    scatter, trace = moments.scatter[0], moments.scatter[0].trace()
    if not trace > 0:
        raise UnsolvableError(f"no feature varies among the {moments.count} sample(s)")
    squares, axes = (few and _few_eigenpairs(scatter, few)) or spectrum(scatter)
    return moments.means[0], squares, lambda count: axes[:, :count], trace


def _from_gram(rows: Rows, few: int) -> Spectrum:
    """For centred rows Z and ZZᵀ = V diag(s) Vᵀ, the axes are ZᵀV / √s."""
    rows = as_array(rows)
    if few and isinstance(rows, np.ndarray):
        mean, centred, gram = centred_gram(rows)
        if 0 < gram.trace() < np.inf and (found := _few_eigenpairs(gram, few)):
            axes = product(centred.T, found[1] / np.sqrt(found[0]))
            return mean, found[0], lambda count: axes, gram.trace()
    span = Span(rows)
    unit = np.eye(len(span.squares))
    squares = span.squares
    return span.origin, squares, lambda k: np.asarray(span.directions(unit[:, :k])), squares.sum()


def _from_products(rows: Rows, few: int) -> Spectrum | None:
    if not has_leading_span(rows, few) or (span := LeadingSpan.of(rows, few)) is None:
        return None
    return span.origin, span.squares, lambda count: span.rows.T, span.total.sum()


def _few_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array] | None:
    """The largest eigenpairs of a symmetric matrix, falling; None at a tie, or near the rank."""
    size = len(matrix)
    if size >= max(LANCZOS_SIZE, 16 * count) and (found := _by_lanczos(matrix, count)):
        return found
    values, vectors = eigh(matrix, subset_by_index=(size - count - 1, size - 1), check_finite=False)
    # Where the cut falls among equal eigenvalues, LAPACK can return too few.
    if len(values) <= count or not _are_distinct(values) or values[1] <= LEAST_SHARE * values[-1]:
        return None
    return values[:0:-1], vectors[:, :0:-1]


def _are_distinct(rising: Array) -> bool:
    return bool((np.diff(rising) > LEAST_GAP * rising[1:]).all())


def _by_lanczos(matrix: Array, count: int) -> tuple[Array, Array] | None:
    """The largest eigenpairs, falling, if they prove to be right.

    One start vector finds one vector for each distinct eigenvalue. ARPACK draws further starts at
    random, so vectors of equal eigenvalues would differ from run to run, and are refused. If none
    was missed, the matrix less the pairs lies below the least of them, which Cholesky tests.
    """
    scaled = np.asfortranarray(matrix.T / matrix.trace())
    operator = LinearOperator(matrix.shape, lambda v: blas.dsymv(1.0, scaled, v), dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(len(matrix))
    try:
        values, vectors = eigsh(operator, count, which="LA", v0=start, maxiter=50)
    except ArpackError:
        return None
    if not (values[0] > LEAST_SHARE * values[-1] and _are_distinct(values)):
        return None
    rest = blas.dsyrk(1.0, vectors * np.sqrt(values), -1.0, scaled, overwrite_c=True)
    rest[np.diag_indices(len(rest))] += values[0] * (1 - LEAST_GAP)
    failed = lapack.dpotrf(rest, overwrite_a=True, clean=False)[1]
    return None if failed else (values[::-1] * matrix.trace(), vectors[:, ::-1])
