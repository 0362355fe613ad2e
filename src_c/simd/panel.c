#include "panel.h"
#include "tiles.h"

/* A tile is PANEL_HELD × TILE accumulators, plus TILE + 1 registers for its operands. */
enum { TILE = REGISTERS == 32 ? 6 : 3 };

/* ---- pack ---- */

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

INLINE void pack_column(const char *restrict source, ptrdiff_t row_stride, int item_size, ptrdiff_t count,
                        double shift, double *restrict column)
{
    for (ptrdiff_t t = 0; t < count; t++)
        column[t] = read_item(source + t * row_stride, item_size) - shift;
}

INLINE void pack_items(const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t count,
                       const double *restrict shift, double *restrict panel, ptrdiff_t stride,
                       lookahead *ahead)
{
    const ptrdiff_t d = rows->n_columns, row_stride = rows->row_stride;
    ptrdiff_t done = 0;

    if (rows->column_stride == item_size && d >= 2) {
        stretch fetch = take_stretch(ahead, count / 8 * (d / 4));
        for (; done + 8 <= count; done += 8) {
            const char *source = rows_address(rows, first + done, 0);
            ptrdiff_t next = 0;
            for (; next + 4 <= d; next += 4) {
                tick(&fetch);
                UNROLL for (int t = 0; t < 8; t += 4)
                    pack_4x4(source + t * row_stride + next * item_size, row_stride, item_size, shift + next,
                             panel + next * stride + done + t, stride);
            }
            for (; next < d; next += 2) {
                const ptrdiff_t c = next + 2 <= d ? next : d - 2; /* an odd d packs one column twice */
                const double pair_shift[2] = {shift[c], shift[c + 1]};
                double *left = panel + c * stride + done;
                for (int t = 0; t < 8; t += 4)
                    pack_4x2(source + t * row_stride + c * item_size, row_stride, item_size, pair_shift,
                             left + t, left + stride + t);
            }
        }
    }
    if (done == count && count % PANEL_STEP == 0)
        return;
    for (ptrdiff_t c = 0; c < d; c++) {
        const char *source = rows_address(rows, first + done, c);
        double *column = panel + c * stride;
        if (row_stride == item_size) /* a constant stride lets the compiler vectorise */
            pack_column(source, item_size, item_size, count - done, shift[c], column + done);
        else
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

#endif

/* ---- project ---- */

INLINE void project_tile(int height, int width, const real *matrix, ptrdiff_t n_in, const double *panel,
                         double *out, ptrdiff_t stride)
{
    vec sums[4][3];
    UNROLL for (int i = 0; i < height; i++)
        UNROLL for (int v = 0; v < width; v++)
            sums[i][v] = vec_splat(0);
    for (ptrdiff_t j = 0; j < n_in; j++) {
        vec values[3];
        UNROLL for (int v = 0; v < width; v++) {
            values[v] = vec_load(panel + j * stride + v * LANES);
            KEEP_IN_REGISTER(values[v]);
        }
        UNROLL for (int i = 0; i < height; i++) {
            const vec coefficient = vec_splat(matrix[i * n_in + j]);
            UNROLL for (int v = 0; v < width; v++)
                ACCUMULATE(sums[i][v], coefficient, values[v]);
        }
    }
    UNROLL for (int i = 0; i < height; i++)
        UNROLL for (int v = 0; v < width; v++)
            vec_store(out + i * stride + v * LANES, sums[i][v]);
}

INLINE void project_strip(int width, const real *matrix, ptrdiff_t n_out, ptrdiff_t n_in,
                          const double *panel, double *out, ptrdiff_t stride)
{
    ptrdiff_t i = 0;
    for (; i + 4 <= n_out; i += 4)
        project_tile(4, width, matrix + i * n_in, n_in, panel, out + i * stride, stride);
    if (n_out - i == 3)
        project_tile(3, width, matrix + i * n_in, n_in, panel, out + i * stride, stride);
    else if (n_out - i == 2)
        project_tile(2, width, matrix + i * n_in, n_in, panel, out + i * stride, stride);
    else if (n_out - i == 1)
        project_tile(1, width, matrix + i * n_in, n_in, panel, out + i * stride, stride);
}

static void project(const real *matrix, ptrdiff_t n_out, ptrdiff_t n_in, const double *panel, double *out,
                    ptrdiff_t stride, ptrdiff_t length)
{
    ptrdiff_t t = 0;
    for (; t + 3 * LANES <= length; t += 3 * LANES)
        project_strip(3, matrix, n_out, n_in, panel + t, out + t, stride);
    for (; t < length; t += LANES)
        project_strip(1, matrix, n_out, n_in, panel + t, out + t, stride);
}

/* ---- multiply ---- */

static void multiply(const double *factor, const double *columns, ptrdiff_t count, double *out,
                     ptrdiff_t stride, ptrdiff_t length)
{
    for (ptrdiff_t c = 0; c < count; c++, columns += stride, out += stride)
        for (ptrdiff_t t = 0; t < length; t += PANEL_STEP)
            UNROLL for (int v = 0; v < PANEL_STEP; v += LANES)
                vec_store(out + t + v, vec_load(factor + t + v) * vec_load(columns + t + v));
}

/* ---- dots ---- */

/* sums[h] += the sum of the lanes of partial[h] */
INLINE void add_lane_sums(double *sums, const vec partial[PANEL_HELD])
{
#if LANES == 4 && defined(__AVX2__) && defined(SINGLE)
    const vec ab = _mm256_unpacklo_ps(partial[0], partial[1]) + _mm256_unpackhi_ps(partial[0], partial[1]);
    const vec cd = _mm256_unpacklo_ps(partial[2], partial[3]) + _mm256_unpackhi_ps(partial[2], partial[3]);
    const vec halves = _mm256_blend_ps(ab, cd, 0xcc) + _mm256_shuffle_ps(ab, cd, 0x4e);
    const __m128 totals = _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1);
    _mm256_storeu_pd(sums, _mm256_loadu_pd(sums) + _mm256_cvtps_pd(totals));
#elif LANES == 4 && defined(__AVX2__)
    const vec ab = _mm256_unpacklo_pd(partial[0], partial[1]) + _mm256_unpackhi_pd(partial[0], partial[1]);
    const vec cd = _mm256_unpacklo_pd(partial[2], partial[3]) + _mm256_unpackhi_pd(partial[2], partial[3]);
    const vec totals = _mm256_blend_pd(ab, cd, 0xc) + _mm256_permute2f128_pd(ab, cd, 0x21);
    vec_store(sums, vec_load(sums) + totals);
#else
    UNROLL for (int h = 0; h < PANEL_HELD; h++)
        sums[h] += vec_sum(partial[h]);
#endif
}

/* With factors, the tile holds factors[h] ∘ held[h], and leaves those columns in `products`. */
INLINE void dots_tile(int width, const double *const *held, const double *const *factors, double *products,
                      const double *columns, ptrdiff_t stride, ptrdiff_t length, double *sums,
                      lookahead *ahead)
{
    stretch fetch = take_stretch(ahead, length / PANEL_STEP);
    const double *fixed[PANEL_HELD], *weights[PANEL_HELD];
    vec partial[TILE][PANEL_HELD];

    UNROLL for (int h = 0; h < PANEL_HELD; h++) {
        fixed[h] = held[h];
        weights[h] = factors ? factors[h] : NULL;
    }
    UNROLL for (int c = 0; c < width; c++)
        UNROLL for (int h = 0; h < PANEL_HELD; h++)
            partial[c][h] = vec_splat(0);
    for (ptrdiff_t t = 0; t < length; t += PANEL_STEP) {
        tick(&fetch);
#ifdef TILE_IN_ASSEMBLY
        if (width == 3 && !factors) {
            const double *const now[PANEL_HELD] = {fixed[0] + t, fixed[1] + t, fixed[2] + t, fixed[3] + t};
            __asm__(".irp at, 0, 32\n"
                    "vmovupd \\at(%[columns]), %%ymm12\n"
                    "vmovupd \\at(%[columns], %[stride]), %%ymm13\n"
                    "vmovupd \\at(%[columns], %[stride], 2), %%ymm14\n"
                    "vmovupd \\at(%[held0]), %%ymm15\n" TILE_ADD(0)
                    "vmovupd \\at(%[held1]), %%ymm15\n" TILE_ADD(1)
                    "vmovupd \\at(%[held2]), %%ymm15\n" TILE_ADD(2)
                    "vmovupd \\at(%[held3]), %%ymm15\n" TILE_ADD(3)
                    ".endr"
                    : TILE_SUMS(partial)
                    : TILE_HELD(now), [columns] "r"(columns + t), [stride] "r"(stride * sizeof(double))
                    : TILE_CLOBBERS);
            continue;
        }
#endif
        UNROLL for (int v = 0; v < PANEL_STEP; v += LANES) {
            vec values[TILE];
            UNROLL for (int c = 0; c < width; c++) {
                values[c] = vec_load(columns + c * stride + t + v);
                KEEP_IN_REGISTER(values[c]);
            }
            UNROLL for (int h = 0; h < PANEL_HELD; h++) {
                vec other = vec_load(fixed[h] + t + v);
                if (factors) {
                    other *= vec_load(weights[h] + t + v);
                    vec_store(products + h * stride + t + v, other);
                }
                UNROLL for (int c = 0; c < width; c++)
                    ACCUMULATE(partial[c][h], other, values[c]);
            }
        }
    }
    UNROLL for (int c = 0; c < width; c++)
        add_lane_sums(sums + PANEL_HELD * c, partial[c]);
}

static void dots(const double *const *held, const double *columns, ptrdiff_t count, ptrdiff_t stride,
                 ptrdiff_t length, double *sums, lookahead *ahead)
{
    ptrdiff_t c = 0;
    /* A lone column has too few accumulators to hide the FMA latency, so leave two pairs instead. */
    for (; c + TILE <= count && count - c != TILE + 1; c += TILE)
        dots_tile(TILE, held, NULL, NULL, columns + c * stride, stride, length, sums + PANEL_HELD * c, ahead);
    for (; c + 2 <= count; c += 2)
        dots_tile(2, held, NULL, NULL, columns + c * stride, stride, length, sums + PANEL_HELD * c, ahead);
    if (c < count)
        dots_tile(1, held, NULL, NULL, columns + c * stride, stride, length, sums + PANEL_HELD * c, ahead);
}

static void weighted_dots(const double *const *held, const double *const *factors, double *products,
                          const double *columns, ptrdiff_t count, ptrdiff_t stride, ptrdiff_t length,
                          double *sums, lookahead *ahead)
{
    const double *const weights[PANEL_HELD] = {factors[0], factors[1], factors[2], factors[3]};
    const double *const kept[PANEL_HELD] = {products, products + stride, products + 2 * stride,
                                            products + 3 * stride};
    const ptrdiff_t done = count < 2 ? count : count % TILE ? 2 : TILE;
    if (done == TILE)
        dots_tile(TILE, held, weights, products, columns, stride, length, sums, ahead);
    else if (done == 2)
        dots_tile(2, held, weights, products, columns, stride, length, sums, ahead);
    else if (done == 1)
        dots_tile(1, held, weights, products, columns, stride, length, sums, ahead);
    dots(kept, columns + done * stride, count - done, stride, length, sums + PANEL_HELD * done, ahead);
}

#ifndef SINGLE
ISA_TABLE(panel_kernels) = {pack, pack_ahead, project, multiply, dots, weighted_dots};
#endif
