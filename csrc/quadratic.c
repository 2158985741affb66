/* Per-class quadratic scores: offsets[c] - |factors[c] (row - means[c])|^2 / 2. */

#include "tile.h"

enum { BATCH = 4 * DOUBLE_STRIP };

/* The squared norm of each lane of a panel under a lower triangular factor, which has zero rows
 * on top up to a multiple of ROW_PADDING. */
INLINE void whitened_norms(const double *panel, const double *factor, int64_t width, doubles *norms)
{
    int64_t height = round_up(width, ROW_PADDING), padding = height - width;
    EACH_PART(p) norms[p] = splat(0);
    for (int64_t r = padding - padding % TILE_ROWS; r < height; r += TILE_ROWS) {
        double_tile tile = zero_tile();
        multiply(&tile, panel, DOUBLE_STRIP, factor + r * width, width, 1, r + TILE_ROWS - padding);
        EACH_ROW(row) EACH_PART(p) norms[p] = fmadd(tile.at[row][p], tile.at[row][p], norms[p]);
    }
}

/* Writes each row's best class, the first on a tie, and if `stride` is not 0 the scores, as
 * scores[c * stride + i]. `work` holds (BATCH + DOUBLE_STRIP) * width numbers.
 * `step` is as in pack_either_order. Returns 0 if a row has no finite score. */
KERNEL int64_t quadratic_scores(const void *rows, int64_t size, int64_t step, int64_t n, int64_t width,
                                const double *means, const double *factors, const double *offsets,
                                int64_t classes, double *work, double *scores, int64_t stride,
                                int64_t *best)
{
    double *panels = work, *centred = work + BATCH * width, tops[BATCH], winners[BATCH];
    int64_t finite = 1;
    for (int64_t first = 0; first < n; first += BATCH) {
        int64_t count = smaller(BATCH, n - first);
        for (int64_t i = 0; i < count; i += DOUBLE_STRIP)
            pack_either_order(rows, size, step, first + i, count - i, width, panels + i * width);
        for (int64_t i = 0; i < BATCH; i++) tops[i] = -INFINITY, winners[i] = 0;
        for (int64_t c = 0; c < classes; c++)
            for (int64_t i = 0; i < count; i += DOUBLE_STRIP) {
                for (int64_t j = 0; j < width; j++) EACH_PART(p) {
                    int64_t at = j * DOUBLE_STRIP + p * DOUBLE_LANES;
                    store(centred + at, load(panels + i * width + at) - means[c * width + j]);
                }
                doubles norms[PARTS];
                whitened_norms(centred, factors + c * round_up(width, ROW_PADDING) * width, width, norms);
                EACH_PART(p) {
                    int64_t at = i + p * DOUBLE_LANES;
                    doubles score = fmadd(norms[p], splat(-0.5), splat(offsets[c]));
                    double_mask better = (double_mask)(score > load(tops + at));
                    store(tops + at, choose(better, score, load(tops + at)));
                    store(winners + at, choose(better, splat(c), load(winners + at)));
                    if (stride) store_first(scores + c * stride + first + at, score, count - at);
                }
            }
        for (int64_t i = 0; i < count; i++) {
            best[first + i] = winners[i];
            finite &= tops[i] > -INFINITY;
        }
    }
    return finite;
}
