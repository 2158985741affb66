"""Held-out predictions of a `CrossRegressor`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import r2_score
from sklearn.pipeline import Pipeline

from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.classifiers.model import Outcome
from fastcross.cross.estimator import Labelled
from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Batch, Fold
from fastcross.data.indexing import sized, without_ids
from fastcross.data.pairing import check_same_length
from fastcross.data.sources import computed
from fastcross.data.sparse import as_array
from fastcross.data.targets import as_targets, is_flat
from fastcross.data.weights import weights_at
from fastcross.estimator import is_native
from fastcross.evaluation.driver import run_folds, scored_by
from fastcross.evaluation.folds import CV, is_leave_one_out, split
from fastcross.evaluation.literal import literal_outcomes, relatives_of
from fastcross.evaluation.relatives import Relatives
from fastcross.linalg.leading import whole_spectra
from fastcross.regression.regressor import CrossRegressor
from fastcross.regression.training import Training
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.progress import progress
from fastcross.runtime.records import Record


@dataclass(frozen=True, eq=False, repr=False)
class RegressionResult(Record):
    """A cross regressor's held-out predictions, and their error.

    Attributes
    ----------
    rmse : float or ndarray of shape (n_targets,)
        The root mean squared error of each target, weighted by `weights`.
    r2 : float or ndarray of shape (n_targets,)
        The share of each target's variance that is explained.
    error : float
        The root mean squared error over all the targets.
    predictions : ndarray of shape (n_tests,) or (n_tests, n_targets)
        The held-out prediction of each test.
    targets : ndarray of shape (n_tests,) or (n_tests, n_targets)
        Its true value.
    rows : ndarray of shape (n_tests,)
        The row of each test.
    estimator : estimator
        Unfitted, with each "auto" as it was resolved. Refitting it in each fold gives these
        results.
    path : {"rank-one", "moments", "refit"}
        How the folds were solved, as in `HeldOutResult`.
    recomputed : int
        The number of folds that the rank-one path solved afresh.
    groups : ndarray of shape (n_tests,) or None
        A code that each test shares with its copies, which were held out together.
    weights : ndarray of shape (n_tests,) or None
        The `sample_weight` of each test.

    See Also
    --------
    leave_one_out : Returns this for a `CrossRegressor`.
    leave_out : The same for any folds.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import CrossRegressor, leave_one_out
    >>> rng = np.random.default_rng(0)
    >>> old = rng.normal(size=(200, 5))
    >>> new = 2 * old + 1 + rng.normal(0, 0.1, (200, 5))
    >>> assay = old.sum(axis=1)
    >>> result = leave_one_out(CrossRegressor(), new, assay, reference=old)
    >>> print(f"{result.rmse:.1f}")
    0.1
    """

    predictions: Array
    targets: Array
    rows: Array
    estimator: Any
    path: str
    recomputed: int = 0
    groups: Array | None = None
    weights: Array | None = None

    @property
    def rmse(self) -> float | Array:
        return np.sqrt(np.average((self.predictions - self.targets) ** 2, 0, self.weights))

    @property
    def r2(self) -> float | Array:
        each = "raw_values" if self.targets.ndim > 1 else "uniform_average"
        return r2_score(
            self.targets, self.predictions, sample_weight=self.weights, multioutput=each
        )

    @property
    def error(self) -> float:
        return float(np.sqrt(np.mean(np.square(self.rmse))))

    def plot(self, ax: Any = None, target: int = 0) -> Any:
        """Draw the held-out predictions against the true values.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        target : int, default=0
            Which target to draw, if there are several.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastcross.plots.regression import plot_predictions

        true, predicted = (
            a.reshape(len(a), -1)[:, target] for a in (self.targets, self.predictions)
        )
        rmse, r2 = np.ravel(self.rmse)[target], np.ravel(self.r2)[target]
        return plot_predictions(true, predicted, rmse, r2, ax)

    def __repr__(self) -> str:
        return (
            f"RegressionResult({figures(self.rmse, self.r2)}, tests={len(self.rows)}, "
            f"path={self.path!r})"
        )


