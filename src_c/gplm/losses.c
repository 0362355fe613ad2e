#include "gplm/losses.h"
#include "simd/elementary.h"

#define ZERO vec_splat(0)
#define ONE vec_splat(1)

typedef struct {
    vec score, curvature, deviance, pearson, clipped;
} row_terms;

/* log(y) for y ≥ 0, where the caller multiplies by y or knows y > 0. */
INLINE vec log_of_response(vec y) { return vec_log(vec_max(vec_splat(1e-300), y)); }

INLINE row_terms squared(vec eta, vec y, vec w)
{
    const vec r = y - eta;
    return (row_terms){w * r, w, w * r * r, w * r * r, ZERO};
}

INLINE row_terms poisson(vec eta, vec y, vec w)
{
    const vec mu = vec_exp(eta), r = y - mu;
    return (row_terms){w * r, w * mu, 2 * w * (y * (log_of_response(y) - eta) - r), w * r * (r / mu), ZERO};
}

INLINE row_terms gamma_log_link(vec eta, vec y, vec w)
{
    const vec ratio = y * vec_exp(-eta), r = ratio - 1;
    return (row_terms){w * r, w * ratio, 2 * w * (r - (log_of_response(y) - eta)), w * r * r, ZERO};
}

/* Quadratic while √w |r| is within the corner, and linear beyond. There a trace of curvature is kept,
 * so that a Newton step exists when all the rows of some column are clipped. */
INLINE row_terms huber(vec eta, vec y, vec w, double corner)
{
    const vec root = vec_sqrt(w), r = root * (y - eta);
    const vec psi = vec_min(vec_splat(corner), vec_max(vec_splat(-corner), r));
    const mask beyond = vec_abs(r) > corner;
    const vec curvature = vec_select(beyond, 1e-3 * w * corner / vec_abs(r), w);
    return (row_terms){root * psi, curvature, psi * (2 * r - psi), psi * psi, vec_select(beyond, ONE, ZERO)};
}

INLINE row_terms logistic(vec eta, vec y, vec w)
{
    const vec margin = y * eta, e = vec_exp(-vec_abs(margin)), sum = 1 + e, larger = 1 / sum;
    const vec wrong = vec_select(margin > 0, e * larger, larger);
    const vec softplus = vec_log(sum) + (e - (sum - 1)) * larger + vec_max(ZERO, -margin);
    return (row_terms){w * y * wrong, w * e * larger * larger, 2 * w * softplus, ZERO, ZERO};
}

INLINE row_terms exponential(vec eta, vec y, vec w)
{
    const vec e = vec_exp(-y * eta);
    return (row_terms){w * y * e, w * e, 2 * w * e, ZERO, ZERO};
}

INLINE void evaluate_rows(int loss, double corner, const double *etas, const double *ys, const double *weights,
                          ptrdiff_t length, double *score, double *curvature, double *totals)
{
    vec deviance = ZERO, pearson = ZERO, clipped = ZERO;
    for (ptrdiff_t t = 0; t < length; t += LANES) {
        const vec w = vec_load(weights + t), y = vec_load(ys + t), raw = vec_load(etas + t);
        const vec eta = vec_select(w > 0, raw, 0 * raw); /* a row left out must not overflow */
        const row_terms row = loss == LOSS_SQUARED       ? squared(eta, y, w)
                              : loss == LOSS_POISSON     ? poisson(eta, y, w)
                              : loss == LOSS_GAMMA       ? gamma_log_link(eta, y, w)
                              : loss == LOSS_HUBER       ? huber(eta, y, w, corner)
                              : loss == LOSS_LOGISTIC    ? logistic(eta, y, w)
                              : loss == LOSS_EXPONENTIAL ? exponential(eta, y, w)
                                                         : (row_terms){y, w, ZERO, ZERO, ZERO};
        vec_store(score + t, row.score);
        vec_store(curvature + t, row.curvature);
        deviance += row.deviance;
        pearson += row.pearson;
        clipped += row.clipped;
    }
    totals[TOTAL_DEVIANCE] += vec_sum(deviance);
    totals[TOTAL_PEARSON] += vec_sum(pearson);
    totals[TOTAL_CLIPPED] += vec_sum(clipped);
}

static void evaluate(int loss, double corner, const double *eta, const double *y, const double *weight,
                     ptrdiff_t length, double *score, double *curvature, double *totals)
{
    /* Unrolling makes `loss` a constant in each copy of the loop. */
    UNROLL for (int known = LOSS_SQUARED; known <= LOSS_GIVEN; known++)
        if (loss == known)
            evaluate_rows(known, corner, eta, y, weight, length, score, curvature, totals);
}

ISA_TABLE(loss_kernels) = {evaluate};
