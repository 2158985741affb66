"""Selectors that score each feature alone and keep the best."""

from typing import Self, cast

import numpy as np

from fastcross.data.arrays import Array, Data
from fastcross.data.batch import Batch
from fastcross.data.finite import Inputs
from fastcross.linalg.extent import Extent
from fastcross.linalg.outliers import may_have_outliers
from fastcross.linalg.screening import Outliers
from fastcross.runtime.checks import check_choice
from fastcross.selection.base import ScoringSelector
from fastcross.selection.feature_scores import (
    SHIFTS,
    best_first,
    class_moments,
    entropy_deficits,
    fisher_ratios,
)


class _Filter(ScoringSelector):
    def _rank(self, scores: Array, merits: Array, varies: Array) -> Self:
        """Keep the features of the highest merit; constant ones come last."""
        order = best_first(np.where(varies, merits, -np.inf))
        self._keep(order[: self._wanted()])
        self.scores_ = np.where(varies, scores, 0.0)
        self.ranking_ = np.empty_like(order)
        self.ranking_[order] = np.arange(1, len(order) + 1)
        return self


class EntropySelector(_Filter):
    """Keep the features whose values, as shares of their sum, have the highest entropy.

    Labels are not used. A constant feature scores 0 and is chosen last.

    Parameters
    ----------
    n_features : int
    shift : "absolute" or "minimum"
        What is first added to a feature. "absolute" is |min|, the published score, which depends on
        the feature's origin. "minimum" is -min, which does not.

    Attributes
    ----------
    scores_ : (features,), -Σ s ln s over the shares s of the rows
    ranking_ : (features,), 1 for the best; ties go to the lower column
    support_ : (features,) bool
    """

    _needs_labels = False
    _score_name = "entropy (nats)"

    def __init__(self, n_features: int, *, shift: str = "absolute") -> None:
        self.n_features = n_features
        self.shift = shift

    def fit(self, X: Data, y: Data = None) -> Self:
        """Score the columns of X, in two passes over it."""
        with self._fitting():
            rows = self._training_rows(X)
            self._wanted()
            check_choice(self.shift, "shift", SHIFTS)
            with Inputs(X=rows):
                extent = Extent.of(rows)
                deficits = entropy_deficits(rows, extent, self.shift)
            entropies = np.maximum(np.log(extent.count) - deficits, 0)
            return self._rank(entropies, -deficits, extent.varies)


class FisherSelector(_Filter):
    """Keep the features with the highest ratio of between-class to within-class scatter.

    The order is that of the F statistic, which is the score times (rows - classes) / (classes - 1).
    A constant feature scores 0 and is chosen last; one that is constant in each class scores infinity.

    Parameters
    ----------
    n_features : int
    outliers : "auto", or a list of rows
        Rows to leave out. "auto" looks for gross ones where the variances hint at any; () keeps all.

    Attributes
    ----------
    scores_ : (features,)
    ranking_ : (features,), 1 for the best; ties go to the lower column
    support_ : (features,) bool
    outliers_ : the indices of the rows that were left out
    """

    _score_name = "Fisher's ratio"

    def __init__(self, n_features: int, *, outliers: Outliers = "auto") -> None:
        self.n_features = n_features
        self.outliers = outliers

    def fit(self, X: Data, y: Data) -> Self:
        """Score the columns of X against the labels y, in one pass unless there may be outliers."""
        with self._fitting():
            rows, labels = self._labelled_rows(X, y)
            self._wanted()
            with Inputs(X=rows):
                moments = class_moments(rows, labels)
                hinted = may_have_outliers(rows, moments.scatter.sum(axis=0) / moments.count)
                kept = self._screened(Batch(rows, rows, labels), hinted)
                if len(self.outliers_):
                    moments = class_moments(kept.measured, cast(Array, kept.labels))
                ratios, varies = fisher_ratios(moments)
            return self._rank(ratios, ratios, varies)
