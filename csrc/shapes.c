/* The shapes of features, their distances, and their agglomeration.
 *
 * Shapes lie in panels of one strip of features by `length` positions. Distances are condensed:
 * the pair i < j is at row_start(i) + j. */

#include "tile.h"

enum { DEPTH = 128 };
enum { SINGLE, COMPLETE, AVERAGE, WARD };

/* Below this share of the two squared norms, the expansion has cancelled too many digits. */
#define CANCELLED 0x1p-18

INLINE int64_t row_start(int64_t i, int64_t count) { return i * count - (i + 1) * (i + 2) / 2; }

/* Fill one panel with ((x - low) - above) * scale at the offsets down[t] + across[lane], then replace
 * it by its running sums, or by the sums of each `window` successive values. Keeps the squared norms. */
static void shape_panel(const void *items, int64_t size, const int64_t *down, int64_t n,
                        const int64_t *across, const double *low, const double *above,
                        const double *scale, int64_t window, double *panel, double *norms)
{
    for (int64_t t = 0; t < n; t++) UNROLLED for (int lane = 0; lane < DOUBLE_STRIP; lane++)
        panel[t * DOUBLE_STRIP + lane] = read_one(items, size, down[t] + across[lane]);
    doubles sum[PARTS] = {{0}}, norm[PARTS] = {{0}};
    for (int64_t t = 0; t < n; t++) EACH_PART(p) {
        int64_t lane = p * DOUBLE_LANES;
        double *at = panel + t * DOUBLE_STRIP + lane;
        sum[p] += (load(at) - load(low + lane) - load(above + lane)) * load(scale + lane);
        store(at, sum[p]);
    }
    EACH_PART(p) sum[p] = splat(0); /* from here on, the running sum before the window */
    for (int64_t t = 0; t < (window ? n - window + 1 : n); t++) EACH_PART(p) {
        double *at = panel + t * DOUBLE_STRIP + p * DOUBLE_LANES;
        doubles value = load(at);
        if (window) {
            doubles inside = load(at + (window - 1) * DOUBLE_STRIP) - sum[p];
            sum[p] = value, value = inside;
            store(at, value);
        }
        norm[p] = fmadd(value, value, norm[p]);
    }
    EACH_PART(p) store(norms + p * DOUBLE_LANES, norm[p]);
}

/* The shapes of `count` features, a whole number of panels, which are `step` apart. */
KERNEL void shape_panels(const void *items, int64_t size, const int64_t *down, int64_t n,
                         const int64_t *across, int64_t count, const double *low, const double *above,
                         const double *scale, int64_t window, double *panels, int64_t step, double *norms)
{
    for (int64_t j = 0; j < count; j += DOUBLE_STRIP, panels += step)
        shape_panel(items, size, down, n, across + j, low + j, above + j, scale + j, window, panels, norms + j);
}

/* The squared distances from one shape to those of a panel, by direct differences. */
static void measure_directly(const double *shape, const double *panel, int64_t length, double *out)
{
    doubles sum[PARTS] = {{0}};
    for (int64_t at = 0; at < length * DOUBLE_STRIP; at += DOUBLE_STRIP) EACH_PART(p) {
        doubles gap = load(panel + at + p * DOUBLE_LANES) - shape[at];
        sum[p] = fmadd(gap, gap, sum[p]);
    }
    EACH_PART(p) store(out + p * DOUBLE_LANES, sum[p]);
}

/* The distances from the shapes first..last, which start a panel, to all later ones. Panels are `step`
 * apart. `work` holds `block` numbers for each of those shapes, padded to a panel. */
