"""One number for each row: its hash, or its distance from a centre."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.sparse import SparseRows
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import column_step, either_order, most_rows
from fastcross.runtime.threads import row_blocks, run_tasks

_WORK = 24  # multiply-adds that take as long as reading an item


def _scrambled(words: Array) -> Array:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014), in place."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        words ^= words >> shift
        words *= factor
    words ^= words >> 31
    return words


@lru_cache(8)
def _keys(width: int) -> Array:
    """An odd number for each column, and one more to start from."""
    steps = np.arange(1, width + 2, dtype=np.uint64) * 0x9E3779B97F4A7C15
    return (_scrambled(steps) | 1).view(np.int64)


def row_hashes(views: Sequence[Rows]) -> Array:
    """A uint64 for each row of views side by side, which depends on nothing but its values."""
    n, width = views[0].shape[0], sum(view.shape[1] for view in views)
    keys = _keys(width)
    hashes = np.full(n, keys[-1])

    def fill(part: slice) -> None:
        edge = 0
        for view in views:
            if not isinstance(view, SparseRows):
                _add("add_hashes", view, part, keys[edge:], hashes[part])
            edge += view.shape[1]

    dense, edge = [view for view in views if not isinstance(view, SparseRows)], 0
    if dense:
        work = _WORK * sum(view.shape[1] for view in dense)
        run_tasks(fill, row_blocks(n, work, most=_most_rows(*dense)))
    for view in views:
        if isinstance(view, SparseRows):
            own = keys[edge : edge + view.shape[1]]
            hashes += np.concatenate([_sparse_hashes(slab, own) for slab in view.slabs()])
        edge += view.shape[1]
    return _scrambled(hashes.view(np.uint64))


def _sparse_hashes(rows: SparseRows, keys: Array) -> Array:
    """The kernel's sum: that of the fills, and what each stored cell changes in it."""
    stored, fill = ((a.astype(np.float64) + 0.0).view(np.uint64) for a in (rows.values, rows.fill))
    for words in stored, fill:
        words ^= words >> 32
        words ^= words >> 20
    changes = (stored - fill[rows.columns]).view(np.int64) * keys[rows.columns]
    return np.diff(np.append(0, changes.cumsum())[rows.starts]) + fill.view(np.int64) @ keys


def scaled_lengths(rows: Rows, centre: Array, scales: Array) -> Array:
    """The length of ``(row - centre) * scales`` for each row. NaN and infinity pass through."""
    if isinstance(rows, SparseRows):
        with np.errstate(all="ignore"):
            sums = [(((slab - centre) * scales) ** 2).sum(axis=1) for slab in rows.slabs()]
            return np.sqrt(np.maximum(np.concatenate(sums), 0))
    n, width = rows.shape
    squares = np.zeros(n)
    run_tasks(
        lambda part: _add("add_scaled_squares", rows, part, centre, scales, squares[part]),
        row_blocks(n, _WORK * width, most=_most_rows(rows)),
    )
    return np.sqrt(squares, out=squares)


def _add(name: str, rows: Rows, part: slice, *arrays: Array) -> None:
    block, step = either_order(rows[part])
    shape = part.stop - part.start, rows.shape[1]
    kernel(f"screening.{name}")(block, block.itemsize, step, *shape, *arrays)


def _most_rows(*views: Rows) -> int | None:
    return None if all(map(column_step, views)) else most_rows(*views)
