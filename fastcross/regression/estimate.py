"""The rules that pass through an estimate.

estimate: the regressor of reference rows is given the bridge's estimate x̂.
refit: the regressor is trained on the estimates of the labelled pairs.
pseudo-label: the bridge estimates the targets themselves. A pair that has none takes the regressor's.

A bridge's "auto" ridge is the one that serves the regressor best, which is seldom the one that
restores x best: most of x's variance has nothing to do with the targets.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.dummy import DummyRegressor

from fastcross.bridges.band import BandMoments, banded, choose_band, windows
from fastcross.bridges.grid_bridge import GridBridge
from fastcross.bridges.held_out import HeldOutEstimates, held_out_estimates
from fastcross.bridges.linear import LMMSE
from fastcross.bridges.model import BridgeModel, ForeignBridge
from fastcross.bridges.part import Schemas
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.cross.rule import Route
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch
from fastcross.data.schema import Schema
from fastcross.kernels.projection import Map, Projection
from fastcross.linalg.ridge import per_view
from fastcross.linalg.ridge_spectrum import RidgeSpectrum, centred, column_squares
from fastcross.linalg.tolerances import NoDowndateError
from fastcross.regression.rule import (
    TESTED,
    RegressionModel,
    RegressionRule,
    Solution,
    in_turn,
    predicted,
)
from fastcross.regression.teacher import ForeignTeacher, RidgeTeacher, Teacher, best_ridge
from fastcross.regression.training import Training, few_folds
from fastcross.runtime.products import product

Head = Map | None  # from estimates to targets, unless they are the targets themselves


def with_band(rule: RegressionRule, y: Array, x: Array, groups: Array | None) -> RegressionRule:
    """The rule, with the band of its `GridBridge` chosen on one pair of each group."""
    bridge = rule.bridge.estimator
    bridge.check_parameters(y.shape[1])
    if groups is not None and groups.max() >= 2:
        firsts = np.unique(groups, return_index=True)[1]
        y, x = y[firsts], x[firsts]
    band, ridge = choose_band(centred(y)[1], centred(x)[1], bridge.band, bridge.band_ridge)
    return rule.with_bridge(band=band, band_ridge=ridge)


def _tuned(
    rule: RegressionRule, training: Training, reference: Array, head: Head
) -> RegressionRule:
    """The rule, with the ridge under which held-out estimates get their reference rows' targets."""
    part, bridge = rule.bridge, rule.bridge.estimator
    on_grid = part.is_a(GridBridge)
    if part.frozen or not (on_grid or (part.is_a(LMMSE) and bridge.pca is None)):
        return rule
    ridge = per_view(bridge.ridge, "ridge")[0] if on_grid else bridge.ridge
    automatic, goal = isinstance(ridge, str) and ridge == "auto", centred(reference)[1]
    if on_grid:
        y = centred(training.measured)[1]
        rule = with_band(rule, y, goal, training.groups)
        if automatic:  # the regression learns what the band leaves
            moments = BandMoments.of_windows(windows(y, rule.bridge.estimator.band), goal)
            goal -= banded(y, moments.taps(rule.bridge.estimator.band_ridge))
    if automatic:
        spectra = map(training.spectrum, (False,) if on_grid else (False, True))
        tested = reference[:TESTED]
        spectrum, size = best_ridge(spectra, _losses(goal, tested, head), len(tested))
        ridge = size * spectrum.units
    return rule.with_bridge(ridge=(ridge, np.inf) if on_grid else ridge)


def _losses(goal: Array, tested: Array, head: Head) -> Callable[[RidgeSpectrum], Array]:
    """Under each ridge, how far the ``head`` puts the held-out estimates from the ``tested`` rows.

    An estimate is its row less the held-out residual of ``goal``. A linear head carries residuals
    to residuals, so it is applied first, to leave one column for each target.
    """
    wanted, rows = head(tested) if head else tested, slice(len(tested))
    scales = column_squares(centred(wanted)[1]) ** -0.5
    if head is None or isinstance(head, Projection):
        columns = (product(goal, head.matrix) if head else goal) * scales
        return lambda spectrum: spectrum.squared_errors(columns, rows).sum(axis=1)

    def losses(spectrum: RidgeSpectrum) -> Array:
        estimates = tested - spectrum.held_out(goal, spectrum.ridges, rows)
        errors = head(np.concatenate(estimates)).reshape(-1, *wanted.shape) - wanted
        return ((errors * scales) ** 2).sum(axis=(1, 2))

    return losses


@dataclass(frozen=True, eq=False)
class Estimated(Solution):
    teacher: Teacher | None
    goal: Array  # the rows that the bridge estimates
    direct: bool = False  # whether those are the targets

    @property
    def own_errors(self) -> Array | None:
        return self.teacher.errors if self.teacher else None

    def taught(self, pairs: slice) -> Array:
        assert self.teacher
        return self.teacher.predict(self.training.reference[pairs])

    @property
    def folds_change_teacher(self) -> bool:
        return self.training.pairs_teach and not (self.direct or self.model.rule.regressor.frozen)

    def estimates(self) -> HeldOutEstimates:
        bridge, measured = self.model.bridge, self.training.measured
        if self.model.rule.bridge.frozen:
            return _as_they_are(bridge.estimate(measured))
        return held_out_estimates(bridge, Batch(measured, self.goal, weights=self.training.weights))

    def scorer_of(self, estimates: HeldOutEstimates) -> Scorer:
        def score(rows: slice) -> FoldScores:
            points, stable = estimates.of(rows)
            if self.direct:
                return predicted(points, stable)
            assert self.teacher
            points[~stable] = self.goal[rows][~stable] if self.training.has_reference else 0
            if not self.folds_change_teacher:
                return predicted(self.teacher.predict(points), stable)
            predictions, kept = self.teacher.without(rows, points)
            return predicted(predictions, stable & kept)

        ours = self.direct or isinstance(self.teacher, RidgeTeacher)
        return Scorer(score, estimates.items + 4 * self.training.schemas[1].width, ours)

    def rough_scorer(self) -> Scorer:
        try:
            return self.scorer_of(self.estimates())
        except NoDowndateError:
            return self.scorer_of(_as_they_are(self._by_folds))

    @cached_property
    def _by_folds(self) -> Array:
        measured, out = self.training.measured, np.empty_like(self.goal)
        for fold in few_folds(len(out), None):
            train = fold.training_rows(len(out))
            views = measured[train], self.goal[train]
            bridge = self.model.rule.solved_bridge(*views, self.model.schemas)[1]
            out[fold.test] = bridge.estimate(measured[fold.test])
        return out


