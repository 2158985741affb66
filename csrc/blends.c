/* Blends of the covariances of pairs of Gaussians: their log-determinants, and the squared
 * distance of the means under them. */

#include "cholesky.h"

/* The logarithm of a lane's product of pivots, taken whenever the product would leave the range. */
INLINE double log_product(const double *pivots, int64_t width)
{
    double sum = 0, product = 1;
    for (int64_t j = 0; j < width; j++) {
        double pivot = pivots[j * DOUBLE_STRIP], next = product * pivot;
        if (next > 1e-300 && next < 1e300) product = next;
        else sum += log(pivot);
    }
    return sum + log(product);
}

/* Each Gaussian j of the `count` from `first`, at most DOUBLE_STRIP, against each i < j. The pair's
 * index is j (j - 1) / 2 + i, and its blend is earlier[index] Pi + later[index] Pj.
 * `work` holds (width + 1) * (width + 3) strips. */
KERNEL void blend_pairs(const double *means, const double *covariances, int64_t width, int64_t first,
                        int64_t count, const double *earlier, const double *later, double *work,
                        double *squared, double *log_determinants)
{
    double *panel = work, *lower = panel + triangle(width + 1), *pivots = lower + triangle(width + 1);
    double *gap = lower + triangle(width), own[DOUBLE_STRIP], other[DOUBLE_STRIP];
    for (int64_t lane = 0; lane < DOUBLE_STRIP; lane++) {
        int64_t at = (first + smaller(lane, count - 1)) * width;
        for (int64_t r = 0; r < width; r++) {
            for (int64_t c = 0; c <= r; c++)
                panel[triangle(r) + c * DOUBLE_STRIP + lane] = covariances[(at + r) * width + c];
            panel[triangle(width) + r * DOUBLE_STRIP + lane] = means[at + r];
        }
    }
    for (int64_t i = 0; i < first + count - 1; i++) {
        for (int64_t lane = 0; lane < DOUBLE_STRIP; lane++) {
            int64_t j = first + lane, index = j * (j - 1) / 2 + i, used = lane < count && i < j;
            own[lane] = used ? earlier[index] : 0;
            other[lane] = used ? later[index] : 1;
        }
        EACH_PART(p) {
            int64_t lane = p * DOUBLE_LANES;
            doubles own_weight = load(own + lane), other_weight = load(other + lane);
            for (int64_t r = 0; r < width; r++) {
                const double *row = covariances + (i * width + r) * width;
                for (int64_t c = 0, at = triangle(r) + lane; c <= r; c++, at += DOUBLE_STRIP)
                    store(lower + at, fmadd(other_weight, load(panel + at), own_weight * row[c]));
                int64_t at = triangle(width) + r * DOUBLE_STRIP + lane;
                store(lower + at, load(panel + at) - means[i * width + r]);
            }
        }
        factor_lanes(lower, width, pivots);
        EACH_PART(p) {
            doubles norms = splat(0);
            for (int64_t r = 0; r < width; r++) {
                doubles value = load(gap + r * DOUBLE_STRIP + p * DOUBLE_LANES);
                norms = fmadd(value, value, norms);
            }
            store(own + p * DOUBLE_LANES, norms);
        }
        for (int64_t j = i < first ? first : i + 1; j < first + count; j++) {
            squared[j * (j - 1) / 2 + i] = own[j - first];
            log_determinants[j * (j - 1) / 2 + i] = log_product(pivots + j - first, width);
        }
    }
}
