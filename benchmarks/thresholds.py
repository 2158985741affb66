"""Derive the crossovers of fastcross/runtime/thresholds.py on this machine.

Usage: python -m benchmarks.thresholds [NAME ...]

Each threshold is tried at several multiples of its value, on jobs whose sizes lie around it. The
table gives the geometric mean of the jobs' times, over that of the best multiple.
"""

import sys
from functools import partial
from timeit import repeat
from unittest.mock import patch

import numpy as np

from benchmarks.data import noise
from fastcross import Moments, SearchIndex, nearest, pairwise_mahalanobis
from fastcross.kernels.columns import finite_columns, partial_extents
from fastcross.kernels.projection import Projection
from fastcross.runtime import thresholds
from fastcross.runtime.products import product

MULTIPLES = 0.25, 0.5, 1, 2, 4
SIZES = 0.35, 0.7, 1.4, 2.8  # one between each two multiples


def search(n, m, width, k=1):
    return partial(nearest, noise(n, width, "float32"), noise(m, width, "float32", seed=1), k)


def project(work):
    return partial(Projection(np.zeros(48), noise(48, 48)), noise(work // 8192, 48))


# For each threshold, a job that has this size by the threshold's own measure.
JOBS = {
    "SMALL_JOB": project,
    "HEAD_START": lambda work: project(thresholds.SMALL_JOB + 2 * work),
    "PRODUCT_BLOCK": lambda rows: partial(product, noise(8 * rows, 400), noise(400, 400)),
    "THREADED_CHECK": lambda items: partial(finite_columns, np.arange(4), noise(items // 64, 64)),
    "SMALL_SEARCH": lambda work: search(work // 150_000, 1500, 50),
    "PREFILTER_SETUP": lambda work: search(work // 25_000, 300, 48),
    "FEW_QUERIES": lambda n: search(n, 5000, 32),
    "LONGEST_SHORTLIST": lambda k: search(500, 5000, 32, k),
    "WIDEST_SHORTLIST": lambda width: search(500, 100, width),
    "CODED_QUERIES": lambda n: search(n, 20_000, 128),
    "CODED_ITEMS": lambda items: search(500, items // 64, 64),
    "CODED_SCAN": lambda size: partial(
        SearchIndex(noise(size // 1024, 128)).search, noise(1, 128, seed=1)
    ),
    "NARROWEST_CODES": lambda width: search(500, 50_000, width),
    "FEW_ROWS": lambda n: partial(pairwise_mahalanobis, noise(n, 64), noise(10_000, 64, seed=1)),
    "WIDE_SCATTER": lambda width: partial(Moments.of, noise(3000, width)),
    "NARROW_ROWS": lambda width: partial(partial_extents, noise(200_000, width)),
}


def relative_times(name):
    value = getattr(thresholds, name)
    times = np.full((len(SIZES), len(MULTIPLES)), np.inf)
    for row, size in zip(times, SIZES, strict=True):
        job = JOBS[name](max(round(size * value), 1))
        for _ in range(2):  # in turns, so that drift in the machine's speed falls on all alike
            for column, multiple in enumerate(MULTIPLES):
                with patch.object(thresholds, name, int(multiple * value)):
                    row[column] = min(row[column], *repeat(job, number=1, repeat=3))
    means = np.exp(np.log(times).mean(axis=0))
    return means / means.min()


def main(names):
    print(f"{'':26}{'now':>12}{'best':>12}", *(f"{f'×{m:g}':>6}" for m in MULTIPLES))
    for name in names:
        value, times = getattr(thresholds, name), relative_times(name)
        best = int(MULTIPLES[times.argmin()] * value)
        print(f"{name:26}{value:12,}{best:12,}", *(f"{time:6.2f}" for time in times), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or JOBS)
