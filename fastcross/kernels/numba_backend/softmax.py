"""Scores to probabilities."""

from math import inf

from fastcross.kernels.numba_backend.compiling import Doubles
from fastcross.kernels.numba_backend.exp_log import exp_lanes
from fastcross.kernels.numba_backend.tile import prefetch_items
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    choose,
    load_first,
    maximum,
    splat,
    store_first,
    untyped,
)


def softmax_rows(scores: Doubles, classes: int, n: int, stride: int) -> None:
    """The softmax of each of n rows over scores[c * stride + i], in place.

    What would fall below e^-700 becomes 0, and a row with NaN or with no finite top becomes NaN.
    """
    for i in range(0, n, DOUBLE_STRIP):
        top, sums = splat(-inf), splat(0.0)
        for c in range(classes):
            prefetch_items(untyped(scores), 8, c * stride + i + 2 * DOUBLE_STRIP, DOUBLE_STRIP)
            top = maximum(load_first(scores + c * stride + i, n - i), top)
        for c in range(classes):
            gap = load_first(scores + c * stride + i, n - i) - top
            zero_or_nan = maximum(splat(0.0), gap)
            share = choose(gap >= -700, exp_lanes(gap), zero_or_nan)
            store_first(scores + c * stride + i, share, n - i)
            sums += share
        for c in range(classes):
            at = scores + c * stride + i
            store_first(at, load_first(at, n - i) / sums, n - i)
