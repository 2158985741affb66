import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcross.linalg.interpolation import interpolated


def scores(sizes, first, second):
    return np.column_stack([0 * sizes, -np.log(first + sizes), np.abs(second - 0.3) * sizes])


@pytest.mark.parametrize("spread", [1e-3, 50])
@pytest.mark.parametrize("kinds", [1, 3, 60])
def test_each_fold_gets_its_own_values_even_beside_a_pole_or_a_kink(rng, spread, kinds):
    sizes, first, second = (
        rng.random(200),
        spread * rng.random(200),
        rng.choice(rng.random(kinds), 200),
    )
    found, stable = interpolated(
        lambda values, folds: (scores(sizes[folds], *values), sizes[folds] > 0.05), [first, second]
    )
    assert_array_equal(stable, sizes > 0.05)
    expected = scores(sizes, first, second)
    assert_allclose((found - found[:, :1])[stable], expected[stable], atol=1e-9)


def test_a_narrow_range_needs_few_values(rng):
    sizes, calls = rng.random(500), []

    def evaluate(values, folds):
        calls.append(values)
        return scores(sizes[folds], *values, 0), np.ones(500, bool)

    interpolated(evaluate, [1000 + rng.random(500)])
    assert len(calls) <= 4
