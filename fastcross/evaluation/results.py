"""The result of a held-out evaluation of a classifier."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from fastcross.data.arrays import Array
from fastcross.data.sources import source_of
from fastcross.data.weights import (
    weights_at,
)
from fastcross.runtime.checks import check_count
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class HeldOutResult(Record):
    """A classifier's held-out predictions, and their error.

    After `leave_one_out` of Dask arrays, whatever has one entry per test is a Dask array on the
    workers.

    Attributes
    ----------
    error : float
        The share of the tests that were wrong, weighted by `weights`.
    confusion : ndarray of shape (n_classes, n_classes)
        Counts of tests, with the true class in the row and the predicted one in the column.
    predictions : ndarray of shape (n_tests,)
        The held-out prediction of each test.
    probabilities : ndarray of shape (n_tests, n_classes) or None
        The held-out probabilities, if the classifier has any. A class that a fold never saw has
        probability 0.
    labels : ndarray of shape (n_tests,)
        The true class of each test.
    classes : ndarray of shape (n_classes,)
        The sorted labels: the order of `probabilities` and `confusion`.
    rows : ndarray of shape (n_tests,)
        The row of each test. They are in order if each row is tested once, and otherwise fold by
        fold.
    estimator : estimator
        Unfitted, with each "auto" as it was resolved. Refitting it in each fold gives these
        results.
    path : {"rank-one", "moments", "refit"}
        How the folds were solved: by downdating the fitted model, from the moments of each fold, or
        by calling `fit`.
    recomputed : int
        The number of folds that the rank-one path solved afresh.
    groups : ndarray of shape (n_tests,) or None
        A code that each test shares with its copies, which were held out together. None if no
        tested row has a copy.
    weights : ndarray of shape (n_tests,) or None
        The `sample_weight` of each test.

    See Also
    --------
    leave_one_out : Returns this.
    leave_out : Returns this, for any folds.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastcross import LinearClassifier, leave_one_out
    >>> X, y = load_wine(return_X_y=True)
    >>> result = leave_one_out(LinearClassifier(ridge=0), X, y)
    >>> round(result.error, 3)
    0.011
    >>> result.rows[result.predictions != result.labels]
    array([ 96, 121])
    """

    predictions: Array
    probabilities: Array | None
    labels: Array
    classes: Array
    rows: Array
    estimator: Any
    path: str
    recomputed: int = 0
    groups: Array | None = None
    _given_groups: Array | None = None  # a code for each test, from the ``groups`` of `leave_out`
    weights: Array | None = None
    _coupled: bool = False  # whether every test trained the other tests' models

    @cached_property
    def confusion(self) -> Array:
        return source_of(self.labels, self.predictions).summed(partial(_confusion, self.classes))

    @cached_property
    def error(self) -> float:
        if self.weights is not None:
            return float(np.average(np.asarray(self.predictions != self.labels), 0, self.weights))
        source = source_of(self.predictions, self.labels)
        return source.summed(lambda a, b: int(np.count_nonzero(a != b))) / len(self.labels)

    @cached_property
    def _independent_tests(self) -> float:
        """The distinct rows. Sets of copies, or weights, of sizes m count as (Σm)² / Σm² (Kish, 1965)."""
        if self.groups is not None or self.weights is not None:
            rows, firsts = np.unique(np.asarray(self.rows), return_index=True)
            codes = rows if self.groups is None else self.groups[firsts]
            sizes = np.bincount(codes, weights_at(self.weights, firsts))
            return float(sizes.sum() ** 2 / (sizes @ sizes))
        # No row is in two blocks: only leave-one-out leaves its results in blocks.
        return source_of(self.rows).summed(
            lambda rows: int(np.count_nonzero(np.bincount(rows - rows.min())))
        )

    def confidence_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return Wilson's interval for the error.

        Each row, or set of copies, counts as one test. If `groups` were given to `leave_out`, the
        tests count for less as far as a group's errors go together. After leave-one-out the
        interval is wider, since each row trained the models that tested the others.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level, between 0 and 1.

        Returns
        -------
        low : float
            The lower end.
        high : float
            The upper end.
        """
        tests = min(self._independent_tests, self._tests_by_group)
        return wilson_interval(self.error, tests / self._inflation, level)

    @cached_property
    def _inflation(self) -> float:
        """Of the error's variance, because row i sways the test of row j as j does that of i.

        The part of a test's variance that such pairs make up counts twice, as in a U-statistic
        (Hoeffding, 1948). It is the part of the model that is fitted noise, whose measure is
        (error - training error) / (chance - training error) (Efron and Tibshirani, 1997). That is 1
        on noise, and never above error / chance.
        """
        if not self._coupled:
            return 1.0
        shares = self.confusion / self.confusion.sum()
        error, chance = 1 - shares.trace(), 1 - shares.sum(axis=0) @ shares.sum(axis=1)
        return float(1 + error / chance) if error < chance else 2.0

    @cached_property
    def _tests_by_group(self) -> float:
        """As many independent tests as would give the error the variance that its groups give it."""
        if self._given_groups is None:
            return np.inf
        sizes = np.bincount(self._given_groups, self.weights)
        wrong = self.predictions != self.labels
        errors = np.bincount(
            self._given_groups, wrong if self.weights is None else wrong * self.weights
        )
        fewest, count = float(sizes.sum() ** 2 / (sizes @ sizes)), np.count_nonzero(sizes)
        if count < 2 or not 0 < self.error < 1:  # nothing shows how far they go together
            return fewest
        variance = (
            np.sum((errors - self.error * sizes) ** 2) * count / (count - 1) / sizes.sum() ** 2
        )
        return max(self.error * (1 - self.error) / variance, fewest) if variance else np.inf

    def reliability(self, bins: int = 10) -> tuple[Array, Array, Array]:
        """Compare confidence with accuracy, in equal bins of confidence.

        A test's confidence is the probability of its prediction. Empty bins are left out, and
        weights are ignored.

        Parameters
        ----------
        bins : int, default=10
            The number of bins from 0 to 1.

        Returns
        -------
        confidence : ndarray of shape (n_bins,)
            The mean confidence in each bin.
        accuracy : ndarray of shape (n_bins,)
            The share of its tests that were right.
        counts : ndarray of shape (n_bins,)
            The number of its tests.
        """
        if self.probabilities is None:
            raise ValueError(f"{self.estimator!r} has no predict_proba, and so no confidence")
        source = source_of(self.labels, self.predictions, self.probabilities)
        sums = source.summed(partial(_binned, self.classes, check_count(bins, "bins")))
        confidence, right, counts = sums[:, sums[2] > 0]
        return confidence / counts, right / counts, counts.astype(np.int64)

    def plot_reliability(self, ax: "Axes | None" = None, bins: int = 10) -> "Axes":
        """Draw accuracy against confidence. Calibrated points lie on the diagonal.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        bins : int, default=10
            The number of bins from 0 to 1.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastcross.plots.evaluation import plot_reliability

        confidence, accuracy, counts = self.reliability(bins)
        intervals = np.transpose(
            [wilson_interval(*each, 0.95) for each in zip(accuracy, counts, strict=True)]
        )
        return plot_reliability(confidence, accuracy, counts, intervals, ax)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the confusion matrix.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from fastcross.plots.evaluation import plot_confusion

        return plot_confusion(self.confusion, self.classes, f"Held-out error {self.error:.1%}", ax)

    def __repr__(self) -> str:
        low, high = self.confidence_interval()
        copies = ""
        if self.groups is not None:
            copies = f", copies held out together in {len(np.unique(self.groups))} groups"
        return (
            f"HeldOutResult(error={self.error:.4f}, 95% interval {low:.4f} to {high:.4f}, "
            f"tests={len(self.labels)}, classes={len(self.classes)}, path={self.path!r}{copies})"
        )


def wilson_interval(share: float, tests: float, level: float) -> tuple[float, float]:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level!r}")
    weight = ndtri((1 + level) / 2) ** 2 / tests
    centre = (share + weight / 2) / (1 + weight)
    half = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(float(centre - half), 0.0), min(float(centre + half), 1.0)


def _binned(classes: Array, bins: int, labels: Array, predictions: Array, shares: Array) -> Array:
    confidence = shares[np.arange(len(shares)), np.searchsorted(classes, predictions)]
    indices = np.minimum(confidence * bins, bins - 1).astype(np.intp)
    return np.array(
        [np.bincount(indices, each, bins) for each in (confidence, labels == predictions, None)]
    )


def _confusion(classes: Array, labels: Array, predictions: Array) -> Array:
    size = len(classes)
    counts = np.zeros((size, size), np.int64)
    for part in cut(len(labels), 2**20):
        true, predicted = (np.searchsorted(classes, s[part]) for s in (labels, predictions))
        np.add.at(counts.reshape(-1), true * size + predicted, 1)
    return counts