KERNEL void shape_distances(const double *panels, int64_t step, int64_t length, int64_t count,
                            const double *norms, int64_t first, int64_t last, int64_t block,
                            double *work, double *out)
{
    for (int64_t start = first; start < count; start += block) {
        int64_t stop = smaller(start + block, count);
        memset(work, 0, round_up(last - first, DOUBLE_STRIP) * block * sizeof(double));
        for (int64_t t = 0; t < length; t += DEPTH)
            for (int64_t j = start; j < stop; j += DOUBLE_STRIP)
                for (int64_t i = first; i < smaller(last, j + DOUBLE_STRIP); i += TILE_ROWS) {
                    const double *at = panels + t * DOUBLE_STRIP;
                    double_tile tile = zero_tile();
                    multiply(&tile, at + j / DOUBLE_STRIP * step, DOUBLE_STRIP,
                             at + i / DOUBLE_STRIP * step + i % DOUBLE_STRIP, 1, DOUBLE_STRIP,
                             smaller(DEPTH, length - t));
                    add_tile(&tile, work + (i - first) * block + j - start, block, TILE_ROWS, DOUBLE_STRIP);
                }
        for (int64_t i = first; i < last; i++) {
            double *row = work + (i - first) * block;
            int64_t from = i + 1 > start ? i + 1 : start;
            for (int64_t j = from - from % DOUBLE_STRIP; j < stop; j += DOUBLE_STRIP) {
                uint32_t cancelled = 0;
                EACH_PART(p) {
                    int64_t at = j + p * DOUBLE_LANES;
                    doubles both = load(norms + at) + norms[i];
                    doubles value = fmadd(load(row + at - start), splat(-2), both);
                    cancelled |= below(value, both * CANCELLED) << (p * DOUBLE_LANES);
                    store(row + at - start, value);
                }
                cancelled &= (1u << smaller(stop - j, DOUBLE_STRIP)) - 1;
                if (cancelled >> (from > j ? from - j : 0))
                    measure_directly(panels + i / DOUBLE_STRIP * step + i % DOUBLE_STRIP,
                                     panels + j / DOUBLE_STRIP * step, length, row + j - start);
            }
            for (int64_t j = from; j < stop; j += DOUBLE_LANES)
                store_first(out + row_start(i, count) + j, square_root(load_first(row + j - start, stop - j)),
                            stop - j);
        }
    }
}

/* Lance and Williams: how far a cluster of size k is from the union of two that were `gap` apart. */
INLINE double to_union(int64_t method, double to_a, double to_b, double gap, double a, double b, double k)
{
    if (method == AVERAGE) return to_a + (to_b - to_a) * (b / (a + b));
    double least = to_a < to_b ? to_a : to_b;
    if (method == SINGLE) return least;
    if (method == COMPLETE) return to_a > to_b ? to_a : to_b;
    double ward = sqrt(((a + k) * to_a * to_a + (b + k) * to_b * to_b - k * gap * gap) / (a + b + k));
    return ward > least ? ward : least; /* the chain relies on this, and rounding could break it */
}

/* Merge clusters `done`..`until` by the nearest-neighbour chain, overwriting the distances. A cluster is
 * named by its lowest member. `active` lists those that are left, in order, and `starts` their row starts;
 * `chain` begins with its length. Each merge's two names go to `pairs`, and their distance to `heights`. */
KERNEL void agglomerate(double *distances, int64_t count, int64_t method, int64_t done, int64_t until,
                        int64_t *active, int64_t *starts, double *sizes, int64_t *chain,
                        int64_t *pairs, double *heights)
{
    for (; done < until; done++) {
        int64_t left = count - done, tip, before;
        double gap;
        if (!chain[0]) chain[++chain[0]] = 0;
        for (;;) { /* the chain holds indices in `active` */
            tip = chain[chain[0]], before = chain[0] > 1 ? chain[chain[0] - 1] : -1;
            int64_t nearest = before, name = active[tip], row = starts[tip];
            if (before < 0) gap = INFINITY;
            else gap = distances[before < tip ? starts[before] + name : row + active[before]];
            for (int64_t k = 0; k < tip; k++)
                if (__builtin_expect(distances[starts[k] + name] < gap, 0))
                    gap = distances[starts[k] + name], nearest = k;
            for (int64_t k = tip + 1; k < left; k++)
                if (__builtin_expect(distances[row + active[k]] < gap, 0))
                    gap = distances[row + active[k]], nearest = k;
            if (nearest == before) break;
            chain[++chain[0]] = nearest;
        }
        int64_t a = smaller(tip, before), b = tip + before - a;
        int64_t name_a = active[a], name_b = active[b], row_a = starts[a], row_b = starts[b];
        double size_a = sizes[a], size_b = sizes[b];
        for (int64_t k = 0; k < left; k++) {
            if (k == a || k == b) continue;
            double *to_a = distances + (k < a ? starts[k] + name_a : row_a + active[k]);
            double to_b = distances[k < b ? starts[k] + name_b : row_b + active[k]];
            *to_a = to_union(method, *to_a, to_b, gap, size_a, size_b, sizes[k]);
        }
        pairs[2 * done] = name_a, pairs[2 * done + 1] = name_b, heights[done] = gap;
        sizes[a] += size_b;
        for (int64_t k = b; k < left - 1; k++) active[k] = active[k + 1];
        for (int64_t k = b; k < left - 1; k++) starts[k] = starts[k + 1];
        for (int64_t k = b; k < left - 1; k++) sizes[k] = sizes[k + 1];
        chain[0] -= 2;
        for (int64_t link = 1; link <= chain[0]; link++) chain[link] -= chain[link] > b;
    }
}
