"""Blends of the covariances of pairs of Gaussians.

The kernel gives their log-determinants, and the squared distance of the means under them.
"""

from math import log

from fastcross.kernels.numba_backend.cholesky import factor_lanes, triangle
from fastcross.kernels.numba_backend.compiling import Doubles, inline
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    fmadd,
    load,
    on_stack,
    smaller,
    splat,
    store,
)


@inline
def log_product(pivots: Doubles, width: int) -> float:
    """The logarithm of a lane's product of pivots, taken whenever the product would leave the range."""
    total, product = 0.0, 1.0
    for j in range(width):
        pivot = pivots[j * DOUBLE_STRIP]
        if 1e-300 < product * pivot < 1e300:
            product *= pivot
        else:
            total += log(pivot)
    return total + log(product)


def blend_pairs(
    means: Doubles, covariances: Doubles, width: int, first: int, count: int, earlier: Doubles,
    later: Doubles, work: Doubles, squared: Doubles, log_determinants: Doubles,
) -> None:  # fmt: skip
    """Each Gaussian j of the ``count`` from ``first``, at most DOUBLE_STRIP, against each i < j.

    The pair's index is j (j - 1) / 2 + i, and its blend is earlier[index] Pi + later[index] Pj.
    ``work`` holds (width + 1) * (width + 3) strips.
    """
    panel, lower, pivots = work, work + triangle(width + 1), work + 2 * triangle(width + 1)
    gap = lower + triangle(width)
    own, other = on_stack(work, DOUBLE_STRIP), on_stack(work, DOUBLE_STRIP)
    for lane in range(DOUBLE_STRIP):
        at = (first + smaller(lane, count - 1)) * width
        for r in range(width):
            for c in range(r + 1):
                panel[triangle(r) + c * DOUBLE_STRIP + lane] = covariances[(at + r) * width + c]
            panel[triangle(width) + r * DOUBLE_STRIP + lane] = means[at + r]
    for i in range(first + count - 1):
        for lane in range(DOUBLE_STRIP):
            j = first + lane
            index, used = j * (j - 1) // 2 + i, lane < count and i < j
            own[lane] = earlier[index] if used else 0.0
            other[lane] = later[index] if used else 1.0
        own_weight, other_weight = load(own), load(other)
        for r in range(width):
            row = covariances + (i * width + r) * width
            for c in range(r + 1):
                at = triangle(r) + c * DOUBLE_STRIP
                store(lower + at, fmadd(other_weight, load(panel + at), own_weight * row[c]))
            at = triangle(width) + r * DOUBLE_STRIP
            store(lower + at, load(panel + at) - means[i * width + r])
        factor_lanes(lower, width, pivots)
        norms = splat(0.0)
        for r in range(width):
            value = load(gap + r * DOUBLE_STRIP)
            norms = fmadd(value, value, norms)
        store(own, norms)
        for j in range(first if i < first else i + 1, first + count):
            squared[j * (j - 1) // 2 + i] = own[j - first]
            log_determinants[j * (j - 1) // 2 + i] = log_product(pivots + (j - first), width)
