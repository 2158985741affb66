"""Search over an old index.

The index holds the old view of a data set's training rows, and the pairs are drawn from those. The queries
are the new view of the other rows, 3,080 in banking77 and 600 elsewhere. Recall is the share of the old
view's own ten nearest entries that a query finds. Rank-1 is how often a query finds its own old row among
those of all queries. Label is how often the first entry has the query's class. The rivals map a query into
the old view: `RidgeCV`, centred and scaled Procrustes, and a perceptron with 512 hidden units. Each rival's
figure is the best of the three, searched by Euclidean distance or by cosine, whichever is better on the
queries. `LMMSE` stands beside the better of the first two, under each distance.
"""

import warnings

import faiss
import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import normalize

import fastcross
from benchmarks.accuracy.recipes import cached
from benchmarks.accuracy.tasks import labels_of, view_of
from examples.common import load

TASKS = [  # data, new view, old view, pairs
    *(
        ("banking77", *views, pairs)
        for views in (("e5", "minilm"), ("minilm", "e5"))
        for pairs in (200, 1000, 5000)
    ),
    ("mfeat", "kar", "fac", 200),
    ("mfeat", "fac", "pix", 1000),
    ("mfeat", "zer", "fou", 1000),
    ("pbmc_citeseq", "rna", "protein", 1000),
    ("wikipedia_crossmodal", "image", "text", 1000),
]
QUERIES = 600


class Search:
    def __init__(self, data, new, old, pairs):
        labels, y, x = labels_of(data), view_of(data, new), view_of(data, old)
        rng = np.random.default_rng(0)
        is_train = (
            load(data)["is_train"] if data == "banking77" else rng.permutation(len(x)) >= QUERIES
        )
        indexed, asked = rng.permutation(np.flatnonzero(is_train)), np.flatnonzero(~is_train)
        self.pairs = y[indexed[:pairs]], x[indexed[:pairs]]
        self.index, self.queries, self.answers = x[indexed], y[asked], x[asked]
        self.labels = labels[indexed], labels[asked]
        self.neighbors = {}

    def figures(self, queries, embed=np.asarray, cosine=False):
        """Recall, rank-1 and label accuracy of mapped queries, among old rows mapped by ``embed``."""
        scale = normalize if cosine else np.asarray
        if cosine not in self.neighbors:
            self.neighbors[cosine] = nearest(scale(self.answers), scale(self.index), 10)
        found = nearest(scale(queries), scale(embed(self.index)), 10)
        own = nearest(scale(queries), scale(embed(self.answers)), 1)[:, 0]
        return np.array([
            (found[:, :, None] == self.neighbors[cosine][:, None]).any(axis=2).mean(),
            np.mean(own == np.arange(len(own))),
            np.mean(self.labels[0][found[:, 0]] == self.labels[1]),
        ])  # fmt: skip

    def both_ways(self, queries):
        return [self.figures(queries, cosine=cosine) for cosine in (False, True)]


def nearest(queries, index, k):
    return faiss.knn(queries.astype(np.float32), index.astype(np.float32), k)[1]


def ridge(y, x, queries):
    return RidgeCV(np.logspace(-4, 2, 13) * y.var(axis=0).sum()).fit(y, x).predict(queries)


def procrustes(y, x, queries):
    """The scale is that which gives both views the same spread."""
    y_mean, x_mean = y.mean(axis=0), x.mean(axis=0)
    left, values, right = np.linalg.svd((y - y_mean).T @ (x - x_mean), full_matrices=False)
    kept, scale = values > 1e-9 * values[0], np.sqrt(x.var(axis=0).sum() / y.var(axis=0).sum())
    return scale * (queries - y_mean) @ left[:, kept] @ right[kept] + x_mean


def perceptron(y, x, queries):
    mean, spread = x.mean(axis=0), np.sqrt(x.var(axis=0).mean())
    y, queries = ((rows - y.mean(axis=0)) / np.sqrt(y.var(axis=0).mean()) for rows in (y, queries))
    model = MLPRegressor(hidden_layer_sizes=512, alpha=3, max_iter=60, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(y.astype(np.float32), ((x - mean) / spread).astype(np.float32))
    return model.predict(queries.astype(np.float32)) * spread + mean


@cached
def rival_figures(task):
    """(rivals, distances, figures)"""
    search = Search(*task)
    rivals = ridge, procrustes, perceptron
    return np.array([search.both_ways(rival(*search.pairs, search.queries)) for rival in rivals])


def results():
    for task in TASKS:
        search, theirs = Search(*task), rival_figures(task)
        matcher = fastcross.CrossMatcher().fit(*search.pairs)
        ours = search.figures(matcher.transform(search.queries), matcher.transform_reference)
        linear = search.both_ways(fastcross.LMMSE().fit(*search.pairs).predict(search.queries))
        best = np.maximum(theirs[:, 0], theirs[:, 1] * [0, 1, 1]).max(axis=0)
        yield {
            "Task": "{}, {} to {}, {:,} pairs".format(*task),
            "Matcher's metric": matcher.metric_,
            "Recall: ours, rival's": beside(ours[0], best[0]),
            "Rank-1": beside(ours[1], best[1]),
            "Label": beside(ours[2], best[2]),
            "`LMMSE`'s recall, Euclidean": beside(linear[0][0], theirs[:2, 0, 0].max()),
            "Cosine": beside(linear[1][0], theirs[:2, 1, 0].max()),
        }


def beside(ours, theirs):
    return f"{ours:.3f}, {theirs:.3f}"
