"""Bounds on the Bayes error, from Bhattacharyya distances."""

from typing import Any, NamedTuple, cast

import numpy as np

from fastcross.data.arrays import Array, Data
from fastcross.data.tables import Names, are_text, by_column, column_names, keys_of
from fastcross.runtime.records import stored_tuple


@stored_tuple
class ErrorBounds(NamedTuple):
    """Bounds on the Bayes error, as the named tuple (lower, upper).

    Attributes
    ----------
    lower : float or ndarray of shape (n_problems,)
        No classifier errs less often than this.
    upper : float or ndarray of shape (n_problems,)
        The best classifier errs no more often than this.

    See Also
    --------
    error_bounds : Returns this.

    Examples
    --------
    >>> from fastcross import error_bounds
    >>> bounds = error_bounds([0, 1, 2])
    >>> bounds.upper.round(2)
    array([0.5 , 0.18, 0.07])
    """

    lower: float | Array
    upper: float | Array


def error_bounds(bhattacharyya_distance: Data, priors: Data = None) -> ErrorBounds:
    """Bound the error of the best possible classifier, from Bhattacharyya distances.

    For two classes with the priors π₁ and π₂, and BC = exp(-distance), the bounds are (1 - √(1 - 4
    π₁π₂ BC²)) / 2 and √(π₁π₂) BC. For more, the upper bound is summed over all pairs, but is at
    most ``1 - 1 / n_classes``. The lower is summed over the spanning tree of pairs that makes it
    largest.

    Parameters
    ----------
    bhattacharyya_distance : float, or array-like of shape (n_classes, n_classes) or (n_problems,)
        The distance between two classes, or a table from `separability`. A vector is that many
        problems of two classes.
    priors : array-like of shape (n_classes,) or mapping, default=None
        The classes' probabilities, which sum to 1. None makes them equal. A mapping or a Series
        goes by its labels: sorted, or as the frame of distances has them.

    Returns
    -------
    ErrorBounds
        The named tuple (lower, upper).

    See Also
    --------
    separability : The distances between the classes of labelled rows.
    forecast : The error of a particular cross classifier.

    Examples
    --------
    >>> from fastcross import error_bounds
    >>> lower, upper = error_bounds(0.5)
    >>> round(lower, 3), round(upper, 3)
    (0.102, 0.303)
    """
    distances = _as_distances(bhattacharyya_distance)
    priors = _in_class_order(priors, column_names(bhattacharyya_distance))
    shares = _as_priors(priors, len(distances) if distances.ndim == 2 else 2)
    if distances.ndim == 2:
        lower, upper = _pair_bounds(distances, shares[:, None], shares)
        guessing = 1 - 1 / len(shares)
        return ErrorBounds(_heaviest_tree(lower), min(float(np.triu(upper, 1).sum()), guessing))
    lower, upper = _pair_bounds(distances, shares[0], shares[1])
    return ErrorBounds(lower, upper) if distances.ndim else ErrorBounds(lower.item(), upper.item())


def _pair_bounds(distances: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Bounds on the overlap ∫ min(π₁p₁, π₂p₂) of two classes with the priors ``first`` and ``second``.

    The upper is u = √(π₁π₂) BC. The lower is (s - r) / 2, with s = π₁ + π₂ and r = √(s² - 4u²). It is
    computed as 2u² / (s + r), which does not cancel.
    """
    upper = np.sqrt(first * second) * np.exp(-distances)
    root = np.sqrt((first - second) ** 2 - 4 * first * second * np.expm1(-2 * distances))
    return 2 * upper**2 / np.maximum(first + second + root, 1e-300), upper


def _heaviest_tree(weights: Array) -> float:
    """The weight of the heaviest spanning tree, by Prim's method.

    Root any tree at the class that wins at some point: each edge's min(πp) is at most its child's
    πp, and those add up to the error there. So the edges' overlaps add up to at most the error.
    """
    reach, outside, total = weights[0].copy(), np.arange(len(weights)) > 0, 0.0
    for _ in range(len(weights) - 1):
        joined = np.where(outside, reach, -1).argmax()
        total, outside[joined] = total + reach[joined], False
        np.maximum(reach, weights[joined], out=reach)
    return float(total)


def _as_distances(given: Data) -> Array:
    name, distances = "bhattacharyya_distance", np.asarray(given)
    if distances.dtype.kind not in "fiu" or not distances.size:
        raise ValueError(f"{name} must be a number or a table of numbers, not {given!r}")
    if not distances.min() >= 0:
        raise ValueError(f"{name} must be at least 0, but holds {distances.min()}")
    if distances.ndim > 1:
        if distances.shape != (len(distances),) * 2:
            raise ValueError(f"{name} must be (classes, classes), but has shape {distances.shape}")
        symmetric = (distances == distances.T).all() or np.allclose(distances, distances.T)
        if not symmetric or distances.diagonal().max() > 1e-8:
            raise ValueError(
                f"{name} must be symmetric with 0 on its diagonal, as separability(X, y) is"
            )
    return distances.astype(np.float64, copy=False)


def _in_class_order(priors: Data, columns: Names) -> Data:
    """Priors by label go by the columns of the distances if those are labels, and else sorted."""
    labels = keys_of(priors)
    if labels is None:
        return priors
    shared = set(columns or ()) & set(labels)
    named = len(shared) == len(labels) == len(columns or ()) or (shared and are_text(columns))
    return by_column(priors, columns if named else sorted(cast("list[Any]", labels)), "priors")


def _as_priors(priors: Data, classes: int) -> Array:
    if priors is None:
        return np.full(classes, 1 / classes)
    shares = np.asarray(priors)
    if shares.shape != (classes,) or shares.dtype.kind not in "fiu":
        raise ValueError(f"priors must be {classes} numbers, one per class, not {priors!r}")
    if not (shares.min() >= 0 and abs(shares.sum() - 1) <= 1e-6):
        raise ValueError(f"priors must be at least 0 and sum to 1, not {priors!r}")
    return shares / shares.sum(dtype=np.float64)
