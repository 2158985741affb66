"""Blends of the covariances of all pairs of Gaussians."""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, aligned
from fastcross.runtime import thresholds
from fastcross.runtime.threads import cut, run_tasks


def suits_kernel(count: int, width: int) -> bool:
    """Whether enough lanes would be in use to beat LAPACK on one pair at a time."""
    return count > 3 and width <= min(thresholds.WIDEST_BLEND, 8 * count)


def blend_all_pairs(
    means: Array, covariances: Array, earlier: Array, later: Array
) -> tuple[Array, Array]:
    """dᵀM⁻¹d and ln|M|, for d = μj - μi and M = earlier Pi + later Pj.

    There is one weight of each kind, and one result, for each (j, i) of ``tril_indices(count, -1)``.
    The results are not finite where M is not positive definite.
    """
    count, width = means.shape
    pairs = count * (count - 1) // 2
    if covariances.shape != (count, width, width) or not earlier.shape == later.shape == (pairs,):
        raise ValueError(f"the covariances or the weights do not match means {means.shape}")
    means, covariances = np.ascontiguousarray(means), np.ascontiguousarray(covariances)
    squared, log_determinants = np.empty((2, pairs))

    def fill(strips: list[slice]) -> None:
        work = aligned((width + 1) * (width + 3) * DOUBLE_STRIP)
        for strip in strips:
            kernel("blends.blend_pairs")(
                means, covariances, width, strip.start, strip.stop - strip.start, earlier, later,
                work, squared, log_determinants,
            )  # fmt: skip

    strips = cut(count, DOUBLE_STRIP)[::-1]  # the later ones have more pairs
    small = pairs * (width + 4) ** 3 < thresholds.SMALL_JOB
    run_tasks(fill, [strips] if small else [[strip] for strip in strips])
    return squared, log_determinants
