import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcross import options
from fastcross.data.finite import NotFiniteError
from fastcross.kernels.radial import RadialMap, gaussian
from tests.holders import peak_bytes
from tests.naive import distances as naive


def parts(rng, count, width, outputs):
    scales = rng.uniform(0.5, 1.5, width) / width**0.5
    landmarks = rng.normal(size=(count, width)) * scales
    return (
        rng.random(width),
        scales,
        landmarks,
        rng.normal(size=(count, outputs)),
        rng.random(outputs),
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_edge_tiles(every_kernel, rng, dtype):
    for n, *shape in [
        (1, 1, 1, 1),
        (65, 17, 7, 8),
        (9, 129, 129, 9),
        (70, 300, 16, 33),
        (3, 40, 1537, 2),
    ]:
        given, rows = parts(rng, *shape), rng.normal(size=(n, shape[1])).astype(dtype)
        assert_allclose(RadialMap(*given)(rows), naive.radial_sums(rows, *given), atol=1e-12)


def test_batches_threads_layout_and_pickling_change_no_bit(every_kernel, rng):
    radial, rows = RadialMap(*parts(rng, 200, 20, 3)), rng.normal(size=(900, 20))
    with options(threads=3):
        expected = radial(np.asfortranarray(rows))
    assert_array_equal(pickle.loads(pickle.dumps(radial))(rows[77:78]), expected[77:78])
    with options(threads=1):
        assert_array_equal(radial(rows), expected)


@pytest.mark.parametrize("far", [10, 1e3, 1e9])
def test_rows_beside_landmarks_that_are_far_from_the_origin(every_kernel, rng, far):
    landmarks = rng.normal(size=(40, 5)) + far * rng.integers(2, size=(40, 1))
    given = np.zeros(5), np.ones(5), landmarks, np.eye(40), np.zeros(40)
    rows = landmarks + 0.3 * rng.normal(size=(40, 5))
    assert_allclose(RadialMap(*given)(rows), naive.radial_sums(rows, *given), rtol=0, atol=1e-12)


def test_a_distant_row_gets_the_offset(every_kernel, rng):
    radial = RadialMap(*parts(rng, 20, 3, 2)[:4])
    assert not radial(np.array([[1e3] * 3, [-1e150] * 3])).any()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_what_is_not_finite_is_noticed(every_kernel, rng, value):
    rows = rng.normal(size=(70, 19))
    rows[69, 18] = value
    with pytest.raises(NotFiniteError):
        RadialMap(*parts(rng, 20, 19, 2))(rows)


def test_there_is_no_matrix_of_rows_by_landmarks(backend, rng):
    radial, rows = RadialMap(*parts(rng, 1000, 2, 1)), rng.normal(size=(5000, 2))
    radial(rows[:1])
    with options(threads=2):
        assert peak_bytes(lambda: radial(rows)) < 1e6  # it would take 40 MB


def test_shapes_that_do_not_match(rng):
    origin, scales, landmarks, coefficients, _ = parts(rng, 5, 3, 2)
    with pytest.raises(ValueError, match="do not match"):
        RadialMap(origin, scales, landmarks, coefficients[1:])
    with pytest.raises(ValueError, match="takes 3 features, not 2"):
        RadialMap(origin, scales, landmarks, coefficients)(np.eye(2))


def test_gaussian(every_kernel, rng):
    squared = rng.uniform(0, 1100, (7, 13)).T
    assert_allclose(gaussian(squared, 0.5), np.exp(-0.5 * squared), rtol=1e-15)
    assert gaussian(np.array([0, 601, 1e300])).tolist() == [1, 0, 0]
