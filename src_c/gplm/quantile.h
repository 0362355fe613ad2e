/* The check loss ρ(r) = (τ − ½) r + ½ |r|, with its corner rounded. A part of losses.c. */
#ifndef INSTFAST_QUANTILE_H
#define INSTFAST_QUANTILE_H

enum { CHECK_LEVEL, CHECK_WIDTH, CHECK_INNER, CHECK_BAND, CHECK_OUTER, CHECK_TRACE };

/* Within the WIDTH h, |r| becomes (r² + h²) / 2h. The curvature over the weight is INNER within that width,
 * OUTER from there to BAND, and TRACE / |r| beyond. */
INLINE row_terms quantile(vec eta, vec y, vec w, const double *p)
{
    const vec r = y - eta, size = vec_abs(r);
    const double tilt = p[CHECK_LEVEL] - 0.5;
    const vec score = w * (tilt + 0.5 * vec_min(ONE, vec_max(-ONE, r * (1 / p[CHECK_WIDTH]))));
    const vec lack = vec_max(ZERO, p[CHECK_WIDTH] - size);
    const vec rounded = size + lack * (lack * (0.5 / p[CHECK_WIDTH]));
    const mask beyond = size > p[CHECK_BAND];
    const vec near = vec_select(size > p[CHECK_WIDTH], vec_splat(p[CHECK_OUTER]), vec_splat(p[CHECK_INNER]));
    const vec curvature = w * vec_select(beyond, p[CHECK_TRACE] / size, near);
    const vec is_within = vec_select(beyond, ZERO, vec_select(w > 0, ONE, ZERO));
    return (row_terms){score, curvature, w * (2 * tilt * r + rounded), score * score, is_within};
}

#endif
