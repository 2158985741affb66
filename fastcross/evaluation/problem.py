"""The checked inputs of an evaluation, and the estimator fitted once on all of them."""

from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from fastcross.classifiers.gaussian import (
    LinearClassifier,
    NearestMeanClassifier,
    QuadraticClassifier,
)
from fastcross.classifiers.neighbors import NeighborsClassifier
from fastcross.cross.classifier import CrossClassifier
from fastcross.cross.plan import Labelled
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import Inputs
from fastcross.data.labels import class_labels, distinct_labels, encode_labels
from fastcross.data.rows import as_rows
from fastcross.estimator import Classifier, thawed
from fastcross.linalg.moments import Moments
from fastcross.runtime.threads import blas_for

_PLAIN = QuadraticClassifier, LinearClassifier, NearestMeanClassifier, NeighborsClassifier


def has_shortcut(estimator: Any) -> bool:
    """Whether we know what its ``fit`` does, so that a fold need not call it. Not so of a subclass."""
    if type(estimator) is not CrossClassifier:
        return type(estimator) in _PLAIN
    classifier, frozen = thawed(estimator.classifier)
    return frozen or classifier is None or type(classifier) in _PLAIN


def fit_arguments(estimator: Any, reference: Any, labelled: Any) -> dict[str, Any]:
    """The keywords for a classifier's ``fit``."""
    if hasattr(estimator, "__sklearn_tags__") and not is_classifier(estimator):
        raise ValueError(f"estimator must be a classifier, not {estimator!r}")
    given = {"reference": reference, "labelled": labelled}
    arguments = {name: value for name, value in given.items() if value is not None}
    one_view = isinstance(estimator, Classifier) and not isinstance(estimator, CrossClassifier)
    if arguments and one_view:
        raise ValueError(
            f"{type(estimator).__name__} knows one view, so it has no use for {' or '.join(arguments)}: "
            "wrap it in a CrossClassifier"
        )
    return arguments


def check_values(**views: Any) -> None:
    """Refuse NaN, infinity and overflow now: a fold would count the rows from its own first."""
    for name, view in views.items():
        if view is not None:
            rows = as_rows(view, name)
            with Inputs(0, **{name: rows}):
                Moments.of_views([rows], None, "diagonal")


class Window:
    """A block of an array of ``count`` rows, indexed as the whole array is."""

    def __init__(self, block: Array, first: int, count: int) -> None:
        self.block, self.first = block, first
        self.shape = (count, *block.shape[1:])

    def __getitem__(self, rows: slice | Array) -> Array:
        if isinstance(rows, slice):
            return self.block[rows.start - self.first : rows.stop - self.first]
        return self.block[rows - self.first]


@dataclass(frozen=True, eq=False)
class Problem:
    """Without a reference view, ``reference`` is ``measured``."""

    fitted: Any
    measured: Rows
    reference: Rows
    labels: Any
    present: Array  # the distinct labels
    labelled: Labelled

    @classmethod
    def of(
        cls, estimator: Any, X: Any, y: Any, reference: Any = None, labelled: Any = None,
        lazy: bool = False,
    ) -> "Problem":  # fmt: skip
        """With ``lazy``, labels in Dask may stay there."""
        measured = as_rows(X, "X")
        labels = class_labels(y, X=measured)
        labels = labels if lazy else np.asarray(labels)
        if len(labels) < 2:
            raise ValueError("leaving a row out needs at least 2 rows, but X has 1")
        fitted = clone(estimator).fit(X, labels, **fit_arguments(estimator, reference, labelled))
        if isinstance(fitted, CrossClassifier) and fitted._plan().frozen_bridge:
            check_values(X=measured)  # which the fit may not have read
        present = distinct_labels(labels)
        if isinstance(present[0], str) != isinstance(fitted.classes_[0], str):
            raise ValueError(
                f"y has labels like {present[0]!r}, the classifier {fitted.classes_[0]!r}"
            )
        extra: Labelled = []
        if labelled is not None:
            extra.append((as_rows(labelled[0], "labelled"), class_labels(labelled[1])))
        target = measured if reference is None else as_rows(reference, "reference")
        return cls(fitted, measured, target, labels, present, extra)

    def with_bridge(self, bridge: Any) -> "Problem":
        """The same problem under another bridge, which is solved from the moments at hand."""
        fitted = copy(self.fitted).set_params(bridge=bridge)
        with self.blas():
            fitted._solve(fitted._plan(), fitted._pairs, fitted._classes)
        return replace(self, fitted=fitted)

    def blas(self) -> AbstractContextManager[None]:
        """The BLAS threads that suit solving a model of these rows."""
        return blas_for(max(min(view.shape) for view in (self.measured, self.reference)))

    @property
    def count(self) -> int:
        return self.labels.shape[0]

    def codes(self, rows: slice) -> Array:
        """These rows' places in the fitted classes; they mean nothing if the classifier is frozen."""
        present, codes = encode_labels(self.labels[rows])
        return np.searchsorted(self.fitted.classes_, present)[codes]

    @property
    def partial(self) -> bool:
        """Whether only one block of the rows is at hand."""
        return isinstance(self.labels, Window)
