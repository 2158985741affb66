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
from fastcross.cross.bridged import ALL_FROZEN, BridgedModel
from fastcross.cross.estimator import CrossEstimator, Labelled
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch, Fold, RowsElsewhereError, Window, take
from fastcross.data.finite import GapError
from fastcross.data.indexing import sized, without_ids
from fastcross.data.labels import as_labels, class_labels, distinct_labels, encode_labels
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.sources import computed, source_of
from fastcross.data.targets import is_flat
from fastcross.data.weights import (
    read_weights,
    weights_at,
)
from fastcross.estimator import is_native
from fastcross.evaluation.driver import run_folds, scored_by
from fastcross.evaluation.folds import CV, is_leave_one_out, split
from fastcross.evaluation.incomplete import Incomplete
from fastcross.evaluation.literal import literal_outcomes, relatives_of
from fastcross.evaluation.problem import Problem, check_values, fit_arguments, solves_samples
from fastcross.evaluation.regression import (
    RegressionResult,
    Tests,
    is_cross_regressor,
    leave_out_regression,
)
from fastcross.evaluation.results import HeldOutResult
from fastcross.evaluation.table import Table
from fastcross.gaps import FillingEstimator
from fastcross.linalg.filling import Gaps
from fastcross.runtime.progress import progress

_DOWNDATED, _REFITTED, _NEEDS_OTHER_BLOCKS = range(3)  # how a fold was solved


def leave_one_out(
    estimator: BaseEstimator, X: Data, y: Data, *, reference: Data = None,
    labelled: Labelled | None = None, sample_weight: Data = None, n_jobs: int | None = None,
) -> HeldOutResult | RegressionResult:  # fmt: skip
    """Predict each row with a model fitted on all the others, for about the cost of one fit.

    The result equals a literal refit, without the row, of everything that is not frozen: means,
    PCA, bridge, classifier and priors. Each "auto" is resolved once, on all rows, and the result's
    `estimator` holds the numbers. Copies of a row that chance cannot explain are held out with it.

    Parameters
    ----------
    estimator : classifier or CrossRegressor
        The model to evaluate, which is left as it is. One of another library is refitted in every
        fold.
    X : array-like of shape (n_samples, n_features)
        The rows; for a cross estimator, their measured view.
    y : array-like of shape (n_samples,)
        Their labels, or a regressor's targets. Rows without one are not tested.
    reference : array-like of shape (n_samples, n_reference_features), default=None
        The reference view of the rows, for a cross estimator.
    labelled : tuple of (rows, labels), default=None
        More labelled reference rows, as in `CrossClassifier.fit`. They are never tested, and train
        every fold whose tested rows they do not repeat.
    sample_weight : array-like of shape (n_samples,), default=None
        How many times each row counts, in training and in the error. A fold leaves out a row with
        all its weight.
    n_jobs : int, default=None
        The number of joblib workers, where folds are refitted literally.

    Returns
    -------
    HeldOutResult or RegressionResult
        The held-out predictions and their error; the second type for a `CrossRegressor`.

    See Also
    --------
    leave_out : The same for any folds, and for groups.
    LeaveOneOutSearch : Choose parameters by this error.
    forecast : The error to expect, without labelled measured rows.

    References
    ----------
    Mertens, Fearn and Thompson (1995), for leaving a row out of PCA.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import CrossClassifier, LinearClassifier, leave_one_out
    >>> X, y = load_wine(return_X_y=True)
    >>> leave_one_out(LinearClassifier(ridge=0), X, y).confusion
    array([[59,  0,  0],
           [ 1, 69,  1],
           [ 0,  0, 48]])
    >>> leave_one_out(CrossClassifier(), X[:, :6], y, reference=X[:, 6:]).error < 0.2
    True
    """
    return leave_out(
        estimator,
        X,
        y,
        cv="loo",
        reference=reference,
        labelled=labelled,
        sample_weight=sample_weight,
        n_jobs=n_jobs,
    )


