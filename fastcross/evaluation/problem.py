"""The checked inputs of an evaluation, and the estimator fitted once on all of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from fastcross.estimators.base import Classifier, class_labels, thawed
from fastcross.estimators.cross import CrossClassifier
from fastcross.estimators.gaussian import (
    LinearClassifier,
    NearestMeanClassifier,
    QuadraticClassifier,
)
from fastcross.estimators.neighbors import NeighborsClassifier
from fastcross.validation import Array, Rows, as_rows, encode_labels

_PLAIN = QuadraticClassifier, LinearClassifier, NearestMeanClassifier, NeighborsClassifier


def has_shortcut(estimator: Any) -> bool:
    """Whether we know what its ``fit`` does, so that a fold need not call it. Not so of a subclass."""
    if type(estimator) is not CrossClassifier:
        return type(estimator) in _PLAIN
    classifier, frozen = thawed(estimator.classifier)
    return frozen or classifier is None or type(classifier) in _PLAIN


def fit_arguments(estimator: Any, reference: Any, labelled: Any) -> dict[str, Any]:
    given = {"reference": reference, "labelled": labelled}
    arguments = {name: value for name, value in given.items() if value is not None}
    if (
        arguments
        and isinstance(estimator, Classifier)
        and not isinstance(estimator, CrossClassifier)
    ):
        raise ValueError(
            f"{type(estimator).__name__} knows one view, so it has no use for {' or '.join(arguments)}: "
            "wrap it in a CrossClassifier"
        )
    return arguments


@dataclass(frozen=True, eq=False)
class Problem:
    fitted: Any
    measured: Rows
    reference: Rows
    labels: Array
    codes: Array  # places in the fitted classes; they mean nothing if the classifier is frozen
    labelled: list[tuple[Rows, Array]]

    @classmethod
    def of(
        cls, estimator: Any, X: Any, y: Any, reference: Any = None, labelled: Any = None
    ) -> "Problem":
        measured = as_rows(X, "X")
        labels = class_labels(y, X=measured)
        if len(labels) < 2:
            raise ValueError("leaving a row out needs at least 2 rows, but X has 1")
        fitted = clone(estimator).fit(X, labels, **fit_arguments(estimator, reference, labelled))
        present, codes = encode_labels(labels)
        if isinstance(present[0], str) != isinstance(fitted.classes_[0], str):
            raise ValueError(
                f"y has labels like {present[0]!r}, the classifier {fitted.classes_[0]!r}"
            )
        codes = np.searchsorted(fitted.classes_, present).astype(np.int32)[codes]
        extra = (
            []
            if labelled is None
            else [(as_rows(labelled[0], "labelled"), class_labels(labelled[1]))]
        )
        target = measured if reference is None else as_rows(reference, "reference")
        return cls(fitted, measured, target, labels, codes, extra)

    @property
    def count(self) -> int:
        return len(self.labels)
