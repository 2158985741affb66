"""Choosing parameters by exact leave-one-out."""

import numbers
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastcross.bridges.linear import CCA
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.gaussian import QuadraticClassifier
from fastcross.classifiers.ridge_folds import ridge_scorer
from fastcross.cross.bridged import BridgedRule
from fastcross.cross.channel_folds import components_scorer
from fastcross.cross.classifier import CrossClassifier, Labelled
from fastcross.cross.rule import CrossModel
from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Fold
from fastcross.data.finite import GapError
from fastcross.data.pairing import aligned
from fastcross.estimator import AccuracyMixin, Estimator
from fastcross.evaluation.driver import run_folds, scored_by
from fastcross.evaluation.folds import CV
from fastcross.evaluation.leave_out import leave_one_out, leave_out, one_at_a_time
from fastcross.evaluation.literal import Arguments, fit_clone
from fastcross.evaluation.problem import Problem, fit_arguments, solves_samples
from fastcross.evaluation.results import HeldOutResult
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.checks import check_count
from fastcross.runtime.progress import progress

_COMPONENTS, _BRIDGE_RIDGE, _CLASS_RIDGE = "bridge__n_components", "bridge__ridge", "ridge"
_LEAST_PROBABILITY = 1e-15
Grid = Mapping[str, Sequence[object] | Array]
Tried = tuple[Any, float, float]  # the resolved estimator, its error and its log loss


