/* The Gramian of up to eight columns, straight from the input, with nothing packed.
 *
 * In C order a row is one or two vectors. Their products with their own rotations hold every pair of
 * columns, so the sums never leave the registers. In Fortran order the columns are vectors as they stand.
 */
#ifndef INSTFAST_NARROW_H
#define INSTFAST_NARROW_H

#include "runtime/isa.h"
#include "runtime/rows.h"

enum { NARROW_COLUMNS = 8, NARROW_SIDE = NARROW_COLUMNS + 1 };

typedef struct {
    /* Σ z̃ z̃ᵀ over rows first .. stop, with z̃ = (1, row − shift), as a matrix whose rows are NARROW_SIDE
     * apart. The rows must be `narrow_rows`. NULL where the instruction set has no such kernel. */
    void (*gramian)(const rows_view *rows, ptrdiff_t first, ptrdiff_t stop, const double *shift, double *matrix);
} narrow_kernels;

static inline int has_adjacent_columns(const rows_view *rows)
{
    const ptrdiff_t d = rows->n_columns;
    return !rows->list && (d == 1 || rows->column_stride == rows->item_size) &&
           (d >= 4 || rows->row_stride == d * rows->item_size);
}

static inline int narrow_rows(const rows_view *rows)
{
    return rows->kind == FLOATS && 1 <= rows->n_columns && rows->n_columns <= NARROW_COLUMNS &&
           (has_adjacent_columns(rows) || rows->row_stride == rows->item_size);
}

DECLARE_ISA_TABLES(narrow_kernels)

#endif
