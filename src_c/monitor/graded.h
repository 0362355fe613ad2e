/* The rank and the smallest positive eigenvalue of G = C + m mᵀ, whatever the columns' units and means,
 * for one matrix per lane.
 *
 * G is equilibrated as in instfast/_moments/_spectrum.py and factored as L Lᵀ. The wanted eigenvalue is
 * one over the largest of L⁻¹ L⁻ᵀ, and a largest eigenvalue is accurate relative to itself.
 */
#ifndef INSTFAST_GRADED_H
#define INSTFAST_GRADED_H

#include "monitor/tridiagonal.h"

typedef struct {
    ptrdiff_t d;
    double threshold, value_noise;
    batch *covariance, *mean; /* the problem */
    batch *factor, *work;     /* packed triangles */
    batch *scale, *ratio;     /* of each row of `factor` */
    batch *reciprocal;        /* of its diagonal, or of `scale` before there is one */
    tridiagonal reduced;
    /* The order of the columns that the last lane ended with. The next batch starts from it, so that
     * lanes seldom have to pivot one by one. */
    ptrdiff_t *order;
} eigenproblems;

INLINE void swap_members(batch a, batch b, int lane)
{
    const double held = MEMBER(a, lane);
    MEMBER(a, lane) = MEMBER(b, lane);
    MEMBER(b, lane) = held;
}

/* Exchange variables k <= q in one lane. */
static void exchange(const eigenproblems *e, int lane, ptrdiff_t k, ptrdiff_t q)
{
    batch *a = e->factor;
    for (ptrdiff_t i = 0; i < e->d; i++)
        if (i != k && i != q)
            swap_members(a[i < k ? packed(k, i) : packed(i, k)],
                         a[i < q ? packed(q, i) : packed(i, q)], lane);
    swap_members(a[packed(k, k)], a[packed(q, q)], lane);
    swap_members(e->scale[k], e->scale[q], lane);
    swap_members(e->ratio[k], e->ratio[q], lane);
    swap_members(e->reciprocal[k], e->reciprocal[q], lane);
    if (lane == BATCH - 1) {
        const ptrdiff_t held = e->order[k];
        e->order[k] = e->order[q];
        e->order[q] = held;
    }
}

/* In each lane that is `wanted`, bring the variable with the highest score to place k. */
static void promote(const eigenproblems *e, ptrdiff_t k, batch *score, const mask wanted[GROUP])
{
    for (int lane = 0; lane < BATCH; lane++) {
        if (!MEMBER(wanted, lane))
            continue;
        ptrdiff_t best = k;
        for (ptrdiff_t i = k + 1; i < e->d; i++)
            if (MEMBER(score[i], lane) > MEMBER(score[best], lane))
                best = i;
        exchange(e, lane, k, best);
    }
}

/* Set `factor` to the equilibrated matrix. Where a mean passes its column's spread (`anchored`), the
 * column with the largest goes first, and `ratio` times it is subtracted from the others. */
static void equilibrate(const eigenproblems *e, mask anchored[GROUP])
{
    const ptrdiff_t d = e->d;
    const double noise = e->value_noise / sqrt(e->threshold);
    batch *a = e->factor, *score = e->reduced.spare, *mean = e->ratio;
    batch *remaining = e->reduced.diagonal, *cross = e->reduced.coupling;
    batch best, per_mean;
    mask misplaced[GROUP];
    int any = 0;

    EACH(g) best[g] = ZERO;
    for (ptrdiff_t i = 0; i < d; i++) {
        const ptrdiff_t row = e->order[i];
        for (ptrdiff_t j = 0; j <= i; j++) {
            const ptrdiff_t column = e->order[j];
            const ptrdiff_t source = row > column ? packed(row, column) : packed(column, row);
            EACH(g) a[packed(i, j)][g] = e->covariance[source][g];
        }
        EACH(g) {
            const vec m = mean[i][g] = e->mean[row][g];
            const vec variance = vec_max(a[packed(i, i)][g], ZERO) + (noise * m) * (noise * m);
            e->scale[i][g] = vec_sqrt(vec_select(variance > 0, variance, ONE));
            e->reciprocal[i][g] = 1 / e->scale[i][g];
            score[i][g] = vec_abs(m) * e->reciprocal[i][g];
            best[g] = vec_max(score[i][g], best[g]);
        }
    }
    EACH(g) {
        anchored[g] = best[g] > 1;
        misplaced[g] = anchored[g] & (score[0][g] < 0.9 * best[g]);
        any |= mask_any(misplaced[g]);
    }
    if (any)
        promote(e, 0, score, misplaced);

    EACH(g) {
        const vec m = remaining[0][g] = mean[0][g], scale = e->scale[0][g];
        e->scale[0][g] = vec_select(anchored[g], vec_sqrt(scale * scale + m * m), scale);
        e->reciprocal[0][g] = 1 / e->scale[0][g];
        per_mean[g] = vec_select(anchored[g], 1 / m, ZERO);
        e->ratio[0][g] = ZERO;
        cross[0][g] = a[0][g];
    }
    for (ptrdiff_t i = 1; i < d; i++)
        EACH(g) {
            remaining[i][g] = vec_select(anchored[g], ZERO, mean[i][g]);
            e->ratio[i][g] = mean[i][g] * per_mean[g];
            cross[i][g] = a[packed(i, 0)][g] - 0.5 * a[0][g] * e->ratio[i][g];
        }
    for (ptrdiff_t i = 0; i < d; i++)
        for (ptrdiff_t j = 0; j <= i; j++)
            EACH(g) {
                const vec entry = a[packed(i, j)][g] - e->ratio[i][g] * cross[j][g] -
                                  e->ratio[j][g] * cross[i][g] + remaining[i][g] * remaining[j][g];
                a[packed(i, j)][g] = entry * e->reciprocal[i][g] * e->reciprocal[j][g];
            }
}

