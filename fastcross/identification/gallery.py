"""A gallery: points in the space of a metric, and the identity of each."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.ids import in_one_type
from fastcross.data.labels import encode_labels
from fastcross.data.sources import source_of
from fastcross.identification.metrics import Space
from fastcross.kernels.codes import Codes
from fastcross.kernels.layout import is_native
from fastcross.kernels.ranks import own_ranks
from fastcross.kernels.search import Found, packed_top_k, top_k
from fastcross.runtime.memory import check_memory
from fastcross.runtime.records import Record
from fastcross.runtime.registry import State
from fastcross.runtime.settings import options
from fastcross.runtime.threads import cut, run_tasks

_BLOCK_ITEMS = 2**17  # a block's points are still in cache when they are stored
_SLAB_ITEMS = 2**20  # of the projected probes that are searched for together
_CANDIDATES = 2**22
_LOOSE = 1 / 16  # of the entries may lack codes; a row takes 8 times as long to scan as its codes


def _project(
    project: Callable[[Rows, Array], Array], rows: Rows, out: Array, start: int = 0
) -> None:
    """Fill ``out`` from the rows from ``start`` on, so that a memory map is never read whole."""
    run_tasks(
        lambda block: project(rows[start + block.start : start + block.stop], out[block]),
        cut(len(out), max(_BLOCK_ITEMS // rows.shape[1], 32)),
    )


def probe_points(space: Space, rows: Rows, part: slice = slice(None)) -> Array:
    start, stop, _ = part.indices(rows.shape[0])
    check_memory((stop - start) * space.width, "the projected probes", "take fewer at a time")
    points = np.empty((stop - start, space.width))
    rows, start = source_of(rows).window(start, stop)
    with options(threads=None if space.thread_safe else 1):
        _project(space.probes, rows, points, start)
    return points


def entry_points(space: Space, rows: Rows) -> Array:
    points = np.empty((rows.shape[0], space.width))
    _project(space.entries, rows, points)
    return points


def search_rows(find: Callable[[Array, int], Found], space: Space, rows: Rows, k: int) -> Found:
    """What ``find`` gives for measured rows, which are projected a slab at a time."""
    n = rows.shape[0]
    check_memory(3 * n * k, "the matches", "ask for fewer, or split the probes")
    distances, entries = np.empty((n, k)), np.empty((n, k), np.int64)
    for slab in cut(n, max(_SLAB_ITEMS // space.width, 128)):
        distances[slab], entries[slab] = find(probe_points(space, rows, slab), k)
    return distances, entries


class Gallery(Record):
    """Entries that never change. A longer gallery takes over the spare ``room`` after them."""

    packed: Codes | None = None  # of the first entries, from an earlier search

    def __init__(self, points: Array, ids: Array, room: Array | None = None) -> None:
        self.points, self.ids, self.room = points, ids, room

    def __getstate__(self) -> State:
        state = super().__getstate__() | {"points": np.asarray(self.points), "room": None}
        state.pop("packed", None)
        return state

    def here(self) -> "Gallery":
        """The gallery with its points in this process, even if they lie on Dask's workers."""
        return Gallery(np.asarray(self.points), self.ids)

    @classmethod
    def of(cls, space: Space, rows: Rows, ids: Array, before: "Gallery | None" = None) -> "Gallery":
        """The entries of ``before``, then those of these reference rows."""
        earlier, room = (before.points, before.room) if before else (None, None)
        ids = np.concatenate(in_one_type(before.ids, ids)) if before else ids.copy()
        project = partial(_project, space.entries)
        points, room = source_of(earlier, rows).appended(project, space.width, room)
        gallery = cls(points, ids, room)
        if before:
            before.room, gallery.packed = None, before.packed
        return gallery

    @cached_property
    def identities(self) -> tuple[Array, Array]:
        """The sorted identities, and each entry's index among them."""
        if (self.ids[1:] > self.ids[:-1]).all():
            return self.ids, np.arange(len(self.ids))
        names, codes = encode_labels(self.ids)
        return names, codes.astype(np.int64)

    @cached_property
    def size(self) -> int:
        """The number of identities."""
        return len(self.identities[0])

    def nearest_entries(self, probes: Array, k: int) -> Found:
        points, codes = self.points, self.packed
        if not is_native(points):
            return top_k(probes, points, k)
        if not codes or codes.count < (1 - _LOOSE) * len(points):
            codes = self.packed = Codes.kept(points)
        edge = codes.count if codes else 0
        parts = (points[:edge], codes), (points[edge:], None)
        return packed_top_k(probes, [part for part in parts if len(part[0])], k)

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

    def indices(self, ids: Array) -> Array:
        """Each identity's index among the gallery's, or -1 for a stranger."""
        names, ids = in_one_type(self.identities[0], ids)
        indices = np.minimum(np.searchsorted(names, ids), len(names) - 1)
        return np.where(names[indices] == ids, indices, -1)

    def ranks(self, probes: Array, indices: Array) -> tuple[Array, Array]:
        """The rank of each probe's identity, and the squared distance to its best entry."""
        points, codes = self.points, self.identities[1]
        if (codes[1:] < codes[:-1]).any():
            if self.size == len(codes):  # single entries are groups in any order
                return own_ranks(probes, points, np.arange(self.size), np.argsort(codes)[indices])
            order = np.argsort(codes)
            points, codes = points[order], codes[order]
        return own_ranks(probes, points, codes, indices)


def _first_of_each(codes: Array) -> Array:
    """Where each row has a code for the first time."""
    order = np.argsort(codes, axis=1, kind="stable")
    changes = np.diff(np.take_along_axis(codes, order, axis=1), prepend=-1) != 0
    first = np.empty(codes.shape, bool)
    np.put_along_axis(first, order, changes, axis=1)
    return first
