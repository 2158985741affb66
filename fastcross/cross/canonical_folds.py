"""Leave-one-out of Gaussian classes that are seen in each fold's own canonical variates."""

from collections.abc import Sequence

from fastcross.bridges.downdates import Base, canonical_folds
from fastcross.bridges.held_out import fold_items
from fastcross.bridges.regression import Canonical
from fastcross.classifiers.class_folds import Counts
from fastcross.classifiers.class_models import ClassModel, GaussianModel, Scatters
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.projected_folds import ProjectedFolds
from fastcross.cross.bridged import BridgedModel
from fastcross.cross.rule import Route
from fastcross.data.batch import Batch
from fastcross.kernels.moments import Form
from fastcross.kernels.projection import Chain
from fastcross.linalg.downdates import along
from fastcross.linalg.moments import Moments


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


def canonical_scorer(
    model: BridgedModel, batch: Batch, sizes: Sequence[int] | None = None
) -> Scorer:
    """``sizes`` asks for a variant with each of these numbers of components."""
    rule, classes, solution = model.rule, gaussian_classes(model), model.channel or model.bridge
    assert isinstance(solution, Canonical)
    counts, components = Counts(classes), len(solution.correlations)
    bridges = canonical_folds(solution, batch.measured, batch.reference, components)
    base = bridges.measured if rule.trains_on_estimates else bridges.reference
    if rule.canonical:  # the ridge is added in the fold's own variates
        moments = class_moments(model, base)
        folds = ProjectedFolds(counts, Scatters(moments.means, moments.scatter, classes.ridge))
    else:  # it was added in the reference view
        folds = ProjectedFolds(counts, classes.scatter_along(base.view.encoder(base.weights)))

    def score(rows: slice) -> FoldScores:
        fold, noise = bridges(rows), None
        points, weights, left_out = fold.estimate, fold.weights, fold.x
        if rule.trains_on_estimates:
            weights, left_out = fold.estimate_weights(), fold.y
        if model.channel:  # v / ρ is u plus noise of variance (1 - ρ²) / ρ²
            points, noise = points / fold.squared_correlations, 1 / fold.squared_correlations - 1
        points = points - along(left_out, weights) / (base.n - 1)  # about the whole's mean
        codes = batch.codes(rows, model.classes)
        scores, stable = folds.scores(
            weights, points, left_out, codes, sizes or [components], noise
        )
        return FoldScores.of(scores, stable & fold.stable)

    per_class = components * (1 if classes.spherical else components)
    return Scorer(score, fold_items(solution) + len(model.classes) * per_class)


def trains_gaussian_classes(model: BridgedModel) -> bool:
    return model.rule.classifier.gaussian and not model.rule.classifier.frozen


IN_CANONICAL_SPACE = Route(
    "A Gaussian classifier in the canonical space",
    "Secular equations give the fold's variates, in which each class is solved",
    lambda model: model.rule.canonical and trains_gaussian_classes(model),
    canonical_scorer,
)
