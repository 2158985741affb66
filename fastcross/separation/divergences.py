"""Distances and divergences between Gaussians, in nats, from log-determinants."""

import numbers
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastcross.runtime.blas import serial_blas
from fastcross.runtime.checks import check_choice
from fastcross.runtime.records import stored_tuple
from fastcross.separation.gaussian import (
    Gaussian,
    check_comparable,
    on_shared_support,
    singular_squared_gap,
)
from fastcross.separation.gaussian_pairs import AllPairs, Pair, Values
from fastcross.separation.jensen_shannon import LARGEST, SAMPLES
from fastcross.separation.quasi_random import check_sampling

Pairs = Pair | AllPairs
_NEVER_THREADED = 32  # features. BLAS keeps such matrices on one thread by itself


@stored_tuple
class BhattacharyyaTerms(NamedTuple):
    """The Bhattacharyya distance in two parts, as the named tuple (mean, covariance).

    Attributes
    ----------
    mean : float
        The part that is due to the means.
    covariance : float
        The part that is due to the covariances.
    distance : float
        Their sum.
    coefficient : float
        The overlap of the two densities, ``exp(-distance)``.

    See Also
    --------
    bhattacharyya_terms : Returns this.

    Examples
    --------
    >>> from fastcross import Gaussian, bhattacharyya_terms
    >>> terms = bhattacharyya_terms(Gaussian(4.51, 0.14), Gaussian(6.65, 0.93))
    >>> round(terms.coefficient, 2)
    0.28
    """

    mean: float
    covariance: float

    @property
    def distance(self) -> float:
        return self.mean + self.covariance

    @property
    def coefficient(self) -> float:
        return float(np.exp(-self.distance))


def _chernoff(pairs: Pairs, alpha: Values | None = None) -> Values:
    """-ln ∫ a^α b^(1 - α), which is (α (1 - α) dᵀM⁻¹d + the log ratio) / 2 for the blend at α."""
    if alpha is None:
        return pairs.maximum(_chernoff)
    squared, log_ratio = pairs.blend(alpha)
    return (alpha * (1 - alpha) * squared + np.maximum(log_ratio, 0)) / 2


def _bhattacharyya(pairs: Pairs) -> Values:
    return _chernoff(pairs, 0.5)


def _squared_hellinger(pairs: Pairs) -> Values:
    return -np.expm1(-_bhattacharyya(pairs))


def _symmetric_kl(pairs: Pairs) -> Values:
    return pairs.kullback_leibler() + pairs.reversed().kullback_leibler()


def _renyi(pairs: Pairs, alpha: float) -> Values:
    """Past order 1 the integral diverges where the blend is not positive definite."""
    if alpha == 1:
        return pairs.kullback_leibler()
    squared, log_ratio = pairs.blend(alpha)
    return np.fmin((alpha * squared + np.maximum(log_ratio / (1 - alpha), 0)) / 2, np.inf)


@dataclass(frozen=True)
class Measure:
    of: Callable[..., Values]
    apart: float = np.inf  # its value where the supports differ
    same: float = 0.0
    symmetric: bool = True


MEASURES = {
    "bhattacharyya": Measure(_bhattacharyya),
    "bhattacharyya-mean": Measure(lambda p: p.blend(0.5)[0] / 8),
    "bhattacharyya-covariance": Measure(lambda p: np.maximum(p.blend(0.5)[1] / 2, 0)),
    "bhattacharyya-coefficient": Measure(lambda p: np.exp(-_bhattacharyya(p)), apart=0.0, same=1.0),
    "hellinger": Measure(lambda p: np.sqrt(_squared_hellinger(p)), apart=1.0),
    "jeffries-matusita": Measure(lambda p: 2 * _squared_hellinger(p), apart=2.0),
    "kullback-leibler": Measure(lambda p: p.kullback_leibler(), symmetric=False),
    "symmetric-kullback-leibler": Measure(_symmetric_kl),
    "transformed-divergence": Measure(lambda p: -2 * np.expm1(-_symmetric_kl(p) / 8), apart=2.0),
    "chernoff": Measure(_chernoff),
    "renyi": Measure(_renyi, symmetric=False),
    "mahalanobis": Measure(lambda p: np.sqrt(p.blend(0.5)[0])),
    "jensen-shannon": Measure(lambda p, *sampling: p.jensen_shannon(*sampling), apart=LARGEST),
}


def as_measure(name: str, alpha: float | None, samples: int, seed: int) -> Measure:
    """The measure of this name, with its parameters checked and filled in."""
    measure = MEASURES[check_choice(name, "measure", MEASURES)]
    if name == "renyi" or (name == "chernoff" and alpha is not None):
        limit, wanted = (np.inf, "its order, above 0") if name == "renyi" else (1, "in (0, 1)")
        if not isinstance(alpha, numbers.Real) or not 0 < float(alpha) < limit:
            raise ValueError(f"for {name!r}, alpha must be {wanted}, not {alpha!r}")
        return Measure(partial(measure.of, alpha=float(alpha)), symmetric=False)
    if alpha is not None:
        raise ValueError(f"alpha belongs to 'chernoff' and 'renyi', but measure is {name!r}")
    if name == "jensen-shannon":
        check_sampling(samples, seed)
        return replace(measure, of=lambda pairs: measure.of(pairs, samples, seed))
    return measure


