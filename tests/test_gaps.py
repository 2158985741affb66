"""Missing cells, missing views and missing labels."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge

import fastcross as fc
from fastcross.linalg.mixture import Mixture
from tests.naive.gaps import conditional


@pytest.fixture(autouse=True)
def _quickly():
    with fc.options(backend="c"):
        yield


def views(count=48, widths=(5, 4), seed=0):
    maps = [np.random.default_rng(width).normal(size=(3, width)) for width in widths]
    rng, labels = np.random.default_rng(seed), np.arange(count) % 3
    hidden = 2 * np.eye(3)[labels] + rng.normal(size=(count, 3))
    return *(hidden @ m + 0.5 * rng.normal(size=(count, m.shape[1])) for m in maps), labels


def holed(rows, share=0.2, seed=0):
    gaps = np.random.default_rng(seed).random(rows.shape) < share
    return np.where(gaps & ~gaps.all(axis=1, keepdims=True), np.nan, rows)


def answers(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


@pytest.mark.parametrize(("width", "share"), [(6, 0.3), (110, 0.1), (110, 0.6)])
def test_gaps_get_their_conditional_mean(width, share):
    rows = holed(views(60, (width, 1))[0], share)
    gaps = np.isnan(rows)
    mixture = Mixture.fit(np.nan_to_num(rows), gaps)
    covariance = mixture.noise * np.linalg.inv(np.eye(width) - mixture.axes @ mixture.axes.T)
    filled, _, unknown = mixture.expected(rows[:5], gaps[:5])
    expected = [conditional(mixture.weights, mixture.means, covariance, row) for row in rows[:5]]
    assert_allclose(filled, [row for row, _ in expected], atol=1e-8)
    assert_allclose(unknown, [variance for _, variance in expected], atol=1e-8)
    assert_allclose(mixture.variance, covariance.trace())


@pytest.mark.parametrize("width", [12, 150])
@pytest.mark.parametrize("fitted_with_gaps", [False, True])
@pytest.mark.parametrize("ridge", ["auto", 1.0])
def test_fills_recover_most_of_what_the_other_cells_tell(width, fitted_with_gaps, ridge):
    rows = views(300, (width, 1))[0]
    training = holed(rows[:200]) if fitted_with_gaps else rows[:200]
    model, tests = fc.LMMSE(ridge).fit(training, rows[:200]), holed(rows[200:], 0.3)
    with_means = np.where(np.isnan(tests), rows.mean(axis=0), tests)
    ours, plain = (np.mean((model.predict(x) - rows[200:]) ** 2) for x in (tests, with_means))
    assert ours < 0.7 * plain


def frozen_classifier():
    return FrozenEstimator(fc.LinearClassifier().fit(*views(seed=5)[1:]))


def frozen_bridge():
    return FrozenEstimator(fc.LMMSE().fit(*views(seed=5)[:2]))


MODELS = {
    "quadratic": fc.QuadraticClassifier,
    "textbook": lambda: fc.LinearClassifier(0.0),
    "means": fc.NearestMeanClassifier,
    "neighbors": fc.NeighborsClassifier,
    "lvq": lambda: fc.LVQClassifier(epochs=2),
    "kernel": fc.KernelRidgeClassifier,
    "pseudo-label": lambda: fc.CrossClassifier(rule="pseudo-label"),
    "hard labels": lambda: fc.CrossClassifier(
        None, frozen_classifier(), "pseudo-label", student=fc.LinearClassifier()
    ),
    "default": fc.CrossClassifier,
    "channel": lambda: fc.CrossClassifier(fc.LMMSE()),
    "canonical": lambda: fc.CrossClassifier(fc.CCA(2), rule="estimate"),
    "components": lambda: fc.CrossClassifier(fc.CCA(2, 1.0), fc.LinearClassifier(1.0)),
    "estimate": lambda: fc.CrossClassifier(fc.LMMSE(pca=3), fc.NeighborsClassifier()),
    "refit": lambda: fc.CrossClassifier(fc.LMMSE(), rule="refit"),
    "canonical refit": lambda: fc.CrossClassifier(fc.CCA(2), rule="refit"),
    "foreign": lambda: fc.CrossClassifier(Ridge(), LogisticRegression()),
    "frozen classifier": lambda: fc.CrossClassifier(fc.LMMSE(), frozen_classifier()),
    "frozen bridge": lambda: fc.CrossClassifier(frozen_bridge()),
    "regressor": fc.CrossRegressor,
    "refit regressor": lambda: fc.CrossRegressor(fc.LMMSE(), rule="refit"),
}


def spoilt(kinds, count=48, widths=(5, 4)):
    measured, reference, labels = views(count, widths)
    labels = labels.astype(float)
    if "cells" in kinds:
        measured, reference = holed(measured), holed(reference, seed=1)
    if "labels" in kinds:
        labels[1::4] = np.nan
    if "views" in kinds:
        measured[[2, 5, 6]], reference[[3, 6, 7, 9]] = np.nan, np.nan
    if "outlier" in kinds:
        measured[10], reference[2] = -999, 999
    return measured, reference, labels


def check_against_refits(model, kinds, cv="loo", **sizes):
    measured, reference, labels = spoilt(kinds, **sizes)
    pairs = {"reference": reference} if hasattr(model, "bridge") else {}
    result = fc.leave_out(model, measured, labels, cv=cv, **pairs)
    tested = np.flatnonzero(~np.isnan(labels) & ~np.isnan(measured).all(axis=1))
    assert_array_equal(np.sort(result.rows), tested)
    folds = (
        [[row] for row in tested[[0, 1, 2, 4, 5, 6]]] if cv == "loo" else [test for _, test in cv]
    )
    for test in folds:
        train, test = np.delete(np.arange(len(labels)), test), np.intersect1d(test, tested)
        more = {name: rows[train] for name, rows in pairs.items()}
        refit = clone(result.estimator).fit(measured[train], labels[train], **more)
        own = np.isin(result.rows, test)
        held_out = getattr(result, "probabilities", result.predictions)[own]
        assert_allclose(held_out, answers(refit, measured[test]), atol=1e-7)
        assert_allclose(result.predictions[own], refit.predict(measured[test]), atol=1e-7)
    return result


@pytest.mark.parametrize("kinds", ["cells", "labels", "cells labels views outlier"])
@pytest.mark.parametrize("name", MODELS)
def test_leave_one_out_equals_a_literal_refit(name, kinds):
    check_against_refits(MODELS[name](), kinds, count=32)


@pytest.mark.parametrize("name", ["quadratic", "channel", "canonical", "refit", "estimate"])
@pytest.mark.parametrize("widths", [(5, 4), (60, 50)])
def test_the_downdates_serve_rows_that_lack_anything(backend, name, widths):
    result = check_against_refits(MODELS[name](), "cells labels views", widths=widths)
    assert widths != (5, 4) or (result.path, result.recomputed) == ("rank-one", 0)


@pytest.mark.parametrize("kinds", ["cells", "cells labels views"])
@pytest.mark.parametrize("name", ["quadratic", "default", "regressor"])
def test_other_folds_equal_a_literal_refit(name, kinds):
    tests = np.array_split(np.arange(48), 2)
    check_against_refits(MODELS[name](), kinds, [tests, tests[::-1]])


@pytest.mark.parametrize("kinds", ["cells", "cells labels"])
@pytest.mark.parametrize("name", ["kernel", "channel", "pseudo-label"])
def test_weighted_rows_with_gaps_equal_a_literal_refit(name, kinds):
    measured, reference, labels = spoilt(kinds + " outlier")
    more = {"sample_weight": (np.arange(48.0) + 1) % 5} | (
        {} if name == "kernel" else {"reference": reference}
    )
    result = fc.leave_one_out(MODELS[name](), measured, labels, **more)
    assert MODELS[name]().fit(measured, labels, **more).outliers_[-1] == 10
    for row, shares in zip(result.rows[:5], result.probabilities, strict=False):
        rest = {key: np.delete(rows, row, 0) for key, rows in more.items()}
        refit = clone(result.estimator).fit(
            np.delete(measured, row, 0), np.delete(labels, row), **rest
        )
        assert_allclose(shares, refit.predict_proba(measured[[row]])[0], atol=1e-7)


def test_one_blank_row_does_not_hinder_stratified_folds():
    measured, _, labels = views()
    measured[3] = np.nan
    assert len(fc.leave_out(fc.LinearClassifier(), measured, labels, cv=3).rows) == 47


def test_shuffled_labels_give_chance(rng):
    measured, reference, labels = views(300, (12, 12))
    measured, reference = holed(measured, 0.4), holed(reference, 0.4, 1)
    result = fc.leave_one_out(
        fc.CrossClassifier(), measured, rng.permutation(labels), reference=reference
    )
    assert abs(result.error - 2 / 3) < 0.09


def test_a_pair_tells_nothing_of_its_other_view(rng):
    measured, reference = (holed(rng.normal(size=(90, 40)), 0.4, seed) for seed in (0, 1))
    labels = np.arange(90) % 2
    model = fc.CrossClassifier(fc.LMMSE())
    assert (
        fc.leave_one_out(model, measured, labels, reference=reference + 5 * labels[:, None]).error
        > 0.3
    )


def test_an_unlabelled_copy_leaves_with_its_row(rng):
    measured, labels = rng.normal(size=(40, 60)), np.arange(40) % 2
    reference = rng.normal(size=(40, 3)) + 5 * labels[:, None]
    result = fc.leave_one_out(
        fc.CrossClassifier(fc.LMMSE(1.0)), np.r_[measured, measured], [*labels, *[None] * 40],
        reference=np.r_[reference, reference],
    )  # fmt: skip
    assert result.error > 0.3


@pytest.mark.parametrize("name", ["default", "channel", "canonical", "refit"])
def test_partly_labelled_pairs_are_two_batches(name):
    measured, reference, labels = spoilt("labels")
    known, model = ~np.isnan(labels), MODELS[name]()
    whole = clone(model).fit(measured, labels, reference=reference)
    model.partial_fit(measured[known], labels[known], reference=reference[known])
    model.partial_fit(measured[~known], reference=reference[~known])
    assert_allclose(whole.predict_proba(measured), model.predict_proba(measured), atol=1e-6)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([-1, 2, None] * 16, [-1, 2]),
        (["b", np.nan, "a"] * 16, ["a", "b"]),
        (pd.Series([2**60 + 1, 1, pd.NA] * 16, dtype="Int64"), [1, 2**60 + 1]),
        (pd.Series(["b", None, "a"] * 16, dtype="category"), ["a", "b"]),
        (pd.Series([True, None, False] * 16, dtype="boolean"), [False, True]),
    ],
)
def test_the_labels_keep_their_kind(y, classes):
    measured, reference, _ = views()
    result = fc.leave_one_out(MODELS["channel"](), measured, y, reference=reference)
    assert result.classes.tolist() == classes
    assert len(result.rows) == 32


def test_an_outer_join_gives_pairs_and_labelled_rows():
    measured, reference, labels = views(90)
    left, right = pd.DataFrame(measured[:60]), pd.DataFrame(reference).iloc[30:]
    left, right = left.align(right, join="outer", axis=0)
    y = pd.Series(labels).where(np.arange(90) >= 60)
    joined = fc.CrossClassifier().fit(left, y, reference=right)
    apart = fc.CrossClassifier().fit(
        measured[30:60], reference=reference[30:60], labelled=(reference[60:], labels[60:])
    )
    assert_allclose(joined.predict_proba(measured), apart.predict_proba(measured), atol=1e-9)


@pytest.mark.parametrize("name", ["channel", "default", "regressor"])
def test_outliers_keep_the_numbers_of_their_rows(name):
    measured, reference, labels = spoilt("cells labels views outlier")
    _, extra, names = views(seed=3)
    extra[4], extra[8] = np.nan, -999
    model = MODELS[name]().fit(measured, labels, reference=reference, labelled=(extra, names))
    assert (model.outliers_.tolist(), model.labelled_outliers_.tolist()) == ([2, 10], [8])


@pytest.mark.parametrize("name", ["quadratic", "textbook", "neighbors", "channel"])
def test_a_column_of_gaps_is_ignored(name):
    measured, reference, labels = spoilt("cells")
    pairs = {"reference": reference} if name == "channel" else {}
    wider = MODELS[name]().fit(np.c_[measured, np.full(48, np.nan)], labels, **pairs)
    expected = MODELS[name]().fit(measured, labels, **pairs).predict_proba(measured)
    assert_allclose(wider.predict_proba(np.c_[measured, np.arange(48)]), expected, atol=1e-3)


def test_order_origin_and_units_do_not_matter(rng):
    measured, _, labels = spoilt("cells")
    moved, order = (measured * [1e-3, 1, 5, 1e4, 2] + 1e4)[:, ::-1], rng.permutation(48)
    model = fc.LinearClassifier(0.0)
    expected = model.fit(measured, labels).predict_proba(measured)
    assert_allclose(
        model.fit(moved[order], labels[order]).predict_proba(moved), expected, atol=1e-3
    )


@pytest.mark.parametrize("name", ["quadratic", "textbook", "means", "channel", "default"])
@pytest.mark.parametrize("training_share", [0, 0.1])
def test_more_gaps_give_less_sure_probabilities(name, training_share):
    measured, reference, labels = views(150)
    pairs = {"reference": reference} if name in ("channel", "default") else {}
    model = MODELS[name]().fit(holed(measured, training_share), labels, **pairs)
    tests = [holed(measured, share) for share in (0, 0.3, 0.6)] + [measured * np.nan]
    sureness = [model.predict_proba(rows).max(axis=1).mean() for rows in tests]
    assert (np.diff(sureness) < 0).all()
    assert sureness[-1] < 0.4
    for rows in tests:
        assert_array_equal(model.predict(rows), model.predict_proba(rows).argmax(axis=1))


@pytest.mark.parametrize("name", MODELS)
def test_every_method_fills_after_a_fit_on_complete_rows(name):
    (measured, reference, labels), model = views(), MODELS[name]()
    model.fit(measured, labels, **({"reference": reference} if hasattr(model, "bridge") else {}))
    tests = np.r_[measured[:1], holed(measured, 0.4)]
    for method in "predict", "predict_proba", "decision_function", "score_samples":
        if call := getattr(model, method, None):
            assert not np.isnan(call(tests)).any()
            assert_allclose(call(tests)[0], call(measured)[0], atol=1e-9)


def test_error_bars_widen_with_the_gaps():
    measured, reference, _ = views(400)
    targets, tests = reference.sum(axis=1), holed(measured[200:], 0.6)
    model = fc.CrossRegressor().fit(measured[:200], targets[:200], reference=reference[:200])
    predictions, deviations = model.predict(tests, return_std=True)
    assert np.mean(np.abs(predictions - targets[200:]) < 1.645 * deviations) > 0.85


@pytest.mark.parametrize("name", ["channel", "default"])
@pytest.mark.parametrize("complete", [0, 16])
def test_batches_and_dask_give_the_result_of_one_fit(name, complete):
    measured, reference, labels = spoilt("cells labels views")
    measured, reference, labels = (
        np.concatenate([first[:complete], rest])
        for first, rest in zip(views(seed=2), (measured, reference, labels), strict=True)
    )
    expected = MODELS[name]().fit(measured, labels, reference=reference).predict_proba(measured)
    model = MODELS[name]()
    for start in range(0, len(labels), 16):
        batch = [np.array(rows[start : start + 16]) for rows in (measured, labels, reference)]
        model = pickle.loads(pickle.dumps(model.partial_fit(*batch[:2], reference=batch[2])))
    assert_allclose(model.predict_proba(measured), expected, atol=1e-6)
    with dask.config.set(scheduler="synchronous"):
        X, y, R = (
            da.from_array(rows, (30, *rows.shape[1:])) for rows in (measured, labels, reference)
        )
        lazy = MODELS[name]().fit(X, y, reference=R).predict_proba(X)
        assert_allclose(lazy.compute(), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["quadratic", "default", "regressor"])
def test_a_saved_model_fills_as_it_did(name, tmp_path):
    def reloaded(model):
        fc.save(model, tmp_path / "model.npz")
        return fc.load(tmp_path / "model.npz")

    measured, reference, labels = views()
    pairs, tests = {} if name == "quadratic" else {"reference": reference}, holed(measured)
    for model, rows in (
        (MODELS[name](), tests),
        (MODELS[name]().set_params(gaps="always"), measured),
    ):
        model.fit(rows, labels, **pairs)
        assert_array_equal(answers(reloaded(model), tests), answers(model, tests))
    with pytest.raises(ValueError, match=r"NaN at row 0, column 2.*gaps='always'"):
        reloaded(MODELS[name]().fit(measured, labels, **pairs)).predict(tests)


@pytest.mark.parametrize("name", ["quadratic", "lvq", "default", "regressor"])
def test_infinity_among_gaps_is_refused(name):
    measured, reference, labels = spoilt("cells labels")
    pairs = {"reference": reference} if name in ("default", "regressor") else {}
    model, infinite = MODELS[name]().fit(measured, labels, **pairs), measured.copy()
    expected, infinite[20, 3] = answers(model, measured), np.inf
    for call in model.predict, lambda rows: model.fit(rows, labels, **pairs):
        with pytest.raises(ValueError, match="infinity at row 20, column 3"):
            call(infinite)
    with pytest.raises(ValueError, match="no row has"):
        model.fit(measured * np.nan, labels, **pairs)
    with pytest.raises(ValueError, match="too large"):
        model.fit(measured * 1e200, labels, **pairs)
    assert_array_equal(answers(model, measured), expected)


def test_copies_with_other_gaps_leave_together(rng):
    X, y = np.repeat(rng.normal(size=(40, 100)), 2, axis=0), np.arange(80) // 2 % 2
    X[rng.random(X.shape) < 0.3] = np.nan
    result = fc.leave_one_out(fc.LinearClassifier(), X, y)
    assert (result.groups[::2] == result.groups[1::2]).all() and result.error > 0.3


@pytest.mark.parametrize("way", ["fit", "groups", "batches", "dask"])
def test_copies_with_other_gaps_do_not_flatter_a_fit(way):
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.normal(size=(40, 100)), 2, axis=0), np.arange(80) // 2 % 2
    X[rng.random(X.shape) < 0.3] = np.nan
    model, groups = fc.CrossClassifier(), np.arange(80).astype(str) if way == "groups" else None
    if way == "batches":
        model.partial_fit(X[::2], y[::2]).partial_fit(X[1::2], y[1::2])
    else:
        model.fit(da.from_array(X, (25, -1)) if way == "dask" else X, y, groups=groups)
    assert fc.forecast(model).error > 0.3


def test_copies_with_other_gaps_do_not_flatter_a_regression():
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(40, 101)), 2, axis=0)
    model = fc.CrossRegressor().fit(holed(rows[:, 1:], 0.2), rows[:, 0])
    assert fc.forecast(model).r2 < 0.1


def test_na_among_objects_is_a_gap():
    measured, reference, _ = views()
    frame = pd.DataFrame(holed(measured)).astype("Float64").astype(object)
    found, expected = (fc.LMMSE().fit(x, reference).predict(x) for x in (frame, holed(measured)))
    assert_array_equal(found, expected)


@pytest.mark.parametrize("model", [fc.LMMSE(), fc.CrossClassifier(fc.LMMSE())], ids=repr)
def test_the_first_batch_of_an_outer_join_may_have_no_pair(model):
    measured, reference, labels = views()
    measured[:10], batched = np.nan, clone(model)
    for rows in slice(10), slice(10, None):
        batched.partial_fit(measured[rows], labels[rows], reference=reference[rows])
    whole = clone(model).fit(measured, labels, reference=reference)
    assert_allclose(answers(batched, measured), answers(whole, measured), atol=1e-8)
    with pytest.raises(ValueError, match="no row has both views"):
        whole.fit(measured[:10], labels[:10], reference=reference[:10])


def test_a_forecast_fills_its_labelled_rows():
    measured, reference, labels = views()
    model = fc.CrossClassifier(fc.LMMSE()).fit(holed(measured), labels, reference=holed(reference))
    rows = holed(views(seed=1)[0])
    filled = model.resolved().gaps.measured(rows)[0]
    error = fc.forecast(model, labelled_measured=(rows, labels), priors="uniform").error
    assert error == pytest.approx(1 - model.score(filled, labels))


def test_gaps_do_not_make_a_row_familiar(rng):
    X, y = rng.normal(size=(80, 6)), np.arange(80) % 2
    model, rows = fc.CrossClassifier().fit(X, y), np.array([X[0], [np.nan] * 6])
    whole, blank = model.score_samples(rows)
    assert blank < whole
