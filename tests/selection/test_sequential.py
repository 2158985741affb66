import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fastcross
from fastcross import CrossClassifier, QuadraticClassifier, SequentialSelector, leave_one_out
from tests.naive import subset_search as naive

CRITERIA = ["loo", "cross", "bhattacharyya", "jeffries-matusita"]
GROUPS = [(0, 3), (1,), (2, 4, 6), (5,), (7, 8)]


def views(counts=(19, 12, 9), width=9, reference_width=4, seed=0):
    """Measured rows, labels of unequal classes, and reference rows."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    centres, sizes = rng.normal(size=(2, len(counts), reference_width))
    reference = rng.normal(size=(len(y), reference_width)) * np.exp(sizes[y] / 3) + centres[y]
    X = reference @ rng.normal(size=(reference_width, width)) / np.sqrt(reference_width)
    return X + rng.normal(size=X.shape), y, reference


def fit(criterion, X, y, reference, size=3, **parameters):
    selector = SequentialSelector(size, criterion, **parameters)
    return selector.fit(X, y, reference=reference if criterion == "cross" else None)


def chosen(selector):
    return tuple(selector.get_support(indices=True))


def assert_equals_refits(selector, X, y, reference=None, rel=1e-8):
    X = X[:, selector.support_]

    def refit(kept):
        other = {} if selector.criterion_ == "loo" else {"reference": reference[kept]}
        return clone(selector.classifier_).fit(X[kept], y[kept], **other)

    (step,) = (s for s in selector.subsets_.values() if s.subset == chosen(selector))
    error, likelihood = naive.held_out(refit, X, y)
    assert selector.score_ == step.score == pytest.approx(error, abs=1e-12)
    assert step.log_likelihood == pytest.approx(likelihood, rel=rel)


@cache
def naive_merit(criterion, subset):
    X, y, reference = views()
    if criterion not in ("loo", "cross"):
        return (naive.separation(naive.gaussians(X, y, 0.5), [subset], criterion)[0],)
    X = X[:, subset]

    def refit(kept):
        other = reference[kept] if criterion == "cross" else None
        return naive.Bayes(X[kept], y[kept], 0.5, other, 0.3, 0.2)

    error, likelihood = naive.held_out(refit, X, y)
    return -error, likelihood


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("grouped", [False, True])
def test_every_step_is_that_of_a_naive_search(every_kernel, criterion, direction, grouped):
    forward = direction == "forward"
    groups, fixed = (GROUPS, (3,)) if grouped else ([(j,) for j in range(9)], ())
    size = (4 if forward else 1) if grouped else 5
    selector = fit(
        criterion, *views(), size, direction=direction, ridge=0.5, channel_ridge=(0.3, 0.2),
        feature_groups=groups, fixed=[5] * grouped,
    )  # fmt: skip
    merit = lambda subset: naive_merit(criterion, subset)  # noqa: E731
    visited, best = naive.stepwise(merit, groups, size, forward, True, fixed)
    assert [step.subset for step in selector.history_] == visited
    assert chosen(selector) == best
    for step in selector.history_:
        value, *likelihood = merit(step.subset)
        assert step.score == pytest.approx(abs(value), rel=1e-10)
        assert step.log_likelihood == (
            pytest.approx(*likelihood, rel=1e-10) if likelihood else None
        )


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_floating_steps_back_as_a_naive_search_does(direction):
    gains = []
    for seed in range(12):
        X, y, _ = views((30, 25), 14, 8, seed)
        models, scores = naive.gaussians(X, y), []
        merit = cache(lambda subset, models=models: naive.separation(models, [subset])[0])
        for floating in (False, True):
            selector = SequentialSelector(6, "bhattacharyya", direction, floating, ridge=0).fit(
                X, y
            )
            groups = [(j,) for j in range(14)]
            visited, best = naive.stepwise(merit, groups, 6, direction == "forward", floating)
            assert ([step.subset for step in selector.history_], chosen(selector)) == (
                visited,
                best,
            )
            scores.append(selector.score_)
        gains.append(scores[1] - scores[0])
    assert max(gains) > 0.01


@pytest.mark.parametrize("criterion", ["loo", "cross"])
@pytest.mark.parametrize(
    ("shape", "parameters"),
    [
        ({}, {}),
        ({"width": 6}, {"direction": "backward", "ridge": 0, "channel_ridge": 0}),
        ({}, {"priors": [0.2, 0.8, 0.0], "ridge_rows": 2}),
        ({"counts": (14, 2, 1, 9)}, {}),
        ({"counts": (14, 2, 1, 9)}, {"ridge": 1.0, "priors": [0.25] * 4}),
        ({"counts": (12, 10), "width": 300}, {}),
        ({"counts": (12, 10), "reference_width": 40}, {}),
        ({"counts": (6, 5), "width": 16}, {"direction": "backward"}),
    ],
)
def test_score_is_that_of_literal_refits(criterion, shape, parameters):
    X, y, reference = views(**shape)
    assert_equals_refits(fit(criterion, X, y, reference, **parameters), X, y, reference)


def test_auto_is_what_the_classifiers_choose_for_all_the_features():
    X, y, reference = views()
    X = X * np.geomspace(1, 1e6, X.shape[1])  # so that they share no unit
    unpooled = QuadraticClassifier(pooling=None, scales=None, degrees_of_freedom=np.inf)
    selector, whole = SequentialSelector(3).fit(X, y), unpooled.fit(X, y)
    assert selector.classifier_.ridge == pytest.approx(whole.ridge_[selector.support_])
    assert selector.classifier_.ridge_rows == pytest.approx(whole.ridge_rows_)
    selector = SequentialSelector(3, "cross").fit(X, y, reference=reference)
    noise, gain = CrossClassifier(rule="channel").fit(X, y, reference=reference).channel_ridge_
    given = SequentialSelector(3).fit(X, y, reference=reference)
    assert (given.support_ == SequentialSelector(3).fit(X, y).support_).all()
    chosen = given.transform(X)
    assert leave_one_out(given.classifier_, chosen, y, reference=reference).error == pytest.approx(
        given.score_
    )
    assert selector.classifier_.channel_ridge[0] == pytest.approx(noise[selector.support_])
    assert selector.classifier_.channel_ridge[1] == pytest.approx(gain)


@pytest.mark.parametrize(
    ("criterion", "view", "columns", "ridge"),
    [
        ("loo", 0, 1, 0),
        ("loo", 0, 1, "auto"),
        ("loo", 0, slice(None), "auto"),
        ("cross", 0, 1, 0),
        ("cross", 0, slice(None), "auto"),
        ("cross", 2, 1, 0),
    ],
)
def test_a_huge_row_is_left_out_exactly(backend, criterion, view, columns, ridge):
    data = views(width=4)
    data[view][7, columns] *= 1e9
    selector = fit(criterion, *data, 2, fixed=[1], ridge=ridge, channel_ridge=ridge, outliers=())
    # Folds that keep a whole giant row round its class's ridge away: their labels are defined, but
    # not that class's likelihood.
    rounded = (criterion, columns) == ("loo", slice(None))
    assert_equals_refits(selector, *data, rel=0.1 if rounded else 1e-5)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("far", ["row", "class"])
def test_what_lies_far_away_does_not_make_the_features_look_alike(backend, direction, far):
    X, y, _ = views()

    def search(distance):
        moved = X.copy()
        moved[7 if far == "row" else y == 0] += distance
        return SequentialSelector(3, direction=direction, ridge=0.5).fit(moved, y), moved

    selector, moved = search(1e10)
    refits = cross_val_score(selector.classifier_, selector.transform(moved), y, cv=LeaveOneOut())
    assert selector.score_ == pytest.approx(1 - refits.mean())
    assert selector.score_ <= search(1e4)[0].score_ + 1 / len(y)


def test_removing_the_feature_of_a_huge_value_is_exact(backend):
    X, y, _ = views(width=4)
    X[7, 1] = 1e9
    selector = SequentialSelector(3, "loo", "backward", fixed=[0, 2, 3], ridge=0).fit(X, y)
    assert_equals_refits(selector, X, y)


def test_a_feature_that_gives_the_label_away_needs_no_refits(monkeypatch):
    X, y, _ = views((900, 800), 5)
    X[:, 2] = y
    monkeypatch.setattr(QuadraticClassifier, "fit", None)
    selector = SequentialSelector(1, direction="backward").fit(X, y)
    assert (chosen(selector), selector.score_) == ((2,), 0)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_redundant_columns_change_nothing(criterion, direction):
    X, y, reference = views(width=5)
    padded = np.column_stack([X, np.zeros(len(y)), np.full(len(y), 0.1), 3 * X[:, 2] + 1])
    options = {"direction": direction, "ridge": 0, "channel_ridge": 0}
    for size in (3, 5):
        plain, other = (fit(criterion, rows, y, reference, size, **options) for rows in (X, padded))
        assert sorted(2 if j == 7 else j for j in chosen(other)) == list(chosen(plain))
        assert other.score_ == pytest.approx(plain.score_)
    assert fit(criterion, padded, y, reference, 8, **options).score_ == pytest.approx(plain.score_)
    assert not fit(criterion, padded, y, reference, 6, direction=direction).support_[5:7].any()


def test_a_one_hot_group_needs_no_ridge(rng):
    X, y, _ = views((30, 30), 3)
    X = np.column_stack([X, np.eye(3)[rng.integers(3, size=60)]])
    for direction in ("forward", "backward"):
        selector = SequentialSelector(3, "loo", direction, feature_groups=[[3, 4, 5]], ridge=0)
        assert_equals_refits(
            selector.set_params(fixed=3 if direction == "backward" else None).fit(X, y), X, y
        )


@pytest.mark.parametrize("criterion", ["loo", "bhattacharyya"])
def test_singular_classes(criterion):
    X, y, _ = views((20, 20, 4))
    X[y == 1, 0] = 2.5
    labels = np.array(["ash", "elm", "yew"])[y]
    assert not SequentialSelector(2, criterion, ridge=0).fit(X, labels).support_[0]
    with pytest.raises(ValueError, match="class 'yew' is singular"):
        SequentialSelector(4, criterion, ridge=0).fit(X, labels)
    with pytest.raises(ValueError, match="class 'elm' is singular"):
        SequentialSelector(2, criterion, ridge=0, fixed=[0]).fit(X, labels)
    assert SequentialSelector(8, criterion).fit(X, labels).support_.sum() == 8


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("width", [9, 280])
def test_what_cannot_matter_does_not(criterion, width, rng):
    X, y, reference = views(width=width)
    expected = fit(criterion, X, y, reference, 4)
    rows, columns = rng.permutation(len(y)), rng.permutation(width)
    moved = ((X + 1e9 * (width < 10)) * np.logspace(-6, 6, width))[rows][:, columns]
    other = fit(criterion, moved, np.array(list("zyx"))[y[rows]], reference[rows], 4)
    assert (other.support_ == expected.support_[columns]).all()
    assert other.score_ == pytest.approx(expected.score_, rel=1e-5)


def test_ties_are_still_broken_when_every_row_is_all_but_certain(backend, rng):
    y = np.arange(200) % 2
    X = rng.normal(size=(200, 1)) + np.outer(y, [15, 19, 17])
    selector = SequentialSelector(1, ridge=0).fit(X, y)
    assert chosen(selector) == (1,)
    assert -1e-20 < selector.history_[0].log_likelihood < 0


def test_threads_and_backends_agree():
    X, y, _ = views((1500, 1300), 40)
    histories = []
    for backend, threads in [("numba", 1), ("numba", 3), ("c", 2)]:
        with fastcross.options(backend=backend, threads=threads):
            histories.append(SequentialSelector(5).fit(X, y).history_)
    assert histories[0] == histories[1]
    assert [(s.subset, s.score) for s in histories[0]] == [
        (s.subset, s.score) for s in histories[2]
    ]


def test_data_as_users_hold_it(tmp_path):
    X, y, _ = views()
    X = np.round(X * 10 + 100).clip(0, 255)
    expected = SequentialSelector(3).fit(X, y)
    np.save(tmp_path / "X.npy", X)
    names = list("abcdefghi")
    for held in [
        X.tolist(), X.astype(np.uint8), X.astype(np.float32), np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2], np.load(tmp_path / "X.npy", mmap_mode="r"),
        pd.DataFrame(X, columns=names), pl.DataFrame(X, schema=names, orient="row"),
    ]:  # fmt: skip
        selector = SequentialSelector(3).fit(held, y.tolist())
        assert (chosen(selector), selector.score_) == (chosen(expected), expected.score_)
        assert np.array_equal(np.asarray(held), X)
    assert pickle.loads(pickle.dumps(expected)).history_ == expected.history_


def test_groups_and_fixed_features_by_name_label_or_mask():
    X, y, _ = views()
    frame = pd.DataFrame(X, columns=list("abcdefghi"))
    expected = SequentialSelector(2, feature_groups=GROUPS, fixed=[3]).fit(X, y)
    assert expected.history_[0].subset == (0, 3)
    for groups, fixed in [
        ([["a", "d"], ["c", "e", "g"], ["h", "i"]], "d"),
        (list("pqrprsrtt"), np.arange(9) == 0),
        (dict(enumerate(GROUPS)), ["a", 3]),
    ]:
        selector = SequentialSelector(2, feature_groups=groups, fixed=fixed).fit(frame, y)
        assert selector.history_ == expected.history_


@pytest.mark.parametrize(("direction", "tol"), [("forward", 0.2), ("backward", -0.08)])
def test_tol_stops_before_the_first_poor_step(direction, tol):
    X, y, _ = views()
    end = 9 if direction == "forward" else 1
    full = SequentialSelector(end, "bhattacharyya", direction, False).fit(X, y).history_
    poor = np.flatnonzero(np.diff([step.score for step in full]) < tol)[0]
    stopped = SequentialSelector(None, "bhattacharyya", direction, False, tol=tol).fit(X, y)
    assert stopped.history_ == full[: poor + 1]
    assert chosen(stopped) == full[poor].subset


def test_thousands_of_features_take_little_memory(rng):
    import tracemalloc

    X, y = rng.normal(size=(60, 6000)), np.arange(60) % 2
    X[:, [17, 4321]] += 3 * y[:, None]
    for criterion in CRITERIA[:3]:
        fit(criterion, X[:, :9], y, X[:, 17:19])  # compiles
        tracemalloc.start()
        selector = fit(criterion, X, y, X[:, [17, 4321]] + rng.normal(size=(60, 2)), 2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert chosen(selector) == (17, 4321)
        assert peak < 16 * X.nbytes


def test_noise_scores_chance_when_selected_inside_the_folds(rng):
    X, y = rng.normal(size=(100, 1000)), np.arange(100) % 2
    pipeline = make_pipeline(SequentialSelector(3), QuadraticClassifier())
    assert 0.35 < cross_val_score(pipeline, X, y).mean() < 0.65


def test_ionosphere_and_its_constant_column(dataset):
    data = dataset("ionosphere")
    selector = SequentialSelector(6).fit(data["X"], data["labels"])
    assert not selector.support_[1]
    assert_equals_refits(selector, data["X"], data["labels"])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_features": 10}, "at most 9"),
        ({"n_features": 0}, "n_features must be"),
        ({"n_features": None}, "give a number, or a tol"),
        ({"criterion": "aic"}, "criterion must be"),
        ({"criterion": "cross"}, "needs the other view"),
        ({"direction": "up"}, "direction must be"),
        ({"floating": "no"}, "floating must be"),
        ({"tol": np.nan}, "tol must be"),
        ({"ridge": -1}, "ridge must be"),
        ({"priors": [1.0]}, "priors"),
        ({"fixed": [9]}, "not a column"),
        ({"fixed": ["a"]}, "not a column"),
        ({"fixed": [0, 1, 2, 3]}, "includes the 4"),
        ({"feature_groups": [[0, 1], [1, 2]]}, "feature 1 in more than one"),
        ({"feature_groups": [[0], []]}, "empty group"),
        ({"feature_groups": [0, 1]}, "one label per feature"),
        ({"feature_groups": [range(8)]}, "at most 2, the number of feature groups"),
    ],
)
def test_bad_parameters_change_nothing(parameters, message):
    X, y, _ = views()
    selector = SequentialSelector(3).fit(X, y)
    before = selector.history_
    with pytest.raises(ValueError, match=message):
        selector.set_params(**parameters).fit(X, y)
    assert selector.history_ is before


def test_bad_data():
    X, y, reference = views()
    selector = SequentialSelector(2)
    with pytest.raises(ValueError, match="y has 1 class"):
        selector.fit(X, np.zeros(len(y)))
    with pytest.raises(ValueError, match="at least 2 rows"):
        selector.fit(X, np.arange(len(y)))
    with pytest.raises(ValueError, match="reference has 39"):
        selector.fit(X, y, reference=reference[1:])
    with pytest.raises(ValueError, match="at most 1000 features"):
        SequentialSelector(2, direction="backward").fit(np.tile(X, 120), y)
    reference[3, 1] = np.inf
    with pytest.raises(ValueError, match="reference contains infinity at row 3, column 1"):
        selector.fit(X, y, reference=reference)
    X[5, 2] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 5, column 2"):
        selector.fit(X, y)


def test_plot_shows_the_history():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    selector = SequentialSelector(5).fit(*views()[:2])
    steps, records, last = selector.plot_history(figure.subplots()).lines
    assert list(steps.get_ydata()) == [step.score for step in selector.history_]
    assert list(records.get_xdata()) == [1, 2, 3, 4, 5]
    assert last.get_xydata().tolist() == [[5, selector.score_]]


@pytest.mark.parametrize("criterion", ["auto", "jeffries-matusita"])
def test_scikit_learn_checks(criterion):
    check_estimator(SequentialSelector(1, criterion), on_skip=None)
