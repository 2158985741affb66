"""Fisher's discriminant for classes of one shape and of different spreads.

Class c has the covariance s_c W/n. With the squared distance D under W/n, it scores

    -D/s_c - κ ln s_c.

For exact Gaussians κ is the number of features. A ridge shortens the distances, so κ is the D/s that
held-out rows usually have in their own class: the score is then highest at the true spread.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from fastcross.classifiers.blend.examples import Examples
from fastcross.classifiers.blend.judge import Judge, Settings
from fastcross.classifiers.blend.members import ABSENT, DiscriminantMember, Member
from fastcross.classifiers.blend.pooling import ENOUGH_EVIDENCE
from fastcross.classifiers.blend.spectrum import LinearFeatures
from fastcross.data.arrays import Array, Rows
from fastcross.data.sparse import as_array
from fastcross.kernels.projection import Map
from fastcross.runtime.products import product

_LEAST_RATIO = 1e-6  # of a class's variance to the pooled one; less may be rounding


@dataclass(frozen=True, eq=False)
class SpreadScores(Map):
    """``front`` gives each class's linear term, then coordinates whose squares all classes share."""

    origin: Array
    scales: Array
    front: Map
    spreads: Array
    constants: Array

    def __call__(self, rows: Rows) -> Array:
        points = (as_array(rows) - self.origin) * self.scales
        linear, shared = np.hsplit(self.front(rows), [len(self.spreads)])
        norms = np.vecdot(points, points) - np.vecdot(shared, shared)
        return (linear - norms[:, None]) / self.spreads + self.constants


@dataclass(frozen=True, eq=False)
class SpreadMember(Member):
    """s_c is the class's variance over the pooled ``variance``, drawn toward 1 by one more row."""

    gaussian = True

    discriminant: DiscriminantMember
    squares: Array  # Σ |x - m_c|² over each class
    variance: float
    dimensions: float  # κ

    def _spreads(self, squares: Array, masses: Array) -> Array:
        masses = np.maximum(masses, 1)
        ratios = squares / (self.variance * np.maximum(masses - 1, _LEAST_RATIO))
        return np.maximum(ratios, _LEAST_RATIO) ** (1 - 1 / masses)

    def relative_distances(self, examples: Examples) -> tuple[Array, Array, Array]:
        """D/s and s of training rows, each in its fold; and which folds are stable."""
        shared = self.discriminant

        def compute() -> tuple[Array, Array, Array]:
            scores, stable = shared.held_out(examples)
            z, means = shared.spectrum.coordinates(examples), shared.means
            gaps = np.vecdot(z, z)[:, None] - 2 * product(z, means) + np.vecdot(means.T, means.T)
            targets = examples.weighted(examples.targets)
            masses = np.maximum(shared.totals - targets, shared.least_mass)
            spreads = self._spreads(self.squares - targets * shared.totals / masses * gaps, masses)
            return np.where(scores > ABSENT / 2, -scores / spreads, -ABSENT), spreads, stable

        return examples.once((shared, self.variance), compute)

    def held_out(self, examples: Examples) -> tuple[Array, Array]:
        distances, spreads, stable = self.relative_distances(examples)
        return -distances - self.dimensions * np.log(spreads), stable

    def scores(self, examples: Examples) -> Array:
        return self.map()(self._features.clip(examples.views[0]))

    @property
    def _features(self) -> LinearFeatures:
        features = self.discriminant.spectrum.features
        assert isinstance(features, LinearFeatures)
        return features

    def map(self) -> Map:
        """Outside the rows' span W is its ridge λ, so x W⁻¹xᵀ = |x|²/λ - z (1/λ - W⁻¹) zᵀ."""
        shared, features, spectrum = self.discriminant, self._features, self.discriminant.spectrum
        within = np.diag(spectrum.values) - shared.cross @ shared.means.T
        values, axes = np.linalg.eigh(within)
        values, precision = np.maximum(values, 0), spectrum.mass / shared.ridge
        root = axes * np.sqrt(precision * values / (values + shared.ridge))
        matrix, offsets = shared.linear_form()
        front = spectrum.map(np.hstack([matrix, root]), np.append(offsets, 0 * values))
        units = np.where(features.scales > 0, features.scales, 1)
        spreads = self._spreads(self.squares, shared.totals)
        return SpreadScores(
            features.origin + spectrum.mean / units, features.scales * np.sqrt(precision),
            front, spreads, -self.dimensions * np.log(spreads),
        )  # fmt: skip


def spread_candidate(
    judge: Judge, discriminants: Sequence[DiscriminantMember], settings: Settings
) -> list[SpreadMember]:
    """From the linear discriminant of each of the judge's sources; none unless it clearly beats that."""

    @cache
    def squares() -> list[Array]:
        return [
            shared.spectrum.class_squares(source) - np.vecdot(shared.cross.T, shared.means.T)
            for shared, source in zip(discriminants, judge.sources, strict=True)
        ]

    def members(variance: float, dimensions: float) -> list[SpreadMember]:
        parts = zip(discriminants, squares(), strict=True)
        return [SpreadMember(*part, variance, dimensions) for part in parts]

    def variance_and_dimensions() -> tuple[float, float] | None:
        whole = discriminants[0]
        freedom = max(np.maximum(whole.totals - 1, 0).sum(), 1)
        least = _LEAST_RATIO * whole.spectrum.values.sum() / whole.spectrum.mass
        variance = float(max(squares()[0].sum() / freedom, least)) or 1.0
        scores = judge.brief.scores(members(variance, 0.0))
        targets = judge.brief.targets * (scores > ABSENT / 2)
        own = -np.vecdot(scores, targets)[targets.sum(axis=1) > 0.5]
        chosen = variance, float(np.median(own)) if len(own) else 0.0
        gain = judge.loss(discriminants) - judge.loss(members(*chosen))
        return chosen if gain > ENOUGH_EVIDENCE else None

    chosen = settings("variance and dimensions", variance_and_dimensions)
    return members(*chosen) if chosen else []
