import os
from functools import partial
from itertools import combinations, islice
from math import comb

import numpy as np
from mlxtend.feature_selection import SequentialFeatureSelector
from sklearn.datasets import load_breast_cancer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import cross_val_score

import fastcross
from benchmarks.data import labelled, noise, pairs
from benchmarks.job import Contest, Job
from examples.common import load
from tests.naive.subset_search import gaussians, separation

HAS_DATA = bool(os.environ.get("FASTCROSS_DATA"))
SONAR = "sonar" if HAS_DATA else "a seeded stand-in for sonar"
MLXTEND = "mlxtend with QDA at five folds"
EXHAUSTIVE = "exhaustive search in batched NumPy, timed on a sample"
SAMPLED_SUBSETS = 20_000


def sonar(width=60):
    X, y = map(load("sonar").get, ("X", "labels")) if HAS_DATA else labelled(208, 60, 2)
    return X[:, :width], y


def quadratic():
    return QuadraticDiscriminantAnalysis(tol=1e-12)  # its default refuses sonar's small variances


def floating(data, size):
    X, y = data()
    peer = SequentialFeatureSelector(quadratic(), size, floating=True, cv=5)
    return Contest(partial(fastcross.SequentialSelector(size).fit, X, y), partial(peer.fit, X, y))


def plain(data, size, direction="forward"):
    """The peer scores one subset of the mean size, and that is scaled to all that it must score."""
    X, y, *reference = data()
    width, forward = X.shape[1], direction == "forward"
    tried = range(width - size + 1, width + 1) if forward else range(size + 1, width + 1)
    columns = np.asarray(X)[:, : (size + 1) // 2 if forward else (width + size) // 2]
    criterion, other = ("cross", {"reference": reference[0]}) if reference else ("loo", {})
    classifier = fastcross.CrossClassifier(rule="channel") if reference else quadratic()
    return Contest(
        partial(
            fastcross.SequentialSelector(size, criterion, direction, False).fit,
            X,
            y,
            **other,
        ),
        partial(cross_val_score, classifier, columns, y, cv=5, params=other),
        peer_scale=sum(tried),
    )


def by_distance(data, size, criterion, ridge="auto"):
    """The peer chooses no ridge and looks for no outliers or copies, so only 0 is like for like."""
    X, y = data()

    def batched():
        models, subset = gaussians(np.asarray(X), y), []
        for _ in range(size):
            tried = [[*subset, j] for j in range(X.shape[1]) if j not in subset]
            subset = tried[separation(models, tried, criterion).argmax()]

    ours = fastcross.SequentialSelector(size, criterion, floating=False, ridge=ridge)
    return Contest(partial(ours.fit, X, y), batched)


def best_subset(data, size, criterion="bhattacharyya"):
    X, y = data()
    models, width = gaussians(np.asarray(X, float), y), X.shape[1]
    sample = np.array(list(islice(combinations(range(width), size), SAMPLED_SUBSETS)))
    selector = fastcross.BranchAndBoundSelector(size, criterion, ridge=0)  # the peer's criterion

    def prove():
        assert selector.fit(X, y).optimal_

    peer = partial(separation, models, sample, criterion)
    return Contest(prove, peer, peer_scale=comb(width, size) / len(sample))


def sequential(case, peer, *setup, target=4):
    return Job("SequentialSelector.fit", case, peer, partial(*setup), target, in_mean=False)


def bound(case, *setup, target=4):
    return Job(
        "BranchAndBoundSelector.fit", case, EXHAUSTIVE, partial(best_subset, *setup), target, False
    )


SAMPLED = "scikit-learn's QDA at five folds, timed on a sample"
JOBS = [
    sequential(f"floating, 10 of 60, {SONAR}", MLXTEND, floating, sonar, 10, target=200),
    sequential("floating, 2 of 4, 150 rows, frame", MLXTEND,
               floating, partial(labelled, 150, 4, 3, "frame"), 2),
    sequential("10 of 6,000, 102 rows", SAMPLED, plain, partial(labelled, 102, 6000, 2), 10),
    sequential("10 of 100, 20,000 rows, 5 classes, float32", SAMPLED,
               plain, partial(labelled, 20_000, 100, 5, "float32"), 10),
    sequential("backward, 10 of 60, 1,000 rows, Fortran", SAMPLED,
               plain, partial(labelled, 1000, 60, 3, "Fortran"), 10, "backward"),
    sequential("cross, 10 of 64, 2,000 pairs, 10 classes", "CrossClassifier at five folds, timed on a sample",
               plain, partial(pairs, 2000, 64, 47, 10), 10),
    sequential("Bhattacharyya, 10 of 2,000", "batched NumPy",
               by_distance, partial(labelled, 200, 2000, 2), 10, "bhattacharyya"),
    sequential("Jeffries–Matusita, 10 of 100, 8 classes, frame", "batched NumPy",
               by_distance, partial(labelled, 5000, 100, 8, "frame"), 10, "jeffries-matusita"),
    sequential("Jeffries–Matusita, 10 of 100, 8 classes, frame, ridge=0", "batched NumPy",
               by_distance, partial(labelled, 5000, 100, 8, "frame"), 10, "jeffries-matusita", 0),
    sequential("Jeffries–Matusita, 6 of 30, 25 classes", "batched NumPy",
               by_distance, partial(labelled, 2000, 30, 25), 6, "jeffries-matusita"),
    bound(f"10 of 30, the first columns of {SONAR}", partial(sonar, 30), 10, target=100),
    bound("10 of 30, breast cancer", partial(load_breast_cancer, return_X_y=True), 10, target=100),
    bound("10 of 30, correlated Gaussians", partial(labelled, 500, 30, 2), 10, target=100),
    bound("10 of 30, pure noise", lambda: (noise(500, 30), np.arange(500) % 2), 10, target=100),
    bound("Jeffries–Matusita, 8 of 24, 4 classes, float32",
          partial(labelled, 1000, 24, 4, "float32"), 8, "jeffries-matusita"),
    bound("3 of 150, Fortran", partial(labelled, 1000, 150, 2, "Fortran"), 3),
    bound("5 of 15, frame", partial(labelled, 200, 15, 2, "frame"), 5),
    bound("9 of 12, 5 classes, float32", partial(labelled, 500, 12, 5, "float32"), 9),
]  # fmt: skip
