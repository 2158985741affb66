import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from fastcross import BranchAndBoundSelector, SequentialSelector
from fastcross.selection.subset_classes import Candidates, ClassParameters
from tests.naive import subset_search as naive


def classes(rng, count, width, rows=40):
    y = np.arange(count * rows) % count
    X = rng.normal(size=(len(y), width)) + rng.normal(size=(count, width))[y] * rng.uniform(0, 0.8)
    return X @ rng.normal(size=(width, width)), y


def chosen(selector):
    return tuple(selector.get_support(indices=True))


@pytest.mark.parametrize("criterion", ["bhattacharyya", "jeffries-matusita"])
def test_equals_exhaustive_search(every_kernel, criterion, rng):
    shapes = [
        (2, 1),
        (2, 2),
        (17, 3),
        (34, 2),
        (19, 17),
        (40, 39),
        *((11, k) for k in range(1, 11)),
    ]
    for width, size in shapes:
        X, y = classes(rng, rng.integers(2, 5), width, 60)
        fixed = rng.choice(width, rng.integers(size + 1) * rng.integers(2), replace=False)
        selector = BranchAndBoundSelector(size, criterion, fixed=fixed, ridge=0).fit(X, y)
        subset, value = naive.exhaustive(naive.gaussians(X, y), size, criterion, fixed)
        assert selector.optimal_
        assert (chosen(selector), selector.score_) == (subset, pytest.approx(value))


def test_the_default_ridge_works_even_for_small_classes(backend, rng):
    X, y = classes(rng, 3, 14, rows=8)
    selector = BranchAndBoundSelector(5).fit(X, y)
    chosen_for_all = ClassParameters.resolve(Candidates(X, y), "auto", "auto", None, "densities")
    subset, value = naive.exhaustive(naive.gaussians(X, y, *chosen_for_all[:2]), 5)
    assert (chosen(selector), selector.score_) == (subset, pytest.approx(value))
    with pytest.raises(ValueError, match="class 0 is singular"):
        BranchAndBoundSelector(5, ridge=0).fit(X, y)


def test_correlated_measurements_on_very_different_scales(backend):
    X, y = load_breast_cancer(return_X_y=True)
    subset, value = naive.exhaustive(naive.gaussians(X, y), 4)
    selector = BranchAndBoundSelector(4, ridge=0).fit(X * np.logspace(-60, 60, 30), y)
    assert (chosen(selector), selector.score_) == (subset, pytest.approx(value))


def test_a_paused_search_with_a_floating_bound_finds_the_same(backend, rng, monkeypatch):
    X, y = classes(rng, 2, 16)
    monkeypatch.setattr("fastcross.selection.branch_and_bound.LONGEST_TASK", 100_000)
    selector = BranchAndBoundSelector(7, ridge=0, max_nodes=None).fit(X, y)
    assert selector.n_nodes_ > 100
    assert chosen(selector) == naive.exhaustive(naive.gaussians(X, y), 7)[0]


def test_a_spent_budget_is_reported(backend, rng):
    X, y = classes(rng, 2, 30)
    with pytest.warns(ConvergenceWarning, match="max_nodes=50"):
        selector = BranchAndBoundSelector(10, max_nodes=50).fit(X, y)
    assert not selector.optimal_
    assert 50 <= selector.n_nodes_ <= 60
    assert selector.support_.sum() == 10
    assert selector.score_ >= SequentialSelector(10, "bhattacharyya").fit(X, y).score_ - 1e-12


def test_redundant_columns_change_nothing(backend, rng):
    X, y = classes(rng, 3, 8)
    padded = np.column_stack([np.zeros(len(y)), X, 2 * X + 1, np.full(len(y), 0.1)])
    for size in (1, 4, 8):
        plain, other = (BranchAndBoundSelector(size, ridge=0).fit(rows, y) for rows in (X, padded))
        assert sorted((j - 1) % 8 for j in chosen(other)) == list(chosen(plain))
        assert other.score_ == pytest.approx(plain.score_)
    assert not BranchAndBoundSelector(12).fit(padded, y).support_[[0, -1]].any()


@pytest.mark.parametrize("noise", np.logspace(-8, -3, 11))
def test_nearly_dependent_columns(noise, rng):
    X, y = classes(rng, 3, 5)
    X = X @ rng.normal(size=(5, 10)) + noise * rng.normal(size=(len(y), 10))
    best = naive.exhaustive(naive.gaussians(X, y), 3)[1]
    assert BranchAndBoundSelector(3, ridge=0).fit(X, y).score_ == pytest.approx(best, rel=1e-5)


def test_a_sum_of_two_columns_can_stand_for_them(rng):
    X, y = rng.normal(size=(200, 6)), np.arange(200) % 2
    X[:, :2] += y[:, None]
    selector = BranchAndBoundSelector(1, ridge=0).fit(np.column_stack([X, X[:, 0] + X[:, 1]]), y)
    assert chosen(selector) == (6,)


def test_frames_and_pickles(rng):
    X, y = classes(rng, 2, 5)
    frame = pd.DataFrame(X, columns=list("abcde"))
    selector = pickle.loads(pickle.dumps(BranchAndBoundSelector(2, fixed="d").fit(frame, y)))
    assert "d" in selector.get_feature_names_out()
    assert np.array_equal(selector.transform(frame), X[:, selector.support_])


@pytest.mark.parametrize(
    ("parameters", "width", "message"),
    [
        ({"n_features": 6}, 5, "at most 5"),
        ({"criterion": "loo"}, 5, "criterion must be"),
        ({"max_nodes": 0}, 5, "max_nodes must be"),
        ({"fixed": [0, 1, 2]}, 5, "includes the 3"),
        ({}, 257, "at most 256 features"),
    ],
)
def test_refusals(parameters, width, message, rng):
    with pytest.raises(ValueError, match=message):
        BranchAndBoundSelector(2).set_params(**parameters).fit(*classes(rng, 2, width))


def test_scikit_learn_checks():
    check_estimator(BranchAndBoundSelector(1), on_skip=None)
