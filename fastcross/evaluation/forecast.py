"""The error that a fitted `CrossClassifier` will have if its classes are Gaussian."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastcross.bridges.regression import Regression
from fastcross.classifiers.parameters import class_priors
from fastcross.cross.bridged import BridgedModel
from fastcross.cross.classifier import CrossClassifier, Labelled
from fastcross.data.arrays import Array, Data
from fastcross.data.batch import read_labelled
from fastcross.data.finite import Inputs
from fastcross.data.schema import Schema
from fastcross.evaluation.known_classes import KnownClasses, known_classes
from fastcross.evaluation.new_rows import NewRows, Variables, expected_classes
from fastcross.evaluation.regression_forecast import RegressionForecast, regression_forecast
from fastcross.kernels.projection import Chain, Projection
from fastcross.linalg.moments import Moments
from fastcross.linalg.sample import Sample
from fastcross.regression.regressor import CrossRegressor
from fastcross.runtime.blas import blas_for
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut
from fastcross.separation.bounds import ErrorBounds, error_bounds
from fastcross.separation.noise_model import noisy_distances
from fastcross.separation.quasi_random import (
    REPLICATES,
    check_sampling,
    standard_error,
    standard_normal,
    uniform_replicates,
)

_SAMPLES = 2**16  # of all classes together, by default
_SLAB_ITEMS = 2**21
_LEAST_SAMPLES = 256  # of each class


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Record):
    """What `forecast` returns.

    Attributes
    ----------
    error : the share of new rows that will be misclassified
    standard_error : of the integration alone; it says nothing of how well the model fits
    confusion : (classes, classes); row i holds the shares of class i that go to each class
    classes, priors
    noise_model_distances : (classes, classes)
        Bhattacharyya distances, with the bridge's error covariance added to each class's.
    noise_model_bounds : lower, upper
        The thesis's heuristic, `error_bounds` of those distances. The error can lie outside them.
    """

    error: float
    standard_error: float
    confusion: Array
    classes: Array
    priors: Array
    noise_model_distances: Array
    noise_model_bounds: ErrorBounds

    def plot(self, ax: Any = None) -> Any:
        """Draw the confusion matrix, and return the axes."""
        from fastcross.plots.evaluation import plot_confusion

        return plot_confusion(self.confusion, self.classes, f"Forecast error {self.error:.1%}", ax)

    def __repr__(self) -> str:
        lower, upper = self.noise_model_bounds
        return (
            f"Forecast(error={self.error:.1%}, classes={len(self.classes)}, "
            f"noise-model heuristic {lower:.1%} to {upper:.1%})"
        )


def forecast(
    fitted_cross_classifier: CrossClassifier | CrossRegressor,
    *,
    labelled: Labelled | None = None,
    labelled_measured: Labelled | None = None,
    priors: Data = None,
    samples: int | None = None,
    seed: int = 0,
) -> Forecast | RegressionForecast:
    """The error and confusion matrix on new measured rows, from the fit's moments alone.

    Each class is taken to be Gaussian. Unless the pairs were labelled, it is also taken to act on
    the measured view only through the reference row. The model's own rule then classifies
    quasi-random rows of each class.

    Parameters
    ----------
    fitted_cross_classifier : `CrossClassifier` or `CrossRegressor`
        A regressor gets its RMSE and R², and takes no other argument.
    labelled : (reference rows, labels), optional
        Take the classes from these rows. A classifier of another library keeps no moments, and
        needs this.
    labelled_measured : (measured rows, labels), optional
        Take the classes from these rows, for when the measured view shows something of the class
        that the reference view does not.
    priors : sequence in the order of ``classes_``, or mapping from label, optional
        How common the classes will be. The default is the classifier's ``priors`` if it was given
        any, else each class's share of the labelled rows.
    samples : the rows drawn of each class, rounded up to a power of two; about 65,536 in all
    seed : int
    """
    fitted = fitted_cross_classifier
    if isinstance(fitted, CrossRegressor):
        return regression_forecast(
            fitted, labelled=labelled, labelled_measured=labelled_measured, priors=priors
        )
    if not isinstance(fitted, CrossClassifier):
        raise ValueError(f"forecast needs a fitted CrossClassifier, not {type(fitted).__name__}")
    check_is_fitted(fitted)
    model = fitted.model_
    if not (isinstance(model, BridgedModel) and isinstance(bridge := model.bridge, Regression)):
        raise ValueError("forecast needs an LMMSE or a CCA as the bridge")
    if samples is None:
        samples = max(_SAMPLES >> (len(model.classes) - 1).bit_length(), _LEAST_SAMPLES)
    check_sampling(samples, seed)
    with blas_for(max(bridge.cross.shape)):
        new_rows = NewRows(model.channel or bridge)
        canonical, seen, schemas = new_rows.canonical, None, model.sample.schemas
        if labelled is None:
            known = known_classes(model, bridge, canonical.reference_weights)
        else:
            sample = _sample(labelled, "labelled", schemas[1], model.classes)
            known = KnownClasses.of_reference(sample, bridge)
        if labelled_measured is not None:
            sample = _sample(labelled_measured, "labelled_measured", schemas[0], model.classes)
            to_s = canonical.to_estimated_u()
            seen = KnownClasses.of(
                sample, bridge, to_s, canonical.reference_weights, estimated=True
            )
        known = known or seen
        if known is None:
            raise ValueError(
                f"{type(fitted.classifier_).__name__} keeps no moments of its classes: "
                "pass labelled=(reference rows, labels)"
            )
        shares = _shares(fitted.classifier_, seen or known, priors)
        if seen:
            no_noise = np.zeros_like(seen.covariances[0])
            means, covariances = expected_classes(
                seen.counts, seen.means, seen.covariances, no_noise
            )
        else:
            variables = Variables.of(bridge, known.weights, known.estimated)
            means, covariances = new_rows.carry(
                variables,
                known.counts,
                known.means,
                known.covariances,
                _labelled_pairs(model, bridge),
            )
        confusions = _confusions(model, new_rows.as_measured(), means, covariances, samples, seed)
        distances = _noise_model(known, bridge)
    errors = (1 - confusions.diagonal(0, 1, 2)) @ shares
    return Forecast(
        float(errors.mean()),
        standard_error(errors),
        confusions.mean(axis=0),
        known.labels,
        shares,
        distances,
        error_bounds(distances, shares),
    )


def _sample(given: Data, name: str, schema: Schema, classes: Array) -> Sample:
    rows, labels = read_labelled(given, name, partial(schema.read, source="the fitted view"))
    strays = set(np.unique(labels).tolist()) ^ set(classes.tolist())
    if strays:
        raise ValueError(
            f"{name} must have the classifier's classes, but only one of them has "
            f"{sorted(strays, key=str)[:5]}"
        )
    with Inputs(**{name: rows}):
        return Sample.of([rows], labels)


def _labelled_pairs(model: BridgedModel, bridge: Regression) -> Moments | None:
    """The class means of the pairs, if every pair has a label and every class has some pairs."""
    means, classes = model.sample.pair_means, len(model.classes)
    if means is None or means.count != bridge.measured.count:
        return None
    return means if len(means.counts) == classes and means.count >= 2 * classes else None


def _shares(classifier: object, known: KnownClasses, priors: Data) -> Array:
    if priors is None and getattr(classifier, "priors", None) is not None:
        priors = getattr(classifier, "priors_", None)
    return class_priors(priors, Moments(known.counts, known.means, known.covariances, known.labels))


def _noise_model(known: KnownClasses, bridge: Regression) -> Array:
    noise = known.weights.T @ bridge.error_scatter() @ known.weights / (bridge.reference.count - 1)
    # In this model an estimate is the row plus the noise, so classes of estimates have it already.
    return noisy_distances(known.means, known.covariances, noise * (not known.estimated))


def _confusions(
    model: BridgedModel,
    to_measured: Projection,
    means: Array,
    covariances: Array,
    samples: int,
    seed: int,
) -> Array:
    """One confusion matrix for each replicate of the points, for Gaussian classes in s."""
    classes, width = means.shape
    points = standard_normal(uniform_replicates(samples, width, seed))
    each = len(points) // REPLICATES
    replicates = np.repeat(np.arange(REPLICATES) * classes, each)
    # The symmetric root does not hang on the signs or the order of eigenvectors.
    values, vectors = np.linalg.eigh(covariances)
    roots = vectors * np.sqrt(values.clip(0))[:, None] @ vectors.mT
    # The maps are merged, so that wide measured rows are never formed.
    assert isinstance(model.front, Chain)
    first, *others = model.front.steps
    front, labels = (to_measured.then(first), *others), np.sort(model.classes)
    slabs = cut(len(points), max(_SLAB_ITEMS // model.working_width, 256))
    confusions = np.empty((REPLICATES, classes, classes))
    for c, (mean, root) in enumerate(zip(means, cycle(roots))):  # one root may serve all
        rule = replace(model, front=Chain(Projection(np.zeros(width), root, mean), *front))
        predictions = np.concatenate([rule.predictions(points[slab]) for slab in slabs])
        counts = np.bincount(
            replicates + np.searchsorted(labels, predictions), minlength=REPLICATES * classes
        )
        confusions[:, c] = counts.reshape(REPLICATES, classes) / each
    return confusions
