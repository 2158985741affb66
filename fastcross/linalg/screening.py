"""What stands between the batches and a sample: outliers are set aside, and a subset is kept.

Rows that were set aside are judged again with every batch, since a new class can look like outliers
at first. While the subset holds every row, so are those that were let through.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add, or_
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch, take, without_rows
from fastcross.data.sources import source_of
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.outliers import Ruler
from fastcross.linalg.sample import Sample
from fastcross.linalg.subset import Subset
from fastcross.runtime.records import Record

Outliers: TypeAlias = Literal["auto"] | Sequence[ArrayLike]  # the parameter
Wanted: TypeAlias = Literal["auto"] | tuple[Array, ...]  # to be found, or these rows
Part: TypeAlias = tuple[Sequence[Rows], Rows | None, Array | None]  # views, labels and weights
Survey: TypeAlias = tuple[Subset, tuple[Array, ...]]

_FEWEST_MEASURED = 32  # rows of a block; fewer are all passed on
_UNNUMBERED = 2**62  # above any index


def as_outliers(outliers: object, widths: Sequence[int], automatic: bool) -> Wanted:
    """The checked parameter. Only an ``automatic`` model looks for outliers."""
    if isinstance(outliers, str) and outliers == "auto":
        return "auto" if automatic else ()
    if isinstance(outliers, tuple | list | np.ndarray) and np.iterable(outliers):
        rows = tuple(np.ravel(row) for row in outliers)
        if all(row.dtype.kind in "fiub" and len(row) in widths for row in rows):
            return rows
    listed = " or ".join(map(str, sorted(set(widths))))
    raise ValueError(
        f"outliers must be 'auto', or a list of the rows to leave out, each of {listed} numbers, "
        f"not {outliers!r}: give () to keep every row"
    )


@dataclass(frozen=True, eq=False)
class Screen(Record):
    """What is known so far of one kind of rows: their subset, and which of them are outliers."""

    seen: Subset  # of all the rows, outliers included
    aside: Subset  # every outlier
    faults: tuple[Array, ...]  # the gross row of each, in a view in which it is gross

    @classmethod
    def after(
        cls, earlier: "Screen | None", wanted: Wanted, views: Sequence[Rows], labels: Rows | None,
        groups: Rows | None, first: int, weights: Array | None = None,
    ) -> tuple["Screen", list[Part]]:  # fmt: skip
        """The screen after one more batch, which is numbered from ``first``, and the rows to fit.

        Those are the batch less its outliers, and any earlier outliers that no longer count as
        such.
        """
        source = source_of(labels, groups, *views)
        alone = earlier is None and isinstance(views[0], np.ndarray)
        seen, farthest = source.numbered(partial(_survey, first, alone), _add_surveys)
        seen = seen.weighted(weights, first)
        seen = earlier.seen + seen if earlier else seen
        rulers = [Ruler.of(view) for view in seen.views] if wanted == "auto" else []
        listed = () if isinstance(wanted, str) else wanted
        pool, far = seen, bool(listed) or any(ruler.saw_suspects for ruler in rulers)
        if wanted and not seen.complete:
            more = earlier.aside if earlier else seen[seen.indices[:0]]
            if (
                far
                or alone
                or any(r.suspects(rows).any() for r, rows in zip(rulers, farthest, strict=True))
            ):
                find = partial(_suspects, rulers, listed, first)
                more = more.joined(source.numbered(find, Subset.joined).weighted(weights, first))
            if more.size:
                pool, far = seen.joined(more[~np.isin(more.indices, seen.indices)]), True
        gross = np.zeros((len(views), pool.size), bool)
        for index, view in enumerate(pool.views if far else ()):
            fair = np.arange(pool.size) < seen.size
            gross[index] = (
                rulers[index].outliers(view, pool.labels, fair) if rulers else among(view, listed)
            )
        rows = np.flatnonzero(gross.any(axis=0))
        if earlier and not seen.complete:  # what was let through stays so
            rows = rows[(pool.indices[rows] >= first) | earlier.holds(pool.indices[rows])]
        rows = rows[np.argsort(pool.indices[rows])]
        faults = tuple(pool.views[gross[:, row].argmax()][row].astype(np.float64) for row in rows)
        screen = cls(seen, pool[rows], faults)
        parts = [screen._without_outliers(views, labels, weights, first)]
        if earlier and earlier.aside.size:
            released = earlier.aside[~screen.holds(earlier.aside.indices)]
            parts.append((released.views, released.labels, released.weights))
        return screen, [part for part in parts if part[0][0].shape[0]]

    def numbered(self, numbers: Array) -> "Screen":
        """The same, with ``numbers`` in place of the temporary indices of the last batch's rows."""

        def renumbered(subset: Subset) -> Subset:
            indices, new = subset.indices.copy(), subset.indices >= _UNNUMBERED
            indices[new] = numbers[indices[new] - _UNNUMBERED]
            return replace(subset, indices=indices)

        return replace(self, seen=renumbered(self.seen), aside=renumbered(self.aside))

    def holds(self, indices: Array) -> Array:
        """A mask of the ``indices`` whose rows are set aside."""
        return np.isin(indices, self.aside.indices)

    def _without_outliers(
        self, views: Sequence[Rows], labels: Rows | None, weights: Array | None, first: int
    ) -> Part:
        rows = self.aside.indices[self.aside.indices >= first] - first
        if not len(rows):
            return views, labels, weights
        kept = [without_rows(view, rows) for view in views]
        weights = None if weights is None else np.delete(weights, rows)
        return kept, None if labels is None else without_rows(labels, rows), weights

    @property
    def subset(self) -> Subset:
        """The subset without the outliers."""
        if not self.aside.size:
            return self.seen
        count = self.seen.count - self.aside.size
        return replace(self.seen[~self.holds(self.seen.indices)], count=count)


