"""Gaussian classes that each lose a row, in coordinates that are the same for all folds."""

from typing import NamedTuple

import numpy as np

from fastcross.classifiers.class_models import ClassModel, Scatters
from fastcross.classifiers.covariances import Weights, divisors_of, log_density
from fastcross.classifiers.low_rank import Gaussians, Gram, Vectors
from fastcross.data.arrays import Array
from fastcross.data.weights import (
    freedom_of,
)
from fastcross.kernels.distances import distance_matrix
from fastcross.kernels.quadratic import QuadraticForms
from fastcross.linalg.ridge import Ridge
from fastcross.linalg.tolerances import LEAST_KEPT, LEAST_KEPT_TWICE, NoDowndateError
from fastcross.runtime.memory import check_memory

_COPIES = 17  # of the class covariances, with those of the fitted model

Scored = tuple[Array, Array]  # scores (folds, classes), and the folds that are stable


class Counts:
    """What leaving out a row does to the counts, weights and priors of a class model.

    ``losing`` are the weights of a covariance whose own scatter loses the row, and ``intact`` those of
    the other classes, which lose it only through the pooled scatter.
    """

    def __init__(self, model: ClassModel) -> None:
        self.model, self.counts = model, model.moments.counts
        self.pooled, self.spherical = model.pooled, model.spherical
        self.masses, (lost, code) = model.moments.masses, model.lost or (1, 0)
        self.left = np.where(self.masses > lost, self.masses - lost, lost)
        each, drop = freedom_of(self.masses, self.counts), 1
        if model.lost:
            drop = each[code] - freedom_of(self.left[code], max(self.counts[code] - 1, 1))
        each = each.sum(keepdims=True) if self.pooled else each
        self.intact = model.shrinkage.weights(each, each.sum() - drop)
        self.losing = model.shrinkage.weights(np.maximum(each - drop, 0), each.sum() - drop)
        self.lessened = divisors_of(each - drop)
        self.step = lost / self.left  # how far the mean moves
        self.weight = self.masses * self.step  # c

    def own(self, codes: Array) -> Array:
        return codes[:, None] == np.arange(len(self.counts))

    def fold_weights(self, codes: Array) -> Weights:
        """(folds, classes), or (folds, 1) if pooled."""
        own = np.ones((len(codes), 1), bool) if self.pooled else self.own(codes)
        return Weights(
            *(np.where(own, *pair) for pair in zip(self.losing, self.intact, strict=True))
        )

    def log_priors(self, codes: Array) -> Array:
        if not self.model.priors_are_shares:
            return self.model.log_priors
        return np.where(self.own(codes), np.log(self.left), np.log(self.masses))

    def survives(self, codes: Array) -> Array:
        return ((self.counts > 1) & (self.left > LEAST_KEPT * self.masses))[codes]


class GainChange(NamedTuple):
    """A fold's gain is M - error sourceᵀ, and its noise covariance loses shrink × error errorᵀ."""

    error: Array
    source: Array
    shrink: Array | float

    def of_gain(self, vectors: Array) -> Array:
        """What each fold's gain adds to M times its vector."""
        return -self.error * np.vecdot(self.source, vectors)[:, None]


class _Classes(NamedTuple):
    """The covariances under one set of weights, and the weight in each of the left-out row's scatter."""

    gaussians: Gaussians
    spreads: QuadraticForms | None
    lost: Array


