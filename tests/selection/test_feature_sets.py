import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastcross import FisherSelector, HierarchicalSelector, SequentialSelector

LABELS = ["p", "p", "q", "q", "q", "r"]
SHUFFLE = [4, 0, 5, 2, 1, 3]


@pytest.fixture
def data(rng):
    return pd.DataFrame(rng.normal(size=(60, 6)), columns=list("abcdef")), np.arange(60) % 2


def keyed(values):
    series = pd.Series(values, index=list("abcdef")).iloc[SHUFFLE]
    return [series, series.to_dict(), {place: values[place] for place in SHUFFLE}]


@pytest.mark.parametrize("groups", keyed(LABELS))
def test_group_labels_go_by_their_columns(data, groups):
    search = SequentialSelector(3, floating=False, feature_groups=groups).fit(*data)
    assert {step.changed for step in search.history_} == {(0, 1), (2, 3, 4), (5,)}
    found, expected = (
        HierarchicalSelector(FisherSelector(1), given).fit(*data) for given in (groups, LABELS)
    )
    assert_array_equal(found.pool_, expected.pool_)


@pytest.mark.parametrize("mask", keyed([True, False, False, True, False, False]))
def test_a_mask_goes_by_its_columns(data, mask):
    assert list(SequentialSelector(2, fixed=mask).fit(*data).get_feature_names_out()) == ["a", "d"]


def test_a_series_with_other_keys_is_refused(data):
    with pytest.raises(ValueError, match="keys of feature_groups must be the names of the columns"):
        SequentialSelector(3, feature_groups=pd.Series(LABELS, index=SHUFFLE)).fit(*data)


@pytest.mark.parametrize("groups", [pd.Series(LABELS), dict(enumerate(LABELS)).values()])
def test_labels_without_column_names_go_by_position(data, groups):
    search = SequentialSelector(3, floating=False, feature_groups=groups).fit(*data)
    assert {step.changed for step in search.history_} == {(0, 1), (2, 3, 4), (5,)}


def test_rounds_refuse_a_selector_that_groups_columns_by_number(data):
    inner = SequentialSelector(1, feature_groups=[[0, 1]])
    with pytest.raises(ValueError, match="must not set feature_groups"):
        HierarchicalSelector(inner, group_size=3).fit(*data)
