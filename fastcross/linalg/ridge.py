"""Ridges: reading them, and choosing that of a regression from moments alone.

An automatic ridge is a multiple of each feature's own scatter, so that units do not matter. Where
features share a unit, as in a wide view or after PCA, it is one number for all.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.schema import Schema
from fastcross.data.tables import by_column
from fastcross.linalg.tolerances import NOISE
from fastcross.linalg.whitening import spectrum, unit_scales

Ridge = float | Array
Requested = Ridge | Literal["auto"]

# Of the mean eigenvalue. A larger ridge silences a weak bridge altogether, and leaves a classifier
# to its priors, which under leave-one-out always point away from the truth.
_MULTIPLES = np.logspace(-12, 0, 97)[:, None]
# Generalised cross-validation undersmooths near interpolation; Kim and Gu (2004) advise this weight.
_FREEDOM_WEIGHT = 1.4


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


def ridges_by_column(
    ridge: object, schemas: Sequence[Schema], name: str = "ridge"
) -> tuple[Any, Any]:
    """The ridge of each view. One that is keyed by column name takes the order of the columns."""
    first, second = per_view(ridge, name)
    return by_column(first, schemas[0].names, name), by_column(second, schemas[1].names, name)


def view_ridges(
    ridge: object, widths: Sequence[int], name: str = "ridge"
) -> tuple[Requested, Requested]:
    first, second = per_view(ridge, name)
    return as_ridge(first, widths[0], name), as_ridge(second, widths[1], name)


def with_ridge(scatter: Array, ridge: Ridge) -> Array:
    """A copy of one scatter matrix, or of a stack, with the ridge on the diagonal."""
    ridged = scatter.copy()
    np.einsum("...ii->...i", ridged)[...] += ridge
    return ridged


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
