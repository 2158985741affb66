"""Choosing what is left to "auto": a few candidates, judged by their loss on held-out rows.

Rows that are not independent are held out together. The candidates, and the identities that give
their held-out losses, stand beside each solver.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.groups import members
from fastcross.data.labels import encode_labels
from fastcross.data.sparse import as_array
from fastcross.linalg.dependence import equal, joined, related_rows
from fastcross.linalg.whitening import unit_scales

# Rows half as far apart as others share three quarters of their noise, which misleads any choice.
# Holding out too much together costs a choice little.
_CLOSENESS = 0.5
_FEWEST_GROUPS = 2  # one group leaves nothing to train on
_FEWEST_REPRESENTATIVES = 3  # of a regression: two to fit a line, and one to test it


@dataclass(frozen=True, eq=False)
class Judged:
    """The rows on which candidates are judged: a fair sample of the ``count`` rows of a fit.

    Rows that were interpolated between others are left out: they would chain a class into one
    group.
    """

    views: tuple[Array, ...]
    labels: Array | None
    codes: Array  # from 0, shared by the rows that must be held out together
    count: int
    interpolated: bool  # whether any interpolated rows were left out
    kept: Array | None = None  # if so, a mask of the given rows that remain

    @classmethod
    def of(
        cls, views: Sequence[Array], labels: Array | None, groups: Array | None, hashes: Array,
        count: int,
    ) -> "Judged":  # fmt: skip
        """Group the rows that are not independent: copies, near copies, and those of one name.

        The rows come in the order of their ``hashes``. ``groups`` holds the user's name for each,
        or None. The names are ignored if they would join all the rows into one group.
        """
        classes = np.zeros(len(hashes), np.intp) if labels is None else encode_labels(labels)[1]
        *links, parents = related_rows(views, hashes, classes, _CLOSENESS)
        if groups is not None:
            firsts: dict[object, int] = {}
            named = [
                row if g is None else firsts.setdefault(g, row) for row, g in enumerate(groups)
            ]
            by_name = joined(len(hashes), [*links, equal(np.array(named))])
            links = [equal(by_name)] if by_name.max() >= _FEWEST_GROUPS - 1 else links
        codes = joined(len(hashes), links)
        kept = ~np.isin(hashes, hashes[parents[0]]) if parents.size else None
        if kept is not None:
            views, labels = [view[kept] for view in views], None if labels is None else labels[kept]
            codes = np.unique(codes[kept], return_inverse=True)[1]
        rows = tuple(as_array(view, np.float64) for view in views)
        return cls(rows, labels, codes, count, bool(parents.size), kept)

    @property
    def size(self) -> int:
        return len(self.codes)

    @property
    def complete(self) -> bool:
        return self.size == self.count

    @property
    def independent(self) -> bool:
        return not self.interpolated and self.codes.max() + 1 == self.size

    def thinned(self, most: int) -> "Judged":
        """The same with at most ``most`` rows of each group."""
        if np.bincount(self.codes).max() <= most:
            return self
        rows = np.sort(np.concatenate([group[:most] for group in members(self.codes)]))
        views, labels = tuple(view[rows] for view in self.views), self.labels
        return replace(
            self,
            views=views,
            labels=None if labels is None else labels[rows],
            codes=self.codes[rows],
        )

    @property
    def representatives(self) -> Array:
        """The first row of each group: these are independent. Too few groups give every row."""
        firsts = np.sort(np.unique(self.codes, return_index=True)[1])
        return firsts if len(firsts) >= _FEWEST_REPRESENTATIVES else np.arange(self.size)

    @cached_property
    def groups(self) -> Array:
        """`codes`, numbered class by class and by distance from the mean, which no unit changes.

        So ``groups % k`` gives stratified folds that depend on the rows alone.
        """
        sizes, distances = np.bincount(self.codes), np.zeros(self.size)
        for view in self.views:
            squares = (view - view.mean(axis=0)) ** 2
            distances += squares @ unit_scales(squares.sum(axis=0)) ** 2
        keys = [distances] if self.labels is None else [distances, encode_labels(self.labels)[1]]
        order = np.lexsort([np.bincount(self.codes, key) / sizes for key in keys])
        return np.argsort(order)[self.codes]


def first_within_error(losses: Array, groups: Array | None = None) -> int:
    """The earliest candidate within one standard error of the best, so that luck decides less.

    ``losses`` is (candidates, rows). The rows of a group count as one observation.
    """
    losses = losses / (np.abs(losses).max() or 1)  # or their squares could overflow
    excess = losses - losses[losses.sum(axis=1).argmin()]
    if groups is not None:
        excess = np.array([np.bincount(groups, row) for row in excess])
    errors = np.sqrt(excess.shape[1]) * excess.std(axis=1)
    return int(np.argmax(excess.sum(axis=1) <= errors + 1e-9 * np.abs(losses[0]).sum()))
