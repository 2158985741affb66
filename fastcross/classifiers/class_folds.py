"""Gaussian classes that each lose a row, in coordinates that are the same for all folds."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastcross.classifiers.class_models import ClassModel, Scatters
from fastcross.classifiers.covariances import Weights, log_density
from fastcross.classifiers.low_rank import Gaussians, Gram, Vectors
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch
from fastcross.data.weights import freedom_of
from fastcross.kernels.distances import distance_matrix
from fastcross.kernels.quadratic import QuadraticForms
from fastcross.linalg.downdates import kept_shares
from fastcross.linalg.interpolation import Folds, Scored, interpolated
from fastcross.linalg.ridge import Ridge
from fastcross.linalg.tolerances import LEAST_KEPT, LEAST_KEPT_TWICE, NOISE, NoDowndateError
from fastcross.runtime.memory import check_memory

_COPIES = 17  # of the class covariances, with those of the fitted model
_CACHED = 4  # sets of those, each for one value of the folds' parameters


class Loss(NamedTuple):
    """What each fold takes from its row's class."""

    codes: Array
    step: Array  # the mean moves by this multiple of the row's deviation
    weight: Array  # the scatter loses this multiple of the deviation's outer product
    drop: Array  # in the degrees of freedom
    survives: Array


class Counts:
    """What leaving out a row does to the counts, weights and priors of a class model."""

    def __init__(self, model: ClassModel) -> None:
        self.model, self.counts, self.masses = model, model.moments.counts, model.moments.masses
        self.pooled, self.spherical = model.pooled, model.spherical
        self.each = freedom_of(self.masses, self.counts)
        self.usual_drop = float(self.masses.sum() / self.counts.sum())

    def loss(self, batch: Batch, rows: slice) -> Loss:
        codes, (mass, count) = batch.codes(rows, self.model.labels), batch.leaving(rows)
        masses, rest = self.masses[codes], self.counts[codes] - count
        survives = (rest > 0) & (masses - mass > LEAST_KEPT * masses)
        left = np.where(survives, masses - mass, mass)
        drop = np.where(survives, self.each[codes] - freedom_of(left, rest), self.usual_drop)
        return Loss(codes, mass / left, masses * mass / left, drop, survives)

    def own(self, codes: Array) -> Array:
        """A mask, (folds, classes), of the class of each fold's row."""
        return codes[:, None] == np.arange(len(self.counts))

    def weights(self, drop: Array | float, losing: Array | bool) -> Weights:
        """The terms of each covariance, in a fold that takes ``drop`` degrees of freedom.

        The pooled scatter always loses them. A class's own scatter does where ``losing`` is True.
        """
        each = self.each.sum(keepdims=True) if self.pooled else self.each
        left = each - drop * losing
        return self.model.shrinkage.weights(left * (left > NOISE * each), each.sum() - drop)

    def fold_weights(self, loss: Loss) -> Weights:
        """The terms of the covariances in each fold: (folds, classes), or (folds, 1) if pooled."""
        return self.weights(loss.drop[:, None], self.pooled or self.own(loss.codes))

    def log_priors(self, loss: Loss) -> Array:
        if not self.model.priors_are_shares:
            return self.model.log_priors
        return np.log(self.masses) - self.own(loss.codes) * np.log1p(loss.step)[:, None]

    def lessened(self, loss: Loss) -> Array:
        """The degrees of freedom of each fold's pooled scatter."""
        return 1 / self.weights(loss.drop, True).own


class Carried(NamedTuple):
    """Gaussian classes after a linear map and added noise: N(Mμ, M P Mᵀ + N).

    μ and P come from ``classes``, and M is the ``gain``, or 1 without one. N is ``noise``, plus
    ``ridge`` times the weight that the class gives its ridge.
    """

    classes: Scatters
    gain: Array | None = None
    noise: Array | float = 0.0
    ridge: Ridge = 0.0


