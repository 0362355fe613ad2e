/* The convex hull of a list of points. */
#ifndef INSTFAST_POLYTOPE_H
#define INSTFAST_POLYTOPE_H

#include "online/sets/convex.h"

enum { POLYTOPE_DIM_LIMIT = 64 }; /* the projection keeps two square matrices on the stack */

/* The parameters, in order. */
typedef struct {
    ptrdiff_t n_vertices, centre; /* the first of `points` that equals the centre */
    double size;                  /* a power of two, at least any vertex's L1 norm */
    const double *points;         /* the vertices, then their mean */
    const double *scaled;         /* the vertices over size: no product with a finite θ overflows */
} polytope;

static inline polytope polytope_of(const convex_set *set)
{
    const double *head = set->parameters;
    const ptrdiff_t n = (ptrdiff_t)head[0];
    return (polytope){n, (ptrdiff_t)head[1], head[2], head + 3, head + 3 + (n + 1) * set->dim};
}

static inline int polytope_is_complete(const convex_set *set, ptrdiff_t count)
{
    const double *head = set->parameters;
    return set->dim <= POLYTOPE_DIM_LIMIT && count > 3 && head[0] >= 1 && head[1] >= 0 && head[1] <= head[0] &&
           (double)count == 3 + (2 * head[0] + 1) * (double)set->dim;
}

/* The first vertex of largest <v, θ>. leaders.h repeats this arithmetic exactly. */
SPECIALISED ptrdiff_t first_best_vertex(const polytope *shape, const double *theta, ptrdiff_t d)
{
    ptrdiff_t leader = 0;
    double largest = -INFINITY;
    for (ptrdiff_t v = 0; v < shape->n_vertices; v++) {
        const double dot = inner_product(shape->scaled + v * d, theta, d);
        if (dot > largest)
            leader = v, largest = dot;
    }
    return leader;
}

static inline const double *polytope_leader(const convex_set *set, const double *theta)
{
    const polytope shape = polytope_of(set);
    const ptrdiff_t d = set->dim;
    if (is_origin(theta, d))
        return shape.points + shape.centre * d;
    return shape.points + d * first_best_vertex(&shape, theta, d);
}

static inline double polytope_support(const convex_set *set, const double *theta)
{
    return 0 + inner_product(polytope_leader(set, theta), theta, set->dim);
}

static inline void polytope_argmax(const convex_set *set, const double *theta, double *w)
{
    copy_point(polytope_leader(set, theta), set->dim, w);
}

/* Affinely independent vertices, a mixture of them, and the QR factors of the edges from the first. */
typedef struct {
    ptrdiff_t n_edges, members[POLYTOPE_DIM_LIMIT + 1];
    double weights[POLYTOPE_DIM_LIMIT + 1];
    double basis[POLYTOPE_DIM_LIMIT * POLYTOPE_DIM_LIMIT];    /* row j is the new direction of edge j */
    double triangle[POLYTOPE_DIM_LIMIT * POLYTOPE_DIM_LIMIT]; /* row j is edge j in that basis */
} corral;

/* Split x − origin into `along` the first n rows of the basis and the `rest`; return ‖x − origin‖².
 * The second sweep removes what rounding left of the first. */
SPECIALISED double split_offset(const double *basis, ptrdiff_t n, const double *x, const double *origin,
                                ptrdiff_t d, double *restrict along, double *restrict rest)
{
    for (ptrdiff_t c = 0; c < d; c++)
        rest[c] = x[c] - origin[c];
    const double square = inner_product(rest, rest, d);
    for (int sweep = 0; sweep < 2; sweep++)
        for (ptrdiff_t j = 0; j < n; j++) {
            const double part = inner_product(basis + j * d, rest, d);
            along[j] = sweep ? along[j] + part : part;
            for (ptrdiff_t c = 0; c < d; c++)
                rest[c] -= part * basis[j * d + c];
        }
    return square;
}

/* Factor edge j. False if it lies in the span of the earlier ones. */
SPECIALISED int factor_edge(corral *face, const double *vertices, ptrdiff_t j, ptrdiff_t d)
{
    double *direction = face->basis + j * d, *row = face->triangle + j * d;
    const double square = split_offset(face->basis, j, vertices + face->members[j + 1] * d,
                                       vertices + face->members[0] * d, d, row, direction);
    const double left = inner_product(direction, direction, d);
    row[j] = sqrt(left);
    for (ptrdiff_t c = 0; c < d; c++)
        direction[c] /= row[j];
    return left > 4 * DBL_EPSILON * DBL_EPSILON * square;
}

/* Move the weights toward the affine combination whose offset is `along` the basis, as far as they stay
 * non-negative. Returns the member that stopped them, or −1 if they arrived. */
