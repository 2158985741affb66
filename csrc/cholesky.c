/* The terms of many small Gaussian densities, each with a covariance of its own. */

#include "cholesky.h"

/* For each covariance L L' and vector, the squared diagonal of L and L^-1 vector, as (width, n).
 * `work` holds (width + 1) * (width + 4) / 2 strips. */
KERNEL void factor_and_solve(const double *covariances, const double *vectors, int64_t n, int64_t width,
                             double *work, double *pivots, double *solved)
{
    double *vector = work + triangle(width), *diagonal = work + triangle(width + 1);
    for (int64_t first = 0; first < n; first += DOUBLE_STRIP) {
        for (int64_t lane = 0; lane < DOUBLE_STRIP; lane++) {
            int64_t at = smaller(first + lane, n - 1) * width;
            for (int64_t i = 0; i < width; i++) {
                for (int64_t j = 0; j <= i; j++)
                    work[triangle(i) + j * DOUBLE_STRIP + lane] = covariances[(at + i) * width + j];
                vector[i * DOUBLE_STRIP + lane] = vectors[at + i];
            }
        }
        factor_lanes(work, width, diagonal);
        for (int64_t j = 0; j < width; j++) EACH_PART(p) {
            int64_t lane = p * DOUBLE_LANES, to = j * n + first + lane;
            store_first(pivots + to, load(diagonal + j * DOUBLE_STRIP + lane), n - first - lane);
            store_first(solved + to, load(vector + j * DOUBLE_STRIP + lane), n - first - lane);
        }
    }
}
