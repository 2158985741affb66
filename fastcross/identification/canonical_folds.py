"""PCA, CCA and a score in many folds at once, each of which leaves one row out of a base set.

Leaving out the centred row z takes c·zzᵀ from each scatter, with c = n / (n - 1), and moves the
mean by -z / (n - 1). On the base's principal axes that is a diagonal matrix less one outer product,
whose eigenvectors need no new decomposition. A fold that rounding could spoil is marked as
doubtful, for the caller to refit.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcross.data.arrays import Array
from fastcross.identification.scores import LEAST_NOISE, variate_weights
from fastcross.kernels.secular import largest_of_downdate
from fastcross.linalg.downdates import downdated_whiteners
from fastcross.linalg.ridge import Ridge, with_ridge
from fastcross.linalg.span import Span
from fastcross.linalg.views import kept_components, wanted_variance
from fastcross.linalg.whitening import spectrum, whitener

_CANCELLED = 1e-6  # a share of a sum that is too small to be left by a subtraction
_SURELY_THERE, _SURELY_NOISE = 1e-8, 1e-14  # eigenvalues, as shares of the base's largest


class Whiteners(NamedTuple):
    """For each fold, a matrix that takes its ridged scatter to 1."""

    matrices: Array  # (folds, coordinates, components)
    kept: Array  # how many of the components the fold has
    doubtful: Array


def _about_base(rows: Array, base: Array) -> Array:
    centred = rows - rows[base[0]]  # a constant feature becomes exactly 0
    centred -= centred[base].mean(axis=0)
    return centred


class _WholeView:
    """A tall view without PCA. Its coordinates are whitened for the base."""

    def __init__(self, rows: Array, base: Array, ridge: Ridge) -> None:
        centred = _about_base(rows, base)
        varying = np.count_nonzero(centred.any(axis=0))
        self.points = centred @ whitener(with_ridge(centred[base].T @ centred[base], ridge))
        self.count = self.points.shape[1]
        self.singular = self.count < varying

    def whiteners(self, lost: Array) -> Whiteners:
        matrices, kept = downdated_whiteners(lost)
        doubtful = (kept < _CANCELLED) | self.singular
        return Whiteners(matrices, np.full(len(lost), self.count), doubtful)


class _PrincipalView:
    """A view that is wide, or cut by PCA. Its coordinates are on the base's principal axes."""

    def __init__(self, rows: Array, base: Array, ridge: float, pca: Any) -> None:
        centred = _about_base(rows, base)
        if len(base) <= rows.shape[1]:
            span = Span(centred[base])
            self.values, axes = span.squares, span.weights(np.eye(len(span.squares)))
        else:
            self.values, axes = spectrum(centred[base].T @ centred[base])
        self.points, self.ridge = centred @ axes, ridge
        self.count = self.most = min(len(self.values), len(base) - 2)
        self.share = None if pca is None else wanted_variance(pca, 1.0)
        if pca is not None and self.count:
            wanted = kept_components(pca, self.values, self.values.sum(), 2**62, "")
            spare = 2 if self.share else 0  # a fold may need more components for the same share
            self.count = min(wanted + spare, self.most)

    def whiteners(self, lost: Array) -> Whiteners:
        values, vectors, stable = largest_of_downdate(self.values, lost, self.count)
        largest = self.values[0]
        there = values > _SURELY_THERE * largest
        kept, unclear = there.sum(axis=1), ~there & (values > _SURELY_NOISE * largest)
        doubtful = ~stable | unclear.any(axis=1) | ~(values[:, 0] > 0.01 * largest)
        if self.share:
            traces = self.values.sum() - np.vecdot(lost, lost)
            short = (values.cumsum(axis=1) < self.share * traces[:, None]).sum(axis=1)
            doubtful |= (short == self.count) & (self.count < self.most)
            kept = np.minimum(short + 1, kept)
        vectors *= 1 / np.sqrt(np.where(there, values, largest) + self.ridge)[:, None]
        return Whiteners(vectors, kept, doubtful)


