"""What all the estimators share: reading inputs, fitting atomically, and predicting in slabs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import takewhile
from operator import attrgetter
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch, before_dropping
from fastcross.data.finite import Inputs, check_finite
from fastcross.data.incomplete import Piece
from fastcross.data.labels import class_labels
from fastcross.data.pairing import aligned
from fastcross.data.rows import as_rows
from fastcross.data.schema import Schema
from fastcross.data.sources import source_of
from fastcross.data.sparse import Mixtures
from fastcross.data.tables import are_text, check_same_columns, framed
from fastcross.linalg.screening import Outliers, Screening, Wanted, as_outliers
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut

Kept = TypeVar("Kept")

_SLAB_ITEMS = 2**21
_FORMED_ON_DEMAND = {"coef_", "covariances_", "error_covariance_"}
_BEHAVIOUR = {
    "fit", "partial_fit", "solve", "predict", "predict_proba", "predict_log_proba", "decision_function",
    "transform", "transform_reference",
}  # fmt: skip


class Estimator(BaseEstimator, Record):
    model_: Any  # immutable
    schema_: Schema  # of the first argument
    sample_: Any  # what partial_fit continues
    _input = "X"  # what messages call the first argument
    _unsolved = ""  # why the batches so far give no model

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn reads the signature anew for each `clone`, which is most of its time."""
        return list(super()._get_param_names())

    def __dir__(self) -> list[str]:
        """Without the square matrices: a notebook reads every attribute that is listed."""
        names = (name for name in object.__dir__(self) if name not in _FORMED_ON_DEMAND)
        return [name for name in names if hasattr(self, name)]

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit that fails, or is interrupted, leaves the estimator as it was."""
        before = self.__dict__.copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _training_rows(self, data: Data, more: bool = False) -> Rows:
        """The first argument of ``fit``. Its schema is remembered, unless it is ``more`` of what
        came before.
        """
        rows = as_rows(data, self._input)
        if more:
            self._check_schema(data, rows)
        else:
            self._expect(Schema.of(data, rows))
        self._unsolved = ""
        return rows

    def _expect(self, schema: Schema) -> None:
        self.schema_, self.n_features_in_ = schema, schema.width
        if are_text(schema.names):
            self.feature_names_in_ = np.array(schema.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _check_schema(self, data: Data, rows: Rows) -> None:
        given, source = Schema.of(data, rows), "the fitted view"
        if given != self.schema_:
            self.schema_.check_images(data, rows, self._input, source)
            # Of widths and feature names, scikit-learn has the warnings and the messages.
            header = framed(np.empty((0, given.width)), given.names)
            validate_data(self, header, reset=False, skip_check_array=True)
            check_same_columns(given.names, self._input, self.schema_.names, source)

    @contextmanager
    def _solving(self, partial: bool) -> Iterator[None]:
        """In ``partial_fit``, rows that do not yet determine the model are kept for later batches."""
        try:
            yield
        except UnsolvableError as error:
            if not partial:
                raise
            kept = (
                "n_features_in_",
                "feature_names_in_",
                "schema_",
                "reference_schema_",
                "sample_",
                "screening_",
                "weighted_",
            )
            self.__dict__ = {k: v for k, v in vars(self).items() if k in kept or k[-1] != "_"}
            self._unsolved = str(error)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in self.__dict__ and not self._unsolved

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            remedy = (
                f"after the batches so far, {self._unsolved}"
                if self._unsolved
                else "call fit first"
            )
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: {remedy}")

    def _rows(self, data: Data) -> Rows:
        """Rows like those that the estimator was fitted on."""
        self._check_fitted()
        rows = as_rows(data, self._input)
        self._check_schema(data, rows)
        return rows

    def _apply(
        self, function: Callable[[Rows], Array], rows: Rows, width: int = 1, name: str = ""
    ) -> Array:
        """``function(rows)``, a slab at a time; it may use ``width`` numbers per row on the way.

        A ``width`` of 0 says that it streams by itself. For a Dask array the result is lazy.
        """
        name, size = name or self._input, max(_SLAB_ITEMS // max(width, rows.shape[1]), 256)
        size = size if width else rows.shape[0]
        return source_of(rows).mapped(partial(_in_slabs, function, size, name))

    def _earlier_sample(self) -> Any:
        """What ``partial_fit`` adds to: None before the first batch."""
        if "model_" in vars(self) and getattr(self, "sample_", None) is None:
            raise ValueError(
                f"this {type(self).__name__} keeps no sample of its rows to add to: call fit. "
                "To continue a stored model, store it with pickle or joblib"
            )
        return vars(self).get("sample_")

    def _pairs_so_far(self) -> int:
        return int(vars(self).get("screening_", Screening()).counts[0])

    def _pieces(self, batch: Batch, earlier: Kept | None) -> tuple[list[Piece], Kept | None]:
        """The batch as complete rows, and the sample to add them to."""
        return [Piece(batch)], earlier

    def holding(self, model: Record, schema: Schema, reference: Schema | None = None) -> Self:
        """An estimator with these parameters, fitted with a model that was solved elsewhere."""
        fitted = clone(self)
        fitted.model_, fitted.sample_ = model, vars(model).get("sample")
        fitted._expect(schema)  # noqa: SLF001  # noqa: SLF001
        if reference:
            fitted.reference_schema_ = reference
        return fitted

    def for_columns(self, *schemas: Schema) -> Self:
        """The estimator, with each parameter that is keyed by column name in its view's order."""
        ordered = self._by_column(*schemas) if any(schema.names for schema in schemas) else {}
        if all(value is getattr(self, name) for name, value in ordered.items()):
            return self
        return clone(self).set_params(**ordered)

    def _by_column(self, *schemas: Schema) -> dict[str, object]:
        return {}

    def resolved(self) -> Self:
        """Return an unfitted copy in which each "auto" has become what this fit chose.

        Use it to see the choices, or to refit on other rows without choosing again. Where the fit
        looked for outliers, `outliers` becomes the rows that it found, so that a refit leaves the
        same ones out.

        Returns
        -------
        estimator
            An unfitted estimator of the same class.
        """
        self._check_fitted()
        return clone(self).set_params(**self._choices())

    def _choices(self) -> dict[str, object]:
        return {}


