"""Seeded quasi-Monte Carlo points, in independent replicates whose spread gives the error."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastcross.validation import Array, check_count, check_memory

REPLICATES = 8
_BITS = 30


def check_sampling(samples: Any, seed: Any) -> None:
    check_count(samples, "samples", 2**_BITS, "the length of the Sobol sequence")
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a whole number of at least 0, not {seed!r}")


def uniform_replicates(samples: int, width: int, seed: int) -> Iterator[Array]:
    """Sobol points in the open unit cube, under a fresh random digital shift each time.

    Together they are ``samples`` points, rounded up to a power of two.
    """
    from scipy.stats import qmc  # slow to import

    exponent = (-(-int(samples) // REPLICATES) - 1).bit_length()
    check_memory(4 * REPLICATES * width << exponent, "the points", "ask for fewer samples")
    points = qmc.Sobol(width, scramble=False, bits=_BITS).random_base2(exponent)
    digits = (points * 2**_BITS).astype(np.int32)
    for shift in np.random.default_rng(seed).integers(2**_BITS, size=(REPLICATES, width)):
        yield ((digits ^ shift.astype(np.int32)) + 0.5) / 2**_BITS


def standard_error(estimates: Array) -> float:
    """Of the mean of one estimate from each replicate."""
    return float(estimates.std(ddof=1) / np.sqrt(len(estimates)))
