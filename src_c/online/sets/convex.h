/* What every decision set is built from: its description, and norms that cannot overflow. */
#ifndef INSTFAST_CONVEX_H
#define INSTFAST_CONVEX_H

#include <float.h>
#include <math.h>
#include <stddef.h>

/* A function with large arrays stays out of line, so that other sets do not pay for its stack frame. */
#ifdef __GNUC__
#define OWN_FRAME static __attribute__((noinline, unused))
#ifdef __SANITIZE_ADDRESS__ /* as INLINE in vec.h */
#define SPECIALISED static inline
#else
#define SPECIALISED static inline __attribute__((always_inline))
#endif
#else
#define OWN_FRAME static __declspec(noinline)
#define SPECIALISED static __forceinline
#endif

enum set_kind { SET_BALL, SET_SIMPLEX, SET_ELLIPSOID, SET_BOX, SET_L1_BALL, SET_LP_BALL, SET_POLYTOPE, SET_KINDS };

typedef struct {
    int kind;
    ptrdiff_t dim;
    double diameter, curvature;
    const double *parameters; /* laid out as each set says */
} convex_set;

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

static inline int is_origin(const double *x, ptrdiff_t d)
{
    for (ptrdiff_t c = 0; c < d; c++)
        if (x[c] != 0)
            return 0;
    return 1;
}

static inline double largest_magnitude(const double *x, ptrdiff_t d)
{
    double largest = 0;
    for (ptrdiff_t c = 0; c < d; c++)
        largest = fabs(x[c]) > largest ? fabs(x[c]) : largest;
    return largest;
}

SPECIALISED double inner_product(const double *x, const double *y, ptrdiff_t d)
{
    double sum = x[0] * y[0];
    for (ptrdiff_t c = 1; c < d; c++)
        sum += x[c] * y[c];
    return sum;
}

static inline void copy_point(const double *source, ptrdiff_t d, double *target)
{
    for (ptrdiff_t c = 0; c < d; c++)
        target[c] = source[c];
}

#endif
