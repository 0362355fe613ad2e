/* Micro-kernels for a statistic of the window that ends at each row.
 *
 * No row is ever subtracted, so none leaves a trace. The rows are taken in epochs, whose windows all reach
 * back to the epoch's first row. A window is then a suffix of the rows before the epoch's core, merged with
 * that core and a prefix of the epoch. A long core comes from a tree over leaves of rows.
 */
#ifndef INSTFAST_WINDOWS_H
#define INSTFAST_WINDOWS_H

#include <stdint.h>

#include "runtime/isa.h"
#include "runtime/rows.h"

enum { WINDOW_MAX_COLUMNS = 257, EPOCH_ROWS = 256 };

/* A summary is a header, the mean as a high and a low part, and the rows of the lower triangle of
 * Σ w (x − mean)(x − mean)ᵀ. Each of those is padded to strips of four. Saved states hold this layout.
 * A row's weight w is its own times its fade, and only rows with a weight of their own are counted. */
enum { WEIGHT, WEIGHT_SQUARES, COUNT, FADES, FADE_SQUARES, HEADER = 8 };

static inline ptrdiff_t in_strips(ptrdiff_t count) { return (count + 3) / 4 * 4; }

static inline ptrdiff_t triangle_row(ptrdiff_t d, ptrdiff_t i)
{
    return HEADER + 2 * in_strips(d) + (i / 4 + 1) * (8 * (i / 4) + 4 * (i % 4));
}

static inline ptrdiff_t summary_size(ptrdiff_t d) { return triangle_row(d, d); }

enum statistic { COVARIANCE, REGRESSION, DISTANCE, SPECTRUM, N_STATISTICS };

/* Each has a row for each result, or is NULL. `ahead` judges a row by the window before it. */
typedef struct {
    double *mean, *covariance;
    double *coef, *intercept, *errors, *intercept_error, *r2, *ahead;
    double *smallest, *largest, *trace;
    int64_t *rank, *count;
} window_results;

typedef struct {
    rows_view parts[2]; /* earlier rows and new ones, each with d columns and then the weights */
    ptrdiff_t d;
    ptrdiff_t window;       /* in rows, or 0 */
    const int64_t *lows;    /* or the first row of each row's window; with neither, windows never end */
    const int64_t *targets; /* the place of each row's result, or −1; if NULL, the new rows' own numbers */
    const double *times;    /* if NULL, the rows' numbers */
    double rate;            /* half-lives for each unit of time */
    double *tree;           /* the summaries of the leaves, then of their pairs, and so on */
    ptrdiff_t leaf_rows, n_leaves;

    int statistic, centres;
    double min_rows, min_reach, ddof, ridge, threshold, value_noise;
    window_results out;
} window_job;

/* A series has the rows start .. stop, of which those from `first_new` on want results. */
typedef struct {
    int64_t start, first_new, stop;
} series_rows;

typedef struct {
    ptrdiff_t (*scratch_size)(ptrdiff_t d);

    void (*sum_leaves)(const window_job *job, ptrdiff_t first, ptrdiff_t stop, double *scratch);
    void (*join_leaves)(const window_job *job);

    /* Write the results of rows first .. stop, and return whether every value and sum was finite. A `seed` is
     * NULL, or the summary of the rows before the series, faded to the time of its first row. */
    int (*solve)(const window_job *job, series_rows series, const double *seed, ptrdiff_t first, ptrdiff_t stop,
                 double *scratch);

    /* Add the series' rows but the last to the seed, and fade it to the time of the last row. */
    void (*advance)(const window_job *job, series_rows series, double *seed, double *scratch);
} window_kernels;

DECLARE_ISA_TABLES(window_kernels)

#endif
