"""The distances between the shapes of features, and their agglomeration."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.finite import check_result
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, aligned
from fastcross.kernels.tiles import Tile
from fastcross.runtime.threads import cut, round_up, row_blocks, run_tasks

LINKAGES = ("single", "complete", "average", "ward")  # in the kernel's order
_BLOCK = 192


def row_starts(count: int) -> Array:
    """Among the condensed distances of ``count`` items, the pair i < j is at ``row_starts[i] + j``."""
    i = np.arange(count, dtype=np.int64)
    return i * count - (i + 1) * (i + 2) // 2


def shape_distances(tile: Tile, order: Array, columns: Array, scaling: Array, window: int) -> Array:
    """The condensed Euclidean distances between the shapes of some columns.

    A shape is ``((x - low) - above) * scale`` over the rows in ``order``, summed from the start, or
    over each ``window`` rows if that is not 0. ``scaling`` holds those three for every column.
    """
    n, count = tile.height, len(columns)
    padded = columns[np.minimum(np.arange(round_up(count, DOUBLE_STRIP)), count - 1)]
    down, across = (1, tile.stride) if tile.by_column else (tile.stride, 1)
    row_offsets, column_offsets = order.astype(np.int64) * down, padded.astype(np.int64) * across
    scaling = scaling.take(padded, axis=1)
    step = (n | 1) * DOUBLE_STRIP  # an odd number of strips, so that panels share no cache sets
    panels, norms = aligned(len(padded) // DOUBLE_STRIP * step), np.empty(len(padded))

    def smooth(some: slice) -> None:
        kernel("shapes.shape_panels")(
            tile.items, tile.size, row_offsets, n, column_offsets[some], some.stop - some.start,
            *scaling[:, some], window, panels[some.start // DOUBLE_STRIP * step :], step, norms[some],
        )  # fmt: skip

    run_tasks(smooth, row_blocks(len(padded), 64 * n, unit=DOUBLE_STRIP))
    check_result(norms)
    length, out = n - window + 1 if window else n, np.empty(count * (count - 1) // 2)

    def measure(band: slice) -> None:
        kernel("shapes.shape_distances")(
            panels, step, length, count, norms, band.start, band.stop, _BLOCK,
            aligned(round_up(band.stop - band.start, DOUBLE_STRIP) * _BLOCK), out,
        )  # fmt: skip

    most = min(_BLOCK, count // 8) if count * count * length > 10**7 else _BLOCK
    run_tasks(measure, cut(count, round_up(max(most, 1), DOUBLE_STRIP)))
    return out


def agglomerate(distances: Array, count: int, linkage: str) -> tuple[Array, Array]:
    """Each merge's height, and the lowest member of its two clusters. ``distances`` is overwritten.

    A merge comes after those that made its clusters, but heights are not sorted.
    """
    pairs, heights = np.empty((count - 1, 2), np.int64), np.empty(count - 1)
    state = np.arange(count, dtype=np.int64), row_starts(count), np.ones(count)
    chain = np.zeros(count + 2, np.int64)
    for merges in cut(count - 1, 512):  # so that Ctrl-C is prompt
        kernel("shapes.agglomerate")(
            distances, count, LINKAGES.index(linkage), merges.start, merges.stop, *state, chain,
            pairs, heights,
        )  # fmt: skip
    return heights, pairs
