/* Grouped means and scatter, by centred chunks merged as in Chan, Golub and LeVeque (1979). */

#include "tile.h"

enum { CHUNK = 128, BAND = 256, AHEAD = 16 };

/* Centre `count` rows of `work` on their own mean, multiply each by the root of its weight, and move
 * the running mean of the mass `seen`. One more row holds the merge term, so that the products of all
 * count + 1 rows are the gain in scatter. The rows go to `out` in panels; with `diagonal`, their squares
 * are added to it instead. Returns the rows' mass. */
INLINE double centre_chunk(int weighted, const double *weights, const double *work, int64_t stride,
                           int64_t count, int64_t width, double seen, double *mean, int64_t diagonal, double *out)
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
        doubles squares[PARTS] = {{0}};
        for (int64_t i = 0; i < count; i++) EACH_PART(p) {
            doubles value = (load(work + i * stride + j + p * DOUBLE_LANES) - shift[p]) * (weighted ? roots[i] : 1);
            if (diagonal) squares[p] = fmadd(value, value, squares[p]);
            else store(out + j * (count + 1) + i * DOUBLE_STRIP + p * DOUBLE_LANES, value);
        }
        EACH_PART(p) {
            int64_t at = j + p * DOUBLE_LANES, left = width - at;
            doubles value = shift[p] * merge;
            if (diagonal) store_first(out + at, load_first(out + at, left) + fmadd(value, value, squares[p]), left);
            else store(out + j * (count + 1) + count * DOUBLE_STRIP + p * DOUBLE_LANES, value);
            store_first(mean + at, load_first(mean + at, left) + shift[p] * share, left);
        }
    }
    return mass;
}

/* Columns `first` to `last` of the lower triangle. One panel stays in the first-level cache while it
 * meets a band of others, which stay in the second. */
static void add_products(const double *panels, int64_t count, int64_t width, int64_t first, int64_t last,
                         double *scatter)
{
    for (int64_t band = first; band < width; band += BAND)
        for (int64_t j = first; j < smaller(band + BAND, last); j += DOUBLE_STRIP)
            for (int64_t i = j > band ? j : band; i < smaller(band + BAND, width); i += TILE_ROWS) {
                int64_t lane = i % DOUBLE_STRIP;
                double_tile tile = zero_tile();
                EACH_ROW(r) prefetch_items(scatter, 8, (i + r) * width + j, DOUBLE_STRIP + 1);
                multiply(&tile, panels + j * count, DOUBLE_STRIP, panels + (i - lane) * count + lane, 1,
                         DOUBLE_STRIP, count);
                add_tile(&tile, scatter + i * width + j, width, width - i, width - j);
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
 * `work` holds CHUNK zeroed rows of `stride`. Unless `diagonal`, `panels` has room for one row more. */
KERNEL void accumulate_moments(const void *left, int64_t left_size, int64_t left_width,
                               const void *right, int64_t right_size, int64_t right_width,
                               const int64_t *order, const int64_t *ends, int64_t groups,
                               int64_t weighted, const double *weights,
                               int64_t diagonal, double *work, int64_t stride, double *panels,
                               double *masses, double *means, double *scatter, int64_t scatter_step,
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
            double *own = scatter + g * scatter_step, *out = diagonal ? own : panels;
            masses[g] += weighted ? centre_chunk(1, gathered, work, stride, count, width, masses[g], mean, diagonal, out)
                                  : centre_chunk(0, gathered, work, stride, count, width, masses[g], mean, diagonal, out);
            if (!diagonal) add_products(panels, count + 1, width, first, last, own);
        }
    }
}
