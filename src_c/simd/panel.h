/* Micro-kernels on a panel: a block of rows stored column by column in cache, so that vector lanes
 * run along T and no lane is wasted at any d.
 *
 * Column c starts at panel + c * stride. A `length` is a row count rounded up to PANEL_STEP; packing
 * fills the extra rows with zeros.
 */
#ifndef INSTFAST_PANEL_H
#define INSTFAST_PANEL_H

#include "isa.h"
#include "rows.h"

enum { PANEL_STEP = 8, PANEL_HELD = 4 };

/* The input that the next block will read, as equal slices of memory. `dots` prefetches a slice or
 * two per tile, so that main memory is read while the present block is multiplied. */
typedef struct {
    const char *next;
    ptrdiff_t slice_stride; /* bytes from one slice to the next */
    ptrdiff_t step;         /* bytes of a slice per PANEL_STEP rows */
    ptrdiff_t n_slices, per_tile;
} lookahead;

/* Plan to prefetch rows first .. first + count, if they exist, over about n_tiles tiles. */
static inline lookahead look_ahead(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, ptrdiff_t n_tiles)
{
    lookahead ahead = {rows->data, 0, PANEL_STEP * rows->item_size, 0, n_tiles < rows->n_columns ? 2 : 1};
    if (first + count > rows->n_rows)
        return ahead;
    ahead.next = rows_address(rows, first, 0);
    if (rows->row_stride == rows->item_size) {
        ahead.slice_stride = rows->column_stride;
        ahead.n_slices = rows->n_columns;
    } else if (rows->row_stride > 0 && rows->row_stride <= 2 * rows->n_columns * rows->item_size) {
        ahead.slice_stride = count * rows->item_size;
        ahead.n_slices = rows->row_stride / rows->item_size;
    }
    return ahead;
}

typedef struct {
    /* panel[c][t] = rows[first + t][c] - shift[c] for t < count */
    void (*pack)(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, const double *shift, double *panel,
                 ptrdiff_t stride);

    /* out[i] = Σ_j matrix[i][j] panel[j], for a C-ordered n_out × n_in matrix */
    void (*project)(const double *matrix, ptrdiff_t n_out, ptrdiff_t n_in, const double *panel, double *out,
                    ptrdiff_t stride, ptrdiff_t length);

    /* out[c] = factor ∘ columns[c] for c < count */
    void (*multiply)(const double *factor, const double *columns, ptrdiff_t count, double *out,
                     ptrdiff_t stride, ptrdiff_t length);

    /* sums[PANEL_HELD * c + h] += <held[h], columns[c]> for c < count and h < PANEL_HELD */
    void (*dots)(const double *const *held, const double *columns, ptrdiff_t count, ptrdiff_t stride,
                 ptrdiff_t length, double *sums, lookahead *ahead);
} panel_kernels;

DECLARE_ISA_TABLES(panel_kernels)

#endif
