import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcross import Gaussian, QuadraticClassifier, divergence, error_bounds, options, separability
from fastcross.separation.divergences import MEASURES
from tests.naive import separability as naive

CLOSED = [(name, None) for name in MEASURES if name not in ("renyi", "jensen-shannon")]
CLOSED += [("chernoff", 0.3), ("renyi", 0.6), ("renyi", 1.5)]


def classes_of(rng, classes, width, each):
    y = rng.permutation(np.arange(classes * each + 3) % classes)
    scales, means = rng.uniform(0.7, 1.4, (classes, width)), rng.normal(size=(classes, width)) / 3
    return rng.normal(size=(len(y), width)) * scales[y] + means[y], y


@pytest.mark.parametrize("classes", [2, 7])
@pytest.mark.parametrize(("measure", "alpha"), CLOSED)
def test_every_measure(backend, rng, classes, measure, alpha):
    X, y = classes_of(rng, classes, 4, 20)
    expected = naive.table(naive.class_gaussians(X, y), measure, alpha)
    assert_allclose(separability(X, y, measure, 0, alpha=alpha), expected, 1e-8, 1e-7)


@pytest.mark.parametrize(
    ("classes", "width"), [(16, 1), (17, 3), (35, 9), (6, 33), (18, 14), (3, 40)]
)
def test_every_shape_of_the_kernel(every_kernel, rng, classes, width):
    X, y = classes_of(rng, classes, width, 3 * width + 5)
    gaussians = naive.class_gaussians(X, y)
    expected = [[sum(naive.chernoff_terms(a, b, 0.3)) for b in gaussians] for a in gaussians]
    assert_allclose(separability(X, y, "chernoff", 0, alpha=0.3), expected, 1e-10, 1e-12)


@pytest.mark.parametrize("ridge", [2.0, np.linspace(1, 3, 30)])
@pytest.mark.parametrize("each", [3, 12])  # wide, and tall with fewer rows per class than features
def test_the_ridge_is_the_quadratic_classifiers(backend, rng, ridge, each):
    X, y = classes_of(rng, 6, 30, each)
    fitted = QuadraticClassifier(ridge).fit(X, y)
    gaussians = naive.class_gaussians(X, y, fitted.ridge_, fitted.ridge_rows_)
    for measure, alpha in [("bhattacharyya", None), ("kullback-leibler", None), ("renyi", 1.1)]:
        expected = naive.table(gaussians, measure, alpha)
        assert_allclose(separability(X, y, measure, ridge, alpha=alpha), expected, 1e-8, 1e-9)


@pytest.mark.parametrize(("count", "width", "times"), [(1000, 100, 1), (200, 300, 1), (300, 50, 3)])
def test_halves_of_one_class_are_not_separable_by_default(backend, rng, count, width, times):
    X, y = rng.normal(size=(count, width)), np.arange(count) % 2
    X += rng.normal(size=(count, 10)) @ rng.normal(size=(10, width))
    X, y = np.tile(X, (times, 1)), np.tile(y, times)
    assert error_bounds(separability(X, y)).upper >= 0.4


@pytest.mark.parametrize(
    "measure", ["bhattacharyya", "chernoff", "kullback-leibler", "jensen-shannon"]
)
def test_like_classes_stay_close_beside_one_of_another_shape(rng, measure):
    y = np.arange(900) % 3
    X = rng.normal(size=(900, 30))
    X[y == 2] = X[y == 2] @ rng.normal(size=(30, 30)) / 5
    table = separability(X, y, measure)
    assert table[0, 1] < 0.1 * separability(X, y, measure, 0)[0, 1]
    assert table[0, 2] > 0.6


@pytest.mark.parametrize(("count", "width", "stretch"), [(6000, 4, 2), (1000, 200, 1)])
def test_the_default_is_near_the_true_distance(rng, count, width, stretch):
    y, gap, spreads = np.arange(count) % 2, np.full(width, 3 / width**0.5), np.ones((2, width))
    spreads[1, :2] = stretch, 1 / stretch
    X = rng.normal(size=(count, width)) * spreads[y] + y[:, None] * gap
    true = divergence(*(Gaussian(c * gap, np.diag(spreads[c] ** 2)) for c in (0, 1)))
    assert separability(X, y)[0, 1] == pytest.approx(true, rel=0.15)


