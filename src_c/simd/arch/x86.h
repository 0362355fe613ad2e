/* What AVX2 and AVX-512 share. A `quad` is four doubles under both. */
#ifndef INSTFAST_X86_H
#define INSTFAST_X86_H

#include <immintrin.h>

#include "simd/types.h"

#define KEEP_IN_REGISTER(value) __asm__("" : "+v"(value))
#define PINNED
#define PIN(value) KEEP_IN_REGISTER(value)

#define HAS_QUADS
typedef __m256d quad;

INLINE quad quad_splat(double x) { return _mm256_set1_pd(x); }

/* Four adjacent floats or doubles. */
INLINE quad load_four(const char *address, int item_size)
{
    return item_size == 4 ? _mm256_cvtps_pd(_mm_loadu_ps((const float *)address))
                          : _mm256_loadu_pd((const double *)address);
}

INLINE quad rotate_one(quad v) { return _mm256_permute4x64_pd(v, 0x39); }
INLINE quad rotate_two(quad v) { return _mm256_permute2f128_pd(v, v, 1); }

/* The processor's estimate of 1 / √q, to at least 11 bits. */
#define HAS_ROUGH_ROOT
INLINE vec rough_reciprocal_root(vec q)
{
#if LANES == 8 && defined(SINGLE)
    return _mm512_rsqrt14_ps(q);
#elif LANES == 8
    return _mm512_rsqrt14_pd(q);
#elif defined(SINGLE)
    return _mm256_rsqrt_ps(q);
#else
    return _mm256_cvtps_pd(_mm_rsqrt_ps(_mm256_cvtpd_ps(q)));
#endif
}

#endif
