/* An affine map of rows. A row's result does not depend on the rows around it. */

#include "tile.h"

enum { BATCH = 64, DEPTH = 256, SMALL_MATRIX = 2048 };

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
            multiply_panels(work, stride, count, depth, panels, start, width, offset, columns,
                            out + first * columns);
        }
    }
}

/* The same to the last bit, with rows in the lanes, for a matrix of one panel.
 * `step` is as in pack_either_order, and `work` holds one strip per feature and one more. */
KERNEL void project_to_few(const void *rows, int64_t size, int64_t step, int64_t n, int64_t width,
                           const double *origin, const double *panels, const double *offset,
                           int64_t columns, double *work, double *out)
{
    double *sums = work + width * DOUBLE_STRIP;
    for (int64_t first = 0; first < n; first += DOUBLE_STRIP, out += DOUBLE_STRIP * columns) {
        int64_t count = smaller(DOUBLE_STRIP, n - first);
        pack_either_order(rows, size, step, first, n - first, width, work);
        for (int64_t j = 0; j < width; j++) EACH_PART(p) {
            double *at = work + j * DOUBLE_STRIP + p * DOUBLE_LANES;
            store(at, load(at) - origin[j]);
        }
        for (int64_t c = 0; c < columns; c += TILE_ROWS)
            for (int64_t start = 0; start < width; start += DEPTH) {
                double_tile tile = zero_tile();
                multiply(&tile, work + start * DOUBLE_STRIP, DOUBLE_STRIP, panels + start * DOUBLE_STRIP + c, 1,
                         DOUBLE_STRIP, smaller(DEPTH, width - start));
                EACH_ROW(r) if (c + r < columns) {
                    double *to = out + c + r;
                    EACH_PART(p) store(sums + p * DOUBLE_LANES, tile.at[r][p]);
                    for (int64_t i = 0; i < count; i++)
                        to[i * columns] = (start ? to[i * columns] : offset[c + r]) + sums[i];
                }
            }
    }
}
