import pickle
from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcross import Moments, options
from tests.holders import HOLDERS, Chunked, peak_bytes
from tests.naive import distances as naive

FORMS = pytest.mark.parametrize("form", ["full", "pooled", "diagonal"])


def assert_describes(moments, rows, labels):
    counts, means, scatter = naive.moments(rows, labels, moments.form)
    assert_array_equal(moments.counts, counts)
    assert_allclose(moments.means, means, atol=1e-12)
    assert_allclose(moments.scatter, scatter, atol=1e-10)


def assert_same(a, b):
    for name in ("counts", "means", "scatter"):
        assert_array_equal(getattr(a, name), getattr(b, name))


@FORMS
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_edge_tiles(every_kernel, rng, form, dtype):
    for n, width, groups in [
        (1, 1, 1),
        (128, 7, 1),
        (129, 16, 1),
        (700, 17, 3),
        (400, 9, 300),
        (40, 401, 2),
    ]:
        rows, labels = rng.normal(size=(n, width)).astype(dtype), rng.integers(groups, size=n)
        with options(threads=3):
            assert_describes(Moments.of(rows, labels, form=form), rows, labels)


@FORMS
def test_two_views_side_by_side(every_kernel, rng, form):
    views, labels = [rng.random((300, 13), "f4"), rng.random((300, 22))], rng.integers(3, size=300)
    assert_same(
        Moments.of_views(views, labels, form), Moments.of(np.hstack(views), labels, form=form)
    )


@FORMS
@pytest.mark.parametrize(("n", "width"), [(40_000, 20), (300, 530)])
def test_threads_and_layout_change_no_bit(backend, rng, form, n, width):
    rows = rng.normal(size=(n, width))
    labels = np.sort(rng.integers(3, size=n))  # so that some parts lack some groups
    with options(threads=1):
        expected = Moments.of(rows, labels, form=form)
    with options(threads=5):
        assert_same(Moments.of(np.asfortranarray(rows), labels, form=form), expected)
    assert_describes(expected, rows, labels)


@FORMS
def test_any_batches_add_up_and_subtract(backend, rng, form):
    for _ in range(10):
        rows, labels = rng.normal(size=(60, 5)), rng.choice(list("abcdefg"), 60)
        batches = np.split(np.arange(60), np.sort(rng.choice(np.arange(1, 60), 4, replace=False)))
        parts = [Moments.of(rows[batch], labels[batch], form=form) for batch in batches]
        whole = reduce(add, parts)
        assert_describes(whole, rows, labels)
        rest = reduce(Moments.__sub__, parts[1:], whole)
        assert_describes(rest, rows[batches[0]], labels[batches[0]])
        assert_array_equal(rest.labels, np.unique(labels[batches[0]]))
        assert_describes(whole.total(), rows, np.zeros(60))


@FORMS
def test_subtraction_leaves_no_negative_variance(backend, rng, form):
    rows = np.r_[np.full((5, 40), 0.1), 1e3 * rng.normal(size=(9, 40))]
    assert (Moments.of(rows, form=form) - Moments.of(rows[5:], form=form)).squares.min() >= 0


def test_covariances_divide_by_the_degrees_of_freedom(backend, rng):
    rows, labels = rng.normal(size=(21, 3)), np.arange(21) // 10
    full = Moments.of(rows, labels)
    assert_allclose(full.covariances[1], np.cov(rows[10:20].T))
    assert np.isnan(full.covariances[2]).all()
    assert_allclose(
        Moments.of(rows, labels, form="pooled").covariances[0], full.scatter.sum(0) / 18
    )
    assert repr(full) == "Moments(rows=21, groups=3, features=3)"
    assert_same(pickle.loads(pickle.dumps(full)), full)


@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [(1, 1e9, "f8"), (1, 1e4, "f4"), (2.0**480, 0, "f8"), (2.0**-480, 0, "f8")],
)
def test_any_origin_and_scale(every_kernel, rng, scale, offset, dtype):
    rows = rng.integers(-99, 99, (1000, 4)) / 64
    moments = Moments.of((scale * rows + offset).astype(dtype))
    assert_allclose(moments.covariances[0] / scale**2, np.cov(rows.T), atol=1e-7)


