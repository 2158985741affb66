import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from fastcross import PrincipalComponents
from tests.naive import selection as naive


@pytest.mark.parametrize(
    "shape", [(60, 8), (20, 20), (15, 300), (90, 40), (500, 260), (260, 500), (700, 610)]
)
def test_equals_the_svd(backend, rng, shape):
    X = rng.normal(size=shape) * rng.uniform(1, 3, shape[1])
    variances, axes = naive.principal_components(X, 4)
    for rows, tolerance in (X, 1e-9), (rng.permutation(X) + 1e9, 1e-4):
        pca = PrincipalComponents(4).fit(rows)
        assert_allclose(pca.explained_variance_, variances, tolerance)
        assert_allclose(
            pca.explained_variance_ratio_, variances / X.var(0, ddof=1).sum(), tolerance
        )
        assert_allclose(pca.components_, axes, atol=tolerance)
        assert_allclose(pca.transform(rows), (rows - pca.mean_) @ axes.T, atol=10 * tolerance)


@pytest.mark.parametrize("width", [250, 610])
def test_repeated_variances_are_all_found(rng, width):
    noise = rng.normal(size=(700, width))
    spreads = np.concatenate([[3] * 6, np.linspace(2.9, 1, width - 6)])
    X = np.linalg.qr(noise - noise.mean(axis=0))[0] * spreads
    for count in 4, 8:
        assert_allclose(PrincipalComponents(count).fit(X).scores_ * 699, spreads[:count] ** 2)


@pytest.mark.parametrize("shape", [(50, 9), (9, 50), (300, 250), (250, 300)])
def test_components_stop_at_the_rank_and_restore_the_rows(rng, shape):
    X = rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1])) + 5
    pca = PrincipalComponents(6, whiten=True).fit(X)
    assert pca.n_components_ == len(pca.get_feature_names_out()) == 3
    assert_allclose(np.cov(pca.transform(X).T), np.eye(3), atol=1e-9)
    assert_allclose(pca.inverse_transform(pca.transform(X)), X, atol=1e-9)


def test_a_share_of_the_variance(rng):
    shares = PrincipalComponents(0.8).fit(rng.normal(size=(80, 12))).explained_variance_ratio_
    assert shares[:-1].sum() < 0.8 <= shares.sum()


@pytest.mark.parametrize("wanted", [0, 4, 1.5, True, "all", None])
def test_bad_counts_are_refused(rng, wanted):
    with pytest.raises(ValueError, match="n_components"):
        PrincipalComponents(wanted).fit(rng.random((9, 3)))


@pytest.mark.parametrize("shape", [(9, 3), (3, 9)])
def test_constant_rows_are_refused(shape):
    with pytest.raises(ValueError, match="no feature varies"):
        PrincipalComponents(1).fit(np.full(shape, 0.1))


@pytest.mark.parametrize("copies", [1, 2])
def test_no_component_is_lost_among_equal_variances(copies):
    for width in range(24, 80):
        pca = PrincipalComponents(3).fit(np.tile(np.eye(width), (copies, 1)))
        assert_allclose(pca.components_ @ pca.components_.T, np.eye(3), atol=1e-10)
        assert_allclose(pca.explained_variance_ratio_, 1 / (width - 1))


def test_transform_before_fit_says_so():
    with pytest.raises(NotFittedError, match="call fit first"):
        PrincipalComponents(1).transform(np.eye(3))


@pytest.mark.parametrize(("spreads", "rest"), [([3, 3, 3], 0), ([3, 2, 2], 1), ([4, 3, 2], 0)])
def test_a_fit_repeats_when_variances_tie(spreads, rest):
    axes = np.diag(np.concatenate([spreads, np.full(597, rest)]))
    X = np.vstack([axes, -axes])
    first, *others = (PrincipalComponents(3).fit(X) for _ in range(3))
    assert_allclose(first.scores_ * 1199 / 2, np.square(spreads))
    assert_allclose(first.components_[:, 3:], 0, atol=1e-12)
    for other in others:
        assert_allclose(other.components_, first.components_, rtol=0, atol=1e-14)


@pytest.mark.parametrize("padding", [0, 50], ids=["tall", "wide"])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_tied_axes_go_to_the_earliest_features_in_any_order_of_the_rows(rng, padding, count):
    axes = np.pad(np.diag([3.0] + [2] * 7 + [1] * 12), [(0, 0), (0, padding)])
    X = rng.permutation(np.vstack([axes, -axes]))
    assert_allclose(
        PrincipalComponents(count).fit(X).components_, np.eye(count, 20 + padding), atol=1e-10
    )
