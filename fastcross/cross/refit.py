"""The refit rule: the classifier is trained on the estimates of the labelled pairs."""

from dataclasses import dataclass

import numpy as np

from fastcross.bridges.downdates import RegressionFolds
from fastcross.bridges.held_out import is_plain_regression
from fastcross.bridges.regression import Regression
from fastcross.classifiers.class_folds import Counts, GainChange, GaussianFolds, SphericalFolds
from fastcross.classifiers.class_models import Scatters
from fastcross.classifiers.downdates import own_rows_scorer
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.cross.bridged import BridgedModel, BridgedRule, BridgedSample
from fastcross.cross.canonical_folds import (
    IN_CANONICAL_SPACE,
    class_moments,
    gaussian_classes,
    trains_gaussian_classes,
)
from fastcross.cross.rule import Route
from fastcross.data.batch import Batch
from fastcross.linalg.tolerances import NoDowndateError


def _with_frozen_bridge(model: BridgedModel, batch: Batch) -> Scorer:
    scorer = own_rows_scorer(
        model.classifier, batch, lambda rows: model.front(batch.measured[rows])
    )
    return scorer._replace(items=scorer.items + model.working_width, thread_safe=model.thread_safe)


def _with_changing_gain(model: BridgedModel, batch: Batch) -> Scorer:
    """The classes of the estimates are those of y under the gain G, which a fold changes by rank one."""
    bridge, classes = model.bridge, gaussian_classes(model)
    assert isinstance(bridge, Regression)
    counts, view = Counts(classes), bridge.reference
    if view.span and (np.ndim(classes.ridge) or not counts.pooled):
        raise NoDowndateError
    wide_folds = batch.count - 1 <= batch.measured.shape[1]
    if wide_folds and classes.ridge_rows and not counts.pooled and len(view.scatter) >= bridge.rank:
        raise NoDowndateError  # the directions that no estimate takes differ from fold to fold
    bridges = RegressionFolds(bridge, batch.measured, batch.reference)
    moments = class_moments(model, bridges.measured)
    ridge = np.broadcast_to(classes.ridge, len(view.scatter))
    varying = (view.scatter.diagonal() > 0) | (ridge > 0)
    gain = bridge.factors[1][varying]
    folds: GaussianFolds | SphericalFolds
    if classes.spherical:
        folds = SphericalFolds(counts, moments.means, gain, moments.scatter[0])
    else:
        scatters = Scatters(moments.means, moments.scatter)
        folds = GaussianFolds(counts, scatters, gain, 0.0, ridge[varying], gain_changes=True)

    def score(rows: slice) -> FoldScores:
        y, x, one_less_leverage, stable = bridges(rows)
        codes, explained = batch.codes(rows, model.classes), y @ gain.T
        error = (x[:, varying] - explained) / one_less_leverage[:, None]
        change = GainChange(np.where(stable[:, None], error, 0), y, 0.0)
        scores, kept = folds.scores(explained + change.of_gain(y), y, codes, change)
        return FoldScores.of(scores, stable & kept)

    return Scorer(score, folds.items)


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
            "`LMMSE` without PCA, and a Gaussian classifier",
            "The gain changes by rank one, and so each class's covariance by rank two",
            lambda model: is_plain_regression(model.bridge) and trains_gaussian_classes(model),
            _with_changing_gain,
        ),
        IN_CANONICAL_SPACE,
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
