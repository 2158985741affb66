/* An affine map of rows. A row's result does not depend on the rows around it. */

#include "tile.h"

enum { BATCH = 64, DEPTH = 256, SMALL_MATRIX = 2048 };

/* out = base + tile, for the `count` rows by `left` columns that remain. The rows of `base` lie
 * `base_step` apart. Given few `lanes` as a constant, the compiler drops the products of the others. */
INLINE void store_tile(const double_tile *tile, int lanes, const double *base, int64_t base_step, int64_t count,
                       int64_t left, double *out, int64_t columns)
{
    EACH_ROW(r) if (r < count) EACH_PART(p) if (p * DOUBLE_LANES < lanes) {
        int64_t at = p * DOUBLE_LANES;
        doubles sum = load_first(base + r * base_step + at, left - at) + tile->at[r][p];
        store_first(out + r * columns + at, sum, left - at);
    }
}

/* out = (rows - origin) @ matrix + offset, with the matrix in panels of one strip of columns.
 * `work` holds BATCH rows of up to DEPTH numbers, in whole strips. */
KERNEL void project_rows(const void *rows, int64_t size, int64_t n, int64_t width,
                         const double *origin, const double *panels, const double *offset,
                         int64_t columns, double *work, double *out)
{
    /* Under a small matrix, short batches let the next rows arrive while these are multiplied. */
    int64_t batch = width * columns <= SMALL_MATRIX ? 2 * ROW_PADDING : BATCH;
    for (int64_t first = 0; first < n; first += batch) {
        int64_t count = smaller(batch, n - first);
        for (int64_t start = 0; start < width; start += DEPTH) {
            int64_t depth = smaller(DEPTH, width - start), stride = round_up(depth, DOUBLE_STRIP);
            for (int64_t i = 0; i < round_up(count, TILE_ROWS); i++) {
                int64_t at = (first + smaller(i, count - 1)) * width + start;
                prefetch_items(rows, size, at + 2 * ROW_PADDING * width, depth);
                for (int64_t t = 0; t < depth; t += DOUBLE_LANES) {
                    doubles centre = load_first(origin + start + t, depth - t);
                    store(work + i * stride + t, read_first(rows, size, at + t, depth - t) - centre);
                }
            }
            for (int64_t j = 0; j < columns; j += DOUBLE_STRIP)
                for (int64_t i = 0; i < count; i += TILE_ROWS) {
                    const double *panel = panels + j * width + start * DOUBLE_STRIP;
                    double *to = out + (first + i) * columns + j;
                    const double *base = start ? to : offset + j;
                    int64_t step = start ? columns : 0, left = columns - j;
                    double_tile tile = zero_tile();
                    if (left > DOUBLE_STRIP / 2) {
                        multiply(&tile, panel, DOUBLE_STRIP, work + i * stride, stride, 1, depth);
                        store_tile(&tile, DOUBLE_STRIP, base, step, count - i, left, to, columns);
                    } else {
                        multiply(&tile, panel, DOUBLE_STRIP, work + i * stride, stride, 1, depth);
                        store_tile(&tile, DOUBLE_STRIP / 2, base, step, count - i, left, to, columns);
                    }
                }
        }
    }
}
