/* The losses of the regularised and the shrunken leader (rules.h) over one step of the scan. */
#ifndef INSTFAST_REGULARISED_H
#define INSTFAST_REGULARISED_H

#include "online/leaders/leaders.h"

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

/* ---- projections: w = project(F × pace) ---- */

INLINE vec pace_at(const pricing *job, ptrdiff_t t)
{
    return -1 / (job->rule->max_norm * vec_sqrt(vec_max(job->before + (double)t, vec_splat(1))));
}

/* NaN where the point to project overflows. */
INLINE vec unless_overflow(vec paid, vec norm, vec pace)
{
    return vec_select(norm * pace >= -DBL_MAX, paid, vec_splat(NAN));
}

static double price_one_lane(const pricing *job, ptrdiff_t t, int lane)
{
    const step *rounds = job->rounds;
    const ptrdiff_t d = rounds->d;
    double *w = (double *)job->room, loss = 0;
    (void)lane; /* if there is only one */
    for (ptrdiff_t c = 0; c < d; c++)
        w[c] = 0 - LANE(rounds->sums[t * d + c], lane);
    rule_decide(job->rule, job->set, w, LANE(job->before, lane) + (double)t, w);
    for (ptrdiff_t c = 0; c < d; c++)
        loss += w[c] * LANE(rounds->losses[t * d + c], lane);
    return loss;
}

static void regularised_on_any_set(const pricing *job, vec *paid)
{
    for (ptrdiff_t t = 0; t < job->rounds->count; t++) {
        paid[t] = vec_splat(0);
        for (int lane = 0; lane < job->n_lanes; lane++)
            LANE(paid[t], lane) = price_one_lane(job, t, lane);
    }
}

static void regularised_on_box(const pricing *job, vec *restrict paid)
{
    const ptrdiff_t d = job->set->dim;
    const step *rounds = job->rounds;
    const double *lower = job->set->parameters, *upper = lower + d;
    for (ptrdiff_t t = 0; t < rounds->count; t++) {
        const vec *sum = rounds->sums + t * d, *loss = rounds->losses + t * d, pace = pace_at(job, t);
        vec price = vec_splat(0);
        for (ptrdiff_t c = 0; c < d; c++) {
            const vec w = vec_min(vec_max(sum[c] * pace, vec_splat(lower[c])), vec_splat(upper[c]));
            price = multiply_add(w, loss[c], price);
        }
        paid[t] = unless_overflow(price, rounds->norm[t], pace);
    }
}

/* `simplex_project` in every lane. A lane's level stays as it is once it drops no more entries. */
static void regularised_on_simplex(const pricing *job, vec *restrict paid)
{
    const ptrdiff_t d = job->set->dim;
    const step *rounds = job->rounds;
    const vec zero = vec_splat(0), one = vec_splat(1);
    vec *restrict heights = job->room;
    for (ptrdiff_t t = 0; t < rounds->count; t++)
        paid[t] = pace_at(job, t);
    for (ptrdiff_t t = 0; t < rounds->count; t++) {
        const vec *sum = rounds->sums + t * d, *loss = rounds->losses + t * d, pace = paid[t];
        vec least = sum[0], level = -one, before = vec_splat((double)d + 1), price = zero;
        for (ptrdiff_t c = 1; c < d; c++)
            least = vec_min(sum[c], least);
        for (ptrdiff_t c = 0; c < d; c++)
            heights[c] = vec_max((sum[c] - least) * pace, -one);
        for (;;) {
            vec total = -one, above = zero;
            for (ptrdiff_t c = 0; c < d; c++) {
                total += vec_select(heights[c] > level, heights[c], zero);
                above += vec_select(heights[c] > level, one, zero);
            }
            const mask rising = above < before;
            if (!mask_any(rising))
                break;
            level = vec_select(rising, total / above, level);
            before = vec_select(rising, above, zero);
        }
        for (ptrdiff_t c = 0; c < d; c++)
            price = multiply_add(vec_max(heights[c] - level, zero), loss[c], price);
        paid[t] = unless_overflow(price, rounds->norm[t], pace);
    }
}

/* `ellipsoid_nearest` for one round in every lane. */
typedef struct {
    vec *pull, *cost; /* along each axis: a y, and the loss of r = 1 */
    vec multiplier;
    mask open; /* the lanes that have not converged */
} newton;