@FORMS
def test_a_constant_column_has_no_scatter_at_all(every_kernel, rng, form):
    rows = np.c_[rng.normal(size=500), np.full(500, 0.1), np.zeros(500)]
    moments = Moments.of(rows, np.arange(500) % 3, form=form)
    part = Moments.of(rows[:7], np.arange(7) % 3, form=form)
    for each in (moments, moments.total(), moments + part, moments - part):
        assert not each.squares[:, 1:].any()
        assert (each.means[:, 1] == 0.1).all()


@pytest.mark.parametrize("holder", HOLDERS)
def test_data_as_users_hold_it(backend, rng, tmp_path, holder):
    rows, labels = rng.integers(2, size=(800, 12)).astype(float), rng.integers(2, size=800)
    found = Moments.of(HOLDERS[holder](rows, tmp_path), [["no", "yes"][label] for label in labels])
    assert_same(found, Moments.of(rows, labels))
    assert found.labels.tolist() == ["no", "yes"]


def test_rows_are_never_converted_whole(backend, rng):
    rows = Chunked(rng.integers(256, size=(400_000, 16), dtype=np.uint8))
    with options(threads=2):
        assert peak_bytes(lambda: Moments.of(rows)) < 12e6  # as float64 they would take 51 MB


@FORMS
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_is_named_even_alone_in_its_group(every_kernel, form, value):
    rows = np.ones((9, 3))
    rows[8, 2] = value
    with pytest.raises(ValueError, match=r"rows contains .* at row 8, column 2"):
        Moments.of(rows, np.arange(9) // 8, form=form)


def test_refusals():
    rows = np.eye(3)
    plain, labelled = Moments.of(rows), Moments.of(rows, [0, 0, 1])
    for call, message in [
        (lambda: Moments.of(rows, [0, 1]), "rows has 3, labels has 2"),
        (lambda: Moments.of(rows, form="upper"), "form must be one of"),
        (lambda: Moments.of(rows * 1e200), "too large to square"),
        (lambda: Moments.of(np.ones((2, 10**6), bool)), "GB"),
        (lambda: plain + Moments.of(np.eye(2)), "3 features with full moments of 2"),
        (lambda: plain + Moments.of(rows, form="diagonal"), "with diagonal moments"),
        (lambda: plain + labelled, "have labels"),
        (lambda: labelled + Moments.of(rows, list("abc")), "mix text and numbers"),
        (lambda: labelled - Moments.of(rows[:1], [7]), "more rows than a group has"),
        (lambda: plain - plain, "leaves no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def assert_weighs(moments, rows, labels, weights):
    counts, masses, means, scatter = naive.weighted_moments(rows, labels, weights, moments.form)
    assert_array_equal(moments.counts, counts)
    assert_allclose(moments.masses, masses)
    assert_allclose(moments.means, means, atol=1e-11)
    assert_allclose(moments.scatter, scatter, atol=1e-9)


@FORMS
def test_weights_on_edge_tiles(every_kernel, rng, form):
    for n, width, groups in [(1, 1, 1), (129, 16, 1), (700, 17, 3), (400, 9, 300), (40, 401, 2)]:
        rows, labels = rng.normal(size=(n, width)), rng.integers(groups, size=n)
        weights = rng.lognormal(size=n) * (np.arange(n) % 5 != 1)
        assert_weighs(Moments.of(rows, labels, weights=weights, form=form), rows, labels, weights)


@FORMS
def test_a_whole_weight_repeats_a_row_and_zero_drops_it(backend, rng, form):
    rows, labels = rng.normal(size=(500, 5)), rng.integers(4, size=500)
    weights = rng.integers(4, size=500) * (labels != 2)
    rows[weights == 0] = 1e300
    found = Moments.of(rows, labels, weights=weights, form=form)
    repeated = Moments.of(rows.repeat(weights, axis=0), labels.repeat(weights), form=form)
    for name in ("labels", "masses", "means", "scatter", "degrees_of_freedom", "covariances"):
        assert_allclose(getattr(found, name), getattr(repeated, name), atol=1e-11)
    kept = weights > 0
    dropped = Moments.of(rows[kept], labels[kept], form=form)
    assert_same(Moments.of(rows, labels, weights=kept, form=form), dropped)


@FORMS
def test_weighted_batches_add_up_and_subtract(backend, rng, form):
    for _ in range(10):
        rows, labels = rng.normal(size=(60, 5)), rng.choice(list("abcdefg"), 60)
        weights = np.r_[rng.lognormal(size=45) * (rng.random(45) < 0.8), np.ones(15)]
        a, b = (
            Moments.of(rows[s], labels[s], weights=weights[s], form=form) for s in np.s_[:8, 8:45]
        )
        plain = Moments.of(rows[45:], labels[45:], form=form)
        whole = plain + a + b
        assert_weighs(whole, rows, labels, weights)
        assert_weighs(whole - b - plain, rows[:8], labels[:8], weights[:8])
        assert_weighs(whole.total(), rows, np.zeros(60), weights)


@FORMS
def test_weights_over_many_parts_of_which_some_weigh_nothing(backend, rng, form):
    rows, labels = rng.normal(size=(80_000, 20)), np.sort(rng.integers(3, size=80_000))
    weights = rng.random(80_000) * (np.arange(80_000) > 45_000)
    with options(threads=1):
        expected = Moments.of(rows, labels, weights=weights, form=form)
    with options(threads=5):
        assert_same(
            Moments.of(np.asfortranarray(rows), labels, weights=weights, form=form), expected
        )
    assert_weighs(expected, rows, labels, weights)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_weights_in_any_unit_about_any_origin(backend, rng, unit):
    rows, weights = np.c_[rng.integers(99, size=(300, 2)), np.full(300, 0.1)], rng.random(300)
    found = Moments.of(rows + 1e9, weights=weights * unit)
    assert_allclose(found.scatter / unit, Moments.of(rows, weights=weights).scatter, rtol=1e-6)
    assert not found.squares[0, 2]


def test_labels_and_weights_pair_by_index(backend, rng):
    pd = pytest.importorskip("pandas")
    rows = pd.DataFrame(rng.normal(size=(9, 2)), index=list("abcdefghi"))
    labels, weights = rows[0] > 0, rows[1] ** 2
    assert_same(
        Moments.of(rows, labels[::-1], weights=weights.sort_values()),
        Moments.of(rows, labels, weights=weights),
    )


def test_weights_beside_dask_rows(backend, rng):
    da = pytest.importorskip("dask.array")
    rows, labels = rng.normal(size=(90, 3)), np.arange(90) // 20
    weights = rng.random(90) * (np.arange(90) >= 45)  # a block and two classes weigh nothing
    found = Moments.of(da.from_array(rows, (30, 3)), labels, weights=weights)
    assert_weighs(found, rows, labels, weights)


def test_bad_weights():
    rows = np.eye(3)
    for weights, message in [
        ([1, -1, 1], "row 1 has -1"),
        ([1, 1, np.nan], "row 2 has nan"),
        ([np.inf, 1, 1], "row 0 has inf"),
        (np.ma.array([1, 1, 1], mask=[0, 1, 0]), "row 1 has nan"),
        ([1e308] * 3, "too large"),
        ([0, 0, 0], "not all be zero"),
        ([1, 1], "rows has 3, weights has 2"),
        (rows, "one number per row"),
        (list("123"), "one number per row"),
    ]:
        with pytest.raises(ValueError, match=message):
            Moments.of(rows, weights=weights)
    whole = Moments.of(rows, [0, 0, 1], weights=[1, 1, 3])
    for label, weight in [(0, 5), (1, 1)]:
        with pytest.raises(ValueError, match="the weight that it was added with"):
            whole - Moments.of(rows[:1], [label], weights=[weight])
