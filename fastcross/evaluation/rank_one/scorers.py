"""Which downdates each estimator needs."""

from collections.abc import Sequence

import numpy as np

from fastcross.bridges.regression import Canonical
from fastcross.cross.classifier import CrossClassifier
from fastcross.evaluation.problem import Problem
from fastcross.evaluation.rank_one import NoShortcutError
from fastcross.evaluation.rank_one.fixed_space import (
    decoded,
    on_estimates,
    on_own_rows,
    regressed,
    with_frozen_bridge,
)
from fastcross.evaluation.rank_one.held import Held, Scorer, bridge_items
from fastcross.evaluation.rank_one.moving_classes import in_fold_space, refitted, through_channel
from fastcross.kernels.projection import Chain


def scorer_for(problem: Problem, sizes: Sequence[int] | None = None) -> Scorer:
    """``sizes`` asks for a variant with each of these numbers of canonical components."""
    fitted = problem.fitted
    if not isinstance(fitted, CrossClassifier):
        return on_own_rows(problem, fitted, lambda rows: problem.measured[rows])
    plan = fitted._plan()
    if plan.frozen_bridge:
        scorer = with_frozen_bridge(problem, fitted)
    else:
        scorer = _with_refitted_bridge(problem, fitted, sizes)
    classes_stay = plan.frozen_bridge or not plan.canonical  # else `ProjectedFolds` minds them
    if plan.rule == "channel" and classes_stay and not plan.frozen_classifier:
        return _minding_singular_classes(problem, fitted, scorer)
    return scorer


def _with_refitted_bridge(
    problem: Problem, fitted: CrossClassifier, sizes: Sequence[int] | None
) -> Scorer:
    plan, bridge = fitted._plan(), fitted.bridge_
    regression = bridge._pca() == (None, None) and not isinstance(bridge._solution, Canonical)
    if plan.rule == "estimate" and not plan.canonical and not sizes:
        points = (regressed if regression else decoded)(problem, fitted)
        sources = None if plan.frozen_classifier else lambda rows: problem.reference[rows]
        scorer = on_estimates(problem, fitted.classifier_, points, sources)
        return scorer if regression else scorer._replace(items=scorer.items + bridge_items(fitted))
    if plan.frozen_classifier or not plan.gaussian:
        raise NoShortcutError
    if plan.rule == "channel" and fitted.classifier_._model.spherical:
        raise NoShortcutError  # the fold's variance changes the covariance in every direction
    if regression:
        return (through_channel if plan.rule == "channel" else refitted)(problem, fitted)
    if plan.canonical or plan.rule == "channel":
        return in_fold_space(problem, fitted, sizes)
    raise NoShortcutError


def _minding_singular_classes(problem: Problem, fitted: CrossClassifier, scorer: Scorer) -> Scorer:
    """Without a ridge a class can turn singular. A refit refuses it; the channel's noise hides it."""
    if np.all(fitted.classifier_._model.ridge):
        return scorer
    to_space = fitted.bridge_._solution.to_u if fitted._plan().canonical else Chain()
    classes = on_own_rows(
        problem, fitted.classifier_, lambda rows: to_space(problem.reference[rows])
    )

    def score(rows: slice) -> Held:
        return scorer.score(rows).only_where(classes.score(rows).stable)

    return scorer._replace(score=score)
