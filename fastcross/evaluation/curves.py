"""The thesis's seven curves of held-out error against the number of features."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from fastcross.bridges.linear import CCA
from fastcross.classifiers.gaussian import NearestMeanClassifier, QuadraticClassifier
from fastcross.cross.classifier import CrossClassifier
from fastcross.data.arrays import Array
from fastcross.estimator import Estimator, thawed
from fastcross.evaluation.curve_folds import curve_scorer
from fastcross.evaluation.curve_spaces import CURVES, Spaces, varying_columns
from fastcross.evaluation.engine import run_rank_one
from fastcross.evaluation.folds import Fold, is_leave_one_out, single_folds, split
from fastcross.evaluation.problem import Problem
from fastcross.evaluation.rank_one import NoShortcutError
from fastcross.evaluation.rank_one.held import Held
from fastcross.evaluation.refits import Refitter, take
from fastcross.runtime.checks import check_count
from fastcross.runtime.progress import progress
from fastcross.runtime.threads import serial_blas

_DEFAULT_FEATURES = 32


@dataclass(frozen=True, eq=False, repr=False)
class ErrorCurves:
    """What `error_curves` returns.

    Attributes
    ----------
    n_features : 1, 2, ...
    errors : a dict from each curve's name to its error at each number of features
    path : "rank-one" or "refit"
    """

    n_features: Array
    errors: dict[str, Array]
    path: str

    def plot(self, ax: Any = None) -> Any:
        """Draw the curves, and return the axes."""
        from fastcross.plots.evaluation import plot_curves

        return plot_curves(self.n_features, self.errors, ax)

    def __repr__(self) -> str:
        ends = ", ".join(f"{name} {errors[-1]:.3f}" for name, errors in self.errors.items())
        return f"ErrorCurves(at {self.n_features[-1]} features: {ends})"


def error_curves(
    measured: Any, y: Any, *, reference: Any, classifier: Any = None, cv: Any = "loo",
    bridge: Any = None, n_features: int | None = None, groups: Any = None,
) -> ErrorCurves:  # fmt: skip
    """Held-out error on the first 1, 2, ... features, for seven ways to classify.

    ========== ==================================================================
    "x", "y"   trained and tested in the reference view, or in the measured one
    "u", "v"   the same in their canonical variates
    "lmmse_x"  trained on x, tested on the LMMSE estimate
    "cca_u"    trained on u, tested on ρv
    "cca_x"    trained on x, tested on that many components of ρv, mapped back
    ========== ==================================================================

    The features of x and y are their principal components where the bridge has ``pca``, and
    otherwise their columns, less the constant ones.

    Parameters
    ----------
    classifier : the default is `QuadraticClassifier`
        An "auto" ridge is resolved once in each of x, y, u and v, at the most features.
    bridge : a `CCA`, by default ``CCA()``
        It is refitted in each fold, unless it is frozen. LMMSE takes its ``ridge`` and ``pca``.
    n_features : where the curves end; by default at the bridge's components, or at 32
    cv, groups : as for `leave_out`
    """
    bridge = CCA() if bridge is None else bridge
    classifier = QuadraticClassifier() if classifier is None else classifier
    if not isinstance(thawed(bridge)[0], CCA):
        raise ValueError(f"bridge must be a CCA, which gives the LMMSE curve too, not {bridge!r}")
    if thawed(classifier)[1] or reference is None:
        raise ValueError(
            "error_curves needs the reference view, and a classifier that is not frozen"
        )
    problem = Problem.of(CrossClassifier(bridge, NearestMeanClassifier()), measured, y, reference)
    most = problem.fitted.bridge_.n_components_
    if n_features is None:
        n_features = most if thawed(bridge)[0].n_components else min(most, _DEFAULT_FEATURES)
    size = check_count(n_features, "n_features", most, "the bridge's components")
    solution = problem.fitted.bridge_._solution
    columns = varying_columns(solution.reference, size), varying_columns(solution.measured, size)
    spaces = Spaces(solution, size, columns)
    trained = {
        space: clone(classifier).fit(rows, problem.labels)
        for space, rows in spaces.training(problem.measured, problem.reference).items()
    }
    templates = {s: c.resolved() if isinstance(c, Estimator) else c for s, c in trained.items()}
    refitter = Refitter(problem, problem.fitted.resolved())
    folds, path = split(cv, measured, problem.labels, groups), "refit"
    tests, wrong = sum(len(fold.test) for fold in folds), [np.zeros((len(CURVES), size))]

    def consume(rows: slice, held: Held) -> None:
        missed = (held.best != problem.codes(rows)) & held.stable
        wrong.append(missed.sum(axis=1).reshape(len(CURVES), size))

    with progress(len(folds), "Curves") as bar, serial_blas():
        if is_leave_one_out(cv, groups):
            with suppress(NoShortcutError):
                scorer = curve_scorer(problem, spaces, trained)
                left = run_rank_one(scorer, problem.count, consume, bar)
                folds, path = list(single_folds(left)), "rank-one"
        for fold in folds:
            wrong[0] += _wrong_in_fold(refitter, fold, spaces, templates)
            bar.update()
    errors = dict(zip(CURVES, np.sum(wrong, axis=0) / tests, strict=True))
    return ErrorCurves(np.arange(1, size + 1), errors, path)


def _wrong_in_fold(
    refitter: Refitter, fold: Fold, whole: Spaces, templates: dict[str, Any]
) -> Array:
    """The fold's errors, (curves, numbers of features), with a classifier fitted for each."""
    problem = refitter.problem
    train, test = fold.training_rows(problem.count), fold.test
    spaces = Spaces(refitter.fit(fold).bridge_._solution, whole.size, whole.columns)
    training = spaces.training(take(problem.measured, train), take(problem.reference, train))
    points = spaces.points(take(problem.measured, test), take(problem.reference, test))
    wrong = np.empty((len(CURVES), whole.size))
    for end in range(whole.size):
        models = {
            s: _fit_first(templates[s], rows[:, : end + 1], problem.labels[train])
            for s, rows in training.items()
        }
        for place, (curve, space) in enumerate(CURVES.items()):
            tested = points[curve] if points[curve].ndim == 2 else points[curve][: end + 1][-1]
            predictions = models[space].predict(tested[:, : end + 1])
            wrong[place, end] = (predictions != problem.labels[test]).sum()
    return wrong


def _fit_first(template: Any, rows: Array, labels: Array) -> Any:
    model = clone(template)
    if isinstance(template, Estimator) and np.ndim(getattr(template, "ridge", 0)):
        model.ridge = model.ridge[: rows.shape[1]]
    return model.fit(rows, labels)
