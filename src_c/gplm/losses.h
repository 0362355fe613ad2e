/* The losses of partially linear models, row by row. They know nothing of the design. */
#ifndef INSTFAST_LOSSES_H
#define INSTFAST_LOSSES_H

#include "runtime/isa.h"

/* LOSS_GIVEN passes the weights through as curvature and y as score. */
enum {
    LOSS_SQUARED,
    LOSS_POISSON,
    LOSS_QUASIPOISSON,
    LOSS_NEGATIVE_BINOMIAL, /* its parameter is θ */
    LOSS_TWEEDIE,           /* its parameter is the power */
    LOSS_BINOMIAL,          /* y is a share, and the parameter is a link of gplm/links.h */
    LOSS_BINARY,            /* y is the code of a class; the parameters are a link and the positive code */
    LOSS_BETA,              /* its parameters are a link and φ; its curvature may be negative */
    LOSS_GAMMA,
    LOSS_HUBER,       /* its parameter is the corner */
    LOSS_QUANTILE,    /* gplm/quantile.h lists its parameters; it counts the rows within its band as clipped */
    LOSS_LOGISTIC,    /* y is the code of a class, and the parameter is that of the positive one */
    LOSS_EXPONENTIAL, /* likewise */
    LOSS_GIVEN,
    LOSS_MULTINOMIAL, /* each predictor is the log-odds of one class, whose code is its parameter */
};

enum { MOST_PREDICTORS = 127 };

typedef struct {
    int kind, n_predictors;
    int expected; /* whether the curvature is replaced by its expectation, which is Fisher's weight */
    double parameters[MOST_PREDICTORS];
} loss_spec;

/* The deviance; Σ score² / Fisher weight; and for Huber's loss, the rows beyond its corner. Other
 * losses use that third place too: quasi-Poisson and Tweedie for Fletcher's Σ (y − μ) V′/V, and beta for its
 * saturated log-likelihood. */
enum { TOTAL_DEVIANCE, TOTAL_PEARSON, TOTAL_CLIPPED, N_TOTALS };

typedef struct {
    /* With D the deviance of a row, score = −½ ∂D/∂η and curvature = ½ ∂²D/∂η². `length` is a multiple of
     * PANEL_STEP. A row of weight zero gives zeros. Several predictors have a column each, `stride` apart,
     * and the curvature has one for each pair (a, b ≤ a), in that order. */
    void (*evaluate)(const loss_spec *loss, const double *eta, const double *y, const double *weight,
                     ptrdiff_t length, ptrdiff_t stride, double *score, double *curvature, double *totals);
} loss_kernels;

DECLARE_ISA_TABLES(loss_kernels)

#endif
