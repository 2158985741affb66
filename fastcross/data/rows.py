"""Turning what users hold into rows, or into a message that names the cause."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.sources import computed, is_dask
from fastcross.data.sparse import SparseRows
from fastcross.data.tables import is_table, numbers_of, values_of


def as_rows(data: Data, name: str) -> Rows:
    """One row per sample, without a copy where the data allows. Stacks of images are flattened.

    Values are not looked at here: the kernels notice NaN on their way, see `Inputs`.
    """
    array = _as_numbers(data, name)
    if len(array.shape) < 2:
        raise ValueError(
            f"{name} must have one row per sample, but has shape {array.shape}. Reshape your data "
            "with .reshape(-1, 1) for one feature, or .reshape(1, -1) for one sample."
        )
    if 0 in array.shape:
        lacking = "feature(s)" if array.shape[0] else "sample(s)"
        raise ValueError(
            f"{name} has 0 {lacking} (shape={array.shape}) while a minimum of 1 is required."
        )
    if len(array.shape) == 2:
        return array
    return array.reshape(array.shape[0], -1) if hasattr(array, "reshape") else FlatStack(array)


def streamed_rows(data: Data, name: str) -> Rows:
    """`as_rows`, except that a cropped stack is not copied whole."""
    if isinstance(data, np.ndarray) and type(data) in (np.ndarray, np.memmap):
        stack = data.ndim > 2 and data.size and data.dtype.kind in "fiub"
        if stack and not data.flags.c_contiguous:
            return FlatStack(data)
    return as_rows(data, name)


def as_target(reference: Data) -> tuple[Rows, bool]:
    """The reference rows, and whether they came as one number per row."""
    if reference is None:
        raise ValueError(
            "reference is missing: a bridge requires y to be passed, but the target y is None"
        )
    if not hasattr(reference, "shape") and not is_table(reference):
        reference = read_array(reference, "reference")
    flat = len(getattr(reference, "shape", ())) == 1
    if flat:
        reference = values_of(computed(reference))[:, None]
    return as_rows(reference, "reference"), flat


class FlatStack:
    """A stack of images that slices like rows. Only the slice is read and flattened."""

    def __init__(self, stack: Rows) -> None:
        self.stack, self.dtype = stack, stack.dtype
        self.shape = stack.shape[0], math.prod(stack.shape[1:])
        chunks = getattr(stack, "chunks", None)
        self.chunks = chunks and (chunks[0], self.shape[1])

    def __getitem__(self, where: slice | Array | tuple[slice | Array, slice | Array]) -> Array:
        rows, columns = where if isinstance(where, tuple) else (where, slice(None))
        block = np.asarray(self.stack[rows])
        return block.reshape(*block.shape[: 1 - len(self.stack.shape)], self.shape[1])[..., columns]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)


def _as_numbers(data: Any, name: str) -> Any:
    if data is None:
        raise ValueError(f"{name} must be an array of rows, not None")
    if hasattr(type(data), "nnz"):
        if data.ndim == 2 and data.dtype.kind in "fiub":
            return SparseRows.of(data)
        data = data.toarray()  # to be refused, or flattened, as an array is
    if isinstance(data, SparseRows):
        return data
    if is_dask(data):
        from fastcross.data.dask_arrays import as_numbers

        return as_numbers(data, name, lambda block: np.asarray(as_rows(block, name)))
    chunked = not is_table(data) and hasattr(data, "chunks") and not hasattr(data, "coords")
    if chunked and hasattr(data, "dtype") and data.dtype.kind in "fiub":
        return data  # HDF5, Zarr and the like, but not xarray, are read a block at a time
    array = read_array(data, name)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real")
    if array.dtype.kind == "O":
        return _objects_as_numbers(array, name)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}")
    return array


def read_array(data: Data, name: str) -> Array:
    """A plain array, in which masked numbers have become NaN."""
    if is_table(data):
        return numbers_of(data, name)
    try:
        array = values_of(data)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of one length: {error}") from error
    if np.ma.is_masked(array) and array.dtype.kind in "fiubO":
        return np.where(np.ma.getmaskarray(array), np.nan, np.ma.getdata(array))
    return np.asarray(array)


def _objects_as_numbers(array: Array, name: str) -> Array:
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError):
        array = np.where(np.vectorize(_is_na, [bool])(array), np.nan, array)
        for index, value in np.ndenumerate(np.atleast_2d(array)):
            try:
                float(np.nan if value is None else value)
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(value, Collection) else ValueError
                kind = ValueError if isinstance(value, str) else kind
                where = f"row {index[0]}, column {index[1]}"
                raise kind(f"{name} holds {value!r} at {where}: {error}") from error
        return array.astype(np.float64)


def _is_na(value: object) -> bool:
    """pandas' NA, which alone is its own answer to a comparison."""
    return not isinstance(value, bool | np.generic | np.ndarray) and (value == value) is value


def check_width(rows: Rows, name: str, width: int, source: str) -> None:
    if rows.shape[1] != width:
        raise ValueError(f"{name} has {rows.shape[1]} features, but {source} has {width}")