def leave_out(
    estimator: BaseEstimator, X: Data, y: Data, *, cv: CV, groups: Data = None, reference: Data = None,
    labelled: Labelled | None = None, sample_weight: Data = None, n_jobs: int | None = None,
) -> HeldOutResult | RegressionResult:  # fmt: skip
    """Predict the test rows of each fold with a model fitted on its training rows.

    This is `leave_one_out` for any folds. Where it can, it subtracts each fold's moments from those
    of all the rows instead of refitting. Unlike scikit-learn's cross-validation, it never slices
    `labelled`.

    Parameters
    ----------
    estimator : classifier or CrossRegressor
        The model to evaluate, which is left as it is. One of another library is refitted in every
        fold.
    X : array-like of shape (n_samples, n_features)
        The rows; for a cross estimator, their measured view.
    y : array-like of shape (n_samples,)
        Their labels, or a regressor's targets. Rows without one are not tested.
    cv : int, "loo", splitter or iterable of (train, test) indices
        The folds. A number of folds keeps each of `groups` whole, and is stratified for a
        classifier.
    groups : array-like of shape (n_samples,), default=None
        A name for each row, such as its subject. It is passed to the splitter, and to the `fit` of
        fastcross's estimators.
    reference : array-like of shape (n_samples, n_reference_features), default=None
        The reference view of the rows, for a cross estimator.
    labelled : tuple of (rows, labels), default=None
        More labelled reference rows, as in `CrossClassifier.fit`. They are never tested, and train
        every fold whose tested rows they do not repeat.
    sample_weight : array-like of shape (n_samples,), default=None
        How many times each row counts, in training and in the error. A fold leaves out a row with
        all its weight.
    n_jobs : int, default=None
        The number of joblib workers, where folds are refitted literally.

    Returns
    -------
    HeldOutResult or RegressionResult
        The held-out predictions and their error; the second type for a `CrossRegressor`.

    See Also
    --------
    leave_one_out : One row at a time.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import LinearClassifier, leave_out
    >>> X, y = load_wine(return_X_y=True)
    >>> result = leave_out(LinearClassifier(ridge=0), X, y, cv=5)
    >>> result.predictions.shape, result.error < 0.05
    ((178,), True)
    """
    if y is None and (reference is not None or isinstance(estimator, CrossEstimator)):
        raise ValueError(
            "y is None, so no pair can be tested: give y, or fit the estimator and call "
            "forecast(model), which needs no labelled pairs"
        )
    X, y, reference, groups, sample_weight = aligned(
        X=X, y=y, reference=reference, groups=groups, sample_weight=sample_weight
    )
    weights = (
        None if sample_weight is None else read_weights(sample_weight, X=_with_shape(sized(X, "X")))
    )
    if not isinstance(getattr(estimator, "gaps", None), Gaps) or not is_native(estimator):
        try:
            return _of_complete(estimator, X, y, reference, labelled, cv, groups, weights, n_jobs)
        except GapError:
            if not (isinstance(estimator, FillingEstimator) and is_native(estimator)):
                raise
    rows = Incomplete.of(estimator, X, y, reference, labelled, computed(groups), weights)
    return rows.tempered(_of_incomplete(rows, y, cv, computed(groups), n_jobs))


def _of_incomplete(
    given: Incomplete, y: Data, cv: CV, groups: Data, n_jobs: int | None
) -> HeldOutResult | RegressionResult:
    estimator, labels, weights = given.estimator, given.labels, given.batch.weights
    if not (given.lacks.anything or given.hidden_copies.size):
        X, more = given.inputs()
        others = more.get("reference"), more.get("labelled")
        return _of_complete(estimator, X, computed(y), *others, cv, groups, weights, n_jobs)
    if is_leave_one_out(cv, groups) and isinstance(estimator, Classifier):
        return given.one_at_a_time(n_jobs)
    folds, copies = given.folds(cv, groups), given.copies
    outcomes = given.outcomes(folds, n_jobs)
    if not isinstance(estimator, Classifier):
        return Tests.of_refits(folds, outcomes, estimator, copies).result(
            labels, is_flat(y), weights
        )
    known = given.fitted.classes_
    return _gathered(folds, outcomes, labels, known, estimator, "refit", copies, groups, weights)


