"""Identification. The faces are synthetic, in the shape of the CUFS students: 188 × 250 × 200."""

from functools import cache, partial

import faiss
import numpy as np
from cca_zoo.linear import RidgeCCA
from skimage.transform import estimate_transform, resize_local_mean, warp
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_curve
from sklearn.metrics.pairwise import euclidean_distances

import fastcross
from benchmarks.data import LAYOUTS, labelled, pairs
from benchmarks.job import Contest, Job
from fastcross.identification.metrics import variate_weights
from fastcross.runtime.blas import serial_blas


@cache
def faces(count=188):
    """Sketches and photos, as uint8, that share a grid and a slowly falling spectrum."""
    rng = np.random.default_rng(0)
    patterns = (
        rng.standard_normal((250, 50_000), np.float32)
        * 12
        / np.arange(1, 251, dtype=np.float32)[:, None] ** 0.5
    )
    shared = rng.standard_normal((count, 250), np.float32)
    views = (shared + rng.standard_normal(shared.shape, np.float32) for _ in range(2))
    return [
        (view @ patterns + 128).clip(0, 255).astype(np.uint8).reshape(-1, 250, 200)
        for view in views
    ]


def flat(views):
    return [view.reshape(len(view), -1).astype(float) for view in views]


def thesis_matcher(size=50):
    return fastcross.CrossMatcher(fastcross.CCA(ridge=0, pca=size), "euclidean")


