"""Large matrix products, cut into serial BLAS calls for the pool.

BLAS's own threads spin while they wait for each other, so one busy core makes them slower than a
single thread. Here a thread that falls behind just takes fewer blocks. The blocks depend on the
shapes alone, so the thread count changes no bit.
"""

from functools import reduce
from operator import iadd

import numpy as np
from numpy.typing import NDArray

from fastcross.runtime import thresholds
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.threads import equal_parts, run_tasks


def product(a: NDArray, b: NDArray) -> NDArray:
    """``a @ b``, on all threads if both are large dense matrices."""
    dense = all(isinstance(factor, np.ndarray) and factor.ndim == 2 for factor in (a, b))
    if not dense or a.size * b.shape[1] < thresholds.SMALL_JOB:
        return a @ b
    (rows, depth), columns = a.shape, b.shape[1]
    with serial_blas():
        if depth > rows + columns:
            parts = _blocks(depth, 2 * (rows + columns))
            return reduce(iadd, run_tasks(lambda part: a[:, part] @ b[part], parts))
        out = np.empty((rows, columns), np.result_type(a, b))
        left, right, into = (a, b, out) if rows >= columns else (b.T, a.T, out.T)
        run_tasks(lambda part: np.matmul(left[part], right, out=into[part]), _blocks(len(left)))
    return out


def gram(rows: NDArray) -> NDArray:
    """``rows.T @ rows``, at half the work of `product`, and exactly symmetric."""
    count, width = rows.shape
    if not isinstance(rows, np.ndarray) or rows.size * width < 2 * thresholds.SMALL_JOB:
        return rows.T @ rows
    with serial_blas():
        parts = _blocks(count, 4 * width)
        return reduce(iadd, run_tasks(lambda part: rows[part].T @ rows[part], parts))


def _blocks(count: int, least: int = 0) -> list[slice]:
    """Equal blocks, a power of two of them. More than two only if each is ``least`` long or more."""
    wanted = min(max(count // max(least, thresholds.PRODUCT_BLOCK), 2), 64)
    return equal_parts(count, wanted)
