/* Exact top-k search behind 8-bit codes. Results are as in search.c.
 *
 * A centred and scaled row x is rounded to x' = unit * codes, which leaves e = x - x'. As
 * q.g = q'.g' + q'.e_g + e_q.g, Cauchy-Schwarz gives
 *
 *     |q - g|^2 / 2 >= |q|^2 / 2 + |g|^2 / 2 - q'.g' - (|q| + |e_q|) |e_g| - |e_q| |g|.
 *
 * q'.g' is summed exactly, in integers. No term is above 4 |q| |g|, since |e| <= |x|, so taking
 * 4 bound_slack off the two squares covers all the rounding in float32.
 *
 * A panel holds 32 rows: a strip for each four features, and in each lane a row's four codes, plus 128. */

#include "survivors.h"

enum { RUN = 16, STRIP_BYTES = 128 }; /* a run is 16 strips */
enum { UNIT = 0, NORM = 32, ERROR = 64, MEASURES = 96 }; /* strips of unit, |x| and |e| */

/* Without an instruction for four products, each 16-bit half of a lane adds up two features of every
 * strip in a run. Rounding adds at most 1 to a pair and sqrt(32) / 2 to a norm, so no pair saturates
 * (255 * 128 < 2^15), and a half that wraps on the way ends in range (181^2 < 2^15). */
#define LARGEST_PAIR 127.0f
#define LARGEST_HALF 178.0f

INLINE floats magnitude(floats a) { return maximum_floats(a, -a); }

INLINE floats root(floats a)
{
    UNROLLED for (int lane = 0; lane < FLOAT_LANES; lane++) a[lane] = sqrtf(a[lane] + (float)BOUND_FLOOR);
    return a;
}

/* The least unit that keeps each lane's pairs and halves in range. */
INLINE floats least_unit(const float *panel, int64_t quads)
{
    floats pair = splat_floats(0), half = pair;
    for (int64_t start = 0; start < quads; start += RUN) {
        floats squares[2] = {{0}};
        for (int64_t t = start; t < smaller(start + RUN, quads); t++) UNROLLED for (int h = 0; h < 2; h++) {
            const float *at = panel + (4 * t + 2 * h) * FLOAT_STRIP;
            floats a = load_floats(at), b = load_floats(at + FLOAT_STRIP);
            pair = maximum_floats(pair, magnitude(a) + magnitude(b));
            squares[h] += fmadd_floats(a, a, b * b);
        }
        half = maximum_floats(half, maximum_floats(squares[0], squares[1]));
    }
    return maximum_floats(pair * (1 / LARGEST_PAIR), root(half) * (1 / LARGEST_HALF));
}

/* Round `m` rows into panels of codes and their measures. `panel` has room for 32 rows in float32.
 * Returns 0 if a row does not fit float32. */
KERNEL int64_t pack_codes(const void *rows, int64_t size, int64_t m, int64_t width, const double *origin,
                          double scale, float *panel, uint8_t *codes, float *measures)
{
    int64_t quads = (width + 3) / 4;
    int exact = size == 4 && exact_in_float32(origin, scale, width);
    floats shift = splat_floats(0x1.8p23f + 128); /* adding it leaves the code in the last byte */
    for (int64_t at = width * FLOAT_STRIP; at < 4 * quads * FLOAT_STRIP; at++) panel[at] = 0;
    for (int64_t j = 0; j < m; j += FLOAT_STRIP, codes += quads * STRIP_BYTES, measures += MEASURES) {
        if (!narrow_panel(rows, size, j * width, width, m - j, width, origin, scale, exact, panel, measures + NORM))
            return 0;
        for (int lane = 0; lane < FLOAT_STRIP; lane += FLOAT_LANES) {
            floats unit = least_unit(panel + lane, quads), factor = 1 / unit, errors = splat_floats(0);
            for (int64_t t = 0; t < quads; t++) {
                words quad = {0};
                floats squares = splat_floats(0);
                UNROLLED for (int byte = 0; byte < 4; byte++) {
                    floats x = load_floats(panel + (4 * t + byte) * FLOAT_STRIP + lane);
                    floats shifted = fmadd_floats(x, factor, shift), error = fmadd_floats(shift - shifted, unit, x);
                    quad |= ((words)shifted & 255) << 8 * byte;
                    squares = fmadd_floats(error, error, squares);
                }
                prefetch_byte(codes, (quads + t) * STRIP_BYTES + 4 * lane);
                memcpy(codes + t * STRIP_BYTES + 4 * lane, &quad, sizeof quad);
                errors += squares;
            }
            store_floats(measures + UNIT + lane, unit);
            store_floats(measures + NORM + lane, root(load_floats(measures + NORM + lane)));
            store_floats(measures + ERROR + lane, root(errors));
        }
    }
    return 1;
}

