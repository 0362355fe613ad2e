/* The ellipsoid wᵀQw ≤ 1, held as `size` times one whose longest semi-axis is about 1. */
#ifndef INSTFAST_ELLIPSOID_H
#define INSTFAST_ELLIPSOID_H

#include "online/sets/convex.h"

enum { ELLIPSOID_DIM_LIMIT = 2048 }; /* two vectors live on the stack */

/* The parameters, in order. */
typedef struct {
    double size;          /* a power of two */
    const double *factor; /* d × d, lower triangular: Q⁻¹ = size² RᵀR */
    const double *axes;   /* d × d, orthonormal rows */
    const double *radii;  /* d semi-axes over size, the shortest last */
} ellipsoid;

static inline ellipsoid ellipsoid_of(const convex_set *set)
{
    const double *factor = set->parameters + 1;
    const ptrdiff_t area = set->dim * set->dim;
    return (ellipsoid){set->parameters[0], factor, factor + area, factor + 2 * area};
}

static inline int ellipsoid_is_complete(const convex_set *set, ptrdiff_t count)
{
    return set->dim <= ELLIPSOID_DIM_LIMIT && count == 1 + set->dim * (2 * set->dim + 1);
}

/* mapped = R θ × scale, and its norm. */
static inline scaled_norm ellipsoid_map(const convex_set *set, const double *theta, double *mapped)
{
    const ptrdiff_t d = set->dim;
    const double *factor = ellipsoid_of(set).factor, scale = norm_of(theta, d, 1).scale;
    double square = 0;
    for (ptrdiff_t i = 0; i < d; i++) {
        double sum = 0;
        for (ptrdiff_t c = 0; c <= i; c++)
            sum += factor[i * d + c] * (theta[c] * scale);
        mapped[i] = sum;
        square += sum * sum;
    }
    return (scaled_norm){sqrt(square), scale};
}

OWN_FRAME double ellipsoid_support(const convex_set *set, const double *theta)
{
    double mapped[ELLIPSOID_DIM_LIMIT];
    const scaled_norm norm = ellipsoid_map(set, theta, mapped);
    return norm.length * ellipsoid_of(set).size / norm.scale;
}

/* w = Q⁻¹θ / √(θᵀQ⁻¹θ) */
OWN_FRAME void ellipsoid_argmax(const convex_set *set, const double *theta, double *w)
{
    const ellipsoid shape = ellipsoid_of(set);
    const ptrdiff_t d = set->dim;
    double mapped[ELLIPSOID_DIM_LIMIT];
    const double length = ellipsoid_map(set, theta, mapped).length, inverse = length > 0 ? 1 / length : 0;
    for (ptrdiff_t c = 0; c < d; c++)
        w[c] = 0;
    for (ptrdiff_t i = 0; i < d; i++)
        for (ptrdiff_t c = 0; c <= i; c++)
            w[c] += shape.factor[i * d + c] * mapped[i];
    for (ptrdiff_t c = 0; c < d; c++)
        w[c] = w[c] * inverse * shape.size;
}

/* Along the axes, with semi-axes a and the point y, the nearest point is a r with r = a y / (a² + μ) and
 * ‖r‖ = 1. Since 1 / ‖r‖ is concave in μ, Newton's method rises to the root from any μ below it (Moré and
 * Sorensen, Computing a trust region step). Jensen's inequality gives such a start, close for far points. */
SPECIALISED void ellipsoid_nearest(const convex_set *set, const double *point, double *w, ptrdiff_t d,
                                   double *restrict pull, double *restrict inverse)
{
    const ellipsoid shape = ellipsoid_of(set);
    const double *a = shape.radii, shrink = 1 / shape.size;
    double gauge = 0, square = 0, moment = 0;
    for (ptrdiff_t i = 0; i < d; i++) {
        const double y = inner_product(shape.axes + i * d, point, d) * shrink, ratio = y * (1 / a[i]);
        pull[i] = a[i] * y;
        gauge += ratio * ratio;
        square += pull[i] * pull[i];
        moment += (pull[i] * pull[i]) * (a[i] * a[i]);
    }
    if (gauge <= 1) {
        copy_point(point, d, w);
        return;
    }
    if (!(square < 0x1p400)) { /* so far away that only its direction counts */
        ellipsoid_argmax(set, point, w);
        return;
    }
    double multiplier = sqrt(square) - moment / square, rise = 0;
    multiplier = multiplier > 0 ? multiplier : 0;
    for (int iteration = 0; iteration < 200; iteration++) {
        double slope = 0, bend = 0;
        square = 0;
        for (ptrdiff_t i = 0; i < d; i++)
            inverse[i] = 1 / (a[i] * a[i] + multiplier);
        for (ptrdiff_t i = 0; i < d; i++) {
            const double r = pull[i] * inverse[i];
            square += r * r;
            slope += r * r * inverse[i];
            bend += (r * r) * (inverse[i] * inverse[i]);
        }
        rise = (sqrt(square) - 1) * (square / slope);
        const double reach = fabs(rise) * inverse[d - 1];
        if (reach < 0.25) /* close enough for Chebyshev's third-order step */
            rise += (rise * rise) * (1.5 * (bend / slope - slope / square));
        if (reach < 4e-6) /* a quadratic last step is then exact to rounding */
            break;
        multiplier += rise;
        rise = 0;
        if (fabs(square - 1) <= 4 * DBL_EPSILON)
            break;
    }
    for (ptrdiff_t c = 0; c < d; c++)
        w[c] = 0;
    for (ptrdiff_t i = 0; i < d; i++) {
        const double change = rise * inverse[i];
        const double along = a[i] * shape.size * (pull[i] * inverse[i]) * (1 - (change - change * change));
        for (ptrdiff_t c = 0; c < d; c++)
            w[c] += along * shape.axes[i * d + c];
    }
}

OWN_FRAME void ellipsoid_project_any(const convex_set *set, const double *point, double *w)
{
    double pull[ELLIPSOID_DIM_LIMIT], inverse[ELLIPSOID_DIM_LIMIT];
    ellipsoid_nearest(set, point, w, set->dim, pull, inverse);
}

/* A constant dimension keeps the iteration in registers. */
OWN_FRAME void ellipsoid_project(const convex_set *set, const double *point, double *w)
{
    double pull[4], inverse[4];
    if (set->dim == 4)
        ellipsoid_nearest(set, point, w, 4, pull, inverse);
    else if (set->dim == 3)
        ellipsoid_nearest(set, point, w, 3, pull, inverse);
    else if (set->dim == 2)
        ellipsoid_nearest(set, point, w, 2, pull, inverse);
    else
        ellipsoid_project_any(set, point, w);
}

#endif
