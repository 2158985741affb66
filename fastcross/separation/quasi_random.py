"""Seeded quasi-Monte Carlo points, in independent replicates whose spread gives the error."""

import numpy as np
from scipy.special import ndtri

from fastcross.data.arrays import Array
from fastcross.runtime.checks import check_count
from fastcross.runtime.memory import check_memory
from fastcross.runtime.threads import row_blocks, run_tasks

REPLICATES = 8
_BITS = 30
_QUANTILE_WORK = 600  # in multiply-adds


def check_sampling(samples: object, seed: object) -> None:
    check_count(samples, "samples", 2**_BITS, "the length of the Sobol sequence")
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a whole number of at least 0, not {seed!r}")


def uniform_replicates(samples: int, width: int, seed: int) -> Array:
    """Sobol points in the open unit cube, each replicate under a random digital shift of its own.

    There are ``samples`` points, rounded up to a power of two, replicate after replicate.
    """
    from scipy.stats import qmc  # slow to import

    exponent = (-(-int(samples) // REPLICATES) - 1).bit_length()
    check_memory(4 * REPLICATES * width << exponent, "the points", "ask for fewer samples")
    points = qmc.Sobol(width, scramble=False, bits=_BITS).random_base2(exponent)
    digits = (points * 2**_BITS).astype(np.int32)
    shifts = np.random.default_rng(seed).integers(2**_BITS, size=(REPLICATES, 1, width))
    cube = (digits ^ shifts.astype(np.int32)) + 0.5
    cube *= 2.0**-_BITS
    return cube.reshape(-1, width)


def standard_normal(cube: Array) -> Array:
    """The points that have these quantiles."""
    points = np.empty(cube.shape)
    blocks = row_blocks(len(cube), _QUANTILE_WORK * cube.shape[1])
    run_tasks(lambda block: ndtri(cube[block], out=points[block]), blocks)
    return points


def standard_error(estimates: Array) -> float:
    """Of the mean of one estimate from each replicate."""
    return float(estimates.std(ddof=1) / np.sqrt(len(estimates)))
