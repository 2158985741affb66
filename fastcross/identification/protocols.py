"""The three protocols of identification, on pairs whose wide views are reduced once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from fastcross.bridges.grid_bridge import GridBridge
from fastcross.bridges.linear import CCA
from fastcross.data.arrays import Array
from fastcross.identification.canonical_folds import CanonicalFolds
from fastcross.identification.choice import _views, choose
from fastcross.identification.gallery import Gallery, probe_points
from fastcross.identification.grid_folds import GridFolds
from fastcross.identification.matching import Matching, fit_bridge, space_of
from fastcross.identification.trials import Trial
from fastcross.linalg.ridge import per_view
from fastcross.linalg.tolerances import NoDowndateError
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.progress import progress
from fastcross.runtime.threads import cut, run_tasks

_NEAR_TIE = 1e-7  # a downdate does not decide between distances as close as this
_BATCH_ITEMS = 2**17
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

    def fit(self, train: Array) -> tuple[Any, str]:
        """The bridge and the score of a literal fit on some rows."""
        pairs, codes = (self.measured[train], self.reference[train]), self.codes[train]
        bridge, score = choose(self.plan, *pairs, codes if self.named else None)
        return fit_bridge(bridge, *pairs, self.plan.hidden), score

    def settled_on(self, train: Array) -> "Study":
        """The study with each "auto" as these rows choose it."""
        bridge, score = self.fit(train)
        return replace(self, plan=replace(self.plan, bridge=bridge.resolved(), score=score))

    def trial(
        self, train: Array, probes: Array, entries: Array, labels: Array | None = None
    ) -> Trial:
        space = space_of(*self.fit(train))
        gallery = Gallery.of(space, self.reference[entries], self.codes[entries])
        points = probe_points(space, self.measured[probes])
        classes = None if labels is None else (labels[probes], labels[entries])
        return Trial.of(points, gallery, self.codes[probes], space.score, classes)


def _with_progress(task: Callable[[Any], Any], items: Sequence[Any], sizes: list[int]) -> list[Any]:
    with progress(sum(sizes), "identification") as bar:

        def run(place: int) -> Any:
            result = task(items[place])
            bar.update(sizes[place])
            return result

        return run_tasks(run, range(len(items)))


def fold_trials(
    study: Study, splits: list[tuple[Array, Array]], labels: Array | None
) -> list[Trial]:
    """Each fold chooses, fits, and searches among its own held-out identities."""
    return _with_progress(
        lambda split: study.trial(split[0], split[1], split[1], labels), splits, [1] * len(splits)
    )


def _settled(study: Study, cv: int, together: int) -> list[tuple[Study, list[Array]]]:
    """For each choice of ``together`` groups of identities: the groups, and a study settled without them.

    Choosing anew in each of n² folds would take hours, and choosing once would let the held-out
    identities vote.
    """
    people = np.arange(study.size)
    if study.plan.is_settled:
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

    def settle(groups: tuple[int, ...]) -> tuple[Study, list[Array]]:
        settled = study.settled_on(~np.isin(study.codes % count, groups))
        return settled, [people[group::count] for group in groups]

    return run_tasks(settle, choices)


def _canonical_folds(study: Study, count: int) -> Any:
    """What makes the downdates of a base set, if they suit folds of ``count`` rows."""
    bridge, views = study.plan.bridge, (study.measured, study.reference)
    if type(bridge) is not CCA or not study.one_pair_each:
        return None

    def make(base: Array) -> CanonicalFolds | None:
        try:
            y, x, cross = _views(bridge, views[0][base], views[1][base], study.plan.hidden)
            return CanonicalFolds((y, x), cross, views, bridge.n_components, study.plan.score)
        except (UnsolvableError, NoDowndateError):
            return None

    return make


def _grid_folds(study: Study) -> GridFolds | None:
    bridge, views = study.plan.bridge, (study.measured, study.reference)
    if type(bridge) is not GridBridge or not study.one_pair_each:
        return None
    ridges = per_view(bridge.ridge, "ridge")
    return GridFolds(views, ridges, study.plan.score) if GridFolds.suit(views, ridges) else None


def _batches(count: int, items_per_fold: int) -> list[slice]:
    return cut(count, max(_BATCH_ITEMS // items_per_fold, 8))


def _counted(distances: Array, own: Array, doubtful: Array) -> tuple[Array, Array]:
    """How many rivals match as well as each probe's own entry, and which folds to refit."""
    own = own[:, :, None]
    near = ~(np.abs(distances - own) > _NEAR_TIE * own + _NEAR_TIE**2)
    return (distances <= own).sum(axis=2) - 1, ~doubtful | (near.sum(axis=2) > 1).any(axis=1)


