/* A row of a plan's table, as products.pyx checks it. Column 0 of a panel is the constant 1. */
#ifndef INSTFAST_STEPS_H
#define INSTFAST_STEPS_H

#include <stdint.h>

#include "simd/tile_sizes.h"

/* For c < count and h < height,
 *   MULTIPLY:  column target + c = factor ∘ column first + c
 *   DOTS:      sums[target + PANEL_HELD * c + h] += <factor ∘ held[h], column first + c>
 *   TRIANGLE:  the same, where the held columns are the last of those streamed, and each stops at itself
 * Unless the factor is the constant, factor ∘ held[h] is left in column products[h]. */
enum step_kind { MULTIPLY, DOTS, TRIANGLE };

typedef struct {
    int64_t kind, first, count, target, height, factor, held[PANEL_HELD], products[PANEL_HELD];
} plan_step;

#endif
