import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastcross.kernels.screening import row_hashes, scaled_lengths


def naive_hash(row):
    def scrambled(word):
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        return word ^ word >> 31

    *keys, total = (scrambled(j * 0x9E3779B97F4A7C15 % 2**64) | 1 for j in range(1, len(row) + 2))
    for key, word in zip(keys, (row.astype(float) + 0.0).view(np.uint64).tolist(), strict=True):
        word ^= word >> 32
        total += (word ^ word >> 20) * key
    return scrambled(total % 2**64)


@pytest.mark.parametrize("width", [1, 7, 16, 37])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_hashes_and_lengths_are_the_naive_ones(every_kernel, rng, width, dtype):
    rows = np.round(rng.normal(size=(9, width)) * 3, 1).astype(dtype)
    rows[0] = -0.0
    centre, scales = rng.normal(size=(2, width))
    assert row_hashes([rows]).tolist() == list(map(naive_hash, rows))
    assert_array_equal(row_hashes([rows, rows[:, :1]]), row_hashes([np.c_[rows, rows[:, 0]]]))
    expected = np.linalg.norm((rows - centre) * scales, axis=1)
    assert_allclose(scaled_lengths(rows, centre, scales), expected, rtol=1e-14)


def test_the_rows_of_a_binary_table_get_distinct_and_uniform_hashes():
    hashes = row_hashes([np.arange(2**16)[:, None] >> np.arange(16) & 1])
    assert len(np.unique(hashes)) == 2**16
    assert_allclose(np.bincount((hashes >> 60).astype(int)), 2**12, rtol=0.06)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_columns_are_read_where_they_lie(every_kernel, rng, dtype):
    rows = np.asfortranarray(rng.normal(size=(2100, 5)), dtype)[3:-2]
    centre, scales = rng.normal(size=(2, 5))
    hashes = row_hashes([rows])
    assert_array_equal(hashes, row_hashes([np.ascontiguousarray(rows)]))
    assert hashes[-1] == naive_hash(rows[-1])
    expected = np.linalg.norm((rows - centre) * scales, axis=1)
    assert_allclose(scaled_lengths(rows, centre, scales), expected, rtol=1e-14)
