"""The result of a held-out evaluation of a classifier."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from fastcross.data.arrays import Array
from fastcross.data.sources import source_of
from fastcross.runtime.records import Record
from fastcross.runtime.threads import cut


@dataclass(frozen=True, eq=False, repr=False)
class HeldOutResult(Record):
    """What `leave_one_out` and `leave_out` return.

    After `leave_one_out` of Dask arrays, what has one entry per test is a Dask array on the workers.

    Attributes
    ----------
    predictions, labels : the held-out and the true class of each test
    probabilities : (tests, classes), or None if the classifier has none
        A class that a fold never saw has probability 0.
    classes : sorted; the order of the probabilities and of the confusion matrix
    rows : the row of each test
        They are in order if the splitter tests each row once, and otherwise fold by fold.
    estimator : unfitted, with each "auto" as it was resolved
        Refitting it in each fold gives these results.
    path : "rank-one", "moments" or "refit"
    recomputed : how many folds the rank-one path left to the general one
    groups : a code for each test, which it shares with its copies; None if no tested row has any
        Copies, ``labelled`` ones included, were held out together.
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

    @cached_property
    def confusion(self) -> Array:
        """Counts, with the true class in the row and the predicted one in the column."""
        return source_of(self.labels, self.predictions).summed(partial(_confusion, self.classes))

    @cached_property
    def error(self) -> float:
        source = source_of(self.predictions, self.labels)
        return source.summed(lambda a, b: int(np.count_nonzero(a != b))) / len(self.labels)

    @cached_property
    def _independent_tests(self) -> float:
        """The distinct rows. Sets of copies of sizes m count as (Σm)² / Σm² (Kish, 1965)."""
        if self.groups is not None:
            sizes = np.bincount(self.groups[np.unique(np.asarray(self.rows), return_index=True)[1]])
            return float(sizes.sum() ** 2 / (sizes @ sizes))
        # No row is in two blocks: only leave-one-out leaves its results in blocks.
        return source_of(self.rows).summed(
            lambda rows: int(np.count_nonzero(np.bincount(rows - rows.min())))
        )

    def confidence_interval(self, level: float = 0.95) -> tuple[float, float]:
        """Wilson's interval for the error, counting each row, or set of copies, as one test."""
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, not {level!r}")
        weight = ndtri((1 + level) / 2) ** 2 / self._independent_tests
        centre = (self.error + weight / 2) / (1 + weight)
        half = np.sqrt(weight * self.error * (1 - self.error) + weight**2 / 4) / (1 + weight)
        return max(float(centre - half), 0.0), min(float(centre + half), 1.0)

    def plot(self, ax: Any = None) -> Any:
        """Draw the confusion matrix, and return the axes."""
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


def _confusion(classes: Array, labels: Array, predictions: Array) -> Array:
    size = len(classes)
    counts = np.zeros((size, size), np.int64)
    for part in cut(len(labels), 2**20):
        true, predicted = (np.searchsorted(classes, s[part]) for s in (labels, predictions))
        np.add.at(counts.reshape(-1), true * size + predicted, 1)
    return counts