/* Take the 128 off the codes of `n` queries. The sums of a run begin from its `starts`, which take off
 * what the gallery's 128 will add. */
static void sign_queries(uint8_t *codes, int64_t n, int64_t quads, int64_t *starts)
{
    for (int64_t i = 0; i < n; i += FLOAT_STRIP, codes += quads * STRIP_BYTES)
        for (int64_t start = 0; start < quads; start += RUN, starts += FLOAT_STRIP)
            for (int64_t lane = 0; lane < smaller(FLOAT_STRIP, n - i); lane++) {
                int64_t halves[2] = {0};
                for (int64_t t = start; t < smaller(start + RUN, quads); t++)
                    UNROLLED for (int byte = 0; byte < 4; byte++) {
                        uint8_t *code = codes + t * STRIP_BYTES + 4 * lane + byte;
                        halves[byte / 2] -= 128 * (*code - 128);
                        *code ^= 128;
                    }
                starts[lane] = has_quads() ? halves[0] + halves[1] : (halves[0] & 0xffff) + halves[1] * 0x10000;
            }
}

/* The products of `used` queries with a panel over one run; after the first run, add to the sums. */
INLINE void add_run(const uint8_t *panel, const uint8_t *queries, const int64_t *starts, int used, int64_t steps,
                    int fused, int64_t later, words *sums)
{
    word_halves tile[TILE_ROWS][PARTS];
    EACH_ROW(r) EACH_PART(p) if (r < used) tile[r][p] = (word_halves)((words){0} + (uint32_t)starts[r]);
    const uint8_t *end = panel + steps * STRIP_BYTES;
    do {
        EACH_PART(p) {
            words lanes = load_bytes(panel + p * VECTOR_BYTES);
            EACH_ROW(r) if (r < used) tile[r][p] = add_byte_products(tile[r][p], lanes, queries + 4 * r, fused);
        }
        queries += STRIP_BYTES;
    } while ((panel += STRIP_BYTES) < end);
    EACH_ROW(r) if (r < used) EACH_PART(p) {
        words sum = fused ? (words)tile[r][p] : add_halves(tile[r][p]);
        sums[r * PARTS + p] = later ? sums[r * PARTS + p] + sum : sum;
    }
}

/* A strip of sums for each of `count` queries of one panel, against one panel of the gallery. */
INLINE void multiply_codes(const uint8_t *panel, const uint8_t *queries, const int64_t *starts, int64_t count,
                           int64_t quads, int fused, words *sums)
{
    for (int64_t t = 0; t < quads; t += RUN, starts += FLOAT_STRIP) {
        const uint8_t *run = panel + t * STRIP_BYTES, *own = queries + t * STRIP_BYTES;
        int64_t steps = smaller(RUN, quads - t), i = 0;
        prefetch_items(run, 1, 2 * RUN * STRIP_BYTES, steps * STRIP_BYTES);
        for (; i + TILE_ROWS <= count; i += TILE_ROWS)
            add_run(run, own + 4 * i, starts + i, TILE_ROWS, steps, fused, t, sums + i * PARTS);
        for (; i < count; i++) add_run(run, own + 4 * i, starts + i, 1, steps, fused, t, sums + i * PARTS);
    }
}

