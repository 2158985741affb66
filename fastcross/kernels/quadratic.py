"""Per-class quadratic scores."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.forms import Forms
from fastcross.kernels.layout import DOUBLE_STRIP, ROW_PADDING


class QuadraticForms(Forms):
    """``offsets[c] - |factors[c] @ (row - means[c])|² / 2``, for lower triangular factors."""

    kernel_name, scratch_rows = "quadratic.quadratic_scores", 5 * DOUBLE_STRIP

    def __init__(self, means: Array, factors: Array, offsets: Array) -> None:
        classes, width = means.shape
        padded = np.zeros((classes, width + -width % ROW_PADDING, width))
        padded[:, -width % ROW_PADDING :] = factors
        super().__init__(means, padded, offsets)

    @staticmethod
    def _shapes(classes: int, width: int) -> list[tuple[int, ...]]:
        return [(classes, width), (classes, width + -width % ROW_PADDING, width)]