def _as_they_are(points: Array) -> HeldOutEstimates:
    return HeldOutEstimates(lambda rows: (points[rows].copy(), np.ones(len(points[rows]), bool)))


def _exact_scorer(solution: Estimated, pairs: Batch) -> Scorer:
    return solution.scorer_of(solution.estimates())


@dataclass(frozen=True, eq=False)
class EstimateRegression(RegressionRule):
    name = "estimate"
    routes = (
        Route(
            "A bridge of ours or a frozen one, and the ridge regression or a frozen regressor",
            "The held-out estimate, with a band by Sherman–Morrison for each feature. The regression "
            "changes by rank one",
            lambda solution: (
                not (solution.folds_change_teacher and isinstance(solution.teacher, ForeignTeacher))
            ),
            _exact_scorer,
        ),
    )

    def check(self, training: Training) -> None:
        if not (self.regressor.frozen or training.labelled or training.pairs_teach):
            raise ValueError(
                "the regressor learns from reference rows, and there are none: with a frozen "
                "bridge give reference or labelled, or use rule='refit'"
            )

    def solve(self, training: Training) -> Solution:
        views, teacher = (training.measured, training.reference), self.teacher(training)
        tuned = _tuned(self, training, training.reference, teacher.predict)
        rule, bridge = tuned.solved_bridge(*views, training.schemas, training.weights)
        steps, rule = in_turn(bridge.estimate, teacher.predict), replace(rule, ridge=teacher.ridge)
        model = RegressionModel(steps, rule, bridge, training.schemas, teacher.regressor)
        return Estimated(model, training, teacher, training.reference)


@dataclass(frozen=True, eq=False)
class PseudoLabelRegression(RegressionRule):
    name = "pseudo-label"
    routes = (
        Route(
            "`LMMSE` or `CCA`",
            "With leverage h and residual e, the held-out prediction is the target less e/(1 − h)",
            lambda solution: True,
            _exact_scorer,
        ),
    )

    def check(self, training: Training) -> None:
        if self.bridge.frozen or self.bridge.is_a(GridBridge):
            raise ValueError(
                "under rule='pseudo-label' the bridge learns the targets, so it can be neither "
                "frozen nor a GridBridge: use rule='estimate'"
            )

    def solved_bridge(
        self, measured: Array, goal: Array, schemas: Schemas, weights: Array | None = None
    ) -> tuple[Self, BridgeModel]:
        """Targets that are mostly 0 can be all 0 in a fold, and a bridge refuses a constant view."""
        if np.ptp(goal, axis=0).any():
            return super().solved_bridge(measured, goal, schemas, weights)
        return self, ForeignBridge(DummyRegressor().fit(measured, goal))

    def solve(self, training: Training) -> Solution:
        rule, teacher, goal = self, None, training.targets
        if goal is None:
            teacher = self.teacher(training)
            rule, goal = replace(self, ridge=teacher.ridge), teacher.predict(training.reference)
        views, schemas = (training.measured, goal), (training.schemas[0], Schema(goal.shape[1]))
        resolved, bridge = _tuned(rule, training, goal, None).solved_bridge(
            *views, schemas, training.weights
        )
        same = Projection(np.zeros(goal.shape[1]), np.eye(goal.shape[1]))
        regressor = teacher.regressor if teacher else None
        model = RegressionModel(
            in_turn(bridge.estimate, same), resolved, bridge, schemas, regressor
        )
        return Estimated(model, training, teacher, goal, direct=True)


@dataclass(frozen=True, eq=False)
class RefitRegression(RegressionRule):
    name = "refit"

    def check(self, training: Training) -> None:
        if training.targets is None or training.labelled or self.regressor.frozen:
            raise ValueError(
                "rule='refit' trains the regressor on the pairs, so it needs y, and can take neither "
                "labelled nor a frozen regressor: use rule='estimate'"
            )

    def solve(self, training: Training) -> Solution:
        rule: RegressionRule = self
        if self.bridge.is_a(GridBridge):
            rule = _tuned(self, training, training.reference, None)
        rule, bridge = rule.solved_bridge(
            training.measured, training.reference, training.schemas, training.weights
        )
        estimates = bridge.estimate(training.measured)
        teacher = self.teacher(replace(training, reference=estimates, has_reference=True))
        steps, rule = in_turn(bridge.estimate, teacher.predict), replace(rule, ridge=teacher.ridge)
        model = RegressionModel(steps, rule, bridge, training.schemas, teacher.regressor)
        return Solution(model, training)
