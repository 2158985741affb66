"""The projection and quadratic kernels."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcross import options
from fastcross.data.finite import NotFiniteError
from fastcross.kernels.projection import Chain, Projection
from fastcross.kernels.quadratic import QuadraticForms
from tests.naive import distances as naive

SHAPES = [
    (1, 1, 1),
    (7, 3, 2),
    (9, 8, 16),
    (65, 17, 17),
    (130, 31, 5),
    (67, 257, 33),
    (3, 520, 1),
    (20, 300, 9),
]


def random_map(rng, width, columns):
    return Projection(*(rng.normal(size=s) for s in (width, (width, columns), columns)))


def random_forms(rng, width, classes):
    factors = np.tril(rng.normal(size=(classes, width, width)))
    return rng.normal(size=(classes, width)), factors, rng.normal(size=classes)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_projection(every_kernel, rng, dtype):
    for n, width, columns in SHAPES:
        rows, to = rng.normal(size=(n, width)).astype(dtype), random_map(rng, width, columns)
        assert_allclose(to(rows), (rows - to.origin) @ to.matrix + to.offset, atol=1e-11)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_quadratic_scores(every_kernel, rng, dtype):
    for n, width, classes in SHAPES:
        rows, parts = (
            rng.normal(size=(n, width)).astype(dtype),
            random_forms(rng, width, min(classes, 5)),
        )
        expected = naive.quadratic_scores(rows, *parts)
        assert_allclose(QuadraticForms(*parts).scores(rows), expected, rtol=1e-12, atol=1e-12)
        assert_array_equal(QuadraticForms(*parts).best(rows), expected.argmax(axis=1))


def test_a_row_has_the_same_bits_in_any_batch_thread_or_layout(every_kernel, rng):
    rows = rng.normal(size=(1500, 37))
    for call in (random_map(rng, 37, 60), QuadraticForms(*random_forms(rng, 37, 4)).scores):
        with options(threads=1):
            expected = call(rows)
        with options(threads=3):
            assert_array_equal(call(np.asfortranarray(rows)), expected)
        assert_array_equal(call(rows[77:80]), expected[77:80])


@pytest.mark.parametrize(("n", "width"), [(1, 1), (2100, 5), (37, 530)])
@pytest.mark.parametrize("columns", [1, 5, 11, 16])
def test_a_few_columns_have_the_bits_that_they_have_among_many(
    every_kernel, rng, n, width, columns
):
    rows, many = rng.normal(size=(n, width)), random_map(rng, width, 20)
    few = Projection(many.origin, many.matrix[:, :columns], many.offset[:columns])
    for given in rows, np.asfortranarray(rows), np.asfortranarray(rows, np.float32):
        assert_array_equal(few(given), many(given)[:, :columns])


def test_a_distant_origin_costs_no_digits(every_kernel, rng):
    rows, origin = rng.integers(-9, 9, (20, 5)) / 8, np.full(5, 1e9)
    matrix, (_, factors, offsets) = rng.normal(size=(5, 3)), random_forms(rng, 5, 2)
    assert_allclose(Projection(origin, matrix)(rows + origin), rows @ matrix, atol=1e-13)
    far = QuadraticForms(rows[:2] + origin, factors, offsets).scores(rows + origin)
    assert_allclose(far, naive.quadratic_scores(rows, rows[:2], factors, offsets), atol=1e-12)


def test_tied_classes_go_to_the_first_and_impossible_ones_never_win(every_kernel, rng):
    forms = QuadraticForms(np.zeros((3, 2)), np.eye(2), np.array([-np.inf, 0, 0]))
    assert_array_equal(forms.best(rng.normal(size=(19, 2))), 1)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_is_noticed_and_stays_in_its_row(every_kernel, rng, value):
    rows = rng.normal(size=(19, 5))
    rows[18, 4] = value
    assert_array_equal(np.isfinite(random_map(rng, 5, 3)(rows)).any(axis=1), np.arange(19) < 18)
    with pytest.raises(NotFiniteError):
        QuadraticForms(*random_forms(rng, 5, 2)).best(rows)


def test_rows_of_the_wrong_width_never_reach_a_kernel(rng):
    for call in (random_map(rng, 5, 3), QuadraticForms(*random_forms(rng, 5, 2)).best):
        with pytest.raises(ValueError, match="5 features, not 4"):
            call(np.ones((2, 4)))


@pytest.mark.parametrize(("middle", "steps"), [(2, 2), (30, 1)])
def test_a_chain_merges_only_where_that_saves_work(backend, rng, middle, steps):
    first, second = random_map(rng, 20, middle), random_map(rng, middle, 20)
    rows, chain = rng.normal(size=(9, 20)), Chain(first, second)
    assert len(chain.steps) == steps
    for call in (chain, chain.merged(), pickle.loads(pickle.dumps(chain))):
        assert_allclose(call(rows), second(first(rows)), atol=1e-11)
