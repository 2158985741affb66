"""LMMSE and CCA: estimating the reference view from the measured one."""

import numpy as np
from numpy.typing import ArrayLike

from fastcross.bridges.base import Bridge
from fastcross.bridges.choice import chosen_views
from fastcross.bridges.regression import Canonical, Regression
from fastcross.bridges.sharpened import Amount, Sharpened, as_amount, has_embeddings
from fastcross.bridges.significance import Significance
from fastcross.data.arrays import Array, Data
from fastcross.data.schema import Schema
from fastcross.data.tables import by_column
from fastcross.estimator import from_model
from fastcross.gaps import GapsParameter
from fastcross.kernels.projection import Map
from fastcross.linalg.ridge import as_ridge, per_view, ridges_by_column, view_ridges
from fastcross.linalg.sample import Sample
from fastcross.linalg.screening import Outliers
from fastcross.linalg.tolerances import FOLD_ERROR
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.checks import check_count

Components = float | None  # a count, a share of the variance, or None for the whole view
PCA = Components | tuple[Components, Components]


def pca_of(pca: PCA | list[Components]) -> tuple[Components, Components]:
    return per_view(tuple(pca) if isinstance(pca, list) else pca, "pca")


class LMMSE(Bridge):
    """The linear estimate of the reference view that has the least mean squared error.

    For a measured row y, the estimate of its reference row x is x̂ = μx + Pxy Py⁻¹ (y - μy), with
    the means μ and the covariances P of the pairs. Use it as the bridge of a cross estimator, or
    alone to turn a new model's embeddings into queries for an old index.

    Parameters
    ----------
    ridge : "auto", float or array-like of shape (n_measured_features,), default="auto"
        Added to the diagonal of the measured view's scatter matrix. 0 is the textbook method.
        "auto" is the ridge that predicts held-out pairs best, with one unit for all features or one
        for each.
    pca : int, float or tuple of (measured, reference), default=None
        Reduce each view first to this many principal components, or to those that hold this share
        of its variance. None keeps a view whole.
    gain : "auto" or float, default="auto"
        For views of one width: the ridge shrinks the estimate toward this multiple of y, with each
        feature scaled to the deviation that it has in x.
    sharpening : "auto" or float, default="auto"
        From 0 to 1: how far the estimate's weak directions are stretched, and its strong ones
        shrunk. It then finds more of the true row's neighbours, at a slightly larger squared error.

        `gain` and `sharpening` are chosen only for embeddings: dense reference rows of unit length,
        with ``ridge="auto"`` and no `pca`. Otherwise, and in the bridge of another estimator,
        "auto" is 0.
    outliers : "auto" or list of rows, default="auto"
        The training rows to leave out, given by their values. "auto" finds gross outliers if
        `ridge` is "auto", and ``()`` keeps every row.
    gaps : {"auto", "always"}, default="auto"
        When to learn to fill missing cells. "auto" waits until it meets one. Use "always" for a
        model that is fitted on complete rows, saved with `save`, and given gaps later. `resolved`
        puts the fitted filler here.

    Attributes
    ----------
    coef_ : ndarray of shape (n_reference_features, n_measured_features)
        The estimate is ``measured @ coef_.T + intercept_``. It is formed when asked for.
    intercept_ : ndarray of shape (n_reference_features,)
        The estimate for a measured row of zeros.
    error_covariance_ : ndarray of shape (n_reference_features, n_reference_features)
        The covariance of x - x̂, without gain or sharpening. It is formed when asked for.
    ridge_ : float or ndarray of shape (n_measured_features,)
        The ridge in use.
    gain_ : float
        The gain in use.
    sharpening_ : float
        The sharpening in use.
    outliers_ : ndarray of shape (n_outliers,)
        The indices of the training rows that were left out.
    weighted_ : bool
        Whether the fit had `sample_weight`.
    n_reference_features_ : int
        The number of features of the reference view.
    n_features_in_ : int
        The number of features of the measured view.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    CCA : The directions that the views share.
    GridBridge : For views whose features correspond.
    evaluate_recall : How many of an index's neighbours the estimates find.

    References
    ----------
    B. Şen, *Cross Classification: Theoretical Framework and Applications*, PhD thesis, Hacettepe
    University, 2016, chapters 3 and 4.

    Examples
    --------
    >>> import numpy as np
    >>> from fastcross import LMMSE
    >>> rng = np.random.default_rng(0)
    >>> measured = rng.normal(size=(200, 3))
    >>> reference = measured @ [[2, 0], [0, 1], [1, 1]] + rng.normal(0, 0.1, (200, 2))
    >>> bridge = LMMSE().fit(measured, reference)
    >>> bridge.predict([[1, 1, 1]]).round(1)
    array([[3., 2.]])
    """

    model_: Regression
    gain_, sharpening_ = from_model("gain"), from_model("sharpening")
    error_covariance_ = from_model("error_covariance")

    def __init__(
        self, ridge: ArrayLike = "auto", pca: PCA = None, *, gain: Amount = "auto",
        sharpening: Amount = "auto", outliers: Outliers = "auto", gaps: GapsParameter = "auto",
    ) -> None:  # fmt: skip
        self.ridge = ridge
        self.pca = pca
        self.gain = gain
        self.sharpening = sharpening
        self.outliers = outliers
        self.gaps = gaps

    def solve(self, pairs: Sample) -> Regression:
        return self._solve(pairs, False)

    def solve_alone(self, pairs: Sample) -> Regression:
        return self._solve(pairs, self.automatic and self._whole and has_embeddings(pairs))

    @property
    def _whole(self) -> bool:
        return pca_of(self.pca) == (None, None)

    def _solve(self, pairs: Sample, embeddings: bool) -> Regression:
        one_width = pairs.widths[0] == pairs.widths[1]
        gain = as_amount(self.gain, "gain", embeddings and one_width)
        sharpening = as_amount(self.sharpening, "sharpening", embeddings)
        if not (isinstance(sharpening, str) or 0 <= sharpening <= 1):
            raise ValueError(f"sharpening must be 'auto' or from 0 to 1, not {sharpening!r}")
        if gain and not one_width:
            raise ValueError(f"gain needs views of one width, not {pairs.widths}: use gain=0")
        if (gain or sharpening) and not self._whole:
            raise ValueError("gain and sharpening need whole views: use 0 for both, or pca=None")
        ridges = as_ridge(self.ridge, pairs.widths[0]), 0.0
        plain = Regression(*chosen_views(pairs, ridges, pca_of(self.pca)), sample=pairs)
        return Sharpened.of(plain, gain, sharpening) if gain or sharpening else plain

    def _choices(self) -> dict[str, object]:
        """Under a set ridge, "auto" is 0 already."""
        amounts = {"gain": self.gain_, "sharpening": self.sharpening_}
        return super()._choices() | {name: value for name, value in amounts.items() if value}

    def _by_column(self, *schemas: Schema) -> dict[str, object]:
        return {"ridge": by_column(self.ridge, schemas[0].names, "ridge")}


