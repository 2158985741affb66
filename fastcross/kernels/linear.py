"""Per-class linear scores."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.forms import Forms
from fastcross.kernels.layout import DOUBLE_STRIP, ROW_PADDING
from fastcross.runtime.threads import round_up


class LinearForms(Forms):
    """``offsets[c] + weights[c] @ (row - origin)``."""

    kernel_name, scratch_rows = "linear.linear_scores", DOUBLE_STRIP

    def __init__(self, origin: Array, weights: Array, offsets: Array) -> None:
        padded = np.zeros((round_up(len(weights), ROW_PADDING), len(origin)))
        padded[: len(weights)] = weights
        super().__init__(origin, padded, offsets)

    @staticmethod
    def _shapes(classes: int, width: int) -> list[tuple[int, ...]]:
        return [(width,), (round_up(classes, ROW_PADDING), width)]
