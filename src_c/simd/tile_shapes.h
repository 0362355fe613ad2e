/* What register tiles share, in C and in assembly: their shapes, and their part in prefetching. */
#ifndef INSTFAST_TILE_SHAPES_H
#define INSTFAST_TILE_SHAPES_H

#include "simd/tile_sizes.h"
#include "simd/vec.h"

enum { STEP_ROWS = PANEL_STEP * sizeof(double) / sizeof(real) };

/* The sums of a full tile leave a quarter of the registers for operands. */
enum { TILE_SUMS = REGISTERS * 3 / 4, MAX_WIDTH = 6 };
#define WIDEST(height) (TILE_SUMS / (height) < MAX_WIDTH ? TILE_SUMS / (height) : MAX_WIDTH)

/* Few sums cannot hide the latency of an FMA, so then the two vectors of rows in a round have a copy each. */
enum { ROUND_VECTORS = LANES < PANEL_STEP ? 2 : 1 };
#define COPIES(n_sums) (2 * (n_sums) <= TILE_SUMS ? ROUND_VECTORS : 1)
#define PAIRS(height) ((height) * ((height) + 1) / 2)

typedef struct {
    uintptr_t next;
    ptrdiff_t step, second;
} stretch;

INLINE void tick(stretch *fetch)
{
    PREFETCH((const char *)fetch->next);
    PREFETCH((const char *)(fetch->next + fetch->second));
    fetch->next += fetch->step;
}

#endif
