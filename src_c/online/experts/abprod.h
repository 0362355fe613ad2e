/* The mixing weight of (A,B)-prod, a scan over scalars. */
#ifndef INSTFAST_ABPROD_H
#define INSTFAST_ABPROD_H

#include "runtime/isa.h"

enum { PROD_MAX_ROUNDS = 255 };

typedef struct {
    double log_weight; /* log w_A */
    double squares;    /* Σ δ², for δ = (B's loss − A's) / range, clipped to [−1, 1]; 0 with a horizon */
    double share;      /* A's share of the next decision */
    double excess;     /* the mixture's total loss minus A's */
    double widest;     /* the largest |B's loss − A's| */
} prod_state;

typedef struct {
    /* Play up to PROD_MAX_ROUNDS rounds. `rate` is η, or 0 for the version without a horizon. Writes A's
     * share in each round and the excess after it. */
    void (*mix)(const double *a, const double *b, ptrdiff_t count, double range, double rate,
                prod_state *state, double *shares, double *excesses);
} prod_kernels;

DECLARE_ISA_TABLES(prod_kernels)

#endif
