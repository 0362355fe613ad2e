#include "outer.h"
#include "tiles.h"

/* A tile is PANEL_HELD × WIDTH vectors of sums. A slab's row is WIDTH vectors. */
enum { WIDTH = 3, SLAB_ROW = WIDTH * LANES };

#if LANES == 4 && defined(__AVX2__)
INLINE void transpose(vec square[4])
{
    const vec even_top = _mm256_unpacklo_pd(square[0], square[1]), odd_top = _mm256_unpackhi_pd(square[0], square[1]);
    const vec even_low = _mm256_unpacklo_pd(square[2], square[3]), odd_low = _mm256_unpackhi_pd(square[2], square[3]);
    const vec even = _mm256_permute2f128_pd(even_top, even_low, 0x21);
    const vec odd = _mm256_permute2f128_pd(odd_top, odd_low, 0x21);
    square[0] = _mm256_blend_pd(even_top, even, 0xc);
    square[1] = _mm256_blend_pd(odd_top, odd, 0xc);
    square[2] = _mm256_blend_pd(even, even_low, 0xc);
    square[3] = _mm256_blend_pd(odd, odd_low, 0xc);
}
#else
INLINE void transpose(vec square[LANES])
{
    vec columns[LANES];
    memcpy(columns, square, sizeof columns);
    UNROLL for (int t = 0; t < LANES; t++)
        UNROLL for (int c = 0; c < LANES; c++)
            LANE(square[t], c) = LANE(columns[c], t);
}
#endif

/* Fill one vector of each row of the slab from `count` columns, times `factor` if there is one. Spare lanes
 * repeat the last column. Returns the sum of those vectors, if asked. */
INLINE vec fill_slab(const double *columns, ptrdiff_t count, const double *factor, int with_total,
                     ptrdiff_t stride, ptrdiff_t length, double *slab)
{
    const double *sources[LANES];
    vec totals[LANES];
    UNROLL for (int c = 0; c < LANES; c++) {
        sources[c] = columns + (c < count ? c : count - 1) * stride;
        totals[c] = vec_splat(0);
    }
    for (ptrdiff_t t = 0; t < length; t += LANES, slab += LANES * SLAB_ROW) {
        vec square[LANES];
        UNROLL for (int c = 0; c < LANES; c++) {
            square[c] = vec_load(sources[c] + t);
            if (factor)
                square[c] *= vec_load(factor + t);
            KEEP_IN_REGISTER(square[c]);
        }
        transpose(square);
        UNROLL for (int i = 0; i < LANES; i++) {
            vec_store(slab + i * SLAB_ROW, square[i]);
            if (with_total)
                totals[i] += square[i];
        }
    }
    UNROLL for (int i = 1; i < LANES; i++)
        totals[0] += totals[i];
    return totals[0];
}

/* sums[PANEL_HELD * c + h] += lane c of partial[h], for c < count */
INLINE void add_transposed(double *sums, vec partial[PANEL_HELD], ptrdiff_t count)
{
#if LANES == 4 && defined(__AVX2__)
    transpose(partial);
    UNROLL for (int c = 0; c < LANES; c++)
        if (c < count)
            vec_store(sums + PANEL_HELD * c, vec_load(sums + PANEL_HELD * c) + partial[c]);
#else
    for (int c = 0; c < LANES && c < count; c++)
        UNROLL for (int h = 0; h < PANEL_HELD; h++)
            sums[PANEL_HELD * c + h] += LANE(partial[h], c);
#endif
}

