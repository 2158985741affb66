"""Gaussian models of labelled rows: a covariance per class, a pooled one, or a spherical one."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastcross.classifiers.discriminants import (
    Discriminant,
    DiscriminantModel,
    Remainder,
    gaussian_discriminant,
    spherical_forms,
)
from fastcross.classifiers.shrinkage import bulk_share, class_ridge, mixed_units, tamed
from fastcross.data.arrays import Array
from fastcross.kernels.projection import Chain, Projection
from fastcross.linalg.moments import Moments
from fastcross.linalg.ridge import Ridge, as_ridge, with_ridge
from fastcross.linalg.sample import Sample
from fastcross.linalg.span import Span
from fastcross.linalg.whitening import UnsolvableError, whitener
from fastcross.runtime.memory import check_memory
from fastcross.runtime.records import Record

_COPIES = 6  # of the scatter matrices, while a model is solved


@dataclass(frozen=True, eq=False)
class ClassModel(Record):
    """Class c is N(mean, (scatter + ridge) / divisor).

    The moments are in the coordinates of ``span`` if there is one. A spherical model has no use
    for their scatter: its variance is ``ridge``.
    """

    moments: Moments
    labels: Array
    priors: Array
    ridge: Ridge
    ridge_rows: float
    features: int
    span: Span | None = None
    spherical: bool = False
    rank: int | None = None  # of a subspace known to hold every row, tested ones included
    priors_are_shares: bool = False  # of the rows, and so different in every fold

    @classmethod
    def fit(
        cls, sample: Sample, ridge: Any, ridge_rows: Any, priors: Any, shared_units: bool = False
    ) -> "ClassModel":
        """The "full" form of sample gives a covariance per class, "pooled" one for all."""
        ridge = as_ridge(ridge, sample.widths[0])
        features, rows, units = sample.widths[0], 0.0, None
        wide = sample.count <= features
        if isinstance(ridge, str) and wide and sample.views and not shared_units:
            units = mixed_units(sample.views[0])
        moments, (span,) = sample.reduced([ridge if units is None else units**2])
        check_memory(
            _COPIES * moments.scatter.size,
            f"{len(moments.scatter):,} covariances of {moments.width:,} features",
            "use LinearClassifier, or fewer features",
        )
        if isinstance(ridge, str):
            ridge, rows = class_ridge(moments, features, shared_units or wide)
            ridge = ridge * bulk_share(moments, ridge)
            if isinstance(ridge, np.ndarray):
                ridge = tamed(ridge, rows, moments)
            elif units is not None:
                ridge = ridge * units**2
        if not (isinstance(ridge_rows, str) and ridge_rows == "auto"):
            if not isinstance(ridge_rows, numbers.Real) or not 0 <= float(ridge_rows) < np.inf:
                raise ValueError(f"ridge_rows must be 'auto' or at least 0, not {ridge_rows!r}")
            rows = float(ridge_rows)
        assert moments.labels is not None
        shares = class_priors(priors, moments)
        return cls(
            moments,
            moments.labels,
            shares,
            ridge,
            rows,
            features,
            span,
            priors_are_shares=priors is None,
        )

    @classmethod
    def fit_spherical(cls, sample: Sample) -> "ClassModel":
        """Equal priors, and the mean within-class variance in every direction."""
        moments, (span,) = sample.reduced([0.0])
        features, classes = sample.widths[0], len(moments.counts)
        within, overall = moments.squares.sum(), moments.total().squares.sum()
        variance = overall / max(moments.count - 1, 1)  # if no class varies
        if within > 1e-26 * overall:
            variance = within / (moments.count - classes)
        assert moments.labels is not None
        priors, variance = np.full(classes, 1 / classes), float(variance / features) or 1.0
        return cls(moments, moments.labels, priors, variance, 0.0, features, span, spherical=True)

    @property
    def pooled(self) -> bool:
        return self.spherical or self.moments.form == "pooled"

    @property
    def divisors(self) -> Array:
        return scatter_divisors(self.moments.degrees_of_freedom, self.ridge_rows)

    @property
    def log_priors(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.priors)

    @property
    def means(self) -> Array:
        if self.span is None:
            return self.moments.means
        return self.span.origin + self.span.directions(self.moments.means.T).T

    def along(self, projection: Projection) -> tuple[Array, Array]:
        """The classes' means and covariances after a projection. A pooled model has one covariance."""
        matrix = projection.matrix
        ridge = (matrix.T * self.ridge) @ matrix
        if self.spherical:
            return projection(self.means), ridge[None]
        inside = self.span.restrict(matrix) if self.span else matrix
        scatter = inside.T @ self.moments.scatter @ inside + ridge
        return projection(self.means), scatter / self.divisors[:, None, None]

    @property
    def ridged(self) -> bool:
        return bool(np.any(self.ridge))

    def in_support(self) -> "Supported":
        """The classes in coordinates for the directions in which the data, or its ridge, varies."""
        span, means, width = self.span, self.moments.means, self.moments.width
        ridge = span.ridge_inside(self.ridge) if span else self.ridge
        scatter, steps, remainder = with_ridge(self.moments.scatter, ridge), [], None
        if span:
            unit = np.sqrt(ridge) or 1.0  # the remainder has a ridge of 1
            steps.append(Projection(span.origin, span.weights(np.eye(width) / unit)))
            means, scatter = means / unit, scatter / unit**2
            if ridge and not self.pooled:
                outside = self.features - width
                remainder = Remainder(span.origin, 1 / np.sqrt(self.ridge), outside, self.divisors)
        if not np.all(ridge):
            total = self.moments.total()
            support = whitener(with_ridge(total.scatter[0], ridge))
            if not support.size:
                raise UnsolvableError(f"no feature varies among the {total.count} sample(s)")
            if support.shape[1] < width:
                steps.append(Projection(total.means[0], support))
                means, scatter = steps[-1](means), support.T @ scatter @ support
        scatter /= self.divisors[:, None, None]
        return Supported(Chain(*steps), means, scatter, remainder)

    def null_space_scores(self, width: int, divisors: Array) -> Array | float:
        """What the width - rank directions in which no row varies add to each class's score.

        A class's variance there is ridge / divisor, so each adds ½ ln(divisor) and favours large
        classes whatever the row. With ``ridge_rows``, which is there to keep size from deciding,
        this term is taken off again.
        """
        if self.rank is None or not (self.ridge_rows and self.ridged):
            return 0.0
        return max(width - self.rank, 0) / 2 * np.log(divisors)

    def discriminant(self) -> Discriminant:
        if self.spherical:
            forms = spherical_forms(self.means, float(self.ridge), self.log_priors)
            return Discriminant(Chain(), forms)
        front, means, covariances, remainder = supported = self.in_support()
        offsets = self.log_priors - self.null_space_scores(supported.width, self.divisors)
        found = gaussian_discriminant(means, covariances, offsets, self.labels, front, self.ridged)
        return replace(found, remainder=remainder)


