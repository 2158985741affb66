"""Scoring rows against Gaussian classes: -(z - μ)ᵀP⁻¹(z - μ)/2 - ln|P|/2 + ln π.

Scores are right up to a constant per row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import log_softmax

from fastcross.classifiers.model import ClassifierModel
from fastcross.classifiers.thin_classes import ThinClasses, ThinForms
from fastcross.data.arrays import Array, Rows
from fastcross.data.sparse import as_array
from fastcross.kernels.cholesky import inverse_factors, log_determinants
from fastcross.kernels.distances import distance_matrix
from fastcross.kernels.forms import Forms
from fastcross.kernels.layout import typical_row
from fastcross.kernels.linear import LinearForms
from fastcross.kernels.projection import Chain, Projection
from fastcross.kernels.quadratic import QuadraticForms
from fastcross.kernels.softmax import probabilities
from fastcross.linalg.tolerances import LEAST_RIDGE, is_regular
from fastcross.linalg.whitening import UnsolvableError
from fastcross.runtime.records import Record

# Linear scores lose this factor of their accuracy when the means are far apart.
_MOST_SQUARED_SPREAD = 1e5


class DistanceForms(Record):
    """``offsets[c] - |row - centres[c]|² / (2 variance)``, right however far apart the centres are."""

    def __init__(self, centres: Array, variance: float, offsets: Array) -> None:
        self.centres, self.variance, self.offsets = np.ascontiguousarray(centres), variance, offsets
        self._origin = typical_row(centres)

    def scores(self, rows: Rows) -> Array:
        scores = distance_matrix(rows, self.centres, squared=True, origin=self._origin)
        scores *= -0.5 / self.variance
        scores += self.offsets
        return scores

    def best(self, rows: Rows) -> Array:
        return self.scores(rows).argmax(axis=1)


def spherical_forms(centres: Array, variance: float, offsets: Array) -> LinearForms | DistanceForms:
    origin = typical_row(centres)
    weights = (centres - origin) / variance
    spreads = np.vecdot(weights, centres - origin)
    if spreads.max() > _MOST_SQUARED_SPREAD:
        return DistanceForms(centres, variance, offsets)
    return LinearForms(origin, weights, offsets - spreads / 2)


@dataclass(frozen=True, eq=False)
class Remainder(Record):
    """The part of a wide row outside the training rows' span, where a class has only its ridge."""

    origin: Array
    scales: float | Array  # make the ridge 1
    features: int
    divisors: Array  # the inverse of each class's variance there

    def squares(self, rows: Rows, inside: Array) -> Array:
        """The squared length of that part, given the coordinates of the rest."""
        whole = (as_array(rows) - self.origin) * self.scales
        return np.maximum(np.vecdot(whole, whole) - np.vecdot(inside, inside), 0)

    def scores(self, rows: Rows, inside: Array) -> Array:
        """What that part adds to each Gaussian class's score, up to a term for each row."""
        least, squares = self.divisors.min(), self.squares(rows, inside)[:, None]
        return (
            self.features * np.log(self.divisors / least) - squares * (self.divisors - least)
        ) / 2


@dataclass(frozen=True, eq=False)
class Discriminant(Record):
    """Class scores of rows, which first pass through ``front``."""

    front: Chain
    forms: Forms | DistanceForms | ThinForms
    remainder: Remainder | None = None

    def scores(self, rows: Rows) -> Array:
        inside = self.front(rows)
        scores = self.forms.scores(inside)
        return scores + self.remainder.scores(rows, inside) if self.remainder else scores

    def best(self, rows: Rows) -> Array:
        if self.remainder:
            return self.scores(rows).argmax(axis=1)
        return self.forms.best(self.front(rows))


@dataclass(frozen=True, eq=False)
class StudentDiscriminant(Discriminant):
    """The scores of Student-t classes with ν degrees of freedom: offset - power × ln(ν + distance²).

    That is -power × ln(a (ν + distance²)), with a = exp(-offset / power). The forms give -a (ν +
    distance²) / 2, so finding the best class needs no logarithm.
    """

    power: float = 1.0

    def scores(self, rows: Rows) -> Array:
        inside = self.front(rows)
        scores = self.forms.scores(inside)
        if self.remainder:
            scores -= self.remainder.squares(rows, inside)[:, None] * self.remainder.divisors / 2
        np.log(np.negative(scores, out=scores), out=scores)
        return np.multiply(scores, -self.power, out=scores)


