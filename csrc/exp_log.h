/* The exponential and the natural logarithm of each lane, good to a few units in the last place. */
#pragma once

#include "vector.h"

static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;
static const double WHOLE = 0x1.8p52; /* adding it rounds to a whole number, kept in the low bits */

typedef uint64_t double_bits __attribute__((vector_size(VECTOR_BYTES)));

INLINE doubles power_of_two(doubles whole) { return (doubles)((double_bits)(whole + (WHOLE + 1023)) << 52); }

INLINE doubles binary_exponent(doubles x)
{
    return (doubles)((double_bits)x >> 52 | (double_bits)splat(WHOLE)) - (WHOLE + 1023);
}

/* For x up to 700. Anything below -700 counts as -700. */
INLINE doubles exp_lanes(doubles x)
{
    x = maximum(x, splat(-700));
    doubles whole = fmadd(x, splat(M_LOG2E), splat(WHOLE)) - WHOLE;
    doubles rest = fmadd(whole, splat(-LN2_LOW), fmadd(whole, splat(-LN2_HIGH), x));
    double coefficient = 1.0 / 479001600; /* 1 / 12! */
    doubles series = splat(coefficient);
    UNROLLED for (int term = 12; term > 0; term--) {
        coefficient *= term;
        series = fmadd(series, rest, splat(coefficient));
    }
    return series * power_of_two(whole);
}

/* For x from 1e-300 to 1e300, by ln m = 2 artanh((m - 1) / (m + 1)) with m near 1. */
INLINE doubles log_lanes(doubles x)
{
    doubles whole = binary_exponent(x * M_SQRT2), unit = power_of_two(whole);
    doubles ratio = (x - unit) / (x + unit), square = ratio * ratio, series = splat(2.0 / 19);
    UNROLLED for (int odd = 17; odd > 0; odd -= 2) series = fmadd(series, square, splat(2.0 / odd));
    return fmadd(whole, splat(M_LN2), series * ratio);
}
