"""Counts, means and scatter matrices, which can be added and subtracted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from fastcross.data.arrays import Array, Data, Rows
from fastcross.data.finite import Inputs, check_result
from fastcross.data.labels import encode_labels, join_labels, labels_beside
from fastcross.data.pairing import aligned, check_same_length
from fastcross.data.rows import as_rows
from fastcross.data.sources import source_of
from fastcross.data.sparse import SparseRows, as_array
from fastcross.data.weights import (
    as_weights,
    freedom_of,
)
from fastcross.kernels.moments import Form, Sums, partial_moments
from fastcross.runtime.checks import check_choice
from fastcross.runtime.products import gram
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut

# The kernel passes over the scatter for each group in each block of rows. Beyond these sizes a second
# pass over the rows is quicker: ten times, for 1,000 groups of 1,536 features.
_MANY_GROUPS, _MANY_FEATURES = 64, 128


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Record):
    """The counts, means and scatter matrices of groups of rows, in float64.

    Make them with `Moments.of`. Then ``a + b`` describes the rows of both, and ``a - b`` the rows
    of a that are not in b. Groups are matched by label, and one that loses all its rows is dropped.
    A difference carries the rounding error of a, about 1e-16 of its scatter, but no variance falls
    below 0.

    Parameters
    ----------
    counts : ndarray of shape (n_groups,)
        The number of rows of positive weight in each group.
    means : ndarray of shape (n_groups, n_features)
        The mean of each group.
    scatter : ndarray of shape (n_groups, n_features, n_features)
        Each group's sum of ``weight * outer(row - mean, row - mean)``. In the "pooled" form it is
        summed over the groups, and has the shape (1, n_features, n_features). In the "diagonal"
        form it has only the diagonals, (n_groups, n_features).
    labels : ndarray of shape (n_groups,), default=None
        The groups' labels, sorted. Without labels there is one group.
    form : {"full", "pooled", "diagonal"}, default="full"
        How much of the scatter is kept.
    weight_sums : ndarray of shape (n_groups,), default=None
        The sum of each group's weights, if there are weights.

    Attributes
    ----------
    covariances : ndarray of the shape of scatter
        The scatter over its degrees of freedom, or NaN where there are none.
    degrees_of_freedom : ndarray of shape (n_groups,) or (1,)
        For each scatter matrix, the sum of the weights less 1 for each group, or less the group's
        mean weight if that is below 1.
    squares : ndarray of shape (n_groups, n_features) or (1, n_features)
        The diagonal of each scatter matrix.
    masses : ndarray of shape (n_groups,)
        The sum of each group's weights, which without weights is its count.
    count : int
        The number of rows in all the groups.
    mass : float
        The sum of all their weights.
    width : int
        The number of features.

    See Also
    --------
    Gaussian : The distribution with a mean and a covariance.

    References
    ----------
    T. F. Chan, G. H. Golub and R. J. LeVeque, "Updating formulae and a pairwise algorithm for
    computing sample variances", report STAN-CS-79-773, Stanford University, 1979.

    Examples
    --------
    >>> from fastcross import Moments
    >>> moments = Moments.of([[1], [2]]) + Moments.of([[3], [100]]) - Moments.of([[100]])
    >>> moments.means, moments.covariances.round(6)
    (array([[2.]]), array([[[1.]]]))
    """

    counts: Array
    means: Array
    scatter: Array
    labels: Array | None = None
    form: Form = "full"
    weight_sums: Array | None = None  # the masses, if there are weights

    @classmethod
    def of(
        cls, rows: Data, labels: Data = None, *, weights: Data = None, form: Form = "full"
    ) -> "Moments":
        """Compute the moments of some rows, in one pass.

        Parameters
        ----------
        rows : array-like of shape (n_samples, n_features)
            The rows.
        labels : array-like of shape (n_samples,), default=None
            The group of each row. None makes one group.
        weights : array-like of shape (n_samples,), default=None
            How many times each row counts: 3 acts as three copies, and 0 as none.
        form : {"full", "pooled", "diagonal"}, default="full"
            Whether to keep each group's scatter matrix, only their sum, or only their diagonals.

        Returns
        -------
        Moments
            One group for each label.
        """
        check_choice(form, "form", ("full", "pooled", "diagonal"))
        rows, labels, weights = aligned(rows=rows, labels=labels, weights=weights)
        view = as_rows(rows, "rows")
        classes = None if labels is None else labels_beside([view], labels, "labels")
        frequencies = None if weights is None else as_weights(weights, "weights")
        check_same_length(rows=view, labels=classes, weights=frequencies)
        with Inputs(rows=view):
            return cls.of_views([view], classes, form, frequencies)

    @classmethod
    def of_views(
        cls, views: Sequence[Rows], labels: Rows | None, form: Form = "full",
        weights: Array | None = None,
    ) -> "Moments":  # fmt: skip
        """The moments of one checked view, or of two side by side, with weights from `as_weights`."""

        def of_blocks_in(
            form: Form, labels: Array | None, weights: Array | None, *views: Rows
        ) -> "Moments":
            classes, codes = (None, None) if labels is None else encode_labels(labels)
            groups = 1 if classes is None else len(classes)
            width = sum(view.shape[1] for view in views)
            if form == "pooled" and groups > _MANY_GROUPS and width >= _MANY_FEATURES:
                assert codes is not None and classes is not None
                apart = of_blocks_in("diagonal", labels, weights, *views)
                return replace(
                    apart, scatter=_pooled_scatter(views, classes, codes, apart, weights), form=form
                )
            by_column = form == "diagonal" and any(isinstance(v, SparseRows) for v in views)
            parts = (
                cls(counts, means, scatter, classes, form, None if weights is None else masses)
                for counts, masses, means, scatter in (
                    _sparse_sums if by_column else partial_moments
                )(views, codes, groups, form, weights)
            )
            whole = reduce(add, parts)
            return whole if weights is None else whole.without_empty_groups()

        return source_of(labels, weights, *views).summed(partial(of_blocks_in, form))

    @property
    def masses(self) -> Array:
        return self.counts if self.weight_sums is None else self.weight_sums

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    @property
    def mass(self) -> float:
        return float(self.masses.sum())

    @property
    def width(self) -> int:
        return self.means.shape[1]

    @property
    def covariances(self) -> Array:
        divisors = self.degrees_of_freedom.reshape(-1, *[1] * (self.scatter.ndim - 1))
        return self.scatter / np.where(divisors > 0, divisors, np.nan)

    @property
    def degrees_of_freedom(self) -> Array:
        each = (
            np.maximum(self.counts - 1, 0)
            if self.weight_sums is None
            else freedom_of(self.masses, self.counts)
        )
        return each.sum(keepdims=True) if self.form == "pooled" else each

    @property
    def squares(self) -> Array:
        return self.scatter if self.form == "diagonal" else self.scatter.diagonal(0, 1, 2)

    def total(self) -> "Moments":
        """Merge the groups into one.

        Returns
        -------
        Moments
            Those of all the rows, without labels.
        """
        if len(self.counts) == 1:
            return replace(self, labels=None)
        offsets = self.means - self.means[0]  # a constant feature keeps a scatter of exactly 0
        centre = self.masses @ offsets / self.masses.sum()
        between = self._products(offsets - centre, self.masses, summed=True)
        scatter = self.scatter.sum(axis=0, keepdims=True) + between
        mass = None if self.weight_sums is None else self.weight_sums.sum(keepdims=True)
        return Moments(
            np.array([self.count]), self.means[:1] + centre, scatter, None, self.form, mass
        )

    def without_empty_groups(self) -> "Moments":
        """Unless all are empty, as in a block whose weights are all 0."""
        kept = self.counts > 0
        if kept.all() or not kept.any():
            return self
        return Moments(
            self.counts[kept],
            self.means[kept],
            self.scatter if self.form == "pooled" else self.scatter[kept],
            None if self.labels is None else self.labels[kept],
            self.form,
            None if self.weight_sums is None else self.weight_sums[kept],
        )

    def pooled(self) -> "Moments":
        """Full moments in the "pooled" form."""
        return replace(self, scatter=self.scatter.sum(axis=0, keepdims=True), form="pooled")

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
        """Chan's rule: S = Sa + Sb + (ma mb / m) δδᵀ, for masses m and the gap δ between the means.

        To subtract, mb and Sb are negated.
        """
        a, b = _aligned(self, other)
        counts, masses = a.counts + sign * b.counts, a.masses + sign * b.masses
        if sign < 0:
            _check_remainder(counts, masses, a.masses)
        gap = np.where((b.counts > 0)[:, None], b.means - a.means, 0.0)
        share = b.masses / np.where(counts > 0, masses, np.inf)
        means = a.means + sign * share[:, None] * gap
        pooled = self.form == "pooled"
        scatter = self._products(gap, a.masses * share, summed=pooled)
        scatter += b.scatter
        (np.add if sign > 0 else np.subtract)(a.scatter, scatter, out=scatter)
        if sign < 0:
            if not pooled:
                scatter[counts == 1] = 0
            squares = (
                scatter if self.form == "diagonal" else np.einsum("gii->gi", scatter)
            )  # a view
            np.maximum(squares, 0, out=squares)
        weighted = a.weight_sums is not None or b.weight_sums is not None
        both = Moments(counts, means, scatter, a.labels, self.form, masses if weighted else None)
        return both.without_empty_groups() if sign < 0 or weighted else both

    def __repr__(self) -> str:
        return f"Moments(rows={self.count}, groups={len(self.counts)}, features={self.width})"


def _pooled_scatter(
    views: Sequence[Rows], classes: Array, codes: Array, moments: Moments, weights: Array | None
) -> Array:
    """About the means of these ``moments``, which lack the ``classes`` that have no weight."""
    assert moments.labels is not None
    codes, scatter = (
        np.searchsorted(moments.labels, classes)[codes],
        np.zeros((1, moments.width, moments.width)),
    )
    for part in cut(len(codes), 2048):
        kept = slice(None) if weights is None else weights[part] > 0
        rows = (
            np.hstack([np.asarray(view[part])[kept] for view in views])
            - moments.means[codes[part][kept]]
        )
        rows = np.ascontiguousarray(
            rows if weights is None else rows * np.sqrt(weights[part][kept, None])
        )
        scatter += gram(rows)
    return scatter


def _sparse_sums(
    views: Sequence[Rows], codes: Array | None, groups: int, form: Form, weights: Array | None
) -> Iterator[Sums]:
    """`partial_moments` in the diagonal form, from the stored cells alone."""
    weights = np.ones(views[0].shape[0]) if weights is None else weights
    codes = np.zeros(len(weights), int) if codes is None else codes
    slabs = max(len(view.slabs()) for view in views if isinstance(view, SparseRows))
    for part in cut(len(weights), -(-len(weights) // slabs)):
        rows, each = np.hstack([as_array(v[part], np.float64) for v in views]), weights[part]
        counts, masses = np.zeros(groups, np.int64), np.zeros(groups)
        means, squares = np.zeros((2, groups, rows.shape[1]))
        for group in np.unique(codes[part][each > 0]):
            own = np.flatnonzero((codes[part] == group) & (each > 0))
            counts[group], masses[group] = len(own), each[own].sum()
            with np.errstate(all="ignore"):
                offsets = rows[own] - (first := rows[own[0]])
                shift = each[own] @ offsets / masses[group]
                means[group], squares[group] = first + shift, each[own] @ (offsets - shift) ** 2
        yield counts, masses, means, check_result(squares)


def _check_remainder(counts: Array, masses: Array, before: Array) -> None:
    if (counts < 0).any():
        raise ValueError("cannot subtract moments of more rows than a group has")
    if not counts.any():
        raise ValueError("subtracting these moments leaves no rows")
    # Sums of the same weights in another order differ by far less than 1e-9 of their size.
    if np.where(counts > 0, masses <= 0, abs(masses) > 1e-9 * before).any():
        raise ValueError(
            "subtracting these moments leaves rows without weight, or weight without rows: "
            "give each row the weight that it was added with"
        )


def _aligned(a: Moments, b: Moments) -> tuple[Moments, Moments]:
    """Both over the same groups."""
    if (a.width, a.form) != (b.width, b.form):
        raise ValueError(
            f"cannot combine {a.form} moments of {a.width} features "
            f"with {b.form} moments of {b.width}"
        )
    if a.labels is b.labels:
        return a, b
    if a.labels is None or b.labels is None:
        raise ValueError("cannot combine moments that have labels with moments that have none")
    labels = np.unique(join_labels(a.labels, b.labels))
    return _over(a, labels), _over(b, labels)


def _over(moments: Moments, labels: Array) -> Moments:
    """The same moments with an empty group for each of ``labels`` that they lack."""
    assert moments.labels is not None
    if len(labels) == len(moments.labels):
        return moments
    indices = np.searchsorted(labels, moments.labels)

    def spread(values: Array) -> Array:
        out = np.zeros((len(labels), *values.shape[1:]), values.dtype)
        out[indices] = values
        return out

    scatter = moments.scatter if moments.form == "pooled" else spread(moments.scatter)
    sums = None if moments.weight_sums is None else spread(moments.weight_sums)
    return Moments(
        spread(moments.counts), spread(moments.means), scatter, labels, moments.form, sums
    )
