import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

import fastcross as fc
from tests.naive import identification as naive


@pytest.mark.parametrize("by_feature", [False, True])
@pytest.mark.parametrize(
    ("widths", "gain"), [((6, 6), 0.7), ((50, 50), -0.4), ((6, 50), 0), ((50, 6), 0), ((50, 40), 0)]
)
def test_it_is_the_formula(backend, rng, widths, gain, by_feature):
    y, x = naive.pairs(rng, 60, *widths)
    ridge = np.linspace(1, 9, widths[0]) if by_feature else 3.0
    model = fc.LMMSE(ridge, gain=gain, sharpening=0.3).fit(y[:30], x[:30])
    expected = naive.sharpened_estimates(y[:30], x[:30], y, ridge, gain, 0.3)
    np.testing.assert_allclose(model.predict(y), expected, atol=1e-9)
    np.testing.assert_allclose(y @ model.coef_.T + model.intercept_, expected, atol=1e-9)


@pytest.mark.parametrize("count", [30, 200])
@pytest.mark.parametrize("measured", [20, 40, 64])
def test_auto_resolves_streams_and_saves(rng, tmp_path, count, measured):
    y, x = naive.embeddings(rng, count, measured, 40)
    model, batches = fc.LMMSE().fit(y, x), fc.LMMSE()
    assert 0 < model.sharpening_ <= 0.5 and bool(model.gain_) == (measured == 40)
    for rows in np.array_split(rng.permutation(count), 3):
        batches.partial_fit(y[rows], x[rows])
    fc.save(model, tmp_path / "bridge.npz")
    for other in model.resolved().fit(y, x), batches, fc.load(tmp_path / "bridge.npz"):
        np.testing.assert_allclose(other.predict(y), model.predict(y), atol=1e-8)
        assert other.sharpening_ == pytest.approx(model.sharpening_)


@pytest.mark.parametrize("count", [30, 200])
def test_a_view_that_is_the_same_is_passed_through(rng, count):
    x = np.pad(naive.embeddings(rng, 300, 4, 40)[1], [(0, 0), (0, 1)])  # one feature is constant
    model = fc.LMMSE().fit(2 * x[:count], x[:count])
    np.testing.assert_allclose(model.predict(2 * x), x, atol=1e-3)


def test_only_automatic_fits_of_embeddings_are_changed(rng):
    y, x = naive.embeddings(rng, 120, 40, 40)
    labels = np.arange(120) % 40
    for model in (
        fc.LMMSE(0.1).fit(y, x),
        fc.LMMSE(pca=5).fit(y, x),
        fc.LMMSE().fit(y, 2 * x),
        fc.LMMSE().fit(y, np.eye(40)[labels]),
        fc.CrossClassifier(fc.LMMSE()).fit(y, labels % 2, reference=x).bridge_,
    ):
        assert model.gain_ == model.sharpening_ == 0


@pytest.mark.parametrize("rule", ["estimate", "refit", "channel"])
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("width", [4, 30])
def test_leave_one_out_is_a_literal_refit(rng, rule, frozen, width):
    (y, x), labels = naive.pairs(rng, 20, width, width), np.arange(20) % 2
    bridge = fc.LMMSE(2.0, gain=0.5, sharpening=0.4)
    bridge = FrozenEstimator(bridge.fit(*naive.pairs(rng, 20, width, width))) if frozen else bridge
    result = fc.leave_one_out(
        fc.CrossClassifier(bridge, fc.LinearClassifier(), rule), y, labels, reference=x
    )
    for row in range(0, 20, 5):
        kept = np.arange(20) != row
        model = clone(result.estimator).fit(y[kept], labels[kept], reference=x[kept])
        np.testing.assert_allclose(
            result.probabilities[row], model.predict_proba(y)[row], atol=1e-8
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gain": 1.0}, "one width"),
        ({"gain": np.nan}, "finite number"),
        ({"sharpening": "yes"}, "finite number"),
        ({"sharpening": 2}, "from 0 to 1"),
        ({"sharpening": 0.1, "pca": 2}, "whole views"),
    ],
)
def test_bad_parameters(rng, options, message):
    with pytest.raises(ValueError, match=message):
        fc.LMMSE(**options).fit(*naive.pairs(rng, 30, 4, 3))
