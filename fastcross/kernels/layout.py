"""The memory layouts that kernels read. They are the same on every backend and processor."""

from typing import Any

import numpy as np

from fastcross.validation import Array, Rows

FLOAT_STRIP = 32
DOUBLE_STRIP = 16
ROW_PADDING = 8
CONVERTED_ITEMS = 2**18  # input that needs converting is taken this many numbers at a time

_KERNEL_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def is_native(rows: Rows) -> bool:
    """Whether kernels can read these rows where they lie."""
    return (
        isinstance(rows, np.ndarray)
        and rows.dtype in _KERNEL_DTYPES
        and rows.flags.c_contiguous
        and rows.flags.aligned
    )


def native(rows: Rows) -> Array:
    """The rows in C order, as float32 if that holds them exactly, else as float64."""
    if is_native(rows):
        return rows
    rows = np.asarray(rows)
    return np.array(
        rows, np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64, order="C"
    )


def most_rows(*views: Rows) -> int | None:
    """How many rows a task may take, so that converting them costs little memory."""
    if all(map(is_native, views)):
        return None
    return max(CONVERTED_ITEMS // sum(view.shape[1] for view in views), 64)


def aligned(count: int, dtype: Any = np.float64) -> Array:
    """Uninitialised scratch memory that starts on a cache line."""
    room = np.empty(count + 16, dtype)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + count]


def aligned_zeros(*shape: int) -> Array:
    room = aligned(int(np.prod(shape))).reshape(shape)
    room.fill(0)
    return room


def typical_row(rows: Rows) -> Array:
    """A centre to subtract: each feature's median over a few rows, so one of its own values."""
    sample = np.sort(np.asarray(rows[:: max(rows.shape[0] // 15, 1)]), axis=0)
    return sample[len(sample) // 2].astype(np.float64)
