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
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.checks import check_count
from fastcross.runtime.memory import check_memory


def pairwise_mahalanobis(
    A: Data, B: Data = None, *, covariance: Data = None, squared: bool = False
) -> Array:
    """Compute the Mahalanobis or Euclidean distance from each row of A to each row of B.

    The arithmetic is float64, and identical rows are at exactly 0.

    Parameters
    ----------
    A : array-like of shape (n_rows_a, n_features)
        The first set of rows.
    B : array-like of shape (n_rows_b, n_features), default=None
        The second set. None takes `A`.
    covariance : array-like of shape (n_features, n_features), default=None
        The covariance, not its inverse. Directions in which it has no variance are ignored. None
        gives the Euclidean distance.
    squared : bool, default=False
        Whether to return the squares of the distances.

    Returns
    -------
    ndarray of shape (n_rows_a, n_rows_b)
        The distances: float32 if both inputs are, and otherwise float64.

    See Also
    --------
    nearest : The closest rows, without the whole matrix.

    Examples
    --------
    >>> from fastcross import pairwise_mahalanobis
    >>> A, B = [[0, 0]], [[3, 4], [6, 0]]
    >>> pairwise_mahalanobis(A, B)
    array([[5., 6.]])
    >>> pairwise_mahalanobis(A, B, covariance=[[9, 0], [0, 16]]).round(2)
    array([[1.41, 2.  ]])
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
    """Find the k nearest gallery rows to each query, without the matrix of all distances.

    The search is exact: it returns what direct differences in float64 would, with ties to the
    lowest index. If the queries are a Dask array, the results are lazy.

    Parameters
    ----------
    queries : array-like of shape (n_queries, n_features)
        The rows whose neighbours are wanted.
    gallery : array-like of shape (n_gallery, n_features)
        The rows to search.
    k : int, default=1
        The number of neighbours, at most the size of the gallery.
    covariance : array-like of shape (n_features, n_features), default=None
        Search by the Mahalanobis distance under this covariance. None gives the Euclidean distance.

    Returns
    -------
    distances : ndarray of shape (n_queries, k)
        The distance to each neighbour, nearest first.
    indices : ndarray of shape (n_queries, k)
        The neighbours' rows in the gallery.

    See Also
    --------
    pairwise_mahalanobis : All the distances.
    SearchIndex : Prepare a gallery once, for many searches.
    CrossMatcher : Search a gallery of another view.

    Examples
    --------
    >>> from fastcross import nearest
    >>> distances, indices = nearest([[0, 0]], [[6, 8], [3, 4], [0, 1]], k=2)
    >>> distances, indices
    (array([[1., 5.]]), array([[2, 1]]))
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
    check_same_columns(
        column_names(covariance), "covariance", names or column_names(second), "the data"
    )
    return a, b, Projection(typical_row(b), whitening_matrix(covariance, a.shape[1]))


def whitening_matrix(covariance: Data, width: int) -> Array:
    """The map under which a user's covariance gives the Euclidean distance."""
    from fastcross.linalg.whitening import as_covariance, whitener  # SciPy is slow to import

    with serial_blas():
        matrix = whitener(as_covariance(covariance, "covariance", width))
    if not matrix.size:
        raise ValueError("covariance is zero, so it defines no distance")
    return matrix
