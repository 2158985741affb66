"""Gaussian classes that each lose a row, in coordinates that are the same for all folds."""

from typing import Any, NamedTuple

import numpy as np

from fastcross.classifiers.class_models import ClassModel, scatter_divisors
from fastcross.classifiers.low_rank import Gaussians, Gram
from fastcross.data.arrays import Array
from fastcross.kernels.distances import distance_matrix
from fastcross.kernels.quadratic import QuadraticForms
from fastcross.linalg.tolerances import LEAST_KEPT, LEAST_KEPT_TWICE, NoDowndateError
from fastcross.runtime.memory import check_memory

_COPIES = 17  # of the class covariances, with those of the fitted model

Scored = tuple[Array, Array]  # scores (folds, classes), and the folds that are stable


class Counts:
    """What leaving out a row does to the counts, divisors and priors of a class model."""

    def __init__(self, model: ClassModel) -> None:
        self.model, self.counts = model, model.moments.counts
        self.pooled, self.spherical = model.pooled, model.spherical
        freedom = (self.counts - 1).sum(keepdims=True) if self.pooled else self.counts - 1
        self.divisors = scatter_divisors(freedom, model.ridge_rows)
        self.lessened = scatter_divisors(freedom - 1, model.ridge_rows)
        self.step = 1 / np.maximum(self.counts - 1, 1)  # how far the mean moves
        self.weight = self.counts * self.step  # c

    def own(self, codes: Array) -> Array:
        return codes[:, None] == np.arange(len(self.counts))

    def fold_divisors(self, codes: Array) -> Array:
        """(folds, classes), or (1, 1) if pooled."""
        if self.pooled:
            return self.lessened[None]
        return np.where(self.own(codes), self.lessened, self.divisors)

    def log_priors(self, codes: Array) -> Array:
        if not self.model.priors_are_shares:
            return self.model.log_priors
        return np.where(self.own(codes), -np.log(self.step), np.log(self.counts))

    def survives(self, codes: Array) -> Array:
        return self.counts[codes] > 1


class GainChange(NamedTuple):
    """A fold's gain is M - error sourceᵀ, and its noise covariance loses shrink × error errorᵀ."""

    error: Array
    source: Array
    shrink: Array | float

    def of_gain(self, vectors: Array) -> Array:
        """What each fold's gain adds to M times its vector."""
        return -self.error * np.vecdot(self.source, vectors)[:, None]


class GaussianFolds:
    """Scores against classes N(Mμ, M P Mᵀ + N), when a row leaves its class and perhaps M and N.

    ``means`` and ``covariances`` are μ and P. N is ``noise``, plus ``ridge`` over the class's divisor.
    Without a ``gain``, M is the identity.
    """

    def __init__(
        self, counts: Counts, means: Array, covariances: Array, gain: Array | None = None,
        noise: Array | float = 0.0, ridge: Array | float = 0.0, gain_changes: bool = False,
    ) -> None:  # fmt: skip
        self.counts, self.means, self.gain = counts, means, gain
        self.items = _items(counts, gain)
        widest = max(covariances.shape[1:] if gain is None else gain.shape)
        remedy = "use LinearClassifier, or fewer features"
        check_memory(_COPIES * len(covariances) * widest**2, "the folds' covariances", remedy)
        couplings = covariances if gain is None else gain @ covariances  # M P
        centres, mapped = means, couplings
        if gain is not None:
            centres, mapped = means @ gain.T, couplings @ gain.T
        mapped = mapped + ridge / counts.divisors[:, None, None]

        def scaled(by: Array | float) -> Gaussians:
            return Gaussians(centres, mapped * by + noise, couplings * by if gain_changes else None)

        self.growth = counts.divisors / counts.lessened  # of a covariance whose divisor loses a row
        self.losing = scaled(self.growth[:, None, None])
        self.intact = None if counts.pooled else scaled(1.0)
        self.spreads = _spreads(covariances) if gain_changes else None

    def scores(
        self, points: Array, sources: Array, codes: Array, change: GainChange | None = None
    ) -> Scored:
        """``sources`` are the left-out rows, in the coordinates of the means."""
        counts, deviations = self.counts, sources - self.means[codes]
        mapped = deviations if self.gain is None else deviations @ self.gain.T
        moving = {}
        if change and self.spreads:
            mapped += change.of_gain(deviations)
            moving = {"error": change.error, "coupled": change.source}
            pulls = self.means @ change.source.T
            spreads = np.maximum(-2 * self.spreads.scores(change.source).T, 1e-150)

        # The covariance that loses the row: that of every class if it is pooled, else its own.
        vectors = {"point": points, "deviation": mapped, **moving}
        where: Any = ... if counts.pooled else (codes, np.arange(len(codes)))
        group: Any = 0 if counts.pooled else codes
        gram = self.losing.gram(vectors, None if counts.pooled else codes)
        steps = (counts.own(codes).T * counts.step[codes])[where]
        gram.define("point", "point", "deviation", steps)
        if change:
            _change_gain(gram, pulls[where], spreads[where] * self.growth[group], change.shrink)
        gram.add_outer("deviation", -counts.weight[codes] / counts.lessened[group])
        scores, kept = gram.log_density(), gram.kept

        if self.intact:  # the other classes, which only a change of gain touches
            others = self.intact.gram({"point": points, **moving})
            if change:
                _change_gain(others, pulls, spreads, change.shrink)
            own, scores, kept = (scores, kept), others.log_density(), others.kept
            scores[where], kept[where] = own
        least = LEAST_KEPT_TWICE if change else LEAST_KEPT
        stable = (kept > least).all(axis=0) & counts.survives(codes)
        return scores.T + counts.log_priors(codes), stable


