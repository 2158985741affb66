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
    n, (m, width), b = a.shape[0], b.shape, native(b)
    origin = typical_row(b) if origin is None else origin
    chunk = round_up(min(m, max(2**16 // width, 1)), DOUBLE_STRIP)
    out = np.empty((n, m), dtype)

    def fill(rows: slice) -> None:
        block, work = native(a[rows]), aligned(chunk * (width + 1) + ROW_PADDING * width)
        if not kernel("distances.pairwise_distances")(
            block, block.itemsize, len(block), b, b.itemsize, m, width, origin, squared, chunk,
            work, out[rows], out.itemsize,
        ):  # fmt: skip
            raise NotFiniteError

    run_tasks(fill, row_blocks(n, (m + 16) * (width + 32), unit=ROW_PADDING, most=most_rows(a)))
    return out
