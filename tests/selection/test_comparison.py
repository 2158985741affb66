import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import fastcross
from examples import feature_selection as paper
from fastcross import FisherSelector, compare_selectors, make_paper_set, selection_score


@pytest.mark.parametrize("kind", ["independent", "dependent"])
def test_the_papers_scores_follow_from_its_accuracies(kind):
    for method, score in paper.SCORES[kind].items():
        assert selection_score(paper.ACCURACIES[method], kind == "dependent") == pytest.approx(
            score, abs=0.006
        )


@pytest.mark.parametrize("bad", [[], [[50, np.nan]], [101, 3], [-1], np.ones((2, 2, 2)), 50])
def test_bad_accuracies_are_refused(bad):
    with pytest.raises(ValueError, match="accuracies"):
        selection_score(bad)


def test_the_papers_entropy_figures_on_iris():
    X, y = make_paper_set(1)
    textbook = {"Bayes": fastcross.QuadraticClassifier(0), "k-NN": fastcross.NeighborsClassifier()}
    result = compare_selectors(
        [fastcross.EntropySelector(2)], [(X, y)], classifiers=textbook, cv=paper.halves(y)
    )
    assert_allclose(result.accuracies[0, 0], [80.00, 77.33], atol=0.005)


def test_equals_cross_validated_pipelines(backend):
    sets, cv = {n: make_paper_set(n, 50) for n in (1, 3)}, KFold(4, shuffle=True, random_state=1)
    selectors = paper.methods(2) | {"all": "passthrough"}
    classifiers = [fastcross.LinearClassifier(), fastcross.LVQClassifier(epochs=3)]
    result = compare_selectors(selectors, sets, classifiers, cv=cv)
    for i, j, k in np.ndindex(result.accuracies.shape):
        (X, y), selector = list(sets.values())[j], list(selectors.values())[i]
        predicted = cross_val_predict(make_pipeline(selector, classifiers[k]), X, y, cv=cv)
        assert result.accuracies[i, j, k] == pytest.approx(100 * np.mean(predicted == y))
    assert_allclose(result.independent.mean(axis=1), list(result.scores().values()))
    assert f"{result.scores(dependent=True)['all']:.2f}" in repr(result).splitlines()[-1]


def test_noise_scores_chance(rng):
    X, y = rng.normal(size=(100, 5000)), np.arange(100) % 2
    leaked = compare_selectors(["passthrough"], [(FisherSelector(20).fit_transform(X, y), y)])
    assert leaked.accuracies.mean() > 75
    assert 35 < compare_selectors([FisherSelector(20)], [(X, y)]).accuracies.mean() < 63


def test_groups_stay_together(rng):
    groups = np.arange(400) // 10
    X, y = rng.normal(size=(40, 5))[groups], groups % 2
    sets = {"apart": (X, y), "together": (pd.DataFrame(X), pd.Series(y), groups)}
    apart, together = compare_selectors([FisherSelector(3)], sets).accuracies[0, :, 1]
    assert apart > 95
    assert together < 75


@pytest.mark.parametrize("cv", [None, {"iris": None}])
def test_no_cv_is_five_shuffled_stratified_folds(cv):
    sets, folds = {"iris": make_paper_set(1)}, StratifiedKFold(5, shuffle=True, random_state=0)
    found, expected = (compare_selectors([FisherSelector(1)], sets, cv=c) for c in (cv, folds))
    assert_array_equal(found.accuracies, expected.accuracies)


@pytest.mark.parametrize("library", ["dask.dataframe", "polars", "pyarrow"])
def test_tables_keep_their_column_names(library):
    module, (X, y) = pytest.importorskip(library), make_paper_set(3, 30)
    frame, groups = pd.DataFrame(X, columns=list("abcd")), np.arange(60) // 3
    if library == "dask.dataframe":
        held = [module.from_pandas(part, 3) for part in (frame, pd.Series(y), pd.Series(groups))]
    else:
        held = [(module.DataFrame if library == "polars" else module.table)(frame), y, groups]
    found = compare_selectors([fastcross.SequentialSelector(2, fixed="d")], [held])
    expected = compare_selectors([fastcross.SequentialSelector(2, fixed=3)], [(X, y, groups)])
    assert_array_equal(found.accuracies, expected.accuracies)


def test_an_iterator_of_splits_serves_every_set():
    X, y = make_paper_set(4, 30)
    result = compare_selectors([FisherSelector(1)], [(X, y), (X, y)], cv=KFold(6).split(X))
    assert_array_equal(result.accuracies, 100)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"selectors": []}, "selectors must"),
        ({"selectors": [FisherSelector(9)]}, "'FisherSelector' on the data set 'iris': n_features"),
        ({"classifiers": [FisherSelector(1)]}, "predict"),
        ({"datasets": make_paper_set(1)}, r"each be \(X, y\)"),
        ({"datasets": {"holed": ([[1], [np.nan]], [0, 1])}}, "'holed': X contains NaN at row 1"),
        ({"cv": {"other": 3}}, "no entry"),
    ],
)
def test_bad_comparisons_are_refused(settings, cause):
    good = {"selectors": [FisherSelector(1)], "datasets": {"iris": make_paper_set(1)}}
    with pytest.raises(ValueError, match=cause):
        compare_selectors(**good | settings)


def test_synthetic_sets_fit_their_descriptions():
    X, y = make_paper_set(2)
    assert (X[y == 2].std(axis=0) > 2 * X[y < 2].std(axis=0)).all()
    X, y = make_paper_set(3)
    radius = np.hypot(X[:, 0], X[:, 1])
    assert np.mean((radius > 3.4) == y) > 0.98
    X, y = make_paper_set(4)
    assert X.std(axis=0).argmin() == 2
    assert_array_equal(X[:, 2] > 0, y)
    assert_array_equal(make_paper_set(4)[0], X)
    assert not np.array_equal(make_paper_set(4, random_state=1)[0], X)
    with pytest.raises(ValueError, match="four sets"):
        make_paper_set(5)
