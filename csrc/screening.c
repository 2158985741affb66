/* One number for each row: its hash, or its distance from a centre. */

#include "vector.h"

/* Add to each hash the sum of keys[j] times the scrambled bits of item j, modulo 2^64. */
KERNEL void add_hashes(const void *rows, int64_t size, int64_t n, int64_t width, const int64_t *keys,
                       int64_t *hashes)
{
    for (int64_t i = 0; i < n; i++) {
        uint64_t sum = hashes[i];
        for (int64_t j = 0; j < width; j++) {
            double value = read_one(rows, size, i * width + j) + 0.0; /* -0.0 becomes 0.0 */
            uint64_t word;
            memcpy(&word, &value, 8);
            word ^= word >> 32;
            sum += (word ^ word >> 20) * (uint64_t)keys[j];
        }
        hashes[i] = (int64_t)sum;
    }
}

/* The length of (row - centre) * scales. */
KERNEL void scaled_lengths(const void *rows, int64_t size, int64_t n, int64_t width,
                           const double *centre, const double *scales, double *lengths)
{
    for (int64_t i = 0; i < n; i++) {
        doubles sum = splat(0);
        for (int64_t j = 0; j < width; j += DOUBLE_LANES) {
            int64_t left = width - j;
            doubles offset = read_first(rows, size, i * width + j, left) - load_first(centre + j, left);
            offset *= load_first(scales + j, left);
            sum = fmadd(offset, offset, sum);
        }
        lengths[i] = sqrt(total(sum));
    }
}
