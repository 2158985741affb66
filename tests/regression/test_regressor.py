from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, RepeatedKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import fastcross as fc
from tests.naive import regression as naive

SHAPES = pytest.mark.parametrize("shape", [(9, 60), (24, 6)], ids=["wide", "tall"])
Band = partial(fc.GridBridge, band=2, band_ridge=0.05)


def task(pairs, width, seed=0, **instrument):
    """Pairs and their targets, labelled rows, and tests."""
    y, x, z = naive.spectra(np.random.default_rng(seed), pairs + 340, width, **instrument)
    return y[:pairs], x[:pairs], z[:pairs], (x[pairs:-300], z[pairs:-300]), (y[-300:], z[-300:])


def rmse(model, tests):
    return np.sqrt(np.mean((model.predict(tests[0]) - tests[1]) ** 2))


def refitted(estimator, y, x, z, labelled, folds):
    return np.concatenate([
        clone(estimator).fit(y[train], z[train], reference=x[train], labelled=labelled).predict(y[test])
        for train, test in folds
    ])  # fmt: skip


class Plain:
    """A fitted model of a library that knows nothing of scikit-learn."""

    def __init__(self, predict):
        self.predict = predict


@SHAPES
def test_each_rule_is_its_formula(backend, shape):
    y, x, z, labelled, (tests, _) = task(*shape)
    rows, targets = np.r_[x, labelled[0]], np.r_[z, labelled[1]]
    bridge, teacher = naive.grid_bridge(y, x, 0.3, 2, 0.05), naive.ridge_regression(*labelled, 0.1)
    for part, rule, given, expected in [
        (Band(), "channel", (z, labelled), naive.channel(y, x, rows, targets, 0.1, 2, 0.05)(tests)),
        (Band(), "channel", (None, labelled), naive.channel(y, x, *labelled, 0.1, 2, 0.05)(tests)),
        (Band(0.3), "estimate", (None, labelled), teacher(bridge(tests))),
        (Band(0.3), "refit", (z, None), naive.ridge_regression(bridge(y), z, 0.1)(bridge(tests))),
        (fc.LMMSE(0.3), "pseudo-label", (None, labelled), naive.ridge_regression(y, teacher(x), 0.3)(tests)),
        (fc.LMMSE(0.3), "pseudo-label", (z, labelled), naive.ridge_regression(y, z, 0.3)(tests)),
    ]:  # fmt: skip
        model = fc.CrossRegressor(part, rule=rule, ridge=0.1)
        model.fit(y, given[0], reference=x, labelled=given[1])
        assert_allclose(model.predict(tests), expected, atol=1e-8, err_msg=rule)
        assert_allclose(tests @ model.coef_.T + model.intercept_, expected, atol=1e-8)


ROUTES = {
    "default": lambda y, x, z: fc.CrossRegressor(),
    "band": lambda y, x, z: fc.CrossRegressor(Band()),
    "estimate": lambda y, x, z: fc.CrossRegressor(Band(), rule="estimate"),
    "lmmse": lambda y, x, z: fc.CrossRegressor(fc.LMMSE()),
    "cca": lambda y, x, z: fc.CrossRegressor(fc.CCA(3)),
    "pseudo-label": lambda y, x, z: fc.CrossRegressor(rule="pseudo-label"),
    "frozen": lambda y, x, z: fc.CrossRegressor(None, FrozenEstimator(Ridge(0.01).fit(x, z))),
    "frozen bridge": lambda y, x, z: fc.CrossRegressor(FrozenEstimator(Ridge(0.01).fit(y, x))),
}


@SHAPES
@pytest.mark.parametrize("route", ROUTES)
def test_leave_one_out_is_a_literal_refit(backend, shape, route):
    y, x, z, labelled, _ = task(*shape)
    labelled = None if route == "band" else labelled
    result = fc.leave_one_out(ROUTES[route](y, x, z), y, z, reference=x, labelled=labelled)
    assert (result.path, result.recomputed) == ("rank-one", 0)
    folds = list(KFold(len(y)).split(y))[:4]
    assert_allclose(
        result.predictions[:4], refitted(result.estimator, y, x, z, labelled, folds), atol=1e-8
    )


