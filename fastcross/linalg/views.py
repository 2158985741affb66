"""One view of a set of pairs: its principal components, ridge and whitening."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.weights import (
    freedom_of,
)
from fastcross.kernels.projection import Projection
from fastcross.linalg.diagonal import Diagonal
from fastcross.linalg.leading import LeadingSpan, has_leading_span
from fastcross.linalg.ridge import Ridge, with_ridge
from fastcross.linalg.sample import Sample
from fastcross.linalg.span import Span
from fastcross.linalg.ties import HiddenTieError, earliest_first, runs
from fastcross.linalg.tolerances import NOISE, TIE, NoDowndateError
from fastcross.linalg.whitening import (
    UnsolvableError,
    graded_spectrum,
    leading_signs,
    unit_scales,
    whitener,
)
from fastcross.runtime.checks import check_count
from fastcross.runtime.products import product
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut

_SIGNED_ITEMS = 2**22  # correlations at a time
NAMES = ("measured", "reference")
Components = int | float | None  # a count, a share of the variance, or all


@dataclass(frozen=True, eq=False)
class View(Record):
    """A view's statistics. Its *coordinates* are its features, or those of its span if it is wide."""

    name: str
    count: int
    origin: Array
    scatter: Array  # in the coordinates, without the ridge
    span: Span | None
    axes: Array | None  # the principal axes that are kept, (coordinates, components)
    ridge: Ridge = 0.0
    pca: Components = None  # what gave the axes
    hidden: int = 0  # features that the rows' coordinates leave out; see `Sample`
    mass: float | None = None  # the sum of the weights, if the rows have any

    @property
    def size(self) -> float:
        """The number of rows that the scatter stands for."""
        return self.count if self.mass is None else self.mass

    def freedom(self, lost: int = 0) -> float:
        """The scatter's degrees of freedom, once it has ``lost`` rows."""
        return float(freedom_of(self.size - lost, self.count - lost))

    @property
    def shared_units(self) -> bool:
        return self.span is not None or self.axes is not None

    @property
    def kept_width(self) -> int:
        return len(self.origin) if self.axes is None else self.axes.shape[1]

    def kept(self, matrix: Array) -> Array:
        """A matrix with one row per coordinate, as one with a row per kept component."""
        return matrix if self.axes is None else self.axes.T @ matrix

    def kept_scatter(self, scatter: Array) -> Array:
        """A scatter of the coordinates, as one of the kept components."""
        return scatter if self.axes is None else self.axes.T @ scatter @ self.axes

    @cached_property
    def ridged(self) -> Array:
        """The scatter of what is kept, with the ridge."""
        if self.axes is None:
            ridge = self.span.ridge_inside(self.ridge) if self.span else self.ridge
            if isinstance(self.scatter, Diagonal):
                return cast(Array, Diagonal(self.scatter.values + ridge))
            return with_ridge(self.scatter, ridge)
        scatter = self.kept_scatter(self.scatter)
        if not isinstance(self.ridge, np.ndarray):
            return with_ridge(scatter, self.ridge)
        weights = self.weights(self.axes)
        return scatter + (weights.T * self.ridge) @ weights

    @cached_property
    def whitener(self) -> Array:
        """W, (coordinates, rank), which takes the ridged scatter to 1."""
        if isinstance(self.ridged, Diagonal):
            return cast(Array, Diagonal(self.ridged.values**-0.5))
        matrix = whitener(self.ridged)
        return matrix if self.axes is None else self.axes @ matrix

    def components(self, values: Array) -> int:
        """How many of the scatter's falling eigenvalues ``pca`` keeps."""
        width = len(self.origin) + self.hidden
        return kept_components(self.pca, values, self.scatter.trace(), width, self.name)

    def rank(self) -> int:
        """The rank of what is kept, without the ridge."""
        if self.axes is not None:
            return self.axes.shape[1]
        return len(self.scatter) if self.span else whitener(self.scatter).shape[1]

    def loadings(self, weights: Array) -> Array:
        """The loadings of some variates: the ridged scatter times their columns of ``weights``."""
        product = self.ridged @ self.kept(weights)
        return product if self.axes is None else self.axes @ product

    def weights(self, matrix: Array) -> Array:
        """Columns of weights on the coordinates, as weights on the features."""
        return self.span.weights(matrix) if self.span else matrix

    def directions(self, matrix: Array) -> Array:
        """Columns of directions in the coordinates, as directions among the features."""
        return self.span.directions(matrix) if self.span else matrix

    def encoder(self, weights: Array) -> Projection:
        """The map from rows of this view to their variates, for ``weights`` on the coordinates."""
        return Projection(self.origin, self.weights(weights))

    def decoder(self, directions: Array) -> Projection:
        """The map from variates back to rows: the mean, plus each variate times its direction."""
        return Projection(np.zeros(directions.shape[1]), self.directions(directions).T, self.origin)

    def _correlations(self, weights: Array) -> Array:
        """The correlation of each feature with each variate, up to a factor for the variate.

        In a wide view, whose features share a unit, covariance takes the place of correlation.
        """
        covariances = np.asarray(self.directions(self.scatter @ weights))
        if self.span and self.count <= len(self.origin):
            return covariances
        squares = self.span.feature_squares if self.span else self.scatter.diagonal()
        return covariances * unit_scales(squares)[:, None]

    def signs(self, weights: Array) -> Array:
        """Signs that make each variate correlate positively with the feature that it follows most."""
        parts = cut(weights.shape[1], max(_SIGNED_ITEMS // len(self.origin), 1))
        return np.concatenate([leading_signs(self._correlations(weights[:, p])) for p in parts])

    def break_tie(self, weights: Array, kept: int) -> Array:
        """The rotation that puts tied variates in a fixed order, as `earliest_first` defines it.

        Only the first ``kept`` will be used. If that drops some, the order needs the real features.
        """
        if self.hidden and kept < weights.shape[1]:
            raise HiddenTieError
        return earliest_first(self._correlations(weights))


def split_views(
    pairs: Sample,
    ridges: tuple[Ridge, Ridge],
    pca: tuple[Components, Components],
    known: Sequence[Span | None] = (None, None),
) -> tuple[View, View, Array]:
    """The measured and the reference view, and their cross scatter in their coordinates.

    ``known`` may give a view's span, if one that suits its ridge is at hand.
    """
    if pairs.leading and pairs.moments is None:
        known = [known[side] or _leading(pairs.views[side], pca[side]) for side in (0, 1)]
    spans = pairs.spans([r if p is None else 0.0 for r, p in zip(ridges, pca, strict=True)], known)
    origins, scatters, cross, mass = _statistics(pairs, spans)
    views = []
    for side, (name, origin, scatter, span) in enumerate(
        zip(NAMES, origins, scatters, spans, strict=True)
    ):
        if not scatter.diagonal().max() > 0:
            raise UnsolvableError(f"no feature of {name} varies among the {pairs.count} sample(s)")
        view = View(
            name,
            pairs.count,
            origin,
            scatter,
            span,
            None,
            ridges[side],
            pca[side],
            pairs.hidden[side],
            mass if pairs.weighted else None,
        )
        views.append(view if view.pca is None else _with_axes(view))
    return views[0], views[1], cross


def _leading(rows: Rows, pca: Components) -> Span | None:
    return LeadingSpan.of(rows, cast(int, pca)) if has_leading_span(rows, pca) else None


def _statistics(
    pairs: Sample, spans: Sequence[Span | None]
) -> tuple[list[Array], list[Array], Array, float]:
    """Each view's origin and scatter, the cross scatter, and the mass."""
    if not any(spans) or any(span and span.coefficients is not None for span in spans):
        moments = pairs.within(spans)
        edge = spans[0].coordinates.shape[1] if spans[0] else pairs.widths[0]
        parts, scatter = (slice(edge), slice(edge, None)), moments.scatter[0]
        origins = [
            s.origin if s else moments.means[0, p] for s, p in zip(spans, parts, strict=True)
        ]
        return origins, [scatter[p, p] for p in parts], scatter[parts], moments.mass

    def of_view(rows: Array, span: Span | None) -> tuple[Array, Array, Array]:
        if span:
            return span.origin, cast(Array, Diagonal(span.squares)), span.coordinates
        moments = Sample.of([rows]).within([None])
        origin, scatter = moments.means[0], moments.scatter[0]
        return origin, scatter, (rows - origin) * (scatter.diagonal() > 0)

    origins, scatters, (y, x) = map(list, zip(*map(of_view, pairs.views, spans), strict=True))
    return origins, scatters, product(y.T, x), pairs.count


def principal_axes(scatter: Array, span: Span | None) -> tuple[Array, Array]:
    """All the falling eigenvalues of a view's scatter, and their vectors."""
    if isinstance(span, LeadingSpan):
        raise NoDowndateError
    return (span.squares, np.eye(len(scatter))) if span else graded_spectrum(scatter)


def _with_axes(view: View) -> View:
    if isinstance(view.span, LeadingSpan):
        return replace(view, axes=np.eye(len(view.scatter)))
    values, axes = principal_axes(view.scatter, view.span)
    count = view.components(values)
    for run in runs(-np.diff(values) <= TIE * values[:-1], count):
        axes[:, run] = axes[:, run] @ view.break_tie(axes[:, run], count - run.start)
    return replace(view, axes=axes[:, :count])


def wanted_share(pca: Components) -> float | None:
    """The share of the variance that ``pca`` asks for, less rounding; None if it is not a share."""
    if pca is None or isinstance(pca, numbers.Integral):
        return None
    if not isinstance(pca, numbers.Real) or not 0 < float(pca) <= 1:
        raise ValueError(f"pca must be a count, or a share of the variance in (0, 1], not {pca!r}")
    return float(pca) * (1 - 10 * NOISE)


def kept_components(pca: Components, values: Array, trace: float, width: int, name: str) -> int:
    """How many of the falling eigenvalues ``pca`` keeps: a count, or a share of the variance."""
    share = wanted_share(pca)
    if share is None:
        return min(check_count(pca, "pca", width, f"the features of {name}"), len(values))
    return min(int(np.searchsorted(values.cumsum(), share * trace)) + 1, len(values))
