"""Checking the numbers that a regression predicts."""

import math

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.finite import check_finite
from fastcross.data.pairing import check_same_length
from fastcross.data.rows import as_rows, read_array
from fastcross.data.schema import Schema
from fastcross.data.sources import computed
from fastcross.data.tables import column_names


def as_targets(y: Data, name: str = "y", **rows: Rows) -> Array:
    """(rows, targets) in float64, one row for each of ``rows``."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    array = read_array(computed(y), name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be (rows,) or (rows, targets), but has shape {array.shape}")
    targets = np.array(as_rows(array[:, None] if array.ndim == 1 else array, name), np.float64)
    check_finite(targets, name)
    check_same_length(**rows, **{name: targets})
    return targets


def is_flat(y: Data) -> bool:
    """Whether it has one number per row, and no axis for targets."""
    return read_array(computed(y), "y").ndim == 1


def target_schema(y: Data) -> Schema:
    return Schema(math.prod(read_array(computed(y), "y").shape[1:]), column_names(y))


def check_same_targets(given: Schema, name: str, expected: Schema, source: str) -> None:
    if given.width != expected.width:
        raise ValueError(f"{name} has {given.width} targets, but {source} has {expected.width}")
    expected.check_same(given, name, source)
