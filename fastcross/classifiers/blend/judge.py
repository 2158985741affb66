"""Held-out rows as the judge of every setting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from fastcross.classifiers.blend.examples import Examples, Source, Teacher
from fastcross.classifiers.blend.members import Member, softened, typical_gap
from fastcross.classifiers.blend.pooling import tempered_loss
from fastcross.data.arrays import Array
from fastcross.linalg.subset import Subset
from fastcross.linalg.whitening import unit_scales

Value = TypeVar("Value")

JUDGED_ROWS = 1024  # an error rate is then known to 1.5 points
# Rows × classes on which a ridge is chosen. Its loss is flat, and 256 rows find it to half a decade.
_MOST_SCORES, _FEWEST_ROWS = 2**18, 256
_FOLDS, _FEWEST_GROUPS = 5, 30
_MOSTLY_ALONE = 0.9  # with this share of rows in no group, those alone judge better than folds


@dataclass(frozen=True, eq=False)
class Settings:
    """Named numbers and arrays, each of which is either given or chosen when it is first needed."""

    values: dict[str, Any] = field(default_factory=dict)
    prefix: str = ""

    def __call__(self, name: str, choose: Callable[[], Value]) -> Value:
        if name not in self:
            self[name] = choose()
        return self[name]

    def __getitem__(self, name: str) -> Any:
        return self.values[self.prefix + name]

    def __setitem__(self, name: str, value: object) -> None:
        self.values[self.prefix + name] = value

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.values

    def of(self, part: str) -> "Settings":
        return Settings(self.values, f"{self.prefix}{part}: ")


@dataclass(frozen=True, eq=False)
class Judge:
    """Gives the held-out scores of candidates.

    A candidate is a list of members, one trained on each of the ``sources``. The first source has
    all the rows. If the judged ``rows`` are independent it is the only one, and they are held out
    by downdates. Otherwise each further source lacks one fold of whole groups.
    """

    sources: list[Source]
    tests: list[Examples]  # the judged rows, fold by fold
    folds: list[Array]  # the indices of those in ``rows``
    rows: Examples
    groups: Array
    log_priors: Array
    shift: Array | float = 0.0  # added to those, it gives the log priors of new rows
    drawn: Array | None = None  # with weights, a mask of the rows that judge; see `Subset.drawn`
    codes: Array | None = None  # the fold of each row

    @classmethod
    def of(
        cls,
        whole: Source,
        rows: Examples,
        groups: Array,
        log_priors: Array,
        in_folds: bool = False,
        drawn: Array | None = None,
    ) -> "Judge":
        """A judge that tests ``rows``, which are some of the ``whole``.

        Rows that share a code in ``groups`` are held out together. If nearly all stand alone, only
        those are tested, by downdates, unless ``in_folds`` forbids it.
        """
        whole = rows if rows.count == whole.count else whole
        judging = np.ones(rows.count, bool) if drawn is None else drawn
        alone = np.flatnonzero((np.bincount(groups)[groups] == 1) & judging)
        if (len(alone) >= _MOSTLY_ALONE * judging.sum() and not in_folds) or rows.count < 2:
            tested = rows if len(alone) == rows.count else rows[alone]
            return cls([whole], [tested], [alone], rows, groups, log_priors, drawn=drawn)
        codes = fold_codes(rows, groups)
        folds = [np.flatnonzero((codes == fold) & judging) for fold in np.unique(codes[judging])]
        trained: list[Source] = [rows[codes != codes[fold[0]]] for fold in folds]
        return cls(
            [whole, *trained],
            [rows[f] for f in folds],
            folds,
            rows,
            groups,
            log_priors,
            drawn=drawn,
            codes=codes,
        )

    @classmethod
    def of_subsets(
        cls, whole: Source, subsets: Sequence[Subset], classes: Array, counts: Array | None,
        teacher: Teacher | None = None, every_row: bool = False,
    ) -> "Judge":  # fmt: skip
        """A judge that tests the first rows of each subset, in proportion to the rows it stands for.

        The priors come from the ``counts`` of the classes, or else from those rows' targets. If the
        subsets hold all the rows, interpolated ones are dropped from training too, unless
        ``every_row`` is True.
        """
        count = sum(subset.count for subset in subsets)
        share = 1 if count <= 2 * JUDGED_ROWS else JUDGED_ROWS / count
        sizes = [min(int(np.ceil(share * subset.count)), subset.size) for subset in subsets]
        firsts = [subset[np.arange(size)] for subset, size in zip(subsets, sizes, strict=True)]
        parts = [first.judged for first in firsts]
        firsts = [f if p.kept is None else f[p.kept] for f, p in zip(firsts, parts, strict=True)]
        rows = Examples.joined([
            Examples.of(p.views, p.labels, classes, teacher, f.weights)
            for f, p in zip(firsts, parts, strict=True)
        ])  # fmt: skip
        drawn = (
            None
            if rows.weights is None
            else reduce(Subset.joined, [replace(f, views=()) for f in firsts]).drawn()
        )
        groups = np.concatenate([part.codes * len(parts) + i for i, part in enumerate(parts)])
        seen = rows.targets[... if drawn is None else drawn].sum(axis=0)
        interpolated = any(part.interpolated for part in parts)
        log_priors = _log_shares(seen if counts is None else counts)
        if interpolated and sum(sizes) == count and not every_row:
            own = _log_shares(seen) if rows.known.all() else log_priors
            return replace(cls.of(rows, rows, groups, own, drawn=drawn), shift=log_priors - own)
        return cls.of(whole, rows, groups, log_priors, interpolated, drawn)

    @property
    def targets(self) -> Array:
        """The targets of the tested rows, in the order of their scores."""
        return np.concatenate([test.targets for test in self.tests])

    @cached_property
    def brief(self) -> "Judge":
        """A judge that tests fewer rows if there are many classes, for a search that asks it often."""
        most = max(_MOST_SCORES // len(self.log_priors), _FEWEST_ROWS)
        if (step := sum(map(len, self.folds)) // most) < 2:
            return replace(self)  # not itself, or only the collector of cycles would free its rows
        tests = [test[np.arange(0, test.count, step)] for test in self.tests]
        return replace(self, tests=tests, folds=[fold[::step] for fold in self.folds])

    @property
    def margin(self) -> float:
        """The least gain in summed log loss for which a setting is changed.

        It is larger if the targets are true labels, since chasing luck in those would flatter the
        error.
        """
        return 0.5 if self.rows.known.all() else 0.05

    def representatives(self, most: int) -> Examples:
        """One row of each group, or of ``most`` groups spread evenly. Few groups give all their rows."""
        rows, ranks = self.rows, _ranks(self.rows, np.arange(self.rows.count))
        kept = np.argsort(ranks)
        kept = kept if self.drawn is None else kept[self.drawn[kept]]
        firsts = np.sort(np.unique(self.groups[kept], return_index=True)[1])
        kept = kept[firsts] if len(firsts) >= min(_FEWEST_GROUPS, rows.count / 10) else kept
        return rows[kept[np.linspace(0, len(kept) - 1, min(most, len(kept))).astype(int)]]

    def relabelled(self, targets: Array) -> "Judge":
        """The same with new ``targets`` for the tested rows. It must hold every training row."""
        every = self.rows.targets.copy()
        every[np.concatenate(self.folds)] = targets
        rows = replace(self.rows, targets=every)
        sources: list[Source] = [rows]
        if self.codes is not None:
            sources += [rows[self.codes != self.codes[fold[0]]] for fold in self.folds]
        tests = [replace(t, targets=every[f]) for t, f in zip(self.tests, self.folds, strict=True)]
        return replace(self, sources=sources, tests=tests, rows=rows)

    def held_out(
        self, candidate: Sequence[Value], left_out: Callable[[Value, Examples], Array],
        new: Callable[[Value, Examples], Array],
    ) -> Array:  # fmt: skip
        """A candidate's held-out result for each tested row.

        ``left_out(member, rows)`` gives it by downdates, and ``new(member, rows)`` from a fold's
        member.
        """
        if len(candidate) == 1:
            return left_out(candidate[0], self.tests[0])
        return np.concatenate(list(map(new, candidate[1:], self.tests)))

    def scores(self, candidate: Sequence[Member]) -> Array:
        return self.held_out(
            candidate, lambda m, rows: m.held_out(rows)[0], lambda m, rows: m.scores(rows)
        )

    def loss(self, candidate: Sequence[Member]) -> float:
        """The cross-entropy of a candidate's held-out scores, at their best temperature."""
        scores = self.brief.scores(candidate)
        scores = softened(scores, typical_gap(scores) if candidate[0].gaussian else None)
        return tempered_loss(scores, self.brief.targets, self.log_priors)[0]


