from functools import partial

import faiss
import numpy as np
from scipy.linalg import cholesky, solve_triangular
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin

import fastcross
from benchmarks.data import labelled, noise
from benchmarks.job import Contest, Job

SHAPES = [
    (200_000, 100, 16),
    (50_000, 1_000, 32),
    (20_000, 5_000, 64),
    (10_000, 10_000, 128),
    (10_000, 10_000, 256),
]
OTHER_SHAPES = [(30_011, 777, 23), (3_001, 20_011, 101), (1, 1_000_000, 64), (13, 300_007, 50)]


def against_faiss(n, m, width, k):
    queries, gallery = noise(n, width, "float32"), noise(m, width, "float32", seed=1)
    return Contest(
        partial(fastcross.nearest, queries, gallery, k), partial(faiss.knn, queries, gallery, k)
    )


def against_argmin(n, m, width, layout="float64"):
    queries, gallery = noise(n, width, layout), noise(m, width, layout, seed=1)
    return Contest(
        partial(fastcross.nearest, queries, gallery),
        partial(pairwise_distances_argmin, queries, gallery),
    )


def pairwise(n, m, width, layout="float64"):
    A, B = noise(n, width, layout), noise(m, width, layout, seed=1)
    covariance = np.cov(labelled(10 * width, width, 2)[0].T)

    def peer():
        factor = cholesky(covariance, lower=True).astype(np.asarray(A).dtype)
        return euclidean_distances(
            *(solve_triangular(factor, np.asarray(X).T, lower=True).T for X in (A, B))
        )

    return Contest(partial(fastcross.pairwise_mahalanobis, A, B, covariance=covariance), peer)


def shape(*sizes):
    return " × ".join(f"{size:,}" for size in sizes)


JOBS = [
    *(
        Job(call, f"{shape(*s)}, k={k}", "faiss.knn", partial(against_faiss, *s, k), 1.2,
            every_instruction_set=s == SHAPES[2])
        for call, shapes in [("nearest, float32", SHAPES), ("nearest, float32, odd shapes", OTHER_SHAPES)]
        for s in shapes
        for k in (1, 10)
    ),
    *(
        Job("nearest, float64", shape(*s), "pairwise_distances_argmin", partial(against_argmin, *s))
        for s in SHAPES
    ),
    *(
        Job("pairwise_mahalanobis", shape(4000, 4000, width), "Cholesky, euclidean_distances",
            partial(pairwise, 4000, 4000, width), 4, every_instruction_set=width == 32)
        for width in (16, 32, 64)
    ),
]  # fmt: skip
