/* Learning vector quantisation. Nothing is fused, so every backend takes the same steps. */

#include "tile.h"

INLINE void pull(double *prototype, const double *row, int64_t width, double rate)
{
    int64_t j = 0;
    for (; j + DOUBLE_LANES <= width; j += DOUBLE_LANES)
        store(prototype + j, load(prototype + j) + (load(row + j) - load(prototype + j)) * rate);
    for (; j < width; j++) prototype[j] += (row[j] - prototype[j]) * rate;
}

/* Show the prototypes the rows order[:steps]. The rate falls by `fall` at each step. With a `steepness`
 * of 0 the rule is LVQ1, else GLVQ. */
KERNEL void train_prototypes(const double *rows, int64_t width, const int64_t *codes,
                             const int64_t *order, int64_t steps, double *prototypes,
                             const int64_t *owners, int64_t count, double rate, double fall,
                             double steepness)
{
    for (int64_t step = 0; step < steps; step++, rate -= fall) {
        const double *row = rows + order[step] * width;
        int64_t code = codes[order[step]], friend = 0, rival = 0;
        double to_friend = INFINITY, to_rival = INFINITY;
        for (int64_t k = 0; k < count; k++) {
            double distance = squared_distance(row, 8, 0, prototypes, 8, k, width);
            double as_friend = owners[k] == code ? distance : INFINITY;
            double as_rival = owners[k] == code ? INFINITY : distance;
            if (as_friend < to_friend) to_friend = as_friend, friend = k;
            if (as_rival < to_rival) to_rival = as_rival, rival = k;
        }
        double both = to_friend + to_rival;
        if (steepness == 0) {
            if (to_friend <= to_rival) pull(prototypes + friend * width, row, width, rate);
            else pull(prototypes + rival * width, row, width, -rate);
        } else if (both > 0 && both < INFINITY) {
            double odds = exp(-steepness * fabs(to_friend - to_rival) / both);
            double weight = rate * 4 * odds / ((1 + odds) * (1 + odds) * both);
            pull(prototypes + friend * width, row, width, weight * to_rival);
            pull(prototypes + rival * width, row, width, -weight * to_friend);
        }
    }
}
