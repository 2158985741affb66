"""Gaussian models of labelled rows: a covariance per class, a pooled one, or a spherical one."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcross.kernels.projection import Chain, Projection
from fastcross.statistics.discriminants import (
    Discriminant,
    Remainder,
    SharedForms,
    gaussian_discriminant,
)
from fastcross.statistics.moments import Moments
from fastcross.statistics.ridge import Ridge, as_ridge, class_ridge, with_ridge
from fastcross.statistics.sample import Sample
from fastcross.statistics.span import Span
from fastcross.statistics.whitening import UnsolvableError, whitener
from fastcross.validation import Array


@dataclass(frozen=True, eq=False)
class ClassModel:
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

    @classmethod
    def fit(
        cls, sample: Sample, ridge: Any, ridge_rows: Any, priors: Any, shared_units: bool = False
    ) -> "ClassModel":
        """The "full" form of sample gives a covariance per class, "pooled" one for all."""
        ridge = as_ridge(ridge, sample.widths[0])
        moments, (span,) = sample.reduced([ridge])
        features, rows = sample.widths[0] + sample.hidden[0], 0.0
        if isinstance(ridge, str):
            ridge, rows = class_ridge(moments, features, shared_units or sample.count <= features)
        if not (isinstance(ridge_rows, str) and ridge_rows == "auto"):
            if not isinstance(ridge_rows, numbers.Real) or not 0 <= float(ridge_rows) < np.inf:
                raise ValueError(f"ridge_rows must be 'auto' or at least 0, not {ridge_rows!r}")
            rows = float(ridge_rows)
        assert moments.labels is not None
        return cls(moments, moments.labels, _priors(priors, moments), ridge, rows, features, span)

    @classmethod
    def fit_spherical(cls, sample: Sample) -> "ClassModel":
        """Equal priors, and the mean within-class variance in every direction."""
        moments, (span,) = sample.reduced([0.0])
        features, classes = sample.widths[0] + sample.hidden[0], len(moments.counts)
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
        return scatter_divisors(self.moments.freedom, self.ridge_rows)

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

    def discriminant(self) -> Discriminant:
        if self.spherical:
            return Discriminant(
                Chain(), SharedForms(self.means, float(self.ridge), self.log_priors)
            )
        span, means, offsets = self.span, self.moments.means, self.log_priors
        ridge = 1.0 if span and span.units is not None else self.ridge
        scatter, steps = with_ridge(self.moments.scatter, ridge), []
        if not np.all(ridge):  # keep the directions in which the data varies at all
            total = self.moments.total()
            support = whitener(with_ridge(total.scatter[0], ridge))
            if not support.size:
                raise UnsolvableError(f"no feature varies among the {total.count} sample(s)")
            if support.shape[1] < len(support):
                steps = [Projection(total.means[0], support)]
                means, scatter = steps[0](means), support.T @ scatter @ support
        outside = 0 if self.pooled or not np.all(ridge) else self.features - self.moments.width
        if outside:
            offsets = offsets + outside / 2 * np.log(self.divisors)
        remainder = None
        if span and outside:
            # Work in coordinates in which the ridge is 1, as the remainder does.
            inside = span.weights(np.eye(self.moments.width) / np.sqrt(ridge))
            scales = 1 / np.sqrt(self.ridge)
            remainder = Remainder(
                span.origin, scales, Projection(span.origin, inside), self.divisors
            )
            means, scatter = means / np.sqrt(ridge), scatter / ridge
        elif span:
            steps.insert(0, Projection(span.origin, span.weights(np.eye(self.moments.width))))
        scatter /= self.divisors[:, None, None]
        found = gaussian_discriminant(
            means, scatter, offsets, self.labels, Chain(*steps), self.pooled
        )
        return Discriminant(found.front, found.forms, remainder)


def scatter_divisors(freedom: Array, ridge_rows: float) -> Array:
    """What turns a ridged scatter into a covariance; 1 where nothing is left to divide by."""
    return np.where(freedom + ridge_rows > 0, freedom + ridge_rows, 1.0)


def _priors(priors: Any, moments: Moments) -> Array:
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
