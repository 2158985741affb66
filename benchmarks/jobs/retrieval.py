"""Search over an old index, on synthetic embeddings of 384 features."""

from functools import cache, partial

import faiss
import numpy as np
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPRegressor

import fastcross
from benchmarks.job import Contest, Job

WIDTH = 384
RIDGE = RidgeCV(np.logspace(-4, 2, 13))


@cache
def embeddings(count):
    """Two views of unit length, in float32, each a slightly curved map of the same hidden rows."""
    rng = np.random.default_rng(0)
    hidden = rng.standard_normal((count, 200)) / np.sqrt(np.arange(1, 201))
    views = [np.tanh(hidden @ rng.standard_normal((200, WIDTH)) / 2) for _ in range(2)]
    views = [view + 0.1 * rng.standard_normal(view.shape) for view in views]
    return [np.float32(view / np.linalg.norm(view, axis=1, keepdims=True)) for view in views]


def bridge_fit(count):
    return Contest(*(partial(m.fit, *embeddings(count)) for m in (fastcross.LMMSE(), clone(RIDGE))))


def matcher_fit(count):
    """The peer is timed on 3 of its 60 epochs."""
    peer = MLPRegressor(hidden_layer_sizes=512, random_state=0)
    return Contest(
        partial(fastcross.CrossMatcher().fit, *embeddings(count)),
        lambda: [peer.partial_fit(*embeddings(count)) for _ in range(3)],
        20,
    )


def transform():
    y, x = embeddings(20_000)
    matcher = fastcross.CrossMatcher(metric="neighbors").fit(y[:1000], x[:1000])
    peer = clone(RIDGE).fit(np.float64(x[:1000]), y[:1000])
    return Contest(partial(matcher.transform_reference, x), partial(peer.predict, x))


def recall():
    y, x = embeddings(20_000)

    def peer():
        shares = []
        for train, test in KFold().split(range(1000)):
            queries = np.float32(clone(RIDGE).fit(y[train], x[train]).predict(y[test]))
            found, wanted = (faiss.knn(rows, x, 11)[1] for rows in (queries, x[test]))
            shares.append((found[:, :, None] == wanted[:, None]).any(axis=2).mean())
        return np.mean(shares)

    ours = partial(fastcross.evaluate_recall, fastcross.LMMSE(), y[:1000], x[:1000], x)
    return Contest(ours, peer)


JOBS = [
    *(
        Job("LMMSE.fit", f"{count:,} pairs of embeddings", "RidgeCV", partial(bridge_fit, count), 2)
        for count in (200, 1000, 5000)
    ),
    *(
        Job("CrossMatcher.fit", f"defaults, {count:,} pairs of embeddings", "scikit-learn's perceptron",
            partial(matcher_fit, count), in_mean=False)
        for count in (1000, 5000)
    ),
    Job("CrossMatcher.transform_reference", "20,000 × 384 float32", "RidgeCV's predict, in float64", transform),
    Job("evaluate_recall", "1,000 pairs, 20,000 × 384 entries", "RidgeCV and faiss in each fold", recall),
]  # fmt: skip
