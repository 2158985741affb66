"""What a downdate gives for a block of left-out rows.

With c = n / (n - 1), leaving out a centred row z takes c·zzᵀ from a scatter and moves the mean by
-z / (n - 1). A fold is *stable* if no such subtraction cancelled in it. The driver refits the rest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastcross.classifiers.model import ClassifierModel
from fastcross.data.arrays import Array, Rows
from fastcross.kernels.softmax import probabilities


class FoldScores(NamedTuple):
    """The first axis is for variants of the model that share the work."""

    probabilities: Array | None  # (variants, folds, classes)
    best: Array  # (variants, folds): the index of the predicted class, or a regression's targets
    stable: Array  # (folds,)

    @classmethod
    def of(cls, scores: Array, stable: Array) -> "FoldScores":
        """From log probabilities that are right up to a term per fold."""
        shares = probabilities(scores if scores.ndim == 3 else scores[None])
        return cls(shares, shares.argmax(axis=2), stable & np.isfinite(shares[..., 0]).all(axis=0))

    @classmethod
    def unchanged(cls, model: ClassifierModel, rows: Rows) -> "FoldScores":
        """Of a model that the folds leave as it is."""
        predictions, shares, classes = model.outcome(rows)
        order = np.argsort(classes)
        best = order[np.searchsorted(classes, predictions, sorter=order)]
        return cls(None if shares is None else shares[None], best[None], np.ones(len(best), bool))

    def only_where(self, stable: Array) -> "FoldScores":
        return self._replace(stable=self.stable & stable)


class Scorer(NamedTuple):
    """``score(rows)`` gives the results of the folds that each leave out one of those rows."""

    score: Callable[[slice], FoldScores]
    items: int  # about how many numbers a fold needs at once
    thread_safe: bool = True