class CCA(Bridge):
    """Canonical correlation analysis: the most correlated directions of two views.

    `transform` gives the measured view's variates v, and `transform_reference` the reference view's
    u. At ``ridge=0`` they have variance 1. `predict` estimates the reference view from the kept
    variates; with all of them and no ridge, it equals that of `LMMSE`.

    Parameters
    ----------
    n_components : int, default=None
        The number of pairs of variates. None keeps all. There are never more than the rank of
        either view.
    ridge : "auto", float, array-like or tuple of (measured, reference), default="auto"
        Added to the diagonal of each view's scatter matrix: one number, or one for each feature. 0
        is the textbook method. "auto" gives each view the ridge with which it best predicts the
        other on held-out pairs.
    pca : int, float or tuple of (measured, reference), default=None
        Reduce each view first to this many principal components, or to those that hold this share
        of its variance. None keeps a view whole.
    outliers : "auto" or list of rows, default="auto"
        The training rows to leave out, given by their values. "auto" finds gross outliers if
        `ridge` is "auto", and ``()`` keeps every row.
    gaps : {"auto", "always"}, default="auto"
        When to learn to fill missing cells. "auto" waits until it meets one. Use "always" for a
        model that is fitted on complete rows, saved with `save`, and given gaps later. `resolved`
        puts the fitted filler here.

    Attributes
    ----------
    correlations_ : ndarray of shape (n_components,)
        The canonical correlations, in falling order. A ridge shrinks them.
    n_components_ : int
        The number of pairs of variates.
    measured_weights_ : ndarray of shape (n_measured_features, n_components)
        The variates v are ``(measured - measured_mean_) @ measured_weights_``.
    reference_weights_ : ndarray of shape (n_reference_features, n_components)
        The variates u are ``(reference - reference_mean_) @ reference_weights_``.
    measured_mean_ : ndarray of shape (n_measured_features,)
        The mean of the measured view.
    reference_mean_ : ndarray of shape (n_reference_features,)
        The mean of the reference view.
    coef_ : ndarray of shape (n_reference_features, n_measured_features)
        The estimate is ``measured @ coef_.T + intercept_``. It is formed when asked for.
    intercept_ : ndarray of shape (n_reference_features,)
        The estimate for a measured row of zeros.
    error_covariance_ : ndarray of shape (n_reference_features, n_reference_features)
        The covariance of the estimate's error. It is formed when asked for.
    ridge_ : tuple of (measured, reference)
        The ridges in use.
    outliers_ : ndarray of shape (n_outliers,)
        The indices of the training rows that were left out.
    weighted_ : bool
        Whether the fit had `sample_weight`.
    n_reference_features_ : int
        The number of features of the reference view.
    n_features_in_ : int
        The number of features of the measured view.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    LMMSE : The estimate from all directions.
    CrossMatcher : Search a gallery by the variates.

    Notes
    -----
    Each u is signed to correlate positively with the reference feature that it follows most
    closely, and each v to correlate positively with its u.

    References
    ----------
    B. Şen, *Cross Classification: Theoretical Framework and Applications*, PhD thesis, Hacettepe
    University, 2016, chapter 5.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import CCA
    >>> X, y = load_wine(return_X_y=True)
    >>> measured, reference = X[:, :6], X[:, 6:]
    >>> cca = CCA(n_components=2, ridge=0).fit(measured, reference)
    >>> cca.correlations_.round(2)
    array([0.9 , 0.73])
    >>> cca.transform(measured).shape
    (178, 2)
    """

    model_: Canonical
    correlations_, error_covariance_ = from_model("correlations"), from_model("error_covariance")
    measured_mean_, reference_mean_ = from_model("to_v.origin"), from_model("to_u.origin")
    measured_weights_, reference_weights_ = from_model("to_v.matrix"), from_model("to_u.matrix")
    n_components_ = _n_features_out = from_model("correlations.size")

    def __init__(
        self, n_components: int | None = None, ridge: ArrayLike | tuple[ArrayLike, ArrayLike] = "auto",
        pca: PCA = None, *, outliers: Outliers = "auto", gaps: GapsParameter = "auto",
    ) -> None:  # fmt: skip
        self.n_components = n_components
        self.ridge = ridge
        self.pca = pca
        self.outliers = outliers
        self.gaps = gaps

    def solve(self, pairs: Sample) -> Canonical:
        if self.n_components is not None:
            narrowest = min(w + h for w, h in zip(pairs.widths, pairs.hidden, strict=True))
            check_count(
                self.n_components, "n_components", narrowest, "the features of the narrower view"
            )
        views = chosen_views(pairs, view_ridges(self.ridge, pairs.widths), pca_of(self.pca))
        solution = Canonical.solve(*views, self.n_components, pairs)
        _refuse_trivial(solution)
        return solution

    def _by_column(self, *schemas: Schema) -> dict[str, object]:
        return {"ridge": ridges_by_column(self.ridge, schemas)}

    def significance(self) -> Significance:
        """Test how many of the canonical correlations are real.

        The tests are of the correlations that the pairs have without a ridge, after any `pca`. They
        need more pairs than the ranks of the two views together, and a fit without weights.

        Returns
        -------
        Significance
            Wilks' test for each correlation.
        """
        self._check_fitted()
        return Significance.of(self.model_)

    @property
    def _transformation(self) -> Map:
        return self.model_.to_v

    def transform_reference(self, reference: Data) -> Array:
        """Map reference rows to their canonical variates u.

        Parameters
        ----------
        reference : array-like of shape (n_samples, n_reference_features)
            Rows of the reference view.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The variates.
        """
        self._check_fitted()
        return self._apply(self.model_.to_u.finite, self.read_reference(reference), 0, "reference")