/* Cholesky's method with threshold pivoting. A lane stops when the trace of what is left, which bounds
 * all further eigenvalues, is within the rank threshold; so `steps` is at least the rank. */
static void factorise(const eigenproblems *e, const mask anchored[GROUP], batch steps)
{
    const ptrdiff_t d = e->d;
    batch *a = e->factor, *diagonal = e->reduced.diagonal, *column = e->reduced.spare;
    EACH(g) steps[g] = ZERO;
    for (ptrdiff_t k = 0; k < d; k++) {
        batch trace, best;
        mask going[GROUP], weak[GROUP];
        int any = 0;
        EACH(g) trace[g] = best[g] = ZERO;
        for (ptrdiff_t i = k; i < d; i++)
            EACH(g) {
                diagonal[i][g] = vec_max(a[packed(i, i)][g], ZERO);
                trace[g] += diagonal[i][g];
                best[g] = vec_max(diagonal[i][g], best[g]);
            }
        EACH(g) {
            going[g] = (steps[g] == (double)k) & (trace[g] > e->threshold);
            weak[g] = going[g] & (diagonal[k][g] < 0.1 * best[g]);
            if (k == 0)
                weak[g] &= anchored[g] == 0;
            any |= mask_any(weak[g]);
        }
        if (any)
            promote(e, k, diagonal, weak);
        batch inverse;
        EACH(g) {
            inverse[g] = vec_select(going[g], 1 / vec_sqrt(a[packed(k, k)][g]), ZERO);
            e->reciprocal[k][g] = inverse[g];
            a[packed(k, k)][g] *= inverse[g];
            steps[g] += vec_select(going[g], ONE, ZERO);
        }
        for (ptrdiff_t i = k + 1; i < d; i++) {
            batch *row = a + packed(i, 0);
            batch held;
            EACH(g) held[g] = column[i][g] = row[k][g] = row[k][g] * inverse[g];
            for (ptrdiff_t j = k + 1; j <= i; j++)
                EACH(g) row[j][g] -= held[g] * column[j][g];
        }
    }
}

/* Whether the factored block has no eigenvalue within the threshold, in every lane. With L's off-diagonal
 * made negative, L⁻ᵀ L⁻¹ 1 bounds the row sums of the block's inverse. */
static int steps_are_rank(const eigenproblems *e)
{
    batch *a = e->factor, *y = e->reduced.spare;
    int doubtful = 0;
    for (ptrdiff_t i = 0; i < e->d; i++) {
        batch sum;
        EACH(g) sum[g] = ONE;
        for (ptrdiff_t j = 0; j < i; j++)
            EACH(g) sum[g] += vec_abs(a[packed(i, j)][g]) * y[j][g];
        EACH(g) y[i][g] = sum[g] * e->reciprocal[i][g];
    }
    for (ptrdiff_t i = e->d - 1; i >= 0; i--) {
        batch bound;
        EACH(g) {
            bound[g] = y[i][g] * e->reciprocal[i][g];
            doubtful |= mask_any((bound[g] * e->threshold < 1) == 0);
        }
        for (ptrdiff_t j = 0; j < i; j++)
            EACH(g) y[j][g] += vec_abs(a[packed(i, j)][g]) * bound[g];
    }
    return !doubtful;
}

/* Keep `rank` columns of the factor and undo the equilibration, so that L Lᵀ = G. */
static void restore_units(const eigenproblems *e, const batch rank)
{
    batch *a = e->factor;
    for (ptrdiff_t i = 0; i < e->d; i++) {
        batch *row = a + packed(i, 0);
        for (ptrdiff_t j = 0; j <= i; j++)
            EACH(g) row[j][g] = vec_select(rank[g] > (double)j, row[j][g] * e->scale[i][g], ZERO);
        EACH(g) row[0][g] += e->ratio[i][g] * a[0][g];
    }
}

