"""Ridges: reading them, and judging those of a regression from moments alone."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.schema import Schema
from fastcross.data.tables import by_column
from fastcross.linalg.whitening import spectrum
from fastcross.runtime.products import product

Ridge = float | Array
Requested = Ridge | Literal["auto"]

MULTIPLES = np.logspace(-12, 2, 57)  # of the mean eigenvalue: the candidates for a ridge


def as_ridge(ridge: Any, width: int, name: str = "ridge") -> Requested:
    if isinstance(ridge, str) and ridge == "auto":
        return "auto"
    ragged = isinstance(ridge, tuple | list) and any(map(np.ndim, ridge))
    values = np.asarray(None if ragged else ridge)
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


def usable_ridges(ridges: Array, values: Array) -> Array:
    """The ``ridges`` that do not flatten a regression whose inputs have these eigenvalues s.

    Fitted to unit noise, the estimates have the scatter Σ(s / (s + ridge))². A ridge must leave ½
    of that, which costs at most 1 / 2n of R². With less, the estimates are little but the training
    mean, and that moves away from each held-out row: two classes of noise then err on 9 rows in 10.
    """
    kept = ((values / (values + ridges[:, None])) ** 2).sum(axis=1)
    return ridges[kept >= min(0.5, kept[0])]


def generalised_losses(
    scatter: Array, cross: Array, total: float, count: float, multiples: Array = MULTIPLES
) -> tuple[Array, Array]:
    """Ridges, and their losses by generalised cross-validation: RSS / (count - degrees of freedom)².

    ``cross`` is (features, targets), and ``total`` the targets' sum of squares.
    """
    values, vectors = spectrum(scatter)
    explained = (product(vectors.T, cross) ** 2).sum(axis=1) / values
    ridges = usable_ridges(multiples * values.mean(), values)
    left = ridges[:, None] / (values + ridges[:, None])
    residual = max(total - explained.sum(), 1e-14 * total) + left**2 @ explained
    free = count - 1 - (1 - left).sum(axis=1)
    return ridges, np.where(free >= 1, residual / np.maximum(free, 1) ** 2, np.inf)
