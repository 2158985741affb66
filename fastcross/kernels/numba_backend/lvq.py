"""Learning vector quantisation. Nothing is fused, so every backend takes the same steps."""

from math import exp, inf

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, inline
from fastcross.kernels.numba_backend.tile import squared_distance
from fastcross.kernels.numba_backend.vector import DOUBLE_STRIP, load, store, untyped


@inline
def pull(prototype: Doubles, row: Doubles, width: int, rate: float) -> None:
    whole = width - width % DOUBLE_STRIP
    for j in range(0, whole, DOUBLE_STRIP):
        at = load(prototype + j)
        store(prototype + j, at + (load(row + j) - at) * rate)
    for j in range(whole, width):
        prototype[j] += (row[j] - prototype[j]) * rate


def train_prototypes(
    rows: Doubles, width: int, codes: Integers, order: Integers, steps: int, prototypes: Doubles,
    owners: Integers, count: int, rate: float, fall: float, steepness: float,
) -> None:  # fmt: skip
    """Show the prototypes the rows order[:steps]. The rate falls by ``fall`` at each step.

    With a ``steepness`` of 0 the rule is LVQ1, else GLVQ.
    """
    for step in range(steps):
        row, code = rows + order[step] * width, codes[order[step]]
        friend, rival, to_friend, to_rival = 0, 0, inf, inf
        for k in range(count):
            distance = squared_distance(untyped(row), 8, 0, untyped(prototypes), 8, k, width)
            as_friend = distance if owners[k] == code else inf
            as_rival = inf if owners[k] == code else distance
            if as_friend < to_friend:
                to_friend, friend = as_friend, k
            if as_rival < to_rival:
                to_rival, rival = as_rival, k
        both = to_friend + to_rival
        if steepness == 0:
            if to_friend <= to_rival:
                pull(prototypes + friend * width, row, width, rate)
            else:
                pull(prototypes + rival * width, row, width, -rate)
        elif 0 < both < inf:
            odds = exp(-steepness * abs(to_friend - to_rival) / both)
            weight = rate * 4 * odds / ((1 + odds) * (1 + odds) * both)
            pull(prototypes + friend * width, row, width, weight * to_rival)
            pull(prototypes + rival * width, row, width, -weight * to_friend)
        rate -= fall
