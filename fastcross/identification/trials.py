"""One set of probes against one gallery: ranks, precision, and counts of impostors.

Whatever needs every score takes a block of probes at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import TypeVar

import numpy as np

from fastcross.data.arrays import Array
from fastcross.identification.gallery import Gallery
from fastcross.identification.metrics import as_scores
from fastcross.kernels.distances import distance_matrix
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut, run_tasks

Summary = TypeVar("Summary")
Classes = tuple[Array, Array]  # of the probes and of the entries, as numbers

_BLOCK_ITEMS = 2**18
_FEWEST_ROWS = 8
_TIE = 1e-11  # above the rounding of a distance matrix


@dataclass(frozen=True, eq=False)
class Trial(Record):
    probes: Array  # in the space of the metric
    gallery: Gallery
    indices: Array  # of each probe's identity among the gallery's, or -1 for a stranger
    metric: str
    classes: Classes | None
    ranks: Array  # of the probes that are not strangers
    genuine: Array  # their scores against their own identities

    @classmethod
    def of(
        cls, probes: Array, gallery: Gallery, ids: Array, metric: str, classes: Classes | None
    ) -> "Trial":
        indices = gallery.indices(ids)
        known = indices >= 0
        if not known.any():
            raise ValueError(
                f"no probe's identity is in the gallery: the first is {ids.tolist()[0]!r}"
            )
        ranks, distances = gallery.ranks(probes if known.all() else probes[known], indices[known])
        return cls(probes, gallery, indices, metric, classes, ranks, as_scores(distances, metric))

    @cached_property
    def rivals(self) -> Array:
        """Each probe's best score against an identity that is not its own."""
        distances, entries = self.gallery.nearest_identities(self.probes, min(2, self.gallery.size))
        others = self.gallery.identities[1][entries] != self.indices[:, None]
        return np.where(others, as_scores(distances, self.metric), np.inf).min(axis=1)

    def _each_block(
        self, summarise: Callable[[slice, Array], Summary], points: Array
    ) -> list[Summary]:
        return run_tasks(
            lambda rows: summarise(rows, distance_matrix(self.probes[rows], points, squared=True)),
            cut(len(self.probes), max(_BLOCK_ITEMS // len(points), _FEWEST_ROWS)),
        )

    def average_precisions(self) -> Array:
        """Of each probe that has a relevant entry. Among ties, relevant entries come last."""
        wanted, offered = self.classes or (self.indices, self.gallery.identities[1])

        def precisions(rows: slice, distances: Array) -> Array:
            # Bit patterns sort as distances do, and the sign bit makes room for the relevance.
            keys = distances.view(np.uint64)
            keys <<= np.uint64(1)
            keys |= wanted[rows, None] == offered
            keys.sort(axis=1)
            relevant = (keys.astype(np.uint8) & 1).view(bool)
            probe, position = np.divmod(np.flatnonzero(relevant), len(offered))
            counts = np.bincount(probe)
            found = np.arange(1, len(probe) + 1) - (counts.cumsum() - counts)[probe]
            return np.bincount(probe, found / (position + 1))[counts > 0] / counts[counts > 0]

        return np.concatenate(self._each_block(precisions, self.gallery.points))

    def impostors(self, thresholds: Array) -> tuple[Array, int]:
        """How many false claims score below, and at most, each rising threshold; and their number.

        Every probe claims each identity but its own.
        """
        points, codes = self.gallery.points, self.gallery.identities[1]
        order = np.argsort(codes)
        starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
        columns = order  # of each identity's score
        if several := len(starts) < len(codes):
            points, columns = points[order], np.arange(len(starts))
        low, high = thresholds * (1 - _TIE), thresholds * (1 + _TIE)
        counts, lock = np.zeros((2, len(thresholds)), np.int64), Lock()

        def tally(rows: slice, distances: Array) -> None:
            if several:
                distances = np.minimum.reduceat(distances, starts, axis=1)
            scores, indices = as_scores(distances, self.metric), self.indices[rows]
            scores[np.flatnonzero(indices >= 0), columns[indices[indices >= 0]]] = np.inf
            scores = scores[scores <= high[-1]]
            scores.sort()
            found = np.searchsorted(scores, low, "left"), np.searchsorted(scores, high, "right")
            with lock:
                counts[:] += found

        self._each_block(tally, points)
        return counts, len(self.probes) * len(starts) - len(self.ranks)