SPECIALISED ptrdiff_t move_weights(corral *face, const double *along, ptrdiff_t d)
{
    const ptrdiff_t n = face->n_edges;
    double goal[POLYTOPE_DIM_LIMIT + 1], fraction = INFINITY;
    ptrdiff_t blocker = -1;
    goal[0] = 1;
    for (ptrdiff_t j = n - 1; j >= 0; j--) {
        double left = along[j];
        for (ptrdiff_t i = j + 1; i < n; i++)
            left -= face->triangle[i * d + j] * goal[i + 1];
        goal[0] -= goal[j + 1] = left / face->triangle[j * d + j];
    }
    for (ptrdiff_t j = 0; j <= n; j++)
        if (goal[j] < 0 && face->weights[j] / (face->weights[j] - goal[j]) < fraction)
            blocker = j, fraction = face->weights[j] / (face->weights[j] - goal[j]);
    for (ptrdiff_t j = 0; j <= n; j++) {
        const double moved = blocker < 0 ? goal[j] : face->weights[j] + fraction * (goal[j] - face->weights[j]);
        face->weights[j] = moved > 0 ? moved : 0;
    }
    return blocker;
}

SPECIALISED void drop_member(corral *face, const double *vertices, ptrdiff_t member, ptrdiff_t d)
{
    for (ptrdiff_t j = member; j < face->n_edges; j++) {
        face->members[j] = face->members[j + 1];
        face->weights[j] = face->weights[j + 1];
    }
    face->n_edges--;
    for (ptrdiff_t j = member > 0 ? member - 1 : 0; j < face->n_edges; j++)
        factor_edge(face, vertices, j, d);
}

/* The vertex that lies furthest beyond the face along `residual`, or −1 if none does by more than rounding. */
SPECIALISED ptrdiff_t entering_vertex(const polytope *shape, const double *origin, const double *residual,
                                      ptrdiff_t d)
{
    const double noise = 16 * DBL_EPSILON * DBL_EPSILON * inner_product(residual, residual, d);
    double edge[POLYTOPE_DIM_LIMIT], most = 0;
    ptrdiff_t entering = -1;
    for (ptrdiff_t v = 0; v < shape->n_vertices; v++) {
        for (ptrdiff_t c = 0; c < d; c++)
            edge[c] = shape->scaled[v * d + c] - origin[c];
        const double gain = inner_product(edge, residual, d);
        if (gain > most && gain * gain > noise * inner_product(edge, edge, d))
            entering = v, most = gain;
    }
    return entering;
}

/* Wolfe, Finding the nearest point in a polytope: project on the affine hull of a few vertices, drop one
 * whenever its weight would turn negative, and else add the one that lies furthest toward the point.
 * Everything is an offset from a vertex, so neither a far point nor a far polytope costs accuracy. */
SPECIALISED void polytope_nearest(const convex_set *set, const double *point, double *w, ptrdiff_t d, corral *face)
{
    const polytope shape = polytope_of(set);
    double target[POLYTOPE_DIM_LIMIT], along[POLYTOPE_DIM_LIMIT], residual[POLYTOPE_DIM_LIMIT];
    const double largest = largest_magnitude(point, d), reach = 0x1p200; /* beyond it only direction counts */
    for (ptrdiff_t c = 0; c < d; c++) {
        target[c] = largest > reach * shape.size ? point[c] / largest * reach : point[c] / shape.size;
        residual[c] = target[c] - shape.points[shape.centre * d + c] / shape.size;
    }
    face->n_edges = 0, face->members[0] = first_best_vertex(&shape, residual, d), face->weights[0] = 1;
    /* Exact arithmetic never revisits a face; the limit ends a cycle among faces that tie up to rounding. */
    for (ptrdiff_t steps = 0, just_added = 0; steps < 100 * (d + 10); steps++) {
        const ptrdiff_t n = face->n_edges;
        const double *origin = shape.scaled + face->members[0] * d;
        const double square = split_offset(face->basis, n, target, origin, d, along, residual);
        const ptrdiff_t blocker = move_weights(face, along, d);
        if (blocker >= 0) {
            if (just_added && blocker == n)
                break;
            drop_member(face, shape.scaled, blocker, d);
            just_added = 0;
            continue;
        }
        if (n == d || inner_product(residual, residual, d) <= 4 * DBL_EPSILON * DBL_EPSILON * square) {
            copy_point(point, d, w);
            return;
        }
        face->members[n + 1] = entering_vertex(&shape, origin, residual, d);
        if (face->members[n + 1] < 0 || !factor_edge(face, shape.scaled, n, d))
            break;
        face->weights[++face->n_edges] = 0;
        just_added = 1;
    }
    const double *origin = shape.points + face->members[0] * d;
    for (ptrdiff_t c = 0; c < d; c++) {
        double offset = 0;
        for (ptrdiff_t j = 1; j <= face->n_edges; j++)
            offset += face->weights[j] * (shape.points[face->members[j] * d + c] - origin[c]);
        w[c] = origin[c] + offset;
    }
}

OWN_FRAME void polytope_project(const convex_set *set, const double *point, double *w)
{
    corral face;
    if (set->dim > 0) /* always, but it tells the compiler that the vectors get filled */
        polytope_nearest(set, point, w, set->dim, &face);
}

#endif
