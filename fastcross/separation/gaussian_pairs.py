"""What every divergence is made of, for one pair of Gaussians (a, b) or for all pairs of many.

With d = μa - μb and the blend M = (1 - s) Pa + s Pb, they are dᵀM⁻¹d and the log ratio
ln|M| - (1 - s) ln|Pa| - s ln|Pb|.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from fastcross.data.arrays import Array
from fastcross.kernels.blends import blend_all_pairs, suits_kernel
from fastcross.kernels.cholesky import log_determinants
from fastcross.kernels.quadratic import QuadraticForms
from fastcross.runtime.progress import progress
from fastcross.separation.gaussian import Regular
from fastcross.separation.jensen_shannon import Integrator

_FEW_PAIRS = 16
_GOLDEN = (5**0.5 - 1) / 2
_GOLDEN_STEPS = 30  # which find the exponent to 1e-6, and so a smooth maximum to 1e-12


class Outside(NamedTuple):
    """More features, in which both have mean 0 and one variance: b's is ``ratio`` times a's."""

    features: int = 0
    ratio: Any = 1.0

    def reversed(self) -> "Outside":
        return Outside(self.features, 1 / self.ratio)

    def log_ratio(self, s: Any) -> Any:
        if not self.features:
            return 0.0
        blend = 1 + s * (self.ratio - 1)
        return self.features * (np.log(np.where(blend > 0, blend, np.nan)) - s * np.log(self.ratio))

    def kullback_leibler(self) -> Any:
        if not self.features:
            return 0.0
        return self.features * (1 / self.ratio - 1 + np.log(self.ratio)) / 2


_NO_OUTSIDE = Outside()


class Pair:
    """One pair. Its methods return numbers."""

    def __init__(self, a: Regular, b: Regular, outside: Outside = _NO_OUTSIDE) -> None:
        self.a, self.b, self.outside = a, b, outside

    def reversed(self) -> "Pair":
        return Pair(self.b, self.a, self.outside.reversed())

    def blend(self, s: float) -> tuple[float, float]:
        """dᵀM⁻¹d and the log ratio, or NaN if M is not positive definite."""
        a, b = self.a, self.b
        blend = blas.daxpy(b.covariance.ravel(), (1 - s) * a.covariance.ravel(), a=s)
        square = blend.reshape(a.covariance.shape).T
        lower, failed = lapack.dpotrf(square, lower=True, clean=False, overwrite_a=True)
        if failed:
            return np.nan, np.nan
        gap = lapack.dtrtrs(lower, a.mean - b.mean, lower=True)[0]
        log_ratio = 2 * float(np.log(lower.diagonal()).sum()) - a.log_determinant
        log_ratio -= s * (b.log_determinant - a.log_determinant)
        return float(np.vdot(gap, gap)), log_ratio + self.outside.log_ratio(s)

    def kullback_leibler(self) -> float:
        a, b = self.a, self.b
        gap = b.factor @ (a.mean - b.mean)
        excess = np.vdot(b.precision, a.covariance - b.covariance)
        inside = (excess + np.vdot(gap, gap) + b.log_determinant - a.log_determinant) / 2
        return max(inside + self.outside.kullback_leibler(), 0.0)

    def maximum(self, concave: Callable[[Any, Any], Any]) -> float:
        """The largest value of ``concave(pair, s)`` for s in (0, 1), by Brent's method."""
        from scipy.optimize import minimize_scalar  # slow to import

        found = minimize_scalar(lambda s: -concave(self, s), bounds=(0, 1), options={"xatol": 1e-6})
        return -found.fun

    def jensen_shannon(self, samples: int, seed: int) -> float:
        integrate = Integrator(len(self.a.mean), samples, seed, self.outside.features)
        return integrate(self.a, self.b, self.outside.ratio).value


