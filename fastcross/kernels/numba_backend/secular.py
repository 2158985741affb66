"""Chosen eigenpairs of (diag(poles) - e eᵀ)a = μ(1 - u uᵀ)a, for many e and u, one root per lane.

Root j lies between poles j - 1 and j + 1, and is sought as its offset from pole j, which is kept
out of the sums. With a[j] = 1, the other entries are (e alpha - μ u beta) / (pole - μ), where
alpha = e·a and beta = u·a solve a 2 × 2 system; what is left of row j is the residual. The signs of
that residual and of the system's determinant tell on which side the root lies.
"""

from math import inf

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, Vector, inline
from fastcross.kernels.numba_backend.vector import (
    DOUBLE_STRIP,
    absolute,
    bits,
    choose,
    fmadd,
    load,
    minimum,
    on_stack,
    smaller,
    splat,
    square_root,
    store,
    store_first,
)

MOST_STEPS = 60
CONVERGED = 1e-13
CERTIFIED = 1e-11
SIX_STRIPS = 6 * DOUBLE_STRIP


@inline
def find_root(
    gaps: Doubles, e: Doubles, u: Doubles, width: int, pole: Vector, own_e: Vector, own_u: Vector,
    gap_below: Vector, gap_above: Vector, inverses: Doubles,
) -> tuple[Vector, ...]:  # fmt: skip
    """Newton's method inside a shrinking bracket. ``inverses`` is left with 1 / (pole - μ)."""
    offset, most = splat(0.0), minimum(-gap_below, pole)
    least = choose(gap_above < inf, -gap_above, minimum(pole - 1.0, offset))
    step = 0
    while True:
        step += 1
        ee = eu = uu = ee2 = eu2 = uu2 = splat(0.0)
        mu = pole - offset
        for i in range(width):
            inverse = 1.0 / (load(gaps + i * DOUBLE_STRIP) + offset)
            de, du = inverse * e[i], inverse * u[i]
            store(inverses + i * DOUBLE_STRIP, inverse)
            ee, eu, uu = fmadd(de, e[i], ee), fmadd(de, u[i], eu), fmadd(du, u[i], uu)
            ee2, eu2, uu2 = fmadd(de, de, ee2), fmadd(de, du, eu2), fmadd(du, du, uu2)
        a, b = 1.0 - ee, 1.0 + mu * uu
        determinant = a * b + mu * eu * eu
        reciprocal = 1.0 / determinant
        alpha = (b * own_e - mu * eu * own_u) * reciprocal
        beta = (a * own_u + eu * own_e) * reciprocal
        pull = mu * beta
        residual = offset - own_e * alpha + own_u * pull
        norm = (
            1.0 + alpha * alpha * ee2 - 2.0 * alpha * pull * eu2 + pull * pull * uu2 - beta * beta
        )
        # The step is for residual * determinant with the two neighbouring poles multiplied out.
        growth = (a * (uu + mu * uu2) - ee2 * b + eu * (eu + 2.0 * mu * eu2)) * reciprocal
        slope = norm - residual * (growth - 1.0 / (gap_below + offset) - 1.0 / (gap_above + offset))
        on_branch = determinant > 0.0
        past = (on_branch & (residual < 0.0)) | (~on_branch & (a < 0.0))
        least, most = choose(past, offset, least), choose(past, most, offset)
        tolerance, after = CONVERGED * absolute(offset), offset - residual / slope
        done = on_branch & (absolute(residual) <= tolerance * square_root(norm))
        done |= most - least <= tolerance / 256.0
        if step == MOST_STEPS or not bits(~done):
            return offset, alpha, beta, residual, on_branch
        inside = (determinant * slope > 0.0) & (after > least) & (after < most)
        offset = choose(done, offset, choose(inside, after, (least + most) / 2.0))


def pencil_roots(
    poles: Doubles, width: int, e: Doubles, u: Doubles, n: int, first: int, count: int,
    work: Doubles, roots: Doubles, vectors: Doubles, stable: Integers,
) -> None:  # fmt: skip
    """Roots first to first + count - 1, from the lowest, and their vectors, (n, width, count).

    The vectors have unit norm under 1 - u uᵀ. ``stable`` is cleared for a problem whose vectors
    fail a residual test. The poles rise. ``work`` holds 3 * width strips.
    """
    gaps, weights, entries = work, work + width * DOUBLE_STRIP, work + 2 * width * DOUBLE_STRIP
    pole = on_stack(work, SIX_STRIPS)
    below, above, spacing = pole + DOUBLE_STRIP, pole + 2 * DOUBLE_STRIP, pole + 3 * DOUBLE_STRIP
    own_e, own_u = pole + 4 * DOUBLE_STRIP, pole + 5 * DOUBLE_STRIP
    for start in range(0, count, DOUBLE_STRIP):
        for lane in range(DOUBLE_STRIP):
            j = first + smaller(start + lane, count - 1)
            pole[lane] = poles[j]
            below[lane] = poles[j - 1] - poles[j] if j else -inf
            above[lane] = poles[j + 1] - poles[j] if j + 1 < width else inf
            spacing[lane] = poles[smaller(j + 1, width - 1)] - (poles[j - 1] if j else 0.0)
            for i in range(width):
                gaps[i * DOUBLE_STRIP + lane] = inf if i == j else poles[i] - poles[j]
                weights[i * DOUBLE_STRIP + lane] = 1 / (abs(poles[i] - poles[j]) + spacing[lane])
        for problem in range(n):
            es, us = e + problem * width, u + problem * width
            for lane in range(DOUBLE_STRIP):
                j = first + smaller(start + lane, count - 1)
                own_e[lane], own_u[lane] = es[j], us[j]
            offset, found_alpha, found_beta, residual, on_branch = find_root(
                gaps, es, us, width, load(pole), load(own_e), load(own_u), load(below), load(above),
                entries,
            )  # fmt: skip
            mu = load(pole) - offset
            pull = mu * found_beta
            alpha = beta = norm = e_reach = u_reach = splat(0.0)
            for i in range(width):
                at = i * DOUBLE_STRIP
                entry = load(entries + at) * (found_alpha * es[i] - pull * us[i])
                entry = choose(load(gaps + at) == inf, 1.0, entry)
                store(entries + at, entry)
                alpha, beta = fmadd(entry, es[i], alpha), fmadd(entry, us[i], beta)
                norm = fmadd(entry, entry, norm)
                e_reach = fmadd(load(weights + at), abs(es[i]), e_reach)
                u_reach = fmadd(load(weights + at), abs(us[i]), u_reach)
            scale = 1.0 / square_root(norm - beta * beta)
            error = absolute(alpha - found_alpha) * e_reach + absolute(mu * beta - pull) * u_reach
            error += absolute(residual) / load(spacing)
            if bits(~(on_branch & (error * scale < CERTIFIED))):
                stable[problem] = 0
            store_first(roots + problem * count + start, mu, count - start)
            for i in range(width):
                to = vectors + (problem * width + i) * count + start
                store_first(to, load(entries + i * DOUBLE_STRIP) * scale, count - start)
