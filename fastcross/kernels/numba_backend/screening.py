"""One number for each row: its hash, or its distance from a centre.

If ``step`` is not 0 the input is in columns, which lie that far apart.
"""

import numpy as np

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, Rows, inline
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    fmadd,
    load_first,
    read_first,
    read_one,
    smaller,
    splat,
    store_first,
    total,
)

RUN = 1024  # rows of a column at a time, so that their results stay in cache


@inline
def scrambled(rows: Rows, size: int, at: int) -> np.uint64:
    word = np.float64(read_one(rows, size, at) + 0.0).view(np.uint64)  # -0.0 becomes 0.0
    word ^= word >> np.uint64(32)
    return word ^ word >> np.uint64(20)


def add_hashes(
    rows: Rows, size: int, step: int, n: int, width: int, keys: Integers, hashes: Integers
) -> None:
    """Add to each hash the sum of keys[j] times the scrambled bits of item j, modulo 2^64."""
    for first in range(0, n if step else 0, RUN):
        for j in range(width):
            key = np.uint64(keys[j])
            for i in range(first, smaller(first + RUN, n)):
                hashes[i] = np.int64(
                    np.uint64(hashes[i]) + scrambled(rows, size, j * step + i) * key
                )
    for i in range(0 if step else n):
        summed = np.uint64(hashes[i])
        for j in range(width):
            summed += scrambled(rows, size, i * width + j) * np.uint64(keys[j])
        hashes[i] = np.int64(summed)


def add_scaled_squares(
    rows: Rows, size: int, step: int, n: int, width: int, centre: Doubles, scales: Doubles,
    squares: Doubles,
) -> None:  # fmt: skip
    """Add to each square the squared length of (row - centre) * scales."""
    for first in range(0, n if step else 0, RUN):
        for j in range(width):
            for i in range(first, smaller(first + RUN, n), DOUBLE_STRIP):
                offset = (read_first(rows, size, j * step + i, n - i) - centre[j]) * scales[j]
                store_first(
                    squares + i, fmadd(offset, offset, load_first(squares + i, n - i)), n - i
                )
    for i in range(0 if step else n):
        sums = splat(0.0)
        for j in range(0, width, DOUBLE_STRIP):
            left = width - j
            offset = read_first(rows, size, i * width + j, left) - load_first(centre + j, left)
            offset *= load_first(scales + j, left)
            sums = fmadd(offset, offset, sums)
        squares[i] += total(sums)
