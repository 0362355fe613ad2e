/* The score function of ICA's likelihood, on one column of a panel (see panel.h).
 *
 * With r = 1 / √(1 + y²), a source's negative log density is G(y) = a / r + b r + c y⁴ / 4 + e y r.
 * Its score is ψ = G′ = y (a r − b r³ + c y²) + e r³.
 */
#ifndef INSTFAST_SCORE_H
#define INSTFAST_SCORE_H

#include "runtime/isa.h"

enum { SCORE_COEFFICIENTS = 4 };

/* The sums of 1 / r, r, r³, r⁵, y², y⁴ and y r. */
enum { SCORE_ROOT, SCORE_RECIPROCAL, SCORE_CUBE, SCORE_FIFTH, SCORE_SECOND, SCORE_FOURTH, SCORE_ODD, SCORE_SUMS };

typedef struct {
    /* scores = ψ(y) for the coefficients (a, b, c, e), and sums += those of the first `count` rows. The
     * rest of the panel's length must be zeros. Unless NULL, slopes = ψ′(y). */
    void (*score)(const double *coefficients, const double *y, ptrdiff_t count, double *scores, double *slopes,
                  double *sums);
} score_kernels;

/* The same on a panel of floats. NULL for the generic set. */
typedef struct {
    void (*score)(const double *coefficients, const float *y, ptrdiff_t count, float *scores, float *slopes,
                  double *sums);
} single_score_kernels;

DECLARE_ISA_TABLES(score_kernels)
DECLARE_ISA_TABLES(single_score_kernels)

#endif
