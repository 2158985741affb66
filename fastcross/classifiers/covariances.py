"""How the scatter of each class becomes its covariance, and a distance its log density.

Class c has the scatter S and ν degrees of freedom; W and N are their sums over the classes. With a
ridge R that stands for r rows, and the class's scale s, its covariance is

    (S + s R) / (ν + r)                            without pooling,
    (N (S + m s W / N) / (ν + m) + s R) / (N + r)  with a pooled covariance that stands for m rows.

The second is regularised discriminant analysis (Friedman, 1989). Its ridge is the same for classes of
any size, so a direction in which no class varies favours none. At m = ∞ it is the linear classifier's.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastcross.data.arrays import Array
from fastcross.linalg.ridge import Ridge


class Weights(NamedTuple):
    """Each covariance is ``own`` × its scatter + ``pooled`` × the sum of all + ``ridge`` × the ridge."""

    own: Array
    pooled: Array
    ridge: Array

    def covariances(self, scatter: Array, ridge: Ridge = 0.0) -> Array:
        """``scatter`` is (..., classes, d, d). ``ridge`` is a number, a diagonal or a matrix."""
        covariances = scatter * self.own[..., None, None]
        if self.pooled.any():
            covariances += scatter.sum(axis=-3, keepdims=True) * self.pooled[..., None, None]
        if np.ndim(ridge) >= 2:
            covariances += ridge * self.ridge[..., None, None]
        else:
            np.einsum("...ii->...i", covariances)[...] += ridge * self.ridge[..., None]
        return covariances


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The ridge R, its rows r, the pooling m and the scales s of the formulas above.

    ``degrees_of_freedom`` makes the classes Student-t. The defaults are the textbook method.
    """

    ridge: Ridge = 0.0
    ridge_rows: float = 0.0
    pooling: float | None = None
    scales: Array | None = None
    degrees_of_freedom: float = np.inf

    def weights(self, each: Array, total: float) -> Weights:
        """The terms of each covariance, for classes with ν = ``each``, and N = ``total``."""
        scales = np.ones(each.shape) if self.scales is None else self.scales
        if self.pooling is None:
            own = 1 / divisors_of(each + self.ridge_rows)
            return Weights(own, np.zeros(each.shape), scales * own)
        whole = 1 / divisors_of(total + self.ridge_rows)
        own = total / divisors_of(each + self.pooling)
        pooled = 1.0 if self.pooling == np.inf else self.pooling / divisors_of(each + self.pooling)
        return Weights(own * whole, scales * pooled * whole, scales * whole)

    def weakened(self, strength: float, size: float | None) -> "Shrinkage":
        """The same with the ridge multiplied by ``strength``, which is at most 1.

        If ``size`` is given, so is the pooled share m / (ν + m) of a class with ν = ``size``.
        """
        pooling = self.pooling
        if strength < 1 and pooling and size:
            pooled = strength / (1 + size / pooling)
            pooling = size * pooled / (1 - pooled)
        ridge, rows = self.ridge * strength, self.ridge_rows * strength
        return replace(self, ridge=ridge, ridge_rows=rows, pooling=pooling)

    @property
    def is_linear(self) -> bool:
        """Whether the classes are Gaussians with one covariance."""
        return self.pooling == np.inf and self.scales is None and self.degrees_of_freedom == np.inf


def divisors_of(rows: Array | float) -> Array:
    """The rows, or 1 where nothing is left to divide by."""
    return np.where(rows > 0, rows, 1.0)


def log_density(
    distances: Array, log_determinants: Array, width: Array | int, freedom: float
) -> Array:
    """The log density, up to a constant, at these squared Mahalanobis distances.

    It is Student's t in ``width`` dimensions, or with infinite ``freedom`` the Gaussian.
    """
    if freedom < np.inf:
        distances = (freedom + width) * np.log1p(distances / freedom)
    return (distances + log_determinants) / -2
