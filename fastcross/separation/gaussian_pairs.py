"""What every divergence is made of, for one pair of Gaussians (a, b) or for all pairs of many.

With d = μa - μb and the blend M = (1 - s) Pa + s Pb, they are dᵀM⁻¹d and the log ratio
ln|M| - (1 - s) ln|Pa| - s ln|Pb|.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from fastcross.data.arrays import Array
from fastcross.kernels.blends import blend_all_pairs, suits_kernel
from fastcross.kernels.cholesky import inverse_factors, log_determinants
from fastcross.kernels.quadratic import QuadraticForms
from fastcross.runtime.progress import progress
from fastcross.separation.gaussian import Regular
from fastcross.separation.jensen_shannon import Integrator

Values = float | Array  # of one pair, or of each pair
_FEW_PAIRS = 16
_GOLDEN = (5**0.5 - 1) / 2
_GOLDEN_STEPS = 30  # which find the exponent to 1e-6, and so a smooth maximum to 1e-12


class Outside(NamedTuple):
    """The directions outside the span of wide rows, where both Gaussians have mean 0.

    Each has one variance in all of them, and b's is ``ratio`` times a's. The methods give what
    these directions add to the quantities of the same names.
    """

    features: int = 0
    ratio: Values = 1.0

    def reversed(self) -> "Outside":
        return Outside(self.features, 1 / self.ratio)

    def log_ratio(self, s: Values) -> Values:
        if not self.features:
            return 0.0
        blend = 1 + s * (self.ratio - 1)
        return self.features * (np.log(np.where(blend > 0, blend, np.nan)) - s * np.log(self.ratio))

    def kullback_leibler(self) -> Values:
        return self.features * (1 / self.ratio - 1 + np.log(self.ratio)) / 2


class Pair(NamedTuple):
    """One pair. Its methods return numbers."""

    a: Regular
    b: Regular
    outside: Outside = Outside()

    def reversed(self) -> "Pair":
        return Pair(self.b, self.a, self.outside.reversed())

    def closer(self, share: float) -> "Pair":
        """Both moved toward their average, until about ``share`` of a divergence is left."""
        if share == 1:
            return self
        way, a, b = (1 - share**0.5) / 2, self.a, self.b
        means = np.array([[1 - way, way], [way, 1 - way]]) @ [a.mean, b.mean]
        step, ratio = way * (b.covariance - a.covariance), self.outside.ratio
        covariances = np.array([a.covariance + step, b.covariance - step])
        a, b = map(Regular, means, covariances, inverse_factors(covariances)[0])
        ratio = (ratio - way * (ratio - 1)) / (1 + way * (ratio - 1))
        return Pair(a, b, Outside(self.outside.features, ratio))

    def blend(self, s: Values) -> tuple[Values, Values]:
        """dᵀM⁻¹d and the log ratio, or NaN if M is not positive definite."""
        a, b = self.a, self.b
        blend = blas.daxpy(b.covariance.ravel(), (1 - s) * a.covariance.ravel(), a=s)
        square = blend.reshape(a.covariance.shape).T
        lower, failed = lapack.dpotrf(square, lower=True, clean=False, overwrite_a=True)
        if failed:
            return np.nan, np.nan
        gap = lapack.dtrtrs(lower, a.mean - b.mean, lower=True)[0]
        own, other = a.log_determinant, b.log_determinant
        log_ratio = 2 * float(np.log(lower.diagonal()).sum()) - own - s * (other - own)
        return float(np.vdot(gap, gap)), log_ratio + self.outside.log_ratio(s)

    def kullback_leibler(self) -> Values:
        """(tr(Pb⁻¹ (Pa - Pb)) + dᵀPb⁻¹d + ln|Pb| - ln|Pa|) / 2"""
        a, b = self.a, self.b
        gap = b.factor @ (a.mean - b.mean)
        excess = np.vdot(b.precision, a.covariance - b.covariance)
        inside = (excess + np.vdot(gap, gap) + b.log_determinant - a.log_determinant) / 2
        return max(inside + self.outside.kullback_leibler(), 0.0)

    def maximum(self, concave: Callable[["Pair", float], Values]) -> float:
        """The largest value of ``concave(pair, s)`` for s in (0, 1), by Brent's method."""
        from scipy.optimize import minimize_scalar  # slow to import

        found = minimize_scalar(lambda s: -concave(self, s), bounds=(0, 1), options={"xatol": 1e-6})
        return -found.fun

    def jensen_shannon(self, samples: int, seed: int) -> float:
        integrate = Integrator(len(self.a.mean), samples, seed, self.outside.features)
        return integrate(self.a, self.b, float(self.outside.ratio)).value


