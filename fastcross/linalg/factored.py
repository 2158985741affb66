"""The scatter of classes that have far fewer rows than features, as S_c = R_cᵀR_c.

R_c is the triangular factor of the class's centred rows. It has a row less than the class, and tells no
more of those rows than S_c does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from fastcross.data.arrays import Array, Rows
from fastcross.data.groups import members
from fastcross.data.labels import distinct_labels
from fastcross.data.sources import source_of
from fastcross.kernels.moments import Form
from fastcross.linalg.moments import Moments
from fastcross.runtime.memory import check_memory
from fastcross.runtime.products import gram, product
from fastcross.runtime.records import Record

# Whole matrices are quicker while they have fewer numbers than this, 16 MB, or fewer features.
LEAST_ITEMS, LEAST_WIDTH = 2**21, 64
_MOST_GATHERED = 2**27  # numbers of a Dask array, 1 GB
_LEAST_SIZE = 1e-8  # of a singular value beside the largest; its square is then rounding
_COPIES = 6  # of whole scatter matrices, while a model is solved from them


def is_thin(rows: int, classes: int, width: int) -> bool:
    """Whether factors serve better. A triangle of each whole matrix is what they must be less than."""
    return width >= LEAST_WIDTH and classes * width**2 > LEAST_ITEMS and 2 * rows < classes * width


def check_room(classes: int, width: int) -> None:
    check_memory(
        _COPIES * classes * width**2,
        f"{classes:,} covariances of {width:,} features",
        "use LinearClassifier, or fewer features",
    )


@dataclass(frozen=True, eq=False)
class Factored(NDArrayOperatorsMixin, Record):
    """Stands for an array of (classes, features, features), which it becomes in any other operation."""

    roots: Array  # each R_c, one below another
    starts: Array  # of each, and the end of the last
    ndim = 3

    @classmethod
    def stacked(cls, roots: Sequence[Array]) -> "Factored":
        return cls(np.concatenate(roots), np.cumsum([0, *map(len, roots)]))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.roots.shape[1], self.roots.shape[1]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def parts(self) -> list[Array]:
        return [self.roots[start:stop] for start, stop in pairwise(self.starts)]

    def by_size(self) -> Iterator[tuple[Array, Array]]:
        """Classes whose factors are of one size, and the indices of those in ``roots``."""
        sizes = np.diff(self.starts)
        for size in np.unique(sizes[sizes > 0]):
            classes = np.flatnonzero(sizes == size)
            for some in np.array_split(classes, -(-len(classes) * size // 2048)):
                yield some, self.starts[some, None] + np.arange(size)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        check_room(*self.shape[:2])
        whole = np.empty(self.shape)
        for root, matrix in zip(self.parts(), whole, strict=True):
            np.matmul(root.T, root, out=matrix)
        return whole

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        whole = (np.asarray(item) if isinstance(item, Factored) else item for item in inputs)
        return getattr(ufunc, method)(*whole, **options)

    def __iter__(self) -> Iterator[Array]:
        return (root.T @ root for root in self.parts())

    def __getitem__(self, where: Any) -> Array:
        return np.asarray(self)[where]

    @cached_property
    def _pooled(self) -> Array:
        return gram(self.roots)

    def sum(self, axis: int, keepdims: bool = False) -> Array:
        assert axis % 3 == 0
        return self._pooled[None].sum(axis=0, keepdims=keepdims)

    def diagonal(self, *axes: int) -> Array:
        assert axes == (0, 1, 2)
        return np.array([np.einsum("ij,ij->j", root, root) for root in self.parts()])


def scatter_along(scatter: Array, matrix: Array) -> Array:
    """Of ``rows @ matrix``. Factors are projected first, and stay factors if they are still thin."""
    if not isinstance(scatter, Factored):
        return matrix.T @ scatter @ matrix
    mapped, classes = replace(scatter, roots=product(scatter.roots, matrix)), len(scatter)
    thin = is_thin(len(mapped.roots) + classes, classes, matrix.shape[1])
    return cast(Array, mapped) if thin else np.asarray(mapped)


def scaled_scatter(scatter: Array, scales: Array, columns: Array | None = None) -> Array:
    """Of ``rows[:, columns] * scales``, for a mask of ``columns``."""
    kept = slice(None) if columns is None or columns.all() else columns
    if isinstance(scatter, Factored):
        return cast(Array, replace(scatter, roots=scatter.roots[:, kept] * scales))
    return scatter[:, kept][..., kept] * np.outer(scales, scales)


def moments_of(
    views: Sequence[Rows], labels: Rows | None, form: Form, weights: Array | None = None
) -> Moments:
    """`Moments.of_views`, with the scatter of thin classes `Factored`."""
    count, width = views[0].shape
    may_be_thin = form == "full" and len(views) == 1 and is_thin(count, count, width)
    if (
        labels is None
        or not may_be_thin
        or (source_of(views[0]).remote and count * width > _MOST_GATHERED)
        or not is_thin(count, len(distinct_labels(labels)), width)
    ):
        return Moments.of_views(list(views), labels, form, weights)
    rows, labels = np.asarray(views[0]), np.asarray(labels)
    weights = None if weights is None else np.asarray(weights)
    moments = Moments.of_views([rows], labels, "diagonal", weights)
    assert moments.labels is not None
    used = np.arange(count) if weights is None else np.flatnonzero(weights)
    roots = []
    for own in members(np.searchsorted(moments.labels, labels[used])):
        # A first column of ones takes out the mean.
        table = np.ones((len(own), width + 1))
        np.subtract(rows[used[own]], rows[used[own[0]]], out=table[:, 1:], dtype=np.float64)
        table *= 1.0 if weights is None else np.sqrt(weights[used[own], None])
        roots.append(_triangle(table)[1:, 1:])
    return replace(moments, scatter=cast(Array, Factored.stacked(roots)), form="full")


def added(a: Moments, b: Moments) -> Moments:
    """``a + b``, `Factored` whenever `moments_of` all their rows would be."""
    count = a.count + b.count
    if a.form == b.form == "full" and a.labels is not None and is_thin(count, count, a.width):
        first, second = (replace(m, scatter=m.squares, form="diagonal") for m in (a, b))
        if is_thin(count, len((both := first + second).counts), a.width):
            return replace(both, scatter=cast(Array, _joined(a, b, both)), form="full")
    return replace(a, scatter=np.asarray(a.scatter)) + replace(b, scatter=np.asarray(b.scatter))


def _joined(a: Moments, b: Moments, both: Moments) -> Factored:
    """By Chan's rule, a class's two factors and the gap between its means make a factor of the sum."""
    assert a.labels is not None and b.labels is not None and both.labels is not None
    in_a, in_b = np.searchsorted(both.labels, a.labels), np.searchsorted(both.labels, b.labels)
    first, second = dict(zip(in_a, _roots(a), strict=True)), dict(zip(in_b, _roots(b), strict=True))
    roots = first | second
    for code, i, j in zip(*np.intersect1d(in_a, in_b, return_indices=True), strict=True):
        gap = (a.means[i] - b.means[j]) * np.sqrt(a.masses[i] * b.masses[j] / both.masses[code])
        roots[code] = _triangle(np.vstack([first[code], second[code], gap]))
    return Factored.stacked([roots[code] for code in sorted(roots)])


def _triangle(rows: Array) -> Array:
    """The upper triangular R with RᵀR = rowsᵀrows."""
    return cast(Array, np.linalg.qr(rows, mode="r"))


def subtracted(
    whole: Moments, lost: Moments, rows: Array, labels: Array | None, weights: Array | None
) -> Moments:
    """`Factored` moments less some of their ``rows``, whose diagonal moments are ``lost``.

    A class loses GᵀG, where G holds those rows about its mean and one more for that mean's move.
    """
    left = replace(whole, scatter=whole.squares, form="diagonal") - lost
    assert whole.labels is not None and left.labels is not None and labels is not None
    roots, codes = _roots(whole), np.searchsorted(whole.labels, labels)
    weights = np.ones(len(rows)) if weights is None else weights
    units = np.sqrt(whole.squares.sum(axis=0))
    units[units == 0] = 1
    kept = np.searchsorted(whole.labels, left.labels)
    for code, count, mass in zip(kept, left.counts, left.masses, strict=True):
        if (own := codes == code).any():
            gone = rows[own] - whole.means[code]
            gone = np.vstack([gone * np.sqrt(weights[own, None]), weights[own] @ gone / mass**0.5])
            roots[code] = _downdated(roots[code] / units, gone / units)[: count - 1] * units
    scatter = Factored.stacked([roots[code] for code in kept])
    return replace(left, scatter=cast(Array, scatter), form="full")


def _downdated(root: Array, gone: Array) -> Array:
    """A factor of RᵀR - GᵀG = Rᵀ(I - BᵀB)R, for G = BR. Rows that the rank has lost come last."""
    _, sizes, axes = np.linalg.svd(root, full_matrices=False)
    rank = np.count_nonzero(sizes > _LEAST_SIZE * sizes[:1])
    shares = gone @ axes[:rank].T / sizes[:rank]
    values, turns = np.linalg.eigh(shares.T @ shares)
    return (turns * np.sqrt(np.maximum(1 - values, 0))).T * sizes[:rank] @ axes[:rank]


def _roots(moments: Moments) -> list[Array]:
    if isinstance(moments.scatter, Factored):
        return moments.scatter.parts()
    roots = []
    for scatter, count in zip(moments.scatter, moments.counts, strict=True):
        units = np.sqrt(scatter.diagonal())
        values, vectors = np.linalg.eigh(scatter / np.outer(*[np.where(units > 0, units, 1)] * 2))
        roots.append((vectors * np.sqrt(np.maximum(values, 0))).T[::-1][: count - 1] * units)
    return roots
