import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import fastcross as fc
from tests.naive.models import two_views
from tests.twins import CLASSIFIERS, SHAPED, assert_close, naive_probabilities

RIDGED = [fc.QuadraticClassifier, fc.LinearClassifier]


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(("n", "width"), [(60, 1), (90, 19), (20, 45)])
def test_defaults_match_the_formulas(backend, kind, n, width):
    X, y, _ = two_views(n + 9, width, 3)
    model = clone(CLASSIFIERS[kind]).fit(X[9:], y[9:])
    expected = naive_probabilities(model.resolved(), X[:9], X[9:], y[9:])
    assert_close(model.predict_proba(X[:9]), expected)
    assert (model.predict(X[:9]) == model.predict_proba(X[:9]).argmax(axis=1)).all()


@pytest.mark.parametrize("make", RIDGED)
@pytest.mark.parametrize(("n", "width"), [(90, 5), (20, 45)])
@pytest.mark.parametrize("per_feature", [False, True])
def test_given_ridges_and_priors(backend, rng, make, n, width, per_feature):
    X, y, _ = two_views(n + 9, width, 3)
    model = make(rng.uniform(5, 20, width) if per_feature else 9, [0.2, 0.5, 0.3]).fit(X[9:], y[9:])
    assert model.ridge_rows_ == 0
    expected = naive_probabilities(model.resolved(), X[:9], X[9:], y[9:])
    assert_close(model.predict_proba(X[:9]), expected)
    assert_close(np.exp(model.predict_log_proba(X[:9])), expected)
    assert_close(model.means_[1], X[9:][y[9:] == 1].mean(axis=0))


@pytest.mark.parametrize(("n", "width"), [(90, 5), (20, 45)])
@pytest.mark.parametrize("shape", SHAPED, ids=str)
def test_pooling_scales_and_tails_match_the_formulas(backend, rng, n, width, shape):
    X, y, _ = two_views(n + 40, width, 3)
    model = fc.QuadraticClassifier(rng.uniform(5, 20, width), ridge_rows=2, **shape).fit(
        X[40:], y[40:]
    )
    expected = naive_probabilities(model.resolved(), X[:40], X[40:], y[40:])
    assert_close(model.predict_proba(X[:40]), expected)
    assert (model.predict(X[:40]) == expected.argmax(axis=1)).all()


@pytest.mark.parametrize("width", [4, 70])
def test_a_student_t_class_with_no_prior_is_never_predicted(width):
    X, y, _ = two_views(60, width, 3)
    model = fc.QuadraticClassifier(1, [0, 0.5, 0.5], degrees_of_freedom=3).fit(X, y)
    assert 0 not in model.predict(X)
    assert_close(model.predict_proba(X)[:, 1:].sum(axis=1), 1)


@pytest.mark.parametrize("make", RIDGED)
@pytest.mark.parametrize("shape", [(90, 5), (20, 45)])
def test_a_constant_column_changes_no_default(make, shape):
    X, y, _ = two_views(*shape, 3)
    model, tests = make().fit(np.c_[np.full(len(X), 0.1), X], y), X + 0.5
    assert_close(model.predict_proba(np.c_[y, tests]), make().fit(X, y).predict_proba(tests))


def test_labels_agree_with_scikit_learn():
    X, y = load_wine(return_X_y=True)
    theirs = QuadraticDiscriminantAnalysis().fit(X[::2], y[::2]).predict(X)
    assert (fc.QuadraticClassifier(0).fit(X[::2], y[::2]).predict(X) == theirs).all()


@pytest.mark.parametrize("make", RIDGED)
@pytest.mark.parametrize("ridge", [0, "auto"])
def test_units_do_not_matter(make, ridge):
    X, y, _ = two_views(90, 5, 3)
    scaled = X * [1e-9, 1, 1e9, 1e3, 1e-4]
    model = make(ridge).fit(scaled, y)
    assert_close(model.predict_proba(scaled), make(ridge).fit(X, y).predict_proba(X))
    assert (model.predict(scaled) == model.predict_proba(scaled).argmax(axis=1)).all()


@pytest.mark.parametrize("make", RIDGED)
@pytest.mark.parametrize("extra", ["zero", "constant", "duplicate", "sum", "last bit"])
def test_a_redundant_column_changes_nothing_without_a_ridge(make, extra):
    X, y, _ = two_views(90, 4, 3)
    column = {
        "zero": 0 * y,
        "constant": 0 * y + 0.1,
        "duplicate": X[:, 1],
        "sum": X.sum(axis=1),
        "last bit": np.where(y, 0.3, 0.1 + 0.2),
    }[extra]
    more = np.column_stack([column, X])
    assert_close(make(0).fit(more, y).predict_proba(more), make(0).fit(X, y).predict_proba(X))
    assert make().fit(more, y).score(more, y) > 0.5


@pytest.mark.parametrize("flaw", ["on a line", "few rows", "one row"])
def test_a_singular_class_works_by_default_and_is_named_without_a_ridge(rng, flaw):
    rows = {
        "on a line": np.outer(np.arange(9), [1, 2, 3, 4.0]),
        "few rows": rng.random((3, 4)),
        "one row": np.ones((1, 4)),
    }
    X = np.vstack([rng.standard_normal((40, 4)) - 9, rows[flaw]])
    y = ["cloud"] * 40 + ["thin"] * len(rows[flaw])
    assert fc.QuadraticClassifier().fit(X, y).score(X, y) == 1
    with pytest.raises(ValueError, match="class 'thin' is singular"):
        fc.QuadraticClassifier(ridge=0).fit(X, y)


