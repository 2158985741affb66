/* The register tile, TILE_ROWS rows by one strip, and the loops that feed it. */
#pragma once

#include "vector.h"

enum { SHORT_ROW = 256 }; /* the processor fetches longer rows ahead by itself */

typedef struct { floats at[TILE_ROWS][PARTS]; } float_tile;
typedef struct { doubles at[TILE_ROWS][PARTS]; } double_tile;

/* tile[r] += sum over t < depth of scalars[r * row_step + t * step] * (strip at strips + t * stride) */
INLINE void multiply(double_tile *tile, const double *strips, int64_t stride, const double *scalars,
                     int64_t row_step, int64_t step, int64_t depth)
{
    for (int64_t t = 0; t < depth; t++, strips += stride, scalars += step) EACH_ROW(r) {
        doubles scalar = splat(scalars[r * row_step]);
        EACH_PART(p) tile->at[r][p] = fmadd(load(strips + p * DOUBLE_LANES), scalar, tile->at[r][p]);
    }
}

INLINE void multiply_floats(float_tile *tile, const float *strips, const float *scalars,
                            int64_t row_step, int64_t depth)
{
    _Pragma("GCC unroll 2")
    for (int64_t t = 0; t < depth; t++, strips += FLOAT_STRIP, scalars++) EACH_ROW(r) {
        floats scalar = splat_floats(scalars[r * row_step]);
        EACH_PART(p)
        tile->at[r][p] = fmadd_floats(load_floats(strips + p * FLOAT_LANES), scalar, tile->at[r][p]);
    }
}

INLINE double_tile zero_tile(void)
{
    double_tile tile;
    EACH_ROW(r) EACH_PART(p) tile.at[r][p] = splat(0);
    return tile;
}

/* Add the tile to the matrix at `out`, of which only `rows` by `columns` remain. */
INLINE void add_tile(const double_tile *tile, double *out, int64_t stride, int64_t rows,
                     int64_t columns)
{
    EACH_ROW(r) if (r < rows) EACH_PART(p) {
        double *to = out + r * stride + p * DOUBLE_LANES;
        int64_t count = columns - p * DOUBLE_LANES;
        store_first(to, load_first(to, count) + tile->at[r][p], count);
    }
}

/* out = base + tile, for the `count` rows by `left` columns that remain. The rows of `base` lie
 * `base_step` apart. Given few `lanes` as a constant, the compiler drops the products of the others. */
INLINE void store_tile(const double_tile *tile, int lanes, const double *base, int64_t base_step, int64_t count,
                       int64_t left, double *out, int64_t columns)
{
    EACH_ROW(r) if (r < count) EACH_PART(p) if (p * DOUBLE_LANES < lanes) {
        int64_t at = p * DOUBLE_LANES;
        doubles sum = load_first(base + r * base_step + at, left - at) + tile->at[r][p];
        store_first(out + r * columns + at, sum, left - at);
    }
}

/* Add to `out` the product of `count` rows, `stride` apart, with rows `start` to `start + depth` of a
 * matrix of `height` by `columns` in panels. At start 0 the sums begin from `offset`. */
INLINE void multiply_panels(const double *rows, int64_t stride, int64_t count, int64_t depth,
                            const double *panels, int64_t start, int64_t height, const double *offset,
                            int64_t columns, double *out)
{
    for (int64_t j = 0; j < columns; j += DOUBLE_STRIP)
        for (int64_t i = 0; i < count; i += TILE_ROWS) {
            const double *panel = panels + j * height + start * DOUBLE_STRIP;
            double *to = out + i * columns + j;
            const double *base = start ? to : offset + j;
            int64_t step = start ? columns : 0, left = columns - j;
            double_tile tile = zero_tile();
            if (left > DOUBLE_STRIP / 2) {
                multiply(&tile, panel, DOUBLE_STRIP, rows + i * stride, stride, 1, depth);
                store_tile(&tile, DOUBLE_STRIP, base, step, count - i, left, to, columns);
            } else {
                multiply(&tile, panel, DOUBLE_STRIP, rows + i * stride, stride, 1, depth);
                store_tile(&tile, DOUBLE_STRIP / 2, base, step, count - i, left, to, columns);
            }
        }
}

/* out[j] = rows[at + j] - origin[j], for j < width. */
INLINE void centre_row(const void *rows, int64_t size, int64_t at, const double *origin,
                       int64_t width, double *out)
{
    int64_t j = 0;
    for (; j + DOUBLE_LANES <= width; j += DOUBLE_LANES)
        store(out + j, read(rows, size, at + j) - load(origin + j));
    if (j < width)
        store_first(out + j, read_first(rows, size, at + j, width - j) - load_first(origin + j, width - j),
                    width - j);
}