def gram_fold(grams, held, size=50):
    """The thesis's scores among held-out pairs, from Gram matrices."""
    train, bases, points = np.delete(np.arange(len(grams[0])), held), [], []
    for gram in grams:
        columns = gram[:, train] - gram[np.ix_(train, train)].mean(axis=0)
        columns -= columns.mean(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(columns[train])
        bases.append(vectors[:, -size:])
        points.append(columns[held] @ bases[-1] / values[-size:])
    left, _, right = np.linalg.svd(bases[0].T @ bases[1])
    v, u = points[0] @ left, points[1] @ right.T
    return (v * v).sum(axis=1)[:, None] + (u * u).sum(axis=1) - 2 * v @ u.T


def leave_pair_out(count, size=50, matcher=None):
    views, sample = [view[:count] for view in faces()], 15
    grams = [view @ view.T for view in flat(views)]

    def peer():
        with serial_blas():  # eigh is quicker so
            return [gram_fold(grams, [0, other], size) for other in range(1, sample + 1)]

    return Contest(
        partial(
            fastcross.evaluate_identification,
            matcher or thesis_matcher(size),
            *views,
            protocol="leave-pair-out",
        ),
        peer,
        count * (count - 1) / 2 / sample,
    )


def training_gallery():
    """The peer is timed on one of the two PCAs of one fold."""
    (rows,) = flat(faces()[:1])
    ours = partial(
        fastcross.evaluate_identification, thesis_matcher(), *faces(), protocol="training-gallery"
    )
    return Contest(ours, lambda: PCA(50, whiten=True).fit(rows[1:]).transform(rows), 2 * len(rows))


def wide_folds():
    def peer():
        grams = [view @ view.T for view in flat(faces())]
        with serial_blas():
            return [gram_fold(grams, np.arange(fold, 188, 5)) for fold in range(5)]

    return Contest(partial(fastcross.evaluate_identification, thesis_matcher(), *faces()), peer)


def tall_folds():
    y, _, x = pairs(5000, 50, 40)

    def peer():
        for fold in range(5):
            held = np.arange(len(y)) % 5 == fold
            model = RidgeCCA(40, shrinkage=0.01).fit([y[~held], x[~held]])
            full_ranks(*model.transform([y[held], x[held]]))

    matcher = fastcross.CrossMatcher(fastcross.CCA(ridge=100.0), "euclidean")
    return Contest(partial(fastcross.evaluate_identification, matcher, y, x), peer)


def full_ranks(v, u):
    distances = euclidean_distances(v, u, squared=True)
    return (distances <= distances.diagonal()[:, None]).sum(axis=1)


def fitted(entries, width, metric="euclidean", layout="float32"):
    """A matcher, probes, a gallery, and the same two maps for a peer."""
    y, _, x = pairs(max(min(entries, 10_000), 2000), width, width)
    matcher = fastcross.CrossMatcher(fastcross.CCA(ridge=0), metric).fit(y, x)
    gallery = np.random.default_rng(1).standard_normal((entries, width), np.float32)
    gallery[: len(x)] = x[:entries]
    maps = []
    transforms = matcher.bridge_.transform, matcher.bridge_.transform_reference
    for transform, weights in zip(
        transforms, variate_weights(matcher.bridge_.correlations_, metric), strict=True
    ):
        offset, images = (
            transform(rows) * weights for rows in (np.zeros((1, width)), np.eye(width))
        )
        maps.append(
            partial(project, (images - offset).astype(np.float32), offset.astype(np.float32))
        )
    gallery = gallery if layout == "float32" else LAYOUTS[layout](gallery)
    return matcher, LAYOUTS[layout](y), gallery, maps


def project(matrix, offset, rows):
    out = np.asarray(rows, np.float32) @ matrix
    out += offset
    return out


def search(entries, probes, width, score, layout, enrolling):
    matcher, y, gallery, (to_v, to_u) = fitted(entries, width, score, layout)
    if layout == "frame":
        y, gallery = (frame.set_axis(range(width), axis=1) for frame in (y, gallery))
    y, index = y[:probes], (faiss.IndexFlatIP if score == "cosine" else faiss.IndexFlatL2)(width)

    def add():
        index.reset()
        points = to_u(gallery)
        if score == "cosine":
            faiss.normalize_L2(points)
        index.add(points)

    def peer():
        if enrolling:
            add()
        return index.search(to_v(y), 10)

    if not enrolling:
        add()
        matcher.enroll(gallery)
    return Contest(
        lambda: (matcher.forget().enroll(gallery) if enrolling else matcher).search(y, 10), peer
    )


def one_probe(score):
    matcher, y, gallery, _ = fitted(100, 16, score, "float64")
    peer = QuadraticDiscriminantAnalysis().fit(*labelled(10_000, 16, 10))
    return Contest(partial(matcher.enroll(gallery).search, y[:1]), partial(peer.predict, y[:1]))


def gallery_scores(count, what):
    matcher, y, gallery, (to_v, to_u) = fitted(count, 32)
    y, labels = y[:count], np.arange(count) % 10

    def precision(v, u):
        relevant = labels[np.argsort(euclidean_distances(v, u, squared=True))] == labels[:, None]
        precisions = relevant.cumsum(axis=1) / np.arange(1, count + 1)
        return ((precisions * relevant).sum(axis=1) / relevant.sum(axis=1)).mean()

    def verification(v, u):
        return roc_curve(np.eye(count, dtype=bool).ravel(), -euclidean_distances(v, u).ravel())

    peers = {"ranks": full_ranks, "mean_average_precision": precision, "verification": verification}
    peer = peers[what]
    given = {"labels": labels} if peer is precision else {}
    return Contest(
        lambda: getattr(fastcross.evaluate_gallery(matcher, y, gallery, **given), what),
        lambda: peer(to_v(y), to_u(gallery)),
    )


def default_fit(wide):
    """The peer makes the same nine fits and a last one, but scores none.

    On tall pairs it also tries a kernel correction, as we do.
    """
    y, x = flat(view[:88] for view in faces()) if wide else pairs(2000, 128, 10)[::2]
    ours, part = partial(fastcross.CrossMatcher().fit, y, x), 2 * len(y) // 3
    one_fit = partial(RidgeCCA(10, shrinkage=0.1).fit, [y[:part], x[:part]])

    def every_fit():
        for _ in range(10):
            one_fit()
        KernelRidge(kernel="rbf").fit(y[:part], x[:part]).predict(y[part:])

    return Contest(ours, one_fit, 10) if wide else Contest(ours, every_fit)


def grid(wide, method):
    y, x = flat(view[:88] for view in faces()) if wide else pairs(20_000, 50, 50)[::2]
    if wide:  # the peer's coefficients are a square matrix of the pixels
        y, x = y[:, :4000].copy(), x[:, :4000].copy()
    models = fastcross.GridBridge().fit(y, x), Ridge().fit(y, x)
    return Contest(
        *(partial(getattr(m, method), *(y, x)[: 2 if method == "fit" else 1]) for m in models)
    )


def downsample():
    images = faces()[0]
    return Contest(
        partial(fastcross.downsample, images, (25, 20)),
        lambda: [resize_local_mean(image, (25, 20), preserve_range=True) for image in images],
    )


def align():
    images, to = faces()[0][:60], np.array([(75, 124), (125, 124)])
    eyes = to + np.random.default_rng(0).uniform(-2, 2, (60, 2, 2))
    return Contest(
        partial(fastcross.align_face, images, eyes, to=to),
        lambda: [
            warp(
                image,
                estimate_transform("similarity", to, points),
                mode="edge",
                preserve_range=True,
            )
            for image, points in zip(images, eyes, strict=True)
        ],
    )


EVALUATE, GRAM_LOOP = "evaluate_identification", "NumPy on one Gram matrix, eigh in each fold"
JOBS = [
    Job(EVALUATE, "leave-pair-out, 188 faces, 50 components", GRAM_LOOP,
        partial(leave_pair_out, 188), 15, in_mean=False),
    Job(EVALUATE, "leave-pair-out, 123 faces, 35 components", GRAM_LOOP,
        partial(leave_pair_out, 123, 35), 30, in_mean=False),
    Job(EVALUATE, "leave-pair-out, 60 faces, defaults", GRAM_LOOP,
        partial(leave_pair_out, 60, 50, fastcross.CrossMatcher()), in_mean=False),
    Job(EVALUATE, "training-gallery, 188 faces, 50 components", "scikit-learn's PCA in each fold",
        training_gallery, 300, in_mean=False),
    Job(EVALUATE, "5 folds, 188 faces, 50 components", GRAM_LOOP, wide_folds),
    Job(EVALUATE, "5 folds, 5,000 × (50 + 40)", "cca-zoo and a distance matrix", tall_folds),
    *(
        Job("CrossMatcher.enroll and search" if enrolling else "CrossMatcher.search",
            f"{probes:,} probes, {entries:,} × {width} {layout}, {score}, top 10",
            "NumPy and faiss's flat index", partial(search, entries, probes, width, score, layout, enrolling),
            2 if entries == 10**6 else 1)
        for entries, probes, width, score, layout, enrolling in [
            (10**6, 1000, 64, "cosine", "float32", True),
            (100_000, 1000, 64, "likelihood", "float32", False),
            (30_000, 500, 23, "cosine", "Fortran", True),
            (5000, 2000, 40, "euclidean", "frame", True),
        ]
    ),
    Job("CrossMatcher.search", "1 probe, 100 × 16, cosine", "scikit-learn's QDA on one row",
        partial(one_probe, "cosine"), 5, in_mean=False),
    *(
        Job("evaluate_gallery", f"{what.replace('_', ' ')}, {count:,} pairs × 32", "NumPy and scikit-learn",
            partial(gallery_scores, count, what))
        for count, what in [
            (100, "ranks"), (3000, "ranks"), (1500, "mean_average_precision"), (600, "verification")
        ]
    ),
    *(
        Job("CrossMatcher.fit", f"defaults, {case}", "cca-zoo, as many fits" + ", and KernelRidge" * (not wide),
            partial(default_fit, wide), in_mean=False)
        for wide, case in [(True, "88 faces"), (False, "2,000 × (128 + 10)")]
    ),
    *(
        Job(f"GridBridge.{method}", "88 × 4,000" if wide else "20,000 × 50", "scikit-learn's Ridge",
            partial(grid, wide, method))
        for method, wide in [("fit", True), ("fit", False), ("predict", False)]
    ),
    Job("downsample", "188 × 250 × 200 to 25 × 20", "scikit-image's resize_local_mean", downsample),
    Job("align_face", "60 × 250 × 200", "scikit-image's warp", align),
]  # fmt: skip
