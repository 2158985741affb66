"""Leave-one-out errors of every subset that is one step from a given one.

The lanes are rows of one class. In a row's fold, a class has the covariance
P + e sᵀ + s eᵀ - loss g gᵀ, and the row lies at e + reach g from its mean. P is a "model", the same
in every fold; e and s are 0 unless ``channel`` is set. A step changes the products of g, e and s
under the inverse of P by one term per feature, and those products give the score.
"""

from fastcross.kernels.numba_backend.compiling import Doubles, Integers, Vector, inline
from fastcross.kernels.numba_backend.exp_log import LN2, exp_lanes, log_lanes
from fastcross.kernels.numba_backend.vector import DOUBLE_STRIP as STRIP
from fastcross.kernels.numba_backend.vector import (
    bits,
    choose,
    fmadd,
    load,
    maximum,
    on_stack,
    smaller,
    splat,
    store,
    total,
)

GG, EE, SS, EG, SG, ES, PRODUCTS = range(7)
MOST_CANCELLATION = 1e7
NEARLY_SURE = 1e-5  # below it, -ln(1 + rest) is taken by its series
LEAST_LOG = -52 * LN2  # so that no one row outweighs the rest


@inline
def combine(weights: Doubles, panel: Doubles, length: int) -> Vector:
    even = odd = splat(0.0)
    slot = 0
    while slot + 1 < length:
        even = fmadd(load(panel + slot * STRIP), weights[slot], even)
        odd = fmadd(load(panel + (slot + 1) * STRIP), weights[slot + 1], odd)
        slot += 2
    if slot < length:
        even = fmadd(load(panel + slot * STRIP), weights[slot], even)
    return even + odd


@inline
def add_product(products: Doubles, kind: int, a: Vector, b: Vector) -> None:
    store(products + kind * STRIP, fmadd(a, b, load(products + kind * STRIP)))


@inline
def add_terms(
    products: Doubles, weights: Doubles, count: int, slots: int, filled: int, sign: float,
    panel: Doubles, channel: int, panel_size: int,
) -> None:  # fmt: skip
    """Add a term for each of ``count`` rows of weights. Row r is 0 after ``filled + r`` entries."""
    for r in range(count):
        row, length = weights + r * slots, smaller(filled + r, slots)
        g = combine(row, panel, length)
        add_product(products, GG, g * sign, g)
        if channel:
            e = combine(row, panel + panel_size, length)
            s = combine(row, panel + 2 * panel_size, length)
            add_product(products, EE, e * sign, e)
            add_product(products, SS, s * sign, s)
            add_product(products, EG, e * sign, g)
            add_product(products, SG, s * sign, g)
            add_product(products, ES, e * sign, s)


@inline
def fetch(
    feature: Doubles, vector_size: int, shift: float, c: int, channel: int, slot: Doubles,
    panel_size: int,
) -> None:  # fmt: skip
    """Copy one feature of class c's g, and of e and its s, into a slot of the class's panel."""
    store(slot, load(feature + (2 * c + 1 if channel else 0) * vector_size) + shift)
    if channel:
        store(slot + panel_size, load(feature))
        store(slot + 2 * panel_size, load(feature + (2 * c + 2) * vector_size))


@inline
def deviance(
    products: Doubles, channel: int, own: bool, reach: float, loss: float
) -> tuple[Vector, int]:
    """Distance plus the logarithm of the fold's determinant over the model's.

    With it comes a bit for each lane in which that keeps enough digits.
    """
    gg, eg, ee, volume, stable = load(products), splat(0.0), splat(0.0), splat(1.0), -1
    if not channel and not own:
        return gg, stable
    if channel:
        cross, ss = load(products + ES * STRIP) + 1.0, load(products + SS * STRIP)
        ee, eg = load(products + EE * STRIP), load(products + EG * STRIP)
        sg = load(products + SG * STRIP)
        volume = cross * cross - ee * ss
        stable &= bits(cross * cross + 1.0 < volume * MOST_CANCELLATION)
        inverse, mixed = 1.0 / volume, eg * cross - ee * sg
        gg += (eg * (ss * eg - cross * sg) - sg * mixed) * inverse
        eg, ee = mixed * inverse, ee * inverse
    if not own:
        return ee + 2.0 * eg + gg + log_lanes(volume), stable
    left, along = 1.0 - loss * gg, eg + reach * gg
    stable &= bits(left > 1 / MOST_CANCELLATION)
    distance = ee + reach * (eg + along) + loss * along * along / left
    return distance + log_lanes(volume * left), stable


