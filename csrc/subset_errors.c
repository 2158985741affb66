/* Leave-one-out errors of every subset that is one step from a given one.
 *
 * The lanes are rows of one class. In a row's fold, a class has the covariance
 * P + e s' + s e' - loss g g', and the row lies at e + reach g from its mean. P is a "model", the
 * same in every fold; e and s are 0 unless `channel` is set. A step changes the products of g, e
 * and s under the inverse of P by one term per feature, and those products give the score. */

#include "exp_log.h"

enum { STRIP = DOUBLE_STRIP };
enum { GG, EE, SS, EG, SG, ES, PRODUCTS };

static const double MOST_CANCELLATION = 1e7;
static const double NEARLY_SURE = 1e-5; /* below it, -ln(1 + rest) is taken by its series */
static const double LEAST_LOG = -52 * M_LN2; /* so that no one row outweighs the rest */

INLINE void combine(const double *weights, const double *panel, int64_t length, doubles *sum)
{
    doubles odd[PARTS];
    EACH_PART(p) sum[p] = odd[p] = splat(0);
    int64_t l = 0;
    for (; l + 1 < length; l += 2) EACH_PART(p) {
        const double *from = panel + l * STRIP + p * DOUBLE_LANES;
        sum[p] = fmadd(load(from), splat(weights[l]), sum[p]);
        odd[p] = fmadd(load(from + STRIP), splat(weights[l + 1]), odd[p]);
    }
    if (l < length) EACH_PART(p)
        sum[p] = fmadd(load(panel + l * STRIP + p * DOUBLE_LANES), splat(weights[l]), sum[p]);
    EACH_PART(p) sum[p] += odd[p];
}

/* Add a term for each of `count` rows of weights. Row r is 0 after its first `filled + r` entries. */
INLINE void add_terms(doubles products[PRODUCTS][PARTS], const double *weights, int64_t count,
                      int64_t slots, int64_t filled, double sign, const double *panel, int channel,
                      int64_t panel_size)
{
    for (int64_t r = 0; r < count; r++, weights += slots) {
        int64_t length = smaller(filled + r, slots);
        doubles g[PARTS], e[PARTS], s[PARTS];
        combine(weights, panel, length, g);
        EACH_PART(p) products[GG][p] = fmadd(g[p] * sign, g[p], products[GG][p]);
        if (!channel) continue;
        combine(weights, panel + panel_size, length, e);
        combine(weights, panel + 2 * panel_size, length, s);
        EACH_PART(p) {
            products[EE][p] = fmadd(e[p] * sign, e[p], products[EE][p]);
            products[SS][p] = fmadd(s[p] * sign, s[p], products[SS][p]);
            products[EG][p] = fmadd(e[p] * sign, g[p], products[EG][p]);
            products[SG][p] = fmadd(s[p] * sign, g[p], products[SG][p]);
            products[ES][p] = fmadd(e[p] * sign, s[p], products[ES][p]);
        }
    }
}

/* Copy one feature of class c's g, and of e and its s, into a slot of the class's panel. */
INLINE void fetch(const double *feature, int64_t vector_size, double shift, int64_t c, int channel,
                  double *slot, int64_t panel_size)
{
    EACH_PART(p) {
        const double *from = feature + p * DOUBLE_LANES;
        double *to = slot + p * DOUBLE_LANES;
        store(to, load(from + (channel ? 2 * c + 1 : 0) * vector_size) + shift);
        if (!channel) continue;
        store(to + panel_size, load(from));
        store(to + 2 * panel_size, load(from + (2 * c + 2) * vector_size));
    }
}

/* Distance plus the logarithm of the fold's determinant over the model's. Clears the bits of
 * `stable` where that loses too many digits. */
INLINE doubles deviance(doubles products[PRODUCTS][PARTS], int p, int channel, int own, double reach,
                        double loss, uint32_t *stable)
{
    doubles gg = products[GG][p], eg = splat(0), ee = splat(0), volume = splat(1);
    if (!channel && !own) return gg;
    if (channel) {
        doubles cross = products[ES][p] + 1, ss = products[SS][p], sg = products[SG][p];
        ee = products[EE][p], eg = products[EG][p];
        volume = cross * cross - ee * ss;
        *stable &= below(cross * cross + 1, volume * MOST_CANCELLATION);
        doubles inverse = 1 / volume, mixed = eg * cross - ee * sg;
        gg += (eg * (ss * eg - cross * sg) - sg * mixed) * inverse;
        eg = mixed * inverse, ee *= inverse;
    }
    if (!own) return ee + 2 * eg + gg + log_lanes(volume);
    doubles left = 1 - loss * gg, along = eg + reach * gg;
    *stable &= below(splat(1 / MOST_CANCELLATION), left);
    return ee + reach * (eg + along) + loss * along * along / left + log_lanes(volume * left);
}

