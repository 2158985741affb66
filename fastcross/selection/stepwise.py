"""Sequential search, and its floating form (Pudil, Novovičová and Kittler, 1994)."""

from typing import NamedTuple

import numpy as np

from fastcross.data.arrays import Array
from fastcross.runtime.progress import progress
from fastcross.selection.criteria import Criterion, Merits
from fastcross.selection.feature_sets import Subset, toggled

_ROUNDING = 1e-10  # merits that differ by this share are equal


class Visit(NamedTuple):
    """A subset that the search went to, by adding or removing ``changed``."""

    action: str
    changed: Subset
    subset: Subset
    size: int  # in groups
    value: float
    tiebreak: float
    redundant: bool = False

    def beats(self, other: "Visit") -> bool:
        for ours, theirs in ((self.value, other.value), (self.tiebreak, other.tiebreak)):
            if abs(ours - theirs) > _ROUNDING * abs(theirs):
                return ours > theirs
        return False


class StepwiseSearch:
    """Steps that add or remove one of ``groups``. The ``fixed`` groups are in every subset.

    Attributes
    ----------
    history : every step taken
    records : the best visit of each size
    """

    def __init__(self, criterion: Criterion, groups: list[Subset], fixed: list[Subset]) -> None:
        self.criterion, self.groups, self.fixed = criterion, groups, fixed
        self.history: list[Visit] = []
        self.records: dict[int, Visit] = {}
        lengths = np.fromiter(map(len, groups), np.int64, len(groups))
        # Groups of one length are scored together: their indices, and their features.
        self._batches = [
            (indices, np.array([groups[index] for index in indices.tolist()], np.int64))
            for indices in (np.flatnonzero(lengths == length) for length in np.unique(lengths))
        ]

    def run(self, wanted: int, forward: bool, floating: bool, tol: float | None) -> Visit:
        """The best subset of ``wanted`` groups, or the last before a step that gains under ``tol``."""
        start = [*self.fixed, *(() if forward else self.groups)]
        subset = tuple(sorted(feature for group in start for feature in group))
        current = Visit("start", (), subset, len(start), -np.inf, -np.inf)
        if subset:
            current = self._take(Visit(*current[:4], *self.criterion.of(subset)))
        with progress(abs(wanted - len(start)), "Searching", "feature") as bar:
            while current.size != wanted:
                step = self._best_step(current, forward)
                if step is None:
                    assert self.criterion.problem
                    raise self.criterion.problem
                gain = max(step.value, self.records.get(step.size, step).value) - current.value
                if tol is not None and gain < tol - _ROUNDING * abs(tol):
                    break
                current = self._take(step)
                if floating and not step.redundant:
                    current = self._float(current, not forward, len(start))
                bar.update(max(abs(current.size - len(start)) - bar.n, 0))
        return current

    def _take(self, visit: Visit) -> Visit:
        """Go on from the best subset of this size, which may be an earlier one."""
        self.history.append(visit)
        if visit.size not in self.records or visit.beats(self.records[visit.size]):
            self.records[visit.size] = visit
        return self.records[visit.size]

    def _float(self, current: Visit, adding: bool, start_size: int) -> Visit:
        """Step back for as long as that sets a record. The first step was the best of its size."""
        while abs(current.size - start_size) > 2:
            step = self._best_step(current, adding)
            if not step or (adding and step.redundant) or not step.beats(self.records[step.size]):
                break
            current = self._take(step)
        return current

    def _best_step(self, current: Visit, adding: bool) -> Visit | None:
        """Of equal steps, the first. Redundant features come in last and go out first."""
        inside = np.zeros(self.criterion.data.width, bool)
        inside[list(current.subset)] = True
        values, tiebreaks, redundant = Merits.unusable(len(self.groups))
        for indices, features in self._batches:
            if (tried := inside[features[:, 0]] != adding).any():
                merits = self.criterion.stepping(current.subset, features[tried], adding)
                at = indices[tried]
                values[at], tiebreaks[at], redundant[at] = merits
        best = np.flatnonzero(values > -np.inf)
        if not len(best):
            return None
        preferred = best[redundant[best] != adding]
        best = _leading(tiebreaks, _leading(values, preferred if len(preferred) else best))[0]
        changed, (action, sign) = self.groups[best], ("add", 1) if adding else ("remove", -1)
        merit = float(values[best]), float(tiebreaks[best]), bool(redundant[best])
        return Visit(action, changed, toggled(current.subset, changed), current.size + sign, *merit)


def _leading(merits: Array, among: Array) -> Array:
    top = merits[among].max()
    return among[merits[among] >= top - _ROUNDING * abs(top)]
