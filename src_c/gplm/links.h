/* From a linear predictor to a probability p and its complement q, accurately in both tails. */
#ifndef INSTFAST_LINKS_H
#define INSTFAST_LINKS_H

#include "simd/special.h"

enum { LINK_LOGIT, LINK_PROBIT, LINK_CLOGLOG };

/* One of p and q. Of its logarithm, `slope` is the size of the derivative and `bend` minus the second one. */
typedef struct {
    vec value, log, slope, bend;
} chance;

typedef struct {
    chance p, q;
} chances;

INLINE chance select_chance(mask condition, chance a, chance b)
{
    return (chance){vec_select(condition, a.value, b.value), vec_select(condition, a.log, b.log),
                    vec_select(condition, a.slope, b.slope), vec_select(condition, a.bend, b.bend)};
}

INLINE chances by_sign(vec eta, chance larger, chance smaller)
{
    return (chances){select_chance(eta > 0, larger, smaller), select_chance(eta > 0, smaller, larger)};
}

INLINE chances logit(vec eta)
{
    const vec x = vec_abs(eta), e = vec_exp(-x), large = 1 / (1 + e), small = e * large, log_large = -vec_log1p(e);
    return by_sign(eta, (chance){large, log_large, small, small * large},
                   (chance){small, log_large - x, large, small * large});
}

INLINE chances probit(vec eta)
{
    const vec x = vec_abs(eta), excess = vec_normal_excess(x), hazard = x + excess;
    const vec log_density = -0.5 * x * x - LOG_ROOT_2PI, density = vec_exp(log_density);
    const vec small = density / hazard, slope = density / (1 - small);
    return by_sign(eta, (chance){1 - small, vec_log1p(-small), slope, slope * (slope + x)},
                   (chance){small, log_density - vec_log(hazard), hazard, hazard * excess});
}

/* q = exp(−u) for u = exp(η). While u is small, p = u (1 − shortfall). */
INLINE chances cloglog(vec eta)
{
    const vec u = vec_exp(vec_min(vec_splat(600), eta)), bounded = vec_min(vec_splat(700), u);
    const mask is_small = u < 0.5;
    const vec q = vec_exp(-bounded), shortfall = vec_exp_shortfall(vec_min(vec_splat(0.5), u));
    const vec lost = vec_select(is_small, shortfall, q), kept = 1 - lost;
    const vec slope = vec_select(is_small, q, bounded * q) / kept;
    const chance p = {vec_select(is_small, u * kept, kept), vec_log1p(-lost) + vec_select(is_small, eta, 0 * eta),
                      slope, slope * vec_select(is_small, shortfall / kept, slope + bounded - 1)};
    return (chances){p, {q, -u, u, u}};
}

INLINE chances inverse_link(int link, vec eta)
{
    return link == LINK_LOGIT ? logit(eta) : link == LINK_PROBIT ? probit(eta) : cloglog(eta);
}

#endif
