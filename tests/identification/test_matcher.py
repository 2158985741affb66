import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastcross import CCA, LMMSE, CrossMatcher, GridBridge, evaluate_gallery, options
from tests.holders import Chunked, peak_bytes
from tests.naive import identification as naive

SCORES = ["euclidean", "estimate", "likelihood", "cosine", "neighbors"]


def assert_finds(matcher, probes, gallery, expected, k=5):
    scores, ids = matcher.enroll(gallery).search(probes, k)
    np.testing.assert_array_equal(ids, np.argsort(expected, axis=1)[:, :k])
    np.testing.assert_allclose(scores, np.sort(expected, axis=1)[:, :k], rtol=1e-7)
    alone = matcher.search(probes[3:4], k)
    np.testing.assert_array_equal(alone, (scores[3:4], ids[3:4]))


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("widths", [(9, 6), (50, 70)])
def test_cca_scores(every_kernel, rng, score, widths):
    y, x = naive.pairs(rng, 500, *widths)
    matcher = CrossMatcher(CCA(ridge=2.0), score).fit(y[:40], x[:40])
    assert_finds(
        matcher, y[40:140], x[40:], naive.cca_scores(y[:40], x[:40], y[40:140], x[40:], score, 2.0)
    )


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("width", [6, 60])
@pytest.mark.parametrize("ridge", ["auto", (3.0, 8.0), np.inf])
def test_grid_scores(backend, rng, score, width, ridge):
    y, x = naive.pairs(rng, 100, width, width)
    matcher = CrossMatcher(GridBridge(ridge), score).fit(y[:40], x[:40])
    assert_finds(
        matcher, y[40:], x[40:], naive.grid_scores(y[:40], x[:40], y[40:], x[40:], score, ridge)
    )
    expected = (y - y[:40].mean(0)) @ naive.grid_fit(y[:40], x[:40], ridge)[0] + x[:40].mean(0)
    np.testing.assert_allclose(matcher.bridge_.predict(y), expected, atol=1e-10)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("widths", [(5, 7), (50, 70)])
def test_lmmse_scores(rng, score, widths):
    y, x = naive.pairs(rng, 100, *widths)
    matcher, mean = CrossMatcher(LMMSE(2.0), score).fit(y[:40], x[:40]), x[:40].mean(0)
    estimates = LMMSE(2.0).fit(y[:40], x[:40]).predict(y[40:])
    expected = cdist(
        estimates - mean, x[40:] - mean, "cosine" if score == "cosine" else "euclidean"
    )
    if score == "likelihood":
        matcher = CrossMatcher(LMMSE(0, pca=4), score).fit(y[:40], x[:40])
        expected = naive.cca_scores(y[:40], x[:40], y[40:], x[40:], score, pca=4)
    assert_finds(matcher, y[40:], x[40:], expected)


def test_identities_with_several_entries_enrolled_in_parts(backend, rng):
    y, x = naive.pairs(rng, 400, 6, 5)
    x[100:250] = x[100] + 0.01 * rng.standard_normal((150, 5))  # one identity crowds the list
    ids = np.array(
        [f"p{i}" for i in np.r_[rng.integers(30, size=100), [7] * 150, rng.integers(30, size=150)]]
    )
    matcher = CrossMatcher(CCA(ridge=1.0), "cosine").fit(y, x)
    for part in np.split(np.arange(400), [1, 2, 3, 90, 95]):
        matcher = pickle.loads(pickle.dumps(matcher)) if len(part) == 5 else matcher
        matcher.enroll(x[part], list(ids[part]))
    every = naive.cca_scores(y, x, y, x, "cosine", 1.0)
    names, best = naive.by_identity(every, ids)
    for k in (1, 4, 30):
        scores, found = matcher.search(y, k)
        np.testing.assert_array_equal(found, names[np.argsort(best)[:, :k]])
        np.testing.assert_allclose(scores, np.sort(best)[:, :k], atol=1e-12)
    np.testing.assert_array_equal(
        matcher.search(y, 40, distinct=False)[1], ids[np.argsort(every)[:, :40]]
    )
    assert "p7" not in matcher.forget("p7").search(y, 29)[1]
    np.testing.assert_array_equal(matcher.ids_, ids[ids != "p7"])


