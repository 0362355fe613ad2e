/* The decision sets, one point at a time. Decisions come from the drivers' calls, and drivers never fuse a
 * multiply with an add, so a decision has the same bits on every instruction set. None of them allocates.
 *
 * A new set adds a kind in convex.h, its cases here and its kernel in leaders.h.
 */
#ifndef INSTFAST_SETS_H
#define INSTFAST_SETS_H

#include "online/sets/convex.h"
#include "online/sets/ellipsoid.h"
#include "online/sets/lp_ball.h"
#include "online/sets/polytope.h"

/* ---- ball: the radius ---- */

static inline void ball_argmax(const convex_set *set, const double *theta, double *w)
{
    const scaled_norm norm = norm_of(theta, set->dim, 1);
    const double radius = set->parameters[0], length = norm.length > 0 ? norm.length : 1;
    for (ptrdiff_t c = 0; c < set->dim; c++)
        w[c] = theta[c] * norm.scale / length * radius;
}

static inline double ball_support(const convex_set *set, const double *theta)
{
    const scaled_norm norm = norm_of(theta, set->dim, 1);
    return norm.length / norm.scale * set->parameters[0];
}

static inline void ball_project(const convex_set *set, const double *point, double *w)
{
    const scaled_norm norm = norm_of(point, set->dim, 1);
    if (norm.length / norm.scale > set->parameters[0])
        ball_argmax(set, point, w);
    else
        copy_point(point, set->dim, w);
}

/* ---- simplex ---- */

static inline double simplex_support(const convex_set *set, const double *theta)
{
    double largest = theta[0];
    for (ptrdiff_t c = 1; c < set->dim; c++)
        largest = theta[c] > largest ? theta[c] : largest;
    return largest;
}

static inline void simplex_argmax(const convex_set *set, const double *theta, double *w)
{
    ptrdiff_t leader = 0, first_nonzero = 0;
    const double largest = simplex_support(set, theta);
    while (theta[leader] < largest)
        leader++;
    while (first_nonzero < set->dim && theta[first_nonzero] == 0)
        first_nonzero++;
    const double share = first_nonzero == set->dim ? 1.0 / (double)set->dim : 0;
    for (ptrdiff_t c = 0; c < set->dim; c++)
        w[c] = share;
    if (share == 0)
        w[leader] = 1;
}

/* The level at which the parts of x (or |x|) above it add up to `total`, raised until it drops no more
 * entries (Michelot). Entries are measured from the largest, so a large common offset cancels exactly
 * and the level is at least −total. */
SPECIALISED double level_below(double largest, const double *x, ptrdiff_t d, int magnitudes, double total)
{
    double level = -total;
    for (ptrdiff_t before = d + 1;;) {
        double sum = 0;
        ptrdiff_t above = 0;
        for (ptrdiff_t c = 0; c < d; c++) {
            const double height = (magnitudes ? fabs(x[c]) : x[c]) - largest;
            if (height > level) {
                sum += height;
                above++;
            }
        }
        if (above >= before)
            return level;
        level = (sum - total) / (double)above;
        before = above;
    }
}

static inline void simplex_project(const convex_set *set, const double *point, double *w)
{
    const double largest = simplex_support(set, point), level = level_below(largest, point, set->dim, 0, 1);
    for (ptrdiff_t c = 0; c < set->dim; c++)
        w[c] = point[c] - largest > level ? point[c] - largest - level : 0;
}

/* ---- box: the lower corner, the upper corner and the centre ---- */

static inline double box_support(const convex_set *set, const double *theta)
{
    const double *lower = set->parameters, *upper = lower + set->dim;
    double sum = 0;
    for (ptrdiff_t c = 0; c < set->dim; c++)
        sum += theta[c] * (theta[c] > 0 ? upper[c] : lower[c]);
    return sum;
}

static inline void box_argmax(const convex_set *set, const double *theta, double *w)
{
    const double *lower = set->parameters, *upper = lower + set->dim, *centre = upper + set->dim;
    if (is_origin(theta, set->dim))
        copy_point(centre, set->dim, w);
    else
        for (ptrdiff_t c = 0; c < set->dim; c++)
            w[c] = theta[c] > 0 ? upper[c] : lower[c];
}

