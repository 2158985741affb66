"""The distances between the shapes of features, and their agglomeration."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.finite import check_result
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, aligned
from fastcross.kernels.tiles import Tile
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.threads import cut, round_up, row_blocks, run_tasks

LINKAGES = ("single", "complete", "average", "ward")  # in the kernel's order
# Shapes in a task. With fewer, BLAS spends its time on packing them; with more, Ctrl-C is slow.
_LEAST_BAND, _MOST_BAND = 64, 256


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
    length = n - window + 1 if window else n
    down, across = (1, tile.stride) if tile.by_column else (tile.stride, 1)
    row_offsets, column_offsets = order.astype(np.int64) * down, columns.astype(np.int64) * across
    scaling = scaling.take(columns, axis=1)
    step = round_up(n, 8) | 8  # an odd number of cache lines, so that shapes share no cache sets
    shapes, norms = aligned(count * step).reshape(count, step), np.empty(count)
    out = np.empty(count * (count - 1) // 2)

    def smooth(some: slice) -> None:
        kernel("shapes.smooth")(
            tile.items, tile.size, row_offsets, n, column_offsets[some], some.stop - some.start,
            *scaling[:, some], window, shapes[some], step,
        )  # fmt: skip
        shapes[some, length:] = 0
        np.vecdot(shapes[some], shapes[some], out=norms[some])

    def measure(band: slice) -> None:
        own, size = shapes[band], band.stop - band.start
        products = np.empty((size, count - band.start))
        np.matmul(own, own.T, out=products[:, :size])  # apart, so that BLAS does only a triangle
        np.matmul(own, shapes[band.stop :].T, out=products[:, size:])
        kernel("shapes.condense")(shapes, step, count, norms, band.start, band.stop, products, out)

    with serial_blas(), np.errstate(all="ignore"):
        run_tasks(smooth, row_blocks(count, 64 * n, unit=DOUBLE_STRIP))
        check_result(norms)
        run_tasks(measure, cut(count, min(max(-(-count // 8), _LEAST_BAND), _MOST_BAND)))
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
