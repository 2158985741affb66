from functools import partial

import faiss
import numpy as np
from cca_zoo.linear import CCA as ZooCCA
from cca_zoo.linear import RidgeCCA
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from statsmodels.multivariate.cancorr import CanCorr

import fastcross as fc
from benchmarks.data import labelled, pairs
from benchmarks.job import Contest, Job

# Rows, features, classes and layout.
TINY, USUAL, LARGE = (130, 5, 3, "float64"), (21_000, 45, 7, "float64"), (210_000, 45, 7, "float32")
FORTRAN, FRAME, WIDE = (
    (9_000, 110, 4, "Fortran"),
    (33_000, 13, 11, "frame"),
    (170, 9_000, 5, "float64"),
)
TALL = [TINY, USUAL, LARGE, FORTRAN, FRAME]
TWO_CLASSES = [(150_000, 4, 2, "float32"), (25_000, 90, 2, "float64")]
BROAD = (3_000, 300, 3, "float32")

QDA = QuadraticDiscriminantAnalysis(solver="eigen")  # the quicker of its solvers, as is lsqr below
LDA = LinearDiscriminantAnalysis(solver="lsqr")
# Ours, its case, the peer and its name, and the inputs.
CLASSIFIERS = [
    (fc.QuadraticClassifier(0), "ridge=0", QDA, "scikit-learn's QDA", [TINY, USUAL]),
    (fc.QuadraticClassifier(), "defaults", QDA, "scikit-learn's QDA", TALL),
    (fc.LinearClassifier(), "defaults", LDA, "scikit-learn's LDA", TALL + TWO_CLASSES),
    (fc.LinearClassifier(), "defaults", LinearDiscriminantAnalysis(), "scikit-learn's LDA", [WIDE]),
    (fc.NearestMeanClassifier(), "defaults", NearestCentroid(), "NearestCentroid", [*TALL, WIDE]),
]


def describe(shape):
    rows, features, _, layout = shape
    return f"{rows:,} × {features:,}, {layout}"


def classifier(ours, peer, method, shape, rows=None):
    X, y = labelled(*shape)
    ours, peer = clone(ours).fit(X, y), clone(peer).fit(X, y)
    arguments = (X, y) if method == "fit" else (X[:rows],)
    return Contest(*(partial(getattr(model, method), *arguments) for model in (ours, peer)))


def neighbours(shape):
    """The peer is scikit-learn's classifier, or on float32 a vote over faiss's search."""
    X, y = labelled(*shape)
    tests = X[:3000]

    def with_faiss():
        votes = y[faiss.knn(tests, X, 5)[1]]
        return (votes[:, :, None] == np.arange(shape[2])).sum(axis=1).argmax(axis=1)

    peer = (
        with_faiss
        if shape[3] == "float32"
        else lambda: KNeighborsClassifier().fit(X, y).predict(tests)
    )
    return Contest(lambda: fc.NeighborsClassifier().fit(X, y).predict(tests), peer)


