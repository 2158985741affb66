"""What a scorer of left-out rows is, and what it returns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastcross.classifiers.class_folds import Counts
from fastcross.cross.classifier import CrossClassifier
from fastcross.data.arrays import Array
from fastcross.kernels.softmax import probabilities


class Held(NamedTuple):
    """Held-out results. The first axis is for variants of the model that share the work."""

    probabilities: Array | None  # (variants, folds, classes)
    best: Array  # (variants, folds)
    stable: Array  # (folds,)

    @classmethod
    def sure(cls, shares: Array | None, best: Array) -> "Held":
        """One variant, in which nothing was subtracted."""
        return cls(None if shares is None else shares[None], best[None], np.ones(len(best), bool))

    def only_where(self, stable: Array) -> "Held":
        return self._replace(stable=self.stable & stable)

    @classmethod
    def of(cls, scores: Array, stable: Array) -> "Held":
        stack = scores if scores.ndim == 3 else scores[None]
        shares = probabilities(stack)
        return cls(shares, shares.argmax(axis=2), stable & np.isfinite(shares[..., 0]).all(axis=0))


class Scorer(NamedTuple):
    score: Callable[[slice], Held]
    items: int  # about how many numbers a fold needs at once
    threads: int | None = None


def counts_of(classifier: Any) -> Counts:
    return Counts(classifier._model, getattr(classifier, "priors", False) is None)


def bridge_items(fitted: CrossClassifier) -> int:
    """About how many numbers one fold's bridge takes, if it has CCA or PCA."""
    solution = fitted._channel or fitted.bridge_._solution
    views = solution.measured, solution.reference
    widest = max(len(view.scatter) for view in views)
    if fitted.bridge_._pca() == (None, None):
        return 3 * widest * len(solution.correlations)
    return 4 * widest * max(view.whitener.shape[1] for view in views)
