"""What every divergence is made of, for one pair of Gaussians (a, b) or for all pairs of many.

With d = μa - μb and the blend M = (1 - s) Pa + s Pb, they are dᵀM⁻¹d and the log ratio
ln|M| - (1 - s) ln|Pa| - s ln|Pb|.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from fastcross.kernels.blends import blend_all_pairs, suits_kernel
from fastcross.kernels.quadratic import QuadraticForms
from fastcross.progress import progress
from fastcross.statistics.separation.gaussian import Regular
from fastcross.statistics.separation.jensen_shannon import Integrator
from fastcross.validation import Array

_GOLDEN = (5**0.5 - 1) / 2
_GOLDEN_STEPS = 30  # which find the exponent to 1e-6, and so a smooth maximum to 1e-12


def _blend(a: Regular, b: Regular, s: float) -> tuple[float, float]:
    """dᵀM⁻¹d and ln|M|, or NaN if M is not positive definite."""
    blend = blas.daxpy(b.covariance.ravel(), (1 - s) * a.covariance.ravel(), a=s)
    square = blend.reshape(a.covariance.shape).T
    lower, failed = lapack.dpotrf(square, lower=True, clean=False, overwrite_a=True)
    if failed:
        return np.nan, np.nan
    gap = lapack.dtrtrs(lower, a.mean - b.mean, lower=True)[0]
    return float(np.vdot(gap, gap)), 2 * float(np.log(lower.diagonal()).sum())


class Pair:
    """One pair. Its methods return numbers."""

    def __init__(self, a: Regular, b: Regular) -> None:
        self.a, self.b = a, b

    def reversed(self) -> "Pair":
        return Pair(self.b, self.a)

    def blend(self, s: float) -> tuple[float, float]:
        """dᵀM⁻¹d and the log ratio."""
        squared, log_determinant = _blend(self.a, self.b, s)
        own = self.a.log_determinant
        return squared, log_determinant - own - s * (self.b.log_determinant - own)

    def kullback_leibler(self) -> float:
        a, b = self.a, self.b
        gap = b.factor @ (a.mean - b.mean)
        excess = np.vdot(b.precision, a.covariance - b.covariance)
        return max((excess + np.vdot(gap, gap) + b.log_determinant - a.log_determinant) / 2, 0.0)

    def maximum(self, concave: Callable[[float], float]) -> float:
        """The largest value of a function of s in (0, 1)."""
        from scipy.optimize import minimize_scalar  # slow to import

        return -minimize_scalar(lambda s: -concave(s), bounds=(0, 1), options={"xatol": 1e-6}).fun

    def jensen_shannon(self, samples: int, seed: int) -> float:
        return Integrator(len(self.a.mean), samples, seed)(self.a, self.b).value


class AllPairs:
    """Each pair (``first[i]``, ``second[i]``) of some Gaussians. Its methods return arrays.

    The Gaussians may have ``outside`` more features, in which each has mean 0 and one variance.
    """

    def __init__(
        self, gaussians: list[Regular], outside: int = 0, variances: Array | None = None
    ) -> None:
        self.gaussians, self._outside, self._flipped = gaussians, outside, False
        self._variances = np.ones(len(gaussians)) if variances is None else variances
        self._means = np.array([gaussian.mean for gaussian in gaussians])
        self._covariances = np.array([gaussian.covariance for gaussian in gaussians])
        self._log_determinants = -2 * np.log([each.factor.diagonal() for each in gaussians]).sum(
            axis=1
        )
        self.second, self.first = np.tril_indices(len(gaussians), -1)

    def reversed(self) -> "AllPairs":
        other = copy(self)
        other.first, other.second, other._flipped = self.second, self.first, not self._flipped
        return other

    def matrix(self, forward: Array, backward: Array, diagonal: float) -> Array:
        """The values of the pairs, and of the reversed pairs, as a table of a against b."""
        table = np.full((len(self.gaussians),) * 2, diagonal)
        table[self.first, self.second], table[self.second, self.first] = forward, backward
        return table

    def _outside_ratios(self) -> Array:
        return self._variances[self.second] / self._variances[self.first]

    def blend(self, s: Any) -> tuple[Array, Array]:
        """dᵀM⁻¹d and the log ratio, for one s or for one per pair."""
        s, gaussians = np.full(len(self.first), s), self.gaussians
        if suits_kernel(*self._means.shape):
            weights = (s, 1 - s) if self._flipped else (1 - s, s)
            squared, logs = blend_all_pairs(self._means, self._covariances, *weights)
        else:
            places = zip(self.first, self.second, s, strict=True)
            squared, logs = np.array(
                [_blend(gaussians[i], gaussians[j], w) for i, j, w in places]
            ).T
        own, other = self._log_determinants[self.first], self._log_determinants[self.second]
        log_ratio = logs - own - s * (other - own)
        if self._outside:
            ratios = self._outside_ratios()
            blends = 1 + s * (ratios - 1)
            blends[blends <= 0] = np.nan
            log_ratio += self._outside * (np.log(blends) - s * np.log(ratios))
        return squared, log_ratio

    def kullback_leibler(self) -> Array:
        ratios = self._outside_ratios()
        outside = self._outside * (1 / ratios - 1 + np.log(ratios)) / 2
        return np.maximum(self._kullback_leibler_table[self.first, self.second] + outside, 0)

    @cached_property
    def _kullback_leibler_table(self) -> Array:
        """The mean over rows of a of ln a - ln b, with a down and b across."""
        (count, width), logs = self._means.shape, self._log_determinants
        factors = np.array([gaussian.factor for gaussian in self.gaussians])
        traces = self._covariances.reshape(count, -1) @ (factors.mT @ factors).reshape(count, -1).T
        log_b_at_means = QuadraticForms(self._means, factors, -logs / 2).scores(self._means)
        return (traces - width - logs[:, None]) / 2 - log_b_at_means

    def maximum(self, concave: Callable[[Array], Array]) -> Array:
        """Each pair's largest value of a function of s in (0, 1), by golden section."""
        near, far = np.zeros(len(self.first)), np.ones(len(self.first))
        best = far - _GOLDEN * (far - near)
        highest = concave(best)
        for _ in range(_GOLDEN_STEPS):
            trial = near + _GOLDEN * (far - near)
            value = concave(trial)
            better = value > highest
            near, far = np.where(better, best, trial), np.where(better, far, near)
            best, highest = np.where(better, trial, best), np.maximum(value, highest)
        return highest

    def jensen_shannon(self, samples: int, seed: int) -> Array:
        integrate = Integrator(self._means.shape[1], samples, seed, self._outside)
        values = []
        with progress(len(self.first), "Jensen–Shannon", "pair") as bar:
            for i, j, ratio in zip(self.first, self.second, self._outside_ratios(), strict=True):
                values.append(integrate(self.gaussians[i], self.gaussians[j], ratio).value)
                bar.update(1)
        return np.array(values)
