/* The statistics of a batch of windows, one window to a lane. */
#ifndef INSTFAST_STATISTICS_H
#define INSTFAST_STATISTICS_H

#include "monitor/singular.h"
#include "monitor/spectra.h"
#include "monitor/windows.h"

/* A column that keeps less than this share of its sum of squares beside the earlier ones may be dependent. */
#define CLEARLY_INDEPENDENT 1e-6
#define LEAST_SUM 1e-290 /* what has faded below it is gone */
#define LEAST_WEIGHT 1e-130 /* a window that has faded below it has no result, since its sums would underflow */

typedef struct {
    batch header[HEADER];
    batch reach;       /* the rows of its series up to its end, whatever their weight */
    batch known;       /* 1, or NaN for a window with too few rows */
    batch *high, *low; /* of the mean */
    batch *next;       /* the row after the window, less the mean */
    int64_t own[BATCH], ahead[BATCH]; /* where the results of its last row and of the next go, or −1 */
    int count;
    eigenproblems e; /* its `covariance` holds the centred sums; the rest is room for any statistic */
    double *room;    /* for a singular_problem */
} windows;

/* `width` values for each window that has a place among `places`, or NaN where it has too few rows. */
INLINE void write_results(const windows *w, const int64_t *places, batch *values, ptrdiff_t width, double *out)
{
    for (int lane = 0; out && lane < w->count; lane++) {
        if (places[lane] < 0)
            continue;
        const double *restrict own = (const double *)values + lane;
        double *restrict row = out + places[lane] * width;
        const double known = MEMBER(w->known, lane);
        for (ptrdiff_t c = 0; c < width; c++)
            row[c] = own[c * BATCH] * known;
    }
}

INLINE void write_counts(const windows *w, const int64_t *places, const batch values, int64_t *out)
{
    for (int lane = 0; out && lane < w->count; lane++)
        if (places[lane] >= 0)
            out[places[lane]] = (int64_t)MEMBER(values, lane);
}

/* Whether column i varies by no more than the rounding of its values. */
INLINE mask is_constant(const window_job *job, const windows *w, ptrdiff_t i, int g)
{
    const vec noise = job->value_noise * w->high[i][g];
    return w->e.covariance[packed(i, i)][g] <= w->header[WEIGHT][g] * noise * noise + LEAST_SUM;
}

INLINE void write_matrices(const windows *w, ptrdiff_t d, const batch scale, double *matrices)
{
    for (int lane = 0; lane < w->count; lane++) {
        const double *restrict sums = (const double *)w->e.covariance + lane;
        const double factor = MEMBER(w->known, lane) * MEMBER(scale, lane);
        double *restrict out = matrices + w->own[lane] * d * d;
        for (ptrdiff_t i = 0; i < d; i++)
            for (ptrdiff_t j = 0; j <= i; j++, sums += BATCH)
                out[i * d + j] = out[j * d + i] = *sums * factor;
    }
}

static void write_covariances(const window_job *job, windows *w)
{
    const ptrdiff_t d = job->d;
    batch scale;
    EACH(g) {
        const vec weight = w->header[WEIGHT][g];
        const vec divisor = weight - job->ddof * w->header[WEIGHT_SQUARES][g] / weight;
        scale[g] = vec_select(divisor > 4 * DBL_EPSILON * weight, 1 / divisor, vec_splat(NAN));
    }
    for (ptrdiff_t i = 0; i < d; i++)
        EACH(g) w->e.mean[i][g] = w->high[i][g] + w->low[i][g];
    write_results(w, w->own, w->e.mean, d, job->out.mean);
    switch (d) { /* short loops cost more than their stores */
    case 2: write_matrices(w, 2, scale, job->out.covariance); break;
    case 3: write_matrices(w, 3, scale, job->out.covariance); break;
    case 4: write_matrices(w, 4, scale, job->out.covariance); break;
    case 5: write_matrices(w, 5, scale, job->out.covariance); break;
    case 6: write_matrices(w, 6, scale, job->out.covariance); break;
    default: write_matrices(w, d, scale, job->out.covariance);
    }
}

