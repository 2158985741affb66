"""A kernel correction of the probes of the "neighbors" metric.

CCA estimates u as ρv. A ridge regression with a Gaussian kernel on the measured rows learns some of
the rest, u - ρv. Only probes pay for it: the gallery's map stays linear.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fastcross.bridges.regression import Canonical
from fastcross.data.arrays import Array, Rows
from fastcross.data.batch import take
from fastcross.data.sources import source_of
from fastcross.identification.metrics import Space, canonical_spread, scaled_variates
from fastcross.kernels.projection import Map, Projection
from fastcross.kernels.radial import RadialMap, gaussian
from fastcross.linalg.whitening import unit_scales
from fastcross.runtime.memory import check_memory
from fastcross.runtime.threads import cut

MOST_LANDMARKS = 6000  # for "auto": their kernel matrix takes 288 MB, and about two seconds

# Typical rows have the kernel e⁻², and a row has 1 with itself. On sentence embeddings, doubling
# the kernel's exponent moved recall@10 by 0.002.
_RIDGE = 0.1
# A better estimate is better correlated: ρ to this power stands for ρ, as if the correction removed a
# quarter of the error. There, 1 cost a point of recall@10, and 0.5 up to half a point of rank-1.
_POWER = 0.75
_BLOCK_ROWS = 256


@dataclass(frozen=True, eq=False)
class Corrected(Map):
    linear: Projection
    correction: RadialMap

    def __call__(self, rows: Rows) -> Array:
        return self.linear(rows) + self.correction(rows)


def corrected_space(bridge: Canonical, measured: Rows, reference: Rows, count: int) -> Space:
    """With kernels on at most ``count`` of the bridge's pairs."""
    spread, rho = canonical_spread(bridge), bridge.correlations
    probe, entry = scaled_variates(bridge, rho ** (1 - _POWER), rho**_POWER, spread)
    correction = _correction(bridge, spread, *_landmarks(bridge, measured, reference, count))
    return Space("neighbors", (Corrected(probe, correction),), (entry,), len(rho))


def error_left(
    bridge: Canonical, pairs: tuple[Array, Array], held_out: tuple[Array, Array], count: int
) -> float:
    """The share of the squared error on held-out pairs that a correction leaves."""
    spread = canonical_spread(bridge)
    errors = _errors(bridge, spread, *held_out)
    left = errors - _correction(bridge, spread, *_landmarks(bridge, *pairs, count))(held_out[0])
    return float(np.vdot(left, left) / np.vdot(errors, errors)) if errors.any() else 1.0


def _errors(bridge: Canonical, spread: Array, y: Array, x: Array) -> Array:
    return np.asarray((bridge.to_u(x) - bridge.to_v(y) * bridge.correlations) @ spread)


def _landmarks(bridge: Canonical, y: Rows, x: Rows, count: int) -> tuple[Array, Array]:
    """Pairs evenly spaced by the size of their first variate, which no order of rows changes."""
    if y.shape[0] <= count:
        return np.asarray(y), np.asarray(x)
    first = Projection(bridge.to_v.origin, bridge.to_v.matrix[:, :1])
    sizes = np.abs(np.asarray(source_of(y).mapped(lambda _, rows: first(rows)))[:, 0])
    chosen = np.sort(np.argsort(sizes)[np.arange(count) * len(sizes) // count])
    return take(y, chosen), take(x, chosen)


def _correction(bridge: Canonical, spread: Array, y: Array, x: Array) -> RadialMap:
    """The features have the units of the bridge's ridge, scaled to a total variance of 1."""
    check_memory(len(y) ** 2, "the kernel matrix", "use fewer landmarks")
    origin, ridge = bridge.to_v.origin, bridge.measured.ridge
    scales = unit_scales(np.asarray(ridge)) if np.ndim(ridge) else np.ones(len(origin))
    scales = scales * unit_scales(np.mean((y - origin) ** 2, axis=0) @ scales**2)
    landmarks = (y - origin) * scales
    kernels, squares = landmarks @ landmarks.T, np.vecdot(landmarks, landmarks)
    for rows in cut(len(y), _BLOCK_ROWS):
        kernels[rows] = gaussian(np.maximum(squares[rows, None] + squares - 2 * kernels[rows], 0))
    np.fill_diagonal(kernels, 1 + _RIDGE)
    factor = cho_factor(kernels.T, lower=True, overwrite_a=True, check_finite=False)
    coefficients = cho_solve(factor, _errors(bridge, spread, y, x), check_finite=False)
    return RadialMap(origin, scales, landmarks, coefficients)
