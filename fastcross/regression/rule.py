"""What a rule of cross regression is, and the model that it solves."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from fastcross.bridges.grid import Stretch
from fastcross.bridges.linear import CCA, LMMSE
from fastcross.bridges.model import BridgeModel
from fastcross.bridges.part import BridgePart, Schemas
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.cross.rule import Route
from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import Batch
from fastcross.kernels.projection import Chain, Map, Projection
from fastcross.linalg.ridge import Requested
from fastcross.linalg.tolerances import NoDowndateError
from fastcross.regression.error_bars import ErrorBars
from fastcross.regression.teacher import RegressorPart, Teacher
from fastcross.regression.training import Training, few_folds
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut

TESTED = 128  # held-out pairs give an RMSE to within about 6%
_BLOCK_ITEMS = 2**21


@dataclass(frozen=True, eq=False)
class RegressionRule(Record):
    """A `CrossRegressor`'s parameters, checked, with the rule and the kind of bridge decided."""

    name: ClassVar[str]
    routes: ClassVar[tuple[Route, ...]] = ()  # of a `Solution`

    bridge: BridgePart
    regressor: RegressorPart
    ridge: Requested

    def check(self, training: Training) -> None:
        """Refuse parts, or rows, that this rule cannot use."""

    def solve(self, training: Training) -> "Solution":
        """Anything "auto" is chosen on held-out rows, so there must be no copies."""
        raise NotImplementedError

    @property
    def takes_sparse(self) -> bool:
        """Whether its parts work on sparse rows as they are."""
        linear = self.bridge.is_a(LMMSE) or self.bridge.is_a(CCA)
        return linear and self.regressor.estimator is None and self.name != "channel"

    def teacher(self, training: Training) -> Teacher:
        return self.regressor.teacher(training, self.ridge)

    def solved_bridge(
        self, measured: Array, goal: Array, schemas: Schemas, weights: Array | None = None
    ) -> tuple[Self, BridgeModel]:
        """The rule with its bridge resolved, and that bridge."""
        part = self.bridge
        bridge = part.solve(None if part.frozen else part.sample(measured, goal, weights), schemas)
        if part.native and not part.frozen:
            part = replace(part, estimator=part.fitted(bridge, schemas).resolved())
        return replace(self, bridge=part), bridge

    def with_bridge(self, **parameters: object) -> Self:
        estimator = clone(self.bridge.estimator).set_params(**parameters)
        return replace(self, bridge=replace(self.bridge, estimator=estimator))

    def for_copies(self, resolved: Self, pairs: float, labelled: float) -> Self:
        """The rule as it was resolved, for rows of which each has so many copies."""
        if isinstance(self.ridge, str) and not isinstance(resolved.ridge, str):
            resolved = replace(resolved, ridge=resolved.ridge * labelled)
        if self.bridge.frozen or not self.bridge.native:
            return resolved
        chosen = resolved.bridge.estimator.get_params()
        return resolved.with_bridge(**{
            name: _times(chosen[name], pairs)
            for name, given in self.bridge.estimator.get_params().items()
            if name.endswith("ridge") and isinstance(given, str)
        })  # fmt: skip


def _times(ridge: Any, factor: float) -> Any:
    if isinstance(ridge, tuple):
        return tuple(_times(part, factor) for part in ridge)
    return ridge if isinstance(ridge, str) else ridge * factor


@dataclass(frozen=True, eq=False)
class RegressionModel(Record):
    """``steps`` take measured rows to (rows, targets)."""

    steps: tuple[Map, ...]
    rule: RegressionRule  # with nothing left to "auto"
    bridge: BridgeModel
    schemas: Schemas  # of the views that the bridge runs from and to
    regressor: Any = None  # fitted, unless it is our ridge regression
    bars: ErrorBars | None = None

    def predictions(self, rows: Rows) -> Array:
        first, *others = self.steps
        return reduce(lambda mapped, step: step(mapped), others, first.finite(rows))

    @property
    def fitted_bridge(self) -> Any:
        return self.rule.bridge.fitted(self.bridge, self.schemas)


def in_turn(front: Map, head: Map) -> tuple[Map, ...]:
    """Two maps, as one if both are affine."""
    if isinstance(head, Projection) and isinstance(front, Chain):
        return (reduce(lambda after, step: step.then(after), front.steps[::-1], head),)
    if isinstance(head, Projection) and isinstance(front, Stretch):
        return (front.then(head),)
    return front, head


@dataclass(frozen=True, eq=False)
class Solution:
    """A model, with what its fit knows beyond it. Each rule adds to that."""

    model: RegressionModel
    training: Training

    @property
    def own_errors(self) -> Array | None:
        """The held-out errors on the labelled reference rows, if there are any."""
        return None

    @property
    def reference_noise(self) -> Array | float:
        """The variance that noise in a reference row gives its prediction, where that is known."""
        return 0.0

    def taught(self, pairs: slice) -> Array:
        """The predictions from the pairs' reference rows."""
        raise NotImplementedError

    def scorer(self) -> Scorer:
        """Of exact leave-one-out, by the first route that applies, or else a `NoDowndateError`."""
        for route in self.model.rule.routes:
            if route.applies(self):
                return route.scorer(self, Batch(self.training.measured, self.training.reference))
        raise NoDowndateError

    def rough_scorer(self) -> Scorer:
        """The same, near enough for choosing and for error bars."""
        return self.scorer()

    @cached_property
    def held_out(self) -> Array:
        """Predictions for some of the first pairs, each by a model that has not seen it."""
        training = self.training
        count = min(training.count, TESTED)
        try:
            if training.groups is not None:  # a downdate leaves out one row
                raise NoDowndateError
            scorer = self.rough_scorer()
            with np.errstate(all="ignore"):
                blocks = list(map(scorer.score, cut(count, max(_BLOCK_ITEMS // scorer.items, 1))))
            out = np.concatenate([scores.best[0] for scores in blocks])
            stable = np.concatenate([scores.stable for scores in blocks])
        except NoDowndateError:
            out = np.empty_like(self.model.predictions(training.measured[:count]))
            stable = np.zeros(count, bool)
        for fold in few_folds(training.count, training.groups):
            tests = fold.test[fold.test < count]
            if len(tests := tests[~stable[tests]]):
                model = self.model.rule.solve(training.in_fold(fold)).model
                out[tests] = model.predictions(training.measured[tests])
        return out


def predicted(predictions: Array, stable: Array) -> FoldScores:
    return FoldScores(None, predictions[None], stable & np.isfinite(predictions).all(axis=1))