def figures(rmse: float | Array, r2: float | Array) -> str:
    texts = (
        np.array2string(np.asarray(values), formatter={"float": "{:.4g}".format}, threshold=8)
        for values in (rmse, r2)
    )
    return "rmse={}, r2={}".format(*texts)


def is_cross_regressor(estimator: object) -> bool:
    """Whether it is one, or a pipeline that ends in one."""
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    return isinstance(last, CrossRegressor)


@whole_spectra()
def leave_out_regression(
    estimator: Any, X: Data, y: Data, reference: Data, labelled: Labelled | None, cv: CV, groups: Data,
    weights: Array | None, n_jobs: int | None,
) -> RegressionResult:  # fmt: skip
    """From aligned inputs."""
    targets = as_targets(y)
    if is_native(estimator):
        problem = _Problem(estimator, X, y, reference, labelled, groups, weights)
        tests = problem.tests(X, cv, groups)
    else:
        tests = _by_refits(estimator, X, y, reference, labelled, cv, groups, weights, n_jobs)
    return tests.result(targets, is_flat(y), weights)


class Tests(NamedTuple):
    """Held-out predictions, (tests, targets), in the order in which they were made."""

    predictions: Array
    rows: Array
    estimator: BaseEstimator
    copies: Array | None  # a code for each given row
    path: str = "refit"
    recomputed: int = 0

    @classmethod
    def of_refits(
        cls, folds: list[Fold], outcomes: Iterable[Outcome], estimator: BaseEstimator,
        copies: Array | None,
    ) -> "Tests":  # fmt: skip
        rows = np.concatenate([fold.test for fold in folds])
        predictions = np.concatenate([outcome.predictions for outcome in outcomes])
        return cls(predictions.reshape(len(rows), -1), rows, estimator, copies)

    def result(self, targets: Array, flat: bool, weights: Array | None) -> RegressionResult:
        """In the order of the rows if each has one test, and otherwise fold by fold."""
        once = np.array_equal(np.sort(self.rows), np.arange(len(targets)))
        order, columns = np.argsort(self.rows) if once else slice(None), 0 if flat else slice(None)
        rows = self.rows[order]
        return RegressionResult(
            self.predictions[order, columns], targets[rows, columns], rows, self.estimator, self.path,
            self.recomputed, None if self.copies is None else self.copies[rows], weights_at(weights, rows),
        )  # fmt: skip