@pytest.mark.parametrize("make", RIDGED)
def test_a_feature_that_is_constant_within_each_class_decides(rng, make):
    y = np.arange(60) % 2
    X = np.column_stack([y, rng.standard_normal((60, 3))])
    assert make().fit(X[:30], y[:30]).score(X[30:], y[30:]) == 1


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_near_classes_are_told_apart_a_million_widths_from_others(rng, kind):
    y = np.arange(400) % 4
    X = rng.standard_normal((400, 2)) + np.array([[0, 0], [12, 0], [1e6, 1e6], [1e6 + 12, 1e6]])[y]
    assert clone(CLASSIFIERS[kind]).fit(X[:200], y[:200]).score(X[200:], y[200:]) == 1


def test_ridge_rows_keep_wide_unequal_classes_from_being_judged_by_their_size(rng):
    y = np.repeat([0, 1, 0, 1], [8, 40, 100, 100])
    X = rng.standard_normal((248, 300)) + 0.5 * y[:, None]
    model = fc.QuadraticClassifier().fit(X[:48], y[:48])
    without = fc.QuadraticClassifier(model.ridge_).fit(X[:48], y[:48])
    assert model.score(X[48:], y[48:]) > 0.9 > 0.7 > without.score(X[48:], y[48:])


@pytest.mark.parametrize("make", RIDGED)
def test_one_wild_row_does_not_ruin_the_default_ridge(make):
    X, y = load_iris(return_X_y=True)
    X[0] = -999
    assert (
        make().fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        > make(0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) - 0.06
    )


@pytest.mark.parametrize("factor", [1e2, 1e4])
def test_a_row_in_the_wrong_unit_does_not_drown_the_features_in_which_it_is_large(rng, factor):
    y = np.arange(750) % 3
    X = rng.normal(size=(750, 10)) + 3.5 * np.eye(3, 10)[y]
    X[3] = factor * np.r_[4, 4, rng.normal(size=8)]
    default, textbook = (fc.QuadraticClassifier(r).fit(X[:150], y[:150]) for r in ("auto", 0))
    assert (default.covariances_.diagonal(0, 1, 2) < 2).all()  # the true variances are 1
    assert default.score(X[150:], y[150:]) > textbook.score(X[150:], y[150:]) - 0.02
    search = fc.SequentialSelector(3).fit(X[:150], y[:150])
    assert search.get_support(indices=True).tolist() == [0, 1, 2]


@pytest.mark.parametrize("make", RIDGED)
def test_a_wide_table_of_mixed_units_gets_a_ridge_per_feature(make):
    X, y = load_wine(return_X_y=True)
    model = make().fit(X[::15], y[::15])
    assert model.score(X, y) > 0.85
    assert_close(model.predict_proba(X), naive_probabilities(model.resolved(), X, X[::15], y[::15]))


def test_a_tied_vote_goes_to_the_nearest_row():
    model = fc.NeighborsClassifier(2).fit([[0], [3]], ["b", "a"])
    assert model.predict([[1], [2]]).tolist() == ["b", "a"]
    assert model.predict_proba([[1], [2]]).argmax(axis=1).tolist() == [1, 0]


@pytest.mark.parametrize(
    "names", [[0, 1, 2], [0, 1, 5], [-1, 0, 2], [0.0, 1.0, 2.0], ["a", "b", "c"]]
)
def test_many_rows_get_the_labels_that_were_given(rng, names):
    codes = np.arange(5000) % 3
    X, y = 50.0 * codes[:, None] + rng.normal(size=(5000, 2)), np.array(names)[codes]
    np.testing.assert_array_equal(fc.LinearClassifier().fit(X, y).predict(X), y, strict=True)


def test_priors_by_label():
    X, y, _ = two_views(60, 2, 3)
    model = fc.LinearClassifier(priors=pd.Series({2: 0.5, 1: 0.5, 0: 0.0})).fit(X, y)
    assert model.priors_.tolist() == [0, 0.5, 0.5]
    assert 0 not in model.predict(X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fc.QuadraticClassifier(-1), "ridge must be"),
        (fc.QuadraticClassifier("some"), "ridge must be"),
        (fc.QuadraticClassifier([1, 2]), "one per feature"),
        (fc.QuadraticClassifier(ridge_rows=-1), "ridge_rows"),
        (fc.QuadraticClassifier(pooling=-1), "pooling must be"),
        (fc.QuadraticClassifier(degrees_of_freedom=0), "degrees_of_freedom must be"),
        (fc.QuadraticClassifier(scales=[1, 0, 1]), "scales must be"),
        (fc.QuadraticClassifier(scales="own"), "scales must be"),
        (fc.QuadraticClassifier(scales=[1, 1]), "the classes are"),
        (fc.QuadraticClassifier(scales={0: 1, 1: 2}), "scales has no entry for class 2"),
        (fc.LinearClassifier(priors=[0.5, 0.5]), "the classes are"),
        (fc.LinearClassifier(priors=[1, 1, 1]), "sum to 1"),
        (fc.LinearClassifier(priors={0: 0.5, 1: 0.5}), "no entry for class 2"),
        (fc.NeighborsClassifier(61), "k is 61"),
    ],
)
def test_bad_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*two_views(60, 4, 3)[:2])