def views(shape):
    rows, features, classes, layout = shape
    return pairs(rows, features, features * 4 // 5, classes, layout)


def lmmse(ridge, method, shape):
    measured, _, reference = views(shape)
    models = fc.LMMSE(ridge), RidgeCV() if ridge == "auto" else Ridge(ridge)
    arguments = (measured, reference) if method == "fit" else (measured,)
    return Contest(
        *(partial(getattr(model.fit(measured, reference), method), *arguments) for model in models)
    )


def cca(ridge, method, shape):
    measured, _, reference = views(shape)
    ours = fc.CCA(4, ridge).fit(measured, reference)
    peer = (RidgeCCA(4, shrinkage=0.5) if shape is WIDE else ZooCCA(4)).fit([measured, reference])
    if method == "fit":
        return Contest(
            partial(ours.fit, measured, reference), partial(peer.fit, [measured, reference])
        )
    return Contest(
        lambda: (ours.transform(measured), ours.transform_reference(reference)),
        partial(peer.transform, [measured, reference]),
    )


def significance():
    measured, _, reference = views(USUAL)
    return Contest(
        lambda: fc.CCA().fit(measured, reference).significance(),
        lambda: CanCorr(measured, reference).corr_test(),
    )


def cross(method, shape, rows=None):
    measured, y, reference = views(shape)
    ours, bridge = fc.CrossClassifier(rule="channel"), RidgeCV()
    known = LinearDiscriminantAnalysis() if shape is WIDE else clone(QDA)
    fits = Contest(
        partial(ours.fit, measured, y, reference=reference),
        lambda: (bridge.fit(measured, reference), known.fit(np.asarray(reference), y)),
    )
    fits.ours(), fits.peer()
    tests = measured[:rows]
    return (
        fits
        if method == "fit"
        else Contest(partial(ours.predict, tests), lambda: known.predict(bridge.predict(tests)))
    )


def batches():
    """scikit-learn's discriminants cannot learn by batches, so theirs is one fit."""
    X, y = labelled(*LARGE)

    def ours():
        model = fc.QuadraticClassifier()
        for start in range(0, len(y), 30_000):
            model.partial_fit(X[start : start + 30_000], y[start : start + 30_000])

    return Contest(ours, partial(clone(QDA).fit, X, y))


JOBS = [
    *(
        Job(
            "QuadraticClassifier.predict, many rows",
            f"100,000 × {width}, {classes} classes",
            "scikit-learn's QDA",
            partial(
                classifier, fc.QuadraticClassifier(), QDA, "predict", (100_000, width, classes)
            ),
            8,
            every_instruction_set=width == 32,
        )
        for width, classes in [(16, 10), (32, 15), (64, 10), (64, 20)]
    ),
    *(
        Job(
            "QuadraticClassifier.predict, one row",
            f"{width} features, {classes} classes",
            "scikit-learn's QDA",
            partial(
                classifier, fc.QuadraticClassifier(), QDA, "predict", (10_000, width, classes), 1
            ),
            5,
        )
        for width, classes in [(4, 3), (16, 10), (64, 20)]
    ),
    *(
        Job(
            "CCA.fit, 20,000 × (50 + 40)",
            f"ridge={ridge}",
            "cca-zoo",
            partial(cca, ridge, "fit", (20_000, 50, 2, "float64")),
            4,
        )
        for ridge in (0, "auto")
    ),
    *(
        Job(
            f"{type(ours).__name__}.{method}",
            f"{describe(shape)}, {case}",
            name,
            partial(classifier, ours, peer, method, shape),
        )
        for ours, case, peer, name, shapes in CLASSIFIERS
        for method in ("fit", "predict", "predict_proba")
        for shape in shapes
        if method == "fit"
        or (case == "defaults" and (method == "predict" or shape in [USUAL, *TWO_CLASSES]))
    ),
    Job(
        "QuadraticClassifier.partial_fit",
        f"{describe(LARGE)}, 7 batches",
        "scikit-learn's QDA",
        batches,
    ),
    *(
        Job(
            "NeighborsClassifier.fit and predict",
            describe(shape),
            "faiss.knn" if shape is LARGE else "KNeighborsClassifier",
            partial(neighbours, shape),
        )
        for shape in [*TALL, WIDE]
    ),
    *(
        Job(
            f"LMMSE.{method}",
            f"{describe(shape)}, ridge={ridge}",
            "RidgeCV" if ridge == "auto" else "Ridge",
            partial(lmmse, ridge, method, shape),
        )
        for ridge, method, shapes in [
            ("auto", "fit", [TINY, USUAL, FRAME, WIDE]),
            (1, "fit", [*TALL, WIDE, BROAD]),
            (1, "predict", [*TALL, WIDE, BROAD]),
        ]
        for shape in shapes
    ),
    *(
        Job(f"CCA.{method}", describe(shape), "cca-zoo", partial(cca, "auto", method, shape))
        for method in ("fit", "transform")
        for shape in [TINY, LARGE, FORTRAN, FRAME, WIDE]
    ),
    Job("CCA.significance", describe(USUAL), "statsmodels' CanCorr", significance),
    *(
        Job(
            f"CrossClassifier.{method}",
            describe(shape),
            "RidgeCV into " + ("LDA" if shape is WIDE else "QDA"),
            partial(cross, method, shape),
        )
        for method in ("fit", "predict")
        for shape in [TINY, USUAL, FORTRAN, FRAME, WIDE]
    ),
    Job(
        "CrossClassifier.predict, one row",
        "45 features, 7 classes",
        "RidgeCV into QDA",
        partial(cross, "predict", USUAL, 1),
        5,
    ),
]