def _of_complete(
    estimator: BaseEstimator, X: Data, y: Data, reference: Data, labelled: Labelled | None, cv: CV,
    groups: Data, weights: Array | None, n_jobs: int | None,
) -> HeldOutResult | RegressionResult:  # fmt: skip
    """From aligned inputs. Our estimators raise a `GapError` if a cell or a label is missing."""
    if is_cross_regressor(estimator):
        if is_native(estimator):
            check_values(X=X, reference=reference, labelled=_rows_of(labelled))
        return leave_out_regression(
            estimator, X, y, reference, labelled, cv, groups, weights, n_jobs
        )
    if not solves_samples(estimator):
        return _by_refits(estimator, X, y, reference, labelled, cv, groups, weights, n_jobs)
    if is_leave_one_out(cv, groups):
        return one_at_a_time(
            Problem.of(estimator, X, y, reference, labelled, lazy=True, weights=weights)
        )
    problem = Problem.of(estimator, X, y, reference, labelled, groups=groups, weights=weights)
    labels, copies = np.asarray(problem.given.labels), problem.groups
    folds = split(cv, X, labels, groups, copies)
    outcomes = (
        problem.outcome(problem.in_batch(fold), take(problem.given.measured, fold.test))
        for fold in folds
    )
    known = problem.model.classes
    return _gathered(
        folds, outcomes, labels, known, problem.estimator, "moments", copies, groups, weights
    )


def one_at_a_time(problem: Problem) -> HeldOutResult:
    """An outlier trains no fold, so the model of all the rows is that of its own fold."""
    result, outliers = (
        replace(
            _of_batch(problem.with_identical()),
            groups=problem.groups,
            weights=problem.given.weights,
        ),
        problem.outliers,
    )
    if not len(outliers):
        return result
    table, given = _table(problem, len(outliers)), problem.given
    table.write(slice(None), problem.model.outcome(take(given.measured, outliers)))
    assert given.labels is not None
    order = np.insert(
        np.arange(problem.batch.count),
        outliers - np.arange(len(outliers)),
        np.arange(problem.batch.count, given.count),
    )

    def merged(first: Array | None, second: Array | None) -> Any:
        return None if first is None else np.concatenate([first, second])[order]

    labels = merged(result.labels, take(given.labels, outliers))
    return replace(
        result,
        predictions=merged(result.predictions, table.predictions),
        probabilities=merged(result.probabilities, table.probabilities),
        labels=labels,
        rows=source_of(labels).mapped(lambda first, block: first + np.arange(len(block))),
    )


def _of_batch(problem: Problem) -> HeldOutResult:
    """Each block's folds are solved where the block lies, and their results stay there."""
    batch, empty = problem.batch, _table(problem, 0)
    source = source_of(batch.measured, batch.reference, batch.labels)
    nothing = Batch(np.empty((batch.count, 0)), np.empty(0), weights=batch.weights)
    rowless = replace(problem, batch=nothing, given=nothing)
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
            measured, reference, names = source.in_memory()
            batch = replace(batch, measured=measured, reference=reference, labels=names)
            problem = replace(problem, batch=batch)
        table, refit = _table(problem, len(waiting)), _Refits(problem)
        with progress(len(waiting), "Leave-one-out") as bar:
            run_folds(
                len(waiting), None, lambda fold: refit(table, fold, waiting[fold]), bar.update
            )
        predictions = source_of(predictions).replaced(np.array(waiting), table.predictions)
        if table.probabilities is not None:
            probabilities = source_of(probabilities).replaced(
                np.array(waiting), table.probabilities
            )
    path = ("moments", 0) if refitted == batch.count else ("rank-one", refitted)
    frozen = isinstance(problem.model, BridgedModel) and ALL_FROZEN.applies(problem.model)
    return HeldOutResult(
        predictions, probabilities, labels, empty.classes, rows, problem.estimator, *path,
        _coupled=not frozen,
    )  # fmt: skip


def _solve_block(
    problem: Problem, labelled: tuple[Rows, Array] | None, first: int, *blocks: Any
) -> tuple[Any, ...]:
    """For a block of (measured, reference, labels): its results, labels, rows and ways."""
    count, size = problem.batch.count, blocks[0].shape[0]
    measured, reference, labels = (
        blocks if size == count else (Window(b, first, count) for b in blocks)
    )
    problem = replace(
        problem, batch=Batch(measured, reference, labels, labelled, weights=problem.batch.weights)
    )
    table = _table(problem, size)
    ways = np.full(size, _DOWNDATED, np.int8)
    classes = problem.model.classes

    def store(folds: slice, scores: FoldScores) -> None:
        shares = None if scores.probabilities is None else scores.probabilities[0]
        table.write(folds, Outcome(classes[scores.best[0]], shares, classes))

    refits = _Refits(problem)

    def refit(fold: int) -> None:
        if size < count and problem.relatives and problem.relatives.affected[first + fold]:
            ways[fold] = _NEEDS_OTHER_BLOCKS
            return
        try:
            refits(table, fold, first + fold)
            ways[fold] = _REFITTED
        except RowsElsewhereError:
            ways[fold] = _NEEDS_OTHER_BLOCKS

    with progress(size, "Leave-one-out", shown=size == count) as bar:
        downdate = scored_by(problem.scorer, store, first)
        run_folds(size, downdate, refit, bar.update)
    return (
        table.predictions,
        table.probabilities,
        np.array(blocks[2]),
        np.arange(first, first + size),
        ways,
    )