@pytest.mark.parametrize(
    "model",
    [
        fc.CrossRegressor(fc.LMMSE(), Ridge(0.1)),
        fc.CrossRegressor(Ridge(0.1), rule="channel"),
        fc.CrossRegressor(rule="refit"),
        make_pipeline(fc.CrossRegressor(Band())),
    ],
    ids=["foreign regressor", "foreign bridge", "refit", "pipeline"],
)
def test_what_has_no_downdate_is_refitted(model):
    y, x, z, *_ = task(7, 12)
    result = fc.leave_one_out(model, y, z, reference=x)
    estimator = result.estimator[-1] if hasattr(model, "steps") else result.estimator
    assert result.path == "refit"
    assert_allclose(
        result.predictions, refitted(estimator, y, x, z, None, KFold(7).split(y)), atol=1e-8
    )


def test_a_huge_row_is_left_out_exactly():
    y, x, z, labelled, _ = task(12, 20)
    y[3], x[3] = 1e3 * y[3], 1e3 * x[3]
    for rule in "channel", "estimate":
        model = fc.CrossRegressor(Band(1.0), rule=rule, ridge=1.0, outliers=())
        result = fc.leave_one_out(model, y, z, reference=x, labelled=labelled)
        expected = refitted(model, y, x, z, labelled, KFold(12).split(y))
        assert_allclose(result.predictions, expected, rtol=1e-6)


def test_other_folds_and_their_figures():
    y, x, z, labelled, _ = task(12, 20)
    cv = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    result = fc.leave_out(fc.CrossRegressor(), y, z, cv=cv, reference=x, labelled=labelled)
    expected = refitted(result.estimator, y, x, z, labelled, cv.split(y))
    assert_allclose(result.predictions, expected, atol=1e-8)
    assert_array_equal(result.targets, z[result.rows])
    squares = np.mean((expected - result.targets) ** 2, axis=0)
    assert_allclose([result.rmse**2, 1 - result.r2], [squares, squares / z.var(axis=0)])
    drawn = result.plot(Figure().subplots(), target=1).collections[0].get_offsets()
    assert_allclose(drawn, np.c_[result.targets[:, 1], expected[:, 1]])
    flat = fc.leave_out(
        fc.CrossRegressor(), y, z[:, 0], cv=3, groups=np.arange(12) // 2, reference=x
    )
    assert flat.predictions.shape == (12,) and np.ndim(flat.rmse) == np.ndim(flat.r2) == 0


def test_copies_leave_together(rng):
    y, x, z = rng.normal(size=(20, 50)), rng.normal(size=(20, 50)), rng.normal(size=20)
    model = fc.CrossRegressor(fc.LMMSE(0.01), ridge=0.01)
    twice = fc.leave_one_out(model, np.r_[y, y], np.r_[z, z], reference=np.r_[x, x])
    assert twice.r2 < 0.2 and len(set(twice.groups)) == 20
    repeated = fc.leave_one_out(model, y, z, reference=x, labelled=(x, z))
    doubled = fc.leave_one_out(model.set_params(ridge=0.005), y, z, reference=x)
    assert_allclose(repeated.predictions, doubled.predictions, atol=1e-8)


@pytest.mark.parametrize("shuffle", ["labels", "pairs"])
def test_permutation_test(shuffle):
    y, x, z, *_ = task(14, 8)
    model = fc.CrossRegressor(fc.LMMSE())
    result = fc.permutation_test(model, y, z, reference=x, shuffle=shuffle, n_permutations=9)
    assert result.p_value == 0.1
    assert result.error == fc.leave_one_out(model, y, z, reference=x).error


def test_the_defaults_find_the_grid_and_do_without(rng):
    y, x, _, labelled, (tests, truth) = task(12, 40)
    offset = naive.ridge_regression(*labelled, 0.01)(tests - y.mean(axis=0) + x.mean(axis=0))
    model = fc.CrossRegressor().fit(y, reference=x, labelled=labelled)
    assert model.rule_ == "channel"
    assert rmse(model, (tests, truth)) < 0.015 < 0.3 * np.std(offset - truth)
    for other in rng.normal(size=(40, 40)), np.eye(40)[:, ::3], np.eye(40)[rng.permutation(40)]:
        model.fit(y @ other, reference=x, labelled=labelled)
        assert isinstance(model.bridge_, fc.LMMSE)
        assert rmse(model, (tests @ other, truth)) < 0.025


