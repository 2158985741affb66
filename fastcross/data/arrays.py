"""The types of input, before and after it is read."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Data: TypeAlias = object  # as a user holds it: an array, a list, a table, a stack of images


class Rows(Protocol):
    """A 2-D array of any real dtype and layout, or a chunked array that slices like one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, where: Any, /) -> Any: ...

    def __array__(self) -> Array: ...
