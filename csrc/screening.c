/* One number for each row: its hash, or its distance from a centre.
 * If `step` is not 0 the input is in columns, which lie that far apart. */

#include "vector.h"

enum { RUN = 1024 }; /* rows of a column at a time, so that their results stay in cache */

INLINE uint64_t scrambled(const void *rows, int64_t size, int64_t at)
{
    double value = read_one(rows, size, at) + 0.0; /* -0.0 becomes 0.0 */
    uint64_t word;
    memcpy(&word, &value, 8);
    word ^= word >> 32;
    return word ^ word >> 20;
}

/* Add to each hash the sum of keys[j] times the scrambled bits of item j, modulo 2^64. */
KERNEL void add_hashes(const void *rows, int64_t size, int64_t step, int64_t n, int64_t width,
                       const int64_t *keys, int64_t *hashes)
{
    if (step)
        for (int64_t first = 0; first < n; first += RUN)
            for (int64_t j = 0; j < width; j++) {
                uint64_t key = keys[j];
                for (int64_t i = first; i < smaller(first + RUN, n); i++)
                    hashes[i] = (int64_t)(hashes[i] + scrambled(rows, size, j * step + i) * key);
            }
    else
        for (int64_t i = 0; i < n; i++) {
            uint64_t sum = hashes[i];
            for (int64_t j = 0; j < width; j++) sum += scrambled(rows, size, i * width + j) * (uint64_t)keys[j];
            hashes[i] = (int64_t)sum;
        }
}

INLINE double row_square(const void *rows, int64_t size, int64_t at, int64_t width, const double *centre,
                         const double *scales)
{
    doubles sum = splat(0);
    int64_t j = 0;
    for (; j + DOUBLE_LANES <= width; j += DOUBLE_LANES) {
        doubles offset = (read(rows, size, at + j) - load(centre + j)) * load(scales + j);
        sum = fmadd(offset, offset, sum);
    }
    double square = total(sum);
    for (; j < width; j++) {
        double offset = (read_one(rows, size, at + j) - centre[j]) * scales[j];
        square += offset * offset;
    }
    return square;
}

/* Add to each square the squared length of (row - centre) * scales. */
KERNEL void add_scaled_squares(const void *rows, int64_t size, int64_t step, int64_t n, int64_t width,
                               const double *centre, const double *scales, double *squares)
{
    if (step)
        for (int64_t first = 0; first < n; first += RUN)
            for (int64_t j = 0; j < width; j++) {
                double middle = centre[j], scale = scales[j];
                for (int64_t i = first; i < smaller(first + RUN, n); i++) {
                    double offset = (read_one(rows, size, j * step + i) - middle) * scale;
                    squares[i] += offset * offset;
                }
            }
    else if (size == 4)
        for (int64_t i = 0; i < n; i++) squares[i] += row_square(rows, 4, i * width, width, centre, scales);
    else
        for (int64_t i = 0; i < n; i++) squares[i] += row_square(rows, 8, i * width, width, centre, scales);
}
