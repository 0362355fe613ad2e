#include "panel.h"
#include "dots.h"
#include "project.h"

/* Rows shorter than this are packed a few columns at a time, which saves loops. Longer ones would leave L1. */
enum { SHORT_ROW = 8 };

#ifndef SINGLE /* panel_single.c includes this file, and has its own packing and table */

INLINE double read_item(const char *address, int item_size)
{
    return item_size == 4 ? *(const float *)address : *(const double *)address;
}

/* Transpose four rows of two adjacent columns. */
INLINE void pack_4x2(const char *source, ptrdiff_t row_stride, int item_size, const double *shift,
                     double *left, double *right)
{
#ifdef __AVX2__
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
#ifdef __AVX2__
    __m256d rows[4];
    UNROLL for (int t = 0; t < 4; t++, source += row_stride)
        rows[t] = (item_size == 4 ? _mm256_cvtps_pd(_mm_loadu_ps((const float *)source))
                                  : _mm256_loadu_pd((const double *)source)) - _mm256_loadu_pd(shift);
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

/* Transpose PANEL_STEP rows of four adjacent columns. */
INLINE void pack_8x4(const char *source, ptrdiff_t row_stride, int item_size, const double *shift,
                     double *target, ptrdiff_t stride)
{
#ifdef WITH_AVX512
    const char *rows[PANEL_STEP];
    vec columns[4];
    UNROLL for (int t = 0; t < PANEL_STEP; t++)
        rows[t] = source + t * row_stride;
    load_quad(rows, 0, item_size, columns);
    UNROLL for (int c = 0; c < 4; c++)
        vec_store(target + c * stride, columns[c] - shift[c]);
#else
    UNROLL for (int half = 0; half < PANEL_STEP; half += 4)
        pack_4x4(source + half * row_stride, row_stride, item_size, shift, target + half, stride);
#endif
}

INLINE void pack_column(const char *restrict source, ptrdiff_t row_stride, int item_size, ptrdiff_t count,
                        double shift, double *restrict column)
{
    for (ptrdiff_t t = 0; t < count; t++)
        column[t] = read_item(source + t * row_stride, item_size) - shift;
}

/* Transpose `count` rows of d ≥ 2 adjacent columns. The count is a multiple of PANEL_STEP. */
INLINE void pack_rows(const char *source, ptrdiff_t row_stride, int item_size, ptrdiff_t d, ptrdiff_t count,
                      const double *restrict shift, double *restrict panel, ptrdiff_t stride, stretch *fetch)
{
    ptrdiff_t next = 0;
    for (; next + 4 <= d; next += 4)
        for (ptrdiff_t t = 0; t < count; t += PANEL_STEP) {
            tick(fetch);
            pack_8x4(source + t * row_stride + next * item_size, row_stride, item_size, shift + next,
                     panel + next * stride + t, stride);
        }
    for (; next < d; next += 2) {
        const ptrdiff_t c = next + 2 <= d ? next : d - 2; /* an odd d packs one column twice */
        const double pair_shift[2] = {shift[c], shift[c + 1]};
        for (ptrdiff_t t = 0; t < count; t += 4)
            pack_4x2(source + t * row_stride + c * item_size, row_stride, item_size, pair_shift,
                     panel + c * stride + t, panel + (c + 1) * stride + t);
    }
}

/* Copy `count` adjacent rows of each column, with as many ticks as a transposition has. */
INLINE void pack_columns(const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t count,
                         const double *restrict shift, double *restrict panel, ptrdiff_t stride, lookahead *ahead)
{
    for (ptrdiff_t c = 0; c < rows->n_columns; c++, panel += stride) {
        const char *source = rows_address(rows, first, c);
        if (c % 4 != 3) {
            pack_column(source, item_size, item_size, count, shift[c], panel);
            continue;
        }
        stretch fetch = take_stretch(ahead, count / PANEL_STEP);
        for (ptrdiff_t t = 0; t < count; t += PANEL_STEP) {
            tick(&fetch);
            pack_column(source + t * item_size, item_size, item_size, PANEL_STEP, shift[c], panel + t);
        }
    }
}

INLINE void pack_items(const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t count,
                       const double *restrict shift, double *restrict panel, ptrdiff_t stride,
                       lookahead *ahead)
{
    const ptrdiff_t d = rows->n_columns, row_stride = rows->row_stride;
    ptrdiff_t done = count / PANEL_STEP * PANEL_STEP;

    if (rows->column_stride == item_size && d >= 2) {
        stretch fetch = take_stretch(ahead, count / PANEL_STEP * (d / 4));
        if (d < SHORT_ROW)
            pack_rows(rows_address(rows, first, 0), row_stride, item_size, d, done, shift, panel, stride, &fetch);
        else
            for (ptrdiff_t t = 0; t < done; t += PANEL_STEP)
                pack_rows(rows_address(rows, first + t, 0), row_stride, item_size, d, PANEL_STEP, shift, panel + t,
                          stride, &fetch);
    } else if (row_stride == item_size) {
        pack_columns(rows, item_size, first, done, shift, panel, stride, ahead);
    } else {
        done = 0;
    }
    if (done == count && count % PANEL_STEP == 0)
        return;
    for (ptrdiff_t c = 0; c < d; c++) {
        const char *source = rows_address(rows, first + done, c);
        double *column = panel + c * stride;
        pack_column(source, row_stride, item_size, count - done, shift[c], column + done);
        for (ptrdiff_t t = count; t % PANEL_STEP; t++)
            column[t] = 0;
    }
}

static void pack_ahead(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, const double *shift,
                       double *panel, ptrdiff_t stride, lookahead *ahead)
{
    if (rows->item_size == 4)
        pack_items(rows, 4, first, count, shift, panel, stride, ahead);
    else
        pack_items(rows, 8, first, count, shift, panel, stride, ahead);
}

static void pack(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, const double *shift, double *panel,
                 ptrdiff_t stride)
{
    lookahead nothing = look_ahead(rows, 0, 0, 0);
    pack_ahead(rows, first, count, shift, panel, stride, &nothing);
}

ISA_TABLE(panel_kernels) = {pack, pack_ahead, project, multiply, square_less, dots, run, count_tiles};

#endif
