import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import hadamard
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import fastcross as fc
from tests.naive.models import two_views
from tests.twins import (
    BRIDGES,
    CLASSIFIERS,
    COMBINATIONS,
    SHAPED,
    SHAPES,
    assert_close,
    cross,
    naive_probabilities,
)


def models(ridge):
    """One model for each rank-one route."""
    quadratic, linear, mean = (
        fc.QuadraticClassifier(ridge),
        fc.LinearClassifier(ridge),
        fc.NearestMeanClassifier(),
    )
    lmmse, cca = fc.LMMSE(ridge), fc.CCA(2, ridge)
    return [
        quadratic,
        linear,
        mean,
        fc.NeighborsClassifier(3),
        *(
            fc.CrossClassifier(lmmse, c, r)
            for c in (quadratic, linear)
            for r in ("estimate", "refit", "channel")
        ),
        *(fc.CrossClassifier(b, mean, r) for b in (lmmse, cca) for r in ("estimate", "refit")),
        fc.CrossClassifier(cca, quadratic),
        fc.CrossClassifier(cca, linear, "estimate", "reference"),
        fc.CrossClassifier(fc.CCA(2, ridge, pca=2), linear),
    ]


def assert_literal(estimator, measured, y, reference=None, rows=None, tolerance=1e-8, **extra):
    """Compare with the library's own fit on each training fold."""
    reference = reference if isinstance(estimator, fc.CrossClassifier) else None
    result = fc.leave_one_out(estimator, measured, y, reference=reference, **extra)
    assert_close(result.probabilities.sum(axis=1), 1)
    for i in range(len(y)) if rows is None else rows:
        train = np.arange(len(y)) != i
        views = {} if reference is None else {"reference": reference[train]}
        model = clone(result.estimator).fit(measured[train], y[train], **views, **extra)
        expected = np.zeros(len(result.classes))
        expected[np.isin(result.classes, model.classes_)] = model.predict_proba(measured[[i]])[0]
        np.testing.assert_allclose(
            result.probabilities[i], expected, atol=tolerance, err_msg=f"{estimator}, row {i}"
        )
        if np.ptp(np.sort(expected)[-2:]) > tolerance:
            assert result.predictions[i] == model.predict(measured[[i]])[0]
    return result


def assert_naive(result, measured, y, reference, bridge_pairs=None):
    for i in range(0, len(y), 5):
        train = np.arange(len(y)) != i
        known = None if reference is None else reference[train]
        expected = naive_probabilities(
            result.estimator, measured[[i]], measured[train], y[train], known, bridge_pairs
        )
        np.testing.assert_allclose(
            result.probabilities[i], expected[0], atol=1e-8, err_msg=str(result.estimator)
        )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_classifiers_equal_naive_refits(backend, shape, kind):
    X, y, _ = two_views(*SHAPES[shape])
    result = fc.leave_one_out(CLASSIFIERS[kind], X, y)
    assert (result.path, result.recomputed) == ("rank-one", 0)
    assert_naive(result, X, y, None)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("bridge", BRIDGES)
def test_every_combination_equals_naive_refits(backend, shape, bridge):
    measured, y, reference = two_views(*SHAPES[shape], seed=len(backend))
    for _, kind, rule, space in (c for c in COMBINATIONS if c[0] == bridge):
        result = fc.leave_one_out(
            cross(bridge, kind, rule, space), measured, y, reference=reference
        )
        assert_naive(result, measured, y, reference)
        if kind != "neighbours" and (shape, kind, rule) != ("wide", "quadratic", "refit"):
            assert result.path == "rank-one"


GAUSSIAN = [
    fc.QuadraticClassifier(3.0, ridge_rows=2, **SHAPED[0]),
    fc.LinearClassifier(1.5),
    fc.NearestMeanClassifier(),
]
RULES = ("estimate", "refit", "channel")


