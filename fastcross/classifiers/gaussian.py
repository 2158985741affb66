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
from fastcross.data.batch import Batch
from fastcross.data.finite import Inputs
from fastcross.data.labels import check_declared
from fastcross.data.pairing import aligned
from fastcross.data.schema import Schema
from fastcross.data.tables import by_column
from fastcross.estimator import ScreenedEstimator, from_model
from fastcross.gaps import GapsParameter, taking_gaps
from fastcross.kernels.moments import Form
from fastcross.linalg.sample import Sample
from fastcross.linalg.screening import Outliers
from fastcross.runtime.blas import serial_blas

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
        """Learn the mean and the covariance of each class.

        A very large sparse matrix may be kept without a copy, so do not change it in place while
        the model is in use.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        groups : array-like of shape (n_samples,), default=None
            A name for each row, such as its subject. Rows that share one are held out together when
            an "auto" is chosen. Copies of a row are found without it.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
            The fitted estimator.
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
        """Add a batch of rows. Any split into batches gives the result of one `fit`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            If given, a label that is not among them is refused. A later batch may otherwise bring a
            new class.
        groups : array-like of shape (n_samples,), default=None
            A name for each row, such as its subject. Rows that share one are held out together when
            an "auto" is chosen. Copies of a row are found without it.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
            The fitted estimator.
        """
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
            batch = Batch.of_one_view(rows, labels, groups, sample_weight)
            with Inputs(X=rows), serial_blas(), self._solving(partial):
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
        """Return the log probabilities, which stay finite where `predict_proba` underflows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the features seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log probabilities, in the order of `classes_`.
        """
        return self._answer("log_probabilities", X)

    def decision_function(self, X: Data) -> Array:
        """Score each class for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the features seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            The log probabilities; with two classes, the log odds of the second.
        """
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
    """Quadratic discriminant analysis: each class has its own mean and covariance.

    By default every "auto" is chosen by the loss on held-out rows, anywhere between this model and
    the linear one, so the features need no scaling and may outnumber the rows. Give a `ridge` to
    get the textbook method, in which a class's covariance is
    ``(scatter + ridge) / (n_rows - 1 + ridge_rows)``.

    Parameters
    ----------
    ridge : "auto", float or array-like of shape (n_features,), default="auto"
        Added to the diagonal of the scatter matrix. 0 is the textbook method.
    priors : "uniform", array-like of shape (n_classes,) or mapping, default=None
        The classes' prior probabilities, in the order of the sorted labels or by label. None takes
        each class's share of the rows, or of their weight.
    ridge_rows : "auto" or float, default="auto"
        The number of rows that the ridge stands for. It is added to the divisor of the scatter, so
        that the ridge does not inflate the covariance. With a given `ridge`, "auto" is 0.
    pooling : "auto", float or None, default="auto"
        The number of rows that the pooled covariance stands for in each class's. ``inf`` gives
        `LinearClassifier`. With a given `ridge`, "auto" is None: no pooling.
    scales : "auto", array-like of shape (n_classes,), mapping or None, default="auto"
        For classes of different spread: a factor for each, on the ridge and on the pooled
        covariance. With a given `ridge`, "auto" is None: all are 1.
    degrees_of_freedom : "auto" or float, default="auto"
        Makes the classes Student-t, with `covariances_` as their scale matrices. At least 1. With a
        given `ridge`, "auto" is ``inf``: Gaussian classes.
    outliers : "auto" or list of rows, default="auto"
        The training rows to leave out, given by their values. "auto" finds gross outliers if
        `ridge` is "auto", and ``()`` keeps every row.
    gaps : {"auto", "always"}, default="auto"
        When to learn to fill missing cells. "auto" waits until it meets one. Use "always" for a
        model that is fitted on complete rows, saved with `save`, and given gaps later. `resolved`
        puts the fitted filler here.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    means_ : ndarray of shape (n_classes, n_features)
        The mean of each class.
    covariances_ : ndarray of shape (n_classes, n_features, n_features)
        The covariance of each class, as it is used in scoring. It is formed when asked for.
    priors_ : ndarray of shape (n_classes,)
        The prior probability of each class.
    ridge_ : float or ndarray of shape (n_features,)
        The ridge in use.
    ridge_rows_ : float
        The number of rows that it stands for.
    pooling_ : float or None
        The pooling in use.
    scales_ : ndarray of shape (n_classes,) or None
        The scales in use.
    degrees_of_freedom_ : float
        The degrees of freedom in use.
    outliers_ : ndarray of shape (n_outliers,)
        The indices of the training rows that were left out.
    weighted_ : bool
        Whether the fit had `sample_weight`.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    LinearClassifier : One covariance for all the classes.
    leave_one_out : The held-out error, for about the cost of one fit.

    References
    ----------
    J. H. Friedman, "Regularized discriminant analysis", Journal of the American Statistical
    Association 84(405), 1989, for the pooling.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import QuadraticClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = QuadraticClassifier().fit(X[::2], y[::2])
    >>> model.predict(X[[1, 61, 171]])
    array([0, 1, 2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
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
    """Linear discriminant analysis: Gaussian classes that share one covariance.

    The covariance is ``(scatter + ridge) / (n_samples - n_classes + ridge_rows)``, for the scatter
    within the classes. With equal priors, a row goes to the nearest mean by the Mahalanobis
    distance. Each "auto" is chosen by the loss on held-out rows, so the features need no scaling
    and may outnumber the rows.

    Parameters
    ----------
    ridge : "auto", float or array-like of shape (n_features,), default="auto"
        Added to the diagonal of the scatter matrix. 0 is the textbook method.
    priors : "uniform", array-like of shape (n_classes,) or mapping, default=None
        The classes' prior probabilities, in the order of the sorted labels or by label. None takes
        each class's share of the rows, or of their weight.
    ridge_rows : "auto" or float, default="auto"
        The number of rows that the ridge stands for. It is added to the divisor of the scatter, so
        that the ridge does not inflate the covariance. With a given `ridge`, "auto" is 0.
    outliers : "auto" or list of rows, default="auto"
        The training rows to leave out, given by their values. "auto" finds gross outliers if
        `ridge` is "auto", and ``()`` keeps every row.
    gaps : {"auto", "always"}, default="auto"
        When to learn to fill missing cells. "auto" waits until it meets one. Use "always" for a
        model that is fitted on complete rows, saved with `save`, and given gaps later. `resolved`
        puts the fitted filler here.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    means_ : ndarray of shape (n_classes, n_features)
        The mean of each class.
    covariances_ : ndarray of shape (n_classes, n_features, n_features)
        The covariance of each class, as it is used in scoring. It is formed when asked for.
    priors_ : ndarray of shape (n_classes,)
        The prior probability of each class.
    ridge_ : float or ndarray of shape (n_features,)
        The ridge in use.
    ridge_rows_ : float
        The number of rows that it stands for.
    outliers_ : ndarray of shape (n_outliers,)
        The indices of the training rows that were left out.
    weighted_ : bool
        Whether the fit had `sample_weight`.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    QuadraticClassifier : A covariance for each class.
    NearestMeanClassifier : The nearest mean by the Euclidean distance.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import LinearClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LinearClassifier(ridge=0).fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.98
    """

    form = "pooled"

    def _class_model(self, sample: Sample, options: Options) -> ClassModel:
        shape = np.inf, None, np.inf
        return ClassSolver(
            sample, self.ridge, self.ridge_rows, self.priors, *shape, options
        ).model()


class NearestMeanClassifier(GaussianClassifier):
    """Give each row to the class whose mean is nearest by the Euclidean distance.

    The probabilities are those of equally likely spherical Gaussians, with the mean variance within
    the classes. The features should share a unit.

    Parameters
    ----------
    gaps : {"auto", "always"}, default="auto"
        When to learn to fill missing cells. "auto" waits until it meets one. Use "always" for a
        model that is fitted on complete rows, saved with `save`, and given gaps later. `resolved`
        puts the fitted filler here.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    means_ : ndarray of shape (n_classes, n_features)
        The mean of each class.
    covariances_ : ndarray of shape (n_classes, n_features, n_features)
        The covariance of each class, as it is used in scoring. It is formed when asked for.
    priors_ : ndarray of shape (n_classes,)
        The prior probability of each class.
    outliers_ : ndarray of shape (0,)
        Always empty: this classifier keeps every row.
    weighted_ : bool
        Whether the fit had `sample_weight`.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    LinearClassifier : The nearest mean by the Mahalanobis distance.

    Examples
    --------
    >>> from fastcross import NearestMeanClassifier
    >>> model = NearestMeanClassifier().fit([[0], [2], [8], [10]], ["low", "low", "high", "high"])
    >>> model.predict([[4], [6]]).tolist()
    ['low', 'high']
    """

    form = "diagonal"

    def __init__(self, *, gaps: GapsParameter = "auto") -> None:
        self.gaps = gaps

    def _class_model(self, sample: Sample, options: Options) -> ClassModel:
        return ClassModel.fit_spherical(sample)
