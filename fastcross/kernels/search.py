"""Exact top-k search: which kernel, on which blocks.

Small jobs and few queries take differences of the rows where they lie. For many queries, a float32
prefilter shortlists rows for each, or in a large gallery 8-bit codes rule most out. Long rows, a large
k and the queries that either leaves unresolved go through a heap behind the float32 prefilter. Every
route gives the same answer, so the blocks are free to follow the thread count.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.finite import NotFiniteError, not_finite
from fastcross.data.sources import source_of
from fastcross.kernels.backends import kernel
from fastcross.kernels.codes import Codes, codes_help, codes_pay
from fastcross.kernels.layout import (
    FLOAT_STRIP,
    ROW_PADDING,
    is_native,
    most_rows,
    native,
)
from fastcross.kernels.prefilter import Prefilter, prefilter_pays, shortlist_length
from fastcross.runtime import thresholds
from fastcross.runtime.settings import thread_count
from fastcross.runtime.threads import cut, row_blocks, run_tasks

Found = tuple[Array, Array]  # squared distances and indices, each (queries, k)
Transform = Callable[[Rows], Array]
Part = tuple[Array, Codes | None]  # native rows of a gallery, and their codes

SLAB_ROWS = 2**24  # shortlists count rows in float32
_PAIR, _QUERY = 50, 5000  # what each costs a direct search, in differences of one feature
_SPEED = 0.8  # the work of a multiply-add in the prefilter, beside one in the other kernels
_CODED_SPEED = 0.3  # codes take about 0.4 of its time
_CODED_BATCH = 512  # queries, whose rows and heaps stay in cache
_LONGEST_SORT = 64  # as in the kernels


def top_k(queries: Rows, gallery: Rows, k: int, transform: Transform | None = None) -> Found:
    """The k nearest gallery rows to each query, after ``transform`` has been applied to both.

    The results for Dask queries are lazy.
    """
    k = min(k, gallery.shape[0])

    def search_shard(first_query: int, block: Rows, first_entry: int, shard: Rows) -> Found:
        try:
            distances, indices = _search_slabs(block, shard, k, transform)
        except NotFiniteError:  # a lazy result has no caller left to say where
            where = not_finite(queries=(block, first_query), gallery=(shard, first_entry))
            raise NotFiniteError(where) from None
        return distances, indices + first_entry if first_entry else indices

    return source_of(queries, gallery).crossed(
        search_shard,
        lambda earlier, later: merge([earlier, later], k),
        like=lambda: (np.empty((0, k)), np.empty((0, k), np.int64)),
    )


def packed_top_k(queries: Rows, parts: Sequence[Part], k: int) -> Found:
    """`top_k` in a gallery of successive parts, each with its codes or None."""
    found: list[Found] = []
    start = 0
    for rows, codes in parts:
        long_scan = queries.shape[0] * rows.nbytes > thresholds.CODED_SCAN
        if codes and long_scan and codes_help(len(rows), rows.shape[1], k):
            distances, indices = _search_slab(queries, rows, k, native, codes)
        else:
            distances, indices = _search_slabs(queries, rows, min(k, len(rows)), None)
        found = [
            merge([*found, (distances, indices + start)], k) if start else (distances, indices)
        ]
        start += len(rows)
    return found[0]


def _search_slabs(queries: Rows, gallery: Rows, k: int, transform: Transform | None) -> Found:
    n, (m, width) = queries.shape[0], gallery.shape
    if queries.shape[1] != width:
        raise ValueError(f"the queries have {queries.shape[1]} features, but the gallery {width}")
    prepare = transform or native
    if (n + 2) * m * (width + _PAIR) < thresholds.SMALL_SEARCH:
        queries, gallery = prepare(queries), prepare(gallery)
        return quick_top_k(queries, gallery, k) or _search_rows(queries, gallery, k, native)
    in_place = transform is None and is_native(gallery)
    items = thresholds.GALLERY_ITEMS if in_place else thresholds.CONVERTED_GALLERY_ITEMS
    first, *others = cut(m, min(max(items // width, 256), SLAB_ROWS))
    found = _search_slab(queries, gallery[first], k, prepare)
    for slab in others:
        distances, indices = _search_slab(queries, gallery[slab], k, prepare)
        found = merge([found, (distances, indices + slab.start)], k)
    return found


def quick_top_k(queries: Data, gallery: Data, k: int) -> Found | None:
    """`top_k` with no blocks or threads; None unless the job is small and nothing is amiss.

    It takes any input, so that one query against a few thousand rows skips the usual checks, which
    would add half to its time.
    """
    if not (
        type(queries) is np.ndarray and type(gallery) is np.ndarray
    ):  # a subclass may mask values
        return None
    if not (is_native(queries) and is_native(gallery) and queries.ndim == gallery.ndim == 2):
        return None
    (n, width), (m, same) = queries.shape, gallery.shape
    work = (n + 2) * m * (width + _PAIR) + n * _QUERY
    if not (
        n
        and work < thresholds.SMALL_SEARCH
        and 0 < width == same
        and 0 < k <= m
        and k <= _LONGEST_SORT
    ):
        return None
    distances, indices = np.empty((n, k)), np.empty((n, k), np.int64)
    prefiltered = work > thresholds.PREFILTER_SETUP and prefilter_pays(n, gallery, k)
    if prefiltered and _prefilter_at_once(queries, gallery, distances, indices):
        return distances, indices
    try:
        _search_directly(queries, gallery, distances, indices)
    except NotFiniteError:
        return None
    return distances, indices


def _prefilter_at_once(queries: Array, gallery: Array, distances: Array, indices: Array) -> bool:
    """Fill in a small job's results; false if float32 cannot do it."""
    (n, k), (m, width) = distances.shape, gallery.shape
    slots = shortlist_length(n, m, width, k)
    unresolved = Prefilter(gallery).search(queries, k, slots, distances, indices)
    if unresolved > 0:
        rows = (indices[:, 0] < 0).nonzero()[0]
        found = np.empty((unresolved, k)), np.empty((unresolved, k), np.int64)
        _search_directly(queries[rows], gallery, *found)
        distances[rows], indices[rows] = found
    return unresolved >= 0


