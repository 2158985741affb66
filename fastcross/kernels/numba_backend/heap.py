"""Heaps of the k nearest rows so far. Of equal distances, the higher index is farther."""

from math import inf

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, inline, shared
from fastcross.kernels.numba_backend.vector import smaller

LONGEST_SORT = 64


@inline
def farther(a: float, i: int, b: float, j: int) -> bool:
    return (a > b) | ((a == b) & (i > j))


@shared
def sink(
    distances: Doubles, indices: Integers, k: int, at: int, distance: float, index: int
) -> None:
    """Put an entry at index ``at`` of a heap that keeps the farthest on top, and let it sink."""
    child = 2 * at + 1
    while child < k:
        if child + 1 < k:
            child += farther(
                distances[child + 1], indices[child + 1], distances[child], indices[child]
            )
        if not farther(distances[child], indices[child], distance, index):
            break
        distances[at], indices[at] = distances[child], indices[child]
        at, child = child, 2 * child + 1
    distances[at], indices[at] = distance, index


@inline
def offer(
    distances: Doubles, indices: Integers, k: int, seen: int, distance: float, index: int
) -> None:
    """Offer a heap the entry that follows ``seen`` others. The first k fill it from the bottom."""
    if distance <= distances[0] and farther(distances[0], indices[0], distance, index):
        sink(distances, indices, k, k - 1 - smaller(seen, k - 1), distance, index)


@inline
def clear_heaps(distances: Doubles, indices: Integers, count: int) -> None:
    for at in range(count):
        distances[at], indices[at] = inf, 0


@shared
def sort_heap(distances: Doubles, indices: Integers, k: int) -> None:
    """A long heap is left as it is, because the caller sorts it faster."""
    if k > LONGEST_SORT:
        return
    for last in range(k - 1, 0, -1):
        distance, index = distances[last], indices[last]
        distances[last], indices[last] = distances[0], indices[0]
        sink(distances, indices, last, 0, distance, index)
