"""Exact search of a gallery in shards: each gives its best k, and those are merged."""

from functools import partial
from operator import itemgetter
from typing import Any

import dask
import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.dask_blocks import cells, folded, in_blocks, joined
from fastcross.data.finite import Inputs, NotFiniteError, check_finite
from fastcross.kernels.search import Found, Transform, merge, top_k


def sharded_top_k(queries: Rows, gallery: Rows, k: int, transform: Transform | None) -> Found:
    """`top_k`. The results are lazy if the queries are."""
    lazy, k = dask.is_dask_collection(queries), min(k, gallery.shape[0])
    blocks = in_blocks(queries)
    found = cells(partial(_search_shard, k, transform, lazy), blocks, in_blocks(gallery))
    best = folded(found, lambda earlier, later: merge([earlier, later], k))[:, 0]
    sides: Any = [
        joined(best, blocks[0].chunks[0], np.empty((0, k), dtype), itemgetter(side))
        for side, dtype in enumerate((np.float64, np.int64))
    ]
    return tuple(sides) if lazy else dask.compute(*sides)


def _search_shard(
    k: int, transform: Transform | None, lazy: bool,
    first_query: int, queries: Array, first_entry: int, shard: Array,
) -> Found:  # fmt: skip
    try:
        distances, indices = top_k(queries, shard, k, transform)
    except NotFiniteError:
        if not lazy:
            raise  # the caller is still waiting, and knows the inputs' names
        check_finite(queries, "queries", first_query)
        with Inputs(first_entry, queries=queries, gallery=shard):
            raise
    return distances, indices + first_entry
