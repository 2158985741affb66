/* Cholesky factors of stacks of covariances. */

#include "cholesky.h"
#include "tile.h"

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

/* Eliminate on the rows of -[P 1], whose halves are `half` apart, until they are [L' L^-1].
 * Row j matters from column j to column half + j. */
static void eliminate(double *rows, int64_t width, int64_t half, int64_t stride)
{
    for (int64_t first = 0; first < width; first += TILE_ROWS) {
        int64_t last = smaller(first + TILE_ROWS, width), left = first - first % DOUBLE_STRIP;
        for (int64_t c = left; c < half + first; c += DOUBLE_STRIP) {
            int64_t top = c > half ? c - half : 0; /* above it, this strip of L^-1 is 0 */
            const double *above = rows + top * stride;
            double_tile tile = zero_tile();
            multiply(&tile, above + c, stride, above + first, 1, stride, first - top);
            add_tile(&tile, rows + first * stride + c, stride, last - first, DOUBLE_STRIP);
        }
        for (int64_t j = first; j < last; j++) {
            double *row = rows + j * stride, scale = -1 / sqrt(-row[j]);
            for (int64_t c = left; c <= half + j; c += DOUBLE_STRIP) EACH_PART(p) {
                int64_t at = c + p * DOUBLE_LANES;
                store(row + at, load(row + at) * scale);
            }
            for (int64_t i = j + 1; i < last; i++) {
                double *later = rows + i * stride;
                doubles weight = splat(row[i]);
                for (int64_t c = left; c <= half + j; c += DOUBLE_STRIP) EACH_PART(p) {
                    int64_t at = c + p * DOUBLE_LANES;
                    store(later + at, fmadd(load(row + at), weight, load(later + at)));
                }
            }
        }
    }
}

/* For each of n covariances P = L L': L^-1, and the diagonal of P times that of its inverse.
 * `work` holds `width` rows, `stride` apart, of two halves that are each padded to whole strips. */
KERNEL void invert_factors(const double *covariances, int64_t n, int64_t width, double *work, int64_t stride,
                           double *factors, double *inflations)
{
    int64_t half = round_up(width, DOUBLE_STRIP);
    for (int64_t top = 0; top < n * width; top += width) {
        for (int64_t i = 0; i < width; i++) {
            double *row = work + i * stride;
            for (int64_t c = 0; c < half; c += DOUBLE_LANES) {
                store(row + c, -load_first(covariances + (top + i) * width + c, width - c));
                store(row + half + c, splat(0));
            }
            row[half + i] = -1;
        }
        eliminate(work, width, half, stride);
        for (int64_t c = 0; c < width; c += DOUBLE_LANES) {
            doubles squares = splat(0);
            for (int64_t i = 0; i < width; i++) {
                doubles entries = load(work + i * stride + half + c);
                squares = fmadd(entries, entries, squares);
                store_first(factors + (top + i) * width + c, entries, width - c);
            }
            store_first(inflations + top + c, squares, width - c);
        }
        for (int64_t j = 0; j < width; j++) inflations[top + j] *= covariances[(top + j) * width + j];
    }
}
