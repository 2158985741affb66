"""A gallery: points in the space of a score, and the identity of each."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.ids import in_one_type
from fastcross.data.labels import encode_labels
from fastcross.data.sources import cluster_for
from fastcross.identification.scores import Space
from fastcross.kernels.ranks import own_ranks
from fastcross.kernels.search import Found, top_k
from fastcross.runtime.memory import check_memory
from fastcross.runtime.threads import cut, run_tasks

_BLOCK_ITEMS = 2**17  # a block's points are still in cache when they are stored
_SLAB_ITEMS = 2**20  # of the projected probes that are searched for together
_CANDIDATES = 2**22


def _project(project: Callable[[Rows, Array], Any], rows: Rows, out: Array, start: int = 0) -> None:
    """Fill ``out`` from the rows from ``start`` on, so that a memory map is never read whole."""
    run_tasks(
        lambda block: project(rows[start + block.start : start + block.stop], out[block]),
        cut(len(out), max(_BLOCK_ITEMS // rows.shape[1], 32)),
    )


def probe_points(space: Space, rows: Rows, part: slice = slice(None)) -> Array:
    start, stop, _ = part.indices(rows.shape[0])
    check_memory((stop - start) * space.width, "the projected probes", "take fewer at a time")
    if cluster_for(rows):
        rows, start, stop = np.asarray(rows[start:stop]), 0, stop - start
    points = np.empty((stop - start, space.width))

    def project(block: Rows, out: Array) -> None:
        out[:] = space.probes(block)
        check_result(np.einsum("ij,ij->", out, out))

    _project(project, rows, points, start)
    return points


def search_rows(find: Callable[[Array, int], Found], space: Space, rows: Rows, k: int) -> Found:
    """What ``find`` gives for measured rows, which are projected a slab at a time."""
    n, width = rows.shape
    if type(rows) is np.ndarray and (n == 1 or n * max(width, space.width, k) <= _BLOCK_ITEMS):
        return find(space.probes(rows), k)
    check_memory(3 * n * k, "the matches", "ask for fewer, or split the probes")
    distances, entries = np.empty((n, k)), np.empty((n, k), np.int64)
    for slab in cut(n, max(_SLAB_ITEMS // space.width, 128)):
        distances[slab], entries[slab] = find(probe_points(space, rows, slab), k)
    return distances, entries


class Gallery:
    """Entries that never change. A longer gallery takes over the spare room after them."""

    def __init__(self, points: Array, ids: Array, room: Array | None = None) -> None:
        self.points, self.ids, self._room = points, ids, room

    def __reduce__(self) -> tuple[Any, ...]:
        here = self.here()
        return Gallery, (here.points, here.ids)

    def here(self) -> "Gallery":
        """The gallery with its points in this process, even if they lie on Dask's workers."""
        return Gallery(np.asarray(self.points), self.ids) if cluster_for(self.points) else self

    @classmethod
    def of(cls, space: Space, rows: Rows, ids: Array, before: "Gallery | None" = None) -> "Gallery":
        """The entries of ``before``, then those of these reference rows."""
        start = len(before.ids) if before else 0
        stop, room = start + len(ids), before._room if before else None
        ids = np.concatenate(in_one_type(before.ids, ids)) if before else ids.copy()
        earlier = [before.points] if before else []
        if cluster := cluster_for(rows, *earlier):
            added = cluster.kept(
                lambda block: space.entries(block, np.empty((len(block), space.width))), rows
            )
            return cls(np.concatenate([*earlier, added]), ids)
        if room is None or len(room) < stop:
            size = max(stop, start + start // 2)
            check_memory(size * space.width, "the projected gallery", "keep fewer components")
            room = np.empty((size, space.width))
            room[:start] = before.points if before else 0
        _project(space.entries, rows, room[start:stop])
        if before:
            before._room = None
        return cls(room[:stop], ids, room)

    @cached_property
    def identities(self) -> tuple[Array, Array]:
        """The sorted identities, and each entry's place among them."""
        if (self.ids[1:] > self.ids[:-1]).all():
            return self.ids, np.arange(len(self.ids))
        names, codes = encode_labels(self.ids)
        return names, codes.astype(np.int64)

    @cached_property
    def size(self) -> int:
        """The number of identities."""
        return len(self.identities[0])

    def nearest_entries(self, probes: Array, k: int) -> Found:
        return top_k(probes, self.points, k)

    def nearest_identities(self, probes: Array, k: int) -> Found:
        """The best entry of each of the k nearest identities."""
        m = len(self.ids)
        if k == 1 or self.size == m:
            return self.nearest_entries(probes, k)
        distances, entries = np.empty((len(probes), k)), np.empty((len(probes), k), np.int64)
        waiting, depth = np.arange(len(probes)), (k - 1) * min(-(-m // self.size), 4) + 1
        while len(waiting):  # look deeper for the probes that have met too few identities
            depth, short = min(depth, m), []
            for block in cut(len(waiting), max(_CANDIDATES // depth, 1)):
                rows = waiting[block]
                near, found = self.nearest_entries(probes[rows], depth)
                first = _first_of_each(self.identities[1][found])
                done = first.sum(axis=1) >= k
                first &= (first.cumsum(axis=1) <= k) & done[:, None]
                distances[rows[done]] = near[first].reshape(-1, k)
                entries[rows[done]] = found[first].reshape(-1, k)
                short.append(rows[~done])
            waiting, depth = np.concatenate(short), 4 * depth
        return distances, entries

    def places(self, ids: Array) -> Array:
        """Each identity's place among the gallery's, or -1 for a stranger."""
        names, ids = in_one_type(self.identities[0], ids)
        places = np.minimum(np.searchsorted(names, ids), len(names) - 1)
        return np.where(names[places] == ids, places, -1)

    def ranks(self, probes: Array, places: Array) -> tuple[Array, Array]:
        """The rank of each probe's identity, and the squared distance to its best entry."""
        points, codes = self.points, self.identities[1]
        if (codes[1:] < codes[:-1]).any():
            if self.size == len(codes):  # single entries are groups in any order
                return own_ranks(probes, points, np.arange(self.size), np.argsort(codes)[places])
            order = np.argsort(codes)
            points, codes = points[order], codes[order]
        return own_ranks(probes, points, codes, places)


def _first_of_each(codes: Array) -> Array:
    """Where each row has a code for the first time."""
    order = np.argsort(codes, axis=1, kind="stable")
    changes = np.diff(np.take_along_axis(codes, order, axis=1), prepend=-1) != 0
    first = np.empty(codes.shape, bool)
    np.put_along_axis(first, order, changes, axis=1)
    return first
