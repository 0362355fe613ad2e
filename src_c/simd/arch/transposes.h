/* From a few rows of adjacent items to columns, shifted on the way. */
#ifndef INSTFAST_TRANSPOSES_H
#define INSTFAST_TRANSPOSES_H

#include "simd/vec.h"

#ifdef SINGLE

/* Transpose 16 rows of four adjacent columns. `shift` points into a centring of d columns. */
INLINE void pack_four_columns(const char *source, ptrdiff_t row_stride, const float *shift, ptrdiff_t d,
                              float *target, ptrdiff_t stride)
{
#ifdef HAS_QUADS
    const __m256 shifts = _mm256_loadu2_m128(shift, shift), scales = _mm256_loadu2_m128(shift + d, shift + d);
    const __m256 rests = _mm256_loadu2_m128(shift + 2 * d, shift + 2 * d);
    UNROLL for (int half = 0; half < 2; half++, source += 4 * row_stride, target += 8) {
        __m256 rows[4]; /* rows[t] holds rows t and t + 4 */
        UNROLL for (int t = 0; t < 4; t++, source += row_stride) {
            const __m256 raw = _mm256_loadu2_m128((const float *)(source + 4 * row_stride), (const float *)source);
            rows[t] = (raw - shifts) * scales - rests;
        }
        const __m256 left_top = _mm256_unpacklo_ps(rows[0], rows[1]), left_low = _mm256_unpacklo_ps(rows[2], rows[3]);
        const __m256 right_top = _mm256_unpackhi_ps(rows[0], rows[1]), right_low = _mm256_unpackhi_ps(rows[2], rows[3]);
        _mm256_storeu_ps(target, _mm256_shuffle_ps(left_top, left_low, 0x44));
        _mm256_storeu_ps(target + stride, _mm256_shuffle_ps(left_top, left_low, 0xee));
        _mm256_storeu_ps(target + 2 * stride, _mm256_shuffle_ps(right_top, right_low, 0x44));
        _mm256_storeu_ps(target + 3 * stride, _mm256_shuffle_ps(right_top, right_low, 0xee));
    }
#else
    for (int c = 0; c < 4; c++) {
        const float origin = shift[c], scale = shift[d + c], rest = shift[2 * d + c];
        float *column = target + c * stride;
        for (int t = 0; t < 16; t++)
            column[t] = (((const float *)(source + t * row_stride))[c] - origin) * scale - rest;
    }
#endif
}

#else

INLINE double read_item(const char *address, int item_size)
{
    return item_size == 4 ? *(const float *)address : *(const double *)address;
}

/* Transpose four rows of two adjacent columns. */
INLINE void pack_4x2(const char *source, ptrdiff_t row_stride, int item_size, const double *shift,
                     double *left, double *right)
{
#ifdef HAS_QUADS
    __m256d rows[2]; /* rows[i] holds rows i and i + 2 */
    for (int i = 0; i < 2; i++) {
        const char *low = source + i * row_stride, *high = low + 2 * row_stride;
        if (item_size == 4) {
            __m128 pair = _mm_castsi128_ps(_mm_loadl_epi64((const __m128i_u *)low));
            rows[i] = _mm256_cvtps_pd(_mm_loadh_pi(pair, (const __m64 *)high));
        } else {
            __m256d pair = _mm256_castpd128_pd256(_mm_loadu_pd((const double *)low));
            rows[i] = _mm256_insertf128_pd(pair, _mm_loadu_pd((const double *)high), 1);
        }
    }
    _mm256_storeu_pd(left, _mm256_unpacklo_pd(rows[0], rows[1]) - shift[0]);
    _mm256_storeu_pd(right, _mm256_unpackhi_pd(rows[0], rows[1]) - shift[1]);
#else
    for (int t = 0; t < 4; t++) {
        left[t] = read_item(source + t * row_stride, item_size) - shift[0];
        right[t] = read_item(source + t * row_stride + item_size, item_size) - shift[1];
    }
#endif
}

#ifndef WITH_AVX512
/* Transpose four rows of four adjacent columns. */
INLINE void pack_4x4(const char *source, ptrdiff_t row_stride, int item_size, const double *shift,
                     double *target, ptrdiff_t stride)
{
#ifdef HAS_QUADS
    __m256d rows[4];
    UNROLL for (int t = 0; t < 4; t++, source += row_stride)
        rows[t] = load_four(source, item_size) - _mm256_loadu_pd(shift);
    const __m256d even_top = _mm256_unpacklo_pd(rows[0], rows[1]), odd_top = _mm256_unpackhi_pd(rows[0], rows[1]);
    const __m256d even_low = _mm256_unpacklo_pd(rows[2], rows[3]), odd_low = _mm256_unpackhi_pd(rows[2], rows[3]);
    /* One lane crossing serves two columns; blends are cheaper. */
    const __m256d even = _mm256_permute2f128_pd(even_top, even_low, 0x21);
    const __m256d odd = _mm256_permute2f128_pd(odd_top, odd_low, 0x21);
    _mm256_storeu_pd(target, _mm256_blend_pd(even_top, even, 0xc));
    _mm256_storeu_pd(target + stride, _mm256_blend_pd(odd_top, odd, 0xc));
    _mm256_storeu_pd(target + 2 * stride, _mm256_blend_pd(even, even_low, 0xc));
    _mm256_storeu_pd(target + 3 * stride, _mm256_blend_pd(odd, odd_low, 0xc));
#else
    pack_4x2(source, row_stride, item_size, shift, target, target + stride);
    pack_4x2(source + 2 * item_size, row_stride, item_size, shift + 2, target + 2 * stride, target + 3 * stride);
#endif
}
#endif

/* Transpose 8 rows of four adjacent columns. */
INLINE void pack_8x4(const char *source, ptrdiff_t row_stride, int item_size, const double *shift,
                     double *target, ptrdiff_t stride)
{
#ifdef WITH_AVX512
    const char *rows[8];
    vec columns[4];
    UNROLL for (int t = 0; t < 8; t++)
        rows[t] = source + t * row_stride;
    load_quad(rows, 0, item_size, columns);
    UNROLL for (int c = 0; c < 4; c++)
        vec_store(target + c * stride, columns[c] - shift[c]);
#else
    UNROLL for (int half = 0; half < 8; half += 4)
        pack_4x4(source + half * row_stride, row_stride, item_size, shift, target + half, stride);
#endif
}

#endif

#endif
