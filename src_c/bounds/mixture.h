/* The least mean that a mixture of bets has not ruled out. docs/betting-theory.md gives the proof. */
#ifndef INSTFAST_MIXTURE_H
#define INSTFAST_MIXTURE_H

#include "runtime/isa.h"

enum { MIXTURE_LOOKS = 128 };

/* Of an arm's values x in [0, 1], at each of some looks: their number, Σ x and Σ x². */
typedef struct {
    double count[MIXTURE_LOOKS], sum[MIXTURE_LOOKS], squares[MIXTURE_LOOKS];
} arm_looks;

typedef struct {
    /* For each look, a lower bound on the mean of one arm or on the sum of the means of two, below which
     * the wealth is at least exp(level). It depends on that look's sums alone. Whole vectors are read and
     * written, so the arrays must be set up to MIXTURE_LOOKS. */
    void (*least)(const arm_looks *arms, int n_arms, ptrdiff_t n_looks, double level, double *bounds);
} mixture_kernels;

DECLARE_ISA_TABLES(mixture_kernels)

#endif
