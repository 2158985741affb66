import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer

import fastcross as fc
from fastcross.data import row_source
from fastcross.data.sources import source_of
from tests.holders import Chunked

ROWS, LABELS = np.arange(120.0).reshape(40, 3), np.arange(40)
HOLDERS = [np.asarray, Chunked, lambda rows: da.from_array(rows, ((10, 0, 1, 29), 2))]


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("hold", HOLDERS)
def test_without_takes_the_other_rows_in_bounded_parts(hold, monkeypatch):
    monkeypatch.setattr(row_source, "_COPIED_ITEMS", 20)
    dropped = np.array([39, 10, 10, 0, 5, 6, 7, 8, 9])
    source = source_of(hold(ROWS), None, LABELS)
    parts = source.without(dropped, lambda *blocks: [blocks])
    rows, nothing, labels = zip(*parts, strict=True)
    assert_array_equal(np.concatenate(rows), np.delete(ROWS, dropped, 0))
    assert_array_equal(np.concatenate(labels), np.delete(LABELS, dropped))
    assert set(nothing) == {None}
    assert all(0 < len(part) <= 5 for part in rows)
    with pytest.raises(ValueError, match="no rows are left"):
        source.without(LABELS, lambda *blocks: [blocks])


@pytest.mark.parametrize("method", ["mapped", "kept"])
@pytest.mark.parametrize("hold", HOLDERS)
def test_several_arrays_and_results(hold, method):
    def function(first_row, rows, nothing, labels):
        return rows[:] + labels[:, None], nothing, first_row + np.arange(len(labels))

    total, nothing, numbers = getattr(source_of(hold(ROWS), None, LABELS), method)(function)
    assert_array_equal(total, ROWS + LABELS[:, None])
    assert_array_equal(numbers, LABELS)
    assert nothing is None


def test_like_spares_the_trial():
    calls = []
    lazy = source_of(da.from_array(ROWS, 10)).mapped(
        lambda *_: calls.append(1) or 1 / 0, like=lambda: np.empty((0, 2), np.int8)
    )
    assert (lazy.shape, lazy.dtype, calls) == ((40, 2), np.int8, [])


def test_a_model_that_refuses_a_row_of_zeros(rng):
    X, y = rng.uniform(1, 2, (40, 3)), LABELS % 2
    positive = make_pipeline(PowerTransformer("box-cox"), LogisticRegression())
    model = fc.CrossClassifier(fc.LMMSE(0), positive, rule="estimate").fit(X, y, reference=X - 0.5)
    with pytest.raises(ValueError, match="positive"):
        model.predict(np.zeros((1, 3)))
    assert_array_equal(model.predict(da.from_array(X, 15)), model.predict(X))


@pytest.mark.parametrize("dtype", ["int64", "Int64", "category", "string", "boolean"])
def test_frames_of_any_dtypes(rng, dtype):
    frame = pd.DataFrame({"a": rng.normal(size=40), "b": LABELS % 3 == 0, "c": LABELS})
    frame = frame.astype({"c": "Int64"}).assign(y=pd.Series(LABELS % 2).astype(dtype))
    lazy = dd.from_pandas(frame, 3)
    result, expected = (
        fc.leave_one_out(fc.LinearClassifier(), f[f.c > 3][list("abc")], f[f.c > 3].y)
        for f in (lazy, frame)
    )
    assert_allclose(result.probabilities, expected.probabilities)
    assert_array_equal(result.classes, expected.classes, strict=True)
    assert_array_equal(result.predictions, expected.predictions)
    frame.loc[30, "c"] = None
    with pytest.raises(ValueError, match="NaN at row 30, column 2"):
        fc.Moments.of(dd.from_pandas(frame, 3)[list("abc")])


def test_masked_labels_that_stay_on_the_workers():
    labels = da.ma.masked_equal(da.from_array(LABELS, 15), 31) % 2
    with pytest.raises(ValueError, match="labels has no label at row 31"):
        fc.Moments.of(da.from_array(ROWS, 15), labels)


QUERY_PLANNING = """
import dask
dask.config.set({"array.query-planning": True})
import dask.array as da, numpy as np, fastcross as fc

X, y = np.random.default_rng(0).normal(size=(40, 4)), np.arange(40) % 2
X[7] *= 1e9  # its fold reads the other blocks

def answers(X, y, model=fc.LinearClassifier(1.0)):
    return (
        model.fit(X, y).predict_proba(X), model.score(X, y), fc.nearest(X, X, 2)[0],
        fc.leave_one_out(model, X, y).probabilities, fc.leave_out(model, X, y, cv=2).error,
        fc.CrossMatcher(fc.LMMSE(1.0)).fit(X[8:], X[8:]).enroll(X[8:]).enroll(X[:7]).search(X[8:])[1],
    )

with fc.options(backend="c"):
    lazy = dask.compute(*answers(da.from_array(X, (15, 2)), da.from_array(y, 25)))
    for answer, expected in zip(lazy, answers(X, y)):
        np.testing.assert_allclose(answer, expected, atol=1e-5)
"""


def test_query_planning():
    """Dask reads the setting as it is imported."""
    pytest.importorskip("dask", minversion="2025.2")
    subprocess.run([sys.executable, "-c", QUERY_PLANNING], check=True)
