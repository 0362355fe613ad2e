/* The vector type, and the operations that C lacks for it. arch/portable.h says what each does. */
#ifndef INSTFAST_VEC_H
#define INSTFAST_VEC_H

#include "simd/types.h"

#if LANES == 8 && defined(__AVX512F__) /* not when emulated */
#include "simd/arch/avx512.h"
#elif LANES == 4 && defined(__AVX2__)
#include "simd/arch/avx2.h"
#else
#include "simd/arch/portable.h"
#endif

#ifndef SINGLE

INLINE vec vec_abs(vec v)
{
#if LANES == 1
    return fabs(v);
#else
    return (vec)((mask)v & INT64_MAX);
#endif
}

/* The value, rounded before anything is added to it. */
INLINE vec pinned(vec value)
{
    PINNED vec kept = value;
    PIN(kept);
    return kept;
}

INLINE vec rounded_product(vec a, double b) { return pinned(a * b); }

#endif

#endif
