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
from fastcross.data.finite import Inputs, check_finite
from fastcross.data.schema import Schema
from fastcross.estimator import thawed
from fastcross.evaluation.gaussian_forecast import GaussianClasses
from fastcross.evaluation.held_out_pairs import held_out_tests, keeps_pairs
from fastcross.evaluation.regression_forecast import RegressionForecast, regression_forecast
from fastcross.evaluation.results import wilson_interval
from fastcross.linalg.filling import Filler, Gaps
from fastcross.regression.regressor import CrossRegressor
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.checks import check_choice
from fastcross.runtime.records import Record
from fastcross.separation.bounds import ErrorBounds, error_bounds
from fastcross.separation.quasi_random import check_sampling, standard_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Record):
    """The error to expect of a fitted `CrossClassifier` on new measured rows.

    Attributes
    ----------
    error : float
        The share of new rows that will be misclassified.
    standard_error : float
        From the number of tests; under "gaussian", that of the integration alone.
    confusion : ndarray of shape (n_classes, n_classes)
        Row i holds the shares of class i that go to each class. A class that no test has is taken
        to be missed as often as the others are.
    classes : ndarray of shape (n_classes,)
        The labels, sorted.
    priors : ndarray of shape (n_classes,)
        How common each class was taken to be.
    method : {"held-out", "gaussian"}
        How the forecast was made.
    tests : float
        The number of independent tests that it is worth, or 0 under "gaussian".
    noise_model_distances : ndarray of shape (n_classes, n_classes) or None
        Bhattacharyya distances between the classes, with the bridge's error covariance added to
        each one's. None without one linear bridge and known classes.
    noise_model_bounds : ErrorBounds or None
        The `error_bounds` of those distances. They are a heuristic, and the error can lie outside
        them.

    See Also
    --------
    forecast : Returns this.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import LMMSE, CrossClassifier, forecast
    >>> X, y = load_wine(return_X_y=True)
    >>> measured, reference = X[:, :6], X[:, 6:]
    >>> expected = forecast(CrossClassifier(LMMSE()).fit(measured, y, reference=reference))
    >>> low, high = expected.confidence_interval()
    >>> expected.method, low < expected.error < high
    ('held-out', True)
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
        """Return Wilson's interval for the error.

        It does not allow for a wrong guess at the classes of unlabelled pairs. A "gaussian"
        forecast has none.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        low : float
            The lower end.
        high : float
            The upper end.
        """
        if not self.tests:
            raise ValueError(
                "a Gaussian forecast has no interval: it is as right as its assumptions"
            )
        return wilson_interval(self.error, self.tests, level)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the confusion matrix.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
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
    """Forecast a fitted cross estimator's error on new measured rows, with no labelled ones.

    Parameters
    ----------
    fitted_cross_classifier : CrossClassifier or CrossRegressor
        A fitted model. One from `load` may lack the pairs that this needs. A regressor takes no other
        argument.
    labelled : tuple of (rows, labels), default=None
        Reference rows from which to learn what the classes are, in place of the model's own.
    labelled_measured : tuple of (rows, labels), default=None
        Measured rows to test on. Any that are among the pairs are held out.
    priors : "uniform", array-like of shape (n_classes,) or mapping, default=None
        How common the classes will be. None is the classifier's `priors` if it was given any, and
        otherwise each class's share of the tests, or under "gaussian" of the labelled rows.
    method : {"auto", "held-out", "gaussian"}, default="auto"
        "held-out" classifies each pair by a model without it, and compares that with its label, or
        with what both views say of its class. "gaussian" integrates over Gaussian classes, from the
        moments alone. "auto" is "held-out" if the model keeps pairs, as any with an "auto" does.
    samples : int, default=None
        For "gaussian": the rows drawn of each class, rounded up to a power of two. None draws about
        65,536 in all.
    seed : int, default=0
        Seeds those rows.

    Returns
    -------
    Forecast or RegressionForecast
        The error and the confusion matrix, or for a regressor the RMSE and R².

    See Also
    --------
    leave_one_out : The error on labelled pairs.

    References
    ----------
    B. Şen, *Cross Classification: Theoretical Framework and Applications*, PhD thesis, Hacettepe
    University, 2016, for the noise model.

    Examples
    --------
    No measured row has a label here, and the forecast is near the error on new ones:

    >>> from sklearn.datasets import load_wine
    >>> from fastcross import CrossClassifier, forecast
    >>> X, y = load_wine(return_X_y=True)
    >>> measured, reference = X[:, :6], X[:, 6:]
    >>> model = CrossClassifier().fit(
    ...     measured[1::2], reference=reference[1::2], labelled=(reference[::2], y[::2])
    ... )
    >>> abs(forecast(model).error - (1 - model.score(measured[::2], y[::2]))) < 0.1
    True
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
    gaps = fitted.resolved().gaps if labelled is not None or labelled_measured is not None else None
    fillers = (gaps.measured, gaps.reference) if isinstance(gaps, Gaps) else (None, None)
    if labelled is not None:
        known = _read(labelled, "labelled", model.sample.schemas[1], classes, fillers[1])
    if labelled_measured is not None:
        seen = _read(labelled_measured, "labelled_measured", fitted.schema_, classes, fillers[0])
    if priors is None:
        priors = getattr(thawed(fitted.classifier)[0], "priors", None)
    with serial_blas():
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


def _read(
    given: Data, name: str, schema: Schema, classes: Array, filler: Filler | None
) -> tuple[Rows, Array]:
    rows, labels = read_labelled(given, name, partial(schema.read, source="the fitted view"))
    if strays := set(np.unique(labels).tolist()) ^ set(classes.tolist()):
        raise ValueError(
            f"{name} must have the classifier's classes, but only one of them has "
            f"{sorted(strays, key=str)[:5]}"
        )
    with Inputs(**{name: rows}):
        rows = filler.filled(rows) if filler else rows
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
