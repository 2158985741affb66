"""Gaussian classes that each lose a row, seen through a projection of each fold's own.

The scores of the first j components come with those of all, so a curve costs no more than its end.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import lapack

from fastcross.classifiers.class_folds import Counts, Loss
from fastcross.classifiers.class_models import Scatters
from fastcross.classifiers.covariances import log_density
from fastcross.data.arrays import Array
from fastcross.kernels.cholesky import factor_and_solve, inverse_factors
from fastcross.linalg.downdates import along
from fastcross.linalg.interpolation import Scored
from fastcross.linalg.tolerances import FOLD_ERROR, LEAST_KEPT, ROUNDING
from fastcross.linalg.whitening import unit_scales
from fastcross.runtime.threads import cut

_ROOT_ROWS = 48  # at a time. At 256 features, 32 to 64 are as quick, and 128 a third slower


class Root:
    """A scatter as RᵀR. R is triangular and has only as many rows as the rank, so that multiplying by
    it is at most about half the work.
    """

    def __init__(self, scatter: Array) -> None:
        scales = unit_scales(scatter.diagonal())
        factor, pivots, rank, _ = lapack.dpstrf(scatter * scales * scales[:, None], tol=ROUNDING)
        factor = np.triu(factor[: max(rank, 1)])[:, np.argsort(pivots)]
        self.root = np.linalg.qr(factor, mode="r") * np.sqrt(scatter.diagonal().clip(0))

    def times(self, weights: Array) -> Array:
        images = np.empty((len(weights), len(self.root), weights.shape[2]))
        for part in cut(len(self.root), _ROOT_ROWS):
            np.matmul(self.root[part, part.start :], weights[:, part.start :], out=images[:, part])
        return images

    def projected(self, weights: Array, out: Array | None = None) -> Array:
        """The scatter under each fold's weights."""
        images = self.times(weights)
        return np.matmul(images.mT, images, out=out)


