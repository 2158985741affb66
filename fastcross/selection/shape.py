"""Selection by shape similarity: one feature from each cluster of features that look alike."""

from typing import TYPE_CHECKING, Self

import numpy as np

from fastcross.data.arrays import Data, Rows
from fastcross.data.finite import Inputs
from fastcross.kernels.shapes import LINKAGES
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.memory import check_memory
from fastcross.selection.base import ScoringSelector
from fastcross.selection.feature_scores import SHIFTS, best_first
from fastcross.selection.shapes import cluster_shapes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_FEATURES = 30_000


class ShapeSelector(ScoringSelector):
    """Cluster the features by their shapes, and keep one of each cluster.

    A feature's shape is each row's share of its sum, smoothed along the rows. With labels, the rows
    are first sorted class by class, so that their given order does not matter, and each cluster's
    best feature by Fisher's ratio is kept. Without labels they stay as given, and each cluster's
    medoid is kept. Constant features are chosen last. There can be at most 30,000 features.

    Parameters
    ----------
    n_features : int
        The number of clusters, and so of features to keep.
    window : int, default=None
        Smooth by a moving average of this many rows. None takes a running sum.
    linkage : {"average", "single", "complete", "ward"}, default="average"
        How the distance between two clusters is measured.
    shift : {"absolute", "minimum"}, default="absolute"
        What is added to a feature before its shares are taken. "absolute" adds ``abs(min)``, as we
        read the paper, and the result depends on the feature's origin. "minimum" adds ``-min``, and
        it does not.

    Attributes
    ----------
    clusters_ : ndarray of shape (n_features_in,)
        Each feature's cluster, from 0, or -1 if it is constant.
    linkage_ : ndarray of shape (n_varying - 1, 4)
        The tree in SciPy's format. Its leaves are the features that are not constant.
    scores_ : ndarray of shape (n_features_in,)
        Fisher's ratio, or without labels minus the mean distance within the cluster.
    support_ : ndarray of shape (n_features_in,)
        True for the features that are kept, as `get_support` returns it.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in,)
        Their names, if `fit` was given a frame whose column names are all strings.

    See Also
    --------
    HierarchicalSelector : Select among more features, group by group.
    FisherSelector : The best features, however alike.

    References
    ----------
    C. Ünsalan and A. Erçil's comparison of feature selection methods (in Turkish), Proceedings of
    IEEE SIU, 1998.

    Examples
    --------
    The two petal features of iris are alike, so one stands for both:

    >>> from sklearn.datasets import load_iris
    >>> from fastcross import ShapeSelector
    >>> selector = ShapeSelector(2).fit(*load_iris(return_X_y=True))
    >>> selector.get_support(indices=True)
    array([0, 2])
    """

    _needs_labels = False

    def __init__(
        self,
        n_features: int,
        *,
        window: int | None = None,
        linkage: str = "average",
        shift: str = "absolute",
    ) -> None:
        self.n_features = n_features
        self.window = window
        self.linkage = linkage
        self.shift = shift

    def fit(self, X: Data, y: Data = None) -> Self:
        """Cluster the features, and choose one of each cluster.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features_in)
            The training rows.
        y : array-like of shape (n_samples,), default=None
            Their labels, if any.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting():
            rows, labels = (
                (self._training_rows(X), None) if y is None else self._labelled_rows(X, y)
            )
            wanted, n, window = self._wanted(), rows.shape[0], 0
            if self.window is not None:
                window = check_count(
                    self.window, "window", n - 1, f"one fewer than the {n} sample(s)"
                )
            check_choice(self.linkage, "linkage", LINKAGES)
            check_choice(self.shift, "shift", SHIFTS)
            _check_size(rows)
            with Inputs(X=rows):
                self.clusters_, self.scores_, self.linkage_ = cluster_shapes(
                    np.asarray(rows), labels, wanted, self.linkage, self.shift, window
                )
            self._score_name = "minus the mean distance" if labels is None else "Fisher's ratio"
            varying = np.flatnonzero(self.clusters_ >= 0)
            constant = np.flatnonzero(self.clusters_ < 0)
            ranked = varying[best_first(self.scores_[varying])]
            best = ranked[np.unique(self.clusters_[ranked], return_index=True)[1]]
            self._keep(np.concatenate([best, constant])[:wanted])
        return self

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the dendrogram, with the cut and the chosen features.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastcross.plots.feature_scores import plot_dendrogram

        names, leaves = np.array(self._feature_names(), object), self.clusters_ >= 0
        return plot_dendrogram(self.linkage_, self.support_[leaves], list(names[leaves]), ax)

    def plot_scores(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each feature's score, with the chosen ones marked.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        return super().plot(ax)


def _check_size(rows: Rows) -> None:
    n, width = rows.shape
    pairs, remedy = width * (width - 1) // 2, "wrap the selector in HierarchicalSelector"
    if width > MOST_FEATURES:
        raise ValueError(
            f"X has {width:,} features, whose distances would take {pairs * 8 / 1e9:,.1f} GB, and "
            f"shape selection takes at most {MOST_FEATURES:,}: {remedy}"
        )
    check_memory(
        pairs + n * (width + 24), "the shapes and their distances", f"use fewer rows, or {remedy}"
    )
