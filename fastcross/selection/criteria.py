"""What a subset search maximises, for all the subsets one step from a given one."""

from typing import NamedTuple

import numpy as np

from fastcross.classifiers.base import Classifier
from fastcross.classifiers.gaussian import QuadraticClassifier
from fastcross.data.arrays import Array
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.threads import cut
from fastcross.selection.feature_sets import Subset, toggled
from fastcross.selection.subset_classes import Candidates, ClassParameters
from fastcross.selection.subset_factors import Models, Steps, SubsetFactor

_BLOCK_ITEMS = 2**17  # the weights of one block of steps stay in the cache


class Merits(NamedTuple):
    """Of some steps. Higher is better, and a step to a singular model has the value -infinity."""

    values: Array
    tiebreaks: Array
    redundant: Array  # the step's features add nothing to the others

    @classmethod
    def unusable(cls, count: int) -> "Merits":
        return cls(np.full(count, -np.inf), np.zeros(count), np.zeros(count, bool))


class Criterion:
    """A subclass scores the `Steps` of a factor; a removal that it scores NaN is factored afresh.

    Attributes
    ----------
    problem : why the last unusable step was unusable
    parameters : of the classes, unless a subclass has a `classifier` of its own
    """

    parameters: ClassParameters

    def __init__(self, data: Candidates, models: Models) -> None:
        self.data, self.models = data, models
        self.problem: UnsolvableError | None = None
        self._last: SubsetFactor | None = None

    def _score(self, factor: SubsetFactor, steps: Steps) -> tuple[Array, Array]:
        """The value and the tiebreak of each step."""
        raise NotImplementedError

    def classifier(self, subset: Subset) -> Classifier:
        """The unfitted classifier, for these columns, whose classes the criterion measures."""
        ridge, ridge_rows, shares = self.parameters
        labels = self.data.classes.tolist()
        priors = None if shares is None else dict(zip(labels, shares.tolist(), strict=True))
        return QuadraticClassifier(ridge[list(subset)], priors, ridge_rows=ridge_rows)

    def factor(self, subset: Subset) -> SubsetFactor:
        if self._last is None or self._last.subset != subset:
            self._last = SubsetFactor(self.models, subset)
        return self._last

    def of(self, subset: Subset) -> tuple[float, float]:
        """The value and the tiebreak of one subset."""
        factor = self.factor(subset)
        values, tiebreaks = self._score(factor, factor.staying)
        if self.problem and values[0] == -np.inf:
            raise self.problem
        return float(values[0]), float(tiebreaks[0])

    def stepping(self, subset: Subset, groups: Array, adding: bool) -> Merits:
        """The merits of adding, or removing, each row of ``groups``."""
        factor = self.factor(subset)
        if not adding and factor.has_dependents:
            return self._removing_afresh(subset, groups)
        items = len(factor.factors) * groups.shape[1] * (len(subset) + groups.shape[1])
        blocks = cut(len(groups), max(_BLOCK_ITEMS // items, 16))
        merits = [self._block(subset, groups[block], adding) for block in blocks]
        return Merits(*map(np.concatenate, zip(*merits, strict=True)))

    def _block(self, subset: Subset, groups: Array, adding: bool) -> Merits:
        factor = self.factor(subset)
        steps = factor.adding(groups) if adding else factor.removing(groups)
        if (singular := steps.singular.any(axis=0)).any():
            model = int(steps.singular.sum(axis=1).argmax())
            self.problem = self.models.singular(model, len(subset) + groups.shape[1])
        values, tiebreaks = self._score(factor, steps)
        values[singular] = -np.inf
        if (unstable := np.isnan(values)).any() and not adding:
            values[unstable], tiebreaks[unstable], _ = self._removing_afresh(
                subset, groups[unstable]
            )
        return Merits(values, tiebreaks, steps.redundant | ~self.data.varies[groups].any(axis=1))

    def _removing_afresh(self, subset: Subset, groups: Array) -> Merits:
        rank = len(self.factor(subset).basis)
        merits = Merits.unusable(len(groups))
        for step, group in enumerate(groups.tolist()):
            smaller = toggled(subset, group)
            try:
                merits.values[step], merits.tiebreaks[step] = self.of(smaller)
                merits.redundant[step] = len(self.factor(smaller).basis) == rank
            except UnsolvableError as problem:
                self.problem = problem
        return merits
