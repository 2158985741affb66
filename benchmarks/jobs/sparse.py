"""Sparse rows, of the size of a thousand short texts."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA

import fastcross as fc
from benchmarks.job import Contest, Job


def texts(count, width, words):
    """Two views of word counts, whose frequencies follow Zipf's law, and the topics."""
    rng, topics = np.random.default_rng(0), np.arange(count) % 7
    used = (width ** rng.random((count, words))).astype(int)
    used += topics[:, None] * (rng.random(used.shape) < 0.3)
    other = np.where(rng.random(used.shape) < 0.7, used, rng.permuted(used, axis=0))
    rows, ones = np.repeat(np.arange(count), words), np.ones(used.size)
    views = [
        (ones, (rows, view.ravel() % size)) for view, size in ((used, width), (other, width - 1))
    ]
    return (
        sparse.csr_array(views[0], (count, width)),
        topics,
        sparse.csr_array(views[1], (count, width - 1)),
    )


def against_dense(model, method):
    def call(measured, y, reference):
        fit = partial(
            clone(model).fit,
            measured[:300],
            reference=reference[:300],
            labelled=(reference[300:800], y[300:800]),
        )
        return fit if method == "fit" else partial(fit().predict_proba, measured[800:])

    measured, y, reference = texts(1_000, 7_000, 25)
    return Contest(call(measured, y, reference), call(measured.toarray(), y, reference.toarray()))


def components(count, width):
    rows = texts(count, width, width // 15)[0]
    return Contest(*(partial(model.fit, rows) for model in (fc.PrincipalComponents(50), PCA(50))))


def bridge(count, width):
    rows = texts(count, width, width // 15)[0]
    reference = rows[:, :60].toarray()
    return Contest(partial(fc.LMMSE(pca=50).fit, rows, reference), partial(PCA(50).fit, rows))


JOBS = [
    *(
        Job(f"CrossClassifier.{method}, sparse", "300 pairs and 500 rows of 7,000 words",
            "the same on the dense array", partial(against_dense, fc.CrossClassifier(), method), 3, False)
        for method in ("fit", "predict_proba")
    ),
    Job("PrincipalComponents.fit, sparse", "50 of 10,000 × 2,000", "scikit-learn's PCA",
        partial(components, 10_000, 2_000), 0.5, False),
    Job("LMMSE.fit, sparse", "pca=50 of 10,000 × 2,000", "scikit-learn's PCA alone",
        partial(bridge, 10_000, 2_000), 0.5, False),
]  # fmt: skip
