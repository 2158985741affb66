"""Per-class quadratic scores."""

import numpy as np

from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, ROW_PADDING, aligned, most_rows, native
from fastcross.kernels.threads import row_blocks, run_tasks
from fastcross.validation import Array, NotFiniteError, Rows

_BATCH = 4 * DOUBLE_STRIP  # as in the kernel
_NO_SCORES = np.empty(0)


class QuadraticForms:
    """The scores ``offsets[c] - |factors[c] @ (row - means[c])|² / 2``, for lower triangular factors."""

    def __init__(self, means: Array, factors: Array, offsets: Array) -> None:
        classes, width = means.shape
        self.means = np.ascontiguousarray(means, np.float64)
        self.offsets = np.ascontiguousarray(offsets, np.float64)
        self._padded = np.zeros((classes, width + -width % ROW_PADDING, width))
        self._padded[:, -width % ROW_PADDING :] = factors

    def best(self, rows: Rows) -> Array:
        """The class of each row's highest score, the first on a tie."""
        return self._run(rows, _NO_SCORES, 0)

    def scores(self, rows: Rows) -> Array:
        """The scores, (rows, classes), in Fortran order."""
        scores = np.empty((len(self.means), rows.shape[0]))
        self._run(rows, scores.reshape(-1), rows.shape[0])
        return scores.T

    def _run(self, rows: Rows, scores: Array, stride: int) -> Array:
        n, (classes, width) = rows.shape[0], self.means.shape
        if rows.shape[1] != width:
            raise ValueError(f"the forms take {width} features, not {rows.shape[1]}")
        best = np.empty(n, np.int64)

        def fill(part: slice) -> None:
            block = native(rows[part])
            if not kernel("quadratic.quadratic_scores")(
                block, block.itemsize, len(block), width, self.means, self._padded, self.offsets,
                classes, aligned((_BATCH + DOUBLE_STRIP) * width), scores[part.start :], stride,
                best[part],
            ):  # fmt: skip
                raise NotFiniteError

        run_tasks(
            fill, row_blocks(n, classes * (width + 8) ** 2, unit=_BATCH, most=most_rows(rows))
        )
        return best
