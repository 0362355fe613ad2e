/* Linear combinations of a panel's columns. Part of panel.c and panel_single.c. */
#ifndef INSTFAST_PROJECT_H
#define INSTFAST_PROJECT_H

#include "panel/stretches.h"

#ifdef TILE_IN_ASSEMBLY
#include "simd/arch/tiles_avx2.h"
#else

/* `height` outputs over `width` vectors of rows, with a tick for each two inputs. */
INLINE void project_tile(int height, int width, const real *matrix, ptrdiff_t n_in, const real *panel,
                         real *out, ptrdiff_t stride, stretch fetch)
{
    vec sums[PANEL_HELD][MAX_WIDTH];
    UNROLL for (int i = 0; i < height; i++)
        UNROLL for (int v = 0; v < width; v++)
            sums[i][v] = vec_splat(0);
    for (ptrdiff_t j = 0; j < n_in; j++) {
        if (j % 2)
            tick(&fetch);
        UNROLL for (int v = 0; v < width; v++) {
            vec values = vec_load(panel + j * stride + v * VEC_ITEMS);
            KEEP_IN_REGISTER(values);
            UNROLL for (int i = 0; i < height; i++)
                sums[i][v] += vec_splat(matrix[i * n_in + j]) * values;
        }
    }
    UNROLL for (int i = 0; i < height; i++)
        UNROLL for (int v = 0; v < width; v++)
            vec_store(out + i * stride + v * VEC_ITEMS, sums[i][v]);
}

#endif

/* Groups of `height` outputs, a strip of rows at a time, so that the strip stays in L1. */
INLINE void project_groups(int height, ptrdiff_t n_groups, const real *matrix, ptrdiff_t n_in,
                           const real *panel, real *out, ptrdiff_t stride, ptrdiff_t length,
                           lookahead *ahead)
{
    const int width = WIDEST(height);
    ptrdiff_t t = 0;
    for (; t + width * VEC_ITEMS <= length; t += width * VEC_ITEMS)
        for (ptrdiff_t i = 0; i < n_groups * height; i += height)
            project_tile(height, width, matrix + i * n_in, n_in, panel + t, out + i * stride + t, stride,
                         take_stretch(ahead, n_in / 2));
    for (; t < length; t += VEC_ITEMS)
        for (ptrdiff_t i = 0; i < n_groups * height; i += height)
            project_tile(height, 1, matrix + i * n_in, n_in, panel + t, out + i * stride + t, stride,
                         take_stretch(ahead, n_in / 2));
}

static void project(const real *matrix, ptrdiff_t n_out, ptrdiff_t n_in, const real *panel, real *out,
                    ptrdiff_t stride, ptrdiff_t length, lookahead *ahead)
{
    const ptrdiff_t n_groups = n_out / 4;
    if (n_groups)
        project_groups(4, n_groups, matrix, n_in, panel, out, stride, length, ahead);
    matrix += 4 * n_groups * n_in;
    out += 4 * n_groups * stride;
    if (n_out % 4 == 3)
        project_groups(3, 1, matrix, n_in, panel, out, stride, length, ahead);
    else if (n_out % 4 == 2)
        project_groups(2, 1, matrix, n_in, panel, out, stride, length, ahead);
    else if (n_out % 4 == 1)
        project_groups(1, 1, matrix, n_in, panel, out, stride, length, ahead);
}

#endif
