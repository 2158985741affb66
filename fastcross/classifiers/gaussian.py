"""The quadratic, linear and nearest-mean classifiers: Bayes' rule for three Gaussian models."""

from dataclasses import replace
from typing import Any, Self

from scipy.special import log_softmax

from fastcross.classifiers.class_models import ClassModel
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import Inputs
from fastcross.data.labels import check_declared, class_labels
from fastcross.estimator import Classifier
from fastcross.kernels.moments import Form
from fastcross.kernels.softmax import probabilities
from fastcross.linalg.sample import Sample
from fastcross.runtime.threads import blas_for


class GaussianClassifier(Classifier):
    _form: Form

    def fit(self, X: Any, y: Any) -> Self:
        """Learn each class from the rows X that have its label in y."""
        return self._learn(X, y, partial=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add a batch. Any split into batches gives the result of one `fit`."""
        return self._learn(X, y, partial=True, classes=classes)

    def _learn(self, X: Any, y: Any, partial: bool, classes: Any = None) -> Self:
        earlier = getattr(self, "_sample", None) if partial else None
        with self._fitting():
            rows = self._training_rows(X, more=bool(earlier))
            labels = class_labels(y, X=rows)
            check_declared(labels, classes)
            with Inputs(X=rows), blas_for(min(rows.shape)), self._solving(partial):
                self._solve(Sample.of([rows], labels, self._form).after(earlier))
        return self

    def _solve(self, sample: Sample, shared_units: bool = False, rank: int | None = None) -> Self:
        self._sample = sample
        self._model = replace(self._class_model(sample, shared_units), rank=rank)
        self._discriminant = self._model.discriminant()
        self.classes_, self.priors_ = self._model.labels, self._model.priors
        self.means_ = self._model.means
        self.n_features_in_ = sample.widths[0]
        return self

    def _class_model(self, sample: Sample, shared_units: bool) -> ClassModel:
        raise NotImplementedError

    def _best(self, rows: Rows) -> Array:
        return self._discriminant.best(rows)

    def _probabilities(self, rows: Rows) -> Array:
        return probabilities(self._discriminant.scores(rows))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, which stays finite where that underflows."""
        rows = self._rows(X)
        return self._apply(
            lambda slab: log_softmax(self._discriminant.scores(slab), axis=1),
            rows,
            len(self.classes_),
        )


class _RidgedClassifier(GaussianClassifier):
    def __init__(
        self, ridge: Any = "auto", priors: Any = None, *, ridge_rows: Any = "auto"
    ) -> None:
        self.ridge = ridge
        self.priors = priors
        self.ridge_rows = ridge_rows

    def _class_model(self, sample: Sample, shared_units: bool) -> ClassModel:
        model = ClassModel.fit(sample, self.ridge, self.ridge_rows, self.priors, shared_units)
        self.ridge_, self.ridge_rows_ = model.ridge, model.ridge_rows
        return model

    def _choices(self) -> dict[str, Any]:
        by_label = dict(zip(self.classes_.tolist(), self.priors_.tolist(), strict=True))
        priors = None if self.priors is None else by_label
        return {"ridge": self.ridge_, "ridge_rows": self.ridge_rows_, "priors": priors}


class QuadraticClassifier(_RidgedClassifier):
    """Gaussian classes, each with the covariance ``(scatter + ridge) / (rows - 1 + ridge_rows)``.

    Parameters
    ----------
    ridge : "auto", a number, or one per feature
        0 is the textbook method. "auto" shrinks toward the pooled within-class variances.
    priors : sequence in the order of the sorted classes, or mapping from label, optional
        The default is each class's share of the rows.
    ridge_rows : "auto" or a number
        How many rows the ridge stands for, which keeps it from inflating small classes. "auto" is
        chosen along with ``ridge="auto"``, and is otherwise 0.

    Attributes
    ----------
    classes_, means_, priors_, ridge_, ridge_rows_
    """

    _form = "full"


class LinearClassifier(_RidgedClassifier):
    """Gaussian classes that share the covariance ``(scatter + ridge) / (rows - classes + ridge_rows)``.

    With equal priors, a row goes to the nearest mean by the pooled Mahalanobis distance. The
    parameters and attributes are those of `QuadraticClassifier`.
    """

    _form = "pooled"


class NearestMeanClassifier(GaussianClassifier):
    """A row goes to the class whose mean is nearest by the Euclidean distance.

    The probabilities are those of equally likely spherical Gaussians, with the mean within-class
    variance.

    Attributes
    ----------
    classes_, means_, priors_
    """

    _form = "diagonal"

    def _class_model(self, sample: Sample, shared_units: bool) -> ClassModel:
        return ClassModel.fit_spherical(sample)
