"""Running a function on each block of rows, and reducing or joining what it returns.

A block's result may be any object. It lies in a *cell*: one chunk of a Dask array of objects.
"""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import cloudpickle
import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from fastcross.data.arrays import Array, Rows
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.settings import current, options

Heights = tuple[int, ...]  # the number of rows in each block
Group = list[da.Array | None]  # arrays in the same blocks of rows
_FAN_IN = 8


class _Readable(da.Array):
    """Under ``array.query-planning``, Dask's arrays neither convert to NumPy's nor take an index array."""

    def __getitem__(self, where: object) -> Any:
        if isinstance(where, np.ndarray):
            return np.asarray(self[where.min() : where.max() + 1])[where - where.min()]
        return readable(super().__getitem__(where))

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None, **_: object
    ) -> Array:
        return np.asarray(self.compute(), dtype)


def readable(array: Any) -> da.Array:
    return array if hasattr(array, "__array__") else _Readable(array.expr)


def in_blocks(*arrays: Rows | None) -> Group:
    """The arrays in the same blocks of whole rows, none empty. None stays None.

    The blocks are those of the widest Dask array, which is the dearest to move.
    """
    lazy = [array for array in arrays if isinstance(array, da.Array)]
    widest = max(lazy or [da.asarray(arrays[0])], key=lambda array: array.shape[1:])
    if math.prod(widest.numblocks[1:]) > 1:  # whole rows of its chunks may be too much
        widest = widest.rechunk(("auto", *widest.shape[1:]))
    heights = tuple(height for height in widest.chunks[0] if height)

    def cut(array: Rows) -> da.Array:
        chunks = (heights, *((size,) for size in array.shape[1:]))
        if isinstance(array, da.Array):
            return array.rechunk(chunks)
        return da.from_array(np.asarray(array), chunks, name=False)

    return [None if array is None else cut(array) for array in arrays]


def heights_of(arrays: Group) -> Heights:
    return next(array for array in arrays if array is not None).chunks[0]


def cells(function: Callable[..., Any], *groups: Group) -> da.Array:
    """``function(first_row, *blocks)`` for each block of a group of arrays from `in_blocks`.

    Each further group adds its own such arguments, and an axis to the cells. The function is
    pickled now, so that a later refit cannot change a lazy result, and goes to each worker once.
    """
    axes = "ij"[: len(groups)]
    job = _cell(cloudpickle.dumps((function, current.get().backend)), 0)
    arguments = [da.from_array(job, (), name=False), ()]
    for axis, group in zip(axes, groups, strict=True):
        arguments += [da.from_array(np.cumsum((0, *heights_of(group)[:-1])), 1), axis]
        for array in group:
            index = None if array is None else (axis, "columns")[: array.ndim]
            arguments += [array, index]
    # With the columns among its axes, Dask fuses a task with the reading of its blocks, which then
    # never travel. The blocks of several groups serve many tasks, and are better read once.
    fused = len(groups) == 1 and any(a is not None and a.ndim == 2 for a in groups[0])
    out = (*axes, "columns") if fused else tuple(axes)
    results = da.blockwise(
        _run, out, *arguments, align_arrays=False, adjust_chunks=dict.fromkeys(out, 1),
        token="fastcross", meta=np.empty((0,) * len(out), object),
        sizes=tuple(map(len, groups)), axes=len(out),
    )  # fmt: skip
    return results[:, 0] if fused else results


def _run(job: Array, *given: Any, sizes: tuple[int, ...], axes: int) -> Array:
    """Dask's own threads fill the cores, so a task keeps to one."""
    function, backend = cloudpickle.loads(job[()])
    blocks, arguments = (part[0] if isinstance(part, list) else part for part in given), []
    for size in sizes:
        arguments += [int(next(blocks)[0]), *(next(blocks) for _ in range(size))]
    with options(backend, threads=1), serial_blas(), _heap_kept():
        return _cell(function(*arguments), axes)


@contextmanager
def _heap_kept() -> Iterator[None]:
    """Keep 64 MB of free heap, where Dask has told glibc to give back every freed array at once.

    Each temporary would otherwise fault its pages in anew: leave-one-out of 500,000 pairs on two
    workers then takes 10.7 s of CPU for 4.4 s. Space freed below a live allocation is used again.
    """
    trimmed = "MALLOC_TRIM_THRESHOLD_" in os.environ
    top = [np.empty(2**16, np.uint8) for _ in range(2**10 if trimmed else 0)][-1:]
    yield
    del top


def _cell(value: object, axes: int) -> Array:
    cell = np.empty((1,) * axes, object)
    cell[(0,) * axes] = value
    return cell


def folded(cells: da.Array, combine: Callable[[Any, Any], Any]) -> da.Array:
    """Cells combined along their last axis, in order, in a tree whose shape is fixed."""
    return da.reduction(
        cells, _unchanged, partial(_fold, combine), axis=-1, keepdims=True, dtype=object,
        split_every=_FAN_IN, name="fastcross-fold", meta=np.empty((0,) * cells.ndim, object),
    )  # fmt: skip


def _unchanged(cell: Array, **_: object) -> Array:
    return cell


def _fold(combine: Callable[[Any, Any], Any], cells: Array, **_: object) -> Array:
    return _cell(reduce(combine, cells.flat), cells.ndim) if cells.size else cells


def joined(
    cells: da.Array, heights: Heights, like: Array, pick: Callable[[Any], Array] = np.asarray
) -> da.Array:
    """One lazy array of what ``pick`` takes from each cell: rows like those of ``like``."""
    rows = cells.map_blocks(
        partial(_pick, pick), chunks=(heights, *((size,) for size in like.shape[1:])),
        new_axis=list(range(1, like.ndim)), meta=like[:0],
    )  # fmt: skip
    return readable(rows)


def _pick(pick: Callable[[Any], Array], cell: Array) -> Array:
    return pick(cell.flat[0])
