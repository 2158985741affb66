"""The channel member: Gaussian classes of the reference view, carried into the measured one.

With the regression y ≈ xH over the pairs, whose residual covariance is R, class c becomes

    N(μ_c H, C_c),  C_c = Hᵀ((1 - share) P + share F_cᵀF_c) H + R + λ.

P is the pooled covariance, and F_c holds a few leading directions of the class's own, so nothing of
size classes × features² is formed. Both views are in the principal coordinates of the pairs: outside
their span H is 0, and all classes are alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from fastcross.classifiers.blend.examples import Examples, Source, Sums, all_rows, all_weights
from fastcross.classifiers.blend.judge import Judge, Settings, best_ridge
from fastcross.classifiers.blend.members import ABSENT, Member, RidgeRegression
from fastcross.classifiers.blend.spectrum import LinearFeatures, Spectrum, principal_axes
from fastcross.classifiers.covariances import divisors_of
from fastcross.classifiers.subspaces import (
    OWN_SHARE,
    SubspaceScores,
    added_terms,
    inverse_directions,
    subspace_form,
)
from fastcross.cross.ensemble.estimate import least_squares_ridge
from fastcross.data.arrays import Array
from fastcross.kernels.projection import Map
from fastcross.linalg.tolerances import LEAST_KEPT
from fastcross.linalg.whitening import eigenpairs
from fastcross.runtime.products import gram, product
from fastcross.runtime.records import Record


@dataclass(frozen=True, eq=False)
class ReferenceClasses(Record):
    """The labelled reference rows, those of pairs too, in the coordinates of a spectrum."""

    counts: Array
    means: Array
    scatter: Array  # within the classes
    directions: Array

    @classmethod
    def of(
        cls, spectrum: Spectrum, sources: Sequence[Source], directions: Array
    ) -> "ReferenceClasses":
        turns = spectrum.turns_sums(sources[0])

        def sums(examples: Examples) -> Sums:
            x = (
                spectrum.features(examples) - spectrum.mean
                if turns
                else spectrum.coordinates(examples)
            )
            if not examples.known.all():
                x, examples = x[examples.known], replace(examples, views=())[examples.known]
            x = np.asarray(x)
            rooted = x if examples.weights is None else x * np.sqrt(examples.each)
            counts = examples.weighted(examples.targets).sum(axis=0)
            return Sums((counts, examples.by_class(x), gram(rooted)))

        first, *others = (source.summed(sums) for source in sources)
        counts, totals, squares = sum(others, first)
        if turns:
            axes = spectrum.axes
            totals, squares = product(totals, axes), product(axes.T, product(squares, axes))
        means = totals / divisors_of(counts)[:, None]
        along = np.reshape(
            product(directions, spectrum.axes),
            (len(counts), directions.shape[0] // len(counts), len(squares)),
        )
        return cls(counts, means, squares - means.T @ totals, along)

    def own(self, share: float) -> Array:
        """Each class's own directions, √share F_c; none if ``share`` is 0."""
        return np.sqrt(share) * self.directions[:, : None if share else 0]


def _shared_covariance(
    regression: RidgeRegression, measured: Spectrum, pooled: Array, noise_weight: float
) -> Array:
    """Hᵀ(1 - share)PH + R. Of a wide view it has rows × rows items, so it is formed in place."""
    gain = regression.coefficients
    shared = product(gain.T, product(pooled, gain) - noise_weight * regression.cross)
    shared[np.diag_indices_from(shared)] += noise_weight * measured.values
    return shared


@dataclass(frozen=True, eq=False)
class CarriedClasses(Record):
    """The classes in the measured view, along the axes of what all their covariances share."""

    pooled: Array  # (1 - share) P
    pooled_weight: float  # which is this times the scatter within classes
    noise_weight: float  # R is this times the residual scatter
    axes: Array
    values: Array
    gain: Array  # H
    means: Array
    own: Array  # √share F
    directions: Array  # √share F H

    @classmethod
    def of(
        cls, regression: RidgeRegression, measured: Spectrum, classes: ReferenceClasses, share: float,
        lost_pairs: float = 0, lost_labels: float = 0,
    ) -> "CarriedClasses":  # fmt: skip
        """The carried classes, with the divisors of a fold that has lost this much weight."""
        noise_weight = 1 / float(divisors_of(measured.mass - lost_pairs))
        weight = (1 - share) / float(divisors_of(classes.counts.sum() - lost_labels))
        pooled = weight * classes.scatter
        shared = _shared_covariance(regression, measured, pooled, noise_weight)
        values, axes = eigenpairs(shared, overwrite=True)
        gain, own = product(regression.coefficients, axes), classes.own(share)
        return cls(
            pooled, weight, noise_weight, axes, np.maximum(values, 0), gain, classes.means @ gain, own,
            _times(own, gain),
        )  # fmt: skip

    @cached_property
    def vectors(self) -> WeakKeyDictionary[Examples, tuple[Array, ...]]:
        """Of held-out rows, for any ridge. They go when either the rows or these classes do."""
        return WeakKeyDictionary()

    def whitened(self, ridge: float) -> tuple[Array, Array, Array]:
        """The scales that make the shared part 1, and in them each class's `inverse_directions`."""
        scales = 1 / np.sqrt(self.values + ridge)
        return scales, *inverse_directions(self.directions * scales)


