"""The thesis's noise model: the estimate is the reference row plus independent noise.

It is a heuristic, for the error of an estimate is uncorrelated with the estimate, not with the row.
"""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.cholesky import inverse_factors
from fastcross.kernels.distances import distance_matrix
from fastcross.linalg.tolerances import is_regular
from fastcross.linalg.whitening import whitener
from fastcross.separation.divergences import MEASURES
from fastcross.separation.gaussian_pairs import AllPairs
from fastcross.separation.separability import divergence_table

_FLOOR = 1e-10  # of the overall variance, so that a singular class is merely very far away


def noisy_distances(means: Array, covariances: Array, noise: Array) -> Array:
    """The Bhattacharyya distances of classes with ``noise`` added to their covariances.

    One covariance stands for all classes.
    """
    means, covariances = means - means.mean(axis=0), covariances + noise
    whiten = whitener(covariances.mean(axis=0) + means.T @ means / len(means))
    if not whiten.size:
        return np.zeros((len(means), len(means)))
    means, covariances = means @ whiten, whiten.T @ covariances @ whiten
    covariances += _FLOOR * np.eye(whiten.shape[1])
    factors, inflations = inverse_factors(covariances)
    if not is_regular(inflations).all():  # rounding has left an eigenvalue below 0
        values, vectors = np.linalg.eigh(covariances)
        values = values.clip(_FLOOR * values[:, -1:].clip(1))
        covariances = vectors * values[:, None] @ vectors.mT
        factors = inverse_factors(covariances)[0]
    if len(factors) < len(means):
        points = means @ factors[0].T
        return distance_matrix(points, points, squared=True) / 8
    return divergence_table(AllPairs(means, covariances, factors), MEASURES["bhattacharyya"])
