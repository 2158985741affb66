"""The range and the mean of each feature, from one pass over the rows."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.sources import source_of
from fastcross.kernels.columns import partial_extents

LAST_BITS = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Extent:
    """Each feature's range, and its sum above its least value. ``a + b`` describes the rows of both."""

    count: int
    low: Array
    high: Array
    excess: Array

    @classmethod
    def of(cls, rows: Rows) -> "Extent":
        return source_of(rows).summed(
            lambda block: reduce(add, (cls(*part) for part in partial_extents(block)))
        )

    def __add__(self, other: "Extent") -> "Extent":
        low = np.minimum(self.low, other.low)
        with np.errstate(over="ignore"):
            a, b = (part.excess + part.count * (part.low - low) for part in (self, other))
            excess = check_result(a + b)
        return Extent(self.count + other.count, low, np.maximum(self.high, other.high), excess)

    @cached_property
    def varies(self) -> Array:
        """Which features differ between rows by more than their last bits, or than underflow."""
        return self.high - self.low > np.maximum(LAST_BITS * np.abs(self.high), 1e-290)
