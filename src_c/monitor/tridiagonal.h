/* Extreme eigenvalues of a batch of small symmetric matrices, one matrix per lane.
 *
 * Matrices are packed lower triangles whose largest entry is of order one.
 */
#ifndef INSTFAST_TRIDIAGONAL_H
#define INSTFAST_TRIDIAGONAL_H

#include <float.h>

#include "simd/vec.h"

/* One number per matrix. Several vectors at once hide the latency of divisions and square roots. */
enum { GROUP = 4, BATCH = GROUP * LANES };
typedef vec batch[GROUP];

#define EACH(g) UNROLL for (int g = 0; g < GROUP; g++)
#define MEMBER(values, lane) LANE((values)[(lane) / LANES], (lane) % LANES)
#define ZERO vec_splat(0)
#define ONE vec_splat(1)

/* Far below rounding, and far above underflow even when squared. */
#define NEGLIGIBLE 1e-60

INLINE ptrdiff_t packed(ptrdiff_t row, ptrdiff_t column) { return row * (row + 1) / 2 + column; }

typedef struct {
    batch *diagonal;
    batch *coupling; /* the square of entry (i, i - 1); coupling[0] is 0 */
    batch *spare;
} tridiagonal;

/* Householder's reduction, from the last row up. It destroys `a`. */
static void tridiagonalise(batch *restrict a, ptrdiff_t d, const tridiagonal *t)
{
    batch *restrict p = t->spare;
    for (ptrdiff_t m = d - 1; m >= 2; m--) {
        /* The reflection I - beta v vᵀ clears row m up to its subdiagonal; v takes the row's place. */
        batch *v = a + packed(m, 0);
        batch square, beta, along;
        EACH(g) square[g] = along[g] = ZERO;
        for (ptrdiff_t j = 0; j < m; j++)
            EACH(g) square[g] += v[j][g] * v[j][g];
        EACH(g) {
            const vec last = v[m - 1][g], norm = vec_sqrt(square[g]);
            const vec half_length = vec_max(square[g] + vec_abs(last) * norm, vec_splat(NEGLIGIBLE));
            beta[g] = vec_select(square[g] > NEGLIGIBLE, 1 / half_length, ZERO);
            v[m - 1][g] = last + vec_select(last < 0, -norm, norm);
            t->diagonal[m][g] = v[m][g];
            t->coupling[m][g] = square[g];
        }
        for (ptrdiff_t i = 0; i < m; i++) { /* p = A v */
            batch *row = a + packed(i, 0);
            batch sum, held;
            EACH(g) held[g] = v[i][g], sum[g] = row[i][g] * held[g];
            for (ptrdiff_t j = 0; j < i; j++)
                EACH(g) {
                    const vec entry = row[j][g];
                    sum[g] += entry * v[j][g];
                    p[j][g] += entry * held[g];
                }
            EACH(g) p[i][g] = sum[g];
        }
        for (ptrdiff_t i = 0; i < m; i++)
            EACH(g) along[g] += p[i][g] * v[i][g];
        EACH(g) along[g] *= 0.5 * beta[g];
        for (ptrdiff_t i = 0; i < m; i++) { /* A -= v pᵀ + p vᵀ, with p = beta (A v - along v) */
            batch *row = a + packed(i, 0);
            batch v_i, p_i;
            EACH(g) v_i[g] = v[i][g], p[i][g] = p_i[g] = beta[g] * (p[i][g] - along[g] * v_i[g]);
            for (ptrdiff_t j = 0; j <= i; j++)
                EACH(g) row[j][g] = row[j][g] - v_i[g] * p[j][g] - p_i[g] * v[j][g];
        }
    }
    EACH(g) t->diagonal[0][g] = a[0][g], t->coupling[0][g] = ZERO;
    if (d > 1)
        EACH(g) t->diagonal[1][g] = a[2][g], t->coupling[1][g] = a[1][g] * a[1][g];
}