def _log_shares(counts: Array) -> Array:
    """The log of each class's share, with one row added to each: Laplace's rule of succession."""
    return np.log((counts + 1) / (counts + 1).sum())


def fold_codes(rows: Examples, groups: Array) -> Array:
    """Each row's fold. Groups stay whole, unless there is only one."""
    return _ranks(rows, groups if np.ptp(groups) else np.arange(rows.count)) % _FOLDS


def _ranks(rows: Examples, groups: Array) -> Array:
    """The rank of each row's group by distance from the mean, which no unit or order can change."""
    distances = np.zeros(rows.count)
    for view in rows.views:
        squares = (view - view.mean(axis=0)) ** 2
        distances += squares @ unit_scales(squares.sum(axis=0)) ** 2
    codes = np.unique(groups, return_inverse=True)[1]
    return np.argsort(np.argsort(np.bincount(codes, distances) / np.bincount(codes)))[codes]


def descend(
    loss: Callable[[float], float],
    start: float,
    low: float,
    high: float,
    steps: Sequence[float],
    margin: float,
) -> tuple[float, float]:
    """A minimum of ``loss(10^x)`` for x from ``low`` to ``high``, and the loss there.

    From ``start`` it walks downhill by each of the ``steps`` in turn. A step must gain the ``margin``.
    """
    at = cache(lambda x: loss(10.0**x))
    best = start
    for size in steps:
        for step in size, -size:
            while low <= best + step <= high and at(best + step) < at(best) - max(
                margin, 1e-6 * abs(at(best))
            ):
                best += step
    return 10.0**best, at(best)


def best_ridge(
    loss: Callable[[float], float], unit: float, margin: float = 0.0, low: float = -4
) -> tuple[float, float]:
    """The best ridge from 10^low to 100 times ``unit``, to half a decade, and its ``loss``."""
    share, least = descend(lambda share: loss(share * unit), -1, low, 2, (1, 0.5), margin)
    return share * unit, least
