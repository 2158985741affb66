"""The error that a fitted `CrossClassifier` will have on new measured rows."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastcross.classifiers.parameters import given_priors
from fastcross.cross.classifier import CrossClassifier
from fastcross.cross.estimator import Labelled
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import read_labelled
from fastcross.data.finite import check_finite
from fastcross.data.schema import Schema
from fastcross.estimator import thawed
from fastcross.evaluation.gaussian_forecast import GaussianClasses
from fastcross.evaluation.held_out_pairs import held_out_tests, keeps_pairs
from fastcross.evaluation.regression_forecast import RegressionForecast, regression_forecast
from fastcross.evaluation.results import wilson_interval
from fastcross.regression.regressor import CrossRegressor
from fastcross.runtime.blas import blas_for
from fastcross.runtime.checks import check_choice
from fastcross.runtime.records import Record
from fastcross.separation.bounds import ErrorBounds, error_bounds
from fastcross.separation.quasi_random import check_sampling, standard_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Record):
    """What `forecast` returns.

    Attributes
    ----------
    error : the share of new rows that will be misclassified
    standard_error : from the number of tests; under "gaussian", of the integration alone
    confusion : (classes, classes); row i holds the shares of class i that go to each class
        A class that no test has is taken to be missed as often as the others are.
    classes, priors
    noise_model_distances : (classes, classes), or None without one linear bridge and known classes
        Bhattacharyya distances, with the bridge's error covariance added to each class's.
    noise_model_bounds : (lower, upper), or None
        The thesis's heuristic, `error_bounds` of those distances. The error can lie outside them.
    method : "held-out" or "gaussian"
    tests : the number of independent tests that it is worth
    """

    error: float
    standard_error: float
    confusion: Array
    classes: Array
    priors: Array
    noise_model_distances: Array | None
    noise_model_bounds: ErrorBounds | None
    method: str = "gaussian"
    tests: float = 0.0

    def confidence_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Wilson's interval for the error. It does not allow for a wrong guess at the pairs' classes."""
        if not self.tests:
            raise ValueError(
                "a Gaussian forecast has no interval: it is as right as its assumptions"
            )
        return wilson_interval(self.error, self.tests, level)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the confusion matrix, and return the axes."""
        from fastcross.plots.evaluation import plot_confusion

        return plot_confusion(self.confusion, self.classes, f"Forecast error {self.error:.1%}", ax)

    def __repr__(self) -> str:
        parts = [
            f"error={self.error:.1%}",
            f"classes={len(self.classes)}",
            f"method={self.method!r}",
        ]
        if self.tests:
            parts.insert(1, "95% interval {:.1%} to {:.1%}".format(*self.confidence_interval()))
        if self.noise_model_bounds:
            parts.append("noise-model heuristic {:.1%} to {:.1%}".format(*self.noise_model_bounds))
        return f"Forecast({', '.join(parts)})"


def forecast(
    fitted_cross_classifier: CrossClassifier | CrossRegressor, *, labelled: Labelled | None = None,
    labelled_measured: Labelled | None = None, priors: Data = None, method: str = "auto",
    samples: int | None = None, seed: int = 0,
) -> Forecast | RegressionForecast:  # fmt: skip
    """The error and confusion matrix on new measured rows, with no labelled measured row.

    Parameters
    ----------
    fitted_cross_classifier : `CrossClassifier` or `CrossRegressor`
        A regressor gets its RMSE and R², and takes no other argument.
    labelled : (reference rows, labels), optional
        Learn what the classes are from these rows, and not from the model's own.
    labelled_measured : (measured rows, labels), optional
        Test on these rows. Any that are among the pairs are held out.
    priors : sequence in the order of ``classes_``, or mapping from label, optional
        How common the classes will be. The default is the classifier's ``priors`` if it was given
        any, else each class's share of the tests, or under "gaussian" of the labelled rows.
    method : "auto", "held-out" or "gaussian"
        "held-out" classifies each pair by a model without it, and compares that with its label, or
        with what both views say of its class. "gaussian" integrates over Gaussian classes, from the
        moments alone. "auto" is "held-out" if the model keeps pairs, as any with an "auto" does.
    samples, seed : for "gaussian"
        The rows drawn of each class, rounded up to a power of two; about 65,536 in all.
    """
    fitted = fitted_cross_classifier
    if isinstance(fitted, CrossRegressor):
        return regression_forecast(
            fitted, labelled=labelled, labelled_measured=labelled_measured, priors=priors
        )
    if not isinstance(fitted, CrossClassifier):
        raise ValueError(
            f"forecast needs a fitted CrossClassifier or CrossRegressor, not {type(fitted).__name__}"
        )
    check_is_fitted(fitted)
    check_sampling(1 if samples is None else samples, seed)
    if check_choice(method, "method", ("auto", "held-out", "gaussian")) == "auto":
        method = "held-out" if keeps_pairs(fitted) else "gaussian"
    model, classes = fitted.model_, np.sort(fitted.classes_)
    of_its_pairs = method == "held-out" and labelled is None and labelled_measured is None
    if fitted.weighted_ and not (of_its_pairs and fitted.rule_ == "ensemble"):
        raise ValueError(
            "after a fit with sample_weight, only the ensemble has a forecast, and only from its own "
            "pairs: use leave_one_out"
        )
    known = seen = None
    if labelled is not None:
        known = _read(labelled, "labelled", model.sample.schemas[1], classes)
    if labelled_measured is not None:
        seen = _read(labelled_measured, "labelled_measured", fitted.schema_, classes)
    if priors is None:
        priors = getattr(thawed(fitted.classifier)[0], "priors", None)
    with blas_for(fitted.n_features_in_):
        gaussian = GaussianClasses.of(model, known, seen)
        distances = gaussian.noise_model_distances() if gaussian else None
        confusions = (
            gaussian.confusions(samples, seed) if gaussian and method == "gaussian" else None
        )
    if method == "gaussian":
        if gaussian is None or confusions is None:
            raise ValueError(
                "a Gaussian forecast needs a rule with an LMMSE or a CCA, and the moments of the classes: "
                "for a classifier that keeps no moments, pass labelled=(reference rows, labels)"
            )
        shares = _shares(priors, gaussian.counts, classes)
        errors = (1 - confusions.diagonal(0, 1, 2)) @ shares
        confusion, spread, tests = confusions.mean(axis=0), standard_error(errors), 0.0
        error = float(errors.mean())
    elif keeps_pairs(fitted):
        predictions, targets, groups = held_out_tests(fitted, known, seen)
        shares = _shares(priors, targets.sum(axis=0), classes)
        confusion, tests = _tallied(predictions, targets, groups, shares)
        error = float(np.clip(1 - confusion.diagonal() @ shares, 0, 1))
        spread = float(np.sqrt(error * (1 - error) / tests))
    else:
        raise ValueError(
            "this model keeps no pairs to hold out: use method='gaussian', or leave_one_out"
        )
    bounds = None if distances is None else error_bounds(distances, shares)
    return Forecast(error, spread, confusion, classes, shares, distances, bounds, method, tests)


def _read(given: Data, name: str, schema: Schema, classes: Array) -> tuple[Rows, Array]:
    rows, labels = read_labelled(given, name, partial(schema.read, source="the fitted view"))
    if strays := set(np.unique(labels).tolist()) ^ set(classes.tolist()):
        raise ValueError(
            f"{name} must have the classifier's classes, but only one of them has "
            f"{sorted(strays, key=str)[:5]}"
        )
    check_finite(rows, name)
    return rows, np.asarray(labels)


def _shares(priors: Data, counts: Array, classes: Array) -> Array:
    return counts / counts.sum() if priors is None else given_priors(priors, classes.tolist())


def _tallied(
    predictions: Array, targets: Array, groups: Array, shares: Array
) -> tuple[Array, float]:
    """The confusion matrix, and Kish's (Σw)² / Σw² over the weights w that ``shares`` give the groups."""
    classes, totals = targets.shape[1], targets.sum(axis=0)
    counts, tested = np.zeros((classes, classes)), totals > 0
    np.add.at(counts, predictions, targets)
    accuracy = counts.trace() / totals.sum()
    confusion = np.where(
        np.eye(classes, dtype=bool), accuracy, (1 - accuracy) / max(classes - 1, 1)
    )
    confusion[tested] = counts.T[tested] / totals[tested, None]
    weights = np.bincount(groups, targets[:, tested] @ (shares[tested] / totals[tested]))
    return confusion, float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 1.0