def test_jensen_shannon_of_tall_and_of_wide_rows(rng):
    X, y = classes_of(rng, 3, 4, 30)
    a, b = (Gaussian.of(X[y == label]) for label in (0, 2))
    assert_allclose(
        separability(X, y, "jensen-shannon", 0)[2, 0], divergence(a, b, "jensen-shannon")
    )
    X, y = rng.normal(size=(11, 40)), np.arange(11) % 2
    expected = naive.sampled_jensen_shannon(*naive.class_gaussians(X, y, 300), rng, 40_000)
    assert separability(X, y, "jensen-shannon", 300)[0, 1] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("ridge", [0, "auto"])
def test_what_should_not_matter_does_not(backend, rng, ridge):
    X, y = classes_of(rng, 6, 5, 30)
    expected, order = separability(X, y, ridge=ridge), rng.permutation(len(y))
    for rows in (
        X * [1e-100, 1, 1e100, 1e100, 1e100],
        X * 1e-90,
        X[:, ::-1],
        np.c_[X, np.full(len(X), 0.1)],
        np.asfortranarray(X),
        X.tolist(),
        pd.DataFrame(X),
        pl.DataFrame(X),
    ):
        assert_allclose(separability(rows, y, ridge=ridge), expected, 1e-9)
    assert_allclose(separability(X + 1e9, y, ridge=ridge), expected, 1e-5)
    assert_allclose(separability(X.astype(np.float32), y, ridge=ridge), expected, 1e-5)
    names = np.array(list("fedcba"))[y]
    assert_allclose(separability(X[order], names[order], ridge=ridge), expected[::-1, ::-1], 1e-9)


def test_a_duplicated_column_is_ignored_without_a_ridge(rng):
    X, y = classes_of(rng, 3, 4, 20)
    assert_allclose(separability(np.c_[X, 2 * X[:, 0]], y, ridge=0), separability(X, y, ridge=0))


def test_threads_do_not_matter(backend, rng):
    X, y = classes_of(rng, 70, 24, 30)
    tables = []
    for threads in (1, 3):
        with options(threads=threads):
            tables.append(separability(X, y))
    assert_array_equal(*tables)


def test_memory_does_not_grow_with_pairs_times_features_squared(backend, rng):
    X, y = classes_of(rng, 200, 32, 40)
    separability(X, y)
    tracemalloc.start()
    separability(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 19_900 * 32 * 32 * 8


def test_singular_classes_work_by_default_and_are_named_without_a_ridge(rng):
    X, y = classes_of(rng, 2, 3, 20)
    X[y == 1] = np.outer(X[y == 1, 0], [1, 2, 3])
    X, names = np.r_[X, [[5, 5, 5]]], np.array(["cloud", "line", "point"])[np.r_[y, 2]]
    table = separability(X, names)
    assert np.isfinite(table).all() and np.count_nonzero(table) == 6
    with pytest.raises(ValueError, match="class 'line' is singular"):
        separability(X, names, ridge=0)


def test_one_class(rng):
    assert separability(rng.normal(size=(9, 2)), np.zeros(9), "renyi", alpha=2).tolist() == [[0]]


def test_bad_input(rng):
    X, y = classes_of(rng, 2, 3, 10)
    with pytest.raises(ValueError, match="same number of rows"):
        separability(X, y[1:])
    with pytest.raises(ValueError, match="continuous"):
        separability(X, X[:, 0])
    with pytest.raises(ValueError, match="ridge must be"):
        separability(X, y, ridge=-1)
    with pytest.raises(ValueError, match="no feature varies"):
        separability(0 * X, y)
    with pytest.raises(ValueError, match="all pairs of 300,000 classes"):
        separability(np.arange(300_000.0)[:, None], np.arange(300_000))
    X[4, 1] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 4, column 1"):
        separability(X, y)


def test_a_giant_row_spoils_only_its_own_class(backend, rng):
    X, y = classes_of(rng, 3, 6, 100)
    spoilt = X.copy()
    spoilt[np.argmax(y == 0)] *= 1e10
    assert np.isfinite(separability(spoilt, y)).all()
    assert_allclose(separability(spoilt, y, ridge=1)[1, 2], separability(X, y, ridge=1)[1, 2])


def test_few_and_many_pairs_find_the_same_chernoff_exponent(backend, rng):
    X, y = classes_of(rng, 8, 5, 30)
    many = separability(X, y, "chernoff", ridge=0)
    assert_allclose(separability(X[y < 3], y[y < 3], "chernoff", ridge=0), many[:3, :3])