def merge(parts: list[Found], k: int) -> Found:
    """The best k of results from successive parts of a gallery."""
    distances, indices = (np.concatenate(side, axis=1) for side in zip(*parts, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    each = np.arange(len(order))[:, None]
    return distances[each, order], indices[each, order]


def _search_slab(
    queries: Rows, gallery: Rows, k: int, prepare: Transform, codes: Codes | None = None
) -> Found:
    """With few queries, threads share out the gallery; otherwise the queries."""
    n, (m, width) = queries.shape[0], gallery.shape
    # Each shard starts its lists afresh, so shards are few unless they have to be converted.
    in_place = prepare is native and is_native(gallery)
    few = FLOAT_STRIP if codes or (in_place and codes_pay(n, m, width, k)) else 512
    if m > 8 * n and m > 64 * k * (1 + n // 16) and n < few * thread_count():
        work = (n + 16) * (width + 8) * (_CODED_SPEED if codes else _SPEED)
        shards = row_blocks(m, work, unit=FLOAT_STRIP, ample=2**20 if in_place else 1024 * k)
        if len(shards) > 1:
            block = prepare(queries)
            parts = run_tasks(
                lambda s: _search_rows(block, prepare(gallery[s]), k, native, codes and codes[s]),
                shards,
            )
            return merge([(d, i + s.start) for (d, i), s in zip(parts, shards, strict=True)], k)
    return _search_rows(queries, prepare(gallery), k, prepare, codes)


def _search_rows(
    queries: Rows, gallery: Array, k: int, prepare: Transform, codes: Codes | None = None
) -> Found:
    """Threads share out the queries, and then those that codes or shortlists left unresolved."""
    n, (m, width) = queries.shape[0], gallery.shape
    k = min(k, m)
    distances, indices = np.empty((n, k)), np.empty((n, k), np.int64)
    if not codes and codes_pay(n, m, width, k):
        codes = Codes.of(gallery)
    direct = not prefilter_pays(n, gallery, k)
    prefilter = None if direct or codes else Prefilter(gallery)
    slots = shortlist_length(n, m, width, k) if prefilter else 0

    def search(rows: slice | Array, slots: int) -> bool:
        """Whether any of these queries is left unresolved."""
        block = prepare(queries[rows])
        found = distances[rows], indices[rows]
        if codes:
            unresolved = codes.search(block, gallery, *found)
        else:
            unresolved = prefilter.search(block, k, slots, *found) if prefilter else -1
        if unresolved < 0:
            _search_directly(block, gallery, *found)
        elif k > _LONGEST_SORT:
            _sort_heaps(*found)
        if not isinstance(rows, slice):
            distances[rows], indices[rows] = found
        return unresolved > 0

    speed = _CODED_SPEED if codes else _SPEED
    work = ((m + 30 * k) * (width + (_PAIR if direct else 8)) + 2000 * k) * speed
    most = (
        most_rows(queries)
        if prepare is native
        else thresholds.CONVERTED_GALLERY_ITEMS // 4 // width + 1
    )
    most = _CODED_BATCH if codes else most and max(most, 256)
    unit = FLOAT_STRIP if slots else ROW_PADDING // 2 if n > ROW_PADDING else 1
    blocks = row_blocks(n, work, unit=unit, most=most, ample=1 if direct else 256)
    if any(run_tasks(lambda rows: search(rows, slots), blocks)):
        pending, codes = np.flatnonzero((indices < 0).any(axis=1)), None
        prefilter = Prefilter(gallery) if prefilter_pays(len(pending), gallery, k) else None
        blocks = row_blocks(len(pending), work, unit=ROW_PADDING, most=4096, ample=256)
        run_tasks(lambda rows: search(pending[rows], 0), blocks)
    return distances, indices


def _search_directly(queries: Array, gallery: Array, distances: Array, indices: Array) -> None:
    (n, k), (m, width) = distances.shape, gallery.shape
    if not kernel("search.direct_search")(
        queries, queries.itemsize, n, gallery, gallery.itemsize, m, width, k, distances, indices
    ):  # fmt: skip
        raise NotFiniteError
    if k > _LONGEST_SORT:
        _sort_heaps(distances, indices)


def _sort_heaps(distances: Array, indices: Array) -> None:
    """Sort long results in place. The fast sort is not stable, so rows with ties are redone."""
    n, k = distances.shape
    for rows in cut(n, max(2**15 // k, 1)):
        near, found = distances[rows], indices[rows]
        starts = np.arange(0, near.size, k)[:, None]
        order = near.argsort(axis=1) + starts
        near[:] = near.take(order)
        found[:] = found.take(order)
        steps = near[:, 1:] != near[:, :-1]
        if not steps.all():
            ranks = np.zeros(near.shape, np.int64)
            ranks[:, 1:] = steps.cumsum(axis=1) * (found.max() + 1)
            found[:] = np.sort(ranks + found, axis=1) - ranks
