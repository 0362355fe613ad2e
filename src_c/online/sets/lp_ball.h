/* The ball ‖w‖_p ≤ radius for 1 < p < ∞, with 1/p + 1/q = 1. Its parameters are the radius and p. */
#ifndef INSTFAST_LP_BALL_H
#define INSTFAST_LP_BALL_H

#include "online/sets/convex.h"

/* ‖x‖_p / largest, for the largest magnitude in x. */
static inline double relative_norm(const double *x, ptrdiff_t d, double largest, double p)
{
    double total = 0;
    for (ptrdiff_t c = 0; c < d; c++)
        total += pow(fabs(x[c]) / largest, p);
    return pow(total, 1 / p);
}

static inline double lp_ball_support(const convex_set *set, const double *theta)
{
    const double radius = set->parameters[0], p = set->parameters[1];
    const double largest = largest_magnitude(theta, set->dim);
    return largest > 0 ? largest * radius * relative_norm(theta, set->dim, largest, p / (p - 1)) : 0;
}

/* With x = |θ| / max |θ|, w = radius sign(θ) x^(q − 1) / (Σ x^q)^(1/p). */
static inline void lp_ball_argmax(const convex_set *set, const double *theta, double *w)
{
    const double radius = set->parameters[0], p = set->parameters[1];
    const double largest = largest_magnitude(theta, set->dim);
    double total = 0;
    for (ptrdiff_t c = 0; c < set->dim; c++) {
        const double ratio = largest > 0 ? fabs(theta[c]) / largest : 0, power = pow(ratio, 1 / (p - 1));
        total += power * ratio;
        w[c] = theta[c] < 0 ? -power : power;
    }
    const double scale = total > 0 ? radius / pow(total, 1 / p) : 0;
    for (ptrdiff_t c = 0; c < set->dim; c++)
        w[c] *= scale;
}

/* A magnitude a shrinks to the x with x + μ x^(p − 1) = a. All three are held as logarithms. */
typedef struct {
    double log_x, fall; /* fall = −d log x / d log μ */
} shrunk_entry;

/* The logarithm of the left side is convex in log x, so Newton's method converges from any `guess`. */
static inline shrunk_entry shrink_entry(double log_a, double log_multiplier, double p, double guess)
{
    const double from_penalty = (log_a - log_multiplier) / (p - 1);
    const double ceiling = log_a < from_penalty ? log_a : from_penalty;
    shrunk_entry entry = {guess, 0};
    for (int iteration = 0; iteration < 100; iteration++) {
        const double u = entry.log_x < ceiling ? entry.log_x : ceiling, v = log_multiplier + (p - 1) * u;
        const double lesser = exp(-fabs(u - v)), share = 1 / (1 + lesser);
        const double u_share = u > v ? share : lesser * share, v_share = u > v ? lesser * share : share;
        const double excess = (u > v ? u : v) - log_a + log1p(lesser), slope = u_share + (p - 1) * v_share;
        entry = (shrunk_entry){u - excess / slope, v_share / slope};
        if (fabs(excess / slope) * p < 1e-8 || (iteration > 0 && excess <= DBL_EPSILON * fabs(log_a)))
            break;
    }
    return entry;
}

enum { LP_REMEMBERED = 128 }; /* entries that start from their last solution; the rest start afresh */

/* On the unit ball, seek the log μ with log ‖x‖_p = 0, by Newton's method within a bracket. At the root
 * μ = ‖a − x‖_q, which gives both the bracket and, for x along a, the start. */
OWN_FRAME void lp_ball_project(const convex_set *set, const double *point, double *w)
{
    const ptrdiff_t d = set->dim;
    const double radius = set->parameters[0], p = set->parameters[1], largest = largest_magnitude(point, d);
    const double norm = largest > 0 ? relative_norm(point, d, largest, p) : 0, gauge = largest / radius * norm;
    if (!(gauge > 1)) {
        copy_point(point, d, w);
        return;
    }
    if (gauge > 0x1p400) { /* so far away that only its direction counts */
        lp_ball_argmax(set, point, w);
        return;
    }
    const double dual_norm = largest / radius * relative_norm(point, d, largest, p / (p - 1));
    double low = log((gauge - 1) / (double)d) - 1, high = log(dual_norm) + 1, last_move = high - low;
    double log_multiplier = log(dual_norm * ((gauge - 1) / gauge)), move = 0;
    double log_a[LP_REMEMBERED];
    shrunk_entry entries[LP_REMEMBERED];
    for (ptrdiff_t c = 0; c < d && c < LP_REMEMBERED; c++) {
        log_a[c] = log(fabs(point[c]) / radius);
        entries[c] = (shrunk_entry){log_a[c] - log(gauge), 0};
    }
    for (int iteration = 0, settled = 0;; iteration++) {
        double top = -INFINITY, total = 0, fall = 0; /* the sums are relative to the largest x^p */
        for (ptrdiff_t c = 0; c < d; c++) {
            const int remembered = c < LP_REMEMBERED;
            const double target = remembered ? log_a[c] : log(fabs(point[c]) / radius);
            shrunk_entry entry = {-INFINITY, 0};
            if (target > -INFINITY)
                entry = shrink_entry(target, log_multiplier, p,
                                     remembered ? entries[c].log_x - move * entries[c].fall : target);
            if (remembered)
                entries[c] = entry;
            if (settled)
                w[c] = copysign(exp(entry.log_x), point[c]);
            if (entry.log_x > top) {
                const double rescale = exp(p * (top - entry.log_x));
                total = total * rescale + 1, fall = fall * rescale + entry.fall, top = entry.log_x;
            } else if (target > -INFINITY) {
                const double power = exp(p * (entry.log_x - top));
                total += power, fall += power * entry.fall;
            }
        }
        const double log_norm = top + log(total) / p;
        if (settled) { /* land on the boundary, whatever rounding is left */
            const double scale = radius * exp(-log_norm);
            for (ptrdiff_t c = 0; c < d; c++)
                w[c] *= scale;
            return;
        }
        *(log_norm > 0 ? &low : &high) = log_multiplier;
        move = log_norm * total / fall;
        settled = fabs(move) < 1e-8 * (p < 2 ? p - 1 : 1);
        if (!settled && (fabs(log_norm) * p < DBL_EPSILON || high - low < 1e-15 || iteration == 200))
            settled = 1, move = 0;
        if (!settled && !(low < log_multiplier + move && log_multiplier + move < high && fabs(move) < last_move))
            move = (low + high) / 2 - log_multiplier;
        log_multiplier += move;
        last_move = fabs(move);
    }
}

#endif
