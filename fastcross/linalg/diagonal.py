"""Diagonal matrices. On its principal axes a wide view has one for its scatter, of rows × rows."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from fastcross.data.arrays import Array
from fastcross.runtime.records import Record


class Diagonal(NDArrayOperatorsMixin, Record):
    """Products and multiples need only its ``values``. Anything else reads it as a dense array."""

    ndim = 2

    def __init__(self, values: Array) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self)

    @property
    def T(self) -> "Diagonal":
        return self

    def diagonal(self) -> Array:
        return self.values

    def trace(self) -> float:
        return float(self.values.sum())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(np.diag(self.values), dtype)

    def __getitem__(self, where: Any) -> Any:
        return np.asarray(self)[where]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and len(inputs) == 2 and not options:
            left, right = inputs
            other = right if left is self else left
            if ufunc is np.matmul:
                if isinstance(other, Diagonal):
                    return Diagonal(self.values * other.values)
                by_row = left is self and np.ndim(other) > 1
                return np.asarray(other) * (self.values[:, None] if by_row else self.values)
            if ufunc in (np.multiply, np.divide) and left is self and np.isscalar(right):
                return Diagonal(ufunc(self.values, right))
        dense = (np.asarray(item) if isinstance(item, Diagonal) else item for item in inputs)
        return getattr(ufunc, method)(*dense, **options)
