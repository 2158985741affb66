"""Dask's collections as rows and labels."""

import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.dask_blocks import cells, in_blocks, joined
from fastcross.data.rows import as_rows


def _sized(data: Any, name: str) -> Any:
    """An array whose chunk sizes are known. Finding them takes a pass, and leaves ``data`` as it is."""
    array = data.to_dask_array() if hasattr(data, "to_dask_array") else data
    if not isinstance(array, da.Array):
        raise ValueError(f"{name} must be a Dask array or frame, not a {type(data).__name__}")
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def as_numbers(data: Any, name: str) -> Any:
    """A Dask array of real numbers in NumPy chunks, with stacks of images flattened."""
    array = _sized(data, name)
    if array.ndim < 2 or not array.size:
        return array  # for `as_rows` to refuse
    if array.dtype.kind in "fiub" and type(array._meta) is np.ndarray and array.ndim == 2:
        return array
    (array,) = in_blocks(array)
    width = math.prod(array.shape[1:])
    dtype = as_rows(np.zeros_like(array._meta, shape=(1, 1)), name).dtype
    return array.map_blocks(
        _plain_rows, name, dtype, chunks=(array.chunks[0], (width,)),
        drop_axis=list(range(2, array.ndim)), meta=np.empty((0, 0), dtype),
    )  # fmt: skip


def _plain_rows(block: Any, name: str, dtype: Any) -> Array:
    return np.asarray(as_rows(block, name), dtype)


def lazy_labels(labels: Any, name: str, check: Callable[[Any, str, int], Array]) -> Any:
    """Labels that pass through ``check(block, name, first_row)`` whenever they are read."""
    labels = _sized(labels, name)
    if labels.shape[1:] not in ((), (1,)) or not labels.ndim:
        raise ValueError(f"{name} should be a 1d array of labels, but has shape {labels.shape}")
    if not labels.size:
        return np.empty(0, labels.dtype)
    (labels,) = in_blocks(labels.ravel())
    checked = cells(lambda first_row, block: check(block, name, first_row), [labels])
    return joined(checked, labels.chunks[0], np.empty(0, labels.dtype))


def without_rows(places: Array, *arrays: Any) -> list[Any]:
    """The arrays less some rows, which each block drops for itself. None stays None."""
    places = np.unique(places)

    def drop(first_row: int, block: Array) -> Array:
        start, stop = np.searchsorted(places, (first_row, first_row + len(block)))
        return np.delete(block, places[start:stop] - first_row, axis=0)

    def shortened(array: Any) -> Any:
        edges = np.cumsum((0, *array.chunks[0]))
        heights = np.diff(edges - np.searchsorted(places, edges)).tolist()
        like = np.empty((0, *array.shape[1:]), array.dtype)
        return joined(cells(drop, [array]), tuple(heights), like)

    return [None if array is None else shortened(array) for array in in_blocks(*arrays)]
