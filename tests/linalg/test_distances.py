"""`pairwise_mahalanobis` and `nearest` as users call them. tests/kernels has each route of search."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcross import nearest, options, pairwise_mahalanobis
from tests.holders import HOLDERS, Chunked, peak_bytes
from tests.naive import distances as naive

BOTH = pytest.mark.parametrize(
    ("call", "first", "second"), [(pairwise_mahalanobis, "A", "B"), (nearest, "queries", "gallery")]
)


@pytest.fixture(params=[0, np.inf], ids=["expansion", "differences"])
def each_route(request, monkeypatch):
    monkeypatch.setattr("fastcross.runtime.thresholds.FEW_ROWS", request.param)


def covariance_of(rng, width):
    return np.cov(rng.normal(size=(width, 3 * width + 5))).reshape(width, width)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("dtypes", [("f8", "f8"), ("f4", "f8"), ("f4", "f4")])
def test_pairwise_edge_tiles(every_kernel, each_route, rng, squared, dtypes):
    for n, m, width in [
        (1, 1, 1),
        (7, 15, 2),
        (9, 17, 7),
        (33, 16, 9),
        (8, 33, 17),
        (3, 150, 1030),
    ]:
        A, B = (rng.normal(size=(r, width)).astype(t) for r, t in zip((n, m), dtypes, strict=True))
        found = pairwise_mahalanobis(A, B, squared=squared)
        assert found.dtype == np.result_type(*dtypes)
        expected = naive.squared_distances(A, B) ** (1 if squared else 0.5)
        assert_allclose(found, expected, rtol=1e-7 if found.dtype == "f4" else 1e-12)


@pytest.mark.parametrize(("n", "m", "width"), [(5, 9, 1), (70, 300, 13), (2, 3000, 20)])
def test_with_a_covariance(every_kernel, rng, n, m, width):
    A, B, C = rng.normal(size=(n, width)), rng.normal(size=(m, width)), covariance_of(rng, width)
    assert_allclose(pairwise_mahalanobis(A, B, covariance=C) ** 2, naive.squared_distances(A, B, C))
    assert_allclose(nearest(A, B, 3, covariance=C), naive.nearest(A, B, 3, C))


@pytest.mark.parametrize("whitened", [False, True])
def test_identical_rows_are_at_zero_and_the_matrix_is_symmetric(
    every_kernel, each_route, rng, whitened
):
    rows = (rng.normal(size=(40, 11)) + 1e6 * rng.integers(2, size=(40, 1)))[np.arange(90) % 40]
    C = covariance_of(rng, 11) if whitened else None
    found = pairwise_mahalanobis(rows, covariance=C)
    assert_array_equal(found, found.T)
    assert_array_equal(found == 0, np.arange(90) % 40 == np.arange(90)[:, None] % 40)
    assert_allclose(found**2, naive.squared_distances(rows, rows, C), rtol=1e-8)
    distances, indices = nearest(rows, rows, covariance=C)
    assert not distances.any()
    assert_array_equal(indices[:, 0], np.arange(90) % 40)


@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [(1, 1e9, "f8"), (1, 1e4, "f4"), (1e150, 0, "f8"), (1e-150, 0, "f8")],
)
def test_pairwise_at_any_origin_and_scale(every_kernel, each_route, rng, scale, offset, dtype):
    A, B = ((offset + scale * rng.normal(size=(n, 9))).astype(dtype) for n in (20, 35))
    expected = np.sqrt(naive.squared_distances(A, B))
    assert_allclose(pairwise_mahalanobis(A, B), expected, rtol=1e-7 if dtype == "f4" else 1e-12)


def test_units_and_redundant_columns_do_not_matter_under_a_covariance(backend, rng):
    rows = rng.normal(size=(60, 4))
    expected = pairwise_mahalanobis(rows, covariance=np.cov(rows.T))
    for changed in (
        rows * [1e-9, 1, 1e9, 5],
        np.c_[rows, rows[:, 0], np.zeros(60), np.full(60, 7)],
    ):
        C = np.cov(changed.T)
        assert_allclose(pairwise_mahalanobis(changed, covariance=C), expected, rtol=1e-9)
        assert_array_equal(nearest(changed, changed, 3, covariance=C)[1], expected.argsort()[:, :3])


def test_directions_of_mere_noise_are_not_amplified(backend, rng):
    axes = np.linalg.qr(rng.normal(size=(30, 30)))[0]
    rows = rng.normal(size=(200, 30)) * np.logspace(0, -29, 30) @ axes
    assert pairwise_mahalanobis(rows, covariance=np.cov(rows.T)).max() < 15


@pytest.mark.parametrize(("n", "m"), [(700, 300), (5, 9000)])
def test_threads_and_layout_change_no_bit(every_kernel, rng, n, m):
    A, B, C = rng.normal(size=(n, 33)), rng.normal(size=(m, 33)), covariance_of(rng, 33)
    for call in (pairwise_mahalanobis, nearest):
        for covariance in (None, C):
            with options(threads=1):
                expected = call(A, B, covariance=covariance)
            with options(threads=3):
                found = call(np.asfortranarray(A), np.asfortranarray(B), covariance=covariance)
            assert_array_equal(found, expected)


@pytest.mark.parametrize("holder", HOLDERS)
def test_data_as_users_hold_it(backend, rng, tmp_path, holder):
    clean = [rng.integers(2, size=(n, 12)).astype(float) for n in (60, 800)]
    held = [HOLDERS[holder](rows.copy(), tmp_path) for rows in clean]
    for C in (None, covariance_of(rng, 12)):
        assert_array_equal(nearest(*held, 4, covariance=C), nearest(*clean, 4, covariance=C))
        expected = pairwise_mahalanobis(*clean, covariance=C)
        assert_allclose(pairwise_mahalanobis(*held, covariance=C), expected, rtol=1e-7)
    for given, rows in zip(held, clean, strict=True):
        assert_array_equal(np.asarray(given, float).reshape(rows.shape), rows)


@BOTH
@pytest.mark.parametrize("covariance", [None, np.eye(3)])
def test_bad_rows_are_named(backend, each_route, call, first, second, covariance):
    good, bad = np.ones((40, 3)), np.ones((40, 3))
    for value, word in [(np.nan, "NaN"), (-np.inf, "infinity")]:
        bad[38, 1] = value
        with pytest.raises(ValueError, match=f"{first} contains {word} at row 38, column 1"):
            call(bad, good, covariance=covariance)
        with pytest.raises(ValueError, match=f"{second} contains {word} at row 38, column 1"):
            call(good, bad, covariance=covariance)
    with pytest.raises(ValueError, match="too large to square"):
        call(good, good * 1e200, covariance=covariance)


@BOTH
def test_bad_shapes_are_named(call, first, second):
    frame = pd.DataFrame(np.eye(2), columns=["a", "b"])
    for a, b, message in [
        (np.ones((0, 2)), frame, f"{first} has 0 sample"),
        (frame, np.ones(2), f"{second} must have one row per sample"),
        (np.ones((1, 3)), frame, f"{first} has 3 features, but {second} has 2"),
        (frame[["b", "a"]], frame, f"{first} has the columns of {second} in another order"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(a, b)


@pytest.mark.parametrize("call", [pairwise_mahalanobis, nearest])
@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        ([[1, 0.5], [0, 1]], "is not symmetric at row 0, column 1"),
        ([[1, 2], [2, 1]], "has a negative eigenvalue"),
        ([[1, np.nan], [0, 1]], "contains NaN at row 0, column 1"),
        (np.eye(3), "has shape"),
        (np.zeros((2, 2)), "is zero"),
        (pd.DataFrame(np.eye(2), columns=["b", "a"]), "has the columns of the data in another"),
    ],
)
def test_bad_covariances_are_named(call, covariance, message):
    frame = pd.DataFrame(np.eye(2), columns=["a", "b"])
    with pytest.raises(ValueError, match=f"covariance {message}"):
        call(frame, frame, covariance=covariance)


@pytest.mark.parametrize("k", [0, -1, 4, 1.5, True, None])
def test_bad_k(k):
    with pytest.raises(ValueError, match=r"k (must be a whole number|is 4, but can be at most 3)"):
        nearest(np.eye(3), np.eye(3), k)


def test_results_beyond_memory_are_refused():
    rows = np.broadcast_to(1.0, (10**6, 2))
    with pytest.raises(ValueError, match=r"8,000\.0 GB.*nearest"):
        pairwise_mahalanobis(rows)
    with pytest.raises(ValueError, match="GB"):
        nearest(rows, rows, 10**6)


@pytest.mark.parametrize(("n", "m", "k"), [(3000, 20_000, 1), (4, 400_000, 5), (300, 30_000, 100)])
def test_search_holds_neither_the_distances_nor_a_copy_of_the_gallery(backend, rng, n, m, k):
    queries, gallery = rng.random((n, 8), "f4"), rng.random((m, 8), "f4")
    with options(threads=2):
        assert peak_bytes(lambda: nearest(queries, gallery, k)) < 16 * n * k + 3e6


def test_chunked_arrays_are_read_a_block_at_a_time(backend, rng):
    many, few = rng.integers(256, size=(150_000, 64), dtype=np.uint8), rng.random((3, 64))
    chunked = Chunked(many)
    assert_array_equal(nearest(few, chunked), nearest(few, many))
    assert_array_equal(nearest(chunked, few), nearest(many, few))
    assert_array_equal(pairwise_mahalanobis(few, chunked), pairwise_mahalanobis(few, many))
    assert chunked.longest_read < len(many) / 2
