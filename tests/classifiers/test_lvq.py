import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from fastcross import LVQClassifier, make_paper_set, options
from fastcross.kernels.lvq import train_prototypes
from tests.naive import selection as naive

RULES = pytest.mark.parametrize("rule", ["lvq1", "glvq"])


@pytest.mark.parametrize("steepness", [0.0, 4.0])
@pytest.mark.parametrize("width", [1, 8, 37])
def test_an_epoch_equals_the_rule(every_kernel, rng, steepness, width):
    X, y, order = rng.normal(size=(80, width)), np.arange(80) % 3, rng.permutation(80)
    prototypes, owners = rng.normal(size=(7, width)), np.arange(7) % 3
    rates = np.linspace(0.2, 0.1, 80, endpoint=False)
    expected = naive.lvq(prototypes, owners, X[order], y[order], rates, steepness)
    train_prototypes(prototypes, owners, X, y, order, (0.2, 0.1), steepness)
    assert_allclose(prototypes, expected, atol=1e-10)


@RULES
def test_backends_take_the_same_steps(every_kernel, rng, rule):
    X, y = rng.normal(size=(200, 21)), np.arange(200) % 3
    with options(backend="numba"):
        expected = LVQClassifier(rule=rule).fit(X, y).prototypes_
    assert_array_equal(LVQClassifier(rule=rule).fit(X, y).prototypes_, expected)
    assert not np.allclose(LVQClassifier(rule=rule, random_state=1).fit(X, y).prototypes_, expected)


@RULES
def test_learns_a_ring(backend, rule):
    model = LVQClassifier(8, rule=rule).fit(*make_paper_set(3))
    assert model.score(*make_paper_set(3, random_state=1)) > 0.93


@pytest.mark.parametrize("standardize", [True, False])
def test_the_nearest_prototype_decides(backend, standardize):
    X, y = make_paper_set(1)
    model, units = LVQClassifier(standardize=standardize).fit(X, y), X.std(axis=0) ** standardize
    expected = model.prototype_labels_[cdist(X / units, model.prototypes_ / units).argmin(axis=1)]
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.predict_proba(X).argmax(axis=1), expected)


@RULES
def test_origin_units_and_class_names_do_not_matter(rule):
    (X, y), names = make_paper_set(1), np.array(["c", "a", "b"])
    moved = X * [1e-3, 1, 1e3, 1e6] + [0, 1e9, 0, -1e9]
    expected = names[LVQClassifier(rule=rule).fit(X, y).predict(X)]
    assert_array_equal(LVQClassifier(rule=rule).fit(moved, names[y]).predict(moved), expected)


@RULES
def test_tiny_classes_and_identical_rows(backend, rule):
    model = LVQClassifier(rule=rule).fit([[0], [5], [5], [9], [9], [9], [9]], [0, 1, 1, 2, 2, 2, 2])
    assert_array_equal(model.prototype_labels_, [0, 1, 1, 2, 2, 2])
    assert_allclose(model.predict_proba([[1], [5], [20]]), np.eye(3))
    same = LVQClassifier(rule=rule).fit(np.ones((4, 2)), [0, 0, 1, 1])
    assert_allclose(same.predict_proba([[3, 3]]), 0.5)


@pytest.mark.parametrize(
    ("name", "value"),
    [("rule", "lvq9"), ("epochs", 0), ("learning_rate", 2), ("steepness", np.nan),
     ("prototypes_per_class", 1.5), ("random_state", "seed")],
)  # fmt: skip
def test_bad_parameters_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        LVQClassifier(**{name: value}).fit(*make_paper_set(1))
