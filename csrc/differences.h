/* Lower bounds of squared distances, by differences of rows where they lie. Features fill the lanes,
 * so nothing is packed, and the rounding is relative to the distance, so nothing is centred. */
#pragma once

#include "prefilter.h"

enum {
    GROUP = FLOAT_LANES == 16 ? 4 : 2, /* queries in a tile */
    QUAD = 4,                          /* gallery rows in a tile */
    LONGEST_RUN = 512,                 /* features, so that a tile's rows stay in cache */
};

#define EACH_QUERY(q) UNROLLED for (int q = 0; q < GROUP; q++) if (q < group)
#define EACH_OF_QUAD(r) UNROLLED for (int r = 0; r < QUAD; r++)

/* One side of a tile. Its rows start at item `at`, and repeat the one at `last` once they get there. */
typedef struct { const void *rows; int64_t size, at, last, width; } side;

INLINE int64_t item(side of, int line) { return smaller(of.at + line * of.width, of.last); }

INLINE void add_float_squares(side near, int group, side far, int64_t t, int64_t count, floats sums[][QUAD])
{
    floats rows[QUAD];
    EACH_OF_QUAD(r) rows[r] = load_first_floats((const float *)far.rows + item(far, r) + t, count);
    EACH_QUERY(q) {
        floats query = load_first_floats((const float *)near.rows + item(near, q) + t, count);
        EACH_OF_QUAD(r) sums[q][r] = fmadd_floats(query - rows[r], query - rows[r], sums[q][r]);
    }
}

INLINE void add_squares(side near, int group, side far, int64_t t, int64_t count, doubles sums[][QUAD])
{
    doubles rows[QUAD];
    EACH_OF_QUAD(r) rows[r] = read_first(far.rows, far.size, item(far, r) + t, count);
    EACH_QUERY(q) {
        doubles query = read_first(near.rows, near.size, item(near, q) + t, count);
        EACH_OF_QUAD(r) sums[q][r] = fmadd(query - rows[r], query - rows[r], sums[q][r]);
    }
}

/* Lanes whose number has the bit `distance` set get sums of b's lanes, and the others of a's. */
INLINE floats fold(floats a, floats b, int distance)
{
    exchange_float_lanes(&a, &b, distance);
    return a + b;
}

/* For each query, lanes r, r + QUAD, ... add up to its squared distance from row r. */
INLINE void quad_sums(side near, int group, side far, int64_t depth, floats *out)
{
    floats sums[GROUP][QUAD] = {{{0}}};
    int64_t t = 0;
    if (near.size + far.size == 8) {
        for (; t + FLOAT_LANES <= depth; t += FLOAT_LANES)
            add_float_squares(near, group, far, t, FLOAT_LANES, sums);
        if (t < depth) add_float_squares(near, group, far, t, depth % FLOAT_LANES, sums);
    } else {
        doubles wide[GROUP][QUAD] = {{{0}}};
        for (; t + DOUBLE_LANES <= depth; t += DOUBLE_LANES)
            add_squares(near, group, far, t, DOUBLE_LANES, wide);
        if (t < depth) add_squares(near, group, far, t, depth % DOUBLE_LANES, wide);
        EACH_QUERY(q) EACH_OF_QUAD(r) sums[q][r] = narrow_pair(wide[q][r], splat(0));
    }
    EACH_QUERY(q) out[q] = fold(fold(sums[q][0], sums[q][1], 1), fold(sums[q][2], sums[q][3], 1), 2);
}

/* Write `share` of the squared distances from a group of queries to FLOAT_LANES rows; after the first
 * run of features, add to the bounds. Returns their sum over the queries. */
INLINE floats bound_lanes(side near, int group, side far, int64_t depth, int fetch, float share, int64_t later,
                          float *bounds, int64_t chunk)
{
    floats quads[QUAD][GROUP], check = splat_floats(0);
    _Pragma("GCC unroll 1")
    for (int quad = 0; quad < FLOAT_LANES / QUAD; quad++, far.at += QUAD * far.width) {
        if (fetch) prefetch_items(far.rows, far.size, far.at + 2 * ROWS_AHEAD * far.width, QUAD * far.width);
        quad_sums(near, group, far, depth, quads[quad]);
    }
    EACH_QUERY(q) {
        floats bound = quads[0][q];
        if (FLOAT_LANES > 4) bound = fold(bound, quads[1][q], 4);
        if (FLOAT_LANES > 8) bound = fold(bound, fold(quads[2][q], quads[3][q], 4), 8);
        bound *= share;
        if (later) bound += load_floats(bounds + q * chunk);
        store_floats(bounds + q * chunk, bound);
        check += bound;
    }
    return check;
}

/* bounds[i * chunk + j] = half a lower bound of the squared distance from query first + i to gallery
 * row start + j. Returns 0 if one does not fit float32. */
static int bound_by_differences(const void *queries, int64_t query_size, int64_t first, int64_t count,
                                const void *gallery, int64_t gallery_size, int64_t start, int64_t rows,
                                int64_t width, float *bounds, int64_t chunk)
{
    float share = (1 - bound_slack(smaller(width, LONGEST_RUN) + width / LONGEST_RUN)) / 2;
    floats check = splat_floats(0);
    for (int64_t t = 0; t < width; t += LONGEST_RUN) {
        int64_t last_query = (first + count - 1) * width + t, last_row = (start + rows - 1) * width + t;
        for (int64_t j = 0; j < rows; j += FLOAT_LANES)
            for (int64_t i = 0; i < count; i += GROUP) {
                side near = {queries, query_size, (first + i) * width + t, last_query, width};
                side far = {gallery, gallery_size, (start + j) * width + t, last_row, width};
                /* Given a constant group, the compiler drops the sums of the other queries. */
                UNROLLED for (int group = GROUP; group; group /= 2)
                    if (count - i > group / 2) {
                        check += bound_lanes(near, group, far, smaller(LONGEST_RUN, width - t),
                                             !i && width <= SHORT_ROW, share, t, bounds + i * chunk + j, chunk);
                        break;
                    }
            }
    }
    return below_floats(check, splat_floats(INFINITY)) == (1u << FLOAT_LANES) - 1;
}
