/* Eliminating the fixed effects of the leading factor from those of the others, cell by cell. */
#ifndef INSTFAST_ELIMINATION_H
#define INSTFAST_ELIMINATION_H

#include <stddef.h>
#include <stdint.h>

#include "runtime/isa.h"

/* Level l has the cells starts[l] .. starts[l + 1], and each cell the `n_others` places of its other effects. */
typedef struct {
    const int32_t *starts, *places;
    const double *weights; /* of the cells */
    const double *inverse; /* of each level's weight, or zero */
    ptrdiff_t n_others;
} cell_graph;

typedef struct {
    /* For the levels first .. stop, with s the sum of a cell's rows of `others`:
     *     leading[l] = inverse[l] (right[l] − Σ weight · s),   out[place] += weight (leading[l] + s).
     * Rows are `width` long, which is 1 or a multiple of 4. `right` and `leading` may both be NULL for zeros. */
    void (*sweep)(const cell_graph *graph, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t width, const double *right,
                  const double *others, double *leading, double *out);
} elimination_kernels;

DECLARE_ISA_TABLES(elimination_kernels)

#endif
