/* Where sets and learners meet: the scan fills a `step`, the set's kernel prices its leaders, and the
 * learner keeps the tally. There is one indirect call per step. */
#ifndef INSTFAST_LEADERS_H
#define INSTFAST_LEADERS_H

#include "simd/elementary.h"
#include "online/leaders/scan.h"
#include "simd/vec.h"

/* `count` consecutive rounds in each lane. Index t of a sum means "before round t", and goes up to count. */
typedef struct {
    vec square[SCAN_MAX_STEP + 1], norm[SCAN_MAX_STEP + 1]; /* ‖F‖², which may be out of range, and ‖F‖ */
    vec along[SCAN_MAX_STEP]; /* <f, F> / ‖F‖, or 0 where F = 0 */
    vec *losses, *sums;       /* f and F, as [t * d + column] */
    ptrdiff_t count, d;
} step;

/* Sets paid[t] = <f, argmax(−F)>, and returns how many of the rounds changed the leading vertex. */
typedef vec leader_kernel(const convex_set *set, const step *rounds, vec *paid);

static vec ball_leaders(const convex_set *set, const step *rounds, vec *paid)
{
    const double radius = set->parameters[0];
    for (ptrdiff_t t = 0; t < rounds->count; t++)
        paid[t] = -radius * rounds->along[t];
    return vec_splat(0);
}

/* ---- curved sets ---- */

/* ‖R x‖² and <R f, R x> for the triangular factor R, where x is F, or F / norm if `normalise`. */
INLINE vec ellipsoid_products(const double *factor, const vec *loss, const vec *sum, ptrdiff_t d, int normalise,
                              vec norm, vec *square)
{
    vec dot = vec_splat(0);
    *square = dot;
    for (ptrdiff_t i = 0; i < d; i++) {
        vec mapped_sum = vec_splat(0), mapped_loss = mapped_sum;
        for (ptrdiff_t c = 0; c <= i; c++) {
            mapped_sum += factor[i * d + c] * (normalise ? sum[c] / norm : sum[c]);
            mapped_loss += factor[i * d + c] * loss[c];
        }
        *square += mapped_sum * mapped_sum;
        dot += mapped_sum * mapped_loss;
    }
    return dot;
}

/* Price round t again from the direction of F, in just the lanes where a product is out of range. */
static void ellipsoid_rescue(const convex_set *set, const step *rounds, ptrdiff_t t, vec square, vec *paid)
{
    const ellipsoid shape = ellipsoid_of(set);
    const ptrdiff_t d = set->dim;
    const mask unsafe = (square < SQUARE_LOW) | (square > SQUARE_HIGH) | (paid[t] * 0 != 0);
    if (!mask_any(unsafe))
        return;
    const vec dot = ellipsoid_products(shape.factor, rounds->losses + t * d, rounds->sums + t * d, d, 1,
                                       rounds->norm[t], &square);
    const vec price = vec_select(rounds->norm[t] == 0, vec_splat(0), dot / vec_sqrt(square) * -shape.size);
    paid[t] = vec_select(unsafe, price, paid[t]);
}

static vec ellipsoid_leaders(const convex_set *set, const step *rounds, vec *restrict paid)
{
    const ptrdiff_t d = set->dim;
    const ellipsoid shape = ellipsoid_of(set);
    const ptrdiff_t count = rounds->count;
    vec squares[SCAN_MAX_STEP], least = vec_splat(1), most = least, total = least;
    for (ptrdiff_t t = 0; t < count; t++) {
        vec square;
        const vec dot =
            ellipsoid_products(shape.factor, rounds->losses + t * d, rounds->sums + t * d, d, 0, least, &square);
        total += paid[t] = dot * (vec_sqrt(square) * (-1 / square)) * shape.size; /* root and division overlap */
        squares[t] = square;
        least = vec_min(square, least);
        most = vec_max(square, most);
    }
    if (mask_any((least < SQUARE_LOW) | (most > SQUARE_HIGH) | (total * 0 != 0)))
        for (ptrdiff_t t = 0; t < count; t++)
            ellipsoid_rescue(set, rounds, t, squares[t], paid);
    return vec_splat(0);
}

