"""A Gaussian distribution, and the flat on which it lives if its covariance is singular."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fastcross.data.arrays import Array, Data
from fastcross.data.finite import check_finite
from fastcross.data.rows import as_rows
from fastcross.data.tables import check_same_columns, column_names, keys_of
from fastcross.kernels.cholesky import log_determinants
from fastcross.linalg.moments import Moments
from fastcross.linalg.tolerances import NOISE
from fastcross.linalg.whitening import as_covariance, inverse_factor, spectrum, unit_scales
from fastcross.runtime.records import Record

_FLOAT32_NOISE = 1e-6
_MEAN_ROUNDING = 128 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Regular(Record):
    """A Gaussian with a density. ``factor`` is the lower triangular F with F P Fᵀ = 1."""

    mean: Array
    covariance: Array
    factor: Array

    @classmethod
    def of(cls, mean: Array, covariance: Array, noise: float = NOISE) -> "Regular | None":
        """None if the covariance is singular."""
        factor = inverse_factor(covariance, noise)
        return None if factor is None else cls(mean, covariance, factor)

    @cached_property
    def log_determinant(self) -> float:
        return float(log_determinants(self.factor))

    @cached_property
    def precision(self) -> Array:
        return self.factor.T @ self.factor


class Support:
    """The directions in which a covariance varies, judged in each feature's own units."""

    def __init__(self, covariance: Array, noise: float) -> None:
        self._scales, self.noise = unit_scales(covariance.diagonal()), noise
        values, vectors = spectrum(covariance * self._scales * self._scales[:, None])
        kept = values > noise * values.max(initial=0)
        self._vectors, self.rank = vectors[:, kept], int(kept.sum())
        self.whitener: Array = self._scales[:, None] * self._vectors / np.sqrt(values[kept])

    def spans(self, covariance: Array) -> bool:
        """Whether another covariance varies in these directions alone."""
        if (covariance.diagonal()[self._scales == 0] > 0).any():
            return False
        scaled = covariance * self._scales * self._scales[:, None]
        inside = np.vdot(self._vectors, scaled @ self._vectors)
        return bool(scaled.trace() - inside <= 10 * self.noise * scaled.trace())

    def joins(self, start: Array, end: Array) -> bool:
        """Whether these directions lead from one point to the other."""
        rounding = _MEAN_ROUNDING * np.maximum(np.abs(start), np.abs(end))
        if (np.abs(end - start) > rounding)[self._scales == 0].any():
            return False
        gap = (end - start) * self._scales
        stray = np.abs(gap - self._vectors @ (self._vectors.T @ gap)).max()
        slack = np.sqrt(self.noise) * (1 + np.abs(gap).max()) + (rounding * self._scales).max()
        return bool(stray <= slack)


class Gaussian(Record):
    """A normal distribution, whose covariance may be singular.

    Parameters
    ----------
    mean : float or array-like of shape (n_features,)
        The mean.
    covariance : float or array-like of shape (n_features, n_features)
        The covariance, or for one feature its variance.

    Attributes
    ----------
    mean : ndarray of shape (n_features,)
        A read-only float64 copy of the mean.
    covariance : ndarray of shape (n_features, n_features)
        The same of the covariance.
    names : list or None
        The names of the features, if the arguments had any.
    noise : float
        The share of a variance that is put down to rounding. It is larger for a float32 covariance.

    See Also
    --------
    divergence : How far apart two are.

    Examples
    --------
    >>> from fastcross import Gaussian
    >>> gaussian = Gaussian.of([[1], [2], [3]])
    >>> gaussian.mean, gaussian.covariance
    (array([2.]), array([[1.]]))
    """

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        if mean is None or np.ndim(mean) > 1:
            raise ValueError("mean must be a number or a vector, with one number per feature")
        row = as_rows(np.atleast_2d(mean), "mean")
        check_finite(row, "mean")
        names = keys_of(mean)
        check_same_columns(column_names(covariance), "covariance", names, "mean")
        self.names = names or column_names(covariance)
        self._mean = np.array(row[0], np.float64)
        self._covariance = as_covariance(covariance, "covariance", len(self._mean))
        self.noise = _FLOAT32_NOISE if np.asarray(covariance).dtype == np.float32 else NOISE
        # A constant column's computed variance is the square of its mean's rounding error.
        constant = np.sqrt(self._covariance.diagonal().clip(0)) <= _MEAN_ROUNDING * abs(self._mean)
        if constant.any() and not constant.all():
            self._covariance[constant] = self._covariance[:, constant] = 0
        self._mean.flags.writeable = self._covariance.flags.writeable = False

    @classmethod
    def of(cls, rows: Data) -> "Gaussian":
        """Make the Gaussian with the mean and the unbiased covariance of some rows.

        Parameters
        ----------
        rows : array-like of shape (n_samples, n_features)
            At least two rows.

        Returns
        -------
        Gaussian
            Their distribution.
        """
        moments = Moments.of(rows)
        if moments.count < 2:
            raise ValueError("rows has 1 sample, and a covariance needs at least 2")
        gaussian = cls(moments.means[0], moments.covariances[0])
        gaussian.names = column_names(rows)
        return gaussian

    @property
    def mean(self) -> Array:
        return self._mean

    @property
    def covariance(self) -> Array:
        return self._covariance

    @cached_property
    def regular(self) -> Regular | None:
        """The same with its Cholesky factor, or None if the covariance is singular."""
        return Regular.of(self._mean, self._covariance, self.noise)

    def __repr__(self) -> str:
        if len(self._mean) == 1:
            return f"Gaussian({self._mean[0]:g}, {self._covariance[0, 0]:g})"
        return f"Gaussian(features={len(self._mean)})"


def check_comparable(a: Gaussian, b: Gaussian) -> None:
    for name, given in (("a", a), ("b", b)):
        if not isinstance(given, Gaussian):
            raise ValueError(
                f"{name} must be a Gaussian(mean, covariance), not {type(given).__name__}"
            )
    if len(a.mean) != len(b.mean):
        raise ValueError(f"a has {len(a.mean)} features, but b has {len(b.mean)}")
    check_same_columns(a.names, "a", b.names, "b")


def on_shared_support(
    a: Gaussian, b: Gaussian, *, centred: bool = False
) -> tuple[Regular, Regular] | None:
    """Both as densities on the flat that they share, or None if each has its own.

    With ``centred``, only their covariances are compared.
    """
    if a.regular and b.regular:
        return a.regular, b.regular
    noise = max(a.noise, b.noise)
    support = Support(a.covariance, noise)
    if support.rank != Support(b.covariance, noise).rank or not support.spans(b.covariance):
        return None
    if not (centred or support.joins(a.mean, b.mean)):
        return None
    unit = np.eye(support.rank or 1)
    first, whiten = Regular(np.zeros(len(unit)), unit, unit), support.whitener
    if not support.rank:  # one and the same point
        return first, first
    second = Regular.of((b.mean - a.mean) @ whiten, whiten.T @ b.covariance @ whiten)
    return (first, second) if second else None


def singular_squared_gap(a: Gaussian, b: Gaussian) -> float:
    """The squared Mahalanobis distance of the means; infinite if neither varies along their gap."""
    support = Support(a.covariance / 2 + b.covariance / 2, max(a.noise, b.noise))
    if not support.joins(a.mean, b.mean):
        return np.inf
    gap = (b.mean - a.mean) @ support.whitener
    return float(gap @ gap)
