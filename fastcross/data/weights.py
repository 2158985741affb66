"""Weights of rows."""

import numbers
from typing import Any

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.pairing import check_same_length
from fastcross.data.rows import read_array
from fastcross.data.sources import computed


def read_weights(sample_weight: Data, **rows: Rows) -> Array | None:
    """The checked ``sample_weight`` of these rows. None stands for all 1."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(next(iter(rows.values())).shape[0], sample_weight)
    weights = as_weights(sample_weight, "sample_weight")
    check_same_length(**rows, sample_weight=weights)
    return None if (weights == 1).all() else weights.copy()


def join_weights(*parts: tuple[Array | None, int]) -> Array | None:
    """End to end, from each part's weights and its number of rows."""
    if all(weights is None for weights, _ in parts):
        return None
    return np.concatenate([np.ones(count) if w is None else w for w, count in parts])


def weights_at(weights: Array | None, rows: Array | slice) -> Array | None:
    return None if weights is None else weights[rows]


def freedom_of(masses: Any, counts: Any) -> Any:
    """The degrees of freedom of rows about their mean: their mass, less 1 or less their mean weight.

    It is whichever is smaller, so that weights which sum to 1 serve as well as frequencies.
    """
    return masses - np.minimum(masses / np.maximum(counts, 1), 1)


def as_weights(weights: Data, name: str) -> Array:
    """One float64 for each row. None is negative, and their sum is positive and finite."""
    given = read_array(computed(weights), name)
    if given.ndim != 1 or given.dtype.kind not in "fiub":
        raise ValueError(
            f"{name} must hold one number per row, not {given.dtype} of shape {given.shape}"
        )
    values = np.require(given, np.float64, ("C", "A"))
    with np.errstate(all="ignore"):
        if values.min(initial=0) >= 0 and 0 < values.sum() < np.inf:
            return values
    for row in np.flatnonzero(~np.isfinite(values) | (values < 0))[:1]:
        raise ValueError(f"{name} must be finite and not negative, but row {row} has {values[row]}")
    if values.any():
        raise ValueError(f"the sum of {name} is too large for float64: rescale them")
    raise ValueError(f"{name} must not all be zero: give at least one row a positive weight")
