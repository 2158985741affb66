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
        The number of features to keep.
    shift : {"absolute", "minimum"}, default="absolute"
        What is added to a feature before its shares are taken. "absolute" adds ``abs(min)``, as we
        read the paper, and the result depends on the feature's origin. "minimum" adds ``-min``, and
        it does not.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features_in,)
        Each feature's entropy in nats: ``-sum(s * log(s))`` over the rows' shares s.
    ranking_ : ndarray of shape (n_features_in,)
        Each feature's rank, with 1 for the best. Ties go to the lower column.
    support_ : ndarray of shape (n_features_in,)
        True for the features that are kept, as `get_support` returns it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    FisherSelector : Score each feature against the labels.
    ShapeSelector : Avoid features that repeat each other.

    References
    ----------
    C. Ünsalan and A. Erçil's comparison of feature selection methods (in Turkish), Proceedings of
    IEEE SIU, 1998.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastcross import EntropySelector
    >>> selector = EntropySelector(2).fit(load_iris().data)
    >>> selector.get_support(indices=True)
    array([0, 1])
    """

    _needs_labels = False
    _score_name = "entropy (nats)"

    def __init__(self, n_features: int, *, shift: str = "absolute") -> None:
        self.n_features = n_features
        self.shift = shift

    def fit(self, X: Data, y: Data = None) -> Self:
        """Score each feature, and keep the best.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features_in)
            The training rows.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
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

    The order is that of the F statistic, which is the score times
    ``(n_samples - n_classes) / (n_classes - 1)``. A constant feature scores 0 and is chosen last.
    One that varies only between the classes scores infinity.

    Parameters
    ----------
    n_features : int
        The number of features to keep.
    outliers : "auto" or list of rows, default="auto"
        The training rows to leave out, given by their values. "auto" looks for gross outliers if
        the variances hint at any, and ``()`` keeps every row.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features_in,)
        Each feature's ratio.
    ranking_ : ndarray of shape (n_features_in,)
        Each feature's rank, with 1 for the best. Ties go to the lower column.
    support_ : ndarray of shape (n_features_in,)
        True for the features that are kept, as `get_support` returns it.
    outliers_ : ndarray of shape (n_outliers,)
        The indices of the training rows that were left out.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    SequentialSelector : Judge features together instead of one by one.
    EntropySelector : Score features without labels.

    References
    ----------
    C. Ünsalan and A. Erçil's comparison of feature selection methods (in Turkish), Proceedings of
    IEEE SIU, 1998.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastcross import FisherSelector
    >>> X, y = load_iris(return_X_y=True)
    >>> selector = FisherSelector(2).fit(X, y)
    >>> selector.scores_.round(1)
    array([ 1.6,  0.7, 16.1, 13.1])
    >>> selector.transform(X[:1])
    array([[1.4, 0.2]])
    """

    _score_name = "Fisher's ratio"

    def __init__(self, n_features: int, *, outliers: Outliers = "auto") -> None:
        self.n_features = n_features
        self.outliers = outliers

    def fit(self, X: Data, y: Data) -> Self:
        """Score each feature against the labels, and keep the best.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features_in)
            The training rows.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self
            The fitted estimator.
        """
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