@pytest.mark.parametrize("k", [64, 65, 300])
def test_a_long_list_for_one_probe(backend, rng, k):
    y, x = naive.pairs(rng, 340, 6, 5)
    matcher = CrossMatcher(CCA(ridge=2.0), "euclidean").fit(y[:40], x[:40])
    expected = naive.cca_scores(y[:40], x[:40], y[40:50], x[40:], "euclidean", 2.0)
    assert_finds(matcher, y[40:50], x[40:], expected, k)


def test_copies_keep_their_own_galleries(rng):
    y, x = naive.pairs(rng, 40, 4, 4, noise=0)
    first = CrossMatcher().fit(y, x).enroll(x[:20]).enroll(x[20:21])
    second = copy.copy(first)
    first.enroll(x[21:22])
    second.enroll(x[22:23])
    assert first.search(y[21:22])[1] == second.search(y[22:23])[1] == 21
    assert len(first.fit(y, x).ids_) == 0


def test_nobody(rng):
    y, x = naive.pairs(rng, 40, 4, 4, noise=0.01)
    matcher = CrossMatcher(metric="likelihood").fit(y, x).enroll(x[:2], ["al", "bo"])
    limit = matcher.search(y[:2])[0].max()
    assert matcher.search(y[:3], threshold=limit)[1].tolist() == [["al"], ["bo"], [None]]
    assert matcher.search(y[2:3], threshold=limit, nobody="unknown")[1].tolist() == [["unknown"]]
    assert matcher.search(y[2:3], threshold=limit, nobody=-1)[1].tolist() == [[-1]]


def test_a_row_at_the_mean_has_cosine_zero(every_kernel, rng):
    x = rng.integers(-9, 9, size=(32, 3)).astype(float)
    x = np.r_[x, -x]
    matcher = CrossMatcher(GridBridge(), "cosine").fit(x, x).enroll(np.r_[x[:3], np.zeros((1, 3))])
    scores, ids = matcher.search(np.r_[x[:1], np.zeros((1, 3))], 4)
    assert scores[0, ids[0] == 3] == pytest.approx(1) and (scores[1] == 1).all()
    assert (evaluate_gallery(matcher, np.zeros((64, 3)), x).ranks == 64).all()


def test_defaults_find_a_grid_only_where_there_is_one(rng):
    y, x = naive.pairs(rng, 60, 200, 200, noise=2)
    assert isinstance(CrossMatcher().fit(y, x).bridge_, GridBridge)
    assert isinstance(CrossMatcher().fit(y.reshape(60, 10, 20), x.reshape(60, 20, 10)).bridge_, CCA)
    hidden = rng.standard_normal((60, 5))
    y, x = hidden @ rng.standard_normal((2, 5, 200)) + 3 * rng.standard_normal((2, 60, 200))
    assert abs(GridBridge().fit(y, x).gain_) < 0.1


@pytest.mark.parametrize("shape", [(60, 7, 5), (30, 90, 70), (30, 80, 80), (5, 3, 4), (7000, 3, 3)])
def test_defaults_ignore_what_does_not_matter(backend, rng, shape):
    y, x = naive.pairs(rng, *shape, noise=2)
    probes, gallery = naive.pairs(rng, 20, *shape[1:])
    matcher = CrossMatcher().fit(y, x)
    expected = matcher.enroll(gallery).search(probes, 3)
    order = rng.permutation(len(y))
    moved = (
        CrossMatcher()
        .fit(1e3 * y[order] + 1e9, x[order, ::-1][:, ::-1] - 1e6)
        .enroll(gallery - 1e6)
    )
    again = matcher.resolved().fit(y, x).enroll(gallery)
    for scores, ids in (moved.search(1e3 * probes + 1e9, 3), again.search(probes, 3)):
        np.testing.assert_array_equal(ids, expected[1])
        np.testing.assert_allclose(scores, expected[0], rtol=1e-5)


@pytest.mark.parametrize("shape", [(30, 4), (12, 12), (12, 40)])
@pytest.mark.parametrize("bridge", [None, CCA(), GridBridge(), LMMSE()])
def test_the_same_rows_as_both_views(rng, shape, bridge):
    x = rng.standard_normal(shape)
    scores, ids = CrossMatcher(bridge).fit(x, x).enroll(x).search(x)
    assert np.isfinite(scores).all() and (ids[:, 0] == np.arange(len(x))).all()


