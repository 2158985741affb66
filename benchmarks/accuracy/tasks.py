"""Real tasks of cross classification, and their seeded splits."""

from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from examples.common import load

TESTS = 1000


class Task(NamedTuple):
    data: str
    views: tuple[str, ...]
    labelled: int  # reference rows
    pairs: int

    def __str__(self):
        return f"{self.data}, {self.pairs:,} pairs"


TASKS = [
    Task(data, tuple(views.split()), labelled, pairs)
    for data, views, labelled, sizes in [
        ("mfeat", "kar zer mor fou", 600, [80, 400]),
        ("landuse21", "view20 view59 view40", 600, [100, 500]),
        ("wikipedia_crossmodal", "image text", 800, [100, 800]),
        ("pbmc_citeseq", "rna protein", 600, [60, 600]),
        ("tablets", "instrument1 instrument2", 300, [30, 100]),
        ("sib200", "english german", 400, [300]),
        ("banking77", "minilm e5", 2000, [200, 1000]),
    ]
    for pairs in sizes
]


class Split(NamedTuple):
    labelled: tuple[np.ndarray, np.ndarray]
    measured: np.ndarray
    reference: np.ndarray
    pair_labels: np.ndarray
    tests: np.ndarray
    test_labels: np.ndarray


@cache
def labels_of(data):
    return load(data)["labels"]


@cache
def view_of(data, name):
    """Word counts become TF-IDF, and the counts of molecules their log1p."""
    arrays = load(data)
    if name in arrays:
        return (
            np.log1p(arrays[name], dtype=float)
            if data == "pbmc_citeseq"
            else arrays[name].astype(float)
        )
    counts = sparse.csr_array(
        (arrays[f"{name}_data"], arrays[f"{name}_indices"], arrays[f"{name}_indptr"]),
        arrays[f"{name}_shape"],
    )
    return TfidfTransformer().fit_transform(counts).toarray()


def directions(task):
    """Each (reference, measured) choice of two views."""
    return list(permutations(task.views, 2))


def split(task, direction, seed):
    labels, (x, y) = labels_of(task.data), (view_of(task.data, name) for name in direction)
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    known, paired, tested, _ = np.split(shuffled, np.cumsum([task.labelled, task.pairs, TESTS]))
    return Split(
        (x[known], labels[known]), y[paired], x[paired], labels[paired], y[tested], labels[tested]
    )
