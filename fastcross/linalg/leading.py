"""The leading principal axes of sparse rows, whose scatter and Gram matrix would both outweigh them.

Lanczos's method needs only the products of vectors with the centred rows Z: ZᵀZv, or ZZᵀu if wide.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from numbers import Integral
from typing import TypeGuard

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.sparse import SparseRows
from fastcross.linalg.span import Span
from fastcross.linalg.tolerances import TIE
from fastcross.runtime.threads import cut, run_tasks

LANCZOS_SIZE = 600  # smaller matrices are quicker made tridiagonal
LEAST_SHARE = 1e-8  # of the largest eigenvalue; below it the whole spectrum must decide the rank
_ERROR = 1e-10  # of each pair's residual, as a share of its eigenvalue
_TASK_CELLS, _MOST_TASKS = 2**18, 8

_whole = ContextVar("whole spectra", default=False)


@contextmanager
def whole_spectra() -> Iterator[None]:
    """For fits that will be downdated: the row that a fold loses mixes all the axes."""
    token = _whole.set(True)
    try:
        yield
    finally:
        _whole.reset(token)


def has_leading_span(rows: Rows, axes: object) -> TypeGuard[SparseRows]:
    """Whether a count of ``axes`` is found sooner from products than from the whole spectrum."""
    if not (isinstance(rows, SparseRows) and isinstance(axes, Integral)) or _whole.get():
        return False
    size = min(rows.shape)
    return 0 < 16 * int(axes) <= size and size >= LANCZOS_SIZE and size**2 > len(rows.values)


class LeadingSpan(Span):
    """A `Span` of the first few axes alone. ``total`` is each feature's scatter along all of them."""

    def __init__(
        self, origin: Array, total: Array, squares: Array, axes: Array, coordinates: Array
    ) -> None:
        self.origin, self.total, self.squares, self.units = origin, total, squares, None
        self.rows, self.coefficients, self.coordinates = axes.T, np.eye(len(squares)), coordinates

    @classmethod
    def of(cls, rows: SparseRows, count: int) -> "LeadingSpan | None":
        """None at a tie, near the rank, or where the mean would cancel."""
        centred = _Centred(rows)
        mean, total, tall = centred.mean, centred.squares, len(rows) > rows.shape[1]
        if not total.sum() > LEAST_SHARE**0.5 * len(rows) * mean @ mean:
            return None
        first, second = (centred.times, centred.mixed)[:: 1 if tall else -1]
        found = _largest_pairs(lambda vector: second(first(vector)), min(rows.shape), count)
        if found is None:
            return None
        squares, vectors = found
        axes = vectors if tall else centred.mixed(vectors / np.sqrt(squares))
        return cls(mean + rows.split[1], total, squares, axes, centred.times(axes))

    @property
    def feature_squares(self) -> Array:
        return self.total


class _Centred:
    """Z, in parts for the threads. Those depend on the rows alone, so the threads change no bit."""

    def __init__(self, rows: SparseRows) -> None:
        stored = SparseRows.of(rows.split[0])
        tasks = min(max(len(rows.values) // _TASK_CELLS, 1), _MOST_TASKS)
        self.parts = [(part, stored[part]) for part in cut(len(rows), -(-len(rows) // tasks))]
        self.mean = check_result(stored.sum(axis=0) / len(rows))
        with np.errstate(over="ignore"):
            squares = check_result(reduce(np.add, ((s**2).sum(axis=0) for s in stored.slabs())))
        self.squares = np.maximum(squares - len(rows) * self.mean**2, 0)

    def times(self, vectors: Array) -> Array:
        """Zv"""
        along = np.concatenate(run_tasks(lambda part: part[1].stored @ vectors, self.parts))
        return along - along.mean(axis=0)

    def mixed(self, shares: Array) -> Array:
        """Zᵀu"""
        shares = shares - shares.mean(axis=0)
        return reduce(
            np.add, run_tasks(lambda part: part[1].transposed @ shares[part[0]], self.parts)
        )


def _largest_pairs(
    times: Callable[[Array], Array], size: int, count: int
) -> tuple[Array, Array] | None:
    """The falling eigenvalues and their vectors.

    One start finds one vector for each eigenvalue, so another looks for what it missed.
    """
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    def largest(times: Callable[[Array], Array], pairs: int, error: float) -> tuple[Array, Array]:
        start = np.random.default_rng(pairs).standard_normal(size)
        product = LinearOperator((size, size), times, dtype=np.float64)
        return eigsh(product, pairs, which="LA", v0=start, ncv=max(3 * pairs, 20), tol=error)

    try:
        values, vectors = largest(times, count + 1, _ERROR)
        missed = largest(lambda v: times(v) - vectors @ (values * (v @ vectors)), 1, 1e-3)[0]
    except ArpackError:
        return None
    tied = (np.diff(values) <= TIE * values[1:]).any() or missed[0] > values[:2].mean()
    if tied or values[1] <= LEAST_SHARE * values[-1]:
        return None
    return values[:0:-1], np.ascontiguousarray(vectors[:, :0:-1])
