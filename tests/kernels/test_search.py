"""Every route through search gives what direct differences give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcross import nearest, options
from fastcross.runtime import thresholds
from tests.naive import distances as naive

UNCODED = {"kernels.search.codes_pay": lambda *_: False}
PREFILTERED = {
    **UNCODED,
    "runtime.thresholds.SMALL_SEARCH": 0,
    "runtime.thresholds.PREFILTER_SETUP": -np.inf,
}
SHORTLISTS = {
    **PREFILTERED,
    "kernels.search.shortlist_length": lambda n, m, width, k: (k + 1) * (k < 48),
}
HEAPS = {**PREFILTERED, "kernels.search.shortlist_length": lambda *_: 0}
ROUTES = {
    "direct, in one call": {
        "runtime.thresholds.SMALL_SEARCH": np.inf,
        "runtime.thresholds.PREFILTER_SETUP": np.inf,
    },
    "prefiltered, in one call": {
        **SHORTLISTS,
        "runtime.thresholds.SMALL_SEARCH": np.inf,
    },
    "direct": {
        **UNCODED,
        "runtime.thresholds.SMALL_SEARCH": 0,
        "runtime.thresholds.PREFILTER_SETUP": np.inf,
    },
    "shortlists": SHORTLISTS,
    "longer shortlists": {
        **SHORTLISTS,
        "kernels.search.shortlist_length": lambda n, m, width, k: min(k + 2, m) * (k < 48),
    },
    "heaps": HEAPS,
    "codes": {**HEAPS, "kernels.search.codes_pay": lambda *_: True},
}


@pytest.fixture
def check(monkeypatch):
    """Compare each route with the reference, and with the others to the last bit."""

    def check(queries, gallery, *ks):
        distances, indices = naive.nearest(queries, gallery, max(ks))
        for k in ks:
            first = None
            for route, limits in ROUTES.items():
                for name, value in limits.items():
                    monkeypatch.setattr(f"fastcross.{name}", value)
                found = nearest(queries, gallery, k)
                first = first or found
                assert_array_equal(found[1], indices[:, :k], f"{route}, k={k}")
                assert_array_equal(found[0], first[0], f"{route}, k={k}")
            assert_allclose(first[0], distances[:, :k], rtol=1e-13)

    return check


def test_edge_tiles(every_kernel, check, rng):
    for width in (1, 2, 3, 7, 8, 9, 15, 16, 17, 33, 255, 256, 257, 513, 1030):
        n, m = rng.choice([1, 2, 3, 6, 9, 31, 32, 33, 65]), rng.choice([2, 7, 9, 31, 33, 64, 150])
        for kinds in [("f4", "f4"), rng.choice(["f4", "f8"], 2)]:
            queries, gallery = rng.normal(size=(n, width)), rng.normal(size=(m, width))
            check(queries.astype(kinds[0]), gallery.astype(kinds[1]), 1, 2, m // 2, m)


@pytest.mark.parametrize(("n", "m", "width"), [(1100, 70, 5), (40, 4500, 3), (9, 2200, 260)])
def test_several_batches_and_chunks(every_kernel, check, rng, n, m, width):
    check(rng.normal(size=(n, width)), rng.normal(size=(m, width)), 1, 10, 47, 65)


def test_codes_over_several_chunks(every_kernel, check, monkeypatch, rng):
    """Half the queries lie in a cluster where codes are blind, and give up after some chunks."""
    monkeypatch.setattr("fastcross.kernels.codes._CHUNK", 96)
    rows = rng.standard_normal((1540, 70), "f4") + np.float32(1e4) * (rng.random((1540, 1)) < 0.4)
    check(rows[:40], rows[40:], 1, 10, 120)


def test_k_larger_than_a_chunk(every_kernel, check, rng):
    check(rng.normal(size=(128, 2)), rng.normal(size=(1300, 2)), 600)


@pytest.mark.parametrize(("width", "levels"), [(2, 3), (12, 2), (300, 2), (5, 1), (300, 1)])
def test_ties_go_to_the_lowest_index(every_kernel, check, rng, width, levels):
    gallery = rng.integers(levels, size=(100, width), dtype=np.uint8)[rng.integers(100, size=600)]
    queries = np.r_[gallery[-15:], rng.integers(3, size=(20, width), dtype=np.uint8)]
    check(queries, gallery, 1, 5, 100)


@pytest.mark.parametrize("width", [4, 60, 600])
def test_differences_that_float32_cannot_see(every_kernel, check, rng, width):
    gallery = rng.normal(size=(30, width))[rng.integers(30, size=200)]
    gallery += 1e-8 * rng.normal(size=gallery.shape)
    check(rng.normal(size=(20, width)), gallery, 1, 4)


@pytest.mark.parametrize("width", [16, 250, 1000])
def test_rounding_errors_that_all_point_one_way(every_kernel, check, rng, width):
    """Rows of one repeated value, far from the gallery's centre, strain the rounding bound."""
    levels = np.r_[np.zeros(110), 1.7 + 1e-4 * rng.random(90)]
    check(
        (1.7 + 1e-4 * rng.random((20, 1))).repeat(width, 1), levels[:, None].repeat(width, 1), 1, 3
    )


