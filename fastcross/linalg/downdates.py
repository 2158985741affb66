"""What a scatter's whitener and eigenvectors become when it loses eeᵀ, for many e at once.

Each row of ``lost`` is the e of one fold. Results have the folds on their first axis.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from fastcross.data.arrays import Array
from fastcross.data.weights import freedom_of
from fastcross.kernels.secular import Eigenpairs, largest_of_downdate, lowest_of_pencil
from fastcross.linalg.tolerances import LEAST_GAP, LEAST_KEPT, NOISE, ROUNDING


class Spectra(NamedTuple):
    values: Array  # (folds, count), falling
    axes: Array  # (folds, coordinates, count)
    sizes: Array  # how many of them each fold keeps
    stable: Array


class Removal(NamedTuple):
    """Columns that say what it does to rows of mass N, if the centred row z leaves with the weight w.

    The mean moves by -step·z, the row is then reach·z from it, and the scatter loses root²·zzᵀ.
    """

    step: Array  # w / (N - w)
    reach: Array
    root: Array
    freedom: Array  # that the scatter has left

    @classmethod
    def of(
        cls, mass: float, count: int, weights: Array | float = 1.0, rows: Array | int = 1
    ) -> "Removal":
        left = mass - np.reshape(weights, (-1, 1))
        step = np.reshape(weights, (-1, 1)) / left
        freedom = freedom_of(left, count - np.reshape(rows, (-1, 1)))
        return cls(step, 1 + step, np.sqrt(mass * step), freedom)


def kept_shares(lost: Array) -> Array:
    """1 - eᵀe: what a whitened scatter keeps along e. It is in proportion to 1 less the leverage."""
    return 1 - np.vecdot(lost, lost)


def downdated_whiteners(lost: Array) -> tuple[Array, Array]:
    """(1 - eeᵀ)^(-1/2), and which folds are stable.

    With k = 1 - eᵀe, the share that is kept along e, the matrix is 1 + eeᵀ / (k + √k).
    """
    kept = kept_shares(lost)
    share = np.maximum(kept, LEAST_KEPT)[:, None]
    outer = (lost / (share + np.sqrt(share)))[:, :, None] * lost[:, None]
    return outer + np.eye(lost.shape[1]), kept > LEAST_KEPT


def downdated_spectra(whole: Array, lost: Array, count: int, share: float | None) -> Spectra:
    """The ``count`` leading eigenpairs of diag(whole) - eeᵀ, where ``whole`` falls.

    A fold keeps those that have not vanished with its row, and no more than hold ``share`` of its
    trace. It is unstable if one of them has cancelled, or ties with the next.
    """
    values, axes, stable = largest_of_downdate(whole, lost, count)
    kept = values > LEAST_KEPT * whole[:count]
    # A value that is rounding beside the largest has vanished, unless it was nearly so before.
    vanished = (values < 10 * ROUNDING * whole[0]) & (whole[:count] > NOISE / LEAST_KEPT * whole[0])
    sizes = kept.sum(axis=1)
    stable &= kept[:, 0] & (kept | vanished).all(axis=1)
    if share is not None:
        needed = share * (whole.sum() - np.vecdot(lost, lost))
        too_few = (values.cumsum(axis=1) < needed[:, None]).sum(axis=1)
        stable &= too_few < count
        sizes = np.minimum(too_few + 1, sizes)
    floors = (1 - LEAST_GAP) * values
    clear = np.column_stack(
        [values[:, 1:] < floors[:, :-1], _values_above(floors[:, -1], whole, lost) == count]
    )
    stable &= (clear | (np.arange(count) >= sizes[:, None])).all(axis=1)
    return Spectra(values, axes, sizes, stable)


def _values_above(limits: Array, whole: Array, lost: Array) -> Array:
    """How many eigenvalues of each fold's diag(whole) - eeᵀ lie above its limit t.

    They interlace with ``whole``. So they are as many as it has above t, less one if the secular
    function 1 - Σe² / (whole - t) is negative.
    """
    gaps = whole - limits[:, None]
    return np.count_nonzero(gaps > 0, axis=1) - (np.vecdot(lost / gaps, lost) > 1)


def downdated_pencils(poles: Array, e: Array, u: Array, count: int, stable: Array) -> Eigenpairs:
    """The ``count`` lowest roots μ of (diag(poles) - eeᵀ) a = μ (1 - uuᵀ) a, and their vectors.

    The poles rise within [0, 1]. Of the folds that are ``stable``, those stay so whose roots do not
    tie, with each other or with the next.
    """
    roots, vectors, solved = lowest_of_pencil(poles, e, u, count)
    for fold in np.flatnonzero(stable & ~solved):  # as at repeated poles
        left = np.diag(poles) - np.outer(e[fold], e[fold])
        right = np.eye(len(poles)) - np.outer(u[fold], u[fold])
        values, axes = eigh(left, right, check_finite=False)
        roots[fold], vectors[fold] = values[:count], axes[:, :count]
    clear = roots + least_gaps(roots)
    stable = stable & (clear[:, :-1] < roots[:, 1:]).all(axis=1)
    if count < len(poles):
        stable &= _roots_below(clear[:, -1], poles, e, u) == count
    return Eigenpairs(roots, vectors, stable)


def least_gaps(squares: Array) -> Array:
    """How far values of ρ², or of 1 - ρ², must lie from their neighbours in a stable fold."""
    return LEAST_GAP * np.minimum(squares, 1 - squares) + 10 * NOISE


def _roots_below(limits: Array, poles: Array, e: Array, u: Array) -> Array:
    """How many roots of each fold's pencil lie below its limit μ, by Sylvester's law of inertia.

    With D = 1 / (poles - μ), that is #(poles < μ) - 1 plus the number of negative eigenvalues of
    [[1 - eᵀDe, -eᵀDu], [-eᵀDu, -1/μ - uᵀDu]].
    """
    inverses = 1 / (poles - limits[:, None])
    weighted = inverses * e
    first, second = 1 - np.vecdot(weighted, e), -1 / limits - np.vecdot(inverses * u, u)
    determinants = first * second - np.vecdot(weighted, u) ** 2
    return np.searchsorted(poles, limits) - 1 + np.where(determinants < 0, 1, 2 * (first < 0))


def along(rows: Array, weights: Array) -> Array:
    """Each row times its own fold's matrix: (folds, p) and (folds, p, k) give (folds, k)."""
    return (rows[:, None] @ weights)[:, 0]
