import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import r2_score

import fastcross as fc
from fastcross.linalg.ridge_path import RidgePath
from tests.spoilt import Pairs, balanced, generated, repeated

CHANNEL = fc.CrossClassifier(rule="channel")


def error(estimator, pairs, tests):
    estimator.fit(pairs.measured, pairs.labels, reference=pairs.reference)
    return 1 - estimator.score(tests.measured, tests.labels)


def explained(pairs, tests, bridge=None, **groups):
    bridge = (fc.LMMSE() if bridge is None else bridge).fit(*pairs[:2], **groups)
    return r2_score(tests.reference, bridge.predict(tests.measured))


def in_units(pairs, seed=0):
    units = 10 ** np.random.default_rng(seed).uniform(-2, 2, (2, 1, pairs.measured.shape[1]))
    return Pairs(*(pairs[:2] * units), pairs.labels)


@pytest.mark.parametrize(("width", "targets"), [(4, 3), (30, 3), (4, 25)])
def test_the_path_gives_the_losses_of_literal_refits(rng, width, targets):
    groups = rng.permutation(np.r_[0:8, 0, 0, 1, 2, 2, 2, 2, 5])
    y, x = (
        view - view.mean(axis=0) for view in (rng.normal(size=(16, w)) for w in (width, targets))
    )
    left, singular, _ = np.linalg.svd(y, full_matrices=False)
    path = RidgePath((left * singular)[:, :15], singular[:15] ** 2, groups)
    errors, densities = np.empty(16), np.empty((2, 16))
    for group in range(8):
        held = groups == group
        a, b = y - y[~held].mean(axis=0), x - x[~held].mean(axis=0)
        gain = np.linalg.solve(a[~held].T @ a[~held] + 0.7 * np.eye(width), a[~held].T @ b[~held])
        residuals, degrees = b - a @ gain, 15 - held.sum()
        errors[held] = (residuals[held] ** 2).sum(axis=1)
        for index, noise in enumerate([0.1, 5]):
            scatter = b[~held].T @ residuals[~held] + noise * np.eye(targets)
            logs = multivariate_normal(cov=scatter / degrees).logpdf(residuals[held])
            densities[index, held] = -2 * logs - targets * np.log(2 * np.pi / degrees)
    assert_allclose(path.squared_errors(0.7, *path.split(x)), errors)
    for each in path, RidgePath(path.basis * singular[:15], path.squares, np.arange(16)):
        singly = [each.squared_errors(ridge, *path.split(x)).sum() for ridge in (0.7, 9)]
        assert_allclose(each.summed_errors(np.array([0.7, 9]), *path.split(x)), singly)
    assert_allclose(path.surprises(0.7, x, targets, np.array([0.1, 5])), densities)


@pytest.mark.parametrize("estimator", [fc.CrossClassifier(), CHANNEL], ids=repr)
def test_copies_do_not_pass_for_evidence(estimator):
    pairs, tests = generated(100, 90)
    assert error(estimator, repeated(pairs, 2), tests) < error(estimator, pairs, tests) + 0.02
    pairs, tests = generated(300, 256)
    clean, bootstrap = (
        error(estimator, pairs, tests),
        np.random.default_rng(0).integers(300, size=300),
    )
    assert error(estimator, pairs.at(bootstrap), tests) < clean + 0.02
    assert error(estimator, repeated(pairs, 5, noise=0.1), tests) < clean + 0.02


@pytest.mark.parametrize("interpolate", [False, True])
@pytest.mark.parametrize("estimator", [fc.CrossClassifier(), CHANNEL], ids=repr)
def test_oversampled_classes_do_no_worse_than_logistic_regression(estimator, interpolate):
    pairs, tests = generated(400, 384, shares=[0.7, 0.1, 0.1, 0.1])
    pairs = balanced(pairs, interpolate)
    rival = LogisticRegression().fit(*pairs[::2]).score(*tests[::2])
    assert error(estimator, pairs, tests) <= 1 - rival


def test_named_groups_are_held_out_together():
    pairs, tests = generated(60, 80)
    shots = repeated(pairs, 4, noise=0.8)  # too far apart to pass for copies
    named = explained(shots, tests, groups=np.arange(240) % 60)
    best = max(explained(shots, tests, fc.LMMSE(ridge)) for ridge in np.logspace(1, 4, 13))
    assert named > best - 0.005 and named > explained(shots, tests) + 0.02


