from functools import partial
from timeit import repeat

import faiss
import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin
from sklearn.svm import SVC

import fastcross
from benchmarks.data import labelled, noise
from benchmarks.job import Contest, Job
from fastcross.kernels.projection import Projection
from fastcross.kernels.quadratic import QuadraticForms
from fastcross.kernels.radial import RadialMap

SHAPES = [
    (200_000, 100, 16),
    (50_000, 1_000, 32),
    (20_000, 5_000, 64),
    (10_000, 10_000, 128),
    (10_000, 10_000, 256),
]
ODD_SHAPES = [
    (30_011, 777, 23, 1),
    (3_001, 20_011, 101, 10),
    (1, 500_000, 64, 1),
    (13, 300_007, 50, 1),
    (500, 200_003, 65, 10),
]
EXTREMES = [
    (2, 300_007, 50, 1),
    (20_000, 2_000, 3, 10),
    (2_000, 20_000, 32, 100),
    (200, 20_000, 32, 1000),
    (200, 1_000, 10_000, 1),
    (50, 200, 50_000, 1),
    (10, 10_000, 64, 1),
]
LONG_ROWS = [(700, 3_100, 768, 10), (60, 9_000, 1_536, 5), (330, 2_100, 384, 1)]
SMALL = [(1, 2_500, 128, 1), (6, 900, 40, 5), (120, 25, 50, 1)]


def against_faiss(n, m, width, k, layout="float32"):
    return searches(noise(n, width, layout), noise(m, width, layout, seed=1), k)


def searches(queries, gallery, k):
    """On few queries faiss leaves BLAS aside, sometimes to its cost. The quicker way is the peer."""
    ways = [partial(knn, queries, gallery, k) for knn in (faiss.knn, knn_through_blas)]
    if queries.size < faiss.cvar.distance_compute_blas_threshold:
        tries = 20 if queries.size * len(gallery) < 1e7 else 2
        ways.sort(key=lambda way: min(repeat(way, number=1, repeat=tries)))
    return Contest(partial(fastcross.nearest, queries, gallery, k), ways[0])


def knn_through_blas(queries, gallery, k):
    default = faiss.cvar.distance_compute_blas_threshold
    faiss.cvar.distance_compute_blas_threshold = 0
    faiss.knn(queries, gallery, k)
    faiss.cvar.distance_compute_blas_threshold = default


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


def against_cdist(n, m, width):
    A, B = noise(n, width), noise(m, width, seed=1)
    return Contest(partial(fastcross.pairwise_mahalanobis, A, B), partial(cdist, A, B))


def with_ties(n, m, width, k):
    return searches(*(np.digitize(noise(r, width, seed=r), [0, 1]).astype("u1") for r in (n, m)), k)


def in_clusters(n, m, width, clusters, apart):
    rows = noise(n + m, width, "float32")
    rows = rows + apart * noise(clusters, width, "float32", seed=1)[np.arange(n + m) % clusters]
    return searches(rows[:n], rows[n:], 1)


def moments(n, width, classes, layout="float64"):
    X, y = labelled(n, width, classes, layout)

    def peer():
        rows = np.asarray(X)
        for group in (rows[y == label] for label in range(classes)) if classes > 1 else [rows]:
            centred = group - group.mean(axis=0, dtype=np.float64)
            centred.T @ centred

    return Contest(partial(fastcross.Moments.of, X, y if classes > 1 else None), peer)


def weighted_moments(n, width, classes):
    X, y = labelled(n, width, classes)
    plain = partial(fastcross.Moments.of, X, y if classes > 1 else None)
    return Contest(partial(plain, weights=abs(noise(n, 1)[:, 0])), plain)


def radial_sums(n, m, width, classes):
    """The landmarks are the peer's support vectors."""
    peer, rows = SVC().fit(noise(m, width), np.arange(m) % classes), noise(n, width, seed=1)
    scales, landmarks = np.full(width, width**-0.5), peer.support_vectors_
    ours = RadialMap(np.zeros(width), scales, landmarks * scales, noise(len(landmarks), classes))
    return Contest(partial(ours, rows), partial(peer.predict, rows))


def quadratic_scores(n, width, classes):
    factors = np.tril(noise(classes * width, width).reshape(classes, width, width))
    forms = QuadraticForms(noise(classes, width), factors, np.zeros(classes))
    return partial(forms.best, noise(n, width))


def gemm(n, m, depth, layout):
    """The product goes to memory that is already there, so that BLAS is timed alone."""
    left, right = noise(n, depth, layout), noise(depth, m, layout)
    return partial(np.matmul, left, right, out=np.zeros((n, m), left.dtype))


def search_against_gemm(n, m, width):
    return Contest(against_faiss(n, m, width, 1).ours, gemm(n, m, width, "float32"))


def quadratic_against_gemm(n, width, classes):
    products = classes * (width + 1) // 2  # per feature; the factors are triangular
    return Contest(quadratic_scores(n, width, classes), gemm(n, products, width, "float64"))


