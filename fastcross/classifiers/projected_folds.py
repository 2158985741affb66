"""Gaussian classes that each lose a row, seen through a projection of each fold's own.

The scores of the first j components come with those of all, so a curve costs no more than its end.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fastcross.classifiers.class_folds import Counts, Scored
from fastcross.classifiers.class_models import Scatters
from fastcross.classifiers.covariances import log_density
from fastcross.data.arrays import Array
from fastcross.kernels.cholesky import factor_and_solve
from fastcross.linalg.downdates import along
from fastcross.linalg.tolerances import FOLD_ERROR, LEAST_KEPT


class ProjectedFolds:
    """``classes`` are in base coordinates. A ridge that is a matrix is too; any other is added after
    the projection.
    """

    def __init__(self, counts: Counts, classes: Scatters) -> None:
        self.counts, (self.means, self.scatter, self.ridge) = counts, classes

    def scores(
        self, weights: Array, points: Array, sources: Array, codes: Array, sizes: Sequence[int],
        noise: Array | None = None,
    ) -> Scored:  # fmt: skip
        """Scores, (sizes, folds, classes), on the first few components, for each of ``sizes``.

        ``weights`` is (folds, base, components). ``points`` are in components, for all sizes or for
        each; ``sources`` are the left-out rows in the base. ``noise`` adds to each component's variance.
        """
        counts, each = self.counts, np.arange(len(codes))
        last = np.minimum(sizes, weights.shape[2]) - 1
        deviations = along(sources - self.means[codes], weights)
        means = self.means @ weights
        means[each, codes] -= deviations * counts.step[codes, None]
        deviations *= np.sqrt(counts.weight[codes, None])
        if counts.spherical:
            scores, stable = self._spherical(weights, points, means, deviations, last)
        else:
            covariances, stable = self._covariances(weights, deviations, codes, noise)
            scores, regular = _densities(
                points, means, covariances, last, counts.model.degrees_of_freedom
            )
            scores, stable = scores + counts.log_priors(codes), stable & regular
        return scores, stable & counts.survives(codes)

    def _spherical(
        self, weights: Array, points: Array, means: Array, deviations: Array, last: Array
    ) -> Scored:
        """The variance is the trace of the pooled scatter, shared among the components."""
        squares = np.einsum("fbk,fbk->kf", weights, self.scatter[0] @ weights)
        whole = squares.cumsum(axis=0)[last]
        left = whole - (deviations.T**2).cumsum(axis=0)[last]
        variances = left / (self.counts.lessened * (last[:, None] + 1))
        distances = _sums(last, points, lambda p: np.square(p[:, None] - means).transpose(2, 0, 1))
        return distances * (-0.5 / variances)[..., None], (left > LEAST_KEPT * whole).all(axis=0)

    def _covariances(
        self, weights: Array, deviations: Array, codes: Array, noise: Array | None
    ) -> Scored:
        """(folds, classes or 1, components, components), and the folds that are stable."""
        folds, _, width = weights.shape
        scatter = np.empty((folds, len(self.scatter), width, width))
        for place, matrix in enumerate(self.scatter):
            np.matmul(weights.mT, matrix @ weights, out=scatter[:, place])
        own, ridge = (np.arange(folds), 0 if self.counts.pooled else codes), self.ridge
        if np.ndim(ridge) == 2:
            ridge = (weights.mT @ (ridge @ weights))[:, None]
        elif isinstance(ridge, np.ndarray):
            ridge = ridge[:width]
        scatter[own] -= deviations[:, :, None] * deviations[:, None]
        fold = self.counts.fold_weights(codes)
        covariances = fold.covariances(scatter, ridge)
        lost = deviations * np.sqrt((fold.own + fold.pooled)[own])[:, None]
        diagonal = np.einsum("...ii->...i", covariances)  # a view
        stable = (LEAST_KEPT * lost**2 < diagonal[own]).all(axis=1)
        if noise is not None:
            if not np.all(self.counts.model.ridge):
                # The noise would hide a class that turns singular, which a literal refit refuses.
                solved = factor_and_solve(
                    covariances[own] + lost[:, :, None] * lost[:, None], lost
                )[1]
                stable &= (solved**2).sum(axis=0) < 1 - LEAST_KEPT
            diagonal += noise[:, None]
        return covariances, stable


def _densities(
    points: Array, means: Array, covariances: Array, last: Array, freedom: float
) -> Scored:
    """Log densities, and the folds in which no covariance is near singular."""
    stack = np.broadcast_to(covariances, (*means.shape, means.shape[2]))
    variances = np.moveaxis(covariances.diagonal(0, 2, 3), 2, 0)
    regular = np.ones(len(means), bool)

    def terms(point: Array) -> Array:
        pivots, solved = factor_and_solve(stack, point[:, None] - means)
        regular[:] = (pivots > FOLD_ERROR * variances).all(axis=(0, 2))
        return np.stack([solved**2, np.log(pivots)], axis=1)

    sums = _sums(last, points, terms)
    return log_density(sums[:, 0], sums[:, 1], last[:, None, None] + 1, freedom), regular


def _sums(last: Array, points: Array, terms: Callable[[Array], Array]) -> Array:
    """Sum ``terms(point)``, (components, ..., folds, classes), up to each last component."""
    if points.ndim == 3:
        pairs = zip(points, last, strict=True)
        return np.array([terms(point)[: end + 1].sum(axis=0) for point, end in pairs])
    if len(last) == 1:
        return terms(points)[: last[0] + 1].sum(axis=0)[None]
    return terms(points).cumsum(axis=0)[last]
