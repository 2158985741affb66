import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, is_valid_linkage
from scipy.spatial.distance import cdist

from fastcross import ShapeSelector, options
from tests.naive import selection as naive

LINKAGES = ["single", "complete", "average", "ward"]


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize(
    ("shape", "window"), [((9, 2), None), ((40, 17), 1), ((300, 230), 7), ((30, 600), None)]
)
def test_tree_equals_scipy(every_kernel, rng, linkage, shape, window):
    X = rng.normal(size=shape)
    tree = ShapeSelector(2, window=window, linkage=linkage).fit(X).linkage_
    assert_allclose(tree, naive.shape_tree(X, linkage, window=window), 1e-9)


@pytest.mark.parametrize("labelled", [False, True])
def test_one_feature_of_each_cluster_is_kept(backend, rng, labelled):
    y = rng.permutation(np.arange(90) % 3)
    X = rng.normal(size=(90, 40)) + rng.normal(size=(3, 40))[y]
    ordered = X[naive.class_order(X, y)] if labelled else X
    clusters = fcluster(naive.shape_tree(ordered, shift="minimum"), 6, "maxclust")
    shapes, expected = naive.shapes(X, shift="minimum"), []
    for members in (np.flatnonzero(clusters == c) for c in range(1, 7)):
        central = -cdist(shapes[members], shapes[members]).sum(axis=1)
        expected.append(members[(naive.fisher(X, y)[members] if labelled else central).argmax()])
    selector = ShapeSelector(6, shift="minimum").fit(X, y if labelled else None)
    assert_array_equal(selector.get_support(indices=True), sorted(expected))
    assert_array_equal(
        selector.clusters_[:, None] == selector.clusters_, clusters[:, None] == clusters
    )


@pytest.mark.parametrize("levels", [2, 1000])
def test_row_order_and_class_names_do_not_matter(backend, rng, levels):
    X, y = rng.integers(0, levels, (120, 25)), np.arange(120) % 4
    expected, order = ShapeSelector(5).fit(X, y), rng.permutation(120)
    shuffled = ShapeSelector(5).fit(X[order], np.array(list("cadb"))[y[order]])
    assert_allclose(shuffled.linkage_, expected.linkage_)
    assert_array_equal(shuffled.support_, expected.support_)


def test_column_order_units_and_threads_do_not_matter(backend, rng):
    X, y, order = rng.normal(size=(400, 300)), np.arange(400) % 2, rng.permutation(300)
    with options(threads=1):
        expected = ShapeSelector(8).fit(X, y)
    with options(threads=3):
        assert_array_equal(ShapeSelector(8).fit(X, y).linkage_, expected.linkage_)
    moved = ShapeSelector(8).fit(X[:, order] * 10 ** rng.uniform(-6, 6, 300), y)
    assert_array_equal(moved.support_, expected.support_[order])


def test_copies_are_at_zero_and_near_copies_keep_their_digits(every_kernel, rng):
    X = rng.random((200, 20))
    X = np.column_stack([X, X[:, 3], X[:, 17] + 1e-7 * rng.random(200)])
    tree = ShapeSelector(20).fit(X).linkage_
    assert_array_equal(tree[0], [3, 20, 0, 2])
    assert_allclose(tree[1], naive.shape_tree(X)[1], 1e-5)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_equal_distances_still_give_the_clusters_wanted(backend, linkage):
    selector = ShapeSelector(7, window=1, linkage=linkage).fit(np.tile(np.eye(50), 3))
    assert is_valid_linkage(selector.linkage_)
    assert selector.support_.sum() == len(set(selector.clusters_)) == 7


def test_limits(rng):
    with pytest.raises(ValueError, match=r"at most 30,000.*HierarchicalSelector"):
        ShapeSelector(2).fit(np.broadcast_to(0.0, (10**6, 30_001)))
    with pytest.raises(ValueError, match="window is 10"):
        ShapeSelector(2, window=10).fit(rng.random((10, 3)))
    with pytest.raises(ValueError, match="linkage must be"):
        ShapeSelector(2, linkage="centroid").fit(rng.random((10, 3)))