@pytest.mark.parametrize("labelled_pairs", [False, True])
@pytest.mark.parametrize("regressor", [None, Ridge(0.1)])
def test_error_bars_and_forecasts_are_honest(labelled_pairs, regressor):
    inside, ratios = [], []
    for seed in range(8):
        y, x, z, labelled, (tests, truth) = task(15, 20, seed, noise=0.03)
        model = fc.CrossRegressor(regressor=regressor)
        model.fit(y, z if labelled_pairs else None, reference=x, labelled=labelled)
        predictions, deviations = model.predict(tests, return_std=True)
        inside.append(np.abs(predictions - truth) < 1.645 * deviations)
        ratios.append(fc.forecast(model).rmse / np.mean((predictions - truth) ** 2, axis=0) ** 0.5)
    assert 0.85 < np.mean(inside) < 0.97 and 0.85 < np.mean(ratios) < 1.3
    assert (model.predict(3 * tests[:1], return_std=True)[1] > 2 * deviations[0]).all()
    assert (
        f"{fc.forecast(model).rmse[0]:.3g}"
        in fc.forecast(model).plot(Figure().subplots()).get_title()
    )


def test_a_frozen_regressor_of_any_library():
    y, x, _, (rows, targets), (tests, truth) = task(12, 40)
    svr = SVR(C=100, gamma=0.01, epsilon=0.01).fit(rows, targets[:, 0])
    model = fc.CrossRegressor(regressor=FrozenEstimator(Plain(svr.predict))).fit(y, reference=x)
    assert_allclose(model.predict(tests), svr.predict(model.bridge_.predict(tests)))
    assert rmse(model, (tests, truth[:, 0])) < 0.025 and not hasattr(model, "coef_")
    with pytest.warns(UserWarning, match="too small"):
        model.predict(tests, return_std=True)
    with pytest.raises(ValueError, match="no forecast"):
        fc.forecast(model)
    assert fc.forecast(model.fit(y, reference=x, labelled=(rows, targets[:, 0]))).r2 > 0.98


def test_what_should_not_matter_does_not(rng):
    y, x, z, (rows, targets), (tests, _) = task(20, 30, noise=0.03)

    def answer(y, x, z, labelled, tests=tests):
        model = fc.CrossRegressor().fit(y, z, reference=x, labelled=labelled)
        return np.array(model.predict(tests, return_std=True))

    expected, order = answer(y, x, z, (rows, targets)), rng.permutation(20)
    assert_allclose(answer(y[order], x[order], z[order], (rows[::-1], targets[::-1])), expected)
    moved = answer(
        1e3 * y + 1e6, x - 1e4, z * (1, 1e5), (rows - 1e4, targets * (1, 1e5)), 1e3 * tests + 1e6
    )
    assert_allclose(moved / (1, 1e5), expected, atol=1e-6)
    twice = [np.tile(part, (2, 1)) for part in (y, x, z, rows, targets)]
    assert (np.abs(answer(*twice[:3], twice[3:]) - expected) < expected[1] / 2).all()
    spoilt = np.r_[y, np.full((1, 30), -999)], np.r_[x, x[:1] + 0.1], np.r_[z, z[:1]]
    assert_allclose(answer(*spoilt, (rows, targets)), expected)
    result = fc.leave_one_out(fc.CrossRegressor(), spoilt[0], spoilt[2], reference=spoilt[1])
    clean = fc.leave_one_out(fc.CrossRegressor(), y, z, reference=x)
    assert_allclose(result.predictions[:20], clean.predictions)


def test_groups_are_held_out_together(rng):
    groups = np.repeat(np.arange(12), 4)
    y, x = (rng.normal(size=(12, 200))[groups] + rng.normal(size=(48, 200)) for _ in range(2))
    z = rng.normal(size=12)[groups]
    for rule in "auto", "channel":
        assert (
            fc.forecast(fc.CrossRegressor(rule=rule).fit(y, z, reference=x, groups=groups)).r2 < 0.2
        )
    y, x, z, labelled, tests = task(60, 20, noise=0.03)
    alone = fc.CrossRegressor().fit(y, z, reference=x, labelled=labelled)
    for count in 1, 3:
        batched = clone(alone).fit(
            y, z, reference=x, labelled=labelled, groups=np.arange(60) % count
        )
        assert rmse(batched, tests) < 1.05 * rmse(alone, tests)


def test_targets_that_hardly_vary():
    y, x, *_ = task(8, 12)
    for z in np.full(8, 3.0), np.eye(8)[2]:
        for rule in "auto", "pseudo-label":
            result = fc.leave_one_out(fc.CrossRegressor(rule=rule), y, z, reference=x)
            assert result.predictions[2] == pytest.approx(z[0], abs=1e-9)


