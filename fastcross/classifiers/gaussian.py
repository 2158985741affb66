"""The quadratic, linear and nearest-mean classifiers: Bayes' rule for three Gaussian models."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

from numpy.typing import ArrayLike

from fastcross.classifiers.base import SampleClassifier
from fastcross.classifiers.class_models import ClassModel, GaussianModel
from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Batch, read_groups
from fastcross.data.finite import Inputs
from fastcross.data.labels import check_declared, class_labels
from fastcross.data.pairing import aligned
from fastcross.data.schema import Schema
from fastcross.data.tables import by_column
from fastcross.estimator import ScreenedEstimator, from_model
from fastcross.kernels.moments import Form
from fastcross.linalg.sample import Sample
from fastcross.linalg.screening import Outliers
from fastcross.runtime.blas import blas_for


class GaussianClassifier(SampleClassifier, ScreenedEstimator):
    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__partial_fit: ClassVar = __metadata_request__fit

    form: ClassVar[Form]
    model_: GaussianModel
    means_, priors_ = from_model("means"), from_model("priors")
    covariances_ = from_model("covariances")

    def fit(self, X: Data, y: Data, *, groups: Data = None) -> Self:
        """Learn each class from the rows X that have its label in y.

        "auto" holds out together the rows that share a name in ``groups``, and copies, which it
        finds by itself.
        """
        return self._learn(X, y, groups, partial=False)

    def partial_fit(self, X: Data, y: Data, classes: Data = None, *, groups: Data = None) -> Self:
        """Add a batch. Any split into batches gives the result of one `fit`."""
        return self._learn(X, y, groups, partial=True, classes=classes)

    def _learn(self, X: Data, y: Data, groups: Data, partial: bool, classes: Data = None) -> Self:
        earlier = self._earlier_sample() if partial else None
        X, y, groups = aligned(X=X, y=y, groups=groups)
        with self._fitting():
            rows = self._training_rows(X, more=bool(earlier))
            labels = class_labels(y, X=rows)
            check_declared(labels, classes)
            batch = Batch(rows, rows, labels, groups=read_groups(groups, X=rows))
            with Inputs(X=rows), blas_for(min(rows.shape)), self._solving(partial):
                batches, sample, screening = self._admitted(batch, rows.shape[1:], earlier)
                for part in batches:
                    sample = Sample.of([part.measured], part.labels, self.form).after(sample)
                assert sample
                self.sample_ = replace(sample, subset=screening.classes()) if screening else sample
                self.model_ = self.for_columns(self.schema_).solve(self.sample_)
        return self

    def solve(
        self, sample: Sample, shared_units: bool = False, rank: int | None = None
    ) -> GaussianModel:
        return GaussianModel.of(replace(self._class_model(sample, shared_units), rank=rank), sample)

    def _class_model(self, sample: Sample, shared_units: bool) -> ClassModel:
        raise NotImplementedError

    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`, which stays finite where that underflows."""
        return self._answer("log_probabilities", X)

    def decision_function(self, X: Data) -> Array:
        """`predict_log_proba`; with two classes, the log odds of the second, (rows,)."""
        return self._answer("decisions", X)


class _RidgedClassifier(GaussianClassifier):
    ridge_, ridge_rows_ = from_model("ridge"), from_model("ridge_rows")

    def __init__(
        self, ridge: ArrayLike = "auto", priors: ArrayLike | Mapping[Any, float] | None = None, *,
        ridge_rows: float | Literal["auto"] = "auto", outliers: Outliers = "auto",
    ) -> None:  # fmt: skip
        self.ridge = ridge
        self.priors = priors
        self.ridge_rows = ridge_rows
        self.outliers = outliers

    def _by_column(self, *schemas: Schema) -> dict[str, object]:
        return {"ridge": by_column(self.ridge, schemas[0].names, "ridge")}

    def _class_model(self, sample: Sample, shared_units: bool) -> ClassModel:
        return ClassModel.fit(sample, self.ridge, self.ridge_rows, self.priors, shared_units)

    def _choices(self) -> dict[str, object]:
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
    outliers : "auto", or a list of rows
        Training rows to leave out. "auto" finds gross ones if the ridge is "auto"; () keeps all.

    Attributes
    ----------
    classes_, means_, covariances_, priors_, ridge_, ridge_rows_
    outliers_ : the indices of the rows that were left out
    """

    form = "full"


class LinearClassifier(_RidgedClassifier):
    """Gaussian classes that share the covariance ``(scatter + ridge) / (rows - classes + ridge_rows)``.

    With equal priors, a row goes to the nearest mean by the pooled Mahalanobis distance. The
    parameters and attributes are those of `QuadraticClassifier`.
    """

    form = "pooled"


class NearestMeanClassifier(GaussianClassifier):
    """A row goes to the class whose mean is nearest by the Euclidean distance.

    The probabilities are those of equally likely spherical Gaussians, with the mean within-class
    variance.

    Attributes
    ----------
    classes_, means_, covariances_, priors_
    """

    form = "diagonal"

    def _class_model(self, sample: Sample, shared_units: bool) -> ClassModel:
        return ClassModel.fit_spherical(sample)
