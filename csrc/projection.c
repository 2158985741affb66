/* An affine map of rows. A row's result does not depend on the rows around it. */

#include "tile.h"

enum { BATCH = 64, DEPTH = 256, SMALL_MATRIX = 2048 };

/* out = (rows - origin) @ matrix + offset, with the matrix in panels of one strip of columns.
 * `work` holds BATCH * DEPTH numbers. */
KERNEL void project_rows(const void *rows, int64_t size, int64_t n, int64_t width,
                         const double *origin, const double *panels, const double *offset,
                         int64_t columns, double *work, double *out)
{
    /* Under a small matrix, short batches let the next rows arrive while these are multiplied. */
    int64_t batch = width * columns <= SMALL_MATRIX ? ROW_PADDING : BATCH;
    for (int64_t first = 0; first < n; first += batch) {
        int64_t count = smaller(batch, n - first);
        for (int64_t i = first; i < first + count; i++)
            for (int64_t j = 0; j < columns; j += DOUBLE_LANES)
                store_first(out + i * columns + j, load_first(offset + j, columns - j), columns - j);
        for (int64_t start = 0; start < width; start += DEPTH) {
            int64_t depth = smaller(DEPTH, width - start);
            for (int64_t i = 0; i < round_up(count, TILE_ROWS); i++) {
                int64_t at = (first + smaller(i, count - 1)) * width + start;
                prefetch_items(rows, size, at + ROW_PADDING * width, depth);
                centre_row(rows, size, at, origin + start, depth, work + i * depth);
            }
            for (int64_t j = 0; j < columns; j += DOUBLE_STRIP)
                for (int64_t i = 0; i < count; i += TILE_ROWS) {
                    double_tile tile = zero_tile();
                    multiply(&tile, panels + j * width + start * DOUBLE_STRIP, DOUBLE_STRIP,
                             work + i * depth, depth, 1, depth);
                    add_tile(&tile, out + (first + i) * columns + j, columns, count - i, columns - j);
                }
        }
    }
}
