/* Exact top-k search. Results are squared distances, nearest first, ties to the lowest index. */

#include "screen.h"

INLINE int farther(double a, int64_t i, double b, int64_t j) { return a > b || (a == b && i > j); }

/* Put an entry in place of the top of a heap that keeps the farthest on top. */
static void replace_top(double *distances, int64_t *indices, int64_t k, double distance, int64_t index)
{
    int64_t at = 0;
    for (int64_t child = 1; child < k; at = child, child = 2 * at + 1) {
        if (child + 1 < k)
            child += farther(distances[child + 1], indices[child + 1], distances[child], indices[child]);
        if (!farther(distances[child], indices[child], distance, index)) break;
        distances[at] = distances[child];
        indices[at] = indices[child];
    }
    distances[at] = distance;
    indices[at] = index;
}

static void clear_heaps(double *distances, int64_t *indices, int64_t count)
{
    for (int64_t at = 0; at < count; at++) {
        distances[at] = INFINITY;
        indices[at] = 0;
    }
}

static void sort_heap(double *distances, int64_t *indices, int64_t k)
{
    for (int64_t last = k - 1; last > 0; last--) {
        double distance = distances[last];
        int64_t index = indices[last];
        distances[last] = distances[0];
        indices[last] = indices[0];
        replace_top(distances, indices, last, distance, index);
    }
}

/* Search by direct differences alone. Returns 0 if a distance is not finite. */
KERNEL int64_t direct_search(const void *queries, int64_t query_size, int64_t n, const void *gallery,
                             int64_t gallery_size, int64_t m, int64_t width, int64_t k,
                             double *distances, int64_t *indices)
{
    int64_t finite = 1;
    clear_heaps(distances, indices, n * k);
    for (int64_t start = 0; start < m; start += 256)
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = start; j < smaller(start + 256, m); j++) {
                double distance = squared_distance(queries, query_size, i, gallery, gallery_size, j, width);
                finite &= distance < INFINITY;
                if (distance < distances[i * k]) replace_top(distances + i * k, indices + i * k, k, distance, j);
            }
    for (int64_t i = 0; i < n; i++) sort_heap(distances + i * k, indices + i * k, k);
    return finite;
}

/* Merge one gallery row into each lane's sorted list of its `slots` lowest scores. */
INLINE void enlist(const floats *score, float place, float *lows, float *places, int64_t slots)
{
    EACH_PART(p) {
        floats previous = splat_floats(-INFINITY), previous_place = splat_floats(0);
        for (int64_t at = p * FLOAT_LANES; at < slots * FLOAT_STRIP; at += FLOAT_STRIP) {
            floats low = load_floats(lows + at), low_place = load_floats(places + at);
            floats entering = where_below(score[p], previous, previous_place, splat_floats(place));
            store_floats(lows + at, minimum_floats(low, maximum_floats(previous, score[p])));
            store_floats(places + at, where_below(score[p], low, entering, low_place));
            previous = low;
            previous_place = low_place;
        }
    }
}

static void shortlist_chunk(const float *panel, const float *rows, const float *halves, int64_t start,
                            int64_t count, int64_t width, float *lows, float *places, int64_t slots)
{
    floats scores[TILE_ROWS * PARTS];
    for (int64_t j = 0; j < count; j += TILE_ROWS) {
        float_tile tile = score_tile(panel, rows, halves, j, width);
        uint32_t hits = rows_below(&tile, lows + (slots - 1) * FLOAT_STRIP, scores);
        for (; hits; hits &= hits - 1) {
            int r = __builtin_ctz(hits);
            enlist(scores + r * PARTS, start + j + r, lows, places, slots);
        }
    }
}

/* Keep the first `count` entries sorted while adding one; an entry pushed past `k` is dropped. */
INLINE void insert_sorted(double *distances, int64_t *indices, int64_t count, int64_t k,
                          double distance, int64_t index)
{
    int64_t at = count;
    for (; at > 0 && farther(distances[at - 1], indices[at - 1], distance, index); at--)
        if (at < k) {
            distances[at] = distances[at - 1];
            indices[at] = indices[at - 1];
        }
    if (at < k) {
        distances[at] = distance;
        indices[at] = index;
    }
}

/* Shortlist `slots` > k rows per query by their scores, then measure them directly. A query whose
 * shortlist cannot be proved to hold its k nearest gets -1 as its first index.
 * Returns 0 if a row does not fit float32. */
