/* Heaps of the k nearest rows so far. Of equal distances, the higher index is farther. */
#pragma once

#include "tile.h"

enum { LONGEST_SORT = 64 };

/* squared_distance, with the usual item sizes as constants, which GCC does not hoist by itself. */
static APART double measure(const void *a, int64_t a_size, int64_t i, const void *b, int64_t b_size, int64_t j,
                            int64_t width)
{
    if (a_size + b_size == 8) return squared_distance(a, 4, i, b, 4, j, width);
    if (a_size + b_size == 16) return squared_distance(a, 8, i, b, 8, j, width);
    return squared_distance(a, a_size, i, b, b_size, j, width);
}

INLINE int farther(double a, int64_t i, double b, int64_t j) { return (a > b) | ((a == b) & (i > j)); }

/* Put an entry at index `at` of a heap that keeps the farthest on top, and let it sink. */
static void sink(double *distances, int64_t *indices, int64_t k, int64_t at, double distance,
                 int64_t index)
{
    for (int64_t child = 2 * at + 1; child < k; at = child, child = 2 * at + 1) {
        if (child + 1 < k)
            child += farther(distances[child + 1], indices[child + 1], distances[child], indices[child]);
        if (!farther(distances[child], indices[child], distance, index)) break;
        distances[at] = distances[child];
        indices[at] = indices[child];
    }
    distances[at] = distance;
    indices[at] = index;
}

/* Offer a heap the entry that follows `seen` others. The first k fill it from the bottom. */
INLINE void offer(double *distances, int64_t *indices, int64_t k, int64_t seen, double distance,
                  int64_t index)
{
    if (distance <= distances[0] && farther(distances[0], indices[0], distance, index))
        sink(distances, indices, k, seen < k ? k - 1 - seen : 0, distance, index);
}

INLINE void clear_heaps(double *distances, int64_t *indices, int64_t count)
{
    for (int64_t at = 0; at < count; at++) {
        distances[at] = INFINITY;
        indices[at] = 0;
    }
}

/* A long heap is left as it is, because the caller sorts it faster. */
INLINE void sort_heap(double *distances, int64_t *indices, int64_t k)
{
    if (k > LONGEST_SORT) return;
    for (int64_t last = k - 1; last > 0; last--) {
        double distance = distances[last];
        int64_t index = indices[last];
        distances[last] = distances[0];
        indices[last] = indices[0];
        sink(distances, indices, last, 0, distance, index);
    }
}