/* In the lanes where row i is beyond the rank, rotate it into the rows above: Lᵀ L does not change.
 * An entry within the row's rounding error is dropped, or it might swamp a column of tiny unit. */
static void absorb_row(const eigenproblems *e, ptrdiff_t i, ptrdiff_t most, const batch rank)
{
    const double rounding = e->threshold / 16;
    const ptrdiff_t length = i < most ? i : most;
    batch *a = e->factor, *spike = e->reduced.spare;
    batch error;
    for (ptrdiff_t k = 0; k < length; k++)
        EACH(g) spike[k][g] = vec_select(rank[g] > (double)i, ZERO, a[packed(i, k)][g]);
    EACH(g) error[g] = rounding * e->scale[i][g];
    for (ptrdiff_t k = length - 1; k >= 0; k--) {
        batch *row = a + packed(k, 0);
        batch cosine, sine;
        EACH(g) {
            const vec x = row[k][g], y = spike[k][g], radius = vec_sqrt(x * x + y * y), inverse = 1 / radius;
            const mask turns = (vec_abs(y) > error[g]) & (radius > 0);
            cosine[g] = vec_select(turns, x * inverse, ONE);
            sine[g] = vec_select(turns, y * inverse, ZERO);
            row[k][g] = vec_select(turns, radius, x);
            error[g] = cosine[g] * error[g] + vec_abs(sine[g]) * (rounding * e->scale[k][g]);
        }
        for (ptrdiff_t j = 0; j < k; j++)
            EACH(g) {
                const vec x = row[j][g], y = spike[j][g];
                row[j][g] = cosine[g] * x + sine[g] * y;
                spike[j][g] = cosine[g] * y - sine[g] * x;
            }
    }
}

/* Set `work` to L⁻¹ / size for the leading `rank` rows of L, and to zero beyond them. */
static void invert_factor(const eigenproblems *e, ptrdiff_t most, const batch rank, batch size)
{
    batch *a = e->factor;
    batch shrink;
    EACH(g) size[g] = vec_splat(DBL_MIN);
    for (ptrdiff_t i = 0; i < most; i++) {
        batch *row = e->work + packed(i, 0);
        EACH(g) e->reciprocal[i][g] = vec_select(rank[g] > (double)i, 1 / a[packed(i, i)][g], ZERO);
        for (ptrdiff_t j = 0; j <= i; j++)
            EACH(g) row[j][g] = vec_splat(j == i);
        for (ptrdiff_t k = i; k >= 0; k--) {
            batch held;
            EACH(g) {
                held[g] = row[k][g] = row[k][g] * e->reciprocal[k][g];
                size[g] = vec_max(vec_abs(held[g]), size[g]);
            }
            for (ptrdiff_t j = 0; j < k; j++)
                EACH(g) row[j][g] -= held[g] * a[packed(k, j)][g];
        }
    }
    EACH(g) shrink[g] = 1 / size[g];
    for (ptrdiff_t i = 0; i < packed(most, 0); i++)
        EACH(g) e->work[i][g] *= shrink[g];
}

/* product = lower lowerᵀ */
static void multiply_by_transpose(batch *restrict lower, ptrdiff_t d, batch *restrict product)
{
    for (ptrdiff_t i = 0; i < d; i++)
        for (ptrdiff_t j = 0; j <= i; j++) {
            batch sum;
            EACH(g) sum[g] = ZERO;
            for (ptrdiff_t k = 0; k <= j; k++)
                EACH(g) sum[g] += lower[packed(i, k)][g] * lower[packed(j, k)][g];
            EACH(g) product[packed(i, j)][g] = sum[g];
        }
}

static void solve_graded(const eigenproblems *e, batch rank, batch smallest)
{
    mask anchored[GROUP];
    batch size, largest;
    ptrdiff_t fewest = e->d, most = 1;

    equilibrate(e, anchored);
    memcpy(e->work, e->factor, packed(e->d, 0) * sizeof(batch));
    factorise(e, anchored, rank);
    if (!steps_are_rank(e)) {
        batch count;
        count_above(e->work, e->d, &e->reduced, e->threshold, count);
        EACH(g) rank[g] = vec_min(count[g], rank[g]);
    }
    for (int lane = 0; lane < BATCH; lane++) {
        const ptrdiff_t value = (ptrdiff_t)MEMBER(rank, lane);
        fewest = value < fewest ? value : fewest;
        most = value > most ? value : most;
    }
    restore_units(e, rank);
    for (ptrdiff_t i = fewest; i < e->d; i++)
        absorb_row(e, i, most, rank);
    invert_factor(e, most, rank, size);
    multiply_by_transpose(e->work, most, e->factor);
    extreme_eigenvalues(e->factor, most, &e->reduced, NULL, largest);
    EACH(g) smallest[g] = vec_select(rank[g] > 0, 1 / (size[g] * largest[g]) / size[g], ZERO);
}

#endif