@pytest.mark.parametrize("widths", [(4, 6), (6, 4)], ids=str)
@pytest.mark.parametrize("pca", [None, (3, None), 3], ids=str)
def test_all_components_equal_naive_refits(backend, widths, pca):
    measured, y, reference = two_views(21, *widths)
    for parts in product(GAUSSIAN, RULES, ("reference", "canonical")):
        model = fc.CrossClassifier(fc.CCA(3 if pca else 4, (0.3, 0.6), pca), *parts)
        result = fc.leave_one_out(model, measured, y, reference=reference)
        assert (result.path, result.recomputed) == ("rank-one", 0)
        assert_naive(result, measured, y, reference)


@pytest.mark.parametrize("rule", RULES)
def test_a_rare_feature_takes_a_component_with_its_row(rule):
    measured, y, reference = two_views(30, 5, 4)
    reference[:, 0] = np.arange(30) == 2
    for classifier, space in product(GAUSSIAN, ("reference", "canonical")):
        model = fc.CrossClassifier(fc.CCA(ridge=2.0), classifier, rule, space)
        assert_literal(model, measured, y, reference, rows=[1, 2])


@pytest.mark.parametrize("ridge", [5.0, np.inf])
@pytest.mark.parametrize(("rule", "band"), [("estimate", 0), ("estimate", 1), ("refit", 0)])
def test_a_grid_bridge_is_downdated(rule, band, ridge):
    measured, y, reference = two_views(45, 5, 5)
    for classifier in GAUSSIAN:
        model = fc.CrossClassifier(fc.GridBridge(ridge, band=band, band_ridge=2), classifier, rule)
        result = assert_literal(model, measured + reference, y, reference, rows=[0, 7, 20])
        assert (result.path, result.recomputed) == ("rank-one", 0)


@pytest.mark.parametrize("shape", ["p > q", "wide"])
@pytest.mark.parametrize("more", SHAPED, ids=str)
def test_pooling_scales_and_tails_keep_every_downdate(backend, shape, more):
    measured, y, reference = two_views(*SHAPES[shape])
    pairs = two_views(*SHAPES[shape], seed=1)[::2]
    classifier = fc.QuadraticClassifier(3.0, ridge_rows=2, **more)
    result = fc.leave_one_out(classifier, measured, y)
    assert (result.path, result.recomputed) == ("rank-one", 0)
    assert_naive(result, measured, y, None)
    frozen = FrozenEstimator(fc.LMMSE(1.0).fit(*pairs))
    for rule in ("estimate", "refit", "channel"):
        for bridge in (fc.LMMSE(1.0), fc.CCA(2, 1.0), frozen):
            model = fc.CrossClassifier(bridge, classifier, rule)
            result = fc.leave_one_out(model, measured, y, reference=reference)
            assert_naive(result, measured, y, reference, pairs if bridge is frozen else None)
            assert result.path == "rank-one" or (shape, rule) == ("wide", "refit")


@pytest.mark.parametrize("shape", SHAPES)
def test_a_frozen_bridge_stays_frozen(backend, shape):
    measured, y, reference = two_views(*SHAPES[shape])
    pairs = two_views(*SHAPES[shape], seed=1)[::2]
    for bridge, kind, rule, space in (c for c in COMBINATIONS if c[0] in ("LMMSE", "CCA, PCA")):
        frozen = FrozenEstimator(clone(BRIDGES[bridge]).fit(*pairs))
        result = fc.leave_one_out(
            fc.CrossClassifier(frozen, CLASSIFIERS[kind], rule, space),
            measured,
            y,
            reference=reference,
        )
        assert_naive(result, measured, y, reference, pairs)


