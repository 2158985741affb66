"""The estimator around a linear bridge's model."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from fastcross.bridges.model import BridgeModel
from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.batch import Batch, read_groups
from fastcross.data.finite import Inputs
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_target
from fastcross.data.schema import Schema
from fastcross.data.weights import (
    read_weights,
)
from fastcross.estimator import R2Mixin, ScreenedEstimator, from_model
from fastcross.gaps import FillingEstimator, taking_gaps
from fastcross.kernels.projection import Map, Projection
from fastcross.linalg.ridge import per_view
from fastcross.linalg.sample import Sample
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.memory import check_memory


class _Transformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, FillingEstimator, ScreenedEstimator
):
    """scikit-learn wraps ``transform`` for ``set_output``, and renames its first argument X."""

    def transform(self, X: Data) -> Array:
        rows = self._rows(X)
        return self._apply(self._transformation.finite, rows, 0)

    @property
    def _transformation(self) -> Map:
        raise NotImplementedError


class Bridge(R2Mixin, _Transformer, auto_wrap_output_keys=None):
    """A linear regressor of the reference view on the measured one. A subclass gives `solve`."""

    # scikit-learn takes every argument that is not called X or y for metadata.
    __metadata_request__fit: ClassVar = {"reference": True, "groups": True, "measured": UNUSED}
    __metadata_request__partial_fit: ClassVar = __metadata_request__fit
    __metadata_request__predict: ClassVar = {"measured": UNUSED}
    __metadata_request__transform: ClassVar = {"measured": UNUSED}

    _input = "measured"
    _flat = False  # whether the reference view came as one number per row
    model_: BridgeModel
    reference_schema_: Schema
    ridge_ = from_model("ridge")

    def solve(self, pairs: Sample) -> BridgeModel:
        """The model of a sample of pairs. The estimator stays as it is."""
        raise NotImplementedError

    def sample(self, measured: Rows, reference: Rows, weights: Array | None = None) -> Sample:
        """What `solve` needs of these pairs."""
        return Sample.for_axes([measured, reference], self.wanted_axes(), weights)

    def wanted_axes(self) -> tuple[object, object]:
        """The ``pca`` of each view."""
        pca = getattr(self, "pca", None)
        return per_view(tuple(pca) if isinstance(pca, list) else pca, "pca")

    def solve_alone(self, pairs: Sample) -> BridgeModel:
        """The model of its own `fit`, where no rule or matcher builds on it."""
        return self.solve(pairs)

    def check_views(self, measured: Schema, reference: Schema) -> None:
        """Refuse views that this kind of bridge cannot join."""

    def fit(
        self,
        measured: Data,
        y: Data = None,
        *,
        reference: Data = None,
        groups: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Learn the bridge from pairs: ``fit(measured, reference)``.

        A very large sparse matrix may be kept without a copy, so do not change it in place while
        the model is in use.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            The measured view of the pairs.
        y : array-like of shape (n_samples, n_reference_features) or (n_samples,), default=None
            Their reference view. Ignored if `reference` is given.
        reference : array-like of shape (n_samples, n_reference_features), default=None
            The reference view by keyword, for a pipeline that passes its labels as `y`.
        groups : array-like of shape (n_samples,), default=None
            A name for each pair, such as its subject. Pairs that share one are held out together
            when an "auto" is chosen. Copies of a pair are found without it.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each pair counts.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._learn(
            measured, y if reference is None else reference, groups, sample_weight, partial=False
        )

    def partial_fit(
        self,
        measured: Data,
        y: Data = None,
        *,
        reference: Data = None,
        groups: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Add a batch of pairs. Any split into batches gives the result of one `fit`.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            The measured view of the pairs.
        y : array-like of shape (n_samples, n_reference_features) or (n_samples,), default=None
            Their reference view. Ignored if `reference` is given.
        reference : array-like of shape (n_samples, n_reference_features), default=None
            The reference view by keyword, for a pipeline that passes its labels as `y`.
        groups : array-like of shape (n_samples,), default=None
            A name for each pair, such as its subject. Pairs that share one are held out together
            when an "auto" is chosen. Copies of a pair are found without it.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each pair counts.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._learn(
            measured, y if reference is None else reference, groups, sample_weight, partial=True
        )

    @taking_gaps
    def _learn(
        self, measured: Data, reference: Data, groups: Data, sample_weight: Data, partial: bool
    ) -> Self:
        earlier = self._earlier_sample() if partial else None
        measured, reference, groups, sample_weight = aligned(
            measured=measured, reference=reference, groups=groups, sample_weight=sample_weight
        )
        with self._fitting():
            rows = self._training_rows(measured, bool(earlier))
            if earlier:
                target = self.read_reference(reference)
            else:
                target, self._flat = as_target(reference)
                self.reference_schema_ = Schema.of(reference, target)
            check_same_length(measured=rows, reference=target)
            schemas = self.schema_, self.reference_schema_
            self.check_views(*schemas)
            batch = Batch(
                rows,
                target,
                groups=read_groups(groups, measured=rows),
                weights=read_weights(sample_weight, measured=rows),
            )
            with (
                Inputs(measured=rows, reference=target),
                serial_blas(),
                self._solving(partial),
            ):
                widths = rows.shape[1], target.shape[1]
                batches, sample, screening = self._admitted(batch, widths, earlier)
                for part in batches:
                    sample = self.sample(part.measured, part.reference, part.weights).after(sample)
                assert sample
                self.sample_ = replace(sample, subset=screening.pairs) if screening else sample
                self.model_ = self.for_columns(*schemas).solve_alone(self.sample_)
        return self

    def read_reference(self, data: Data, name: str = "reference") -> Rows:
        """Checked rows like the reference rows that the bridge was fitted on."""
        rows = as_target(data)[0]
        self.reference_schema_.check(data, rows, name, "the bridge's reference view")
        return rows

    def predict(self, measured: Data) -> Array:
        """Estimate the reference view of each measured row.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            Rows of the measured view.

        Returns
        -------
        ndarray of shape (n_samples, n_reference_features) or (n_samples,)
            The estimates, in one dimension if `fit` was given the reference view in one.
        """
        rows = self._rows(measured)
        estimates = self._apply(self.model_.estimate.finite, rows, 0)
        return estimates[:, 0] if self._flat else estimates

    def transform(self, measured: Data, y: Data = None) -> Array:
        """Map measured rows to their estimates, or for `CCA` to their canonical variates.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            Rows of the measured view.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_reference_features) or (n_samples, n_components)
            The mapped rows, always in two dimensions.
        """
        return super().transform(measured)

    def fit_transform(
        self,
        measured: Data,
        y: Data = None,
        *,
        reference: Data = None,
        groups: Data = None,
        sample_weight: Data = None,
    ) -> Array:
        """Fit on the pairs, and transform their measured rows.

        Parameters
        ----------
        measured : array-like of shape (n_samples, n_measured_features)
            The measured view of the pairs.
        y : array-like of shape (n_samples, n_reference_features) or (n_samples,), default=None
            Their reference view. Ignored if `reference` is given.
        reference : array-like of shape (n_samples, n_reference_features), default=None
            The reference view by keyword, for a pipeline that passes its labels as `y`.
        groups : array-like of shape (n_samples,), default=None
            A name for each pair, such as its subject. Pairs that share one are held out together
            when an "auto" is chosen. Copies of a pair are found without it.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each pair counts.

        Returns
        -------
        ndarray of shape (n_samples, n_reference_features) or (n_samples, n_components)
            What `transform` gives for `measured`.
        """
        given = {"groups": groups, "sample_weight": sample_weight}
        more = {k: v for k, v in given.items() if v is not None}  # a subclass's fit may take none
        return self.fit(measured, y, reference=reference, **more).transform(measured)

    @property
    def _transformation(self) -> Map:
        return self.model_.estimate

    @property
    def _n_features_out(self) -> int:
        return self.n_reference_features_

    @property
    def n_reference_features_(self) -> int:
        self._check_fitted()
        return self.reference_schema_.width

    def _affine_map(self) -> Projection:
        size = self.n_reference_features_ * self.n_features_in_
        check_memory(2 * size, "the coefficients", "use predict, which needs no such matrix")
        return self.model_.estimate.merged()

    @property
    def coef_(self) -> Array:
        matrix = np.array(self._affine_map().matrix.T)
        return matrix[0] if self._flat else matrix

    @property
    def intercept_(self) -> Array:
        self._check_fitted()
        intercept = self.model_.estimate(np.zeros((1, self.n_features_in_)))[0]
        return intercept[0] if self._flat else intercept

    def _choices(self) -> dict[str, object]:
        return {"ridge": self.ridge_}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
