"""Small tables of whole numbers, whose folds have repeated eigenvalues, against literal refits."""

import warnings

import numpy as np
import pytest
from scipy.linalg import hadamard
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit

import fastcross as fc

BRIDGES = [
    fc.LMMSE(0.5),
    fc.LMMSE(0.5, pca=(None, 3)),
    fc.LMMSE(0.0, pca=2),
    fc.LMMSE(0.5, pca=0.5),
    fc.CCA(ridge=0.5),
    fc.CCA(1, ridge=0.5),
    fc.CCA(2, ridge=0.5, pca=3),
    fc.CCA(ridge=0.5, pca=(2, 0.75)),
]
SEEDS = range(6)


def tables(seed):
    """Measured rows, labels and reference rows: random bits, counts, a design, or wide one-hot."""
    rng = np.random.default_rng(seed)
    design = hadamard(16)[:, rng.permutation(15) + 1]
    extra = rng.integers(2, size=(1, 7))  # without this row, the design's eigenvalues are all equal
    both = [
        rng.integers(2, size=(21, 7)),
        rng.integers(3, size=(12, 7)),
        np.r_[np.c_[design[:, :4] + design[:, 4:8], design[:, :3]], extra],
        np.c_[np.eye(14)[rng.integers(14, size=12)], np.eye(14)[rng.integers(14, size=12)]],
        np.r_[np.c_[design[:, :4], design[:, 2:5]], extra],
        rng.integers(2, size=(10, 7)),
    ][seed % 6].astype(float)
    measured, reference = np.array_split(both, 2, axis=1)
    return measured, np.arange(len(both)) % 2, reference


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("bridge", BRIDGES, ids=repr)
def test_a_fit_depends_on_neither_the_order_of_rows_nor_batches(rng, seed, bridge):
    measured, _, reference = (view[:-1] for view in tables(seed))
    expected, batched = clone(bridge).fit(measured, reference), clone(bridge)
    for batch in np.array_split(rng.permutation(len(measured)), 3):
        batched.partial_fit(measured[batch] + 0.1, reference[batch])
    np.testing.assert_allclose(
        batched.predict(measured + 0.1), expected.predict(measured), atol=1e-8
    )
    if isinstance(bridge, fc.CCA):
        for found, wanted in [
            (batched.transform(measured + 0.1), expected.transform(measured)),
            (batched.transform_reference(reference), expected.transform_reference(reference)),
        ]:
            np.testing.assert_allclose(found, wanted, atol=1e-8)


def test_of_equal_components_those_of_the_first_features_are_kept():
    rows = hadamard(8)[:, 1:5]
    kept = fc.LMMSE(0, pca=2).fit(rows, rows).predict(rows)
    np.testing.assert_allclose(kept, rows * [1, 1, 0, 0], atol=1e-12)


def literal_probabilities(model, measured, y, reference):
    rows = np.arange(len(y))
    fits = (
        clone(model).fit(measured[rows != i], y[rows != i], reference=reference[rows != i])
        for i in rows
    )
    return np.concatenate([fit.predict_proba(measured[[i]]) for i, fit in enumerate(fits)])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("place", range(len(BRIDGES)))
def test_leaving_one_out_equals_literal_refits(backend, seed, place):
    measured, y, reference = tables(seed)
    turn = seed // 6 + seed + place
    classifier = (fc.LinearClassifier, fc.QuadraticClassifier)[turn % 2](1.0)
    model = fc.CrossClassifier(
        BRIDGES[place], classifier, ("estimate", "channel", "refit")[turn % 3]
    )
    downdated = fc.leave_one_out(model, measured, y, reference=reference)
    each = list(PredefinedSplit(np.arange(len(y))).split())
    subtracted = fc.leave_out(model, measured, y, reference=reference, cv=each)
    expected = literal_probabilities(downdated.estimator, measured, y, reference)
    np.testing.assert_allclose(downdated.probabilities, expected, atol=1e-8)
    np.testing.assert_allclose(subtracted.probabilities, expected, atol=1e-8)


@pytest.mark.parametrize("seed", [108, 354, 492])  # tables with a tie in one fold
def test_all_components_of_a_binary_reference(backend, seed):
    measured, y, reference = tables(seed)
    model = fc.CrossClassifier(fc.LMMSE(pca=(None, 3)), fc.LinearClassifier(1.0), "estimate")
    result = fc.leave_one_out(model, measured, y, reference=reference)
    expected = literal_probabilities(result.estimator, measured, y, reference)
    np.testing.assert_allclose(result.probabilities, expected, atol=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("pca", [None, 3])
def test_error_curves_equal_those_of_refits(backend, seed, pca):
    measured, y, reference = tables(seed)
    y = np.r_[0, 0, y[2:]]  # unequal priors decide for a row that lies midway
    given = {
        "reference": reference,
        "bridge": fc.CCA(2, 0.5, pca),
        "classifier": fc.LinearClassifier(1.0),
    }
    each = list(PredefinedSplit(np.arange(len(y))).split())
    downdated, refitted = (fc.error_curves(measured, y, cv=cv, **given) for cv in ("loo", each))
    np.testing.assert_equal(downdated.errors, refitted.errors)


def rank_limits(matcher, measured, reference, protocol):
    """Ranks by literal refits, if scores that tie to rounding go for the probe, and against it."""
    n = len(measured)
    limits, rows = np.ones((2, n), int), np.arange(n)
    pairs = protocol == "leave-pair-out"
    for held in np.transpose(np.triu_indices(n, 1)) if pairs else rows[:, None]:
        shown, train = held if pairs else rows, np.delete(rows, held)
        fitted = clone(matcher).fit(measured[train], reference[train])
        scores, ids = fitted.enroll(reference[shown], shown).search(measured[held], len(shown))
        lead = np.where(
            ids == held[:, None], np.inf, scores - scores[ids == held[:, None]][:, None]
        )
        limits[:, held] += [(lead < -1e-7).sum(axis=1), (lead < 1e-7).sum(axis=1)]
    return limits


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("place", range(4))
def test_identification_equals_literal_refits(backend, seed, place):
    measured, _, reference = tables(seed)
    metric = ("estimate", "likelihood", "euclidean", "cosine")[(seed // 6 + seed + place) % 4]
    matcher = fc.CrossMatcher(BRIDGES[4 + place], metric)
    for protocol in ["training-gallery"] + ["leave-pair-out"] * (len(measured) <= 12):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "rows .* of reference are the same")
            ranks = fc.evaluate_identification(
                matcher, measured, reference, protocol=protocol
            ).ranks
        best, worst = rank_limits(matcher, measured, reference, protocol)
        assert ((best <= ranks) & (ranks <= worst)).all(), (protocol, best, ranks, worst)
