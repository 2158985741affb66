/* All distances between two sets of rows. */

#include "tile.h"

/* Below this share of the two squared norms, the expansion has cancelled too many digits. */
#define CANCELLED 0x1p-10

/* Centre `count` rows of b into panels, and keep their squared norms. */
static void pack_columns(const void *b, int64_t size, int64_t first, int64_t count, int64_t width,
                         const double *origin, double *panels, double *norms)
{
    for (int64_t j = 0; j < count; j += DOUBLE_STRIP) {
        double *panel = panels + j * width;
        pack_panel(b, size, first + j, count - j, width, panel);
        for (int64_t at = 0; at < width * DOUBLE_STRIP; at += DOUBLE_STRIP)
            EACH_PART(p) store(panel + at + p * DOUBLE_LANES,
                               load(panel + at + p * DOUBLE_LANES) - origin[at / DOUBLE_STRIP]);
    }
    for (int64_t j = 0; j < round_up(count, DOUBLE_STRIP); j++)
        norms[j] = squared_distance(b, size, first + smaller(j, count - 1), origin, 8, 0, width);
}

/* Replace the distances from a[i] to the rows of b marked in `lanes` by direct differences. */
static void measure_again(const void *a, int64_t a_size, int64_t i, const void *b, int64_t b_size,
                          int64_t j, int64_t width, uint32_t lanes, int64_t squared, void *out,
                          int64_t out_size, int64_t at)
{
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        double value = squared_distance(a, a_size, i, b, b_size, j + lane, width);
        write_first(out, out_size, at + lane, splat(squared ? value : sqrt(value)), 1);
    }
}

/* out[i * stride + j] = |a[i] - b[j]|, or its square, as float32 or float64 by `out_size`.
 * Returns 0 if a row's norm is not finite. */
KERNEL int64_t pairwise_distances(const void *a, int64_t a_size, int64_t n, const void *b,
                                  int64_t b_size, int64_t m, int64_t width, const double *origin,
                                  int64_t squared, int64_t chunk, double *work, void *out,
                                  int64_t out_size, int64_t stride)
{
    double *panels = work, *b_norms = panels + chunk * width, *rows = b_norms + chunk;
    double a_norms[TILE_ROWS];
    int64_t finite = 1;
    for (int64_t start = 0; start < m; start += chunk) {
        int64_t count = smaller(chunk, m - start);
        pack_columns(b, b_size, start, count, width, origin, panels, b_norms);
        for (int64_t j = 0; j < count; j++) finite &= b_norms[j] < 1e307;
        for (int64_t i = 0; i < n; i += TILE_ROWS) {
            for (int r = 0; r < TILE_ROWS; r++) {
                int64_t row = smaller(i + r, n - 1);
                centre_row(a, a_size, row * width, origin, width, rows + r * width);
                a_norms[r] = squared_distance(a, a_size, row, origin, 8, 0, width);
                finite &= a_norms[r] < 1e307;
            }
            for (int64_t j = 0; j < count; j += DOUBLE_STRIP) {
                int64_t columns = smaller(DOUBLE_STRIP, count - j);
                double_tile tile = zero_tile();
                multiply(&tile, panels + j * width, DOUBLE_STRIP, rows, width, 1, width);
                EACH_ROW(r) if (i + r < n) {
                    int64_t at = (i + r) * stride + start + j;
                    uint32_t cancelled = 0;
                    EACH_PART(p) {
                        doubles norms = load(b_norms + j + p * DOUBLE_LANES) + a_norms[r];
                        doubles value = fmadd(tile.at[r][p], splat(-2), norms);
                        cancelled |= below(value, norms * CANCELLED) << (p * DOUBLE_LANES);
                        if (!squared) value = square_root(value);
                        write_first(out, out_size, at + p * DOUBLE_LANES, value, columns - p * DOUBLE_LANES);
                    }
                    cancelled &= (1u << columns) - 1;
                    if (cancelled)
                        measure_again(a, a_size, i + r, b, b_size, start + j, width, cancelled, squared,
                                      out, out_size, at);
                }
            }
        }
    }
    return finite;
}

/* The same by direct differences alone. Returns 0 if a distance is not finite. */
KERNEL int64_t direct_distances(const void *a, int64_t a_size, int64_t n, const void *b, int64_t b_size,
                                int64_t m, int64_t width, int64_t squared, void *out, int64_t out_size,
                                int64_t stride)
{
    int64_t finite = 1;
    for (int64_t start = 0; start < m; start += DOUBLE_STRIP)
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = start; j < smaller(start + DOUBLE_STRIP, m); j++) {
                double value = squared_distance(a, a_size, i, b, b_size, j, width);
                finite &= value < INFINITY;
                write_first(out, out_size, i * stride + j, splat(squared ? value : sqrt(value)), 1);
            }
    return finite;
}
