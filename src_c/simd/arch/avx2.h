/* The operations of portable.h on 256 bits. */
#ifndef INSTFAST_AVX2_H
#define INSTFAST_AVX2_H

#include "simd/arch/x86.h"

#define REGISTERS 16

#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define TILE_IN_ASSEMBLY
#endif

#ifdef SINGLE

INLINE double vec_sum(vec v)
{
    const __m256d wide = _mm256_cvtps_pd(_mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1));
    const __m128d half = _mm256_castpd256_pd128(wide) + _mm256_extractf128_pd(wide, 1);
    return half[0] + half[1];
}

#else

INLINE double vec_sum(vec v) { return v[0] + v[1] + v[2] + v[3]; }
INLINE vec vec_select(mask condition, vec if_true, vec if_false)
{
    return _mm256_blendv_pd(if_false, if_true, (vec)condition);
}
INLINE int mask_any(mask condition) { return _mm256_movemask_pd((vec)condition) != 0; }
INLINE vec vec_max(vec a, vec b) { return _mm256_max_pd(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm256_min_pd(a, b); }
INLINE vec vec_sqrt(vec v) { return _mm256_sqrt_pd(v); }
INLINE vec multiply_add(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
INLINE vec swap_lanes(vec v, int step) { return step == 1 ? _mm256_permute_pd(v, 5) : rotate_two(v); }
INLINE vec load_adjacent(const char *address, int item_size) { return load_four(address, item_size); }

INLINE void load_pair(const char *const *rows, ptrdiff_t offset, int item_size, vec *first, vec *second)
{
    vec pairs[2]; /* pairs[i] holds lanes i and i + 2 */
    UNROLL for (int i = 0; i < 2; i++) {
        const char *low = rows[i] + offset, *high = rows[i + 2] + offset;
        if (item_size == 4) {
            const __m128 pair = _mm_castsi128_ps(_mm_loadl_epi64((const __m128i_u *)low));
            pairs[i] = _mm256_cvtps_pd(_mm_loadh_pi(pair, (const __m64 *)high));
        } else {
            pairs[i] = _mm256_loadu2_m128d((const double *)high, (const double *)low);
        }
    }
    *first = _mm256_unpacklo_pd(pairs[0], pairs[1]);
    *second = _mm256_unpackhi_pd(pairs[0], pairs[1]);
}

/* Each half is exact as the mantissa of 2⁸⁴ or 2⁵². */
INLINE vec vec_of_int64(vec raw)
{
    const vec high = (vec)(((bits)raw >> 32) ^ 0x4530000080000000u);
    const vec low = (vec)_mm256_blend_ps((__m256)raw, (__m256)vec_splat(0x1p52), 0xaa);
    return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
}

INLINE void load_quad(const char *const *rows, ptrdiff_t offset, int item_size, vec *items)
{
    load_pair(rows, offset, item_size, items, items + 1);
    load_pair(rows, offset + 2 * item_size, item_size, items + 2, items + 3);
}

#endif

#endif
