/* Tables of sums over one block of rows, for designs whose columns repeat their values.
 *
 * Each axis of a table is a sparse term (bases.h). A key has only `first`, which is the row's code. The other
 * axes have values too, and come last. A row adds its weight times their outer product to the cells.
 */
#ifndef INSTFAST_CELLS_H
#define INSTFAST_CELLS_H

#include "gplm/bases.h"
#include "runtime/rows.h"

enum { MOST_AXES = 24, GROUP_TABLES = 4, MOST_VALUES = 4096, SLOT_BITS = 16 };

/* The axes at the rows of a block. */
typedef struct {
    sparse_term *terms;
    uint16_t (*firsts)[BASIS_ROWS]; /* the terms' own, shortened */
} row_axes;

/* A row's first cell is start + Σ stride · first. */
typedef struct {
    int start, size, n_axes, axes[MOST_AXES], strides[MOST_AXES];
} cell_table;

/* Tables that differ only in their keys. They are filled in one loop, so that equal codes in successive rows
 * make no update wait for the last. */
typedef struct {
    int weight; /* the driver's choice of one */
    int n_tables, n_valued, valued[MOST_AXES], steps[MOST_AXES];
    int dense_width; /* of a last axis for the dense columns: 0, 4 or a multiple of 8 */
    cell_table tables[GROUP_TABLES];
} table_group;

/* The distinct values of a column, by open addressing. An empty slot holds the code 0. */
typedef struct {
    int count;
    uint64_t bits[MOST_VALUES];
    uint16_t slots[1 << SLOT_BITS];
} value_set;

typedef struct {
    /* Add rows first .. stop to a set that starts as zeros. Returns 0 if it would exceed `most` ≤ MOST_VALUES. */
    int (*collect)(column_view column, ptrdiff_t first, ptrdiff_t stop, int most, value_set *set);

    /* Each returns whether some row has no code. Such a row is given a valid one. */
    int (*code_values)(column_view column, ptrdiff_t first, ptrdiff_t count, const value_set *set, int *codes);
    int (*code_levels)(column_view column, ptrdiff_t first, ptrdiff_t count, int n_levels, int *codes);

    /* Row t of the term is row codes[t] of `first` and, unless its width is 0, of `values`. */
    void (*look_up)(const int *codes, ptrdiff_t count, const int *first, const double *values, int width,
                    sparse_term *term);

    void (*shorten)(const sparse_term *term, uint16_t *firsts);

    /* dense + t * dense_stride is row t of the dense columns. */
    void (*scatter)(const table_group *group, const row_axes *axes, ptrdiff_t count, const double *weight,
                    const double *dense, ptrdiff_t dense_stride, double *cells);

    /* The transpose, without dense columns: out[t] += Σ cell · what row t would add to it at weight one. */
    void (*gather)(const table_group *group, const row_axes *axes, ptrdiff_t count, const double *cells,
                   double *out);
} cell_kernels;

DECLARE_ISA_TABLES(cell_kernels)

#endif