/* bounds[i * chunk + j] = half a lower bound of the scaled squared distance from query i of one panel to
 * row j of a gallery's panel. */
static APART void bound_by_codes(const uint8_t *panel, const float *measures, const uint8_t *queries,
                                 const int64_t *starts, const float *own, int64_t count, int64_t quads,
                                 float share, float *bounds, int64_t chunk)
{
    words sums[FLOAT_STRIP * PARTS];
    if (has_quads()) multiply_codes(panel, queries, starts, count, quads, 1, sums);
    else multiply_codes(panel, queries, starts, count, quads, 0, sums);
    floats halves[PARTS];
    EACH_PART(p) {
        floats norm = load_floats(measures + NORM + p * FLOAT_LANES);
        halves[p] = share * norm * norm;
    }
    for (int64_t i = 0; i < count; i++) {
        float unit = own[UNIT + i], norm = own[NORM + i], error = own[ERROR + i];
        EACH_PART(p) {
            const float *row = measures + p * FLOAT_LANES;
            floats products = __builtin_convertvector((float_mask)sums[i * PARTS + p], floats) * load_floats(row + UNIT);
            floats most = fmadd_floats(load_floats(row + NORM), splat_floats(error), splat_floats(-share * norm * norm));
            most = fmadd_floats(load_floats(row + ERROR), splat_floats(norm + error), most);
            store_floats(bounds + i * chunk + p * FLOAT_LANES, halves[p] - fmadd_floats(products, splat_floats(unit), most));
        }
    }
}

/* Measure directly every row that its codes cannot rule out, and keep a heap per query. The queries come
 * packed too, and their codes are spoilt. One that runs out of `credit`, as in measure_chunk, gets -1 as
 * its first index. Returns how many are so unresolved. */
KERNEL int64_t code_search(const void *queries, int64_t query_size, int64_t n, const void *gallery,
                           int64_t gallery_size, int64_t m, int64_t width, int64_t k, double scale,
                           int64_t credit, uint8_t *query_codes, const float *query_measures,
                           const uint8_t *codes, const float *measures, int64_t chunk, float *bounds,
                           int64_t *work, double *distances, int64_t *indices)
{
    int64_t quads = (width + 3) / 4, runs = (quads + RUN - 1) / RUN, unresolved = 0;
    int64_t *credits = work, *starts = work + n;
    float share = (1 - 4 * bound_slack(width)) / 2;
    sign_queries(query_codes, n, quads, starts);
    clear_heaps(distances, indices, n * k);
    for (int64_t i = 0; i < n; i++) credits[i] = credit;
    for (int64_t start = 0; start < m && unresolved < n; start += chunk)
        for (int64_t first = 0; first < n; first += FLOAT_STRIP) {
            int64_t count = smaller(FLOAT_STRIP, n - first), rows = smaller(chunk, m - start);
            for (int64_t j = start; j < start + rows; j += FLOAT_STRIP)
                bound_by_codes(codes + 4 * quads * j, measures + 3 * j, query_codes + 4 * quads * first,
                               starts + runs * first, query_measures + 3 * first, count, quads, share,
                               bounds + (j - start), chunk);
            for (int64_t i = first; i < first + count; i++) {
                if (!credits[i]) continue;
                int64_t measured =
                    measure_chunk(queries, query_size, i, gallery, gallery_size, start, rows, width, k, scale,
                                  credits[i], bounds + (i - first) * chunk, distances + i * k, indices + i * k);
                credits[i] = measured < 0 ? 0 : credits[i] + rows / 4 - measured;
                unresolved += !credits[i];
            }
        }
    for (int64_t i = 0; i < n; i++) {
        sort_heap(distances + i * k, indices + i * k, k);
        if (!credits[i]) indices[i * k] = -1;
    }
    return unresolved;
}