class Change(NamedTuple):
    """What each fold tests, and the outer products that it takes from the `Carried` classes."""

    points: Array
    sources: Array  # the left-out rows, in the coordinates of the means
    error: Array | None = None  # M loses error × leverᵀ
    lever: Array | None = None
    shrink: Array | None = None  # N loses shrink × error errorᵀ
    ridge: Array | None = None  # the ridge, once M has carried it, loses this one's outer product
    outside: Array | None = None  # the points' squared lengths in features that have only a ridge

    def mapped(self, vectors: Array, gain: Array | None) -> Array:
        """Each fold's vector times that fold's gain, M - error × leverᵀ."""
        mapped = vectors if gain is None else vectors @ gain.T
        if self.error is None or self.lever is None:
            return mapped
        return mapped - self.error * np.vecdot(self.lever, vectors)[:, None]


_Parts = TypeVar("_Parts", Loss, Change)


def some(parts: _Parts, folds: Folds) -> _Parts:
    """The same named tuple for some of its folds."""
    kept: list[Any] = [None if part is None else part[folds] for part in parts]
    return type(parts)(*kept)


class _Classes(NamedTuple):
    """The covariances under one set of weights."""

    gaussians: Gaussians
    spreads: QuadraticForms | None
    weights: Weights


class GaussianFolds:
    """Scores against `Carried` classes, when a row leaves its class and makes a `Change`.

    ``carried(drop, *parameters)`` gives them for the folds that have these values, and ``usual`` are
    those of a typical fold. There may be ``outside`` more features, in which a class has only a ridge
    of 1. ``directions`` is how many count toward a class's volume, if the model does not know.
    """

    def __init__(
        self, counts: Counts, carried: Callable[..., Carried], usual: Sequence[float] = (),
        gain_changes: bool = False, outside: int = 0, directions: int | None = None,
    ) -> None:  # fmt: skip
        self.counts, self.carried, self.gain_changes = counts, carried, gain_changes
        classes, gain, noise, _ = carried(counts.usual_drop, *usual)
        self.means, self.items = classes.means, _items(counts, gain)
        widest = max(classes.scatter.shape[1:] if gain is None else gain.shape)
        remedy = "use LinearClassifier, or fewer features"
        check_memory(_COPIES * len(classes.scatter) * widest**2, "the folds' covariances", remedy)
        self.width = classes.means.shape[1] if gain is None else len(gain)
        self.directions = directions or counts.model.directions(self.width + outside)
        # Then the drop only scales each covariance.
        self.proportional = counts.model.pooling in (None, np.inf) and not (usual or np.ndim(noise))
        self._solved = lru_cache(_CACHED)(self._solve)
        self._solved(counts.usual_drop, *usual)

    def _solve(self, drop: float, *others: float) -> tuple[Array | None, _Classes, _Classes | None]:
        """The gain, the classes that lose the row, and those that stay intact."""
        classes, gain, noise, ridge = self.carried(drop, *others)
        centres = classes.means if gain is None else classes.means @ gain.T

        def under(weights: Weights) -> _Classes:
            mapped = couplings = covariances = weights.covariances(classes.scatter, classes.ridge)
            if gain is not None:
                couplings = gain @ covariances  # M P
                mapped = couplings @ gain.T + noise
                np.einsum("cii->ci", mapped)[...] += weights.ridge[:, None] * ridge
            if not self.gain_changes:
                return _Classes(Gaussians(centres, mapped, None), None, weights)
            return _Classes(Gaussians(centres, mapped, couplings), _spreads(covariances), weights)

        intact = None if self.counts.pooled else under(self.counts.weights(drop, False))
        return gain, under(self.counts.weights(drop, True)), intact

    def scores(self, change: Change, loss: Loss, parameters: Sequence[Array] = ()) -> Scored:
        """Log probabilities up to a term for each fold, (folds, classes), and the stable folds.

        ``parameters`` are the further arguments of ``carried``, each with a value for every fold.
        """

        def evaluate(values: tuple[float, ...], folds: Folds) -> Scored:
            try:
                return self._densities(values, some(change, folds), some(loss, folds))
            except NoDowndateError:
                stable = np.zeros_like(loss.survives[folds])
                return np.zeros((len(stable), len(self.means))), stable

        drops = np.full(len(loss.drop), self.counts.usual_drop) if self.proportional else loss.drop
        every = [np.broadcast_to(values, drops.shape) for values in (drops, *parameters)]
        scores, stable = interpolated(evaluate, every)
        return scores + self.counts.log_priors(loss), stable & loss.survives

    def _densities(self, values: tuple[float, ...], change: Change, loss: Loss) -> Scored:
        counts, codes, (gain, losing, intact) = self.counts, loss.codes, self._solved(*values)
        vectors = {
            "point": change.points,
            "deviation": change.mapped(change.sources - self.means[codes], gain),
            "ridge": change.ridge,
            "error": change.error,
            "coupled": change.lever,
        }
        given = {name: vector for name, vector in vectors.items() if vector is not None}
        own = codes, np.arange(len(codes))
        if intact is None:
            distances, logs, kept = self._downdated(losing, given, change, loss, True)
            variances = losing.weights.ridge[:, None]
        else:
            of_own = self._downdated(losing, given, change, loss, True, own)
            if not intact.weights.pooled.any():
                del given["deviation"]
            distances, logs, kept = found = self._downdated(intact, given, change, loss, False)
            for every, part in zip(found, of_own, strict=True):
                every[own] = part
        rescaled = (loss.drop != values[0]).any()
        if rescaled or change.outside is not None or self.directions != self.width:
            if intact is not None:
                variances = np.repeat(intact.weights.ridge[:, None], len(codes), axis=1)
                variances[own] = losing.weights.ridge[codes]
            distances = (
                distances if change.outside is None else distances + change.outside / variances
            )
            logs = logs + (self.directions - self.width) * np.log(variances)
            if rescaled:  # each covariance, so that it has the fold's own weight on the ridge
                scales = counts.fold_weights(loss).ridge.T / variances
                distances, logs = distances / scales, logs + self.directions * np.log(scales)
        scores = log_density(distances, logs, self.directions, counts.model.degrees_of_freedom)
        twice = self.gain_changes or change.ridge is not None
        return scores.T, kept.min(axis=0) > (LEAST_KEPT_TWICE if twice else LEAST_KEPT)

    def _downdated(
        self, classes: _Classes, vectors: Vectors, change: Change, loss: Loss, losing: bool,
        own: tuple[Array, Array] | None = None,
    ) -> tuple[Array, Array, Array]:  # fmt: skip
        """Squared distances, log determinants and kept shares: (classes, folds), or at ``own``."""
        gram = classes.gaussians.gram(vectors, loss.codes if own else None)
        where, each, weights = own or ..., loss.codes if own else (..., None), classes.weights
        if losing:
            steps = loss.step if own else self.counts.own(loss.codes).T * loss.step
            gram.define("point", "point", "deviation", steps)
        if change.lever is not None and classes.spreads:
            spreads = np.maximum(-2 * classes.spreads.scores(change.lever).T, 1e-150)
            _change_gain(gram, (self.means @ change.lever.T)[where], spreads[where], change.shrink)
        if "ridge" in vectors:
            gram.add_outer("ridge", -weights.ridge[each])
        if "deviation" in vectors and not self.counts.spherical:
            gram.add_outer(
                "deviation", -loss.weight * (losing * weights.own + weights.pooled)[each]
            )
        distances = gram("point", "point")
        return distances, gram.log_determinant + np.zeros(distances.shape), gram.kept


