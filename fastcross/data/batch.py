"""Checked rows as a fit or an evaluation is given them, and the folds that divide them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.labels import class_labels, encode_labels, labels_beside
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_rows
from fastcross.data.sources import is_dask
from fastcross.data.sparse import SparseRows, as_array
from fastcross.data.weights import read_weights

_COPIED_ITEMS = 2**22
_NO_ROWS = np.empty(0, np.intp)


class Fold(NamedTuple):
    test: Array
    train: Array | None = None  # None stands for all the other rows, and takes no memory
    withheld: Array = _NO_ROWS  # rows that are not tested, and must not train either
    withheld_labelled: Array = _NO_ROWS  # the same among the further labelled rows

    @property
    def left_out(self) -> Array:
        return np.append(self.test, self.withheld) if len(self.withheld) else self.test

    def training_rows(self, count: int) -> Array:
        return np.delete(np.arange(count), self.left_out) if self.train is None else self.train


class Window:
    """A block of an array of ``count`` rows, indexed as the whole array is."""

    def __init__(self, block: Array, first: int, count: int) -> None:
        self.block, self.first = block, first
        self.shape, self.dtype = (count, *block.shape[1:]), block.dtype

    def __getitem__(self, rows: slice | Array) -> Array:
        if isinstance(rows, slice):
            return self.block[rows.start - self.first : rows.stop - self.first]
        return self.block[rows - self.first]

    def __array__(self) -> Array:
        raise RowsElsewhereError


class RowsElsewhereError(Exception):
    """All the rows are needed, and only a `Window` on them is at hand."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Pairs, their labels if they have any, and further labelled reference rows.

    Without a reference view, ``reference`` is ``measured``.
    """

    measured: Rows
    reference: Rows
    labels: Rows | None = None
    labelled: tuple[Rows, Array] | None = None
    groups: Rows | None = None  # of the pairs
    weights: Array | None = None  # of the pairs. Every other row has 1
    # Only for downdates: the size of each pair's set of exact copies, whose summed weight it then has.
    copies: Array | None = None

    @classmethod
    def of_one_view(
        cls, X: Rows, labels: Rows | None, groups: Data, sample_weight: Data
    ) -> "Batch":
        """Of checked rows and labels, and the groups and weights as they were given."""
        return cls(X, X, labels, None, read_groups(groups, X=X), read_weights(sample_weight, X=X))

    @property
    def count(self) -> int:
        return self.measured.shape[0]

    @property
    def weightless(self) -> Array:
        """The indices of the pairs of weight 0."""
        return _NO_ROWS if self.weights is None else np.flatnonzero(self.weights == 0)

    def without(self, pairs: Array, labelled: Array) -> "Batch":
        """Less the pairs, and the further labelled rows, at these indices."""
        batch = self
        if len(pairs):
            measured = without_rows(self.measured, pairs)
            one_view = self.reference is self.measured
            reference = measured if one_view else without_rows(self.reference, pairs)
            labels, groups = (
                a if a is None else without_rows(a, pairs) for a in (self.labels, self.groups)
            )
            weights = None if self.weights is None else np.delete(self.weights, pairs)
            batch = Batch(measured, reference, labels, self.labelled, groups, weights)
        if self.labelled and len(labelled):
            rows, names = self.labelled
            names = np.delete(names, labelled, axis=0)
            batch = replace(
                batch, labelled=(without_rows(rows, labelled), names) if len(names) else None
            )
        return batch

    @property
    def own_weights(self) -> Array | None:
        """Of the pairs, each without its ``copies``."""
        return self.weights if self.copies is None else self.weights / self.copies

    def leaving(self, rows: slice) -> tuple[Array | float, Array | int]:
        """The weight, and the number, of the pairs that the fold of each of these rows leaves out."""
        weights = 1.0 if self.weights is None else self.weights[rows]
        return weights, 1 if self.copies is None else self.copies[rows]

    def codes(self, rows: slice, classes: Array) -> Array:
        """The index in ``classes`` of each of these rows' labels."""
        assert self.labels is not None
        present, codes = encode_labels(self.labels[rows])
        return np.searchsorted(classes, present)[codes]


def before_dropping(rows: Array, dropped: Array) -> Array:
    """The indices that rows had before those at the rising indices ``dropped`` were taken out."""
    return rows + np.searchsorted(dropped - np.arange(len(dropped)), rows, "right")


def take(rows: Rows, indices: Array) -> Array:
    """Rows by index. Chunked arrays want their indices rising and distinct."""
    if isinstance(rows, np.ndarray) and rows.flags.c_contiguous:
        return np.asarray(rows.take(indices, axis=0))  # quicker than indexing
    if isinstance(rows, np.ndarray | SparseRows):
        return as_array(rows[indices])
    rising, back = np.unique(indices, return_inverse=True)
    return np.asarray(rows[rising])[back]


class Selection:
    """The rows of an array at rising ``indices``, which are read only as they are asked for."""

    def __init__(self, rows: Rows, indices: Array) -> None:
        self.rows, self.indices = rows, indices
        self.shape, self.dtype = (len(indices), *rows.shape[1:]), rows.dtype

    def __getitem__(self, where: Any) -> Array:
        rows, *columns = where if isinstance(where, tuple) else (where,)
        indices = self.indices[rows]
        return take(self.rows, np.ravel(indices))[(slice(None) if indices.ndim else 0, *columns)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def without_rows(rows: Rows, indices: Array) -> Rows:
    """The other rows. A large array is not copied, and one of Dask stays lazy."""
    kept = np.delete(np.arange(rows.shape[0]), indices)
    if is_dask(rows) or np.ma.isMaskedArray(rows):
        return cast(Rows, rows[kept])
    small = (
        isinstance(rows, SparseRows)
        or len(rows.shape) == 1
        or math.prod(rows.shape) <= _COPIED_ITEMS
    )
    return take(rows, kept) if small else Selection(rows, kept)


def read_groups(groups: Data, **rows: Rows) -> Rows | None:
    """The name of each row's group, if there are any."""
    if groups is None:
        return None
    names = labels_beside(rows.values(), groups, "groups")
    check_same_length(**rows, groups=names)
    return names


def read_labelled(
    given: Data, name: str, read: Callable[[Data, str], Rows] = as_rows,
    read_labels: Callable[..., Array] = class_labels,
) -> tuple[Rows, Array]:  # fmt: skip
    """A pair (rows, labels), whose rows ``read(rows, name)`` checks."""
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise ValueError(f"{name} must be a pair (rows, labels)")
    data, labels = aligned(**{f"{name}[0]": given[0], f"{name}[1]": given[1]})
    rows = read(data, name)
    return rows, read_labels(labels, f"{name}[1]", **{name: rows})
