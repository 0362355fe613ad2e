/* The operations of portable.h on 512 bits. Compilers would move values between lanes one at a time. */
#ifndef INSTFAST_AVX512_H
#define INSTFAST_AVX512_H

#include "simd/arch/x86.h"

#define WITH_AVX512
#define REGISTERS 32

/* Lanes that are `step` apart are added: those of a land where that bit of the lane is clear, and those
 * of b where it is set. */
INLINE vec fold(vec a, vec b, int step)
{
#ifdef SINGLE
#define PARTNER(lane) (((lane) ^ step) + ((lane) & step ? 16 : 0))
#define PARTNERS(lane) PARTNER(lane + 3), PARTNER(lane + 2), PARTNER(lane + 1), PARTNER(lane)
    const __m512i partners = _mm512_set_epi32(PARTNERS(12), PARTNERS(8), PARTNERS(4), PARTNERS(0));
#undef PARTNERS
#undef PARTNER
    return _mm512_mask_blend_ps(step == 1 ? 0xaaaa : step == 2 ? 0xcccc : 0xf0f0, a, b) +
           _mm512_permutex2var_ps(a, partners, b);
#else
    if (step == 1)
        return _mm512_unpacklo_pd(a, b) + _mm512_unpackhi_pd(a, b);
    if (step == 2)
        return _mm512_mask_blend_pd(0xcc, a, b) +
               _mm512_permutex2var_pd(a, _mm512_setr_epi64(2, 3, 8, 9, 6, 7, 12, 13), b);
    return _mm512_mask_blend_pd(0xf0, a, b) + _mm512_shuffle_f64x2(a, b, 0x4e);
#endif
}

INLINE vec fold_four(const vec *v) { return fold(fold(v[0], v[1], 1), fold(v[2], v[3], 1), 2); }

/* The sums of the lanes of four vectors, and then of four more. */
INLINE __m512d sum_eight(const vec *first, const vec *second)
{
    const vec sums = fold(fold_four(first), fold_four(second), 4);
#ifdef SINGLE
    return _mm512_cvtps_pd(_mm512_castps512_ps256(sums) + _mm512_extractf32x8_ps(sums, 1));
#else
    return sums;
#endif
}

/* sums[0 .. 8) += the sums of the lanes of four vectors and then of four more, or only the first four. */
#define HAS_JOINT_SUMS
INLINE void add_lane_sums(const vec *first, const vec *second, int both, double *sums)
{
    const __m512d more = sum_eight(first, second);
    if (both)
        _mm512_storeu_pd(sums, _mm512_loadu_pd(sums) + more);
    else
        _mm256_storeu_pd(sums, _mm256_loadu_pd(sums) + _mm512_castpd512_pd256(more));
}

#ifdef SINGLE

INLINE double vec_sum(vec v)
{
    return _mm512_reduce_add_pd(_mm512_cvtps_pd(_mm512_castps512_ps256(v) + _mm512_extractf32x8_ps(v, 1)));
}

#else

INLINE double vec_sum(vec v) { return _mm512_reduce_add_pd(v); }
INLINE vec vec_select(mask condition, vec if_true, vec if_false)
{
    return (vec)((condition & (mask)if_true) | (~condition & (mask)if_false));
}
INLINE int mask_any(mask condition) { return _mm512_movepi64_mask((__m512i)condition) != 0; }
INLINE vec vec_max(vec a, vec b) { return _mm512_max_pd(a, b); }
INLINE vec vec_min(vec a, vec b) { return _mm512_min_pd(a, b); }
INLINE vec vec_sqrt(vec v) { return _mm512_sqrt_pd(v); }
INLINE vec multiply_add(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }

INLINE vec swap_lanes(vec v, int step)
{
    return step == 1   ? _mm512_permute_pd(v, 0x55)
           : step == 2 ? _mm512_permutex_pd(v, 0x4e)
                       : _mm512_shuffle_f64x2(v, v, 0x4e);
}

INLINE vec load_adjacent(const char *address, int item_size)
{
    if (item_size == 8)
        return vec_load((const double *)address);
    return _mm512_cvtps_pd(_mm256_loadu_ps((const float *)address));
}

/* Four items at each of two addresses. */
INLINE vec load_two_quads(const char *low, const char *high, int item_size)
{
    if (item_size == 4)
        return _mm512_cvtps_pd(_mm256_loadu2_m128((const float *)high, (const float *)low));
    return _mm512_insertf64x4(_mm512_castpd256_pd512(_mm256_loadu_pd((const double *)low)),
                              _mm256_loadu_pd((const double *)high), 1);
}

/* Lane i of items[c] = item c of the four that are adjacent at rows[i] + offset */
INLINE vec vec_of_int64(vec raw) { return _mm512_cvtepi64_pd((__m512i)raw); }

INLINE void load_quad(const char *const *rows, ptrdiff_t offset, int item_size, vec *items)
{
    vec evens[2], odds[2];
    UNROLL for (int half = 0; half < 2; half++, rows += 4) {
        const vec top = load_two_quads(rows[0] + offset, rows[2] + offset, item_size);
        const vec low = load_two_quads(rows[1] + offset, rows[3] + offset, item_size);
        evens[half] = _mm512_unpacklo_pd(top, low);
        odds[half] = _mm512_unpackhi_pd(top, low);
    }
    items[0] = _mm512_shuffle_f64x2(evens[0], evens[1], 0x88);
    items[1] = _mm512_shuffle_f64x2(odds[0], odds[1], 0x88);
    items[2] = _mm512_shuffle_f64x2(evens[0], evens[1], 0xdd);
    items[3] = _mm512_shuffle_f64x2(odds[0], odds[1], 0xdd);
}

/* The two adjacent items at `offset` of rows 0, 2, 4 and 6. */
INLINE vec load_four_pairs(const char *const *rows, ptrdiff_t offset, int item_size)
{
    if (item_size == 4) {
        __m128 halves[2];
        UNROLL for (int i = 0; i < 2; i++) {
            const __m128 pair = _mm_castsi128_ps(_mm_loadl_epi64((const __m128i_u *)(rows[4 * i] + offset)));
            halves[i] = _mm_loadh_pi(pair, (const __m64 *)(rows[4 * i + 2] + offset));
        }
        return _mm512_cvtps_pd(_mm256_set_m128(halves[1], halves[0]));
    }
    vec pairs = _mm512_castpd128_pd512(_mm_loadu_pd((const double *)(rows[0] + offset)));
    pairs = _mm512_insertf64x2(pairs, _mm_loadu_pd((const double *)(rows[2] + offset)), 1);
    pairs = _mm512_insertf64x2(pairs, _mm_loadu_pd((const double *)(rows[4] + offset)), 2);
    return _mm512_insertf64x2(pairs, _mm_loadu_pd((const double *)(rows[6] + offset)), 3);
}

INLINE void load_pair(const char *const *rows, ptrdiff_t offset, int item_size, vec *first, vec *second)
{
    const vec evens = load_four_pairs(rows, offset, item_size), odds = load_four_pairs(rows + 1, offset, item_size);
    *first = _mm512_unpacklo_pd(evens, odds);
    *second = _mm512_unpackhi_pd(evens, odds);
}

#endif

#endif
