"""A weight is a frequency, and leave-one-out with weights equals a literal refit."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict

import fastcross as fc
from tests.naive.models import two_views

QUADRATIC = fc.QuadraticClassifier(1.0, ridge_rows=2.0, pooling=5.0)
BRIDGES = [
    fc.LMMSE(1.0),
    fc.LMMSE(1.0, pca=3),
    fc.CCA(2, 1.0),
    fc.GridBridge((1.0, 1.0), band=1, band_ridge=1.0),
]
CLASSIFIERS = [
    QUADRATIC, fc.QuadraticClassifier(1.0), fc.LinearClassifier(1.0, "uniform"), fc.NearestMeanClassifier(),
    *(fc.CrossClassifier(b, QUADRATIC, r) for b in BRIDGES[:3] for r in ("channel", "estimate", "refit")),
    fc.CrossClassifier(fc.CCA(2, 1.0, pca=3), fc.NearestMeanClassifier()),
    fc.CrossClassifier(BRIDGES[3], fc.LinearClassifier(1.0)),
    fc.CrossClassifier(Ridge(), LogisticRegression(tol=1e-12, solver="newton-cholesky")),
]  # fmt: skip
AUTOMATIC = [
    fc.LMMSE(), fc.CCA(2), fc.GridBridge(band="auto"), fc.QuadraticClassifier(), fc.CrossClassifier(fc.LMMSE()),
    fc.CrossClassifier(),
    fc.KernelRidgeClassifier(),
    fc.CrossClassifier(rule='pseudo-label'),
]  # fmt: skip
shapes = pytest.mark.parametrize("shape", [(45, 4, 4), (24, 30, 30)], ids=["tall", "wide"])


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda e: "".join(repr(e).split())[:90])


@pytest.fixture(autouse=True)
def _quickly():
    with fc.options(backend="c"):
        yield


def views_for(model, reference):
    one_view = hasattr(model, "predict_proba") and not isinstance(model, fc.CrossClassifier)
    return {} if one_view else {"reference": reference}


def fitted(model, data, weights=None, rows=slice(None), method="fit"):
    measured, y, reference = (part[rows] for part in data)
    weights = None if weights is None else weights[rows]
    model = model if method == "partial_fit" else clone(model)
    return getattr(model, method)(measured, y, sample_weight=weights, **views_for(model, reference))


def output(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


def test_against_the_weighted_formulas(backend, rng):
    measured, y, reference = two_views(40, 4, 5)
    weights = rng.integers(1, 5, 40)
    bridge, peer = (
        m.fit(measured, reference, sample_weight=weights / 3) for m in (fc.LMMSE(2.0), Ridge(2.0))
    )
    assert_allclose(bridge.predict(measured), peer.predict(measured))
    model = fc.QuadraticClassifier(0).fit(measured, y, sample_weight=weights)
    assert_allclose(model.covariances_[1], np.cov(measured[y == 1].T, fweights=weights[y == 1]))
    assert_allclose(model.priors_, np.bincount(y, weights) / weights.sum())
    assert_allclose(model.set_params(priors="uniform").fit(measured, y).priors_, 1 / 3)


@each(BRIDGES + CLASSIFIERS + AUTOMATIC)
@shapes
def test_a_weight_repeats_its_row(model, shape, rng):
    data, weights = two_views(*shape), rng.integers(0, 4, shape[0])
    weighted = fitted(model, data, weights)
    model = weighted.resolved()
    repeated = fitted(model, data, rows=np.repeat(np.arange(shape[0]), weights))
    assert_allclose(output(weighted, data[0]), output(repeated, data[0]), atol=1e-6)


@each(CLASSIFIERS + AUTOMATIC[3:])
@pytest.mark.parametrize(("shape", "kind"), [((45, 4, 4), "any"), ((24, 30, 30), "whole")])
def test_leaving_out_equals_a_refit(model, shape, kind, rng):
    count = shape[0]
    data = measured, y, reference = two_views(*shape)
    weights = rng.integers(0, 4, count) if kind == "whole" else rng.lognormal(-1, 1, count)
    for cv in "loo", [(np.arange(8, count), np.arange(8))]:
        result = fc.leave_out(
            model, measured, y, cv=cv, sample_weight=weights, **views_for(model, reference)
        )
        for row in (0, 5):
            others = np.delete(np.arange(count), row) if cv == "loo" else cv[0][0]
            expected = output(fitted(result.estimator, data, weights, others), measured[[row]])
            assert_allclose(result.probabilities[row], expected[0], atol=1e-6)
        assert result.error == pytest.approx(
            np.average(result.predictions != result.labels, 0, weights[result.rows])
        )
    if shape[1] < count:
        with_weights, without = (
            fc.leave_one_out(
                model, measured, y, sample_weight=w, **views_for(model, reference)
            ).path
            for w in (weights, None)
        )
        assert with_weights == without


@pytest.mark.parametrize("rule", ["auto", "estimate", "refit", "channel", "pseudo-label"])
@shapes
def test_regression(rule, shape, rng):
    measured, _, reference = two_views(*shape)
    data, weights = (measured, reference.sum(axis=1), reference), rng.integers(0, 4, shape[0])
    weighted = fitted(
        fc.CrossRegressor(fc.LMMSE() if rule == "refit" else None, rule=rule), data, weights
    )
    repeated = fitted(weighted.resolved(), data, rows=np.repeat(np.arange(shape[0]), weights))
    assert_allclose(weighted.predict(measured), repeated.predict(measured), atol=1e-6)
    weights = weights * rng.random(shape[0])
    result = fc.leave_one_out(weighted, *data[:2], reference=reference, sample_weight=weights)
    expected = fitted(result.estimator, data, weights, slice(1, None)).predict(measured[:1])
    assert_allclose(result.predictions[:1], expected, atol=1e-6)
    assert result.path == "rank-one" or result.estimator.rule in ("refit", "channel")
    assert_allclose(result.rmse**2, np.average((result.predictions - data[1]) ** 2, 0, weights))


@pytest.mark.parametrize("rule", ["ensemble", "pseudo-label", "channel"])
def test_pairs_beside_labelled_rows(rule, rng):
    measured, y, reference = two_views(240, 4, 5)
    weights, labelled = rng.integers(0, 6, 160), (reference[160:], y[160:])

    def fit(model, rows, labels=None, weights=None):
        return clone(model).fit(
            measured[rows],
            labels,
            reference=reference[rows],
            labelled=labelled,
            sample_weight=weights,
        )

    pairs, model = np.arange(160), fc.CrossClassifier(rule=rule)
    result = fc.leave_one_out(
        model,
        measured[pairs],
        y[pairs],
        reference=reference[pairs],
        labelled=labelled,
        sample_weight=weights,
    )
    expected = fit(result.estimator, pairs[1:], y[1:160], weights[1:]).predict_proba(measured[:1])
    assert_allclose(result.probabilities[:1], expected, atol=1e-6)
    weighted, repeated = fit(model, pairs, None, weights), fit(model, np.repeat(pairs, weights))
    assert np.mean(weighted.predict(measured) == repeated.predict(measured)) > 0.95


@each([QUADRATIC, fc.CrossClassifier(fc.LMMSE()), fc.CrossClassifier()])
def test_leaving_out_on_dask(model, rng):
    data, weights = two_views(60, 4, 5), rng.integers(0, 4, 60)
    found, expected = (
        fc.leave_one_out(model, measured, y, sample_weight=weights, **views_for(model, reference))
        for measured, y, reference in ([da.from_array(part, 25) for part in data], data)
    )
    assert_allclose(found.probabilities, expected.probabilities, atol=1e-8)
    assert found.confidence_interval() == pytest.approx(expected.confidence_interval())


def test_frozen_parts(rng):
    data = measured, y, reference = two_views(40, 4, 5)
    weights, bridge = rng.integers(1, 4, 40), fc.LMMSE(1.0).fit(measured[::2], reference[::2])
    for parts in (
        (FrozenEstimator(bridge), QUADRATIC),
        (bridge, FrozenEstimator(clone(QUADRATIC).fit(reference, y))),
    ):
        model = fc.CrossClassifier(*parts)
        result = fc.leave_one_out(model, measured, y, reference=reference, sample_weight=weights)
        expected = fitted(model, data, weights, slice(1, None)).predict_proba(measured[:1])
        assert_allclose(result.probabilities[:1], expected, atol=1e-8)


@each(AUTOMATIC)
@shapes
def test_batches_dask_sparse_rows_and_storage(model, shape, rng, tmp_path):
    data, weights = two_views(*shape), rng.integers(0, 4, shape[0])
    weights[:10] = 1
    whole, batched = fitted(model, data, weights), clone(model)
    if hasattr(model, "partial_fit"):
        fitted(batched, data, None, slice(10), "partial_fit")
        fitted(batched, data, weights, slice(10, None), "partial_fit")
    else:
        batched = whole
    lazy = fitted(model, [da.from_array(part, 20) for part in data], da.from_array(weights, 20))
    thin = fitted(model, [sparse.csr_array(data[0]), data[1], sparse.csr_array(data[2])], weights)
    fc.save(whole, tmp_path / "model.npz")
    for other in (
        batched,
        lazy,
        thin,
        fc.load(tmp_path / "model.npz"),
        pickle.loads(pickle.dumps(whole)),
    ):
        assert_allclose(output(other, data[0]), output(whole, data[0]), atol=1e-6)


@each(AUTOMATIC)
def test_auto_follows_the_weights(model, rng):
    """Their scale does not matter, nor do rows of little weight."""
    measured, y, reference = two_views(400, 5, 5)
    clean, weights = (measured[:200], y[:200], reference[:200]), np.repeat([1, 1e-9], 200)
    expected = output(fitted(model, clean), measured)
    assert_allclose(
        output(fitted(model, clean, np.full(200, 1 / 200)), measured), expected, atol=0.02
    )
    spoilt = (
        np.r_[measured[:200], rng.permutation(measured[200:])],
        np.r_[y[:200], y[:199:-1]],
        reference,
    )
    found = output(fitted(model, spoilt, weights), measured)
    assert np.abs(found - expected).mean() < 0.1 * expected.std()


def test_outliers_keep_their_numbers_among_weightless_rows():
    data, weights = two_views(60, 4, 5), np.arange(60) % 3
    data[0][[40, 42]] = -999
    model = fitted(fc.LinearClassifier(), data, weights, slice(30))
    assert_array_equal(fitted(model, data, weights, slice(30, None), "partial_fit").outliers_, [40])


def test_routing_and_ids(rng):
    measured, y, _ = two_views(45, 4, 5)
    weights, folds = (
        rng.integers(1, 4, 45),
        [(np.arange(45)[np.arange(45) % 2 != k], np.arange(k, 45, 2)) for k in (0, 1)],
    )
    with config_context(enable_metadata_routing=True):
        model = clone(QUADRATIC).set_fit_request(sample_weight=True)
        expected = cross_val_predict(
            model, measured, y, cv=folds, params={"sample_weight": weights}, method="predict_proba"
        )
    ids = np.arange(100, 145)
    result = fc.leave_out(
        model, pd.DataFrame(measured, ids), y, cv=folds, sample_weight=pd.Series(weights, ids)[::-1]
    )
    assert_allclose(result.probabilities, expected, atol=1e-9)


def test_refusals():
    data = measured, y, _ = two_views(30, 4, 5)
    weights = np.arange(1.0, 31)
    for bad, message in (
        (-weights, "not negative"),
        (weights[1:], "same number"),
        (0 * weights, "zero"),
    ):
        with pytest.raises(ValueError, match=message):
            fitted(QUADRATIC, data, bad)
    for call in (
        lambda: fitted(fc.CrossClassifier(classifier=fc.NeighborsClassifier()), data, weights),
        lambda: fc.leave_one_out(fc.LVQClassifier(), measured, y, sample_weight=weights),
        lambda: fc.forecast(fitted(fc.CrossClassifier(fc.LMMSE()), data, weights)),
        lambda: fitted(fc.CCA(), data, weights).significance(),
    ):
        with pytest.raises(ValueError, match="sample_weight"):
            call()
