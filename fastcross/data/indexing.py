"""Taking rows of data as users hold it, for estimators and splitters that read it themselves."""

from typing import Any

from fastcross.data.arrays import Data
from fastcross.data.rows import as_rows
from fastcross.data.sources import is_dask


def sized(data: Data, name: str) -> Any:
    """The data with a known length, which Dask's frames and filtered arrays lack."""
    return as_rows(data, name) if is_dask(data) else data


def without_ids(data: Any) -> Any:
    """The data with a plain index, so that it pairs by position."""
    return data.reset_index(drop=True) if hasattr(data, "reset_index") else data
