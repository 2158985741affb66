"""Identities, kept exact whatever their type."""

import numbers

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.labels import as_labels, join_labels
from fastcross.data.pairing import check_same_length


def as_ids(ids: Data, name: str, **rows: Rows) -> Array:
    """One identity or class for each of ``rows``."""
    labels = as_labels(ids, name)
    check_same_length(**rows, **{name: labels})
    if labels.dtype.kind == "f" and isinstance(ids, list | tuple):
        exact = np.array(ids, object).ravel()  # NumPy rounds whole numbers of 64 bits
        return exact if all(isinstance(one, numbers.Integral) for one in exact) else labels
    return labels


def in_one_type(first: Array, second: Array) -> tuple[Array, Array]:
    """Two sets of ids in types that NumPy can join and compare without changing any."""
    kinds = {first.dtype.kind, second.dtype.kind}
    if len(kinds) > 1 and kinds & set("SMm"):
        raise ValueError(f"the ids are of different kinds: {first[0]!r} and {second[0]!r}")
    if join_labels(first[:1], second[:1]).dtype.kind == "f" and len(kinds) > 1:
        return first.astype(object), second.astype(object)
    return first, second


def or_nobody(ids: Array, rejected: Array, nobody: object) -> Array:
    """The ids keep their type if ``nobody`` is of its kind; otherwise they become objects."""
    stand_in = np.asarray(nobody)
    if stand_in.ndim or stand_in.dtype.kind != ids.dtype.kind:
        ids, stand_in = ids.astype(object), np.empty((), object)
        stand_in[()] = nobody
    return np.where(rejected, stand_in, ids)
