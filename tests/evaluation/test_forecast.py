"""Forecasts from held-out pairs."""

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import confusion_matrix

import fastcross as fc
from tests.twins import assert_close

MODELS = {
    "ensemble": fc.CrossClassifier(),
    "channel": fc.CrossClassifier(rule="channel"),
    "estimate": fc.CrossClassifier(rule="estimate"),
    "canonical": fc.CrossClassifier(fc.CCA(2)),
    "foreign parts": fc.CrossClassifier(Ridge(), fc.LinearClassifier()),
    "foreign classifier": fc.CrossClassifier(classifier=LogisticRegression()),
    "pseudo-label": fc.CrossClassifier(rule="pseudo-label"),
}


def clustered(rng, count):
    """Three classes of two clusters each, which no Gaussian describes."""
    fixed, clusters = np.random.default_rng(1), rng.integers(6, size=count)
    reference = 2.5 * fixed.normal(size=(6, 5))[clusters] + rng.normal(size=(count, 5))
    measured = reference @ fixed.normal(size=(5, 4)) + 3 * rng.normal(size=(count, 4))
    return measured, clusters % 3, reference


@pytest.mark.parametrize("name", MODELS)
def test_every_rule_is_forecast_without_a_labelled_measured_row(rng, name):
    (measured, _, reference), (_, y, known), new = (clustered(rng, n) for n in (600, 400, 4000))
    model = MODELS[name].fit(measured, reference=reference, labelled=(known, y))
    result = fc.forecast(model)
    low, high = result.confidence_interval(0.99)
    assert result.method == "held-out" and low < 1 - model.score(*new[:2]) < high < low + 0.12
    assert_close(
        result.confusion, confusion_matrix(new[1], model.predict(new[0]), normalize="true"), 0.12
    )


@pytest.mark.parametrize("rule", ["ensemble", "channel", "refit", "pseudo-label"])
def test_pairs_that_a_model_has_memorised_do_not_flatter_it(rng, rule):
    measured, reference = np.repeat(rng.normal(size=(2, 60, 80)), 2, axis=1)
    y = np.arange(120) // 2 % 2
    model = fc.CrossClassifier(rule=rule).fit(measured, y, reference=reference)
    for result in fc.forecast(model), fc.forecast(model, labelled_measured=(measured, y)):
        assert result.error > 0.33
        assert result.tests == pytest.approx(60)


def test_new_labelled_measured_rows_are_simply_tested(rng):
    (measured, y, reference), (new, truth, _) = clustered(rng, 100), clustered(rng, 300)
    model = fc.CrossClassifier(rule="channel").fit(measured, y, reference=reference)
    result = fc.forecast(model, labelled_measured=(new, truth))
    assert result.error == pytest.approx(1 - model.score(new, truth))
    only_first = fc.forecast(model, labelled_measured=(new, truth), priors=[1, 0, 0])
    assert only_first.error == pytest.approx(1 - model.score(new[truth == 0], truth[truth == 0]))
    assert only_first.tests == pytest.approx(np.count_nonzero(truth == 0))


def test_many_pairs_are_held_out_of_the_whole_model(rng):
    (measured, y, reference), new = clustered(rng, 9000), clustered(rng, 9000)
    model = fc.CrossClassifier(rule="channel").fit(measured, y, reference=reference)
    low, high = fc.forecast(model).confidence_interval(0.99)
    assert low < 1 - model.score(*new[:2]) < high


def test_labelled_rows_can_judge_in_place_of_a_poor_frozen_classifier(rng):
    (measured, _, reference), (_, y, known), new = (clustered(rng, n) for n in (600, 400, 4000))
    poor = FrozenEstimator(LogisticRegression().fit(known, np.where(y == 2, 2, 1 - y)))
    model = fc.CrossClassifier(classifier=poor).fit(measured, reference=reference)
    assert fc.forecast(model, labelled=(known, y)).error == pytest.approx(
        1 - model.score(*new[:2]), abs=0.06
    )


def test_a_model_without_pairs_gets_the_gaussian_forecast(rng):
    measured, y, reference = clustered(rng, 200)
    bridge = FrozenEstimator(fc.LMMSE().fit(measured, reference))
    model = fc.CrossClassifier(bridge).fit(measured, labelled=(reference, y))
    assert fc.forecast(model).method == "gaussian"
    with pytest.raises(ValueError, match="no interval"):
        fc.forecast(model).confidence_interval()
    with pytest.raises(ValueError, match="keeps no pairs"):
        fc.forecast(model, method="held-out")
