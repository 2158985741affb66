"""The estimator around a classifier's model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from fastcross.classifiers.model import ClassifierModel
from fastcross.data.arrays import Array, Data, Rows
from fastcross.estimator import AccuracyMixin, from_model
from fastcross.gaps import FillingEstimator
from fastcross.kernels.moments import Form
from fastcross.linalg.filling import Gaps
from fastcross.linalg.sample import Sample


class Classifier(AccuracyMixin, FillingEstimator):
    """A classifier that checks its input, and leaves the rest to ``model_``."""

    model_: ClassifierModel
    classes_ = from_model("classes")

    def _answer(self, method: str, X: Data) -> Array:
        rows = self._rows(X)
        function: Callable[[Rows], Array] = getattr(self.model_, method)
        tempered = (
            partial(_tempered, self.model_, method) if hasattr(self, "predict_proba") else None
        )
        return self._apply(function, rows, self.model_.working_width, tempered=tempered)

    def _with_priors(self, gaps: Gaps) -> Gaps:
        return _with_priors(self.model_, gaps) if hasattr(self, "predict_proba") else gaps

    def predict(self, X: Data) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the features seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        return self._answer("predictions", X)

    def predict_proba(self, X: Data) -> Array:
        """Return the probability of each class for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the features seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`. Each row sums to 1.
        """
        return self._answer("probabilities", X)


def _with_priors(model: ClassifierModel, gaps: Gaps) -> Gaps:
    """``gaps`` with the priors that a row of gaps is to get.

    They are the model's own, or else its mean probabilities over the filler's components.
    """
    priors = getattr(getattr(model, "classifier", model), "priors", None)
    if priors is None:
        weights, centres = gaps.measured.components
        priors = weights @ model.probabilities(centres) + 0.01 / len(model.classes)
    return replace(gaps, classes=model.classes, priors=priors)


def _tempered(model: ClassifierModel, method: str, gaps: Gaps, rows: Array, told: Array) -> Array:
    """The model's answers for filled rows, moved toward the priors where a row had many gaps.

    ``told`` is the share of the usual information that each row's cells gave, from 0 to 1.
    """
    answers, gappy = np.array(getattr(model, method)(rows)), told < 1
    if method == "familiarity":  # -ln(1 + d²): filled cells add nothing to d², so it is scaled up
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(told > 0, -np.log1p(np.expm1(-answers) / told), -np.inf)
    gaps = _with_priors(model, gaps) if gaps.priors is None else gaps
    logs = gaps.tempered(model.log_probabilities(rows[gappy]), told[gappy], model.classes)
    if method == "predictions":
        answers[gappy] = model.classes[logs.argmax(axis=1)]
    elif answers.ndim == 1:
        answers[gappy] = logs[:, 1] - logs[:, 0]
    else:
        answers[gappy] = np.exp(logs) if method == "probabilities" else logs
    return answers


class SampleClassifier(Classifier):
    """A classifier whose model is a function of a `Sample`, so that a fold need not call ``fit``."""

    form: ClassVar[Form | None]  # the moments that it needs; None if it needs the rows

    def solve(
        self, sample: Sample, shared_units: bool = False, rank: int | None = None
    ) -> ClassifierModel:
        """The model of a sample of labelled rows. The estimator stays as it is.

        The caller may know that the features have ``shared_units``, or that all rows, the tested
        ones too, lie in a subspace of this ``rank``.
        """
        raise NotImplementedError
