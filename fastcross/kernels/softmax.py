"""Scores to probabilities."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP
from fastcross.runtime.threads import row_blocks, run_tasks


def probabilities(scores: Array) -> Array:
    """The softmax over the last axis, in place if each class's scores lie together."""
    by_class = np.ascontiguousarray(scores.swapaxes(-1, -2), np.float64)
    classes, n = by_class.shape[-2:]

    def normalise(task: tuple[Array, slice]) -> None:
        table, rows = task
        kernel("softmax.softmax_rows")(table[rows.start :], classes, rows.stop - rows.start, n)

    blocks = row_blocks(n, 80 * classes, unit=DOUBLE_STRIP)
    tables = by_class.reshape(-1, classes * n) if n else ()
    run_tasks(normalise, [(table, rows) for table in tables for rows in blocks])
    return by_class.swapaxes(-1, -2)
