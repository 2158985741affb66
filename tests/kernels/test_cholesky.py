import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastcross.kernels.cholesky import inverse_factors, log_determinants


@pytest.mark.parametrize("width", [1, 2, 7, 8, 9, 15, 16, 17, 33, 150])
def test_inverse_factors_match_lapack(every_kernel, width):
    rng = np.random.default_rng(width)
    units = 10 ** rng.uniform(-8, 8, width)
    roots = rng.normal(size=(3, width, 2 * width))
    unscaled = roots @ roots.mT
    covariances = unscaled * units * units[:, None]
    factors, inflations = inverse_factors(covariances)
    assert_allclose(factors * units, np.linalg.inv(np.linalg.cholesky(unscaled)), atol=1e-10)
    assert not np.triu(factors, 1).any()
    assert_allclose(inflations, (unscaled * np.linalg.inv(unscaled)).diagonal(0, 1, 2).max(axis=1))
    assert_allclose(log_determinants(factors), np.linalg.slogdet(covariances)[1], atol=1e-9)


@pytest.mark.parametrize("place", [0, 8, 19])
@pytest.mark.parametrize("variance", [0, -1, np.nan])
def test_a_matrix_that_is_no_covariance_spoils_only_itself(every_kernel, place, variance):
    covariances = np.tile(np.eye(20), (3, 1, 1))
    covariances[1, place, place] = variance
    factors, inflations = inverse_factors(covariances)
    assert np.isfinite(inflations).tolist() == [True, False, True]
    assert (factors[2] == np.eye(20)).all()


def test_no_features(every_kernel):
    factors, inflations = inverse_factors(np.empty((2, 0, 0)))
    assert factors.shape == (2, 0, 0)
    assert inflations.tolist() == [1, 1]
