"""Whitening and spectra.

A matrix is judged singular once it is scaled to a unit diagonal, so no feature's units matter.
A *graded* matrix has features of such different scales that its plain spectrum loses the small ones.
"""

import numpy as np
from scipy.linalg import eigh, lapack, qr, svd

from fastcross.data.arrays import Array, Data
from fastcross.data.finite import check_finite
from fastcross.data.rows import as_rows
from fastcross.linalg.tolerances import NOISE, is_regular

# A Cholesky factor whitens only this far from singular; nearer, eigenvalues must settle the rank.
_CHOLESKY_NOISE = 1e-8
_LARGE_ITEMS = 2**22
_STEEP = 1e-7  # of the largest eigenvalue: below it, half the digits are gone
_UNEVEN = 1e4  # times the median variance: a feature on a scale 100 times the others'


class UnsolvableError(ValueError):
    """The rows given so far do not determine the model."""


def inverse_factor(matrix: Array, noise: float) -> Array | None:
    """The lower triangular F with F @ matrix @ F.T = 1, or None if the matrix is not regular."""
    upper, failed = lapack.dpotrf(matrix.T, lower=False, clean=True)
    if failed:
        return None
    factor = lapack.dtrtri(upper, lower=False, overwrite_c=True)[0].T
    inflation = np.einsum("ij,ij,j->j", factor, factor, matrix.diagonal())
    return factor if is_regular(inflation.max(), noise) else None


def unit_scales(squares: Array) -> Array:
    """1 / sqrt(squares), and 0 for a constant feature."""
    return 1 / np.sqrt(np.where(squares > 0, squares, np.inf))


def eigenpairs(matrix: Array, overwrite: bool = False) -> tuple[Array, Array]:
    """Rising. NumPy lets other threads run, but needs room for 5 such matrices where SciPy needs 3."""
    if matrix.size <= _LARGE_ITEMS:
        return np.linalg.eigh(matrix)
    return eigh(matrix.T, lower=False, overwrite_a=overwrite, check_finite=False, driver="evd")


def spectrum(matrix: Array, overwrite: bool = False) -> tuple[Array, Array]:
    """The eigenvalues above rounding noise, largest first, and their vectors."""
    values, vectors = eigenpairs(np.asarray(matrix), overwrite)
    kept = np.flatnonzero(values > NOISE * max(values[-1], 0))[::-1]
    return values[kept], vectors[:, kept]


def spectrum_work(size: int) -> int:
    """The cost of `spectrum` in multiply-adds of a matrix product, as timed at sizes 100 to 600."""
    return 4 * size * (size + 64) ** 2


def is_steep(values: Array, rank: int) -> bool:
    """Whether falling eigenvalues lack some of the ``rank``, or span too much to trust the least."""
    return len(values) < rank or values[-1] < _STEEP * values[0]


def is_graded(values: Array, rank: int, squares: Array) -> bool:
    """Whether features of very different scales may have cost a spectrum its small eigenvalues."""
    steep = is_steep(values, rank)
    return bool(steep and len(values) and squares.max() > _UNEVEN * np.median(squares[squares > 0]))


def graded_axes(factor: Array) -> tuple[Array, Array]:
    """The spectrum of factor @ factor.T, accurate however different the scales of its rows are."""
    order = np.argsort(-np.abs(factor).max(axis=1))
    basis, triangle, _ = qr(factor[order], mode="economic", pivoting=True, check_finite=False)
    left, singular, _ = svd(triangle, lapack_driver="gesvd", check_finite=False)
    return singular**2, (basis @ left)[np.argsort(order)]


def graded_spectrum(scatter: Array) -> tuple[Array, Array]:
    """`spectrum`, with the rank that the scatter has once its features are on one scale."""
    values, vectors = spectrum(scatter)
    if not is_graded(values, len(scatter), scatter.diagonal()):
        return values, vectors
    return graded_axes(scatter @ whitener(scatter))


def whitener(matrix: Array) -> Array:
    """W, (features, rank), with W.T @ matrix @ W = 1. Directions of mere noise are dropped."""
    factor = inverse_factor(matrix, _CHOLESKY_NOISE)
    if factor is not None:
        return factor.T
    scales = unit_scales(matrix.diagonal())
    values, vectors = spectrum(matrix * scales * scales[:, None])
    return scales[:, None] * vectors / np.sqrt(values)


def as_covariance(covariance: Data, name: str, width: int) -> Array:
    """A user's covariance matrix, checked to be symmetric with no negative eigenvalue."""
    given = as_rows(np.atleast_2d(np.asanyarray(covariance)), name)
    if given.shape != (width, width):
        raise ValueError(f"{name} has shape {given.shape}, but the data has {width} features")
    check_finite(given, name)
    rounding = 1e-5 if given.dtype == np.float32 else 1e-9
    matrix = np.asarray(given, np.float64)
    scales = unit_scales(np.abs(matrix.diagonal()))
    scales[scales == 0] = scales.max() or 1
    scaled = matrix * scales * scales[:, None]
    skew = np.abs(scaled - scaled.T)
    if skew.max() > rounding:
        row, column = np.unravel_index(skew.argmax(), skew.shape)
        raise ValueError(f"{name} is not symmetric at row {row}, column {column}")
    if lapack.dpotrf(scaled + rounding * width * np.eye(width))[1]:
        least = np.linalg.eigvalsh(matrix)[0]
        raise ValueError(f"{name} has a negative eigenvalue, {least:.3g}, so it is no covariance")
    return (matrix + matrix.T) / 2


def leading_signs(loadings: Array) -> Array:
    """The sign rule: in each column the largest loading is positive; of equals, the first."""
    sizes = np.abs(loadings)
    leaders = (sizes >= (1 - 1e-6) * sizes.max(axis=0)).argmax(axis=0)
    return np.where(loadings[leaders, np.arange(len(leaders))] < 0, -1.0, 1.0)
