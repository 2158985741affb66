"""The thesis's seven curves of held-out error against the number of features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from fastcross.bridges.linear import CCA
from fastcross.bridges.part import BridgePart
from fastcross.bridges.regression import Canonical
from fastcross.classifiers.fold_scores import FoldScores
from fastcross.classifiers.gaussian import NearestMeanClassifier, QuadraticClassifier
from fastcross.classifiers.model import ClassifierModel
from fastcross.classifiers.part import model_of
from fastcross.cross.bridged import BridgedModel
from fastcross.cross.classifier import CrossClassifier
from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Fold, take
from fastcross.data.pairing import aligned
from fastcross.estimator import Estimator, ScreenedEstimator, thawed
from fastcross.evaluation.curve_folds import curve_scorer
from fastcross.evaluation.curve_spaces import CURVES, Spaces, varying_columns
from fastcross.evaluation.driver import run_folds, scored_by
from fastcross.evaluation.folds import CV, is_leave_one_out, split
from fastcross.evaluation.problem import Problem
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.checks import check_count
from fastcross.runtime.progress import progress
from fastcross.runtime.records import Record

_DEFAULT_FEATURES = 32


@dataclass(frozen=True, eq=False, repr=False)
class ErrorCurves(Record):
    """Held-out error against the number of features, for seven ways to classify.

    Attributes
    ----------
    n_features : ndarray of shape (n_points,)
        The numbers of features: 1, 2, and so on.
    errors : dict of str to ndarray of shape (n_points,)
        Each curve's error at those numbers, under the names that `error_curves` lists.
    path : {"rank-one", "refit"}
        Whether the folds were downdated or refitted.

    See Also
    --------
    error_curves : Returns this.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastcross import error_curves
    >>> X, y = load_iris(return_X_y=True)
    >>> curves = error_curves(X[:, 2:], y, reference=X[:, :2])
    >>> curves.n_features, list(curves.errors)
    (array([1, 2]), ['x', 'y', 'u', 'v', 'lmmse_x', 'cca_u', 'cca_x'])
    """

    n_features: Array
    errors: dict[str, Array]
    path: str

    def plot(self, ax: Any = None) -> Any:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastcross.plots.evaluation import plot_curves

        return plot_curves(self.n_features, self.errors, ax)

    def __repr__(self) -> str:
        ends = ", ".join(f"{name} {errors[-1]:.3f}" for name, errors in self.errors.items())
        return f"ErrorCurves(at {self.n_features[-1]} features: {ends})"


def error_curves(
    measured: Data, y: Data, *, reference: Data, classifier: BaseEstimator | None = None, cv: CV = "loo",
    bridge: BaseEstimator | None = None, n_features: int | None = None, groups: Data = None,
) -> ErrorCurves:  # fmt: skip
    """Measure the held-out error on the first 1, 2, ... features, for seven ways to classify.

    With x the reference view, y the measured one, and u and v their canonical variates, the curves
    are:

    - "x", "y", "u" and "v": trained and tested in that space.
    - "lmmse_x": trained on x, and tested on its `LMMSE` estimate.
    - "cca_u": trained on u, and tested on its estimate from v.
    - "cca_x": trained on x, and tested on that many components of that estimate, mapped back.

    The features of x and y are their principal components where the bridge has `pca`, and otherwise
    their columns, less the constant ones. Pairs that the bridge finds to be outliers are neither
    trained on nor tested.

    Parameters
    ----------
    measured : array-like of shape (n_samples, n_measured_features)
        The measured view of the pairs.
    y : array-like of shape (n_samples,)
        Their labels.
    reference : array-like of shape (n_samples, n_reference_features)
        Their reference view.
    classifier : classifier, default=None
        Not a frozen one. None is `QuadraticClassifier`. An "auto" ridge is resolved once in each of
        x, y, u and v, at the most features.
    cv : int, "loo", splitter or iterable of (train, test) indices, default="loo"
        The folds, as in `leave_out`.
    bridge : CCA, default=None
        None is ``CCA()``. It is refitted in each fold, unless it is frozen. The LMMSE curve takes
        its `ridge` and `pca`.
    n_features : int, default=None
        Where the curves end. None is the bridge's `n_components` if that is set, and otherwise all
        its components, up to 32.
    groups : array-like of shape (n_samples,), default=None
        A name for each pair, as in `leave_out`.

    Returns
    -------
    ErrorCurves
        The seven curves.

    See Also
    --------
    LeaveOneOutSearch : Choose the number of components.

    References
    ----------
    B. Şen, *Cross Classification: Theoretical Framework and Applications*, PhD thesis, Hacettepe
    University, 2016, sections 6.3 and 6.4.

    Examples
    --------
    The petals of iris tell more of its species than the sepals do:

    >>> from sklearn.datasets import load_iris
    >>> from fastcross import error_curves
    >>> X, y = load_iris(return_X_y=True)
    >>> errors = error_curves(X[:, 2:], y, reference=X[:, :2]).errors
    >>> errors["y"] < errors["x"]
    array([ True,  True])
    """
    bridge = CCA() if bridge is None else bridge
    classifier = QuadraticClassifier() if classifier is None else classifier
    part = BridgePart.of(bridge)
    if not part.is_a(CCA):
        raise ValueError(f"bridge must be a CCA, which gives the LMMSE curve too, not {bridge!r}")
    if thawed(classifier)[1] or reference is None:
        raise ValueError(
            "error_curves needs the reference view, and a classifier that is not frozen"
        )
    measured, y, reference, groups = aligned(
        measured=measured, y=y, reference=reference, groups=groups
    )
    problem = Problem.of(
        CrossClassifier(bridge, NearestMeanClassifier()), measured, y, reference, groups=groups
    )
    batch, labels, solution = problem.batch, np.asarray(problem.batch.labels), _cca(problem.model)
    most = len(solution.correlations)
    if n_features is None:
        n_features = most if part.estimator.n_components else min(most, _DEFAULT_FEATURES)
    size = check_count(n_features, "n_features", most, "the bridge's components")
    columns = varying_columns(solution.reference, size), varying_columns(solution.measured, size)
    spaces = Spaces(solution, size, columns)
    if isinstance(classifier, ScreenedEstimator):  # every space has the rows that the bridge has
        classifier = clone(classifier)
        classifier.outliers = ()
    trained = {
        space: clone(classifier).fit(rows, labels)
        for space, rows in spaces.training(batch.measured, batch.reference).items()
    }
    templates = {s: c.resolved() if isinstance(c, Estimator) else c for s, c in trained.items()}
    given = split(cv, measured, np.asarray(problem.given.labels), groups, problem.groups)
    folds, wrong = [fold for fold in map(problem.in_batch, given) if len(fold.test)], []

    def store(rows: slice, scores: FoldScores) -> None:
        missed = (scores.best != batch.codes(rows, problem.model.classes)) & scores.stable
        wrong.append(missed.sum(axis=1).reshape(len(CURVES), size))

    def refit(fold: int) -> None:
        wrong.append(_wrong_in_fold(problem, folds[fold], spaces, templates))

    models, downdate = {space: model_of(fitted) for space, fitted in trained.items()}, None
    if is_leave_one_out(cv, groups):
        downdate = scored_by(
            lambda: problem.alone(curve_scorer(batch, spaces, models, part.frozen)), store
        )
    with progress(len(folds), "Curves") as bar, serial_blas():
        run_folds(len(folds), downdate, refit, bar.update)
    errors = np.sum(wrong, axis=0) / sum(len(fold.test) for fold in folds)
    path = "rank-one" if downdate else "refit"
    return ErrorCurves(np.arange(1, size + 1), dict(zip(CURVES, errors, strict=True)), path)


def _cca(model: ClassifierModel) -> Canonical:
    assert isinstance(model, BridgedModel) and isinstance(model.bridge, Canonical)
    return model.bridge


def _wrong_in_fold(problem: Problem, fold: Fold, whole: Spaces, templates: dict[str, Any]) -> Array:
    """The fold's errors, (curves, numbers of features), with a classifier fitted for each."""
    batch, labels = problem.batch, np.asarray(problem.batch.labels)
    train, test = problem.purged(fold).training_rows(batch.count), fold.test
    spaces = Spaces(_cca(problem.model_of(fold)), whole.size, whole.columns)
    training = spaces.training(take(batch.measured, train), take(batch.reference, train))
    points = spaces.points(take(batch.measured, test), take(batch.reference, test))
    wrong = np.empty((len(CURVES), whole.size))
    for end in range(whole.size):
        models = {
            s: _fit_first(templates[s], rows[:, : end + 1], labels[train])
            for s, rows in training.items()
        }
        for index, (curve, space) in enumerate(CURVES.items()):
            tested = points[curve] if points[curve].ndim == 2 else points[curve][: end + 1][-1]
            predictions = models[space].predict(tested[:, : end + 1])
            wrong[index, end] = (predictions != labels[test]).sum()
    return wrong


def _fit_first(template: Any, rows: Array, labels: Array) -> Any:
    model = clone(template)
    if isinstance(template, Estimator) and np.ndim(getattr(template, "ridge", 0)):
        model.ridge = model.ridge[: rows.shape[1]]
    return model.fit(rows, labels)
