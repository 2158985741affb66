"""Two ways to score classes from principal coordinates, and their exact downdates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fastcross.classifiers.blend.examples import Examples
from fastcross.classifiers.blend.spectrum import Spectrum
from fastcross.data.arrays import Array
from fastcross.kernels.projection import Map
from fastcross.linalg.tolerances import LEAST_KEPT
from fastcross.runtime.products import gram, product
from fastcross.runtime.records import Record

LEAST_MASS = 1e-6  # rows' worth of targets, below which a class has no mean
ABSENT = -1e300  # the score of such a class. It is finite, so that it can pass through products.


class Member(Record):
    """A score for each class, which is higher for a likelier one."""

    gaussian = False  # whether the scores are log densities, whose tails need softening

    def scores(self, examples: Examples) -> Array:
        """The scores of rows that it was not trained on."""
        raise NotImplementedError

    def held_out(self, examples: Examples) -> tuple[Array, Array]:
        """The scores of training rows, each as if trained without it, and which folds are stable."""
        raise NotImplementedError

    def losing(self, weight: float) -> "Member":
        """The member with the divisors of a fold that loses this weight, if it has any."""
        return self

    def map(self) -> Map:
        """`scores`, as a function of clipped rows that keeps no more than it needs."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class RidgeRegression(Record):
    """The ridge regression of outputs t on principal coordinates z, from Σ t and Σ zᵀt."""

    spectrum: Spectrum
    totals: Array
    cross: Array
    ridge: float

    @cached_property
    def inverse(self) -> Array:
        return 1 / (self.spectrum.values + self.ridge)

    @cached_property
    def coefficients(self) -> Array:
        return self.inverse[:, None] * self.cross

    @property
    def mean(self) -> Array:
        return self.totals / self.spectrum.mass

    @property
    def least_mass(self) -> float:
        return LEAST_MASS * self.spectrum.mass / self.spectrum.count

    def mass_without(self, examples: Examples) -> Array:
        """The total weight that is left when each row is held out, as a column."""
        return np.maximum(self.spectrum.mass - examples.each, self.least_mass)

    def predictions(self, examples: Examples) -> Array:
        return self.mean + product(self.spectrum.coordinates(examples), self.coefficients)

    def errors(self, examples: Examples, outputs: Array) -> tuple[Array, Array]:
        """The held-out errors e / (1 - h) of training rows, and 1 - h, for the leverage h."""
        z = self.spectrum.coordinates(examples)
        squares = examples.once((self.spectrum, "squares"), lambda: z**2)
        leverages = (1 / self.spectrum.mass + squares @ self.inverse) * np.ravel(examples.each)
        free = np.maximum(1 - leverages, LEAST_KEPT**2)
        return (outputs - self.predictions(examples)) / free[:, None], free


@dataclass(frozen=True, eq=False)
class RidgeMember(RidgeRegression, Member):
    """The ridge regression of the targets, less their mean: the blend has priors of its own."""

    def scores(self, examples: Examples) -> Array:
        return self.predictions(examples) - self.mean

    def held_out(self, examples: Examples) -> tuple[Array, Array]:
        targets = examples.targets
        errors, free = self.errors(examples, targets)
        means = (self.totals - examples.weighted(targets)) / self.mass_without(examples)
        return targets - errors - means, free > LEAST_KEPT

    def map(self) -> Map:
        return self.spectrum.map(self.coefficients, np.zeros(len(self.totals)))


