"""Data frames, series and other tables, read through narwhals.

It takes 60 ms to import, so that waits for the first input that is not an array or a list.
"""

from collections.abc import Hashable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Literal, TypeGuard

import numpy as np

from fastcross.data.arrays import Array, Data
from fastcross.data.sparse import SparseRows

Names = list[Hashable] | None
Index = Any  # the index of a frame like pandas'
_LIBRARIES: tuple[Literal["pandas", "polars", "pyarrow"], ...] = ("pandas", "polars", "pyarrow")


def is_table(data: Data) -> bool:
    return hasattr(type(data), "columns")


def has_index(data: Data) -> bool:
    """Whether it is a frame or a Series of pandas, or of a library that follows it, as Dask does."""
    return hasattr(type(data), "loc") and hasattr(type(data), "index")


def values_of(data: Data) -> Array:
    """The values of anything that NumPy can read. Masks are kept, and nulls stay missing."""
    if isinstance(data, np.ndarray):
        return data if np.ma.isMaskedArray(data) else np.asarray(data)
    if isinstance(data, list | tuple):
        masked = any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, data)))
        return np.ma.stack(data) if masked else np.asarray(data)
    import narwhals as nw

    if nw.dependencies.is_pyarrow_table(data) and data.num_columns:
        return np.column_stack([values_of(column) for column in data.columns])
    if nw.dependencies.is_pyarrow_chunked_array(data) and data.null_count:
        data = data.combine_chunks()  # in chunks, a null category turns into a real one
    return np.asarray(data)


def numbers_of(table: Any, name: str) -> Array:
    """A table's values, as numbers if all its columns are."""
    if not hasattr(table, "__array__"):
        raise ValueError(f"{name} is a {type(table).__name__} with no rows at hand: collect it")
    if not has_index(table):
        return values_of(table)
    # Nullable columns, or numbers beside booleans, become objects, or take narwhals 12 times as long.
    floats = _needs_floats(table)
    return np.asarray(table.to_numpy(np.float64, na_value=np.nan) if floats else table.to_numpy())


def _needs_floats(frame: Any) -> bool:
    """Whether the columns of a frame like pandas' are numbers that have no NumPy dtype in common."""
    kinds = set(frame.dtypes.tolist())
    plain = all(isinstance(kind, np.dtype) for kind in kinds)
    numeric = all(kind.kind in "fiub" for kind in kinds)
    return numeric and (not plain or (len(kinds) > 1 and np.dtype(bool) in kinds))


def column_names(data: Any) -> Names:
    """A table's column names. Those that are neither text nor numbers are given as text."""
    if not is_table(data):
        return None
    if has_index(data):
        return _plain(data.columns.tolist())  # narwhals takes 5 ms to wrap 5,000 such columns
    import narwhals as nw

    if hasattr(data, "__arrow_c_array__"):  # a record batch
        return list(nw.from_arrow(data, backend="pyarrow").columns)
    return _plain(nw.from_native(data, pass_through=True).columns)


def _plain(names: Sequence[Hashable]) -> list[Hashable]:
    if set(map(type, names)) in ({str}, {int}):
        return list(names)
    names = [name.item() if isinstance(name, np.generic) else name for name in names]
    return [n if isinstance(n, int | float) and n == n else str(n) for n in names]


def are_text(names: Names) -> TypeGuard[list[str]]:
    """Whether scikit-learn would take these for feature names."""
    return bool(names) and all(issubclass(kind, str) for kind in set(map(type, names or ())))


def _are_positions(names: list[Hashable]) -> bool:
    """0, 1, 2 and so on are what a frame has when it was given no names."""
    return names == list(range(len(names)))


def check_column_order(names: Names, name: str, expected: Names, source: str) -> None:
    if names and expected and names != expected and set(names) == set(expected):
        raise ValueError(f"{name} has the columns of {source} in another order: reorder them")


def check_same_columns(names: Names, name: str, expected: Names, source: str) -> None:
    if names is None or expected is None or names == expected:
        return
    check_column_order(names, name, expected, source)
    if not (_are_positions(names) or _are_positions(expected)):
        strays = sorted(set(names) ^ set(expected), key=str)
        raise ValueError(f"{name} and {source} have different columns: only one has {strays[:5]}")


def keys_of(values: Any) -> Names:
    """The keys of a mapping or the index of a Series, in the form of column names."""
    keyed = hasattr(values, "keys") and not is_table(values)
    return _plain(list(values.keys())) if keyed else None


def by_column(values: Any, names: Names, name: str) -> Any:
    """One value per feature in the order of the columns, if they come keyed by column name."""
    keys = keys_of(values)
    if keys is None:
        return values
    given = [value for _, value in values.items()]
    names = list(range(len(keys))) if names is None else names
    by_key = dict(zip(keys, given, strict=True))
    if len(by_key) == len(keys) and by_key.keys() == set(names):
        return np.array([by_key[column] for column in names])
    if not isinstance(values, Mapping) and (_are_positions(keys) or _are_positions(names)):
        return np.array(given)
    strays = sorted(set(keys) ^ set(names), key=str)
    cause = f"only one of them has {strays[:5]}" if strays else "some are repeated"
    raise ValueError(f"the keys of {name} must be the names of the columns, but {cause}")


def framed(rows: Array, names: Sequence[Hashable] | Array | None) -> Any:
    """Rows for another library's estimator, which may pick its columns by name."""
    names = None if names is None else list(names)
    rows = np.asarray(rows) if isinstance(rows, SparseRows) else rows
    if not are_text(names):
        return rows
    import narwhals as nw

    backend = next(filter(find_spec, _LIBRARIES), _LIBRARIES[0])
    return nw.from_numpy(rows, names, backend=backend).to_native()
