"""The rank of each query's own group in a gallery, counted without a matrix of distances.

The count is that of direct differences in float64. The float32 prefilter of search, whose error is
bounded on both sides, decides all the rows that are not close to a tie.
"""

from itertools import pairwise, product

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, FLOAT_STRIP, aligned
from fastcross.kernels.prefilter import WIDEST_PREFILTER, Prefilter
from fastcross.kernels.search import SLAB_ROWS
from fastcross.runtime import thresholds
from fastcross.runtime.threads import round_up, row_blocks, run_tasks

_BATCH = 1024
_LARGEST_RADIUS = 1e30  # squared and scaled, as float32 limits must hold it


def own_ranks(queries: Array, gallery: Array, groups: Array, own: Array) -> tuple[Array, Array]:
    """Each query's rank, and the squared distance to the nearest row of its ``own`` group.

    The rank is the number of groups with a row at least that near, so ties count against the query.
    ``groups`` numbers the gallery's rows from 0, in rising order. All rows are finite float64.
    """
    n, (m, width) = len(queries), gallery.shape
    radii = np.empty(n)
    starts, stops = (np.searchsorted(groups, own, side) for side in ("left", "right"))
    run_tasks(
        lambda rows: kernel("ranks.nearest_in_range")(
            queries[rows], len(own[rows]), gallery, width, starts[rows], stops[rows], radii[rows]
        ),
        row_blocks(n, 8 * width * m / (groups[-1] + 1)),
    )
    direct = (
        n <= thresholds.FEW_QUERIES or n * m * (width + 16) < 100_000 or width > WIDEST_PREFILTER
    )
    prefilter = None if direct else Prefilter(gallery)
    most = min(max(2**22 // width, FLOAT_STRIP), _BATCH)
    if m > 16 * n:  # threads share the gallery, cut between groups
        blocks = row_blocks(n, 0, most=most)
        shards = row_blocks(m, min(n + 24, most) * (width + 8), most=SLAB_ROWS - 1)
    else:
        blocks = row_blocks(n, m * (width + 8), unit=FLOAT_STRIP, most=most)
        shards = row_blocks(m, 0, most=SLAB_ROWS - 1)
    edges = np.unique([*np.searchsorted(groups, [groups[shard.start] for shard in shards]), m])
    tasks = list(product(blocks, [slice(*edge) for edge in pairwise(edges)]))

    def count(task: tuple[slice, slice]) -> Array:
        rows, shard = task
        return _count(queries[rows], gallery[shard], groups[shard], radii[rows], prefilter)

    ranks = np.zeros(n, np.int64)
    for (rows, _), counts in zip(tasks, run_tasks(count, tasks), strict=True):
        ranks[rows] += counts
    return ranks, radii


def _count(
    queries: Array, gallery: Array, groups: Array, radii: Array, prefilter: Prefilter | None
) -> Array:
    n, (m, width) = len(queries), gallery.shape
    counts, arguments = np.empty(n, np.int64), (queries, n, gallery, m, width, groups, radii)
    if prefilter and float(radii.max()) * prefilter.scale**2 < _LARGEST_RADIUS:
        batch, stride = round_up(n, FLOAT_STRIP), round_up(width, DOUBLE_STRIP)
        chunk = round_up(min(m, max(2**16 // stride, 1)), FLOAT_STRIP)
        work = aligned(batch * (width + 4) + chunk * (stride + 1), np.float32)
        if kernel("ranks.prefiltered_count")(
            *arguments, prefilter.origin, prefilter.scale, chunk, work, np.empty(batch), counts
        ):
            return counts
    kernel("ranks.direct_count")(*arguments, counts)
    return counts
