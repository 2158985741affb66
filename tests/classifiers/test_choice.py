"""The defaults of the Gaussian classifiers, on inputs that mislead a formula."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import fastcross as fc
from fastcross.classifiers.covariances import Weights
from fastcross.classifiers.trials import Trial
from tests.naive.models import scatter, two_views
from tests.spoilt import balanced, generated, repeated
from tests.twins import assert_close

RIDGED = [fc.QuadraticClassifier, fc.LinearClassifier]


def error(model, train, test, change=lambda rows: rows):
    model.fit(change(train.measured), train.labels)
    return 1 - model.score(change(test.measured), test.labels)


@pytest.mark.parametrize("only_own", [False, True])
@pytest.mark.parametrize("inside", [False, True])
def test_a_trial_equals_literal_refits(backend, inside, only_own):
    X, y, _ = two_views(24, 4, 3)
    trial, share = Trial(fc.Moments.of(X, y), X, y, inside), 0.3
    mixed = Weights(*np.random.default_rng(0).uniform(0.1, 1, (3, 3)))
    pooled = Weights(np.zeros(3), np.full(3, (1 - share) / 21), np.full(3, share))
    for weights, found in [
        (mixed, trial.separate(mixed, only_own)),
        (pooled, [part[0] for part in trial.pooled(np.array([share]), only_own)]),
    ]:
        distances, logs = np.broadcast_arrays(*found)
        for row in range(24):
            kept = (np.arange(24) != row) | (not inside)
            classes = [X[kept & (y == c)] for c in range(3)]
            for index, c in enumerate([y[row]] if only_own else range(3)):
                parts = scatter(classes[c]), sum(map(scatter, classes)), np.eye(4)
                covariance = sum(w[c] * part for w, part in zip(weights, parts, strict=True))
                gap = X[row] - classes[c].mean(axis=0)
                assert_close(distances[index, row], gap @ np.linalg.solve(covariance, gap))
                if only_own or not inside:
                    assert_close(logs[index, row], np.linalg.slogdet(covariance)[1])


@pytest.mark.parametrize("make", RIDGED)
@pytest.mark.parametrize(
    ("count", "width", "times", "noise"), [(100, 90, 2, 0), (150, 128, 5, 0.1)]
)
def test_copies_do_not_pass_for_evidence(backend, make, count, width, times, noise):
    train, test = generated(count, width)
    assert error(make(), repeated(train, times, noise), test) < error(make(), train, test) + 0.02


@pytest.mark.parametrize("make", RIDGED)
@pytest.mark.parametrize("interpolate", [False, True])
def test_oversampled_classes_do_as_well_as_logistic_regression(make, interpolate):
    train, test = generated(200, 192, shares=[0.7, 0.1, 0.1, 0.1])
    train = balanced(train, interpolate)
    assert error(make(), train, test) <= error(LogisticRegression(), train, test)


def test_groups_are_held_out_together(rng):
    """Each group has a shape of its own, which its class's covariance would learn by heart."""
    groups = np.arange(400) // 10
    X = np.einsum("ij,ijk->ik", rng.normal(size=(400, 2)), rng.normal(size=(40, 2, 60))[groups])
    X += rng.normal(size=X.shape)
    assert fc.QuadraticClassifier().fit(X, groups % 2).pooling_ < np.inf
    assert fc.QuadraticClassifier().fit(X, groups % 2, groups=groups).pooling_ == np.inf


@pytest.mark.parametrize("make", RIDGED)
def test_rare_indicators_change_little(backend, rng, make):
    def with_indicators(rows):
        return np.c_[rows, rng.random((len(rows), 30)) < 0.004]

    train, test = generated(300, 6)
    assert error(make(), train, test, with_indicators) < error(make(), train, test) + 0.02


@pytest.mark.parametrize("make", RIDGED)
@pytest.mark.parametrize(("count", "width"), [(300, 6), (60, 90)])
@pytest.mark.parametrize("moved", [0, 1, 3])
def test_a_nearly_constant_column_does_not_decide(make, count, width, moved):
    train, test = generated(count, width)
    units = np.geomspace(0.1, 100, width)
    X = np.c_[train.measured * units, 1e-7 * (np.arange(count) < moved)]
    model, tests = make().fit(X, train.labels), test.measured * units
    usual, unusual = (model.predict(np.c_[tests, np.full(len(tests), v)]) for v in (0, 1e-5))
    assert (usual == unusual).mean() > 0.995


@pytest.mark.parametrize("make", RIDGED)
@pytest.mark.parametrize("count", [100, 101])
def test_mixed_units_do_as_well_as_standardised_ones(backend, make, count):
    train, test = generated(101, 100)
    train, units = train.at(slice(count)), np.geomspace(0.01, 100, 100)
    standardised = error(make(), train, test, lambda rows: rows / train.measured.std(axis=0))
    assert error(make(), train, test, lambda rows: rows * units) < standardised + 0.02