def _refuse_trivial(solution: Canonical) -> None:
    views = solution.measured, solution.reference
    if any(np.any(view.ridge) for view in views):
        return
    if solution.cross.shape == views[0].scatter.shape == views[1].scatter.shape:
        gap = views[0].scatter + views[1].scatter - solution.cross - solution.cross.T
        if gap.trace() <= 1e-12 * solution.cross.trace():
            return  # the views are the same, so the correlations really are 1
    (first, second), count = (view.whitener.shape[1] for view in views), views[0].count
    remedy = "Use ridge='auto', fewer components in pca, or more pairs"
    for view, rank in zip(views, (first, second), strict=True):
        if rank >= count - 1:
            raise UnsolvableError(
                f"with ridge=0 every correlation is trivially 1: {view.name} has rank {rank}, and "
                f"can match anything on {count} samples. {remedy}"
            )
    kept, most = len(solution.correlations), min(first, second)
    if kept < most and solution.correlations[-1] > 1 - FOLD_ERROR:
        whitened = views[0].whitener.T @ solution.cross @ views[1].whitener
        ones = np.count_nonzero(np.linalg.svd(whitened, compute_uv=False) > 1 - FOLD_ERROR)
        if kept < ones < most:  # if all are 1, one view is a linear map of the other
            raise UnsolvableError(
                f"with ridge=0, {ones} correlations are trivially 1, so no {kept} of them come first: "
                f"the views share {ones} directions on {count} samples. {remedy}"
            )
