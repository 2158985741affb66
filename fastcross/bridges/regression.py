"""LMMSE, CCA and the channel, from the scatter of pairs. x is the reference view, y the measured."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from fastcross.bridges.choice import channel_views
from fastcross.bridges.model import BridgeModel
from fastcross.data.arrays import Array
from fastcross.kernels.projection import Chain, Projection
from fastcross.linalg.canonical import canonical_weights
from fastcross.linalg.leading import LeadingSpan
from fastcross.linalg.moments import Moments
from fastcross.linalg.ridge import Requested, Ridge
from fastcross.linalg.sample import Sample
from fastcross.linalg.views import View
from fastcross.runtime.memory import check_memory
from fastcross.runtime.products import gram, product


@dataclass(frozen=True, eq=False)
class Regression(BridgeModel):
    """x̂ = μx + Sxy Syy⁻¹ (y - μy), with the ridge in Syy."""

    saved: ClassVar[tuple[str, ...]] = (
        "estimate",
        "ridge",
        "reference_mean",
        "rank",
        "_tall_error",
    )

    gain = sharpening = 0.0  # see `Sharpened`

    measured: View
    reference: View
    cross: Array  # Syx
    sample: Sample | None = field(default=None, kw_only=True)  # of the pairs

    @cached_property
    def ridge(self) -> Ridge | tuple[Ridge, Ridge]:
        return self.measured.ridge

    @cached_property
    def reference_mean(self) -> Array:  # type: ignore[override]
        return self.reference.origin

    @property
    def truncated(self) -> bool:
        """Whether PCA has cut either view."""
        return self.measured.axes is not None or self.reference.axes is not None

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        """W and D, such that x̂ - μx = D Wᵀ(y - μy) in the views' coordinates."""
        directions = product(self.cross.T, self.measured.whitener)
        axes = self.reference.axes
        return self.measured.whitener, directions if axes is None else axes @ (axes.T @ directions)

    @cached_property
    def rank(self) -> int:
        latent, axes = self.factors[0].shape[1], self.reference.axes
        return latent if axes is None else min(latent, axes.shape[1])

    @cached_property
    def estimate(self) -> Chain:
        weights, directions = self.factors
        return Chain(self.measured.encoder(weights), self.reference.decoder(directions))

    def error_scatter(self) -> Array:
        """Sxx - Sxy Syy⁻¹ Syx where nothing is truncated, in the reference's coordinates."""
        weights, directions = self.factors
        explained = product(directions, product(weights.T, self.cross))
        return self.reference.scatter - explained - explained.T + gram(directions.T)

    def channel(self, noise: Requested, gain: Requested, gain_share: float = 1.0) -> "Canonical":
        """The channel y ≈ Hx + b, with residual covariance R, as a CCA with all its components.

        ``noise`` is the ridge of R and ``gain`` that of H; see `channel_views`.
        """
        assert self.sample
        views = self.measured, self.reference, self.cross
        return Canonical.solve(*channel_views(self.sample, views, noise, gain, gain_share), None)

    @property
    def error_covariance(self) -> Array:
        return self._error_covariance() if self._tall_error is None else self._tall_error.copy()

    @cached_property
    def _tall_error(self) -> Array | None:
        """The error covariance, to be saved; None for a wide view, whose rows are smaller."""
        return None if self.reference.span else self._error_covariance()

    def _error_covariance(self) -> Array:
        view = self.reference
        check_memory(
            2 * len(view.origin) ** 2, "the error covariance", "reduce the reference view first"
        )
        if isinstance(view.span, LeadingSpan):  # most of the error lies outside it
            assert self.sample
            y, x = self.sample.views
            weights, back = self.factors[0], view.directions(self.factors[1])
            explained = back @ (self.measured.encoder(weights)(y).T @ (x - view.origin))
            scatter = Moments.of_views([x], None).scatter[0] + back @ back.T
            return (scatter - explained - explained.T) / view.freedom()
        return view.directions(view.directions(self.error_scatter()).T) / view.freedom()


@dataclass(frozen=True, eq=False)
class Canonical(Regression):
    """u = Aᵀx and v = Bᵀy, of unit ridged variance; uᵢ correlates only with vᵢ, by ρᵢ.

    The estimate of u is ρv, and the way back to x is Px A.
    """

    saved: ClassVar = (*Regression.saved, "correlations", "to_u", "to_v")

    correlations: Array
    measured_weights: Array  # B
    reference_weights: Array  # A

    @classmethod
    def solve(
        cls,
        measured: View,
        reference: View,
        cross: Array,
        components: int | None,
        sample: Sample | None = None,
    ) -> "Canonical":
        weights = canonical_weights(measured, reference, cross, components)
        return cls(measured, reference, cross, *weights, sample=sample)

    @cached_property
    def ridge(self) -> tuple[Ridge, Ridge]:
        return self.measured.ridge, self.reference.ridge

    @cached_property
    def factors(self) -> tuple[Array, Array]:
        unit = np.sqrt(self.measured.freedom())
        back = self.reference.loadings(self.reference_weights)
        return self.measured_weights / unit, back * self.correlations / unit

    @cached_property
    def to_u(self) -> Projection:
        return self.reference.encoder(self.reference_weights)

    @cached_property
    def to_v(self) -> Projection:
        return self.measured.encoder(self.measured_weights)

    def to_estimated_u(self) -> Projection:
        return Projection(self.to_v.origin, self.to_v.matrix * self.correlations)