static void write_spectra(const window_job *job, windows *w)
{
    const eigenproblems *e = &w->e;
    batch share, rank, smallest, largest, trace;
    for (ptrdiff_t i = 0; i < job->d; i++)
        EACH(g) {
            e->mean[i][g] = job->centres ? ZERO : w->high[i][g] + w->low[i][g];
            e->scale[i][g] = job->centres ? vec_select(is_constant(job, w, i, g), ZERO, ONE) : ONE;
        }
    EACH(g) share[g] = 1 / (w->header[WEIGHT][g] + DBL_MIN);
    for (ptrdiff_t i = 0, at = 0; i < job->d; i++)
        for (ptrdiff_t j = 0; j <= i; j++, at++)
            EACH(g) e->covariance[at][g] *= share[g] * e->scale[i][g] * e->scale[j][g];
    solve_directly(e, smallest, largest, trace);
    int any = 0;
    EACH(g) rank[g] = vec_splat((double)job->d), any |= mask_any(smallest[g] <= WELL_CONDITIONED * largest[g]);
    if (any) {
        batch graded_rank, graded;
        solve_graded(e, graded_rank, graded);
        EACH(g) {
            const mask is_hard = smallest[g] <= WELL_CONDITIONED * largest[g];
            rank[g] = vec_select(is_hard, graded_rank[g], rank[g]);
            smallest[g] = vec_select(is_hard, graded[g], smallest[g]);
        }
    }
    EACH(g) smallest[g] = vec_min(smallest[g], largest[g]);
    write_results(w, w->own, &smallest, 1, job->out.smallest);
    write_results(w, w->own, &largest, 1, job->out.largest);
    write_results(w, w->own, &trace, 1, job->out.trace);
    write_counts(w, w->own, rank, job->out.rank);
}

/* The centred sums, with the ridge on the first p columns, as L D Lᵀ. */
typedef struct {
    ptrdiff_t p;
    batch *lower, *pivot, *inverse; /* a constant column has a pivot and an inverse of zero */
    mask doubtful[GROUP];
    batch rank;
} factors;

static void factor_sums(const window_job *job, const windows *w, factors *f)
{
    batch *restrict sums = w->e.covariance, *restrict lower = f->lower, *restrict scaled = w->e.reduced.spare;
    EACH(g) f->doubtful[g] = ZERO != 0;
    for (ptrdiff_t i = 0; i < job->d; i++) {
        const double ridge = i < f->p ? job->ridge : 0;
        batch left;
        EACH(g) left[g] = sums[packed(i, i)][g] + ridge;
        ptrdiff_t j = 0;
        for (; j + 2 <= i; j += 2) { /* two entries share each read of this row */
            batch one, other, *restrict above = lower + packed(j, 0), *restrict below = lower + packed(j + 1, 0);
            EACH(g) one[g] = sums[packed(i, j)][g], other[g] = sums[packed(i, j + 1)][g];
            for (ptrdiff_t k = 0; k < j; k++)
                EACH(g) one[g] -= scaled[k][g] * above[k][g], other[g] -= scaled[k][g] * below[k][g];
            EACH(g) scaled[j][g] = one[g], scaled[j + 1][g] = other[g] - one[g] * below[j][g];
        }
        if (j < i) {
            batch one;
            EACH(g) one[g] = sums[packed(i, j)][g];
            for (ptrdiff_t k = 0; k < j; k++)
                EACH(g) one[g] -= scaled[k][g] * lower[packed(j, k)][g];
            EACH(g) scaled[j][g] = one[g];
        }
        for (j = 0; j < i; j++)
            EACH(g) left[g] -= scaled[j][g] * (lower[packed(i, j)][g] = scaled[j][g] * f->inverse[j][g]);
        EACH(g) {
            const mask is_flat = is_constant(job, w, i, g) & (vec_splat(ridge) == 0);
            const mask is_weak = left[g] <= CLEARLY_INDEPENDENT * (sums[packed(i, i)][g] + ridge);
            if (i == f->p) { /* the response */
                f->pivot[i][g] = left[g];
                continue;
            }
            f->doubtful[g] |= is_weak & (is_flat == 0);
            f->pivot[i][g] = vec_select(is_flat | is_weak, ZERO, left[g]);
            f->inverse[i][g] = vec_select(is_flat | is_weak, ZERO, 1 / left[g]);
        }
    }
}