class LeaveOneOutSearch(MetaEstimatorMixin, AccuracyMixin, Estimator):
    """Fit the candidate of least leave-one-out error. Ties go to the least log loss.

    Candidates that differ only in the `n_components` of a `CCA`, or only in the `ridge` of a
    `QuadraticClassifier`, are scored together in one pass. A classifier's "auto" ridge is then
    resolved once, at the most components. Those that differ only in a bridge's `ridge` share their
    moments.

    Parameters
    ----------
    estimator : classifier
        The model whose parameters are to be chosen.
    param_grid : dict or list of dicts
        The values to try for each parameter, as in scikit-learn's ``GridSearchCV``.

    Attributes
    ----------
    best_estimator_ : classifier
        The best candidate, fitted on all the rows.
    best_params_ : dict
        Its parameters.
    best_error_ : float
        Its error. The least of many errors is optimistic, and that of `nested_estimate` is not.
    candidates_ : list of dicts
        The parameters of each candidate.
    errors_ : ndarray of shape (n_candidates,)
        The leave-one-out error of each.
    log_losses_ : ndarray of shape (n_candidates,)
        The leave-one-out log loss of each, or NaN if it has no probabilities.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    leave_one_out : The error of one candidate.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import LeaveOneOutSearch, QuadraticClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> search = LeaveOneOutSearch(QuadraticClassifier(), {"ridge": [0.01, 1000.0]}).fit(X, y)
    >>> search.best_params_, round(search.best_error_, 2)
    ({'ridge': 0.01}, 0.01)
    """

    __metadata_request__fit: ClassVar = {"reference": True, "labelled": True}

    def __init__(self, estimator: BaseEstimator, param_grid: Grid | Sequence[Grid]) -> None:
        self.estimator = estimator
        self.param_grid = param_grid

    def fit(
        self, X: Data, y: Data, *, reference: Data = None, labelled: Labelled | None = None
    ) -> Self:
        """Score every candidate, and then fit the best on all the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows; for a cross classifier, their measured view.
        y : array-like of shape (n_samples,)
            Their labels.
        reference : array-like of shape (n_samples, n_reference_features), default=None
            The reference view of the rows, for a cross estimator.
        labelled : tuple of (rows, labels), default=None
            More labelled rows of the reference view, which have no measured view. Their shapes are
            (n_labelled, n_reference_features) and (n_labelled,).

        Returns
        -------
        self
            The fitted estimator.
        """
        X, y, reference = aligned(X=X, y=y, reference=reference)
        arguments = fit_arguments(self.estimator, reference, labelled)
        candidates = list(ParameterGrid(self.param_grid))
        if not candidates:
            raise ValueError("param_grid has no candidates")
        estimators = [clone(self.estimator).set_params(**clone(c, safe=False)) for c in candidates]
        tried: dict[int, Tried] = {}
        for (axis, _), indices in _families(candidates, estimators).items():
            results = _try_family([estimators[index] for index in indices], axis, X, y, arguments)
            for index in indices:
                try:
                    tried[index] = next(results)
                except ValueError as error:
                    raise ValueError(f"with {candidates[index]}: {error}") from error
        resolved, errors, losses = zip(*(tried[index] for index in range(len(tried))), strict=True)
        best = int(np.lexsort((losses, errors))[0])
        self.best_estimator_ = fit_clone(resolved[best], X, y, arguments)
        self.candidates_ = candidates
        self.errors_, self.log_losses_ = np.array(errors), np.array(losses)
        self.best_params_, self.best_error_ = candidates[best], errors[best]
        self.classes_ = self.best_estimator_.classes_
        for name in ("schema_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if hasattr(self.best_estimator_, name):
                setattr(self, name, getattr(self.best_estimator_, name))
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        return tags

    def nested_estimate(self, X: Data, y: Data, *, cv: CV = 5, **arguments: Any) -> HeldOutResult:
        """Estimate the error of the whole search, by repeating it in each training fold.

        The search need not be fitted, and is left as it is.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows; for a cross classifier, their measured view.
        y : array-like of shape (n_samples,)
            Their labels.
        cv : int, "loo", splitter or iterable of (train, test) indices, default=5
            The outer folds.
        **arguments : dict
            Passed to `leave_out`, such as ``reference`` and ``groups``.

        Returns
        -------
        HeldOutResult
            The held-out predictions and their error.
        """
        return cast(HeldOutResult, leave_out(self, X, y, cv=cv, **arguments))

    def predict(self, X: Data) -> Array:
        """Predict the class of each row with the best candidate.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the features seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Data) -> Array:
        """Return the best candidate's probability of each class, if it has any.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the features seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`. Each row sums to 1.
        """
        check_is_fitted(self)
        return self.best_estimator_.predict_proba(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Data) -> Array:
        """Return the best candidate's score of each class, if it has any.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the features seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            Higher for a likelier class. With two classes, the score of the second.
        """
        check_is_fitted(self)
        return self.best_estimator_.decision_function(X)


def _families(candidates: list[dict[str, Any]], estimators: list[Any]) -> dict[Any, list[int]]:
    """The indices of the candidates that can share work, under the parameter that they differ in."""
    families = defaultdict(list)
    for index, (candidate, estimator) in enumerate(zip(candidates, estimators, strict=True)):
        axis = _shared_axis(estimator)
        rest = tuple((name, id(value)) for name, value in sorted(candidate.items()) if name != axis)
        families[axis, rest if axis else index].append(index)
    for (axis, _), indices in families.items():
        if axis in (_COMPONENTS, _CLASS_RIDGE):  # the largest is the one to fit
            indices.sort(key=lambda index: estimators[index].get_params()[axis], reverse=True)
        elif axis:  # an "auto" finds the outliers, and keeps rows to choose on
            indices.sort(key=lambda index: not estimators[index].solver().bridge.automatic)
    return families


def _shared_axis(estimator: Any) -> str | None:
    if type(estimator) is QuadraticClassifier:
        ridge: Any = estimator.ridge
        positive = isinstance(ridge, numbers.Real) and 0 < float(ridge) < np.inf
        return _CLASS_RIDGE if positive else None
    if not (isinstance(estimator, CrossClassifier) and solves_samples(estimator)):
        return None
    rule = estimator.solver()
    bridge, classifier = rule.bridge, rule.classifier
    if (
        not isinstance(rule, BridgedRule)
        or estimator.calibrates
        or estimator.temperature != "auto"
        or bridge.frozen
        or classifier.frozen
        or not classifier.gaussian
    ):
        return None
    if not bridge.is_a(CCA) or bridge.estimator.n_components is None:
        return _BRIDGE_RIDGE
    check_count(bridge.estimator.n_components, "n_components")
    if rule.canonical:  # a ridge for each component fits only one number of them
        return None if np.ndim(getattr(classifier.estimator, "ridge", 0)) else _COMPONENTS
    return _COMPONENTS if rule.name == "channel" else None


def _try_family(
    estimators: list[Any], axis: str | None, X: Data, y: Data, arguments: Arguments
) -> Iterator[Tried]:
    try:
        yield from _try_family_of(estimators, axis, X, y, arguments)
    except GapError:  # before any result; rows with gaps share no work
        yield from _try_family_of(estimators, None, X, y, arguments)


def _try_family_of(
    estimators: list[Any], axis: str | None, X: Data, y: Data, arguments: Arguments
) -> Iterator[Tried]:
    views = arguments.get("reference"), arguments.get("labelled")
    if axis == _BRIDGE_RIDGE:
        problem = Problem.of(estimators[0], X, y, *views, lazy=True)
        if problem.batch is problem.given:  # else only some candidates leave rows out
            yield _tried(one_at_a_time(problem))
            yield from (_tried(one_at_a_time(_solved_again(problem, e))) for e in estimators[1:])
            return
    elif axis and len(estimators) > 1:
        values = [estimator.get_params()[axis] for estimator in estimators]
        problem = Problem.of(estimators[0], X, y, *views)
        estimators = [clone(problem.estimator).set_params(**{axis: value}) for value in values]
        build: Callable[..., Scorer] = components_scorer if axis == _COMPONENTS else ridge_scorer
        scorer = partial(build, problem.model, problem.batch, values)
        if not len(problem.outliers) and (together := _try_together(problem, scorer, estimators)):
            yield from together
            return
    yield from (_tried(leave_one_out(estimator, X, y, **arguments)) for estimator in estimators)  # type: ignore[arg-type]


def _solved_again(problem: Problem, estimator: CrossClassifier) -> Problem:
    """The problem under another bridge, which is solved from the moments at hand."""
    assert isinstance(problem.model, CrossModel)
    with serial_blas():
        model = estimator.solver().solve(problem.model.sample)
    return replace(problem, model=model).with_estimator(
        estimator.holding(model, problem.schema).resolved()
    )


def _tried(result: HeldOutResult) -> Tried:
    loss = _log_loss(result.probabilities, result.classes, result.labels)
    return result.estimator, result.error, loss


def _try_together(
    problem: Problem, make_scorer: Callable[[], Scorer], estimators: list[Any]
) -> list[Tried] | None:
    """One pass, in which the scorer has a variant for each estimator; None if there is no scorer."""
    batch, variants = problem.batch, [problem.with_estimator(each) for each in estimators]
    sums: dict[tuple[int, int], Array] = {}  # (errors, losses) × variants, of each run of folds

    def store(rows: slice, scores: FoldScores) -> None:
        assert scores.probabilities is not None
        folds = np.flatnonzero(scores.stable)
        codes = batch.codes(rows, problem.model.classes)[folds]
        errors = scores.best[:, folds] != codes
        losses = _surprise(scores.probabilities[:, folds, codes])
        sums[0, rows.start] = np.array([errors.sum(axis=1), losses.sum(axis=1)])

    def refit(row: int) -> None:
        label = np.asarray(batch.labels)[[row]]
        outcomes = [variant.outcome(Fold(np.array([row]))) for variant in variants]
        sums[1, row] = np.array(
            [
                (best[0] != label[0], _log_loss(shares, classes, label))
                for best, shares, classes in outcomes
            ]
        ).T

    if (downdate := scored_by(lambda: problem.alone(make_scorer()), store)) is None:
        return None
    with progress(batch.count, "Grid") as bar:
        run_folds(batch.count, downdate, refit, bar.update)
    totals = np.sum([sums[key] for key in sorted(sums)], axis=0)
    return list(zip(estimators, *(totals / batch.count).tolist(), strict=True))


def _log_loss(probabilities: Array | None, classes: Array, labels: Array) -> float:
    if probabilities is None:
        return np.nan
    of_truth = np.einsum("ik,ik->i", probabilities, labels[:, None] == classes)
    return float(_surprise(of_truth).mean())


def _surprise(probabilities: Array) -> Array:
    return -np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
