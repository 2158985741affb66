"""Grouped means and scatter, by centred chunks merged as in Chan, Golub and LeVeque (1979)."""

from math import sqrt

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, Rows, inline, shared
from fastcross.kernels.numba_backend.lowering import TILE_ROWS
from fastcross.kernels.numba_backend.tile import (
    add_tile,
    centre_row,
    multiply,
    prefetch_items,
    zero_tile,
)
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    fmadd,
    load,
    load_first,
    on_stack,
    read_one,
    smaller,
    splat,
    square_root,
    store,
    store_first,
    total,
)

CHUNK, BAND, AHEAD = 128, 256, 16


@inline
def centre_chunk(
    weighted: bool, weights: Doubles, work: Doubles, stride: int, count: int, width: int,
    seen: float, mean: Doubles, diagonal: int, out: Doubles,
) -> float:  # fmt: skip
    """Centre ``count`` rows of ``work`` on their own mean, and multiply each by its weight's root.

    The running mean, of the mass ``seen``, moves. One more row holds the merge term, so that
    the products of all count + 1 rows are the gain in scatter. The rows go to ``out`` in panels;
    with ``diagonal``, their squares are added to it instead. Returns the rows' mass.
    """
    mass, roots = 0.0 if weighted else float(count), on_stack(work, CHUNK)
    for i in range(0, count if weighted else 0, DOUBLE_STRIP):
        some = load_first(weights + i, count - i)
        mass += total(some)
        store(roots + i, square_root(some))
    share = mass / (seen + mass)
    merge = sqrt(seen * share)
    for j in range(0, width, DOUBLE_STRIP):
        shift = splat(0.0)
        for i in range(count):
            value = load(work + i * stride + j)
            shift += value * weights[i] if weighted else value
        shift /= mass
        squares, panel, left = splat(0.0), out + j * (count + 1), width - j
        for i in range(count):
            centred = load(work + i * stride + j) - shift
            value = centred * roots[i] if weighted else centred
            if diagonal:
                squares = fmadd(value, value, squares)
            else:
                store(panel + i * DOUBLE_STRIP, value)
        value = shift * merge
        if diagonal:
            store_first(out + j, load_first(out + j, left) + fmadd(value, value, squares), left)
        else:
            store(panel + count * DOUBLE_STRIP, value)
        store_first(mean + j, load_first(mean + j, left) + shift * share, left)
    return mass


@shared
def add_products(
    panels: Doubles, count: int, width: int, first: int, last: int, scatter: Doubles
) -> None:
    """Columns ``first`` to ``last`` of the lower triangle.

    One panel stays in the first-level cache while it meets a band of others, which stay in the second.
    """
    for band in range(first, width, BAND):
        for j in range(first, smaller(band + BAND, last), DOUBLE_STRIP):
            for i in range(max(j, band), smaller(band + BAND, width), TILE_ROWS):
                for r in range(TILE_ROWS):
                    prefetch_items(scatter, 8, (i + r) * width + j, DOUBLE_STRIP + 1)
                lane = i % DOUBLE_STRIP
                strips, scalars = panels + j * count, panels + ((i - lane) * count + lane)
                tile = multiply(zero_tile(), strips, DOUBLE_STRIP, scalars, 1, DOUBLE_STRIP, count)
                add_tile(tile, scatter + i * width + j, width, width - i, width - j)


def mirror_lower(matrices: Doubles, count: int, width: int, first: int, last: int) -> None:
    """Copy columns ``first`` to ``last`` of each lower triangle over those rows of the upper one."""
    for index in range(count):
        matrix = matrices + index * width * width
        for start in range(first, last, DOUBLE_STRIP):
            for j in range(start, width):
                for i in range(start, smaller(start + DOUBLE_STRIP, j)):
                    matrix[i * width + j] = matrix[j * width + i]


def accumulate_moments(
    left: Rows, left_size: int, left_width: int, right: Rows, right_size: int, right_width: int,
    order: Integers, ends: Integers, groups: int, weighted: int, weights: Doubles, diagonal: int,
    work: Doubles, stride: int, panels: Doubles, masses: Doubles, means: Doubles, scatter: Doubles,
    scatter_step: int, first: int, last: int,
) -> None:  # fmt: skip
    """Add rows to running moments. A row is left[i] beside right[i].

    Group g has the rows order[ends[g - 1]:ends[g]] and the scatter at g * scatter_step. Only the
    lower triangle is right, in the whole strips of columns from ``first`` to ``last``; with
    ``diagonal`` there is one number per feature. ``work`` holds CHUNK zeroed rows of ``stride``.
    Unless ``diagonal``, ``panels`` has room for one row more.
    If ``weighted``, row i has the positive weight weights[i].
    """
    width, gathered = left_width + right_width, on_stack(work, CHUNK)
    for g in range(groups):
        mean = means + g * width
        for start in range(ends[g - 1] if g else 0, ends[g], CHUNK):
            count = smaller(CHUNK, ends[g] - start)
            if masses[g] == 0:
                for j in range(left_width):
                    mean[j] = read_one(left, left_size, order[start] * left_width + j)
                for j in range(right_width):
                    mean[left_width + j] = read_one(
                        right, right_size, order[start] * right_width + j
                    )
            for i in range(count):
                row, out = order[start + i], work + i * stride
                soon = order[smaller(start + i + AHEAD, ends[groups - 1] - 1)]
                if weighted:
                    gathered[i] = weights[row]
                prefetch_items(left, left_size, soon * left_width, smaller(left_width, BAND))
                prefetch_items(right, right_size, soon * right_width, smaller(right_width, BAND))
                centre_row(left, left_size, row * left_width, mean, left_width, out)
                beside = out + left_width
                centre_row(
                    right, right_size, row * right_width, mean + left_width, right_width, beside
                )
            own = scatter + g * scatter_step
            target = own if diagonal else panels
            chunk = work, stride, count, width, masses[g], mean, diagonal, target
            if weighted:
                masses[g] += centre_chunk(True, gathered, *chunk)
            else:
                masses[g] += centre_chunk(False, gathered, *chunk)
            if not diagonal:
                add_products(panels, count + 1, width, first, last, own)
