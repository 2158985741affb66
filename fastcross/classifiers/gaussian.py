"""The quadratic, linear and nearest-mean classifiers: Bayes' rule for three Gaussian models."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcross.classifiers.base import SampleClassifier
from fastcross.classifiers.choice import Options, Unit
from fastcross.classifiers.class_models import ClassModel, GaussianModel
from fastcross.classifiers.parameters import ClassSolver
from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Batch, read_groups
from fastcross.data.finite import Inputs
from fastcross.data.labels import check_declared
from fastcross.data.pairing import aligned
from fastcross.data.schema import Schema
from fastcross.data.tables import by_column
from fastcross.data.weights import (
    read_weights,
)
from fastcross.estimator import ScreenedEstimator, from_model
from fastcross.gaps import GapsParameter, taking_gaps
from fastcross.kernels.moments import Form
from fastcross.linalg.sample import Sample
from fastcross.linalg.screening import Outliers
from fastcross.runtime.blas import blas_for

Auto = Literal["auto"]
ByClass = ArrayLike | Mapping[Any, float]


class GaussianClassifier(SampleClassifier, ScreenedEstimator):
    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__partial_fit: ClassVar = __metadata_request__fit

    form: ClassVar[Form]
    model_: GaussianModel
    means_, priors_ = from_model("means"), from_model("priors")
    covariances_ = from_model("covariances")

    def fit(self, X: Data, y: Data, *, groups: Data = None, sample_weight: Data = None) -> Self:
        """Learn each class from the rows X that have its label in y.

        "auto" holds out together the rows that share a name in ``groups``, and copies, which it
        finds by itself. A row counts ``sample_weight`` times.
        """
        return self._learn(X, y, groups, sample_weight, partial=False)

    def partial_fit(
        self,
        X: Data,
        y: Data,
        classes: Data = None,
        *,
        groups: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Add a batch. Any split into batches gives the result of one `fit`."""
        return self._learn(X, y, groups, sample_weight, partial=True, classes=classes)

    @taking_gaps
    def _learn(
        self,
        X: Data,
        y: Data,
        groups: Data,
        sample_weight: Data,
        partial: bool,
        classes: Data = None,
    ) -> Self:
        earlier = self._earlier_sample() if partial else None
        X, y, groups, sample_weight = aligned(X=X, y=y, groups=groups, sample_weight=sample_weight)
        with self._fitting():
            rows = self._training_rows(X, more=bool(earlier))
            labels = self._labels(y, X=rows)
            check_declared(labels, classes)
            batch = Batch(
                rows,
                rows,
                labels,
                groups=read_groups(groups, X=rows),
                weights=read_weights(sample_weight, X=rows),
            )
            with Inputs(X=rows), blas_for(min(rows.shape)), self._solving(partial):
                batches, sample, screening = self._admitted(batch, rows.shape[1:], earlier)
                for part in batches:
                    sample = Sample.of(
                        [part.measured], part.labels, self.form, weights=part.weights
                    ).after(sample)
                assert sample
                self.sample_ = replace(sample, subset=screening.classes()) if screening else sample
                self.model_ = self.for_columns(self.schema_).solve(self.sample_)
        return self

    def solve(
        self, sample: Sample, shared_units: bool = False, rank: int | None = None
    ) -> GaussianModel:
        options = Options(units=("shared",) if shared_units else ("own", "shared"), rank=rank)
        return GaussianModel.of(self._class_model(sample, options), sample)

    def solve_for_channel(
        self, sample: Sample, shared_units: bool, strength: float
    ) -> GaussianModel:
        """`solve`, for classes that a linear map will carry to another view, and `Options.strength`.

        They are Gaussian, as only those keep their shape under added noise. And each feature has its own
        unit: a shared ridge would swamp small features, on which the map may rely as on any other.
        """
        units: tuple[Unit, ...] = ("shared",) if shared_units else ("own",)
        options = Options(units=units, gaussian=True, strength=strength)
        return GaussianModel.of(self._class_model(sample, options), sample)

    def _class_model(self, sample: Sample, options: Options) -> ClassModel:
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
        self, ridge: ArrayLike = "auto", priors: ByClass | None = None, *,
        ridge_rows: float | Auto = "auto", outliers: Outliers = "auto", gaps: GapsParameter = "auto",
    ) -> None:  # fmt: skip
        self.ridge = ridge
        self.priors = priors
        self.ridge_rows = ridge_rows
        self.outliers = outliers
        self.gaps = gaps

    def _by_column(self, *schemas: Schema) -> dict[str, object]:
        return {"ridge": by_column(self.ridge, schemas[0].names, "ridge")}

    def _by_label(self, values: Array) -> dict[object, float]:
        return dict(zip(self.classes_.tolist(), values.tolist(), strict=True))

    def _choices(self) -> dict[str, object]:
        priors = (
            None if self.priors is None and not self.automatic else self._by_label(self.priors_)
        )
        return {"ridge": self.ridge_, "ridge_rows": self.ridge_rows_, "priors": priors}


