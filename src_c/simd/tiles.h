/* What register tiles share: their sizes, and their part in prefetching. */
#ifndef INSTFAST_TILES_H
#define INSTFAST_TILES_H

#include "panel.h"
#include "vec.h"

/* The sums of a full tile leave a quarter of the registers for operands. */
enum { TILE_SUMS = REGISTERS * 3 / 4, MAX_WIDTH = 6 };
#define WIDEST(height) (TILE_SUMS / (height) < MAX_WIDTH ? TILE_SUMS / (height) : MAX_WIDTH)

/* Few sums cannot hide the latency of an FMA, so then the two vectors of rows in a round have a copy each. */
enum { ROUND_VECTORS = LANES < PANEL_STEP ? 2 : 1 };
#define COPIES(n_sums) (2 * (n_sums) <= TILE_SUMS ? ROUND_VECTORS : 1)
#define PAIRS(height) ((height) * ((height) + 1) / 2)

#if LANES == 4 && defined(__AVX2__) && defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define TILE_IN_ASSEMBLY
#endif

/* ---- prefetching ---- */

typedef struct {
    uintptr_t next;
    ptrdiff_t step, second;
} stretch;

/* The part of the lookahead that the coming ticks will prefetch. */
INLINE stretch take_stretch(lookahead *ahead, ptrdiff_t n_ticks)
{
    const stretch taken = {ahead->next, ahead->step, ahead->second};
    ahead->next += n_ticks * ahead->step;
    ahead->left -= n_ticks * ahead->step;
    if (ahead->left <= 0) {
        if (ahead->runs_left > 0) {
            ahead->next += ahead->left - ahead->run_bytes + ahead->run_stride;
            ahead->left = ahead->run_bytes;
            ahead->runs_left--;
        } else {
            ahead->next = taken.next;
            ahead->step = ahead->second = 0;
        }
    }
    return taken;
}

INLINE void tick(stretch *fetch)
{
    PREFETCH((const char *)fetch->next);
    PREFETCH((const char *)(fetch->next + fetch->second));
    fetch->next += fetch->step;
}

#endif
