/* Least squares of least norm in one window whose columns may be dependent. */
#ifndef INSTFAST_SINGULAR_H
#define INSTFAST_SINGULAR_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

/* The matrix G of p features, and a response after them, as a root R with Rᵀ R = G. Row r of the centred sums'
 * root has its pivot in column order[r], and zeros in the pivot columns before. */
typedef struct {
    ptrdiff_t p, rank;
    double *matrix;  /* (p + 1)², the centred sums; what R leaves of them in the end */
    double *root;    /* p × (p + 1) */
    double *inverse; /* p × p: V with Vᵀ V the pseudo-inverse of G, and then a basis of its null space */
    double *sizes;   /* p + 1 */
    ptrdiff_t *order;
} singular_problem;

static inline ptrdiff_t singular_size(ptrdiff_t p) { return (3 * p + 3) * (p + 1); }

static singular_problem open_singular(ptrdiff_t p, ptrdiff_t *order, double *room)
{
    const ptrdiff_t square = (p + 1) * (p + 1);
    const singular_problem problem = {p, 0, room, room + square, room + 2 * square, room + 3 * square - p - 1, order};
    return problem;
}

static double dot(const double *a, const double *b, ptrdiff_t count)
{
    double sum = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void subtract_multiple(double *restrict a, double multiple, const double *restrict b, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i++)
        a[i] -= multiple * b[i];
}

static void take_pivot(singular_problem *s, ptrdiff_t place)
{
    const ptrdiff_t column = s->order[place];
    s->order[place] = s->order[s->rank];
    s->order[s->rank++] = column;
}

/* Cholesky's method, next taking the column that keeps the largest share of its own sum of squares. */
static void find_root(singular_problem *s, double threshold)
{
    const ptrdiff_t p = s->p, side = p + 1;
    for (ptrdiff_t j = 0; j < p; j++)
        s->order[j] = j, s->sizes[j] = s->matrix[j * side + j] > 0 ? 1 / s->matrix[j * side + j] : 0;
    for (s->rank = 0; s->rank < p;) {
        ptrdiff_t best = -1;
        double most = threshold;
        for (ptrdiff_t place = s->rank; place < p; place++) {
            const double share = s->matrix[s->order[place] * (side + 1)] * s->sizes[s->order[place]];
            if (share > most)
                most = share, best = place;
        }
        if (best < 0)
            return;
        const ptrdiff_t k = s->order[best];
        const double scale = 1 / sqrt(s->matrix[k * side + k]);
        double *row = s->root + s->rank * side;
        for (ptrdiff_t j = 0; j < side; j++)
            row[j] = s->matrix[k * side + j] * scale;
        for (ptrdiff_t r = 0; r < s->rank; r++)
            row[s->order[r]] = 0;
        take_pivot(s, best);
        for (ptrdiff_t place = s->rank; place <= p; place++) {
            const ptrdiff_t i = place < p ? s->order[place] : p;
            subtract_multiple(s->matrix + i * side, row[i], row, side);
        }
    }
}

/* The rows of V, for the triangle of the pivots' columns. */
static void invert_pivots(singular_problem *s)
{
    const ptrdiff_t p = s->p, side = p + 1;
    memset(s->inverse, 0, (size_t)(s->rank * p) * sizeof(double));
    for (ptrdiff_t r = 0; r < s->rank; r++) {
        double *v = s->inverse + r * p;
        v[s->order[r]] = 1;
        for (ptrdiff_t above = 0; above < r; above++)
            subtract_multiple(v, s->root[above * side + s->order[r]], s->inverse + above * p, p);
        for (ptrdiff_t j = 0; j < p; j++)
            v[j] /= s->root[r * side + s->order[r]];
    }
}

/* For each other column, its relation to the pivots. A term below `tolerance` of the column is rounding, which
 * a tiny unit or a large mean would magnify. */
