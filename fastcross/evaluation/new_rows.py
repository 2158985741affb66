"""How the classes will look to a bridge in rows that it was not fitted on.

Every rule sees a measured row only through its canonical variates v, or s = ρv, the estimate of u.
On the pairs themselves s is too good. Leaving pair i out would give (s - h u) / (1 - h), where h is
its leverage; with the mean leverage for h, as in generalised cross-validation, that is linear in
the pair, so its moments follow from those of the pairs.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastcross.bridges.regression import Canonical, Regression
from fastcross.data.arrays import Array
from fastcross.evaluation.forecast_ridge import regression_ridge, with_view_ridge
from fastcross.kernels.projection import Projection
from fastcross.linalg.moments import Moments
from fastcross.linalg.ridge import with_ridge
from fastcross.linalg.tolerances import LEAST_KEPT
from fastcross.linalg.views import View
from fastcross.linalg.whitening import UnsolvableError, whitener

_LEAST_CORRELATION = 1e-7
_FIRST_BLOCK = 4  # variables whose means are drawn together as one
# A ridge moves class signal into noise, so carrying classes wants far less than prediction does.
_RIDGE_SHARE = 0.03
_TINY_RIDGE = 1e-3  # of the mean variance
_LEAST_WITHIN = 1e-9  # of the scatter between classes, so that rounding leaves no variance below 0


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

    def class_means(self, pairs: Moments, bridge: Regression) -> Array:
        edge = len(bridge.measured.origin)
        measured = bridge.measured.encoder(self.on_measured)(pairs.means[:, :edge])
        return measured + bridge.reference.encoder(self.on_reference)(pairs.means[:, edge:])

    def beside(self, other: "Variables") -> "Variables":
        return Variables(
            np.hstack([self.on_measured, other.on_measured]),
            np.hstack([self.on_reference, other.on_reference]),
        )

    def scatter_with(self, other: "Variables", bridge: Regression) -> Array:
        """Over the pairs, about their mean."""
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
        if 1 - _leverage(measured) < LEAST_KEPT:  # take the limit of small ridges
            squares = measured.scatter.diagonal()
            units = float(squares.mean()) if measured.shared_units else squares
            if measured.span and measured.span.units is not None:
                units = units * measured.span.units**2
            measured = replace(measured, ridge=_TINY_RIDGE * units)
            if 1 - _leverage(measured) < LEAST_KEPT:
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

    def carry(
        self,
        known: Variables,
        counts: Array,
        means: Array,
        covariances: Array,
        pairs: Moments | None,
    ) -> tuple[Array, Array]:
        """The classes in s, from their moments in the ``known`` variables.

        ``pairs`` are the class means of the pairs, if they are labelled. The regression of s on the
        known variables is then within classes, and each class has an intercept of its own.
        """
        bridge, h = self.canonical, self._leverage
        s = Variables(
            bridge.measured_weights * bridge.correlations / (1 - h),
            bridge.reference_weights * -h / (1 - h),
        )
        both, edge = known.beside(s), means.shape[1]
        scatter, count = both.scatter_with(both, bridge), bridge.measured.count
        centres, noise_in_means = np.zeros((1, len(scatter))), 0.0
        if pairs is not None:
            centres, noise_in_means = both.class_means(pairs, bridge), counts.sum() / pairs.count
            scatter -= (1 - _LEAST_WITHIN) * (centres.T * pairs.counts) @ centres
            count -= len(centres) - 1
        gain, noise = self._regression(scatter, edge, count)
        means = (means - centres[:, :edge]) @ gain + centres[:, edge:]
        return expected_classes(counts, means, gain.T @ covariances @ gain, noise, noise_in_means)

    def _regression(self, joint: Array, edge: int, count: int) -> tuple[Array, Array]:
        """The gain and noise covariance with which the variables from ``edge`` follow those before."""
        scatter, cross, total = joint[:edge, :edge], joint[:edge, edge:], joint[edge:, edge:]
        shared = self.canonical.reference.span is not None, True
        ridge = regression_ridge(scatter, cross, total.diagonal(), count, shared)
        units = scatter.diagonal().mean() if shared[0] else scatter.diagonal()
        whiten = whitener(with_ridge(scatter, _RIDGE_SHARE * np.minimum(ridge, units)))
        gain = whiten @ (whiten.T @ cross)
        return gain, (total - gain.T @ scatter @ gain) / (count - 1)


def expected_classes(
    counts: Array, means: Array, covariances: Array, noise: Array, noise_in_means: float = 0.0
) -> tuple[Array, Array]:
    """Sample moments drawn together by as much as chance has set them apart, with ``noise`` added.

    A classifier has learnt the chance differences too, and would get credit for them. This is
    James and Stein's rule for the means, and Ledoit and Wolf's for the covariances.
    ``noise_in_means`` is the multiple of ``noise`` that the means were sampled with.
    """
    freedom = np.maximum(counts - 1, 1e-9)
    pooled = np.average(covariances, 0, freedom) if len(covariances) > 1 else covariances[0]
    means = _expected_means(counts, means, pooled + noise, pooled + noise_in_means * noise)
    if len(covariances) > 1:
        whiten = whitener(pooled + noise)
        own = whiten.T @ covariances @ whiten
        # A sample covariance's expected squared error, times its degrees of freedom.
        errors = (own**2).sum(axis=(1, 2)) + own.trace(0, 1, 2) ** 2
        chance = (errors * freedom / (freedom + 1)) @ (1 - freedom / freedom.sum())
        spread = freedom @ ((own - whiten.T @ pooled @ whiten) ** 2).sum(axis=(1, 2))
        covariances = pooled + _unexplained(chance, spread) * (covariances - pooled)
    return means, covariances + noise


def _expected_means(counts: Array, means: Array, within: Array, sampled: Array) -> Array:
    """James and Stein's rule in blocks of doubling size, as the leading variables carry the most.

    One block would not do. With as many variables as rows, some direction has no spread within
    the classes by chance alone, and along it any means are far apart.
    """
    centre = counts @ means / counts.sum()
    offsets, start = means - centre, 0
    while start < len(centre):
        block = slice(start, max(2 * start, _FIRST_BLOCK))
        whiten = whitener(within[block, block])
        spread = counts @ ((offsets[:, block] @ whiten) ** 2).sum(axis=1)
        chance = (len(counts) - 1) * np.vdot(whiten, sampled[block, block] @ whiten)
        offsets[:, block] *= _unexplained(chance, spread)
        start = block.stop
    return centre + offsets


def _unexplained(chance: float, spread: float) -> float:
    return 1 - chance / spread if spread > chance else 0.0
