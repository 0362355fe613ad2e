/* The panel micro-kernels in float32, with lane sums in float and running sums in double.
 *
 * A panel of floats has the bytes of a panel of doubles with half the rows. Pointers, strides and
 * lengths go on counting doubles, so tiles and drivers serve both. Only a `count` of rows is literal.
 */
#ifndef INSTFAST_PANEL_SINGLE_H
#define INSTFAST_PANEL_SINGLE_H

#include <string.h>

#include "panel/panel.h"

enum { SINGLE_STEP = 2 * PANEL_STEP };

static inline ptrdiff_t single_length(ptrdiff_t count)
{
    return (count + SINGLE_STEP - 1) / SINGLE_STEP * PANEL_STEP;
}

static inline void fill_single_ones(double *column, ptrdiff_t count)
{
    for (ptrdiff_t t = 0; t < single_length(count); t++) {
        const float pair[2] = {2 * t < count, 2 * t + 1 < count};
        memcpy(column + t, pair, sizeof pair);
    }
}

/* A tick covers twice the rows, so plan as if each two rows of floats were one of doubles. */
static inline lookahead single_look_ahead(const rows_view *rows, ptrdiff_t first, ptrdiff_t count,
                                          ptrdiff_t n_tiles)
{
    rows_view pairs = *rows;
    pairs.n_rows /= 2;
    pairs.row_stride *= 2;
    pairs.item_size *= 2;
    return look_ahead(&pairs, first / 2, count / 2, n_tiles);
}

/* All are NULL for the generic set: without vectors, floats are no faster. */
typedef struct {
    /* panel[c][t] = (rows[first + t][c] − shift[c]) scale[c] − rest[c] for t < count, from rows of floats.
     * `centring` holds shift, scale and rest, one after another. */
    void (*pack)(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, const float *centring, double *panel,
                 ptrdiff_t stride, lookahead *ahead);

    void (*project)(const float *matrix, ptrdiff_t n_out, ptrdiff_t n_in, const double *panel, double *out,
                    ptrdiff_t stride, ptrdiff_t length, lookahead *ahead);

    panel_kernels products; /* only those that neither pack nor project */
} single_kernels;

DECLARE_ISA_TABLES(single_kernels)

#endif