class ScreenedEstimator(Estimator):
    """An estimator that may set outliers aside, and keeps a subset of its rows to choose on."""

    outliers: Outliers = ()
    outliers_: Array = np.empty(0, np.intp)
    screening_: Screening  # what partial_fit continues
    _faults: tuple[Array, ...] = ()  # the rows that make them outliers
    weighted_ = False  # whether any batch had sample_weight
    _weightless: Array = np.empty(0, np.intp)  # the indices of the rows of weight 0

    @property
    def automatic(self) -> bool:
        """Whether it chooses its ridge. If not, it is the textbook method, which takes every row."""
        ridge = getattr(self, "ridge", None)
        return any(
            isinstance(part, str) for part in (ridge if isinstance(ridge, tuple) else [ridge])
        )

    def names_to_save(self, held: list[str]) -> list[str]:
        """Neither the subset nor the outliers, which are training rows."""
        rows = {"screening_", "_faults"} if vars(self).get("_faults") else {"screening_"}
        return [name for name in held if name not in rows]

    def wanted_outliers(self, widths: Sequence[int]) -> Wanted:
        return as_outliers(self.outliers, widths, self.automatic)

    def _admitted(
        self, batch: Batch, widths: Sequence[int], earlier: Kept | None
    ) -> tuple[list[Batch], Kept | None, Screening | None]:
        """The batches to gather, the sample to add them to, and the subsets of the outcome."""
        wanted, weightless = self.wanted_outliers(widths), batch.weightless
        batch = batch.without(weightless, weightless[:0])
        if earlier is None:
            self.__dict__.pop("_weightless", None)
            self.__dict__.pop("weighted_", None)
        if len(weightless):
            given = (self._pairs_so_far() if earlier else 0) + len(self._weightless)
            self._weightless = np.append(self._weightless, given + weightless)
        pieces, earlier = self._pieces(batch, earlier)
        if earlier is None:
            self.__dict__.pop("screening_", None)
            self.outliers_, self._faults = np.empty(0, np.intp), ()
            screening = Screening() if wanted or self.automatic else None
        else:
            screening = vars(self).get("screening_")
        if batch.weights is not None:
            self.weighted_ = True
        if screening is None:
            return [piece.batch for piece in pieces], earlier, None
        batches: list[Batch] = []
        for part, numbers in pieces:
            screening, more, again = screening.admit(part, wanted, numbers)
            batches, earlier = (more, None) if again else (batches + more, earlier)
        self.screening_, self._faults = screening, screening.faults
        self.outliers_ = before_dropping(screening.outliers, self._weightless)
        return batches, earlier, screening

    def resolved(self) -> Self:
        resolved = super().resolved()
        if isinstance(self.outliers, str):
            resolved.outliers = tuple(map(np.array, self._faults))
        return resolved


class AccuracyMixin(ClassifierMixin):
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the share of the rows whose class is predicted correctly.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The test rows, as for `predict`.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        float
            The accuracy, from 0 to 1.
        """
        X, y, sample_weight = aligned(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, class_labels(y), sample_weight)


class R2Mixin(RegressorMixin):
    read_reference: Callable[[Data, str], Rows]

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return the coefficient of determination R² of the predictions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_measured_features)
            Rows of the measured view.
        y : array-like of shape (n_samples, n_outputs) or (n_samples,)
            The true values: a bridge's reference rows, or a regressor's targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        float
            R², averaged over the outputs. 1 is perfect, and predicting the mean gives 0.
        """
        check_is_fitted(self)
        X, y, sample_weight = aligned(X=X, y=y, sample_weight=sample_weight)
        target = self.read_reference(y, "y")
        check_finite(target, "y")
        return super().score(X, np.asarray(target), sample_weight)


def _in_slabs(
    function: Callable[[Rows], Array], size: int, name: str, first_row: int, rows: Rows
) -> Array:
    n = rows.shape[0]
    with Inputs(first_row, **{name: rows}):
        if n <= size:
            return function(rows)
        first = function(rows[:size])
        out = np.empty((n, *first.shape[1:]), first.dtype)
        out[:size] = first
        for slab in cut(n, size)[1:]:
            out[slab] = function(rows[slab])
    return out


def from_model(name: str) -> Any:
    """A fitted attribute, which is read from the estimator's model and cannot change it."""

    def read(estimator: Estimator) -> Any:
        check_is_fitted(estimator)
        value = attrgetter(name)(estimator.model_)
        if isinstance(value, np.ndarray | Mixtures):
            value = np.asarray(value).view()
            value.flags.writeable = False
        return value

    return property(read)


def is_native(estimator: object) -> bool:
    """Whether it is ours, and no subclass has changed how it fits or answers.

    Only then may its model stand in for its methods.
    """
    theirs = takewhile(
        lambda kind: not kind.__module__.startswith("fastcross."), type(estimator).__mro__
    )
    return isinstance(estimator, Estimator) and not any(
        vars(kind).keys() & _BEHAVIOUR for kind in theirs
    )


def thawed(estimator: Any) -> tuple[Any, bool]:
    """The estimator inside a `FrozenEstimator`, and whether there was one."""
    frozen = isinstance(estimator, FrozenEstimator)
    return (estimator.estimator if frozen else estimator), frozen
