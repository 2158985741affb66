from functools import partial

import faiss
import numpy as np
from cca_zoo.linear import CCA as ZooCCA
from cca_zoo.linear import RidgeCCA
from sklearn.base import BaseEstimator, clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from statsmodels.multivariate.cancorr import CanCorr

import fastcross as fc
from benchmarks.data import labelled, pairs
from benchmarks.expert_choice import best_ridge, best_shrinkage, ordinary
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
EMBEDDINGS, FEW_EMBEDDINGS = (8_000, 384, 10, "float32"), (500, 1_024, 6, "float64")

QDA = QuadraticDiscriminantAnalysis(solver="eigen")  # the quicker of its solvers, as is lsqr below
LDA = LinearDiscriminantAnalysis(solver="lsqr")


class Tuned(BaseEstimator):
    """LDA, or the better of LDA and QDA, without outliers, at the shrinkage of least held-out loss."""

    def __init__(self, quadratic):
        self.quadratic = quadratic

    def fit(self, X, y):
        kept = ordinary(X)
        X, y = np.asarray(X)[kept], y[kept]
        shrinkage, own = best_shrinkage(X, y, (0, 1) if self.quadratic else (0,))
        return clone(QDA if own else LDA).set_params(shrinkage=shrinkage).fit(X, y)


# Ours, its case, the peer and its name, and the inputs.
CLASSIFIERS = [
    (fc.QuadraticClassifier(0), "ridge=0", QDA, "scikit-learn's QDA", [TINY, USUAL]),
    (fc.LinearClassifier(0), "ridge=0", LDA, "scikit-learn's LDA", [TINY, USUAL]),
    (fc.QuadraticClassifier(), "defaults", QDA, "scikit-learn's QDA", TALL),
    (
        fc.LinearClassifier(),
        "defaults",
        LDA,
        "scikit-learn's LDA",
        [*TALL, *TWO_CLASSES, EMBEDDINGS],
    ),
    (
        fc.LinearClassifier(),
        "defaults",
        LinearDiscriminantAnalysis(),
        "scikit-learn's LDA",
        [WIDE, FEW_EMBEDDINGS],
    ),
    (fc.NearestMeanClassifier(), "defaults", NearestCentroid(), "NearestCentroid", [*TALL, WIDE]),
]


def describe(shape):
    rows, features, _, layout = shape
    return f"{rows:,} × {features:,}, {layout}"


def classifier_job(ours, case, peer, name, method, shape):
    """A fit that chooses its shrinkage meets a peer that does too, where scikit-learn has one to set."""
    if method == "fit" and case == "defaults" and peer in (QDA, LDA):
        peer, name = Tuned(peer is QDA), f"{name}, tuned in NumPy"
    call, case = f"{type(ours).__name__}.{method}", f"{describe(shape)}, {case}"
    return Job(call, case, name, partial(classifier, ours, peer, method, shape))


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


def lmmse(ridge, method, shape, exact=False):
    """With ``exact``, the peer multiplies in float64, as we do whatever the rows are."""
    measured, _, reference = views(shape)
    ours, peer = fc.LMMSE(ridge), RidgeCV() if ridge == "auto" else Ridge(ridge)
    arguments = (measured, reference) if method == "fit" else (measured,)
    given = np.float64 if exact else lambda rows: rows
    ours.fit(measured, reference), peer.fit(given(measured), given(reference))
    return Contest(
        partial(getattr(ours, method), *arguments),
        lambda: getattr(peer, method)(*map(given, arguments)),
    )


def cca(ridge, method, shape):
    measured, _, reference = views(shape)
    ours = fc.CCA(4, ridge).fit(measured, reference)
    peer = (RidgeCCA(4, shrinkage=0.5) if shape is WIDE else ZooCCA(4)).fit([measured, reference])

    def tuned():
        kept = ordinary(measured, reference)
        y, x = np.asarray(measured)[kept], np.asarray(reference)[kept]
        return RidgeCCA(4, shrinkage=[best_ridge(y, x), best_ridge(x, y)]).fit([y, x])

    if method == "fit":
        plain = partial(peer.fit, [measured, reference])
        chooses = ridge == "auto" and shape is not WIDE
        return Contest(partial(ours.fit, measured, reference), tuned if chooses else plain)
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


