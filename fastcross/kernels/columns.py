"""Per-column sums over parts of the rows, each in one pass and in either memory order."""

from collections.abc import Iterator

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, aligned
from fastcross.kernels.tiles import Tile, scan_columns
from fastcross.runtime import thresholds
from fastcross.runtime.memory import check_memory
from fastcross.runtime.threads import round_up

Blocks = Iterator[tuple[slice, Array]]


def _state(count: int, band: slice) -> tuple[Array, Array]:
    """Rows of zeros, padded for a kernel, and the view of them that has the band's width."""
    width = band.stop - band.start
    step = round_up(width, DOUBLE_STRIP)
    padded = aligned(count * step).reshape(count, step)
    padded.fill(0)
    return padded, padded[:, :width]


def partial_extents(rows: Rows) -> list[tuple[int, Array, Array, Array]]:
    """For each part: its count, and each column's least, greatest, and sum above the least."""

    def summarise(blocks: Blocks, band: slice) -> Array:
        padded, state = _state(4, band)
        for index, (_, block) in enumerate(blocks):
            if not index:
                state[:3] = block[0]
            kernel("columns.column_extents")(*Tile.of(block), *padded)
        return state

    with np.errstate(all="ignore"):
        return [
            (n, low, high, check_result(sums + n * (origin - low)))
            for part, (origin, low, high, sums) in scan_columns(rows, summarise)
            for n in [part.stop - part.start]
        ]


def deficit_sums(rows: Rows, shift: Array, scale: Array) -> Array:
    """Each column's sum of r ln r - (r - 1), where r = (x + shift) * scale is not negative."""

    def summarise(blocks: Blocks, band: slice) -> Array:
        padded, state = _state(3, band)
        state[0], state[1] = shift[band], scale[band]
        for _, block in blocks:
            kernel("columns.column_deficits")(*Tile.of(block), *padded)
        return state[2]

    return check_result(np.sum([sums for _, sums in scan_columns(rows, summarise)], axis=0))


def partial_group_moments(rows: Rows, codes: Array, groups: int) -> list[tuple[Array, ...]]:
    """For each part: each group's count, and the mean and scatter of its columns."""
    check_memory(8 * groups * rows.shape[1], "the class means", "use fewer features or classes")

    def summarise(blocks: Blocks, band: slice) -> Array:
        (padded, state), seen = _state(3 * groups, band), np.zeros(groups, np.int64)
        for some, block in blocks:
            kernel("columns.column_group_sums")(
                *Tile.of(block), codes[some].astype(np.int64), groups,
                np.empty(len(block) + groups + 2, np.int64), seen,
                padded.shape[1], *padded.reshape(3, groups, -1),
            )  # fmt: skip
        origins, sums, squares = check_result(state).reshape(3, groups, -1)
        offsets = sums / np.maximum(seen, 1)[:, None]
        return np.array([origins + offsets, np.maximum(squares - sums * offsets, 0)])

    return [
        (np.bincount(codes[part], minlength=groups), *moments)
        for part, moments in scan_columns(rows, summarise, least_rows=128 * groups)
    ]


def finite_columns(columns: Array, rows: Rows) -> Array:
    """``rows[:, columns]`` for rising columns, or a `NotFiniteError` about any column at all."""
    n, width = rows.shape
    if n * width < thresholds.THREADED_CHECK:
        return check_result(np.asarray(rows))[:, columns]
    chosen = np.empty((n, len(columns)), rows.dtype, order="F")

    def copy(blocks: Blocks, band: slice) -> Array:
        inside = slice(*np.searchsorted(columns, [band.start, band.stop]))
        for some, block in blocks:
            chosen[some, inside] = check_result(block)[:, columns[inside] - band.start]
        return np.empty(0)

    scan_columns(rows, copy)
    return chosen
