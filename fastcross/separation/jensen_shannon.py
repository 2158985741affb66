"""The Jensen–Shannon divergence of two Gaussians, which has no closed form.

It is what a row tells about which of two equally likely sources it came from: the mean, over rows
of both, of ln 2 less the entropy of that posterior. Each term lies in [0, ln 2].
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from fastcross.data.arrays import Array
from fastcross.runtime.blas import serial_blas
from fastcross.runtime.records import stored_tuple
from fastcross.separation.gaussian import Gaussian, Regular, check_comparable, on_shared_support
from fastcross.separation.quasi_random import (
    REPLICATES,
    check_sampling,
    standard_error,
    standard_normal,
    uniform_replicates,
)

SAMPLES = 8192
LARGEST = float(np.log(2))
_EXTREME = 1e50  # a ratio of widths, or a gap, past which nothing overlaps


@stored_tuple
class Estimate(NamedTuple):
    """A Monte Carlo estimate, as the named tuple (value, standard_error).

    Attributes
    ----------
    value : float
        The estimate.
    standard_error : float
        Its standard error, from independent replicates.

    See Also
    --------
    jensen_shannon : Returns this.

    Examples
    --------
    >>> from fastcross import Gaussian, jensen_shannon
    >>> estimate = jensen_shannon(Gaussian(0, 1), Gaussian(0, 4))
    >>> estimate.standard_error < estimate.value / 100
    True
    """

    value: float
    standard_error: float


class Integrator:
    """Standard normal points, which serve any number of pairs of one width.

    ``outside`` more features, in which a Gaussian has mean 0 and one variance, matter only through
    their sum of squares, so they take one χ² coordinate.
    """

    def __init__(self, width: int, samples: int, seed: int, outside: int = 0) -> None:
        # Each point is used with its mirror image.
        cube = uniform_replicates(-(-samples // 2), width + 1, seed)
        self._points = standard_normal(cube[:, :width])
        self._squares, self._outside = self._points**2, outside
        self._outside_squares = chdtri(outside, cube[:, width]) if outside else np.zeros(1)

    def __call__(self, a: Regular, b: Regular, outside_ratio: float = 1.0) -> Estimate:
        """``outside_ratio`` is b's variance over a's in the outside features."""
        # In these coordinates a is standard, and b has independent features.
        axes, widths, _ = np.linalg.svd(a.factor @ np.linalg.cholesky(b.covariance))
        widths = widths.clip(1 / _EXTREME, _EXTREME)
        gaps = np.abs(a.factor @ (b.mean - a.mean) @ axes).clip(max=_EXTREME)
        # Sobol points are best in their first coordinates: give those the largest differences.
        order = np.argsort(-((widths - 1 / widths) ** 2) - gaps**2 * (1 + widths**-2))
        widths, gaps = widths[order], gaps[order]
        estimates = (
            self._information(widths**-2, gaps, 1 / outside_ratio)
            + self._information(widths**2, gaps / widths, outside_ratio)
        ) / 2
        return Estimate(float(estimates.mean().clip(0, LARGEST)), standard_error(estimates))

    def _information(self, precisions: Array, gaps: Array, outside_precision: float) -> Array:
        """Each replicate's mean over standard rows z, when the other source is N(gaps, 1 / precisions).

        With g a gap and p a precision, the log odds of the other source sum over the features
        (z² (1 - p) + ln p - p g²) / 2 + z p g. The first term is even in z and the second odd, so
        the mirror image -z costs nothing more.
        """
        even = self._squares @ (1 - precisions) + (np.log(precisions) - precisions * gaps**2).sum()
        even += self._outside_squares * (1 - outside_precision)
        even += self._outside * np.log(outside_precision)
        odd = self._points @ (precisions * gaps)
        log_odds = np.abs([even / 2 + odd, even / 2 - odd]).clip(max=100)
        odds = np.exp(-log_odds)
        entropy = np.log1p(odds) + log_odds * odds / (1 + odds)
        return LARGEST - entropy.reshape(2, REPLICATES, -1).mean(axis=(0, 2))


def jensen_shannon(a: Gaussian, b: Gaussian, *, samples: int = SAMPLES, seed: int = 0) -> Estimate:
    """Estimate the Jensen–Shannon divergence of two Gaussians, with its standard error.

    It has no closed form, and is integrated by randomised quasi-Monte Carlo.

    Parameters
    ----------
    a, b : Gaussian
        The two distributions, of the same features.
    samples : int, default=8192
        The number of points drawn from each, rounded up to a power of two.
    seed : int, default=0
        Seeds those points.

    Returns
    -------
    Estimate
        The named tuple (value, standard_error). The value is in nats, from 0 to ln 2.

    See Also
    --------
    divergence : Measures that have a closed form.

    Examples
    --------
    >>> from fastcross import Gaussian, jensen_shannon
    >>> value, standard_error = jensen_shannon(Gaussian(0, 1), Gaussian(2, 1))
    >>> round(value, 2)
    0.34
    """
    check_comparable(a, b)
    check_sampling(samples, seed)
    with serial_blas():
        pair = on_shared_support(a, b)
        if pair is None:
            return Estimate(LARGEST, 0.0)
        return Integrator(len(pair[0].mean), samples, seed)(*pair)
