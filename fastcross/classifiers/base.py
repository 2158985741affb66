"""The estimator around a classifier's model."""

from collections.abc import Callable
from typing import ClassVar

from fastcross.classifiers.model import ClassifierModel
from fastcross.data.arrays import Array, Data, Rows
from fastcross.estimator import AccuracyMixin, Estimator, from_model
from fastcross.kernels.moments import Form
from fastcross.linalg.sample import Sample


class Classifier(AccuracyMixin, Estimator):
    """A classifier that checks its input, and leaves the rest to ``model_``."""

    model_: ClassifierModel
    classes_ = from_model("classes")

    def _answer(self, method: str, X: Data) -> Array:
        rows = self._rows(X)
        function: Callable[[Rows], Array] = getattr(self.model_, method)
        return self._apply(function, rows, self.model_.working_width)

    def predict(self, X: Data) -> Array:
        """The most probable class of each row."""
        return self._answer("predictions", X)

    def predict_proba(self, X: Data) -> Array:
        """The probability of each class, (rows, classes), in the order of ``classes_``."""
        return self._answer("probabilities", X)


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
