/* A plan run on strips: panels so short that the held columns stay in registers, while the sums stay in
 * L1 as vectors. That suits plans with few sums. There is no tile to start and finish, and reading the
 * input overlaps the arithmetic.
 */
#ifndef INSTFAST_STRIPS_H
#define INSTFAST_STRIPS_H

#include "steps.h"

typedef struct {
    const rows_view *inputs;
    const double *shift, *projection;
    const plan_step *steps;
    ptrdiff_t n_inputs, n_packed, n_projected, n_columns, n_steps, n_sums;
} strip_job;

typedef struct {
    /* The doubles of scratch memory that `sum` needs. */
    ptrdiff_t (*scratch_size)(const strip_job *job);

    /* Add rows first .. stop to `sums`. */
    void (*sum)(const strip_job *job, ptrdiff_t first, ptrdiff_t stop, double *scratch, double *sums);
} strip_kernels;

DECLARE_ISA_TABLES(strip_kernels)

#endif
