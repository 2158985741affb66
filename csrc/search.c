/* Exact top-k search with a heap per query, behind lower bounds in float32. Results are squared
 * distances, nearest first, ties to the lowest index. */

#include "differences.h"
#include "survivors.h"

enum { DIRECT_BATCH = 32, DIRECT_BOUNDS = 4096 };

/* Write the bounds of a tile's first `used` rows; after the first run of features, add to them. */
INLINE void add_bounds(float_tile tile, int used, const float *norms, float share, int64_t later,
                       float *bounds, int64_t chunk)
{
    EACH_ROW(r) if (r < used) EACH_PART(p) {
        float *to = bounds + r * chunk + p * FLOAT_LANES;
        floats bound = fmadd_floats(load_floats(norms + p * FLOAT_LANES), splat_floats(share), tile.at[r][p]);
        if (later) bound += load_floats(to);
        store_floats(to, bound);
    }
}

/* The bounds of `count` packed queries against one panel of gallery rows. */
static APART void bound_panel(const float *panel, const float *norms, const float *rows, const float *halves,
                              int64_t count, int64_t depth, float share, int64_t later,
                              float *bounds, int64_t chunk)
{
    for (int64_t i = 0; i < count; i += TILE_ROWS) {
        float *to = bounds + i * chunk;
        if (count - i > HALF_TILE) /* else the compiler drops the products of unused rows */
            add_bounds(score_tile(panel, rows, halves, i, depth), TILE_ROWS, norms, share, later, to, chunk);
        else
            add_bounds(score_tile(panel, rows, halves, i, depth), HALF_TILE, norms, share, later, to, chunk);
    }
}

/* bounds[i * chunk + j] = half a lower bound of the scaled squared distance from query first + i to
 * gallery row start + j, summed over runs of DEPTH features. Here gallery rows fill the lanes, so
 * that few queries waste little of a tile. Returns 0 if a row does not fit float32. */
static int bound_by_products(const void *queries, int64_t query_size, int64_t first, int64_t count,
                             const void *gallery, int64_t gallery_size, int64_t start, int64_t packed,
                             int64_t width, const double *origin, double scale, float *work,
                             float *bounds, int64_t chunk)
{
    int64_t longest = smaller(width, DEPTH), padded = round_up(count, ROW_PADDING);
    float *panel = work, *rows = panel + FLOAT_STRIP * longest;
    float *halves = rows + padded * round_up(longest, DOUBLE_STRIP);
    float norms[FLOAT_STRIP];
    double share = (1 - bound_slack(longest + width / DEPTH)) / 2;
    int fits = 1;
    for (int64_t t = 0; t < width; t += DEPTH) {
        int64_t depth = smaller(DEPTH, width - t), stride = round_up(depth, DOUBLE_STRIP);
        for (int64_t i = 0; i < padded; i++) {
            int64_t at = (first + smaller(i, count - 1)) * width + t;
            double norm = narrow_items(queries, query_size, at, depth, origin + t, -scale, rows + i * stride);
            halves[i] = share * norm;
            fits &= norm < NORM_CEILING;
        }
        int exact = gallery_size == 4 && exact_in_float32(origin + t, scale, depth);
        for (int64_t j = 0; j < packed; j += FLOAT_STRIP) {
            fits &= narrow_panel(gallery, gallery_size, (start + j) * width + t, width, packed - j, depth,
                                 origin + t, scale, exact, panel, norms);
            bound_panel(panel, norms, rows, halves, count, depth, share, t, bounds + j, chunk);
        }
    }
    return fits;
}

/* Measure directly every row that its bound cannot rule out, and keep a heap per query. Bounds by
 * products give way to bounds by differences once the rows that they let through cost more than those.
 * Returns 0, or -1 if a row does not fit float32. */
KERNEL int64_t heap_search(const void *queries, int64_t query_size, int64_t n, const void *gallery,
                           int64_t gallery_size, int64_t m, int64_t width, int64_t k,
                           const double *origin, double scale, int64_t batch,
                           int64_t chunk, float *work, float *bounds, double *distances, int64_t *indices)
{
    int64_t credit = smaller(chunk, m); /* rows that may yet be measured beyond those allowed */
    int sharpest = 0;
    clear_heaps(distances, indices, n * k);
    for (int64_t first = 0; first < n; first += batch)
        for (int64_t start = 0; start < m; start += chunk) {
            int64_t stop = smaller(first + batch, n), rows = smaller(chunk, m - start);
            for (int64_t i = first; i < stop;) {
                if (credit < 0) sharpest = 1, credit = 0;
                int fits = sharpest
                    ? bound_by_differences(queries, query_size, i, stop - i, gallery, gallery_size, start, rows,
                                           width, bounds, chunk)
                    : bound_by_products(queries, query_size, i, stop - i, gallery, gallery_size, start, rows,
                                        width, origin, scale, work, bounds, chunk);
                if (!fits) return -1;
                int64_t allowed = 2 * k + rows * gallery_size / 48;
                for (float *own = bounds; i < stop && credit >= 0; i++, own += chunk) {
                    int64_t measured =
                        measure_chunk(queries, query_size, i, gallery, gallery_size, start, rows, width, k,
                                      sharpest ? 1 : scale, 0, own, distances + i * k, indices + i * k);
                    if (!sharpest) credit += allowed - measured;
                }
            }
        }
    for (int64_t i = 0; i < n; i++) sort_heap(distances + i * k, indices + i * k, k);
    return 0;
}

/* Search behind bounds by differences, which need no origin and no scratch but the stack. A chunk that
 * does not fit float32 is measured whole. Returns 0 if a distance is not finite. */
KERNEL int64_t direct_search(const void *queries, int64_t query_size, int64_t n, const void *gallery,
                             int64_t gallery_size, int64_t m, int64_t width, int64_t k,
                             double *distances, int64_t *indices)
{
    float bounds[DIRECT_BOUNDS] __attribute__((aligned(64)));
    int64_t batch = smaller(round_up(n, GROUP), DIRECT_BATCH), finite = 1;
    int64_t chunk = DIRECT_BOUNDS / batch / FLOAT_STRIP * FLOAT_STRIP;
    clear_heaps(distances, indices, n * k);
    for (int64_t start = 0; start < m; start += chunk)
        for (int64_t first = 0; first < n; first += batch) {
            int64_t count = smaller(batch, n - first), rows = smaller(chunk, m - start);
            int fits = bound_by_differences(queries, query_size, first, count, gallery, gallery_size, start,
                                            rows, width, bounds, chunk);
            for (int64_t i = first; i < first + count; i++) {
                double *best = distances + i * k;
                int64_t *found = indices + i * k;
                if (fits) {
                    measure_chunk(queries, query_size, i, gallery, gallery_size, start, rows, width, k, 1, 0,
                                  bounds + (i - first) * chunk, best, found);
                    continue;
                }
                for (int64_t j = start; j < start + rows; j++) {
                    double distance = measure(queries, query_size, i, gallery, gallery_size, j, width);
                    finite &= distance < INFINITY;
                    offer(best, found, k, j, distance, j);
                }
            }
        }
    for (int64_t i = 0; i < n; i++) sort_heap(distances + i * k, indices + i * k, k);
    return finite;
}