/* Without an intercept the mean is one more row, which Gentleman's rotations add with no loss of digits. */
static void add_mean(const window_job *job, const windows *w, factors *f)
{
    batch weight, *row = w->e.reduced.spare;
    EACH(g) weight[g] = w->header[WEIGHT][g];
    memcpy(row, w->e.mean, (size_t)job->d * sizeof(batch));
    for (ptrdiff_t k = 0; k < f->p; k++) {
        batch cosine, sine;
        EACH(g) {
            const vec pivot = f->pivot[k][g] + weight[g] * row[k][g] * row[k][g];
            const mask is_zero = pivot <= LEAST_SUM;
            f->doubtful[g] |= is_zero & (row[k][g] != 0);
            f->inverse[k][g] = vec_select(is_zero, ZERO, 1 / pivot);
            cosine[g] = vec_select(is_zero, ONE, f->pivot[k][g] * f->inverse[k][g]);
            sine[g] = weight[g] * row[k][g] * f->inverse[k][g];
            weight[g] *= cosine[g];
        }
        for (ptrdiff_t i = k + 1; i < job->d; i++)
            EACH(g) {
                const vec entry = f->lower[packed(i, k)][g];
                f->lower[packed(i, k)][g] = cosine[g] * entry + sine[g] * row[i][g];
                row[i][g] -= row[k][g] * entry;
            }
    }
    EACH(g) f->pivot[f->p][g] += weight[g] * row[f->p][g] * row[f->p][g];
}

/* form = vᵀ G⁻¹ v, for a v that is zero before entry `first`. It is destroyed. */
static void inverse_forms(const factors *f, ptrdiff_t first, batch *restrict v, batch form)
{
    EACH(g) form[g] = ZERO;
    for (ptrdiff_t i = first; i < f->p; i++) {
        batch entry;
        EACH(g) entry[g] = v[i][g];
        for (ptrdiff_t k = first; k < i; k++)
            EACH(g) entry[g] -= f->lower[packed(i, k)][g] * v[k][g];
        EACH(g) v[i][g] = entry[g], form[g] += entry[g] * entry[g] * f->inverse[i][g];
    }
}

static factors factor_windows(const window_job *job, windows *w)
{
    factors f = {.p = job->d - (job->statistic == REGRESSION), .lower = w->e.factor, .pivot = w->e.scale,
                 .inverse = w->e.reciprocal};
    for (ptrdiff_t i = 0; i < job->d; i++)
        EACH(g) w->e.mean[i][g] = w->high[i][g] + w->low[i][g];
    factor_sums(job, w, &f);
    if (!job->centres)
        add_mean(job, w, &f);
    for (ptrdiff_t i = 0; i < f.p; i++)
        EACH(g) f.rank[g] += vec_select(f.inverse[i][g] > 0, ONE, ZERO);
    return f;
}

INLINE void copy_member(batch *values, ptrdiff_t count, int lane, double *out)
{
    for (ptrdiff_t i = 0; i < count; i++)
        out[i] = MEMBER(values[i], lane);
}

/* The same for one doubtful window, with pivoting. */
static singular_problem factor_alone(const window_job *job, const windows *w, factors *f, int lane)
{
    const ptrdiff_t p = f->p, side = p + 1;
    singular_problem s = open_singular(p, w->e.order, w->room);
    double row[WINDOW_MAX_COLUMNS + 1];
    memset(s.matrix, 0, (size_t)(side * side) * sizeof(double));
    for (ptrdiff_t i = 0; i < job->d; i++) {
        row[i] = i == p || !LANE(is_constant(job, w, i, lane / LANES), lane % LANES);
        for (ptrdiff_t j = 0; j <= i; j++)
            s.matrix[i * side + j] = s.matrix[j * side + i] =
                MEMBER(w->e.covariance[packed(i, j)], lane) * row[i] * row[j] + (i == j && i < p ? job->ridge : 0);
    }
    find_root(&s, job->threshold);
    invert_pivots(&s);
    find_relations(&s, sqrt(job->threshold));
    if (!job->centres) {
        for (ptrdiff_t i = 0; i < side; i++)
            row[i] = MEMBER(w->e.mean[i], lane) * sqrt(MEMBER(w->header[WEIGHT], lane));
        add_to_root(&s, row, sqrt(job->threshold));
    }
    leave_least_norm(&s);
    MEMBER(f->rank, lane) = (double)s.rank;
    return s;
}