@dataclass(frozen=True, eq=False)
class ChannelMember(Member):
    """Class c scores -(y - m_c) C_c⁻¹ (y - m_c)ᵀ - ln|C_c|, up to a term per row."""

    gaussian = True

    regression: RidgeRegression  # of the measured coordinates on the reference ones
    measured: Spectrum
    classes: ReferenceClasses
    share: float
    ridge: float
    in_folds: CarriedClasses | None  # with the divisors of a fold, if this is to be downdated

    @cached_property
    def _form(self) -> tuple[Array, Array]:
        classes, gain = self.classes, self.regression.coefficients
        pooled = (1 - self.share) / divisors_of(classes.counts.sum()) * classes.scatter
        noise_weight = 1 / float(divisors_of(self.measured.mass))
        shared = _shared_covariance(self.regression, self.measured, pooled, noise_weight)
        shared[np.diag_indices_from(shared)] += self.ridge
        root = cholesky(shared.T, overwrite_a=True, check_finite=False)
        rows = _times(np.concatenate([classes.means[:, None], classes.own(self.share)], 1), gain)
        whitened = solve_triangular(root, np.concatenate(rows).T, "T", check_finite=False)
        whitened = whitened.T.reshape(rows.shape)
        turns, volumes = inverse_directions(whitened[:, 1:])
        constants = np.where(classes.counts > 0, -volumes, ABSENT)
        matrix, offsets = subspace_form(whitened[:, 0], turns @ whitened[:, 1:], constants)
        return solve_triangular(root, matrix, check_finite=False), offsets

    def scores(self, examples: Examples) -> Array:
        matrix, offsets = self._form
        terms = self.measured.coordinates(examples) @ matrix + offsets
        return added_terms(terms, len(self.classes.counts))

    def map(self) -> Map:
        return SubspaceScores(self.measured.map(*self._form), len(self.classes.counts))

    def losing(self, weight: float) -> "ChannelMember":
        parts = self.regression, self.measured, self.classes, self.share
        return replace(self, in_folds=CarriedClasses.of(*parts, weight, weight))

    def held_out(self, examples: Examples) -> tuple[Array, Array]:
        """Without the pair (x, y), whose held-out error is e, H loses aᵀe, where a = x/(s + ridge).

        So C_c gains k eᵀe - eᵀb - bᵀe, with b = aP_cH for the class's covariance P_c, and y - m_c gains
        a multiple of e. A labelled pair also takes uᵀu from C_c, and moves its class's mean along u,
        its deviation from that mean carried by the fold's H. Woodbury's identity then needs only the
        products of y - m_c, e, b and u under C_c⁻¹.
        """
        carried, counts = self.in_folds, self.classes.counts
        assert carried
        if examples not in carried.vectors:
            carried.vectors[examples] = self._vectors(examples)
        y, e, b, u, a, free, pull, own_shift = carried.vectors[examples]
        scales, turns, volumes = carried.whitened(self.ridge)
        plain, means, precisions = (y, e, b, u), carried.means * scales, scales**2
        directions = turns @ (carried.directions * scales)
        axes = (directions * scales).reshape(len(means) * turns.shape[1], len(scales)).T
        along = np.reshape([product(rows, axes) for rows in plain], (4, len(y), *turns.shape[:2]))
        along[0] -= np.vecdot(directions, means[:, None])
        own = (turns @ carried.own).reshape(len(means) * turns.shape[1], a.shape[1])
        along[2] -= product(a, own.T).reshape(
            along[2].shape
        )  # b's part in F; k's part there cancels

        def inner(i: int, j: int) -> Array:
            whole = (plain[i] * plain[j] @ precisions)[:, None]
            if i == 0:
                whole = whole - product(plain[j], (means * (scales if j else 2 * scales)).T)
            return whole - np.einsum("icr,icr->ic", along[i], along[j])

        yy, ye, yb, yu = (
            inner(0, 0) + np.vecdot(means, means),
            inner(0, 1),
            inner(0, 2),
            inner(0, 3),
        )
        ee, eb, eu, bb, bu, uu = (inner(i, j) for i in (1, 2, 3) for j in range(i, 4))
        # d = y - m_c in the fold
        de, db, du = (
            v + pull * w + own_shift * x for v, w, x in ((ye, ee, eu), (yb, eb, bu), (yu, eu, uu))
        )
        dd = yy + pull * (ye + de) + own_shift * (yu + du)
        # Take out uᵀu by Sherman–Morrison, and then the rest.
        left = np.maximum(1 - uu, LEAST_KEPT**2)
        dd, de, db = dd + du * du / left, de + du * eu / left, db + du * bu / left
        ee, eb, bb = ee + eu * eu / left, eb + eu * bu / left - 1, bb + bu * bu / left
        bb -= (
            np.vecdot(a @ carried.pooled, a) - carried.noise_weight * free * np.ravel(examples.each)
        )[:, None]
        ratio = np.maximum(eb * eb - ee * bb, LEAST_KEPT**2)  # of the determinants
        distances = dd + (bb * de * de - 2 * eb * de * db + ee * db * db) / ratio
        scores = -distances - volumes - np.log(left * ratio)
        present = counts > examples.weighted(examples.targets) * examples.known[:, None]
        stable = np.minimum(free, np.minimum(left, ratio).min(axis=1)) > LEAST_KEPT
        return np.where(present, scores, ABSENT), stable

    def _vectors(self, examples: Examples) -> tuple[Array, ...]:
        """y, e, b less its part in F, u, a, 1 - h, and the multiples of e and u in each y - m_c."""
        regression, carried, classes = self.regression, self.in_folds, self.classes
        assert carried
        x, y = regression.spectrum.coordinates(examples), self.measured.coordinates(examples)
        errors, free = regression.errors(examples, y)
        y, e, a = y @ carried.axes, errors @ carried.axes, examples.weighted(x) * regression.inverse
        labels = examples.targets * examples.known[:, None]
        sizes, weights = (labels @ classes.counts)[:, None], examples.each
        several = np.where(sizes > weights, weights / divisors_of(sizes - weights), 0)
        deviations = x - labels @ classes.means
        size = np.sqrt(carried.pooled_weight * sizes * several)
        u = size * (deviations @ carried.gain - np.vecdot(deviations, a)[:, None] * e)
        pull = weights / regression.spectrum.mass + a @ classes.means.T
        own_shift = labels * several / np.where(size > 0, size, 1)
        return y, e, a @ (carried.pooled @ carried.gain), u, a, free, pull, own_shift


