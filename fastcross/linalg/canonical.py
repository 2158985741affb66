"""Canonical correlations: the singular values of two views' whitened cross scatter."""

import numpy as np
from scipy.linalg import eigh

from fastcross.data.arrays import Array
from fastcross.linalg.ties import runs
from fastcross.linalg.tolerances import LEAST_GAP, NOISE, TIE
from fastcross.linalg.views import View
from fastcross.runtime.products import gram, product

_NO_CORRELATION = 10 * NOISE
_SLIGHT_CORRELATION = 1e-3  # above the rounding of a direction that only a ridge fills
_FEW = 4  # directions for each component, from which the leading ones are found sooner alone


def canonical_weights(
    measured: View, reference: View, cross: Array, components: int | None
) -> tuple[Array, Array, Array]:
    """The falling correlations ρ, and the weights B and A that give variates of unit variance."""
    whitened = product(product(measured.whitener.T, cross), reference.whitener)
    left, rho, right = _leading(whitened, components) or np.linalg.svd(
        whitened, full_matrices=False
    )
    count, rho = len(rho[:components]), np.minimum(rho, 1)
    if rho[count - 1] < _SLIGHT_CORRELATION:  # a ridge can hide a low rank
        count = min(count, measured.rank(), reference.rank())
    correlated = int(np.count_nonzero(rho > _NO_CORRELATION))
    if correlated < count:  # every direction that is left ties at 0
        left, _, right = np.linalg.svd(whitened)
    right = right.T

    gaps = -np.diff(rho[:correlated])
    for run in runs(gaps <= TIE * np.minimum(rho, 1 - rho)[: len(gaps)] + NOISE, count):
        turn = reference.break_tie(reference.whitener @ right[:, run], count - run.start)
        left[:, run], right[:, run] = left[:, run] @ turn, right[:, run] @ turn
    if correlated < count:  # nothing pairs these, so each view orders its own
        for view, rest in ((measured, left[:, correlated:]), (reference, right[:, correlated:])):
            rest[:] = rest @ view.break_tie(view.whitener @ rest, count - correlated)

    unit = np.sqrt(measured.freedom())
    b = product(measured.whitener, left[:, :count]) * unit
    a = product(reference.whitener, right[:, :count]) * unit
    a_signs = b_signs = reference.signs(a)
    if correlated < count:
        b_signs = np.where(np.arange(count) < correlated, a_signs, measured.signs(b))
    return rho[:count], b * b_signs, a * a_signs


def _leading(matrix: Array, count: int | None) -> tuple[Array, Array, Array] | None:
    """The first few singular triplets, from the leading eigenvectors of the smaller Gram matrix.

    Squaring multiplies their error by ρ₁ / ρ. So the result is None unless the last ρ is a tenth of
    the first or more, and stands clear of the next.
    """
    size = min(matrix.shape)
    if count is None or _FEW * (count + 8) > size:
        return None
    tall = matrix if len(matrix) > size else matrix.T
    values, vectors = eigh(gram(tall), subset_by_index=(size - count - 1, size - 1))
    if len(values) <= count:  # LAPACK can miss some of a cluster
        return None
    following, last, first = np.sqrt(values.clip(0))[[0, 1, -1]]
    if last < max(first / 10, _SLIGHT_CORRELATION) or last - following < LEAST_GAP * first:
        return None
    left, rho, turn = np.linalg.svd(tall @ vectors[:, 1:], full_matrices=False)
    right = turn @ vectors[:, 1:].T
    return (left, rho, right) if tall is matrix else (right.T, rho, left.T)
