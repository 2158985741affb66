"""Exact leave-one-out, and the same for any splitter."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut, LeavePOut, StratifiedGroupKFold, check_cv

from fastcross.estimators.base import class_labels
from fastcross.evaluation.engine import run_rank_one
from fastcross.evaluation.problem import Problem, fit_arguments, has_shortcut
from fastcross.evaluation.rank_one import NoShortcutError
from fastcross.evaluation.rank_one.held import Held
from fastcross.evaluation.rank_one.scorers import scorer_for
from fastcross.evaluation.refits import Fold, Outcome, Refitter, literal_outcomes
from fastcross.evaluation.results import HeldOutResult
from fastcross.kernels.threads import serial_blas
from fastcross.progress import progress
from fastcross.statistics.moments import join_labels
from fastcross.validation import (
    Array,
    check_memory,
    check_same_length,
    cluster_for,
    distinct_labels,
    encode_labels,
)

_MOST_FOLDS = 10_000_000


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
    table = Table.of(problem, n)
    with progress(n, "Leave-one-out") as bar:
        left = downdate(problem, table, bar)
        for outcome in map(Refitter(problem, resolved).outcome, single_folds(left)):
            table.write(*outcome)
            bar.update()
    return table.result(problem.labels, np.arange(n), resolved, *path_taken(len(left), n))


def downdate(problem: Problem, table: "Table", bar: Any, first: int = 0) -> Array:
    """Fill in a table of the rows from ``first`` by rank-one downdates. Returns the rows left."""
    classes, count = problem.fitted.classes_, len(table.predictions)

    def consume(rows: slice, held: Held) -> None:
        shares = None if held.probabilities is None else held.probabilities[0]
        places = slice(rows.start - first, rows.stop - first)
        table.write(places, classes[held.best[0]], shares, classes)

    try:
        with serial_blas():
            scorer = scorer_for(problem)
        return run_rank_one(scorer, count, consume, bar, first)
    except NoShortcutError:
        return np.arange(first, first + count)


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
    if is_leave_one_out(cv, groups) and has_shortcut(estimator):
        return leave_one_out(estimator, X, y, reference=reference, labelled=labelled)
    outcomes: Iterable[Outcome]
    if has_shortcut(estimator):
        problem = Problem.of(estimator, X, y, reference, labelled)
        labels, known, resolved, path = (
            problem.labels,
            problem.fitted.classes_,
            problem.fitted.resolved(),
            "moments",
        )
        folds = split(cv, labels, groups)
        outcomes = map(Refitter(problem, resolved).outcome, folds)
    else:
        X, reference = (np.asarray(view) if cluster_for(view) else view for view in (X, reference))
        labels, arguments = class_labels(y), fit_arguments(estimator, reference, labelled)
        check_same_length(X=_sized(X), y=labels, reference=_sized(reference))
        known = labels[:1] if labelled is None else class_labels(labelled[1])
        resolved, path, folds = clone(estimator), "refit", split(cv, labels, groups)
        outcomes = literal_outcomes(resolved, X, labels, arguments, folds, n_jobs)
    done = []
    with progress(len(folds), "Folds") as bar:
        for outcome in outcomes:
            done.append(outcome)
            bar.update()
    rows = np.concatenate([outcome.rows for outcome in done])
    known = np.unique(np.concatenate([known, done[0].classes]))
    once = len(rows) == len(labels) == len(np.unique(rows))
    rows = np.arange(len(rows)) if once else rows
    table = Table(distinct_labels(labels), known, len(rows), done[0].probabilities is not None)
    start = 0
    for outcome in done:
        table.write(outcome.rows if once else slice(start, start + len(outcome.rows)), *outcome[1:])
        start += len(outcome.rows)
    return table.result(labels, rows, resolved, path)


def _sized(data: Any) -> Any:
    return data if data is None or hasattr(data, "shape") else np.empty(len(data))


def is_leave_one_out(cv: Any, groups: Any) -> bool:
    if isinstance(cv, str) and cv != "loo":
        raise ValueError(f"cv must be 'loo', a number of folds or a splitter, not {cv!r}")
    single = isinstance(cv, str | LeaveOneOut)
    if single and groups is not None:
        raise ValueError("leave-one-out would split the groups: use cv=LeaveOneGroupOut()")
    return single


def single_folds(rows: Array) -> Iterator[Fold]:
    return ((None, row) for row in rows[:, None])


def split(cv: Any, labels: Array, groups: Any) -> list[Fold]:
    """The folds, in memory that grows with their test rows wherever they train on all the rest."""
    n = len(labels)
    if is_leave_one_out(cv, groups):
        return list(single_folds(np.arange(n)))
    if isinstance(cv, LeavePOut) and cv.get_n_splits(labels) > _MOST_FOLDS:
        raise ValueError(
            f"cv has {cv.get_n_splits(labels):,} folds, and the limit is {_MOST_FOLDS:,}"
        )
    if groups is not None and isinstance(cv, int | np.integer):
        cv = StratifiedGroupKFold(cv)
    codes, rows = encode_labels(labels)[1], np.arange(n)
    folds: list[Fold] = []
    for given in check_cv(cv, codes, classifier=True).split(np.empty((n, 0)), codes, groups):
        train, test = (rows[np.asarray(part)] if len(part) else rows[:0] for part in given)
        uses = np.bincount(train, minlength=n)
        if not (len(train) and len(test)) or uses[test].any():
            raise ValueError("each fold of cv needs training rows and test rows, and none in both")
        np.add.at(uses, test, 1)
        folds.append((None if (uses == 1).all() else train, test))
    if not folds:
        raise ValueError("cv has no folds")
    return folds


class Table:
    """Predictions and probabilities over all classes, filled in fold by fold."""

    def __init__(self, present: Array, known: Array, tests: int, with_probabilities: bool) -> None:
        self.classes = np.unique(join_labels(present, known))
        check_memory(
            tests * len(self.classes), "the probabilities", "evaluate fewer rows or classes"
        )
        self.predictions = np.empty(tests, self.classes.dtype)
        self.probabilities = np.empty((tests, len(self.classes))) if with_probabilities else None

    @classmethod
    def of(cls, problem: Problem, tests: int) -> "Table":
        fitted = problem.fitted
        return cls(problem.present, fitted.classes_, tests, hasattr(fitted, "predict_proba"))

    def write(
        self, places: slice | Array, predictions: Array, shares: Array | None, classes: Array
    ) -> None:
        self.predictions[places] = predictions
        if self.probabilities is None or shares is None:
            return
        if not np.array_equal(classes, self.classes):
            known, shares = shares, np.zeros((len(shares), len(self.classes)))
            shares[:, np.searchsorted(self.classes, classes)] = known
        self.probabilities[places] = shares

    def result(
        self, labels: Array, rows: Array, estimator: Any, path: str, recomputed: int = 0
    ) -> HeldOutResult:
        return HeldOutResult(
            self.predictions,
            self.probabilities,
            labels[rows],
            self.classes,
            rows,
            estimator,
            path,
            recomputed,
        )
