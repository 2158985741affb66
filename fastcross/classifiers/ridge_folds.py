"""Leave-one-out of the quadratic classifier at many ridges, which share each class's eigenvectors."""

from collections.abc import Sequence

import numpy as np

from fastcross.classifiers.class_folds import Counts
from fastcross.classifiers.class_models import GaussianModel
from fastcross.classifiers.fold_scores import FoldScores, Scorer
from fastcross.data.batch import Batch
from fastcross.kernels.projection import Projection
from fastcross.linalg.tolerances import LEAST_KEPT, NoDowndateError

_LEAST_EIGENVALUE = 1e-7  # of the largest; eigenvalues are right only to its rounding


def ridge_scorer(fitted: GaussianModel, batch: Batch, ridges: Sequence[float]) -> Scorer:
    """A scorer with one variant for each ridge.

    In a class's eigenbasis a ridge only reweights the squared coordinates, so all share one
    rotation.
    """
    model, counts = fitted.statistics, Counts(fitted.statistics)
    if (
        model.span
        or model.pooling is not None
        or model.scales is not None
        or model.degrees_of_freedom < np.inf
    ):
        raise NoDowndateError
    values, vectors = np.linalg.eigh(model.moments.scatter)
    values = values[:, None] + np.array(ridges)[:, None]  # (classes, ridges, features)
    if (values[..., 0] < _LEAST_EIGENVALUE * values[..., -1]).any():
        raise NoDowndateError
    rotations = [Projection(*part) for part in zip(model.moments.means, vectors, strict=True)]
    precisions, log_determinants = 1 / values, np.log(values).sum(axis=2).T[..., None]

    def score(rows: slice) -> FoldScores:
        block, loss = batch.measured[rows], counts.loss(batch, rows)
        codes = loss.codes
        distances = np.empty((len(ridges), len(rotations), len(codes)))
        for code, (rotate, precision) in enumerate(zip(rotations, precisions, strict=True)):
            rotated = rotate(block)
            distances[:, code] = precision @ np.square(rotated, out=rotated).T
        # In its own class the row is further from the mean, and Sherman–Morrison applies.
        own = slice(None), codes, np.arange(len(codes))
        kept = 1 - loss.weight * distances[own]
        distances[own] *= (1 + loss.step) ** 2 / kept
        divisors = 1 / counts.fold_weights(loss).own
        distances *= divisors.T
        distances += log_determinants
        distances[own] += np.log(kept)
        distances -= (model.features * np.log(divisors) + 2 * counts.log_priors(loss)).T
        distances *= -0.5
        return FoldScores.of(distances.mT, (kept > LEAST_KEPT).all(axis=0) & loss.survives)

    return Scorer(score, model.features + len(ridges) * len(rotations))
