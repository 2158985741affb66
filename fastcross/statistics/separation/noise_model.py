"""The thesis's noise model: the estimate is the reference row plus independent noise.

It is a heuristic, for the error of an estimate is uncorrelated with the estimate, not with the row.
"""

import numpy as np

from fastcross.kernels.distances import distance_matrix
from fastcross.statistics.separation.divergences import MEASURES
from fastcross.statistics.separation.gaussian import Regular
from fastcross.statistics.separation.gaussian_pairs import AllPairs
from fastcross.statistics.separation.separability import divergence_table
from fastcross.statistics.whitening import whitener
from fastcross.validation import Array

_FLOOR = 1e-10  # of the overall variance, so that a singular class is merely very far away


def noisy_distances(means: Array, covariances: Array, noise: Array) -> Array:
    """The Bhattacharyya distances of classes with ``noise`` added to their covariances.

    One covariance stands for all classes.
    """
    means, covariances = means - means.mean(axis=0), covariances + noise
    whiten = whitener(covariances.mean(axis=0) + means.T @ means / len(means))
    if not whiten.size:
        return np.zeros((len(means), len(means)))
    means = means @ whiten
    gaussians = list(map(_floored, means, whiten.T @ covariances @ whiten))
    if len(gaussians) < len(means):
        points = means @ gaussians[0].factor.T
        return distance_matrix(points, points, squared=True) / 8
    return divergence_table(AllPairs(gaussians), MEASURES["bhattacharyya"])


def _floored(mean: Array, covariance: Array) -> Regular:
    found = Regular.of(mean, covariance + _FLOOR * np.eye(len(mean)))
    if found is None:  # rounding has left an eigenvalue below 0
        values, vectors = np.linalg.eigh(covariance)
        found = Regular.of(mean, vectors * values.clip(_FLOOR * max(values[-1], 1)) @ vectors.T)
    assert found is not None
    return found
