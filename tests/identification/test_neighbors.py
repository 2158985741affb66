"""An index of reference rows, searched with measured rows."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge

import fastcross as fc
from fastcross import CCA, LMMSE, CrossMatcher, GridBridge, evaluate_recall
from tests.holders import Chunked
from tests.identification.test_identification import assert_literal
from tests.identification.test_matcher import SCORES, assert_finds
from tests.naive import identification as naive

faiss = pytest.importorskip("faiss")


@pytest.mark.parametrize("landmarks", [25, 1000])
@pytest.mark.parametrize("widths", [(9, 6), (50, 70)])
def test_corrected_scores(backend, rng, widths, landmarks):
    y, x = naive.pairs(rng, 140, *widths)
    matcher = CrossMatcher(CCA(ridge=2.0), "neighbors", landmarks=landmarks).fit(y[:40], x[:40])
    expected = naive.corrected_scores(y[:40], x[:40], y[40:], x[40:], 2.0, landmarks)
    assert matcher.landmarks_ == min(landmarks, 40)
    assert_finds(matcher, y[40:], x[40:], expected)


@pytest.mark.parametrize("widths", [(4, 3), (40, 30)])
def test_corrected_folds_equal_literal_refits(rng, widths):
    scorer = partial(naive.corrected_scores, ridge=2.0, landmarks=6)
    matcher = CrossMatcher(CCA(ridge=2.0), "neighbors", landmarks=6)
    assert_literal(matcher, scorer, *naive.pairs(rng, 12, *widths))


@pytest.mark.parametrize(("curve", "landmarks"), [(0.0, 0), (1.0, 600)])
def test_the_defaults_keep_neighbors_and_correct_only_a_curve(rng, tmp_path, curve, landmarks):
    y, x = naive.embeddings(rng, 900, 40, 32, curve)
    matcher = CrossMatcher().fit(y[:600], x[:600])
    assert (matcher.metric_, matcher.landmarks_) == ("neighbors", landmarks)
    ours, likelihood = (
        evaluate_recall(FrozenEstimator(model), y[600:], x[600:], x[:600]).recall
        for model in (matcher, CrossMatcher(metric="likelihood").fit(y[:600], x[:600]))
    )
    assert ours > likelihood + 0.03
    fc.save(matcher, tmp_path / "matcher.npz")
    order = rng.permutation(600)
    others = matcher.resolved(), clone(matcher)
    for other in fc.load(tmp_path / "matcher.npz"), *(m.fit(y[order], x[order]) for m in others):
        np.testing.assert_allclose(other.transform(y), matcher.transform(y), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"landmarks": -1}, "whole number from 0"),
        ({"landmarks": None}, "whole number from 0"),
        ({"landmarks": 5}, "only metric='neighbors'"),
        ({"landmarks": 5, "metric": "neighbors", "bridge": LMMSE()}, "under a CCA"),
    ],
)
def test_bad_landmarks(rng, options, message):
    with pytest.raises(ValueError, match=message):
        CrossMatcher(**options).fit(*naive.pairs(rng, 30, 4, 3))


@pytest.mark.parametrize("metric", SCORES)
@pytest.mark.parametrize("bridge", [CCA(ridge=1.0), GridBridge(), LMMSE(1.0)])
def test_faiss_returns_the_order_of_search(rng, bridge, metric):
    y, x = (np.round(view * 64) + 10_000 for view in naive.pairs(rng, 364, 8, 8))
    matcher = CrossMatcher(bridge, metric).fit(y[:64], x[:64])  # whose means are exact
    probes, gallery = np.vstack([y[:64].mean(0), y[64:104]]), np.vstack([x[64:], x[:64].mean(0)])
    points = matcher.transform_reference(gallery).astype(np.float32)
    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points)
    expected = matcher.enroll(gallery).search(probes, 10)[1]
    for count in 1, len(probes):  # faiss has another route for few queries
        queries = matcher.transform(probes[:count]).astype(np.float32)
        np.testing.assert_array_equal(index.search(queries, 10)[1], expected[:count])


def test_transforms_take_any_rows_and_name_bad_ones(rng):
    y, x = naive.pairs(rng, 60, 5, 4)
    matcher = CrossMatcher(CCA(ridge=1.0), "neighbors", landmarks=20).fit(y, x)
    lazy = clone(matcher).fit(da.from_array(y, (25, 5)), da.from_array(x, (25, 4)))
    for name, rows, input_name in ("transform", y, "probes"), ("transform_reference", x, "gallery"):
        transform = getattr(matcher, name)
        np.testing.assert_array_equal(transform(Chunked(rows)), transform(rows))
        np.testing.assert_array_equal(transform(da.from_array(rows, 25)).compute(), transform(rows))
        np.testing.assert_allclose(getattr(lazy, name)(rows), transform(rows), atol=1e-9)
        with pytest.raises(ValueError, match="features"):
            transform(rows[:, :2])
        with pytest.raises(ValueError, match=f"{input_name}.*row 7"):
            transform(np.where(np.arange(60)[:, None] == 7, np.nan, rows))


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
@pytest.mark.parametrize("model", [LMMSE(2.0), Ridge(2.0), CrossMatcher(CCA(ridge=2.0), "cosine")])
@pytest.mark.parametrize("index", ["pairs", "others", "both"])
def test_recall_equals_literal_refits(backend, rng, model, distance, index):
    y, x = naive.pairs(rng, 130, 6, 5)
    gallery = {"pairs": x[:30], "others": x[30:], "both": x.astype(np.float32)}[index]
    y, x, expected = y[:30], x[:30], np.empty(30)
    for test in (np.arange(fold, 30, 3) for fold in range(3)):
        pairs = np.delete(y, test, axis=0), np.delete(x, test, axis=0)
        scores = cdist(Ridge(2.0).fit(*pairs).predict(y[test]), gallery, distance)
        if isinstance(model, CrossMatcher):
            scores = naive.cca_scores(*pairs, y[test], gallery, "cosine", 2.0)
        own = None if index == "others" else test
        expected[test] = naive.recalls(scores, cdist(x[test], gallery, distance), 4, own)
    given = None if index == "pairs" else Chunked(gallery)
    result = evaluate_recall(model, y, x, given, k=4, distance=distance, cv=3)
    np.testing.assert_array_equal(result.recalls, expected)
    assert result.interval()[0] < result.recall < result.interval()[1]
    assert f"Recall@4 {expected.mean():.3f}" in repr(result)


def test_copies_of_unrelated_pairs_keep_no_recall(rng):
    y, x = (np.repeat(view, 2, axis=0) for view in rng.standard_normal((2, 60, 100)))
    assert evaluate_recall(LMMSE(0.01), y, x, k=5).recall < 0.15


def test_recall_refuses_bad_input(rng):
    y, x = naive.pairs(rng, 30, 4, 3)
    narrow = FrozenEstimator(Ridge().fit(y, x[:, :2]))
    for arguments, options, message in [
        ((fc.LinearClassifier(), y, x), {}, "model must be"),
        ((LMMSE(), y, x), {"k": 30}, "at most 29"),
        ((LMMSE(), y, x), {"distance": "dot"}, "distance"),
        ((LMMSE(), y, x[:20]), {}, "rows"),
        ((LMMSE(), y, x, y), {}, "gallery has 4"),
        ((LMMSE(), y, x, x * np.inf), {"distance": "cosine"}, "gallery.*row 0"),
        ((narrow, y, x), {}, "predicts 2 features"),
        ((FrozenEstimator(CrossMatcher()), y, x), {}, "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate_recall(*arguments, **options)


def test_sentence_embeddings_keep_more_neighbors_than_procrustes(dataset):
    data = dataset("banking77")
    pairs, asked, indexed = np.split(np.random.default_rng(0).permutation(13083)[:5000], [200, 700])
    y, x = data["e5"].astype(float), data["minilm"].astype(float)
    yc, xc = y[pairs] - y[pairs].mean(0), x[pairs] - x[pairs].mean(0)
    left, _, right = np.linalg.svd(yc.T @ xc)
    rotation = left[:, :199] @ right[:199] * np.linalg.norm(xc) / np.linalg.norm(yc)
    queries = (y[asked] - y[pairs].mean(0)) @ rotation + x[pairs].mean(0)
    rival = naive.recalls(-queries @ x[indexed].T, -x[asked] @ x[indexed].T, 10).mean()
    for model in LMMSE(), CrossMatcher():
        frozen = FrozenEstimator(model.fit(y[pairs], x[pairs]))
        assert evaluate_recall(frozen, y[asked], x[asked], x[indexed]).recall > rival


def test_many_rows_of_one_feature_have_the_neighbours_that_a_few_have(rng):
    X, tests = rng.standard_normal((2, 4200, 1))
    X[:200], tests[:200] = X[:200].round(1), tests[:200].round(2)  # ties
    model = fc.NeighborsClassifier(4).fit(X, rng.integers(3, size=4200))
    expected = np.concatenate([model.predict_proba(half) for half in np.split(tests, 2)])
    np.testing.assert_array_equal(model.predict_proba(tests), expected)
