"""Weights of rows."""

import numpy as np

from fastcross.data.arrays import Array, Data
from fastcross.data.rows import read_array
from fastcross.data.sources import computed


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