static void write_distances(const window_job *job, windows *w)
{
    factors f = factor_windows(job, w);
    batch distance, *gap = w->e.reduced.spare;
    memcpy(gap, w->next, (size_t)f.p * sizeof(batch));
    inverse_forms(&f, 0, gap, distance);
    for (int lane = 0; lane < w->count; lane++)
        if (MEMBER(f.doubtful, lane)) {
            double alone[WINDOW_MAX_COLUMNS];
            const singular_problem s = factor_alone(job, w, &f, lane);
            copy_member(w->next, f.p, lane, alone);
            MEMBER(distance, lane) = inverse_form(&s, alone);
        }
    EACH(g) distance[g] *= w->header[WEIGHT][g];
    write_results(w, w->ahead, &distance, 1, job->out.ahead);
    write_counts(w, w->ahead, f.rank, job->out.rank);
}

typedef struct {
    batch *coef, *variances; /* those of the coefficients, for errors of variance one */
    batch misfit, of_mean;   /* the latter is mᵀ G⁻¹ m */
} regressions;

static void find_variances(const windows *w, const factors *f, regressions *r)
{
    batch *v = w->e.reduced.spare;
    for (ptrdiff_t j = 0; j < f->p; j++) {
        for (ptrdiff_t i = j; i < f->p; i++)
            EACH(g) v[i][g] = vec_splat(i == j);
        inverse_forms(f, j, v, r->variances[j]);
    }
    memcpy(v, w->e.mean, (size_t)f->p * sizeof(batch));
    inverse_forms(f, 0, v, r->of_mean);
    for (ptrdiff_t j = 0; j < f->p; j++) /* a constant column's effect cannot be told from the intercept */
        EACH(g) {
            const mask is_flat = f->inverse[j][g] == 0;
            r->variances[j][g] = vec_select(is_flat, vec_splat(NAN), r->variances[j][g]);
            r->of_mean[g] = vec_select(is_flat & (w->e.mean[j][g] != 0), vec_splat(NAN), r->of_mean[g]);
        }
}

static void regress_alone(const window_job *job, const windows *w, factors *f, int lane, regressions *r)
{
    const ptrdiff_t p = f->p;
    const singular_problem s = factor_alone(job, w, f, lane);
    double mean[WINDOW_MAX_COLUMNS];
    for (ptrdiff_t j = 0; j < p; j++) {
        double coef = 0, variance = 0;
        for (ptrdiff_t k = 0; k < s.rank; k++) {
            coef += s.inverse[k * p + j] * s.root[k * (p + 1) + p];
            variance += s.inverse[k * p + j] * s.inverse[k * p + j];
        }
        MEMBER(r->coef[j], lane) = coef, MEMBER(r->variances[j], lane) = variance;
    }
    copy_member(w->e.mean, p, lane, mean);
    MEMBER(r->of_mean, lane) = inverse_form(&s, mean);
    for (ptrdiff_t k = s.rank; k < p; k++) { /* what changes along the null space has no standard error */
        const double *null = s.inverse + k * p, shrink = 1 / sqrt(MEMBER(w->header[WEIGHT], lane));
        double size = 0;
        for (ptrdiff_t j = 0; j < p; j++) {
            size += fabs(null[j]) * (fabs(mean[j]) + shrink * s.sizes[j]);
            if (null[j] != 0)
                MEMBER(r->variances[j], lane) = NAN;
        }
        if (fabs(dot(null, mean, p)) > sqrt(job->threshold) * size)
            MEMBER(r->of_mean, lane) = NAN;
    }
    MEMBER(r->misfit, lane) = s.matrix[(p + 1) * (p + 1) - 1];
}

