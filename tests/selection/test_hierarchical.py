import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

from fastcross import (
    FisherSelector,
    HierarchicalSelector,
    LinearClassifier,
    PrincipalComponents,
    SequentialSelector,
    ShapeSelector,
)
from tests.naive import selection as naive


@pytest.fixture
def data(rng):
    return rng.normal(size=(60, 250)), np.arange(60) % 2


@pytest.mark.parametrize("selector", [FisherSelector(3), SelectKBest(k=3)], ids=repr)
@pytest.mark.parametrize("size", [None, 6, 7, 300])
def test_a_filter_finds_the_same_features_in_rounds(data, selector, size):
    chosen = HierarchicalSelector(selector, group_size=size).fit(*data)
    assert_array_equal(
        chosen.get_support(indices=True), np.sort(naive.fisher(*data).argsort()[-3:])
    )
    assert len(chosen.pool_) <= (size or 100)
    assert_array_equal(chosen.scores_ == chosen.scores_.max(), chosen.support_)


def test_named_groups_equal_selection_by_hand(data):
    X, y = data
    groups = np.array(["wavelet", "gabor", "radon"])[np.arange(250) % 3]
    groups[:2] = "few"
    pool = [0, 1]
    for name in "wavelet", "gabor", "radon":
        columns = np.flatnonzero(groups == name)
        pool += list(columns[ShapeSelector(4).fit(X[:, columns], y).support_])
    pool = np.sort(pool)
    chosen = HierarchicalSelector(ShapeSelector(3), groups, per_group=4).fit(X, y)
    assert_array_equal(chosen.pool_, pool)
    assert_array_equal(
        chosen.get_support(indices=True), pool[ShapeSelector(3).fit(X[:, pool], y).support_]
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"groups": [0, 1]}, "2 labels, but X has 250"),
        ({"group_size": 5}, "at least twice"),
        ({"groups": np.arange(250) % 2, "per_group": 1}, "raise per_group"),
        ({"selector": PrincipalComponents(2)}, "get_support"),
    ],
)
def test_bad_settings_are_refused(data, settings, cause):
    with pytest.raises(ValueError, match=cause):
        HierarchicalSelector(**{"selector": FisherSelector(3)} | settings).fit(*data)


def test_routed_reference_reaches_every_round(data):
    X, y = data[0][:, :12], data[1]
    reference = X[:, [3, 9]] + y[:, None] / 2
    rounds = HierarchicalSelector(SequentialSelector(2, "cross"), group_size=6)
    expected = rounds.fit(X, y, reference=reference).support_
    assert (rounds.fit(X, y, reference=X).support_ != expected).any()
    pipeline, every = make_pipeline(rounds, LinearClassifier()), np.arange(len(y))
    with config_context(enable_metadata_routing=True):
        assert_array_equal(rounds.fit(X, y, reference=reference).support_, expected)
        run = cross_validate(
            pipeline,
            X,
            y,
            cv=[(every, every)],
            params={"reference": reference},
            return_estimator=True,
        )
    assert run["estimator"][0][0].selector_.criterion_ == "cross"
    assert_array_equal(run["estimator"][0][0].support_, expected)