def cross(method, shape, rows=None, given=False):
    measured, y, reference = views(shape)
    ours, bridge = fc.CrossClassifier(rule="channel"), RidgeCV()
    known = Tuned(quadratic=True) if method == "fit" else clone(QDA)
    if given:
        ours = fc.CrossClassifier(fc.LMMSE(1), fc.QuadraticClassifier(0), rule="estimate")
        bridge, known = Ridge(1), clone(QDA)
    if shape is WIDE:
        known = LinearDiscriminantAnalysis()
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


def batches(ridge):
    """scikit-learn's discriminants cannot learn by batches, so theirs is one fit.

    Under "auto" we choose anew after each batch, and so does the peer.
    """
    X, y = labelled(*LARGE)
    parts = [(X[at : at + 30_000], y[at : at + 30_000]) for at in range(0, len(y), 30_000)]

    def ours():
        model = fc.QuadraticClassifier(ridge)
        for part in parts:
            model.partial_fit(*part)

    def tuned():
        for part in parts[:-1]:
            best_shrinkage(*part, (0, 1))
        Tuned(quadratic=True).fit(X, y)

    return Contest(ours, tuned if ridge == "auto" else partial(clone(QDA).fit, X, y))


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
            "cca-zoo" + ", tuned in NumPy" * (ridge == "auto"),
            partial(cca, ridge, "fit", (20_000, 50, 2, "float64")),
            4,
        )
        for ridge in (0, "auto")
    ),
    *(
        classifier_job(ours, case, peer, name, method, shape)
        for ours, case, peer, name, shapes in CLASSIFIERS
        for method in ("fit", "predict", "predict_proba")
        for shape in shapes
        if method == "fit"
        or (case == "defaults" and (method == "predict" or shape in [USUAL, *TWO_CLASSES]))
    ),
    *(
        Job(
            "QuadraticClassifier.partial_fit",
            f"{describe(LARGE)}, 7 batches{case}",
            f"scikit-learn's QDA{tuned}",
            partial(batches, ridge),
        )
        for ridge, case, tuned in [("auto", "", ", tuned in NumPy"), (0, ", ridge=0", "")]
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
            ("auto", "fit", [TINY, USUAL, FRAME, WIDE, EMBEDDINGS, FEW_EMBEDDINGS]),
            (1, "fit", [*TALL, WIDE, BROAD, FEW_EMBEDDINGS]),
            (1, "predict", [*TALL, WIDE, BROAD]),
        ]
        for shape in shapes
    ),
    *(
        Job(
            f"LMMSE.{method}",
            f"{describe(shape)}, ridge=1, in float64",
            "Ridge in float64",
            partial(lmmse, 1, method, shape, exact=True),
        )
        for method, shape in [("fit", BROAD), ("predict", BROAD), ("predict", LARGE)]
    ),
    *(
        Job(
            f"CCA.{method}",
            describe(shape),
            "cca-zoo" + ", tuned in NumPy" * (method == "fit" and shape is not WIDE),
            partial(cca, "auto", method, shape),
        )
        for method in ("fit", "transform")
        for shape in [TINY, LARGE, FORTRAN, FRAME, WIDE] + [EMBEDDINGS] * (method == "fit")
    ),
    Job("CCA.fit", f"{describe(TINY)}, ridge=0", "cca-zoo", partial(cca, 0, "fit", TINY)),
    Job("CCA.significance", describe(USUAL), "statsmodels' CanCorr", significance),
    *(
        Job(
            f"CrossClassifier.{method}",
            describe(shape),
            "RidgeCV into "
            + ("LDA" if shape is WIDE else "QDA" + ", tuned in NumPy" * (method == "fit")),
            partial(cross, method, shape),
        )
        for method in ("fit", "predict")
        for shape in [TINY, USUAL, FORTRAN, FRAME, WIDE]
    ),
    *(
        Job(
            "CrossClassifier.fit",
            f"{describe(shape)}, given ridges",
            "Ridge into QDA",
            partial(cross, "fit", shape, given=True),
        )
        for shape in [TINY, USUAL]
    ),
    Job(
        "CrossClassifier.predict, one row",
        "45 features, 7 classes",
        "RidgeCV into QDA",
        partial(cross, "predict", USUAL, 1),
        5,
    ),
]