@pytest.mark.parametrize("width", [6, 90])
@pytest.mark.parametrize(
    "held_as",
    [np.ndarray.tolist, np.asfortranarray, np.float32, np.uint8, pd.DataFrame, pl.DataFrame,
     lambda rows: rows.reshape(len(rows), 2, -1), lambda rows: list(rows.reshape(len(rows), 3, -1)),
     lambda rows: np.repeat(rows, 2, axis=1)[:, ::2]],
)  # fmt: skip
def test_data_as_users_hold_it(rng, held_as, width):
    y, x = (np.round(15 * view + 120).clip(0, 255) for view in naive.pairs(rng, 30, width, width))
    y.flags.writeable = x.flags.writeable = False
    expected = CrossMatcher().fit(y, x).enroll(x).search(y, 3)
    found = CrossMatcher().fit(held_as(y), held_as(x)).enroll(held_as(x)).search(held_as(y), 3)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "held_as",
    [np.asarray, lambda faces: faces[:, 1:, 2:], Chunked, lambda faces: Chunked(faces.reshape(-1, 2000))],
)  # fmt: skip
def test_large_stacks_are_read_a_block_at_a_time(rng, tmp_path, held_as):
    np.save(tmp_path / "faces.npy", rng.integers(256, size=(5000, 40, 50), dtype=np.uint8))
    faces = held_as(np.load(tmp_path / "faces.npy", mmap_mode="r"))
    matcher = CrossMatcher(CCA(ridge=0, pca=8), "cosine").fit(faces[:99], faces[:99])
    with options(threads=2):
        assert peak_bytes(lambda: matcher.forget().enroll(faces)) < 4e6  # of 10 MB as bytes
        assert peak_bytes(lambda: matcher.search(faces)) < 4e6
    np.testing.assert_array_equal(matcher.search(faces)[1][:, 0], np.arange(5000))


def test_probes_in_several_slabs(rng):
    y, x = naive.pairs(rng, 300, 8000, 8000, noise=0.1)
    matcher = CrossMatcher(GridBridge(np.inf), "cosine").fit(y[:9], x[:9]).enroll(x)
    np.testing.assert_array_equal(matcher.search(y)[1][:, 0], np.arange(300))
    y[299, 7] = np.nan
    with pytest.raises(ValueError, match="probes contains NaN at row 299, column 7"):
        matcher.search(Chunked(y.reshape(300, 80, 100)))


@pytest.mark.parametrize(
    "ids",
    [[2**63 + 5, 2**63 + 6, 7, 8], [1, 2**63 + 1, 2**63 + 2, 3], [2**60 + 1, 2**60 + 2, 0.5, 1.5]],
)
def test_ids_of_64_bits_are_not_rounded(rng, ids):
    y, x = naive.pairs(rng, 20, 4, 4, noise=0)
    matcher = CrossMatcher().fit(y, x).enroll(x[:2], ids[:2]).enroll(x[2:4], ids[2:])
    assert matcher.search(y[:4])[1][:, 0].tolist() == ids
    assert evaluate_gallery(matcher, y[:2], ids=ids[:2]).ranks.tolist() == [1, 1]
    assert matcher.forget({ids[1]}).ids_.tolist() == [ids[0], *ids[2:]]


def test_a_frozen_bridge_is_kept(rng):
    y, x = naive.pairs(rng, 60, 5, 4)
    bridge = CCA().fit(y[:30], x[:30])
    assert CrossMatcher(FrozenEstimator(bridge)).fit(y[30:], x[30:]).bridge_ is bridge
    with pytest.raises(ValueError, match="the bridge's reference view has 4"):
        CrossMatcher(FrozenEstimator(bridge)).fit(y, y)