/* Returns the price in the lanes that need no iteration. */
INLINE vec start_newton(const pricing *job, ptrdiff_t t, ptrdiff_t d, newton *search)
{
    const ellipsoid shape = ellipsoid_of(job->set);
    const vec *sum = job->rounds->sums + t * d, *loss = job->rounds->losses + t * d;
    const vec zero = vec_splat(0), pace = pace_at(job, t);
    vec gauge = zero, square = zero, moment = zero, price = zero;
    for (ptrdiff_t i = 0; i < d; i++) {
        const double a = shape.radii[i];
        vec y = zero, cost = zero;
        for (ptrdiff_t c = 0; c < d; c++) {
            y = multiply_add(vec_splat(shape.axes[i * d + c]), sum[c] * pace, y);
            cost = multiply_add(vec_splat(shape.axes[i * d + c]), loss[c], cost);
        }
        price = multiply_add(y, cost, price);
        y *= 1 / shape.size;
        const vec pull = search->pull[i] = a * y, ratio = y * (1 / a);
        search->cost[i] = cost * (a * shape.size);
        gauge = multiply_add(ratio, ratio, gauge);
        square = multiply_add(pull, pull, square);
        moment = multiply_add(pull * a, pull * a, moment);
    }
    search->multiplier = vec_max(vec_sqrt(square) - moment / square, zero);
    search->open = (gauge > 1) & (square < 0x1p400);
    if (mask_any((square < 0x1p400) == 0))
        for (int lane = 0; lane < LANES; lane++)
            if (!(LANE(square, lane) < 0x1p400))
                LANE(price, lane) = price_one_lane(job, t, lane);
    return price;
}

INLINE void newton_step(const double *a, ptrdiff_t d, newton *search, vec *paid)
{
    vec square = vec_splat(0), slope = square, price = square, price_slope = square, inverse = square;
    for (ptrdiff_t i = 0; i < d; i++) {
        inverse = 1 / (a[i] * a[i] + search->multiplier);
        const vec r = search->pull[i] * inverse, fall = r * inverse;
        square = multiply_add(r, r, square);
        slope = multiply_add(r, fall, slope);
        price = multiply_add(r, search->cost[i], price);
        price_slope = multiply_add(fall, search->cost[i], price_slope);
    }
    const vec excess = vec_sqrt(square) - 1, run = square / slope, rise = excess * run;
    const mask linear = vec_abs(rise) * inverse < 1e-8;
    *paid = vec_select(search->open, vec_select(linear, multiply_add(-rise, price_slope, price), price), *paid);
    search->multiplier = multiply_add(excess, run, search->multiplier);
    search->open &= (linear == 0) & (square > 1 + 4 * DBL_EPSILON);
}

/* Several rounds take their steps in turn, so that their divisions overlap. */
static void regularised_on_ellipsoid(const pricing *job, vec *restrict paid)
{
    const ptrdiff_t d = job->set->dim;
    const double *radii = ellipsoid_of(job->set).radii;
    for (ptrdiff_t t = 0, count = job->rounds->count; t < count; t += NEWTON_TILE) {
        const ptrdiff_t height = count - t < NEWTON_TILE ? count - t : NEWTON_TILE;
        newton searches[NEWTON_TILE];
        for (ptrdiff_t i = 0; i < height; i++) {
            searches[i].pull = job->room + (2 * i + 1) * d;
            searches[i].cost = searches[i].pull + d;
            paid[t + i] = start_newton(job, t + i, d, searches + i);
        }
        for (int iteration = 0, stepped = 1; stepped && iteration < 200; iteration++) {
            stepped = 0;
            for (ptrdiff_t i = 0; i < height; i++)
                if (mask_any(searches[i].open)) {
                    newton_step(radii, d, searches + i, paid + t + i);
                    stepped = 1;
                }
        }
    }
}

static rule_kernel *rule_kernel_for(const decision_rule *rule, const convex_set *set)
{
    switch (set->kind) {
    case SET_BALL:
        return rule->kind == RULE_SHRUNKEN ? shrunken_on_ball : regularised_on_ball;
    case SET_SIMPLEX:
        return regularised_on_simplex;
    case SET_BOX:
        return regularised_on_box;
    case SET_ELLIPSOID:
        return regularised_on_ellipsoid;
    default:
        return regularised_on_any_set;
    }
}

#endif