class CanonicalFolds:
    """The folds of ``CCA(components, ridges, pca)`` that leave one more row out of ``base``."""

    def __init__(
        self, views: tuple[Array, Array], base: Array, ridges: tuple[Any, Any], pca: tuple[Any, Any],
        components: int | None, score: str,
    ) -> None:  # fmt: skip
        self.views: list[_WholeView | _PrincipalView] = [
            _WholeView(rows, base, ridge)
            if wanted is None and len(base) - 1 > rows.shape[1]
            else _PrincipalView(rows, base, ridge, wanted)
            for rows, ridge, wanted in zip(views, ridges, pca, strict=True)
        ]
        y, x = (view.points for view in self.views)
        self.cross, self.count = y[base].T @ x[base], len(base)
        self.components, self.score = components, score
        self.items = max(view.points.shape[1] * view.count for view in self.views) + 1  # per fold

    @staticmethod
    def suit(
        views: tuple[Array, Array], count: int, ridges: tuple[Any, Any], pca: tuple[Any, Any]
    ) -> bool:
        """A ridge that differs by feature is not diagonal on principal axes."""
        return all(
            not np.ndim(ridge) or (wanted is None and count > rows.shape[1])
            for rows, ridge, wanted in zip(views, ridges, pca, strict=True)
        )

    def distances(self, left_out: Array, probes: Array, gallery: Array) -> tuple[Array, Array]:
        """Squared distances, (folds, probes, entries), and which folds are doubtful.

        ``probes`` and ``gallery`` hold row numbers, a row of them for each fold. The distances
        from one probe are right up to a common term.
        """
        out = np.zeros((*probes.shape, gallery.shape[1]))
        if not self.cross.size or self.count < 4:
            return out, np.ones(len(out), bool)
        root_c, step = np.sqrt(self.count / (self.count - 1)), 1 / (self.count - 1)
        y, x = (view.points for view in self.views)
        y_out, x_out = y[left_out, None], x[left_out, None]
        measured = self.views[0].whiteners(root_c * y_out[:, 0])
        reference = self.views[1].whiteners(root_c * x_out[:, 0])
        doubtful = measured.doubtful | reference.doubtful
        sizes = np.column_stack([measured.kept, reference.kept])
        for size in set(map(tuple, sizes[~doubtful].tolist())):  # folds of one shape go together
            folds: Any = ~doubtful & (sizes == size).all(axis=1)
            folds = slice(None) if folds.all() else folds
            wy, wx = measured.matrices[folds, :, : size[0]], reference.matrices[folds, :, : size[1]]
            lost = (root_c * y_out[folds] @ wy).mT * (root_c * x_out[folds] @ wx)
            out[folds], unsure = self._score(
                wy.mT @ (self.cross @ wx) - lost,
                (y[probes[folds]] + step * y_out[folds]) @ wy,
                (x[gallery[folds]] + step * x_out[folds]) @ wx,
            )
            doubtful[folds] |= unsure
        return out, doubtful

    def _score(self, cross: Array, y: Array, x: Array) -> tuple[Array, Array]:
        """From whitened rows and their cross scatter, whose singular values are the correlations."""
        n, measured, reference = cross.shape
        if self.components is None or self.components >= min(measured, reference):
            if self.score == "estimate" and reference <= measured:
                return _squared_distances(y @ cross, x), np.zeros(n, bool)
            if self.score == "likelihood":
                noise = np.eye(measured) - cross @ cross.mT
                if _above(noise, 100 * LEAST_NOISE):
                    errors = (y[:, :, None] - (x @ cross.mT)[:, None]).reshape(n, -1, measured).mT
                    squares = (errors * np.linalg.solve(noise, errors)).sum(axis=1)
                    return squares.reshape(n, y.shape[1], -1), np.zeros(n, bool)
        if measured < reference:
            right, rho, left = _singular_vectors(cross.mT, self.components)
        else:
            left, rho, right = _singular_vectors(cross, self.components)
        weights = variate_weights(rho[:, None], self.score)
        v, u = y @ left * weights[0], x @ right * weights[1]
        doubtful = rho.min(axis=1) < _CANCELLED
        if self.score == "cosine":
            for points in (v, u):
                lengths = np.linalg.norm(points, axis=2, keepdims=True)
                doubtful |= lengths.min(axis=(1, 2)) < 1e-12
                points /= np.maximum(lengths, 1e-12)
        return _squared_distances(v, u), doubtful


def _squared_distances(probes: Array, entries: Array) -> Array:
    differences = probes[:, :, None] - entries[:, None]
    return np.einsum("fpek,fpek->fpe", differences, differences)


def _above(matrices: Array, floor: float) -> bool:
    """Whether every eigenvalue of every matrix is above the floor."""
    try:
        np.linalg.cholesky(with_ridge(matrices, -floor))
    except np.linalg.LinAlgError:
        return False
    return True


def _singular_vectors(matrices: Array, count: int | None) -> tuple[Array, Array, Array]:
    """The leading singular triples of tall matrices, by `eigh`, which takes half the time of `svd`."""
    right = np.linalg.eigh(matrices.mT @ matrices)[1][:, :, -(count or matrices.shape[2]) :]
    left = matrices @ right
    values = np.sqrt(np.einsum("fij,fij->fj", left, left))
    left /= np.maximum(values, _CANCELLED)[:, None]
    return left, np.minimum(values, 1), right