class _Problem:
    """The rows that a fit trains on, which are those given less the outliers, and its resolved rule."""

    def __init__(
        self, estimator: CrossRegressor, X: Data, y: Data, reference: Data,
        labelled: Labelled | None, groups: Data, weights: Array | None,
    ) -> None:  # fmt: skip
        fitted = clone(estimator).fit(
            X, y, reference=reference, labelled=labelled, groups=groups, sample_weight=weights
        )
        self.estimator, self.model = fitted.resolved(), fitted.model_
        given, schemas = clone(estimator).read(X, y, reference, labelled, None, weights)
        self.measured, self.outliers = (
            as_array(given.measured),
            np.union1d(fitted.outliers_, given.weightless),
        )
        self.kept = np.delete(np.arange(given.count), self.outliers)
        batch = given.without(self.outliers, fitted.labelled_outliers_)
        rows = Training.of(batch, schemas, self.model.rule.bridge.frozen)
        self.training = rows if self.model.rule.takes_sparse else rows.written_out()
        # To copies, all rows are of one class.
        extra = rows.labelled and (rows.labelled[0], np.zeros(len(rows.labelled[0]), np.int8))
        one_class = Batch(rows.measured, rows.reference, np.zeros(rows.count, np.int8), extra)
        self.relatives = Relatives.of(one_class)

    @property
    def copies(self) -> Array | None:
        """A code for each given row, which it shares with its copies; None if no row has any."""
        if self.relatives is None:
            return None
        codes = len(self.kept) + np.arange(len(self.measured))
        codes[self.kept] = self.relatives.groups
        return np.unique(codes, return_inverse=True)[1]

    def predictions(self, fold: Fold) -> Array:
        """For a fold of the given rows, by a model that is solved from its training rows."""

        def kept(rows: Array) -> Array:
            return np.searchsorted(self.kept, rows[np.isin(rows, self.kept)])

        inner = Fold(kept(fold.test), None if fold.train is None else kept(fold.train))
        inner = self.relatives.purged(inner) if self.relatives and len(inner.test) else inner
        try:
            training = self.training.in_fold(inner)
            if training.count < 2:
                raise ValueError("one pair is too few to learn from: give more, or more folds")
            model = self.model.rule.solve(training).model
        except ValueError as error:
            raise ValueError(f"in the fold that tests row {fold.test[0]}: {error}") from error
        return model.predictions(self.measured[fold.test])

    def tests(self, X: Data, cv: CV, groups: Data) -> Tests:
        count, copies = len(self.measured), self.copies
        with serial_blas():
            if is_leave_one_out(cv, groups):
                predictions, refitted = self._one_at_a_time()
                path = ("refit", 0) if refitted == len(self.kept) else ("rank-one", refitted)
                return Tests(predictions, np.arange(count), self.estimator, copies, *path)
            folds, parts = split(cv, X, np.zeros(count, np.int8), groups, copies), []
            with progress(len(folds), "Folds") as bar:
                for fold in folds:
                    parts.append(self.predictions(fold))
                    bar.update()
        rows = np.concatenate([fold.test for fold in folds])
        return Tests(np.concatenate(parts), rows, self.estimator, copies)

    def _one_at_a_time(self) -> tuple[Array, int]:
        """An outlier trains no fold, so the model of all the rows is that of its own."""
        out, kept, relatives = self.model.predictions(self.measured), self.kept, self.relatives
        alone, done = ~relatives.affected if relatives else np.ones(len(kept), bool), set[int]()

        def scorer() -> Scorer:
            whole = self.model.rule.solve(self.training).scorer()
            return whole._replace(score=lambda rows: whole.score(rows).only_where(alone[rows]))

        def store(rows: slice, scores: FoldScores) -> None:
            out[kept[rows]] = scores.best[0]

        def refit(row: int) -> None:
            if row not in done:  # its copies have the same fold
                rows = relatives.copies_of(row) if relatives else np.array([row])
                out[kept[rows]] = self.predictions(Fold(kept[rows]))
                done.update(rows.tolist())

        with progress(len(kept), "Leave-one-out") as bar:
            downdate = scored_by(scorer, store) if alone.any() else None
            return out, run_folds(len(kept), downdate, refit, bar.update)


def _by_refits(
    estimator: Any, X: Data, y: Data, reference: Data, labelled: Labelled | None, cv: CV, groups: Data,
    weights: Array | None, n_jobs: int | None,
) -> Tests:  # fmt: skip
    X, y, reference = (without_ids(computed(data)) for data in (X, y, reference))
    count = len(as_targets(y))
    check_same_length(X=sized(X, "X"), y=np.empty(count))
    one_class = np.zeros(count, np.int8)  # as all rows are, to copies
    extra = labelled and (labelled[0], np.zeros(len(as_targets(labelled[1])), np.int8))
    relatives = relatives_of(X, one_class, reference, extra)
    copies = relatives.groups if relatives else None
    folds = split(cv, X, one_class, groups, copies)
    folds = list(map(relatives.purged, folds)) if relatives else folds
    given = {"reference": reference, "labelled": labelled, "sample_weight": weights}
    arguments = {name: value for name, value in given.items() if value is not None}
    outcomes = literal_outcomes(estimator, X, y, arguments, folds, n_jobs)
    return Tests.of_refits(folds, outcomes, clone(estimator), copies)
