"""A bounded subset of rows that merges: those of lowest hash.

A hash depends on nothing but the row's values. So copies stay together, and neither the order of the
rows nor the batches in which they come can change the subset.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import take
from fastcross.data.labels import encode_labels, join_labels
from fastcross.data.sources import source_of
from fastcross.data.weights import (
    join_weights,
    weights_at,
)
from fastcross.kernels.projection import Map
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.choice import Judged
from fastcross.runtime.records import Record

_LEAST_ROWS, _ROWS_PER_FEATURE = 2048, 4  # the larger of these is the subset's size
_CLASS_ROWS = 8  # the fewest rows kept of each class, whatever their hashes
# Up to this total weight, rows are repeated and not drawn: a draw would lose too many of so few.
_MOST_REPEATED = 256
_MOST_COPIES = 8  # kept of any row, or one row of a discrete table would fill the subset


@dataclass(frozen=True, eq=False)
class Subset(Record):
    """Some rows of one view or of two, sorted by hash, which are a fair sample of ``count`` rows."""

    views: tuple[Array, ...]
    labels: Array | None
    groups: Array | None  # objects: the user's name of each row's group, or None
    indices: Array  # of each row, among all that were given
    hashes: Array
    count: int
    weights: Array | None = None

    @classmethod
    def of(
        cls, views: Sequence[Rows], labels: Rows | None = None, groups: Rows | None = None,
        first: int = 0, least: int = 0,
    ) -> "Subset":  # fmt: skip
        """The subset of these rows, which are numbered from ``first``.

        ``least`` raises its size above the usual one.
        """
        merged = partial(Subset.merged, least=least)
        return source_of(labels, groups, *views).numbered(partial(_of_block, first, least), merged)

    @classmethod
    def at(
        cls, rows: Array, views: Sequence[Rows], labels: Rows | None, groups: Rows | None, first: int,
        hashes: Array | None = None,
    ) -> "Subset":  # fmt: skip
        """A subset of exactly the ``rows`` at these indices, which is a sample of nothing more."""
        taken = tuple(take(view, rows) for view in views)
        return cls(
            taken,
            None if labels is None else take(labels, rows),
            None if groups is None else take(groups, rows).astype(object),
            first + rows,
            row_hashes(taken) if hashes is None else hashes[rows],
            len(rows),
        )

    @property
    def size(self) -> int:
        return len(self.hashes)

    @property
    def complete(self) -> bool:
        return self.size == self.count

    def __getitem__(self, rows: Array) -> "Subset":
        """Some of the rows, by index or mask. ``count`` becomes their number."""
        labels, groups = (None if a is None else a[rows] for a in (self.labels, self.groups))
        views, hashes = tuple(view[rows] for view in self.views), self.hashes[rows]
        weights = weights_at(self.weights, rows)
        return Subset(views, labels, groups, self.indices[rows], hashes, len(hashes), weights)

    def joined(self, other: "Subset") -> "Subset":
        """Every row of both, unsorted and uncut. They have labels only if both have."""
        if not (self.size and other.size):
            return replace(self if self.size else other, count=self.count + other.count)
        labels = groups = None
        if self.labels is not None and other.labels is not None:
            labels = join_labels(self.labels, other.labels)
        if self.groups is not None or other.groups is not None:
            names = [np.full(s.size, None) if s.groups is None else s.groups for s in (self, other)]
            groups = np.concatenate(names)
        return Subset(
            tuple(map(np.concatenate, zip(self.views, other.views, strict=True))), labels, groups,
            np.append(self.indices, other.indices), np.append(self.hashes, other.hashes),
            self.count + other.count, join_weights((self.weights, self.size), (other.weights, other.size)),
        )  # fmt: skip

    def __add__(self, other: "Subset") -> "Subset":
        return self.merged(other)

    def merged(self, other: "Subset", least: int = 0) -> "Subset":
        """The subset of the rows of both: joined, and cut back to those of lowest hash."""
        both = self.joined(other)
        rows = _lowest(both.hashes, both.labels, both.count, max(_size(both.views), least))
        return replace(both[rows], count=both.count)

    def weighted(self, weights: Array | None, first: int = 0) -> "Subset":
        """The same with its rows' ``weights``, out of a batch that is numbered from ``first``."""
        return replace(self, weights=weights_at(weights, self.indices - first))

    def repeated(self) -> "Subset | None":
        """The rows, each repeated as often as its weight says.

        None unless the subset is complete, and its weights are whole numbers with a small sum.
        """
        weights = self.weights
        if (
            weights is None
            or not self.complete
            or weights.sum() > _MOST_REPEATED
            or (weights % 1).any()
        ):
            return None
        return replace(self[np.repeat(np.arange(self.size), weights.astype(int))], weights=None)

    def drawn(self) -> Array:
        """A mask that draws each row with a probability in proportion to its weight w.

        The drawn rows can then stand for all of them without weights. The probability is w Σw /
        Σw², up to 1, so about Kish's effective number (Σw)² / Σw² are drawn, and all if the weights
        are equal. The hashes serve as random numbers. Each class keeps a few rows.
        """
        if self.weights is None:
            return np.ones(self.size, bool)
        shares = self.weights / self.weights.sum()
        lots = (self.hashes % 2**24) / 2**24 * (shares @ shares) / shares
        codes = np.zeros(self.size, int) if self.labels is None else encode_labels(self.labels)[1]
        order, drawn = np.lexsort((lots, codes)), lots < 1
        drawn[order[_ranks(codes[order]) < _CLASS_ROWS]] = True
        return drawn

    def ordered(self) -> "Subset":
        """In the order of the hashes, which `at` and `joined` do not keep."""
        return replace(self[np.argsort(self.hashes, kind="stable")], count=self.count)

    def of_view(self, view: int) -> "Subset":
        """One view alone, whose rows are copies if they agree in that view."""
        if len(self.views) == 1:
            return self
        views = (self.views[view],)
        return replace(self, views=views, hashes=row_hashes(views)).ordered()

    def mapped(self, function: Map) -> "Subset":
        return replace(self, views=(function(self.views[0]),))

    @cached_property
    def judged(self) -> Judged:
        return Judged.of(self.views, self.labels, self.groups, self.hashes, self.count)


