import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastcross.kernels.layout import aligned, centre_and_spread, is_native, native


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(9001, 2), (1100, 8), (517, 23), (3, 4001), (64, 256)])
def test_columns_become_rows(every_kernel, rng, dtype, shape):
    whole = rng.normal(size=shape).astype(dtype, "F")
    whole[-1, -2:] = np.nan, np.inf
    whole.flags.writeable = False
    for rows in (whole, whole[1:], whole[:-1, ::2], whole[::-1], whole[:, ::-1], whole[::2]):
        assert is_native(native(rows))
        assert_array_equal(native(rows), rows, strict=True)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("?", "f4"),
        ("u1", "f4"),
        ("f2", "f4"),
        (">f4", "f4"),
        ("i4", "f8"),
        (">f8", "f8"),
        ("g", "f8"),
    ],
)
def test_float32_is_used_only_where_it_is_exact(given, kept):
    assert_array_equal(native(np.eye(3, dtype=given)), np.eye(3, dtype=kept), strict=True)


def test_misaligned_rows_are_copied():
    rows = np.zeros(49, np.uint8)[1:].view(np.float64).reshape(2, 3)
    assert not is_native(rows)
    assert is_native(native(rows))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_the_centre_is_a_median_of_a_few_rows(every_kernel, rng, dtype):
    for n, width in [(1, 1), (2, 9), (29, 17), (30, 3), (44, 16), (1000, 33)]:
        rows = (100 * rng.normal(size=(n, width))).astype(dtype)
        sample = np.sort(rows[:: max(n // 15, 1)], axis=0).astype(float)
        centre, spread = centre_and_spread(rows)
        assert_array_equal(centre, sample[len(sample) // 2])
        assert spread == np.ptp(sample, axis=0).max()


def test_scratch_starts_on_a_cache_line():
    for count in range(1, 40):
        room = aligned(count, np.float32)
        assert (len(room), room.ctypes.data % 64) == (count, 0)
