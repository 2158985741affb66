"""The automatic ridge of class covariances: shrinkage toward the variances within the classes."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.linalg.moments import Moments
from fastcross.linalg.ridge import Ridge
from fastcross.linalg.whitening import unit_scales

_MOST_SHRINKAGE = 0.99
_LEAST_SHRINKAGE = 1e-6
_REACH = 10  # how far above the typical class and direction a ridge's target may be
_WILD = 30  # a class is wild if most of its variances are this many times the median class's
_LEAST_FREEDOM = 4  # with less, a class's variances can be that far below the others' by chance
_LEAST_BULK = 1e-10  # of the largest eigenvalue; smaller ones may be the rounding of collinear data
_MIXED = 1e-2  # a median variance below this share of the largest suggests mixed units


def pooled_variances(moments: Moments, averaged_over: int | None = None) -> Array:
    """Each feature's variance within the classes, or their mean over so many features."""
    within = moments.squares.sum(axis=0) / max(moments.degrees_of_freedom.sum(), 1)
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
    rows = (
        _shrinkage_rows(moments, np.sqrt(weights), features)
        if moments.degrees_of_freedom.any()
        else 1.0
    )
    return (rows * float(target) if shared else rows * target), rows


def _shrinkage_rows(moments: Moments, scales: Array, features: int) -> float:
    used = moments.degrees_of_freedom > 0
    freedom = moments.degrees_of_freedom[used]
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
    variances = sizes[sizes > 0] / moments.degrees_of_freedom[sizes > 0]
    typical = _lower_median(variances) * moments.degrees_of_freedom.sum() / sizes.sum()
    values = np.linalg.eigvalsh(moments.scatter.sum(axis=0) * scales * scales[:, None])
    values = values[values > _LEAST_BULK * values[-1]]
    return min(1.0, _REACH * min(typical, _lower_median(values) / values.mean()))


def tamed(ridge: Array, rows: float, moments: Moments) -> Array:
    """A class ridge per feature, held to what the classes without a wild row would give.

    Such a row gives the pooled variances its own shape, which no factor can undo: the features
    in which it is largest would be drowned in every class.
    """
    sizable = moments.degrees_of_freedom >= _LEAST_FREEDOM
    squares, freedom = moments.squares[sizable], moments.degrees_of_freedom[sizable]
    variances = squares / freedom[:, None]
    if len(freedom) < 2 or not (variances > _WILD * variances.min(axis=0)).any():
        return ridge
    typical = _lower_median(variances)
    varying = typical > 0
    wild = 2 * (varying & (variances > _WILD * typical)).sum(axis=1) > varying.sum()
    if wild.all() or not wild.any():
        return ridge
    target = squares[~wild].sum(axis=0) / freedom[~wild].sum()
    return np.where(varying & (target > 0), np.minimum(ridge, rows * target), ridge)


def _lower_median(values: Array) -> Array:
    return np.sort(values, axis=0)[(len(values) - 1) // 2]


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
