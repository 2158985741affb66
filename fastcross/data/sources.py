"""Row sources: running a function over rows, wherever they lie."""

from typing import Any

from fastcross.data.arrays import Data, Rows
from fastcross.data.row_source import RowSource

__all__ = ["RowSource", "computed", "is_dask", "source_of"]


def is_dask(data: Data) -> bool:
    """An xarray may wrap a Dask array, but is read as any other."""
    return hasattr(type(data), "__dask_keys__") and not hasattr(type(data), "coords")


def computed(data: Any) -> Any:
    """What a Dask collection stands for, with its masks and its index. Anything else as it is."""
    return data.compute() if is_dask(data) else data


def source_of(*arrays: Rows | None) -> RowSource:
    if any(map(is_dask, arrays)):
        from fastcross.data.dask_source import DaskSource

        return DaskSource(*arrays)
    return RowSource(*arrays)
