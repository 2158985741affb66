/* Exact top-k search. Results are squared distances, nearest first, ties to the lowest index. */

#include "heap.h"
#include "sieve.h"

enum { DEPTH = 256 };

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
                offer(distances + i * k, indices + i * k, k, j, distance, j);
            }
    for (int64_t i = 0; i < n; i++) sort_heap(distances + i * k, indices + i * k, k);
    return finite;
}

/* Merge gallery row `place + shift` into each lane's sorted list of its `slots` lowest scores. */
INLINE void enlist(const floats *score, const floats *place, float shift, float *lows, float *places,
                   int64_t slots)
{
    EACH_PART(p) {
        floats previous = splat_floats(-INFINITY), previous_place = splat_floats(0);
        for (int64_t at = p * FLOAT_LANES; at < slots * FLOAT_STRIP; at += FLOAT_STRIP) {
            floats low = load_floats(lows + at), low_place = load_floats(places + at);
            floats entering = where_below(score[p], previous, previous_place, place[p] + shift);
            store_floats(lows + at, minimum_floats(low, maximum_floats(previous, score[p])));
            store_floats(places + at, where_below(score[p], low, entering, low_place));
            previous = low;
            previous_place = low_place;
        }
    }
}

/* Returns how many of the rows were scored in float32: all, unless they are `sieved` first. */
static int64_t shortlist_chunk(const float *panel, const float *rows, const float *halves, int64_t start,
                               int64_t count, int64_t width, float *lows, float *places, int64_t slots,
                               int sieved, const float *panel_pairs, const float *row_pairs)
{
    const float *limits = lows + (slots - 1) * FLOAT_STRIP;
    int64_t scored = 0;
    floats scores[TILE_ROWS * PARTS], place[PARTS];
    EACH_PART(p) place[p] = splat_floats(start);
    for (int64_t j = 0; j < count; j += TILE_ROWS) {
        if (sieved && (j = next_passing(panel_pairs, row_pairs, halves, j, count, width, limits)) == count) break;
        scored += TILE_ROWS;
        float_tile tile = score_tile(panel, rows, halves, j, width);
        for (uint32_t hits = rows_below(&tile, limits, scores); hits; hits &= hits - 1) {
            int r = __builtin_ctz(hits);
            enlist(scores + r * PARTS, place, j + r, lows, places, slots);
        }
    }
    return scored;
}

/* The first chunk for a list of two slots, whose second place is never read. Early on most tiles
 * change some lane's list, so it is faster to keep each lane's best tile without a branch. */
static void shortlist_two(const float *panel, const float *rows, const float *halves, int64_t count,
                          int64_t width, float *lows, float *places)
{
    floats kept[TILE_ROWS * PARTS] = {{0}}, place[PARTS] = {{0}}, best[PARTS], second[PARTS];
    EACH_PART(p) best[p] = second[p] = splat_floats(INFINITY);
    for (int64_t j = 0; j < count; j += TILE_ROWS) {
        float_tile tile = score_tile(panel, rows, halves, j, width);
        EACH_PART(p) {
            floats least = tile.at[0][p];
            EACH_ROW(r) if (r) least = minimum_floats(least, tile.at[r][p]);
            EACH_ROW(r) kept[r * PARTS + p] = where_below(least, best[p], tile.at[r][p], kept[r * PARTS + p]);
            place[p] = where_below(least, best[p], splat_floats(j), place[p]);
            second[p] = minimum_floats(second[p], maximum_floats(best[p], least));
            best[p] = minimum_floats(best[p], least);
        }
    }
    EACH_PART(p) store_floats(lows + FLOAT_STRIP + p * FLOAT_LANES, second[p]);
    EACH_ROW(r) enlist(kept + r * PARTS, place, r, lows, places, 2);
}

/* Whether every list of a strip is full of rows that the screen cannot tell from its query. Such
 * lists end in doubt, whatever else the gallery holds. */
