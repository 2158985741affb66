"""Exact leave-one-out, and the same for any splitter."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from fastcross.classifiers.base import Classifier
from fastcross.classifiers.fold_scores import FoldScores
from fastcross.classifiers.model import Outcome
from fastcross.cross.classifier import Labelled
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch, Fold, RowsElsewhereError, Window
from fastcross.data.indexing import without_ids
from fastcross.data.labels import class_labels, distinct_labels
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.sources import computed, source_of
from fastcross.evaluation.driver import run_folds, scored_by
from fastcross.evaluation.folds import CV, is_leave_one_out, split
from fastcross.evaluation.literal import literal_outcomes
from fastcross.evaluation.problem import Problem, check_values, fit_arguments, solves_samples
from fastcross.evaluation.results import HeldOutResult
from fastcross.evaluation.routes import scorer_of
from fastcross.evaluation.table import Table
from fastcross.runtime.progress import progress

_DOWNDATED, _REFITTED, _NEEDS_OTHER_BLOCKS = range(3)  # how a fold was solved


def leave_one_out(
    estimator: BaseEstimator, X: Data, y: Data, *, reference: Data = None,
    labelled: Labelled | None = None, n_jobs: int | None = None,
) -> HeldOutResult:  # fmt: skip
    """Classify each row with a model fitted on all the others, for about the cost of one fit.

    Everything that is not frozen is refitted without the row: means, PCA, bridge, classifier and
    priors. Each "auto" is resolved once, on all rows; ``result.estimator`` holds the numbers.

    Parameters
    ----------
    estimator : a classifier
        One of another library is refitted literally.
    X, y : the (measured) rows and their labels
    reference, labelled : as for `CrossClassifier.fit`
        The ``labelled`` rows train every fold and are never tested.
    n_jobs : joblib's workers, for literal refits
    """
    return leave_out(
        estimator, X, y, cv="loo", reference=reference, labelled=labelled, n_jobs=n_jobs
    )


def leave_out(
    estimator: BaseEstimator, X: Data, y: Data, *, cv: CV, groups: Data = None, reference: Data = None,
    labelled: Labelled | None = None, n_jobs: int | None = None,
) -> HeldOutResult:  # fmt: skip
    """`leave_one_out` for any folds. Our estimators subtract each fold's moments from the whole.

    Parameters
    ----------
    cv : a scikit-learn splitter, (train, test) index pairs, "loo", or a number of folds
        Such folds are stratified, and keep each of ``groups`` whole.
    groups : passed to the splitter
    """
    X, y, reference, groups = aligned(X=X, y=y, reference=reference, groups=groups)
    if not solves_samples(estimator):
        return _by_refits(estimator, X, y, reference, labelled, cv, groups, n_jobs)
    if is_leave_one_out(cv, groups):
        return one_at_a_time(Problem.of(estimator, X, y, reference, labelled, lazy=True))
    problem = Problem.of(estimator, X, y, reference, labelled)
    labels = np.asarray(problem.batch.labels)
    folds = split(cv, X, labels, groups)
    outcomes = map(problem.outcome, folds)
    return _gathered(folds, outcomes, labels, problem.model.classes, problem.estimator, "moments")


def one_at_a_time(problem: Problem) -> HeldOutResult:
    """Each block's folds are solved where the block lies, and their results stay there."""
    batch, empty = problem.batch, _table(problem, 0)
    source = source_of(batch.measured, batch.reference, batch.labels)
    rowless = replace(problem, batch=Batch(np.empty((batch.count, 0)), np.empty(0)))
    like = (
        empty.predictions,
        empty.probabilities,
        problem.present,
        np.empty(0, np.int64),
        np.empty(0, np.int8),
    )
    solve = partial(_solve_block, rowless, batch.labelled)
    predictions, probabilities, labels, rows, ways = source.kept(solve, lambda: like)
    refitted, waiting = source_of(rows, ways).reduced(
        _tally, lambda a, b: (a[0] + b[0], a[1] + b[1])
    )
    if waiting:
        if 2 * len(waiting) > batch.count:  # as when the model itself keeps its rows
            problem = replace(problem, batch=Batch(*source.in_memory(), batch.labelled))  # type: ignore[call-arg]
        table = _table(problem, len(waiting))
        with progress(len(waiting), "Leave-one-out") as bar:
            run_folds(
                len(waiting),
                None,
                lambda fold: _refit(problem, table, fold, waiting[fold]),
                bar.update,
            )
        predictions = source_of(predictions).replaced(np.array(waiting), table.predictions)
        if table.probabilities is not None:
            probabilities = source_of(probabilities).replaced(
                np.array(waiting), table.probabilities
            )
    path = ("moments", 0) if refitted == batch.count else ("rank-one", refitted)
    return HeldOutResult(
        predictions, probabilities, labels, empty.classes, rows, problem.estimator, *path
    )


