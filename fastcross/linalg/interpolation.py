"""Scores of folds whose matrices differ by a few numbers, and not only by outer products.

A row's weight changes the divisors of every covariance, and a variance changes in every direction.
Such a number moves little from fold to fold, and the scores are analytic in it. So they are found
for a few fixed values, which all folds share, and Newton's polynomial gives each fold its own.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.groups import members
from fastcross.linalg.tolerances import FOLD_ERROR, NOISE

Scored = tuple[Array, Array]  # scores (folds, classes), and the folds that are stable
Folds = slice | Array
Evaluate = Callable[[tuple[float, ...], Folds], Scored]

# Leja's points: any first few of them interpolate about as well as Chebyshev's.
_NODES = np.array([0.0, 1.0, -1.0, 0.577, -0.659, -0.839, 0.87, 0.306, -0.322])
_MOST_KINDS = 2 * len(_NODES)  # so few values are each solved by themselves


def interpolated(evaluate: Evaluate, parameters: Sequence[Array]) -> Scored:
    """The scores of each fold at its own values of the finite ``parameters``.

    ``evaluate(values, folds)`` gives those of some folds at common values.
    """

    def solve(fixed: tuple[float, ...], folds: Folds) -> Scored:
        if len(fixed) == len(parameters):
            return evaluate(fixed, folds)
        every = parameters[len(fixed)]
        values = every[folds]
        low, high = float(values.min()), float(values.max())
        if high - low <= NOISE * abs(high):
            return solve((*fixed, high), folds)
        middle, radius = (high + low) / 2, (high - low) / 2
        distinct, kinds = np.unique(values, return_inverse=True)
        if len(distinct) > _MOST_KINDS:
            found = _polynomial(
                lambda node: solve((*fixed, middle + radius * node), folds),
                (values - middle) / radius,
            )
            if found:
                return found
            kinds = (values > middle).astype(np.intp)
        groups, indices = members(kinds), np.arange(len(every))[folds]
        parts = [solve(fixed, indices[group]) for group in groups]
        scores = np.empty((parts[0][0].shape[1], len(values))).T
        stable = np.empty(len(values), bool)
        for group, part in zip(groups, parts, strict=True):
            scores[group], stable[group] = part
        return scores, stable

    return solve((), slice(None))


def _polynomial(at: Callable[[float], Scored], places: Array) -> Scored | None:
    """Add terms until the next would vanish. None if they do not, so that the range must be split."""
    total, stable = at(_NODES[0])
    # Scores matter up to a term per fold, and less the further they are behind the best.
    best = np.arange(len(total)), total.argmax(axis=1)
    total = total - total[best][:, None]
    differences, basis, importance, last = [total.copy()], 1.0, 1 / (1 - total), 0.0
    for count, node in enumerate(_NODES[1:], 1):
        difference, kept = at(node)
        difference = difference - difference[best][:, None]
        for earlier, other in zip(differences, _NODES, strict=False):
            difference -= earlier
            difference /= node - other
        differences.append(difference)
        basis = basis * (places - _NODES[count - 1])
        total += difference * basis[:, None]
        stable = stable & kept & np.isfinite(total).all(axis=1)
        size = np.abs(difference * importance).max(axis=1)[stable].max(initial=0)
        if size < FOLD_ERROR / 100 or (count > 2 and size * size < FOLD_ERROR / 100 * last):
            return total, stable
        if count > 2 and size > last / 4:
            break
        last = size
    return None
