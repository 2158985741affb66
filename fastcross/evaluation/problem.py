"""The checked inputs of an evaluation, and the model of all of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from fastcross.classifiers.base import Classifier
from fastcross.classifiers.model import ClassifierModel, Outcome
from fastcross.classifiers.part import ClassifierPart, is_a_classifier
from fastcross.cross.classifier import CrossClassifier
from fastcross.cross.rule import Rule
from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Batch, Fold, read_labelled, take
from fastcross.data.finite import Inputs
from fastcross.data.labels import class_labels, distinct_labels
from fastcross.data.rows import as_rows
from fastcross.data.schema import Schema
from fastcross.estimator import is_native
from fastcross.linalg.fold_samples import TrainingFold
from fastcross.linalg.moments import Moments
from fastcross.runtime.blas import blas_for

Solver = Rule[Any] | ClassifierPart


def solver_of(estimator: Classifier) -> Solver:
    return (
        estimator.solver()
        if isinstance(estimator, CrossClassifier)
        else ClassifierPart.of(estimator)
    )


def solves_samples(estimator: object) -> bool:
    """Whether we know what its ``fit`` does, so that a fold need not call it."""
    return (
        isinstance(estimator, Classifier)
        and is_native(estimator)
        and solver_of(estimator).solves_samples
    )


def fit_arguments(estimator: object, reference: Data, labelled: Data) -> dict[str, Data]:
    """The keywords for a classifier's ``fit``."""
    if hasattr(estimator, "__sklearn_tags__") and not is_a_classifier(estimator):
        raise ValueError(f"estimator must be a classifier, not {estimator!r}")
    given = {"reference": reference, "labelled": labelled}
    arguments = {name: value for name, value in given.items() if value is not None}
    if (
        arguments
        and isinstance(estimator, Classifier)
        and not isinstance(estimator, CrossClassifier)
    ):
        raise ValueError(
            f"{type(estimator).__name__} knows one view, so it has no use for {' or '.join(arguments)}: "
            "wrap it in a CrossClassifier"
        )
    return arguments


def check_values(**views: Data) -> None:
    """Refuse NaN, infinity and overflow now: a fold would count the rows from its own first."""
    for name, view in views.items():
        if view is not None:
            rows = as_rows(view, name)
            with Inputs(0, **{name: rows}):
                Moments.of_views([rows], None, "diagonal")


@dataclass(frozen=True, eq=False)
class Problem:
    batch: Batch
    present: Array  # the distinct labels
    schema: Schema
    model: ClassifierModel  # of all the rows
    estimator: Any  # unfitted, with each "auto" as that model resolved it
    solver: Solver  # of that estimator

    @classmethod
    def of(
        cls, estimator: Any, X: Data, y: Data, reference: Data = None, labelled: Data = None,
        lazy: bool = False,
    ) -> "Problem":  # fmt: skip
        """From aligned inputs. With ``lazy``, labels in Dask may stay there."""
        measured = as_rows(X, "X")
        labels = class_labels(y, X=measured)
        labels = labels if lazy else np.asarray(labels)
        if len(labels) < 2:
            raise ValueError("leaving a row out needs at least 2 rows, but X has 1")
        fitted = clone(estimator).fit(X, labels, **fit_arguments(estimator, reference, labelled))
        resolved, present = fitted.resolved(), distinct_labels(labels)
        solver = solver_of(resolved)
        if isinstance(solver, Rule) and solver.bridge.frozen:
            check_values(X=measured)  # which the fit may not have read
        if isinstance(present[0], str) != isinstance(fitted.classes_[0], str):
            raise ValueError(
                f"y has labels like {present[0]!r}, the classifier {fitted.classes_[0]!r}"
            )
        target = measured if reference is None else as_rows(reference, "reference")
        extra = None if labelled is None else read_labelled(labelled, "labelled")
        batch = Batch(measured, target, labels, extra)
        return cls(batch, present, fitted.schema_, fitted.model_, resolved, solver)

    def with_estimator(self, estimator: Classifier) -> "Problem":
        """The same rows under other parameters, for which the model of all of them is not needed."""
        return replace(self, estimator=estimator, solver=solver_of(estimator))

    def model_of(self, fold: Fold) -> ClassifierModel:
        """Solved by the estimator's own code, from what is left of the whole's sample."""
        try:
            return self.solver.refit(self.model, TrainingFold(self.batch, fold))
        except ValueError as error:
            raise ValueError(f"in the fold that tests row {fold.test[0]}: {error}") from error

    def outcome(self, fold: Fold) -> Outcome:
        with blas_for(self.batch.size):
            return self.model_of(fold).outcome(take(self.batch.measured, fold.test))
