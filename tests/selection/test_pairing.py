"""Rows pair by their ids, and values per feature by their names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastcross as fc


@pytest.fixture
def frames(rng):
    ids, y = [f"row {i}" for i in range(60)], np.arange(60) % 3
    X = rng.normal(size=(60, 6)) + np.outer(y, [0, 0, 1, 0, 2, 0.5])
    reference = X[:, 3:] + rng.normal(size=(60, 3))
    return (
        pd.DataFrame(X, ids, list("abcdef")), pd.Series(y, ids), pd.DataFrame(reference, ids, list("pqr")),
    )  # fmt: skip


def shuffled(data, seed=0):
    return data.sample(frac=1, random_state=seed)


def drawn(ax):
    return np.concatenate([points.get_offsets() for points in ax.collections[:3]])


def rounds(**settings):
    return fc.HierarchicalSelector(fc.SequentialSelector(2, **settings))


CALLS = {
    "fisher": lambda X, y, _: fc.FisherSelector(2).fit(X, y).scores_,
    "shape": lambda X, y, _: fc.ShapeSelector(2).fit(X, y).scores_,
    "sequential": lambda X, y, other: fc.SequentialSelector(2).fit(X, y, reference=other).score_,
    "bound": lambda X, y, _: fc.BranchAndBoundSelector(2).fit(X, y).score_,
    "rounds": lambda X, y, other: (
        rounds().set_params(group_size=4).fit(X, y, reference=other).selector_.score_
    ),
    "lvq": lambda X, y, _: fc.LVQClassifier(epochs=2).fit(X, y).prototypes_,
    "separability": lambda X, y, _: fc.separability(X, y),
    "comparison": lambda X, y, other: (
        fc.compare_selectors([fc.FisherSelector(2)], [(X, y, (3 * other["p"]).round())]).accuracies
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_rows_pair_by_their_ids(frames, call):
    X, y, reference = frames
    expected = call(X, y.to_numpy(), reference.reset_index(drop=True))
    assert_allclose(call(X, shuffled(y), shuffled(reference, 1)), expected)


def test_drawn_rows_pair_by_their_ids(frames):
    Figure = pytest.importorskip("matplotlib.figure").Figure
    X, y = frames[0][["c", "e"]], frames[1]
    model = fc.LinearClassifier().fit(X, y)
    ax = fc.plot_boundaries(model, X, shuffled(y), resolution=9, ax=Figure().subplots())
    assert_array_equal(drawn(ax), X.to_numpy()[np.argsort(y.to_numpy(), kind="stable")])


RIDGED = {
    "sequential": lambda X, y, ridge: (
        fc.SequentialSelector(2, "bhattacharyya", ridge=ridge).fit(X, y).score_
    ),
    "bound": lambda X, y, ridge: fc.BranchAndBoundSelector(2, ridge=ridge).fit(X, y).score_,
    "rounds": lambda X, y, ridge: (
        rounds(criterion="bhattacharyya", ridge=ridge).fit(X, y).selector_.score_
    ),
    "separability": lambda X, y, ridge: fc.separability(X, y, ridge=ridge),
}


@pytest.mark.parametrize("call", RIDGED.values(), ids=RIDGED)
def test_a_ridge_goes_by_column_name(frames, call):
    X, y, _ = frames
    ridge = pd.Series(3.0 ** np.arange(6), X.columns)
    assert_allclose(call(X, y, ridge[::-1]), call(X, y, ridge.to_numpy()))


def test_each_ridge_of_a_channel_goes_by_its_own_view(frames):
    X, y, reference = frames
    noise, own = pd.Series(3.0 ** np.arange(6), X.columns), pd.Series([1.0, 9, 80], list("pqr"))
    found, expected = (
        fc.SequentialSelector(
            2, criterion="cross", ridge=held(own), channel_ridge=(held(noise), held(2 * own))
        )
        .fit(X, y, reference=reference)
        .history_
        for held in (lambda ridge: ridge[::-1], np.asarray)
    )
    assert found == expected
