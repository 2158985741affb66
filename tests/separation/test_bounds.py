import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastcross import error_bounds
from tests.naive import separability as naive


@pytest.mark.parametrize("priors", [(0.5, 0.5), (0.9, 0.1), (1, 0)])
def test_two_classes_follow_the_formula(priors):
    distances = np.array([0, 0.3, 2, np.inf])
    product, coefficients = np.prod(priors), np.exp(-distances)
    lower = (1 - np.sqrt(1 - 4 * product * coefficients**2)) / 2
    expected = np.array([lower, np.sqrt(product) * coefficients])
    assert_allclose(error_bounds(distances, priors), expected)
    assert_allclose(error_bounds(0.3, priors), expected[:, 1])
    assert_allclose(error_bounds([[0, 0.3], [0.3, 0]], priors), expected[:, 1])


def test_the_lower_bound_does_not_cancel():
    assert_allclose(error_bounds(30).lower, np.exp(-60) / 4)


def test_the_bayes_error_lies_between_them(rng):
    for classes in rng.integers(2, 7, 40):
        gaussians = [naive.random_gaussian(rng, 1, rng.uniform(0, 3)) for _ in range(classes)]
        priors = rng.dirichlet(np.ones(classes))
        lower, upper = error_bounds(naive.table(gaussians, "bhattacharyya").clip(0), priors)
        assert 0 < lower <= naive.bayes_error(gaussians, priors) <= upper < 1


def test_they_meet_for_identical_classes_and_for_one():
    assert_allclose(error_bounds(np.zeros((5, 5))), 0.8)
    assert error_bounds([[0]]) == (0, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((-1,), "at least 0"),
        ((np.nan,), "at least 0"),
        (("far",), "must be a number"),
        ((np.zeros((2, 3)),), "has shape"),
        (([[0, 1], [2, 0]],), "symmetric"),
        (([[1, 0.5], [0.5, 1]],), "0 on its diagonal"),
        ((1, (0.5, 0.6)), "sum to 1"),
        ((np.zeros((3, 3)), (0.5, 0.5)), "3 numbers"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        error_bounds(*arguments)


def test_priors_with_labels_go_by_them():
    distances = np.array([[0, 1, 3], [1, 0, 2], [3, 2, 0]])
    expected, priors = error_bounds(distances, [0.1, 0.3, 0.6]), {"c": 0.6, "a": 0.1, "b": 0.3}
    assert error_bounds(distances, priors) == expected
    assert error_bounds(distances, pd.Series(priors)) == expected
    frame = pd.DataFrame(distances[::-1, ::-1], list("cba"), list("cba"))
    assert_allclose(error_bounds(frame, pd.Series(priors)), expected)


def test_a_misspelt_label_among_the_priors_is_refused():
    distances = pd.DataFrame(1 - np.eye(3), columns=["oak", "ash", "elm"])
    with pytest.raises(ValueError, match=r"keys of priors .*'Ash', 'ash'"):
        error_bounds(distances, {"oak": 0.7, "Ash": 0.2, "elm": 0.1})
