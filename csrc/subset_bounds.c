/* Branch and bound for the subset whose classes are furthest apart.
 *
 * Dropping a feature is a step of Cholesky elimination on the inverse covariances, and keeping one
 * is the same step on the covariances. Each of these two sides has a stack of levels. A level holds,
 * for every feature, what the criterion would become with that feature's step. */

#include "exp_log.h"

enum { STRIP = DOUBLE_STRIP };
enum { DEPTH, NODES, FACTORED }; /* the counters */

/* The models are the classes and then the mean of each pair. A level is rows of `stride` numbers:
 * the criterion; pivots and the eliminated column of each model; gaps and distances of each pair. */
typedef struct {
    const double *matrices;
    double *levels;
    double sign;
    const int64_t *pairs;
    int64_t classes, pair_count, features, stride, saturate;
} side;

INLINE int64_t level_size(const side *s) { return (1 + 2 * s->classes + 4 * s->pair_count) * s->stride; }

/* Fill the level after `depth`, by eliminating feature j. */
static void descend(const side *s, int64_t depth, int64_t j)
{
    int64_t stride = s->stride, models = s->classes + s->pair_count, size = level_size(s);
    int64_t columns = (1 + models) * stride, gaps = columns + models * stride;
    int64_t distances = gaps + s->pair_count * stride;
    const double *from = s->levels + depth * size;
    double *to = s->levels + (depth + 1) * size;
    for (int64_t m = 0; m < models; m++) {
        int64_t pivots = (1 + m) * stride, gap = gaps + (m - s->classes) * stride;
        double scale = 1 / sqrt(from[pivots + j]);
        for (int64_t i = 0; i < stride; i += STRIP) {
            doubles column[PARTS];
            EACH_PART(p) column[p] = load(s->matrices + (m * s->features + j) * stride + i + p * DOUBLE_LANES);
            for (int64_t l = 1; l <= depth; l++) {
                const double *earlier = s->levels + l * size + columns + m * stride;
                EACH_PART(p)
                    column[p] = fmadd(load(earlier + i + p * DOUBLE_LANES), splat(-earlier[j]), column[p]);
            }
            EACH_PART(p) {
                int64_t at = i + p * DOUBLE_LANES;
                doubles scaled = column[p] * scale;
                store(to + columns + m * stride + at, scaled);
                store(to + pivots + at, fmadd(-scaled, scaled, load(from + pivots + at)));
                if (m >= s->classes)
                    store(to + gap + at, fmadd(scaled, splat(-from[gap + j] * scale), load(from + gap + at)));
            }
        }
    }
    for (int64_t at = 0; at < stride; at += DOUBLE_LANES) {
        doubles sum = splat(0);
        for (int64_t pair = 0; pair < s->pair_count; pair++) {
            const double *pivots = to + stride + at;
            doubles mean = load(pivots + (s->classes + pair) * stride);
            doubles gap = load(to + gaps + pair * stride + at);
            const int64_t *both = s->pairs + 2 * pair;
            doubles product = load(pivots + both[0] * stride) * load(pivots + both[1] * stride);
            doubles distance = from[distances + pair * stride + j] + s->sign / 8 * gap * gap / mean
                               + 0.25 * log_lanes(mean * mean / product);
            store(to + distances + pair * stride + at, distance);
            sum += s->saturate ? -exp_lanes(-distance) : distance;
        }
        store(to + at, sum);
    }
}

/* Sort order[first..count) by rising value. It is nearly sorted already. */
INLINE void sort_by_value(int64_t *order, int64_t first, int64_t count, const double *values)
{
    for (int64_t i = first + 1; i < count; i++) {
        int64_t feature = order[i], index = i;
        for (; index > first && values[order[index - 1]] > values[feature]; index--)
            order[index] = order[index - 1];
        order[index] = feature;
    }
}

/* Keep order[0..wanted - 1), and try each of the rest as the last feature. */
INLINE void complete(const side *keeping, const int64_t *order, int64_t count, int64_t wanted,
                     int64_t *factored, int64_t *counters, double *best, int64_t *chosen)
{
    int64_t depth = 0;
    while (depth < smaller(counters[FACTORED], wanted - 1) && factored[depth] == order[depth]) depth++;
    for (; depth < wanted - 1; depth++, counters[NODES]++) {
        factored[depth] = order[depth];
        descend(keeping, depth, order[depth]);
    }
    counters[FACTORED] = depth;
    const double *values = keeping->levels + depth * level_size(keeping);
    for (int64_t i = depth; i < count; i++)
        if (values[order[i]] > *best) {
            *best = values[order[i]];
            for (int64_t l = 0; l < depth; l++) chosen[l] = order[l];
            chosen[depth] = order[i];
        }
}

/* Search until the tree is exhausted, and return 1, or until counters[NODES] reaches `limit`.
 *
 * The node at each depth is (kept, next, order...): the features that are left, of which the first
 * `kept` must stay. Its child i keeps order[0..i) and drops order[i]; `next` is the child to visit,
 * or `wanted` in a node that has not been looked at. */
KERNEL int64_t bound_subsets(const double *inverses, const double *covariances, double *dropped_levels,
                             double *kept_levels, const int64_t *pairs, int64_t classes,
                             int64_t pair_count, int64_t features, int64_t stride, int64_t saturate,
                             int64_t wanted, int64_t *nodes, int64_t *factored, int64_t *counters,
                             int64_t limit, double *best, int64_t *chosen)
{
    side dropping = {inverses, dropped_levels, -1, pairs, classes, pair_count, features, stride, saturate};
    side keeping = {covariances, kept_levels, 1, pairs, classes, pair_count, features, stride, saturate};
    while (counters[DEPTH] >= 0) {
        int64_t depth = counters[DEPTH], count = features - depth;
        int64_t *node = nodes + depth * (features + 2), *order = node + 2, kept = node[0];
        const double *values = dropped_levels + depth * level_size(&dropping);
        if (node[1] == wanted) {
            int64_t needed = kept; /* features without which the best so far cannot be beaten */
            for (int64_t i = kept; i < count; i++) needed += values[order[i]] <= *best;
            node[1] = needed > wanted ? -1 : wanted - 2;
            if (needed <= wanted) {
                sort_by_value(order, kept, count, values);
                complete(&keeping, order, count, wanted, factored, counters, best, chosen);
            }
        }
        int64_t i = node[1];
        if (i < kept || values[order[i]] <= *best || count == wanted) {
            counters[DEPTH]--;
            continue;
        }
        if (counters[NODES] >= limit) return 0;
        int64_t *child = node + features + 2;
        child[0] = i, child[1] = wanted;
        for (int64_t l = 0; l < count - 1; l++) child[2 + l] = order[l + (l >= i)];
        descend(&dropping, depth, order[i]);
        node[1]--, counters[DEPTH]++, counters[NODES]++;
    }
    return 1;
}
