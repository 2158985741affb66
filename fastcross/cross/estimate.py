"""The estimate rule (Şen, 2016): the classifier of reference rows is given the bridge's estimate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastcross.bridges.held_out import HeldOutEstimates, held_out_estimates
from fastcross.classifiers.downdates import downdate_of
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.cross.bridged import ALL_FROZEN, BridgedModel, BridgedRule
from fastcross.cross.canonical_folds import IN_CANONICAL_SPACE
from fastcross.cross.rule import Route
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch


def _with_frozen_bridge(model: BridgedModel, batch: Batch) -> Scorer:
    def estimates(rows: slice) -> tuple[Array, Array]:
        return (points := model.front(batch.measured[rows])), np.ones(len(points), bool)

    return _scorer(model, batch, HeldOutEstimates(estimates))


def _with_held_out_bridge(model: BridgedModel, batch: Batch) -> Scorer:
    return _scorer(model, batch, held_out_estimates(model.bridge, batch))


def _scorer(model: BridgedModel, batch: Batch, estimates: HeldOutEstimates) -> Scorer:
    classify = _classifier_in_folds(model, batch)

    def score(rows: slice) -> FoldScores:
        points, stable = estimates.of(rows)
        points[~stable] = 0
        return classify(rows, points).only_where(stable)

    items = estimates.items + model.space_schema.width + 2 * len(model.classes)
    return Scorer(score, items, model.thread_safe)


def _classifier_in_folds(model: BridgedModel, batch: Batch) -> Callable[[slice, Array], FoldScores]:
    if model.rule.classifier.frozen:
        return lambda rows, points: FoldScores.unchanged(model.classifier, points)
    downdate, to_space = downdate_of(model.classifier, batch), model.rule.to_space(model.bridge)
    return lambda rows, points: downdate(rows, points, lambda some: to_space(batch.reference[some]))


@dataclass(frozen=True, eq=False)
class EstimateRule(BridgedRule):
    name = "estimate"
    routes = (
        ALL_FROZEN,
        Route(
            "A frozen bridge",
            "The classifier's own",
            lambda model: model.rule.bridge.frozen,
            _with_frozen_bridge,
        ),
        Route(
            "A bridge of ours in the reference space",
            "With leverage h and residual e, the held-out estimate is x − e/(1 − h); with components, "
            "secular equations give it; a band changes by Sherman–Morrison. Then the classifier's own",
            lambda model: not (model.rule.canonical or model.rule.bridge.frozen),
            _with_held_out_bridge,
        ),
        *IN_CANONICAL_SPACE,
    )
