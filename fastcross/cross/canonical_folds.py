"""Leave-one-out of Gaussian classes that are seen in each fold's own canonical variates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcross.bridges.downdates import AllVariates, Base, canonical_folds, gain_error
from fastcross.bridges.held_out import fold_items, is_plain_regression
from fastcross.bridges.regression import Canonical, Regression
from fastcross.classifiers.class_folds import Carried, Change, Counts, GaussianFolds, SphericalFolds
from fastcross.classifiers.class_models import ClassModel, GaussianModel, Scatters
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.projected_folds import ProjectedFolds
from fastcross.cross.bridged import BridgedModel
from fastcross.cross.rule import Route
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch
from fastcross.kernels.moments import Form
from fastcross.kernels.projection import Chain
from fastcross.linalg.downdates import Removal, along, kept_shares
from fastcross.linalg.moments import Moments
from fastcross.linalg.tolerances import LEAST_KEPT, NoDowndateError


def gaussian_classes(model: BridgedModel) -> ClassModel:
    assert isinstance(model.classifier, GaussianModel)
    return model.classifier.statistics


def class_moments(model: BridgedModel, base: Base) -> Moments:
    """The moments of the labelled rows in a base."""
    assert model.sample.classes
    chain = Chain(base.view.encoder(base.weights))
    form: Form = "pooled" if gaussian_classes(model).pooled else "full"
    moments = model.sample.classes.mapped(chain, form).as_moments()
    return moments if moments.form == form else moments.pooled()


def shared_ridge(model: BridgedModel) -> bool:
    """Whether all variates have one ridge, so that rotating them changes no score."""
    return not np.ptp(gaussian_classes(model).ridge)


class WholeSpace:
    """Gaussian classes in all the k variates of a CCA, written in coordinates that no fold changes.

    The variates are the first k coordinates of the whitened x, times √f for its f degrees of
    freedom. So a ridge λ on the variates is λ/f times the scatter of x, which a fold changes by
    rank one. If x has more than k coordinates, the fold also rotates the space of the first k.
    """

    def __init__(self, model: BridgedModel, batch: Batch) -> None:
        bridge, classes = model.bridge, gaussian_classes(model)
        if not (isinstance(bridge, Canonical) and shared_ridge(model)):
            raise NoDowndateError
        self.variates = variates = AllVariates(bridge, batch)
        self.counts, self.of_estimates = Counts(classes), model.rule.trains_on_estimates
        self.ridge = 1.0 if classes.spherical else float(np.max(classes.ridge))
        k, width = variates.count, variates.reference.kept
        if self.of_estimates and width**2 > k**3:  # it is less work to find the k variates
            raise NoDowndateError
        self.gain = variates.cross.T if self.of_estimates else np.eye(k, width)
        self.changes = self.of_estimates or k < width
        self.moments = class_moments(
            model, variates.measured if self.of_estimates else variates.reference
        )

    def spherical(self) -> SphericalFolds:
        return SphericalFolds(self.counts, self.moments.means, self.gain, self.moments.scatter[0])

    def change(self, y: Array, x: Array, removal: Removal) -> tuple[Change, Array]:
        """What leaving out these pairs does to the classes, and which folds are stable.

        The change's ``ridge`` is the vector that the scatter of x loses.
        """
        variates, y_lost, x_lost = self.variates, removal.root * y, removal.root * x
        explained = y @ variates.cross
        error, kept = gain_error(x - explained, y_lost, removal)
        stable = np.minimum(kept, kept_shares(x_lost)) > LEAST_KEPT
        stable &= variates.keeps_rank(y_lost, x_lost)
        if self.of_estimates:
            points = explained - error * np.vecdot(y_lost, y)[:, None]
            change = Change(points, y, error, y_lost, ridge=x_lost)
        else:
            points = x - error * (removal.reach / removal.root)
            change = Change(points, x, ridge=x_lost)
            if self.changes:
                change = Change(points, x, *variates.turn(y_lost, x_lost))
                points, ridge = (change.mapped(z, self.gain) for z in (points, x_lost))
                change = change._replace(points=points, ridge=ridge)
        return cleared(change, stable), stable


def cleared(change: Change, stable: Array) -> Change:
    """The change with zeros for the unstable folds, whose numbers a kernel might refuse."""
    if stable.all():
        return change
    parts: list[Any] = [None if part is None else np.where(stable, part.T, 0).T for part in change]
    return Change(*parts)


def whole_space_scorer(model: BridgedModel, batch: Batch) -> Scorer:
    space = WholeSpace(model, batch)
    counts, moments, variates = space.counts, space.moments, space.variates

    def carried(drop: float, total: float = np.inf) -> Carried:
        ridge = space.ridge / (total - drop)
        if space.changes:
            return Carried(Scatters(moments.means, moments.scatter), space.gain, 0.0, ridge)
        return Carried(Scatters(moments.means, moments.scatter, ridge))

    usual = [variates.measured.view.freedom()] if space.ridge else []
    folds = (
        space.spherical()
        if counts.spherical
        else GaussianFolds(counts, carried, usual, space.changes, directions=variates.count)
    )

    def score(rows: slice) -> FoldScores:
        pairs, loss = variates.pairs(rows), counts.loss(batch, rows)
        (change, stable), freedom = space.change(*pairs), pairs[2].freedom
        if isinstance(folds, SphericalFolds):
            scores, kept = folds.scores(change, loss)
        elif space.ridge:
            change = change._replace(ridge=change.ridge * np.sqrt(space.ridge / freedom))
            scores, kept = folds.scores(change, loss, [freedom[:, 0] + loss.drop])
        else:
            scores, kept = folds.scores(change._replace(ridge=None), loss)
        return FoldScores.of(scores, stable & kept)

    return Scorer(score, folds.items + 4 * sum(variates.cross.shape))


def projected_items(model: BridgedModel, bridge: Regression) -> int:
    """About how many numbers a fold needs, if it solves its classes in its own components."""
    matrices = 1 if gaussian_classes(model).pooled else len(model.classes)
    return fold_items(bridge) + bridge.rank * (len(model.classes) + matrices * bridge.rank)


def canonical_scorer(
    model: BridgedModel, batch: Batch, sizes: Sequence[int] | None = None
) -> Scorer:
    """Leave-one-out of Gaussian classes, solved in each fold's own leading variates.

    ``sizes`` asks for a variant with each of these numbers of components.
    """
    bridge, classes = model.bridge, gaussian_classes(model)
    assert isinstance(bridge, Canonical)
    counts, of_estimates = Counts(classes), model.rule.trains_on_estimates
    bridges = canonical_folds(bridge, batch, bridge.rank, bool(sizes) or not shared_ridge(model))
    moments = class_moments(model, bridges.measured if of_estimates else bridges.reference)
    folds = ProjectedFolds(counts, Scatters(moments.means, moments.scatter, classes.ridge))

    def score(rows: slice) -> FoldScores:
        fold, loss = bridges(rows), counts.loss(batch, rows)
        weights, left_out = (
            (fold.estimate_weights(), fold.y) if of_estimates else (fold.weights, fold.x)
        )
        # The fold's estimate is about its own mean, and the classes about that of all the rows.
        points = fold.estimate - fold.removal.step * along(left_out, weights)
        scores, stable = folds.scores(weights, points, left_out, loss, sizes or [bridge.rank])
        return FoldScores.of(scores, stable & fold.stable)

    return Scorer(score, projected_items(model, bridge))


def trains_gaussian_classes(model: BridgedModel) -> bool:
    return model.rule.classifier.gaussian and not model.rule.classifier.frozen


def _in_variates(model: BridgedModel) -> bool:
    return model.rule.canonical and trains_gaussian_classes(model) and not model.rule.bridge.frozen


IN_CANONICAL_SPACE = (
    Route(
        "A Gaussian classifier in all the variates of a `CCA` without PCA",
        "The space of the variates and its metric each change by rank one",
        lambda model: _in_variates(model) and is_plain_regression(model.bridge),
        whole_space_scorer,
    ),
    Route(
        "A Gaussian classifier in other variates",
        "Secular equations give the fold's variates, in which each class is solved",
        _in_variates,
        canonical_scorer,
    ),
)
