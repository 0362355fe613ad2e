/* What register tiles share: an FMA that stays as written, and their part in prefetching. */
#ifndef INSTFAST_TILES_H
#define INSTFAST_TILES_H

#include "panel.h"
#include "vec.h"

/* sum += a * b. A full tile has no spare register, and left to itself the compiler spills sums or
 * reloads operands, at two thirds of the speed. */
#if defined(__AVX2__) && defined(SINGLE)
#define ACCUMULATE(sum, a, b) __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#elif defined(__AVX2__)
#define ACCUMULATE(sum, a, b) __asm__ volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#else
#define ACCUMULATE(sum, a, b) ((sum) += (a) * (b))
#endif

/* Even so it copies and reloads some when all 16 registers of AVX2 are in use, so there a full tile's
 * loop body is assembly. It has the sums a0 .. c3, and keeps registers 12 to 15 for operands. */
#if LANES == 4 && defined(__AVX2__) && defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define TILE_IN_ASSEMBLY
#ifdef SINGLE
#define TILE_FMA "vfmadd231ps "
#else
#define TILE_FMA "vfmadd231pd "
#endif
#define TILE_ADD(h)                                                                                          \
    TILE_FMA "%%ymm12, %%ymm15, %[a" #h "]\n" TILE_FMA "%%ymm13, %%ymm15, %[b" #h "]\n"                      \
    TILE_FMA "%%ymm14, %%ymm15, %[c" #h "]\n"
#define TILE_SUMS_OF(sums, h) [a##h] "+x"(sums[0][h]), [b##h] "+x"(sums[1][h]), [c##h] "+x"(sums[2][h])
#define TILE_SUMS(sums) TILE_SUMS_OF(sums, 0), TILE_SUMS_OF(sums, 1), TILE_SUMS_OF(sums, 2), TILE_SUMS_OF(sums, 3)
#define TILE_HELD(held) [held0] "r"(held[0]), [held1] "r"(held[1]), [held2] "r"(held[2]), [held3] "r"(held[3])
#define TILE_CLOBBERS "xmm12", "xmm13", "xmm14", "xmm15", "memory"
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
