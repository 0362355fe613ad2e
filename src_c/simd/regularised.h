/* The losses of the regularised and the shrunken leader (rules.h) over one step of the scan. */
#ifndef INSTFAST_REGULARISED_H
#define INSTFAST_REGULARISED_H

#include "leaders.h"

/* a b + c, fused or not alike wherever it is inlined, which the compiler's own contraction does not promise. */
INLINE vec multiply_add(vec a, vec b, vec c)
{
#if LANES == 8 && defined(__AVX512F__)
    return _mm512_fmadd_pd(a, b, c);
#elif LANES == 4 && defined(__AVX2__)
    return _mm256_fmadd_pd(a, b, c);
#elif defined(FP_FAST_FMA) || defined(__aarch64__)
    for (int i = 0; i < LANES; i++)
        LANE(c, i) = fma(LANE(a, i), LANE(b, i), LANE(c, i));
    return c;
#else
    return a * b + c;
#endif
}

typedef struct {
    const convex_set *set;
    const decision_rule *rule;
    const step *rounds;
    vec before;        /* the rounds that each lane played before this step */
    ptrdiff_t n_lanes; /* in use */
    vec *room;         /* for pricing_room(d) vectors */
} pricing;

/* Sets paid[t] = <f, w>. */
typedef void rule_kernel(const pricing *job, vec *paid);

static void shrunken_on_ball(const pricing *job, vec *restrict paid)
{
    const step *rounds = job->rounds;
    const double radius = job->set->parameters[0], unit = 1 / job->rule->max_norm, horizon = job->rule->horizon;
    vec round = job->before;
    for (ptrdiff_t t = 0; t < rounds->count; t++) {
        round += 1;
        const vec q = vec_min(rounds->norm[t] * unit, vec_splat(FAR_AWAY));
        const vec cushion = vec_select(round == horizon, round, round + 2);
        paid[t] = -radius * rounds->along[t] * (q / vec_sqrt(multiply_add(q, q, cushion)));
    }
}

/* Most rounds project onto the boundary, and then need neither root nor division. */
static void regularised_on_ball(const pricing *job, vec *restrict paid)
{
    const step *rounds = job->rounds;
    const double radius = job->set->parameters[0], unit = 1 / job->rule->max_norm, curvature = 1 / radius;
    vec before = job->before;
    for (ptrdiff_t t = 0; t < rounds->count; t++, before += 1) {
        const vec q = rounds->norm[t] * unit * curvature;
        const mask inside = q * q < before;
        paid[t] = -radius * rounds->along[t];
        if (mask_any(inside))
            paid[t] *= vec_select(inside, q / vec_sqrt(before), vec_splat(1));
    }
}

/* One lane at a time. */
static void regularised_on_any_set(const pricing *job, vec *paid)
{
    const step *rounds = job->rounds;
    const ptrdiff_t d = rounds->d;
    double *w = (double *)job->room;
    for (ptrdiff_t t = 0; t < rounds->count; t++) {
        paid[t] = vec_splat(0);
        for (int lane = 0; lane < job->n_lanes; lane++) {
            double loss = 0;
            for (ptrdiff_t c = 0; c < d; c++)
                w[c] = 0 - LANE(rounds->sums[t * d + c], lane);
            rule_decide(job->rule, job->set, w, LANE(job->before, lane) + (double)t, w);
            for (ptrdiff_t c = 0; c < d; c++)
                loss += w[c] * LANE(rounds->losses[t * d + c], lane);
            LANE(paid[t], lane) = loss;
        }
    }
}

static rule_kernel *rule_kernel_for(const decision_rule *rule, const convex_set *set)
{
    if (rule->kind == RULE_SHRUNKEN)
        return shrunken_on_ball;
    return set->kind == SET_BALL ? regularised_on_ball : regularised_on_any_set;
}

#endif
