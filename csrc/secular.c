/* Chosen eigenpairs of (diag(poles) - e e')a = mu (1 - u u')a, for many e and u, one root per lane.
 *
 * Root j lies between poles j - 1 and j + 1, and is sought as its offset from pole j, which is kept
 * out of the sums. With a[j] = 1, the other entries are (e alpha - mu u beta) / (pole - mu), where
 * alpha = e.a and beta = u.a solve a 2 x 2 system; what is left of row j is the residual. The signs
 * of that residual and of the system's determinant tell on which side the root lies. */

#include "vector.h"

enum { MOST_STEPS = 60 };
#define CONVERGED 1e-13
#define CERTIFIED 1e-11

typedef struct { doubles offset, alpha, beta, residual; double_mask on_branch; } root;

INLINE doubles one_where(double_mask mask) { return choose(mask, splat(1), splat(0)); }

/* Newton's method inside a shrinking bracket. `inverses` is left with 1 / (pole - mu). */
INLINE root find_root(const double *gaps, const double *e, const double *u, int64_t width, doubles pole,
                      doubles own_e, doubles own_u, doubles gap_below, doubles gap_above,
                      double *inverses)
{
    doubles offset = splat(0), most = minimum(-gap_below, pole);
    doubles least = choose((double_mask)(gap_above < INFINITY), -gap_above, minimum(pole - 1, offset));
    for (int step = 1;; step++) {
        doubles ee = {0}, eu = {0}, uu = {0}, ee2 = {0}, eu2 = {0}, uu2 = {0}, mu = pole - offset;
        for (int64_t i = 0; i < width; i++) {
            doubles inverse = 1 / (load(gaps + i * DOUBLE_STRIP) + offset);
            doubles de = inverse * e[i], du = inverse * u[i];
            store(inverses + i * DOUBLE_STRIP, inverse);
            ee = fmadd(de, splat(e[i]), ee), eu = fmadd(de, splat(u[i]), eu), uu = fmadd(du, splat(u[i]), uu);
            ee2 = fmadd(de, de, ee2), eu2 = fmadd(de, du, eu2), uu2 = fmadd(du, du, uu2);
        }
        doubles a = 1 - ee, b = 1 + mu * uu, determinant = a * b + mu * eu * eu, reciprocal = 1 / determinant;
        doubles alpha = (b * own_e - mu * eu * own_u) * reciprocal;
        doubles beta = (a * own_u + eu * own_e) * reciprocal, pull = mu * beta;
        doubles residual = offset - own_e * alpha + own_u * pull;
        doubles norm = 1 + alpha * alpha * ee2 - 2 * alpha * pull * eu2 + pull * pull * uu2 - beta * beta;
        /* The step is for residual * determinant with the two neighbouring poles multiplied out. */
        doubles growth = (a * (uu + mu * uu2) - ee2 * b + eu * (eu + 2 * mu * eu2)) * reciprocal -
                         1 / (gap_below + offset) - 1 / (gap_above + offset);
        doubles slope = norm - residual * growth, change = residual / slope;
        double_mask on_branch = (double_mask)(determinant > 0);
        double_mask past = (on_branch & (double_mask)(residual < 0)) | (~on_branch & (double_mask)(a < 0));
        least = choose(past, offset, least), most = choose(past, most, offset);
        doubles tolerance = CONVERGED * absolute(offset), next = offset - change;
        double_mask done = (on_branch & (double_mask)(absolute(residual) <= tolerance * square_root(norm))) |
                           (double_mask)(most - least <= tolerance / 256);
        if (step == MOST_STEPS || !below(one_where(done), splat(1)))
            return (root){offset, alpha, beta, residual, on_branch};
        double_mask inside = (double_mask)(determinant * slope > 0) & (double_mask)(next > least) &
                             (double_mask)(next < most);
        offset = choose(done, offset, choose(inside, next, (least + most) / 2));
    }
}

/* Roots first to first + count - 1, from the lowest, and their vectors, (n, width, count), of unit
 * norm under 1 - u u'. `stable` is cleared for a problem whose vectors fail a residual test.
 * The poles rise. `work` holds 3 * width strips. */
KERNEL void pencil_roots(const double *poles, int64_t width, const double *e, const double *u, int64_t n,
                         int64_t first, int64_t count, double *work, double *roots, double *vectors,
                         int64_t *stable)
{
    double *gaps = work, *weights = gaps + width * DOUBLE_STRIP, *entries = weights + width * DOUBLE_STRIP;
    for (int64_t start = 0; start < count; start += DOUBLE_LANES) {
        int64_t own[DOUBLE_LANES];
        doubles pole = {0}, gap_below = {0}, gap_above = {0}, spacing = {0}, own_e = {0}, own_u = {0};
        for (int lane = 0; lane < DOUBLE_LANES; lane++) {
            int64_t j = own[lane] = first + smaller(start + lane, count - 1);
            pole[lane] = poles[j];
            gap_below[lane] = j ? poles[j - 1] - poles[j] : -INFINITY;
            gap_above[lane] = j + 1 < width ? poles[j + 1] - poles[j] : INFINITY;
            spacing[lane] = poles[smaller(j + 1, width - 1)] - (j ? poles[j - 1] : 0);
            for (int64_t i = 0; i < width; i++) {
                gaps[i * DOUBLE_STRIP + lane] = i == j ? INFINITY : poles[i] - poles[j];
                weights[i * DOUBLE_STRIP + lane] = 1 / (fabs(poles[i] - poles[j]) + spacing[lane]);
            }
        }
        for (int64_t problem = 0; problem < n; problem++) {
            const double *es = e + problem * width, *us = u + problem * width;
            for (int lane = 0; lane < DOUBLE_LANES; lane++)
                own_e[lane] = es[own[lane]], own_u[lane] = us[own[lane]];
            root found = find_root(gaps, es, us, width, pole, own_e, own_u, gap_below, gap_above, entries);
            doubles mu = pole - found.offset, pull = mu * found.beta;
            doubles alpha = {0}, beta = {0}, norm = {0}, e_reach = {0}, u_reach = {0};
            for (int64_t i = 0; i < width; i++) {
                int64_t at = i * DOUBLE_STRIP;
                doubles entry = load(entries + at) * (found.alpha * es[i] - pull * us[i]);
                entry += one_where((double_mask)(load(gaps + at) == INFINITY));
                store(entries + at, entry);
                alpha = fmadd(entry, splat(es[i]), alpha), beta = fmadd(entry, splat(us[i]), beta);
                norm = fmadd(entry, entry, norm);
                e_reach = fmadd(load(weights + at), splat(fabs(es[i])), e_reach);
                u_reach = fmadd(load(weights + at), splat(fabs(us[i])), u_reach);
            }
            doubles scale = 1 / square_root(norm - beta * beta);
            doubles error = absolute(alpha - found.alpha) * e_reach + absolute(mu * beta - pull) * u_reach +
                            absolute(found.residual) / spacing;
            double_mask good = found.on_branch & (double_mask)(error * scale < CERTIFIED);
            if (below(one_where(good), splat(1))) stable[problem] = 0;
            store_first(roots + problem * count + start, mu, count - start);
            for (int64_t i = 0; i < width; i++)
                store_first(vectors + (problem * width + i) * count + start,
                            load(entries + i * DOUBLE_STRIP) * scale, count - start);
        }
    }
}
