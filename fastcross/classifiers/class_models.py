"""Gaussian models of labelled rows: a covariance per class, a pooled one, or a spherical one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from fastcross.classifiers.covariances import Shrinkage, Weights
from fastcross.classifiers.discriminants import (
    Discriminant,
    DiscriminantModel,
    Remainder,
    gaussian_discriminant,
    singular_class,
    spherical_forms,
    student_discriminant,
)
from fastcross.classifiers.thin_classes import ThinClasses
from fastcross.data.arrays import Array
from fastcross.kernels.projection import Chain, Projection
from fastcross.linalg.diagonal import Diagonal
from fastcross.linalg.factored import Factored, check_room, scaled_scatter, scatter_along
from fastcross.linalg.moments import Moments
from fastcross.linalg.ridge import Ridge, with_ridge
from fastcross.linalg.sample import Sample
from fastcross.linalg.span import Span
from fastcross.linalg.whitening import UnsolvableError, unit_scales, whitener
from fastcross.runtime.memory import check_memory
from fastcross.runtime.records import Record


@dataclass(frozen=True, eq=False)
class ClassModel(Record):
    """Classes whose covariances come from their scatter as `Shrinkage` says.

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
    pooling: float | None = None
    scales: Array | None = None
    degrees_of_freedom: float = np.inf

    @classmethod
    def fit(
        cls,
        sample: Sample,
        shrinkage: Shrinkage,
        priors: Array | None = None,
        rank: int | None = None,
    ) -> "ClassModel":
        """The "full" form of sample gives a covariance per class, "pooled" one for all."""
        units = ridge = shrinkage.ridge
        if shrinkage.is_linear and sample.form == "full":
            sample = replace(
                sample, form="pooled", moments=sample.moments and sample.moments.pooled()
            )
        if sample.moments is None and np.any(ridge) and not np.all(ridge):
            rows = sample.views[0]  # a constant feature is outside the span in any unit
            units = np.where((ridge == 0) & (rows == rows[0]).all(axis=0), 1.0, ridge)
        moments, (span,) = sample.reduced([units])
        if not isinstance(moments.scatter, Factored):
            check_room(len(moments.scatter), moments.width)
        assert moments.labels is not None
        shares = moments.masses / moments.mass if priors is None else priors
        return cls(
            moments, moments.labels, shares, features=sample.widths[0], span=span, rank=rank,
            priors_are_shares=priors is None, **vars(shrinkage),
        )  # fmt: skip

    @classmethod
    def fit_spherical(cls, sample: Sample) -> "ClassModel":
        """Equal priors, and the mean within-class variance in every direction."""
        moments, (span,) = sample.reduced([0.0])
        features, classes = sample.widths[0], len(moments.counts)
        within, overall = moments.squares.sum(), moments.total().squares.sum()
        variance = overall / (moments.total().degrees_of_freedom[0] or 1)  # if no class varies
        if within > 1e-26 * overall:
            variance = within / moments.degrees_of_freedom.sum()
        assert moments.labels is not None
        priors, variance = np.full(classes, 1 / classes), float(variance / features) or 1.0
        return cls(moments, moments.labels, priors, variance, 0.0, features, span, spherical=True)

    @property
    def pooled(self) -> bool:
        return self.spherical or self.moments.form == "pooled"

    @property
    def shrinkage(self) -> Shrinkage:
        return Shrinkage(
            self.ridge, self.ridge_rows, self.pooling, self.scales, self.degrees_of_freedom
        )

    @cached_property
    def weights(self) -> Weights:
        each = self.moments.degrees_of_freedom
        return self.shrinkage.weights(each, each.sum())

    @property
    def log_priors(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.priors)

    @property
    def means(self) -> Array:
        if self.span is None:
            return self.moments.means
        return self.span.origin + np.asarray(self.span.directions(self.moments.means.T)).T

    def in_own_units(self) -> "ClassModel":
        """The model with a shared ridge divided among the features, in proportion to their variances.

        Its sum stays the same. A model without pooling, or with a ridge for each feature, is
        unchanged.
        """
        ridge, scatter = (
            np.broadcast_to(self.ridge, self.features),
            self.moments.scatter.sum(axis=0),
        )
        if self.pooling is None or ridge[ridge > 0].min() < ridge.max() or not scatter.any():
            return self
        within = scatter.diagonal()
        if self.span:
            within = np.vecdot(
                self.span.directions(scatter), self.span.directions(np.eye(len(scatter)))
            )
        return replace(self, ridge=within.clip(0) * ridge.sum() / within.sum())

    def scatter_along(self, projection: Projection) -> "Scatters":
        matrix = projection.matrix
        inside = self.span.restrict(matrix) if self.span else matrix
        scatter = scatter_along(self.moments.scatter, inside)
        return Scatters(projection(self.means), scatter, (matrix.T * self.ridge) @ matrix)

    def along(self, projection: Projection) -> tuple[Array, Array]:
        """The classes' means and covariances after a projection. A pooled model has one covariance."""
        if self.spherical:
            return projection(self.means), (projection.matrix.T @ projection.matrix)[
                None
            ] * self.ridge
        means, scatter, ridge = self.scatter_along(projection)
        return means, self.weights.covariances(scatter, ridge)

    @property
    def ridged(self) -> bool:
        return bool(np.any(self.ridge))

    def in_support(self) -> "Supported":
        """The classes in coordinates for the directions in which the data, or its ridge, varies."""
        span, means, width = self.span, self.moments.means, self.moments.width
        scatter, ridge, steps, remainder = self.moments.scatter, self.ridge, [], None
        if span:  # in units that make the ridge 1, as the remainder's is
            unit = 1.0 if np.ndim(ridge) else np.sqrt(ridge) or 1.0
            steps.append(
                Projection(
                    span.origin, span.weights(cast(Array, Diagonal(np.full(width, 1 / unit))))
                )
            )
            scatter = scaled_scatter(scatter, np.full(width, 1 / unit))
            means, ridge = means / unit, float(self.ridged)
            if ridge and not self.pooled:
                scales = unit_scales(np.broadcast_to(self.ridge, self.features))
                outside = int(np.count_nonzero(scales)) - width
                remainder = Remainder(span.origin, scales, outside, 1 / self.weights.ridge)
        if not np.all(ridge):
            total = self.moments.total()
            support = whitener(with_ridge(total.scatter[0], ridge))
            if not support.size:
                raise UnsolvableError(f"no feature varies among the {total.count} sample(s)")
            if support.shape[1] < width:
                steps.append(Projection(total.means[0], support))
                means, scatter = steps[-1](means), scatter_along(scatter, support)
                ridge = (support.T * ridge) @ support
        return Supported(Chain(*steps), Scatters(means, scatter, ridge), remainder)

    def directions(self, width: int) -> int:
        """How many of ``width`` directions count in the log determinants of the classes.

        Beyond the rank no row varies, and a class's variance is only its weight on the ridge.
        Counting those directions would favour large or tight classes whatever the row.
        ``ridge_rows`` is there to keep size from deciding, so with it they are left out.
        """
        return min(width, self.rank) if self.rank and self.ridge_rows and self.ridged else width

    def discriminant(self) -> Discriminant:
        if self.spherical:
            forms = spherical_forms(self.means, float(self.ridge), self.log_priors)
            return Discriminant(Chain(), forms)
        front, (means, scatter, ridge), remainder = supported = self.in_support()
        thin = None
        if isinstance(scatter, Factored):
            thin = ThinClasses.of(means, scatter, ridge, self.weights)
            if not (
                thin or self.ridged
            ):  # the smallest class has too few rows to span the features
                raise singular_class(self.labels.tolist()[self.moments.counts.argmin()])
        covariances = thin or self.weights.covariances(scatter, ridge)
        directions = self.directions(supported.width)
        offsets = self.log_priors + (supported.width - directions) / 2 * np.log(self.weights.ridge)
        classes = means, covariances, offsets, self.labels, front, self.ridged
        if self.degrees_of_freedom < np.inf:
            return student_discriminant(*classes, remainder, self.degrees_of_freedom, directions)
        return replace(gaussian_discriminant(*classes), remainder=remainder)


