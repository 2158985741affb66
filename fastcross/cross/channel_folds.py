"""Leave-one-out of the channel rule: the regression y ≈ Hx + b, its noise R, and the classes lose a pair."""

from collections.abc import Sequence

import numpy as np

from fastcross.bridges.downdates import Base, canonical_folds, gain_error, removal_from
from fastcross.bridges.held_out import is_plain_regression
from fastcross.bridges.regression import Canonical
from fastcross.classifiers.class_folds import (
    Carried,
    Change,
    Counts,
    GaussianFolds,
    Loss,
    SphericalFolds,
)
from fastcross.classifiers.class_models import ClassModel, Scatters
from fastcross.classifiers.downdates import own_rows_scorer
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.projected_folds import ProjectedFolds
from fastcross.cross.bridged import ALL_FROZEN, BridgedModel
from fastcross.cross.canonical_folds import (
    WholeSpace,
    canonical_scorer,
    class_moments,
    cleared,
    gaussian_classes,
    projected_items,
    shared_ridge,
    trains_gaussian_classes,
    whole_space_scorer,
)
from fastcross.cross.rule import Route
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch
from fastcross.kernels.projection import Projection
from fastcross.linalg.downdates import along, kept_shares
from fastcross.linalg.interpolation import Scored
from fastcross.linalg.ridge import with_ridge
from fastcross.linalg.tolerances import LEAST_KEPT, NoDowndateError


def space_to_u(channel: Canonical, canonical: bool) -> Projection:
    """The map from the classifier's space to the channel's variates u."""
    size = len(channel.correlations)
    return Projection(np.zeros(size), np.eye(size)) if canonical else channel.to_u


def _along(classes: ClassModel, projection: Projection) -> Scatters:
    """The classes' means, scatter and ridge after a projection.

    Spherical classes have only a ridge, which the caller multiplies by their scatter per feature.
    """
    if not classes.spherical:
        return classes.scatter_along(projection)
    metric = projection.matrix.T @ projection.matrix
    return Scatters(projection(classes.means), np.zeros((1, *metric.shape)), metric)


class _Sizes:
    """The scatter per feature of spherical classes, in a space that the folds leave as it is."""

    def __init__(self, model: BridgedModel, batch: Batch) -> None:
        classes, self.batch = gaussian_classes(model), batch
        self.folds, self.features = SphericalFolds(Counts(classes), classes.means), classes.features
        self.to_space = model.rule.to_space(model.bridge)
        self.usual = self.folds.trace / self.features

    def __call__(self, rows: slice, loss: Loss) -> Scored:
        x = np.asarray(self.to_space(self.batch.reference[rows]), np.float64)
        traces, stable = self.folds.traces(Change(x, x), loss)
        return np.where(stable, traces / self.features, self.usual), stable


def _with_frozen_bridge(model: BridgedModel, batch: Batch) -> Scorer:
    channel, classes = model.channel, gaussian_classes(model)
    assert channel
    rho, counts = channel.correlations, Counts(classes)
    in_u = _along(classes, space_to_u(channel, model.rule.canonical))
    sizes = _Sizes(model, batch) if classes.spherical else None

    def carried(drop: float, size: float = 1.0) -> Carried:
        return Carried(in_u._replace(ridge=in_u.ridge * size), np.diag(rho), np.diag(1 - rho**2))

    folds = GaussianFolds(counts, carried, [sizes.usual] if sizes else [])

    def score(rows: slice) -> FoldScores:
        v, u = channel.to_v(batch.measured[rows]), channel.to_u(batch.reference[rows])
        loss = counts.loss(batch, rows)
        if sizes is None:
            return FoldScores.of(*folds.scores(Change(v, u), loss))
        size, stable = sizes(rows, loss)
        return FoldScores.of(*folds.scores(Change(v, u), loss, [size])).only_where(stable)

    return _refusing_singular_classes(model, batch, Scorer(score, len(rho) + 2 * len(in_u.means)))


def _with_changing_gain(model: BridgedModel, batch: Batch) -> Scorer:
    """Leave-one-out of a channel with all components, whose gain H a fold changes by rank one.

    Both views are whitened, so H is their cross scatter, and R is (1 - HHᵀ) / f for f degrees of
    freedom.
    """
    channel, classes = model.channel, gaussian_classes(model)
    assert channel
    if batch.count < 3:
        raise NoDowndateError
    counts, view, usual = Counts(classes), channel.measured, [channel.measured.freedom()]
    space = WholeSpace(model, batch) if model.rule.canonical else None
    if space:
        measured, reference = space.variates.measured, space.variates.reference
        gain, moments = space.variates.cross, space.moments
        scatter = moments.scatter * (not classes.spherical)
        scatters, spheres = Scatters(moments.means, scatter, space.ridge), space.spherical()
        usual += [spheres.trace * usual[0] / classes.features] if classes.spherical else []
    else:
        measured, reference = Base(view, batch.measured), Base(channel.reference, batch.reference)
        gain = measured.weights.T @ channel.cross @ reference.weights
        scatters = _along(classes, channel.reference.encoder(reference.weights))
        sizes = _Sizes(model, batch)
        usual += [sizes.usual] if classes.spherical else []
    noise = np.eye(len(gain)) - gain @ gain.T

    def carried(drop: float, total: float, size: float = 1.0) -> Carried:
        ridge = scatters.ridge * (size / (total - drop) if space else size)
        return Carried(scatters._replace(ridge=ridge), gain, noise / (total - drop))

    folds = GaussianFolds(counts, carried, usual, gain_changes=True)

    def score(rows: slice) -> FoldScores:
        y, x, removal = measured[rows], reference[rows], removal_from(view, batch, rows)
        loss, lost, explained = counts.loss(batch, rows), removal.root * x, x @ gain.T
        error, kept = gain_error(y - explained, lost, removal)
        explained -= error * np.vecdot(lost, x)[:, None]
        stable = np.minimum(kept, kept_shares(removal.root * y)) > LEAST_KEPT
        freedom, size = removal.freedom[:, 0], np.ones(1)
        # y less the fold's intercept, as both of the fold's means move by -step times the pair
        change = Change(
            removal.reach * y - removal.step * explained, x, error, lost, kept / freedom
        )
        if classes.spherical and space:
            in_space, regular = space.change(y, x, removal)
            traces, kept = spheres.traces(in_space, loss)
            stable &= regular & kept
            size = np.where(stable, traces * freedom / classes.features, usual[1])
        elif classes.spherical:
            size, kept = sizes(rows, loss)
            stable &= kept
        if space and space.ridge:
            scales = np.sqrt(space.ridge * size / freedom)[:, None]
            change = change._replace(ridge=explained * (removal.root * scales))
        parameters = [freedom + loss.drop, size][: len(usual)]
        scores, kept = folds.scores(cleared(change, stable), loss, parameters)
        return FoldScores.of(scores, stable & kept)

    if space and not space.ridge:  # a class must stay regular in the fold's variates
        return _where_stable(Scorer(score, folds.items), whole_space_scorer(model, batch))
    return _refusing_singular_classes(model, batch, Scorer(score, folds.items))


