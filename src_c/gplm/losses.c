#include "gplm/losses.h"
#include "gplm/links.h"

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

INLINE row_terms quasipoisson(vec eta, vec y, vec w)
{
    row_terms row = poisson(eta, y, w);
    row.clipped = vec_select(w > 0, row.score / row.curvature, ZERO);
    return row;
}

INLINE row_terms negative_binomial(vec eta, vec y, vec w, double theta, int expected)
{
    const vec mu = vec_exp(eta), r = y - mu, inverse = 1 / (mu + theta), share = w * theta * inverse;
    const vec fisher = share * mu;
    const vec half = y * (log_of_response(y) - eta) - (y + theta) * vec_log_ratio(y + theta, mu + theta, r);
    return (row_terms){share * r, expected ? fisher : fisher * (y + theta) * inverse, 2 * w * half,
                       share * r * (r / mu), ZERO};
}

/* With a = y μ^(1 − p) and b = μ^(2 − p). The usual power, 3/2, needs only one exponential. */
INLINE row_terms tweedie(vec eta, vec y, vec w, double p, int expected)
{
    const vec b = vec_exp((2 - p) * eta), inverse = 1 / b;
    const vec a = y * (p == 1.5 ? inverse : vec_exp((1 - p) * eta)), r = a - b;
    const vec own = p == 1.5 ? vec_sqrt(y) : vec_select(y > 0, vec_exp((2 - p) * log_of_response(y)), ZERO);
    const vec half = (a - own) * (1 / (p - 1)) + (b - own) * (1 / (2 - p));
    return (row_terms){w * r, w * (expected ? b : (p - 1) * a + (2 - p) * b), 2 * w * half, w * r * (r * inverse),
                       vec_select(w > 0, p * r * inverse, ZERO)};
}

/* For y of 0 or 1; a share adds its entropy to the deviance. */
INLINE row_terms binary(vec eta, vec y, vec w, int link, int expected)
{
    const chances c = inverse_link(link, eta);
    const vec z = 1 - y, r = y * c.q.value - z * c.p.value;
    const vec fisher = c.p.slope * vec_min(vec_splat(1e10), c.q.slope); /* where that binds, it is 0 anyway */
    return (row_terms){w * (y * c.p.slope - z * c.q.slope), w * (expected ? fisher : y * c.p.bend + z * c.q.bend),
                       -2 * w * (y * c.p.log + z * c.q.log),
                       w * r * r / vec_max(vec_splat(1e-100), c.p.value * c.q.value), ZERO};
}

INLINE row_terms binomial(vec eta, vec y, vec w, int link, int expected)
{
    row_terms row = binary(eta, y, w, link, expected);
    row.deviance += 2 * w * (y * log_of_response(y) + (1 - y) * vec_log1p(-vec_min(vec_splat(1 - 0x1p-53), y)));
    return row;
}

/* The beta law of mean p = 1 − q at y = 1 − z. The derivatives are in p, and over φ. */
typedef struct {
    vec log_density; /* less the terms that are free of p */
    vec slope, bend;
} beta_terms;

static beta_terms beta_at(vec p, vec q, vec y, vec z, double phi)
{
    const gamma_terms a = vec_gamma_terms(phi * p), b = vec_gamma_terms(phi * q);
    const vec r = y * q - z * p, up = vec_log_ratio(y, p, r), down = vec_log_ratio(z, q, -r);
    return (beta_terms){phi * (p * up + q * down) + 0.5 * vec_log(p * q) - a.stirling - b.stirling,
                        up - down - a.digamma + b.digamma, phi * (a.trigamma + b.trigamma)};
}

/* The likeliest mean is not y. On the side of 0, Newton's method in 1 / p approaches it monotonically. */
INLINE vec beta_summit(vec y, vec z, double phi)
{
    const vec near = vec_min(y, z), far = vec_max(y, z);
    vec p = vec_min(vec_splat(0.5), near + (0.5 - near) / phi);
    NO_UNROLL for (int step = 0; step < 4; step++) {
        const beta_terms at = beta_at(p, 1 - p, near, far, phi);
        p /= 1 - at.slope / (at.bend * p);
    }
    return beta_at(p, 1 - p, near, far, phi).log_density;
}

INLINE row_terms beta(vec eta, vec y, vec w, int link, double phi, int expected)
{
    y = vec_select(w > 0, vec_max(vec_splat(1e-300), y), 0.5 + 0 * y);
    const chances c = inverse_link(link, eta);
    const vec z = 1 - y, least = vec_splat(1e-100), p = vec_max(least, c.p.value), q = vec_max(least, c.q.value);
    const beta_terms at = beta_at(p, q, y, z, phi);
    const vec first = p * c.p.slope, second = p * (c.p.slope * c.p.slope - c.p.bend); /* of p in η */
    const vec fisher = w * phi * at.bend * first * first, summit = beta_summit(y, z, phi);
    const vec rest = vec_gamma_terms(vec_splat(phi)).stirling + (0.5 * log(phi) - LOG_ROOT_2PI) - vec_log(y * z);
    return (row_terms){w * phi * at.slope * first, expected ? fisher : fisher - w * phi * at.slope * second,
                       2 * w * (summit - at.log_density), w * phi * at.slope * (at.slope / at.bend),
                       w * (summit + rest)};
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

#include "gplm/quantile.h"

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
    const double first = loss->parameters[0], second = loss->parameters[1];
    switch (kind) {
    case LOSS_SQUARED:
        return squared(eta, y, w);
    case LOSS_POISSON:
        return poisson(eta, y, w);
    case LOSS_GAMMA:
        return gamma_log_link(eta, y, w, loss->expected);
    case LOSS_QUASIPOISSON:
        return quasipoisson(eta, y, w);
    case LOSS_NEGATIVE_BINOMIAL:
        return negative_binomial(eta, y, w, first, loss->expected);
    case LOSS_TWEEDIE:
        return tweedie(eta, y, w, first, loss->expected);
    case LOSS_BINOMIAL:
        return binomial(eta, y, w, (int)first, loss->expected);
    case LOSS_BINARY:
        return binary(eta, 0.5 + 0.5 * sign_of_class(y, second), w, (int)first, loss->expected);
    case LOSS_BETA:
        return beta(eta, y, w, (int)first, second, loss->expected);
    case LOSS_HUBER:
        return huber(eta, y, w, first);
    case LOSS_QUANTILE:
        return quantile(eta, y, w, loss->parameters);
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