class AllPairs:
    """Each pair (``first[i]``, ``second[i]``) of some Gaussians. Its methods return arrays.

    ``factors`` are as in `Regular`. The Gaussians may have ``outside`` more features, in which each
    has mean 0 and one of the ``variances``. ``signal`` is, for each two, the share of their divergence
    that counts.
    """

    def __init__(
        self, means: Array, covariances: Array, factors: Array, outside: int = 0,
        variances: Array | None = None, signal: Array | None = None,
    ) -> None:  # fmt: skip
        self._means, self._covariances, self._factors = means, covariances, factors
        self._log_determinants = log_determinants(factors)
        self.second, self.first = np.tri(len(means), k=-1, dtype=bool).nonzero()
        variances = np.ones(len(means)) if variances is None else variances
        self.outside = Outside(outside, variances[self.second] / variances[self.first])
        self._signal = (
            np.ones(len(self.first)) if signal is None else signal[self.first, self.second]
        )

    def reversed(self) -> "AllPairs":
        other = copy(self)
        other.first, other.second = self.second, self.first
        other.outside = self.outside.reversed()
        return other

    def _each(self) -> Iterator[Pair]:
        gaussians = list(map(Regular, self._means, self._covariances, self._factors))
        for i, j, ratio in zip(self.first, self.second, np.ravel(self.outside.ratio), strict=True):
            yield Pair(gaussians[i], gaussians[j], Outside(self.outside.features, ratio))

    def matrix(self, forward: Values, backward: Values, diagonal: float) -> Array:
        """The values of the pairs, and of the reversed pairs, as a table of a against b."""
        table = np.full((len(self._means),) * 2, diagonal)
        table[self.first, self.second], table[self.second, self.first] = forward, backward
        return table

    def blend(self, s: Values) -> tuple[Array, Array]:
        """dᵀM⁻¹d and the log ratio, for one s or for one per pair."""
        s = np.full(len(self.first), s)
        if not suits_kernel(*self._means.shape):
            squared, log_ratios = np.array(list(map(Pair.blend, self._each(), s.tolist()))).T
            return squared * self._signal, log_ratios * self._signal
        weights = (s, 1 - s) if self.first[0] > self.second[0] else (1 - s, s)  # reversed
        squared, logs = blend_all_pairs(self._means, self._covariances, *weights)
        own, other = self._log_determinants[self.first], self._log_determinants[self.second]
        log_ratios = logs - own - s * (other - own) + self.outside.log_ratio(s)
        return squared * self._signal, log_ratios * self._signal

    def kullback_leibler(self) -> Array:
        inside = self._kullback_leibler_table[self.first, self.second]
        return np.maximum(inside + self.outside.kullback_leibler(), 0) * self._signal

    @cached_property
    def _kullback_leibler_table(self) -> Array:
        """The mean over rows of a of ln a - ln b, with a down and b across."""
        (count, width), logs, factors = self._means.shape, self._log_determinants, self._factors
        traces = self._covariances.reshape(count, -1) @ (factors.mT @ factors).reshape(count, -1).T
        log_b_at_means = QuadraticForms(self._means, factors, -logs / 2).scores(self._means)
        return (traces - width - logs[:, None]) / 2 - log_b_at_means

    def maximum(self, concave: Callable[["Pair | AllPairs", Values], Values]) -> Values:
        """Each pair's largest value of ``concave(pairs, s)`` for s in (0, 1).

        Golden section takes three times the steps of Brent's method, but for all pairs at once.
        """
        if len(self.first) < _FEW_PAIRS or not suits_kernel(*self._means.shape):
            return np.array([pair.maximum(concave) for pair in self._each()]) * self._signal
        # The maximum lies between near and far, and best is the golden section nearer to near.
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
        integrate = Integrator(self._means.shape[1], samples, seed, self.outside.features)
        values = []
        with progress(len(self.first), "Jensen–Shannon", "pair") as bar:
            for pair in map(Pair.closer, self._each(), self._signal.tolist()):
                values.append(integrate(pair.a, pair.b, float(pair.outside.ratio)).value)
                bar.update(1)
        return np.array(values)