@pytest.mark.parametrize("scale", [1e-150, 1e-40, 1e-20, 1e20, 1e40, 1e130, 1e150])
def test_huge_and_tiny_scales(every_kernel, check, rng, scale):
    check(scale * rng.normal(size=(20, 6)), scale * rng.normal(size=(90, 6)), 1, 3)


@pytest.mark.parametrize("outlier", [1e9, 1e14, 1e25, 1e100])
@pytest.mark.parametrize("row", [0, 1])  # the first is among those that set the scale
def test_one_huge_gallery_row(every_kernel, check, rng, outlier, row):
    gallery = rng.normal(size=(90, 6))
    gallery[row] *= outlier
    check(rng.normal(size=(20, 6)), gallery, 1, 3)


@pytest.mark.parametrize(("offset", "dtype"), [(1e9, "f8"), (1e4, "f4")])
def test_a_distant_origin(every_kernel, check, rng, offset, dtype):
    check(*((offset + rng.normal(size=(n, 10))).astype(dtype) for n in (40, 200)), 1, 5)


def test_float32_queries_about_an_origin_that_float32_cannot_hold(every_kernel, check, rng):
    check((1e6 + rng.normal(size=(40, 5))).astype("f4"), 1e6 + rng.normal(size=(200, 5)), 1, 5)


@pytest.mark.parametrize("scale", [1e-43, 1e-35, 1e-25, 1e25, 3e38])
def test_the_ends_of_float32(every_kernel, check, rng, scale):
    check(*((scale * rng.uniform(-1, 1, (n, 18))).astype("f4") for n in (20, 90)), 1, 3)


def test_tight_clusters_a_million_widths_apart(every_kernel, check, rng):
    gallery = rng.normal(size=(200, 8)) + 1e6 * rng.integers(2, size=(200, 1))
    check(gallery[:50], gallery, 1, 2)
    assert not nearest(gallery, gallery)[0].any()


def test_lists_unresolved_long_before_the_gallery_ends(every_kernel, check, rng):
    gallery = rng.normal(size=(2500, 64)) + 1e5 * rng.normal(size=(5, 64))[np.arange(2500) % 5]
    check(np.r_[gallery[-40:], rng.normal(size=(5, 64))], gallery, 1, 3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("apart", [100, 1e4])
def test_bounds_that_sharpen_midway(every_kernel, check, rng, dtype, apart):
    """Codes are blind inside these clusters, and inside the farther ones so is float32."""
    rows = rng.normal(size=(1400, 300)) + apart * rng.normal(size=(3, 300))[np.arange(1400) % 3]
    check(rows[:20].astype(dtype), rows[20:].astype(dtype), 1, 40)


@pytest.mark.parametrize("width", [16, 500, 3000])
def test_float32_sums_that_round_up_at_every_step(every_kernel, check, rng, width):
    """Rows at all but the same distance, whose sums float32 puts in the wrong order."""
    gallery = rng.permuted(np.tile(rng.random(width, "f4"), (70, 1)), axis=1)
    gallery[:, 0] *= 1 + 1e-6 * rng.random(70)
    gallery = np.c_[gallery, 1e-3 * rng.permutation(70)].astype("f4")
    check(np.zeros((3, width + 1), "f4"), gallery, 1, 5)


def test_a_gallery_in_which_each_row_is_nearer_than_the_last(every_kernel, check, rng):
    check(rng.random((35, 2)), np.linspace([90, 70], [2, 2], 700), 1, 10, 70)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("n", "k"), [(3, 1), (3, 4), (120, 2), (5, 800)])