def test_one_unit_is_kept_where_the_features_share_it(rng):
    y = np.arange(100) % 2
    X = rng.normal(size=(100, 150)) * np.r_[np.ones(5), np.full(145, 0.01)]
    X[:, :5] += y[:, None]
    assert isinstance(fc.LinearClassifier().fit(X, y).ridge_, float)


def test_more_rows_never_hurt_and_the_linear_classifier_is_no_better(backend):
    train, test = generated(2000, 200)
    quadratic, linear = np.array(
        [[error(make(), train.at(slice(n)), test) for n in (100, 1000, 2000)] for make in RIDGED]
    )
    assert (np.diff(quadratic) < 0.005).all()
    assert (quadratic < linear + 0.02).all()


def test_each_class_keeps_its_own_scale(backend, rng):
    y, spreads = np.arange(2000) % 50, np.geomspace(0.2, 10, 50)
    X = rng.normal(size=(50, 150))[y] + rng.normal(size=(2000, 150)) * spreads[y, None]
    model = fc.QuadraticClassifier().fit(X[:1250], y[:1250])
    found = np.sqrt(model.covariances_.diagonal(0, 1, 2).mean(axis=1))
    np.testing.assert_allclose(found, spreads, rtol=0.2)
    assert model.score(X[1250:], y[1250:]) > 0.85


def test_classes_that_differ_only_in_correlation_get_their_own_covariances(rng):
    y = np.arange(1200) % 2
    X = rng.normal(size=(1200, 5))
    X[:, 1] = np.where(y, 1, -1) * X[:, 0] + 0.05 * X[:, 1]
    default, textbook = (fc.QuadraticClassifier(r).fit(X[:200], y[:200]) for r in ("auto", 0))
    assert default.score(X[200:], y[200:]) > textbook.score(X[200:], y[200:]) - 0.01


@pytest.mark.parametrize("make", RIDGED)
def test_heavy_tails_cost_no_more_than_in_logistic_regression(backend, rng, make):
    def heavy(pairs):
        means = np.array([pairs.measured[pairs.labels == c].mean(axis=0) for c in range(4)])
        sizes = np.sqrt(3 / rng.chisquare(3, (len(pairs.labels), 1)))
        rows = means[pairs.labels] + (pairs.measured - means[pairs.labels]) * sizes
        return pairs._replace(measured=rows)

    rows = heavy(generated(1, 300, tests=2000)[1])
    train, test = rows.at(slice(200)), rows.at(slice(200, None))
    assert error(make(), train, test) < error(LogisticRegression(max_iter=500), train, test) + 0.03


@pytest.mark.parametrize("make", RIDGED)
@pytest.mark.parametrize(("count", "width", "gap"), [(100, 2, 0), (60, 100, 0), (100, 20, 1)])
def test_leave_one_out_is_near_the_true_error(rng, make, count, width, gap):
    misses, y = [], np.arange(count + 400) % 2
    for _ in range(80):
        X = rng.normal(size=(len(y), width)) + y[:, None] * gap / width**0.5
        result = fc.leave_one_out(make(), X[:count], y[:count])
        model = clone(result.estimator).fit(X[:count], y[:count])
        misses.append(result.error - (1 - model.score(X[count:], y[count:])))
    assert abs(np.mean(misses)) < 0.02


@pytest.mark.parametrize("make", RIDGED)
@pytest.mark.parametrize("shape", [(90, 5), (20, 45)])
def test_the_resolved_classifier_leaves_nothing_to_choose(make, shape):
    X, y, _ = two_views(*shape, 3)
    model = make().fit(X, y)
    resolved = model.resolved()
    left = [name for name, value in resolved.get_params().items() if isinstance(value, str)]
    assert left == ["gaps"]  # of which there were none
    assert resolved.priors == pytest.approx(dict(enumerate(np.bincount(y) / len(y))))
    assert_close(resolved.fit(X, y).predict_proba(X), model.predict_proba(X))


def test_what_is_set_stays_while_the_rest_is_chosen():
    X, y, _ = two_views(90, 5, 3)
    model = fc.QuadraticClassifier(pooling=7, scales=[1, 2, 3], degrees_of_freedom=9).fit(X, y)
    assert (model.pooling_, model.scales_.tolist(), model.degrees_of_freedom_) == (7, [1, 2, 3], 9)
    textbook = fc.QuadraticClassifier(1.0).fit(X, y).resolved()
    assert (textbook.priors, textbook.pooling, textbook.scales) == (None, None, None)
    assert textbook.degrees_of_freedom == np.inf


@pytest.mark.parametrize("make", RIDGED)
def test_batches_choose_as_one_fit_does_on_a_subset_of_the_rows(make):
    train, test = generated(6000, 12)
    X, y = (
        train.measured * np.random.default_rng(0).uniform(0.5, 2, (4, 12))[train.labels],
        train.labels,
    )
    streamed = make()
    for rows in np.array_split(np.argsort(y), 5):
        streamed.partial_fit(X[rows], y[rows])
    assert_close(
        streamed.predict_proba(test.measured), make().fit(X, y).predict_proba(test.measured)
    )
