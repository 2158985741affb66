/* Cholesky factorisation of DOUBLE_STRIP matrices at once, one per lane. */
#pragma once

#include "vector.h"

INLINE int64_t triangle(int64_t row) { return row * (row + 1) / 2 * DOUBLE_STRIP; }

/* `lower` holds a lower triangle by rows, one strip per entry, and then a vector as row `width`.
 * That row becomes L^-1 vector, and `pivots` the squared diagonal of L: their product is the
 * determinant. The triangle is overwritten. */
INLINE void factor_lanes(double *lower, int64_t width, double *pivots)
{
    for (int64_t j = 0; j < width; j++) {
        const double *above = lower + triangle(j);
        doubles scale[PARTS] = {{0}};
        for (int64_t i = j; i <= width; i += 2) { /* two rows at a time share the loads of row j */
            double *row = lower + triangle(i), *next = lower + triangle(smaller(i + 1, width));
            EACH_PART(p) {
                int64_t lane = p * DOUBLE_LANES, end = j * DOUBLE_STRIP + lane;
                doubles first = load(row + end), second = load(next + end);
                for (int64_t at = lane; at < end; at += DOUBLE_STRIP) {
                    first = fmadd(-load(above + at), load(row + at), first);
                    second = fmadd(-load(above + at), load(next + at), second);
                }
                if (i == j) {
                    store(pivots + end, first);
                    scale[p] = 1 / square_root(first);
                }
                store(row + end, first * scale[p]);
                store(next + end, second * scale[p]);
            }
        }
    }
}
