"""LMMSE and CCA: estimating the reference view from the measured one."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from fastcross.bridges.regression import Canonical, Regression
from fastcross.bridges.significance import Significance
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import Inputs
from fastcross.data.pairing import check_same_length
from fastcross.data.rows import as_target
from fastcross.data.stacks import Shape, check_like, image_shape
from fastcross.data.tables import column_names
from fastcross.estimator import Estimator
from fastcross.kernels.projection import Chain
from fastcross.linalg.ridge import as_ridge, per_view
from fastcross.linalg.sample import Sample
from fastcross.linalg.views import split_views
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.checks import check_count
from fastcross.runtime.threads import blas_for


class BaseBridge(RegressorMixin, Estimator):
    """A regressor of the reference view on the measured one."""

    _input = "measured"
    # scikit-learn takes every argument that is not called X or y for metadata.
    __metadata_request__fit: ClassVar = {"reference": True, "measured": UNUSED}
    __metadata_request__predict: ClassVar = {"measured": UNUSED}

    n_reference_features_: int
    _reference_names: list[Any] | None = None
    _reference_images: Shape = None

    def _remember_reference(self, reference: Any) -> None:
        self._reference_names = column_names(reference)
        self._reference_images = image_shape(reference)

    def _share_inputs(self, owner: Estimator, names: list[Any] | None, images: Shape) -> None:
        """Expect the measured view of the estimator that solved this bridge, and this reference view."""
        if hasattr(owner, "feature_names_in_"):
            self.feature_names_in_ = owner.feature_names_in_
        self._image_shape = owner._image_shape
        self._reference_names, self._reference_images = names, images

    def _reference_rows(self, data: Any, name: str = "reference") -> Rows:
        """Rows like the reference rows that the bridge was fitted on."""
        rows, source = as_target(data)[0], "the bridge's reference view"
        known = self._reference_width, self._reference_names, self._reference_images
        check_like(data, rows, name, source, *known)
        return rows

    @property
    def _reference_width(self) -> int:
        return self.n_reference_features_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class Bridge(BaseBridge):
    """A bridge that is solved from a `Sample` of the pairs, and so can learn by batches."""

    __metadata_request__partial_fit: ClassVar = {"reference": True, "measured": UNUSED}

    pca: Any
    _solution: Regression

    def fit(self, measured: Any, y: Any = None, *, reference: Any = None) -> Self:
        """Learn from pairs: ``fit(measured, reference)``.

        The reference rows are the second argument, or go by keyword where a pipeline needs that
        place for its labels.
        """
        return self._learn(measured, y if reference is None else reference, partial=False)

    def partial_fit(self, measured: Any, y: Any = None, *, reference: Any = None) -> Self:
        """Add a batch of pairs. Any split into batches gives the result of one `fit`."""
        return self._learn(measured, y if reference is None else reference, partial=True)

    def _learn(self, measured: Any, reference: Any, partial: bool) -> Self:
        earlier = getattr(self, "_pairs", None) if partial else None
        with self._fitting():
            rows = self._training_rows(measured, bool(earlier))
            target, flat = as_target(reference)
            if earlier:
                self._reference_rows(reference)
            else:
                self._flat = flat
                self._remember_reference(reference)
            check_same_length(measured=rows, reference=target)
            with (
                Inputs(measured=rows, reference=target),
                blas_for(max(min(rows.shape), min(target.shape))),
                self._solving(partial),
            ):
                self._solve(Sample.of([rows, target]).after(earlier))
        return self

    def _solve(self, pairs: Sample) -> Self:
        self._pairs = pairs
        self._solution = self._solve_pairs(pairs)
        self.n_features_in_, self.n_reference_features_ = pairs.widths
        return self

    def _solve_pairs(self, pairs: Sample) -> Regression:
        raise NotImplementedError

    @property
    def _estimate(self) -> Chain:
        return self._solution.estimate

    def _pca(self) -> tuple[Any, Any]:
        return per_view(tuple(self.pca) if isinstance(self.pca, list) else self.pca, "pca")

    @property
    def _reference_width(self) -> int:
        return self._pairs.widths[1]  # known before the batches give a model

    def predict(self, measured: Any) -> Array:
        """The estimated reference rows."""
        rows = self._rows(measured)
        estimates = self._apply(self._estimate.finite, rows, 0)
        return estimates[:, 0] if self._flat else estimates

    @property
    def error_covariance_(self) -> Array:
        """The covariance of the error of `predict`, (p, p). It is formed when asked for."""
        self._check_fitted()
        return self._solution.error_covariance()


class LMMSE(Bridge):
    """The linear estimate of least mean squared error: x̂ = μx + Pxy Py⁻¹ (y - μy).

    Parameters
    ----------
    ridge : "auto", a number, or one per measured feature
        Added to the diagonal of the measured view's scatter. 0 is the textbook method; "auto"
        is chosen by generalised cross-validation.
    pca : a count, a share of the variance, or (measured, reference), optional
        The principal components to keep of each view first. None keeps a view whole.

    Attributes
    ----------
    ridge_, error_covariance_, n_reference_features_
    """

    def __init__(self, ridge: Any = "auto", pca: Any = None) -> None:
        self.ridge = ridge
        self.pca = pca

    def _solve_pairs(self, pairs: Sample) -> Regression:
        ridges = as_ridge(self.ridge, pairs.widths[0]), 0.0
        solution = Regression(*split_views(pairs, ridges, self._pca()))
        self.ridge_ = solution.measured.ridge
        return solution

    def _choices(self) -> dict[str, Any]:
        return {"ridge": self.ridge_}


class CCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Bridge):
    """Canonical correlation analysis: the most correlated variates, u of x and v of y.

    With all components, `predict` equals that of `LMMSE`. Each u is signed to correlate positively
    with the reference feature that it follows most closely, and v to correlate positively with u.

    Parameters
    ----------
    n_components : int, optional
        The default is all. There are never more than the rank of either view.
    ridge : "auto", a number, one per feature, or a tuple (measured, reference) of those
        As for `LMMSE`; "auto" gives each view the ridge with which it predicts the other best.
    pca : as for `LMMSE`

    Attributes
    ----------
    correlations_, n_components_, ridge_, error_covariance_, n_reference_features_
    """

    __metadata_request__transform: ClassVar = {"measured": UNUSED}
    _solution: Canonical

    def __init__(
        self, n_components: int | None = None, ridge: Any = "auto", pca: Any = None
    ) -> None:
        self.n_components = n_components
        self.ridge = ridge
        self.pca = pca

    def _solve_pairs(self, pairs: Sample) -> Canonical:
        if self.n_components is not None:
            narrowest = min(w + h for w, h in zip(pairs.widths, pairs.hidden, strict=True))
            check_count(
                self.n_components, "n_components", narrowest, "the features of the narrower view"
            )
        given = per_view(self.ridge, "ridge")
        ridges = as_ridge(given[0], pairs.widths[0]), as_ridge(given[1], pairs.widths[1])
        solution = Canonical.solve(*split_views(pairs, ridges, self._pca()), self.n_components)
        _refuse_trivial(solution)
        self.ridge_ = solution.measured.ridge, solution.reference.ridge
        self.correlations_ = solution.correlations
        self.n_components_ = self._n_features_out = len(solution.correlations)
        return solution

    def _choices(self) -> dict[str, Any]:
        return {"ridge": self.ridge_}

    def significance(self) -> Significance:
        """Wilks' tests of the correlations that the pairs have without a ridge, after any PCA."""
        self._check_fitted()
        return Significance.of(self._solution)

    def transform(self, measured: Any, y: Any = None) -> Array:
        """The measured view's variates v. Their variance is 1 at ``ridge=0``.

        ``y`` is ignored, as in a pipeline: `transform_reference` gives the other view's variates.
        """
        rows = self._rows(measured)
        return self._apply(self._solution.to_v.finite, rows, 0)

    def transform_reference(self, reference: Any) -> Array:
        """The reference view's variates u."""
        self._check_fitted()
        rows = self._reference_rows(reference)
        return self._apply(self._solution.to_u.finite, rows, 0, name="reference")


def _refuse_trivial(solution: Canonical) -> None:
    views = solution.measured, solution.reference
    if any(np.any(view.ridge) for view in views):
        return
    if solution.cross.shape == views[0].scatter.shape == views[1].scatter.shape:
        gap = views[0].scatter + views[1].scatter - solution.cross - solution.cross.T
        if gap.trace() <= 1e-12 * solution.cross.trace():
            return  # the views are the same, so the correlations really are 1
    for view in views:
        if view.whitener.shape[1] >= view.count - 1:
            raise UnsolvableError(
                f"with ridge=0 every correlation is trivially 1: {view.name} has rank "
                f"{view.whitener.shape[1]}, and can match anything on {view.count} samples. "
                "Use ridge='auto', fewer components in pca, or more pairs"
            )