def test_groups_are_held_out_beyond_the_subset_too():
    pairs, tests = generated(30, 40)
    shots, groups = repeated(pairs, 100, noise=0.3), np.arange(3000) % 30
    assert explained(shots, tests, groups=groups) > explained(pairs, tests) - 0.03


def test_nothing_jumps_where_a_view_of_mixed_units_turns_tall():
    pairs, tests = generated(102, 100)
    mixed, mixed_tests = in_units(pairs), in_units(tests)
    for count in 60, 100, 101, 102:
        some, same = pairs.at(slice(count)), mixed.at(slice(count))
        assert explained(same, mixed_tests) > explained(some, tests) - 0.01
        for estimator in CHANNEL, fc.CrossClassifier(fc.CCA()):
            assert error(estimator, same, mixed_tests) < error(estimator, some, tests) + 0.02


@pytest.mark.parametrize("count", [40, 200, 3000])
def test_a_column_that_one_row_carries_decides_nothing(count):
    pairs, tests = generated(count, 12, tests=500)
    odd = pairs._replace(measured=np.c_[pairs.measured, 1e-7 * (np.arange(count) == 3)])
    odd_tests = tests._replace(measured=np.c_[tests.measured, np.full(500, 1e-5)])
    assert explained(odd, odd_tests) > explained(pairs, tests) - 0.01
    assert error(CHANNEL, odd, odd_tests) < error(CHANNEL, pairs, tests) + 0.02


@pytest.mark.parametrize(("count", "width"), [(30, 60), (60, 59), (60, 60), (200, 30), (2500, 30)])
def test_it_predicts_as_well_as_ridge_cv(count, width):
    rival, gaps = RidgeCV(np.logspace(-3, 4, 15)), []
    for pairs, tests in (generated(count, width, seed, tests=500) for seed in range(8)):
        gaps.append(explained(pairs, tests) - explained(pairs, tests, rival))
    assert np.mean(gaps) > -0.001


def test_it_predicts_embeddings_as_well_as_ridge_cv(dataset):
    data = dataset("banking77")
    rows = Pairs(data["e5"].astype(float), data["minilm"].astype(float), data["labels"])
    pairs, tests = map(rows.at, np.split(np.random.default_rng(0).permutation(13083)[:1200], [200]))
    assert explained(pairs, tests) >= explained(pairs, tests, RidgeCV(np.logspace(-3, 4, 15)))


@pytest.mark.parametrize("shared_columns", [False, True])
def test_more_perfect_correlations_than_components_are_refused(rng, shared_columns):
    measured, reference = rng.normal(size=(2, 100 if shared_columns else 14, 8))
    if shared_columns:
        measured[:, :3] = reference[:, :3]
    with pytest.raises(
        ValueError, match="3 correlations are trivially 1, so no 2 of them come first"
    ):
        fc.CCA(2, ridge=0).fit(measured, reference)
    assert_allclose(fc.CCA(3, ridge=0).fit(measured, reference).correlations_, 1)


@pytest.mark.parametrize(("count", "width"), [(100, 2), (100, 20)])
def test_a_bridge_of_noise_does_not_leave_its_folds_to_their_means(rng, count, width):
    labels, errors = np.arange(count) % 2, []
    estimator = fc.CrossClassifier(
        classifier=fc.LinearClassifier(10.0, [0.5, 0.5]), rule="estimate"
    )
    for measured, reference in rng.normal(size=(10, 2, count, width)):
        errors.append(fc.leave_one_out(estimator, measured, labels, reference=reference).error)
    assert abs(np.mean(errors) - 0.5) < 0.06


def test_large_groups_choose_as_well_as_none():
    pairs, tests = generated(900, 20)
    grouped = fc.LMMSE().fit(pairs.measured, pairs.reference, groups=np.arange(900) // 300)
    plain = fc.LMMSE().fit(pairs.measured, pairs.reference)
    assert grouped.score(*tests[:2]) > plain.score(*tests[:2]) - 0.01


def test_a_ridge_for_each_view_is_refused_by_name(rng):
    with pytest.raises(ValueError, match="ridge must be 'auto' or finite numbers"):
        fc.LMMSE((np.ones(3), 1.0)).fit(*rng.normal(size=(2, 9, 3)))
