"""Held-out evaluation of rows that lack cells, a view or a label.

The fillers are resolved once, like any "auto". They see no label and join no views, so a row is filled
alike in every fold, and the folds are those of complete rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from sklearn.base import clone

from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.model import Outcome
from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Batch, Fold, read_labelled, take
from fastcross.data.incomplete import NONE, Lacks, partly_known, partly_labelled, pieces_of
from fastcross.data.labels import class_labels, distinct_labels, encode_labels
from fastcross.data.rows import as_rows
from fastcross.data.schema import Schema
from fastcross.data.sources import computed
from fastcross.data.sparse import SparseRows, as_array
from fastcross.data.tables import framed
from fastcross.data.targets import as_targets
from fastcross.data.weights import weights_at
from fastcross.evaluation.driver import run_folds, scored_by
from fastcross.evaluation.folds import CV, split
from fastcross.evaluation.literal import literal_outcomes
from fastcross.evaluation.problem import fit_arguments, solver_of, solves_samples
from fastcross.evaluation.relatives import Relatives
from fastcross.evaluation.results import HeldOutResult
from fastcross.evaluation.routes import scorer_of
from fastcross.evaluation.table import Table
from fastcross.linalg.dependence import Links, Related
from fastcross.linalg.filling import hidden_copies
from fastcross.linalg.leading import whole_spectra
from fastcross.linalg.tolerances import NoDowndateError
from fastcross.regression.regressor import CrossRegressor


@dataclass(frozen=True, eq=False)
class Incomplete:
    """All the given rows, in memory and filled, and the estimator that was fitted on them."""

    fitted: Any
    estimator: Any  # resolved
    batch: Batch
    lacks: Lacks
    told: Array  # by each measured row
    schemas: tuple[Schema, Schema]
    hidden_copies: Links

    @classmethod
    @whole_spectra()
    def of(
        cls, estimator: Any, X: Data, y: Data, reference: Data, labelled: Any, groups: Data,
        weights: Array | None,
    ) -> "Incomplete":  # fmt: skip
        """From aligned inputs."""
        X, reference, regresses = computed(X), computed(reference), _regresses(estimator)
        measured = as_array(as_rows(X, "X"))
        target = measured if reference is None else as_array(as_rows(reference, "reference"))
        labels = (partly_known if regresses else partly_labelled)(y, X=measured)
        extra = labelled and read_labelled(
            labelled, "labelled", as_rows, as_targets if regresses else class_labels
        )
        batch = Batch(
            measured, target, labels, extra and (as_array(extra[0]), extra[1]), weights=weights
        )
        lacks, fitted = Lacks.of(batch), clone(estimator)
        copies = hidden_copies([batch]) if lacks.cells else Related().copies
        if lacks.cells and fitted.gaps == "auto":
            fitted.gaps = "always"  # a frozen bridge does not read its rows
        arguments = {"reference": reference, "labelled": labelled, "groups": groups}
        fitted.fit(
            X,
            y,
            **(
                arguments | {"sample_weight": weights}
                if regresses
                else fit_arguments(estimator, **arguments, weights=weights)
            ),
        )
        resolved, told = fitted.resolved(), np.ones(batch.count)
        if resolved.gaps != "auto":
            rows, told = resolved.gaps.measured(measured)
            batch = resolved.gaps.filled(
                replace(batch, measured=rows, reference=rows if reference is None else target)
            )
        view = reference if reference is not None else labelled[0] if labelled else X
        schemas = Schema.of(X, measured), Schema.of(view, as_rows(view, "reference"))
        return cls(fitted, resolved, batch, lacks, told, schemas, copies)

    @property
    def labels(self) -> Array:
        return np.asarray(self.batch.labels)

    @cached_property
    def tested(self) -> Array:
        """Masks the rows that have a label and a measured view."""
        tested = ~(self.lacks.label | self.lacks.measured)
        if not tested.any():
            raise ValueError("no row has both a label in y and a cell in X, so none can be tested")
        return tested

    def inputs(self) -> tuple[Data, dict[str, Any]]:
        """X, and the keywords of ``fit``. A view that a row lacks altogether stays missing."""

        def given(rows: Any, blank: Array, view: int) -> Data:
            rows = np.where(blank[:, None], np.nan, rows) if blank.any() else rows
            if isinstance(rows, SparseRows):
                return rows.stored
            return framed(rows, self.schemas[view].names)

        batch, lacks, arguments = self.batch, self.lacks, dict[str, Data]()
        if batch.reference is not batch.measured:
            arguments["reference"] = given(batch.reference, lacks.reference, 1)
        if batch.weights is not None:
            arguments["sample_weight"] = batch.weights
        if batch.labelled:
            arguments["labelled"] = given(batch.labelled[0], lacks.labelled, 1), batch.labelled[1]
        return given(batch.measured, lacks.measured, 0), arguments

    @cached_property
    def relatives(self) -> Relatives | None:
        """A pair without a label may repeat one with, so it is looked at in its predicted class."""
        batch, lacks, rng = self.batch, self.lacks, np.random.default_rng(0)

        def distinct(rows: Any, blank: Array) -> Array:
            """Blank rows are all filled alike, and yet no copies: noise keeps them apart."""
            if not blank.any():
                return rows
            return rows + blank[:, None] * rows.std(axis=0) * rng.normal(size=rows.shape)

        measured, extra = distinct(batch.measured, lacks.measured), batch.labelled
        one_view = batch.reference is batch.measured
        reference = measured if one_view else distinct(batch.reference, lacks.reference)
        extra = extra and (distinct(extra[0], lacks.labelled), extra[1])
        if _regresses(self.fitted):  # to copies, all rows are of one class
            labels, extra = np.zeros(batch.count), extra and (extra[0], np.zeros(len(extra[1])))
        else:
            labels = np.where(lacks.label, self.fitted.model_.predictions(measured), self.labels)
        return Relatives.of(Batch(measured, reference, labels, extra), self.hidden_copies)

    @property
    def copies(self) -> Array | None:
        return self.relatives.groups if self.relatives else None

    def folds(self, cv: CV, groups: Data) -> list[Fold]:
        """The splitter divides all the rows, with those that are not tested as a class of their own.

        If that would be the smallest, and so perhaps too small to stratify, they join the largest.
        """
        labels = np.zeros(self.batch.count) if _regresses(self.fitted) else self.labels
        codes = encode_labels(labels)[1]
        sizes = np.bincount(codes[self.tested])
        other = -1 if np.sum(~self.tested) >= sizes.min() else sizes.argmax()
        folds = split(
            cv, self.batch.measured, np.where(self.tested, codes, other), groups, self.copies
        )
        folds = [self._of_tests(fold) for fold in folds if self.tested[fold.test].any()]
        if not folds:
            raise ValueError("no fold of cv tests a row that has a label")
        return folds

    def _of_tests(self, fold: Fold) -> Fold:
        fold = self.relatives.purged(fold) if self.relatives else fold
        tested = self.tested[fold.test]
        return fold._replace(
            test=fold.test[tested], withheld=np.append(fold.withheld, fold.test[~tested])
        )

    def outcomes(self, folds: list[Fold], n_jobs: int | None) -> Iterator[Outcome]:
        X, arguments = self.inputs()
        return literal_outcomes(
            self.estimator, X, cast(Array, self.batch.labels), arguments, folds, n_jobs
        )

    def one_at_a_time(self, n_jobs: int | None) -> HeldOutResult:
        """By the downdates of complete rows, for which the pairs with labels come first."""
        fitted, rows = self.fitted, np.flatnonzero(self.tested)
        model, aside = (
            fitted.model_,
            np.append(getattr(fitted, "outliers_", NONE), self.batch.weightless),
        )
        solver, gaps = solver_of(fitted), self.estimator.gaps
        given, lacks = (
            gaps.paired(self.batch, self.lacks) if gaps != "auto" else (self.batch, self.lacks)
        )
        pieces = pieces_of(given, lacks, takes_labelled=getattr(solver, "takes_labelled", True))
        order = np.concatenate([numbers[0] for _, numbers in pieces if numbers])
        order = order[~np.isin(order, aside)]
        trains = order[self.tested[order]]
        table = Table(
            distinct_labels(self.labels), model.classes, len(rows), hasattr(fitted, "predict_proba")
        )
        table.write(
            slice(None), model.outcome(take(self.batch.measured, rows))
        )  # of rows that train no fold
        alone = ~self.relatives.affected if self.relatives else np.ones(self.batch.count, bool)

        def scorer() -> Scorer:
            taught = len(trains) < len(order) and getattr(solver, "teaches", False)
            if taught or not solves_samples(fitted):
                raise NoDowndateError  # a held-out label would live on in the teacher's
            measured, target = take(given.measured, order), given.reference
            reference = measured if target is given.measured else take(target, order)
            extra, numbers = pieces[0].batch.labelled, pieces[0].numbers
            assert numbers
            gross = np.append(getattr(fitted, "labelled_outliers_", NONE), -1 - aside)
            batch = Batch(
                measured,
                reference,
                self.labels[trains],
                extra,
                weights=weights_at(given.weights, order),
            )
            return scorer_of(model, batch.without(NONE, np.flatnonzero(np.isin(numbers[1], gross))))

        def store(folds: slice, scores: FoldScores) -> None:
            shares = None if scores.probabilities is None else scores.probabilities[0]
            outcome = Outcome(model.classes[scores.best[0]], shares, model.classes)
            table.write(np.searchsorted(rows, trains[folds]), outcome)

        waiting = rows[~alone[rows]].tolist()
        downdate = scored_by(scorer, store) if len(trains) else None
        if downdate is None:
            waiting = rows.tolist()
        else:
            run_folds(len(trains), downdate, lambda fold: waiting.append(trains[fold]))
        folds = [self._of_tests(Fold(np.array([row]))) for row in sorted(set(waiting))]
        for fold, outcome in zip(folds, self.outcomes(folds, n_jobs), strict=True):
            table.write(np.searchsorted(rows, fold.test), outcome)
        path = ("rank-one", len(folds)) if downdate else ("refit", 0)
        copies = None if self.copies is None else self.copies[rows]
        return HeldOutResult(
            table.predictions, table.probabilities, self.labels[rows], table.classes, rows,
            self.estimator, *path, copies, weights=weights_at(self.batch.weights, rows),
        )  # fmt: skip

    def tempered(self, result: Any) -> Any:
        """The result of filled rows, as that of the rows with their gaps."""
        result, told = replace(result, estimator=self.estimator), self.told[result.rows]
        if getattr(result, "probabilities", None) is None or not (unsure := told < 1).any():
            return result
        shares, predictions = result.probabilities.copy(), result.predictions.copy()
        with np.errstate(divide="ignore"):
            logs = self.estimator.gaps.tempered(
                np.log(shares[unsure]), told[unsure], result.classes
            )
        shares[unsure], predictions[unsure] = np.exp(logs), result.classes[logs.argmax(axis=1)]
        return replace(result, probabilities=shares, predictions=predictions)


def _regresses(estimator: object) -> bool:
    return isinstance(estimator, CrossRegressor)
