"""Mahalanobis distances and exact nearest neighbours."""

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.finite import Inputs
from fastcross.data.rows import as_rows, check_width
from fastcross.data.sources import source_of
from fastcross.data.tables import check_same_columns, column_names
from fastcross.kernels.distances import quickest_matrix
from fastcross.kernels.layout import typical_row
from fastcross.kernels.projection import Projection
from fastcross.kernels.search import quick_top_k, top_k
from fastcross.runtime.blas import blas_for
from fastcross.runtime.checks import check_count
from fastcross.runtime.memory import check_memory


def pairwise_mahalanobis(
    A: Data, B: Data = None, *, covariance: Data = None, squared: bool = False
) -> Array:
    """The distance from each row of A to each row of B, (n, m).

    Identical rows are at exactly 0. The arithmetic is float64; the result is float32 if both
    inputs are.

    Parameters
    ----------
    A, B : (n, features) and (m, features)
        B defaults to A.
    covariance : (features, features), optional
        Without it the distance is Euclidean. Directions in which it has no variance are ignored.
    squared : bool
    """
    a, b, whiten = _prepare(A, "A", A if B is None else B, "B", covariance)
    dtype = np.dtype(np.float32 if a.dtype == b.dtype == np.float32 else np.float64)
    n, m = a.shape[0], b.shape[0]
    check_memory(n * m, f"{n:,} × {m:,} distances", "nearest() finds the closest", dtype.itemsize)
    with Inputs(A=a, B=None if B is None else b):
        if whiten:
            a = whiten(a)
            b = a if B is None else whiten(b)
        return quickest_matrix(a, b, squared=bool(squared), dtype=dtype)


def nearest(
    queries: Data, gallery: Data, k: int = 1, *, covariance: Data = None
) -> tuple[Array, Array]:
    """The k nearest gallery rows to each query, without the matrix of all distances.

    The result is that of direct differences in float64, with ties to the lowest index. With a
    ``covariance`` (see `pairwise_mahalanobis`), they are differences of rows whitened in float64.

    Returns
    -------
    distances, indices : (queries, k) each, nearest first
        They are lazy if the queries are a Dask array.
    """
    if covariance is None and type(k) is int and (found := quick_top_k(queries, gallery, k)):
        return np.sqrt(found[0]), found[1]
    a, b, whiten = _prepare(queries, "queries", gallery, "gallery", covariance)
    k = check_count(k, "k", b.shape[0], "the size of the gallery")
    source_of(a).check_room(
        2 * k * a.shape[0], "the neighbours", "ask for fewer, or split the queries"
    )
    with Inputs(queries=a, gallery=b):
        distances, indices = top_k(a, b, k, whiten)
    distances **= 0.5
    return distances, indices


def _prepare(
    first: Data, first_name: str, second: Data, second_name: str, covariance: Data
) -> tuple[Rows, Rows, Projection | None]:
    a = as_rows(first, first_name)
    b = a if second is first else as_rows(second, second_name)
    check_width(a, first_name, b.shape[1], second_name)
    names = column_names(first)
    check_same_columns(names, first_name, column_names(second), second_name)
    if covariance is None:
        return a, b, None
    from fastcross.linalg.whitening import as_covariance, whitener  # SciPy is slow to import

    check_same_columns(
        column_names(covariance), "covariance", names or column_names(second), "the data"
    )
    with blas_for(a.shape[1]):
        matrix = whitener(as_covariance(covariance, "covariance", a.shape[1]))
    if not matrix.size:
        raise ValueError("covariance is zero, so it defines no distance")
    return a, b, Projection(typical_row(b), matrix)
