/* The shapes of features, their distances, and their agglomeration.
 *
 * Each shape is a row of `step` numbers, padded with zeros. Distances are condensed:
 * the pair i < j is at row_start(i) + j. */

#include "tile.h"

enum { AHEAD = 16 };
enum { SINGLE, COMPLETE, AVERAGE, WARD };

/* Below this share of the two squared norms, the expansion has cancelled too many digits. */
#define CANCELLED 0x1p-18

INLINE int64_t row_start(int64_t i, int64_t count) { return i * count - (i + 1) * (i + 2) / 2; }

/* The running sums of ((x - low) - above) * scale, where feature j has its x at the offsets
 * down[t] + across[j]; or with a `window`, the sums of so many successive values. */
KERNEL void smooth(const void *items, int64_t size, const int64_t *down, int64_t n, const int64_t *across,
                   int64_t count, const double *low, const double *above, const double *scale,
                   int64_t window, double *shapes, int64_t step)
{
    for (int64_t first = 0; first < count; first += DOUBLE_STRIP) {
        int64_t last = smaller(first + DOUBLE_STRIP, count);
        double sums[DOUBLE_STRIP] = {0};
        for (int64_t t = 0; t < n; t++) {
            prefetch_items(items, size, down[smaller(t + AHEAD, n - 1)] + across[first], DOUBLE_STRIP + 1);
            for (int64_t j = first; j < last; j++) {
                sums[j - first] += (read_one(items, size, down[t] + across[j]) - low[j] - above[j]) * scale[j];
                shapes[j * step + t] = sums[j - first];
            }
        }
    }
    for (int64_t j = 0; window && j < count; j++) {
        double *shape = shapes + j * step, before = 0;
        for (int64_t t = 0; t <= n - window; t++) {
            double inside = shape[t + window - 1] - before;
            before = shape[t], shape[t] = inside;
        }
    }
}

/* The distances from the shapes first..last to all later ones, as |a|² + |b|² - 2 a·b. `products` has a
 * row for each of those shapes, and a column for every shape from `first` on. */
KERNEL void condense(const void *shapes, int64_t step, int64_t count, const double *norms,
                     int64_t first, int64_t last, const double *products, double *out)
{
    for (int64_t i = first; i < last; i++, products += count - first)
        for (int64_t j = i + 1; j < count; j++) {
            double both = norms[i] + norms[j], square = both - 2 * products[j - first];
            if (square < both * CANCELLED) square = squared_distance(shapes, 8, i, shapes, 8, j, step);
            out[row_start(i, count) + j] = sqrt(square);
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
