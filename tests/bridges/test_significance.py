import pytest

from fastcross import CCA


def test_a_level_in_per_cent_is_refused(rng):
    tests = CCA().fit(*rng.normal(size=(2, 40, 3))).significance()
    with pytest.raises(ValueError, match="level must be a probability"):
        tests.n_significant(5)
