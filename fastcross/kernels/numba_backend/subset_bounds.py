"""Branch and bound for the subset whose classes are furthest apart.

Dropping a feature is a step of Cholesky elimination on the inverse covariances, and keeping one is
the same step on the covariances. Each of these two sides has a stack of levels. A level holds, for
every feature, what the criterion would become with that feature's step.

The models are the classes and then the mean of each pair. A level is rows of ``stride`` numbers:
the criterion; pivots and the eliminated column of each model; gaps and distances of each pair.
"""

from math import sqrt

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, inline, shared
from fastcross.kernels.numba_backend.exp_log import exp_lanes, log_lanes
from fastcross.kernels.numba_backend.vector import DOUBLE_STRIP as STRIP
from fastcross.kernels.numba_backend.vector import fmadd, load, smaller, splat, store

DEPTH, NODES, FACTORED = range(3)  # the counters

# matrices, levels, sign, pairs, classes, pair_count, features, stride, saturate
Side = tuple[Doubles, Doubles, float, Integers, int, int, int, int, int]


@inline
def level(side: Side, depth: int) -> Doubles:
    _, levels, _, _, classes, pair_count, _, stride, _ = side
    return levels + depth * (1 + 2 * classes + 4 * pair_count) * stride


@shared
def descend(side: Side, depth: int, j: int) -> None:
    """Fill the level after ``depth``, by eliminating feature j."""
    matrices, _, sign, pairs, classes, pair_count, features, stride, saturate = side
    models = classes + pair_count
    columns = (1 + models) * stride
    gaps = columns + models * stride
    distances = gaps + pair_count * stride
    old, new = level(side, depth), level(side, depth + 1)
    for m in range(models):
        pivots, gap = (1 + m) * stride, gaps + (m - classes) * stride
        scale = 1 / sqrt(old[pivots + j])
        for i in range(0, stride, STRIP):
            column = load(matrices + (m * features + j) * stride + i)
            for above in range(depth):
                earlier = level(side, above + 1) + columns + m * stride
                column = fmadd(load(earlier + i), -earlier[j], column)
            column *= scale
            store(new + columns + m * stride + i, column)
            store(new + pivots + i, fmadd(-column, column, load(old + pivots + i)))
            if m >= classes:
                store(new + gap + i, fmadd(column, -old[gap + j] * scale, load(old + gap + i)))
    for i in range(0, stride, STRIP):
        criterion, diagonals = splat(0.0), new + stride + i
        for pair in range(pair_count):
            mean = load(diagonals + (classes + pair) * stride)
            apart = load(new + gaps + pair * stride + i)
            first, second = pairs[2 * pair], pairs[2 * pair + 1]
            product = load(diagonals + first * stride) * load(diagonals + second * stride)
            distance = old[distances + pair * stride + j] + sign / 8 * apart * apart / mean
            distance += 0.25 * log_lanes(mean * mean / product)
            store(new + distances + pair * stride + i, distance)
            criterion += -exp_lanes(-distance) if saturate else distance
        store(new + i, criterion)


@inline
def sort_by_value(order: Integers, first: int, count: int, values: Doubles) -> None:
    """Sort order[first:count] by rising value. It is nearly sorted already."""
    for i in range(first + 1, count):
        feature, index = order[i], i
        while index > first and values[order[index - 1]] > values[feature]:
            order[index] = order[index - 1]
            index -= 1
        order[index] = feature


@inline
def complete(
    keeping: Side, order: Integers, count: int, wanted: int, factored: Integers,
    counters: Integers, best: Doubles, chosen: Integers,
) -> None:  # fmt: skip
    """Keep order[:wanted - 1], and try each of the rest as the last feature."""
    depth = 0
    while depth < smaller(counters[FACTORED], wanted - 1) and factored[depth] == order[depth]:
        depth += 1
    while depth < wanted - 1:
        factored[depth] = order[depth]
        descend(keeping, depth, order[depth])
        depth += 1
        counters[NODES] += 1
    counters[FACTORED] = depth
    values = level(keeping, depth)
    for i in range(depth, count):
        if values[order[i]] > best[0]:
            best[0] = values[order[i]]
            for index in range(depth):
                chosen[index] = order[index]
            chosen[depth] = order[i]


def bound_subsets(
    inverses: Doubles, covariances: Doubles, dropped_levels: Doubles, kept_levels: Doubles,
    pairs: Integers, classes: int, pair_count: int, features: int, stride: int, saturate: int,
    wanted: int, nodes: Integers, factored: Integers, counters: Integers, limit: int,
    best: Doubles, chosen: Integers,
) -> int:  # fmt: skip
    """Search until the tree is exhausted, and return 1, or until counters[NODES] reaches ``limit``.

    The node at each depth is (kept, next, order...): the features that are left, of which the
    first ``kept`` must stay. Its child i keeps order[:i] and drops order[i]; ``next`` is the child
    to visit, or ``wanted`` in a node that has not been looked at.
    """
    shape = (pairs, classes, pair_count, features, stride, saturate)
    dropping = (inverses, dropped_levels, -1.0) + shape  # noqa: RUF005  (Numba has no unpacking)
    keeping = (covariances, kept_levels, 1.0) + shape  # noqa: RUF005
    while counters[DEPTH] >= 0:
        depth = counters[DEPTH]
        node = nodes + depth * (features + 2)
        count = features - depth
        values = level(dropping, depth)
        order, kept = node + 2, node[0]
        if node[1] == wanted:
            needed = kept  # features without which the best so far cannot be beaten
            for i in range(kept, count):
                needed += values[order[i]] <= best[0]
            node[1] = -1 if needed > wanted else wanted - 2
            if needed <= wanted:
                sort_by_value(order, kept, count, values)
                complete(keeping, order, count, wanted, factored, counters, best, chosen)
        i = node[1]
        if i < kept or values[order[i]] <= best[0] or count == wanted:
            counters[DEPTH] -= 1
            continue
        if counters[NODES] >= limit:
            return 0
        child = node + features + 2
        child[0], child[1] = i, wanted
        for index in range(count - 1):
            child[2 + index] = order[index + (index >= i)]
        descend(dropping, depth, order[i])
        node[1] -= 1
        counters[DEPTH] += 1
        counters[NODES] += 1
    return 1
