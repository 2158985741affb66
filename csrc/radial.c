/* Gaussian radial basis functions, exp(-|row - landmark|^2), and weighted sums of them. */

#include "exp_log.h"
#include "tile.h"

enum { BATCH = 64, CHUNK = 128, DEPTH = 128 };
#define FARTHEST 600.0    /* beyond this exponent a value is 0, so no later product is subnormal */
#define CANCELLED 0x1p-10 /* of the squared norms; above it, a value is right to 1e-12 */

INLINE doubles gaussian(doubles squared)
{
    return choose((double_mask)(squared < FARTHEST), exp_lanes(-maximum(squared, splat(0))), splat(0));
}

/* out[i] = exp(-gamma squared[i]). */
KERNEL void gaussian_values(const double *squared, int64_t count, double gamma, double *out)
{
    for (int64_t i = 0; i < count; i += DOUBLE_LANES)
        store_first(out + i, gaussian(load_first(squared + i, count - i) * gamma), count - i);
}

/* out = (the row at item `at` - origin) * scales, in whole strips. Returns its squared norm. */
static double scale_row(const void *rows, int64_t size, int64_t at, int64_t width, const double *origin,
                        const double *scales, double *out)
{
    doubles squares = splat(0);
    for (int64_t t = 0; t < width; t += DOUBLE_LANES) {
        doubles centred = read_first(rows, size, at + t, width - t) - load_first(origin + t, width - t);
        doubles scaled = centred * load_first(scales + t, width - t);
        store(out + t, scaled);
        squares = fmadd(scaled, scaled, squares);
    }
    return total(squares);
}

/* Replace a row's products with `count` landmarks by the values of their Gaussians. */
static void to_gaussians(double *values, const double *row, double norm, const double *panels,
                         const double *norms, int64_t count, int64_t width)
{
    for (int64_t j = 0; j < count; j += DOUBLE_STRIP) EACH_PART(p) {
        int64_t lane = p * DOUBLE_LANES;
        doubles both = load(norms + j + lane) + norm;
        doubles squared = fmadd(load(values + j + lane), splat(-2), both);
        if (__builtin_expect(below(squared + 1, both * CANCELLED), 0)) {
            squared = splat(0);
            for (int64_t t = 0; t < width; t++) {
                doubles difference = load(panels + j * width + t * DOUBLE_STRIP + lane) - row[t];
                squared = fmadd(difference, difference, squared);
            }
        }
        store(values + j + lane, squared);
    }
    for (int64_t j = 0; j < round_up(count, DOUBLE_STRIP); j += DOUBLE_STRIP)
        EACH_PART(p) store(values + j + p * DOUBLE_LANES, gaussian(load(values + j + p * DOUBLE_LANES)));
}

/* out[i] = offset + the sum over the m landmarks j of exp(-|z - landmark j|^2) coefficients[j], where
 * z = (rows[i] - origin) * scales. The landmarks, whose squared norms are `norms`, and the columns of
 * the coefficients are in panels of one strip. `work` holds BATCH rows of CHUNK + width numbers, in
 * whole strips. Returns 0 if a row's norm is not finite. */
KERNEL int64_t radial_sums(const void *rows, int64_t size, int64_t n, int64_t width, const double *origin,
                           const double *scales, const double *landmarks, const double *norms, int64_t m,
                           const double *coefficients, const double *offset, int64_t columns,
                           double *work, double *out)
{
    int64_t stride = round_up(width, DOUBLE_STRIP);
    double *values = work, *scaled = work + BATCH * CHUNK, row_norms[BATCH];
    for (int64_t first = 0; first < n; first += BATCH) {
        int64_t count = smaller(BATCH, n - first);
        for (int64_t i = 0; i < round_up(count, TILE_ROWS); i++) {
            int64_t at = (first + smaller(i, count - 1)) * width;
            row_norms[i] = scale_row(rows, size, at, width, origin, scales, scaled + i * stride);
            if (!(row_norms[i] < 1e307)) return 0;
        }
        for (int64_t start = 0; start < m; start += CHUNK) {
            int64_t chunk = smaller(CHUNK, m - start);
            const double *panels = landmarks + start * width;
            for (int64_t t = 0; t < width; t += DEPTH)
                for (int64_t j = 0; j < chunk; j += DOUBLE_STRIP)
                    for (int64_t i = 0; i < count; i += TILE_ROWS) {
                        double_tile tile = zero_tile();
                        multiply(&tile, panels + j * width + t * DOUBLE_STRIP, DOUBLE_STRIP,
                                 scaled + i * stride + t, stride, 1, smaller(DEPTH, width - t));
                        EACH_ROW(r) EACH_PART(p) {
                            double *to = values + (i + r) * CHUNK + j + p * DOUBLE_LANES;
                            if (t) tile.at[r][p] += load(to);
                            store(to, tile.at[r][p]);
                        }
                    }
            for (int64_t i = 0; i < round_up(count, TILE_ROWS); i++)
                to_gaussians(values + i * CHUNK, scaled + i * stride, row_norms[i], panels, norms + start,
                             chunk, width);
            multiply_panels(values, CHUNK, count, chunk, coefficients, start, m, offset, columns,
                            out + first * columns);
        }
    }
    return 1;
}
