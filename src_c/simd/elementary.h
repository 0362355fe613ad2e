/* exp and log of a vec, to about one unit in the last place. */
#ifndef INSTFAST_ELEMENTARY_H
#define INSTFAST_ELEMENTARY_H

#include "simd/vec.h"

#define LN2_HIGH 0x1.62e42fee00000p-1 /* times a whole number below 2²⁰, it is exact */
#define LN2_LOW 0x1.a39ef35793c76p-33

#if LANES == 1

INLINE vec vec_exp(vec x) { return exp(x); }
INLINE vec vec_log(vec x) { return log(x); }

#else

/* eˣ = 2ⁿ eʳ with |r| ≤ ln 2 / 2. It stays near 1e-308 below −708, and is infinite above 709.5. */
INLINE vec vec_exp(vec x)
{
    static const double series[] = {1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320,
                                    1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2, 1, 1};
    const double rounder = 0x1.8p52 + 1023; /* leaves the biased exponent in the lowest bits */
    x = vec_min(vec_splat(709.6), vec_max(vec_splat(-708), x));
    const vec biased = x * 0x1.71547652b82fep0 + rounder, n = biased - rounder;
    const vec r = x - n * LN2_HIGH - n * LN2_LOW;
    vec sum = vec_splat(series[0]);
    UNROLL for (int i = 1; i < 13; i++)
        sum = sum * r + series[i];
    return sum * (vec)((bits)biased << 52);
}

/* log(2ⁿ m) = n ln 2 + 2 artanh((m − 1) / (m + 1)) with m within a factor √2 of 1, for normal x > 0. */
INLINE vec vec_log(vec x)
{
    const uint64_t half_root = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000, two_to_52 = 0x4330000000000000;
    const bits moved = (bits)x + (one - half_root);
    const vec n = (vec)(moved >> 52 | two_to_52) - (0x1p52 + 1023);
    const vec m = (vec)((moved & 0x000fffffffffffff) + half_root), s = (m - 1) / (m + 1);
    vec sum = vec_splat(2. / 21);
    UNROLL for (int k = 19; k > 0; k -= 2)
        sum = sum * (s * s) + 2. / k;
    return n * LN2_HIGH + (s * sum + n * LN2_LOW) + 0 * x; /* the last term passes on NaN and infinity */
}

#endif
#endif