@pytest.mark.parametrize("classifier", [fc.QuadraticClassifier(), LogisticRegression()])
@pytest.mark.parametrize(
    "bridge",
    [fc.LMMSE(), fc.CCA(2), FrozenEstimator(fc.LMMSE().fit(*two_views(30, 4, 5, seed=3)[::2]))],
)
def test_a_frozen_classifier_stays_frozen(classifier, bridge):
    measured, y, reference = two_views(30, 4, 5)
    frozen = FrozenEstimator(clone(classifier).fit(reference + 0.1, y))
    assert_literal(fc.CrossClassifier(bridge, frozen), measured, y, reference)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_labelled_rows_train_every_fold(kind):
    measured, y, reference = two_views(50, 4, 5, classes=4)
    y[0] = 9  # a class of one pair, whose fold is recomputed
    for bridge in (fc.LMMSE(), fc.CCA(2)):
        model = fc.CrossClassifier(bridge, CLASSIFIERS[kind])
        assert_literal(
            model, measured[:20], y[:20], reference[:20], labelled=(reference[20:], y[20:] + 1)
        )


@pytest.mark.parametrize("ridge", ["auto", 1.0])
def test_classes_of_one_and_two_rows(backend, ridge):
    measured, y, reference = two_views(30, 4, 3)
    y[:3] = 7, 8, 8
    for model in models(ridge):
        result = assert_literal(model, measured, y, reference, rows=range(5))
        assert result.probabilities[0, 3] == 0


@pytest.mark.parametrize("priors", [None, [0.1, 0.6, 0.3]])
def test_noise_with_unequal_classes_and_priors(backend, rng, priors):
    measured, reference = rng.standard_normal((2, 50, 3))
    y = np.repeat([0, 1, 2], [30, 13, 7])
    for model in models(0):
        parameters = {name: priors for name in model.get_params() if name.endswith("priors")}
        assert_literal(
            clone(model).set_params(**parameters), measured, y, reference, rows=range(0, 50, 4)
        )


@pytest.mark.parametrize("ridge", ["auto", 0, 1.0])
@pytest.mark.parametrize("views", ["measured", "reference", "both"])
def test_a_row_a_billion_times_larger_left_out(ridge, views):
    measured, y, reference = two_views(40, 4, 3)
    measured[5] *= 1 if views == "reference" else 1e9
    reference[5] *= 1 if views == "measured" else 1e9
    for model in models(ridge):
        assert_literal(model, measured, y, reference, rows=[5])


@pytest.mark.parametrize("seed", range(3))
def test_moderate_outliers_leave_every_fold_exact(backend, seed):
    measured, y, reference = two_views(41, 4, 3, seed=seed)
    measured[5] *= 300
    reference[10] *= 100
    for model in models(0.5):
        known = reference if isinstance(model, fc.CrossClassifier) else None
        assert_naive(fc.leave_one_out(model, measured, y, reference=known), measured, y, known)


@pytest.mark.parametrize(
    "correlations", [(0.8, 0.8, 0.8), (0.8, 0.5, 0.5), (0.7, 0.4, 0), (0.9, 0, 0)]
)
@pytest.mark.parametrize("kind", ["quadratic", "mean"])
def test_repeated_and_zero_correlations(backend, rng, correlations, kind):
    basis = np.linalg.qr(np.column_stack([np.ones(40), rng.standard_normal((40, 7))]))[0][:, 1:]
    rho, reference = np.array(correlations), basis[:, :4]
    measured = reference[:, :3] * rho + basis[:, 4:] * np.sqrt(1 - rho**2)
    for components in (2, 3) if rho[1] else (1,):
        model = fc.CrossClassifier(fc.CCA(components, 0), CLASSIFIERS[kind])
        if components == 2 and rho[0] == rho[2]:
            continue  # a fold keeps two equal correlations, so which two lead is undefined
        assert_literal(
            model, measured, np.arange(40) % 2, reference, rows=range(0, 40, 3), tolerance=1e-7
        )


def test_a_design_with_exactly_repeated_eigenvalues(backend):
    design = 1.0 * hadamard(32)
    model = fc.CrossClassifier(fc.LMMSE(1, pca=(3, None)), fc.LinearClassifier(1))
    measured = design[:, 1:6] * [3, 3, 3, 1, 1]
    assert_literal(model, measured, np.arange(32) % 3, design[:, 3:7] + design[:, 1:5])


