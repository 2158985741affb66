"""However Dask arrays are chunked, each call gives what it gives for the same rows in memory."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import fastcross as fc
from fastcross.data.sources import source_of

N = 90
NAMES = np.array(["ant", "bee", "cricket"])


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def data(rng):
    """Sorted labels, so that most blocks lack some class."""
    y = np.sort(rng.integers(3, size=N))
    reference = rng.normal(size=(N, 4)) + y[:, None] + 1e3
    return reference @ rng.normal(size=(4, 6)) + rng.normal(size=(N, 6)), NAMES[y], reference


def chunked(array, rows, columns=-1):
    return da.from_array(array, (rows, columns)[: array.ndim])


def filtered(array):
    """Chunks of unknown size, of which the first turns out empty."""
    kept = da.arange(N + 30, chunks=25) >= 30
    return chunked(np.concatenate([array[:30], array]), 25)[kept]


CHUNKINGS = {
    "alike": lambda *arrays: [chunked(array, 32) for array in arrays],
    "unlike": lambda m, y, r: (chunked(m, (1, 0, 59, 30)), chunked(y, 40), chunked(r, 50, 3)),
    "by column": lambda m, y, r: (chunked(m, -1, 2), chunked(y.astype(object), 45), chunked(r, 7)),
    "unknown": lambda *arrays: [filtered(array) for array in arrays],
    "measured alone": lambda m, y, r: (chunked(m, 32), y.tolist(), r),
    "reference alone": lambda m, y, r: (m, chunked(y, 20), chunked(r, 32)),
    "images": lambda m, y, r: (da.from_array(m.reshape(N, 2, 3), (40, 1, 2)), y, chunked(r, 32)),
}


def assert_same_result(result, expected):
    predictions, probabilities, labels, rows = dask.compute(
        result.predictions, result.probabilities, result.labels, result.rows
    )
    assert_array_equal(predictions, expected.predictions)
    assert_array_equal(labels, expected.labels)
    assert_array_equal(rows, expected.rows)
    assert (probabilities is None) == (expected.probabilities is None)
    if probabilities is not None:
        assert_allclose(probabilities, expected.probabilities, atol=1e-6)
    assert_array_equal(result.confusion, expected.confusion)
    assert (repr(result), result.recomputed) == (repr(expected), expected.recomputed)


@pytest.mark.parametrize("chunking", CHUNKINGS)
def test_fit_predict_and_leave_one_out(data, chunking):
    measured, y, reference = CHUNKINGS[chunking](*data)
    model = fc.CrossClassifier().fit(measured, y, reference=reference)
    expected = fc.CrossClassifier().fit(*data[:2], reference=data[2])
    assert_array_equal(model.predict(measured), expected.predict(data[0]))
    assert_allclose(model.predict_proba(measured), expected.predict_proba(data[0]), atol=1e-7)
    assert b"dask" not in pickle.dumps(model)
    assert_same_result(
        fc.leave_one_out(model, measured, y, reference=reference),
        fc.leave_one_out(expected, *data[:2], reference=data[2]),
    )
    assert np.isnan(measured.shape[0]) == (chunking == "unknown")  # the input is as it was


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (fc.QuadraticClassifier(), "predict"),
        (fc.LinearClassifier(), "predict_proba"),
        (fc.NearestMeanClassifier(), "predict"),
        (fc.NeighborsClassifier(), "predict"),
        (fc.LVQClassifier(), "predict"),
        (fc.CrossClassifier(classifier=LogisticRegression(C=0.01, max_iter=999)), "predict"),
        (fc.LMMSE(), "predict"),
        (fc.CCA(2), "transform"),
        (fc.EntropySelector(3), "transform"),
        (fc.FisherSelector(3), "transform"),
        (fc.PrincipalComponents(2), "transform"),
        (fc.LinearClassifier(), "predict_log_proba"),
        (fc.SequentialSelector(2), "transform"),
        (fc.BranchAndBoundSelector(2), "transform"),
        (fc.ShapeSelector(2), "transform"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_results_are_lazy(data, model, method, backend):
    measured, y, reference = data
    measured = measured - measured.mean(axis=0)
    target = reference if isinstance(model, fc.LMMSE | fc.CCA) else y
    rows = chunked(measured, 32, 4)
    fitted, expected = (
        clone(model).fit(rows, chunked(target, 50)),
        clone(model).fit(measured, target),
    )
    lazy, wanted = getattr(fitted, method)(rows), getattr(expected, method)(measured)
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (wanted.shape, wanted.dtype)
    if hasattr(expected, "scores_"):
        assert_allclose(fitted.scores_, expected.scores_, rtol=1e-9)
    fitted.fit(measured[::-1] * 2, target)  # a later fit must not reach it
    if wanted.dtype.kind == "U":
        assert_array_equal(lazy, wanted)
    else:
        assert_allclose(lazy, wanted, atol=1e-7)


def test_moments_and_partial_fit(data):
    measured, y, _ = data
    moments = fc.Moments.of(chunked(measured, 4), chunked(y, 7))
    for place, name in enumerate(NAMES):
        assert_allclose(moments.covariances[place], np.cov(measured[y == name].T), rtol=1e-9)
    model = fc.QuadraticClassifier().partial_fit(measured[:5], y[:5])
    model.partial_fit(chunked(measured[5:], 30), chunked(y[5:], 30), classes=NAMES)
    assert_allclose(model.means_, moments.means)
    with pytest.raises(ValueError, match="'cricket' is not among classes"):
        model.partial_fit(chunked(measured, 30), chunked(y, 30), classes=NAMES[:2])


MODELS = {
    "CCA": lambda *_: fc.CrossClassifier(fc.CCA(2), fc.NearestMeanClassifier()),
    "PCA": lambda *_: fc.CrossClassifier(fc.LMMSE(pca=3), rule="estimate"),
    "no shortcut": lambda *_: fc.CrossClassifier(fc.LMMSE(pca=3), rule="refit"),
    "neighbours": lambda *_: fc.CrossClassifier(classifier=fc.NeighborsClassifier()),
    "keeps its rows": lambda *_: fc.CrossClassifier(fc.CCA(2), fc.NeighborsClassifier()),
    "frozen": lambda x, y: fc.CrossClassifier(
        classifier=FrozenEstimator(LinearSVC(dual=False).fit(x, y))
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_leave_one_out_of_each_kind(data, name):
    measured, y, reference = (array[::2] for array in data)
    model = MODELS[name](reference, y)
    assert_same_result(
        fc.leave_one_out(model, chunked(measured, 20), chunked(y, 9), reference=reference),
        fc.leave_one_out(model, measured, y, reference=reference),
    )


def test_a_giant_row_and_a_class_of_one_equal_literal_refits(data, backend):
    measured, y, _ = data
    measured[50, 0] *= 1e9
    y[70] = "dodo"
    model = fc.LinearClassifier(ridge=1.0)
    result = fc.leave_one_out(model, chunked(measured, 32), chunked(y, 32))
    assert result.recomputed
    probabilities = result.probabilities.compute()
    for row in (0, 50, 70):
        refit = clone(model).fit(np.delete(measured, row, 0), np.delete(y, row))
        known = np.isin(result.classes, refit.classes_)
        assert_allclose(
            probabilities[row, known], refit.predict_proba(measured[[row]])[0], atol=1e-5
        )


def test_wide_rows_and_other_folds(data, rng):
    wide, y, model = rng.normal(size=(30, 50)), data[1][::3], fc.LinearClassifier()
    assert_same_result(
        fc.leave_one_out(model, chunked(wide, 8, 20), chunked(y, 8)),
        fc.leave_one_out(model, wide, y),
    )
    for other in (model, LogisticRegression()):
        assert_same_result(
            fc.leave_out(other, chunked(wide[:, :3], 8), chunked(y, 8), cv=3),
            fc.leave_out(other, wide[:, :3], y, cv=3),
        )


@pytest.mark.parametrize("lazy_queries", [False, True])
@pytest.mark.parametrize("shard", [None, 4, (0, 89, 1)])
def test_nearest_keeps_ties_in_order(rng, lazy_queries, shard, backend):
    queries, gallery = rng.integers(3, size=(2, N, 3))
    found = fc.nearest(
        chunked(queries, 50, 2) if lazy_queries else queries,
        chunked(gallery, shard) if shard else gallery,
        k=7,
    )
    assert all(isinstance(side, da.Array) == lazy_queries for side in found)
    distances, indices = dask.compute(*found)
    every = np.linalg.norm(queries[:, None] - gallery, axis=2)
    assert_array_equal(indices, every.argsort(axis=1, kind="stable")[:, :7])
    assert_array_equal(distances, np.sort(every)[:, :7])


def test_nearest_with_a_covariance(data):
    rows, covariance = data[0], np.cov(data[0].T)
    found = fc.nearest(rows[:9], filtered(rows), 3, covariance=covariance)
    assert_array_equal(found, fc.nearest(rows[:9], rows, 3, covariance=covariance))


def test_frames_keep_their_column_names(data):
    pytest.importorskip("pyarrow")
    import dask.dataframe as dd

    frame = dd.from_array(data[2], 40, columns=list("abcd"))
    model = fc.LinearClassifier().fit(frame, data[1])
    assert_array_equal(model.predict(frame), clone(model).fit(data[2], data[1]).predict(data[2]))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("dcba")])


@pytest.mark.parametrize("lazy_probes", [False, True])
@pytest.mark.parametrize("sharded", [False, True])
def test_matcher(data, lazy_probes, sharded):
    measured, _, reference = data
    ids, shards = np.arange(N) // 2, chunked(reference, 20, 3) if sharded else reference
    expected = fc.CrossMatcher().fit(measured, reference).enroll(reference, ids).forget([7])
    matcher = fc.CrossMatcher().fit(chunked(measured, 32), shards)
    matcher.enroll(reference[:9], ids[:9]).enroll(shards[9:80], ids[9:80])
    matcher.enroll(reference[80:], ids[80:]).forget([7])
    probes = da.from_array(measured.reshape(N, 2, 3), 50) if lazy_probes else measured
    for rows, options in [(slice(None), {"k": 3, "threshold": 4.0}), (slice(1), {})]:
        found = matcher.search(probes[rows], **options)
        assert isinstance(found[1], da.Array) == (lazy_probes and not sharded)
        scores, names = expected.search(measured[rows], **options)
        assert_allclose(found[0], scores, atol=1e-7)
        assert_array_equal(found[1], names)
    assert b"dask" not in pickle.dumps(matcher)
    assert_array_equal(
        fc.evaluate_gallery(matcher, probes, ids=ids).ranks,
        fc.evaluate_gallery(expected, measured, ids=ids).ranks,
    )
    with pytest.raises(ValueError, match="gallery contains NaN at row 0"):
        matcher.enroll(shards * np.nan, ids)


def test_neither_rows_nor_labels_come_to_the_caller(data, monkeypatch):
    measured, y, reference = (chunked(np.concatenate([array] * 4), 100) for array in data)
    monkeypatch.setattr(da.Array, "__array__", None)
    result = fc.leave_one_out(fc.CrossClassifier(), measured, y, reference=reference)
    assert result.confusion.trace() == round(4 * N * (1 - result.error))
    assert fc.FisherSelector(2).fit(measured, y).support_.sum() == 2


def test_kept_blocks_are_computed_once(data):
    reads = []
    rows = chunked(data[0], 30).map_blocks(lambda block: reads.append(1) or block, meta=data[0][:0])
    kept = source_of(rows).kept(lambda _, block: np.abs(block))
    both = source_of(kept).mapped(lambda first, block: (block, first + np.arange(len(block))))
    assert len(reads) == 3
    assert_array_equal(both[0], np.abs(data[0]))
    assert_array_equal(both[1], np.arange(N))
    assert len(reads) == 3


def test_messages_give_the_row_in_the_whole_array(data):
    measured, y, _ = data
    model, bad, labels = fc.LinearClassifier().fit(measured, y), measured.copy(), y.astype(object)
    bad[70, 2] = bad[88, 0] = np.inf
    labels[71] = None
    rows, good, where = chunked(bad, 30), chunked(measured, 30), "infinity at row 70, column 2"
    masked = da.ma.masked_equal(chunked(bad, 10), bad[3, 1])
    for call, message in [
        (lambda: model.fit(rows, y), f"X contains {where}"),
        (lambda: model.fit(masked, y), f"X contains {where}"),
        (lambda: model.predict(rows).compute(), f"X contains {where}"),
        (lambda: fc.EntropySelector(1).fit(rows), f"X contains {where}"),
        (lambda: fc.nearest(measured, rows), f"gallery contains {where}"),
        (lambda: fc.nearest(good, rows)[1].compute(), f"gallery contains {where}"),
        (lambda: fc.nearest(rows, good)[1].compute(), f"queries contains {where}"),
        (lambda: fc.Moments.of(good, chunked(labels, 30)), "no usable label at row 71"),
        (lambda: model.fit(good, good[:, 0]), "continuous"),
        (lambda: model.fit(good, good), "1d array"),
        (lambda: model.fit(good, chunked(y[1:], 30)), "X has 90, y has 89"),
        (lambda: model.predict(good[:, :2]), "2 features"),
        (lambda: model.predict(good[:, 0]), "one row per sample"),
        (lambda: model.predict(good[good[:, 0] > 1e9]), "0 sample"),
        (lambda: model.predict(good * 1j), "Complex"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_array_equal(model.means_, fc.LinearClassifier().fit(measured, y).means_)


def test_a_splitter_takes_chunks_of_unknown_size(rng):
    X, y = rng.normal(size=(60, 3)), np.arange(60) % 2
    unsized = da.from_array(X, 20)[da.ones(60, dtype=bool, chunks=20)]
    lazy, local = (fc.leave_out(fc.LinearClassifier(), rows, y, cv=3) for rows in (unsized, X))
    assert_allclose(lazy.probabilities, local.probabilities)
