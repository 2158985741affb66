"""Pairing the rows of several inputs: by id where they have an index, else by position."""

from typing import Any

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.sources import is_dask

Index = Any  # pandas' Index, or its like in another library


def check_same_length(**inputs: Rows | None) -> None:
    lengths = {name: data.shape[0] for name, data in inputs.items() if data is not None}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise ValueError(f"the inputs must have the same number of rows, but {listed}")


def aligned(**inputs: Any) -> list[Any]:
    """The inputs with their rows in the order of the first, by their indexes. None stays None.

    An input without an index, or with a plain 0…n−1 beside other ids, is taken to be in that order
    already. The frames come back with one index, so that slices of them still pair.
    """
    indexed = {name: data for name, data in inputs.items() if _has_index(data)}
    if len(indexed) < 2:
        return list(inputs.values())
    indexes = _indexes(indexed)
    first = next(name for name, data in inputs.items() if data is not None)
    with_ids = [name for name, index in indexes.items() if not _is_plain(index)]
    if not with_ids:
        return list(inputs.values())
    anchor = with_ids[0]
    for name, index in indexes.items():
        data, wanted = inputs[name], indexes[anchor]
        if index.equals(wanted):
            continue
        if name in with_ids:
            order = _order(name, index, anchor, wanted)
            if anchor != first:
                raise _ambiguous(
                    f"{name} has the {len(index):,} ids of {anchor} in another order, and {first} "
                    "has no ids to say which is its own",
                    name, anchor,
                )  # fmt: skip
            if is_dask(data):
                raise ValueError(
                    f"{name} has the {len(index):,} ids of {anchor} in another order, and a Dask "
                    "frame is not reordered: sort both by their index, or compute() them"
                )
            inputs[name] = data.take(order)
            continue
        for other in with_ids:
            if len(indexes[other]) == len(index) and index.isin(indexes[other]).all():
                moved = np.count_nonzero(indexes[other] != index)
                raise _ambiguous(
                    f"{name} has the plain index 0…{len(index) - 1}, and {other} a shuffle of it, "
                    f"with {moved:,} of {len(index):,} rows moved",
                    name, other,
                )  # fmt: skip
        if len(index) == len(wanted) and not is_dask(data):
            inputs[name] = data.set_axis(wanted)
    return list(inputs.values())


def _has_index(data: Data) -> bool:
    return hasattr(type(data), "loc") and hasattr(type(data), "index")


def _indexes(frames: dict[str, Any]) -> dict[str, Index]:
    if not any(map(is_dask, frames.values())):
        return {name: frame.index for name, frame in frames.items()}
    from fastcross.data.dask_arrays import indexes_to_compare

    return indexes_to_compare(frames)


def _is_plain(index: Index) -> bool:
    numbers = getattr(index.dtype, "kind", "") in ("i", "u")
    return numbers and np.array_equal(index, np.arange(len(index)))


def _order(name: str, index: Index, anchor: str, wanted: Index) -> Array:
    """Where each id that is ``wanted`` stands in ``index``."""
    if index.is_unique and wanted.is_unique and len(index) == len(wanted):
        order = index.get_indexer(wanted)
        if order.min() >= 0:
            return order
    own, others = set(index), set(wanted)
    if own != others:
        raise _ambiguous(
            f"{len(own - others):,} ids are only in the index of {name}, {len(others - own):,} only "
            f"in that of {anchor}, and {len(own & others):,} in both",
            name, anchor, f"{anchor}, {name} = {anchor}.align({name}, join='inner', axis=0)",
        )  # fmt: skip
    raise _ambiguous(
        f"{name} has the ids of {anchor} in another order, and some are repeated: {len(own):,} ids "
        f"stand for {len(index):,} rows of {name} and {len(wanted):,} of {anchor}",
        name, anchor, "make the ids unique",
    )  # fmt: skip


def _ambiguous(cause: str, name: str, anchor: str, by_id: str = "") -> ValueError:
    by_id = by_id or f"{name} = {name}.loc[{anchor}.index]"
    return ValueError(
        f"cannot tell how to pair the rows: {cause}. To pair them by id: {by_id}. "
        f"To pair them by position: {name} = {name}.set_axis({anchor}.index)"
    )
