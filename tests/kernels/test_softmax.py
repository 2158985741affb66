import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from fastcross import options
from fastcross.kernels.softmax import probabilities


@pytest.mark.parametrize("shape", [(1, 1), (15, 2), (33, 19), (3, 17, 5), (0, 3)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_it_matches_scipy(every_kernel, rng, shape, order):
    scores = 1e4 + rng.normal(size=shape) * 10.0 ** rng.integers(-3, 4, shape)
    found = probabilities(scores.copy(order))
    assert_allclose(found, softmax(scores, axis=-1), rtol=1e-14, atol=1e-303)


def test_impossible_classes_get_zero_and_bad_rows_nan(every_kernel):
    scores = [[0, -np.inf, -800], [np.nan, 0, 1], [0, 1, np.nan], [np.inf, 0, 0], [-np.inf] * 3]
    found = probabilities(np.array(scores))
    assert_array_equal(found[0], [1, 0, 0])
    assert np.isnan(found[1:]).all()


def test_threads_and_batches_change_no_bit(backend, rng):
    scores = rng.normal(size=(40_001, 7))
    with options(threads=3):
        found = probabilities(scores.copy())
    assert_array_equal(found[-9:], probabilities(scores[-9:].copy()))
    assert_allclose(found, softmax(scores, axis=1), rtol=1e-14)
