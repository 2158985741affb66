import pickle
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix

import fastcross as fc
from examples import iris
from fastcross import (
    CCA,
    LMMSE,
    CrossClassifier,
    LinearClassifier,
    NearestMeanClassifier,
    NeighborsClassifier,
    QuadraticClassifier,
    error_bounds,
    options,
)
from tests.naive import separability as naive

forecast = partial(fc.forecast, method="gaussian")
PRIORS = [0.5, 0.3, 0.2]
RULES = ["channel", "estimate", "refit"]
BRIDGES = [
    (LMMSE(), "auto"),
    (LMMSE(ridge=0), "auto"),
    (LMMSE(ridge=5e4), "auto"),
    (LMMSE(pca=3), "auto"),
    (CCA(), "auto"),
    (CCA(2), "canonical"),
    (CCA(2), "reference"),
]


@cache
def drawn(pooled=False, reference=6, measured=4):
    world = naive.World(1, reference, measured, PRIORS, pooled=pooled)
    return world.draw(30_000), world.draw(30_000), world.draw(100_000)


def fitted(model, pairs, labelled):
    """Without labelled measured rows, unless the rule cannot do without."""
    if model.rule == "refit":
        return model.fit(pairs[0], pairs[1], reference=pairs[2])
    return model.fit(pairs[0], reference=pairs[2], labelled=(labelled[2], labelled[1]))


def assert_within_a_point(result, model, new):
    predicted = model.predict(new[0])
    assert result.error == pytest.approx(np.mean(predicted != new[1]), abs=0.01)
    assert_allclose(
        result.confusion, confusion_matrix(new[1], predicted, normalize="true"), atol=0.025
    )


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("bridge", "space"), BRIDGES)
def test_every_rule_bridge_and_space_on_gaussian_data(rule, bridge, space):
    pairs, labelled, new = drawn()
    model = fitted(CrossClassifier(bridge, rule=rule, space=space), pairs, labelled)
    assert_within_a_point(forecast(model), model, new)
    model.fit(pairs[0], pairs[1], reference=pairs[2])
    assert_within_a_point(forecast(model), model, new)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("bridge", [LMMSE(), CCA()])
@pytest.mark.parametrize("classifier", [LinearClassifier(), NearestMeanClassifier()])
def test_classifiers_that_pool_the_covariance(backend, rule, bridge, classifier):
    pairs, labelled, new = drawn(True, 3, 5)
    model = fitted(CrossClassifier(bridge, classifier, rule), pairs, labelled)
    assert_within_a_point(forecast(model), model, new)


def test_neighbours_and_frozen_parts():
    pairs, labelled, new = drawn()
    bridge = FrozenEstimator(LMMSE().fit(pairs[0], pairs[2]))
    frozen = FrozenEstimator(QuadraticClassifier().fit(labelled[2], labelled[1]))
    model = CrossClassifier(bridge, frozen).fit(pairs[0])
    assert_within_a_point(forecast(model), model, new)
    model = fitted(
        CrossClassifier(CCA(), NeighborsClassifier()), pairs, [a[:4000] for a in labelled]
    )
    assert forecast(model).error == pytest.approx(1 - model.score(*new[:2]), abs=0.015)


def test_another_librarys_classifier_needs_the_labelled_rows():
    pairs, (_, y, reference), new = drawn()
    frame = pd.DataFrame(reference).add_prefix("x")
    model = CrossClassifier(LMMSE(), FrozenEstimator(LogisticRegression().fit(frame, y)))
    model.fit(pairs[0], reference=pd.DataFrame(pairs[2]).add_prefix("x"))
    assert_within_a_point(forecast(model, labelled=(frame, y)), model, new)
    with pytest.raises(ValueError, match="classifier that keeps no moments"):
        forecast(model)


@pytest.mark.parametrize("rule", RULES)
def test_a_class_that_acts_on_the_measured_view_directly(rule):
    (measured, y, reference), _, (new, truth, _) = drawn()
    shifts = np.array([[1.0, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 2]])
    measured, new = measured + shifts[y], new + shifts[truth]
    model = CrossClassifier(rule=rule).fit(measured, y, reference=reference)
    assert_within_a_point(forecast(model, labelled_measured=(measured, y)), model, (new, truth))
    assert_within_a_point(forecast(model), model, (new, truth))


def test_labelled_pairs_show_what_the_sepals_do_not():
    assert forecast(iris.cross("estimate")).error == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("widths", [(5, 4), (200, 8)])
def test_batches_give_the_forecast_of_one_fit(rng, rule, widths):
    measured, y, reference = wide_rows(rng, 150, *widths)
    whole = CrossClassifier(rule=rule).fit(measured, y, reference=reference)
    batched = CrossClassifier(rule=rule)
    for part in np.split(np.argsort(y), [3, 70]):
        batched.partial_fit(measured[part], y[part], reference=reference[part])
    assert_allclose(forecast(batched).confusion, forecast(whole).confusion, atol=2e-3)


def test_pairs_of_which_only_some_are_labelled():
    (measured, y, reference), _, new = drawn()
    model = CrossClassifier(rule="channel").fit(
        measured[:9000], y[:9000], reference=reference[:9000]
    )
    model.partial_fit(measured[9000:], reference=reference[9000:])
    assert_within_a_point(forecast(model), model, new)


def wide_rows(rng, count, measured, reference):
    fixed, y = np.random.default_rng(5), rng.integers(3, size=count)
    hidden = rng.normal(size=(count, 6)) + fixed.normal(size=(3, 6))[y]
    views = (
        hidden @ fixed.normal(size=(6, width))
        + np.sqrt(width) / 2 * rng.normal(size=(count, width))
        for width in (measured, reference)
    )
    return next(views), y, next(views)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("bridge", [LMMSE(), CCA(), LMMSE(pca=8)])