def test_redundant_columns_and_offsets_change_no_fold(backend):
    measured, y, reference = (np.round(64 * part) / 64 for part in two_views(40, 4, 3))
    more = [np.column_stack([view, view[:, 0], np.full(40, 0.3)]) for view in (measured, reference)]

    def held(model, views):
        known = views[1] if isinstance(model, fc.CrossClassifier) else None
        return fc.leave_one_out(model, views[0], y, reference=known).probabilities

    for model in models(0):
        expected = held(model, (measured, reference))
        assert_close(held(model, (measured + 1e9, reference - 1e9)), expected, 1e-5)
        assert_close(
            held(model, [pd.DataFrame(v.astype(np.float32)) for v in (measured, reference)]),
            expected,
        )
        if "ridge=0" in repr(model) and not any(word in repr(model) for word in ("Mean", "pca")):
            assert_close(held(model, more), expected)


@pytest.mark.parametrize("shape", [(9, 8, 8), (9, 7, 8), (9, 12, 7), (9, 8, 9)], ids=str)
def test_folds_on_the_edge_of_wide(shape):
    measured, y, reference = two_views(*shape, classes=2)
    measured[1] = measured[0]
    for model in models("auto"):
        assert_literal(model, measured, y, reference, rows=range(4), tolerance=1e-6)


def test_sparse_pixels_of_real_digits():
    X, y = (part[:200] for part in load_digits(return_X_y=True))
    for model in (
        fc.QuadraticClassifier(),
        fc.CrossClassifier(rule="channel"),
        fc.CrossClassifier(fc.CCA()),
        fc.CrossClassifier(rule="estimate"),
    ):
        rare = np.flatnonzero(X[:, (X > 0).sum(axis=0) == 1].any(axis=1))
        assert (
            assert_literal(model, X[:, :32], y, X[:, 32:], rows=[0, 1, *rare], tolerance=1e-7).path
            == "rank-one"
        )


@pytest.mark.parametrize(
    "shape", [(40, 100, 100), (40, 5, 100), (40, 100, 5), (40, 30, 30)], ids=str
)
@pytest.mark.parametrize(
    "model",
    [
        fc.QuadraticClassifier(),
        fc.LinearClassifier(),
        fc.CrossClassifier(rule="channel"),
        fc.CrossClassifier(fc.CCA(5)),
        fc.CrossClassifier(rule="estimate"),
    ],
    ids=str,
)
@pytest.mark.parametrize("related", [True, False])
def test_resolving_auto_once_does_not_flatter(rng, shape, model, related):
    errors = []
    for seed in range(16):
        measured, _, reference = two_views(*shape, seed=seed + 1)
        measured = measured if related else rng.standard_normal(measured.shape)
        views = {"reference": reference} if isinstance(model, fc.CrossClassifier) else {}
        errors.append(fc.leave_one_out(model, measured, rng.permutation(40) % 2, **views).error)
    assert np.mean(errors) > 0.43
    # A left-out row's class is the smaller one, so even a literal refit errs more than half the
    # time, and far more if the estimates barely move. The default rule and bridge stay near half.
    if getattr(model, "rule", "auto") == "auto" and getattr(model, "bridge", None) is None:
        assert np.mean(errors) < 0.62


def test_threads_change_nothing_and_memory_stays_linear(backend):
    measured, y, reference = two_views(30_000, 6, 5)
    for model in (fc.CrossClassifier(rule="channel"), fc.CrossClassifier(fc.CCA(3))):
        with fc.options(threads=1):
            alone = fc.leave_one_out(model, measured, y, reference=reference)
        tracemalloc.start()
        with fc.options(threads=3):
            shared = fc.leave_one_out(model, measured, y, reference=reference)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert_close(shared.probabilities, alone.probabilities, 0)
        assert peak < 50e6


