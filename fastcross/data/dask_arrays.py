"""Dask's arrays and frames as rows, labels and indexes."""

import math
from collections.abc import Callable
from hashlib import sha256
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

from fastcross.data.arrays import Array, Data
from fastcross.data.dask_blocks import in_blocks, readable
from fastcross.data.tables import Index, numbers_of, values_of


def sized_array(data: Any, name: str) -> da.Array:
    """An array whose chunk sizes are known. Finding them takes a pass, and leaves ``data`` as it is."""
    if hasattr(data, "to_dask_array"):
        if dask.config.get("array.query-planning", None):
            raise ValueError(
                f"under array.query-planning, Dask cannot make {name} an array: compute() it"
            )
        data = (
            data.map_partitions(numbers_of, name)
            if data.ndim == 2
            else data.map_partitions(values_of)
        )
    if not isinstance(data, da.Array):
        raise ValueError(f"{name} must be a Dask array or frame, not a {type(data).__name__}")
    return data.copy().compute_chunk_sizes() if math.isnan(data.size) else readable(data)


def as_numbers(data: Data, name: str, convert: Callable[[Data], Array]) -> da.Array:
    """A Dask array of real numbers in NumPy chunks. ``convert`` makes such rows of any block."""
    array = sized_array(data, name)
    if array.ndim < 2 or not array.size:
        return array  # for `as_rows` to refuse
    empty = meta_from_array(array)
    if array.dtype.kind in "fiub" and type(empty) is np.ndarray and array.ndim == 2:
        return array
    (array,) = in_blocks(array)
    assert array is not None
    example = np.zeros_like(empty, shape=(1, 1))
    dtype = convert(np.ma.masked_equal(example, 0) if np.ma.isMA(empty) else example).dtype
    rows = array.map_blocks(
        lambda block: np.asarray(convert(block), dtype),
        chunks=(array.chunks[0], (math.prod(array.shape[1:]),)),
        drop_axis=list(range(2, array.ndim)), meta=np.empty((0, 0), dtype),
    )  # fmt: skip
    return readable(rows)


def indexes_to_compare(indexes: dict[str, Index]) -> dict[str, Index]:
    """The indexes, computed; none if all lie on the workers, and agree partition by partition."""
    if all(map(dask.is_dask_collection, indexes.values())):
        digests = dask.compute(
            *(list(map(dask.delayed(_digest), index.to_delayed())) for index in indexes.values())
        )
        if all(digest == digests[0] for digest in digests):
            return {}
    return dask.compute(indexes)[0]


def _digest(index: Index) -> str:
    from pandas.util import hash_pandas_object

    return sha256(hash_pandas_object(index).to_numpy()).hexdigest()