class AllPairs:
    """Each pair (``first[i]``, ``second[i]``) of some Gaussians. Its methods return arrays.

    ``factors`` are as in `Regular`. The Gaussians may have ``outside`` more features, in which each
    has mean 0 and one of the ``variances``.
    """

    def __init__(
        self, means: Array, covariances: Array, factors: Array, outside: int = 0,
        variances: Array | None = None,
    ) -> None:  # fmt: skip
        self._means, self._covariances, self._factors = means, covariances, factors
        self._log_determinants = log_determinants(factors)
        self.second, self.first = np.tri(len(means), k=-1, dtype=bool).nonzero()
        variances = np.ones(len(means)) if variances is None else variances
        self._outside = Outside(outside, variances[self.second] / variances[self.first])
        self._flipped = False

    def reversed(self) -> "AllPairs":
        other = copy(self)
        other.first, other.second = self.second, self.first
        other._outside, other._flipped = self._outside.reversed(), not self._flipped
        return other

    def _each(self) -> Iterator[Pair]:
        gaussians = list(map(Regular, self._means, self._covariances, self._factors))
        for i, j, ratio in zip(self.first, self.second, self._outside.ratio, strict=True):
            yield Pair(gaussians[i], gaussians[j], Outside(self._outside.features, ratio))

    def matrix(self, forward: Array, backward: Array, diagonal: float) -> Array:
        """The values of the pairs, and of the reversed pairs, as a table of a against b."""
        table = np.full((len(self._means),) * 2, diagonal)
        table[self.first, self.second], table[self.second, self.first] = forward, backward
        return table

    def blend(self, s: Any) -> tuple[Array, Array]:
        """dᵀM⁻¹d and the log ratio, for one s or for one per pair."""
        s = np.full(len(self.first), s)
        if not suits_kernel(*self._means.shape):
            squared, log_ratios = np.array(list(map(Pair.blend, self._each(), s.tolist()))).T
            return squared, log_ratios
        weights = (s, 1 - s) if self._flipped else (1 - s, s)
        squared, logs = blend_all_pairs(self._means, self._covariances, *weights)
        own, other = self._log_determinants[self.first], self._log_determinants[self.second]
        return squared, logs - own - s * (other - own) + self._outside.log_ratio(s)

    def kullback_leibler(self) -> Array:
        inside = self._kullback_leibler_table[self.first, self.second]
        return np.maximum(inside + self._outside.kullback_leibler(), 0)

    @cached_property
    def _kullback_leibler_table(self) -> Array:
        """The mean over rows of a of ln a - ln b, with a down and b across."""
        (count, width), logs, factors = self._means.shape, self._log_determinants, self._factors
        traces = self._covariances.reshape(count, -1) @ (factors.mT @ factors).reshape(count, -1).T
        log_b_at_means = QuadraticForms(self._means, factors, -logs / 2).scores(self._means)
        return (traces - width - logs[:, None]) / 2 - log_b_at_means

    def maximum(self, concave: Callable[[Any, Any], Any]) -> Array:
        """Each pair's largest value of ``concave(pairs, s)`` for s in (0, 1).

        Golden section takes three times the steps of Brent's method, but for all pairs at once.
        """
        if len(self.first) < _FEW_PAIRS or not suits_kernel(*self._means.shape):
            return np.array([pair.maximum(concave) for pair in self._each()])
        near, far = np.zeros(len(self.first)), np.ones(len(self.first))
        best = far - _GOLDEN * (far - near)
        highest = concave(self, best)
        for _ in range(_GOLDEN_STEPS):
            trial = near + _GOLDEN * (far - near)
            value = concave(self, trial)
            better = value > highest
            near, far = np.where(better, best, trial), np.where(better, far, near)
            best, highest = np.where(better, trial, best), np.maximum(value, highest)
        return highest

    def jensen_shannon(self, samples: int, seed: int) -> Array:
        integrate = Integrator(self._means.shape[1], samples, seed, self._outside.features)
        values = []
        with progress(len(self.first), "Jensen–Shannon", "pair") as bar:
            for pair in self._each():
                values.append(integrate(pair.a, pair.b, pair.outside.ratio).value)
                bar.update(1)
        return np.array(values)
