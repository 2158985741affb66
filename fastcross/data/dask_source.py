"""The row source of Dask arrays: workers apply the function to the blocks that they hold."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.dask_blocks import (
    Group,
    Heights,
    cells,
    folded,
    heights_of,
    in_blocks,
    joined,
    readable,
)
from fastcross.data.row_source import Combine, Result, RowSource


class DaskSource(RowSource):
    """Scheduling and recovery are Dask's."""

    remote = True

    def numbered(self, function: Callable[..., Result], combine: Combine[Result]) -> Result:
        return folded(cells(function, in_blocks(*self.arrays)), combine).compute()[0]

    def mapped(
        self, function: Callable[..., Result], like: Callable[[], Result] | None = None
    ) -> Result:
        arrays = in_blocks(*self.arrays)
        example = like() if like else _trial(function, arrays)
        return _joined_like(example, cells(function, arrays), heights_of(arrays))

    def kept(
        self, function: Callable[..., Result], like: Callable[[], Result] | None = None
    ) -> Result:
        (result,) = dask.persist(self.mapped(function, like))
        parts = result if isinstance(result, tuple) else (result,)
        DaskSource(*parts).summed(lambda *_: 0)  # waits, and raises what a block raised
        return result

    def crossed(
        self, function: Callable[..., Result], combine: Combine[Result], like: Callable[[], Result]
    ) -> Result:
        """The result is lazy if the first array is."""
        rows, others = map(in_blocks, self.arrays)
        combined = folded(cells(function, rows, others), combine)[:, 0]
        result = _joined_like(like(), combined, heights_of(rows))
        return result if isinstance(self.arrays[0], da.Array) else dask.compute(result)[0]

    def appended(
        self, fill: Callable[[Rows, Array], object], width: int, room: Array | None
    ) -> tuple[Any, None]:
        def filled(_: int, block: Rows) -> Array:
            fill(block, out := np.empty((block.shape[0], width)))
            return out

        earlier, rows = self.arrays
        source = DaskSource(rows) if isinstance(rows, da.Array) else RowSource(rows)
        added = source.kept(filled, lambda: np.empty((0, width)))
        parts = [da.asarray(part) for part in (earlier, added) if part is not None]
        return readable(da.concatenate(parts)), None

    def beside(self, other: Rows) -> RowSource:
        """A task cannot wait for other tasks."""
        return RowSource(*self.arrays) if isinstance(other, da.Array) else self

    def window(self, start: int, stop: int) -> tuple[Array, int]:
        (rows,) = self.arrays
        assert rows is not None
        return np.asarray(rows[start:stop]), 0

    def in_memory(self) -> list[Any]:
        return list(dask.compute(*self.arrays))

    def check_room(self, items: int, what: str, remedy: str) -> None:
        """A lazy result takes no room."""


def _trial(function: Callable[..., Result], arrays: Group) -> Result:
    """The result for one row. A row of zeros reads nothing, but a model may refuse it."""
    zeros = (None if a is None else np.zeros((1, *a.shape[1:]), a.dtype) for a in arrays)
    try:
        with np.errstate(all="ignore"):
            return function(0, *zeros)
    except Exception:
        return function(0, *dask.compute(*(None if a is None else a[:1] for a in arrays)))


def _joined_like(example: Any, results: da.Array, heights: Heights) -> Any:
    if not isinstance(example, tuple):
        return joined(results, heights, example)
    return tuple(
        None if part is None else joined(results, heights, part, itemgetter(index))
        for index, part in enumerate(example)
    )