@dataclass(frozen=True, eq=False)
class DiscriminantMember(RidgeRegression, Member):
    """Fisher's discriminant: class c scores -n (z - m_c) W⁻¹ (z - m_c)ᵀ, up to a term per row.

    With the means M and masses N, the ridged scatter within classes is W = diag(s + λ) - MᵀNM.
    Woodbury's identity inverts it at the cost of a matrix of classes × classes.
    """

    gaussian = True

    @property
    def means(self) -> Array:
        """The class means as columns: Mᵀ."""
        return self.cross / np.maximum(self.totals, self.least_mass)

    @cached_property
    def _solved(self) -> tuple[Array, Array, Array]:
        """W⁻¹Mᵀ, MW⁻¹Mᵀ, and the L for which W⁻¹ = diag(s + λ)⁻¹ + LLᵀ."""
        masses, roots = (
            np.sqrt(np.maximum(self.totals, self.least_mass)),
            np.sqrt(self.inverse)[:, None],
        )
        whitened = roots * self.cross / masses
        explained = gram(whitened)
        factor = lapack.dtrtri(np.linalg.cholesky(np.eye(len(masses)) - explained), lower=True)[0]
        low_rank = product(whitened, factor.T)
        directions = product(low_rank, factor) * (roots / masses)
        return directions, product(self.means.T, directions), roots * low_rank

    def linear_form(self) -> tuple[Array, Array]:
        directions, between, _ = self._solved
        count = self.spectrum.mass
        offsets = np.where(self.totals > self.least_mass, -count * np.diag(between), ABSENT)
        return 2 * count * directions, offsets

    def scores(self, examples: Examples) -> Array:
        matrix, offsets = self.linear_form()
        return self.spectrum.coordinates(examples) @ matrix + offsets

    def map(self) -> Map:
        return self.spectrum.map(*self.linear_form())

    def held_out(self, examples: Examples) -> tuple[Array, Array]:
        """The held-out scores, by downdating the means and W.

        With d_c = z - m_c and the row's weighted targets t, leaving it out multiplies d_c by g_c =
        N_c / (N_c - t_c), and takes Σ t_c g_c d_cᵀd_c from W. For a true label that is one outer
        product, and Sherman–Morrison is exact. For soft labels we take out that of the weighted
        mean of the d_c, which holds all that depends on z.
        """
        directions, between, low_rank = self._solved
        z, targets = self.spectrum.coordinates(examples), examples.weighted(examples.targets)
        present = self.totals - targets > self.least_mass
        growth = np.where(
            present, self.totals / np.maximum(self.totals - targets, self.least_mass), 1
        )
        lost = np.vecdot(targets, growth)[:, None]
        shares = targets * growth / lost
        squares = examples.once((self.spectrum, "squares"), lambda: z**2)
        norms = (squares @ self.inverse + (product(z, low_rank) ** 2).sum(axis=1))[:, None]
        along = product(z, directions)
        mixed = between[shares.argmax(axis=1)] if examples.known.all() else product(shares, between)
        products = norms - np.vecdot(along, shares)[:, None] - along + mixed  # d·d_c
        kept = np.maximum(1 - lost * np.vecdot(products, shares)[:, None], LEAST_KEPT**2)
        distances = norms - 2 * along + np.diag(between) + lost / kept * products**2
        scores = -self.mass_without(examples) * growth**2 * distances
        return np.where(present, scores, ABSENT), kept[:, 0] > LEAST_KEPT


def softened(scores: Array, softening: float | None) -> Array:
    """-ln(1 + gap / softening), for each class's gap to the best: the tails of a Student's t.

    Real classes have heavier tails than Gaussians, and one wrong score would outvote all others.
    Of a class that the member has never seen, the gap is the softening itself.
    """
    if softening is None:
        return scores
    gaps = scores.max(axis=1, keepdims=True) - scores
    gaps[scores < ABSENT / 2] = softening
    gaps *= 1 / softening
    return np.negative(np.log1p(gaps, out=gaps), out=gaps)


def typical_gap(scores: Array) -> float:
    """The median gap of the classes that are not the best."""
    gaps = scores.max(axis=1, keepdims=True) - scores
    gaps = gaps[(gaps > 0) & (scores > ABSENT / 2)]
    return float(np.median(gaps)) if len(gaps) else 1.0
