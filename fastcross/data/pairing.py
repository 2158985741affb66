"""Pairing the rows of several inputs: by id where they have an index, else by position."""

from typing import Any

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.sources import is_dask
from fastcross.data.tables import Index, has_index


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
    indexes = _indexes(inputs)
    with_ids = {name: index for name, index in indexes.items() if not _is_plain(index)}
    if not with_ids:
        return list(inputs.values())
    first = next(name for name, data in inputs.items() if data is not None)
    anchor, wanted = next(iter(with_ids.items()))
    for name, index in indexes.items():
        if index.equals(wanted):
            continue
        if name not in with_ids:
            _check_no_shuffle(name, index, with_ids)
            if len(index) == len(wanted) and not is_dask(inputs[name]):
                inputs[name] = inputs[name].set_axis(wanted)
            continue
        order = _order(name, index, anchor, wanted)
        cause = f"{name} has the {len(index):,} ids of {anchor} in another order"
        if anchor != first:
            raise _ambiguous(f"{cause}, and {first} has no ids to say which it has", name, anchor)
        if is_dask(inputs[name]):
            raise ValueError(
                f"{cause}, and a Dask frame is not reordered: join them into one, or compute() them"
            )
        inputs[name] = inputs[name].take(order)
    return list(inputs.values())


def _indexes(inputs: dict[str, Any]) -> dict[str, Index]:
    """The indexes that could disagree."""
    indexes = {name: data.index for name, data in inputs.items() if has_index(data)}
    if len(indexes) < 2:
        return {}
    if any(map(is_dask, indexes.values())):
        from fastcross.data.dask_arrays import indexes_to_compare

        return indexes_to_compare(indexes)
    first, *others = indexes.values()
    return {} if all(map(first.equals, others)) else indexes


def _is_plain(index: Index) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _check_no_shuffle(name: str, plain: Index, others: dict[str, Index]) -> None:
    """Beside a shuffle of itself, a plain index may be ids, or may have been reset."""
    for other, index in others.items():
        if len(index) == len(plain) and plain.isin(index).all():
            raise _ambiguous(
                f"{name} has the plain index 0…{len(plain) - 1}, and {other} a shuffle of it, with "
                f"{np.count_nonzero(index != plain):,} of {len(plain):,} rows moved",
                name, other,
            )  # fmt: skip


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
