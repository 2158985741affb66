"""Kernel ridge regression of class indicators, with a Gaussian kernel and an intercept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from fastcross.classifiers.base import SampleClassifier
from fastcross.classifiers.blend.examples import Examples, Source, Stream
from fastcross.classifiers.blend.judge import Judge, best_ridge
from fastcross.classifiers.blend.members import RidgeMember
from fastcross.classifiers.blend.one_view import kernel_scales
from fastcross.classifiers.blend.pooling import log_softmax, tempered_loss
from fastcross.classifiers.blend.spectrum import Clip, LinearFeatures, Spectrum
from fastcross.classifiers.fold_scores import FoldScores
from fastcross.classifiers.model import ClassifierModel
from fastcross.classifiers.parameters import given_priors
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch, without_rows
from fastcross.data.finite import Inputs, check_finite
from fastcross.data.incomplete import Lacks
from fastcross.data.labels import distinct_labels
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_rows
from fastcross.data.schema import Schema
from fastcross.data.sparse import as_array
from fastcross.data.tables import by_column, column_names
from fastcross.data.weights import (
    weights_at,
)
from fastcross.estimator import ScreenedEstimator, from_model
from fastcross.gaps import Familiars, GapsParameter, taking_gaps
from fastcross.kernels.projection import Map
from fastcross.kernels.softmax import probabilities
from fastcross.linalg.filling import Familiar
from fastcross.linalg.sample import Sample
from fastcross.linalg.screening import Outliers
from fastcross.linalg.subset import Subset
from fastcross.linalg.tolerances import LEAST_KEPT
from fastcross.runtime.blas import serial_blas

_LANDMARKS = 2048  # their eigendecomposition takes about a second
_HOTTEST = 1e3  # a temperature at which the classes are as good as equally likely


@dataclass(frozen=True, eq=False)
class KernelRidgeModel(ClassifierModel):
    """``scores`` gives (priors + regression - its mean) / temperature."""

    saved = ("classes", "scores", "gamma", "ridge", "temperature", "priors", "landmarks")

    classes: Array
    scores: Map
    gamma: float | Array
    ridge: float
    temperature: float
    priors: Array
    landmarks: Array | None
    member: RidgeMember

    def probabilities(self, rows: Rows) -> Array:
        return probabilities(self.scores(rows))

    def log_probabilities(self, rows: Rows) -> Array:
        return log_softmax(self.scores(rows))

    def best(self, rows: Rows) -> Array:
        return self.scores(rows).argmax(axis=1)

    def downdate(self, batch: Batch) -> Callable[..., FoldScores]:
        """Without a row, the regression at a point falls by h·e: their hat value, and its held-out error."""
        member, mass = self.member, self.member.spectrum.mass

        def downdate(
            rows: slice, points: Array, training: Callable[[slice], Rows] | None
        ) -> FoldScores:
            assert batch.labels is not None
            lost = Examples.of(
                [training(rows) if training else points],
                batch.labels[rows],
                self.classes,
                None,
                weights_at(batch.weights, rows),
            )
            tested = Examples.of([points], None, self.classes) if training else lost
            errors, free = member.errors(lost, lost.targets)
            z, lost_z = map(member.spectrum.coordinates, (tested, lost))
            hats = lost.weighted(1 / mass + np.vecdot(z * member.inverse, lost_z)[:, None])
            totals = member.totals - lost.weighted(lost.targets)
            means = totals / member.mass_without(lost)
            priors = self.priors * (present := totals > member.least_mass)
            priors /= priors.sum(axis=1, keepdims=True)
            outputs = member.predictions(tested) - hats * errors - means + priors
            scores = np.where(present, outputs / self.temperature, -np.inf)
            return FoldScores.of(scores, free > LEAST_KEPT)

        return downdate


class KernelRidgeClassifier(SampleClassifier, ScreenedEstimator):
    """Classify by ridge regression of the class indicators, under a Gaussian kernel.

    The kernel of two rows a and b is ``exp(-sum(gamma * (a - b) ** 2))``. It learns from labels or
    from class probabilities, and its leave-one-out is exact. Each "auto" is chosen on held-out
    rows.

    Parameters
    ----------
    gamma : "auto", float or array-like of shape (n_features,), default="auto"
        The kernel's inverse squared width. "auto" also decides whether the features share a unit.
    ridge : "auto" or float, default="auto"
        Added to the diagonal of the kernel matrix. The intercept is not penalised.
    temperature : "auto" or float, default="auto"
        The probabilities are the softmax of the regression divided by this. It changes no
        prediction.
    priors : "uniform", array-like of shape (n_classes,) or mapping, default=None
        The classes' prior probabilities, in the order of the sorted labels or by label. None takes
        each class's share of the rows, or of their weight.
    landmarks : "auto", None or array-like of shape (n_landmarks, n_features), default="auto"
        The rows on which the kernels are centred, which the model keeps. None takes every training
        row. "auto" takes at most 2,048, beyond which time and memory grow in proportion to the
        rows.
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
    gamma_ : float or ndarray of shape (n_features,)
        The inverse squared width in use.
    ridge_ : float
        The ridge in use.
    temperature_ : float
        The temperature in use.
    priors_ : ndarray of shape (n_classes,)
        The priors, which are the regression's intercept.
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
    QuadraticClassifier : A smaller model, for classes that are roughly Gaussian.

    References
    ----------
    C. K. I. Williams and M. Seeger, "Using the Nyström method to speed up kernel machines",
    Advances in Neural Information Processing Systems, 2001, for the landmarks.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from fastcross import KernelRidgeClassifier
    >>> X, y = make_circles(100, noise=0.1, factor=0.3, random_state=0)
    >>> model = KernelRidgeClassifier().fit(X, y)
    >>> model.predict([[0, 0], [1, 0]])
    array([1, 0])
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    form = None
    model_: KernelRidgeModel
    gamma_, ridge_ = from_model("gamma"), from_model("ridge")
    temperature_, priors_ = from_model("temperature"), from_model("priors")

    def __init__(
        self, gamma: ArrayLike = "auto", ridge: float | Literal["auto"] = "auto", *,
        temperature: float | Literal["auto"] = "auto",
        priors: ArrayLike | Mapping[Any, float] | None = None, landmarks: Data = "auto",
        outliers: Outliers = "auto", gaps: GapsParameter = "auto",
    ) -> None:  # fmt: skip
        self.gamma = gamma
        self.ridge = ridge
        self.temperature = temperature
        self.priors = priors
        self.landmarks = landmarks
        self.outliers = outliers
        self.gaps = gaps

    @taking_gaps
    def fit(self, X: Data, y: Data, *, groups: Data = None, sample_weight: Data = None) -> Self:
        """Learn from labels, or from soft labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            Their labels, or each row's probability of each class. The classes are then the names of
            the columns, or else 0, 1, and so on.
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
        X, y, groups, sample_weight = aligned(X=X, y=y, groups=groups, sample_weight=sample_weight)
        with self._fitting():
            rows = self._training_rows(X)
            classes, soft = _soft_labels(y, rows)
            labels = self._labels(y, X=rows) if soft is None else None
            batch = Batch.of_one_view(rows, labels, groups, sample_weight)
            with Inputs(X=rows), serial_blas():
                (kept,), _, screening = self._admitted(batch, rows.shape[1:], None)
                dropped = np.union1d(self.outliers_, batch.weightless)
                views, subset = [kept.measured], screening and screening.classes()
                if kept.count + len(dropped) < batch.count:
                    lacks = Lacks.of(batch)
                    unused = lacks.measured | (lacks.label & (soft is None))
                    dropped = np.union1d(dropped, np.flatnonzero(unused))
                if soft is not None:  # they stand in a second view, whose teacher repeats them
                    views.append(without_rows(soft, dropped))
                if not subset:
                    named = None if batch.groups is None else without_rows(batch.groups, dropped)
                    subset = Subset.of(views, kept.labels, named).weighted(kept.weights)
                self._familiar = Familiar(subset.views[:1]), None
                self.model_ = self.for_columns(self.schema_).of_rows(
                    views, kept.labels, subset, classes, kept.weights
                )
        return self

    def _kept_rows(self) -> Familiars:
        return self._familiar

    def solve(
        self, sample: Sample, shared_units: bool = False, rank: int | None = None
    ) -> KernelRidgeModel:
        views, labels = list(sample.views), sample.labels
        return self.of_rows(
            views,
            labels,
            sample.subset or Subset.of(views, labels).weighted(sample.weights),
            None,
            sample.weights,
        )

    def of_rows(
        self,
        views: Sequence[Rows],
        labels: Rows | None,
        subset: Subset,
        classes: Array | None = None,
        weights: Array | None = None,
    ) -> KernelRidgeModel:
        """The model of checked rows with ``labels``, or else with soft labels as a second view."""
        if classes is None:
            assert labels is not None
            classes = distinct_labels(labels)
        width, zeros = views[0].shape[1], np.zeros(len(classes))
        gamma = _number(self.gamma, "gamma", (width,))
        ridge, temperature = _number(self.ridge, "ridge"), _number(self.temperature, "temperature")
        if temperature == 0:
            raise ValueError("temperature must be above 0")
        if (
            any(value is None for value in (gamma, ridge, temperature))
            and labels is not None
            and (copies := subset.repeated())
        ):
            chosen = self.of_rows(copies.views, copies.labels, copies)
            gamma, ridge, temperature = chosen.gamma, chosen.ridge, chosen.temperature
        stream, first = Stream([(views, labels, weights)], classes, np.asarray), subset.views[0]
        sources: list[Source] = [stream]
        judge = None
        if gamma is None or ridge is None or temperature is None:
            judge = Judge.of_subsets(stream, [subset], classes, None, np.asarray, every_row=True)
            gamma, sources = _best_gamma(judge) if gamma is None else gamma, judge.sources
        origin = first[0] + (first - first[0].astype(np.float64)).mean(axis=0)
        features = LinearFeatures(0, origin, np.sqrt(gamma) * np.ones(width), Clip())
        landmarks = self._landmarks(first, stream.count)
        spectra = [Spectrum.radial(sources[0], features, landmarks)]
        spectra += [Spectrum.radial(fold, features, None) for fold in sources[1:]]
        sums = list(map(Spectrum.class_sums, spectra, sources))
        totals = sums[0][0]
        priors = (
            totals / spectra[0].mass
            if self.priors is None
            else given_priors(self.priors, classes.tolist())
        )

        def members(ridge: float) -> list[RidgeMember]:
            return [
                RidgeMember(spectrum, *s, ridge) for spectrum, s in zip(spectra, sums, strict=True)
            ]

        def loss_and_sharpness(ridge: float) -> tuple[float, float]:
            assert judge
            return tempered_loss(judge.scores(members(ridge)) + priors, judge.targets, zeros)

        if ridge is None:
            assert judge
            ridge = best_ridge(
                lambda ridge: loss_and_sharpness(ridge)[0], spectra[-1].mean_value, judge.margin
            )[0]
        if temperature is None:
            temperature = 1 / max(loss_and_sharpness(ridge)[1], 1 / _HOTTEST)
        member = members(ridge)[0]
        scores = member.spectrum.map(member.coefficients / temperature, priors / temperature)
        return KernelRidgeModel(
            classes, scores, gamma, ridge, temperature, priors, landmarks, member
        )

    def _landmarks(self, rows: Array, count: int) -> Array | None:
        if isinstance(self.landmarks, str) and self.landmarks == "auto":
            return None if count <= _LANDMARKS else rows[:_LANDMARKS].astype(np.float64)
        if self.landmarks is None:
            return None
        landmarks = as_array(as_rows(self.landmarks, "landmarks"), np.float64).copy()
        check_finite(landmarks, "landmarks")
        if landmarks.shape[1] != rows.shape[1]:
            raise ValueError(
                f"landmarks has {landmarks.shape[1]} features, but X has {rows.shape[1]}"
            )
        return landmarks

    def _by_column(self, *schemas: Schema) -> dict[str, object]:
        return {"gamma": by_column(self.gamma, schemas[0].names, "gamma")}

    def _choices(self) -> dict[str, object]:
        model = self.model_
        names = "gamma", "ridge", "temperature", "landmarks"
        priors = dict(zip(model.classes.tolist(), model.priors.tolist(), strict=True))
        return {name: getattr(model, name) for name in names} | {"priors": priors}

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


def _best_gamma(judge: Judge) -> float | Array:
    gamma = kernel_scales(judge) ** 2
    return gamma if np.ptp(gamma) else float(gamma[0])


def _number(value: Any, name: str, shape: tuple[int, ...] = ()) -> Any:
    """None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    given = np.asarray(value)
    if (
        given.dtype.kind in "fiu"
        and given.shape in ((), shape)
        and (np.isfinite(given) & (given >= 0)).all()
    ):
        return given.astype(np.float64) if given.ndim else float(given)
    each = f", or one for each of {shape[0]} features" if shape else ""
    raise ValueError(f"{name} must be 'auto' or a number that is not negative{each}, not {value!r}")


def _soft_labels(y: Data, rows: Rows) -> tuple[Array | None, Array | None]:
    """The sorted classes and their probabilities, if y has a column for each of several classes."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    if len(shape) != 2 or shape[1] < 2:
        return None, None
    soft = np.asarray(as_rows(y, "y"), np.float64)
    check_same_length(X=rows, y=soft)
    if not (valid := (soft >= 0).all(axis=1) & (np.abs(soft.sum(axis=1) - 1) < 1e-3)).all():
        raise ValueError(
            f"y has {shape[1]} columns, so each row must hold probabilities that sum to 1, but row "
            f"{valid.argmin()} does not: give those, or a 1d array of labels"
        )
    classes = np.array(column_names(y) or range(shape[1]))
    order = np.argsort(classes)
    return classes[order], soft[:, order] / soft.sum(axis=1, keepdims=True)
