/* The decision sets, one point at a time. Only drivers call these, and drivers never fuse a multiply
 * with an add, so a decision has the same bits on every instruction set.
 *
 * A new set adds a kind, its cases here and its kernel in leaders.h.
 */
#ifndef INSTFAST_SETS_H
#define INSTFAST_SETS_H

#include <math.h>
#include <stddef.h>

enum set_kind { SET_BALL, SET_SIMPLEX, SET_KINDS };

typedef struct {
    int kind;
    ptrdiff_t dim;
    double diameter, curvature;
    const double *parameters; /* ball: the radius */
} convex_set;

static inline ptrdiff_t set_parameter_count(const convex_set *set) { return set->kind == SET_BALL; }

/* A sum of squares in this range has lost nothing to underflow, and its products cannot overflow. */
#define SQUARE_LOW 0x1p-600
#define SQUARE_HIGH 0x1p600

static inline int square_is_safe(double square) { return square >= SQUARE_LOW && square <= SQUARE_HIGH; }

/* ‖x‖ = length / scale, where scale is a power of two that keeps the squares of x × scale in range. */
typedef struct {
    double length, scale;
} scaled_norm;

/* Four running sums, so that the additions overlap. */
static inline double sum_of_squares(const double *x, ptrdiff_t d, ptrdiff_t stride, double scale)
{
    double sums[4] = {0};
    ptrdiff_t c = 0;
    for (; c + 4 <= d; c += 4)
        for (int i = 0; i < 4; i++)
            sums[i] += (x[(c + i) * stride] * scale) * (x[(c + i) * stride] * scale);
    for (; c < d; c++)
        sums[0] += (x[c * stride] * scale) * (x[c * stride] * scale);
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

static inline scaled_norm norm_of(const double *x, ptrdiff_t d, ptrdiff_t stride)
{
    double square = sum_of_squares(x, d, stride, 1), scale = 1;
    if (!square_is_safe(square)) {
        scale = square < 1 ? 0x1p700 : 0x1p-700;
        square = sum_of_squares(x, d, stride, scale);
    }
    return (scaled_norm){sqrt(square), scale};
}

/* ---- ball ---- */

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
        for (ptrdiff_t c = 0; c < set->dim; c++)
            w[c] = point[c];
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

/* w = (point − level)₊, with the level raised until it drops no more entries (Michelot). Entries are
 * measured from the largest, so a large common offset cancels exactly and the level is at least −1. */
static inline void simplex_project(const convex_set *set, const double *point, double *w)
{
    const double largest = simplex_support(set, point);
    double level = -1;
    for (ptrdiff_t before = set->dim + 1;;) {
        double sum = 0;
        ptrdiff_t above = 0;
        for (ptrdiff_t c = 0; c < set->dim; c++)
            if (point[c] - largest > level) {
                sum += point[c] - largest;
                above++;
            }
        if (above >= before)
            break;
        level = (sum - 1) / (double)above;
        before = above;
    }
    for (ptrdiff_t c = 0; c < set->dim; c++)
        w[c] = point[c] - largest > level ? point[c] - largest - level : 0;
}

/* ---- any set; the output may be the input ---- */

static inline double set_support(const convex_set *set, const double *theta)
{
    return set->kind == SET_BALL ? ball_support(set, theta) : simplex_support(set, theta);
}

static inline void set_argmax(const convex_set *set, const double *theta, double *w)
{
    if (set->kind == SET_BALL)
        ball_argmax(set, theta, w);
    else
        simplex_argmax(set, theta, w);
}

static inline void set_project(const convex_set *set, const double *point, double *w)
{
    if (set->kind == SET_BALL)
        ball_project(set, point, w);
    else
        simplex_project(set, point, w);
}

#endif
