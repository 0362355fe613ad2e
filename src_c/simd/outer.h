/* The dots of a plan as outer products, for plans with many sums.
 *
 * A few streamed columns are weighted and transposed into a *slab* that stays in L1. A tile then adds,
 * row by row, four held values times the slab's row. Its lanes are different sums, so it ends without
 * adding lanes, and it takes only four values from L2 for each row.
 */
#ifndef INSTFAST_OUTER_H
#define INSTFAST_OUTER_H

#include "steps.h"

/* A slab takes the room of this many columns of the panel. */
enum { SLAB_COLUMNS = 24 };

typedef struct {
    /* Run dots that share `first` and a single factor, and whose counts do not rise. The first costs next to
     * nothing if it holds only the constant, column 0. `sums` starts at sum number `first_sum`. */
    void (*sweep)(const plan_step *steps, ptrdiff_t n_steps, const double *panel, ptrdiff_t stride,
                  ptrdiff_t length, double *slab, double *sums, ptrdiff_t first_sum, lookahead *ahead);

    /* The columns in a slab. */
    ptrdiff_t width;
} outer_kernels;

DECLARE_ISA_TABLES(outer_kernels)

#endif
