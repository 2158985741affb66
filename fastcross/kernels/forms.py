"""What the linear and the quadratic class scores share: their blocks and their outputs."""

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import NotFiniteError
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import (
    DOUBLE_STRIP,
    aligned,
    check_stored,
    column_step,
    either_order,
    most_rows,
)
from fastcross.runtime.records import Record
from fastcross.runtime.registry import State
from fastcross.runtime.threads import row_blocks, run_tasks

_NO_SCORES = np.empty(0)


class Forms(Record):
    """A score for each class, from a kernel that takes ``centres``, ``coefficients`` and ``offsets``."""

    kernel_name: str
    scratch_rows: int

    def __init__(self, centres: Array, coefficients: Array, offsets: Array) -> None:
        self._parts = [
            np.ascontiguousarray(part, np.float64) for part in (centres, coefficients, offsets)
        ]
        self._classes, self._width = len(offsets), centres.shape[-1]

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        check_stored(self._parts, [*self._shapes(self._classes, self._width), (self._classes,)])

    @staticmethod
    def _shapes(classes: int, width: int) -> list[tuple[int, ...]]:
        """Those of the centres and the coefficients, as the kernel reads them."""
        raise NotImplementedError

    def best(self, rows: Rows) -> Array:
        """The class of each row's highest score, the first on a tie."""
        return self._run(rows, _NO_SCORES, 0)

    def scores(self, rows: Rows) -> Array:
        """The scores, (rows, classes), in Fortran order."""
        scores = np.empty((self._classes, rows.shape[0]))
        self._run(rows, scores.reshape(-1), rows.shape[0])
        return scores.T

    def _run(self, rows: Rows, scores: Array, stride: int) -> Array:
        n, width = rows.shape
        if width != self._width:
            raise ValueError(f"the forms take {self._width} features, not {width}")
        best = np.empty(n, np.int64)

        def fill(part: slice) -> None:
            block, step = either_order(rows[part])
            if not kernel(self.kernel_name)(
                block, block.itemsize, step, part.stop - part.start, width, *self._parts, self._classes,
                aligned(self.scratch_rows * width), scores[part.start :], stride, best[part],
            ):  # fmt: skip
                raise NotFiniteError

        work = self._parts[1].size + 16 * (width + 8 * self._classes)
        most = None if column_step(rows) else most_rows(rows)
        run_tasks(fill, row_blocks(n, work, unit=DOUBLE_STRIP, most=most))
        return best
