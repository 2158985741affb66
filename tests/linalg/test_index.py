"""A `SearchIndex` gives what `nearest` gives, however it was filled and stored."""

import copy
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastcross as fc
from fastcross.kernels.codes import Codes
from fastcross.runtime import thresholds
from tests.naive import distances as naive

M, WIDTH = 3000, 67
HARD = {
    "noise": lambda rows, rng: rows,
    "ties": lambda rows, rng: (rows[rng.integers(300, size=len(rows))] > 1).astype("u1"),
    "offset": lambda rows, rng: 1e9 + rows,
    "far clusters": lambda rows, rng: rows + 1e5 * rows[np.arange(len(rows)) % 3],
    "one loud feature": lambda rows, rng: (rows * np.r_[1e4, np.ones(WIDTH - 1)]).astype("f4"),
    "outliers later": lambda rows, rng: (
        rows * np.r_[np.ones(M), 10.0 ** np.arange(0, 40, 2)][:, None]
    ),
}


@pytest.fixture(autouse=True)
def codes_for_one_query(monkeypatch):
    monkeypatch.setattr(thresholds, "CODED_SCAN", 0)


@pytest.fixture
def rows(rng):
    return rng.standard_normal((M + 20, WIDTH), "f4")


@pytest.mark.parametrize("kind", HARD)
def test_an_index_filled_in_parts_is_exact(every_kernel, rows, rng, kind):
    gallery = HARD[kind](rows, rng)
    queries = np.r_[gallery[-4:], gallery[:35] + rows[35:70]]
    index = fc.SearchIndex()
    for part in np.split(gallery, [1, 900, 2100, M, M + 5, M + 6]):
        index.add(part)
    distances, indices = naive.nearest(queries, gallery, 70)
    for n, k in [(1, 1), (39, 3), (6, 70)]:
        found = index.search(queries[:n], k)
        assert_array_equal(found[1], indices[:n, :k])
        assert_allclose(found[0], distances[:n, :k], rtol=1e-13)


@pytest.mark.parametrize("n", [1, 70])
def test_threads_change_nothing(backend, monkeypatch, rows, n):
    monkeypatch.setattr(thresholds, "SMALL_JOB", 1000)
    with fc.options(threads=3):
        found = fc.SearchIndex(rows).search(rows[-n:] + 0.5, 2)
    assert_array_equal(found[1], naive.nearest(rows[-n:] + 0.5, rows, 2)[1])


def test_codes_resolve_ordinary_queries(every_kernel, rows):
    """The answers would be right even if the codes ruled nothing out."""
    found = np.empty((20, 5)), np.empty((20, 5), np.int64)
    assert Codes.of(rows[:M]).search(rows[M:], rows[:M], *found) == 0


def test_a_covariance(rows, rng):
    covariance = np.cov(rng.normal(size=(WIDTH, 200)))
    expected = fc.nearest(rows[M:], rows[:M], 3, covariance=covariance)
    assert_array_equal(
        fc.SearchIndex(rows[:M], covariance=covariance).search(rows[M:], 3), expected
    )
    index = fc.SearchIndex(covariance=covariance).add(rows[:9]).add(rows[9:M])
    assert_allclose(index.search(rows[M:], 3), expected, rtol=1e-12)


def test_later_edits_and_copies_leave_an_index_alone(rows):
    gallery, expected = rows[:M].copy(), fc.nearest(rows[M:], rows[:M], 2)
    index = fc.SearchIndex(gallery)
    gallery[:] = 0
    copy.copy(index).add(rows[M:])
    assert_array_equal(index.search(rows[M:], 2), expected)


def test_rows_added_one_by_one_are_seldom_packed_again(monkeypatch, rows):
    packed, kept = [], Codes.kept
    monkeypatch.setattr(thresholds, "CODED_ITEMS", 0)
    monkeypatch.setattr(Codes, "kept", lambda part: packed.append(len(part)) or kept(part))
    index = fc.SearchIndex()
    for row in rows[:512]:
        index.add(row[None])
    assert sum(packed) < 512 * np.log2(512)


