import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import fastcross as fc
from fastcross.data.pairing import aligned
from fastcross.data.tables import by_column


def series(*ids):
    """Its values are its positions."""
    return pd.Series(range(len(ids)), pd.Index(ids))


def lazy(data, partitions=2):
    return dd.from_pandas(data, partitions, sort=False)


@pytest.mark.parametrize(
    ("first", "second", "order"),
    [
        (series(*"abc"), series(*"cab"), [1, 2, 0]),
        (series(2, 0, 1), series(1, 0, 2), [2, 1, 0]),
        (series((1, "a"), (1, "b")), series((1, "b"), (1, "a")), [1, 0]),
        (series(*"aab"), series(*"aab"), [0, 1, 2]),
        (series(0, 1, 2), series(7, 3, 5), [0, 1, 2]),
        (series(2, 2, 0), series(0, 1, 2), [0, 1, 2]),
        (series(*"cab"), [0, 1, 2], [0, 1, 2]),
        (np.zeros(3), series(2, 0, 1), [0, 1, 2]),
        (lazy(series(*"abc")), series(*"cab"), [1, 2, 0]),
        (lazy(series(*"cab")), lazy(series(*"cab")), [0, 1, 2]),
        (lazy(series(*"cab")), lazy(series(*"cab"), 1), [0, 1, 2]),
    ],
)
def test_the_order_of_the_second(first, second, order):
    before = np.array(second)
    _, nothing, paired = aligned(X=first, groups=None, y=second)
    assert nothing is None
    assert_array_equal(paired, order)
    assert_array_equal(second, before)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (
            (series(0, 1, 2), series(0, 2, 1)),
            r"plain index 0…2, and y a shuffle of it, with 2 of 3",
        ),
        ((series(0, 2, 1), series(0, 1, 2)), r"y = y.loc\[X.index\].*y = y.set_axis\(X.index\)"),
        (
            (series(*"abc"), series(*"abde")),
            "2 ids are only in the index of y, 1 only in that of X",
        ),
        ((series(*"aab"), series(*"aba")), "some are repeated: 2 ids stand for 3 rows"),
        (([0, 0], series(*"ab"), series(*"ba")), "X has no ids to say which"),
        ((series(0, 1), series(*"ab"), series(*"ba")), "X has no ids to say which"),
        ((lazy(series(*"abc")), lazy(series(*"cab"))), "a Dask frame is not reordered"),
        ((lazy(series(0, 1, 2)), series(2, 0, 1)), "a shuffle of it"),
    ],
)
def test_what_is_ambiguous_is_refused(inputs, message):
    with pytest.raises(ValueError, match=message):
        aligned(**dict(zip(("X", "y", "reference"), inputs, strict=False)))


def test_slices_of_what_paired_by_position_still_pair():
    X, y = aligned(X=series(0, 1, 2, 3), y=series(*"abcd"))
    assert_array_equal(aligned(X=X.iloc[2:], y=y.iloc[2:])[1], [2, 3])


@pytest.mark.parametrize(
    ("values", "names", "expected"),
    [
        (series(*"ba"), ["a", "b"], [1, 0]),
        ({"b": 0, "a": 1}, ["a", "b"], [1, 0]),
        (series(0, 1), [1, 0], [1, 0]),
        (series(0, 1), ["b", "a"], [0, 1]),
        (series(*"ba"), None, [0, 1]),
        ([0, 1], ["b", "a"], [0, 1]),
    ],
)
def test_values_follow_the_columns(values, names, expected):
    assert_array_equal(by_column(values, names, "ridge"), expected)


@pytest.mark.parametrize(
    ("values", "names"),
    [(series(*"ac"), ["a", "b"]), (series(*"aab"), ["a", "b"]), ({"a": 1, "b": 1}, None)],
)
def test_keys_that_are_not_the_columns(values, names):
    with pytest.raises(ValueError, match="the keys of ridge must be the names of the columns"):
        by_column(values, names, "ridge")


@pytest.mark.parametrize("names", [list("abc"), [7, 5, 6]])
@pytest.mark.parametrize(
    "make",
    [
        lambda ridge: fc.LinearClassifier(ridge),
        lambda ridge: fc.QuadraticClassifier(ridge),
        lambda ridge: fc.CrossClassifier(fc.LMMSE(ridge), rule="estimate"),
        lambda ridge: fc.CrossClassifier(fc.CCA(2, (ridge, ridge))),
        lambda ridge: fc.CrossClassifier(fc.LMMSE(), fc.LinearClassifier(ridge), rule="estimate"),
    ],
)
def test_a_ridge_is_read_by_column(rng, make, names):
    X, y = pd.DataFrame(rng.normal(size=(30, 3)), columns=names), np.arange(30) % 2
    ridge = pd.Series([0.1, 10, 1000], names)
    by_name, in_order = make(ridge.iloc[::-1]), make(ridge.to_numpy())
    more = {"reference": X + X**2} if isinstance(by_name, fc.CrossClassifier) else {}
    for answer in (
        lambda model: clone(model).fit(X, y, **more).predict_proba(X),
        lambda model: fc.leave_one_out(model, X, y, **more).probabilities,
    ):
        assert_array_equal(answer(by_name), answer(in_order))
