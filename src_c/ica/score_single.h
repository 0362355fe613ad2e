/* The score function on a panel of floats (see panel_single.h). */
#ifndef INSTFAST_SCORE_SINGLE_H
#define INSTFAST_SCORE_SINGLE_H

#include "ica/score.h"

typedef score_kernels single_score_kernels;

DECLARE_ISA_TABLES(single_score_kernels)

#endif
