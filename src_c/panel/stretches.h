/* How packing and the register tiles take their parts of the prefetching. */
#ifndef INSTFAST_STRETCHES_H
#define INSTFAST_STRETCHES_H

#include "panel/panel.h"
#include "simd/tile_shapes.h"

/* Rows shorter than this are packed a few columns at a time, which saves loops. Longer ones would leave L1. */
enum { SHORT_ROW = 8 };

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
            if (ahead->column) {
                ahead->column += ahead->run_stride;
                ahead->n_after -= ahead->run_stride;
                aim_at_column(ahead);
            }
        } else {
            ahead->next = taken.next;
            ahead->step = ahead->second = 0;
        }
    }
    return taken;
}

#endif
