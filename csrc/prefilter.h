/* The float32 prefilter. With q and g centred and scaled, a row's score is
 * (1 - slack) |g|^2 / 2 - q.g, and 2 score + (1 - slack) |q|^2 - BOUND_FLOOR never exceeds
 * |q - g|^2, whatever the rounding. docs/kernels.md derives the bound. */
#pragma once

#include "tile.h"

#define BOUND_FLOOR 1e-30  /* covers underflow */
#define NORM_CEILING 1e30  /* squared norms above this could overflow */
#define ROWS_AHEAD 8

/* 2.125 (width + 8) times float32's unit roundoff. */
INLINE double bound_slack(int64_t width) { return (width + 8) * 0x1.1p-23; }

/* Write `width` items from `at`, centred, scaled and padded to whole vectors; return their squared norm. */
INLINE double narrow_items(const void *rows, int64_t size, int64_t at, int64_t width,
                           const double *origin, double scale, float *out)
{
    doubles sum = splat(0);
    int64_t j = 0;
    for (; j + DOUBLE_LANES <= width; j += DOUBLE_LANES) {
        doubles value = (read(rows, size, at + j) - load(origin + j)) * scale;
        store_narrowed(out + j, value);
        sum = fmadd(value, value, sum);
    }
    if (j < width) {
        doubles value = read_first(rows, size, at + j, width - j);
        value = (value - load_first(origin + j, width - j)) * scale;
        store_narrowed(out + j, value);
        sum = fmadd(value, value, sum);
    }
    return total(sum);
}

INLINE double narrow_row(const void *rows, int64_t size, int64_t row, int64_t width,
                         const double *origin, double scale, float *out)
{
    return narrow_items(rows, size, row * width, width, origin, scale, out);
}

#define EACH_FLOAT_LINE(line) UNROLLED for (int line = 0; line < FLOAT_LANES; line++)

/* Whether float32 holds the origin and the scale exactly. Float32 rows can then be centred as they
 * are, with the same single rounding. */
INLINE int exact_in_float32(const double *origin, double scale, int64_t width)
{
    int exact = fabs(scale) > 0x1p-100 && fabs(scale) < 0x1p100;
    for (int64_t j = 0; j < width; j++) exact &= (float)origin[j] == origin[j];
    return exact;
}

/* As read_square, but centred, scaled and in float32. */
INLINE void narrow_square(const void *rows, int64_t size, int64_t at, int64_t step, int64_t count,
                          int64_t width, const double *origin, double scale, int exact, floats *columns)
{
    int64_t rest = width - DOUBLE_LANES;
    doubles low = load_first(origin, width), high = load_first(origin + DOUBLE_LANES, rest);
    if (exact) EACH_FLOAT_LINE(r) {
        const float *line = (const float *)rows + at + smaller(r, count - 1) * step;
        columns[r] = (load_first_floats(line, width) - narrow_pair(low, high)) * (float)scale;
    } else EACH_FLOAT_LINE(r) {
        int64_t line = at + smaller(r, count - 1) * step;
        columns[r] = narrow_pair((read_first(rows, size, line, width) - low) * scale,
                                 (read_first(rows, size, line + DOUBLE_LANES, rest) - high) * scale);
    }
    UNROLLED for (int stage = 0; stage < 4; stage++) EACH_FLOAT_LINE(r)
        if (r >> stage & 1) exchange_float_lanes(columns + (r ^ 1 << stage), columns + r, 1 << stage);
}

/* Centre and scale `width` items of `count` rows, which start at `at` and lie `step` apart, into one
 * panel, and keep their squared norms. Returns 0 if a row does not fit float32. */
