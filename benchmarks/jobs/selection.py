from functools import lru_cache, partial

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.metrics import euclidean_distances
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastcross
from benchmarks.data import LAYOUTS, labelled
from benchmarks.job import Contest, Job


@lru_cache(maxsize=1)
def positive(rows, width, layout):
    """Rows that SciPy's entropy takes without a shift, and five classes."""
    rng = np.random.default_rng(0)
    X = rng.random((width, rows)).T if layout == "Fortran" else rng.random((rows, width))
    return LAYOUTS[layout](X), rng.integers(0, 5, rows)


def entropy_fit(rows, width, layout):
    """The peer gets a tenth of a large input's lines, which also spares it cache misses."""
    X, _ = positive(rows, width, layout)
    scale = 10 if rows * width > 10**7 else 1
    sample = (
        X if scale == 1 else X[:, : width // scale] if layout == "Fortran" else X[: rows // scale]
    )
    return Contest(partial(fastcross.EntropySelector(2).fit, X), partial(entropy, sample), scale)


def fisher_fit(rows, width, layout):
    X, y = positive(rows, width, layout)
    return Contest(partial(fastcross.FisherSelector(2).fit, X, y), partial(f_classif, X, y))


def selector_transform(rows, width, layout):
    X, y = positive(rows, width, layout)
    ours, peer = fastcross.FisherSelector(10).fit(X, y), SelectKBest(k=10).fit(X, y)
    return Contest(partial(ours.transform, X), partial(peer.transform, X))


def numpy_shapes(X, y):
    return _shape_clusters(np.asarray(X)[np.argsort(y, kind="stable")])


def _shape_clusters(X):
    shifted = X + np.abs(X.min(axis=0))
    shapes = np.ascontiguousarray((shifted / shifted.sum(axis=0)).cumsum(axis=0).T)
    return fcluster(linkage(shapes, "average"), 10, "maxclust")


def numpy_shape_selection(X, y):
    """The whole job: an order of the rows by their levels, and Fisher's ratio without p-values."""
    X, members = np.asarray(X), (y == np.unique(y)[:, None]).astype(float)
    centred, sizes = X - X.mean(axis=0), members.sum(axis=1)
    levels = centred @ (1 / np.ptp(X, axis=0))
    clusters = _shape_clusters(X[np.lexsort((levels, members @ levels / sizes @ members))])
    scores = (1 / sizes) @ (members @ centred) ** 2 / np.einsum("ij,ij->j", centred, centred)
    return [np.where(clusters == c, scores, -1).argmax() for c in np.unique(clusters)]


def shape_fit(peer, rows, width, layout):
    X, y = labelled(rows, width, 3, layout)
    return Contest(partial(fastcross.ShapeSelector(10).fit, X, y), partial(peer, X, y))


def hierarchical_fit(rows, width, layout):
    X, y = positive(rows, width, layout)

    def peer():
        groups = np.arange(width).reshape(-1, 100)
        pool = np.concatenate([g[SelectKBest(k=5).fit(X[:, g], y).get_support()] for g in groups])
        return SelectKBest(k=5).fit(X[:, pool], y)

    return Contest(
        partial(fastcross.HierarchicalSelector(fastcross.FisherSelector(5)).fit, X, y), peer
    )


def pca_fit(rows, width, layout):
    X, _ = labelled(rows, width, 10, layout)
    return Contest(partial(fastcross.PrincipalComponents(4).fit, X), partial(PCA(4).fit, X))


def pca_transform(rows, width, layout):
    X, _ = labelled(rows, width, 10, layout)
    ours, peer = fastcross.PrincipalComponents(10).fit(X), PCA(10).fit(X)
    return Contest(partial(ours.transform, X), partial(peer.transform, X))


def lvq_fit(rows, width, layout):
    X, y = labelled(rows, width, 5, layout)

    def one_epoch():
        prototypes, owners = X[:15].copy(), y[:15]
        for row, label in zip(X, y, strict=True):
            gaps = row - prototypes
            k = np.einsum("ij,ij->i", gaps, gaps).argmin()
            prototypes[k] += (0.1 if owners[k] == label else -0.1) * gaps[k]

    return Contest(partial(fastcross.LVQClassifier(rule="lvq1").fit, X, y), one_epoch, 30)


def lvq_predict(rows, width, layout):
    X, y = labelled(rows, width, 5, layout)
    ours, scaler = fastcross.LVQClassifier(epochs=1).fit(X, y), StandardScaler().fit(X)
    nearest = KNeighborsClassifier(1).fit(
        scaler.transform(ours.prototypes_), ours.prototype_labels_
    )
    return Contest(partial(ours.predict, X), partial(make_pipeline(scaler, nearest).predict, X))


def lvq_probabilities(rows, width, layout):
    X, y = labelled(rows, width, 5, layout)
    ours, scaler = fastcross.LVQClassifier(epochs=1).fit(X, y), StandardScaler().fit(X)
    prototypes = scaler.transform(ours.prototypes_)

    def peer():
        squares = euclidean_distances(scaler.transform(X), prototypes, squared=True)
        return softmax(squares.reshape(rows, 5, -1).min(axis=2) / -2, axis=1)

    return Contest(partial(ours.predict_proba, X), peer)


def comparison(rows, width, layout):
    X, y = labelled(rows, width, 3, layout)

    def peer():
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            for selector in SelectKBest(k=5), PCA(5):
                known, unseen = (
                    selector.fit_transform(X[train], y[train]),
                    selector.transform(X[test]),
                )
                for classifier in QuadraticDiscriminantAnalysis(), KNeighborsClassifier():
                    classifier.fit(known, y[train]).predict(unseen)

    selectors = [fastcross.FisherSelector(5), fastcross.PrincipalComponents(5)]
    return Contest(partial(fastcross.compare_selectors, selectors, [(X, y)]), peer)


def jobs(call, peer, setup, *cases, **settings):
    return [
        Job(
            call,
            f"{rows:,} × {width:,}, {layout}",
            peer,
            partial(setup, rows, width, layout),
            **settings,
        )
        for rows, width, layout in cases
    ]


LARGE = (20_000, 2_000, "float64"), (20_000, 2_000, "Fortran")
OTHERS = (150, 4, "float64"), (100, 20_000, "float32"), (100_000, 20, "frame"), (61, 900, "frame")

JOBS = [
    *jobs("EntropySelector.fit", "scipy.stats.entropy", entropy_fit, *LARGE, target=6),
    *jobs("FisherSelector.fit", "f_classif", fisher_fit, *reversed(LARGE), target=5),
    *jobs("EntropySelector.fit", "scipy.stats.entropy", entropy_fit, *OTHERS),
    *jobs("FisherSelector.fit", "f_classif", fisher_fit, *OTHERS),
    *jobs("FisherSelector.transform", "SelectKBest", selector_transform,
          (10_000, 500, "float64"), (10_000, 500, "frame"), (2_700, 190, "Fortran")),
    *jobs("ShapeSelector.fit", "NumPy and SciPy's linkage", partial(shape_fit, numpy_shapes),
          (5_000, 2_000, "float64"), target=10),
    *jobs("ShapeSelector.fit", "NumPy and SciPy's linkage", partial(shape_fit, numpy_shapes),
          (7_000, 1_700, "float64"), target=15),
    *jobs("ShapeSelector.fit", "NumPy, SciPy's linkage and Fisher's ratio",
          partial(shape_fit, numpy_shape_selection), (100, 3_000, "float32"), (2_000, 27, "frame"),
          (300, 60, "float32")),
    *jobs("HierarchicalSelector.fit", "SelectKBest in a loop", hierarchical_fit, (2_000, 2_000, "float64")),
    *jobs("PrincipalComponents.fit", "scikit-learn's PCA", pca_fit,
          (150, 4, "float64"), (100_000, 50, "float64"), (100_000, 50, "float32"),
          (3_000, 1_000, "float64"), (100, 6_000, "frame"), (1_000, 3_000, "float64"),
          (1_500, 150, "float32"), (2_700, 190, "Fortran")),
    *jobs("PrincipalComponents.transform", "scikit-learn's PCA", pca_transform,
          (100_000, 50, "float64"), (100_000, 50, "Fortran")),
    *jobs("LVQClassifier.fit", "a NumPy loop", lvq_fit, (5_000, 20, "float64"), in_mean=False),
    *jobs("LVQClassifier.predict", "KNeighborsClassifier on the prototypes", lvq_predict,
          (100_000, 20, "float64")),
    *jobs("LVQClassifier.predict_proba", "euclidean_distances and softmax", lvq_probabilities,
          (100_000, 20, "float64")),
    *jobs("compare_selectors", "a loop over scikit-learn", comparison, (2_000, 100, "float64")),
]  # fmt: skip