@dataclass(frozen=True, eq=False)
class DiscriminantModel(ClassifierModel):
    classes: Array
    discriminant: Discriminant

    def best(self, rows: Rows) -> Array:
        return self.discriminant.best(rows)

    def probabilities(self, rows: Rows) -> Array:
        return probabilities(self.discriminant.scores(rows))

    def log_probabilities(self, rows: Rows) -> Array:
        return log_softmax(self.discriminant.scores(rows), axis=1)


def class_factors(covariances: Array, ridged: bool) -> tuple[Array, Array]:
    """The `inverse_factors` of class covariances, and the indices of those that are singular.

    A ``ridged`` covariance is singular only when an outlier has rounded its ridge away. It then
    gets, in place, the least ridge that float64 can hold.
    """
    factors, inflations = inverse_factors(covariances)
    singular = np.flatnonzero(~is_regular(inflations))
    if not (ridged and len(singular)):
        return factors, singular
    np.einsum("cii->ci", covariances)[singular] *= 1 + LEAST_RIDGE
    return class_factors(covariances, ridged=False)


def _regular_factors(covariances: Array, labels: Array, ridged: bool) -> Array:
    factors, singular = class_factors(covariances, ridged)
    if len(singular):
        raise singular_class(
            None if len(covariances) < len(labels) else labels.tolist()[singular[0]]
        )
    return factors


def singular_class(label: object) -> UnsolvableError:
    whose = "the pooled covariance" if label is None else f"the covariance of class {label!r}"
    return UnsolvableError(
        f"{whose} is singular: it has too few samples, or does not vary in a direction in "
        "which the data does. Use ridge='auto' or a larger ridge"
    )


def student_discriminant(
    means: Array, covariances: Array | ThinClasses, offsets: Array, labels: Array, front: Chain,
    ridged: bool, remainder: Remainder | None, degrees_of_freedom: float, width: int,
) -> StudentDiscriminant:  # fmt: skip
    """The discriminant of Student-t classes in ``width`` dimensions, with these scale matrices."""
    logs, forms_for = _separate_classes(means, covariances, labels, ridged)
    offsets, power = offsets - logs / 2, (degrees_of_freedom + width) / 2
    if remainder:
        offsets += remainder.features * np.log(remainder.divisors) / 2
    possible = offsets > -np.inf  # a prior may be 0
    stretches = np.exp((offsets.max() - offsets) / power, where=possible, out=np.ones(len(means)))
    forms = forms_for(np.where(possible, -degrees_of_freedom / 2 * stretches, -np.inf), stretches)
    remainder = remainder and replace(remainder, divisors=remainder.divisors * stretches)
    return StudentDiscriminant(front, forms, remainder, power)


def _separate_classes(
    means: Array, covariances: Array | ThinClasses, labels: Array, ridged: bool
) -> tuple[Array, Callable[[Array, Array], Forms | ThinForms]]:
    """The log determinants, and what makes the forms offsets - stretches × distance² / 2."""
    if isinstance(covariances, ThinClasses):
        axes, centres, thin = covariances
        return thin.log_determinants, partial(thin.forms, axes, centres)
    factors = _regular_factors(covariances, labels, ridged)

    def forms(offsets: Array, stretches: Array) -> Forms:
        np.multiply(factors, np.sqrt(stretches)[:, None, None], out=factors)
        return QuadraticForms(means, factors, offsets)

    return log_determinants(factors), forms


def gaussian_discriminant(
    means: Array,
    covariances: Array | ThinClasses,
    offsets: Array,
    labels: Array,
    front: Chain,
    ridged: bool,
) -> Discriminant:
    """The discriminant of classes with a covariance each, or with one for all."""
    if isinstance(covariances, ThinClasses) or len(covariances) == len(means):
        logs, forms_for = _separate_classes(means, covariances, labels, ridged)
        return Discriminant(front, forms_for(offsets - logs / 2, np.ones(len(means))))
    origin, matrix = typical_row(means), _regular_factors(covariances, labels, ridged)[0].T
    centres = (means - origin) @ matrix
    spreads = np.vecdot(centres, centres)
    if not front.steps and spreads.max() <= _MOST_SQUARED_SPREAD:
        return Discriminant(front, LinearForms(origin, centres @ matrix.T, offsets - spreads / 2))
    if len(means) < len(matrix):  # only directions among the means tell the classes apart
        matrix = matrix @ np.linalg.qr(centres.T)[0]
    whiten = Projection(origin, matrix)
    return Discriminant(Chain(*front.steps, whiten), spherical_forms(whiten(means), 1.0, offsets))