def test_memory(rows):
    gallery = np.tile(rows, 2)
    assert gallery.nbytes < fc.SearchIndex(gallery).nbytes < 1.3 * gallery.nbytes


def test_stored_indexes_answer_alike_and_take_more_rows(backend, rows, tmp_path):
    index, path = fc.SearchIndex(rows[:2900]).add(rows[2900:M]), tmp_path / "index.npz"
    fc.save(index, path)
    for opened in (pickle.loads(pickle.dumps(index)), fc.load(path), fc.load(path, mmap=True)):
        assert_array_equal(opened.search(rows[M:], 3), fc.nearest(rows[M:], rows[:M], 3))
        assert_array_equal(opened.add(rows).search(rows[M:])[1][:, 0], np.arange(2 * M, 2 * M + 20))


def test_a_memory_map_is_not_read_and_a_short_file_is_refused(rows, tmp_path):
    fc.save(fc.SearchIndex(np.tile(rows, 4)), path := tmp_path / "index.npz")
    fc.load(path).search(np.tile(rows[:1], 4))
    tracemalloc.start()
    fc.load(path, mmap=True).search(np.tile(rows[:1], 4))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10
    (short := tmp_path / "short.npz").write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(ValueError, match="damaged or cut short"):
        fc.load(short, mmap=True)


def test_frames_and_dask(rows):
    frame, expected = pd.DataFrame(rows).add_prefix("x"), fc.nearest(rows[:9] + 1, rows, 2)
    index = fc.SearchIndex(frame[:M]).add(da.from_array(rows[M:], 7))
    assert_array_equal(index.search(frame[:9] + 1, 2), expected)
    assert_array_equal(da.compute(*index.search(da.from_array(rows[:9] + 1, 4), 2)), expected)
    for call in (index.add, index.search):
        with pytest.raises(ValueError, match="column"):
            call(frame[frame.columns[::-1]])


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN at row 2, column 5"), (-np.inf, "infinity at row 2"), (1e200, "too large")],
)
def test_bad_values_change_nothing(rows, value, message):
    index, bad = fc.SearchIndex(rows), np.ones((4, WIDTH))
    bad[2, 5] = value
    for call, name in [(index.add, "rows"), (index.search, "queries"), (fc.SearchIndex, "gallery")]:
        with pytest.raises(ValueError, match=f"{name} .*{message}"):
            call(bad)
    assert len(index) == len(rows)
    assert_array_equal(index.search(rows[:3], 2), fc.nearest(rows[:3], rows, 2))


def test_bad_shapes(rows, tmp_path):
    fc.save(fc.SearchIndex(), tmp_path / "empty.npz")
    with pytest.raises(ValueError, match="empty"):
        fc.load(tmp_path / "empty.npz", mmap=True).search(rows)
    with pytest.raises(ValueError, match="rows has 3 features, but the index has 67"):
        fc.SearchIndex(rows).add(rows[:, :3])
    with pytest.raises(ValueError, match="gallery has 67 features, but covariance has 2"):
        fc.SearchIndex(rows, covariance=np.eye(2))
    with pytest.raises(ValueError, match="the size of the index"):
        fc.SearchIndex(rows[:2]).search(rows, 3)


def test_a_matcher_searches_the_entries_that_came_after_its_codes(rows):
    matcher = fc.CrossMatcher(fc.LMMSE(ridge=1.0), "estimate").fit(
        rows[:200] + rows[200:400], rows[:200]
    )
    for part in np.split(rows, [2000, 2010, 2020]):
        points = matcher.enroll(part).transform_reference(rows[: len(matcher.ids_)])
        expected = naive.nearest(matcher.transform(3 * part[-5:]), points, 2)[1]
        assert_array_equal(matcher.search(3 * part[-5:], 2)[1], expected)