static inline void box_project(const convex_set *set, const double *point, double *w)
{
    const double *lower = set->parameters, *upper = lower + set->dim;
    for (ptrdiff_t c = 0; c < set->dim; c++) {
        const double raised = point[c] < lower[c] ? lower[c] : point[c];
        w[c] = raised > upper[c] ? upper[c] : raised;
    }
}

/* ---- L1 ball: the radius ---- */

static inline double l1_ball_support(const convex_set *set, const double *theta)
{
    return largest_magnitude(theta, set->dim) * set->parameters[0];
}

static inline void l1_ball_argmax(const convex_set *set, const double *theta, double *w)
{
    const double largest = largest_magnitude(theta, set->dim);
    ptrdiff_t leader = 0;
    while (fabs(theta[leader]) < largest)
        leader++;
    const double entry = largest > 0 ? copysign(set->parameters[0], theta[leader]) : 0;
    for (ptrdiff_t c = 0; c < set->dim; c++)
        w[c] = c == leader ? entry : 0;
}

static inline void l1_ball_project(const convex_set *set, const double *point, double *w)
{
    const double radius = set->parameters[0];
    double norm = 0;
    for (ptrdiff_t c = 0; c < set->dim; c++)
        norm += fabs(point[c]);
    if (norm <= radius) {
        copy_point(point, set->dim, w);
        return;
    }
    const double largest = largest_magnitude(point, set->dim);
    const double level = level_below(largest, point, set->dim, 1, radius);
    for (ptrdiff_t c = 0; c < set->dim; c++) {
        const double height = fabs(point[c]) - largest;
        w[c] = height > level ? copysign(height - level, point[c]) : 0;
    }
}

/* ---- any set; the output may be the input ---- */

/* Whether `count` parameters are what this kind of set takes in this dimension. */
static inline int set_is_complete(const convex_set *set, ptrdiff_t count)
{
    switch (set->kind) {
    case SET_BALL:
    case SET_L1_BALL:
        return count == 1;
    case SET_SIMPLEX:
        return count == 0;
    case SET_ELLIPSOID:
        return ellipsoid_is_complete(set, count);
    case SET_BOX:
        return count == 3 * set->dim;
    case SET_LP_BALL:
        return count == 2;
    case SET_POLYTOPE:
        return polytope_is_complete(set, count);
    default:
        return 0;
    }
}

static inline double set_support(const convex_set *set, const double *theta)
{
    switch (set->kind) {
    case SET_BALL:
        return ball_support(set, theta);
    case SET_SIMPLEX:
        return simplex_support(set, theta);
    case SET_ELLIPSOID:
        return ellipsoid_support(set, theta);
    case SET_BOX:
        return box_support(set, theta);
    case SET_L1_BALL:
        return l1_ball_support(set, theta);
    case SET_LP_BALL:
        return lp_ball_support(set, theta);
    default:
        return polytope_support(set, theta);
    }
}

static inline void set_argmax(const convex_set *set, const double *theta, double *w)
{
    switch (set->kind) {
    case SET_BALL:
        ball_argmax(set, theta, w);
        break;
    case SET_SIMPLEX:
        simplex_argmax(set, theta, w);
        break;
    case SET_ELLIPSOID:
        ellipsoid_argmax(set, theta, w);
        break;
    case SET_BOX:
        box_argmax(set, theta, w);
        break;
    case SET_L1_BALL:
        l1_ball_argmax(set, theta, w);
        break;
    case SET_LP_BALL:
        lp_ball_argmax(set, theta, w);
        break;
    default:
        polytope_argmax(set, theta, w);
        break;
    }
}

static inline void set_project(const convex_set *set, const double *point, double *w)
{
    switch (set->kind) {
    case SET_BALL:
        ball_project(set, point, w);
        break;
    case SET_SIMPLEX:
        simplex_project(set, point, w);
        break;
    case SET_ELLIPSOID:
        ellipsoid_project(set, point, w);
        break;
    case SET_BOX:
        box_project(set, point, w);
        break;
    case SET_L1_BALL:
        l1_ball_project(set, point, w);
        break;
    case SET_LP_BALL:
        lp_ball_project(set, point, w);
        break;
    default:
        polytope_project(set, point, w);
        break;
    }
}

#endif