def _solve_block(
    problem: Problem, labelled: tuple[Rows, Array] | None, first: int, *blocks: Any
) -> tuple[Any, ...]:
    """For a block of (measured, reference, labels): its results, labels, rows and ways."""
    count, size = problem.batch.count, blocks[0].shape[0]
    measured, reference, labels = (
        blocks if size == count else (Window(b, first, count) for b in blocks)
    )
    problem = replace(problem, batch=Batch(measured, reference, labels, labelled))
    table, ways, classes = (
        _table(problem, size),
        np.full(size, _DOWNDATED, np.int8),
        problem.model.classes,
    )

    def store(folds: slice, scores: FoldScores) -> None:
        shares = None if scores.probabilities is None else scores.probabilities[0]
        table.write(folds, Outcome(classes[scores.best[0]], shares, classes))

    def refit(fold: int) -> None:
        try:
            _refit(problem, table, fold, first + fold)
            ways[fold] = _REFITTED
        except RowsElsewhereError:
            ways[fold] = _NEEDS_OTHER_BLOCKS

    with progress(size, "Leave-one-out", shown=size == count) as bar:
        downdate = scored_by(lambda: scorer_of(problem.model, problem.batch), store, first)
        run_folds(size, downdate, refit, bar.update)
    return (
        table.predictions,
        table.probabilities,
        np.array(blocks[2]),
        np.arange(first, first + size),
        ways,
    )


def _refit(problem: Problem, table: Table, index: int, row: int) -> None:
    table.write(slice(index, index + 1), problem.outcome(Fold(np.array([row]))))


def _tally(rows: Array, ways: Array) -> tuple[int, list[int]]:
    return int(np.count_nonzero(ways != _DOWNDATED)), rows[ways == _NEEDS_OTHER_BLOCKS].tolist()


def _table(problem: Problem, tests: int) -> Table:
    has_probabilities = hasattr(problem.estimator, "predict_proba")
    return Table(problem.present, problem.model.classes, tests, has_probabilities)


def _by_refits(
    estimator: BaseEstimator, X: Data, y: Data, reference: Data, labelled: Labelled | None, cv: CV,
    groups: Data, n_jobs: int | None,
) -> HeldOutResult:  # fmt: skip
    X, reference = computed(X), computed(reference)
    if reference is not None:  # parts of two indexes that pair by position would no longer do so
        X, reference = without_ids(X), without_ids(reference)
    labels, arguments = class_labels(y), fit_arguments(estimator, reference, labelled)
    check_same_length(X=_with_shape(X), y=labels, reference=_with_shape(reference))
    if isinstance(estimator, Classifier):
        check_values(X=X, reference=reference)
    known = labels[:1] if labelled is None else class_labels(labelled[1])
    estimator, folds = clone(estimator), split(cv, X, labels, groups)
    outcomes = literal_outcomes(estimator, X, labels, arguments, folds, n_jobs)
    return _gathered(folds, outcomes, labels, known, estimator, "refit")


def _with_shape(data: Any) -> Any:
    """A stand-in for a list, which may hold texts or anything else that a pipeline reads."""
    return data if data is None or hasattr(data, "shape") else np.empty(len(data))


def _gathered(
    folds: list[Fold], outcomes: Iterable[Outcome], labels: Array, known: Array, estimator: BaseEstimator,
    path: str,
) -> HeldOutResult:  # fmt: skip
    """The tests are in the order of the rows if each row has one, and otherwise fold by fold."""
    rows = np.concatenate([fold.test for fold in folds])
    once = (np.bincount(rows, minlength=len(labels)) == 1).all()
    table, start = None, 0
    with progress(len(folds), "Folds") as bar:
        for (test, _), outcome in zip(folds, outcomes, strict=True):
            if table is None:  # a frozen part shows its classes only once it is fitted
                known = np.concatenate([known, outcome.classes])
                with_probabilities = outcome.probabilities is not None
                table = Table(distinct_labels(labels), known, len(rows), with_probabilities)
            table.write(test if once else slice(start, start + len(test)), outcome)
            start += len(test)
            bar.update()
    assert table
    rows = np.arange(len(rows)) if once else rows
    return HeldOutResult(
        table.predictions, table.probabilities, labels[rows], table.classes, rows, estimator, path
    )
