import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastcross as fc
from tests.naive import regression as naive


@pytest.mark.parametrize("count", [12, 60], ids=["wide", "tall"])
@pytest.mark.parametrize(("band", "band_ridge"), [(1, 0.01), (3, 0.1), (3, np.inf), (19, 1.0)])
def test_a_band_is_the_plain_regression(backend, rng, count, band, band_ridge):
    y, x, _ = naive.spectra(rng, 80, 20)
    bridge = fc.GridBridge(0.5, band=band, band_ridge=band_ridge).fit(y[:count], x[:count])
    expected = naive.grid_bridge(y[:count], x[:count], 0.5, band, band_ridge)(y)
    assert_allclose(bridge.predict(y), expected, atol=1e-9)
    assert_allclose(y @ bridge.coef_.T + bridge.intercept_, expected, atol=1e-9)


@pytest.mark.parametrize("count", [10, 100], ids=["wide", "tall"])
def test_the_band_follows_a_shift_and_is_resolved(rng, count):
    x = rng.normal(size=(200, 40))
    y = np.roll(x, 2, axis=1) + 0.01 * rng.normal(size=x.shape)
    bridge = fc.GridBridge(band="auto").fit(y[:count], x[:count])
    assert bridge.band_ >= 2
    assert np.abs(bridge.predict(y[100:]) - x[100:])[:, :-2].mean() < 0.2
    again = bridge.resolved().fit(y[:count], x[:count])
    assert_allclose(again.predict(y), bridge.predict(y), atol=1e-10)
    assert fc.GridBridge(band="auto").fit(2 * x[:count], x[:count]).band_ == 0


@pytest.mark.parametrize("count", [20, 80, 800])
@pytest.mark.parametrize("noise", [0.003, 0.3])
def test_the_ridge_is_about_the_best_for_new_rows(rng, count, noise):
    y, x, _ = naive.spectra(rng, count + 500, 40, 0.05, noise)

    def loss(ridge):
        bridge = fc.GridBridge(ridge).fit(y[:count], x[:count])
        return np.mean((bridge.predict(y[count:]) - x[count:]) ** 2)

    assert loss("auto") < 1.1 * min(map(loss, np.logspace(-4, 3, 15)))


def test_copies_do_not_move_the_choice(rng):
    y, x, _ = naive.spectra(rng, 15, 40, noise=0.05)
    once = fc.GridBridge(band="auto").fit(y, x)
    twice = fc.GridBridge(band="auto").fit(np.tile(y, (2, 1)), np.tile(x, (2, 1)))
    assert_allclose(twice.predict(y), once.predict(y), atol=1e-8)


@pytest.mark.parametrize("protocol", ["folds", "leave-pair-out"])
def test_a_matcher_keeps_the_order_of_the_features(rng, protocol):
    x = rng.normal(size=(12, 60))
    matcher = fc.CrossMatcher(fc.GridBridge(1e3, band=1, band_ridge=np.inf), "cosine")
    result = fc.evaluate_identification(matcher, np.roll(x, 1, axis=1), x, protocol=protocol, cv=2)
    assert result.rank(1) == 1


@pytest.mark.parametrize(
    "wrong",
    [{"band": -1}, {"band": 1.5}, {"band": 8}, {"band": "wide"}, {"band_ridge": 0}],
    ids=str,
)
def test_bad_bands_are_refused(rng, wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be"):
        fc.GridBridge(**wrong).fit(*naive.spectra(rng, 10, 8)[:2])