/* lp_ball.h has the formula. Each stage runs over all rounds, so that their long chains overlap. */
static vec lp_ball_leaders(const convex_set *set, const step *rounds, vec *paid)
{
    const ptrdiff_t d = set->dim, count = rounds->count;
    const double radius = set->parameters[0], p = set->parameters[1], exponent = 1 / (p - 1);
    const vec zero = vec_splat(0);
    vec largest[SCAN_MAX_STEP], total[SCAN_MAX_STEP], ratios[SCAN_MAX_STEP], logs[SCAN_MAX_STEP];
    for (ptrdiff_t t = 0; t < count; t++) {
        largest[t] = vec_splat(DBL_MIN * DBL_EPSILON);
        paid[t] = total[t] = zero;
        for (ptrdiff_t c = 0; c < d; c++)
            largest[t] = vec_max(vec_abs(rounds->sums[t * d + c]), largest[t]);
    }
    for (ptrdiff_t c = 0; c < d; c++) {
        for (ptrdiff_t t = 0; t < count; t++) {
            ratios[t] = vec_abs(rounds->sums[t * d + c]) / largest[t];
            logs[t] = vec_log(vec_max(ratios[t], vec_splat(DBL_MIN))) * exponent;
        }
        for (ptrdiff_t t = 0; t < count; t++) {
            const vec power = vec_select(ratios[t] > 0, vec_exp(logs[t]), zero);
            total[t] += power * ratios[t];
            paid[t] += vec_select(rounds->sums[t * d + c] < 0, power, -power) * rounds->losses[t * d + c];
        }
    }
    for (ptrdiff_t t = 0; t < count; t++)
        logs[t] = vec_log(vec_max(total[t], vec_splat(1))) * (-1 / p);
    for (ptrdiff_t t = 0; t < count; t++)
        paid[t] = paid[t] * vec_exp(logs[t]) * radius;
    return zero;
}

/* ---- sets with vertices: leaders[t] labels the decision before round t ---- */

INLINE vec one_where(mask condition)
{
#if LANES == 1
    return condition != 0;
#else
    return (vec)(condition & (mask)vec_splat(1));
#endif
}

INLINE int visits_centre(const step *rounds)
{
    mask found = rounds->norm[0] == 0;
    for (ptrdiff_t t = 1; t <= rounds->count; t++)
        found |= rounds->norm[t] == 0;
    return mask_any(found);
}

INLINE void label_centre(const step *rounds, double label, vec *leaders)
{
    for (ptrdiff_t t = 0; t <= rounds->count; t++)
        leaders[t] = vec_select(rounds->norm[t] == 0, vec_splat(label), leaders[t]);
}

INLINE vec count_switches(const step *rounds, const vec *leaders)
{
    vec switches = vec_splat(0);
    for (ptrdiff_t t = 0; t < rounds->count; t++)
        switches += one_where(leaders[t + 1] != leaders[t]);
    return switches;
}

/* The first column of least sum, and its loss. */
INLINE vec simplex_leader(const vec *sum, const vec *loss, ptrdiff_t d, vec *paid)
{
    vec least = sum[0], picked = loss[0], leader = vec_splat(0);
    for (ptrdiff_t c = 1; c < d; c++) {
        const mask ahead = sum[c] < least;
        leader = vec_select(ahead, vec_splat((double)c), leader);
        picked = vec_select(ahead, loss[c], picked);
        least = vec_min(sum[c], least);
    }
    *paid = picked;
    return leader;
}

static vec simplex_leaders(const convex_set *set, const step *rounds, vec *restrict paid)
{
    const ptrdiff_t d = set->dim;
    const ptrdiff_t count = rounds->count;
    const vec *sums = rounds->sums, *losses = rounds->losses;
    vec leaders[SCAN_MAX_STEP + 1], unused;
    for (ptrdiff_t t = 0; t < count; t++)
        leaders[t] = simplex_leader(sums + t * d, losses + t * d, d, paid + t);
    leaders[count] = simplex_leader(sums + count * d, sums, d, &unused);
    if (set->dim > 1 && visits_centre(rounds)) {
        label_centre(rounds, -1, leaders);
        for (ptrdiff_t t = 0; t < count; t++) {
            vec mean = vec_splat(0);
            for (ptrdiff_t c = 0; c < d; c++)
                mean += losses[t * d + c] / (double)d;
            paid[t] = vec_select(leaders[t] < 0, mean, paid[t]);
        }
    }
    return count_switches(rounds, leaders);
}

/* The first column c of largest |F|, labelled ±(c + 1) by the sign of −F, and its loss with that sign.
 * The centre is labelled 0 and costs nothing. */
INLINE vec l1_ball_leader(const vec *sum, const vec *loss, ptrdiff_t d, vec *paid)
{
    vec largest = vec_abs(sum[0]), leading_sum = sum[0], picked = loss[0], leader = vec_splat(1);
    for (ptrdiff_t c = 1; c < d; c++) {
        const mask ahead = vec_abs(sum[c]) > largest;
        leader = vec_select(ahead, vec_splat((double)(c + 1)), leader);
        picked = vec_select(ahead, loss[c], picked);
        leading_sum = vec_select(ahead, sum[c], leading_sum);
        largest = vec_max(vec_abs(sum[c]), largest);
    }
    const vec sign = one_where(leading_sum < 0) - one_where(leading_sum > 0);
    *paid = sign * picked;
    return sign * leader;
}

static vec l1_ball_leaders(const convex_set *set, const step *rounds, vec *restrict paid)
{
    const ptrdiff_t d = set->dim;
    const ptrdiff_t count = rounds->count;
    const double radius = set->parameters[0];
    const vec *sums = rounds->sums, *losses = rounds->losses;
    vec leaders[SCAN_MAX_STEP + 1], unit_price;
    for (ptrdiff_t t = 0; t < count; t++) {
        leaders[t] = l1_ball_leader(sums + t * d, losses + t * d, d, &unit_price);
        paid[t] = unit_price * radius;
    }
    leaders[count] = l1_ball_leader(sums + count * d, sums, d, &unit_price);
    return count_switches(rounds, leaders);
}