def test_constant_columns_and_equal_views():
    y, x, z, labelled, (tests, truth) = task(12, 20, shift=0)
    y[:, 4] = tests[:, 4] = x[:, 9] = labelled[0][:, 9] = 0
    for views in (y, x), (x, x):
        result = fc.leave_one_out(
            fc.CrossRegressor(rule="channel"), views[0], z, reference=views[1]
        )
        expected = refitted(result.estimator, *views, z, None, KFold(12).split(y))
        assert_allclose(result.predictions, expected, atol=1e-7)
    assert rmse(fc.CrossRegressor().fit(y, reference=x, labelled=labelled), (tests, truth)) < 0.03


def test_a_saved_model_keeps_its_error_bars(tmp_path):
    y, x, _, labelled, (tests, _) = task(10, 30)
    model = fc.CrossRegressor().fit(y, reference=x, labelled=labelled)
    fc.save(model, tmp_path / "model.npz")
    loaded = fc.load(tmp_path / "model.npz")
    assert_array_equal(
        loaded.predict(tests, return_std=True), model.predict(tests, return_std=True)
    )
    assert_array_equal(fc.forecast(loaded).rmse, fc.forecast(model).rmse)


def test_bad_input_is_named_and_changes_nothing():
    y, x, z, labelled, _ = task(10, 8)
    model = fc.CrossRegressor().fit(y, z, reference=x)
    expected, gap = model.predict(y), z.copy()
    gap[4, 1] = np.nan
    named = pd.DataFrame(z, columns=["a", "b"])
    for message, given in {
        "y contains NaN at row 4, column 1": {"y": gap},
        "y must hold numbers": {"y": ["a"] * 10},
        "same number of rows": {"y": z[:9]},
        "no row has a target": {"y": None},
        "reference is missing": {"reference": None, "labelled": labelled},
        "labelled has 7 features": {"labelled": (x[:, :7], z)},
        r"labelled\[1\] has 1 targets, but y has 2": {"labelled": (x, z[:, 0])},
        "another order": {"y": named, "labelled": (x, named[["b", "a"]])},
        "needs 3": {"measured": y[:2], "y": z[:2], "reference": x[:2]},
    }.items():
        with pytest.raises(ValueError, match=message):
            model.fit(**{"measured": y, "y": z, "reference": x} | given)
    assert_array_equal(model.predict(y), expected)
    for message, parameters in {
        "rule must be": {"rule": "best"},
        "estimates 2.*as regressor=": {"bridge": FrozenEstimator(Ridge().fit(x, z))},
        "use CrossClassifier": {"regressor": LogisticRegression()},
        "takes no regressor": {"regressor": Ridge(), "rule": "channel"},
        "ridge is for the default": {"regressor": Ridge(), "ridge": 1},
        "nor a GridBridge": {"bridge": Band(), "rule": "pseudo-label"},
        "frozen regressor has 3": {"regressor": FrozenEstimator(Ridge().fit(x[:, :3], z))},
        "y has 2 targets": {"regressor": FrozenEstimator(Ridge().fit(x, z[:, 0]))},
    }.items():
        with pytest.raises(ValueError, match=message):
            fc.CrossRegressor(**parameters).fit(y, z, reference=x)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_checks():
    check_estimator(fc.CrossRegressor())
    check_dataframe_column_names_consistency("CrossRegressor", fc.CrossRegressor())


def test_an_outlier_among_the_labelled_rows_changes_nothing():
    y, x, _, (rows, targets), (tests, _) = task(12, 20)
    spoilt = np.vstack([np.full(20, -999), rows]), np.vstack([targets[:1], targets])
    clean, model = (
        fc.CrossRegressor().fit(y, reference=x, labelled=given)
        for given in ((rows, targets), spoilt)
    )
    assert model.labelled_outliers_.tolist() == [0]
    assert_allclose(model.predict(tests), clean.predict(tests))


