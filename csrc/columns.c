/* Statistics of each column of a tile, in either memory order.
 *
 * A tile has `count` rows of `width` features. Its lines are `stride` items apart, and are columns
 * if `by_column`, else rows. Per-column arrays are padded to whole strips. */

#include "exp_log.h"
#include "tile.h"

enum { BATCH = 8 }; /* lines that are read side by side */
enum { AHEAD = 512 }; /* items that are fetched while the logarithms keep the processor busy */

/* r ln r - (r - 1), which is never negative and keeps its digits near r = 1. */
INLINE doubles deficit(doubles r) { return fmadd(r, log_lanes(maximum(r, splat(1e-300))), 1 - r); }

/* A strip of a row of which `count` items remain. One test serves all its parts. */
INLINE void read_strip(const void *tile, int64_t size, int64_t at, int64_t count, doubles *x)
{
    if (count < DOUBLE_STRIP)
        EACH_PART(p) x[p] = read_first(tile, size, at + p * DOUBLE_LANES, count - p * DOUBLE_LANES);
    else if (size == 4) EACH_PART(p) x[p] = read(tile, 4, at + p * DOUBLE_LANES);
    else EACH_PART(p) x[p] = read(tile, 8, at + p * DOUBLE_LANES);
}

INLINE void load_strip(const double *from, doubles *x) { read_strip(from, 8, 0, DOUBLE_STRIP, x); }
INLINE void store_strip(double *to, const doubles *x) { EACH_PART(p) store(to + p * DOUBLE_LANES, x[p]); }
INLINE void add_strip(double *to, const doubles *x)
{
    EACH_PART(p) store(to + p * DOUBLE_LANES, load(to + p * DOUBLE_LANES) + x[p]);
}

/* Update each column's least and greatest value, and its sum about `origin`. */
KERNEL void column_extents(const void *tile, int64_t size, int64_t stride, int64_t by_column,
                           int64_t count, int64_t width, const double *origin, double *low,
                           double *high, double *sums)
{
    if (by_column) {
        for (int64_t j = 0; j < width; j++) {
            doubles least[PARTS], most[PARTS], sum[PARTS] = {{0}};
            EACH_PART(p) least[p] = splat(low[j]), most[p] = splat(high[j]);
            int64_t i = 0;
            for (; i + DOUBLE_STRIP <= count; i += DOUBLE_STRIP) EACH_PART(p) {
                doubles x = read(tile, size, j * stride + i + p * DOUBLE_LANES);
                least[p] = minimum(x, least[p]), most[p] = maximum(x, most[p]);
                sum[p] += x - origin[j];
            }
            double lo = low[j], hi = high[j], rest = 0;
            EACH_PART(p) {
                least[0] = minimum(least[p], least[0]), most[0] = maximum(most[p], most[0]);
                rest += total(sum[p]);
            }
            UNROLLED for (int lane = 0; lane < DOUBLE_LANES; lane++) {
                lo = least[0][lane] < lo ? least[0][lane] : lo;
                hi = most[0][lane] > hi ? most[0][lane] : hi;
            }
            for (; i < count; i++) {
                double x = read_one(tile, size, j * stride + i);
                lo = x < lo ? x : lo, hi = x > hi ? x : hi, rest += x - origin[j];
            }
            low[j] = lo, high[j] = hi, sums[j] += rest;
        }
        return;
    }
    for (int64_t first = 0; first < count; first += BATCH)
        for (int64_t j = 0; j < width; j += DOUBLE_STRIP) {
            doubles least[PARTS], most[PARTS], centre[PARTS], x[PARTS], sum[PARTS] = {{0}};
            load_strip(low + j, least), load_strip(high + j, most), load_strip(origin + j, centre);
            for (int64_t i = first; i < smaller(first + BATCH, count); i++) {
                prefetch_items(tile, size, (i + BATCH) * stride + j, DOUBLE_STRIP);
                read_strip(tile, size, i * stride + j, width - j, x);
                EACH_PART(p) {
                    least[p] = minimum(x[p], least[p]), most[p] = maximum(x[p], most[p]);
                    sum[p] += x[p] - centre[p];
                }
            }
            store_strip(low + j, least), store_strip(high + j, most), add_strip(sums + j, sum);
        }
}

