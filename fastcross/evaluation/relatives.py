"""The rows that must be held out with a tested row, because they repeat it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch, Fold, take
from fastcross.data.labels import encode_labels, join_labels
from fastcross.data.sources import computed, source_of
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.dependence import Links, Related, chance_explains, equal, joined, related_rows
from fastcross.linalg.subset import Subset

# Stricter than for choosing, as a false alarm here changes what is measured. Frames of one face a
# moment apart, in the CMU set, begin at about this ratio.
_CLOSENESS = 0.2
_LEAST_PROBES = 4  # of 32 must meet near copies; fewer could not move an error by many points
_MOST_COMPARED = 20_000  # rows, each with all the others, in some seconds


@dataclass(frozen=True, eq=False)
class Relatives:
    """Of ``count`` tested rows, followed by the further labelled rows.

    Each row has *sources*: the set of its copies, and if it was interpolated, those of its two ends.
    Rows that share a source leave together.
    """

    count: int
    codes: Array  # shared by copies
    parents: Links  # interpolated rows, and their ends

    @classmethod
    def of(cls, batch: Batch, known: Links | None = None) -> "Relatives | None":
        """None if the rows are independent, or repeat no more than chance explains.

        Some pairs may be ``known`` to be copies, though their values no longer show it.
        """
        count, extra = batch.count, batch.labelled
        if extra and extra[0].shape[1] != batch.reference.shape[1]:  # a frozen bridge joins the two
            batch, extra = replace(batch, labelled=None), None
        assert batch.labels is not None
        own = other = Related()
        if batch.reference is not batch.measured or not extra:
            own = _related([(batch.measured, batch.labels)])
        if batch.reference is not batch.measured or extra:
            other = _related([(batch.reference, batch.labels), *([extra] if extra else [])])
        if known is not None:
            own = own._replace(copies=np.hstack([own.copies, known]))
        if not any(links.size for links in (*own, *other)):
            return None
        labels = np.asarray(computed(batch.labels))
        classes = encode_labels(join_labels(labels, extra[1]) if extra else labels)[1]
        shared = _without_prototypes(np.hstack([other.copies, other.near]), classes, count)
        links = np.hstack([own.copies, own.near, shared])
        # Copies give nothing away if they never have one label.
        codes = joined(len(classes), [links] if np.equal(*classes[links]).any() else [])
        relatives = cls(count, codes, np.hstack([own.parents, other.parents]))
        return relatives if relatives.affected.any() else None

    @cached_property
    def _sources(self) -> csr_array:
        """(rows, sources)"""
        children, ends = self.parents
        rows = np.append(np.arange(len(self.codes)), children)
        return csr_array(
            (np.ones(len(rows), bool), (rows, np.append(self.codes, self.codes[ends])))
        )

    @cached_property
    def _members(self) -> csr_array:
        return self._sources.T.tocsr()

    @cached_property
    def affected(self) -> Array:
        """Mask the tested rows that have relatives."""
        shared = np.diff(self._members.indptr) > 1
        return np.asarray(self._sources @ shared)[: self.count]

    @cached_property
    def groups(self) -> Array:
        """A code from 0 for each tested row. An interpolated row has that of one of its ends."""
        codes = self.codes.copy()
        codes[self.parents[0]] = self.codes[self.parents[1]]
        return np.unique(codes[: self.count], return_inverse=True)[1]

    def identical(self, batch: Batch) -> Array:
        """Mask the tested rows whose only relatives are equal to them in both views and the label."""
        assert batch.labels is not None
        codes, differs = self.codes[: self.count], np.zeros(self.codes.max() + 1, bool)
        differs[self.codes[self.count :]] = differs[self.codes[self.parents]] = True
        one = np.empty(len(differs), np.intp)
        one[codes] = np.arange(self.count)
        hashes = (source_of(view).mapped(_hashes) for view in (batch.measured, batch.reference))
        for values in map(np.asarray, map(computed, (*hashes, batch.labels))):
            differs[codes[values != values[one[codes]]]] = True
        return ~differs[codes]

    def repeats(self, labels: Array) -> Array:
        """The tested rows that add nothing: interpolated ones, and later copies with the same label."""
        keys = np.column_stack([self.codes[: self.count], encode_labels(labels)[1]])
        repeated = np.ones(self.count, bool)
        repeated[np.unique(keys, axis=0, return_index=True)[1]] = False
        return np.union1d(np.flatnonzero(repeated), self.parents[0])

    def copies_of(self, row: int) -> Array:
        """The tested rows that have the same fold as this one, itself included."""
        if row in self.parents[0]:
            return np.array([row])
        rows = self._members[[self.codes[row]]].indices
        rows = rows[(rows < self.count) & (self.codes[rows] == self.codes[row])]
        return np.setdiff1d(rows, self.parents[0])

    def purged(self, fold: Fold) -> Fold:
        """The fold, without the relatives of its tests among its training rows."""
        rows = np.unique(self._members[self._sources[fold.test].indices].indices)
        pairs, labelled = np.split(rows, [np.searchsorted(rows, self.count)])
        train = None if fold.train is None else fold.train[~np.isin(fold.train, pairs)]
        fold = Fold(fold.test, train, np.setdiff1d(pairs, fold.test), labelled - self.count)
        if len(pairs) == self.count or (train is not None and not len(train)):
            raise ValueError(
                f"every training row of the fold that tests row {fold.test[0]} is a copy of one of "
                "its tests: give cv a number of folds, or drop the copies"
            )
        return fold


def _related(parts: list[tuple[Rows, Rows]]) -> Related:
    """Among the labelled rows of one view, taken end to end."""
    firsts = np.cumsum([0, *(rows.shape[0] for rows, _ in parts)])
    subsets = [
        Subset.of([rows], names, None, n) for (rows, names), n in zip(parts, firsts, strict=False)
    ]
    subset = sum(subsets[1:], subsets[0])
    related = _among(subset)
    if subset.complete:
        return related
    inexact = related.near.size or related.parents.size
    if inexact and subset.count <= _MOST_COMPARED:
        wholes = [
            Subset.at(np.arange(rows.shape[0]), [rows], names, None, first)
            for (rows, names), first in zip(parts, firsts, strict=False)
        ]
        whole = wholes[0].joined(wholes[1]) if len(wholes) > 1 else wholes[0]
        return _among(whole.ordered())
    views, repeats = [rows for rows, _ in parts], len(np.unique(subset.hashes)) < subset.size
    if not repeats and source_of(*views).remote:  # too few to be worth gathering their hashes
        return Related()
    hashes = np.concatenate([computed(source_of(view).mapped(_hashes)) for view in views])
    ordered = np.sort(hashes)
    if not (ordered[1:] == ordered[:-1]).any():
        return Related()

    def rows_at(indices: Array) -> Array:
        inside = [(indices >= a) & (indices < b) for a, b in pairwise(firsts)]
        rows = np.empty((len(indices), views[0].shape[1]))
        for view, first, mask in zip(views, firsts, inside, strict=False):
            rows[mask] = take(view, indices[mask] - first)
        return rows

    return Related() if chance_explains(rows_at, hashes) else Related(equal(hashes))


def _hashes(first: int, block: Rows) -> Array:
    return row_hashes([block])


def _among(subset: Subset) -> Related:
    assert subset.labels is not None
    classes = encode_labels(subset.labels)[1]
    related = related_rows(subset.views, subset.hashes, classes, _CLOSENESS, _LEAST_PROBES)
    return Related(*(subset.indices[links] for links in related))


def _without_prototypes(links: Links, classes: Array, count: int) -> Links:
    """A reference row that most of a class's pairs share stands for the class, and is no leak."""
    copies, sizes = (
        np.bincount(key[:count], minlength=len(classes))[key]
        for key in (joined(len(classes), [links]), classes)
    )
    return links[:, ((copies < 2) | (2 * copies <= sizes))[links[0]]]