def test_other_estimators_are_refitted_literally():
    measured, y, reference = two_views(24, 4, 3)
    result = assert_literal(
        fc.CrossClassifier(classifier=LogisticRegression()), measured, y, reference, rows=[0, 9]
    )
    assert result.path == "refit"
    assert fc.leave_one_out(LinearSVC(), measured.tolist(), y).probabilities is None


@pytest.mark.parametrize("kind", [fc.QuadraticClassifier, fc.LinearClassifier])
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("bridge", [fc.LMMSE(0), fc.LMMSE(0, pca=2), fc.CCA(ridge=0)], ids=str)
def test_the_channel_refuses_a_class_that_a_fold_makes_singular(backend, bridge, frozen, kind):
    measured, y, reference = two_views(40, 4, 3)
    flat = y == 0 if kind is fc.QuadraticClassifier else y >= 0
    reference[flat, 0] = reference[flat, 1] + y[flat]
    row = np.flatnonzero(flat)[3]
    reference[row, 0] += 1  # without this row, the class lies in a plane
    bridge = FrozenEstimator(clone(bridge).fit(measured, reference)) if frozen else bridge
    model, train = fc.CrossClassifier(bridge, kind(0)), np.arange(40) != row
    with pytest.raises(ValueError, match="is singular"):
        model.fit(measured[train], y[train], reference=reference[train])
    with pytest.raises(ValueError, match=rf"tests row {row}:.*is singular"):
        fc.leave_one_out(model, measured, y, reference=reference)


@pytest.mark.parametrize("inner", [None, LogisticRegression()])
def test_a_frozen_cross_classifier_can_be_the_classifier(inner):
    measured, y, reference = two_views(30, 4, 5)
    onward = fc.CrossClassifier(classifier=inner).fit(reference, y, reference=reference[:, :3])
    assert_literal(fc.CrossClassifier(classifier=FrozenEstimator(onward)), measured, y, reference)


@pytest.mark.parametrize("cv", ["loo", 3])
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("classifier", [fc.LinearClassifier(), LogisticRegression()], ids=str)
def test_infinity_that_only_a_fold_would_meet_is_placed_in_the_whole(classifier, frozen, cv):
    measured, y, reference = two_views(5000, 4, 3)
    bridge = FrozenEstimator(fc.LMMSE().fit(measured, reference))
    classifier = FrozenEstimator(clone(classifier).fit(reference, y)) if frozen else classifier
    measured[4500, 1] = np.inf
    with pytest.raises(ValueError, match="X contains infinity at row 4500, column 1"):
        fc.leave_out(
            fc.CrossClassifier(bridge, classifier), measured, y, reference=reference, cv=cv
        )


@pytest.mark.parametrize("rule", ["estimate", "refit"])
def test_a_feature_that_varies_in_its_last_bit_costs_no_refit(rule):
    measured, y, reference = two_views(40, 4, 3)
    reference[:, 0] = np.where(np.arange(40) % 2, 0.3, 0.1 + 0.2)
    assert not assert_literal(fc.CrossClassifier(rule=rule), measured, y, reference).recomputed


def test_the_result_keeps_its_own_labels():
    X, y, _ = two_views(40, 4, 3)
    result, given = fc.leave_one_out(fc.LinearClassifier(), X, y), y.copy()
    y[:] = 0
    assert (result.labels == given).all()


def test_bad_input():
    measured, y, reference = two_views(24, 4, 3)
    with pytest.raises(ValueError, match="wrap it in a CrossClassifier"):
        fc.leave_one_out(fc.LinearClassifier(), measured, y, reference=reference)
    with pytest.raises(ValueError, match="must be a classifier"):
        fc.leave_one_out(fc.LMMSE(), measured, y)
    with pytest.raises(ValueError, match="X has 24, y has 23"):
        fc.leave_one_out(fc.LinearClassifier(), measured, y[1:])
    with pytest.raises(ValueError, match=r"fold that tests row 0.*class 0 is singular"):
        fc.leave_one_out(fc.QuadraticClassifier(0), measured, 1 * (np.arange(24) > 4))
