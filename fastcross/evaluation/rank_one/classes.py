"""Gaussian classes that each lose a row, in coordinates that are the same for all folds."""

from typing import NamedTuple

import numpy as np

from fastcross.evaluation.rank_one import LEAST_KEPT, NoShortcutError
from fastcross.kernels.distances import distance_matrix
from fastcross.kernels.products import ClassWhiteners, Products
from fastcross.kernels.quadratic import QuadraticForms
from fastcross.statistics.class_models import ClassModel, scatter_divisors
from fastcross.statistics.whitening import inverse_factor
from fastcross.validation import Array, check_memory

_COPIES = 17  # of the class covariances, with those of the fitted model
_LEAST_KEPT_IN_CHANGE = 1e-3  # a change of gain cancels in several steps

Scored = tuple[Array, Array]  # scores (folds, classes), and the folds that are certain


class Counts:
    """What leaving out a row does to the counts, divisors and priors of a class model."""

    def __init__(self, model: ClassModel, priors_are_shares: bool) -> None:
        self.model, self.counts, self._shares = model, model.moments.counts, priors_are_shares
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
        return (
            self.lessened[None]
            if self.pooled
            else np.where(self.own(codes), self.lessened, self.divisors)
        )

    def log_priors(self, codes: Array) -> Array:
        if not self._shares:
            return self.model.log_priors
        return np.where(self.own(codes), -np.log(self.step), np.log(self.counts))

    def survives(self, codes: Array) -> Array:
        return self.counts[codes] > 1


class GainChange(NamedTuple):
    """A fold's gain is M - error sourceᵀ, and its noise covariance loses shrink × error errorᵀ."""

    error: Array
    source: Array
    shrink: Array | float


class _Gram:
    """Inner products of named vectors under the inverse of a covariance, as that covariance changes."""

    def __init__(self, names: list[str], products: Products) -> None:
        self.names = list(names)
        self.at = {frozenset((names[a], names[b])): value for (a, b), value in products.items()}
        self.log_determinant: Array | float = 0.0
        self.kept: Array = np.ones(products[0, 0].shape)

    def __call__(self, a: str, b: str) -> Array:
        return self.at[frozenset((a, b))]

    def define(self, name: str, a: str, b: str, multiple: Array) -> None:
        """Let ``name`` be a + multiple × b."""
        square = self(a, a) + multiple * (2 * self(a, b) + multiple * self(b, b))
        others = [other for other in self.names if other != name]
        self.at |= {frozenset((name, o)): self(a, o) + multiple * self(b, o) for o in others}
        self.at[frozenset((name,))], self.names = square, [*others, name]

    def add_outer(self, name: str, weight: Array | float) -> None:
        """Add weight × v vᵀ to the covariance, by Sherman–Morrison, and forget v."""
        self.names.remove(name)
        ratio = 1 + weight * self(name, name)
        self.log_determinant = self.log_determinant + np.log(ratio)
        self.kept = self.kept * np.clip(ratio, 0, 1)
        for place, a in enumerate(self.names):
            share = weight / ratio * self(a, name)
            self.at |= {
                frozenset((a, b)): self(a, b) - share * self(b, name) for b in self.names[place:]
            }


