import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastcross.data.labels import encode_labels

KINDS = {
    "counted": lambda y: np.unique(y, return_inverse=True)[1].astype(np.uint8),
    "small": lambda y: 3 * y,
    "negative": lambda y: y - 20,
    "large": lambda y: y.astype(np.uint64) << 40,
    "floats": lambda y: y / 2,
    "booleans": lambda y: y == 1,
    "text": lambda y: y.astype(str),
    "objects": lambda y: y.astype(str).astype(object),
    "dates": lambda y: y.astype("M8[D]"),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [0, 1, 50, 9000])
def test_codes_are_those_of_sorting_however_rare_a_class(rng, kind, count):
    labels = KINDS[kind](rng.permutation(np.r_[1, 10 + rng.geometric(0.3, count)])[:count])
    classes, codes = encode_labels(labels)
    wanted = np.unique(labels, return_inverse=True)
    assert_array_equal(classes, wanted[0], strict=True)
    assert_array_equal(codes, wanted[1])
