/* Per-class linear scores: offsets[c] + weights[c] . (row - origin). */

#include "tile.h"

/* Score a panel against `used` classes from c on. Given a constant, the compiler drops the rest. */
INLINE void score_classes(int used, const double *panel, int64_t width, const double *weights,
                          const double *offsets, int64_t c, int64_t classes, double *scores, int64_t stride,
                          int64_t count, doubles *tops, doubles *winners)
{
    double_tile tile = zero_tile();
    multiply(&tile, panel, DOUBLE_STRIP, weights + c * width, width, 1, width);
    EACH_ROW(r) if (r < used && c + r < classes) EACH_PART(p) {
        doubles score = tile.at[r][p] + offsets[c + r];
        double_mask better = (double_mask)(score > tops[p]);
        tops[p] = choose(better, score, tops[p]);
        winners[p] = choose(better, splat(c + r), winners[p]);
        if (stride) store_first(scores + (c + r) * stride + p * DOUBLE_LANES, score, count - p * DOUBLE_LANES);
    }
}

/* Writes each row's best class, the first on a tie, and if `stride` is not 0 the scores, as
 * scores[c * stride + i]. The weights have zero rows up to a multiple of ROW_PADDING. `panel` holds
 * one strip per feature. `step` is as in pack_either_order. Returns 0 if a row has no finite score. */
KERNEL int64_t linear_scores(const void *rows, int64_t size, int64_t step, int64_t n, int64_t width,
                             const double *origin, const double *weights, const double *offsets,
                             int64_t classes, double *panel, double *scores, int64_t stride,
                             int64_t *best)
{
    int64_t finite = 1;
    for (int64_t first = 0; first < n; first += DOUBLE_STRIP) {
        pack_either_order(rows, size, step, first, n - first, width, panel);
        for (int64_t j = 0; j < width; j++) EACH_PART(p) {
            double *at = panel + j * DOUBLE_STRIP + p * DOUBLE_LANES;
            store(at, load(at) - origin[j]);
        }
        doubles tops[PARTS], winners[PARTS];
        EACH_PART(p) tops[p] = splat(-INFINITY), winners[p] = splat(0);
        double *to = stride ? scores + first : scores;
        for (int64_t c = 0; c < classes; c += TILE_ROWS)
            if (classes - c > HALF_TILE)
                score_classes(TILE_ROWS, panel, width, weights, offsets, c, classes, to, stride, n - first,
                              tops, winners);
            else
                score_classes(HALF_TILE, panel, width, weights, offsets, c, classes, to, stride, n - first,
                              tops, winners);
        EACH_PART(p) {
            finite &= below(absolute(tops[p]), splat(INFINITY)) == (1u << DOUBLE_LANES) - 1;
            store(panel + p * DOUBLE_LANES, winners[p]);
        }
        for (int64_t i = 0; i < smaller(DOUBLE_STRIP, n - first); i++) best[first + i] = panel[i];
    }
    return finite;
}
