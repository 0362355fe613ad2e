/* Special functions of a vec, in forms that keep their digits in the tails. */
#ifndef INSTFAST_SPECIAL_H
#define INSTFAST_SPECIAL_H

#include "simd/elementary.h"

#define LOG_ROOT_2PI 0.91893853320467274178

INLINE vec vec_log1p(vec x)
{
    const vec sum = 1 + x;
    return vec_log(sum) + (x - (sum - 1)) / sum;
}

/* log(a / b), given a − b to full precision. */
INLINE vec vec_log_ratio(vec a, vec b, vec difference)
{
    const vec inverse = 1 / b, x = difference * inverse;
    const mask is_near = vec_abs(x) < 0.5;
    const vec ratio = vec_select(is_near, 1 + x, vec_max(vec_splat(1e-307), a * inverse));
    return vec_log(ratio) + vec_select(is_near, (x - (ratio - 1)) / ratio, vec_splat(0));
}

/* 1 − (1 − e⁻ˣ) / x = x/2! − x²/3! + …, for 0 ≤ x ≤ ½. */
INLINE vec vec_exp_shortfall(vec x)
{
    vec sum = vec_splat(0);
    UNROLL for (int k = 15; k > 1; k--)
        sum = x * (1. / k) * (1 - sum);
    return sum;
}

/* φ(x) / Φ(−x) − x for x ≥ 0. Times x + 4, it is interpolated at the Chebyshev points of (x − 4) / (x + 4). */
INLINE vec vec_normal_excess(vec x)
{
    static const double series[] = {
        -2.127750899911912e-08, -3.505893247443837e-08, 2.5937036379704325e-07, 2.5888250892271904e-07,
        -1.7011325173221766e-06, -5.947322113650183e-07, 8.13184978841887e-06, -2.066126551503171e-06,
        -3.172765935919984e-05, 2.6074314572395355e-05, 0.00010490142430447017, -0.0001505893676758459,
        -0.0002892987321444466, 0.0006655930822840198, 0.0005948583590467411, -0.0024858173560453295,
        -0.00037358651112832263, 0.007961415442013476, -0.004488589811111346, -0.020800454769483657,
        0.03165652748283772, 0.03370366768106973, -0.13822449147883908, 0.06751792792199353,
        0.40195670380622966, -1.1822045015192728, 1.8048571559157687};
    const vec inverse = 1 / (x + 4), t = (x - 4) * inverse;
    vec sum = vec_splat(series[0]);
    UNROLL for (int i = 1; i < 27; i++)
        sum = sum * t + series[i];
    return sum * inverse;
}

typedef struct {
    vec stirling; /* log Γ(x) − (x − ½) log x + x − ½ log 2π */
    vec digamma;  /* ψ(x) − log x */
    vec trigamma; /* ψ′(x) */
} gamma_terms;

/* For x > 1e-150. The asymptotic series hold from 10 on, and Γ(x + 10) = P(x) Γ(x) leads there. */
INLINE gamma_terms vec_gamma_terms(vec x)
{
    static const double bernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};
    const mask is_small = x < 10;
    const vec zero = vec_splat(0), low = vec_min(vec_splat(10), x);
    const vec r = 1 / vec_select(is_small, x + 10, x), r2 = r * r;
    vec a = zero, b = zero, c = zero, product = low, first = vec_splat(1), second = zero;
    UNROLL for (int k = 7; k > 0; k--) {
        a = a * r2 + bernoulli[k - 1] / (2 * k * (2 * k - 1));
        b = b * r2 + bernoulli[k - 1] / (2 * k);
        c = c * r2 + bernoulli[k - 1];
    }
    UNROLL for (int i = 1; i < 10; i++) { /* P and its two derivatives */
        second = second * (low + i) + 2 * first;
        first = first * (low + i) + product;
        product *= low + i;
    }
    const vec inverse = 1 / product, harmonic = first * inverse, r4 = r2 * r2, shift = -vec_log(low * r);
    return (gamma_terms){
        a * r + vec_select(is_small, (low - 0.5) * shift - vec_log(product * r4 * r4 * r2) - 10, zero),
        -0.5 * r - b * r2 + vec_select(is_small, shift - harmonic, zero),
        r + (0.5 + c * r) * r2 + vec_select(is_small, harmonic * harmonic - second * inverse, zero),
    };
}

#endif
