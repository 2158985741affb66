"""Counts, means and scatter matrices, which can be added and subtracted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import Inputs
from fastcross.data.labels import encode_labels, join_labels, labels_beside
from fastcross.data.pairing import check_same_length
from fastcross.data.rows import as_rows
from fastcross.data.sources import source_of
from fastcross.kernels.moments import Form, partial_moments
from fastcross.runtime.checks import check_choice


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """The first two moments of groups of rows, in float64.

    ``a + b`` describes the rows of both, and ``a - b`` the rows of a that are not in b. Groups are
    matched by label, and a group that loses all its rows is dropped. A difference carries the
    rounding error of a, about 1e-16 of its scatter, but no variance falls below 0.

    Attributes
    ----------
    counts : (groups,)
    means : (groups, features)
    scatter : (groups, features, features)
        The sum of ``outer(row - mean, row - mean)`` over each group. In the "pooled" form only
        the sum over the groups is kept, (1, features, features); in the "diagonal" form only the
        diagonals, (groups, features).
    labels : (groups,) or None
        Sorted. Without labels there is one group.
    """

    counts: Array
    means: Array
    scatter: Array
    labels: Array | None = None
    form: Form = "full"

    @classmethod
    def of(cls, rows: Any, labels: Any = None, *, form: Form = "full") -> "Moments":
        """The moments of ``rows``, for each label if there are labels, in one pass."""
        check_choice(form, "form", ("full", "pooled", "diagonal"))
        rows = as_rows(rows, "rows")
        labels = None if labels is None else labels_beside([rows], labels, "labels")
        check_same_length(rows=rows, labels=labels)
        with Inputs(rows=rows):
            return cls.of_views([rows], labels, form)

    @classmethod
    def of_views(cls, views: Sequence[Rows], labels: Rows | None, form: Form = "full") -> "Moments":
        """The moments of one checked view, or of two side by side."""

        def of_blocks(labels: Array | None, *views: Rows) -> "Moments":
            classes, codes = (None, None) if labels is None else encode_labels(labels)
            parts = partial_moments(
                list(views), codes, 1 if classes is None else len(classes), form
            )
            return reduce(add, (cls(*part, classes, form) for part in parts))

        return source_of(labels, *views).summed(of_blocks)

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    @property
    def width(self) -> int:
        return self.means.shape[1]

    @property
    def covariances(self) -> Array:
        """The scatter over its degrees of freedom; NaN where there are none."""
        freedom = self.degrees_of_freedom.reshape(-1, *[1] * (self.scatter.ndim - 1))
        return self.scatter / np.where(freedom > 0, freedom, np.nan)

    @property
    def degrees_of_freedom(self) -> Array:
        """The degrees of freedom of each scatter matrix."""
        return (self.counts - 1).sum(keepdims=True) if self.form == "pooled" else self.counts - 1

    @property
    def squares(self) -> Array:
        """The diagonal of each scatter matrix."""
        return self.scatter if self.form == "diagonal" else self.scatter.diagonal(0, 1, 2)

    def total(self) -> "Moments":
        """The moments of all the rows as one group."""
        if len(self.counts) == 1:
            return replace(self, labels=None)
        offsets = self.means - self.means[0]  # a constant feature keeps a scatter of exactly 0
        centre = self.counts @ offsets / self.count
        between = self._products(offsets - centre, self.counts, summed=True)
        scatter = self.scatter.sum(axis=0, keepdims=True) + between
        return Moments(np.array([self.count]), self.means[:1] + centre, scatter, None, self.form)

    def _products(self, vectors: Array, weights: Array, summed: bool) -> Array:
        vectors = vectors * np.sqrt(weights)[:, None]
        if self.form == "diagonal":
            return (vectors**2).sum(axis=0, keepdims=True) if summed else vectors**2
        return (vectors.T @ vectors)[None] if summed else vectors[:, :, None] * vectors[:, None]

    def __add__(self, other: "Moments") -> "Moments":
        return self._combine(other, 1) if isinstance(other, Moments) else NotImplemented

    def __sub__(self, other: "Moments") -> "Moments":
        return self._combine(other, -1) if isinstance(other, Moments) else NotImplemented

    def _combine(self, other: "Moments", sign: int) -> "Moments":
        """Chan's rule: S = Sa + Sb + (na nb / n) δδᵀ, with nb and Sb negated to subtract."""
        a, b = self._aligned(other)
        counts = a.counts + sign * b.counts
        if (counts < 0).any():
            raise ValueError("cannot subtract moments of more rows than a group has")
        gap = np.where((b.counts > 0)[:, None], b.means - a.means, 0.0)
        share = b.counts / np.maximum(counts, 1) * (counts > 0)
        means = a.means + sign * share[:, None] * gap
        pooled = self.form == "pooled"
        scatter = self._products(gap, a.counts * share, summed=pooled)
        scatter += b.scatter
        (np.add if sign > 0 else np.subtract)(a.scatter, scatter, out=scatter)
        if sign > 0:
            return Moments(counts, means, scatter, a.labels, self.form)
        if not counts.any():
            raise ValueError("subtracting these moments leaves no rows")
        if not pooled:
            scatter[counts == 1] = 0
        squares = scatter if self.form == "diagonal" else np.einsum("gii->gi", scatter)  # a view
        np.maximum(squares, 0, out=squares)
        kept = slice(None) if counts.all() else counts > 0
        labels = None if a.labels is None else a.labels[kept]
        return Moments(
            counts[kept], means[kept], scatter if pooled else scatter[kept], labels, a.form
        )

    def _aligned(self, other: "Moments") -> tuple["Moments", "Moments"]:
        if (self.width, self.form) != (other.width, other.form):
            raise ValueError(
                f"cannot combine {self.form} moments of {self.width} features "
                f"with {other.form} moments of {other.width}"
            )
        if self.labels is other.labels:
            return self, other
        if self.labels is None or other.labels is None:
            raise ValueError("cannot combine moments that have labels with moments that have none")
        labels = np.unique(join_labels(self.labels, other.labels))
        return self._over(labels), other._over(labels)

    def _over(self, labels: Array) -> "Moments":
        """The same moments with an empty group for each of ``labels`` that they lack."""
        assert self.labels is not None
        if len(labels) == len(self.labels):
            return self
        places = np.searchsorted(labels, self.labels)

        def spread(values: Array) -> Array:
            out = np.zeros((len(labels), *values.shape[1:]), values.dtype)
            out[places] = values
            return out

        scatter = self.scatter if self.form == "pooled" else spread(self.scatter)
        return Moments(spread(self.counts), spread(self.means), scatter, labels, self.form)

    def __repr__(self) -> str:
        return f"Moments(rows={self.count}, groups={len(self.counts)}, features={self.width})"