/* Add the errors and the log-probabilities of the true class over the lanes in `counted`. */
INLINE void tally(const double *scores, int64_t classes, int64_t owner, uint32_t counted,
                  int64_t *errors, double *likelihood)
{
    uint32_t wrong = 0;
    double logs[STRIP];
    EACH_PART(p) {
        const double *part = scores + p * DOUBLE_LANES;
        doubles own = load(part + owner * STRIP), top = own, rest = splat(0);
        for (int64_t c = 0; c < classes; c++) {
            doubles score = load(part + c * STRIP);
            uint32_t beaten = c < owner ? ~below(score, own) : below(own, score);
            wrong |= (beaten & ((1u << DOUBLE_LANES) - 1)) << p * DOUBLE_LANES;
            top = maximum(top, score);
        }
        for (int64_t c = 0; c < classes; c++)
            if (c != owner) rest += exp_lanes(load(part + c * STRIP) - top);
        doubles found = own - top - log_lanes(rest + exp_lanes(own - top));
        found = choose((double_mask)(rest < NEARLY_SURE), rest * (0.5 * rest - 1), found);
        store(logs + p * DOUBLE_LANES, maximum(found, splat(LEAST_LOG)));
    }
    if (counted != (1u << STRIP) - 1)
        for (int lane = 0; lane < STRIP; lane++)
            if (!(counted >> lane & 1)) logs[lane] = 0;
    doubles sum = splat(0);
    EACH_PART(p) sum += load(logs + p * DOUBLE_LANES);
    *errors += __builtin_popcount(wrong & counted);
    *likelihood += total(sum);
}

INLINE void run(const double *vectors, int64_t width, int64_t stride, int channel,
                const int64_t *strips, int64_t strip_count, const double *means,
                const double *downdates, int64_t classes, const int64_t *subset, int64_t size,
                const double *factors, const int64_t *added, int64_t extra, const double *weights,
                int64_t terms, double sign, const double *offsets, int64_t steps, double *work,
                int64_t *errors, double *likelihoods, int64_t *unstable)
{
    int64_t slots = size + extra, panel_size = slots * STRIP, kinds = channel ? PRODUCTS : 1;
    int64_t class_size = (channel ? 3 : 1) * panel_size;
    double *scores = work, *bases = scores + classes * STRIP, *panels = bases + classes * PRODUCTS * STRIP;
    doubles products[PRODUCTS][PARTS];
    for (int64_t strip = 0; strip < strip_count; strip++) {
        const double *rows = vectors + strips[3 * strip], *centre = means + strips[3 * strip + 1] * width;
        int64_t owner = strips[3 * strip + 1];
        uint32_t present = (1u << strips[3 * strip + 2]) - 1;
        for (int64_t c = 0; c < classes; c++) {
            double *panel = panels + c * class_size;
            for (int64_t l = 0; l < size; l++)
                fetch(rows + subset[l] * stride, width * stride,
                      centre[subset[l]] - means[c * width + subset[l]], c, channel, panel + l * STRIP,
                      panel_size);
            UNROLLED for (int k = 0; k < kinds; k++) EACH_PART(p) products[k][p] = splat(0);
            add_terms(products, factors + (c == owner ? classes + c : c) * size * size, size, size, 1, 1,
                      panel, channel, panel_size);
            UNROLLED for (int k = 0; k < kinds; k++) EACH_PART(p)
                store(bases + (c * PRODUCTS + k) * STRIP + p * DOUBLE_LANES, products[k][p]);
        }
        for (int64_t step = 0; step < steps; step++) {
            uint32_t failed = 0;
            for (int64_t c = 0; c < classes; c++) {
                double *panel = panels + c * class_size;
                int64_t at = (c == owner ? classes + c : c) * steps + step;
                for (int64_t l = 0; l < extra; l++) {
                    int64_t j = added[step * extra + l];
                    fetch(rows + j * stride, width * stride, centre[j] - means[c * width + j], c, channel,
                          panel + (size + l) * STRIP, panel_size);
                }
                const double *base = bases + c * PRODUCTS * STRIP;
                UNROLLED for (int k = 0; k < kinds; k++) EACH_PART(p)
                    products[k][p] = load(base + k * STRIP + p * DOUBLE_LANES);
                add_terms(products, weights + at * terms * slots, terms, slots, size + 1, sign, panel,
                          channel, panel_size);
                EACH_PART(p) {
                    doubles limit = (products[GG][p] + 1) * MOST_CANCELLATION;
                    uint32_t stable = below(load(base + p * DOUBLE_LANES), limit);
                    doubles found = deviance(products, p, channel, c == owner, downdates[2 * c],
                                             downdates[2 * c + 1], &stable);
                    store(scores + c * STRIP + p * DOUBLE_LANES, offsets[at] - 0.5 * found);
                    failed |= (~stable & ((1u << DOUBLE_LANES) - 1)) << p * DOUBLE_LANES;
                }
            }
            unstable[strip * steps + step] = failed & present;
            tally(scores, classes, owner, present & ~failed, errors + step, likelihoods + step);
        }
    }
}

/* See `HeldOutRows.errors` for the arrays. Each strip is (first row, class, rows). `work` holds
 * classes * (1 + PRODUCTS + 3 * (size + extra)) strips. Rows that are too unstable to count are
 * marked in unstable[strip * steps + step], one bit each. */
KERNEL void held_out_steps(const double *vectors, int64_t width, int64_t stride, int64_t channel,
                           const int64_t *strips, int64_t strip_count, const double *means,
                           const double *downdates, int64_t classes, const int64_t *subset,
                           int64_t size, const double *factors, const int64_t *added, int64_t extra,
                           const double *weights, int64_t terms, double sign, const double *offsets,
                           int64_t steps, double *work, int64_t *errors, double *likelihoods,
                           int64_t *unstable)
{
    if (channel) /* compiled once for each case */
        run(vectors, width, stride, 1, strips, strip_count, means, downdates, classes, subset, size, factors,
            added, extra, weights, terms, sign, offsets, steps, work, errors, likelihoods, unstable);
    else
        run(vectors, width, stride, 0, strips, strip_count, means, downdates, classes, subset, size, factors,
            added, extra, weights, terms, sign, offsets, steps, work, errors, likelihoods, unstable);
}
