"""Exact leave-one-out, and the same for any splitter."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone

from fastcross.data.arrays import Array
from fastcross.data.labels import class_labels, distinct_labels
from fastcross.data.pairing import check_same_length
from fastcross.data.sources import cluster_for
from fastcross.estimator import Classifier
from fastcross.evaluation.engine import run_rank_one
from fastcross.evaluation.folds import Fold, is_leave_one_out, single_folds, split
from fastcross.evaluation.literal import literal_outcomes
from fastcross.evaluation.problem import Problem, check_values, fit_arguments, has_shortcut
from fastcross.evaluation.rank_one import NoShortcutError
from fastcross.evaluation.rank_one.held import Held
from fastcross.evaluation.rank_one.scorers import scorer_for
from fastcross.evaluation.refits import Refitter
from fastcross.evaluation.results import HeldOutResult
from fastcross.evaluation.table import Outcome, Table
from fastcross.runtime.progress import progress
from fastcross.runtime.threads import serial_blas


def leave_one_out(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    reference: Any = None,
    labelled: Any = None,
    n_jobs: int | None = None,
) -> HeldOutResult:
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
    if not has_shortcut(estimator):
        return leave_out(
            estimator, X, y, cv="loo", reference=reference, labelled=labelled, n_jobs=n_jobs
        )
    return one_at_a_time(Problem.of(estimator, X, y, reference, labelled, lazy=True))


def one_at_a_time(problem: Problem) -> HeldOutResult:
    if cluster := cluster_for(problem.measured, problem.reference):
        return cluster.held_out_blocks(problem)
    n, resolved = problem.count, problem.fitted.resolved()
    table, rows = Table.of(problem, n), np.arange(n)
    labels = np.array(problem.labels)  # a copy, as the caller may change its own
    with progress(n, "Leave-one-out") as bar:
        left = downdate(problem, table, bar)
        refitter = Refitter(problem, resolved)
        for fold in single_folds(left):
            table.write(fold.test, refitter.outcome(fold))
            bar.update()
    return table.result(labels, rows, resolved, *path_taken(len(left), n))


def downdate(problem: Problem, table: Table, bar: Any, first: int = 0) -> Array:
    """Fill in a table of the rows from ``first`` by rank-one downdates. Returns the rows left."""
    classes, count = problem.fitted.classes_, len(table.predictions)

    def consume(rows: slice, held: Held) -> None:
        shares = None if held.probabilities is None else held.probabilities[0]
        places = slice(rows.start - first, rows.stop - first)
        table.write(places, Outcome(classes[held.best[0]], shares, classes))

    try:
        with serial_blas():
            scorer = scorer_for(problem)
    except NoShortcutError:
        return np.arange(first, first + count)
    return run_rank_one(scorer, count, consume, bar, first)


def path_taken(left: int, count: int) -> tuple[str, int]:
    """A result's ``path`` and ``recomputed``, if downdates left this many folds."""
    return ("moments", 0) if left == count else ("rank-one", left)


def leave_out(
    estimator: Any, X: Any, y: Any, *, cv: Any, groups: Any = None, reference: Any = None,
    labelled: Any = None, n_jobs: int | None = None,
) -> HeldOutResult:  # fmt: skip
    """`leave_one_out` for any folds. Our estimators subtract each fold's moments from the whole.

    Parameters
    ----------
    cv : a scikit-learn splitter, (train, test) index pairs, "loo", or a number of folds
        Such folds are stratified, and keep each of ``groups`` whole.
    groups : passed to the splitter
    """
    if not has_shortcut(estimator):
        return _by_refits(estimator, X, y, reference, labelled, cv, groups, n_jobs)
    if is_leave_one_out(cv, groups):
        return leave_one_out(estimator, X, y, reference=reference, labelled=labelled)
    problem = Problem.of(estimator, X, y, reference, labelled)
    labels, resolved = problem.labels, problem.fitted.resolved()
    folds = split(cv, X, labels, groups)
    outcomes = map(Refitter(problem, resolved).outcome, folds)
    return _gathered(folds, outcomes, labels, problem.fitted.classes_, resolved, "moments")


def _by_refits(
    estimator: Any, X: Any, y: Any, reference: Any, labelled: Any, cv: Any, groups: Any,
    n_jobs: int | None,
) -> HeldOutResult:  # fmt: skip
    X, reference = (np.asarray(view) if cluster_for(view) else view for view in (X, reference))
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
    folds: list[Fold], outcomes: Iterable[Outcome], labels: Array, known: Array, estimator: Any,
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
    return table.result(labels[rows], rows, estimator, path)