/* Add PANEL_STEP rows. One vector gives too few sums to hide the FMA latency, so there odd rows get their own. */
INLINE void add_rows(int width, const double *const *held, const double *slab, vec partial[WIDTH][PANEL_HELD])
{
#ifdef TILE_IN_ASSEMBLY
    if (width == 3) {
        __asm__(".irp t, 0, 1, 2, 3, 4, 5, 6, 7\n"
                "vmovupd 96 * \\t(%[slab]), %%ymm12\n"
                "vmovupd 32 + 96 * \\t(%[slab]), %%ymm13\n"
                "vmovupd 64 + 96 * \\t(%[slab]), %%ymm14\n"
                "vbroadcastsd 8 * \\t(%[held0]), %%ymm15\n" TILE_ADD(0)
                "vbroadcastsd 8 * \\t(%[held1]), %%ymm15\n" TILE_ADD(1)
                "vbroadcastsd 8 * \\t(%[held2]), %%ymm15\n" TILE_ADD(2)
                "vbroadcastsd 8 * \\t(%[held3]), %%ymm15\n" TILE_ADD(3)
                ".endr"
                : TILE_SUMS(partial)
                : TILE_HELD(held), [slab] "r"(slab)
                : TILE_CLOBBERS);
        return;
    }
#endif
    UNROLL for (int t = 0; t < PANEL_STEP; t++) {
        vec values[WIDTH];
        UNROLL for (int v = 0; v < width; v++) {
            values[v] = vec_load(slab + t * SLAB_ROW + v * LANES);
            KEEP_IN_REGISTER(values[v]);
        }
        UNROLL for (int h = 0; h < PANEL_HELD; h++) {
            const vec other = vec_splat(held[h][t]);
            UNROLL for (int v = 0; v < width; v++)
                partial[width == 1 ? t % 2 : v][h] += other * values[v];
        }
    }
}

INLINE void tile(int width, const plan_step *step, const double *panel, ptrdiff_t stride, ptrdiff_t length,
                 const double *slab, double *sums, ptrdiff_t count, lookahead *ahead)
{
    stretch fetch = take_stretch(ahead, length / PANEL_STEP);
    const double *held[PANEL_HELD];
    vec partial[WIDTH][PANEL_HELD];

    UNROLL for (int h = 0; h < PANEL_HELD; h++) {
        held[h] = panel + step->held[h] * stride;
        UNROLL for (int v = 0; v < WIDTH; v++)
            partial[v][h] = vec_splat(0);
    }
    UNROLL for (int i = 0; i < width * LANES * PANEL_HELD; i += 8)
        PREFETCH((const char *)((uintptr_t)sums + i * sizeof(double)));
    for (const double *const end = slab + length * SLAB_ROW; slab < end; slab += PANEL_STEP * SLAB_ROW) {
        tick(&fetch);
        add_rows(width, held, slab, partial);
        UNROLL for (int h = 0; h < PANEL_HELD; h++)
            held[h] += PANEL_STEP;
    }
    if (width == 1)
        UNROLL for (int h = 0; h < PANEL_HELD; h++)
            partial[0][h] += partial[1][h];
    UNROLL for (int v = 0; v < width; v++)
        add_transposed(sums + v * LANES * PANEL_HELD, partial[v], v + 1 < width ? LANES : count - v * LANES);
}

static void sweep(const plan_step *steps, ptrdiff_t n_steps, const double *panel, ptrdiff_t stride,
                  ptrdiff_t length, double *slab, double *sums, ptrdiff_t first_sum, lookahead *ahead)
{
    const int with_totals = !(steps->held[0] | steps->held[1] | steps->held[2] | steps->held[3]);
    const double *const factor = panel + steps->factors[0] * stride;

    for (ptrdiff_t done = 0; done < steps->count; done += SLAB_ROW) {
        for (ptrdiff_t c = done; c < done + SLAB_ROW && c < steps->count; c += LANES) {
            const double *columns = panel + (steps->first + c) * stride;
            const ptrdiff_t count = steps->count - c;
            double *part = slab + c - done;
            if (with_totals) {
                const vec total = steps->factors[0] ? fill_slab(columns, count, factor, 1, stride, length, part)
                                                    : fill_slab(columns, count, NULL, 1, stride, length, part);
                vec totals[PANEL_HELD] = {total, total, total, total};
                add_transposed(sums + (steps->target - first_sum) + PANEL_HELD * c, totals, count);
            } else if (steps->factors[0]) {
                fill_slab(columns, count, factor, 0, stride, length, part);
            } else {
                fill_slab(columns, count, NULL, 0, stride, length, part);
            }
        }
        for (const plan_step *step = steps + with_totals; step < steps + n_steps && step->count > done; step++) {
            const ptrdiff_t count = step->count - done;
            double *target = sums + (step->target - first_sum) + PANEL_HELD * done;
            if (count > 2 * LANES)
                tile(3, step, panel, stride, length, slab, target, count, ahead);
            else if (count > LANES)
                tile(2, step, panel, stride, length, slab, target, count, ahead);
            else
                tile(1, step, panel, stride, length, slab, target, count, ahead);
        }
    }
}

ISA_TABLE(outer_kernels) = {sweep, SLAB_ROW};
