"""One number for each row: its hash, or its distance from a centre."""

from math import sqrt

import numpy as np

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, Rows
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    fmadd,
    load_first,
    read_first,
    read_one,
    splat,
    total,
)


def add_hashes(rows: Rows, size: int, n: int, width: int, keys: Integers, hashes: Integers) -> None:
    """Add to each hash the sum of keys[j] times the scrambled bits of item j, modulo 2^64."""
    for i in range(n):
        summed = np.uint64(hashes[i])
        for j in range(width):
            value = np.float64(read_one(rows, size, i * width + j) + 0.0)  # -0.0 becomes 0.0
            word = value.view(np.uint64)
            word ^= word >> np.uint64(32)
            summed += (word ^ word >> np.uint64(20)) * np.uint64(keys[j])
        hashes[i] = np.int64(summed)


def scaled_lengths(
    rows: Rows, size: int, n: int, width: int, centre: Doubles, scales: Doubles, lengths: Doubles
) -> None:
    """The length of (row - centre) * scales."""
    for i in range(n):
        sums = splat(0.0)
        for j in range(0, width, DOUBLE_STRIP):
            left = width - j
            offset = read_first(rows, size, i * width + j, left) - load_first(centre + j, left)
            offset *= load_first(scales + j, left)
            sums = fmadd(offset, offset, sums)
        lengths[i] = sqrt(total(sums))
