/* The rank, trace and extreme eigenvalues of a batch of Gramians C + m mᵀ. */
#ifndef INSTFAST_SPECTRA_H
#define INSTFAST_SPECTRA_H

#include "monitor/graded.h"

/* Above this ratio of the extreme eigenvalues the rank is full, and an error of a few roundings of the
 * largest is small beside the smallest. */
#define WELL_CONDITIONED 1e-3

enum { N_TRIANGLES = 3, N_VECTORS = 7 };

/* In doubles. */
static ptrdiff_t eigenproblems_size(ptrdiff_t d) { return (N_TRIANGLES * packed(d, 0) + N_VECTORS * d) * BATCH; }

/* `order` has room for d places. */
static eigenproblems open_eigenproblems(ptrdiff_t d, double threshold, double value_noise, ptrdiff_t *order,
                                        double *scratch)
{
    eigenproblems e = {.d = d, .threshold = threshold, .value_noise = value_noise, .order = order};
    batch **triangles[N_TRIANGLES] = {&e.covariance, &e.work, &e.factor};
    batch **vectors[N_VECTORS] = {&e.mean, &e.scale, &e.ratio, &e.reciprocal,
                                  &e.reduced.diagonal, &e.reduced.coupling, &e.reduced.spare};
    batch *memory = (batch *)scratch;
    for (int i = 0; i < N_VECTORS; i++, memory += d)
        *vectors[i] = memory;
    for (int i = 0; i < N_TRIANGLES; i++, memory += packed(d, 0))
        *triangles[i] = memory;
    for (ptrdiff_t i = 0; i < d; i++)
        order[i] = i;
    return e;
}

/* The extreme eigenvalues, each to a few roundings of the largest. `smallest` may be NULL. */
static void solve_directly(const eigenproblems *e, vec *smallest, batch largest, batch trace)
{
    batch size, shrink;
    EACH(g) trace[g] = ZERO;
    for (ptrdiff_t i = 0; i < e->d; i++)
        EACH(g) trace[g] += e->covariance[packed(i, i)][g] + e->mean[i][g] * e->mean[i][g];
    EACH(g) size[g] = trace[g] + DBL_MIN, shrink[g] = 1 / size[g];
    for (ptrdiff_t i = 0, at = 0; i < e->d; i++)
        for (ptrdiff_t j = 0; j <= i; j++, at++)
            EACH(g) e->work[at][g] = (e->covariance[at][g] + e->mean[i][g] * e->mean[j][g]) * shrink[g];
    extreme_eigenvalues(e->work, e->d, &e->reduced, smallest, largest);
    EACH(g) largest[g] *= size[g];
    if (smallest)
        EACH(g) smallest[g] *= size[g];
}

#endif
