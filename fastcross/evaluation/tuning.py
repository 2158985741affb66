"""Choosing parameters by exact leave-one-out."""

import numbers
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastcross.bridges.linear import CCA
from fastcross.classifiers.gaussian import QuadraticClassifier
from fastcross.classifiers.ridge_folds import ridge_scorer
from fastcross.cross.classifier import CrossClassifier
from fastcross.data.arrays import Array
from fastcross.estimator import Estimator
from fastcross.evaluation.engine import run_rank_one
from fastcross.evaluation.folds import single_folds
from fastcross.evaluation.leave_out import leave_one_out, leave_out, one_at_a_time
from fastcross.evaluation.literal import Arguments, fit_clone
from fastcross.evaluation.problem import Problem, fit_arguments, has_shortcut
from fastcross.evaluation.rank_one import NoShortcutError
from fastcross.evaluation.rank_one.held import Held, Scorer
from fastcross.evaluation.rank_one.scorers import scorer_for
from fastcross.evaluation.refits import Refitter
from fastcross.evaluation.results import HeldOutResult
from fastcross.runtime.checks import check_count
from fastcross.runtime.progress import progress
from fastcross.runtime.threads import serial_blas

_COMPONENTS, _BRIDGE_RIDGE, _CLASS_RIDGE = "bridge__n_components", "bridge__ridge", "ridge"
_LEAST_PROBABILITY = 1e-15
Tried = tuple[Any, float, float]  # the resolved estimator, its error and its log loss


class LeaveOneOutSearch(MetaEstimatorMixin, ClassifierMixin, Estimator):
    """Fit the candidate of least leave-one-out error; ties go to the least log loss.

    Candidates that differ only in CCA's ``n_components``, or only in a quadratic classifier's
    ``ridge``, are scored together in one pass. A classifier's "auto" ridge is then resolved once, at
    the most components. Those that differ only in a bridge's ``ridge`` share their moments.

    Parameters
    ----------
    estimator : a classifier
    param_grid : as for scikit-learn's ``GridSearchCV``

    Attributes
    ----------
    candidates_, errors_, log_losses_ : one entry per candidate
    best_params_, best_estimator_
    best_error_ : float
        The least of many errors is optimistic: `nested_estimate` is not.
    """

    __metadata_request__fit: ClassVar = {"reference": True, "labelled": True}

    def __init__(self, estimator: Any, param_grid: Any) -> None:
        self.estimator = estimator
        self.param_grid = param_grid

    def fit(self, X: Any, y: Any, *, reference: Any = None, labelled: Any = None) -> Self:
        """Score every candidate, then fit the best on all rows."""
        arguments = fit_arguments(self.estimator, reference, labelled)
        candidates = list(ParameterGrid(self.param_grid))
        if not candidates:
            raise ValueError("param_grid has no candidates")
        estimators = [clone(self.estimator).set_params(**clone(c, safe=False)) for c in candidates]
        tried: dict[int, Tried] = {}
        for (axis, _), places in _families(candidates, estimators).items():
            results = _try_family([estimators[place] for place in places], axis, X, y, arguments)
            for place in places:
                try:
                    tried[place] = next(results)
                except ValueError as error:
                    raise ValueError(f"with {candidates[place]}: {error}") from error
        resolved, errors, losses = zip(*(tried[place] for place in range(len(tried))), strict=True)
        best = int(np.lexsort((losses, errors))[0])
        self.best_estimator_ = fit_clone(resolved[best], X, y, arguments)
        self.candidates_ = candidates
        self.errors_, self.log_losses_ = np.array(errors), np.array(losses)
        self.best_params_, self.best_error_ = candidates[best], errors[best]
        self.classes_ = self.best_estimator_.classes_
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if hasattr(self.best_estimator_, name):
                setattr(self, name, getattr(self.best_estimator_, name))
        return self

    def nested_estimate(self, X: Any, y: Any, *, cv: Any = 5, **arguments: Any) -> HeldOutResult:
        """The error of the whole search, repeated in each training fold; see `leave_out`."""
        return leave_out(self, X, y, cv=cv, **arguments)

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.best_estimator_.predict_proba(X)


