"""Which downdates each estimator needs."""

from collections.abc import Sequence

from fastcross.estimators.cross import CrossClassifier
from fastcross.evaluation.problem import Problem
from fastcross.evaluation.rank_one import NoShortcutError
from fastcross.evaluation.rank_one.fixed_space import (
    decoded,
    in_fixed_space,
    regressed,
    with_frozen_bridge,
)
from fastcross.evaluation.rank_one.held import Scorer, bridge_items
from fastcross.evaluation.rank_one.moving_classes import in_fold_space, refitted, through_channel
from fastcross.statistics.bridges import Canonical


def scorer_for(problem: Problem, sizes: Sequence[int] | None = None) -> Scorer:
    """``sizes`` asks for a variant with each of these numbers of canonical components."""
    fitted, measured, reference = problem.fitted, problem.measured, problem.reference
    if not isinstance(fitted, CrossClassifier):
        return in_fixed_space(problem, fitted, None, lambda rows: measured[rows])
    plan, solution = fitted._plan(), fitted.bridge_._solution
    if plan.frozen_bridge:
        return with_frozen_bridge(problem, fitted)
    whole = fitted.bridge_._pca() == (None, None)
    truncated = isinstance(solution, Canonical)
    if plan.rule == "estimate" and not plan.canonical and not sizes:
        points = regressed(problem, fitted) if whole and not truncated else decoded(problem, fitted)
        sources = None if plan.frozen_classifier else lambda rows: reference[rows]
        scorer = in_fixed_space(problem, fitted.classifier_, points, sources)
        return (
            scorer
            if whole and not truncated
            else scorer._replace(items=bridge_items(fitted) + scorer.items)
        )
    if plan.frozen_classifier or not plan.gaussian:
        raise NoShortcutError
    if plan.rule == "channel" and fitted.classifier_._model.spherical:
        raise NoShortcutError  # the fold's variance changes the covariance in every direction
    if whole and not truncated:
        return (through_channel if plan.rule == "channel" else refitted)(problem, fitted)
    if plan.canonical or plan.rule == "channel":
        return in_fold_space(problem, fitted, sizes)
    raise NoShortcutError
