"""Classes with far fewer rows than features give what whole matrices give."""

import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone

import fastcross as fc
from fastcross.classifiers import subspaces
from fastcross.linalg import factored
from fastcross.linalg.sample import Sample
from tests.twins import assert_close

SIZES = [1, 2, 3, 5, 5, 7, 8, 9]


def rows(rng, width=24, sizes=SIZES):
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x = rng.normal(size=(len(sizes), width))[y] + rng.normal(size=(len(y), width)) * (
        1 + y[:, None] % 3
    )
    return x, y


def pairs(rng, count=60, width=24):
    x, y = rows(rng, width, [count // 6] * 6)
    return x + 0.5 * rng.normal(size=x.shape), x, y


@pytest.fixture
def thin(monkeypatch):
    """Calling it makes small problems thin."""

    def lower_limits():
        monkeypatch.setattr(factored, "LEAST_ITEMS", 0)
        monkeypatch.setattr(factored, "LEAST_WIDTH", 0)

    return lower_limits


def is_factored(classifier):
    return isinstance(classifier.model_.statistics.moments.scatter, factored.Factored)


def test_it_is_the_textbook_classifier(backend, rng, thin):
    thin()
    (x, y), queries = rows(rng), rng.normal(size=(9, 24))
    model, scores = fc.QuadraticClassifier(0.7).fit(x, y), []
    for code, size in enumerate(SIZES):
        centred, gaps = (
            x[y == code] - x[y == code].mean(axis=0),
            queries - x[y == code].mean(axis=0),
        )
        covariance = (centred.T @ centred + 0.7 * np.eye(24)) / max(size - 1, 1)
        distances = (gaps * np.linalg.solve(covariance, gaps.T).T).sum(axis=1)
        scores.append(np.log(size) - (distances + np.linalg.slogdet(covariance)[1]) / 2)
        assert_close(model.covariances_[code], covariance)
    assert is_factored(model)
    assert_close(model.predict_log_proba(queries), (scores - np.logaddexp.reduce(scores)).T)
    with pytest.raises(ValueError, match="class 0 is singular"):
        fc.QuadraticClassifier(0).fit(x, y)


@pytest.mark.parametrize("width", [24, 60])
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"pooling": 4},
        {"pooling": None, "degrees_of_freedom": 4},
        {"ridge": 0.1, "pooling": 3, "scales": SIZES},
    ],
    ids=str,
)
def test_factors_give_what_whole_matrices_do(rng, thin, width, given):
    (x, y), queries = rows(rng, width), rng.normal(size=(9, width))
    x[:, 3] = 2.0
    weights = rng.uniform(0.5, 2, len(y)) if "scales" in given else None
    model = fc.QuadraticClassifier(**({"scales": "auto"} | given))
    whole, folds = clone(model).fit(x, y, sample_weight=weights), fc.leave_one_out(model, x, y)
    thin()
    model.fit(x, y, sample_weight=weights)
    assert_close(model.predict_log_proba(queries), whole.predict_log_proba(queries), 1e-7)
    assert_close(fc.leave_one_out(model, x, y).probabilities, folds.probabilities, 1e-7)
    assert is_factored(model) or not given


@pytest.mark.parametrize("first", [3, 30])
def test_batches_give_one_fit(rng, thin, first):
    """The first 30 rows are of two classes, which are not thin by themselves."""
    thin()
    (x, y), queries = rows(rng, sizes=[15, 15, *SIZES]), rng.normal(size=(9, 24))
    order = np.append(
        np.argsort(y, kind="stable")[:first], rng.permutation(np.argsort(y, kind="stable")[first:])
    )
    model, weights = fc.QuadraticClassifier(0.5, pooling=3), rng.uniform(0.5, 2, len(y))
    for batch in np.split(order, [first, 45, 46]):
        model.partial_fit(x[batch], y[batch], sample_weight=weights[batch])
    assert is_factored(model)
    assert_close(
        model.predict_proba(queries),
        clone(model).fit(x, y, sample_weight=weights).predict_proba(queries),
    )


@pytest.mark.parametrize("scales", [None, np.arange(1.0, 9)])
@pytest.mark.parametrize("pooling", [None, 4])
def test_the_channel_of_labelled_pairs_is_exact(rng, thin, pooling, scales):
    (measured, reference, y), labelled = pairs(rng, 36), rows(rng)
    model = fc.CrossClassifier(
        fc.LMMSE(1), fc.QuadraticClassifier(2, pooling=pooling, scales=scales)
    )
    given = {"reference": reference, "labelled": labelled}
    expected = model.fit(measured, y, **given).predict_log_proba(measured)
    thin()
    assert_close(model.fit(measured, y, **given).predict_log_proba(measured), expected)
    assert is_factored(model.classifier_)


