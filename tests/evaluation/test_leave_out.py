import _thread
import io
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.sparse import coo_matrix
from scipy.stats import binomtest
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.calibration import calibration_curve
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import fastcross as fc
from fastcross.evaluation.routes import manual_table
from fastcross.runtime import progress
from tests.naive import models
from tests.naive.models import two_views
from tests.twins import CLASSIFIERS, SHAPED, assert_close, naive_probabilities, settings

SPLITTERS = [
    ms.KFold(4, shuffle=True, random_state=0),
    ms.GroupKFold(3),
    ms.ShuffleSplit(3, test_size=5, train_size=30, random_state=0),
    ms.TimeSeriesSplit(2, test_size=5),
]


def new_axes():
    return Figure().subplots()


@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
@pytest.mark.parametrize("shape", [(48, 4, 5), (48, 44, 60)], ids=str)
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_any_splitter_equals_naive_refits(backend, cv, shape, kind):
    measured, y, reference = two_views(*shape)
    groups = np.arange(48) // 4 if isinstance(cv, ms.GroupKFold) else None
    for bridge in (None, fc.LMMSE(), fc.CCA(2, pca=3)):
        model, known = (
            (CLASSIFIERS[kind], None)
            if bridge is None
            else (fc.CrossClassifier(bridge, CLASSIFIERS[kind]), reference)
        )
        result = fc.leave_out(model, measured, y, cv=cv, groups=groups, reference=known)
        folds = list(cv.split(measured, y, groups))
        rows = np.concatenate([test for _, test in folds])
        expected = np.vstack(
            [
                naive_probabilities(
                    result.estimator,
                    measured[test],
                    measured[train],
                    y[train],
                    None if known is None else known[train],
                )
                for train, test in folds
            ]
        )
        order = np.argsort(rows) if len(rows) == 48 else slice(None)
        assert result.path == "moments"
        assert (result.rows == rows[order]).all()
        assert_close(result.probabilities, expected[order])


def test_a_fold_that_takes_away_a_giant_row_or_a_whole_class():
    X, y, _ = two_views(60, 3, 3)
    X[3] *= 1e9
    y[:2] = 5
    result = fc.leave_out(fc.LinearClassifier(1.0), X, y, cv=[(np.arange(10, 60), np.arange(10))])
    assert_close(
        result.probabilities[:, :3], models.classify(X[:10], X[10:], y[10:], "linear", ridge=1.0)
    )
    assert not result.probabilities[:, 3].any()


@pytest.mark.parametrize("cv", [5, None])
def test_a_number_of_folds_keeps_groups_whole(rng, cv):
    groups = np.arange(120) % 30
    X, y = rng.standard_normal((30, 5))[groups], rng.integers(0, 2, 30)[groups]
    assert fc.leave_out(fc.NeighborsClassifier(1), X, y, cv=cv, groups=groups).error > 0.25


@pytest.mark.parametrize("model", [fc.LinearClassifier(), LogisticRegression()], ids=str)
def test_a_splitter_sees_the_rows_and_the_labels(model):
    class FarRows(ms.LeaveOneOut):
        def split(self, X, y, groups=None):
            far = (X[:, 0] > 0) & (y == "b")
            yield ~far, far

    X, codes, _ = two_views(60, 3, 3)
    X, y = X - X[codes == 1].mean(axis=0), np.array(["a", "b", "c"])[codes]
    result = fc.leave_out(model, X, y, cv=FarRows())
    assert result.rows.tolist() == np.flatnonzero((X[:, 0] > 0) & (y == "b")).tolist()


def test_labels_that_are_bytes_can_be_stratified():
    X, codes, _ = two_views(60, 3, 3)
    errors = {
        fc.leave_out(fc.LinearClassifier(), X, y, cv=ms.StratifiedKFold(3)).error
        for y in (codes, codes.astype("S1"))
    }
    assert len(errors) == 1


def test_another_library_gets_sparse_rows_of_any_format():
    X, y, _ = two_views(60, 3, 3)
    sparse, dense = (fc.leave_out(LogisticRegression(), x, y, cv=3) for x in (coo_matrix(X), X))
    assert_close(sparse.probabilities, dense.probabilities, 1e-6)


