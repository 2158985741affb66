"""Exact top-k search: which kernel, on which blocks.

A few queries are measured directly. Otherwise a float32 screen shortlists rows for each query, and
the queries that it leaves in doubt, like all those with a large k, go through a heap. Every route
gives the same answer, so the blocks are free to follow the thread count.
"""

import math
from collections.abc import Callable

import numpy as np

from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import (
    DOUBLE_STRIP,
    FLOAT_STRIP,
    aligned,
    is_native,
    most_rows,
    native,
    round_up,
    typical_row,
)
from fastcross.kernels.settings import thread_count
from fastcross.kernels.threads import cut, row_blocks, run_tasks
from fastcross.validation import Array, NotFiniteError, Rows

Found = tuple[Array, Array]  # squared distances and indices, each (queries, k)
Transform = Callable[[Rows], Array]

FEW_QUERIES = 3
LONGEST_SHORTLIST = 48
WIDEST_SCREEN = 2**20  # the rounding bound holds up to this many features
SLAB_ROWS = 2**24  # shortlists count rows in float32
SLAB_ITEMS = 2**26
CONVERTED_SLAB_ITEMS = 2**22


def top_k(queries: Rows, gallery: Rows, k: int, transform: Transform | None = None) -> Found:
    """The k nearest gallery rows to each query, after ``transform`` has been applied to both."""
    m, width = gallery.shape
    in_place = transform is None and is_native(gallery)
    items = SLAB_ITEMS if in_place else CONVERTED_SLAB_ITEMS
    prepare = transform or native
    found: Found | None = None
    for slab in cut(m, min(max(items // width, 256), SLAB_ROWS)):
        part = _search_slab(queries, prepare(gallery[slab]), k, prepare)
        found = part if found is None else merge([found, (part[0], part[1] + slab.start)], k)
    assert found is not None
    return found


def merge(parts: list[Found], k: int) -> Found:
    """The best k of results from successive parts of a gallery."""
    distances, indices = (np.concatenate(side, axis=1) for side in zip(*parts, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    each = np.arange(len(order))[:, None]
    return distances[each, order], indices[each, order]


def _search_slab(queries: Rows, gallery: Array, k: int, prepare: Transform) -> Found:
    n, (m, width) = queries.shape[0], gallery.shape
    if m > 64 * max(n, k) and n < 512 * thread_count():
        shards = row_blocks(m, (n + 24) * (width + 8))
        if len(shards) > 1:
            block = prepare(queries)
            parts = run_tasks(lambda shard: _search_rows(block, gallery[shard], k, native), shards)
            return merge([(d, i + s.start) for (d, i), s in zip(parts, shards, strict=True)], k)
    return _search_rows(queries, gallery, k, prepare)


def _search_rows(queries: Rows, gallery: Array, k: int, prepare: Transform) -> Found:
    n, (m, width) = queries.shape[0], gallery.shape
    k = min(k, m)
    distances, indices = np.empty((n, k)), np.empty((n, k), np.int64)
    direct = (
        n <= FEW_QUERIES or n * m * (width + 16) < 400_000 or 2 * k > m or width > WIDEST_SCREEN
    )
    screen = None if direct else _Screen(gallery)
    slots = k + (1 if m * width < 50_000 else 2)
    slots = slots if slots <= min(LONGEST_SHORTLIST, m) else 0

    def search(rows: slice | Array, slots: int) -> None:
        block = prepare(queries[rows])
        found = distances[rows], indices[rows]
        if not (screen and screen.search(block, k, slots, *found)):
            arguments = block, block.itemsize, len(block), gallery, gallery.itemsize, m, width, k
            if not kernel("search.direct_search")(*arguments, *found):
                raise NotFiniteError
        if not isinstance(rows, slice):
            distances[rows], indices[rows] = found

    work = (m + 30 * k) * (width + 8) * (8 if direct else 1)
    most = most_rows(queries) if prepare is native else CONVERTED_SLAB_ITEMS // 4 // width
    blocks = row_blocks(n, work, unit=FLOAT_STRIP, most=most and max(most, 256))
    run_tasks(lambda rows: search(rows, slots), blocks)
    if screen and slots:
        doubtful = np.flatnonzero(indices[:, 0] < 0)
        if len(doubtful) <= FEW_QUERIES:
            screen = None
        blocks = row_blocks(len(doubtful), work, unit=FLOAT_STRIP, most=4096)
        run_tasks(lambda rows: search(doubtful[rows], 0), blocks)
    return distances, indices


class _Screen:
    """A gallery, with the origin and the power of two that bring its rows near 1."""

    def __init__(self, gallery: Array) -> None:
        self.gallery = gallery
        self.origin = typical_row(gallery)
        with np.errstate(all="ignore"):
            spread = np.abs(gallery[:: max(len(gallery) // 4, 1)] - self.origin).max()
        self.scale = 2.0 ** -min(max(math.frexp(spread)[1], -400), 400)

    def search(self, queries: Array, k: int, slots: int, distances: Array, indices: Array) -> bool:
        """Fill in the results, by shortlists or else by heaps; false if float32 cannot do it."""
        n, gallery, (m, width) = len(queries), self.gallery, self.gallery.shape
        stride = round_up(width, DOUBLE_STRIP)
        # A chunk of the gallery is packed once per batch of queries; both stay in cache.
        chunk = round_up(min(m, max(2**16 // stride, 1)), FLOAT_STRIP)
        batches = -(-n // min(max(2**22 // stride, FLOAT_STRIP), 1024))
        batch = round_up(-(-n // batches), FLOAT_STRIP)
        work = aligned(batch * (width + 2 * slots + 1) + chunk * (stride + 1), np.float32)
        name, lists = ("search.shortlist_search", (slots,)) if slots else ("search.heap_search", ())
        return bool(
            kernel(name)(
                queries, queries.itemsize, n, gallery, gallery.itemsize, m, width, k, self.origin,
                self.scale, *lists, batch, chunk, work, np.empty(batch), distances, indices,
            )
        )  # fmt: skip
