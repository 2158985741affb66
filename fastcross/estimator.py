"""What all the estimators share: reading inputs, fitting atomically, and predicting in slabs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import validate_data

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


class Estimator(BaseEstimator, Record):
    schema_: Schema  # of the first argument
    _input = "X"  # what messages call the first argument
    _unsolved = ""  # why the batches so far give no model
    _image_shape: Shape = None  # of the first argument, if that was a stack

    @classmethod
    @cache
    def _get_param_names(cls) -> Any:
        """scikit-learn reads the signature at every clone, which is a tenth of a small fit."""
        return super()._get_param_names()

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

    def resolved(self) -> Self:
        """An unfitted copy in which each "auto" has become what this fit chose."""
        self._check_fitted()
        return clone(self).set_params(**self._choices())

    def _choices(self) -> dict[str, Any]:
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


class Classifier(ClassifierMixin, Estimator):
    """A classifier whose subclasses work on checked rows and on places in ``classes_``."""

    classes_: Array

    def _best(self, rows: Rows) -> Array:
        raise NotImplementedError

    def _probabilities(self, rows: Rows) -> Array:
        raise NotImplementedError

    def _labels(self, rows: Rows) -> Array:
        best, classes = self._best(rows), self.classes_
        # Many rows of classes 0, 1, ... need no lookup, which can take as long as the scores.
        counted = len(best) > 4096 and classes.dtype == best.dtype and classes[0] == 0
        return best if counted and classes[-1] == len(classes) - 1 else classes.take(best)

    def _working_width(self) -> int:
        return len(self.classes_)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        return self._apply(self._labels, self._rows(X), self._working_width())

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, (rows, classes), in the order of ``classes_``."""
        return self._apply(self._probabilities, self._rows(X), self._working_width())


def thawed(estimator: Any) -> tuple[Any, bool]:
    """The estimator inside a `FrozenEstimator`, and whether there was one."""
    frozen = isinstance(estimator, FrozenEstimator)
    return (estimator.estimator if frozen else estimator), frozen
