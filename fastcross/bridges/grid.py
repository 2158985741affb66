"""The bridge between views on one grid, where feature j means the same in both.

With x and y centred, α = Σxᵀy / Σyᵀy and d = x - αy. The estimate is x̂ = αy plus the ridge
regression of d on y, and the ridged covariance of d says which differences to overlook.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastcross.bridges.model import BridgeModel
from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.kernels.projection import Chain, Map, Projection
from fastcross.linalg.moments import Moments
from fastcross.linalg.ridge import with_ridge
from fastcross.linalg.sample import Sample
from fastcross.linalg.span import centre, gram_matrix
from fastcross.linalg.tolerances import NOISE
from fastcross.linalg.whitening import UnsolvableError, spectrum
from fastcross.runtime.threads import cut

_SLAB_ITEMS = 2**21


class Stretch(Map):
    """With c = row - origin, the map gain · c + (c @ left) @ right + offset, with no square matrix."""

    offset: Array | float = 0.0

    def __init__(
        self, origin: Array, gain: float, left: Array | None = None, right: Array | None = None
    ) -> None:
        self.origin, self.gain = origin, gain
        self.steps = []
        if left is not None and right is not None:
            self.steps = [Projection(origin, left), Projection(np.zeros(len(right)), right)]

    def __call__(self, rows: Rows) -> Array:
        out = np.empty(rows.shape)
        for slab in cut(len(out), max(_SLAB_ITEMS // out.shape[1], 32)):
            block = np.asarray(rows[slab])
            with np.errstate(all="ignore"):
                np.subtract(block, self.origin, out=out[slab], dtype=np.float64)
                out[slab] *= self.gain
                if self.steps:
                    out[slab] += self.steps[1](self.steps[0](block))
        return np.add(out, self.offset, out=out) if np.ndim(self.offset) else out

    def finite(self, rows: Rows) -> Array:
        return check_result(self(rows))

    def merged(self) -> Projection:
        width = len(self.origin)
        low_rank = Chain(*self.steps).merged().matrix if self.steps else np.zeros((width, width))
        return Projection(
            self.origin, with_ridge(low_rank, self.gain), np.zeros(width) + self.offset
        )


@dataclass(frozen=True, eq=False)
class Grid(BridgeModel):
    saved = ("gain", "ridge", "reference_mean", "centred_estimate", "whiten")

    gain: float  # α
    ridge: tuple[float, float]  # of the regression, and of the covariance of d
    reference_mean: Array  # μx
    centred_estimate: Projection | Stretch  # y to x̂ - μx
    whiten: Projection | Stretch  # of centred reference rows
    sample: Sample | None = None

    @cached_property
    def estimate(self) -> Map:
        estimate = copy(self.centred_estimate)
        estimate.offset = self.reference_mean
        return estimate if isinstance(estimate, Stretch) else Chain(estimate)

    @classmethod
    def solve(cls, pairs: Sample, ridges: tuple[Any, Any]) -> "Grid":
        grid = (
            _from_moments(pairs.moments, ridges)
            if pairs.moments
            else _from_rows(pairs.views[0], pairs.views[1], ridges)
        )
        return replace(grid, sample=pairs)


def _gain(products: float, squares: float, count: int) -> float:
    if not check_result(np.array([squares, products]))[0] > 0:
        raise UnsolvableError(f"no feature of measured varies among the {count} sample(s)")
    return float(products / squares)


def _resolve(
    ridges: tuple[Any, Any], measured: float, left: float, explained: float, count: int
) -> tuple[float, float]:
    """From the sums of squares of y, d and αy. "auto" is a total variance.

    In a wide view that is the scatter's mean non-zero eigenvalue; in a tall one it fades as rows
    are added. Where d is mere rounding there is nothing to whiten.
    """
    noise = left / (count - 1) if left > NOISE * explained else np.inf
    first, second = ridges
    return (
        float(measured / (count - 1) if isinstance(first, str) else first),
        float(noise if isinstance(second, str) else second),
    )


def _singular() -> UnsolvableError:
    return UnsolvableError(
        "with ridge=0 the covariance of the difference between the views is singular: "
        "use ridge='auto', or more pairs"
    )


def _from_moments(moments: Moments, given: tuple[Any, Any]) -> Grid:
    n, width = moments.count, moments.width // 2
    measured_mean, origin = np.split(moments.means[0], 2)
    (syy, syx), (_, sxx) = moments.scatter[0].reshape(2, width, 2, width).swapaxes(1, 2)
    gain = _gain(syx.trace(), syy.trace(), n)
    sdd = sxx - gain * (syx + syx.T) + gain**2 * syy
    ridges = _resolve(given, syy.trace(), sdd.trace(), gain**2 * syy.trace(), n)
    values, vectors = spectrum(syy)
    regression = (vectors / (values + ridges[0])) @ (vectors.T @ (syx - gain * syy))
    whiten: Projection | Stretch = Stretch(np.zeros(width), 1.0)
    if ridges[1] < np.inf:
        values, vectors = np.linalg.eigh(sdd)
        noise = NOISE * max(values[-1], 0)
        if not (ridges[1] or values[0] > noise):
            raise _singular()
        values = np.maximum(values, noise) + ridges[1]
        whiten = Projection(np.zeros(width), vectors * np.sqrt((n - 1) / values))
    estimate = Projection(measured_mean, with_ridge(regression, gain))
    return Grid(gain, ridges, origin, estimate, whiten)


def _from_rows(measured: Rows, reference: Rows, given: tuple[Any, Any]) -> Grid:
    n, width = measured.shape
    with np.errstate(all="ignore"):
        y, d = np.empty((n, width)), np.empty((n, width))
        measured_mean, origin = centre(np.asarray(measured), y), centre(np.asarray(reference), d)
        squares = float(np.vdot(y, y))
        gain = _gain(float(np.vdot(d, y)), squares, n)
        d -= gain * y
        left = check_result(np.array(np.vdot(d, d)))
    ridges = _resolve(given, squares, float(left), gain**2 * squares, n)
    estimate, whiten = Stretch(measured_mean, gain), Stretch(np.zeros(width), 1.0)
    if ridges[0] < np.inf:
        values, vectors = spectrum(gram_matrix(lambda part: y[:, part], n, width))
        # On the principal axes, so that the model does not hold the rows themselves.
        coefficients = (vectors / (values + ridges[0])).T @ d
        estimate = Stretch(measured_mean, gain, y.T @ vectors, coefficients)
    if not ridges[1]:
        raise _singular()
    if ridges[1] < np.inf:
        values, vectors = spectrum(gram_matrix(lambda part: d[:, part], n, width))
        outside = np.sqrt((n - 1) / ridges[1])
        axes = (vectors / np.sqrt(values)).T @ d
        change = np.sqrt((n - 1) / (values + ridges[1])) - outside
        whiten = Stretch(np.zeros(width), outside, axes.T, change[:, None] * axes)
    return Grid(gain, ridges, origin, estimate, whiten)
