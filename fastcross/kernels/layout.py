"""The memory layouts that kernels read. They are the same on every backend and processor."""

import math
from ctypes import addressof, c_char
from typing import TypeGuard

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from fastcross.data.arrays import Array, Rows
from fastcross.kernels.backends import kernel
from fastcross.runtime import thresholds

FLOAT_STRIP = 32
DOUBLE_STRIP = 16
ROW_PADDING = 8

_KERNEL_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))


def is_native(rows: Rows) -> TypeGuard[Array]:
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
    if step := column_step(rows):
        out = aligned(rows.size, rows.dtype).reshape(rows.shape)
        kernel("layout.rows_from_columns")(
            memory_of(rows.T, step), rows.itemsize, step, *rows.shape, out
        )
        return out
    return np.array(
        rows, np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64, order="C"
    )


def either_order(rows: Rows) -> tuple[Array, int]:
    """The memory of many rows that lie in columns, and its `column_step`; else `native` and 0."""
    step = column_step(rows)
    return memory_of(np.asarray(rows).T, step) if step else native(rows), step


def column_step(rows: Rows) -> int:
    """How many items apart the columns of a large frame or Fortran array lie, if kernels can read it."""
    if not (isinstance(rows, np.ndarray) and rows.size > 2**13 and rows.ndim == 2):
        return 0
    (down, across), readable = rows.strides, rows.dtype in _KERNEL_DTYPES and rows.flags.aligned
    in_columns = down == rows.itemsize < across and across % down == 0 and rows.shape[1] > 1
    return across // down if readable and in_columns else 0


def memory_of(lines: Array, step: int) -> Array:
    """All the items from the first line to the last, which lie ``step`` apart, as one flat view."""
    count, length = lines.shape
    return as_strided(lines, ((count - 1) * step + length,), (lines.itemsize,))


def most_rows(*views: Rows) -> int | None:
    """How many rows a task may take, so that converting them costs little memory."""
    if all(map(is_native, views)):
        return None
    most = max(thresholds.CONVERTED_ITEMS // sum(view.shape[1] for view in views), 64)
    return max(most, *map(_chunk_rows, views))


def _chunk_rows(rows: Rows) -> int:
    """The height of a chunk, up to a limit. A chunk is decoded whole, however little is wanted."""
    chunks = getattr(rows, "chunks", None)
    return (
        min(int(np.max(chunks[0])), 16 * thresholds.CONVERTED_ITEMS // rows.shape[1])
        if chunks
        else 0
    )


def _address(array: Array) -> int:
    return addressof(c_char.from_buffer(array.data))  # several times faster than array.ctypes.data


def aligned(count: int, dtype: DTypeLike = np.float64) -> Array:
    """Uninitialised scratch memory that starts on a cache line."""
    room = np.empty(count + 16, dtype)
    start = -_address(room) % 64 // room.itemsize
    return room[start : start + count]


def aligned_zeros(*shape: int) -> Array:
    room = aligned(math.prod(shape)).reshape(shape)
    room.fill(0)
    return room


def panels(matrix: Array) -> Array:
    """The columns of a matrix in panels of one strip, padded with zeros: (panels, rows, strip)."""
    height, columns = matrix.shape
    packed = aligned_zeros(-(-columns // DOUBLE_STRIP), height, DOUBLE_STRIP)
    for panel, start in zip(packed, range(0, columns, DOUBLE_STRIP), strict=True):
        panel[:, : columns - start] = matrix[:, start : start + DOUBLE_STRIP]
    return packed


def typical_row(rows: Rows) -> Array:
    """A centre to subtract: each feature's median over a few rows, so one of its own values."""
    return centre_and_spread(rows)[0]


def centre_and_spread(rows: Rows, sample: int = 15) -> tuple[Array, float]:
    """`typical_row`, and the widest range of a feature among the ``sample`` rows or so."""
    skip, width = max(rows.shape[0] // sample, 1), rows.shape[1]
    block, skip = (rows, skip) if is_native(rows) else (native(rows[::skip]), 1)
    centre = np.empty(width)
    return centre, kernel("layout.sample_medians")(
        block, block.itemsize, skip * width, -(-len(block) // skip), width, centre
    )


def check_stored(arrays: list[Array], shapes: list[tuple[int, ...]]) -> None:
    """Refuse arrays from a file that a kernel would read past the end of."""
    for array, shape in zip(arrays, shapes, strict=True):
        if (array.shape, array.dtype) != (shape, np.float64):
            raise ValueError(f"a stored array is {array.dtype} {array.shape}, not float64 {shape}")
