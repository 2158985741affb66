"""Image to text on Wikipedia.

This is in neither source. It uses the standard split of the Wikipedia set. An entry is relevant if it
has the probe's category; categories are not used in training. cca-zoo's ridge CCA is given its best
setting on the test rows.
"""

from itertools import product

import numpy as np
from cca_zoo.linear import RidgeCCA
from scipy.spatial.distance import cdist

from examples.common import load, tables
from fastcross import CrossMatcher, evaluate_gallery


def mean_average_precision(distances, labels):
    relevant = labels[np.argsort(distances)] == labels[:, None]
    precisions = relevant.cumsum(axis=1) / np.arange(1, len(labels) + 1)
    return np.mean((precisions * relevant).sum(axis=1) / relevant.sum(axis=1))


def best_of_cca_zoo(training, test, labels):
    """The best mean average precision each way, searching by cosine."""
    found = []
    for components, shrinkage in product(range(2, 10), np.logspace(-6, -1, 6)):
        model = RidgeCCA(components, shrinkage=float(shrinkage)).fit(training)
        distances = cdist(*model.transform(test), "cosine")
        found.append([mean_average_precision(d, labels) for d in (distances, distances.T)])
    return np.max(found, axis=0)


def results():
    data = load("wikipedia_crossmodal")
    train, labels = data["is_train"], data["labels"][~data["is_train"]]
    training, test = ([data["image"][rows], data["text"][rows]] for rows in (train, ~train))
    theirs = best_of_cca_zoo(training, test, labels)
    for name, way, peer in zip(("image to text", "text to image"), (1, -1), theirs, strict=True):
        result = evaluate_gallery(CrossMatcher().fit(*training[::way]), *test[::way], labels=labels)
        yield {
            "Mean average precision": name,
            "Defaults": f"{result.mean_average_precision:.3f}",
            "cca-zoo": f"{peer:.3f}",
        }


if __name__ == "__main__":
    print(tables(results()))
