"""The checked inputs of an evaluation, and the model of all of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from fastcross.classifiers.base import Classifier
from fastcross.classifiers.fold_scores import Scorer
from fastcross.classifiers.model import ClassifierModel, Outcome
from fastcross.classifiers.part import ClassifierPart
from fastcross.cross.classifier import CrossClassifier
from fastcross.cross.rule import Rule
from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Batch, Fold, before_dropping, read_labelled, take
from fastcross.data.finite import Inputs
from fastcross.data.labels import class_labels, distinct_labels, encode_labels
from fastcross.data.rows import as_rows
from fastcross.data.schema import Schema
from fastcross.data.sources import computed
from fastcross.estimator import ScreenedEstimator, is_native, thawed
from fastcross.evaluation.relatives import Relatives
from fastcross.evaluation.routes import scorer_of
from fastcross.linalg.filling import Gaps
from fastcross.linalg.fold_samples import TrainingFold
from fastcross.linalg.leading import whole_spectra
from fastcross.linalg.moments import Moments
from fastcross.linalg.tolerances import NoDowndateError
from fastcross.part import tags_of, weight_argument
from fastcross.runtime.blas import serial_blas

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


def fit_arguments(
    estimator: object,
    reference: Data,
    labelled: Data,
    groups: Data = None,
    weights: Array | None = None,
) -> dict[str, Data]:
    """The keywords for a classifier's ``fit``."""
    if (tags := tags_of(estimator)) and tags.estimator_type != "classifier":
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
    if weights is not None:  # a pipeline routes them, or refuses them itself
        routes = hasattr(estimator, "steps")
        arguments |= {"sample_weight": weights} if routes else weight_argument(estimator, weights)
    takes_groups = (
        groups is not None and isinstance(estimator, ScreenedEstimator) and is_native(estimator)
    )
    return arguments | ({"groups": groups} if takes_groups else {})


def check_values(**views: Data) -> None:
    """Refuse NaN, infinity and overflow now: a fold would count the rows from its own first."""
    for name, view in views.items():
        if view is not None:
            rows = as_rows(view, name)
            with Inputs(0, **{name: rows}):
                Moments.of_views([rows], None, "diagonal")


