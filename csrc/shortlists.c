/* Exact top-k search for many queries, which fill the lanes and keep a shortlist each. Results are
 * as in search.c. */

#include "heap.h"
#include "prefilter.h"

/* Merge gallery row `position + shift` into each lane's sorted list of its `slots` lowest scores. */
INLINE void enlist(const floats *score, const floats *position, float shift, float *lows, float *positions,
                   int64_t slots)
{
    floats sinking[PARTS], place[PARTS];
    EACH_PART(p) sinking[p] = score[p], place[p] = position[p] + shift;
    for (int64_t slot = 0; slot < slots; slot++) EACH_PART(p) {
        int64_t at = slot * FLOAT_STRIP + p * FLOAT_LANES;
        floats low = load_floats(lows + at), low_position = load_floats(positions + at);
        store_floats(lows + at, minimum_floats(low, sinking[p]));
        store_floats(positions + at, where_below(sinking[p], low, place[p], low_position));
        place[p] = where_below(sinking[p], low, low_position, place[p]);
        sinking[p] = maximum_floats(low, sinking[p]);
    }
}

static void shortlist_chunk(const float *panel, const float *rows, const float *halves, int64_t start,
                            int64_t count, int64_t width, float *lows, float *positions, int64_t slots)
{
    const float *limits = lows + (slots - 1) * FLOAT_STRIP;
    floats scores[TILE_ROWS * PARTS], position[PARTS];
    EACH_PART(p) position[p] = splat_floats(start);
    for (int64_t j = 0; j < count; j += TILE_ROWS) {
        float_tile tile = score_tile(panel, rows, halves, j, width);
        for (uint32_t hits = rows_below(&tile, limits, scores); hits; hits &= hits - 1) {
            int r = __builtin_ctz(hits);
            enlist(scores + r * PARTS, position, j + r, lows, positions, slots);
        }
    }
}

/* The first chunk for a list of two slots, whose second position is never read. Early on most tiles
 * change some lane's list, so it is faster to keep each lane's best tile without a branch. */
static void shortlist_two(const float *panel, const float *rows, const float *halves, int64_t count,
                          int64_t width, float *lows, float *positions)
{
    floats kept[TILE_ROWS * PARTS] = {{0}}, position[PARTS] = {{0}}, best[PARTS], second[PARTS];
    EACH_PART(p) best[p] = second[p] = splat_floats(INFINITY);
    for (int64_t j = 0; j < count; j += TILE_ROWS) {
        float_tile tile = score_tile(panel, rows, halves, j, width);
        EACH_PART(p) {
            floats least = tile.at[0][p];
            EACH_ROW(r) if (r) least = minimum_floats(least, tile.at[r][p]);
            EACH_ROW(r) kept[r * PARTS + p] = where_below(least, best[p], tile.at[r][p], kept[r * PARTS + p]);
            position[p] = where_below(least, best[p], splat_floats(j), position[p]);
            second[p] = minimum_floats(second[p], maximum_floats(best[p], least));
            best[p] = minimum_floats(best[p], least);
        }
    }
    EACH_PART(p) store_floats(lows + FLOAT_STRIP + p * FLOAT_LANES, second[p]);
    EACH_ROW(r) enlist(kept + r * PARTS, position, r, lows, positions, 2);
}

/* Whether every list of a strip is full of rows that the prefilter cannot tell from its query. Such
 * lists end unresolved, whatever else the gallery holds. */
INLINE int all_unresolved(const float *lasts, const double *floors)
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
 * Returns how many are unresolved, or -1 if a row does not fit float32. */
KERNEL int64_t shortlist_search(const void *queries, int64_t query_size, int64_t n,
                                const void *gallery, int64_t gallery_size, int64_t m, int64_t width,
                                int64_t k, const double *origin, double scale, int64_t slots,
                                int64_t batch, int64_t chunk, float *work,
                                double *floors, double *distances, int64_t *indices)
{
    float *panels = work, *rows = panels + batch * width;
    float *halves = rows + chunk * round_up(width, DOUBLE_STRIP);
    float *lows = halves + chunk, *positions = lows + batch * slots;
    int64_t unresolved = 0;
    for (int64_t first = 0; first < n; first += batch) {
        int64_t count = smaller(batch, n - first);
        if (!pack_queries(queries, query_size, first, count, width, origin, scale, rows, panels, floors))
            return -1;
        for (int64_t at = 0; at < round_up(count, FLOAT_STRIP) * slots; at++) lows[at] = INFINITY;
        for (int64_t start = 0; start < m; start += chunk) {
            int64_t packed = smaller(chunk, m - start);
            if (!pack_gallery(gallery, gallery_size, start, packed, width, origin, scale, rows, halves))
                return -1;
            for (int64_t i = 0; i < count; i += FLOAT_STRIP) {
                float *panel = panels + i * width, *low = lows + i * slots, *position = positions + i * slots;
                if (all_unresolved(low + (slots - 1) * FLOAT_STRIP, floors + i)) continue;
                if (slots == 2 && !start) shortlist_two(panel, rows, halves, packed, width, low, position);
                else shortlist_chunk(panel, rows, halves, start, packed, width, low, position, slots);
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
                    unresolved++;
                    break;
                }
                int64_t j = positions[at];
                double distance = measure(queries, query_size, first + i, gallery, gallery_size, j, width);
                insert_sorted(best, found, smaller(slot, k), k, distance, j);
            }
        }
    }
    return unresolved;
}