def test_pipelines_are_refitted_through_joblib_and_get_the_reference():
    measured, y, reference = two_views(48, 4, 5)
    pipeline = make_pipeline(
        StandardScaler(), fc.CrossClassifier(fc.LMMSE(0), fc.LinearClassifier(0))
    )
    theirs = fc.leave_out(pipeline, measured, y, cv=3, reference=reference, n_jobs=1)
    assert theirs.path == "refit"
    assert_close(
        theirs.probabilities,
        fc.leave_out(pipeline[-1], measured, y, cv=3, reference=reference).probabilities,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cv": "all"}, "cv must be"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "none in both"),
        ({"cv": [([0, 1, 2], [48])]}, "among the 48 rows"),
        ({"cv": []}, "no folds"),
        ({"cv": "loo", "groups": np.arange(48)}, "LeaveOneGroupOut"),
        ({"cv": ms.LeavePOut(9)}, "the limit is"),
    ],
)
def test_bad_folds(arguments, message):
    with pytest.raises(ValueError, match=message):
        fc.leave_out(fc.LinearClassifier(), *two_views(48, 4, 5)[:2], **arguments)


def test_the_result_summarises_itself():
    X, codes, _ = two_views(60, 3, 3)
    y = np.array(["$a$", "b", "c_1"])[codes]
    result = fc.leave_one_out(fc.LinearClassifier(), X, y)
    wrong = int((result.predictions != y).sum())
    assert (result.confusion == confusion_matrix(y, result.predictions)).all()
    folds = fc.leave_out(fc.LinearClassifier(), X, y, cv=5)
    assert folds.confidence_interval(0.9) == pytest.approx(
        tuple(binomtest(round(folds.error * 60), 60).proportion_ci(0.9, "wilson"))
    )
    tests = 60 / (1 + result.error / np.mean(y[:, None] != result.predictions))
    for end in result.confidence_interval(0.9):  # Wilson's equation
        assert abs(end - result.error) == pytest.approx(1.644854 * np.sqrt(end * (1 - end) / tests))
    assert f"error={wrong / 60:.4f}" in repr(result)
    assert result.plot(new_axes()).get_xticklabels()[0].get_text() == r"\$a\$"