class _Refits:
    """Solves the fold of a row. Its copies have the same fold, so their answers are kept for them."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.waiting = problem, dict[int, Outcome]()

    def __call__(self, table: Table, index: int, row: int) -> None:
        if row not in self.waiting:
            relatives = self.problem.relatives
            rows = relatives.copies_of(row) if relatives else np.array([row])
            best, shares, classes = self.problem.outcome(Fold(rows))
            for test, copy in enumerate(rows.tolist()):
                own = slice(test, test + 1)
                self.waiting[copy] = Outcome(
                    best[own], None if shares is None else shares[own], classes
                )
        table.write(slice(index, index + 1), self.waiting.pop(row))


def _tally(rows: Array, ways: Array) -> tuple[int, list[int]]:
    return int(np.count_nonzero(ways != _DOWNDATED)), rows[ways == _NEEDS_OTHER_BLOCKS].tolist()


def _table(problem: Problem, tests: int) -> Table:
    has_probabilities = hasattr(problem.estimator, "predict_proba")
    return Table(problem.present, problem.model.classes, tests, has_probabilities)


def _by_refits(
    estimator: BaseEstimator, X: Data, y: Data, reference: Data, labelled: Labelled | None, cv: CV,
    groups: Data, weights: Array | None, n_jobs: int | None,
) -> HeldOutResult:  # fmt: skip
    X, reference = computed(X), computed(reference)
    if reference is not None:  # parts of two indexes that pair by position would no longer do so
        X, reference, groups = map(without_ids, (X, reference, computed(groups)))
    labels = class_labels(y)
    arguments = fit_arguments(estimator, reference, labelled, computed(groups), weights)
    check_same_length(X=_with_shape(X), y=labels, reference=_with_shape(reference))
    if isinstance(estimator, Classifier):
        check_values(X=X, reference=reference, labelled=_rows_of(labelled))
    known = labels[:1] if labelled is None else class_labels(labelled[1])
    relatives = relatives_of(X, labels, reference, labelled)
    copies = relatives.groups if relatives else None
    estimator, folds = clone(estimator), split(cv, X, labels, groups, copies)
    folds = list(map(relatives.purged, folds)) if relatives else folds
    outcomes = literal_outcomes(estimator, X, labels, arguments, folds, n_jobs)
    result = _gathered(folds, outcomes, labels, known, estimator, "refit", copies, groups, weights)
    return replace(result, _coupled=is_leave_one_out(cv, groups))


def _rows_of(labelled: Data) -> Data:
    return labelled[0] if isinstance(labelled, tuple | list) and len(labelled) == 2 else None


def _with_shape(data: Any) -> Any:
    """A stand-in for a list, which may hold texts or anything else that a pipeline reads."""
    return data if data is None or hasattr(data, "shape") else np.empty(len(data))


def _gathered(
    folds: list[Fold], outcomes: Iterable[Outcome], labels: Array, known: Array, estimator: BaseEstimator,
    path: str, copies: Array | None, groups: Data, weights: Array | None,
) -> HeldOutResult:  # fmt: skip
    """The tests are in the order of the rows if each row has one, and otherwise fold by fold."""
    rows = np.concatenate([fold.test for fold in folds])
    once = (np.bincount(rows, minlength=len(labels)) == 1).all()
    table, start = None, 0
    with progress(len(folds), "Folds") as bar:
        for (test, *_), outcome in zip(folds, outcomes, strict=True):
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
        table.predictions,
        table.probabilities,
        labels[rows],
        table.classes,
        rows,
        estimator,
        path,
        groups=None if copies is None else copies[rows],
        weights=weights_at(weights, rows),
        _given_groups=None
        if groups is None
        else encode_labels(as_labels(groups, "groups"))[1][rows],
    )