@dataclass(frozen=True, eq=False)
class Problem:
    """``batch`` has the rows that the model was fitted on: those ``given``, less the ``outliers``."""

    batch: Batch
    present: Array  # the distinct labels
    schema: Schema
    model: ClassifierModel  # of all the rows
    estimator: Any  # unfitted, with each "auto" as that model resolved it
    solver: Solver  # of that estimator
    given: Batch
    outliers: Array
    relatives: Relatives | None  # among the rows of the batch
    identical: Array | None = None  # masks those that a downdate leaves out with their copies

    @classmethod
    def of(
        cls, estimator: Any, X: Data, y: Data, reference: Data = None, labelled: Data = None,
        lazy: bool = False, groups: Data = None, weights: Array | None = None,
    ) -> "Problem":  # fmt: skip
        """From aligned inputs. With ``lazy``, labels in Dask may stay there."""
        measured = as_rows(X, "X")
        labels = class_labels(y, X=measured)
        labels = labels if lazy else np.asarray(labels)
        if len(labels) < 2:
            raise ValueError("leaving a row out needs at least 2 rows, but X has 1")
        arguments = fit_arguments(estimator, reference, labelled, groups, weights)
        if thawed(getattr(estimator, "bridge", None))[1]:
            check_values(X=measured)  # which the fit may not read
        with whole_spectra():
            fitted = clone(estimator).fit(X, labels, **arguments)
        resolved, present = fitted.resolved(), distinct_labels(labels)
        solver = solver_of(resolved)
        if isinstance(present[0], str) != isinstance(fitted.classes_[0], str):
            raise ValueError(
                f"y has labels like {present[0]!r}, the classifier {fitted.classes_[0]!r}"
            )
        target = measured if reference is None else as_rows(reference, "reference")
        extra = None if labelled is None else read_labelled(labelled, "labelled")
        given = Batch(measured, target, labels, extra, weights=weights)
        if isinstance(resolved.gaps, Gaps):  # gaps take another way, but a column may be ignored
            check_values(X=measured, reference=target, labelled=extra and extra[0])
            given = resolved.gaps.filled(given)
        outliers, others = (
            getattr(fitted, name, np.empty(0, np.intp))
            for name in ("outliers_", "labelled_outliers_")
        )
        outliers = np.union1d(outliers, given.weightless)  # which train no fold either
        batch = given.without(outliers, others)
        with serial_blas():
            relatives = Relatives.of(batch)
        return cls(
            batch, present, fitted.schema_, fitted.model_, resolved, solver, given, outliers, relatives
        )  # fmt: skip

    def with_estimator(self, estimator: Classifier) -> "Problem":
        """The same rows under other parameters, for which the model of all of them is not needed."""
        return replace(self, estimator=estimator, solver=solver_of(estimator))

    def kept(self, rows: Array) -> Array:
        """Indices of given rows, as indices in the batch. Outliers drop out."""
        if not len(self.outliers):
            return rows
        rows = rows[~np.isin(rows, self.outliers)]
        return rows - np.searchsorted(self.outliers, rows)

    def given_rows(self, rows: Array) -> Array:
        """The inverse of `kept`."""
        return before_dropping(rows, self.outliers)

    def in_batch(self, fold: Fold) -> Fold:
        """A fold of the given rows, as one of the batch."""
        return Fold(self.kept(fold.test), None if fold.train is None else self.kept(fold.train))

    def purged(self, fold: Fold) -> Fold:
        return self.relatives.purged(fold) if self.relatives and len(fold.test) else fold

    @property
    def groups(self) -> Array | None:
        """A code for each given row, which it shares with its copies; None if no row has any."""
        if self.relatives is None:
            return None
        codes, count = self.relatives.groups, len(self.outliers)
        return np.insert(
            codes, self.outliers - np.arange(count), codes.max() + 1 + np.arange(count)
        )

    def alone(self, scorer: Scorer) -> Scorer:
        """A downdate leaves out one row, so the folds of rows with relatives count as unstable."""
        return _only_for(scorer, ~self.relatives.affected) if self.relatives else scorer

    def scorer(self) -> Scorer:
        """The model's downdate. A set of identical pairs leaves as one pair of their summed weight."""
        batch, identical = self.batch, self.identical
        if self.relatives is None or identical is None:
            return self.alone(scorer_of(self.model, batch))
        codes = self.relatives.groups
        sizes, masses = (np.bincount(codes, weights)[codes] for weights in (None, batch.weights))
        own = 1.0 if batch.weights is None else batch.weights
        weights, copies = np.where(identical, masses, own), np.where(identical, sizes, 1)
        scorer = scorer_of(self.model, replace(batch, weights=weights, copies=copies))
        return _only_for(scorer, identical | ~self.relatives.affected)

    def with_identical(self) -> "Problem":
        """With the sets of identical pairs found, but for any that is a whole class."""
        if self.relatives is None:
            return self
        codes, classes = (
            self.relatives.groups,
            encode_labels(np.asarray(computed(self.batch.labels)))[1],
        )
        sizes = np.bincount(codes)[codes]
        identical = self.relatives.identical(self.batch) & (sizes > 1)
        identical &= sizes < np.bincount(classes)[classes]
        return replace(self, identical=identical) if identical.any() else self

    def model_of(self, fold: Fold) -> ClassifierModel:
        """Of a fold of the batch: solved by the estimator's own code, from what is left of the sample."""
        try:
            return self.solver.refit(self.model, TrainingFold(self.batch, self.purged(fold)))
        except ValueError as error:
            rows = self.given_rows(fold.test) if len(fold.test) else self.outliers
            raise ValueError(f"in the fold that tests row {rows[0]}: {error}") from error

    def outcome(self, fold: Fold, tests: Array | None = None) -> Outcome:
        """The fold's answers for its own rows, or for other ``tests``."""
        with serial_blas():
            rows = take(self.batch.measured, fold.test) if tests is None else tests
            return self.model_of(fold).outcome(rows)


def _only_for(scorer: Scorer, folds: Array) -> Scorer:
    if not folds.any():
        raise NoDowndateError
    return scorer._replace(score=lambda rows: scorer.score(rows).only_where(folds[rows]))