HEAVY = {
    "search, 5,000 × 5,000 × 64": lambda: against_faiss(5000, 5000, 64, 1).ours,
    "distances, 3,000 × 3,000 × 64": lambda: pairwise(3000, 3000, 64).ours,
    "moments, 100,000 × 128": lambda: moments(100_000, 128, 1).ours,
    "projection, 20,000 × 256 × 256": lambda: partial(
        Projection(np.zeros(256), noise(256, 256)), noise(20_000, 256)
    ),
    "quadratic scores, 50,000 × 64 × 10": lambda: quadratic_scores(50_000, 64, 10),
}


def against_one_thread(make):
    """A peer is timed once for both backends, so it is whichever is faster on one thread."""
    call = make()

    def on(backend, threads):
        with fastcross.options(backend, threads):
            call()

    backend = min(
        ("numba", "c"), key=lambda name: min(repeat(partial(on, name, 1), number=1, repeat=3))
    )
    return Contest(partial(on, None, 2), partial(on, backend, 1))


def shape(*sizes):
    return " × ".join(f"{size:,}" for size in sizes)


WHITENED = "Cholesky, euclidean_distances"
JOBS = [
    *(
        Job("nearest, float32", f"{shape(*s)}, k={k}", "faiss.knn", partial(against_faiss, *s, k), 1.2,
            every_instruction_set=(s, k) == (SHAPES[2], 1))
        for s in SHAPES
        for k in (1, 10)
    ),
    *(
        Job(f"nearest, float32, {kind}", f"{shape(*s)}, k={k}", "faiss.knn",
            partial(against_faiss, *s, k), target)
        for kind, shapes, target in [
            ("odd shapes", ODD_SHAPES, 1.2), ("long rows", LONG_ROWS, 1.2), ("extremes", EXTREMES, 1),
            ("small", SMALL, 1),
        ]
        for *s, k in shapes
    ),
    *(
        Job("nearest, converted input", f"{shape(*s)}, {layout}", "faiss.knn",
            partial(against_faiss, *s, 1, layout))
        for *s, layout in [(50_000, 1000, 32, "Fortran"), (13, 100_000, 50, "frame")]
    ),
    Job("nearest, converted input", "5,000 × 10,000 × 16, k=10, uint8 with ties", "faiss.knn",
        partial(with_ties, 5000, 10_000, 16, 10)),
    *(
        Job("nearest, float32, clusters", f"1,000 × 20,000 × 64, {clusters} clusters {apart:,} widths apart",
            "faiss.knn", partial(in_clusters, 1000, 20_000, 64, clusters, apart))
        for clusters, apart in [(20, 30), (10, 10_000)]
    ),
    *(
        Job("nearest, float64", shape(*s), "pairwise_distances_argmin", partial(against_argmin, *s))
        for s in SHAPES
    ),
    *(
        Job("pairwise_mahalanobis", shape(4000, 4000, width), WHITENED,
            partial(pairwise, 4000, 4000, width), 4, every_instruction_set=width == 32)
        for width in (16, 32, 64)
    ),
    *(
        Job("pairwise_mahalanobis, other inputs", f"{shape(*s)}, {layout}", WHITENED,
            partial(pairwise, *s, layout))
        for *s, layout in [(20, 20, 4, "float64"), (2000, 2000, 32, "float32"), (10, 100_000, 64, "frame")]
    ),
    *(
        Job("pairwise_mahalanobis, Euclidean", shape(*s), "SciPy's cdist", partial(against_cdist, *s))
        for s in [(1, 6000, 90), (170, 230, 14)]
    ),
    *(
        Job("Moments.of", f"{shape(n, width)}, {classes} class(es), {layout}", "NumPy, centred X.T @ X",
            partial(moments, n, width, classes, layout))
        for n, width, classes, layout in [
            (500_000, 4, 3, "float64"), (100_000, 32, 1, "float32"), (100_000, 32, 10, "frame"),
            (20_000, 256, 1, "Fortran"), (300, 2000, 1, "float64"), (1000, 8, 3, "float64"),
            (120, 4, 3, "float64"),
        ]
    ),
    *(
        Job("Moments.of with weights", f"{shape(n, width)}, {classes} class(es)", "the same without",
            partial(weighted_moments, n, width, classes), 1 / 1.3, in_mean=False)
        for n, width, classes in [(500_000, 4, 3), (100_000, 32, 1)]
    ),
    *(
        Job("radial basis functions", f"{shape(*s)}, {classes} classes", "SVC.predict",
            partial(radial_sums, *s, classes), 5)
        for *s, classes in [(2000, 1000, 16, 10), (500, 600, 1536, 3)]
    ),
    *(
        Job("kernels against gemm", f"{name}, {shape(*s)}", "BLAS gemm of equal FLOPs", partial(make, *s),
            0.8, in_mean=False)
        for name, make, shapes in [
            ("search", search_against_gemm, [(4000, 4000, 64), (4000, 4000, 256)]),
            ("quadratic scores", quadratic_against_gemm, [(30_000, 64, 10), (4000, 256, 10)]),
        ]
        for s in shapes
    ),
    *(
        Job("two threads", case, "fastcross on one thread", partial(against_one_thread, make), 1.7,
            in_mean=False)
        for case, make in HEAVY.items()
    ),
]  # fmt: skip
