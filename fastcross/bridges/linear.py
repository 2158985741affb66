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
    """The linear estimate of least mean squared error: x̂ = μx + Pxy Py⁻¹ (y - μy).

    Parameters
    ----------
    ridge : "auto", a number, or one per measured feature
        Added to the diagonal of the measured view's scatter. 0 is the textbook method; "auto"
        is the one that predicts held-out pairs best, with one unit for all features or one for each.
    pca : a count, a share of the variance, or (measured, reference), optional
        The principal components to keep of each view first. None keeps a view whole.
    gain : "auto" or a number
        For views of one width: the ridge shrinks the estimate toward this multiple of y, with
        each feature scaled to the deviation that it has in x.
    sharpening : "auto", or a number from 0 to 1
        The share by which the estimate's weak directions are stretched, and its strong ones shrunk.
        It then finds more of the true row's neighbours, at a slightly larger squared error.
        Both are "auto" for embeddings: dense reference rows of unit length, under an "auto" ridge
        and no ``pca``. Otherwise, and as the bridge of another estimator, "auto" is 0.
    outliers : "auto", or a list of rows
        Training rows to leave out. "auto" finds gross ones if the ridge is "auto"; () keeps all.
    gaps : as for `QuadraticClassifier`

    Attributes
    ----------
    coef_, intercept_, ridge_, gain_, sharpening_, n_reference_features_
    outliers_ : the indices of the pairs that were left out
    error_covariance_ : (reference features, reference features)
        That of x - x̂, without gain or sharpening. It is formed when asked for.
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
    """Canonical correlation analysis: the most correlated variates, u of x and v of y.

    `transform` gives v and `transform_reference` u, of variance 1 at ``ridge=0``. With all
    components, `predict` equals that of `LMMSE`. Each u is signed to correlate positively
    with the reference feature that it follows most closely, and v to correlate positively with u.

    Parameters
    ----------
    n_components : int, optional
        The default is all. There are never more than the rank of either view.
    ridge : "auto", a number, one per feature, or a tuple (measured, reference) of those
        As for `LMMSE`; "auto" gives each view the ridge with which it predicts the other best.
    pca, outliers : as for `LMMSE`

    Attributes
    ----------
    correlations_, n_components_
    measured_weights_, reference_weights_ : (features, components)
        v = (y - measured_mean_) @ measured_weights_, and u likewise.
    measured_mean_, reference_mean_
    coef_, intercept_, ridge_, error_covariance_, n_reference_features_, outliers_ : as for `LMMSE`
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
        """Wilks' tests of the correlations that the pairs have without a ridge, after any PCA."""
        self._check_fitted()
        return Significance.of(self.model_)

    @property
    def _transformation(self) -> Map:
        return self.model_.to_v

    def transform_reference(self, reference: Data) -> Array:
        """The reference view's variates u."""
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