def test_the_channel_keeps_leading_directions_and_saves_only_those(
    rng, thin, monkeypatch, tmp_path
):
    (measured, reference, _), labelled = pairs(rng), rows(rng)
    model = fc.CrossClassifier(fc.LMMSE(1), fc.QuadraticClassifier(2, pooling=20))
    given = {"reference": reference, "labelled": labelled}
    expected = model.fit(measured, **given).predict_log_proba(measured)
    thin()
    assert_close(model.fit(measured, **given).predict_log_proba(measured), expected)
    monkeypatch.setattr(subspaces, "_DIRECTIONS", 4)
    assert_close(
        model.fit(measured, **given).predict_log_proba(measured), expected
    )  # a given ridge
    cut = model.set_params(directions=4).fit(measured, **given).predict_log_proba(measured)
    assert 1e-3 < np.abs(np.exp(cut) - np.exp(expected)).mean() < 0.02
    fc.save(model, tmp_path / "model")
    loaded = fc.load(tmp_path / "model")
    assert_close(loaded.predict_log_proba(measured), cut)
    assert_close(loaded.classifier_.means_, model.classifier_.means_)
    with pytest.raises(ValueError, match="joblib"):
        loaded.classifier_.predict(reference)


def test_the_default_channel_resolves_to_its_directions(rng, thin, monkeypatch):
    (measured, reference, _), labelled = pairs(rng), rows(rng)
    thin()
    monkeypatch.setattr(subspaces, "_DIRECTIONS", 2)
    given = {"reference": reference, "labelled": labelled}
    model = fc.CrossClassifier(classifier=fc.QuadraticClassifier(pooling=5)).fit(measured, **given)
    again = model.resolved()
    assert again.directions == 2
    assert_close(
        again.fit(measured, **given).predict_proba(measured), model.predict_proba(measured)
    )
    with pytest.raises(ValueError, match="directions must be a whole number"):
        again.set_params(directions=0).fit(measured, **given)


def test_separability_is_that_of_whole_matrices(rng, thin):
    x, y = rows(rng)
    expected = fc.separability(x, y)
    thin()
    assert_close(fc.separability(x, y), expected, 1e-7)


def test_no_whole_matrices_are_formed(rng):
    x, y = rows(rng, 128, [3] * 300)
    tracemalloc.start()
    fc.QuadraticClassifier(1.0, pooling=5).partial_fit(x[:500], y[:500]).partial_fit(
        x[500:], y[500:]
    )
    fc.CrossClassifier(fc.LMMSE(1.0, pca=8), fc.QuadraticClassifier(1.0)).fit(
        x + rng.normal(size=x.shape), y, reference=x
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 300 * 128**2 / 2


@pytest.mark.parametrize("weighted", [False, True])
def test_the_pooled_scatter_of_many_classes_is_the_sum_of_theirs(rng, weighted):
    x, y = rows(rng, 130, [3] * 70)
    x[:, 5] = 0.1
    weights = rng.uniform(1, 2, len(y)) * (y != 69) * (np.arange(len(y)) > 0) if weighted else None
    pooled, full = (fc.Moments.of(x, y, weights=weights, form=form) for form in ("pooled", "full"))
    assert_close(pooled.scatter[0], full.scatter.sum(axis=0))
    assert_close(pooled.means, full.means)
    assert not pooled.scatter[0, 5].any()


@pytest.mark.parametrize("weighted", [False, True])
def test_factors_lose_rows(weighted, rng, thin):
    """A forecast's folds rely on this to train on more rows than the subset has."""
    thin()
    x, y = rows(rng)
    x[y == 3], x[np.flatnonzero(y == 5)[:3]] = 1.0, 2.0  # copies lower the rank
    x, gone = x * np.logspace(-4, 4, 24), (np.arange(len(y)) % 3 == 0) | (y == 1)
    weights = rng.uniform(0.5, 2, len(y)) if weighted else np.ones(len(y))
    whole = Sample.of([x], y, weights=weights if weighted else None)
    left = whole.without([x[gone]], y[gone], np.inf, weights[gone] if weighted else None).moments
    assert isinstance(left.scatter, factored.Factored)
    assert left.labels.tolist() == sorted(set(y[~gone]))
    for code, scatter in zip(left.labels, left.scatter, strict=True):
        own, units = ~gone & (y == code), np.outer(x.std(axis=0), x.std(axis=0))
        expected = np.cov(x[own].T, aweights=weights[own], ddof=0) * weights[own].sum()
        np.testing.assert_allclose(scatter / units, expected / units, atol=1e-9)
