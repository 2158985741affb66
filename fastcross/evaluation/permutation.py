"""Is a held-out error better than chance?"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from fastcross.cross.estimator import Labelled
from fastcross.data.arrays import Array, Data
from fastcross.data.indexing import sized, without_ids
from fastcross.data.labels import as_labels, class_labels, encode_labels
from fastcross.data.pairing import aligned
from fastcross.data.seeds import Seed, as_generator
from fastcross.data.targets import as_targets
from fastcross.evaluation.folds import CV
from fastcross.evaluation.leave_out import leave_out
from fastcross.evaluation.regression import RegressionResult, is_cross_regressor
from fastcross.evaluation.results import HeldOutResult
from fastcross.runtime.checks import check_choice, check_count
from fastcross.runtime.progress import progress
from fastcross.runtime.records import Record


@dataclass(frozen=True, eq=False, repr=False)
class PermutationResult(Record):
    """A held-out error, beside those on shuffled data. For a regressor they are RMSEs.

    Attributes
    ----------
    error : float
        The error on the real data.
    null_errors : ndarray of shape (n_permutations,)
        The error after each shuffle.
    p_value : float
        The share of all the runs, the real one included, that did as well as the real one.

    See Also
    --------
    permutation_test : Returns this.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastcross import LinearClassifier, permutation_test
    >>> X, y = load_iris(return_X_y=True)
    >>> result = permutation_test(LinearClassifier(ridge=0), X, y, n_permutations=9)
    >>> result.error, result.p_value
    (0.02, 0.1)
    """

    error: float
    null_errors: Array

    @property
    def p_value(self) -> float:
        return float(1 + (self.null_errors <= self.error).sum()) / (1 + len(self.null_errors))

    def plot(self, ax: Any = None) -> Any:
        """Draw the errors on shuffled data, and the real one.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastcross.plots.evaluation import plot_null

        return plot_null(self.null_errors, self.error, self.p_value, ax)

    def __repr__(self) -> str:
        return (
            f"PermutationResult(error={self.error:.4f}, chance={self.null_errors.mean():.4f}, "
            f"p_value={self.p_value:.4g}, permutations={len(self.null_errors)})"
        )


def permutation_test(
    estimator: BaseEstimator, X: Data, y: Data, *, reference: Data = None, labelled: Labelled | None = None,
    cv: CV = "loo", groups: Data = None, shuffle: str = "labels", n_permutations: int = 199,
    random_state: Seed = 0,
) -> PermutationResult:  # fmt: skip
    """Test whether a held-out error is better than chance, by repeating it on shuffled data.

    Each run is a call of `leave_out`, and resolves its own "auto".

    Parameters
    ----------
    estimator : classifier or CrossRegressor
        The model to test, which is left as it is.
    X : array-like of shape (n_samples, n_features)
        The rows; for a cross estimator, their measured view.
    y : array-like of shape (n_samples,)
        Their labels, or a regressor's targets. None may be missing.
    reference : array-like of shape (n_samples, n_reference_features), default=None
        The reference view of the rows, for a cross estimator.
    labelled : tuple of (rows, labels), default=None
        More labelled reference rows, as in `leave_out`. They are not shuffled.
    cv : int, "loo", splitter or iterable of (train, test) indices, default="loo"
        The folds, as in `leave_out`.
    groups : array-like of shape (n_samples,), default=None
        A name for each row. Rows are shuffled within their groups. If each group has one label, as
        with several rows per person, whole groups trade labels instead, or groups of one size trade
        their rows of `X`.
    shuffle : {"labels", "pairs"}, default="labels"
        "labels" asks whether the classes can be told apart at all. "pairs" shuffles `X` against the
        reference rows and labels, and asks whether the measured view says anything about them.
    n_permutations : int, default=199
        The number of shuffles. The least possible p-value is ``1 / (1 + n_permutations)``.
    random_state : int, numpy.random.Generator or None, default=0
        Seeds the shuffles.

    Returns
    -------
    PermutationResult
        The errors and the p-value.

    See Also
    --------
    leave_out : One run.
    CCA.significance : Test the correlations between the views, without labels.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import LinearClassifier, permutation_test
    >>> X, y = load_wine(return_X_y=True)
    >>> permutation_test(LinearClassifier(ridge=0), X, y, n_permutations=19).p_value
    0.05
    """
    check_choice(shuffle, "shuffle", ("labels", "pairs"))
    n_permutations = check_count(n_permutations, "n_permutations")
    if shuffle == "pairs" and reference is None:
        raise ValueError("shuffle='pairs' needs the reference view")
    X, y, reference, groups = aligned(X=X, y=y, reference=reference, groups=groups)
    # With their ids, shuffled rows would be paired up again.
    X, reference = without_ids(sized(X, "X")), without_ids(sized(reference, "reference"))
    regresses, rng = is_cross_regressor(estimator), as_generator(random_state)
    labels = as_targets(y) if regresses else class_labels(y)
    kinds = (
        np.unique(labels, axis=0, return_inverse=True)[1] if regresses else encode_labels(labels)[1]
    )
    groups = None if groups is None else as_labels(groups, "groups")
    if isinstance(cv, Iterator):
        cv = list(cv)  # it would serve only once

    def run(rows: Data, classes: Array) -> HeldOutResult | RegressionResult:
        return leave_out(
            estimator, rows, classes, cv=cv, groups=groups, reference=reference, labelled=labelled
        )

    observed, null_errors = run(X, labels), np.empty(n_permutations)
    codes = np.zeros(len(labels), int)
    if groups is not None:
        codes = encode_labels(groups)[1]
    elif observed.groups is not None:  # copies that have one label are shuffled as one row
        copies = -1 - np.arange(len(labels))
        copies[np.asarray(observed.rows)] = observed.groups
        codes = np.unique(np.c_[copies, kinds], axis=0, return_inverse=True)[1]
    orders = _orders(codes, kinds.ravel(), shuffle, rng)
    with progress(n_permutations, "Permutations", "run") as bar:
        for index, order in enumerate(islice(orders, n_permutations)):
            if shuffle == "labels":
                null_errors[index] = run(X, labels[order]).error
            else:
                null_errors[index] = run(without_ids(_safe_indexing(X, order)), labels).error
            bar.update()
    return PermutationResult(observed.error, null_errors)


def _orders(
    groups: Array, labels: Array, shuffle: str, rng: np.random.Generator
) -> Iterator[Array]:
    """Endless shuffles: for each row, the row whose label, or whose measured row, it takes."""
    leaders, sizes = np.unique(groups, return_index=True)[1], np.bincount(groups)[groups]
    one_label_each = (labels[leaders][groups] == labels).all()
    by_group, by_size = np.argsort(groups, kind="stable"), np.lexsort((groups, sizes))
    while True:
        order = np.empty_like(by_group)
        if not one_label_each:  # within each group
            order[by_group] = np.lexsort((rng.random(len(groups)), groups))
        elif shuffle == "labels":  # between whole groups
            order = rng.permutation(leaders)[groups]
        else:  # between whole groups of one size
            order[by_size] = np.lexsort((rng.permutation(len(leaders))[groups], sizes))
        yield order
