"""Is a held-out error better than chance?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from fastcross.estimators.base import class_labels
from fastcross.evaluation.leave_out import leave_out
from fastcross.progress import progress
from fastcross.validation import Array, as_labels, check_choice, check_count, encode_labels


@dataclass(frozen=True, eq=False, repr=False)
class PermutationResult:
    """The held-out ``error``, and the ``null_errors`` of the shuffled data sets."""

    error: float
    null_errors: Array

    @property
    def p_value(self) -> float:
        """The share of all the runs, the real one included, that did as well as the real one."""
        return float(1 + (self.null_errors <= self.error).sum()) / (1 + len(self.null_errors))

    def plot(self, ax: Any = None) -> Any:
        """Draw the null errors and the real one, and return the axes."""
        from fastcross.plots.evaluation import plot_null

        return plot_null(self.null_errors, self.error, self.p_value, ax)

    def __repr__(self) -> str:
        return (
            f"PermutationResult(error={self.error:.4f}, chance={self.null_errors.mean():.4f}, "
            f"p_value={self.p_value:.4g}, permutations={len(self.null_errors)})"
        )


def permutation_test(
    estimator: Any, X: Any, y: Any, *, reference: Any = None, labelled: Any = None, cv: Any = "loo",
    groups: Any = None, shuffle: str = "labels", n_permutations: int = 199, random_state: Any = 0,
) -> PermutationResult:  # fmt: skip
    """Compare the error of `leave_out` with those on shuffled data. Each run resolves its own "auto".

    Parameters
    ----------
    shuffle : "labels" or "pairs"
        "labels" asks whether the classes can be told apart at all. "pairs" shuffles X against the
        reference rows and labels, and asks whether the measured view says anything about them.
    groups : optional
        Rows are shuffled within their groups. If each group has one label, as with several rows per
        person, whole groups trade labels instead, or groups of one size trade their rows of X.
    random_state : a seed or a NumPy generator
    """
    check_choice(shuffle, "shuffle", ("labels", "pairs"))
    n_permutations = check_count(n_permutations, "n_permutations")
    if shuffle == "pairs" and reference is None:
        raise ValueError("shuffle='pairs' needs the reference view")
    labels, rng = class_labels(y), np.random.default_rng(random_state)
    if not (isinstance(cv, str | int | np.integer) or hasattr(cv, "split")):
        cv = list(cv)  # a generator of folds would serve only once

    def error(rows: Any, classes: Array) -> float:
        return leave_out(
            estimator, rows, classes, cv=cv, groups=groups, reference=reference, labelled=labelled
        ).error

    observed, null_errors = error(X, labels), np.empty(n_permutations)
    codes = (
        np.zeros(len(labels), int)
        if groups is None
        else encode_labels(as_labels(groups, "groups"))[1]
    )
    grouped, leaders = np.argsort(codes, kind="stable"), np.unique(codes, return_index=True)[1]
    by_group, sizes = (labels[leaders][codes] == labels).all(), np.bincount(codes)[codes]
    with progress(n_permutations, "Permutations", "run") as bar:
        for run in range(n_permutations):
            order = np.empty_like(grouped)
            if by_group and shuffle == "labels":
                order = rng.permutation(leaders)[codes]
            elif by_group:
                order[np.lexsort((codes, sizes))] = np.lexsort(
                    (rng.permutation(len(leaders))[codes], sizes)
                )
            else:
                order[grouped] = np.lexsort((rng.random(len(codes)), codes))
            null_errors[run] = (
                error(X, labels[order])
                if shuffle == "labels"
                else error(_safe_indexing(X, order), labels)
            )
            bar.update()
    return PermutationResult(observed, null_errors)
