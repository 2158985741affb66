import numpy as np
import pytest

from fastcross.data.finite import NotFiniteError
from fastcross.kernels.linear import LinearForms


@pytest.mark.parametrize(
    ("n", "width", "classes"), [(1, 1, 1), (17, 9, 8), (50, 33, 11), (40, 3, 13)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_match_the_formula(every_kernel, rng, n, width, classes, dtype):
    rows, origin = rng.standard_normal((n, width)).astype(dtype), rng.standard_normal(width)
    weights, offsets = rng.standard_normal((classes, width)), rng.standard_normal(classes)
    forms, expected = LinearForms(origin, weights, offsets), (rows - origin) @ weights.T + offsets
    np.testing.assert_allclose(forms.scores(rows), expected, atol=1e-12)
    assert (forms.best(rows) == expected.argmax(axis=1)).all()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_ties_go_first_and_bad_values_are_noticed(every_kernel, value):
    forms, rows = (
        LinearForms(np.zeros(2), np.array([[0, -1], [0, 1], [0, 1]]), np.zeros(3)),
        np.ones((20, 2)),
    )
    assert (forms.best(rows) == 1).all()
    for column in (0, 1):
        with pytest.raises(NotFiniteError):
            forms.best(np.vstack([rows, np.where(np.arange(2) == column, value, 1)]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_columns_are_read_where_they_lie(every_kernel, rng, dtype):
    rows = np.asfortranarray(rng.standard_normal((1003, 13)), dtype)[2:, 1:]
    forms = LinearForms(rng.random(12), rng.standard_normal((5, 12)), rng.random(5))
    np.testing.assert_array_equal(forms.scores(rows), forms.scores(np.ascontiguousarray(rows)))
    rows[-1, -1] = np.nan
    with pytest.raises(NotFiniteError):
        forms.best(rows)