/* Gershgorin's bounds on the eigenvalues. */
static void enclose(const tridiagonal *t, ptrdiff_t d, batch lower, batch upper)
{
    EACH(g) {
        vec below = ZERO, low = vec_splat(DBL_MAX), high = -low;
        for (ptrdiff_t i = d - 1; i >= 0; i--) {
            const vec above = i ? vec_sqrt(t->coupling[i][g]) : ZERO;
            low = vec_min(low, t->diagonal[i][g] - (above + below));
            high = vec_max(high, t->diagonal[i][g] + (above + below));
            below = above;
        }
        lower[g] = low, upper[g] = high;
    }
}

/* Move the bound x to the largest eigenvalue (side = 1) or the smallest (side = -1).
 *
 * With s1 = Σ 1 / |x - λ| and s2 = Σ 1 / (x - λ)², the distance left is at least Laguerre's step and at
 * most s1 / s2, whatever the multiplicity. The sums come from the pivots q of side (x - T), which are
 * all positive until x reaches the spectrum: s1 = Σ q'/q and s2 = Σ (q'/q)² - q''/q.
 */
INLINE void approach(const tridiagonal *t, ptrdiff_t d, double side, const batch norm, batch x)
{
    const double n = (double)d, padded_n = n * (1 + 8 * n * DBL_EPSILON); /* rounding must not overshoot */
    mask moving[GROUP];
    EACH(g) moving[g] = x[g] == x[g];
    for (int any = 1; any;) {
        batch inverse, slope, bend, s1, s2, least;
        EACH(g) inverse[g] = slope[g] = bend[g] = s1[g] = s2[g] = ZERO, least[g] = ONE;
        for (ptrdiff_t i = 0; i < d; i++)
            EACH(g) {
                const vec pull = t->coupling[i][g] * inverse[g];
                const vec pivot = side * (x[g] - t->diagonal[i][g]) - pull;
                least[g] = vec_min(pivot, least[g]);
                inverse[g] = 1 / pivot;
                slope[g] = (1 + pull * slope[g]) * inverse[g];
                const vec square = slope[g] * slope[g], term = square + pull * bend[g] * inverse[g];
                bend[g] = term + square;
                s1[g] += slope[g];
                s2[g] += term;
            }
        any = 0;
        EACH(g) {
            const vec spread = vec_max((n - 1) * (padded_n * s2[g] - s1[g] * s1[g]), ZERO);
            const vec step = n / (s1[g] + vec_sqrt(spread)), next = x[g] - side * step;
            moving[g] &= (least[g] > NEGLIGIBLE) & (side * next < side * x[g]);
            x[g] = vec_select(moving[g], next, x[g]);
            moving[g] &= s1[g] > s2[g] * (step + 2 * DBL_EPSILON * norm[g]);
            any |= mask_any(moving[g]);
        }
    }
}

/* The extreme eigenvalues of a positive semidefinite `a`, which is destroyed. `smallest` may be NULL. */
static void extreme_eigenvalues(batch *a, ptrdiff_t d, const tridiagonal *t, vec *smallest, batch largest)
{
    batch lower, upper, x;
    tridiagonalise(a, d, t);
    enclose(t, d, lower, upper);
    EACH(g) x[g] = upper[g];
    approach(t, d, 1, upper, x);
    EACH(g) largest[g] = x[g];
    if (smallest) {
        EACH(g) x[g] = vec_max(lower[g], ZERO);
        approach(t, d, -1, upper, x);
        EACH(g) smallest[g] = x[g];
    }
}

/* Sturm's count of the eigenvalues above `level`. It destroys `a`. */
static void count_above(batch *a, ptrdiff_t d, const tridiagonal *t, double level, batch count)
{
    tridiagonalise(a, d, t);
    EACH(g) {
        vec pivot = ONE;
        count[g] = ZERO;
        for (ptrdiff_t i = 0; i < d; i++) {
            pivot = t->diagonal[i][g] - level - t->coupling[i][g] / pivot;
            pivot = vec_select(vec_abs(pivot) > NEGLIGIBLE, pivot, vec_splat(-NEGLIGIBLE));
            count[g] += vec_select(pivot > 0, ONE, ZERO);
        }
    }
}

#endif