def components_scorer(
    model: BridgedModel, batch: Batch, sizes: Sequence[int] | None = None
) -> Scorer:
    """`canonical_scorer`, for any rule. In the channel v = Cᵀu plus noise of covariance 1 - CᵀC."""
    channel, classes, canonical = model.channel, gaussian_classes(model), model.rule.canonical
    if channel is None:
        return canonical_scorer(model, batch, sizes)
    if classes.spherical and canonical and sizes:
        raise NoDowndateError  # each number of components has its own variance
    counts, components = Counts(classes), len(channel.correlations)
    ordered = bool(sizes) or (canonical and not shared_ridge(model))
    bridges = canonical_folds(channel, batch, components, ordered)
    base, in_reference = bridges.reference, _Sizes(model, batch)
    if canonical:  # the ridge is added in the fold's own variates
        moments = class_moments(model, base)
        scatters = Scatters(moments.means, moments.scatter)
    else:
        scatters = _along(classes, base.view.encoder(base.weights))
    folds = ProjectedFolds(counts, scatters)

    def score(rows: slice) -> FoldScores:
        fold, loss = bridges(rows), counts.loss(batch, rows)
        (v, cross), stable, ridge = fold.channel(), fold.stable, None
        count = v.shape[1]
        weights = fold.weights @ cross if cross.ndim == 3 else fold.weights * cross[:, None]
        if canonical:
            ridges = (
                1.0 if classes.spherical else np.broadcast_to(classes.ridge, components)[:count]
            )
            ridge = _squared(cross, ridges)
        if classes.spherical and canonical:
            traces, kept = folds.traces(fold.weights, fold.x, loss, np.array([count - 1]))
            ridge, stable = ridge * (traces[0] / count)[:, None, None], stable & kept
        elif classes.spherical and folds.ridge_root:
            size, kept = in_reference(rows, loss)
            ridge = folds.ridge_root.projected(weights) * size[:, None, None]
            stable = stable & kept
        points = v - fold.removal.step * along(fold.x, weights)  # about the whole's mean
        noise = with_ridge(_squared(cross, -1.0), 1.0)
        scores, kept = folds.scores(weights, points, fold.x, loss, sizes or [count], noise, ridge)
        return FoldScores.of(scores, stable & kept)

    scorer = Scorer(score, projected_items(model, channel))
    return scorer if canonical else _refusing_singular_classes(model, batch, scorer)


def _squared(cross: Array, diagonal: Array | float) -> Array:
    """Cᵀ diag(diagonal) C of each fold, whose C may be given by its diagonal."""
    if cross.ndim == 3:
        return (cross.mT * diagonal) @ cross
    return (cross**2 * diagonal)[:, None] * np.eye(cross.shape[1])


def _where_stable(scorer: Scorer, other: Scorer) -> Scorer:
    return scorer._replace(
        score=lambda rows: scorer.score(rows).only_where(other.score(rows).stable)
    )


def _refusing_singular_classes(model: BridgedModel, batch: Batch, scorer: Scorer) -> Scorer:
    """Without a ridge a class can turn singular. A refit refuses it, but R would hide it here."""
    if np.all(gaussian_classes(model).ridge):
        return scorer
    to_space = model.rule.to_space(model.bridge)
    classes = own_rows_scorer(model.classifier, batch, lambda rows: to_space(batch.reference[rows]))
    return _where_stable(scorer, classes)


def _refits_both(model: BridgedModel) -> bool:
    return trains_gaussian_classes(model) and not model.rule.bridge.frozen


CHANNEL_ROUTES = (
    ALL_FROZEN,
    Route(
        "A frozen bridge",
        "The row's own class changes by rank one",
        lambda model: model.rule.bridge.frozen and trains_gaussian_classes(model),
        _with_frozen_bridge,
    ),
    Route(
        "`LMMSE`, or `CCA` with all components, without PCA",
        "H changes by rank one, so each class's covariance changes by rank two, and the row's own "
        "by three",
        lambda model: _refits_both(model) and is_plain_regression(model.bridge),
        _with_changing_gain,
    ),
    Route(
        "Fewer components, or PCA",
        "Secular equations give the fold's variates, in which each class is solved",
        _refits_both,
        components_scorer,
    ),
)
