/* Grouped means and scatter, by centred chunks merged as in Chan, Golub and LeVeque (1979). */

#include "tile.h"

enum { CHUNK = 128, BAND = 256, AHEAD = 16 };

/* Centre `count` rows of `work` on their own mean, multiply each by the root of its weight, and move
 * the running mean of the mass `seen`. The row after them gets the merge term, so that the products of
 * all count + 1 rows are the gain in scatter. Returns the rows' mass. */
INLINE double centre_chunk(int weighted, const double *weights, double *work, int64_t stride, int64_t count,
                           int64_t width, double seen, double *mean)
{
    double mass = weighted ? 0 : count, roots[CHUNK];
    if (weighted)
        for (int64_t i = 0; i < count; i += DOUBLE_LANES) {
            doubles some = load_first(weights + i, count - i);
            mass += total(some);
            store(roots + i, square_root(some));
        }
    double share = mass / (seen + mass), merge = sqrt(seen * share);
    for (int64_t j = 0; j < width; j += DOUBLE_STRIP) {
        doubles shift[PARTS] = {{0}};
        for (int64_t i = 0; i < count; i++) EACH_PART(p) {
            doubles value = load(work + i * stride + j + p * DOUBLE_LANES);
            shift[p] += value * (weighted ? weights[i] : 1);
        }
        EACH_PART(p) shift[p] /= mass;
        for (int64_t i = 0; i < count; i++) EACH_PART(p) {
            double *at = work + i * stride + j + p * DOUBLE_LANES;
            store(at, (load(at) - shift[p]) * (weighted ? roots[i] : 1));
        }
        EACH_PART(p) {
            int64_t at = j + p * DOUBLE_LANES;
            store(work + count * stride + at, shift[p] * merge);
            store_first(mean + at, load_first(mean + at, width - at) + shift[p] * share, width - at);
        }
    }
    return mass;
}

/* Columns `first` to `last` of the lower triangle, a band at a time so that they stay in cache. */
static void add_products(const double *work, int64_t stride, int64_t count, int64_t width,
                         int64_t first, int64_t last, double *scatter)
{
    for (int64_t band = first; band < last; band += BAND)
        for (int64_t i = band; i < width; i += TILE_ROWS)
            for (int64_t j = band; j < smaller(smaller(band + BAND, last), i + 1); j += DOUBLE_STRIP) {
                double_tile tile = zero_tile();
                multiply(&tile, work + j, stride, work + i, 1, stride, count);
                add_tile(&tile, scatter + i * width + j, width, width - i, width - j);
            }
}

static void add_squares(const double *work, int64_t stride, int64_t count, int64_t width, double *scatter)
{
    for (int64_t j = 0; j < width; j += DOUBLE_STRIP) {
        doubles sums[PARTS] = {{0}};
        for (int64_t i = 0; i < count; i++) EACH_PART(p) {
            doubles value = load(work + i * stride + j + p * DOUBLE_LANES);
            sums[p] = fmadd(value, value, sums[p]);
        }
        EACH_PART(p) {
            int64_t at = j + p * DOUBLE_LANES;
            store_first(scatter + at, load_first(scatter + at, width - at) + sums[p], width - at);
        }
    }
}

/* Copy columns `first` to `last` of each matrix's lower triangle over the same rows of its upper one. */
KERNEL void mirror_lower(double *matrices, int64_t count, int64_t width, int64_t first, int64_t last)
{
    for (double *matrix = matrices; count--; matrix += width * width)
        for (int64_t start = first; start < last; start += DOUBLE_STRIP)
            for (int64_t j = start; j < width; j++)
                for (int64_t i = start; i < smaller(start + DOUBLE_STRIP, j); i++)
                    matrix[i * width + j] = matrix[j * width + i];
}

/* Add rows to running moments. A row is left[i] beside right[i]; group g has the rows
 * order[ends[g - 1]:ends[g]] and the scatter at g * scatter_step. Only the lower triangle is right,
 * in the whole strips of columns from `first` to `last`; with `diagonal` there is one number per feature.
 * If `weighted`, row i has the positive weight weights[i].
 * `work` holds CHUNK + 1 zeroed rows of `stride`. */
KERNEL void accumulate_moments(const void *left, int64_t left_size, int64_t left_width,
                               const void *right, int64_t right_size, int64_t right_width,
                               const int64_t *order, const int64_t *ends, int64_t groups,
                               int64_t weighted, const double *weights,
                               int64_t diagonal, double *work, int64_t stride, double *masses,
                               double *means, double *scatter, int64_t scatter_step,
                               int64_t first, int64_t last)
{
    int64_t width = left_width + right_width;
    double gathered[CHUNK];
    for (int64_t g = 0; g < groups; g++) {
        double *mean = means + g * width;
        for (int64_t start = g ? ends[g - 1] : 0; start < ends[g]; start += CHUNK) {
            int64_t count = smaller(CHUNK, ends[g] - start);
            if (masses[g] == 0) {
                for (int64_t j = 0; j < left_width; j++)
                    mean[j] = read_one(left, left_size, order[start] * left_width + j);
                for (int64_t j = 0; j < right_width; j++)
                    mean[left_width + j] = read_one(right, right_size, order[start] * right_width + j);
            }
            for (int64_t i = 0; i < count; i++) {
                int64_t row = order[start + i], soon = order[smaller(start + i + AHEAD, ends[groups - 1] - 1)];
                if (weighted) gathered[i] = weights[row];
                prefetch_items(left, left_size, soon * left_width, smaller(left_width, BAND));
                prefetch_items(right, right_size, soon * right_width, smaller(right_width, BAND));
                centre_row(left, left_size, row * left_width, mean, left_width, work + i * stride);
                centre_row(right, right_size, row * right_width, mean + left_width, right_width,
                           work + i * stride + left_width);
            }
            masses[g] += weighted ? centre_chunk(1, gathered, work, stride, count, width, masses[g], mean)
                                  : centre_chunk(0, gathered, work, stride, count, width, masses[g], mean);
            if (diagonal) add_squares(work, stride, count + 1, width, scatter + g * scatter_step);
            else add_products(work, stride, count + 1, width, first, last, scatter + g * scatter_step);
        }
    }
}
