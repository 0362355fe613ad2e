/* Micro-kernels of the monitor: running sums of products, and the rank and extreme eigenvalues of the
 * Gramians that they describe. */
#ifndef INSTFAST_MONITOR_H
#define INSTFAST_MONITOR_H

#include <stdint.h>

#include "runtime/isa.h"
#include "panel/panel.h"
#include "runtime/rows.h"

enum { MONITOR_MAX_COLUMNS = 256, MONITOR_MAX_CHECKPOINTS = 128 };

/* Sums of z_i z_j for i <= j <= d and i < d, where z = (row - shift, 1), lie as the panel's `dots`
 * writes them: a strip per PANEL_HELD values of i, which runs over j from the first of those. */
static inline ptrdiff_t sum_index(ptrdiff_t d, ptrdiff_t i, ptrdiff_t j)
{
    const ptrdiff_t top = i / PANEL_HELD * PANEL_HELD;
    return top * (2 * d + 2 + PANEL_HELD - top) / 2 + PANEL_HELD * (j - top) + i - top;
}

static inline ptrdiff_t sum_count(ptrdiff_t d)
{
    return sum_index(d, (d - 1) / PANEL_HELD * PANEL_HELD, d) + PANEL_HELD;
}

/* The sums up to a checkpoint are before + since. */
typedef struct {
    const double *before, *since;
    double weight;
} checkpoint;

typedef struct {
    double *smallest, *largest, *trace;
    int64_t *rank;
} spectra;

typedef struct {
    int batch; /* checkpoints solved at once */

    /* after = before + the products of rows first .. first + count, for count >= 1. With a `step`, the
     * sums after each row are kept, that far apart. */
    void (*add_rows)(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, const double *shift,
                     const double *before, double *after, ptrdiff_t step);

    /* Doubles of scratch memory that `solve` needs, aligned to 64 bytes. */
    ptrdiff_t (*scratch_size)(ptrdiff_t d);

    /* `threshold` and `value_noise` define the rank as in instfast/_moments/_spectrum.py. */
    void (*solve)(const checkpoint *points, ptrdiff_t count, ptrdiff_t d, const double *shift,
                  double threshold, double value_noise, double *scratch, spectra out);
} monitor_kernels;

DECLARE_ISA_TABLES(monitor_kernels)

#endif
