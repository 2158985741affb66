import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_selection import SelectKBest

from fastcross import FisherSelector, HierarchicalSelector, PrincipalComponents, ShapeSelector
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
