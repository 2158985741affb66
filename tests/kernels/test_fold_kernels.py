import numpy as np
import pytest
from scipy.linalg import eigh

from fastcross.kernels.cholesky import factor_and_solve
from fastcross.kernels.products import ClassWhiteners
from fastcross.kernels.secular import largest_of_downdate, lowest_of_pencil


def assert_same_up_to_sign(found, expected):
    np.testing.assert_allclose(found * np.sign((found * expected).sum(axis=0)), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("n", "width", "count"), [(9, 1, 1), (30, 20, 19), (60, 50, 7), (900, 33, 17)]
)
def test_pca_downdates_match_lapack(every_kernel, rng, n, width, count):
    rows = rng.standard_normal((n, width)) * 1e3 / np.arange(1, width + 1)
    left, singular, _ = np.linalg.svd(rows, full_matrices=False)
    weights = (left * singular)[:40]
    found = largest_of_downdate(singular**2, weights, count)
    assert found.stable.mean() > 0.9
    for i in np.flatnonzero(found.stable):
        values, vectors = eigh(np.diag(singular**2) - np.outer(weights[i], weights[i]))
        np.testing.assert_allclose(found.values[i], values[::-1][:count], rtol=1e-9)
        assert_same_up_to_sign(found.vectors[i], vectors[:, ::-1][:, :count])


def pencil_of_pairs(rng, n, p, q):
    x = np.linalg.qr(rng.standard_normal((n, p)))[0]
    y = np.linalg.qr(rng.standard_normal((n, q)) + 3 * x @ rng.standard_normal((p, q)))[0]
    residuals = x - y @ (y.T @ x)
    poles, rotation = eigh(residuals.T @ residuals)
    e = residuals @ rotation / np.sqrt(1 - (y**2).sum(axis=1, keepdims=True))
    return poles, e[:40], (x @ rotation)[:40]


@pytest.mark.parametrize(
    ("n", "p", "q", "count"), [(8, 1, 2, 1), (20, 6, 6, 6), (60, 24, 18, 18), (5000, 64, 64, 16)]
)
def test_pencils_match_lapack(every_kernel, rng, n, p, q, count):
    poles, e, u = pencil_of_pairs(rng, n, p, q)
    found = lowest_of_pencil(poles, e, u, count)
    assert found.stable.mean() > 0.9
    for i in np.flatnonzero(found.stable):
        values, vectors = eigh(
            np.diag(poles) - np.outer(e[i], e[i]), np.eye(p) - np.outer(u[i], u[i])
        )
        np.testing.assert_allclose(found.values[i], values[:count], atol=1e-12)
        assert_same_up_to_sign(found.vectors[i], vectors[:, :count])


def test_zero_weights_deflate_and_repeated_poles_are_not_certified(every_kernel):
    e = np.array([[0.1, 0.0, 0.2], [0.0, 0.0, 0.0]])
    found = largest_of_downdate(np.array([3.0, 2.0, 1.0]), e, 3)
    assert found.stable.all()
    np.testing.assert_allclose(found.values[:, 1], 2)
    np.testing.assert_allclose(found.vectors[:, :, 1], [[0, 1, 0]] * 2)
    assert not largest_of_downdate(np.array([2.0, 2.0, 2.0]), e, 2).stable.any()


@pytest.mark.parametrize(("n", "width"), [(1, 1), (17, 2), (37, 13)])
def test_lane_cholesky_matches_lapack(every_kernel, rng, n, width):
    roots = rng.standard_normal((n, width, 2 * width))
    covariances, vectors = roots @ roots.mT, rng.standard_normal((n, width))
    pivots, solved = factor_and_solve(covariances, vectors)
    factors = np.linalg.cholesky(covariances)
    np.testing.assert_allclose(pivots.T, factors.diagonal(0, 1, 2) ** 2)
    np.testing.assert_allclose(solved.T, np.linalg.solve(factors, vectors[..., None])[..., 0])


@pytest.mark.parametrize(("n", "width", "source_width"), [(1, 1, 0), (35, 8, 3), (17, 13, 21)])
def test_whitened_products_match_einsum(every_kernel, rng, n, width, source_width):
    means, factors = (
        rng.standard_normal((3, width)),
        np.tril(rng.standard_normal((3, width, width))),
    )
    couplings, sources = (
        rng.standard_normal((3, width, source_width)),
        rng.random((n, source_width)),
    )
    first, second = rng.standard_normal((2, n, width))
    z = [(first - means[:, None]) @ factors.mT, second @ factors.mT, sources @ couplings.mT]
    found = ClassWhiteners(means, factors, couplings).products([first, second], sources)
    assert len(found) == (6 if source_width else 3)
    for (a, b), products in found.items():
        np.testing.assert_allclose(products, (z[a] * z[b]).sum(axis=2), atol=1e-10)
