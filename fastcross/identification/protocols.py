"""The three protocols of identification, on pairs whose wide views are reduced once.

The threads share whole tasks, refits included; the fold driver runs the folds within each task.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from threading import Lock
from typing import TypeVar

import numpy as np

from fastcross.bridges.grid import Grid
from fastcross.bridges.grid_bridge import GridBridge
from fastcross.bridges.linear import CCA
from fastcross.bridges.model import BridgeModel
from fastcross.bridges.regression import Regression
from fastcross.data.arrays import Array
from fastcross.evaluation.driver import Downdate, run_folds
from fastcross.identification.canonical_folds import CanonicalFolds
from fastcross.identification.choice import choose
from fastcross.identification.gallery import Gallery, probe_points
from fastcross.identification.grid_folds import GridFolds
from fastcross.identification.matching import Matching
from fastcross.identification.trials import Trial
from fastcross.linalg.tolerances import FOLD_ERROR, NoDowndateError
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.progress import progress
from fastcross.runtime.threads import cut, run_tasks

Task = TypeVar("Task")
Result = TypeVar("Result")
Advance = Callable[[int], object]  # is told of each number of folds done

_NEAR_TIE = 100 * FOLD_ERROR  # a downdate does not decide between distances as close as this
_MOST_TASKS = 4  # into which the folds of one plan are cut, so that threads share their refits
_ALL_APART = 16  # so few identities are each a group of their own


@dataclass(frozen=True, eq=False)
class Study:
    """A matcher's parameters, and the pairs to try them on."""

    plan: Matching
    measured: Array
    reference: Array
    codes: Array  # identities, numbered from 0 in the order of their first rows
    named: bool  # whether the user gave identities

    @property
    def size(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def one_pair_each(self) -> bool:
        return self.size == len(self.codes)

    def fit(self, train: Array) -> tuple[Matching, BridgeModel]:
        """What a literal fit on some rows chooses, and its bridge."""
        pairs, codes = (self.measured[train], self.reference[train]), self.codes[train]
        plan = choose(self.plan, *pairs, codes if self.named else None)
        return plan, plan.solve(*pairs, codes if self.named else None)

    def resolved_on(self, train: Array) -> "Study":
        """The study with each "auto" as these rows choose it."""
        plan, bridge = self.fit(train)
        if isinstance(bridge, Regression | Grid):
            plan = plan.with_ridge(bridge.ridge)
        return replace(self, plan=plan)

    def trial(
        self, train: Array, probes: Array, entries: Array, labels: Array | None = None
    ) -> Trial:
        plan, bridge = self.fit(train)
        space = plan.space(bridge, self.measured[train], self.reference[train])
        gallery = Gallery.of(space, self.reference[entries], self.codes[entries])
        points = probe_points(space, self.measured[probes])
        classes = None if labels is None else (labels[probes], labels[entries])
        return Trial.of(points, gallery, self.codes[probes], plan.metric, classes)

    def canonical_folds(self, base: Array) -> CanonicalFolds | None:
        """The downdates of the pairs ``base``, if the plan has them."""
        if self.plan.bridge.is_a(CCA) and self.one_pair_each and not self.plan.landmarks:
            with suppress(NoDowndateError, UnsolvableError):
                return CanonicalFolds(self.plan, (self.measured, self.reference), base)
        return None

    def grid_folds(self) -> GridFolds | None:
        if self.plan.bridge.is_a(GridBridge) and self.one_pair_each and not self.plan.banded:
            with suppress(NoDowndateError):
                ridges = np.array(self.plan.ridges, np.float64)
                return GridFolds(self.measured, self.reference, ridges, self.plan.metric)
        return None


def _with_progress(
    run: Callable[[Task, Advance], Result], tasks: Sequence[Task], folds: int
) -> list[Result]:
    with progress(folds, "identification") as bar:
        return run_tasks(lambda task: run(task, bar.update), tasks)


def fold_trials(
    study: Study, splits: list[tuple[Array, Array]], labels: Array | None
) -> list[Trial]:
    """Each fold chooses, fits, and searches among its own held-out identities."""

    def run(split: tuple[Array, Array], advance: Advance) -> Trial:
        trial = study.trial(split[0], split[1], split[1], labels)
        advance(1)
        return trial

    return _with_progress(run, splits, len(splits))


def _resolved(study: Study, cv: int, together: int) -> list[tuple[Study, list[Array]]]:
    """Deal the identities into ``cv`` groups. For each choice of ``together`` groups: the study as
    the other groups resolve it, and the identities of the chosen ones.

    Choosing anew in each of n² folds would take hours, and choosing once would let the held-out
    identities vote.
    """
    people = np.arange(study.size)
    if study.plan.metric != "auto" and not study.plan.has_auto_ridge:
        return [(study, [people] * together)]
    count = study.size if study.size <= _ALL_APART else min(cv, study.size)
    if count <= together:
        raise ValueError(
            f"cv is {cv}, but must be at least {together + 1} to choose what is 'auto'"
        )
    choices = [  # a group goes with itself only if it has two identities
        groups
        for groups in combinations_with_replacement(range(count), together)
        if len(set(groups)) == together or groups[0] + count < study.size
    ]

    def resolve(groups: tuple[int, ...]) -> tuple[Study, list[Array]]:
        resolved = study.resolved_on(~np.isin(study.codes % count, groups))
        return resolved, [people[group::count] for group in groups]

    return run_tasks(resolve, choices)


def _losses(distances: Array, own: Array) -> tuple[Array, Array]:
    """How many rivals match as well as each probe's own entry, and the folds with no near tie."""
    own = own[:, :, None]
    near = ~(np.abs(distances - own) > _NEAR_TIE * own + _NEAR_TIE**2)  # the own entry is one
    return (distances <= own).sum(axis=2) - 1, (near.sum(axis=2) == 1).all(axis=1)


class _PairFolds:
    """The folds that leave out two identities, under resolved parameters."""

    def __init__(self, study: Study, first: int, second: int) -> None:
        self.study = study
        self.refit(first, second)  # refuses what a literal fit refuses
        self.grid = study.grid_folds()
        self.canonical = study.canonical_folds(np.arange(len(study.codes)))

    def _without(self, first: int) -> CanonicalFolds | None:
        if self.canonical:
            with suppress(NoDowndateError):
                return self.canonical.without(first)
        return self.study.canonical_folds(self.study.codes != first)

    def refit(self, first: int, second: int) -> tuple[Array, Array]:
        """The rows of the two identities, and whether each loses to the other identity."""
        held = (self.study.codes == first) | (self.study.codes == second)
        rows = np.flatnonzero(held)
        return rows, self.study.trial(~held, rows, rows).ranks - 1

    def losses(self, first: int, others: Array, advance: Advance) -> Array:
        """How often each row loses, in the folds of one identity with each of some others."""
        pairs = np.column_stack([np.full(len(others), first), others])
        folds = self.grid or self._without(first)
        losses = np.zeros(len(self.study.codes), np.int64)
        downdated = np.zeros(pairs.shape, np.int64)

        def downdate(block: slice) -> Array:
            assert folds
            distances, stable = folds.pair_distances(pairs[block])
            lost, decided = _losses(distances, distances.diagonal(0, 1, 2))
            downdated[block] = lost * (stable & decided)[:, None]
            return stable & decided

        def refit(fold: int) -> None:
            rows, lost = self.refit(*pairs[fold])
            losses[rows] += lost

        shortcut = Downdate(downdate, folds.items, threads=1) if folds else None
        run_folds(len(pairs), shortcut, refit, advance)
        np.add.at(losses, pairs, downdated)  # there each identity has one row, of its own number
        return losses


def leave_pair_out(study: Study, cv: int) -> Array:
    """Each row's rank: 1, plus the identities that match it as well under a fit without both."""
    ranks, lock = np.ones(len(study.codes), np.int64), Lock()

    def prepare(block: tuple[Study, list[Array]]) -> list[tuple[_PairFolds, int, Array]]:
        resolved, (firsts, seconds) = block
        same = firsts[0] == seconds[0]
        folds = _PairFolds(resolved, firsts[0], seconds[-1])
        rivals = [(first, seconds[seconds > first] if same else seconds) for first in firsts]
        return [(folds, first, others) for first, others in rivals if len(others)]

    def run(task: tuple[_PairFolds, int, Array], advance: Advance) -> None:
        folds, first, others = task
        losses = folds.losses(first, others, advance)
        with lock:
            ranks[:] += losses

    tasks = [task for block in run_tasks(prepare, _resolved(study, cv, 2)) for task in block]
    _with_progress(run, tasks, study.size * (study.size - 1) // 2)
    return ranks


def training_gallery(study: Study, cv: int) -> Array:
    """Each row's rank among all the reference rows, under a fit without its own identity."""
    n = len(study.codes)
    ranks, everyone = np.zeros(n, np.int64), np.arange(n)

    def refit(resolved: Study, person: int) -> None:
        held = study.codes == person
        ranks[held] = resolved.trial(~held, held, everyone).ranks

    def run(task: tuple[Study, CanonicalFolds | None, Array], advance: Advance) -> None:
        resolved, folds, people = task

        def downdate(block: slice) -> Array:
            assert folds
            rows = people[block]
            entries = np.broadcast_to(everyone, (len(rows), n))
            distances, stable = folds.distances(rows, rows[:, None], entries)
            lost, decided = _losses(distances, distances[np.arange(len(rows)), :, rows])
            ranks[rows] = 1 + lost[:, 0]
            return stable & decided

        shortcut = Downdate(downdate, folds.items + 4 * folds.x.size, threads=1) if folds else None
        run_folds(len(people), shortcut, lambda fold: refit(resolved, people[fold]), advance)

    tasks = []
    for resolved, (people,) in _resolved(study, cv, 1):
        refit(resolved, people[0])  # refuses what a literal fit refuses
        folds, rest = resolved.canonical_folds(everyone) if len(people) > 1 else None, people[1:]
        parts = cut(len(rest), -(-study.size // _MOST_TASKS))
        tasks += [(resolved, folds, rest[part]) for part in parts]
    _with_progress(run, tasks, sum(len(task[2]) for task in tasks))
    return ranks