/* Fading weights leave (Σ fade)² / Σ fade² rows in effect. */
static void write_errors(const window_job *job, const windows *w, const factors *f, regressions *r)
{
    batch noise;
    EACH(g) {
        const vec fades = w->header[FADES][g];
        const vec freedom = fades * fades / w->header[FADE_SQUARES][g] - f->rank[g] - (double)job->centres;
        noise[g] = vec_select(freedom > 1e-9, r->misfit[g] / freedom, vec_splat(NAN));
        r->of_mean[g] = job->centres ? vec_sqrt(noise[g] * (r->of_mean[g] + 1 / w->header[WEIGHT][g])) : ZERO;
    }
    for (ptrdiff_t j = 0; j < f->p; j++)
        EACH(g) r->variances[j][g] = vec_sqrt(noise[g] * r->variances[j][g]);
    write_results(w, w->own, r->variances, f->p, job->out.errors);
    write_results(w, w->own, &r->of_mean, 1, job->out.intercept_error);
}

static void write_regressions(const window_job *job, windows *w)
{
    factors f = factor_windows(job, w);
    const ptrdiff_t p = f.p;
    regressions r = {.coef = w->e.ratio, .variances = w->e.reduced.diagonal};
    batch intercept, ahead, r2;
    for (ptrdiff_t k = p - 1; k >= 0; k--) {
        batch coef;
        EACH(g) coef[g] = f.lower[packed(p, k)][g];
        for (ptrdiff_t i = p - 1; i > k; i--)
            EACH(g) coef[g] -= f.lower[packed(i, k)][g] * r.coef[i][g];
        EACH(g) r.coef[k][g] = coef[g];
    }
    EACH(g) r.misfit[g] = f.pivot[p][g];
    if (job->out.errors)
        find_variances(w, &f, &r);
    for (int lane = 0; lane < w->count; lane++)
        if (MEMBER(f.doubtful, lane))
            regress_alone(job, w, &f, lane, &r);

    EACH(g) intercept[g] = w->e.mean[p][g], ahead[g] = w->low[p][g];
    for (ptrdiff_t j = 0; j < p; j++)
        EACH(g) {
            intercept[g] -= r.coef[j][g] * w->e.mean[j][g];
            r.misfit[g] -= job->ridge * r.coef[j][g] * r.coef[j][g];
        }
    for (ptrdiff_t j = 0; j < p && job->out.ahead; j++)
        EACH(g) ahead[g] += r.coef[j][g] * w->next[j][g];
    EACH(g) {
        const vec mean = job->centres ? ZERO : w->e.mean[p][g];
        const vec total = w->e.covariance[packed(p, p)][g] + w->header[WEIGHT][g] * mean * mean;
        ahead[g] = (ahead[g] + w->high[p][g]) - (job->centres ? ZERO : intercept[g]);
        intercept[g] = job->centres ? intercept[g] : ZERO;
        r.misfit[g] = vec_max(r.misfit[g], ZERO);
        r2[g] = job->out.r2 ? vec_select(total > LEAST_SUM, 1 - r.misfit[g] / total, vec_splat(NAN)) : ZERO;
    }
    write_results(w, w->own, r.coef, p, job->out.coef);
    write_results(w, w->own, &intercept, 1, job->out.intercept);
    write_results(w, w->own, &r2, 1, job->out.r2);
    write_results(w, w->ahead, &ahead, 1, job->out.ahead);
    write_counts(w, w->own, f.rank, job->out.rank);
    if (job->out.errors)
        write_errors(job, w, &f, &r);
}

static void write_statistics(const window_job *job, windows *w)
{
    void (*const writers[N_STATISTICS])(const window_job *, windows *) = {write_covariances, write_regressions,
                                                                          write_distances, write_spectra};
    EACH(g) {
        const mask has_rows = (w->header[COUNT][g] >= job->min_rows) & (w->reach[g] >= job->min_reach);
        const mask has_weight = vec_min(w->header[WEIGHT][g], w->header[FADES][g]) > LEAST_WEIGHT;
        w->known[g] = vec_select(has_rows & has_weight, ONE, vec_splat(NAN));
    }
    write_counts(w, job->statistic == DISTANCE ? w->ahead : w->own, w->header[COUNT], job->out.count);
    writers[job->statistic](job, w);
}

#endif
