"""Folds one at a time: by subtracting moments, or for other estimators by calling ``fit``."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from fastcross.estimators.base import Classifier
from fastcross.estimators.cross import CrossClassifier
from fastcross.estimators.gaussian import GaussianClassifier
from fastcross.evaluation.problem import Problem
from fastcross.kernels.threads import blas_for, cut
from fastcross.statistics.sample import Sample
from fastcross.validation import Array, Rows, cluster_for

Fold = tuple[Array | None, Array]  # training rows, or None for all the others, and test rows
_GATHERED_ITEMS = 2**22


class RowsElsewhereError(Exception):
    """A fold has to read its training rows, and only one block of them is at hand."""


class Outcome(NamedTuple):
    rows: Array
    predictions: Array
    probabilities: Array | None
    classes: Array  # those that the fold's model knew


class Refitter:
    """Solves each fold with the estimator's own fitting code, from the moments that are left.

    Where the subtraction would cancel, and for wide views, the moments come from the training rows.
    """

    def __init__(self, problem: Problem, estimator: Any) -> None:
        self.problem, self.estimator = problem, estimator

    def outcome(self, fold: Fold) -> Outcome:
        test = fold[1]
        with blas_for(max(self.problem.measured.shape[1], self.problem.reference.shape[1])):
            try:
                model, rows = self.fit(fold), np.asarray(take(self.problem.measured, test))
            except ValueError as error:
                raise ValueError(f"in the fold that tests row {test[0]}: {error}") from error
            if isinstance(getattr(model, "classifier_", model), Classifier):
                probabilities = model._probabilities(rows)
                return Outcome(
                    test,
                    model.classes_[probabilities.argmax(axis=1)],
                    probabilities,
                    model.classes_,
                )
            return _predicted(model, rows, test)

    def fit(self, fold: Fold) -> Any:
        problem, fitted, model = self.problem, self.problem.fitted, copy(self.estimator)
        measured, reference, labels = problem.measured, problem.reference, problem.labels
        if isinstance(fitted, GaussianClassifier):
            ridge = getattr(model, "ridge", 0.0)
            return model._solve(self.sample(fold, fitted._sample, [measured], labels, ridge))
        if not isinstance(fitted, CrossClassifier):
            train = self.training_rows(fold)
            return model.fit(take(measured, train), labels[train])
        plan, pairs = model._plan(), None
        if not plan.frozen_bridge:
            pairs = self.sample(fold, fitted.bridge_._pairs, [measured, reference], None)
        source = measured if plan.rule == "refit" else reference
        classes: Any = []
        if fitted._classes is not None:
            ridge = (
                0.0
                if plan.canonical or plan.rule == "refit"
                else getattr(plan.classifier, "ridge", 0.0)
            )
            classes = self.sample(fold, fitted._classes, [source], labels, ridge)
        elif not plan.frozen_classifier:
            train = self.training_rows(fold)
            classes = [(take(source, train), labels[train]), *problem.labelled]
        model.n_features_in_, model._view = measured.shape[1], fitted._view
        return model._solve(plan, pairs, classes)

    def training_rows(self, fold: Fold) -> Array:
        if self.problem.partial:
            raise RowsElsewhereError
        return np.delete(np.arange(self.problem.count), fold[1]) if fold[0] is None else fold[0]

    def sample(
        self, fold: Fold, whole: Sample, views: list[Rows], labels: Array | None, ridge: Any = 0.0
    ) -> Sample:
        def rows(places: Array) -> tuple[list[Rows], Array | None]:
            names = None if labels is None else take(labels, places)
            return [take(view, places) for view in views], names

        size = max(_GATHERED_ITEMS // sum(whole.widths), whole.widest + 1)
        if fold[0] is None and len(fold[1]) <= size:
            left = whole.without(*rows(fold[1]), ridge)
            if left:
                return left
        make = partial(Sample.of, form=whole.form, widest=whole.widest)
        cluster = cluster_for(*views)
        if cluster and fold[0] is None and self.problem.count - len(fold[1]) > whole.widest:
            names, *kept = cluster.without_rows(fold[1], labels, *views)
            sample = make(kept, names)
        else:
            train = self.training_rows(fold)
            first, *others = cut(len(train), size)
            sample = sum((make(*rows(train[part])) for part in others), make(*rows(train[first])))
        extra = [] if labels is None else self.problem.labelled
        return sum((make([more], names) for more, names in extra), sample)


def take(rows: Rows, places: Array) -> Array:
    """Rows by index. Chunked arrays want their indices rising and distinct."""
    if isinstance(rows, np.ndarray):
        return rows[places]
    rising, back = np.unique(places, return_inverse=True)
    return np.asarray(rows[rising])[back]


def _predicted(model: Any, rows: Any, test: Array) -> Outcome:
    probabilities = (
        np.asarray(model.predict_proba(rows)) if hasattr(model, "predict_proba") else None
    )
    return Outcome(test, np.asarray(model.predict(rows)), probabilities, np.asarray(model.classes_))


def literal_outcomes(
    estimator: Any,
    X: Any,
    y: Array,
    arguments: dict[str, Any],
    folds: Iterable[Fold],
    n_jobs: int | None,
) -> Iterator[Outcome]:
    """Clone, fit and predict for each fold, through joblib."""
    refit: Callable[..., Any] = delayed(_literal_outcome)
    run = Parallel(n_jobs, return_as="generator")
    return run(refit(estimator, X, y, arguments, *fold) for fold in folds)


def _literal_outcome(
    estimator: Any, X: Any, y: Array, arguments: dict[str, Any], train: Array | None, test: Array
) -> Outcome:
    train = np.delete(np.arange(len(y)), test) if train is None else train
    if "reference" in arguments:
        arguments = arguments | {"reference": _safe_indexing(arguments["reference"], train)}
    model = fit_clone(estimator, _safe_indexing(X, train), y[train], arguments)
    return _predicted(model, _safe_indexing(X, test), test)


def fit_clone(estimator: Any, X: Any, y: Array, arguments: dict[str, Any]) -> Any:
    """A pipeline passes ``reference`` on only while scikit-learn's metadata routing is enabled."""
    with config_context(enable_metadata_routing=True if arguments else None):
        return clone(estimator).fit(X, y, **arguments)