/* Add to each column's sum of deficit((x + shift) * scale). */
KERNEL void column_deficits(const void *tile, int64_t size, int64_t stride, int64_t by_column,
                            int64_t count, int64_t width, const double *shift, const double *scale,
                            double *sums)
{
    if (by_column) {
        for (int64_t j = 0; j < width; j++) {
            doubles x[PARTS], sum[PARTS] = {{0}};
            int64_t i = 0;
            for (; i + DOUBLE_STRIP <= count; i += DOUBLE_STRIP) {
                prefetch_items(tile, size, j * stride + i + AHEAD, DOUBLE_STRIP);
                read_strip(tile, size, j * stride + i, DOUBLE_STRIP, x);
                EACH_PART(p) sum[p] += deficit((x[p] + shift[j]) * scale[j]);
            }
            double last[DOUBLE_STRIP], result = 0;
            read_strip(tile, size, j * stride + i, count - i, x);
            EACH_PART(p) result += total(sum[p]), x[p] = deficit((x[p] + shift[j]) * scale[j]);
            store_strip(last, x);
            for (int64_t lane = 0; lane < count - i; lane++) result += last[lane];
            sums[j] += result;
        }
        return;
    }
    for (int64_t first = 0; first < count; first += BATCH)
        for (int64_t j = 0; j < width; j += DOUBLE_STRIP) {
            doubles by[PARTS], times[PARTS], x[PARTS], sum[PARTS] = {{0}};
            load_strip(shift + j, by), load_strip(scale + j, times);
            for (int64_t i = first; i < smaller(first + BATCH, count); i++) {
                prefetch_items(tile, size, (i + BATCH) * stride + j, DOUBLE_STRIP);
                read_strip(tile, size, i * stride + j, width - j, x);
                EACH_PART(p) sum[p] += deficit((x[p] + by[p]) * times[p]);
            }
            add_strip(sums + j, sum);
        }
}

/* A counting sort: afterwards group g has the rows order[starts[g]:starts[g + 1]]. */
KERNEL void sort_by_group(const int64_t *codes, int64_t count, int64_t groups, int64_t *starts,
                          int64_t *order)
{
    for (int64_t g = 0; g < groups + 2; g++) starts[g] = 0;
    for (int64_t i = 0; i < count; i++) starts[codes[i] + 2]++;
    for (int64_t g = 2; g < groups + 2; g++) starts[g] += starts[g - 1];
    for (int64_t i = 0; i < count; i++) order[starts[codes[i] + 1]++] = i;
}

/* Add to each group's sums and sums of squares about its origin, which is the first row of it that
 * was seen. The three arrays have one row of `step` per group. `order` has room for
 * count + groups + 2 numbers. */
KERNEL void column_group_sums(const void *tile, int64_t size, int64_t stride, int64_t by_column,
                              int64_t count, int64_t width, const int64_t *codes, int64_t groups,
                              int64_t *order, int64_t *seen, int64_t step,
                              double *origins, double *sums, double *squares)
{
    int64_t *starts = order + count, down = by_column ? 1 : stride, across = by_column ? stride : 1;
    sort_by_group(codes, count, groups, starts, order);
    for (int64_t g = 0; g < groups; g++) {
        if (!seen[g] && starts[g] < starts[g + 1])
            for (int64_t j = 0; j < width; j++)
                origins[g * step + j] = read_one(tile, size, order[starts[g]] * down + j * across);
        seen[g] += starts[g + 1] - starts[g];
    }
    if (by_column) {
        for (int64_t j = 0; j < width; j += BATCH)
            for (int64_t g = 0; g < groups; g++) {
                int64_t column[BATCH], at = g * step + j;
                double sum[BATCH] = {0}, square[BATCH] = {0};
                UNROLLED for (int c = 0; c < BATCH; c++) column[c] = smaller(j + c, width - 1) * stride;
                for (int64_t i = starts[g]; i < starts[g + 1]; i++) UNROLLED for (int c = 0; c < BATCH; c++) {
                    double x = read_one(tile, size, column[c] + order[i]) - origins[at + c];
                    sum[c] += x, square[c] += x * x;
                }
                UNROLLED for (int c = 0; c < BATCH; c++) sums[at + c] += sum[c], squares[at + c] += square[c];
            }
        return;
    }
    for (int64_t g = 0; g < groups; g++)
        for (int64_t first = starts[g]; first < starts[g + 1]; first += BATCH)
            for (int64_t j = 0, at = g * step; j < width; j += DOUBLE_STRIP, at += DOUBLE_STRIP) {
                doubles origin[PARTS], x[PARTS], sum[PARTS] = {{0}}, square[PARTS] = {{0}};
                load_strip(origins + at, origin);
                for (int64_t i = first; i < smaller(first + BATCH, starts[g + 1]); i++) {
                    read_strip(tile, size, order[i] * stride + j, width - j, x);
                    EACH_PART(p) {
                        x[p] -= origin[p];
                        sum[p] += x[p], square[p] = fmadd(x[p], x[p], square[p]);
                    }
                }
                add_strip(sums + at, sum), add_strip(squares + at, square);
            }
}
