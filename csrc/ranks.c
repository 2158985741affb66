/* Ranks without a matrix of distances. The gallery is sorted into groups, numbered upward by 1. */

#include "prefilter.h"

/* Scale each row to length 1, and append a 0. A row of zeros has `blank` appended instead.
 * Returns 0 if a length is not finite. */
KERNEL int64_t unit_rows(const double *rows, int64_t n, int64_t width, double blank, double *out)
{
    int64_t finite = 1;
    for (int64_t i = 0; i < n; i++, rows += width, out += width + 1) {
        for (int64_t j = 0; j < width; j++) out[j] = 0;
        double squares = squared_distance(rows, 8, 0, out, 8, 0, width);
        double length = squares > 0 ? sqrt(squares) : 1;
        finite &= squares < INFINITY;
        for (int64_t j = 0; j < width; j++) out[j] = rows[j] / length; /* one feature gives exactly 1 */
        out[width] = squares > 0 ? 0 : blank;
    }
    return finite;
}

/* The least squared distance from each query to the gallery rows from its start to its stop. */
KERNEL void nearest_in_range(const double *queries, int64_t n, const double *gallery, int64_t width,
                             const int64_t *starts, const int64_t *stops, double *distances)
{
    for (int64_t i = 0; i < n; i++) {
        distances[i] = INFINITY;
        for (int64_t j = starts[i]; j < stops[i]; j++) {
            double distance = squared_distance(queries, 8, i, gallery, 8, j, width);
            if (distance < distances[i]) distances[i] = distance;
        }
    }
}

/* For each query, count the groups that have a row within its squared radius. */
KERNEL void direct_count(const double *queries, int64_t n, const double *gallery, int64_t m,
                         int64_t width, const int64_t *groups, const double *radii, int64_t *counts)
{
    for (int64_t i = 0; i < n; i++) {
        int64_t last = -1;
        counts[i] = 0;
        for (int64_t j = 0; j < m; j++)
            if (groups[j] > last && squared_distance(queries, 8, i, gallery, 8, j, width) <= radii[i]) {
                counts[i]++;
                last = groups[j];
            }
    }
}

/* A score at or above `outer` is outside the radius. One that is still below `inner` once its
 * row's margin is added is inside. Either bound leaves room for its own rounding. */
INLINE void set_limits(double radius, double floor, int64_t width, float *outer, float *inner)
{
    double limit = (radius - floor) / 2, room = fabs(limit) * 0x1p-21 + 4 * BOUND_FLOOR;
    *outer = limit + room;
    *inner = limit - room - 2 * bound_slack(width) * floor;
}

/* As direct_count, but only the rows that the prefilter leaves unresolved are measured. There are
 * fewer than 2^24 groups. Returns 0 if a row does not fit float32. */
KERNEL int64_t prefiltered_count(const double *queries, int64_t n, const double *gallery, int64_t m,
                              int64_t width, const int64_t *groups, const double *radii,
                              const double *origin, double scale, int64_t chunk, float *work,
                              double *floors, int64_t *counts)
{
    int64_t batch = round_up(n, FLOAT_STRIP);
    float *panels = work, *rows = panels + batch * width;
    float *halves = rows + chunk * round_up(width, DOUBLE_STRIP), *outer = halves + chunk;
    float *inner = outer + batch, *lasts = inner + batch, *tallies = lasts + batch;
    floats scores[TILE_ROWS * PARTS];
    if (!pack_queries(queries, 8, 0, n, width, origin, scale, rows, panels, floors)) return 0;
    for (int64_t i = 0; i < batch; i++) {
        outer[i] = inner[i] = -INFINITY;
        lasts[i] = -1;
        tallies[i] = 0;
        if (i < n) set_limits(radii[i] * scale * scale, floors[i], width, outer + i, inner + i);
    }
    for (int64_t start = 0; start < m; start += chunk) {
        int64_t packed = smaller(chunk, m - start);
        if (!pack_gallery(gallery, 8, start, packed, width, origin, scale, rows, halves)) return 0;
        for (int64_t strip = 0; strip < n; strip += FLOAT_STRIP)
            for (int64_t j = 0; j < packed; j += TILE_ROWS) {
                float_tile tile = score_tile(panels + strip * width, rows, halves, j, width);
                for (uint32_t hits = rows_below(&tile, outer + strip, scores); hits; hits &= hits - 1) {
                    int64_t r = __builtin_ctz(hits), row = start + j + r;
                    floats *score = scores + r * PARTS, group = splat_floats(groups[row] - groups[0]);
                    uint32_t lanes = lanes_below(score, outer + strip);
                    EACH_PART(p) score[p] += (float)(4 * bound_slack(width)) * halves[j + r];
                    for (lanes &= ~lanes_below(score, inner + strip); lanes; lanes &= lanes - 1) {
                        int64_t lane = __builtin_ctz(lanes), i = strip + lane;
                        if (squared_distance(queries, 8, i, gallery, 8, row, width) <= radii[i])
                            ((float *)score)[lane] = -INFINITY;
                    }
                    EACH_PART(p) {
                        int64_t at = strip + p * FLOAT_LANES;
                        floats last = load_floats(lasts + at), tally = load_floats(tallies + at);
                        floats now = where_below(score[p], load_floats(inner + at), group, last);
                        store_floats(tallies + at, where_below(last, now, tally + 1, tally));
                        store_floats(lasts + at, now);
                    }
                }
            }
    }
    for (int64_t i = 0; i < n; i++) counts[i] = tallies[i];
    return 1;
}