@pytest.mark.parametrize("terminal", [True, False])
def test_the_progress_bar_shows_only_on_a_terminal(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE", 0)
    fc.leave_one_out(fc.LinearClassifier(), *two_views(60, 3, 3)[:2])
    assert ("Leave-one-out" in stream.getvalue()) == terminal


def test_ctrl_c_stops_the_remaining_blocks(monkeypatch):
    measured, y, reference = two_views(200_000, 3, 3)
    blocks, interrupted = [], threading.Event()

    def update(self, count):
        blocks.append(count)
        if threading.current_thread() is threading.main_thread():
            interrupted.set()
            _thread.interrupt_main()
        interrupted.wait()

    monkeypatch.setattr(progress._Bar, "update", update)
    with pytest.raises(KeyboardInterrupt):
        fc.leave_one_out(fc.CrossClassifier(rule="channel"), measured, y, reference=reference)
    assert sum(blocks) < 100_000


def naive_curves(measured, y, reference, folds, bridge, classifier, size, frozen):
    def lead(axes, rows):
        return rows @ axes[:, :size]

    wrong = np.zeros((7, size))
    for train, test in folds:
        fitted = slice(None) if frozen else train
        cca = models.Bridge(
            measured[fitted], reference[fitted], bridge.ridge, (bridge.pca,) * 2, size
        )
        lmmse = models.Bridge(measured[fitted], reference[fitted], bridge.ridge, (bridge.pca,) * 2)
        x, u = lead(cca.x_axes, reference), cca.u(reference)
        spaces = [(x, x), (lead(cca.y_axes, measured),) * 2, (u, u), (cca.v(measured),) * 2]
        spaces += [(x, lead(cca.x_axes, lmmse.estimate(measured))), (u, cca.v(measured) * cca.rho)]
        for j in range(1, size + 1):
            few = models.Bridge(
                measured[fitted], reference[fitted], bridge.ridge, (bridge.pca,) * 2, j
            )
            for curve, (known, tested) in enumerate(
                [*spaces, (x, lead(cca.x_axes, few.estimate(measured)))]
            ):
                shares = models.classify(
                    tested[test, :j], known[train, :j], y[train], **settings(classifier)
                )
                wrong[curve, j - 1] += (shares.argmax(axis=1) != y[test]).sum()
    return wrong / len(y)


@pytest.mark.parametrize(
    "classifier",
    [
        fc.QuadraticClassifier(0.3, ridge_rows=1),
        fc.QuadraticClassifier(0.3, ridge_rows=1, **SHAPED[0]),
        fc.LinearClassifier(0, ridge_rows=0),
        fc.NearestMeanClassifier(),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("pca", "frozen", "cv"),
    [(None, False, "loo"), (4, False, "loo"), (4, True, "loo"), (4, False, ms.KFold(3))],
)
def test_error_curves_equal_naive_refits(backend, classifier, pca, frozen, cv):
    measured, y, reference = two_views(24, 5, 6)
    bridge = fc.CCA(3, (0.5, 0.2), pca)
    given = FrozenEstimator(clone(bridge).fit(measured, reference)) if frozen else bridge
    curves = fc.error_curves(
        measured, y, reference=reference, classifier=classifier, cv=cv, bridge=given
    )
    folds = (ms.LeaveOneOut() if cv == "loo" else cv).split(measured)
    assert curves.path == ("rank-one" if cv == "loo" else "refit")
    assert_close(
        list(curves.errors.values()),
        naive_curves(measured, y, reference, folds, bridge, classifier, 3, frozen),
    )


@pytest.mark.parametrize("shape", [(30, 4, 5), (16, 20, 25)], ids=str)
def test_default_error_curves_agree_between_the_two_paths(shape):
    measured, y, reference = two_views(*shape)
    measured[:, 0], y[0] = 1, 7  # a constant column, and a fold that is recomputed
    arguments = {"reference": reference, "n_features": 3}
    fast = fc.error_curves(measured, y, **arguments)
    slow = fc.error_curves(measured, y, cv=ms.KFold(shape[0]), **arguments)
    assert fast.path == "rank-one"
    assert_close(list(fast.errors.values()), list(slow.errors.values()))
    assert len(fast.plot(new_axes()).lines) == 7
    assert "cca_u" in repr(fast)


def test_error_curves_take_any_classifier():
    measured, y, reference = two_views(30, 2, 2)
    curves = fc.error_curves(
        measured, y, reference=reference, classifier=LogisticRegression(), cv=3
    )
    assert curves.errors["x"][-1] == pytest.approx(
        1 - ms.cross_val_score(LogisticRegression(), reference, y, cv=3).mean()
    )


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (fc.QuadraticClassifier(), {"ridge": [0.01, 1, 30, "auto"]}),
        (
            fc.CrossClassifier(fc.CCA()),
            {"bridge__ridge": [0.1, "auto"], "bridge__n_components": [3, 1, 2]},
        ),
        (
            fc.CrossClassifier(fc.CCA(pca=3), fc.NearestMeanClassifier()),
            {"bridge__n_components": [1, 2, 3]},
        ),
        (
            fc.CrossClassifier(fc.CCA(), rule="channel", space="reference"),
            {"bridge__n_components": [1, 3]},
        ),
        (fc.CrossClassifier(), {"bridge__ridge": [0.1, 3, 100], "rule": ["estimate", "channel"]}),
    ],
)
def test_the_search_scores_each_candidate_as_leave_one_out_does(backend, model, grid):
    measured, y, reference = two_views(40, 4, 5)
    y[0] = 7  # a fold that is recomputed
    views = {"reference": reference} if isinstance(model, fc.CrossClassifier) else {}
    if views:
        model = clone(model).set_params(classifier=model.classifier or fc.QuadraticClassifier(0.5))
    search = fc.LeaveOneOutSearch(model, grid).fit(measured, y, **views)
    for candidate, error, loss in zip(
        search.candidates_, search.errors_, search.log_losses_, strict=True
    ):
        result = fc.leave_one_out(clone(model).set_params(**candidate), measured, y, **views)
        of_truth = result.probabilities[np.arange(40), np.searchsorted(result.classes, y)]
        assert (error, loss) == pytest.approx((result.error, -np.log(of_truth.clip(1e-15)).mean()))
    assert search.best_error_ == search.errors_.min()
    assert (
        search.best_error_ == fc.leave_one_out(search.best_estimator_, measured, y, **views).error
    )
    assert_close(search.predict_proba(measured), search.best_estimator_.predict_proba(measured))


def test_the_search_reads_the_rows_once_for_all_ridges_of_a_bridge(monkeypatch):
    measured, y, reference = two_views(40, 4, 5)
    fits, fit = [], fc.CrossClassifier.fit
    monkeypatch.setattr(fc.CrossClassifier, "fit", lambda *a, **k: fits.append(1) or fit(*a, **k))
    search = fc.LeaveOneOutSearch(
        fc.CrossClassifier(rule="channel"), {"bridge__ridge": [1, 2, 3, "auto"]}
    )
    search.fit(measured, y, reference=reference)
    assert len(fits) == 2  # the second is that of the best


@pytest.mark.parametrize(
    ("name", "values"), [("bridge__ridge", [1, -1, 2]), ("bridge__n_components", [1, 9, 2])]
)
def test_the_search_names_the_candidate_that_fails(name, values):
    measured, y, reference = two_views(40, 4, 5)
    search = fc.LeaveOneOutSearch(fc.CrossClassifier(fc.CCA()), {name: values})
    with pytest.raises(ValueError, match=f"with {{'{name}': {values[1]}}}"):
        search.fit(measured, y, reference=reference)


