"""The naive twin of a resolved estimator, and the combinations that the tests go through."""

import itertools

import numpy as np
from sklearn.frozen import FrozenEstimator

import fastcross as fc
from tests.naive import models

CLASSIFIERS = {
    "quadratic": fc.QuadraticClassifier(),
    "linear": fc.LinearClassifier(),
    "mean": fc.NearestMeanClassifier(),
    "neighbours": fc.NeighborsClassifier(3),
}
SHAPED = [  # more parameters of the quadratic classifier
    {"pooling": 6, "scales": {0: 0.5, 1: 1, 2: 3}, "degrees_of_freedom": 5},
    {"pooling": np.inf},
    {"pooling": np.inf, "degrees_of_freedom": 3},
    {"scales": {0: 2, 1: 1, 2: 0.7}},
]
BRIDGES = {
    "LMMSE": fc.LMMSE(),
    "LMMSE, PCA": fc.LMMSE(0.5, pca=(3, 2)),
    "LMMSE, PCA of y": fc.LMMSE(pca=(0.8, None)),
    "CCA": fc.CCA(2),
    "CCA, PCA": fc.CCA(2, 0, pca=3),
    "CCA, PCA of x": fc.CCA(2, (0.7, 0.2), pca=(None, 3)),
}
COMBINATIONS = [
    (bridge, kind, rule, space)
    for bridge, kind, rule, space in itertools.product(
        BRIDGES, CLASSIFIERS, ["estimate", "refit", "channel"], ["reference", "canonical"]
    )
    if (space == "reference" or "CCA" in bridge) and (kind, rule) != ("neighbours", "channel")
]
SHAPES = {"p > q": (32, 4, 6), "q > p": (32, 6, 3), "wide": (17, 22, 25)}


def cross(bridge, kind, rule, space):
    return fc.CrossClassifier(BRIDGES[bridge], CLASSIFIERS[kind], rule, space)


def settings(classifier):
    kind = next(name for name, example in CLASSIFIERS.items() if type(example) is type(classifier))
    parameters = {k: v for k, v in classifier.get_params().items() if k not in ("outliers", "gaps")}
    return {"kind": kind, **parameters}


def naive_probabilities(estimator, *data, **more):
    shares, temperature = (
        _untempered(estimator, *data, **more),
        getattr(estimator, "temperature", "auto"),
    )
    if temperature == "auto":
        return shares
    return shares ** (1 / temperature) / (shares ** (1 / temperature)).sum(axis=1, keepdims=True)


def _untempered(estimator, tests, measured, labels, reference=None, bridge_pairs=None):
    """``bridge_pairs`` are what a frozen bridge was fitted on."""
    if reference is None:
        return models.classify(tests, measured, labels, **settings(estimator))
    given = estimator.bridge
    given = given.estimator.resolved() if isinstance(given, FrozenEstimator) else given
    ridge = given.ridge if isinstance(given, fc.CCA) else (given.ridge, 0)
    if estimator.rule == "channel" and isinstance(given, fc.LMMSE):
        ridge = estimator.channel_ridge
    pca = given.pca if isinstance(given.pca, tuple) else (given.pca,) * 2
    pairs = bridge_pairs or (measured, reference)
    bridge = models.Bridge(*pairs, ridge, pca, getattr(given, "n_components", None))
    canonical = estimator.space == "canonical"
    return models.cross_classify(
        tests,
        measured,
        labels,
        reference,
        bridge,
        estimator.rule,
        canonical,
        **settings(estimator.classifier),
    )


def assert_close(found, expected, tolerance=1e-8):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
