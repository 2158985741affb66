"""Canonical correlations: the singular values of two views' whitened cross scatter."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.linalg.ties import runs
from fastcross.linalg.tolerances import NOISE, TIE
from fastcross.linalg.views import View

_NO_CORRELATION = 10 * NOISE
_SLIGHT_CORRELATION = 1e-3  # above the rounding of a direction that only a ridge fills


def canonical_weights(
    measured: View, reference: View, cross: Array, components: int | None
) -> tuple[Array, Array, Array]:
    """The falling correlations ρ, and the weights B and A that give variates of unit variance."""
    whitened = measured.whitener.T @ cross @ reference.whitener
    left, rho, right = np.linalg.svd(whitened, full_matrices=False)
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
    b, a = measured.whitener @ left[:, :count] * unit, reference.whitener @ right[:, :count] * unit
    a_signs = b_signs = reference.signs(a)
    if correlated < count:
        b_signs = np.where(np.arange(count) < correlated, a_signs, measured.signs(b))
    return rho[:count], b * b_signs, a * a_signs