def _items(counts: Counts, gain: Array | None) -> int:
    """The numbers that a fold needs. Classes count for little: each has a fixed cost per block."""
    return 4 * len(counts.counts) + (0 if gain is None else 2 * sum(gain.shape))


def _change_gain(gram: Gram, pulls: Array, spreads: Array, shrink: Array | float) -> None:
    """With M' = M - e gᵀ, a mean moves by -e gᵀμ, and with w = M P g and s = gᵀP g,

        M' P M'ᵀ = M P Mᵀ + (w - s e)(w - s e)ᵀ / s - w wᵀ / s.

    e is "error" and w is "coupled"; ``pulls`` are gᵀμ and ``spreads`` are s.
    """
    gram.define("point", "point", "error", pulls)
    gram.define("gained", "coupled", "error", -spreads)
    gram.add_outer("gained", 1 / spreads)
    gram.add_outer("coupled", -1 / spreads)
    gram.add_outer("error", -shrink)


def _spreads(covariances: Array) -> QuadraticForms:
    """Forms whose scores are -gᵀPg / 2. P may be singular, so its rounding is added first."""
    classes, width, _ = covariances.shape
    rounding = 4e-15 * covariances.trace(axis1=1, axis2=2)[:, None, None] + 1e-300
    try:
        factors = np.linalg.cholesky(covariances[:, ::-1, ::-1] + rounding * np.eye(width))
    except np.linalg.LinAlgError as error:
        raise NoDowndateError from error
    return QuadraticForms(np.zeros((classes, width)), factors.mT[:, ::-1, ::-1], np.zeros(classes))


class SphericalFolds:
    """Nearest-mean scores when a row leaves its class, and perhaps a gain M that maps the classes.

    The variance comes from the trace of the pooled scatter. With a gain that is M W Mᵀ, and W is
    ``within``.
    """

    def __init__(
        self, counts: Counts, means: Array, gain: Array | None = None, within: Array | None = None
    ) -> None:
        self.counts, self.means, self.gain, self.within = counts, means, gain, within
        self.centres = means if gain is None else means @ gain.T
        self.items = _items(counts, gain)
        self.trace = counts.model.moments.squares.sum()

    def scores(
        self, points: Array, sources: Array, codes: Array, change: GainChange | None = None
    ) -> Scored:
        counts, trace, each = self.counts, self.trace, np.arange(len(codes))
        deviations, gaps = sources - self.means[codes], points - self.centres[codes]
        distances = distance_matrix(points, self.centres, squared=True)
        if change and self.gain is not None:
            error, source, _ = change
            pulls = source @ self.means.T  # each mean moves by -pull × error
            size = np.vecdot(error, error)
            along = np.vecdot(points, error)[:, None] - error @ self.centres.T
            distances += pulls * (2 * along + pulls * size[:, None])
            gaps += error * pulls[each, codes, None]
            deviations = deviations @ self.gain.T + change.of_gain(deviations)
            spread = source @ self.within
            trace = trace + np.vecdot(size[:, None] * source - 2 * error @ self.gain, spread)
        gaps += deviations * counts.step[codes, None]
        distances[each, codes] = np.vecdot(gaps, gaps)
        left = trace - counts.weight[codes] * np.vecdot(deviations, deviations)
        distances *= (-counts.lessened * counts.model.features / 2 / left)[:, None]
        stable = left > LEAST_KEPT * np.maximum(trace, self.trace)
        return distances, stable & counts.survives(codes)
