from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import fastcross as fc
from fastcross.data.finite import check_finite
from fastcross.data.labels import as_labels, encode_labels
from fastcross.data.rows import as_rows
from fastcross.data.tables import check_same_columns
from tests.holders import Chunked


def test_rows_are_not_copied():
    rows = np.ones((4, 6), np.uint8)
    for data in (rows, rows.T, rows[::2], rows.reshape(4, 2, 3), pd.DataFrame(rows, copy=False)):
        assert np.shares_memory(as_rows(data, "X"), rows)
    chunked = Chunked(rows)
    assert as_rows(chunked, "X") is chunked


def test_a_column_may_have_any_name():
    frame = pd.DataFrame(np.eye(4), columns=["nnz", "chunks", "dtype", "shape"])
    assert_array_equal(as_rows(frame, "X"), np.eye(4))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "X must be an array of rows, not None"),
        (3.0, "X must have one row per sample"),
        ([1, 2], "X must have one row per sample"),
        (np.ones((0, 3)), "X has 0 sample"),
        (np.ones((3, 0)), "X has 0 feature"),
        ([[1, 2], [3]], "X must have rows of one length"),
        ([[1j]], "X must be real"),
        ([["a"]], "X must hold numbers"),
        (np.zeros((1, 1), "M8[s]"), "X must hold numbers"),
        (pd.DataFrame({"a": [1, 2], "b": [3, "four"]}), "X holds 'four' at row 1, column 1"),
        (pl.DataFrame({"a": [1, 2], "b": ["x", "y"]}), "X holds 'x' at row 0, column 1"),
    ],
)
def test_what_is_not_rows(data, message):
    with pytest.raises(ValueError, match=message):
        as_rows(data, "X")


def test_complex_sparse_rows_are_refused():
    with pytest.raises(ValueError, match="Complex"):
        as_rows(sparse.eye_array(3, dtype=complex), "X")


@pytest.mark.parametrize(
    "data",
    [
        [[1, 2], [3, None]],
        np.ma.masked_equal([[1, 2], [3, 4]], 4),
        pd.DataFrame([[1, 2], [3, None]], dtype="Int64"),
        pl.DataFrame({"a": [1, 3], "b": [2, None]}),
    ],
)
def test_every_kind_of_missing_value_is_found(data):
    with pytest.raises(ValueError, match="X contains NaN at row 1, column 1"):
        check_finite(as_rows(data, "X"), "X")


def test_the_row_of_a_late_infinity():
    rows = np.zeros((300_000, 2), np.float32)
    rows[299_998, 1] = np.inf
    with pytest.raises(ValueError, match="infinity at row 299998, column 1"):
        check_finite(rows, "X")


@pytest.mark.parametrize(
    "labels",
    [
        [3, 1, 3],
        [-1, 10**12, -1],
        np.array([255, 0, 9], np.uint8),
        np.array([5, 0, 9], np.uint64),
        [True, False, True],
        [2.0, 1.0, 2.0],
        ["b", "a", "b"],
        [["b"], ["a"], ["b"]],
        pd.Series(["b", "a", "b"], dtype="category"),
        pd.Series(["b", "a", "b"], dtype="string"),
        pl.Series(["b", "a", "b"]),
    ],
)
def test_labels_are_encoded_in_sorted_order(labels):
    labels = as_labels(labels, "y")
    classes, codes = encode_labels(labels)
    assert_array_equal(classes, np.unique(labels), strict=True)
    assert_array_equal(classes[codes], labels)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1.0, np.nan], "y contains NaN at row 1"),
        (["a", np.nan], "y has no usable label at row 1"),
        (["a", None], "y has no usable label at row 1"),
        (pd.Series(["a", None], dtype="string"), "y has no usable label at row 1"),
        (np.array(["2020", "NaT"], "M8[Y]"), "y has no label at row 1"),
        (np.ma.masked_equal([1, 2], 2), "y has no label at row 1"),
        (["a", 1], "y mixes text and numbers"),
        (np.eye(2), "y should be a 1d array"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        as_labels(labels, "y")


def test_different_columns_are_listed():
    with pytest.raises(ValueError, match=r"only one has \['b', 'c'\]"):
        check_same_columns(["a", "b"], "X", ["a", "c"], "the training data")


def test_a_masked_reference_of_one_number_per_row():
    reference, rows = np.ma.masked_equal([1, 2, 3, 5], 2), np.arange(4.0)[:, None]
    expected = fc.LMMSE(0.0).fit(rows[[0, 2, 3]], [1, 3, 5]).predict(rows)
    for held in (reference, da.from_array(reference, 2, asarray=False)):
        assert_array_equal(fc.LMMSE(0.0).fit(rows, held).predict(rows), expected)


def test_masked_images_and_eyes():
    image, eyes = np.ma.masked_equal(np.arange(64).reshape(8, 8), 19), np.array([(2, 3), (5, 3)])
    for images in (image, [image, image], da.from_array(image, 4, asarray=False)):
        for call in (partial(fc.downsample, images), partial(fc.align_face, images, eyes)):
            with pytest.raises(ValueError, match="image 0, at row 2, column 3"):
                call((4, 4))
    with pytest.raises(ValueError, match="eyes must be two different finite points"):
        fc.align_face(image.data, np.ma.masked_equal(eyes, 5))


def test_record_batches_have_names_and_lazy_frames_are_refused():
    columns = {"a": [1.0], "b": [2.0]}
    with pytest.raises(ValueError, match="another order"):
        fc.nearest(pa.record_batch(columns), pa.record_batch(columns).select([1, 0]))
    with pytest.raises(ValueError, match="X is a LazyFrame with no rows at hand: collect it"):
        as_rows(pl.LazyFrame(columns), "X")


def test_default_column_names_agree_with_any_others():
    check_same_columns([0, 1], "X", ["a", "b"], "the training data")
    with pytest.raises(ValueError, match=r"only one has \[4, 6\]"):
        check_same_columns([4, 5], "X", [5, 6], "the training data")
