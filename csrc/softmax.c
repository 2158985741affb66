/* Scores to probabilities. */

#include "exp_log.h"
#include "tile.h"

/* The softmax of each of n rows over scores[c * stride + i], in place. What would fall below e^-700
 * becomes 0, and a row with NaN or with no finite top becomes NaN. */
KERNEL void softmax_rows(double *scores, int64_t classes, int64_t n, int64_t stride)
{
    for (int64_t i = 0; i < n; i += DOUBLE_STRIP, scores += DOUBLE_STRIP) {
        doubles top[PARTS], sum[PARTS];
        int64_t left[PARTS];
        EACH_PART(p) top[p] = splat(-INFINITY), sum[p] = splat(0), left[p] = n - i - p * DOUBLE_LANES;
        for (int64_t c = 0; c < classes; c++) {
            prefetch_items(scores, 8, c * stride + 2 * DOUBLE_STRIP, DOUBLE_STRIP);
            EACH_PART(p) top[p] = maximum(load_first(scores + c * stride + p * DOUBLE_LANES, left[p]), top[p]);
        }
        for (int64_t c = 0; c < classes; c++) EACH_PART(p) {
            double *at = scores + c * stride + p * DOUBLE_LANES;
            doubles gap = load_first(at, left[p]) - top[p];
            doubles zero_or_nan = maximum(splat(0), gap);
            doubles share = choose((double_mask)(gap >= -700), exp_lanes(gap), zero_or_nan);
            store_first(at, share, left[p]);
            sum[p] += share;
        }
        for (int64_t c = 0; c < classes; c++) EACH_PART(p) {
            double *at = scores + c * stride + p * DOUBLE_LANES;
            store_first(at, load_first(at, left[p]) / sum[p], left[p]);
        }
    }
}