INLINE int all_in_doubt(const float *lasts, const double *floors)
{
    for (int lane = 0; lane < FLOAT_STRIP; lane++)
        if (2.0 * lasts[lane] + floors[lane] > 0) return 0;
    return 1;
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
 * Chunks from row `sieve_from` on are sieved, with a pause whenever too much passes.
 * Returns 0 if a row does not fit float32. */
KERNEL int64_t shortlist_search(const void *queries, int64_t query_size, int64_t n,
                                const void *gallery, int64_t gallery_size, int64_t m, int64_t width,
                                int64_t k, const double *origin, double scale, int64_t slots,
                                int64_t batch, int64_t chunk, int64_t sieve_from, float *work,
                                double *floors, double *distances, int64_t *indices)
{
    float *panels = work, *rows = panels + batch * width;
    float *halves = rows + chunk * round_up(width, DOUBLE_STRIP);
    float *lows = halves + chunk, *places = lows + batch * slots;
    int64_t step = (width + 1) / 2 + 1;
    float *panel_pairs = places + batch * slots, *row_pairs = panel_pairs + batch * step;
    for (int64_t first = 0; first < n; first += batch) {
        int64_t count = smaller(batch, n - first), resume = sieve_from;
        if (!pack_queries(queries, query_size, first, count, width, origin, scale, rows, panels, floors))
            return 0;
        if (resume < m) round_queries(panels, floors, count, width, panel_pairs);
        for (int64_t at = 0; at < round_up(count, FLOAT_STRIP) * slots; at++) lows[at] = INFINITY;
        for (int64_t start = 0; start < m; start += chunk) {
            int64_t packed = smaller(chunk, m - start);
            if (!pack_gallery(gallery, gallery_size, start, packed, width, origin, scale, rows, halves))
                return 0;
            if (start >= resume) round_gallery(rows, halves, packed, width, row_pairs);
            for (int64_t i = 0, scored = 0; i < count; i += FLOAT_STRIP) {
                float *panel = panels + i * width, *low = lows + i * slots, *place = places + i * slots;
                if (all_in_doubt(low + (slots - 1) * FLOAT_STRIP, floors + i)) continue;
                int sieved = start >= resume;
                if (slots == 2 && !start) shortlist_two(panel, rows, halves, packed, width, low, place);
                else scored += shortlist_chunk(panel, rows, halves, start, packed, width, low, place, slots,
                                               sieved, panel_pairs + i * step, row_pairs);
                if (sieved && scored > MOST_PASSING * packed * (i / FLOAT_STRIP + 2))
                    resume = start + start / 4 + chunk;
            }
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

/* bounds[i * chunk + j] = half a lower bound of the scaled squared distance from query first + i to
 * gallery row start + j, summed over runs of DEPTH features. Here gallery rows fill the lanes, so
 * that few queries waste little of a tile. Returns 0 if a row does not fit float32. */
static int bound_chunk(const void *queries, int64_t query_size, int64_t first, int64_t count,
                       const void *gallery, int64_t gallery_size, int64_t start, int64_t packed,
                       int64_t width, const double *origin, double scale, int64_t chunk, float *work,
                       float *bounds)
{
    int64_t longest = smaller(width, DEPTH), padded = round_up(count, TILE_ROWS);
    float *panel = work, *rows = panel + FLOAT_STRIP * longest;
    float *halves = rows + padded * round_up(longest, DOUBLE_STRIP), norms[FLOAT_STRIP];
    double share = (1 - screen_slack(longest + width / DEPTH)) / 2;
    int fits = 1;
    for (int64_t t = 0; t < width; t += DEPTH) {
        int64_t depth = smaller(DEPTH, width - t), stride = round_up(depth, DOUBLE_STRIP);
        for (int64_t i = 0; i < padded; i++) {
            int64_t at = (first + smaller(i, count - 1)) * width + t;
            double norm = narrow_items(queries, query_size, at, depth, origin + t, -scale, rows + i * stride);
            halves[i] = share * norm;
            fits &= norm < SCREEN_CEILING;
        }
        int exact = gallery_size == 4 && exact_in_float32(origin + t, scale, depth);
        for (int64_t j = 0; j < packed; j += FLOAT_STRIP) {
            fits &= narrow_panel(gallery, gallery_size, (start + j) * width + t, width, packed - j, depth,
                                 origin + t, scale, exact, panel, norms);
            for (int64_t i = 0; i < count; i += TILE_ROWS) {
                float *to = bounds + i * chunk + j;
                if (count - i > TILE_ROWS / 2)
                    add_bounds(score_tile(panel, rows, halves, i, depth), TILE_ROWS, norms, share, t, to, chunk);
                else /* the compiler drops the products of the rows that go unused */
                    add_bounds(score_tile(panel, rows, halves, i, depth), TILE_ROWS / 2, norms, share, t, to, chunk);
            }
        }
    }
    return fits;
}

/* A row whose bound is not below this is farther than `distance`. */
INLINE float bound_limit(double distance, double scale)
{
    return distance * scale * scale * (0.5 + 0x1p-22) + SCREEN_FLOOR;
}

/* The place of the least of `count` bounds, which infinity pads to whole strips. */
static int64_t least_bound(const float *bounds, int64_t count)
{
    floats least = load_floats(bounds), places = splat_floats(0);
    for (int64_t j = FLOAT_LANES; j < count; j += FLOAT_LANES) {
        places = where_below(load_floats(bounds + j), least, splat_floats(j), places);
        least = minimum_floats(least, load_floats(bounds + j));
    }
    int best = 0;
    for (int lane = 1; lane < FLOAT_LANES; lane++) best = least[lane] < least[best] ? lane : best;
    return (int64_t)places[best] + best;
}

/* Offer one query's heap the rows of a chunk that their bounds do not rule out. Long rows are
 * costly to measure, so there the k most promising go first. */
static void measure_chunk(const void *queries, int64_t query_size, int64_t i, const void *gallery,
                          int64_t gallery_size, int64_t start, int64_t count, int64_t width, int64_t k,
                          double scale, float *bounds, double *best, int64_t *found)
{
    int64_t seen = start;
    for (int64_t j = count; j < round_up(count, FLOAT_STRIP); j++) bounds[j] = INFINITY;
    while (width > DEPTH && seen < start + k) {
        int64_t j = least_bound(bounds, count);
        if (!(bounds[j] < bound_limit(best[0], scale))) break;
        bounds[j] = INFINITY;
        double distance = squared_distance(queries, query_size, i, gallery, gallery_size, start + j, width);
        offer(best, found, k, seen++, distance, start + j);
    }
    floats limit = splat_floats(bound_limit(best[0], scale));
    for (int64_t j = 0; j < count; j += FLOAT_STRIP) {
        uint32_t lanes = 0;
        EACH_PART(p) lanes |= below_floats(load_floats(bounds + j + p * FLOAT_LANES), limit) << (p * FLOAT_LANES);
        if (!lanes) continue;
        if (best[0] == 0 && found[0] < start + j) return; /* later copies lose the tie */
        for (; lanes; lanes &= lanes - 1) {
            int64_t row = start + j + __builtin_ctz(lanes);
            double distance = squared_distance(queries, query_size, i, gallery, gallery_size, row, width);
            offer(best, found, k, seen++, distance, row);
        }
        limit = splat_floats(bound_limit(best[0], scale));
    }
}

/* Measure directly every row that the screen cannot rule out, and keep a heap per query.
 * Returns 0 if a row does not fit float32. */
KERNEL int64_t heap_search(const void *queries, int64_t query_size, int64_t n, const void *gallery,
                           int64_t gallery_size, int64_t m, int64_t width, int64_t k,
                           const double *origin, double scale, int64_t batch, int64_t chunk,
                           float *work, float *bounds, double *distances, int64_t *indices)
{
    clear_heaps(distances, indices, n * k);
    for (int64_t first = 0; first < n; first += batch)
        for (int64_t start = 0; start < m; start += chunk) {
            int64_t count = smaller(batch, n - first), packed = smaller(chunk, m - start);
            if (!bound_chunk(queries, query_size, first, count, gallery, gallery_size, start, packed,
                             width, origin, scale, chunk, work, bounds))
                return 0;
            for (int64_t i = first; i < first + count; i++)
                measure_chunk(queries, query_size, i, gallery, gallery_size, start, packed, width, k,
                              scale, bounds + (i - first) * chunk, distances + i * k, indices + i * k);
        }
    for (int64_t i = 0; i < n; i++) sort_heap(distances + i * k, indices + i * k, k);
    return 1;
}
