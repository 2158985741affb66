"""How the classes will look to a bridge in rows that it was not fitted on.

Every rule sees a measured row only through its canonical variates v, or s = ρv, the estimate of u.
On the pairs themselves s is too good. Leaving pair i out would give (s - h u) / (1 - h), where h is
its leverage; with the mean leverage for h, as in generalised cross-validation, that is linear in
the pair, so its moments follow from those of the pairs.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastcross.kernels.projection import Projection
from fastcross.statistics.bridges import Canonical, Regression
from fastcross.statistics.ridge import regression_ridge, with_ridge
from fastcross.statistics.views import View, with_view_ridge
from fastcross.statistics.whitening import UnsolvableError, whitener
from fastcross.validation import Array

_LEAST_CORRELATION = 1e-7
# A ridge moves class signal into noise, so carrying classes wants far less than prediction does.
_RIDGE_SHARE = 0.03
_LEAST_SLACK = 1e-5  # of 1 - h; below it the held-out estimate is 0 / 0
_TINY_RIDGE = 1e-3  # of the mean variance


@dataclass(frozen=True, eq=False)
class Variables:
    """Linear functions of a centred pair, as columns of weights on each view's coordinates."""

    on_measured: Array
    on_reference: Array

    @classmethod
    def of(cls, bridge: Regression, weights: Array, estimated: bool) -> "Variables":
        """``weights``ᵀx, or if ``estimated`` ``weights``ᵀx̂."""
        if not estimated:
            return cls(np.zeros((len(bridge.cross), weights.shape[1])), weights)
        left, directions = bridge.factors
        return cls(left @ (directions.T @ weights), np.zeros_like(weights))

    def scatter_with(self, other: "Variables", bridge: Regression) -> Array:
        y, x = other.on_measured, other.on_reference
        with_measured = bridge.measured.scatter @ y + bridge.cross @ x
        with_reference = bridge.cross.T @ y + bridge.reference.scatter @ x
        return self.on_measured.T @ with_measured + self.on_reference.T @ with_reference


def _leverage(view: View) -> float:
    return float(1 + np.vdot(view.whitener, view.scatter @ view.whitener)) / view.count


class NewRows:
    """The variable s of a bridge, or of a channel, in new rows."""

    def __init__(self, bridge: Regression) -> None:
        measured, reference, cross = bridge.measured, bridge.reference, bridge.cross
        if 1 - _leverage(measured) < _LEAST_SLACK:  # take the limit of small ridges
            squares = measured.scatter.diagonal()
            units = float(squares.mean()) if measured.shared_units else squares
            measured = replace(measured, ridge=_TINY_RIDGE * units)
            if 1 - _leverage(measured) < _LEAST_SLACK:
                raise UnsolvableError(
                    "the bridge reproduces its pairs exactly, so they do not show its error: "
                    "use ridge='auto' or a larger ridge"
                )
        if not isinstance(bridge, Canonical):
            reference = with_view_ridge(reference, "auto", measured, cross.T)
            bridge = Canonical.solve(measured, reference, cross, None)
        elif measured is not bridge.measured:
            bridge = Canonical.solve(measured, reference, cross, len(bridge.correlations))
        self.canonical, self._leverage = bridge, _leverage(measured)

    def as_measured(self) -> Projection:
        """From s to a measured row that has it."""
        view, rho = self.canonical.measured, self.canonical.correlations
        from_v = view.loadings(self.canonical.measured_weights) / (view.count - 1)
        return view.decoder(from_v / np.where(rho > _LEAST_CORRELATION, rho, np.inf))

    def regression(self, known: Variables) -> tuple[Array, Array]:
        """The gain and the noise covariance with which s follows the ``known`` variables."""
        bridge, h = self.canonical, self._leverage
        count = bridge.measured.count
        s = Variables(
            bridge.measured_weights * bridge.correlations / (1 - h),
            bridge.reference_weights * -h / (1 - h),
        )
        scatter, cross = known.scatter_with(known, bridge), known.scatter_with(s, bridge)
        total = s.scatter_with(s, bridge)
        shared = bridge.reference.span is not None, True
        ridge = regression_ridge(scatter, cross, total.diagonal(), count, shared)
        units = scatter.diagonal().mean() if shared[0] else scatter.diagonal()
        whiten = whitener(with_ridge(scatter, _RIDGE_SHARE * np.minimum(ridge, units)))
        gain = whiten @ (whiten.T @ cross)
        return gain, (total - gain.T @ scatter @ gain) / (count - 1)


def expected_classes(
    counts: Array, means: Array, covariances: Array, noise: Array
) -> tuple[Array, Array]:
    """Sample moments drawn together by as much as chance has set them apart, with ``noise`` added.

    A classifier has learnt the chance differences too, and would get credit for them. This is
    James and Stein's rule for the means, and Ledoit and Wolf's for the covariances.
    """
    freedom = np.maximum(counts - 1, 1e-9)
    pooled = np.average(covariances, 0, freedom) if len(covariances) > 1 else covariances[0]
    whiten = whitener(pooled + noise)
    centre = counts @ means / counts.sum()
    spread = counts @ (((means - centre) @ whiten) ** 2).sum(axis=1)
    kept = _unexplained((len(counts) - 1) * np.vdot(whiten, pooled @ whiten), spread)
    means = centre + kept * (means - centre)
    if len(covariances) > 1:
        own = whiten.T @ covariances @ whiten
        # A sample covariance's expected squared error, times its degrees of freedom.
        errors = (own**2).sum(axis=(1, 2)) + own.trace(0, 1, 2) ** 2
        chance = (errors * freedom / (freedom + 1)) @ (1 - freedom / freedom.sum())
        spread = freedom @ ((own - whiten.T @ pooled @ whiten) ** 2).sum(axis=(1, 2))
        covariances = pooled + _unexplained(chance, spread) * (covariances - pooled)
    return means, covariances + noise


def _unexplained(chance: float, spread: float) -> float:
    return 1 - chance / spread if spread > chance else 0.0