def _items(counts: Counts, gain: Array | None) -> int:
    """About how many numbers a fold needs. Classes count little, as their cost is mostly per block."""
    return 4 * len(counts.counts) + (0 if gain is None else 2 * sum(gain.shape))


def _change_gain(gram: Gram, pulls: Array, spreads: Array, shrink: Array | None) -> None:
    """With M' = M - e gᵀ, a mean moves by -e gᵀμ, and with w = M P g and s = gᵀP g,

        M' P M'ᵀ = M P Mᵀ + (w - s e)(w - s e)ᵀ / s - w wᵀ / s.

    e is "error" and w is "coupled"; ``pulls`` are gᵀμ and ``spreads`` are s.
    """
    gram.define("point", "point", "error", pulls)
    gram.define("gained", "coupled", "error", -spreads)
    gram.add_outer("gained", 1 / spreads)
    gram.add_outer("coupled", -1 / spreads)
    if shrink is None:
        gram.names.remove("error")
    else:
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
    """Nearest-mean scores when a row leaves its class, and makes a `Change`.

    The variance comes from the trace of the pooled scatter. With a gain that is M W Mᵀ, and W is
    ``within``. Distances are Euclidean, or with the change's ``ridge`` r, under (1 - rrᵀ)⁻¹.
    """

    def __init__(
        self, counts: Counts, means: Array, gain: Array | None = None, within: Array | None = None
    ) -> None:
        self.counts, self.means, self.gain, self.within = counts, means, gain, within
        self.centres = means if gain is None else means @ gain.T
        self.items = _items(counts, gain)
        if gain is None or within is None:
            self.trace = counts.model.moments.squares.sum()
        else:
            self.trace = np.vdot(gain @ within, gain)

    def traces(self, change: Change, loss: Loss) -> Scored:
        """The trace of each fold's pooled scatter, and which folds are stable."""
        trace, (_, sources, error, lever, _, ridge, _) = self.trace, change
        deviations = change.mapped(sources - self.means[loss.codes], self.gain)
        squares = np.vecdot(deviations, deviations)
        if error is not None and lever is not None:
            pulled = np.vecdot(error, error)[:, None] * lever - 2 * error @ self.gain
            trace = trace + np.vecdot(pulled, lever @ self.within)
        if ridge is not None:
            back, kept = ridge @ self.gain, kept_shares(ridge)
            if error is not None and lever is not None:
                back -= lever * np.vecdot(error, ridge)[:, None]
            trace = trace + np.vecdot(back, back @ self.within) / kept
            squares += np.vecdot(ridge, deviations) ** 2 / kept
        left = trace - loss.weight * squares
        return left, (left > LEAST_KEPT * np.maximum(trace, self.trace)) & loss.survives

    def scores(self, change: Change, loss: Loss) -> Scored:
        points, sources, error, lever, _, ridge, _ = change
        own, means = (np.arange(len(points)), loss.codes), self.means[loss.codes]

        def along(vectors: Array) -> Array:
            return np.vecdot(points, vectors)[:, None] - vectors @ self.centres.T

        distances, pulls = distance_matrix(points, self.centres, squared=True), None
        if error is not None and lever is not None:
            pulls = lever @ self.means.T  # each mean moves by -pull × error
            distances += pulls * (2 * along(error) + pulls * np.vecdot(error, error)[:, None])
        gaps = points - change.mapped(means, self.gain)
        gaps += change.mapped(sources - means, self.gain) * loss.step[:, None]
        distances[own] = np.vecdot(gaps, gaps)
        if ridge is not None:
            products = along(ridge)
            if error is not None and pulls is not None:
                products += pulls * np.vecdot(error, ridge)[:, None]
            products[own] = np.vecdot(gaps, ridge)
            distances += products**2 / kept_shares(ridge)[:, None]
        traces, stable = self.traces(change, loss)
        distances *= (-self.counts.lessened(loss) * self.counts.model.features / 2 / traces)[
            :, None
        ]
        return distances, stable
