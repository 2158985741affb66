from functools import reduce
from operator import add

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris

from fastcross.kernels.screening import row_hashes
from fastcross.linalg.subset import Subset
from tests.spoilt import balanced, generated, repeated


@pytest.mark.parametrize("levels", [2, 12, 10**6])
def test_order_batches_and_dask_do_not_change_the_subset(rng, levels):
    rows = rng.integers(levels, size=(9000, 3)).astype(float)
    labels = rng.choice(3, 9000, p=[0.7, 0.298, 0.002])
    whole = Subset.of([rows], labels)
    parts = np.split(rng.permutation(9000), [1, 50, 1500, 6000])
    batches = reduce(add, (Subset.of([rows[part]], labels[part]) for part in parts))
    for other in batches, Subset.of([da.from_array(rows, (700, 2))], labels):
        assert other.count == 9000
        assert_array_equal(other.views[0], whole.views[0])
        assert_array_equal(other.labels, whole.labels)
    assert_array_equal(rows[whole.indices], whole.views[0])
    assert whole.size <= 2048 + 3 * 8 and np.bincount(whole.labels).min() >= 8


def test_it_holds_the_lowest_hashes_with_their_copies(rng):
    rows = np.tile(rng.normal(size=(5000, 2)), (2, 1))
    assert_array_equal(Subset.of([rows]).hashes, np.sort(row_hashes([rows]))[:2048])


def found_groups(views, labels=None, groups=None):
    subset = Subset.of(views, labels, groups)
    return subset.judged.groups[np.argsort(subset.indices)]


@pytest.mark.parametrize(("width", "noise"), [(3, 0), (60, 0), (10, 0.05), (200, 0.3)])
@pytest.mark.parametrize("labelled", [False, True])
def test_copies_and_near_copies_share_a_group(width, noise, labelled):
    pairs = repeated(generated(80, width)[0], 4, noise)
    groups = found_groups(pairs[:2], pairs.labels if labelled else None).reshape(4, 80)
    assert (groups == groups[0]).all() and len(set(groups[0])) == 80


@pytest.mark.parametrize("width", [10, 100])
def test_interpolated_rows_are_not_judged(width):
    pairs = generated(200, width, shares=[0.7, 0.1, 0.1, 0.1])[0]
    more = balanced(pairs, interpolate=True)
    judged = Subset.of([more.measured.astype(np.float32)], more.labels).judged
    assert judged.interpolated and judged.count == len(more.labels)
    assert judged.size < 210
    assert np.isin(pairs.measured[:, 0].astype(np.float32), judged.views[0][:, 0]).all()


CLEAN = {
    "votes": lambda rng, y: rng.random((400, 16)) < np.where(y[:, None], 0.9, 0.1),
    "ratings": lambda rng, y: rng.integers(5, size=(400, 4)),
    "one column": lambda rng, y: rng.integers(50, size=(400, 1)),
    "one-hot": lambda rng, y: np.eye(6)[rng.integers(6, size=(400, 4))].reshape(400, -1),
    "sparse": lambda rng, y: rng.random((400, 100)) < 0.01,
    "indicators": lambda rng, y: np.c_[rng.normal(size=(400, 6)), rng.random((400, 30)) < 0.004],
    "line": lambda rng, y: rng.normal(size=(400, 1)) @ rng.normal(size=(1, 20)),
    "plane": lambda rng, y: rng.normal(size=(400, 2)) @ rng.normal(size=(2, 20)),
    "tight classes": lambda rng, y: rng.normal(size=(400, 30)) + 1e6 * y[:, None],
    "tails": lambda rng, y: rng.normal(size=(400, 50)) / np.sqrt(rng.chisquare(3, (400, 1))),
    "iris": lambda rng, y: load_iris().data,
}


@pytest.mark.parametrize("kind", CLEAN)
def test_what_chance_explains_stays_apart(rng, kind):
    labels = rng.integers(2, size=400)
    rows = CLEAN[kind](rng, labels)
    assert Subset.of([rows], labels[: len(rows)]).judged.independent


def test_copies_in_a_binary_table_are_found_where_chance_is_slight(rng):
    assert found_groups([np.tile(rng.integers(2, size=(200, 20)), (2, 1))]).max() == 199


def test_named_groups_join_the_copies_and_units_do_not_renumber_them(rng):
    rows, names = rng.normal(size=(60, 4)), np.repeat(list("abcdef"), 10)
    rows[10] = rows[0]
    groups = found_groups([rows], groups=names)
    assert len(set(groups[:20])) == 1 and len(set(groups)) == 5
    moved = found_groups([rows[::-1] * [1, 1e3, 1e-3, 7] + 5], groups=names[::-1])
    assert_array_equal(moved[::-1], groups)
