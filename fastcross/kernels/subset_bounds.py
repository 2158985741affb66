"""Branch and bound for the subset whose classes are furthest apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastcross.data.arrays import Array
from fastcross.kernels.backends import kernel
from fastcross.kernels.layout import DOUBLE_STRIP, aligned_zeros
from fastcross.runtime.threads import round_up

_NODES = 1  # the index of that counter, as in the kernel


class Side(NamedTuple):
    """Where elimination starts: the inverse covariances to drop features, the covariances to keep.

    The models are the classes and then the mean of each pair.
    """

    matrices: Array  # (models, features, features)
    gaps: Array  # (pairs, features): between the means; for dropping, times the inverse
    distances: Array  # (pairs,): Bhattacharyya's, on all the features or on none


class SubsetTree:
    """A search that can be paused. It maximises the sum over the pairs of B, or of -exp(-B).

    Attributes
    ----------
    chosen : the best subset so far
    finished : whether every other subset has been ruled out
    """

    def __init__(
        self, dropping: Side, keeping: Side, pairs: Array, saturate: bool, wanted: int,
        fixed: Sequence[int],
    ) -> None:  # fmt: skip
        models, features, _ = keeping.matrices.shape
        self._pairs, self._saturate = np.ascontiguousarray(pairs, np.int64), saturate
        self._stride = round_up(features, DOUBLE_STRIP)
        inverses, dropped_levels = self._stack(dropping, -1, features - wanted + 1)
        covariances, kept_levels = self._stack(keeping, 1, wanted)
        nodes = np.zeros((features - wanted + 1, features + 2), np.int64)
        nodes[0] = len(fixed), wanted, *fixed, *(j for j in range(features) if j not in fixed)
        self._counters, self._best = np.zeros(3, np.int64), np.array([-np.inf])
        self._arguments = (
            inverses, covariances, dropped_levels, kept_levels,
            self._pairs, models - len(pairs), len(pairs), features,
            self._stride, saturate, wanted, nodes, np.zeros(wanted, np.int64), self._counters,
        )  # fmt: skip
        self.chosen, self.finished = nodes[0, 2 : 2 + wanted].copy(), False

    def _criterion(self, distances: Array) -> Array:
        return (-np.exp(-np.minimum(distances, 700)) if self._saturate else distances).sum(axis=0)

    def _stack(self, side: Side, sign: int, depth: int) -> tuple[Array, Array]:
        """The padded matrices, and the levels with the first one filled in."""
        models, features, _ = side.matrices.shape
        matrices = aligned_zeros(models, features, self._stride)
        matrices[..., :features] = side.matrices
        pivots = side.matrices.diagonal(0, 1, 2)
        blends, own = pivots[models - len(self._pairs) :], pivots[self._pairs]
        gains = sign * side.gaps**2 / blends / 8 + np.log(blends**2 / own.prod(axis=1)) / 4
        distances = side.distances[:, None] + gains
        levels = aligned_zeros(depth, 1 + 2 * models + 2 * len(side.gaps), self._stride)
        levels[0, 1 : 1 + models] = 1
        levels[0, :, :features] = np.concatenate(
            [self._criterion(distances)[None], pivots, np.zeros_like(pivots), side.gaps, distances]
        )
        return matrices, levels

    @property
    def nodes(self) -> int:
        """How many eliminations have been made."""
        return int(self._counters[_NODES])

    def offer(self, subset: Sequence[int], distances: Array) -> None:
        """Take a subset that was found elsewhere, if it beats the best so far."""
        value = self._criterion(distances)
        if value > self._best[0]:
            self._best[0], self.chosen[:] = value, subset

    def search(self, limit: int) -> None:
        """Go on until the proof is finished, or `nodes` reaches ``limit``."""
        search = kernel("subset_bounds.bound_subsets")
        self.finished = bool(search(*self._arguments, limit, self._best, self.chosen))
