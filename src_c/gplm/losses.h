/* The losses of partially linear models, row by row. They know nothing of the design. */
#ifndef INSTFAST_LOSSES_H
#define INSTFAST_LOSSES_H

#include "runtime/isa.h"

/* The classifiers take y = ±1. LOSS_GIVEN passes the weights through as curvature and y as score. */
enum { LOSS_SQUARED, LOSS_POISSON, LOSS_GAMMA, LOSS_HUBER, LOSS_LOGISTIC, LOSS_EXPONENTIAL, LOSS_GIVEN };

/* The deviance; Σ score² / Fisher weight; and for Huber's loss, the rows beyond its corner. */
enum { TOTAL_DEVIANCE, TOTAL_PEARSON, TOTAL_CLIPPED, N_TOTALS };

typedef struct {
    /* With D the deviance of a row, score = −½ ∂D/∂η and curvature = ½ ∂²D/∂η². `length` is a multiple of
     * PANEL_STEP. A row of weight zero gives zeros. */
    void (*evaluate)(int loss, double corner, const double *eta, const double *y, const double *weight,
                     ptrdiff_t length, double *score, double *curvature, double *totals);
} loss_kernels;

DECLARE_ISA_TABLES(loss_kernels)

#endif
