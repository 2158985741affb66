"""Folds of our own estimators, one at a time, by subtracting moments."""

from copy import copy
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from fastcross.classifiers.gaussian import GaussianClassifier
from fastcross.cross.classifier import CrossClassifier, is_native
from fastcross.cross.plan import Labelled
from fastcross.data.arrays import Array, Rows
from fastcross.data.sources import cluster_for
from fastcross.evaluation.folds import Fold
from fastcross.evaluation.literal import predicted
from fastcross.evaluation.problem import Problem
from fastcross.evaluation.table import Outcome
from fastcross.linalg.sample import Sample
from fastcross.runtime.threads import cut

_GATHERED_ITEMS = 2**22


class RowsElsewhereError(Exception):
    """A fold has to read its training rows, and only one block of them is at hand."""


class Refitter:
    """Solves each fold with the estimator's own fitting code, from the moments that are left.

    Where the subtraction would cancel, and for wide views, the moments come from the training rows.
    """

    def __init__(self, problem: Problem, estimator: Any) -> None:
        self.problem, self.estimator = problem, estimator

    def outcome(self, fold: Fold) -> Outcome:
        with self.problem.blas():
            try:
                model = self.fit(fold)
            except ValueError as error:
                raise ValueError(f"in the fold that tests row {fold.test[0]}: {error}") from error
            rows = take(self.problem.measured, fold.test)
            if not is_native(model):
                return predicted(model, rows)
            shares = model._probabilities(rows)
        return Outcome(model.classes_[shares.argmax(axis=1)], shares, model.classes_)

    def fit(self, fold: Fold) -> Any:
        whole, model = self.problem.fitted, copy(self.estimator)
        measured, labels = self.problem.measured, self.problem.labels
        if isinstance(whole, CrossClassifier):
            return self._fit_cross(fold, model)
        if isinstance(whole, GaussianClassifier):
            ridge = getattr(model, "ridge", 0.0)
            return model._solve(self._sample(fold, whole._sample, [measured], labels, ridge))
        return model.fit(*self._labelled_rows(fold, measured))

    def _fit_cross(self, fold: Fold, model: CrossClassifier) -> CrossClassifier:
        problem, whole, plan = self.problem, self.problem.fitted, model._plan()
        views, pairs = [problem.measured, problem.reference], None
        if not plan.frozen_bridge:
            pairs = self._sample(fold, whole.bridge_._pairs, views, None)
        source = problem.measured if plan.rule == "refit" else problem.reference
        classes: Sample | Labelled = []
        if whole._classes is not None:
            mapped = plan.canonical or plan.rule == "refit"  # then its ridge is on other features
            ridge = 0.0 if mapped else getattr(plan.classifier, "ridge", 0.0)
            classes = self._sample(fold, whole._classes, [source], problem.labels, ridge)
        elif not plan.frozen_classifier:
            classes = [self._labelled_rows(fold, source), *problem.labelled]
        model.n_features_in_, model._view = whole.n_features_in_, whole._view
        return model._solve(plan, pairs, classes)

    def _training_rows(self, fold: Fold) -> Array:
        if self.problem.partial:
            raise RowsElsewhereError
        return fold.training_rows(self.problem.count)

    def _labelled_rows(self, fold: Fold, view: Rows) -> tuple[Array, Array]:
        train = self._training_rows(fold)
        return take(view, train), self.problem.labels[train]

    def _sample(
        self, fold: Fold, whole: Sample, views: list[Rows], labels: Array | None, ridge: Any = 0.0
    ) -> Sample:
        """What is left of ``whole``, the sample of all the rows of these views, in a fold."""

        def rows(places: Array) -> tuple[list[Rows], Array | None]:
            names = None if labels is None else take(labels, places)
            return [take(view, places) for view in views], names

        size = max(_GATHERED_ITEMS // sum(whole.widths), whole.widest + 1)
        all_others = fold.train is None
        if all_others and len(fold.test) <= size:
            left = whole.without(*rows(fold.test), ridge)
            if left:
                return left
        sample_of = partial(Sample.of, form=whole.form, widest=whole.widest)
        cluster = cluster_for(*views)
        if cluster and all_others and self.problem.count - len(fold.test) > whole.widest:
            names, *kept = cluster.without_rows(fold.test, labels, *views)
            sample = sample_of(kept, names)
        else:
            train = self._training_rows(fold)
            sample = reduce(add, (sample_of(*rows(train[part])) for part in cut(len(train), size)))
        extra = [] if labels is None else self.problem.labelled
        return sum((sample_of([more], names) for more, names in extra), sample)


def take(rows: Rows, places: Array) -> Array:
    """Rows by index. Chunked arrays want their indices rising and distinct."""
    if isinstance(rows, np.ndarray):
        return np.asarray(rows[places])
    rising, back = np.unique(places, return_inverse=True)
    return np.asarray(rows[rising])[back]
