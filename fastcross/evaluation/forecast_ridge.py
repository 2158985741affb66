"""The ridges of the regressions within a forecast, by generalised cross-validation."""

from dataclasses import replace

import numpy as np

from fastcross.data.arrays import Array
from fastcross.linalg.ridge import Requested, Ridge
from fastcross.linalg.tolerances import NOISE
from fastcross.linalg.views import View
from fastcross.linalg.whitening import spectrum, unit_scales

_MULTIPLES = np.logspace(-12, 0, 97)[:, None]  # of the mean eigenvalue
# Generalised cross-validation undersmooths near interpolation; Kim and Gu (2004) advise this weight.
_FREEDOM_WEIGHT = 1.4


def regression_ridge(
    scatter: Array, cross: Array, target_squares: Array, count: int, shared: tuple[bool, bool]
) -> Ridge:
    """The ridge that predicts the targets best, by generalised cross-validation.

    ``scatter`` may be just its diagonal, if the features are uncorrelated. ``cross`` is (features,
    targets). ``shared`` says of the features, and of the targets, whether they share a unit.
    """
    units = _units(scatter if scatter.ndim == 1 else scatter.diagonal(), shared[0])
    scales = np.broadcast_to(unit_scales(np.asarray(units)), len(scatter))
    weights = unit_scales(np.asarray(_units(target_squares, shared[1])))
    cross = cross * scales[:, None] * weights
    if scatter.ndim == 1:
        values = scatter * scales**2
        kept = values > NOISE * values.max()
        values, cross = values[kept], cross[kept]
    else:
        values, vectors = spectrum(scatter * scales * scales[:, None])
        cross = vectors.T @ cross
    if not len(values):
        return 0.0
    explained = (cross**2).sum(axis=1) / values
    everything = (target_squares * weights**2).sum()
    ridges = _MULTIPLES * values.mean()
    left = ridges / (values + ridges)
    residual = max(everything - explained.sum(), 1e-14 * everything) + left**2 @ explained
    freedom = count - 1 - _FREEDOM_WEIGHT * (1 - left).sum(axis=1)
    scores = np.where(freedom > 0, residual / np.maximum(freedom, 1e-9) ** 2, np.inf)
    # Of ridges that rounding cannot tell apart, the largest.
    best = np.flatnonzero(scores <= scores.min() * (1 + 1e-9))[-1]
    return ridges[best, 0] * units


def _units(squares: Array, shared: bool) -> Ridge:
    return float(squares.mean()) if shared else squares.copy()


def with_view_ridge(view: View, ridge: Requested, other: View, cross: Array) -> View:
    """The view with this ridge; "auto" is the one with which it predicts the other view best."""
    if isinstance(ridge, str):
        scatter, targets = view.kept_scatter(view.scatter), other.kept_scatter(other.scatter)
        if view.shared_units:  # the view is on its principal axes
            scatter = scatter.diagonal()
        cross = other.kept(view.kept(cross).T).T
        shared = view.shared_units, other.shared_units
        ridge = regression_ridge(scatter, cross, targets.diagonal(), view.count, shared)
    return replace(view, ridge=ridge)
