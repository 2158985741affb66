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