INLINE vec box_entry(const convex_set *set, const step *rounds, ptrdiff_t t, ptrdiff_t c, ptrdiff_t d, int centred)
{
    const double *lower = set->parameters, *upper = lower + d, *centre = upper + d;
    const vec corner = vec_select(rounds->sums[t * d + c] < 0, vec_splat(upper[c]), vec_splat(lower[c]));
    return centred ? vec_select(rounds->norm[t] == 0, vec_splat(centre[c]), corner) : corner;
}

/* A box has too many vertices to label, so its decisions are compared entry by entry. */
INLINE vec box_corners(const convex_set *set, const step *rounds, vec *restrict paid, ptrdiff_t d, int centred)
{
    vec switches = vec_splat(0);
    for (ptrdiff_t t = 0, count = rounds->count; t < count; t++) {
        vec price = vec_splat(0);
        mask moved = price != 0;
        for (ptrdiff_t c = 0; c < d; c++) {
            const vec entry = box_entry(set, rounds, t, c, d, centred);
            price += entry * rounds->losses[t * d + c];
            moved |= entry != box_entry(set, rounds, t + 1, c, d, centred);
        }
        paid[t] = price;
        switches += one_where(moved);
    }
    return switches;
}

static vec box_leaders(const convex_set *set, const step *rounds, vec *restrict paid)
{
    const ptrdiff_t d = set->dim;
    return visits_centre(rounds) ? box_corners(set, rounds, paid, d, 1) : box_corners(set, rounds, paid, d, 0);
}

/* The first vertex of least <v, F>, in `height` rounds side by side. Each product is rounded, so that near
 * ties fall as they do in polytope.h. */
INLINE void polytope_tile(int height, const polytope *shape, const vec *sums, ptrdiff_t d, vec *leaders)
{
    vec least[4], leader[4];
    UNROLL for (int i = 0; i < height; i++) {
        least[i] = vec_splat(INFINITY);
        leader[i] = vec_splat(0);
    }
    for (ptrdiff_t v = 0; v < shape->n_vertices; v++) {
        const double *vertex = shape->scaled + v * d;
        vec dot[4];
        UNROLL for (int i = 0; i < height; i++)
            dot[i] = rounded_product(sums[i * d], vertex[0]);
        for (ptrdiff_t c = 1; c < d; c++)
            UNROLL for (int i = 0; i < height; i++)
                dot[i] += rounded_product(sums[i * d + c], vertex[c]);
        UNROLL for (int i = 0; i < height; i++) {
            leader[i] = vec_select(dot[i] < least[i], vec_splat((double)v), leader[i]);
            least[i] = vec_min(dot[i], least[i]);
        }
    }
    UNROLL for (int i = 0; i < height; i++)
        leaders[i] = leader[i];
}

static vec polytope_leaders(const convex_set *set, const step *rounds, vec *restrict paid)
{
    const ptrdiff_t d = set->dim;
    const polytope shape = polytope_of(set);
    vec leaders[SCAN_MAX_STEP + 1];
    ptrdiff_t t = 0;
    for (; t + 3 <= rounds->count; t += 4)
        polytope_tile(4, &shape, rounds->sums + t * d, d, leaders + t);
    for (; t <= rounds->count; t++)
        polytope_tile(1, &shape, rounds->sums + t * d, d, leaders + t);
    label_centre(rounds, (double)shape.centre, leaders);
    for (t = 0; t < rounds->count; t++) {
        const double *points[LANES];
        vec price = vec_splat(0), entry = price;
        UNROLL for (int lane = 0; lane < LANES; lane++)
            points[lane] = shape.points + (ptrdiff_t)LANE(leaders[t], lane) * d;
        for (ptrdiff_t c = 0; c < d; c++) {
            UNROLL for (int lane = 0; lane < LANES; lane++)
                LANE(entry, lane) = points[lane][c];
            price += entry * rounds->losses[t * d + c];
        }
        paid[t] = price;
    }
    return count_switches(rounds, leaders);
}

static const struct {
    leader_kernel *leaders;
    int reads_columns; /* if not, the scan may leave `losses` and `sums` unfilled */
} set_kernels[SET_KINDS] = {
    [SET_BALL] = {ball_leaders, 0},
    [SET_SIMPLEX] = {simplex_leaders, 1},
    [SET_ELLIPSOID] = {ellipsoid_leaders, 1},
    [SET_BOX] = {box_leaders, 1},
    [SET_L1_BALL] = {l1_ball_leaders, 1},
    [SET_LP_BALL] = {lp_ball_leaders, 1},
    [SET_POLYTOPE] = {polytope_leaders, 1},
};

#endif