def test_the_nested_estimate_repeats_the_search_in_each_fold():
    measured, y, reference = two_views(60, 4, 4)
    search = fc.LeaveOneOutSearch(fc.CrossClassifier(fc.CCA()), {"bridge__n_components": [1, 2, 4]})
    nested = search.nested_estimate(measured, y, cv=3, reference=reference)
    for train, test in ms.StratifiedKFold(3).split(measured, y):
        search.fit(measured[train], y[train], reference=reference[train])
        assert_close(nested.probabilities[test], search.predict_proba(measured[test]))


@pytest.mark.parametrize("shuffle", ["labels", "pairs"])
def test_the_permutation_test_tells_signal_from_noise(rng, shuffle):
    measured, y, reference = two_views(90, 6, 6)
    arguments = {"reference": reference, "shuffle": shuffle, "n_permutations": 19}
    real = fc.permutation_test(fc.CrossClassifier(), measured, y, **arguments)
    assert real.p_value == 0.05
    assert (
        real.null_errors
        == fc.permutation_test(fc.CrossClassifier(), measured, y, **arguments).null_errors
    ).all()
    assert (
        fc.permutation_test(
            fc.CrossClassifier(), rng.standard_normal((90, 6)), y, **arguments
        ).p_value
        > 0.05
    )
    assert "p_value=0.05" in repr(real)
    assert real.plot(new_axes()).get_legend()


@pytest.mark.parametrize("shuffle", ["labels", "pairs"])
def test_whole_groups_trade_when_each_has_one_label(rng, shuffle):
    groups = np.arange(82) // 4
    y = groups % 2
    measured, reference = rng.standard_normal((2, 82, 2)) + 5 * y[:, None]
    result = fc.permutation_test(
        fc.CrossClassifier(),
        measured,
        y,
        reference=reference,
        cv=4,
        groups=groups,
        shuffle=shuffle,
        n_permutations=19,
    )
    assert result.error == 0
    assert result.null_errors.mean() > 0.3


def test_the_permutation_test_names_a_bad_seed():
    with pytest.raises(ValueError, match="random_state must be"):
        fc.permutation_test(fc.LinearClassifier(), *two_views(30, 3, 3)[:2], random_state="a")


def test_a_precomputed_kernel_is_cut_both_ways():
    X, y, _ = two_views(40, 3, 3)
    found = fc.leave_out(SVC(kernel="precomputed"), X @ X.T, y, cv=4)
    assert (found.predictions == fc.leave_out(SVC(kernel="linear"), X, y, cv=4).predictions).all()


@pytest.mark.parametrize("shuffle", ["labels", "pairs"])
def test_the_permutation_test_takes_data_as_users_hold_it(rng, shuffle):
    da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
    measured, y, reference = two_views(40, 3, 3)

    def null_errors(*views, cv=None):
        arguments = {"reference": views[1], "shuffle": shuffle, "n_permutations": 2, "cv": cv}
        model = fc.CrossClassifier(fc.LMMSE(1.0), fc.LinearClassifier(1.0))
        return fc.permutation_test(model, views[0], y, **arguments).null_errors.tolist()

    def of_unknown_size(rows):
        lazy = da.from_array(rows, (20, -1))
        return lazy[lazy[:, 0] < np.inf]

    ids = [f"id{row}" for row in rng.permutation(40)]
    for hold in [
        of_unknown_size,
        lambda rows: dd.from_pandas(pd.DataFrame(rows), npartitions=2),
        lambda rows: pd.DataFrame(rows, index=ids),  # ids must not undo the shuffle
    ]:
        assert null_errors(hold(measured), hold(reference)) == null_errors(
            measured, reference, cv=5
        )


def test_the_manual_has_the_table_of_routes():
    assert manual_table() in (Path(__file__).parents[2] / "docs" / "evaluation.md").read_text(
        "utf8"
    )


def test_reliability_is_the_calibration_curve_of_the_predictions():
    X, y, _ = two_views(200, 3, 3)
    result = fc.leave_one_out(fc.LinearClassifier(), X, y)
    confidence, accuracy, counts = result.reliability(5)
    expected = calibration_curve(
        result.predictions == y, result.probabilities.max(axis=1), n_bins=5
    )
    assert_close([accuracy, confidence], expected)
    assert counts.sum() == 200
    assert_close(result.plot_reliability(new_axes(), 5).lines[1].get_ydata(), accuracy)
    with pytest.raises(ValueError, match="no predict_proba"):
        fc.leave_out(SVC(), X, y, cv=2).reliability()


def test_the_estimate_rule_scores_chance_on_wide_noise(rng):
    model, labels = fc.CrossClassifier(rule="estimate"), np.arange(60) % 2
    views = rng.normal(size=(20, 2, 60, 200))
    errors = [fc.leave_one_out(model, y, labels, reference=x).error for y, x in views]
    assert np.mean(errors) == pytest.approx(0.5, abs=0.05)  # three standard errors
