"""What all the estimators share: reading inputs, fitting atomically, and predicting in slabs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from operator import attrgetter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import Inputs
from fastcross.data.rows import as_rows
from fastcross.data.schema import Schema
from fastcross.data.sources import is_dask, source_of
from fastcross.data.stacks import Shape, check_images, check_not_one_image, image_shape
from fastcross.data.tables import column_names
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut

_SLAB_ITEMS = 2**21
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
    _image_shape: Shape = None  # of the first argument, if that was a stack

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit that fails, or is interrupted, leaves the estimator as it was."""
        before = self.__dict__.copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _training_rows(self, data: Any, more: bool = False) -> Rows:
        """The first argument of ``fit``. Its width, column names and image shape are remembered,
        unless it is ``more`` of what came before.
        """
        rows = as_rows(data, self._input)
        if more:
            check_images(data, self._input, self._image_shape, "the fitted view")
        else:
            self._image_shape, self.schema_ = image_shape(data), Schema.of(data, rows)
        names = column_names(data)
        plain = len(set(names)) == len(names) if names else not hasattr(data, "columns")
        if more or not plain:
            validate_data(self, _header(data, rows), reset=not more, skip_check_array=True)
        else:  # the same, in a tenth of the time
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = rows.shape[1]
            if names:
                self.feature_names_in_ = np.array(names, object)
        self._unsolved = ""
        return rows

    @contextmanager
    def _solving(self, partial: bool) -> Iterator[None]:
        """In ``partial_fit``, rows that do not yet determine the model are kept for later batches."""
        try:
            yield
        except UnsolvableError as error:
            if not partial:
                raise
            kept = "n_features_in_", "feature_names_in_", "schema_", "reference_schema_", "sample_"
            self.__dict__ = {k: v for k, v in vars(self).items() if k in kept or k[-1] != "_"}
            self._unsolved = str(error)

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

    def _rows(self, data: Any) -> Rows:
        """Rows like those that the estimator was fitted on."""
        self._check_fitted()
        rows, known = as_rows(data, self._input), vars(self).get("feature_names_in_")
        if self._image_shape:
            check_images(data, self._input, self._image_shape, "the fitted view")
            check_not_one_image(rows, self._input, self._image_shape)
        if known is None:
            same = rows.shape[1] == self.n_features_in_ and not hasattr(data, "columns")
        else:
            same = column_names(data) == known.tolist()
        if not same:  # scikit-learn has the warnings and the messages
            validate_data(self, _header(data, rows), reset=False, skip_check_array=True)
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
                f"this {type(self).__name__} keeps no sample of its rows to add to: call fit"
            )
        return vars(self).get("sample_")

    def holding(self, model: Record, schema: Schema, reference: Schema | None = None) -> Self:
        """An estimator with these parameters, fitted with a model that was solved elsewhere."""
        fitted = clone(self)
        fitted.model_, fitted.sample_ = model, vars(model).get("sample")
        fitted.schema_, fitted.n_features_in_ = schema, schema.width
        if schema.names and all(isinstance(name, str) for name in schema.names):
            fitted.feature_names_in_ = np.array(schema.names, object)
        if reference:
            fitted.reference_schema_ = reference
        return fitted

    def for_columns(self, *schemas: Schema) -> Self:
        """The estimator, with each parameter that is keyed by column name in its view's order."""
        if not any(schema.names for schema in schemas):
            return self
        return clone(self).set_params(**self._by_column(*schemas))

    def _by_column(self, *schemas: Schema) -> dict[str, object]:
        return {}

    def resolved(self) -> Self:
        """An unfitted copy in which each "auto" has become what this fit chose."""
        self._check_fitted()
        return clone(self).set_params(**self._choices())

    def _choices(self) -> dict[str, object]:
        return {}


def _header(data: Any, rows: Rows) -> Any:
    """What scikit-learn can read the width and the names from: for Dask's frame, its empty model."""
    if not hasattr(data, "columns"):
        return rows
    return data._meta if is_dask(data) else data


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
    """A fitted attribute, which is read from the estimator's model."""

    def read(estimator: Estimator) -> Any:
        check_is_fitted(estimator)
        return attrgetter(name)(estimator.model_)

    return property(read, doc=f"The fitted model's ``{name}``.")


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
