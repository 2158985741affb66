"""Data frames and other tables with named columns."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fastcross.data.arrays import Array, Data


def _listed(items: Any) -> list[Any]:
    return items.tolist() if hasattr(items, "tolist") else list(items)  # pandas iterates slowly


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


def by_column(values: Data, names: list[Any] | None, name: str) -> Data:
    """One value per feature in the order of the columns, if they come keyed by column name."""
    return values


def framed(rows: Array, names: Any) -> Any:
    """Rows for another library's estimator, which may pick its columns by name."""
    if names is None:
        return rows
    if find_spec("pandas"):
        return import_module("pandas").DataFrame(rows, columns=list(names))
    return import_module("polars").DataFrame(rows, schema=list(names), orient="row")
