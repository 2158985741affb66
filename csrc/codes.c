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

#include "heap.h"
#include "prefilter.h"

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

/* For each of `count` queries of a panel, a bit for each row of a gallery's panel that its bound cannot
 * rule out. Returns a bit for each query that has any. */
static APART uint32_t survivors(const uint8_t *panel, const float *measures, const uint8_t *queries,
                                const int64_t *starts, const float *own, const float *limits, int64_t count,
                                int64_t quads, float share, uint32_t *lanes)
{
    words sums[FLOAT_STRIP * PARTS];
    if (has_quads()) multiply_codes(panel, queries, starts, count, quads, 1, sums);
    else multiply_codes(panel, queries, starts, count, quads, 0, sums);
    uint32_t any = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t passing = 0;
        EACH_PART(p) {
            const float *row = measures + p * FLOAT_LANES;
            floats norm = load_floats(row + NORM);
            floats products = __builtin_convertvector((float_mask)sums[i * PARTS + p], floats) * load_floats(row + UNIT);
            floats most = fmadd_floats(norm, splat_floats(own[ERROR + i]), splat_floats(limits[i]));
            most = fmadd_floats(load_floats(row + ERROR), splat_floats(own[NORM + i] + own[ERROR + i]), most);
            most = fmadd_floats(products, splat_floats(own[UNIT + i]), most);
            passing |= below_floats(share * norm * norm, most) << (p * FLOAT_LANES);
        }
        lanes[i] = passing;
        any |= (uint32_t)(passing != 0) << i;
    }
    return any;
}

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

/* Measure directly every row that its codes cannot rule out, and keep a heap per query. The queries come
 * packed too, and their codes are spoilt. One that would measure more than `budget` rows gets -1 as its
 * first index. Returns how many are so unresolved. */
KERNEL int64_t code_search(const void *queries, int64_t query_size, int64_t n, const void *gallery,
                           int64_t gallery_size, int64_t m, int64_t width, int64_t k, double scale,
                           int64_t budget, uint8_t *query_codes, const float *query_measures,
                           const uint8_t *codes, const float *measures, float *limits, int64_t *work,
                           double *distances, int64_t *indices)
{
    int64_t quads = (width + 3) / 4, runs = (quads + RUN - 1) / RUN, unresolved = 0;
    int64_t *measured = work, *starts = work + n;
    double share = (1 - 4 * bound_slack(width)) / 2;
    uint32_t lanes[FLOAT_STRIP];
    sign_queries(query_codes, n, quads, starts);
    clear_heaps(distances, indices, n * k);
    for (int64_t i = 0; i < n; i++) limits[i] = INFINITY, measured[i] = 0;
    for (int64_t start = 0; start < m && unresolved < n; start += FLOAT_STRIP)
        for (int64_t first = 0; first < n; first += FLOAT_STRIP) {
            const float *own = query_measures + 3 * first;
            uint32_t any = survivors(codes + 4 * quads * start, measures + 3 * start, query_codes + 4 * quads * first,
                                     starts + runs * first, own, limits + first, smaller(FLOAT_STRIP, n - first),
                                     quads, share, lanes);
            for (; any; any &= any - 1) {
                int64_t lane = __builtin_ctz(any), i = first + lane;
                double *best = distances + i * k, norm = own[NORM + lane];
                for (uint32_t rows = lanes[lane]; rows && start + __builtin_ctz(rows) < m; rows &= rows - 1) {
                    int64_t j = start + __builtin_ctz(rows);
                    measured[i]++;
                    if (query_size + gallery_size == 8 &&
                        bound_of_pair((const float *)queries + i * width, (const float *)gallery + j * width, width) > best[0])
                        continue;
                    double distance = squared_distance(queries, query_size, i, gallery, gallery_size, j, width);
                    offer(best, indices + i * k, k, j, distance, j);
                }
                limits[i] = best[0] * scale * scale * (0.5 + 0x1p-22) + 2 * BOUND_FLOOR - share * norm * norm;
                if (best[0] == 0 || measured[i] > budget) limits[i] = -INFINITY; /* later copies lose the tie */
                unresolved += measured[i] > budget;
            }
        }
    for (int64_t i = 0; i < n; i++) {
        sort_heap(distances + i * k, indices + i * k, k);
        if (measured[i] > budget) indices[i * k] = -1;
    }
    return unresolved;
}
