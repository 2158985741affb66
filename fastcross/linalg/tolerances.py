"""Where rounding would decide an answer: singular matrices, cancellation, and ties."""

from fastcross.data.arrays import Array

ROUNDING = 1e-15  # the relative error of a sum or an eigenvalue: a few units in the last place

# Singular matrices. Of the largest eigenvalue, this share cannot be told from 0.
NOISE = 100 * ROUNDING
LEAST_RIDGE = 100 * NOISE  # of the diagonal: it makes any scatter regular


def is_regular(inflations: Array, noise: float = NOISE) -> Array:
    """Whether matrices can be inverted, from the largest variance inflation of each.

    That is a feature's variance over what the other features leave of it, so units do not matter.
    NaN, from a Cholesky factorisation that failed, is not regular.
    """
    return inflations < 1 / noise


# Cancellation. A fold is *stable* if its downdate equals a refit to within this.
FOLD_ERROR = 1e-9


def _least_kept(subtractions: int, condition: float) -> float:
    """The share k of a sum that must be left, for a fold to be stable.

    A subtraction that leaves k multiplies the relative error by 1 / k, and solving with the result
    multiplies it by a condition number. So condition · ROUNDING / k^subtractions ≤ FOLD_ERROR.
    """
    return float((condition * ROUNDING / FOLD_ERROR) ** (1 / subtractions))


LEAST_KEPT = _least_kept(1, 10)  # 1e-5, of the whitened direction that loses the most
LEAST_KEPT_TWICE = _least_kept(2, 1)  # 1e-3, where what is left is downdated again
LEAST_KEPT_BY_FEATURE = _least_kept(1, 1e4)  # 1e-2: a feature alone hides the condition number

# Ties. Rounding turns two eigenvectors by ROUNDING over the relative gap between their values.
# Below LEAST_GAP that passes FOLD_ERROR, so the fold is refitted. Below TIE a fit counts the values
# as equal, which is far enough down that no stable fold is treated so.
LEAST_GAP = ROUNDING / FOLD_ERROR
TIE = LEAST_GAP / 100


class NoDowndateError(Exception):
    """No downdate covers this model, or this data: its folds must be refitted."""
