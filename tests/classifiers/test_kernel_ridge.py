import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import make_circles

import fastcross as fc
from fastcross.classifiers import kernel_ridge
from tests.naive import ensemble as naive
from tests.spoilt import generated, repeated
from tests.twins import assert_close

PAIRS, TESTS = generated(60, 5, tests=600)
X, Y, QUERIES = PAIRS.measured, PAIRS.labels, TESTS.measured[:20]


@pytest.mark.parametrize("gamma", [0.2, np.linspace(0, 0.4, 5)], ids=["one", "each"])
@pytest.mark.parametrize("soft", [False, True])
def test_it_is_the_textbook_regression(backend, rng, gamma, soft):
    targets = rng.dirichlet(np.ones(4), 60) if soft else np.eye(4)[Y]
    model = fc.KernelRidgeClassifier(gamma, 0.3, temperature=0.2).fit(X, targets if soft else Y)
    outputs = naive.kernel_ridge(X * np.sqrt(gamma), targets, 0.3, QUERIES * np.sqrt(gamma))
    assert_close(model.predict_proba(QUERIES), softmax(outputs / 0.2, axis=1))
    assert (model.predict(QUERIES) == outputs.argmax(axis=1)).all()


def test_landmarks_span_the_regression(backend, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "_LANDMARKS", 12)
    model = fc.KernelRidgeClassifier(0.25, 0.3, temperature=1).fit(X, Y)
    landmarks = model.resolved().landmarks
    features, new = naive.embedded(X / 2, QUERIES / 2, landmarks / 2)
    gain, intercept = naive.ridge_regression(features, np.eye(4)[Y], 0.3)
    assert landmarks.shape == (12, 5)
    assert_close(model.predict_proba(QUERIES), softmax(new @ gain + intercept, axis=1))


@pytest.mark.parametrize("landmarks", ["auto", X[:10]], ids=["exact", "landmarks"])
@pytest.mark.parametrize("bridged", [False, True])
def test_leave_one_out_equals_a_refit(landmarks, bridged):
    y, model = np.r_[9, Y[1:]], fc.KernelRidgeClassifier(landmarks=landmarks)
    model = fc.CrossClassifier(classifier=model) if bridged else model
    views = {"reference": PAIRS.reference} if bridged else {}
    result = fc.leave_one_out(model, X, y, **views)
    assert (result.path, result.recomputed) == ("rank-one", 0)
    for row in range(3):
        rest = np.arange(60) != row
        refit = clone(result.estimator).fit(
            X[rest], y[rest], **{k: v[rest] for k, v in views.items()}
        )
        shares = result.probabilities[row, np.isin(result.classes, refit.classes_)]
        assert_close(shares, refit.predict_proba(X[[row]])[0])


def test_the_defaults_find_a_ring_in_any_units():
    rows, y = make_circles(3200, noise=0.15, factor=0.5, random_state=0)
    rows = rows * [1e3, 1e-3] + 1e6
    model = fc.KernelRidgeClassifier().fit(rows[:200], y[:200])
    accuracy = model.score(rows[200:], y[200:])
    assert accuracy > 0.92
    assert model.predict_proba(rows[200:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


def test_copies_are_no_evidence():
    copies = repeated(PAIRS, 3)
    clean = fc.KernelRidgeClassifier().fit(X, Y).score(TESTS.measured, TESTS.labels)
    model = fc.KernelRidgeClassifier().fit(copies.measured, copies.labels)
    assert model.score(TESTS.measured, TESTS.labels) > clean - 0.02
    assert model.predict_proba(TESTS.measured).max(axis=1).mean() < clean + 0.1


def test_the_columns_of_soft_labels_name_the_classes():
    names = np.array(list("dbca"))
    model = fc.KernelRidgeClassifier().fit(X, pd.DataFrame(np.eye(4)[Y], columns=names))
    expected = fc.KernelRidgeClassifier().fit(X, names[Y])
    assert_close(model.predict_proba(QUERIES), expected.predict_proba(QUERIES))
    assert (model.predict(QUERIES) == expected.predict(QUERIES)).all()


def test_bad_input():
    for parameters, y, message in [
        ({"gamma": -1}, Y, "gamma must be 'auto' or a number"),
        ({"gamma": [1, 2]}, Y, "one for each of 5 features"),
        ({"ridge": "best"}, Y, "ridge must be 'auto' or a number"),
        ({"temperature": 0}, Y, "temperature must be above 0"),
        ({"landmarks": X[:, :2]}, Y, "landmarks has 2 features, but X has 5"),
        ({}, np.ones((60, 2)), "sum to 1, but row 0 does not"),
    ]:
        with pytest.raises(ValueError, match=message):
            fc.KernelRidgeClassifier(**parameters).fit(X, y)


def test_booleans_count_as_numbers():
    first, second = (fc.KernelRidgeClassifier().fit(rows, Y) for rows in (X > 0, 1.0 * (X > 0)))
    assert_close(first.predict_proba(QUERIES > 0), second.predict_proba(QUERIES > 0))


def test_a_kernel_matrix_beyond_memory_is_refused():
    rows = np.arange(10.0**6)[:, None]
    with pytest.raises(ValueError, match="GB: use fewer landmarks"):
        fc.KernelRidgeClassifier(1.0, 1.0, temperature=1, landmarks=None).fit(rows, rows[:, 0] > 9)
