/* Measuring the rows that their lower bounds do not rule out. */
#pragma once

#include "heap.h"
#include "prefilter.h"

enum { DEPTH = 256 }; /* features in a run; longer rows are costly to measure */

/* A lower bound of the squared distance of two float32 rows, in a third of the time of measuring it. */
INLINE double bound_of_pair(const float *a, const float *b, int64_t width)
{
    floats sums[PARTS] = {{0}};
    for (int64_t t = 0; t + FLOAT_STRIP <= width; t += FLOAT_STRIP) EACH_PART(p) {
        floats difference = load_floats(a + t + p * FLOAT_LANES) - load_floats(b + t + p * FLOAT_LANES);
        sums[p] = fmadd_floats(difference, difference, sums[p]);
    }
    EACH_PART(p) if (p) sums[0] += sums[p];
    float lanes[FLOAT_LANES];
    store_floats(lanes, sums[0]);
    double sum = total(load_widened(lanes) + load_widened(lanes + DOUBLE_LANES));
    return sum < INFINITY ? (1 - bound_slack(width)) * sum - BOUND_FLOOR : 0;
}

/* A row whose bound is not below this is farther than `distance`. */
INLINE float bound_limit(double distance, double scale)
{
    return distance * scale * scale * (0.5 + 0x1p-22) + BOUND_FLOOR;
}

/* A bit for each of the `wanted` lanes with the least bounds, if they are below `limit`. Infinity pads
 * the `count` bounds to whole strips. `positions` gets the start of the strip with each lane's least. */
static uint32_t promising_lanes(const float *bounds, int64_t count, int64_t wanted, float limit, float *positions)
{
    floats least[PARTS], position[PARTS] = {{0}}, rank[PARTS] = {{0}};
    EACH_PART(p) least[p] = load_floats(bounds + p * FLOAT_LANES);
    for (int64_t j = FLOAT_STRIP; j < count; j += FLOAT_STRIP) EACH_PART(p) {
        floats bound = load_floats(bounds + j + p * FLOAT_LANES);
        position[p] = where_below(bound, least[p], splat_floats(j), position[p]);
        least[p] = minimum_floats(least[p], bound);
    }
    float lows[FLOAT_STRIP];
    EACH_PART(p) {
        store_floats(lows + p * FLOAT_LANES, least[p]);
        store_floats(positions + p * FLOAT_LANES, position[p]);
    }
    for (int lane = 0; lane < FLOAT_STRIP; lane++) EACH_PART(p)
        rank[p] = where_below(splat_floats(lows[lane]), least[p], rank[p] + 1, rank[p]);
    uint32_t lanes = 0;
    EACH_PART(p) {
        uint32_t best = below_floats(rank[p], splat_floats(wanted));
        lanes |= (best & below_floats(least[p], splat_floats(limit))) << (p * FLOAT_LANES);
    }
    return lanes;
}

/* Offer one query's heap the rows of a chunk that their bounds do not rule out. The k most promising
 * go first, where the heap is empty or rows are costly to measure. Returns how many were measured.
 * Rough bounds come with a `credit`. Float32 rows then meet bound_of_pair first, and -1 says that more
 * were measured than the credit and a quarter of those passed, so that sharper bounds would cost less. */
static int64_t measure_chunk(const void *queries, int64_t query_size, int64_t i, const void *gallery,
                             int64_t gallery_size, int64_t start, int64_t count, int64_t width, int64_t k,
                             double scale, int64_t credit, float *bounds, double *best, int64_t *found)
{
    int64_t seen = start;
    for (int64_t j = count; j < round_up(count, FLOAT_STRIP); j++) bounds[j] = INFINITY;
    while ((!start || width > DEPTH) && seen < start + k) {
        float positions[FLOAT_STRIP];
        uint32_t lanes = promising_lanes(bounds, count, start + k - seen, bound_limit(best[0], scale), positions);
        if (!lanes) break;
        for (; lanes && seen < start + k; lanes &= lanes - 1) {
            int64_t row = start + (int64_t)positions[__builtin_ctz(lanes)] + __builtin_ctz(lanes);
            bounds[row - start] = INFINITY;
            double distance = measure(queries, query_size, i, gallery, gallery_size, row, width);
            offer(best, found, k, seen++, distance, row);
        }
    }
    floats limit = splat_floats(bound_limit(best[0], scale));
    for (int64_t j = 0; j < count; j += FLOAT_STRIP) {
        uint32_t lanes = 0;
        EACH_PART(p)
            lanes |= below_floats(load_floats(bounds + j + p * FLOAT_LANES), limit) << (p * FLOAT_LANES);
        if (!lanes) continue;
        if (best[0] == 0 && found[0] < start + j) break; /* later copies lose the tie */
        for (; lanes; lanes &= lanes - 1, seen++) {
            int64_t row = start + j + __builtin_ctz(lanes);
            if (credit && query_size + gallery_size == 8 &&
                bound_of_pair((const float *)queries + i * width, (const float *)gallery + row * width, width) > best[0])
                continue;
            offer(best, found, k, seen, measure(queries, query_size, i, gallery, gallery_size, row, width), row);
        }
        if (credit && seen - start >= credit + j / 4) return -1;
        limit = splat_floats(bound_limit(best[0], scale));
    }
    return seen - start;
}
