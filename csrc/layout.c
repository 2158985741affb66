/* Getting rows ready for the other kernels. */

#include "tile.h"

enum { MOST_SAMPLED = 32, RUN = 64 };

/* Copy `width` columns of `n` items, which lie `step` apart, into rows of the same item size. */
KERNEL void rows_from_columns(const void *columns, int64_t size, int64_t step, int64_t n,
                              int64_t width, void *out)
{
    for (int64_t first = 0; first < n; first += RUN)
        for (int64_t j = 0; j < width; j += DOUBLE_LANES)
            for (int64_t i = first; i < smaller(first + RUN, n); i += DOUBLE_LANES) {
                doubles rows[DOUBLE_LANES];
                EACH_SQUARE_LINE(c) prefetch_byte(columns, ((j + c) * step + i + RUN) * size);
                read_square(columns, size, j * step + i, step, width - j, n - i, rows);
                EACH_SQUARE_LINE(r) if (i + r < n)
                    write_first(out, size, (i + r) * width + j, rows[r], width - j);
            }
}

/* Each feature's upper median over `count` <= MOST_SAMPLED rows, which lie `step` items apart.
 * Returns the widest range of a feature among them. */
KERNEL double sample_medians(const void *rows, int64_t size, int64_t step, int64_t count,
                             int64_t width, double *medians)
{
    doubles sorted[MOST_SAMPLED], ranges = splat(0);
    for (int64_t j = 0; j < width; j += DOUBLE_LANES) {
        for (int64_t i = 0; i < count; i++) {
            doubles value = read_first(rows, size, i * step + j, width - j);
            for (int64_t at = 0; at < i; at++) {
                doubles other = sorted[at];
                sorted[at] = minimum(other, value);
                value = maximum(other, value);
            }
            sorted[i] = value;
        }
        store_first(medians + j, sorted[count / 2], width - j);
        ranges = maximum(ranges, sorted[count - 1] - sorted[0]);
    }
    double widest = 0;
    for (int lane = 0; lane < DOUBLE_LANES; lane++) widest = ranges[lane] > widest ? ranges[lane] : widest;
    return widest;
}
