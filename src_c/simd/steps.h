/* A row of a plan's table, as products.pyx checks it. Column 0 of a panel is the constant 1. */
#ifndef INSTFAST_STEPS_H
#define INSTFAST_STEPS_H

#include "panel.h"

/* For c < count,
 *   MULTIPLY:  column target + c = factors[0] ∘ column first + c
 *   otherwise: sums[target + PANEL_HELD * c + h] += <factors[h] ∘ held[h], column first + c>
 * The sums of the last two held columns are read only for c < short_count. */
enum step_kind { MULTIPLY, DOTS, WEIGHTED_DOTS };

typedef struct {
    int64_t kind, first, count, target, held[PANEL_HELD], factors[PANEL_HELD], short_count;
} plan_step;

#endif