static int narrow_panel(const void *rows, int64_t size, int64_t at, int64_t step, int64_t count,
                        int64_t width, const double *origin, double scale, int exact, float *panel,
                        float *norms)
{
    int fits = 1;
    for (int64_t lane = 0; lane < FLOAT_STRIP; lane += FLOAT_LANES) {
        int64_t row = smaller(lane, count - 1), start = at + row * step, left = count - row;
        floats sum = splat_floats(0);
        for (int64_t j = 0; j < width; j += FLOAT_LANES) {
            floats columns[FLOAT_LANES], squares = splat_floats(0);
            if (j * size % 64 == 0) EACH_FLOAT_LINE(r) {
                int64_t soon = start + (FLOAT_STRIP + r) * step + j;
                prefetch_byte(rows, soon * size);
                if (FLOAT_LANES * size > 64) prefetch_byte(rows, soon * size + 64);
            }
            if (left >= FLOAT_LANES && width - j >= FLOAT_LANES) /* constants make this case fast */
                narrow_square(rows, size, start + j, step, FLOAT_LANES, FLOAT_LANES, origin + j, scale, exact,
                              columns);
            else narrow_square(rows, size, start + j, step, left, width - j, origin + j, scale, exact, columns);
            EACH_FLOAT_LINE(c) if (j + c < width) {
                store_floats(panel + (j + c) * FLOAT_STRIP + lane, columns[c]);
                squares = fmadd_floats(columns[c], columns[c], squares);
            }
            sum += squares;
        }
        store_floats(norms + lane, sum);
        fits &= below_floats(sum, splat_floats(NORM_CEILING)) == (1u << FLOAT_LANES) - 1;
    }
    return fits;
}

/* Pack `count` queries, negated, into panels. `floors` gets the part of each query's lower bounds
 * that no gallery row changes. Returns 0 if a row does not fit float32. */
INLINE int pack_queries(const void *queries, int64_t size, int64_t first, int64_t count,
                        int64_t width, const double *origin, double scale, float *buffer,
                        float *panels, double *floors)
{
    int fits = 1, exact = size == 4 && exact_in_float32(origin, scale, width);
    for (int64_t i = 0; i < count; i += FLOAT_STRIP) {
        fits &= narrow_panel(queries, size, (first + i) * width, width, count - i, width, origin, -scale,
                             exact, panels + i * width, buffer);
        for (int lane = 0; lane < FLOAT_STRIP; lane++)
            floors[i + lane] = (1 - bound_slack(width)) * buffer[lane] - BOUND_FLOOR;
    }
    return fits;
}

/* Pack `count` gallery rows. Rows that pad the last tile score infinity. */
INLINE int pack_gallery(const void *gallery, int64_t size, int64_t first, int64_t count,
                        int64_t width, const double *origin, double scale, float *rows, float *halves)
{
    int64_t stride = round_up(width, DOUBLE_STRIP);
    int fits = 1;
    for (int64_t j = 0; j < round_up(count, ROW_PADDING); j++) {
        int64_t row = first + smaller(j, count - 1);
        prefetch_items(gallery, size, (row + ROWS_AHEAD) * width, width);
        double norm = narrow_row(gallery, size, row, width, origin, scale, rows + j * stride);
        halves[j] = j < count ? (1 - bound_slack(width)) * norm / 2 : INFINITY;
        fits &= norm < NORM_CEILING;
    }
    return fits;
}

/* The scores of one panel of queries against the tile of packed rows that starts at row `j`. */
INLINE float_tile score_tile(const float *panel, const float *rows, const float *halves, int64_t j,
                             int64_t width)
{
    int64_t stride = round_up(width, DOUBLE_STRIP);
    float_tile tile;
    EACH_ROW(r) EACH_PART(p) tile.at[r][p] = splat_floats(halves[j + r]);
    multiply_floats(&tile, panel, rows + j * stride, stride, width);
    return tile;
}

/* One bit for each lane of the strip that is below its limit. */
INLINE uint32_t lanes_below(const floats *strip, const float *limits)
{
    uint32_t lanes = 0;
    EACH_PART(p)
        lanes |= below_floats(strip[p], load_floats(limits + p * FLOAT_LANES)) << (p * FLOAT_LANES);
    return lanes;
}

INLINE int any_below(const float_tile *tile, const float *limits)
{
    floats least[PARTS];
    EACH_PART(p) least[p] = tile->at[0][p];
    EACH_ROW(r) EACH_PART(p) if (r) least[p] = minimum_floats(least[p], tile->at[r][p]);
    return lanes_below(least, limits) != 0;
}

/* One bit for each row of the tile with a score below its lane's limit. If there is one, the tile
 * is saved in `scores`. */
INLINE uint32_t rows_below(const float_tile *tile, const float *limits, floats *scores)
{
    if (!any_below(tile, limits)) return 0;
    uint32_t rows = 0;
    EACH_ROW(r) {
        rows |= (uint32_t)(lanes_below(tile->at[r], limits) != 0) << r;
        EACH_PART(p) scores[r * PARTS + p] = tile->at[r][p];
    }
    return rows;
}