@dataclass(frozen=True, eq=False)
class GaussianModel(DiscriminantModel):
    """A discriminant, with the statistics and the sample that it was solved from."""

    saved = (
        "classes",
        "discriminant",
        "means",
        "priors",
        "ridge",
        "ridge_rows",
        "pooling",
        "scales",
        "degrees_of_freedom",
        "for_channel",
    )

    statistics: ClassModel
    sample: Sample
    priors: Array
    ridge: Ridge
    ridge_rows: float
    pooling: float | None = None
    scales: Array | None = None
    degrees_of_freedom: float = np.inf
    for_channel: bool = False  # of thin classes, of which a channel has a smaller model

    @classmethod
    def of(cls, classes: ClassModel, sample: Sample) -> "GaussianModel":
        chosen = vars(classes.shrinkage)
        return cls(
            classes.labels, classes.discriminant(), classes, sample, classes.priors, **chosen
        )

    def names_to_save(self, held: list[str]) -> list[str]:
        """The statistics give `covariances`, but those of a wide view hold its rows."""
        if self.for_channel:
            return [name for name in self.saved if name != "discriminant"]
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


class Scatters(NamedTuple):
    """The classes' means, scatter and ridge, in some coordinates. The ridge may be a matrix."""

    means: Array
    scatter: Array
    ridge: Ridge = 0.0


class Supported(NamedTuple):
    """Classes in the coordinates that ``front`` gives, and what is left of a wide view."""

    front: Chain
    classes: Scatters
    remainder: Remainder | None

    @property
    def width(self) -> int:
        """The number of directions in which the classes have a covariance."""
        return self.classes.means.shape[1] + (self.remainder.features if self.remainder else 0)