def _size(views: Sequence[Rows]) -> int:
    return max(_LEAST_ROWS, _ROWS_PER_FEATURE * max(view.shape[1] for view in views))


def _of_block(
    start: int, least: int, first: int, labels: Rows | None, groups: Rows | None, *views: Rows
) -> Subset:
    hashes = row_hashes(views)
    rows = _lowest(hashes, labels, len(hashes), max(_size(views), least))
    return replace(Subset.at(rows, views, labels, groups, start + first, hashes), count=len(hashes))


def _lowest(hashes: Array, labels: Rows | None, count: int, size: int) -> Array:
    """The indices of the rows to keep, in the order of their hashes."""
    if count <= size and labels is None:
        return np.argsort(hashes)
    codes = np.zeros(len(hashes), np.int8) if labels is None else encode_labels(labels)[1]
    if count <= size:
        return np.lexsort((codes, hashes))
    sizes = np.bincount(codes)
    # Hashes are uniform, so few rows need sorting, unless copies leave those short.
    shares = np.maximum(1.25 * size / len(hashes), 4 * _CLASS_ROWS / sizes)
    limits = (np.minimum(shares, 1) * 2**32).astype(np.uint64)
    likely = np.flatnonzero(hashes >> 32 < (limits[0] if labels is None else limits[codes]))
    rows = _lowest_among(likely, hashes, codes, size)
    if len(rows) >= size and hashes[rows[size - 1]] >> 32 < limits.min():
        kept = np.bincount(codes[rows], minlength=len(sizes))
        if (kept >= np.minimum(sizes, _CLASS_ROWS)).all():
            return rows
    return _lowest_among(np.arange(len(hashes)), hashes, codes, size)


def _lowest_among(rows: Array, hashes: Array, codes: Array, size: int) -> Array:
    rows = rows[np.argsort(hashes[rows])]
    if (hashes[rows[1:]] == hashes[rows[:-1]]).any():
        rows = rows[np.lexsort((codes[rows], hashes[rows]))]
        rows = rows[_ranks(hashes[rows], codes[rows]) < _MOST_COPIES]
    by_class, kept = np.argsort(codes[rows], kind="stable"), np.arange(len(rows)) < size
    kept[by_class[_ranks(codes[rows[by_class]]) < _CLASS_ROWS]] = True
    return rows[kept]


def _ranks(*keys: Array) -> Array:
    """Each item's position in its run of equal keys."""
    positions = np.arange(len(keys[0]))
    starts = np.where(np.any([key[1:] != key[:-1] for key in keys], axis=0), positions[1:], 0)
    positions[1:] -= np.maximum.accumulate(starts)
    return positions
