"""Principal components, as a rival to the selectors."""

import numbers
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastcross.data.arrays import Array, Data
from fastcross.data.finite import Inputs
from fastcross.data.rows import as_rows, check_width
from fastcross.data.tables import check_column_order, column_names
from fastcross.estimator import Estimator
from fastcross.kernels.projection import Projection
from fastcross.runtime.blas import serial_blas
from fastcross.selection.base import check_feature_count
from fastcross.selection.principal_axes import principal_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class PrincipalComponents(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Replace the features by their leading principal components.

    The features are centred but not scaled. The result is the same in every run, and the largest
    loading of each component is positive.

    Parameters
    ----------
    n_components : int or float
        The number of components, or the share of the variance in (0, 1] that they must hold. They
        stop at the rank of the centred rows.
    whiten : bool, default=False
        Whether to scale each component to unit variance.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes, orthonormal.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each axis.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Its share of the total variance.
    scores_ : ndarray of shape (n_components,)
        The same as `explained_variance_`, under the name that the selectors use.
    mean_ : ndarray of shape (n_features,)
        The mean of the training rows.
    n_components_ : int
        The number of components kept.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    CCA : The directions that two views share.
    compare_selectors : Set it beside the selectors.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastcross import PrincipalComponents
    >>> pca = PrincipalComponents(0.95).fit(load_iris().data)
    >>> pca.explained_variance_ratio_.round(2)
    array([0.92, 0.05])
    """

    def __init__(self, n_components: float, *, whiten: bool = False) -> None:
        self.n_components = n_components
        self.whiten = whiten

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the principal axes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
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
            self._check_components(rows.shape[1])
            with Inputs(X=rows), serial_blas():
                self.mean_, squares, axes, trace = principal_axes(rows, self.n_components)
            self.components_, self.n_components_ = axes.T, len(squares)
            self.scores_ = self.explained_variance_ = squares / (rows.shape[0] - 1)
            self.explained_variance_ratio_ = squares / trace
            self._units = np.sqrt(self.scores_) if self.whiten else np.ones(len(squares))
            self._encoder = Projection(self.mean_, axes / self._units)
            self._n_features_out = self.n_components_
        return self

    def _check_components(self, width: int) -> None:
        wanted = self.n_components
        if isinstance(wanted, numbers.Integral):
            check_feature_count(wanted, "n_components", width)
        elif not isinstance(wanted, numbers.Real) or not 0 < float(wanted) <= 1:
            raise ValueError(
                f"n_components must be a count, or a share of the variance in (0, 1], not {wanted!r}"
            )

    def transform(self, X: Data) -> Array:
        """Project rows on the principal axes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the features seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The components of each row, in float64.
        """
        rows = self._rows(X)
        return self._apply(self._encoder.finite, rows, 0)

    def inverse_transform(self, X: Data) -> Array:
        """Map components back to the features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Rows as `transform` returns them.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The mean plus the given mixture of the axes.
        """
        self._check_fitted()
        rows = as_rows(X, "X")
        check_width(rows, "X", self.n_components_, "the output of transform")
        check_column_order(
            column_names(X), "X", list(self.get_feature_names_out()), "the output of transform"
        )
        matrix = self.components_ * self._units[:, None]
        decoder = Projection(np.zeros(len(matrix)), matrix, self.mean_)
        return self._apply(decoder.finite, rows, 0)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each component's share of the variance, and their running total.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastcross.plots.feature_scores import plot_variances

        self._check_fitted()
        return plot_variances(self.explained_variance_ratio_, ax)
