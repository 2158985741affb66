from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    ParameterGrid,
    cross_val_predict,
    permutation_test_score,
)
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

import fastcross as fc
from benchmarks.data import labelled, pairs
from benchmarks.expert_loop import cca_folds
from benchmarks.job import Contest, Job

N, WIDTH, CLASSES = 20_000, 64, 20
SHAPE = "20,000 × (64 + 64), 20 classes"
MODELS = {
    "CCA 16, nearest mean": fc.CrossClassifier(fc.CCA(16, 0), fc.NearestMeanClassifier()),
    "CCA 16, quadratic": fc.CrossClassifier(fc.CCA(16, 0), fc.QuadraticClassifier(0), "estimate"),
    "CCA 16, quadratic, defaults": fc.CrossClassifier(fc.CCA(16)),
    "LMMSE, quadratic, estimate": fc.CrossClassifier(rule="estimate"),
    "LMMSE, quadratic, channel": fc.CrossClassifier(rule="channel"),
}


def held_out(model, n=N):
    measured, y, reference = pairs(n, WIDTH, WIDTH, CLASSES)
    call = partial(fc.leave_one_out, model, measured, y, reference=reference)
    return call, (measured, y, reference)


def against_expert(name):
    ours, data = held_out(MODELS[name])
    expert = cca_folds(*data, 16, "quadratic" in name)
    assert "defaults" in name or np.array_equal(expert(50), ours().predictions[:50])
    return Contest(ours, partial(expert, 100), N / 100)


def against_one_fit(name):
    ours, (measured, y, reference) = held_out(MODELS[name])
    return Contest(
        ours, lambda: MODELS[name].fit(measured, y, reference=reference).predict_proba(measured)
    )


def pairing(bridge, classifier, rule, space, n, width):
    model = fc.CrossClassifier(bridge, classifier, rule, space)
    measured, y, reference = pairs(n, width, width, 10)
    return Contest(
        partial(fc.leave_one_out, model, measured, y, reference=reference),
        lambda: model.fit(measured, y, reference=reference).predict_proba(measured),
    )


def copies(model):
    """Each of 1,000 pairs four times."""
    measured, y, reference = (np.repeat(part, 4, axis=0) for part in pairs(1000, 32, 32, 10))
    return Contest(
        partial(fc.leave_one_out, model, measured, y, reference=reference),
        lambda: model.fit(measured, y, reference=reference).predict_proba(measured),
    )


def against_cross_val_predict(name):
    """It insists on testing every row, so it is timed on 10 folds of 90% of the rows each."""
    ours, (measured, y, reference) = held_out(MODELS[name])
    peer = partial(
        cross_val_predict, MODELS[name], measured, y, cv=KFold(10), params={"reference": reference}
    )
    return Contest(ours, peer, N / 10)


def tenfold(name):
    return Contest(held_out(MODELS[name], 10 * N)[0], held_out(MODELS[name])[0], 10)


def one_view(ours, peer, n, width, classes, cv):
    X, y = labelled(n, width, classes)
    splitter = LeaveOneOut() if cv == "loo" else KFold(cv)
    return Contest(
        partial(fc.leave_out, ours, X, y, cv=splitter),
        partial(cross_val_predict, peer, X, y, cv=splitter),
    )


