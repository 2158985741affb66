"""Turning what users hold into rows and counts, or into a message that names the cause."""

import math
from collections.abc import Collection
from functools import cache
from importlib import import_module
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Rows = Any  # a 2-D array of any real dtype and layout, or a chunked array that slices like one


class NotFiniteError(ValueError):
    """A kernel met NaN, infinity or overflow. `Inputs` finds where."""


def cluster_for(*arrays: Any) -> Any:
    """`fastcross.distributed` if any of these belongs to Dask, else None.

    This is the one way up from the lower layers: a job that Dask can share out asks here first.
    """
    for array in arrays:
        if type(array) is not np.ndarray and type(array).__module__.startswith("dask."):
            return import_module("fastcross.distributed")
    return None


def as_rows(data: Any, name: str) -> Rows:
    """One row per sample, without a copy where the data allows. Stacks of images are flattened.

    Values are not looked at here: the kernels notice NaN on their way, see `Inputs`.
    """
    if type(data) is not np.ndarray or data.dtype.kind != "f":
        data = _as_numbers(data, name)
    if len(data.shape) < 2:
        raise ValueError(
            f"{name} must have one row per sample, but has shape {data.shape}. Reshape your data "
            "with .reshape(-1, 1) for one feature, or .reshape(1, -1) for one sample."
        )
    if 0 in data.shape:
        lacking = "feature(s)" if data.shape[0] else "sample(s)"
        raise ValueError(
            f"{name} has 0 {lacking} (shape={data.shape}) while a minimum of 1 is required."
        )
    if len(data.shape) == 2:
        return data
    return data.reshape(data.shape[0], -1) if hasattr(data, "reshape") else FlatStack(data)


class FlatStack:
    """A stack of images that slices like rows. Only the slice is read and flattened."""

    def __init__(self, stack: Any) -> None:
        self.stack, self.dtype = stack, stack.dtype
        self.shape = stack.shape[0], math.prod(stack.shape[1:])
        chunks = getattr(stack, "chunks", None)
        self.chunks = chunks and (chunks[0], self.shape[1])

    def __getitem__(self, where: Any) -> Array:
        rows, columns = where if isinstance(where, tuple) else (where, slice(None))
        block = np.asarray(self.stack[rows])
        return block.reshape(*block.shape[: 1 - len(self.stack.shape)], self.shape[1])[..., columns]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self[:], dtype)


def _as_numbers(data: Any, name: str) -> Any:
    if data is None:
        raise ValueError(f"{name} must be an array of rows, not None")
    if hasattr(type(data), "nnz"):
        raise TypeError(f"{name} is sparse, and dense data is required: pass {name}.toarray()")
    if cluster := cluster_for(data):
        return cluster.as_numbers(data, name)
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    elif hasattr(type(data), "columns"):
        data = _frame_values(data)
    elif hasattr(data, "chunks") and not hasattr(data, "coords") and data.dtype.kind in "fiub":
        return data  # HDF5, Zarr and the like, but not xarray, are read a block at a time
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of one length: {error}") from error
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real")
    if array.dtype.kind == "O":
        return _objects_as_numbers(array, name)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}")
    return array


def _frame_values(frame: Any) -> Any:
    """A pandas frame of nullable columns, or of numbers beside booleans, would become objects."""
    kinds = set(_listed(getattr(frame, "dtypes", ())))
    if not (kinds and all(getattr(kind, "kind", "O") in "fiub" for kind in kinds)):
        return frame
    plain = all(isinstance(kind, np.dtype) for kind in kinds)
    if plain and (len(kinds) == 1 or np.dtype(bool) not in kinds):
        return frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan)


def _listed(items: Any) -> list[Any]:
    return items.tolist() if hasattr(items, "tolist") else list(items)  # pandas iterates slowly


def _objects_as_numbers(array: Array, name: str) -> Array:
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError):
        for place, value in np.ndenumerate(np.atleast_2d(array)):
            try:
                float(np.nan if value is None else value)
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(value, Collection) else ValueError
                kind = ValueError if isinstance(value, str) else kind
                where = f"row {place[0]}, column {place[1]}"
                raise kind(f"{name} holds {value!r} at {where}: {error}") from error
        raise


def check_finite(rows: Rows, name: str, first: int = 0) -> None:
    """Messages count the rows from ``first``."""
    if cluster := cluster_for(rows):
        cluster.check_blocks(lambda start, block: check_finite(block, name, start), rows)
        return
    step = max(2**18 // rows.shape[1], 1)
    for start in range(0, rows.shape[0], step):
        block = np.asarray(rows[start : start + step])
        finite = np.isfinite(block)
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            value = "NaN" if np.isnan(block[row, column]) else "infinity"
            raise ValueError(
                f"{name} contains {value} at row {first + start + row}, column {column}: "
                "fill it in or drop the row"
            ) from None


def check_result(values: Array) -> Array:
    """The values, unless NaN or infinity in an input has come through to them."""
    if not np.isfinite(values).all():
        raise NotFiniteError
    return values


class Inputs:
    """A ``with`` block in which a `NotFiniteError` becomes a message about one of these inputs."""

    def __init__(self, first_row: int = 0, /, **inputs: Rows | None) -> None:
        self.first_row, self.inputs = first_row, inputs

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if isinstance(error, NotFiniteError):
            given = {name: rows for name, rows in self.inputs.items() if rows is not None}
            for name, rows in given.items():
                check_finite(rows, name, self.first_row)
            raise ValueError(
                f"{' or '.join(given)} has values too large to square in float64: rescale them"
            ) from None


def column_names(data: Any) -> list[Any] | None:
    """A data frame's column names, if they are all text."""
    names = _listed(data.columns) if hasattr(data, "columns") else []
    return names if names and all(issubclass(kind, str) for kind in set(map(type, names))) else None


def check_same_columns(
    names: list[Any] | None, name: str, expected: list[Any] | None, source: str
) -> None:
    if names is None or expected is None or names == expected:
        return
    if sorted(names) == sorted(expected):
        raise ValueError(f"{name} has the columns of {source} in another order: reorder them")
    strays = sorted(set(names) ^ set(expected))
    raise ValueError(f"{name} and {source} have different columns: only one has {strays[:5]}")


def check_width(rows: Rows, name: str, width: int, source: str) -> None:
    if rows.shape[1] != width:
        raise ValueError(f"{name} has {rows.shape[1]} features, but {source} has {width}")


def check_same_length(**inputs: Any) -> None:
    lengths = {name: data.shape[0] for name, data in inputs.items() if data is not None}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"the inputs must have the same number of rows, but {listed}")


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_count(value: Any, name: str, most: int | None = None, of: str = "") -> int:
    """A whole number from 1 to ``most``, which ``of`` describes."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
    if most is not None and value > most:
        raise ValueError(f"{name} is {value}, but can be at most {most}, {of}")
    return int(value)


@cache
def _memory_bytes() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def check_memory(items: int, what: str, remedy: str, itemsize: int = 8) -> None:
    """Refuse at once what could not fit in this machine's memory."""
    needed = items * itemsize
    if needed > 2**28 and needed > _memory_bytes():
        raise ValueError(
            f"{what} would take {needed / 1e9:,.1f} GB, and this machine has "
            f"{_memory_bytes() / 1e9:,.1f} GB: {remedy}"
        )