class ProjectedFolds:
    """Scores against classes that each fold projects with its own weights.

    ``classes`` are in the base coordinates, which all folds share. A ridge that is a matrix is
    projected with them, and any other is added afterwards. If ``directions`` exceeds the
    components, the log determinants count that many, with only the ridge in the further ones.
    """

    def __init__(self, counts: Counts, classes: Scatters, directions: int | None = None) -> None:
        self.counts, self.directions = counts, directions
        self.means, scatter, self.ridge = classes
        if np.ndim(self.ridge) == 2 and counts.model.shrinkage.is_linear:  # one projection serves
            scatter, self.ridge = scatter + self.ridge, 0.0
        self.roots = [Root(matrix) for matrix in np.asarray(scatter)]
        self.ridge_root = Root(np.asarray(self.ridge)) if np.ndim(self.ridge) == 2 else None

    def scores(
        self, weights: Array, points: Array, sources: Array, loss: Loss, sizes: Sequence[int],
        noise: Array | None = None, ridge: Array | None = None,
    ) -> Scored:  # fmt: skip
        """Scores, (sizes, folds, classes), on the first few components, for each of ``sizes``.

        ``weights`` is (folds, base, components). ``points`` are in components, for all sizes or for
        each; ``sources`` are the left-out rows in the base. Each fold may have a matrix of ``noise``,
        and one as its ``ridge``, which is all the scatter of spherical classes.
        """
        counts, last = self.counts, np.minimum(sizes, weights.shape[2]) - 1
        deviations = along(sources - self.means[loss.codes], weights)
        means = self.means @ weights
        means[np.arange(len(means)), loss.codes] -= deviations * loss.step[:, None]
        if counts.spherical and noise is None:
            traces, stable = self.traces(weights, sources, loss, last)
            features = last[:, None] + 1 if self.directions is None else self.directions
            distances = _sums(
                last, points, lambda p: np.square(p[:, None] - means).transpose(2, 0, 1)
            )
            return distances * (-counts.lessened(loss) * features / 2 / traces)[..., None], stable
        deviations *= np.sqrt(loss.weight)[:, None]
        covariances, stable = self._covariances(weights, deviations, loss, noise, ridge)
        distances, logs, regular = _distances(points, means, covariances, last)
        width = last[:, None, None] + 1
        if self.directions:
            logs = logs + (self.directions - width) * np.log(counts.fold_weights(loss).ridge)
        freedom = counts.model.degrees_of_freedom
        scores = log_density(distances, logs, self.directions or width, freedom)
        return scores + counts.log_priors(loss), stable & regular & loss.survives

    def traces(self, weights: Array, sources: Array, loss: Loss, last: Array) -> Scored:
        """The trace of each fold's pooled scatter up to each ``last`` component, (sizes, folds)."""
        images = self.roots[0].times(weights)
        whole = np.einsum("fbk,fbk->kf", images, images).cumsum(axis=0)[last]
        deviations = along(sources - self.means[loss.codes], weights)
        left = whole - loss.weight * (deviations.T**2).cumsum(axis=0)[last]
        return left, (left > LEAST_KEPT * whole).all(axis=0) & loss.survives

    def _covariances(
        self,
        weights: Array,
        deviations: Array,
        loss: Loss,
        noise: Array | None,
        given: Array | None,
    ) -> Scored:
        """The covariances, (folds, classes or 1, components, components), and the stable folds."""
        (folds, _, width), fold = weights.shape, self.counts.fold_weights(loss)
        if self.counts.spherical:
            assert given is not None
            return (given * fold.ridge[..., None] + noise)[:, None], loss.survives
        scatter = np.empty((folds, len(self.roots), width, width))
        for place, root in enumerate(self.roots):
            root.projected(weights, scatter[:, place])
        own, ridge = (np.arange(folds), 0 if self.counts.pooled else loss.codes), self.ridge
        if given is not None:
            ridge = given[:, None]
        elif self.ridge_root:
            ridge = self.ridge_root.projected(weights)[:, None]
        elif isinstance(ridge, np.ndarray):
            ridge = ridge[:width]
        scatter[own] -= deviations[:, :, None] * deviations[:, None]
        covariances = fold.covariances(scatter, ridge)
        lost = deviations * np.sqrt((fold.own + fold.pooled)[own])[:, None]
        stable = (LEAST_KEPT * lost**2 < covariances.diagonal(0, 2, 3)[own]).all(axis=1)
        if noise is not None:
            if not np.all(self.counts.model.ridge):
                # The noise would hide a class that turns singular, which a literal refit refuses.
                whole = covariances[own] + lost[:, :, None] * lost[:, None]
                stable &= (factor_and_solve(whole, lost)[1] ** 2).sum(axis=0) < 1 - LEAST_KEPT
            covariances += noise[:, None]
        return covariances, stable


def _distances(
    points: Array, means: Array, covariances: Array, last: Array
) -> tuple[Array, Array, Array]:
    """Squared distances, log determinants, and the folds in which no covariance is near singular."""
    variances = np.moveaxis(covariances.diagonal(0, 2, 3), 2, 0)
    regular = np.ones(len(means), bool)
    factors = inverse_factors(covariances[:, 0])[0] if covariances.shape[1] == 1 else None

    def terms(point: Array) -> Array:
        if factors is None:
            pivots, solved = factor_and_solve(covariances, point[:, None] - means)
        else:
            solved = np.moveaxis((point[:, None] - means) @ factors.mT, 2, 0)
            pivots = factors.diagonal(0, 1, 2).T[..., None] ** -2
        regular[:] = (pivots > FOLD_ERROR * variances).all(axis=(0, 2))
        return np.stack(np.broadcast_arrays(solved**2, np.log(pivots)), axis=1)

    sums = _sums(last, points, terms)
    return sums[:, 0], sums[:, 1], regular


def _sums(last: Array, points: Array, terms: Callable[[Array], Array]) -> Array:
    """Sum ``terms(point)``, (components, ..., folds, classes), up to each last component."""
    if points.ndim == 3:
        pairs = zip(points, last, strict=True)
        return np.array([terms(point)[: end + 1].sum(axis=0) for point, end in pairs])
    if len(last) == 1:
        return terms(points)[: last[0] + 1].sum(axis=0)[None]
    return terms(points).cumsum(axis=0)[last]
