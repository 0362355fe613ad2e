/* `vec` is LANES doubles with the arithmetic operators of C. With one lane it is a plain double, so
 * the generic path needs no compiler extension.
 *
 * In a file that defines SINGLE, the same bytes are 2 × LANES floats (see panel_single.h). */
#ifndef INSTFAST_VEC_H
#define INSTFAST_VEC_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#if LANES == 8 && defined(__AVX512F__) /* not when emulated */
#define WITH_AVX512
#endif

#ifdef __GNUC__
#ifdef __SANITIZE_ADDRESS__ /* one copy of each access is enough to check, and compiles far sooner */
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#else
#define INLINE static __forceinline
#define PREFETCH(address) ((void)(address))
#define UNROLL
#endif

/* Stops the compiler from reloading a value for each FMA that uses it, which saturates the load ports. */
#ifdef __AVX2__
#define KEEP_IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define KEEP_IN_REGISTER(value) ((void)0)
#endif

/* Vector registers, which set the size of register tiles. */
#if LANES == 8 || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#ifdef SINGLE
typedef float real;
#else
typedef double real;
#endif

#if LANES == 1
typedef double vec;
typedef int64_t mask; /* the result of comparing vecs: nonzero where true */
#define LANE(v, i) (v)
#else
typedef real vec __attribute__((vector_size(8 * LANES)));
typedef __typeof__((vec){0} < (vec){0}) mask;
#define LANE(v, i) (v)[i]
#endif

INLINE vec vec_load(const double *source)
{
    vec v;
    memcpy(&v, source, sizeof v);
    return v;
}

INLINE void vec_store(double *target, vec v) { memcpy(target, &v, sizeof v); }

/* x - 0 is x even for x = -0, so this compiles to a bare broadcast. */
INLINE vec vec_splat(real x) { return x - (vec){0}; }

#ifdef SINGLE

INLINE double vec_sum(vec v)
{
#if LANES == 4 && defined(__AVX2__)
    const __m256d wide = _mm256_cvtps_pd(_mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1));
    const __m128d half = _mm256_castpd256_pd128(wide) + _mm256_extractf128_pd(wide, 1);
    return half[0] + half[1];
#elif defined(WITH_AVX512)
    return _mm512_reduce_add_pd(_mm512_cvtps_pd(_mm512_castps512_ps256(v) + _mm512_extractf32x8_ps(v, 1)));
#else
    UNROLL for (int width = LANES; width > 1; width /= 2)
        UNROLL for (int i = 0; i < width; i++)
            v[i] += v[i + width];
    return (double)v[0] + v[1];
#endif
}

INLINE vec vec_sqrt(vec v)
{
    for (int i = 0; i < 2 * LANES; i++)
        v[i] = sqrtf(v[i]);
    return v;
}

#else

INLINE double vec_sum(vec v)
{
#ifdef WITH_AVX512
    return _mm512_reduce_add_pd(v);
#else
    double sum = LANE(v, 0);
    for (int i = 1; i < LANES; i++)
        sum += LANE(v, i);
    return sum;
#endif
}

INLINE vec vec_select(mask condition, vec if_true, vec if_false)
{
#if LANES == 1
    return condition ? if_true : if_false;
#elif LANES == 4 && defined(__AVX2__)
    return _mm256_blendv_pd(if_false, if_true, (vec)condition);
#else
    return (vec)((condition & (mask)if_true) | (~condition & (mask)if_false));
#endif
}

INLINE int mask_any(mask condition)
{
#if LANES == 4 && defined(__AVX2__)
    return _mm256_movemask_pd((vec)condition) != 0;
#elif defined(WITH_AVX512)
    return _mm512_movepi64_mask((__m512i)condition) != 0;
#else
    int64_t any = 0;
    for (int i = 0; i < LANES; i++)
        any |= LANE(condition, i);
    return any != 0;
#endif
}

/* Both give b where either argument is NaN. */
#if LANES == 4 && defined(__AVX2__)
INLINE vec vec_max(vec a, vec b) { return _mm256_max_pd(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm256_min_pd(a, b); }
#elif defined(WITH_AVX512)
INLINE vec vec_max(vec a, vec b) { return _mm512_max_pd(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm512_min_pd(a, b); }
#else
INLINE vec vec_max(vec a, vec b) { return vec_select(a > b, a, b); }
INLINE vec vec_min(vec a, vec b) { return vec_select(a < b, a, b); }
#endif

INLINE vec vec_abs(vec v)
{
#if LANES == 1
    return fabs(v);
#else
    return (vec)((mask)v & INT64_MAX);
#endif
}

INLINE vec vec_sqrt(vec v)
{
#ifdef WITH_AVX512
    return _mm512_sqrt_pd(v);
#elif LANES == 4 && defined(__AVX2__)
    return _mm256_sqrt_pd(v);
#else
    for (int i = 0; i < LANES; i++)
        LANE(v, i) = sqrt(LANE(v, i));
    return v;
#endif
}

#endif /* SINGLE */

#ifdef WITH_AVX512
#include "shuffles_avx512.h"
#endif

#endif
