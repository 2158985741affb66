"""Ridges: reading them, and choosing them from moments alone.

An automatic ridge is a multiple of each feature's own scatter, so that units do not matter. Where
features share a unit, as in a wide view or after PCA, it is one number for all.
"""

from typing import Any, Literal

import numpy as np

from fastcross.statistics.moments import Moments
from fastcross.statistics.whitening import spectrum, unit_scales
from fastcross.validation import Array

Ridge = float | Array
Requested = Ridge | Literal["auto"]

# Of the mean eigenvalue. A larger ridge silences a weak bridge altogether, and leaves a classifier
# to its priors, which under leave-one-out always point away from the truth.
_MULTIPLES = np.logspace(-12, 0, 97)[:, None]
# Generalised cross-validation undersmooths near interpolation; Kim and Gu (2004) advise this weight.
_FREEDOM_WEIGHT = 1.4
_MOST_SHRINKAGE = 0.99
_LEAST_SHRINKAGE = 1e-6
_REACH = 10  # how far above the typical class and direction a ridge's target may be
_LEAST_BULK = 1e-10  # of the largest eigenvalue; smaller ones may be the rounding of collinear data
_MIXED = 1e-2  # a median variance below this share of the largest suggests mixed units


def as_ridge(ridge: Any, width: int, name: str = "ridge") -> Requested:
    if isinstance(ridge, str) and ridge == "auto":
        return "auto"
    values = np.asarray(ridge)
    if values.dtype.kind not in "fiu" or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"{name} must be 'auto' or finite numbers of at least 0, not {ridge!r}")
    if values.shape not in ((), (width,)):
        raise ValueError(
            f"{name} has shape {values.shape}: give one number, or {width}, one per feature"
        )
    return values.astype(np.float64) if values.ndim and np.ptp(values) else float(values.flat[0])


def per_view(value: Any, name: str) -> tuple[Any, Any]:
    """A tuple is (measured, reference); anything else stands for both views."""
    if not isinstance(value, tuple):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} as a tuple is (measured, reference), but has {len(value)} items")
    return value


def with_ridge(scatter: Array, ridge: Ridge) -> Array:
    """A copy of one scatter matrix, or of a stack, with the ridge on the diagonal."""
    ridged = scatter.copy()
    np.einsum("...ii->...i", ridged)[...] += ridge
    return ridged


def regression_ridge(
    scatter: Array, cross: Array, target_squares: Array, count: int, shared: tuple[bool, bool]
) -> Ridge:
    """The ridge that predicts the targets best, by generalised cross-validation.

    ``cross`` is (features, targets). ``shared`` says of the features, and of the targets, whether
    they share a unit.
    """
    units = _units(scatter.diagonal(), shared[0])
    scales = np.broadcast_to(unit_scales(np.asarray(units)), len(scatter))
    weights = unit_scales(np.asarray(_units(target_squares, shared[1])))
    values, vectors = spectrum(scatter * scales * scales[:, None])
    if not len(values):
        return 0.0
    explained = ((vectors.T @ (cross * scales[:, None] * weights)) ** 2).sum(axis=1) / values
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


def pooled_variances(moments: Moments, averaged_over: int | None = None) -> Array:
    """Each feature's variance within the classes, or their mean over so many features."""
    within = moments.squares.sum(axis=0) / max(moments.freedom.sum(), 1)
    overall = moments.total().squares[0] / max(moments.count - 1, 1)
    if averaged_over:
        within, overall = within.sum() / averaged_over, overall.sum() / averaged_over
    # A feature that is constant within every class still needs a width.
    return np.where(within > 1e-26 * overall, within, 1e-6 * overall)


def class_ridge(moments: Moments, features: int, shared: bool) -> tuple[Ridge, float]:
    """A ridge for class scatters, and the number of rows that it stands for.

    Covariances shrink toward the pooled within-class variances, as far as minimises their expected
    squared error for Gaussian rows. ``features`` includes those that the moments leave out.
    """
    target = pooled_variances(moments, features if shared else None)
    if not shared:
        features = int(np.count_nonzero(target))
    weights = np.broadcast_to(unit_scales(target) ** 2, moments.width)
    rows = _shrinkage_rows(moments, np.sqrt(weights), features) if moments.freedom.any() else 1.0
    return (rows * float(target) if shared else rows * target), rows


def _shrinkage_rows(moments: Moments, scales: Array, features: int) -> float:
    used = moments.freedom > 0
    freedom = moments.freedom[used]
    outer = np.outer(scales, scales)
    squares = np.array([np.vdot(*[s * outer] * 2) for s in moments.scatter])[used] / freedom**2
    traces = (moments.squares @ scales**2)[used] / freedom
    sampling_error = freedom @ ((squares + traces**2) / (freedom + 1))
    distance = freedom @ (squares - 2 * traces + features)
    share = sampling_error / distance if distance > sampling_error else 1.0
    share = min(max(share, _LEAST_SHRINKAGE), _MOST_SHRINKAGE)
    return float(share / (1 - share) * freedom.mean())


def bulk_share(moments: Moments, ridge: Ridge) -> float:
    """The factor that brings a class ridge within reach of the typical class and direction.

    A wild row, or one dominant component, inflates the pooled variances, and a ridge in proportion
    to them would drown everything else.
    """
    scales = np.broadcast_to(unit_scales(np.asarray(ridge)), moments.width)
    sizes = moments.squares @ scales**2
    if not sizes.any():
        return 1.0
    variances = np.sort(sizes[sizes > 0] / moments.freedom[sizes > 0])
    typical = variances[(len(variances) - 1) // 2] * moments.freedom.sum() / sizes.sum()
    values = np.linalg.eigvalsh(moments.scatter.sum(axis=0) * scales * scales[:, None])
    values = values[values > _LEAST_BULK * values[-1]]
    return min(1.0, _REACH * min(typical, values[(len(values) - 1) // 2] / values.mean()))


def mixed_units(rows: Array) -> Array | None:
    """Each feature's standard deviation, if a few features have so much of the variance that they
    cannot share a unit with the rest.
    """
    variances = np.var(rows, axis=0, dtype=np.float64)
    varying = variances[variances > 1e-26 * np.square(rows[0], dtype=np.float64)]
    if len(varying) < 2 or np.median(varying) > _MIXED * varying.max():
        return None
    shares = varying / varying.sum()
    return np.sqrt(variances.clip(varying.min())) if shares @ shares > 1 / 4 else None
