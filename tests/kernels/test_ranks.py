import numpy as np
import pytest
from scipy.spatial.distance import cdist

import fastcross
from fastcross.kernels.ranks import own_ranks
from tests.naive import identification as naive


def check(queries, gallery, groups, own):
    distances = cdist(queries, gallery, "sqeuclidean")
    ranks, radii = own_ranks(queries, gallery, groups, own)
    np.testing.assert_array_equal(ranks, naive.ranks(distances, own, groups))
    best = naive.by_identity(distances, groups)[1]
    np.testing.assert_allclose(radii, best[np.arange(len(own)), own], rtol=1e-12)


@pytest.mark.parametrize(
    ("n", "m", "width", "size"),
    [(1, 1, 1, 1), (3, 50, 7, 50), (33, 301, 17, 301), (70, 999, 3, 40), (9, 9000, 65, 700), (1100, 90, 8, 31)],
)  # fmt: skip
def test_ranks_are_those_of_the_full_matrix(every_kernel, rng, n, m, width, size):
    groups = np.sort(np.r_[np.arange(size), rng.integers(size, size=m - size)])
    queries, gallery = rng.standard_normal((n, width)), rng.standard_normal((m, width))
    check(queries, gallery, groups, rng.integers(size, size=n))


@pytest.mark.parametrize(
    "kind", ["ties", "near ties", "offset", "clusters", "huge", "tiny", "outlier", "far query"]
)
def test_hard_rows(every_kernel, rng, kind):
    rows = rng.integers(3, size=(560, 6)).astype(float)
    if kind != "ties":
        rows += rng.standard_normal(rows.shape) * (1e-8 if kind == "near ties" else 1)
    rows[::2] += {"clusters": 1e6}.get(kind, 0)
    rows = rows * {"huge": 1e140, "tiny": 1e-140}.get(kind, 1) + {"offset": 1e9}.get(kind, 0)
    rows[101] *= 1e30 if kind == "outlier" else 1
    rows[1] *= 1e5 if kind == "far query" else 1
    check(rows[:60], rows[60:], np.arange(500) // 2, rng.integers(250, size=60))


def test_equal_scores_give_the_worst_rank(every_kernel):
    ranks, _ = own_ranks(np.ones((40, 5)), np.ones((400, 5)), np.arange(400), np.arange(40))
    assert (ranks == 400).all()


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_shards_never_split_a_group(backend, rng, threads):
    queries, gallery = rng.standard_normal((40, 8)), rng.standard_normal((20_000, 8))
    with fastcross.options(threads=threads):
        check(queries, gallery, np.arange(20_000) // 3001, rng.integers(7, size=40))
