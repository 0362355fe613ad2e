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

INLINE row_terms gamma_log_link(vec eta, vec y, vec w, int expected)
{
    const vec ratio = y * vec_exp(-eta), r = ratio - 1;
    return (row_terms){w * r, expected ? w : w * ratio, 2 * w * (r - (log_of_response(y) - eta)), w * r * r, ZERO};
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

/* ±1, or NaN for a missing class. */
INLINE vec sign_of_class(vec code, double positive) { return vec_select(code == positive, ONE, -ONE) + 0 * code; }

/* A row that is left out must not overflow. */
INLINE vec load_predictor(const double *eta, vec w)
{
    const vec raw = vec_load(eta);
    return vec_select(w > 0, raw, 0 * raw);
}

INLINE row_terms one_row(int kind, const loss_spec *loss, vec eta, vec y, vec w)
{
    const double first = loss->parameters[0];
    switch (kind) {
    case LOSS_SQUARED:
        return squared(eta, y, w);
    case LOSS_POISSON:
        return poisson(eta, y, w);
    case LOSS_GAMMA:
        return gamma_log_link(eta, y, w, loss->expected);
    case LOSS_HUBER:
        return huber(eta, y, w, first);
    case LOSS_LOGISTIC:
        return logistic(eta, sign_of_class(y, first), w);
    case LOSS_EXPONENTIAL:
        return exponential(eta, sign_of_class(y, first), w);
    default:
        return (row_terms){y, w, ZERO, ZERO, ZERO};
    }
}

INLINE void evaluate_rows(int kind, const loss_spec *restrict loss, const double *etas, const double *ys,
                          const double *weights, ptrdiff_t length, double *score, double *curvature,
                          double *totals)
{
    vec deviance = ZERO, pearson = ZERO, clipped = ZERO;
    for (ptrdiff_t t = 0; t < length; t += LANES) {
        const vec w = vec_load(weights + t);
        const row_terms row = one_row(kind, loss, load_predictor(etas + t, w), vec_load(ys + t), w);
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

/* The baseline's η is 0. Each 1 − p is the sum of the other probabilities, which keeps its digits. */
static void multinomial(const loss_spec *loss, const double *etas, const double *ys, const double *weights,
                        ptrdiff_t length, ptrdiff_t stride, double *score, double *curvature, double *totals)
{
    const int m = loss->n_predictors;
    vec deviance = ZERO, odds[MOST_PREDICTORS], later[MOST_PREDICTORS];
    for (ptrdiff_t t = 0; t < length; t += LANES) {
        const vec w = vec_load(weights + t), y = vec_load(ys + t);
        vec highest = ZERO, own = 0 * y;
        for (int a = 0; a < m; a++) {
            odds[a] = load_predictor(etas + a * stride + t, w);
            highest = vec_max(highest, odds[a]);
            own += vec_select(y == loss->parameters[a], odds[a], 0 * odds[a]);
        }
        vec sum = vec_exp(-highest), earlier = ZERO;
        for (int a = m - 1; a >= 0; a--) {
            later[a] = sum;
            sum += odds[a] = vec_exp(odds[a] - highest);
        }
        const vec inverse = 1 / sum;
        double *pair = curvature + t;
        for (int a = 0; a < m; a++) {
            const vec p = odds[a] * inverse, others = (earlier + later[a]) * inverse;
            vec_store(score + a * stride + t, w * vec_select(y == loss->parameters[a], others, -p));
            for (int b = 0; b <= a; b++, pair += stride)
                vec_store(pair, w * p * (b == a ? others : -odds[b] * inverse));
            earlier += odds[a];
        }
        deviance += 2 * w * (vec_log(sum) + (highest - own));
    }
    totals[TOTAL_DEVIANCE] += vec_sum(deviance);
}

static void evaluate(const loss_spec *loss, const double *eta, const double *y, const double *weight,
                     ptrdiff_t length, ptrdiff_t stride, double *score, double *curvature, double *totals)
{
    if (loss->kind == LOSS_MULTINOMIAL)
        multinomial(loss, eta, y, weight, length, stride, score, curvature, totals);
    /* Unrolling makes the kind a constant in each copy of the loop. */
    UNROLL for (int known = LOSS_SQUARED; known <= LOSS_GIVEN; known++)
        if (loss->kind == known)
            evaluate_rows(known, loss, eta, y, weight, length, score, curvature, totals);
}

ISA_TABLE(loss_kernels) = {evaluate};