#define EACH_SQUARE_LINE(line) UNROLLED for (int line = 0; line < DOUBLE_LANES; line++)

/* Transpose a square of input: columns[c] has one lane for each of `count` rows, which start at item
 * `at` and lie `step` apart. Spare lanes repeat the last row, and columns past `width` are 0. */
INLINE void read_square(const void *rows, int64_t size, int64_t at, int64_t step, int64_t count,
                        int64_t width, doubles *columns)
{
    if (count < DOUBLE_LANES || width < DOUBLE_LANES)
        EACH_SQUARE_LINE(r) columns[r] = read_first(rows, size, at + smaller(r, count - 1) * step, width);
    else if (size == 4) EACH_SQUARE_LINE(r) columns[r] = read(rows, 4, at + r * step);
    else EACH_SQUARE_LINE(r) columns[r] = read(rows, 8, at + r * step);
    UNROLLED for (int stage = 0; stage < 3; stage++) EACH_SQUARE_LINE(r)
        if (r >> stage & 1) exchange_lanes(columns + (r ^ 1 << stage), columns + r, 1 << stage);
}

/* Ask for the cache line of input that will be read soon. It need not exist. */
INLINE void prefetch_byte(const void *rows, int64_t byte)
{
    __builtin_prefetch((const void *)((uintptr_t)rows + byte));
}

INLINE void prefetch_items(const void *rows, int64_t size, int64_t at, int64_t width)
{
    for (int64_t byte = 0; byte < width * size; byte += 64) prefetch_byte(rows, at * size + byte);
}

/* Turn `count` rows, from row `first`, into a panel: one strip per feature, one lane per row.
 * Spare lanes repeat the last row. */
INLINE void pack_panel(const void *rows, int64_t size, int64_t first, int64_t count, int64_t width,
                       double *panel)
{
    for (int64_t lane = 0; lane < DOUBLE_STRIP; lane += DOUBLE_LANES) {
        int64_t row = smaller(lane, count - 1);
        for (int64_t j = 0; j < width; j += DOUBLE_LANES) {
            doubles columns[DOUBLE_LANES];
            int64_t at = (first + row) * width + j;
            if (width <= SHORT_ROW) /* each square asks for as much of the rows that come one panel later */
                prefetch_items(rows, size, (first + row + DOUBLE_STRIP) * width + j * DOUBLE_LANES,
                               DOUBLE_LANES * DOUBLE_LANES);
            read_square(rows, size, at, width, count - row, width - j, columns);
            EACH_SQUARE_LINE(c) if (j + c < width) store(panel + (j + c) * DOUBLE_STRIP + lane, columns[c]);
        }
    }
}

/* As pack_panel, but if `step` is not 0 the input is in columns, which lie that far apart. */
INLINE void pack_either_order(const void *rows, int64_t size, int64_t step, int64_t first, int64_t count,
                              int64_t width, double *panel)
{
    if (!step) pack_panel(rows, size, first, count, width, panel);
    else for (int64_t j = 0, at = first; j < width; j++, at += step, panel += DOUBLE_STRIP) {
        prefetch_items(rows, size, at + 4 * DOUBLE_STRIP, DOUBLE_STRIP);
        if (count >= DOUBLE_STRIP)
            EACH_PART(p) store(panel + p * DOUBLE_LANES, read(rows, size, at + p * DOUBLE_LANES));
        else
            for (int lane = 0; lane < DOUBLE_STRIP; lane++)
                panel[lane] = read_one(rows, size, at + smaller(lane, count - 1));
    }
}

/* The squared distance by direct differences. Eight running sums, then the tail, and nothing
 * fused: every backend rounds alike. */
INLINE double squared_distance(const void *a, int64_t a_size, int64_t i, const void *b,
                               int64_t b_size, int64_t j, int64_t width)
{
    doubles sums[PARTS / 2] = {{0}};
    int64_t t = 0;
    for (; t + 8 <= width; t += 8) UNROLLED for (int p = 0; p < PARTS / 2; p++) {
        int64_t at = t + p * DOUBLE_LANES;
        doubles difference = read(a, a_size, i * width + at) - read(b, b_size, j * width + at);
        sums[p] += difference * difference;
    }
    double parts[4] = {0};
    UNROLLED for (int p = 0; p < PARTS / 2; p++) parts[p] = total(sums[p]);
    double sum = PARTS == 2 ? parts[0] : (parts[0] + parts[1]) + (parts[2] + parts[3]);
    for (; t < width; t++) {
        double difference = read_one(a, a_size, i * width + t) - read_one(b, b_size, j * width + t);
        sum += difference * difference;
    }
    return sum;
}
