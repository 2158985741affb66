/* The 16-bit integer prefilter, in front of the float32 one. Each row is scaled to a norm of INTEGER_NORM and
 * rounded, and features t and t + depth share a 32-bit lane, so a tile takes half the steps.
 * Its scores are lower bounds too, but less sharp. docs/kernels.md derives the bound. */
#pragma once

#include "prefilter.h"

#define INTEGER_NORM 32000.0f /* under 2^15, so no item overflows 16 bits and no sum 32 */

/* The lanes that a rounded row takes: its pairs and its unit. */
INLINE int64_t rounded_length(int64_t width) { return (width + 1) / 2 + 1; }

/* Round `low` and `high`, times `factor`, into the two halves of each lane. */
INLINE floats round_pairs(floats low, floats high, floats factor)
{
    floats shift = splat_floats(0x1.8p23f); /* adding it leaves the nearest integer in the last bits */
    words first = (words)fmadd_floats(low, factor, shift), second = (words)fmadd_floats(high, factor, shift);
    return (floats)((first & 0xffff) | second << 16);
}

/* Round a panel, whose lanes have these squared norms, into `depth` strips of pairs and one of units. */
static void round_panel(const float *panel, const float *norms, int64_t width, float *pairs)
{
    int64_t depth = (width + 1) / 2;
    float *units = pairs + depth * FLOAT_STRIP;
    for (int lane = 0; lane < FLOAT_STRIP; lane++)
        units[lane] = sqrtf(norms[lane] + (float)BOUND_FLOOR) * (1 / INTEGER_NORM);
    floats factor[PARTS];
    EACH_PART(p) factor[p] = 1 / load_floats(units + p * FLOAT_LANES);
    for (int64_t t = 0; t < depth; t++) EACH_PART(p) {
        int64_t at = t * FLOAT_STRIP + p * FLOAT_LANES;
        floats high = t + depth < width ? load_floats(panel + at + depth * FLOAT_STRIP) : splat_floats(0);
        store_floats(pairs + at, round_pairs(load_floats(panel + at), high, factor[p]));
    }
}

/* Round `count` packed rows into their unit and `depth` pairs each. A row spills up to a
 * strip into the next, which then overwrites it. */
static void round_rows(const float *rows, const float *halves, int64_t count, int64_t width, float *pairs)
{
    int64_t depth = (width + 1) / 2, stride = round_up(width, DOUBLE_STRIP);
    for (int64_t j = 0; j < round_up(count, ROW_PADDING); j++, rows += stride, pairs += depth + 1) {
        float norm = 2 * halves[smaller(j, count - 1)] + (float)BOUND_FLOOR;
        pairs[0] = sqrtf(norm) * (1 / INTEGER_NORM);
        floats factor = splat_floats(1 / pairs[0]);
        for (int64_t t = 0; t < depth; t += FLOAT_LANES) {
            floats low = load_floats(rows + t), high = load_floats(rows + depth + t);
            store_floats(pairs + 1 + t, round_pairs(low, high, factor));
        }
    }
}

/* Lower bounds of what score_tile gives, from a rounded panel and rounded rows. */
INLINE float_tile integer_tile(const float *panel, const float *rows, const float *halves, int64_t j,
                             int64_t width)
{
    int64_t depth = (width + 1) / 2, step = depth + 1;
    int32_t margin = 0x1p15 * (sqrt(width) + 1); /* more than rounding can add to a sum */
    const float *units = panel + depth * FLOAT_STRIP, *pair = rows + j * step + 1;
    float_mask sums[TILE_ROWS][PARTS];
    EACH_ROW(r) EACH_PART(p) sums[r][p] = (float_mask){0} - margin;
    do {
        EACH_ROW(r) EACH_PART(p)
            sums[r][p] += multiply_pairs(load_floats(panel + p * FLOAT_LANES), pair + r * step);
        pair++;
    } while ((panel += FLOAT_STRIP) < units);
    float_tile tile;
    EACH_ROW(r) EACH_PART(p) {
        floats products = __builtin_convertvector(sums[r][p], floats) * load_floats(units + p * FLOAT_LANES);
        tile.at[r][p] = fmadd_floats(products, splat_floats(rows[(j + r) * step]), splat_floats(halves[j + r]));
    }
    return tile;
}