def screened_sample(rows: Rows, labels: Array) -> Sample:
    """What an automatic classifier learns from: the rows less their outliers, with their subset."""
    screen, [(views, kept, _)] = Screen.after(None, "auto", [rows], labels, None, 0)
    return replace(Sample.of(views, kept), subset=screen.subset)


def _survey(
    start: int, alone: bool, first: int, labels: Rows | None, groups: Rows | None, *views: Rows
) -> Survey:
    """A block's subset, and the row of each view that lies farthest from its centre.

    Unless one of those is a suspect, the block need not be read again. A first batch in memory
    comes ``alone``, and is as quickly measured afterwards.
    """
    subset = Subset.of(views, labels, groups, start + first)
    if alone or subset.count < _FEWEST_MEASURED:
        return subset, subset.views
    rows = (
        Ruler.of(some).lengths(view).argmax()
        for some, view in zip(subset.views, views, strict=True)
    )
    return subset, tuple(take(view, np.array([row])) for view, row in zip(views, rows, strict=True))


def _add_surveys(first: Survey, second: Survey) -> Survey:
    return first[0] + second[0], tuple(map(np.concatenate, zip(first[1], second[1], strict=True)))


def among(rows: Rows, listed: Sequence[Array]) -> Array:
    """Mask the rows that equal one of those listed."""
    alike = [row for row in listed if np.size(row) == rows.shape[1]]
    return np.isin(row_hashes([rows]), row_hashes([np.reshape(alike, (-1, rows.shape[1]))]))


def _suspects(
    rulers: Sequence[Ruler], listed: Sequence[Array], start: int, first: int, labels: Rows | None,
    groups: Rows | None, *views: Rows,
) -> Subset:  # fmt: skip
    masks = map(Ruler.suspects, rulers, views) if rulers else (among(v, listed) for v in views)
    return Subset.at(np.flatnonzero(reduce(or_, masks)), views, labels, groups, start + first)