KERNEL int64_t shortlist_search(const void *queries, int64_t query_size, int64_t n,
                                const void *gallery, int64_t gallery_size, int64_t m, int64_t width,
                                int64_t k, const double *origin, double scale, int64_t slots,
                                int64_t batch, int64_t chunk, float *work, double *floors,
                                double *distances, int64_t *indices)
{
    float *panels = work, *rows = panels + batch * width;
    float *halves = rows + chunk * round_up(width, DOUBLE_STRIP);
    float *lows = halves + chunk, *places = lows + batch * slots;
    for (int64_t first = 0; first < n; first += batch) {
        int64_t count = smaller(batch, n - first);
        if (!pack_queries(queries, query_size, first, count, width, origin, scale, rows, panels, floors))
            return 0;
        for (int64_t at = 0; at < round_up(count, FLOAT_STRIP) * slots; at++) lows[at] = INFINITY;
        for (int64_t start = 0; start < m; start += chunk) {
            int64_t packed = smaller(chunk, m - start);
            if (!pack_gallery(gallery, gallery_size, start, packed, width, origin, scale, rows, halves))
                return 0;
            for (int64_t i = 0; i < count; i += FLOAT_STRIP)
                shortlist_chunk(panels + i * width, rows, halves, start, packed, width,
                                lows + i * slots, places + i * slots, slots);
        }
        for (int64_t i = 0; i < count; i++) {
            double *best = distances + (first + i) * k;
            int64_t *found = indices + (first + i) * k;
            int64_t at = (i - i % FLOAT_STRIP) * slots + i % FLOAT_STRIP;
            for (int64_t slot = 0; slot < slots; slot++, at += FLOAT_STRIP) {
                if (slot >= k && 2.0 * lows[at] + floors[i] > best[k - 1] * scale * scale) break;
                if (slot == slots - 1) {
                    found[0] = -1;
                    break;
                }
                int64_t j = places[at];
                double distance =
                    squared_distance(queries, query_size, first + i, gallery, gallery_size, j, width);
                insert_sorted(best, found, smaller(slot, k), k, distance, j);
            }
        }
    }
    return 1;
}

/* Measure directly every row that the screen cannot rule out, and keep a heap per query.
 * Returns 0 if a row does not fit float32. */
KERNEL int64_t heap_search(const void *queries, int64_t query_size, int64_t n, const void *gallery,
                           int64_t gallery_size, int64_t m, int64_t width, int64_t k,
                           const double *origin, double scale, int64_t batch, int64_t chunk,
                           float *work, double *floors, double *distances, int64_t *indices)
{
    float *panels = work, *rows = panels + batch * width;
    float *halves = rows + chunk * round_up(width, DOUBLE_STRIP), *limits = halves + chunk;
    floats scores[TILE_ROWS * PARTS];
    clear_heaps(distances, indices, n * k);
    for (int64_t first = 0; first < n; first += batch) {
        int64_t count = smaller(batch, n - first);
        if (!pack_queries(queries, query_size, first, count, width, origin, scale, rows, panels, floors))
            return 0;
        for (int64_t i = 0; i < batch; i++) limits[i] = i < count ? INFINITY : -INFINITY;
        for (int64_t start = 0; start < m; start += chunk) {
            int64_t packed = smaller(chunk, m - start);
            if (!pack_gallery(gallery, gallery_size, start, packed, width, origin, scale, rows, halves))
                return 0;
            for (int64_t strip = 0; strip < count; strip += FLOAT_STRIP)
                for (int64_t j = 0; j < packed; j += TILE_ROWS) {
                    float_tile tile = score_tile(panels + strip * width, rows, halves, j, width);
                    for (uint32_t hits = rows_below(&tile, limits + strip, scores); hits; hits &= hits - 1) {
                        int64_t r = __builtin_ctz(hits), row = start + j + r;
                        uint32_t lanes = lanes_below(scores + r * PARTS, limits + strip);
                        for (; lanes; lanes &= lanes - 1) {
                            int64_t i = strip + __builtin_ctz(lanes);
                            double *best = distances + (first + i) * k;
                            double distance = squared_distance(queries, query_size, first + i, gallery,
                                                               gallery_size, row, width);
                            if (distance >= best[0]) continue;
                            replace_top(best, indices + (first + i) * k, k, distance, row);
                            double limit = (best[0] * scale * scale - floors[i]) / 2;
                            limits[i] = best[0] > 0 ? limit + fabs(limit) * 0x1p-22 + SCREEN_FLOOR : -INFINITY;
                        }
                    }
                }
        }
    }
    for (int64_t i = 0; i < n; i++) sort_heap(distances + i * k, indices + i * k, k);
    return 1;
}