def test_slabs_and_shards(backend, monkeypatch, rng, count, order, n, k):
    monkeypatch.setattr(thresholds, "SMALL_JOB", 1000)
    for name in ("GALLERY_ITEMS", "CONVERTED_GALLERY_ITEMS"):
        monkeypatch.setattr(thresholds, name, 4 * 700)
    monkeypatch.setattr(thresholds, "SMALL_SEARCH", 0)
    queries, gallery = (rng.integers(6, size=(rows, 4)).astype("f4", order) for rows in (n, 2103))
    with options(threads=count):
        assert_array_equal(nearest(queries, gallery, k), naive.nearest(queries, gallery, k))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("width", [5, 300])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_every_route_notices_what_is_not_finite(
    every_kernel, monkeypatch, rng, route, width, value
):
    for name, limit in ROUTES[route].items():
        monkeypatch.setattr(f"fastcross.{name}", limit)
    for name, row in [("queries", 32), ("gallery", 0), ("gallery", 70)]:
        inputs = {"queries": rng.random((33, width)), "gallery": rng.random((71, width))}
        inputs[name][row, -1] = value
        with pytest.raises(ValueError, match=f"{name} contains .* row {row}, column {width - 1}"):
            nearest(**inputs)


@pytest.mark.parametrize("name", ["queries", "gallery"])
def test_a_small_search_refuses_masked_values(backend, rng, name):
    inputs = {"queries": rng.random((3, 4)), "gallery": rng.random((9, 4))}
    inputs[name] = np.ma.array(inputs[name])
    inputs[name][2, 1] = np.ma.masked
    with pytest.raises(ValueError, match=f"{name} contains NaN at row 2, column 1"):
        nearest(**inputs)


def test_every_kernel_set_gives_the_same_bits(every_kernel, rng):
    queries, gallery = rng.normal(size=(150, 29)), rng.normal(size=(300, 29))
    with options(backend="c-baseline", threads=1):
        expected = nearest(queries, gallery, 3)
    assert_array_equal(nearest(queries, gallery, 3), expected)


@pytest.mark.parametrize("width", [1, 2, 21, 64, 65, 130, 511])
def test_codes_on_rows_of_many_lengths(every_kernel, check, rng, width):
    queries, gallery = (
        rng.normal(size=(n, width)) * rng.lognormal(size=(n, 1))
        for n in (35, 2**17 // (width + 16))
    )
    queries[:5] = gallery[-5:] = np.eye(5, width) * [[1], [-1], [0], [1e-25], [1e6]]
    check(queries, gallery, 1, 3)


@pytest.mark.parametrize("width", [16, 63, 256])
@pytest.mark.parametrize("side", ["query", "gallery"])
def test_codes_keep_a_row_whose_items_all_round_down(every_kernel, check, width, side):
    """The first item sets a unit of 1, and the others lose 0.49 each, along the other side's row."""
    exact, rounded = (np.r_[127, 0, np.full(width - 2, level)] for level in (20, 20.49))
    query, row = (rounded, exact) if side == "query" else (exact, rounded)
    gallery = np.zeros((400, width))
    gallery[1], gallery[-9] = query + 1.001 * (row - query), row
    check(query[None], gallery, 1)


@pytest.mark.parametrize("width", [2, 4, 64, 130])
def test_codes_whose_products_are_as_large_as_they_can_be(every_kernel, check, rng, width):
    """Parallel rows, flat or in a few features, fill the 16 bits in which products are summed."""
    rows = rng.choice([-1, 1], (24, 1)) * (np.arange(width) < rng.integers(1, width + 1, (24, 1)))
    rows = np.r_[rows, np.ones((1, width)), -np.ones((1, width))]
    check(rows, np.r_[np.zeros((400, width)), 1.01 * rows, rows], 1, 2)