@dataclass(frozen=True, eq=False)
class Screening(Record):
    """The screens of a model's rows: pairs with labels, pairs without, and further labelled rows."""

    with_labels: Screen | None = None
    without_labels: Screen | None = None
    labelled: Screen | None = None

    def admit(
        self, batch: Batch, wanted: Wanted, numbers: tuple[Array, Array] | None = None
    ) -> tuple["Screening", list[Batch], bool]:
        """Screen one more batch.

        It returns the new screening, the batches to add to the sample, and whether those replace
        all the earlier ones. The rows are numbered on from the earlier ones, unless ``numbers``
        gives the indices of the pairs and of the labelled rows.
        """
        one_view = batch.reference is batch.measured
        views = [batch.measured] if one_view else [batch.measured, batch.reference]
        kind = "without_labels" if batch.labels is None else "with_labels"
        first = (_UNNUMBERED, _UNNUMBERED) if numbers else self.counts
        after, pairs, extra = self, list[Part](), list[Part]()
        if batch.count:
            screen, pairs = Screen.after(
                getattr(self, kind),
                wanted,
                views,
                batch.labels,
                batch.groups,
                first[0],
                batch.weights,
            )
            after = replace(self, **{kind: screen.numbered(numbers[0]) if numbers else screen})
        if batch.labelled:
            rows, labels = batch.labelled
            screen, extra = Screen.after(self.labelled, wanted, [rows], labels, None, first[1])
            after = replace(after, labelled=screen.numbered(numbers[1]) if numbers else screen)
        if again := after.overturns(self):
            pairs = [(s.subset.views, s.subset.labels, s.subset.weights) for s in after.of_pairs]
            extra = [(s.subset.views, s.subset.labels, None) for s in [after.labelled] if s]
        batches = [Batch(views[0], views[-1], labels, weights=w) for views, labels, w in pairs]
        if batches and batch.groups is not None and not first[0]:  # for a rule that fits on it
            groups = without_rows(batch.groups, after.outliers)
            batches[0] = replace(batches[0], groups=groups)
        no_pairs = Batch(np.empty((0, views[0].shape[1])), np.empty((0, views[-1].shape[1])))
        for (more,), names, _ in extra:
            last = batches.pop() if batches and not batches[-1].labelled else no_pairs
            batches.append(replace(last, labelled=(more, np.asarray(names))))
        return after, batches, again

    def overturns(self, earlier: "Screening") -> bool:
        """Whether a row that was let through is now an outlier, and every row is still at hand."""
        screens = [(now, vars(earlier)[kind]) for kind, now in vars(self).items() if now]
        return any(
            now.aside.size and before and now.holds(before.subset.indices).any()
            for now, before in screens
        ) and all(now.seen.complete for now, _ in screens)

    @property
    def counts(self) -> tuple[int, int]:
        """The numbers of pairs, and of further labelled rows, seen so far."""
        extra = self.labelled.seen.count if self.labelled else 0
        return sum(screen.seen.count for screen in self.of_pairs), extra

    @property
    def of_pairs(self) -> list[Screen]:
        return [screen for screen in (self.with_labels, self.without_labels) if screen]

    @property
    def pairs(self) -> Subset:
        """The subset of all the pairs, without labels, so that those cannot sway a bridge."""
        subsets = [replace(screen.subset, labels=None) for screen in self.of_pairs]
        pairs = reduce(add, subsets)
        return replace(pairs, views=(pairs.views[0], pairs.views[-1]))

    def classes(self, view: int = -1) -> Subset | None:
        """The subset of all the labelled rows, in the measured view (0) or the reference view (-1)."""
        screens = self.with_labels, self.labelled
        subsets = [screen.subset.of_view(view) for screen in screens if screen]
        return reduce(add, subsets) if subsets else None

    @property
    def outliers(self) -> Array:
        """The indices of the pairs that are set aside, rising."""
        indices = [screen.aside.indices for screen in self.of_pairs]
        if self.labelled and (aside := self.labelled.aside.indices).size:
            indices.append(-1 - aside[aside < 0])  # pairs that were only a reference row
        return np.unique(np.concatenate(indices))

    @property
    def labelled_outliers(self) -> Array:
        indices = self.labelled.aside.indices if self.labelled else np.empty(0, np.intp)
        return indices[indices >= 0]

    @property
    def faults(self) -> tuple[Array, ...]:
        """The outliers' values. Given as the parameter ``outliers``, they set the same rows aside."""
        return tuple(row for screen in vars(self).values() if screen for row in screen.faults)
