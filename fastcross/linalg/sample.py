"""Training data as models need it: moments when it is tall, its rows while it is wide."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import is_
from typing import Any

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import NotFiniteError
from fastcross.data.labels import join_labels
from fastcross.data.sparse import SparseRows, as_array
from fastcross.data.weights import (
    join_weights,
)
from fastcross.kernels.moments import Form
from fastcross.kernels.projection import Map
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.choice import Judged
from fastcross.linalg.factored import (
    Factored,
    added,
    moments_of,
    scaled_scatter,
    scatter_along,
    subtracted,
)
from fastcross.linalg.leading import has_leading_span
from fastcross.linalg.moments import Moments
from fastcross.linalg.span import Span
from fastcross.linalg.subset import Subset
from fastcross.linalg.tolerances import LEAST_KEPT_BY_FEATURE
from fastcross.linalg.whitening import spectrum_work
from fastcross.runtime.records import Record
from fastcross.runtime.threads import run_tasks

EVERY_ROW = sys.maxsize  # as ``widest``, for a model that needs the rows themselves
_COPIED_CELLS = 2**20
_ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Sample(Record):
    """Rows of one view, or pairs of rows of two. Samples add, as `Moments` do.

    Attributes
    ----------
    widths : the number of features of each view
    moments : of the views side by side; or None, and then ``views`` and ``labels`` are kept
    widest : rows are kept until they outnumber this many features
    hidden : features of the first and second view that are left out because they are 0 in every row
    subset : of the same rows, to choose on. A `Screening` keeps it, so sums and differences have none
    shared_units : whether the features of each view are known to share a unit
    weights : of the rows that are kept, all above 0
    for_classes : whether a bridge of these pairs will feed a classifier of reference rows
    leading : whether the rows are kept for a bridge that finds a `LeadingSpan` of them
    borrowed : if a view is too large to copy, and so is still the caller's, the sum of the rows' hashes
    """

    widths: tuple[int, ...]
    form: Form
    moments: Moments | None
    views: tuple[Array, ...] = ()
    labels: Array | None = None
    widest: int = 0
    hidden: tuple[int, int] = (0, 0)
    subset: Subset | None = None
    shared_units: tuple[bool, bool] = (False, False)
    weights: Array | None = None
    for_classes: bool = False
    leading: bool = False
    borrowed: int = 0

    @classmethod
    def of(
        cls,
        views: Sequence[Rows],
        labels: Rows | None = None,
        form: Form = "full",
        widest: int = 0,
        weights: Array | None = None,
    ) -> "Sample":
        widths = tuple(view.shape[1] for view in views)
        widest = 0 if form == "diagonal" else max(widest, *widths)
        if views[0].shape[0] > widest:
            return cls(widths, form, moments_of(views, labels, form, weights), widest=widest)
        kept = tuple(map(_kept, views))
        if not all(np.isfinite(view).all() for view in kept):
            raise NotFiniteError
        labels, borrows = None if labels is None else np.array(labels), any(map(is_, kept, views))
        hashed = int(row_hashes(kept).sum()) if borrows else 0
        return cls(widths, form, None, kept, labels, widest, weights=weights, borrowed=hashed)

    @classmethod
    def for_axes(
        cls, views: Sequence[Rows], axes: Sequence[object], weights: Array | None = None
    ) -> "Sample":
        """The sample of pairs whose views will be cut to these numbers of principal ``axes``.

        If those are few, sparse rows are kept until they take more room than their scatter would.
        """
        if weights is not None or not any(map(has_leading_span, views, axes)):
            return cls.of(views, weights=weights)
        cells = sum(
            len(v.values) if isinstance(v, SparseRows) else math.prod(v.shape) for v in views
        )
        widest = views[0].shape[0] * sum(view.shape[1] for view in views) ** 2 // max(cells, 1)
        return replace(cls.of(views, widest=widest), leading=True)

    @property
    def count(self) -> int:
        return len(self.views[0]) if self.moments is None else self.moments.count

    @cached_property
    def judged(self) -> Judged | None:
        """The rows on which to choose what is "auto", or None if there are only moments."""
        if self.subset is None and self.moments is None:
            return Subset.of(self.views, self.labels).judged
        return self.subset.judged if self.subset else None

    @property
    def weighted(self) -> bool:
        return (self.weights if self.moments is None else self.moments.weight_sums) is not None

    def unweighted(self) -> tuple["Sample", float]:
        """An unweighted sample on which to choose, and the weight that each of its rows stands for."""
        subset = self.subset
        if subset is None and self.moments is None:
            subset = Subset.of(self.views, self.labels).weighted(self.weights)
        if subset is None:
            raise ValueError(
                '"auto" needs the rows, and only their weighted moments are left: call fit'
            )
        drawn = subset.repeated() or replace(subset[subset.drawn()], weights=None)
        sample = Sample.of(drawn.views, drawn.labels, self.form)
        mass = subset.size if subset.weights is None else float(subset.weights.sum())
        return replace(sample, subset=drawn, shared_units=self.shared_units), mass / drawn.size

    def as_moments(self) -> Moments:
        return self.moments or moments_of(list(self.views), self.labels, self.form, self.weights)

    def __add__(self, other: "Sample") -> "Sample":
        if self.borrowed and self.borrowed != int(row_hashes(self.views).sum()):
            raise ValueError(
                "the sparse matrix of an earlier batch was too large to copy, and has since been "
                "changed in place: call fit, or give each batch a matrix of its own"
            )
        if self.moments or other.moments:
            moments = added(self.as_moments(), other.as_moments())
            return replace(
                self, moments=moments, views=(), labels=None, subset=None, weights=None, borrowed=0
            )
        views = [np.concatenate(pair) for pair in zip(self.views, other.views, strict=True)]
        labels = None
        if self.labels is not None and other.labels is not None:
            labels = join_labels(self.labels, other.labels)
        weights = join_weights((self.weights, self.count), (other.weights, other.count))
        both = Sample.of(views, labels, self.form, max(self.widest, other.widest), weights)
        return replace(
            both, leading=(self.leading or other.leading) and weights is None, borrowed=0
        )

    def after(self, earlier: "Sample | None") -> "Sample":
        return self if earlier is None else earlier + self

    def without(
        self,
        views: Sequence[Rows],
        labels: Array | None,
        ridge: Any = 0.0,
        weights: Array | None = None,
    ) -> "Sample | None":
        """The sample less some of its rows, or None if subtracting them would lose accuracy."""
        left = self.count - views[0].shape[0]
        if self.moments is None and self.leading and left > max(self.widths):
            return self._dropping(views)
        if self.moments is None or left <= self.widest:
            return None
        thin = isinstance(self.moments.scatter, Factored)
        lost = Moments.of_views(list(views), labels, "diagonal" if thin else self.form, weights)
        if weights is not None and _outweighs(lost, self.moments):
            return None
        if thin:
            after = subtracted(self.moments, lost, np.asarray(views[0]), labels, weights)
        else:
            after = self.moments - lost
        return (
            None
            if _cancelled(self.moments, after, ridge)
            else replace(self, moments=after, subset=None)
        )

    def _dropping(self, views: Sequence[Rows]) -> "Sample | None":
        """The kept rows less one copy of each of these, or None if one is not among them."""
        hashes, lost = row_hashes(self.views), np.sort(row_hashes(views))
        order, copy = np.argsort(hashes), np.arange(len(lost)) - np.searchsorted(lost, lost)
        rows = order.take(np.searchsorted(hashes[order], lost) + copy, mode="clip")
        if (hashes[rows] != lost).any():
            return None
        kept = np.delete(np.arange(self.count), rows)
        return replace(self, views=tuple(v[kept] for v in self.views), subset=None, borrowed=0)

    def mapped(self, chain: Map, form: Form | None) -> "Sample":
        """The sample of ``chain(rows)``, for a single view. Without a ``form`` the rows are kept."""
        subset = self.subset.mapped(chain) if self.subset else None
        if self.moments is None:
            widest = 0 if form else EVERY_ROW
            sample = Sample.of(
                [chain(self.views[0])], self.labels, form or "full", widest, self.weights
            )
            return replace(sample, subset=subset)
        projection = chain.merged()
        scatter = scatter_along(self.moments.scatter, projection.matrix)
        means = projection(self.moments.means)
        moments = replace(self.moments, means=means, scatter=scatter)
        return Sample((means.shape[1],), self.form, moments, subset=subset)

    def reduced(
        self, ridges: Sequence[object], known: Sequence[Span | None] = (None, None)
    ) -> tuple[Moments, list[Span | None]]:
        """The moments, with each wide view in the coordinates of its span.

        A view whose ridge differs by feature is scaled so that its ridge is 1. Spans that suit the
        ridges may be ``known``.
        """
        spans = self.spans(ridges, known)
        return self.within(spans), spans

    def spans(self, ridges: Sequence[object], known: Sequence[Span | None]) -> list[Span | None]:
        if self.moments:
            return [None] * len(self.widths)
        # A spectrum runs on one thread. It takes longer than the Gram matrix up to 8 features a row.
        side_by_side = (
            not any(known) and self.count <= min(self.widths) <= max(self.widths) < 8 * self.count
        )
        return run_tasks(
            lambda i: known[i] or _span(self.views[i], ridges[i], self.weights),
            range(len(self.views)),
            side_by_side * 2 * spectrum_work(self.count),
        )

    def within(self, spans: Sequence[Span | None]) -> Moments:
        if self.moments:
            return _without_noise(self.moments)
        views = [s.coordinates if s else view for s, view in zip(spans, self.views, strict=True)]
        return _without_noise(moments_of(views, self.labels, self.form, self.weights))


def _kept(view: Rows) -> Array:
    if not isinstance(view, SparseRows):
        return np.array(view)
    tall = len(view) > view.shape[1]  # the model of wide rows keeps them, so it needs its own
    return as_array(view if tall and len(view.values) > _COPIED_CELLS else view.copy())


def _outweighs(lost: Moments, whole: Moments) -> bool:
    """Whether the ``lost`` rows have nearly all the weight of a group that has other rows too."""
    known, labels = whole.labels, lost.labels
    groups = 0 if known is None or labels is None else np.searchsorted(known, labels)
    heavy = lost.masses > (1 - LEAST_KEPT_BY_FEATURE) * whole.masses[groups]
    return bool((heavy & (lost.counts < whole.counts[groups])).any())


def _cancelled(before: Moments, after: Moments, ridge: Any) -> bool:
    """Whether a subtraction has left too little of a feature's scatter, in all or in a class."""
    whole, left = before.squares, after.squares
    if before.form != "pooled" and before.labels is not None and after.labels is not None:
        varying = after.counts > 1
        whole, left = whole[np.isin(before.labels, after.labels[varying])], left[varying]
    whole, left = (
        np.vstack([whole, before.total().squares]),
        np.vstack([left, after.total().squares]),
    )
    return bool((left + ridge < LEAST_KEPT_BY_FEATURE * whole).any())


def _span(rows: Array, ridge: object, weights: Array | None) -> Span | None:
    if len(rows) > rows.shape[1]:
        return None
    if not isinstance(ridge, np.ndarray):
        return Span(rows, None, weights)
    return Span(rows, np.sqrt(ridge), weights) if ridge.all() else None


def _without_noise(moments: Moments) -> Moments:
    """Make constant each feature that varies only in its last bits; scaling would amplify it."""
    sizes = _ROUNDING * np.abs(moments.means).max(axis=0)
    deviations = np.sqrt(np.maximum(moments.squares.sum(axis=0), 0) / moments.mass)
    noisy = (deviations <= sizes) & (np.ptp(moments.means, axis=0) <= sizes)
    if not noisy.any():
        return moments
    diagonal = moments.form == "diagonal"
    scatter = moments.scatter * ~noisy if diagonal else scaled_scatter(moments.scatter, ~noisy)
    means = np.where(noisy, moments.means[0], moments.means)
    return replace(moments, means=means, scatter=scatter)
