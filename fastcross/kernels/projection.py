"""Affine maps of rows."""

from functools import cached_property, reduce
from typing import cast

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.sparse import Mixtures, SparseRows
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import (
    DOUBLE_STRIP,
    aligned,
    check_stored,
    column_step,
    either_order,
    most_rows,
    native,
    panels,
)
from fastcross.runtime.products import product
from fastcross.runtime.records import Record
from fastcross.runtime.registry import State
from fastcross.runtime.threads import row_blocks, run_tasks

_BATCH, _DEPTH = 64, 256  # as in the kernel
# Rows go in the lanes for so few columns, or for a whole strip of them if that spares a frame its
# transposition. It is then up to twice as quick, while a strip of rows stays in cache.
_FEW_COLUMNS, _MOST_FEATURES = 6, 2048


class Map(Record):
    """A function of rows, whose result has a row for each."""

    def __call__(self, rows: Rows) -> Array:
        raise NotImplementedError

    def merged(self) -> "Projection":
        """The map as one matrix, if it is affine."""
        raise NotImplementedError

    def finite(self, rows: Rows) -> Array:
        """The mapped rows, or a `NotFiniteError`. NaN and infinity reach every column, so one tells."""
        mapped = self(rows)
        check_result(mapped[:, 0])
        return mapped


class Projection(Map):
    """The map ``(rows - origin) @ matrix + offset``, in float64.

    A dense row's result is the same to the last bit in any batch. NaN and infinity pass through.
    """

    def __init__(self, origin: Array, matrix: Array, offset: Array | None = None) -> None:
        self.origin = np.ascontiguousarray(origin, np.float64)
        self.matrix = matrix
        self.offset = np.zeros(matrix.shape[1]) if offset is None else np.array(offset, np.float64)

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        width, columns = self.matrix.shape
        check_stored([self.origin, self.offset], [(width,), (columns,)])

    def then(self, after: "Projection") -> "Projection":
        """This map followed by another, as one."""
        offset = (self.offset - after.origin) @ after.matrix + after.offset
        return Projection(self.origin, product(self.matrix, after.matrix), offset)

    @cached_property
    def _packed(self) -> Array:
        return panels(self.matrix)

    def __call__(self, rows: Rows) -> Array:
        n, (width, columns) = rows.shape[0], self.matrix.shape
        if rows.shape[1] != width:
            raise ValueError(f"the map takes {width} features, not {rows.shape[1]}")
        if isinstance(rows, SparseRows) or isinstance(self.matrix, Mixtures):
            with np.errstate(all="ignore"):
                slabs = rows.slabs() if isinstance(rows, SparseRows) else [np.asarray(rows)]
                mapped = [(slab - self.origin) @ self.matrix for slab in slabs]
                return np.concatenate(mapped) + self.offset
        out, step = np.empty((n, columns)), column_step(rows)
        few = columns <= (DOUBLE_STRIP if step else _FEW_COLUMNS) and width <= _MOST_FEATURES
        the_map = width, self.origin, self._packed, self.offset, columns

        def fill(part: slice) -> None:
            count = part.stop - part.start
            if few:
                (block, apart), work = either_order(rows[part]), aligned((width + 1) * DOUBLE_STRIP)
                kernel("projection.project_to_few")(
                    block, block.itemsize, apart, count, *the_map, work, out[part]
                )
            else:
                block, work = (
                    native(rows[part]),
                    aligned(_BATCH * min(width + DOUBLE_STRIP, _DEPTH)),
                )
                kernel("projection.project_rows")(
                    block, block.itemsize, count, *the_map, work, out[part]
                )

        work, most = 2 * (width + 16) * (columns + 16), None if few and step else most_rows(rows)
        run_tasks(fill, row_blocks(n, work, unit=DOUBLE_STRIP, most=most, ample=2 * _BATCH))
        return out


class Chain(Map):
    """Projections applied in turn. Neighbours are merged where that saves work."""

    def __init__(self, *steps: Projection) -> None:
        self.steps = list(steps[:1])
        for step in steps[1:]:
            (width, middle), columns = self.steps[-1].matrix.shape, step.matrix.shape[1]
            if width * columns <= middle * (width + columns):
                self.steps[-1] = self.steps[-1].then(step)
            else:
                self.steps.append(step)

    def __call__(self, rows: Rows) -> Array:
        """Without steps, the rows as they are."""
        for step in self.steps:
            rows = step(rows)
        return cast(Array, rows)

    def merged(self) -> Projection:
        return reduce(Projection.then, self.steps)