class QuadraticClassifier(_RidgedClassifier):
    """Classes that each have a covariance: ``(scatter + ridge) / (rows - 1 + ridge_rows)`` if not pooled.

    With ``ridge="auto"``, every "auto" is chosen by its loss on held-out rows. With a ridge that is
    set, each "auto" is the textbook's: no rows for the ridge, no pooling, no scales, and Gaussians.

    Parameters
    ----------
    ridge : "auto", a number, or one per feature
        Added to the diagonal of the scatter. 0 is the textbook method.
    priors : "uniform", a sequence in the order of the sorted classes, or mapping from label, optional
        The default is each class's share of the rows, or of their weight.
        With ``ridge="auto"``, `resolved` fixes them.
    ridge_rows : "auto" or a number
        How many rows the ridge stands for, which keeps it from inflating the covariances.
    pooling : "auto", None or a number
        How many rows the pooled covariance stands for in each class's. The ridge then acts as in
        `LinearClassifier`, which is what ``inf`` gives.
    scales : "auto", None, or a number for each class, given as ``priors`` are
        They multiply the ridge and the pooled covariance, for classes of different spread.
    degrees_of_freedom : "auto" or a number from 1
        Those of Student-t classes, whose scale matrices are ``covariances_``. ``inf`` is Gaussian.
    outliers : "auto", or a list of rows
        Training rows to leave out. "auto" finds gross ones if the ridge is "auto"; () keeps all.
    gaps : "auto", "always", or that of `resolved`
        How missing cells are filled. "auto" learns that once it meets one. "always" learns it in any
        fit, for a model that is to be saved and given its first gaps later.

    Attributes
    ----------
    classes_, means_, covariances_, priors_, ridge_, ridge_rows_, pooling_, scales_, degrees_of_freedom_
    outliers_ : the indices of the rows that were left out
    """

    form = "full"
    pooling_, scales_ = from_model("pooling"), from_model("scales")
    degrees_of_freedom_ = from_model("degrees_of_freedom")

    def __init__(
        self, ridge: ArrayLike = "auto", priors: ByClass | None = None, *,
        ridge_rows: float | Auto = "auto", pooling: float | Auto | None = "auto",
        scales: ByClass | None = "auto", degrees_of_freedom: float | Auto = "auto",
        outliers: Outliers = "auto", gaps: GapsParameter = "auto",
    ) -> None:  # fmt: skip
        super().__init__(ridge, priors, ridge_rows=ridge_rows, outliers=outliers, gaps=gaps)
        self.pooling = pooling
        self.scales = scales
        self.degrees_of_freedom = degrees_of_freedom

    def _class_model(self, sample: Sample, options: Options) -> ClassModel:
        shape = self.pooling, self.scales, np.inf if options.gaussian else self.degrees_of_freedom
        return ClassSolver(
            sample, self.ridge, self.ridge_rows, self.priors, *shape, options
        ).model()

    def _choices(self) -> dict[str, object]:
        return super()._choices() | {
            "pooling": self.pooling_,
            "scales": None if self.scales_ is None else self._by_label(self.scales_),
            "degrees_of_freedom": self.degrees_of_freedom_,
        }


class LinearClassifier(_RidgedClassifier):
    """Gaussian classes that share the covariance ``(scatter + ridge) / (rows - classes + ridge_rows)``.

    With equal priors, a row goes to the nearest mean by the pooled Mahalanobis distance.

    Parameters
    ----------
    ridge, priors, ridge_rows, outliers, gaps : as for `QuadraticClassifier`

    Attributes
    ----------
    classes_, means_, covariances_, priors_, ridge_, ridge_rows_, outliers_
    """

    form = "pooled"

    def _class_model(self, sample: Sample, options: Options) -> ClassModel:
        shape = np.inf, None, np.inf
        return ClassSolver(
            sample, self.ridge, self.ridge_rows, self.priors, *shape, options
        ).model()


class NearestMeanClassifier(GaussianClassifier):
    """A row goes to the class whose mean is nearest by the Euclidean distance.

    The probabilities are those of equally likely spherical Gaussians, with the mean within-class
    variance.

    Attributes
    ----------
    classes_, means_, covariances_, priors_
    """

    form = "diagonal"

    def __init__(self, *, gaps: GapsParameter = "auto") -> None:
        self.gaps = gaps

    def _class_model(self, sample: Sample, options: Options) -> ClassModel:
        return ClassModel.fit_spherical(sample)
