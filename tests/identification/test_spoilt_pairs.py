import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastcross import CCA, CrossMatcher, evaluate_identification


def people(count, widths, noise, seed=0):
    """Training pairs, and 200 more."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(count + 200, 30))
    views = [latent @ rng.normal(size=(30, width)) / np.sqrt(30) for width in widths]
    views = [view + noise * rng.normal(size=view.shape) for view in views]
    return [view[:count] for view in views], [view[count:] for view in views]


@pytest.mark.parametrize(("named", "jitter"), [(True, 0), (False, 0), (False, 0.05)])
def test_each_pair_twice_matches_as_once(rng, named, jitter):
    pairs, tests = people(150, (256, 384), noise=1.5)
    twice = [
        np.tile(view, (2, 1)) + jitter * rng.normal(size=(300, view.shape[1])) for view in pairs
    ]
    matcher = CrossMatcher().fit(*twice, ids=np.arange(300) % 150 if named else None)
    assert matcher.score(*tests) >= CrossMatcher().fit(*pairs).score(*tests) - 0.02


@pytest.mark.parametrize(
    ("count", "width"), [(100, 100), (101, 100), (125, 100), (150, 100), (60, 400)]
)
def test_mixed_units_match_as_one_unit(rng, count, width):
    pairs, tests = people(count, (width, width), noise=0.8)
    units = 10 ** rng.uniform(-2, 2, (2, 1, width))
    mixed = CrossMatcher().fit(*pairs * units).score(*tests * units)
    assert mixed >= CrossMatcher().fit(*pairs).score(*tests) - 0.03


def test_a_gross_pair_changes_nothing_and_is_named():
    pairs, tests = people(40, (20, 25), noise=0.3)
    spoilt = [np.insert(view, 7, -999, axis=0) for view in pairs]
    matcher = CrossMatcher().fit(*spoilt)
    for same in matcher, matcher.resolved().fit(*spoilt):
        assert same.outliers_.tolist() == [7]
        assert same.score(*tests) == CrossMatcher().fit(*pairs).score(*tests)
    assert len(CrossMatcher(CCA(ridge=1.0)).fit(*spoilt).outliers_) == 0
    clean, found = (
        evaluate_identification(CrossMatcher(), *views, protocol="leave-pair-out", cv=3)
        for views in (pairs, spoilt)
    )
    assert_array_equal(found.ranks, clean.ranks)
    assert_array_equal(found.rows, np.delete(np.arange(41), 7))
    folds = [evaluate_identification(CrossMatcher(), *views).rank(1) for views in (pairs, spoilt)]
    assert folds[1] > folds[0] - 0.1
