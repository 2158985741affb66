"""The former interface to Dask, for the callers that have yet to take a row source."""

from typing import Any

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.dask_blocks import cells, in_blocks, joined
from fastcross.data.dask_source import DaskSource
from fastcross.distributed.held_out import held_out_blocks

__all__ = ["held_out_blocks"]


def summed(function: Any, *arrays: Any) -> Any:
    return DaskSource(*arrays).summed(function)


def mapped(function: Any, rows: Any) -> Any:
    return DaskSource(rows).mapped(function)


def kept(function: Any, rows: Any) -> Any:
    return DaskSource(rows).kept(lambda _, block: function(block))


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