@pytest.mark.parametrize("widths", [(200, 220), (200, 8), (8, 200)])
def test_wide_views_are_not_judged_by_their_training_error(request, rng, rule, bridge, widths):
    if (rule, bridge.pca, widths) == ("refit", 8, (8, 200)):
        reason = (
            "forecast adds noise along weak components, which a lightly ridged classifier weighs"
        )
        request.applymarker(pytest.mark.xfail(reason=reason))
    measured, y, reference = wide_rows(rng, 120, *widths)
    model = CrossClassifier(bridge, rule=rule).fit(measured, y, reference=reference)
    error = 1 - model.score(*wide_rows(rng, 2000, *widths)[:2])
    assert forecast(model, samples=512).error == pytest.approx(error, abs=0.12)


@pytest.mark.parametrize("classifier", [None, LinearClassifier(), NearestMeanClassifier()])
@pytest.mark.parametrize("rule", ["estimate", "refit"])
@pytest.mark.parametrize("bridge", [LMMSE(ridge=0), CCA()])
def test_unrelated_wide_views_are_forecast_at_chance(rng, bridge, rule, classifier):
    _, y, reference = wide_rows(rng, 90, 1, 150)
    model = CrossClassifier(bridge, classifier, rule)
    model.fit(rng.normal(size=(90, 150)), y, reference=reference)
    assert forecast(model, samples=512).error > 0.5


def test_the_noise_model_adds_the_error_covariance():
    (measured, y, reference), *_ = drawn()
    for bridge, space in [(LMMSE(ridge=0), "auto"), (CCA(ridge=0), "reference")]:
        model = CrossClassifier(bridge, space=space).fit(measured, y, reference=reference)
        noise, result = model.bridge_.error_covariance_, forecast(model, samples=8)
        noisy = [(mean, own + noise) for mean, own in naive.class_gaussians(reference, y)]
        expected = naive.table(noisy, "bhattacharyya")
        assert_allclose(result.noise_model_distances, expected, atol=1e-7)
        assert_allclose(result.noise_model_bounds, error_bounds(expected, result.priors), 1e-6)


def test_thesis_section_6_1(backend):
    *views, noisy = iris.coefficients().values()
    assert (np.round(views, 2).tolist(), round(noisy, 3)) == ([0.84, 0.24, 0.24], 0.884)
    assert_allclose(list(iris.errors().values()), [0.29, 0.03, 0.03, 0.15])


def test_priors_weigh_the_classes():
    (measured, y, reference), *_ = drawn()
    names = np.array(["c", "b", "a"])[y]
    model = CrossClassifier(rule="channel").fit(measured, names, reference=reference)
    result = forecast(model, priors={"a": 1, "b": 0, "c": 0})
    assert result.error == pytest.approx(1 - result.confusion[0, 0])
    assert_allclose(forecast(model).priors, PRIORS[::-1], atol=0.01)
    model.set_params(classifier__priors=[0.1, 0.1, 0.8]).fit(measured, names, reference=reference)
    assert_allclose(forecast(model).priors, [0.1, 0.1, 0.8])


def test_it_is_seeded_and_changes_nothing(backend):
    (measured, y, reference), *_ = drawn()
    model = CrossClassifier(CCA()).fit(measured, y, reference=reference)
    before, result = model.predict_proba(measured[:5]), forecast(model)
    with options(threads=1):
        assert_array_equal(forecast(pickle.loads(pickle.dumps(model))).confusion, result.confusion)
    assert 0 < abs(forecast(model, seed=1).error - result.error) < 6 * result.standard_error < 0.01
    assert_array_equal(model.predict_proba(measured[:5]), before)
    assert "heuristic" in repr(pickle.loads(pickle.dumps(result)))


def test_units_origins_and_redundant_columns_do_not_matter():
    (measured, y, reference), *_ = drawn()
    errors = [
        forecast(
            CrossClassifier(None, QuadraticClassifier(0), "estimate").fit(a, y, reference=b)
        ).error
        for a, b in [
            (measured, reference),
            (measured * [1e-8, 1, 1, 1e8], reference + 1e9),
            (np.c_[measured, measured[:, 0]], np.c_[reference, np.full(len(y), 0.1)]),
        ]
    ]
    assert_allclose(errors, errors[0], atol=0.003)


def test_one_view_and_a_class_of_one_row():
    (_, y, reference), _, (_, truth, new) = drawn()
    model = CrossClassifier(rule="channel").fit(reference, y)
    assert_within_a_point(forecast(model), model, (new, truth))
    result = forecast(CrossClassifier(rule="channel").fit(reference[:50], np.r_[y[:49], 3]))
    assert_allclose(result.confusion.sum(axis=1), np.ones(4))


def test_bad_input():
    (measured, y, reference), *_ = drawn()
    with pytest.raises(NotFittedError):
        forecast(CrossClassifier(rule="channel"))
    with pytest.raises(ValueError, match="needs a fitted CrossClassifier"):
        forecast(QuadraticClassifier().fit(measured, y))
    model = CrossClassifier(rule="channel").fit(measured, y, reference=reference)
    for arguments, message in [
        ({"labelled": reference}, "must be a pair"),
        ({"labelled": (measured, y)}, "labelled has 4 features"),
        ({"labelled": (reference, y + 1)}, r"only one of them has \[0, 3\]"),
        ({"labelled_measured": (measured * np.nan, y)}, "labelled_measured contains NaN"),
        ({"priors": [0.5, 0.5]}, "the classes are"),
        ({"samples": 0}, "samples must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            forecast(model, **arguments)