def test_bad_input_changes_nothing(rng):
    y, x = (view.reshape(30, 2, -1) for view in naive.pairs(rng, 30, 6, 8))
    with pytest.raises(NotFittedError):
        CrossMatcher().search(y)
    with pytest.raises(ValueError, match="call enroll"):
        CrossMatcher().fit(y, x).search(y)
    matcher = CrossMatcher().fit(y, x).enroll(x, np.arange(30) // 2)
    before, holed = matcher.search(y, 3), np.where(np.arange(30)[:, None, None] == 4, np.nan, x)
    for call, message in [
        (lambda: matcher.search(y.mT), r"probes has images of shape \(3, 2\)"),
        (lambda: matcher.enroll(x.mT, range(30)), r"gallery has images of shape \(4, 2\)"),
        (lambda: matcher.search(y[0]), r"probes\[None\]"),
        (lambda: matcher.search(np.ones((2, 5))), "probes has 5 features"),
        (lambda: matcher.search(y, 16), "at most 15, the number of identities"),
        (lambda: matcher.search(y, True), "whole number"),
        (lambda: matcher.search(y, threshold=np.nan), "threshold must be"),
        (lambda: matcher.search(holed[4:5, :, :3]), "probes contains NaN at row 0"),
        (lambda: matcher.search(y * 1e200), "too large"),
        (lambda: matcher.enroll(holed, range(30)), "gallery contains NaN at row 4"),
        (lambda: matcher.enroll(x), "ids is missing"),
        (lambda: matcher.enroll(x, ["a"] * 30), "mix text and numbers"),
        (lambda: matcher.enroll(x, [b"a"] * 30), "different kinds"),
        (lambda: matcher.enroll(x, [1]), "ids has 1"),
        (lambda: matcher.forget([1, 99]), "99, who is not"),
        (lambda: matcher.fit(y, holed), "reference contains NaN at row 4"),
        (lambda: matcher.fit(y[:5], holed[:5]), "reference contains NaN at row 4"),
        (lambda: matcher.fit(y, x[:9]), "same number of rows"),
        (lambda: CrossMatcher(metric="best").fit(y, x), "metric must be one of"),
        (lambda: CrossMatcher("cca").fit(y, x), "bridge must be"),
        (lambda: CrossMatcher(GridBridge()).fit(y, x), "same grid"),
        (lambda: GridBridge().fit(x.mT, x), "images of shape"),
        (lambda: GridBridge().fit(x, x).predict(x.mT), "images of shape"),
        (lambda: GridBridge(-1).fit(x, x), "ridge must be"),
        (lambda: GridBridge(0).fit(x[:5], x[5:10]), "singular"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    np.testing.assert_array_equal(matcher.search(y, 3), before)


def test_frame_columns_in_another_order(rng):
    y, x = (pd.DataFrame(view, columns=list("abc")) for view in naive.pairs(rng, 30, 3, 3))
    matcher, turned = CrossMatcher().fit(y, x).enroll(x), x[list("cab")]
    for call in (matcher.search, matcher.enroll, lambda rows: GridBridge().fit(y, rows)):
        with pytest.raises(ValueError, match="another order"):
            call(turned)


def test_grid_search(rng):
    y, x = naive.pairs(rng, 90, 8, 7, noise=0.2)
    search = GridSearchCV(CrossMatcher(), {"bridge__pca": [1, 6], "metric": ["cosine"]}, cv=3)
    matcher = CrossMatcher(metric="cosine").fit(y[:40], x[:40])
    assert matcher.metric == "cosine"
    assert matcher.score(y[40:], x[40:]) == evaluate_gallery(matcher, y[40:], x[40:]).rank(1)
    assert search.fit(y, x).best_params_ == {"bridge__pca": 6, "metric": "cosine"}


class OnAnyTarget(GridBridge):
    """scikit-learn's checks give one target for several features; this puts it on the grid."""

    score = RegressorMixin.score

    def fit(self, measured, y=None, *, reference=None):
        return super().fit(measured, self._on_grid(measured, y))

    def partial_fit(self, measured, y=None):
        return super().partial_fit(measured, self._on_grid(measured, y))

    def _on_grid(self, measured, y):
        shape = getattr(measured, "shape", None) or np.asarray(measured).shape
        if y is None or len(shape) != 2 or not shape[0]:
            return y
        y = np.asarray(y)
        self._columns = 0 if y.ndim == 1 else slice(y.shape[1])
        columns = y.reshape(len(y), -1)
        return columns[:, np.arange(shape[1]) % columns.shape[1]]

    def predict(self, measured):
        return super().predict(measured)[:, self._columns]


@parametrize_with_checks([CrossMatcher(), OnAnyTarget()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("bridge", [CCA(2), LMMSE(), GridBridge()], ids=repr)
def test_a_frozen_bridge_refuses_a_reference_view_that_it_would_misread(rng, bridge):
    measured, reference = rng.normal(size=(2, 20, 3, 2))
    rows = measured.reshape(20, 6)
    with pytest.raises(ValueError, match="reference has images of shape"):
        CrossMatcher(FrozenEstimator(bridge.fit(measured, reference))).fit(rows, reference.mT)
    frame = pd.DataFrame(reference.reshape(20, 6), columns=list("abcdef"))
    with pytest.raises(ValueError, match="in another order"):
        CrossMatcher(FrozenEstimator(bridge.fit(rows, frame))).fit(rows, frame.iloc[:, ::-1])
