"""What the paper's methods and LVQ have in common as scikit-learn estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import fastcross

SELECTORS = [
    fastcross.EntropySelector(2),
    fastcross.FisherSelector(2),
    fastcross.ShapeSelector(2),
    fastcross.HierarchicalSelector(fastcross.FisherSelector(2), group_size=4),
]
OTHERS = [fastcross.PrincipalComponents(2), fastcross.LVQClassifier(epochs=5)]


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda e: type(e).__name__)


def output(estimator, X, y):
    fitted = clone(estimator).fit(X, y)
    return fitted.transform(X) if hasattr(fitted, "transform") else fitted.predict_proba(X)


@pytest.fixture
def data(rng):
    return rng.integers(0, 100, (50, 9)).astype(float), np.arange(50) % 3


@each(SELECTORS + OTHERS)
def test_scikit_learn_checks(estimator):
    check_estimator(estimator, on_skip=None)


@each(SELECTORS + OTHERS)
def test_data_as_users_hold_it(backend, estimator, data):
    X, y = data
    expected, names = output(estimator, X, y), np.array(["a", "b", "c"])[y]
    X.flags.writeable = False
    for held in (
        X, X.tolist(), X.astype(np.uint8), X.astype(np.float32), X.astype(">f8"),
        X.astype(np.longdouble), X.astype(np.float16), np.asfortranarray(X),
        X.repeat(2, axis=1)[:, ::2], X.repeat(2, axis=0)[::2], X[::-1].copy()[::-1],
        np.asfortranarray(np.vstack([X, X]))[:50], X.reshape(50, 3, 3), pd.DataFrame(X), pl.DataFrame(X),
    ):  # fmt: skip
        assert_allclose(output(estimator, held, names), expected, atol=1e-9)


@each(SELECTORS + OTHERS)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")]
)
def test_missing_values_are_located(backend, estimator, data, order, value, word):
    if word == "NaN" and get_tags(estimator).input_tags.allow_nan:
        pytest.skip("it fills gaps")
    X, y = np.array(data[0], order=order), data[1]
    fitted = clone(estimator).fit(X, y)
    before = fitted.__dict__.copy()
    for row in 0, 20, 49:
        holed = X.copy(order)
        holed[row, 7] = value
        for call in (
            (lambda X: fitted.fit(X, y)),
            getattr(fitted, "transform", None) or fitted.predict,
        ):
            with pytest.raises(ValueError, match=f"X contains {word} at row {row}, column 7"):
                call(holed)
    assert all(fitted.__dict__[name] is kept for name, kept in before.items())


@each(SELECTORS + OTHERS)
def test_constant_columns_change_nothing(backend, estimator, data):
    X, y = data
    last_bits = np.where(y == 0, 0.3, 0.1 + 0.2)
    padded = np.column_stack([np.zeros(50), np.full(50, 0.1), last_bits, X, np.full(50, -7.0)])
    assert_allclose(output(estimator, padded, y), output(estimator, X, y), atol=1e-9)


@each(SELECTORS)
def test_constant_columns_fill_what_is_left(estimator, data):
    X, y = np.ones((50, 3)), data[1]
    assert_array_equal(clone(estimator).fit(X, y).support_, [True, True, False])
    X[:, 2] = data[0][:, 0]
    assert_array_equal(clone(estimator).fit(X, y).support_, [True, False, True])


@each(SELECTORS)
def test_more_features_than_exist(estimator, data):
    with pytest.raises(ValueError, match="n_features is 2, but can be at most 1"):
        clone(estimator).fit(data[0][:, :1], data[1])


@each(SELECTORS)
def test_feature_names(estimator, data):
    frame = pd.DataFrame(data[0], columns=list("abcdefghi"))
    fitted = clone(estimator).set_output(transform="pandas").fit(frame, data[1])
    pd.testing.assert_frame_equal(fitted.transform(frame), frame.loc[:, fitted.support_])
    with pytest.raises(ValueError, match="order"):
        fitted.transform(frame.iloc[:, ::-1])


@each([*SELECTORS, fastcross.SequentialSelector(2), fastcross.BranchAndBoundSelector(2)])
@pytest.mark.parametrize("given", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
@pytest.mark.parametrize("asked", ["pandas", "polars"])
def test_a_table_that_is_asked_for_keeps_its_dtypes(estimator, data, given, asked):
    X, y = data
    columns = {
        "a": X[:, 0].astype(np.float32),
        "b": X[:, 1].astype(np.int64) + 2**53,
        "c": X[:, 2] > 50,
    }
    fitted = clone(estimator).set_output(transform=asked).fit(given(columns), y)
    table = fitted.transform(given(columns))
    assert type(table).__module__.startswith(asked)
    assert list(table.columns) == list(fitted.get_feature_names_out())
    for name in table.columns:
        assert_array_equal(table[name].to_numpy(), columns[name], strict=True)


@pytest.mark.parametrize("asked", ["pandas", "polars"])
@pytest.mark.parametrize("lazy", [False, True])
def test_numbered_columns_and_dask_frames_keep_their_dtypes(data, asked, lazy):
    frame = pd.DataFrame(data[0][:, :2]).astype({1: np.int16})
    held = pytest.importorskip("dask.dataframe").from_pandas(frame, 2) if lazy else frame
    table = fastcross.EntropySelector(2).set_output(transform=asked).fit_transform(held)
    assert_array_equal(table["x1"].to_numpy(), frame[1].to_numpy(), strict=True)


def test_a_frame_keeps_its_index_and_nullable_columns_and_is_left_alone(data):
    frame = pd.DataFrame(data[0][:, :2], index=np.arange(50)[::-1] + 7).astype({1: "Int16"})
    selector, before = fastcross.EntropySelector(2).fit(frame), frame.copy()
    assert isinstance(selector.transform(frame), np.ndarray)
    with config_context(transform_output="pandas"):
        table = selector.transform(frame)
    pd.testing.assert_frame_equal(
        table, before.set_axis(["x0", "x1"], axis=1), check_column_type=False
    )
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("shape", [(30_000, 40), (130, 9_000)])
@pytest.mark.parametrize("order", "CF")
def test_a_large_transform_takes_its_columns_and_checks_all(rng, shape, order):
    X = np.asarray(rng.random(shape, np.float32), order=order)
    selector = fastcross.EntropySelector(9).fit(X)
    assert_array_equal(selector.transform(X), X[:, selector.support_], strict=True)
    dropped = np.flatnonzero(~selector.support_)[-1]
    X[-1, dropped] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row {len(X) - 1}, column {dropped}"):
        selector.transform(X)
