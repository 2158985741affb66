"""Dask's collections as rows and labels."""

import math
from collections.abc import Callable
from hashlib import sha256
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.dask_blocks import in_blocks, readable


def sized(data: Any, name: str) -> Any:
    """An array whose chunk sizes are known. Finding them takes a pass, and leaves ``data`` as it is."""
    array = data.to_dask_array() if hasattr(data, "to_dask_array") else data
    if not isinstance(array, da.Array):
        raise ValueError(f"{name} must be a Dask array or frame, not a {type(data).__name__}")
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else readable(array)


def as_numbers(data: Any, name: str, convert: Callable[[Any], Array]) -> Any:
    """A Dask array of real numbers in NumPy chunks. ``convert`` makes such rows of any block."""
    array = sized(data, name)
    if array.ndim < 2 or not array.size:
        return array  # for `as_rows` to refuse
    if array.dtype.kind in "fiub" and type(array._meta) is np.ndarray and array.ndim == 2:
        return array
    (array,) = in_blocks(array)
    dtype = convert(np.zeros_like(array._meta, shape=(1, 1))).dtype
    rows = array.map_blocks(
        lambda block: np.asarray(convert(block), dtype),
        chunks=(array.chunks[0], (math.prod(array.shape[1:]),)),
        drop_axis=list(range(2, array.ndim)), meta=np.empty((0, 0), dtype),
    )  # fmt: skip
    return readable(rows)


def indexes_to_compare(frames: dict[str, Any]) -> dict[str, Any]:
    """The frames' indexes; none if all lie on the workers, and agree partition by partition."""
    indexes = {name: frame.index for name, frame in frames.items()}
    if all(map(dask.is_dask_collection, indexes.values())):
        digests = dask.compute(
            *(list(map(dask.delayed(_digest), index.to_delayed())) for index in indexes.values())
        )
        if all(digest == digests[0] for digest in digests):
            return {}
    return dask.compute(indexes)[0]


def _digest(index: Any) -> str:
    from pandas.util import hash_pandas_object

    return sha256(hash_pandas_object(index).to_numpy()).hexdigest()