class _PairFolds:
    """The folds that leave out two identities, under settled parameters."""

    def __init__(self, study: Study, first: int, second: int) -> None:
        self.study = study
        self.refit(first, second)  # refuses what a literal fit refuses
        self.canonical = _canonical_folds(study, len(study.codes) - 2)
        self.grid = _grid_folds(study)

    def refit(self, first: int, second: int) -> tuple[Array, Array]:
        """The rows of the two identities, and whether each loses to the other identity."""
        held = (self.study.codes == first) | (self.study.codes == second)
        rows = np.flatnonzero(held)
        return rows, self.study.trial(~held, rows, rows).ranks - 1

    def losses(self, first: int, others: Array) -> tuple[Array, Array]:
        """As `refit`, for one identity against several."""
        pairs = np.column_stack([np.full(len(others), first), others])
        losses, doubtful = np.zeros(pairs.shape, np.int64), np.ones(len(pairs), bool)
        for batch, (distances, unsure) in self._downdated(pairs):
            own = distances.diagonal(0, 1, 2)
            losses[batch], doubtful[batch] = _counted(distances, own, unsure)
        parts = [(pairs[~doubtful].ravel(), losses[~doubtful].ravel())]
        parts += [self.refit(*pair) for pair in pairs[doubtful]]
        rows, lost = map(np.concatenate, zip(*parts, strict=True))
        return rows, lost

    def _downdated(self, pairs: Array) -> list[tuple[slice, tuple[Array, Array]]]:
        if self.grid:
            batches = _batches(len(pairs), 6 * self.study.measured.shape[1])
            return [(batch, self.grid.distances(pairs[batch])) for batch in batches]
        if not self.canonical:
            return []
        folds = self.canonical(np.delete(np.arange(self.study.size), pairs[0, 0]))
        if not folds:
            return []
        batches = _batches(len(pairs), folds.items)
        return [(b, folds.distances(pairs[b, 1], pairs[b], pairs[b])) for b in batches]


def leave_pair_out(study: Study, cv: int) -> Array:
    """Each row's rank: 1, plus the identities that match it as well under a fit without both."""

    def prepare(block: tuple[Study, list[Array]]) -> list[tuple[_PairFolds, int, Array]]:
        settled, (firsts, seconds) = block
        same = firsts[0] == seconds[0]
        folds = _PairFolds(settled, firsts[0], seconds[-1])
        rivals = [(first, seconds[seconds > first] if same else seconds) for first in firsts]
        return [(folds, first, others) for first, others in rivals if len(others)]

    tasks = [task for block in run_tasks(prepare, _settled(study, cv, 2)) for task in block]
    ranks, sizes = np.ones(len(study.codes), np.int64), [len(task[2]) for task in tasks]
    for rows, losses in _with_progress(lambda task: task[0].losses(*task[1:]), tasks, sizes):
        np.add.at(ranks, rows, losses)
    return ranks


def training_gallery(study: Study, cv: int) -> Array:
    """Each row's rank among all the reference rows, under a fit without its own identity."""
    n = len(study.codes)
    ranks, everyone = np.zeros(n, np.int64), np.arange(n)

    def refit(settled: Study, person: int) -> None:
        held = study.codes == person
        ranks[held] = settled.trial(~held, held, everyone).ranks

    def rank(task: tuple[Study, CanonicalFolds | None, Array]) -> None:
        settled, folds, people = task
        if folds:
            entries = np.broadcast_to(everyone, (len(people), n))
            distances, unsure = folds.distances(people, people[:, None], entries)
            own = distances[np.arange(len(people)), :, people]
            losses, doubtful = _counted(distances, own, unsure)
            ranks[people], people = 1 + losses[:, 0], people[doubtful]
        for person in people:
            refit(settled, person)

    tasks = []
    for settled, (people,) in _settled(study, cv, 1):
        refit(settled, people[0])  # refuses what a literal fit refuses
        make = _canonical_folds(settled, n - 1)
        folds = make(everyone) if make and len(people) > 1 else None
        items = folds.items + n * folds.x.shape[1] if folds else _BATCH_ITEMS
        tasks += [(settled, folds, people[1:][batch]) for batch in _batches(len(people) - 1, items)]
    _with_progress(rank, tasks, [len(task[2]) for task in tasks])
    return ranks
