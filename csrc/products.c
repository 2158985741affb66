/* Inner products of a few vectors per row under each class's covariance: all that a low-rank
 * change of that covariance needs. */

#include "tile.h"

/* out = matrix @ panel. The matrix has zero rows on top, up to a multiple of ROW_PADDING. */
static void map_panel(const double *matrix, int64_t height, int64_t width, int64_t padding, int lower,
                      const double *panel, double *out)
{
    for (int64_t r = padding - padding % TILE_ROWS; r < height; r += TILE_ROWS) {
        int64_t depth = lower ? r + TILE_ROWS - padding : width;
        double_tile tile = zero_tile();
        multiply(&tile, panel, DOUBLE_STRIP, matrix + r * width, width, 1, depth);
        EACH_ROW(row) EACH_PART(p) store(out + (r + row) * DOUBLE_STRIP + p * DOUBLE_LANES, tile.at[row][p]);
    }
}

/* For class c and row i, z[0] = factors[c] (vectors[0, i] - means[c]), z[a] = factors[c] vectors[a, i]
 * for 0 < a < count, and if source_width is not 0, z[count] = couplings[c] sources[i].
 * out[pair, c, i] = z[a].z[b], for the pairs b <= a in order. The factors are lower triangular.
 * `work` holds (2 * count + 2) * round_up(width, ROW_PADDING) + source_width strips. */
KERNEL void whitened_products(const double *vectors, int64_t count, int64_t n, int64_t width,
                              const double *means, const double *factors, const double *sources,
                              int64_t source_width, const double *couplings, int64_t classes,
                              double *work, double *out)
{
    int64_t height = round_up(width, ROW_PADDING), padding = height - width, size = height * DOUBLE_STRIP;
    double *panels = work, *centred = panels + count * size, *z = centred + size;
    double *source = z + (count + 1) * size;
    for (int64_t first = 0; first < n; first += DOUBLE_STRIP) {
        for (int64_t a = 0; a < count; a++)
            pack_panel(vectors + a * n * width, 8, first, n - first, width, panels + a * size);
        pack_panel(sources, 8, first, n - first, source_width, source);
        for (int64_t c = 0; c < classes; c++) {
            for (int64_t j = 0; j < width; j++) EACH_PART(p) {
                int64_t at = j * DOUBLE_STRIP + p * DOUBLE_LANES;
                store(centred + at, load(panels + at) - means[c * width + j]);
            }
            for (int64_t a = 0; a < count; a++)
                map_panel(factors + c * height * width, height, width, padding, 1,
                          a ? panels + a * size : centred, z + a * size);
            if (source_width)
                map_panel(couplings + c * height * source_width, height, source_width, padding, 0, source,
                          z + count * size);
            for (int64_t a = 0, pair = 0; a < count + (source_width > 0); a++)
                for (int64_t b = 0; b <= a; b++, pair++) {
                    doubles sums[PARTS] = {{0}};
                    for (int64_t j = padding; j < height; j++) EACH_PART(p) {
                        int64_t at = j * DOUBLE_STRIP + p * DOUBLE_LANES;
                        sums[p] = fmadd(load(z + a * size + at), load(z + b * size + at), sums[p]);
                    }
                    EACH_PART(p) store_first(out + (pair * classes + c) * n + first + p * DOUBLE_LANES, sums[p],
                                             n - first - p * DOUBLE_LANES);
                }
        }
    }
}