@pytest.mark.parametrize("columns", [0, slice(None)], ids=["flat", "several"])
def test_gross_targets_change_nothing(columns):
    y, x, z, (rows, targets), (tests, _) = task(8, 20)
    rows = np.vstack([rows, rows[5] + 1e-4])  # a second scan of a sample that has no assay
    targets = np.vstack([targets, targets[5]])
    z[2, 0] = targets[[5, -1], 0] = -999
    z, targets, pairs, kept = z[:, columns], targets[:, columns], np.arange(8) != 2, np.r_[:5, 6:40]
    clean = fc.CrossRegressor().fit(
        y[pairs], z[pairs], reference=x[pairs], labelled=(rows[kept], targets[kept])
    )
    given = {"reference": x, "labelled": (rows, targets)}
    model = fc.CrossRegressor().fit(y, z, **given)
    for fitted in model, model.resolved().fit(y, z, **given):
        assert (fitted.outliers_.tolist(), fitted.labelled_outliers_.tolist()) == ([2], [5, 40])
        assert_allclose(fitted.predict(tests), clean.predict(tests), atol=1e-8)
    result = fc.leave_one_out(fc.CrossRegressor(), y, z, **given)
    expected = refitted(result.estimator, y, x, z, (rows, targets), KFold(8).split(y))
    assert_allclose(result.predictions, expected, atol=1e-7)
    assert not fc.CrossRegressor(outliers=()).fit(y, z, **given).outliers_.size


def test_a_gross_target_is_found_among_sorted_and_missing_ones(rng):
    x = rng.normal(size=(300, 4))
    x = x[np.argsort(x[:, 0])]
    z = x[:, 0].round()
    z[[3, 200]] = np.nan, -999
    model = fc.CrossRegressor().fit(x + rng.normal(0, 0.1, x.shape), z, reference=x)
    assert model.outliers_.tolist() == [200]


def test_a_far_target_that_its_row_explains_stays(rng):
    x = rng.normal(size=(80, 60))
    x[:, 1:], x[7, 0] = x[:, 1:6] @ rng.normal(size=(5, 59)), 30
    z = x[:, 0] + rng.normal(0, 0.1, 80)
    assert not fc.CrossRegressor().fit(2 * x, z, reference=x).outliers_.size
    assert fc.CrossRegressor().fit(2 * x, np.roll(z, 1), reference=x).outliers_.tolist() == [8]


def test_far_targets_of_a_rare_regime_stay(rng):
    x = rng.normal(size=(300, 5))
    z = rng.normal(size=300)
    rare = np.argsort(x[:, 0])[-12:]
    z[rare] = 60 + 30 * np.arange(12)
    assert not fc.CrossRegressor().fit(2 * x, z, reference=x).outliers_.size
    struck = fc.CrossRegressor().fit(2 * x, np.roll(z, 1), reference=x).outliers_
    assert struck.tolist() == sorted((rare + 1) % 300)


def test_the_largest_of_a_skewed_target_stays(rng):
    x, z = rng.normal(size=(100, 5)), np.exp(2 * rng.normal(size=100))
    z[7] = 8 * z.max()
    assert not fc.CrossRegressor().fit(2 * x, z, reference=x).outliers_.size
    for fault in -z[7], 1e4 * z[7]:
        z[7] = fault
        assert fc.CrossRegressor().fit(2 * x, z, reference=x).outliers_.tolist() == [7]


@pytest.mark.parametrize("rule", ["channel", "estimate", "pseudo-label", "refit"])
def test_a_column_that_one_pair_barely_moves_decides_nothing(rule):
    y, x, z, _, (tests, _) = task(24, 6)
    y, tests = (rows * np.logspace(-2, 2, 6) for rows in (y, tests))
    y[:, 3] = 1e-7 * np.eye(24)[2]
    model, answers = fc.CrossRegressor(rule=rule).fit(y, z, reference=x), []
    for tests[:, 3] in 0, 1e-5:
        answers.append(model.predict(tests, return_std=True))
    assert_allclose(*answers, atol=1e-3)
    result = fc.leave_one_out(fc.CrossRegressor(rule=rule), y, z, reference=x)
    folds = list(KFold(24).split(y))[:4]
    assert_allclose(
        result.predictions[:4], refitted(result.estimator, y, x, z, None, folds), atol=1e-7
    )


def test_a_pipeline_holds_copies_out_together():
    y, x, z, *_ = task(8, 12)
    model = make_pipeline(fc.CrossRegressor(Band(0.3), rule="estimate", ridge=0.1))
    alone = fc.leave_one_out(model, y, z, reference=x)
    repeated = fc.leave_one_out(model, y, z, reference=x, labelled=(x[:1], z[:1]))
    assert_allclose(repeated.predictions[0], alone.predictions[0])
    y, x, z = (np.vstack([part, part[:1]]) for part in (y, x, z))
    repeated = fc.leave_one_out(model, y, z, reference=x)
    assert repeated.groups[0] == repeated.groups[-1]
    assert_allclose(repeated.predictions[0], alone.predictions[0])
