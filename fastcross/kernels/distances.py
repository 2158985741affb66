"""The matrix of Euclidean distances between two sets of rows."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import NotFiniteError, check_result
from fastcross.data.sparse import SparseRows, as_array
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import (
    DOUBLE_STRIP,
    ROW_PADDING,
    aligned,
    most_rows,
    native,
    typical_row,
)
from fastcross.runtime import thresholds
from fastcross.runtime.threads import round_up, row_blocks, run_tasks


def distance_matrix(
    a: Rows, b: Rows, *, squared: bool, dtype: DTypeLike = np.float64, origin: Array | None = None
) -> Array:
    """Distances by the expansion about ``origin``, and by direct differences where that cancels."""
    width, origin = b.shape[1], typical_row(b) if origin is None else origin
    if not a.shape[1] == len(origin) == width:
        raise ValueError(f"rows of {a.shape[1]} features cannot be compared with rows of {width}")
    if isinstance(b, SparseRows) and squared:  # the expansion alone, whose root would be rough
        with np.errstate(all="ignore"):
            a, b = as_array(a) - origin, b - origin
            squares = np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * (a @ b.T)
        return np.maximum(check_result(squares), 0).astype(dtype, copy=False)

    def fill(left: Array, right: Array, out: Array, stride: int) -> int:
        chunk = round_up(min(len(right), max(2**16 // width, 64)), DOUBLE_STRIP)
        return kernel("distances.pairwise_distances")(
            left, left.itemsize, len(left), right, right.itemsize, len(right), width, origin,
            squared, chunk, aligned(chunk * (width + 1) + ROW_PADDING * width),
            out, out.itemsize, stride,
        )  # fmt: skip

    return _in_blocks(fill, a, b, dtype)


def quickest_matrix(a: Rows, b: Rows, *, squared: bool, dtype: DTypeLike) -> Array:
    """`distance_matrix`, or direct differences where they are quicker. The last bits may differ."""
    width = b.shape[1]
    if min(a.shape[0], b.shape[0]) > thresholds.FEW_ROWS:
        return distance_matrix(a, b, squared=squared, dtype=dtype)

    def fill(left: Array, right: Array, out: Array, stride: int) -> int:
        return kernel("distances.direct_distances")(
            left, left.itemsize, len(left), right, right.itemsize, len(right), width, squared,
            out, out.itemsize, stride,
        )  # fmt: skip

    return _in_blocks(fill, a, b, dtype)


def _in_blocks(
    fill: Callable[[Array, Array, Array, int], int], a: Rows, b: Rows, dtype: DTypeLike
) -> Array:
    """``fill(left, right, out, stride)`` writes one block, and says whether all was finite."""
    n, (m, width) = a.shape[0], b.shape
    out = np.empty((n, m), dtype)

    def task(rows: slice, columns: slice) -> None:
        corner = out.reshape(-1)[rows.start * m + columns.start :]
        if not fill(native(a[rows]), native(b[columns]), corner, m):
            raise NotFiniteError

    # Each task packs the rows of b that it meets, so with few rows in a it is b that is shared out.
    if n <= 512 and n < m:
        a = native(a)
        blocks = row_blocks(m, (n + 16) * (width + 32), unit=DOUBLE_STRIP, most=most_rows(b))
        run_tasks(lambda columns: task(slice(0, n), columns), blocks)
    else:
        b = native(b)
        blocks = row_blocks(n, (m + 16) * (width + 32), unit=ROW_PADDING, most=most_rows(a))
        run_tasks(lambda rows: task(rows, slice(0, m)), blocks)
    return out
