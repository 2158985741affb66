"""Row sources: running a function over rows, wherever they lie.

The function is written for all the rows. Dask's source applies it to each block on the workers.
"""

from collections.abc import Callable
from importlib import import_module
from operator import add
from typing import Any, TypeVar

import numpy as np

from fastcross.data.arrays import Array, Rows

Result = TypeVar("Result")


def cluster_for(*arrays: Any) -> Any:
    """`fastcross.distributed` if any of these belongs to Dask, else None."""
    for array in arrays:
        if type(array) is not np.ndarray and type(array).__module__.startswith("dask."):
            return import_module("fastcross.distributed")
    return None


class RowSource:
    """Arrays of one length, of rows or of labels, in this process. None stays None."""

    def __init__(self, *arrays: Rows | None) -> None:
        self.arrays = arrays

    def reduced(
        self, function: Callable[..., Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """``function(*blocks)`` of every block, combined in order."""
        return function(*self.arrays)

    def summed(self, function: Callable[..., Result]) -> Result:
        return self.reduced(function, add)

    def mapped(
        self, function: Callable[..., Result], like: Callable[[], Result] | None = None
    ) -> Result:
        """``function(first_row, *blocks)`` of every block, joined; it may be computed later.

        The function gives an array with a row for each row, or a tuple of such arrays. ``like()``
        gives a result of the same dtypes and widths.
        """
        return function(0, *self.arrays)

    def kept(
        self, function: Callable[..., Result], like: Callable[[], Result] | None = None
    ) -> Result:
        """`mapped`, computed now and left where the rows lie."""
        return self.mapped(function, like)

    def in_memory(self) -> list[Any]:
        """The arrays, in a form that this process can index freely."""
        return list(self.arrays)

    def without(self, indices: Array, function: Callable[..., Result]) -> Result:
        """`summed` of the rows that are not among ``indices``, read a block at a time."""
        raise NotImplementedError


def source_of(*arrays: Rows | None) -> RowSource:
    return RowSource(*arrays)
