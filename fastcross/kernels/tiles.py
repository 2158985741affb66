"""Reading a matrix a tile at a time, in the memory order that it has."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.kernels.layout import is_native, memory_of, native
from fastcross.runtime import thresholds
from fastcross.runtime.threads import cut, round_up, run_tasks

_TILE_ITEMS = 2**20
_LINE = 4096  # a tile's length along memory, so that what a kernel keeps per item stays in cache
_PART_ITEMS = 2**18
_MOST_PARTS = 8


class Tile(NamedTuple):
    """The first arguments of a kernel that reads either memory order."""

    items: Array
    size: int
    stride: int
    by_column: bool
    height: int
    width: int

    @classmethod
    def of(cls, block: Array) -> "Tile":
        """The block where it lies, if it has lines of floats there; else a converted copy."""
        by_column = _by_column(block)
        lines = block.T if by_column else block
        if not _has_lines(lines):
            lines = native(lines)
        if lines.flags.c_contiguous:
            return cls(lines, lines.itemsize, lines.shape[1], by_column, *block.shape)
        stride = lines.strides[0] // lines.itemsize
        return cls(memory_of(lines, stride), lines.itemsize, stride, by_column, *block.shape)


def _by_column(block: Array) -> bool:
    return block.shape[1] < thresholds.NARROW_ROWS or abs(block.strides[0]) < abs(block.strides[1])


def _has_lines(lines: Array) -> bool:
    return is_native(lines[:1]) and lines.strides[0] > 0 and lines.strides[0] % lines.itemsize == 0


def _tile_shape(rows: Rows) -> tuple[int, int]:
    n, width = rows.shape
    if not isinstance(rows, np.ndarray):  # whole chunks, so that none is decoded many times
        height, breadth = (
            int(np.max(sizes)) for sizes in getattr(rows, "chunks", None) or (1, width)
        )
        if height * breadth <= 16 * _TILE_ITEMS:
            breadth = min(round_up(_LINE, breadth), round_up(-(-_TILE_ITEMS // height), breadth))
            return round_up(-(-thresholds.CONVERTED_ITEMS // min(breadth, width)), height), breadth
        return -(-_TILE_ITEMS // min(width, _LINE)), _LINE
    by_column = _by_column(rows)
    items = _TILE_ITEMS if _has_lines(rows.T if by_column else rows) else thresholds.CONVERTED_ITEMS
    if by_column:
        height = min(n, _LINE * max(16 // width, 1))
        return height, min(items // height, _LINE)
    return min(items // min(width, _LINE), 4 * _LINE), _LINE


def scan_columns(
    rows: Rows,
    summarise: Callable[[Iterator[tuple[slice, Array]], slice], Array],
    least_rows: int = 64,
) -> list[tuple[slice, Array]]:
    """Successive parts of the rows, each with a summary whose last axis is the columns.

    ``summarise(blocks, band)`` reduces the blocks of one part in one band of columns, each of which
    comes with its slice of the rows. No edge depends on the thread count.
    """
    n, width = rows.shape
    if isinstance(rows, np.ndarray) and rows.size <= _PART_ITEMS and width <= _LINE:
        whole = slice(0, n)
        return [(whole, summarise(iter([(whole, np.asarray(rows))]), slice(0, width)))]
    height, breadth = _tile_shape(rows)
    bands = cut(width, breadth)
    wanted = min(n * width // _PART_ITEMS, n // least_rows, _MOST_PARTS // len(bands))
    part_rows = -(-n // (1 << max(wanted, 1).bit_length() - 1))
    parts = cut(n, part_rows if isinstance(rows, np.ndarray) else round_up(part_rows, height))

    def blocks(part: slice, band: slice) -> Iterator[tuple[slice, Array]]:
        for start in range(part.start, part.stop, height):
            some = slice(start, min(start + height, part.stop))
            yield some, np.asarray(rows[some, band])

    tasks = [(part, band) for part in parts for band in bands]
    done = run_tasks(lambda task: summarise(blocks(*task), task[1]), tasks)
    return [
        (part, np.concatenate(done[index * len(bands) : (index + 1) * len(bands)], axis=-1))
        for index, part in enumerate(parts)
    ]