class GaussianFolds:
    """Scores against classes N(Mμ, M P Mᵀ + N), when a row leaves its class and perhaps M and N.

    μ and P come from ``classes``. N is ``noise``, plus ``ridge`` under the class's weight for it.
    Without a ``gain``, M is the identity. There may be ``outside`` more features, in which a class has
    only a ridge of 1.
    """

    def __init__(
        self, counts: Counts, classes: Scatters, gain: Array | None = None, noise: Array | float = 0.0,
        ridge: Ridge = 0.0, gain_changes: bool = False, outside: int = 0,
    ) -> None:  # fmt: skip
        self.counts, self.means, self.gain = counts, classes.means, gain
        self.items = _items(counts, gain)
        widest = max(classes.scatter.shape[1:] if gain is None else gain.shape)
        remedy = "use LinearClassifier, or fewer features"
        check_memory(_COPIES * len(classes.scatter) * widest**2, "the folds' covariances", remedy)
        centres = classes.means if gain is None else classes.means @ gain.T
        self.width = centres.shape[1]
        self.directions = counts.model.directions(self.width + outside)

        def under(weights: Weights, lost: Array) -> _Classes:
            mapped = couplings = covariances = weights.covariances(classes.scatter, classes.ridge)
            if gain is not None:
                couplings = gain @ covariances  # M P
                mapped = couplings @ gain.T + noise
                np.einsum("cii->ci", mapped)[...] += weights.ridge[:, None] * ridge
            gaussians = Gaussians(centres, mapped, couplings if gain_changes else None)
            return _Classes(gaussians, _spreads(covariances) if gain_changes else None, lost)

        self.losing = under(counts.losing, counts.losing.own + counts.losing.pooled)
        self.intact = None if counts.pooled else under(counts.intact, counts.intact.pooled)

    def scores(
        self, points: Array, sources: Array, codes: Array, change: GainChange | None = None,
        outside: Array | None = None,
    ) -> Scored:  # fmt: skip
        """``sources`` are the left-out rows, in the coordinates of the means. ``outside`` are the
        points' squared lengths in those features.
        """
        counts, deviations = self.counts, sources - self.means[codes]
        mapped = deviations if self.gain is None else deviations @ self.gain.T
        vectors = {"point": points, "deviation": mapped}
        if change:
            mapped += change.of_gain(deviations)
            vectors |= {"error": change.error, "coupled": change.source}

        if self.intact is None:
            distances, logs, kept = self._downdated(self.losing, vectors, codes, change)
        else:
            own = self._downdated(self.losing, vectors, codes, change, only_own=True)
            if not self.intact.lost.any():
                del vectors["deviation"]
            distances, logs, kept = found = self._downdated(self.intact, vectors, codes, change)
            for every, values in zip(found, own, strict=True):
                every[codes, np.arange(len(codes))] = values
        if outside is not None or self.directions != self.width:
            variances = counts.fold_weights(codes).ridge.T
            distances = distances if outside is None else distances + outside / variances
            logs = logs + (self.directions - self.width) * np.log(variances)
        scores = log_density(distances, logs, self.directions, counts.model.degrees_of_freedom)
        least = LEAST_KEPT_TWICE if change else LEAST_KEPT
        stable = (kept > least).all(axis=0) & counts.survives(codes)
        return scores.T + counts.log_priors(codes), stable

    def _downdated(
        self, classes: _Classes, vectors: Vectors, codes: Array, change: GainChange | None,
        only_own: bool = False,
    ) -> tuple[Array, Array, Array]:  # fmt: skip
        """Squared distances, log determinants and kept shares: (classes, folds), or (folds,) for its own."""
        counts = self.counts
        where = (codes, np.arange(len(codes))) if only_own else ...
        gram = classes.gaussians.gram(vectors, codes if only_own else None)
        if classes is self.losing:
            gram.define(
                "point", "point", "deviation", (counts.own(codes).T * counts.step[codes])[where]
            )
        if change and classes.spreads:
            spreads = np.maximum(-2 * classes.spreads.scores(change.source).T, 1e-150)
            _change_gain(gram, (self.means @ change.source.T)[where], spreads[where], change.shrink)
        if "deviation" in vectors:
            lost = classes.lost[codes] if only_own else classes.lost[:, None]
            gram.add_outer("deviation", -counts.weight[codes] * lost)
        distances = gram("point", "point")
        return distances, gram.log_determinant + np.zeros(distances.shape), gram.kept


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
