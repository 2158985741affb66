"""The refit rule: the classifier is trained on the estimates of the labelled pairs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastcross.bridges.downdates import AllVariates, RegressionFolds, canonical_folds, gain_error
from fastcross.bridges.grid import Grid
from fastcross.bridges.held_out import is_plain_regression
from fastcross.bridges.regression import Canonical, Regression
from fastcross.classifiers.class_folds import (
    Carried,
    Change,
    Counts,
    GaussianFolds,
    SphericalFolds,
    some,
)
from fastcross.classifiers.class_models import Scatters
from fastcross.classifiers.downdates import own_rows_scorer
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.projected_folds import ProjectedFolds, Root
from fastcross.cross.bridged import BridgedModel, BridgedRule, BridgedSample
from fastcross.cross.canonical_folds import (
    IN_CANONICAL_SPACE,
    class_moments,
    cleared,
    gaussian_classes,
    projected_items,
    trains_gaussian_classes,
)
from fastcross.cross.rule import Route
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch
from fastcross.kernels.cholesky import inverse_factors
from fastcross.linalg.downdates import along
from fastcross.linalg.interpolation import Scored, interpolated
from fastcross.linalg.tolerances import LEAST_KEPT, NoDowndateError
from fastcross.linalg.views import split_views
from fastcross.linalg.whitening import unit_scales


def _with_frozen_bridge(model: BridgedModel, batch: Batch) -> Scorer:
    scorer = own_rows_scorer(
        model.classifier, batch, lambda rows: model.front(batch.measured[rows])
    )
    return scorer._replace(items=scorer.items + model.working_width, thread_safe=model.thread_safe)


def _with_changing_gain(model: BridgedModel, batch: Batch) -> Scorer:
    """The classes of the estimates are those of y under the gain G, which a fold changes by rank one."""
    bridge, classes = model.bridge, gaussian_classes(model)
    assert isinstance(bridge, Regression)
    view, variates = bridge.reference, None
    if view.span and (np.ndim(classes.ridge) or not classes.pooled):
        raise NoDowndateError
    if classes.ridge_rows and not classes.pooled and len(view.scatter) >= bridge.rank:
        # The directions that no estimate takes must be as many in every fold.
        if batch.count - 1 <= batch.measured.shape[1]:
            raise NoDowndateError
        variates = AllVariates(bridge, batch) if isinstance(bridge, Canonical) else None
    bridges = RegressionFolds(bridge.measured, view, batch)
    scorer = _under_gain(model, bridges, bridge.cross.T @ bridges.measured.weights)
    if variates is None:
        return scorer

    def score(rows: slice) -> FoldScores:
        y, x, removal = variates.pairs(rows)
        return scorer.score(rows).only_where(
            variates.keeps_rank(removal.root * y, removal.root * x)
        )

    return scorer._replace(score=score)


def _on_a_grid(model: BridgedModel, batch: Batch) -> Scorer:
    """With the ridge r, the gain is (Sxy + αr)(Syy + r)⁻¹, and each fold has an α of its own."""
    grid = model.bridge
    assert isinstance(grid, Grid)
    if grid.band or not (grid.sample and grid.sample.moments):
        raise NoDowndateError
    learns, ridge = grid.ridge[0] < np.inf, grid.ridge[0]
    measured, reference, cross = split_views(
        grid.sample, (ridge if learns else 0.0, 0.0), (None, None)
    )
    bridges = RegressionFolds(measured, reference, batch)
    base, squares = bridges.measured, measured.scatter.trace()

    def alphas(y: Array, x: Array) -> Scored:
        y = y @ base.directions.T
        left = squares - np.vecdot(y, y)
        return (cross.trace() - np.vecdot(x, y)) / left, left > LEAST_KEPT * squares

    gain = cross.T @ base.weights if learns else None
    slope = ridge * base.weights if learns else base.directions
    return _under_gain(model, bridges, gain, _Slope(slope, grid.gain, alphas))


class _Slope(NamedTuple):
    """A part of the gain that is α times a matrix."""

    matrix: Array
    usual: float
    in_folds: Callable[[Array, Array], Scored]  # α, from the lost vectors


def _under_gain(
    model: BridgedModel, bridges: RegressionFolds, gain: Array | None, slope: _Slope | None = None
) -> Scorer:
    """``gain`` is that of a regression on the base of y."""
    classes, moments = gaussian_classes(model), class_moments(model, bridges.measured)
    counts, scatters = Counts(classes), Scatters(moments.means, moments.scatter)
    ridge = np.broadcast_to(classes.ridge, len(bridges.view.scatter))
    varying = (bridges.view.scatter.diagonal() > 0) | (ridge > 0)
    if slope and slope.usual:
        varying |= bridges.measured.view.scatter.diagonal() > 0
    fixed = np.zeros((varying.sum(), bridges.measured.kept)) if gain is None else gain[varying]
    sloped = slope.matrix[varying] if slope else 0.0

    def carried(drop: float, alpha: float = 0.0) -> Carried:
        return Carried(scatters, fixed + alpha * sloped, 0.0, ridge[varying])

    @lru_cache(1)
    def spherical(*alpha: float) -> SphericalFolds:
        return SphericalFolds(counts, moments.means, carried(0, *alpha).gain, moments.scatter[0])

    usual = [slope.usual] if slope else []
    folds = None if classes.spherical else GaussianFolds(counts, carried, usual, gain is not None)

    def score(rows: slice) -> FoldScores:
        y, x, removal, stable = bridges(rows)
        loss = counts.loss(bridges.batch, rows)
        lost = removal.root * y
        points = y @ fixed.T
        alphas = []
        if slope:
            alpha, kept = slope.in_folds(lost, removal.root * x)
            alphas = [np.where(stable := stable & kept, alpha, slope.usual)]
            points += alphas[0][:, None] * (y @ np.transpose(sloped))
        change = Change(points, y)
        if gain is not None:
            error = gain_error(x[:, varying] - points, lost, removal)[0]
            change = Change(points - error * np.vecdot(lost, y)[:, None], y, error, lost)
        change = cleared(change, stable)
        if folds:
            scores, kept = folds.scores(change, loss, alphas)
        else:
            scores, kept = interpolated(
                lambda alpha, at: spherical(*alpha).scores(some(change, at), some(loss, at)), alphas
            )
        return FoldScores.of(scores, stable & kept)

    return Scorer(score, (folds or spherical(*usual)).items)


def _in_components(model: BridgedModel, batch: Batch) -> Scorer:
    """A fold's estimates are B t, for its k components t. Under the ridge Λ, let BᵀΛ⁻¹B = LLᵀ.

    Then Lᵀt has the ridge 1, and in the other directions a class has nothing but its ridge.
    """
    bridge, classes = model.bridge, gaussian_classes(model)
    assert isinstance(bridge, Regression)
    components = min(bridge.rank, bridge.reference.whitener.shape[1])
    if type(bridge) is Regression and (view := bridge.reference).span and view.axes is None:
        # A ridge on x changes no estimate, and lets each fold whiten a wide view.
        bridge = replace(bridge, reference=replace(view, ridge=view.scatter.diagonal().mean()))
    bridges = canonical_folds(bridge, batch, components, ordered=False)
    counts, base = Counts(classes), bridges.reference
    if bridges.components != components and not classes.pooled:
        raise NoDowndateError  # each fold has fewer directions than the whole
    directions, metric, count = base.view.directions(base.directions), None, None
    if classes.ridged:
        ridge = np.broadcast_to(1.0 if classes.spherical else classes.ridge, classes.features)
        if np.asarray(directions)[ridge == 0].any():
            raise NoDowndateError
        directions = np.asarray(directions) * unit_scales(ridge)[:, None]
        metric, count = Root(directions.T @ directions), int(np.count_nonzero(ridge))
        count = count if classes.spherical else classes.directions(count)
    moments = class_moments(model, bridges.measured)
    scatters = Scatters(moments.means, moments.scatter, float(classes.ridged))
    folds = ProjectedFolds(counts, scatters, count)

    def score(rows: slice) -> FoldScores:
        fold, loss = bridges(rows), counts.loss(batch, rows)
        weights, stable = fold.estimate_weights(), fold.stable
        if metric is not None:
            products = metric.projected(fold.loadings())
            factors, inflations = inverse_factors(products)
            weights = weights @ (products @ factors.mT)
            stable = stable & (inflations < 1 / LEAST_KEPT)
        scores, kept = folds.scores(weights, along(fold.y, weights), fold.y, loss, [components])
        return FoldScores.of(scores, stable & kept)

    return Scorer(score, projected_items(model, bridge))


def _in_reference(model: BridgedModel) -> bool:
    return trains_gaussian_classes(model) and not (model.rule.canonical or model.rule.bridge.frozen)


@dataclass(frozen=True, eq=False)
class RefitRule(BridgedRule):
    name, takes_labelled = "refit", False
    routes = (
        Route(
            "A frozen bridge",
            "The classifier's own",
            lambda model: model.rule.bridge.frozen,
            _with_frozen_bridge,
        ),
        Route(
            "`LMMSE`, or `CCA` with all components, without PCA; a Gaussian classifier",
            "The gain changes by rank one, and so each class's covariance by rank two",
            lambda model: _in_reference(model) and is_plain_regression(model.bridge),
            _with_changing_gain,
        ),
        Route(
            "`GridBridge` without a band, and a Gaussian classifier",
            "The same at a few values of α, between which the scores are interpolated",
            lambda model: _in_reference(model) and type(model.bridge) is Grid,
            _on_a_grid,
        ),
        Route(
            "Fewer components or PCA, and a Gaussian classifier in the reference space",
            "Secular equations give the space of the fold's estimates, in which each class is solved",
            lambda model: _in_reference(model) and type(model.bridge) in (Regression, Canonical),
            _in_components,
        ),
        *IN_CANONICAL_SPACE,
    )

    @property
    def trains_on_estimates(self) -> bool:
        return True

    def check(self) -> None:
        if self.classifier.frozen:
            raise ValueError("rule='refit' trains the classifier, but it is frozen: use 'estimate'")

    def gather(self, earlier: BridgedSample, batch: Batch) -> BridgedSample:
        if batch.labelled:
            raise ValueError("rule='refit' needs labelled pairs alone: give y, not labelled")
        return super().gather(earlier, batch)