def _times(stack: Array, matrix: Array) -> Array:
    """``stack @ matrix``, as one product."""
    first, second, width = stack.shape
    return product(stack.reshape(first * second, width), matrix).reshape(
        first, second, matrix.shape[1]
    )


def spectrum_within(source: Source, features: LinearFeatures, landmarks: Array) -> Spectrum:
    """`Spectrum.linear`, within the span of some landmark rows."""
    ends, weights = features.scaled(landmarks), all_weights(source)
    vectors, values = principal_axes(ends @ ends.T)
    basis = ends.T @ (vectors / np.sqrt(values))
    rows = features.scaled(all_rows(source, features.view))
    weights = np.ones(len(rows)) if weights is None else weights
    rows -= (mean := weights @ rows / weights.sum())
    points = product(rows, basis) * np.sqrt(weights)[:, None]
    vectors, values = principal_axes(gram(points))
    axes = product(basis, vectors)
    return Spectrum(features, len(rows), mean, axes, values, float(weights.sum()))


def channel_candidate(
    judge: Judge, measured: Sequence[Spectrum], reference: Sequence[Spectrum], labelled: Source | None,
    directions: Array, settings: Settings,
) -> list[ChannelMember]:  # fmt: skip
    """The spectra are those of each of the judge's sources."""
    gain_ridge = settings(
        "gain ridge", lambda: least_squares_ridge(judge, reference, measured[0])[0]
    )
    others = [labelled] if labelled else []
    parts = []
    for source, y, x in zip(judge.sources, measured, reference, strict=True):
        regression = RidgeRegression(x, *x.cross(source, y), gain_ridge)
        parts.append((regression, y, ReferenceClasses.of(x, [source, *others], directions)))

    share = OWN_SHARE if parts[0][2].directions.any() else 0.0

    lost = measured[0].mass / measured[0].count  # the mean weight serves for choosing

    def candidate(share: float) -> Callable[[float], list[ChannelMember]]:
        in_folds = CarriedClasses.of(*parts[0], share, lost, lost * judge.rows.known.any())
        return lambda ridge: [ChannelMember(*part, share, ridge, in_folds) for part in parts]

    def noise_ridge() -> float:
        """Of classes with one covariance, which are much quicker to judge."""
        pooled, unit = candidate(0.0), measured[-1].mean_value / measured[-1].mass
        return best_ridge(lambda ridge: judge.loss(pooled(ridge)), unit, judge.margin, low=-5)[0]

    return candidate(share)(settings("noise ridge", noise_ridge))
