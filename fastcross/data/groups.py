"""The members of each group, from each item's group."""

from itertools import pairwise

import numpy as np

from fastcross.data.arrays import Array


def members(codes: Array) -> list[Array]:
    """For each code from 0, the indices that have it, rising."""
    order = np.argsort(codes, kind="stable")
    edges = [0, *np.bincount(codes).cumsum().tolist()]
    return [order[start:stop] for start, stop in pairwise(edges)]