@dataclass(frozen=True, eq=False)
class GaussianModel(DiscriminantModel):
    """A discriminant, with the statistics and the sample that it was solved from."""

    saved = ("classes", "discriminant", "means", "priors", "ridge", "ridge_rows")

    statistics: ClassModel
    sample: Sample
    priors: Array
    ridge: Ridge
    ridge_rows: float

    @classmethod
    def of(cls, classes: ClassModel, sample: Sample) -> "GaussianModel":
        chosen = classes.priors, classes.ridge, classes.ridge_rows
        return cls(classes.labels, classes.discriminant(), classes, sample, *chosen)

    def names_to_save(self, held: list[str]) -> list[str]:
        """The statistics give `covariances`, but those of a wide view hold its rows."""
        tall = "statistics" in held and not self.statistics.span
        return [*self.saved, "statistics"] if tall else list(self.saved)

    @cached_property
    def means(self) -> Array:
        return self.statistics.means

    @property
    def covariances(self) -> Array:
        """(classes, features, features), ridge included. A shared covariance is repeated."""
        count, width = self.means.shape
        distinct = 1 if self.statistics.pooled else count
        check_memory(3 * distinct * width**2, "the covariances", "use fewer features")
        covariances = self.statistics.along(Projection(np.zeros(width), np.eye(width)))[1]
        return np.broadcast_to(covariances, (count, width, width))


class Supported(NamedTuple):
    """Classes in the coordinates that ``front`` gives, and what is left of a wide view."""

    front: Chain
    means: Array
    covariances: Array
    remainder: Remainder | None

    @property
    def width(self) -> int:
        """The number of directions in which the classes have a covariance."""
        return self.means.shape[1] + (self.remainder.features if self.remainder else 0)


def scatter_divisors(freedom: Array, ridge_rows: float) -> Array:
    """What turns a ridged scatter into a covariance; 1 where nothing is left to divide by."""
    return np.where(freedom + ridge_rows > 0, freedom + ridge_rows, 1.0)


def class_priors(priors: Any, moments: Moments) -> Array:
    if priors is None:
        return moments.counts / moments.count
    assert moments.labels is not None
    labels = moments.labels.tolist()
    by_label = isinstance(priors, Mapping) or hasattr(priors, "to_dict")
    values = np.asarray(list(dict(priors).values()) if by_label else priors)
    if values.dtype.kind not in "fiu" or not (values >= 0).all() or abs(values.sum() - 1) > 1e-6:
        raise ValueError(f"priors must be at least 0 and sum to 1, not {priors!r}")
    if by_label:
        lacking = [label for label in labels if label not in priors]
        if lacking:
            raise ValueError(f"priors has no entry for class {lacking[0]!r}")
        values = np.array([priors[label] for label in labels])
    if values.shape != (len(labels),) or not values.any():
        raise UnsolvableError(f"priors is {priors!r}, but the classes are {labels}")
    return values / values.sum()
