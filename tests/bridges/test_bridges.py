import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from statsmodels.multivariate.cancorr import CanCorr

import fastcross as fc
from tests.naive import models
from tests.twins import assert_close


def pairs(n, q, p, seed=0):
    return models.two_views(n, q, p, seed=seed)[::2]


@pytest.mark.parametrize("shape", [(50, 4, 7), (50, 7, 1), (15, 30, 4), (15, 4, 30), (15, 30, 40)])
@pytest.mark.parametrize("ridge", ["auto", 2.5, "per feature"])
@pytest.mark.parametrize("pca", [(None, None), (3, None), (0.9, 1)])
def test_bridges_match_the_formulas(backend, rng, shape, ridge, pca):
    y, x = pairs(*shape)
    ridges = (
        tuple(rng.uniform(1, 4, w) for w in shape[1:]) if ridge == "per feature" else (ridge,) * 2
    )
    new = y[:5] + rng.standard_normal((5, shape[1]))
    lmmse = fc.LMMSE(ridges[0], pca).fit(y, x)
    assert_close(lmmse.predict(new), models.Bridge(y, x, (lmmse.ridge_, 0), pca).estimate(new))
    cca = fc.CCA(1, ridges, pca).fit(y, x)
    naive = models.Bridge(y, x, cca.ridge_, pca, components=1)
    sign = np.sign(np.vdot(cca.transform(y), naive.v(y)))
    assert_close(cca.correlations_, naive.rho)
    assert_close(cca.transform(new), sign * naive.v(new))
    assert_close(cca.transform_reference(x), sign * naive.u(x))
    assert_close(cca.predict(new), naive.estimate(new))


def test_ridge_means_what_it_does_in_scikit_learn():
    y, x = pairs(50, 4, 3)
    assert_close(fc.LMMSE(7).fit(y, x).predict(y), Ridge(7).fit(y, x).predict(y))


@pytest.mark.parametrize("shape", [(50, 4, 7), (50, 7, 4), (15, 30, 40)])
def test_all_components_give_lmmse(shape):
    y, x = pairs(*shape)
    cca, lmmse = fc.CCA(ridge=(2, 3)).fit(y, x), fc.LMMSE(2).fit(y, x)
    assert_close(cca.predict(y), lmmse.predict(y))
    assert_close(cca.error_covariance_, lmmse.error_covariance_)


@pytest.mark.parametrize("bridge", [fc.LMMSE(0), fc.LMMSE(0, pca=2), fc.CCA(2, 0, pca=3)])
@pytest.mark.parametrize("p", [5, 70])
def test_the_error_covariance_is_that_of_the_errors(bridge, p):
    y, x = pairs(50, 4, p)
    assert_close(bridge.fit(y, x).error_covariance_, np.cov((x - bridge.predict(y)).T))


def test_variates_have_unit_variance_and_correlate_in_pairs():
    y, x = pairs(80, 4, 6)
    cca = fc.CCA(ridge=0).fit(y, x)
    rho = np.diag(cca.correlations_)
    covariance = np.cov(np.hstack([cca.transform(y), cca.transform_reference(x)]).T)
    assert_close(covariance, np.block([[np.eye(4), rho], [rho, np.eye(4)]]))


@pytest.mark.parametrize("shape", [(60, 4, 6), (60, 2, 2), (15, 30, 40)])
def test_signs_survive_another_order_and_backend(rng, shape):
    y, x = pairs(*shape)
    rows, columns = rng.permutation(shape[0]), rng.permutation(shape[2])
    first = fc.CCA(2).fit(y, x)
    with fc.options(backend="c"):
        second = fc.CCA(2).fit(y[rows], 1e3 * x[rows][:, columns] + 7)
    assert_close(first.transform(y), second.transform(y))


def test_trivial_correlations_are_refused_without_a_ridge(rng):
    y, x = rng.standard_normal((10, 10)), rng.standard_normal((10, 5))
    with pytest.raises(ValueError, match=r"every correlation is trivially 1.*ridge='auto'"):
        fc.CCA(ridge=0).fit(y, x)
    assert fc.CCA().fit(y, x).correlations_.max() < 0.95


@pytest.mark.parametrize("ridge", [0, "auto"])
def test_the_same_square_matrix_as_both_views(rng, ridge):
    rows = rng.standard_normal((12, 12))
    cca = fc.CCA(ridge=ridge).fit(rows, rows)
    assert cca.n_components_ == 11
    assert_close(cca.transform(rows), cca.transform_reference(rows), 1e-6)


def test_redundant_columns_change_nothing_without_a_ridge():
    y, x = pairs(60, 3, 4)
    more_y, more_x = (np.column_stack([v, v[:, 0], np.zeros(60), np.full(60, 0.7)]) for v in (y, x))
    assert_close(
        fc.LMMSE(0).fit(more_y, more_x).predict(more_y)[:, :4], fc.LMMSE(0).fit(y, x).predict(y)
    )
    assert_close(
        fc.CCA(ridge=0).fit(more_y, more_x).transform(more_y),
        fc.CCA(ridge=0).fit(y, x).transform(y),
    )
    assert fc.CCA().fit(more_y, more_x).n_components_ == 3


