"""The matrix of Euclidean distances between two sets of rows."""

from typing import Any

import numpy as np

from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import (
    DOUBLE_STRIP,
    ROW_PADDING,
    aligned,
    most_rows,
    native,
    round_up,
    typical_row,
)
from fastcross.kernels.threads import row_blocks, run_tasks
from fastcross.validation import Array, NotFiniteError, Rows


def distance_matrix(
    a: Rows, b: Rows, *, squared: bool, dtype: Any = np.float64, origin: Array | None = None
) -> Array:
    """Distances by the expansion about ``origin``, and by direct differences where that cancels."""
    n, (m, width) = a.shape[0], b.shape
    origin = typical_row(b) if origin is None else origin
    out = np.empty((n, m), dtype)

    def fill(rows: slice, columns: slice) -> None:
        left, right = native(a[rows]), native(b[columns])
        chunk = round_up(min(len(right), max(2**16 // width, 64)), DOUBLE_STRIP)
        if not kernel("distances.pairwise_distances")(
            left, left.itemsize, len(left), right, right.itemsize, len(right), width, origin,
            squared, chunk, aligned(chunk * (width + 1) + ROW_PADDING * width),
            out.reshape(-1)[rows.start * m + columns.start :], out.itemsize, m,
        ):  # fmt: skip
            raise NotFiniteError

    # Each task packs the rows of b that it meets, so with few rows in a it is b that is shared out.
    if n <= 512 and n < m:
        a = native(a)
        blocks = row_blocks(m, (n + 16) * (width + 32), unit=DOUBLE_STRIP, most=most_rows(b))
        run_tasks(lambda columns: fill(slice(0, n), columns), blocks)
    else:
        b = native(b)
        blocks = row_blocks(n, (m + 16) * (width + 32), unit=ROW_PADDING, most=most_rows(a))
        run_tasks(lambda rows: fill(rows, slice(0, m)), blocks)
    return out