def divergence(
    a: Gaussian,
    b: Gaussian,
    measure: str = "bhattacharyya",
    *,
    alpha: float | None = None,
    samples: int = SAMPLES,
    seed: int = 0,
) -> float:
    """Measure how far Gaussian a is from Gaussian b.

    Singular Gaussians are compared on their support if they share it. If not, they can be told
    apart without error, and a measure of their overlap takes its extreme value.

    Parameters
    ----------
    a, b : Gaussian
        The two distributions, of the same features.
    measure : str, default="bhattacharyya"
        With natural logarithms, BD = -ln ∫ √(ab), and J = KL(a‖b) + KL(b‖a):

        - "bhattacharyya" is BD, the sum of "bhattacharyya-mean" and "bhattacharyya-covariance".
        - "bhattacharyya-coefficient" is BC = exp(-BD).
        - "hellinger" is √(1 - BC), up to 1.
        - "jeffries-matusita" is 2 (1 - BC), up to 2.
        - "kullback-leibler" is KL(a‖b) = ∫ a ln(a / b).
        - "symmetric-kullback-leibler" is J.
        - "transformed-divergence" is 2 (1 - exp(-J / 8)), up to 2.
        - "chernoff" is -ln ∫ a^α b^(1 - α), at the α that makes it largest unless one is given.
        - "renyi" is that at α, over 1 - α.
        - "mahalanobis" is the distance between the means under the average covariance, not squared.
        - "jensen-shannon" is the value of `jensen_shannon`, up to ln 2.
    alpha : float, default=None
        Chernoff's exponent, in (0, 1), or Rényi's order, above 0. Only for those two measures.
    samples : int, default=8192
        For "jensen-shannon": the number of points drawn from each Gaussian.
    seed : int, default=0
        Seeds those points.

    Returns
    -------
    float
        The measure from a to b.

    See Also
    --------
    separability : The same between each two classes of labelled rows.
    error_bounds : The error that a Bhattacharyya distance allows.

    References
    ----------
    B. Şen, *Cross Classification: Theoretical Framework and Applications*, PhD thesis, Hacettepe
    University, 2016, chapter 2.

    Examples
    --------
    >>> from fastcross import Gaussian, divergence
    >>> a, b = Gaussian(0, 1), Gaussian(2, 1)
    >>> round(divergence(a, b), 3), round(divergence(a, b, "kullback-leibler"), 3)
    (0.5, 2.0)
    """
    check_comparable(a, b)
    chosen = as_measure(measure, alpha, samples, seed)
    with serial_blas() if measure == "jensen-shannon" else _blas_limit(a):
        pair = on_shared_support(a, b)
        if pair:
            return float(chosen.of(Pair(*pair)))
        if measure not in ("mahalanobis", "bhattacharyya-mean", "bhattacharyya-covariance"):
            return chosen.apart
        terms = bhattacharyya_terms(a, b)
    if measure == "mahalanobis":
        return (8 * terms.mean) ** 0.5
    return terms.mean if measure == "bhattacharyya-mean" else terms.covariance


def bhattacharyya_terms(a: Gaussian, b: Gaussian) -> BhattacharyyaTerms:
    """Split the Bhattacharyya distance into the parts due to the means and to the covariances.

    With the average covariance P = (Pa + Pb) / 2 and the gap d between the means, they are dᵀP⁻¹d /
    8 and ln(det P / √(det Pa det Pb)) / 2.

    Parameters
    ----------
    a, b : Gaussian
        The two distributions, of the same features.

    Returns
    -------
    BhattacharyyaTerms
        The named tuple (mean, covariance), which also has their sum.

    See Also
    --------
    divergence : The distance alone, and other measures.

    References
    ----------
    B. Şen, *Cross Classification: Theoretical Framework and Applications*, PhD thesis, Hacettepe
    University, 2016, chapter 2.

    Examples
    --------
    >>> from fastcross import Gaussian, bhattacharyya_terms
    >>> mean, covariance = bhattacharyya_terms(Gaussian(0, 1), Gaussian(0, 4))
    >>> mean, round(covariance, 3)
    (0.0, 0.112)
    """
    check_comparable(a, b)
    with _blas_limit(a):
        pair = on_shared_support(a, b, centred=True)
        squared, log_ratio = Pair(*pair).blend(0.5) if pair else (np.inf, np.inf)
        if not (a.regular and b.regular):
            squared = singular_squared_gap(a, b)
    return BhattacharyyaTerms(float(squared) / 8, max(float(log_ratio) / 2, 0.0))


def _blas_limit(gaussian: Gaussian) -> AbstractContextManager[None]:
    """Setting the limit takes longer than a divergence of few features."""
    return nullcontext() if len(gaussian.mean) <= _NEVER_THREADED else serial_blas()
