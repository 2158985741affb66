"""Sparse rows that stay sparse when they are centred, scaled, squared or clipped.

Each column has a *fill*: the value of all its cells that are not stored. A function of one cell and
its column changes the stored values and the fills, and nothing else. So the formulas that are written
for arrays serve these rows too. Whatever is not listed here reads them as a dense array.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from fastcross.data.arrays import Array, Rows
from fastcross.runtime.memory import check_memory
from fastcross.runtime.records import Record
from fastcross.runtime.registry import State
from fastcross.runtime.threads import cut

if TYPE_CHECKING:
    import scipy.sparse  # which takes longer than NumPy, and so waits for its first use

_DENSE_ITEMS = 2**22  # 32 MB: a block of a product, and the largest `Mixtures` that is written out
_SLAB_CELLS = 2**19
_CROWDED = 16  # with more than one cell in so many stored, a column is multiplied sooner by BLAS


class SparseRows(NDArrayOperatorsMixin, Record):
    """``values``, ``columns`` and ``starts`` are those of a canonical CSR matrix. They are never changed."""

    ndim = 2

    def __init__(self, values: Array, columns: Array, starts: Array, fill: Array) -> None:
        self.values, self.columns, self.starts, self.fill = values, columns, starts, fill

    @classmethod
    def of(cls, matrix: Any, fill: Array | None = None) -> "SparseRows":
        """From any format of SciPy's. A canonical CSR matrix is not copied."""
        matrix = matrix.tocsr()
        if not matrix.has_canonical_format:
            (matrix := matrix.copy()).sum_duplicates()
        fill = np.zeros(matrix.shape[1], matrix.dtype) if fill is None else fill
        return cls(matrix.data, matrix.indices, matrix.indptr, fill)

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        self.stored.check_format()  # or SciPy could read past the end of an array from a file

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.fill)

    @property
    def size(self) -> int:
        return len(self) * len(self.fill)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def __len__(self) -> int:
        return len(self.starts) - 1

    def _matrix(self, values: Array, turned: bool = False) -> "scipy.sparse.csr_array":
        """On these very arrays: SciPy's constructor would copy those that are part of larger ones."""
        import scipy.sparse

        kind = scipy.sparse.csc_array if turned else scipy.sparse.csr_array
        matrix = kind(self.shape[:: -1 if turned else 1])
        matrix.data, matrix.indices, matrix.indptr = values, self.columns, self.starts
        return matrix

    @cached_property
    def stored(self) -> "scipy.sparse.csr_array":
        return self._matrix(self.values)

    @cached_property
    def transposed(self) -> "scipy.sparse.csc_array":
        return self._matrix(self.values, turned=True)

    def slabs(self) -> list["SparseRows"]:
        """The rows in turn, in parts whose temporaries stay small."""
        parts = len(self.values) // max(_SLAB_CELLS, len(self.fill)) + 1
        return (
            [self[part] for part in cut(len(self), -(-len(self) // parts))] if parts > 1 else [self]
        )

    @cached_property
    def counts(self) -> Array:
        """Of the stored cells in each column."""
        return reduce(np.add, (np.bincount(s.columns, None, len(self.fill)) for s in self.slabs()))

    @cached_property
    def split(self) -> tuple["scipy.sparse.csr_array", Array]:
        """D and f, where the rows are D + f. A full column has f = 0, so a large offset cannot cancel."""
        values, fill = self.values.astype(np.float64, copy=False), np.zeros(len(self.fill))
        if self.fill.any():
            np.copyto(fill, self.fill, where=self.counts < len(self))
            values = values - fill[self.columns]
        return self._matrix(values), fill

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        check_memory(self.size, "these sparse rows as a dense array", "this call needs one")
        dense = np.empty(self.shape, dtype or self.dtype)
        dense[:] = self.fill
        dense[np.repeat(np.arange(len(self)), np.diff(self.starts)), self.columns] = self.values
        return dense

    def __getitem__(self, where: Any) -> Any:
        """One row, or one column, comes as an array."""
        rows, columns = where if isinstance(where, tuple) else (where, slice(None))
        if isinstance(rows, int | np.integer):
            return np.asarray(self[[rows]])[0, columns]
        if isinstance(columns, int | np.integer):
            return np.asarray(self[rows, [columns]])[:, 0]
        if isinstance(rows, slice) and (span := range(len(self))[rows]) and span.step == 1:
            starts = self.starts[span.start : span.stop + 1]
            cells = slice(starts[0], starts[-1])
            some = SparseRows(
                self.values[cells], self.columns[cells], starts - starts[0], self.fill
            )
        else:
            some = SparseRows.of(self.stored[rows], self.fill)
        if isinstance(columns, slice) and columns == slice(None):
            return some
        return SparseRows.of(some.stored[:, columns], self.fill[columns])

    def copy(self) -> "SparseRows":
        return SparseRows.of(self.stored.copy(), self.fill)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "SparseRows":
        values = self.values.astype(dtype, copy=copy)
        return SparseRows(values, self.columns, self.starts, self.fill.astype(dtype))

    def _cells(self, operand: Any) -> tuple[Any, Any] | None:
        """An operand's values at the stored cells, and its fills; None if it has no such form."""
        if isinstance(operand, SparseRows):
            alike = operand.columns is self.columns and operand.starts is self.starts
            return (operand.values, operand.fill) if alike else None
        if np.shape(operand) == self.fill.shape:
            return np.asarray(operand)[self.columns], operand
        return None if np.ndim(operand) else (operand, operand)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """In place too, the result is a new object."""
        if any(isinstance(operand, Mixtures) for operand in inputs):
            return NotImplemented
        if ufunc is np.matmul:
            (stored, fill), other = self.split, np.asarray(inputs[inputs[0] is self])
            if inputs[0] is self:
                mapped = stored @ other
                mapped += fill @ other if fill.any() else 0
                return mapped
            mixed = (self._matrix(stored.data, turned=True) @ other.T).T
            return mixed + (other.sum(axis=-1)[..., None] * fill if fill.any() else 0)
        if ufunc is np.vecdot:
            return (inputs[0] * inputs[1]).sum(axis=1)
        cells = [self._cells(operand) for operand in inputs]
        if method != "__call__" or not all(cells) or options.get("out", [self])[0] is not self:
            return _densely(getattr(ufunc, method), inputs, options)
        options.pop("out", None)
        values, fill = (ufunc(*operands, **options) for operands in zip(*cells, strict=True))
        return SparseRows(values, self.columns, self.starts, fill)

    def __array_function__(self, function: Any, types: object, args: Any, options: Any) -> Any:
        result = _FUNCTIONS[function](*args, **options) if function in _FUNCTIONS else None
        return _densely(function, args, options) if result is None else result

    def columns_at(self, places: Array, width: int) -> Array:
        """Some columns of D as a dense array: those that have ``places`` below its ``width``."""
        dense = np.zeros((len(self), width + 1))
        rows = np.repeat(np.arange(len(self)), np.diff(self.starts))
        dense[rows, places[self.columns]] = self.split[0].data
        return dense[:, :width]

    @cached_property
    def factors(self) -> tuple[Array, Array, "scipy.sparse.csr_array"]:
        """Dᵀ in two parts: the places of the crowded columns, those as a dense array, and the rest."""
        crowded = self.counts * _CROWDED > len(self)
        places = np.where(crowded, crowded.cumsum() - 1, count := int(crowded.sum()))
        rest = self._matrix(self.split[0].data * ~crowded[self.columns], turned=True).tocsr()
        rest.eliminate_zeros()
        return places, self.columns_at(places, count).T, rest

    def products(self, other: "SparseRows") -> Array:
        """``self @ other.T``"""
        (left, own), (right, fill), (places, dense, rest) = self.split, other.split, other.factors
        out, shared = np.empty((len(self), len(other))), right @ own + own @ fill
        stored = SparseRows(left.data, self.columns, self.starts, np.zeros(len(own)))
        for part in cut(len(self), max(_DENSE_ITEMS // max(dense.shape), 1)):
            block = stored[part]
            (block.stored @ rest).toarray(out=out[part])
            out[part] += block.columns_at(places, len(dense)) @ dense
            out[part] += shared
            out[part] += (block.stored @ fill)[:, None]
        return out

    @property
    def T(self) -> "Mixtures":
        return Mixtures(self)

    def sum(self, axis: int | None = None) -> Array:
        if axis:
            sums = self @ np.ones(len(self.fill))
        else:
            sums = sum(np.bincount(s.columns, s.values, len(self.fill)) for s in self.slabs())
            sums = sums + self.fill * (len(self) - self.counts)
        sums = sums.sum() if axis is None else sums
        return sums if self.dtype.kind == "f" else sums.astype(np.int64)

    def mean(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        rows = self.astype(np.float64, copy=False)
        return rows.sum(axis) / (self.size if axis is None else self.shape[axis])

    def _extreme(self, ufunc: np.ufunc, axis: int | None = None) -> Array:
        if axis:
            return np.asarray(ufunc.reduce(np.asarray(self), axis))
        extremes = np.where(self.counts < len(self), self.fill, self[0])
        with np.errstate(invalid="ignore"):
            ufunc.at(extremes, self.columns, self.values)
        return extremes if axis == 0 else ufunc.reduce(extremes)

    def max(self, axis: int | None = None) -> Array:
        return self._extreme(np.maximum, axis)

    def min(self, axis: int | None = None) -> Array:
        return self._extreme(np.minimum, axis)

    def any(self, axis: int | None = None) -> Array:
        return self.astype(bool).sum(1) > 0 if axis else self.astype(bool).max(axis)

    def all(self, axis: int | None = None) -> Array:
        if axis is None and self.fill.all():
            return np.asarray(self.values.all())
        return self.astype(bool).min(axis)

    def median(self, axis: int) -> Array | None:
        if axis:
            return None
        medians, crowded = self.fill.astype(np.float64), 2 * self.counts >= len(self)
        medians[crowded] = np.median(np.asarray(self[:, crowded]), axis=0)
        return medians


class Mixtures(NDArrayOperatorsMixin, Record):
    """``rows.T @ shares``, or if ``turned`` its transpose: mixtures of sparse rows, not written out.

    Without shares, each is one row. A few are written out, but never the span of the rows.
    """

    ndim = 2

    def __init__(self, rows: SparseRows, shares: Array | None = None, turned: bool = False) -> None:
        self.rows, self.shares, self.turned = rows, shares, turned

    @property
    def shape(self) -> tuple[int, ...]:
        count = len(self.rows) if self.shares is None else self.shares.shape[1]
        return (self.rows.shape[1], count)[:: -1 if self.turned else 1]

    @property
    def T(self) -> "Mixtures":
        return Mixtures(self.rows, self.shares, not self.turned)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        check_memory(2 * math.prod(self.shape), "the axes of these sparse rows", "use pca")
        dense = np.asarray(self.rows) if self.shares is None else self.shares.T @ self.rows
        return dense if self.turned else dense.T

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        other, shares = inputs[inputs[0] is self and len(inputs) > 1], self.shares
        if ufunc is np.matmul and np.ndim(other) > 2:  # SciPy multiplies no stack of matrices
            return _densely(ufunc, inputs, options)
        if ufunc is np.matmul and self.turned:
            if inputs[0] is not self:
                return (other if shares is None else other @ shares.T) @ self.rows
            return self.rows @ other if shares is None else shares.T @ (self.rows @ other)
        if ufunc is np.matmul and inputs[0] is self:
            if shares is None and isinstance(other, SparseRows):
                parts = cut(len(other), max(_DENSE_ITEMS // other.shape[1], 256))
                return sum(np.asarray(self.rows[p]).T @ np.asarray(other[p]) for p in parts)
            shares = np.asarray(other) if shares is None else shares @ np.asarray(other)
            count, width = self.rows.shape
            mixed = shares.shape[1] if shares.ndim == 2 and width > count else 0
            large = width * mixed > _DENSE_ITEMS or 2 * mixed > count
            return Mixtures(self.rows, shares) if large else (shares.T @ self.rows).T
        if ufunc is np.matmul:
            sparse_rows = isinstance(other, SparseRows)
            products = (
                other.products(self.rows) if sparse_rows else (self.rows @ np.asarray(other).T).T
            )
            return products if shares is None else products @ shares
        if ufunc is np.multiply and shares is not None:
            if np.shape(other) in ((), self.rows.shape[1:] + (() if self.turned else (1,))):
                return Mixtures(self.rows * np.squeeze(other), shares, self.turned)
            if np.ndim(other) == 1 and not self.turned:
                return Mixtures(self.rows, shares * other)
        return _densely(getattr(ufunc, method), inputs, options)


def as_array(rows: Rows, dtype: DTypeLike | None = None) -> Any:
    """`numpy.asarray`, except that sparse rows stay sparse."""
    if isinstance(rows, SparseRows):
        return rows if dtype is None else rows.astype(dtype, copy=False)
    return np.asarray(rows, dtype)


def _densely(function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> Any:
    def dense(item: object) -> object:
        if isinstance(item, list | tuple):
            return type(item)(map(dense, item))
        return np.asarray(item) if isinstance(item, SparseRows | Mixtures) else item

    return function(*map(dense, args), **{name: dense(item) for name, item in options.items()})


def _stacked(
    parts: Sequence[Rows], axis: int = 0, dtype: DTypeLike | None = None
) -> SparseRows | None:
    import scipy.sparse

    rows = [
        p
        if isinstance(p, SparseRows)
        else SparseRows.of(scipy.sparse.csr_array(as_array(p, float)))
        for p in parts
    ]
    stored, fills = [part.stored for part in rows], [part.fill for part in rows]
    if not axis and not all(np.array_equal(fill, fills[0]) for fill in fills):
        return None
    matrix = (scipy.sparse.hstack if axis else scipy.sparse.vstack)(stored, "csr", dtype)
    return SparseRows.of(matrix, (np.concatenate(fills) if axis else fills[0]).astype(matrix.dtype))


def _einsum(subscripts: str, *operands: SparseRows) -> Array | None:
    axis = {"ij,ij->j": 0, "ij,ij->i": 1}.get(subscripts)
    return None if axis is None else (operands[0] * operands[1]).sum(axis=axis)


_FUNCTIONS: dict[object, Callable[..., Any]] = {
    np.concatenate: _stacked,
    np.hstack: partial(_stacked, axis=1),
    np.einsum: _einsum,
    np.mean: SparseRows.mean,
    np.median: SparseRows.median,
    np.vdot: lambda first, second: (first * second).sum(),
    np.shape: lambda rows: rows.shape,
    np.ndim: lambda rows: rows.ndim,
    np.ptp: lambda rows, axis=None: rows.max(axis) - rows.min(axis),
    np.clip: lambda rows, low, high: np.minimum(np.maximum(rows, low), high),
    np.count_nonzero: lambda rows, axis: rows.astype(bool).sum(axis),
}