@inline
def count_bits(number: int) -> int:
    count = 0
    while number:  # LLVM makes this one instruction
        number &= number - 1
        count += 1
    return count


@inline
def tally(
    scores: Doubles, classes: int, owner: int, counted: int, errors: Integers, likelihood: Doubles
) -> None:
    """Add the errors and the log-probabilities of the true class over the lanes in ``counted``."""
    own = top = load(scores + owner * STRIP)
    wrong, rest, logs = 0, splat(0.0), on_stack(scores, STRIP)
    for c in range(classes):
        score = load(scores + c * STRIP)
        wrong |= ~bits(score < own) if c < owner else bits(own < score)
        top = maximum(top, score)
    for c in range(classes):
        if c != owner:
            rest += exp_lanes(load(scores + c * STRIP) - top)
    found = own - top - log_lanes(rest + exp_lanes(own - top))
    found = choose(rest < NEARLY_SURE, rest * (0.5 * rest - 1.0), found)
    store(logs, maximum(found, LEAST_LOG))
    if counted != (1 << STRIP) - 1:
        for lane in range(STRIP):
            if not counted >> lane & 1:
                logs[lane] = 0.0
    errors[0] += count_bits(wrong & counted)
    likelihood[0] += total(load(logs))


def held_out_steps(
    vectors: Doubles, width: int, stride: int, channel: int, strips: Integers, strip_count: int,
    means: Doubles, downdates: Doubles, classes: int, subset: Integers, size: int, factors: Doubles,
    added: Integers, extra: int, weights: Doubles, terms: int, sign: float, offsets: Doubles,
    steps: int, work: Doubles, errors: Integers, likelihoods: Doubles, unstable: Integers,
) -> None:  # fmt: skip
    """See `HeldOutRows.errors` for the arrays. Each strip is (first row, class, rows).

    ``work`` holds classes * (1 + PRODUCTS + 3 * (size + extra)) strips. Rows that are too unstable
    to count are marked in unstable[strip * steps + step], one bit each.
    """
    slots, kinds = size + extra, PRODUCTS if channel else 1
    panel_size = slots * STRIP
    class_size = (3 if channel else 1) * panel_size
    scores, bases = work, work + classes * STRIP
    panels, products = bases + classes * PRODUCTS * STRIP, on_stack(work, 96)  # PRODUCTS strips
    for strip in range(strip_count):
        rows, owner = vectors + strips[3 * strip], strips[3 * strip + 1]
        centre, present = means + owner * width, (1 << strips[3 * strip + 2]) - 1
        for c in range(classes):
            panel, base = panels + c * class_size, bases + c * PRODUCTS * STRIP
            for slot in range(size):
                j = subset[slot]
                shift, to = centre[j] - means[c * width + j], panel + slot * STRIP
                fetch(rows + j * stride, width * stride, shift, c, channel, to, panel_size)
            for kind in range(kinds):
                store(base + kind * STRIP, splat(0.0))
            factor = factors + (classes + c if c == owner else c) * size * size
            add_terms(base, factor, size, size, 1, 1.0, panel, channel, panel_size)
        for step in range(steps):
            stable = -1
            for c in range(classes):
                panel, base = panels + c * class_size, bases + c * PRODUCTS * STRIP
                at = (classes + c if c == owner else c) * steps + step
                for slot in range(extra):
                    j = added[step * extra + slot]
                    shift, to = centre[j] - means[c * width + j], panel + (size + slot) * STRIP
                    fetch(rows + j * stride, width * stride, shift, c, channel, to, panel_size)
                store(products, load(base))
                if channel:
                    for kind in range(1, PRODUCTS):
                        store(products + kind * STRIP, load(base + kind * STRIP))
                change = weights + at * terms * slots
                add_terms(
                    products, change, terms, slots, size + 1, sign, panel, channel, panel_size
                )
                reach, loss = downdates[2 * c], downdates[2 * c + 1]
                found, kept = deviance(products, channel, c == owner, reach, loss)
                stable &= kept & bits(load(base) < (load(products) + 1.0) * MOST_CANCELLATION)
                store(scores + c * STRIP, offsets[at] - 0.5 * found)
            unstable[strip * steps + step] = present & ~stable
            tally(scores, classes, owner, present & stable, errors + step, likelihoods + step)
