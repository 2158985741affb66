/* The 16-bit sieve in front of the float32 screen. Each row is scaled to a norm of SIEVE_NORM and
 * rounded, and features t and t + depth share a 32-bit lane, so a tile takes half the steps. A tile
 * that the sieve stops has no score below its limits. docs/kernels.md derives the bound. */
#pragma once

#include "screen.h"

#define SIEVE_NORM 32000.0f /* under 2^15, so no item overflows 16 bits and no sum 32 */
#define MOST_PASSING 0.3    /* the sieve saves nothing if a larger share of the tiles passes */

/* Round `low` and `high`, times `factor`, into the two halves of each lane. */
INLINE floats round_pairs(floats low, floats high, floats factor)
{
    floats shift = splat_floats(0x1.8p23f); /* adding it leaves the nearest integer in the last bits */
    words first = (words)fmadd_floats(low, factor, shift), second = (words)fmadd_floats(high, factor, shift);
    return (floats)((first & 0xffff) | second << 16);
}

/* Round each panel of `count` queries into `depth` strips of pairs and one of the queries' units. */
static void round_queries(const float *panels, const double *floors, int64_t count, int64_t width,
                          float *pairs)
{
    int64_t depth = (width + 1) / 2;
    for (int64_t i = 0; i < count; i += FLOAT_STRIP) {
        const float *panel = panels + i * width;
        float *out = pairs + i * (depth + 1), *units = out + depth * FLOAT_STRIP;
        for (int lane = 0; lane < FLOAT_STRIP; lane++)
            units[lane] = sqrt(floors[i + lane] + 2 * SCREEN_FLOOR) / SIEVE_NORM;
        for (int64_t at = 0; at < depth * FLOAT_STRIP; at += FLOAT_LANES) {
            int64_t partner = at + depth * FLOAT_STRIP;
            floats high = partner < width * FLOAT_STRIP ? load_floats(panel + partner) : splat_floats(0);
            floats factor = 1 / load_floats(units + at % FLOAT_STRIP);
            store_floats(out + at, round_pairs(load_floats(panel + at), high, factor));
        }
    }
}

/* Round `count` packed gallery rows into their unit and `depth` pairs each. A row spills up to a
 * strip into the next, which then overwrites it. */
static void round_gallery(const float *rows, const float *halves, int64_t count, int64_t width,
                          float *pairs)
{
    int64_t depth = (width + 1) / 2, stride = round_up(width, DOUBLE_STRIP);
    for (int64_t j = 0; j < round_up(count, ROW_PADDING); j++, rows += stride, pairs += depth + 1) {
        float norm = 2 * halves[smaller(j, count - 1)] + (float)SCREEN_FLOOR;
        pairs[0] = sqrtf(norm) * (1 / SIEVE_NORM);
        floats factor = splat_floats(1 / pairs[0]);
        for (int64_t t = 0; t < depth; t += FLOAT_LANES)
            store_floats(pairs + 1 + t, round_pairs(load_floats(rows + t), load_floats(rows + depth + t), factor));
    }
}

/* The first tile from row `j` on where a panel of queries may score below its limits, or `count`.
 * Inlined, it would share its registers with the float32 tile. */
static __attribute__((noinline)) int64_t next_passing(const float *panel, const float *rows, const float *halves,
                                                      int64_t j, int64_t count, int64_t width, const float *limits)
{
    int64_t depth = (width + 1) / 2, step = depth + 1;
    int32_t margin = 0x1p15 * (sqrt(width) + 1); /* more than rounding can add to a sum */
    const float *units = panel + depth * FLOAT_STRIP;
    for (; j < count; j += TILE_ROWS) {
        float_mask sums[TILE_ROWS][PARTS];
        EACH_ROW(r) EACH_PART(p) sums[r][p] = (float_mask){0} - margin;
        const float *strip = panel, *pair = rows + j * step + 1;
        do {
            EACH_ROW(r) EACH_PART(p)
            sums[r][p] += multiply_pairs(load_floats(strip + p * FLOAT_LANES), pair + r * step);
            pair++;
        } while ((strip += FLOAT_STRIP) < units);
        floats least[PARTS];
        EACH_ROW(r) EACH_PART(p) {
            floats products = __builtin_convertvector(sums[r][p], floats) * load_floats(units + p * FLOAT_LANES);
            floats bound = fmadd_floats(products, splat_floats(rows[(j + r) * step]), splat_floats(halves[j + r]));
            least[p] = r ? minimum_floats(least[p], bound) : bound;
        }
        if (lanes_below(least, limits)) return j;
    }
    return count;
}