class _Base:
    """Class covariances before the low-rank change; ``coupling`` is M P."""

    def __init__(self, means: Array, covariances: Array, coupling: Array | None) -> None:
        found = [inverse_factor(covariance) for covariance in covariances]
        if any(factor is None for factor in found):
            raise NoShortcutError
        self.factors = np.array(found)
        self.log_determinants = -2 * np.log(self.factors.diagonal(0, 1, 2)).sum(axis=1)[:, None]
        self.coupling = None if coupling is None else self.factors @ coupling
        self.pooled, self.origin = len(covariances) < len(means), means.mean(axis=0)
        if self.pooled:
            self.centres = (means - self.origin) @ self.factors[0].T
        else:
            self.whiteners = ClassWhiteners(means, self.factors, self.coupling)

    def products(self, vectors: list[Array], source: Array | None, classes: slice) -> Products:
        if not self.pooled:
            return self.whiteners.products(vectors, source, classes)
        z = [vector @ self.factors[0].T for vector in (vectors[0] - self.origin, *vectors[1:])]
        z += [] if self.coupling is None else [source @ self.coupling[0].T]
        products = {
            (a, b): np.vecdot(z[a], z[b])[None] for a in range(1, len(z)) for b in range(a + 1)
        }
        products |= {(a, 0): products[a, 0] - self.centres @ z[a].T for a in range(1, len(z))}
        return products | {(0, 0): distance_matrix(z[0], self.centres, squared=True).T}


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
        items = len(covariances) * max(covariances.shape[1:] if gain is None else gain.shape) ** 2
        check_memory(
            _COPIES * items, "the folds' covariances", "use LinearClassifier, or fewer features"
        )
        coupling = covariances if gain is None else gain @ covariances
        centres, mapped = (means, coupling) if gain is None else (means @ gain.T, coupling @ gain.T)
        mapped = mapped + ridge / counts.divisors[:, None, None]
        self.growth = counts.divisors / counts.lessened

        def base(scale: Array | float) -> _Base:
            return _Base(
                centres, mapped * scale + noise, coupling * scale if gain_changes else None
            )

        self.own = base(self.growth[:, None, None])
        self.others = None if counts.pooled else base(1.0)
        self.spread = _spreads(covariances) if gain_changes else None

    def scores(
        self, points: Array, sources: Array, codes: Array, change: GainChange | None = None
    ) -> Scored:
        """``sources`` are the left-out rows, in the coordinates of the means."""
        deviations, counts = sources - self.means[codes], self.counts
        mapped = deviations if self.gain is None else deviations @ self.gain.T
        pulls = spreads = np.empty((len(self.means), len(codes)))  # read only with a change
        if change and self.spread:
            mapped = mapped - change.error * np.vecdot(change.source, deviations)[:, None]
            pulls = self.means @ change.source.T
            spreads = np.maximum(-2 * self.spread.scores(change.source).T, 1e-150)

        def score(base: _Base, rows: slice | Array, classes: slice, steps: Array | None) -> Scored:
            vectors = {"point": points[rows]}
            vectors |= {} if steps is None else {"deviation": mapped[rows]}
            vectors |= {"error": change.error[rows]} if change else {}
            products = base.products(
                list(vectors.values()), change and change.source[rows], classes
            )
            gram = _Gram([*vectors, "coupled"] if change else [*vectors], products)
            if steps is not None:
                gram.define("point", "point", "deviation", steps)
            if (
                change
            ):  # M'PM'ᵀ = MPMᵀ + (w - s e)(w - s e)ᵀ / s - w wᵀ / s, with w = MPg and s = gᵀPg
                spread = spreads[classes][:, rows] * (
                    1 if steps is None else self.growth[classes, None]
                )
                gram.define("point", "point", "error", pulls[classes][:, rows])
                gram.define("gained", "coupled", "error", -spread)
                gram.add_outer("gained", 1 / spread)
                gram.add_outer("coupled", -1 / spread)
                gram.add_outer("error", -np.broadcast_to(change.shrink, codes.shape)[rows])
            if steps is not None:
                gram.add_outer(
                    "deviation", -counts.weight[codes[rows]] / counts.lessened[classes, None]
                )
            total = gram("point", "point") + gram.log_determinant + base.log_determinants[classes]
            return -total / 2, gram.kept

        everything = slice(None)
        if self.others is None:
            scores, kept = score(
                self.own, everything, everything, counts.own(codes).T * counts.step[codes]
            )
        else:
            scores, kept = score(self.others, everything, everything, None)
            order = np.argsort(codes, kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
                own = slice(codes[rows[0]], codes[rows[0]] + 1)
                scores[own, rows], kept[own, rows] = score(self.own, rows, own, counts.step[own])
        least = _LEAST_KEPT_IN_CHANGE if change else LEAST_KEPT
        certain = (kept > least).all(axis=0) & counts.survives(codes)
        return scores.T + counts.log_priors(codes), certain


def _spreads(covariances: Array) -> QuadraticForms:
    """Forms whose scores are -gᵀPg / 2. P may be singular, so its rounding is added first."""
    classes, width, _ = covariances.shape
    rounding = 4e-15 * covariances.trace(axis1=1, axis2=2)[:, None, None] + 1e-300
    try:
        factors = np.linalg.cholesky(covariances[:, ::-1, ::-1] + rounding * np.eye(width))
    except np.linalg.LinAlgError as error:
        raise NoShortcutError from error
    return QuadraticForms(np.zeros((classes, width)), factors.mT[:, ::-1, ::-1], np.zeros(classes))


class SphericalFolds:
    """Nearest-mean scores when a row leaves its class, and perhaps a gain M that maps the classes."""

    def __init__(
        self, counts: Counts, means: Array, gain: Array | None = None, within: Array | None = None
    ) -> None:
        self.counts, self.means, self.gain, self.within = counts, means, gain, within
        self.centres = means if gain is None else means @ gain.T
        self.trace = counts.model.moments.squares.sum()

    def scores(
        self, points: Array, sources: Array, codes: Array, change: GainChange | None = None
    ) -> Scored:
        counts, trace, each = self.counts, self.trace, np.arange(len(codes))
        deviations, gaps = sources - self.means[codes], points - self.centres[codes]
        distances = distance_matrix(points, self.centres, squared=True)
        if change and self.gain is not None:
            error, source, _ = change
            pulls, spread, size = (
                source @ self.means.T,
                source @ self.within,
                np.vecdot(error, error),
            )
            along = np.vecdot(points, error)[:, None] - error @ self.centres.T
            distances += pulls * (2 * along + pulls * size[:, None])
            gaps += error * pulls[each, codes, None]
            deviations = deviations @ self.gain.T - error * np.vecdot(source, deviations)[:, None]
            trace = (
                trace - 2 * np.vecdot(error @ self.gain, spread) + size * np.vecdot(source, spread)
            )
        gaps += deviations * counts.step[codes, None]
        distances[each, codes] = np.vecdot(gaps, gaps)
        left = trace - counts.weight[codes] * np.vecdot(deviations, deviations)
        distances *= (-counts.lessened * counts.model.features / 2 / left)[:, None]
        return distances, (left > LEAST_KEPT * np.maximum(trace, self.trace)) & counts.survives(
            codes
        )