def grid(model, parameters):
    measured, y, reference = pairs(N // 4, WIDTH, WIDTH, CLASSES)
    views = {"reference": reference} if isinstance(model, fc.CrossClassifier) else {}
    search = fc.LeaveOneOutSearch(model, parameters)
    candidates = [clone(model).set_params(**candidate) for candidate in ParameterGrid(parameters)]
    return Contest(
        partial(search.fit, measured, y, **views),
        lambda: [fc.leave_one_out(candidate, measured, y, **views) for candidate in candidates],
    )


def curves():
    measured, y, reference = pairs(1000, 20, 30, 10)
    each_size = [fc.CrossClassifier(fc.CCA(size), rule="estimate") for size in range(1, 21)]
    return Contest(
        partial(fc.error_curves, measured, y, reference=reference),
        lambda: [fc.leave_one_out(model, measured, y, reference=reference) for model in each_size],
        7,
    )


def permutations():
    X, y = labelled(500, 12, 4)
    return Contest(
        partial(fc.permutation_test, fc.QuadraticClassifier(), X, y, cv=5, n_permutations=19),
        partial(
            permutation_test_score, QuadraticDiscriminantAnalysis(), X, y, cv=5, n_permutations=19
        ),
    )


def job(call, case, peer, setup, target=1.0):
    return Job(call, case, peer, setup, target, in_mean=False)


ONE_VIEW = [
    (fc.QuadraticClassifier(), QuadraticDiscriminantAnalysis()),
    (fc.LinearClassifier(), LinearDiscriminantAnalysis(solver="lsqr")),
    (fc.NearestMeanClassifier(), NearestCentroid()),
    (fc.NeighborsClassifier(), KNeighborsClassifier()),
]
GRIDS = {
    "3 ridges × 16 CCA sizes": (
        fc.CrossClassifier(fc.CCA()),
        {"bridge__ridge": [1.0, 30.0, 1000.0], "bridge__n_components": list(range(1, 17))},
    ),
    "20 ridges, quadratic": (fc.QuadraticClassifier(), {"ridge": list(np.logspace(-1, 3, 20))}),
    "8 ridges, LMMSE": (
        fc.CrossClassifier(rule="channel"),
        {"bridge__ridge": list(np.logspace(-1, 3, 8))},
    ),
}
PAIRINGS = [
    (fc.CCA(), fc.QuadraticClassifier(), "channel", "canonical", 1000, 128),
    (fc.CCA(), fc.NearestMeanClassifier(), "refit", "canonical", 2000, 256),
    (fc.LMMSE(), fc.NearestMeanClassifier(), "channel", "reference", 2000, 256),
    (fc.GridBridge(), fc.QuadraticClassifier(), "refit", "reference", 2000, 256),
    (fc.CCA(16), fc.QuadraticClassifier(), "refit", "reference", 1000, 64),
    (fc.LMMSE(pca=16), fc.QuadraticClassifier(), "channel", "reference", 1000, 64),
    (fc.CCA(pca=32), fc.QuadraticClassifier(), "channel", "reference", 1000, 256),
    (fc.CCA(pca=64), fc.LinearClassifier(), "channel", "canonical", 2000, 256),
]
NEAREST_MEAN, QUADRATIC, DEFAULTS, ESTIMATE, CHANNEL = MODELS
JOBS = [
    *(
        job(f"leave_one_out, {SHAPE}", name, "the expert loop", partial(against_expert, name), target)
        for name, target in [(NEAREST_MEAN, 40), (QUADRATIC, 10), (DEFAULTS, 10)]
    ),
    *(
        job("leave_one_out against one fit", name, "our fit and predict_proba",
            partial(against_one_fit, name), 1 / most)
        for name, most in [(ESTIMATE, 5), (CHANNEL, 15)]
    ),
    *(
        job("leave_one_out of each pairing", "{}, {}, {}, {}; {:,} pairs of {}".format(*case),
            "our fit and predict_proba", partial(pairing, *case), 1 / 25)
        for case in PAIRINGS
    ),
    *(
        job("leave_one_out of copies", f"{rule}, 1,000 × (32 + 32) four times",
            "our fit and predict_proba", partial(copies, fc.CrossClassifier(rule=rule)), 1 / 5)
        for rule in ("ensemble", "channel")
    ),
    *(
        job("leave_one_out against refits", name, "cross_val_predict of our estimator",
            partial(against_cross_val_predict, name))
        for name in MODELS
    ),
    *(
        job("leave_one_out, 200,000 rows", name, "ten times our 20,000 rows",
            partial(tenfold, name), 10 / 12)
        for name in (NEAREST_MEAN, CHANNEL)
    ),
    *(
        job("leave_out", f"{type(ours).__name__}, {n:,} × {width}, cv={cv}", "cross_val_predict",
            partial(one_view, ours, peer, n, width, 5, cv))
        for ours, peer in ONE_VIEW
        for n, width, cv in [(150, 7, "loo"), (150, 7, 5), (20_000, 41, 10), (50_000, 2, 3)]
    ),
    *(
        job("LeaveOneOutSearch", name, "our leave_one_out of each", partial(grid, *arguments))
        for name, arguments in GRIDS.items()
    ),
    job("error_curves", "1,000 × (20 + 30)", "our leave_one_out of each point", curves),
    job("permutation_test", "500 × 12, 5 folds", "permutation_test_score", permutations),
]  # fmt: skip