static void find_relations(singular_problem *s, double tolerance)
{
    const ptrdiff_t p = s->p, side = p + 1;
    for (ptrdiff_t j = 0; j < p; j++) {
        double square = 0;
        for (ptrdiff_t r = 0; r < s->rank; r++)
            square += s->root[r * side + j] * s->root[r * side + j];
        s->sizes[j] = sqrt(square);
    }
    for (ptrdiff_t place = s->rank; place < p; place++) {
        const ptrdiff_t free = s->order[place];
        double *null = memset(s->inverse + place * p, 0, (size_t)p * sizeof(double));
        for (ptrdiff_t r = 0; r < s->rank; r++)
            subtract_multiple(null, s->root[r * side + free], s->inverse + r * p, p);
        for (ptrdiff_t j = 0; j < p; j++)
            null[j] = j == free ? 1 : fabs(null[j]) * s->sizes[j] > tolerance * s->sizes[free] ? null[j] : 0;
    }
}

/* By how much a row breaks a relation, as a share of the relation's terms. */
static double breach(const singular_problem *s, const double *null, const double *row)
{
    double size = DBL_MIN;
    for (ptrdiff_t j = 0; j < s->p; j++)
        size += fabs(null[j]) * (fabs(row[j]) + s->sizes[j]);
    return fabs(dot(null, row, s->p)) / size;
}

/* A row that keeps every relation is rotated into the root, which destroys it. */
static void rotate_in(singular_problem *s, double *row)
{
    const ptrdiff_t p = s->p, side = p + 1;
    for (ptrdiff_t r = 0; r < s->rank; r++) {
        double *own = s->root + r * side;
        const ptrdiff_t k = s->order[r];
        const double radius = hypot(own[k], row[k]), cosine = own[k] / radius, sine = row[k] / radius;
        for (ptrdiff_t j = 0; j < side; j++) {
            const double above = own[j];
            own[j] = cosine * above + sine * row[j];
            row[j] = cosine * row[j] - sine * above;
        }
        row[k] = 0;
    }
    s->matrix[side * side - 1] += row[p] * row[p];
    invert_pivots(s);
}

/* One more row. If it breaks a relation it joins the root as it is, and is fitted exactly along that one. */
static void add_to_root(singular_problem *s, double *row, double tolerance)
{
    const ptrdiff_t p = s->p;
    double *freed = NULL, *last = s->inverse + s->rank * p, most = tolerance;
    for (double *null = last; null < s->inverse + p * p; null += p)
        if (breach(s, null, row) > most)
            most = breach(s, freed = null, row);
    if (!freed) {
        rotate_in(s, row);
        return;
    }
    const double along = dot(freed, row, p);
    for (ptrdiff_t j = 0; j < p; j++) {
        const double entry = freed[j];
        freed[j] = last[j];
        last[j] = entry / along;
    }
    for (double *v = s->inverse; v < s->inverse + p * p; v += p)
        if (v < last || (v > last && breach(s, v, row) > tolerance))
            subtract_multiple(v, dot(v, row, p), last, p);
    memcpy(s->root + s->rank++ * (p + 1), row, (size_t)(p + 1) * sizeof(double));
}

/* Make the relations orthonormal, and take them out of V. */
static void leave_least_norm(singular_problem *s)
{
    const ptrdiff_t p = s->p, rank = s->rank;
    for (ptrdiff_t place = rank; place < p; place++) {
        double *null = s->inverse + place * p;
        for (int turn = 0; turn < 2; turn++)
            for (ptrdiff_t earlier = rank; earlier < place; earlier++)
                subtract_multiple(null, dot(null, s->inverse + earlier * p, p), s->inverse + earlier * p, p);
        const double length = sqrt(dot(null, null, p));
        for (ptrdiff_t j = 0; j < p; j++)
            null[j] /= length;
        for (ptrdiff_t r = 0; r < rank; r++)
            subtract_multiple(s->inverse + r * p, dot(s->inverse + r * p, null, p), null, p);
    }
}

/* vᵀ G⁺ v */
static double inverse_form(const singular_problem *s, const double *v)
{
    double sum = 0;
    for (ptrdiff_t r = 0; r < s->rank; r++) {
        const double along = dot(s->inverse + r * s->p, v, s->p);
        sum += along * along;
    }
    return sum;
}

#endif
