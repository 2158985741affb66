"""The row source of arrays that this process can read. The other sources follow its interface."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.runtime.memory import check_memory
from fastcross.runtime.threads import cut

Result = TypeVar("Result")
Combine = Callable[[Result, Result], Result]

_COPIED_ITEMS = 2**22  # 32 MB of float64


class RowSource:
    """Arrays of one length, of rows or of labels. None stays None.

    Each method takes a function that is written for all the rows, and applies it to each block.
    Here all the rows are one block.
    """

    remote = False  # whether the rows lie with other processes

    def __init__(self, *arrays: Rows | None) -> None:
        self.arrays = arrays

    def numbered(self, function: Callable[..., Result], combine: Combine[Result]) -> Result:
        """``function(first_row, *blocks)`` of every block, combined in order."""
        return function(0, *self.arrays)

    def reduced(self, function: Callable[..., Result], combine: Combine[Result]) -> Result:
        """``function(*blocks)`` of every block, combined in order."""
        return self.numbered(lambda _, *blocks: function(*blocks), combine)

    def summed(self, function: Callable[..., Result]) -> Result:
        return self.reduced(function, add)

    def without(self, indices: Array, function: Callable[..., Result]) -> Result:
        """`summed` of the rows that are not among ``indices``, copied a bounded part at a time."""
        indices = np.sort(indices)

        def of_part(first_row: int, part: slice, blocks: tuple[Rows | None, ...]) -> Result | None:
            start, stop = first_row + part.start, first_row + part.stop
            kept = np.ones(stop - start, bool)
            kept[indices[slice(*np.searchsorted(indices, (start, stop)))] - start] = False
            if not kept.any():
                return None
            return function(*(None if b is None else np.asarray(b[part])[kept] for b in blocks))

        def of_block(first_row: int, *blocks: Rows | None) -> Result | None:
            shapes = [block.shape for block in blocks if block is not None]
            width = sum(math.prod(shape[1:]) for shape in shapes)
            # Fewer rows than columns would cost more to add up than to summarise.
            parts = cut(shapes[0][0], max(_COPIED_ITEMS // width, min(width, 1024)))
            return reduce(_add_present, (of_part(first_row, part, blocks) for part in parts))

        combine: Combine[Result | None] = _add_present
        total = self.numbered(of_block, combine)
        if total is None:
            raise ValueError("no rows are left")
        return total

    def mapped(
        self, function: Callable[..., Result], like: Callable[[], Result] | None = None
    ) -> Result:
        """``function(first_row, *blocks)`` of every block, joined; it may be computed later.

        The function gives an array with a row for each row, or a tuple of such arrays and Nones.
        ``like()`` gives a result of the same dtypes and widths, which spares a trial on one row.
        """
        return function(0, *self.arrays)

    def kept(
        self, function: Callable[..., Result], like: Callable[[], Result] | None = None
    ) -> Result:
        """`mapped`, computed now and left where the rows lie."""
        return self.mapped(function, like)

    def crossed(
        self, function: Callable[..., Result], combine: Combine[Result], like: Callable[[], Result]
    ) -> Result:
        """`mapped` over the first of two arrays of any lengths, and combined over the second.

        The call is ``function(first_row, block, first_other_row, other_block)``.
        """
        rows, others = self.arrays
        return function(0, rows, 0, others)

    def replaced(self, indices: Array, values: Array) -> Array:
        """The one array, with ``values`` as its rows at ``indices``."""

        def replace(first_row: int, block: Array) -> Array:
            inside = (first_row <= indices) & (indices < first_row + len(block))
            block = np.array(block)
            block[indices[inside] - first_row] = values[inside]
            return block

        return self.mapped(replace, lambda: values)

    def appended(
        self, fill: Callable[[Rows, Array], object], width: int, room: Array | None
    ) -> tuple[Array, Array | None]:
        """The first of two arrays, or None, then what ``fill(block, out)`` makes of the second's rows.

        The result is computed now and left where the rows lie. It comes with the spare ``room``
        that it starts, in which the next call can append without a copy.
        """
        earlier, rows = self.arrays
        assert rows is not None
        start = 0 if earlier is None else earlier.shape[0]
        stop = start + rows.shape[0]
        if room is None or len(room) < stop:
            size = max(stop, start + start // 2)
            check_memory(size * width, "the projected gallery", "keep fewer components")
            room = np.empty((size, width))
            room[:start] = 0 if earlier is None else earlier
        fill(rows, room[start:stop])
        return room[:stop], room

    def beside(self, other: Rows) -> "RowSource":
        """The source on which to run a function that itself makes a pass over ``other``."""
        return self

    def window(self, start: int, stop: int) -> tuple[Any, int]:
        """Rows that are cheap to slice, which hold these of the one array, and where they start."""
        return self.arrays[0], start

    def in_memory(self) -> list[Any]:
        """The arrays, in a form that this process can index freely."""
        return list(self.arrays)

    def check_room(self, items: int, what: str, remedy: str) -> None:
        """Refuse a result of `mapped` that could not fit where it would lie."""
        check_memory(items, what, remedy)


def _add_present(first: Result | None, second: Result | None) -> Result | None:
    return second if first is None else first if second is None else add(first, second)