def _families(candidates: list[dict[str, Any]], estimators: list[Any]) -> dict[Any, list[int]]:
    """The places of the candidates that can share work, under the parameter that they differ in."""
    families = defaultdict(list)
    for place, (candidate, estimator) in enumerate(zip(candidates, estimators, strict=True)):
        axis = _shared_axis(estimator)
        rest = tuple((name, id(value)) for name, value in sorted(candidate.items()) if name != axis)
        families[axis, rest if axis else place].append(place)
    for (axis, _), places in families.items():
        if axis in (_COMPONENTS, _CLASS_RIDGE):  # the largest is the one to fit
            places.sort(key=lambda place: estimators[place].get_params()[axis], reverse=True)
    return families


def _shared_axis(estimator: Any) -> str | None:
    if type(estimator) is QuadraticClassifier:
        ridge: Any = estimator.ridge
        positive = isinstance(ridge, numbers.Real) and 0 < float(ridge) < np.inf
        return _CLASS_RIDGE if positive else None
    if not (isinstance(estimator, CrossClassifier) and has_shortcut(estimator)):
        return None
    plan = estimator._plan()
    if plan.frozen_bridge or plan.frozen_classifier or not plan.gaussian:
        return None
    if not isinstance(plan.bridge, CCA) or plan.bridge.n_components is None:
        return _BRIDGE_RIDGE
    check_count(plan.bridge.n_components, "n_components")
    if plan.canonical:  # a ridge for each component fits only one number of them
        return None if np.ndim(getattr(plan.classifier, "ridge", 0)) else _COMPONENTS
    return _COMPONENTS if plan.rule == "channel" else None


def _try_family(
    estimators: list[Any], axis: str | None, X: Any, y: Any, arguments: Arguments
) -> Iterator[Tried]:
    if axis == _BRIDGE_RIDGE:
        problem = Problem.of(estimators[0], X, y, **arguments, lazy=True)
        yield _tried(one_at_a_time(problem))
        for estimator in estimators[1:]:
            yield _tried(one_at_a_time(problem.with_bridge(estimator.bridge)))
        return
    if axis and len(estimators) > 1:
        values = [estimator.get_params()[axis] for estimator in estimators]
        problem = Problem.of(estimators[0], X, y, **arguments)
        resolved = problem.fitted.resolved()
        estimators = [clone(resolved).set_params(**{axis: value}) for value in values]
        build: Callable[..., Scorer] = scorer_for if axis == _COMPONENTS else ridge_scorer
        with suppress(NoShortcutError):
            with serial_blas():
                scorer = build(problem, values)
            yield from _try_together(problem, scorer, estimators)
            return
    yield from (_tried(leave_one_out(estimator, X, y, **arguments)) for estimator in estimators)


def _tried(result: HeldOutResult) -> Tried:
    loss = _log_loss(result.probabilities, result.classes, result.labels)
    return result.estimator, result.error, loss


def _try_together(problem: Problem, scorer: Scorer, estimators: list[Any]) -> list[Tried]:
    """One pass, in which the scorer has a variant for each estimator."""
    parts: dict[int, Array] = {}

    def consume(rows: slice, held: Held) -> None:
        assert held.probabilities is not None
        folds, codes = np.flatnonzero(held.stable), problem.codes(rows)[held.stable]
        errors = held.best[:, folds] != codes
        losses = _surprise(held.probabilities[:, folds, codes])
        parts[rows.start] = np.array([errors.sum(axis=1), losses.sum(axis=1)])

    with progress(problem.count, "Grid") as bar:
        left = run_rank_one(scorer, problem.count, consume, bar)
        totals = np.sum([parts[start] for start in sorted(parts)], axis=0)
        for fold in single_folds(left):
            label = problem.labels[fold.test]
            for place, estimator in enumerate(estimators):
                predicted, shares, classes = Refitter(problem, estimator).outcome(fold)
                totals[:, place] += predicted[0] != label[0], _log_loss(shares, classes, label)
            bar.update()
    return list(zip(estimators, *(totals / problem.count).tolist(), strict=True))


def _log_loss(probabilities: Array | None, classes: Array, labels: Array) -> float:
    if probabilities is None:
        return np.nan
    of_truth = np.einsum("ik,ik->i", probabilities, labels[:, None] == classes)
    return float(_surprise(of_truth).mean())


def _surprise(probabilities: Array) -> Array:
    return -np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