@pytest.mark.parametrize("width", [40, 300])
def test_directions_of_noise_are_dropped_not_amplified(rng, width):
    basis = np.linalg.qr(rng.standard_normal((width, 40)))[0].T
    y = rng.standard_normal((250, 40)) * np.logspace(0, -20, 40) @ basis
    cca = fc.CCA(ridge=0).fit(y[:200], rng.standard_normal((200, 40)))
    assert cca.n_components_ < 20
    assert np.abs(cca.transform(y[200:])).max() < 10


@pytest.mark.parametrize("width", [8, 40])
@pytest.mark.parametrize("scale", [1e5, 1e9])
def test_one_giant_column_does_not_hide_the_others(width, scale):
    y, x = pairs(30, 4, width)
    x[:, 2] *= scale
    found, expected = fc.LMMSE(1).fit(y, x).predict(y), Ridge(1).fit(y, x).predict(y)
    assert_close(found / x.std(axis=0), expected / x.std(axis=0))
    assert fc.CCA(pca=3).fit(y, x).n_components_ == 3


def test_wide_views_never_form_a_square_of_their_features(rng):
    y, x = rng.integers(0, 255, (2, 40, 50_000), np.uint8)
    fc.CrossClassifier().fit(y[:, :50], np.arange(40) % 2, reference=x[:, :50])  # compiles
    tracemalloc.start()
    fc.CrossClassifier().fit(y, np.arange(40) % 2, reference=x).predict(y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * 8 * y.size


@pytest.mark.parametrize("shape", [(60, 5, 5), (200, 2, 2)])
def test_significance_matches_statsmodels(shape):
    y, x = pairs(*shape)
    ours, theirs = fc.CCA(1).fit(y, x).significance(), CanCorr(x, y).corr_test().stats.astype(float)
    found = [
        ours.correlations,
        ours.wilks_lambda,
        ours.numerator_freedom,
        ours.denominator_freedom,
        ours.f_values,
        ours.p_values,
    ]
    np.testing.assert_allclose(np.transpose(found), theirs, rtol=1e-7, atol=1e-12)
    assert ours.n_significant() >= 1
    assert "Wilks" in repr(ours)


@pytest.mark.parametrize("shape", [(60, 4, 6), (30, 7, 2)])
def test_significance_of_unequal_views_matches_the_multivariate_test(shape):
    """statsmodels' table of successive tests changes when the views are swapped; this one does not."""
    y, x = pairs(*shape)
    ours, theirs = fc.CCA().fit(y, x).significance(), CanCorr(x, y).corr_test().stats_mv
    found = [
        ours.wilks_lambda,
        ours.numerator_freedom,
        ours.denominator_freedom,
        ours.f_values,
        ours.p_values,
    ]
    np.testing.assert_allclose(np.array(found)[:, 0], theirs.loc["Wilks' lambda"].astype(float))
    assert ours.denominator_freedom[-1] == pytest.approx(shape[0] - 1 - max(shape[1:]))


def test_significance_needs_more_pairs_than_features():
    with pytest.raises(ValueError, match="trivial correlations"):
        fc.CCA().fit(*pairs(15, 30, 4)).significance()


@pytest.mark.parametrize(
    ("bridge", "message"),
    [
        (fc.CCA(5), "n_components is 5"),
        (fc.CCA(ridge=(1, 2, 3)), "measured, reference"),
        (fc.LMMSE(pca=9), "pca is 9"),
        (fc.LMMSE(pca=1.5), "share of the variance"),
        (fc.LMMSE(np.nan), "ridge must be"),
    ],
)
def test_bad_parameters(bridge, message):
    with pytest.raises(ValueError, match=message):
        bridge.fit(*pairs(30, 4, 6))


@pytest.mark.parametrize("shape", [(300, 45, 60), (300, 60, 45), (170, 200, 190)])
@pytest.mark.parametrize("case", ["spread", "tied", "one strong"])
def test_a_few_components_of_many_are_the_first_of_all(rng, shape, case):
    """Also where their correlations tie with the next, or are too small to be squared."""
    n, q, p = shape
    y, x = rng.standard_normal((n, q)), rng.standard_normal((n, p))
    if case == "tied":
        x[:, :5] = y[:, :5]
    if case == "one strong":
        y[:, 0] = x[:, 0] = 1e4 * y[:, 0]
    ridge = {"spread": 20.0, "tied": 0.0 if n > q else 1.0, "one strong": 1e8}[case]
    few, every = fc.CCA(3, ridge), fc.CCA(30, ridge).fit(y, x)
    if not ridge:
        with pytest.raises(ValueError, match="5 correlations are trivially 1"):
            few.fit(y, x)
        return
    assert_close(few.fit(y, x).correlations_, models.Bridge(y, x, (ridge, ridge), components=3).rho)
    assert_close(few.transform(y), every.transform(y)[:, :3])
    assert_close(few.transform_reference(x), every.transform_reference(x)[:, :3])
