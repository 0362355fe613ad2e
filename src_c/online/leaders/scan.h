/* Micro-kernels of the prefix scan over rounds.
 *
 * Rounds are cut into blocks at fixed round numbers. The summed loss is always formed as
 *     F = base + partial,
 * where `partial` adds the present block's losses in order and `base` adds the totals of the earlier
 * blocks in order. Each vector lane plays a block of its own, so the order of additions is the same for
 * any lane width, thread count and chunking.
 */
#ifndef INSTFAST_SCAN_H
#define INSTFAST_SCAN_H

#include "runtime/isa.h"
#include "runtime/rows.h"
#include "online/leaders/rules.h"

/* What a stretch of rounds adds up to. F_t includes round t; W is the diameter and λ the curvature. */
typedef struct {
    double loss;     /* Σ <w_t, f_t>; NaN if a norm overflowed */
    double bound;    /* Σ min(W ‖F_t‖, 2 ‖f_t‖² / (λ ‖F_t‖)) */
    double switches; /* rounds with w_{t+1} ≠ w_t; counted only for the leader, on sets with vertices */
    double max_norm; /* M = max ‖f_t‖ */
    double min_mean; /* L = min ‖F_t‖ / t */
} tally;

/* The same `count` rows of up to `lanes` consecutive blocks, which are `block` rows long. */
typedef struct {
    const rows_view *rows;
    ptrdiff_t first, count, block, n_blocks;
    double rounds_before;
    ptrdiff_t ahead;     /* prefetch the rows that lie this many further on */
    ptrdiff_t upcoming;  /* the first row of the group that this thread will total after that one */
    const double *bases; /* n_blocks × d */
    double *partial;     /* n_blocks × d, read and updated; may be NULL for whole blocks */
    double *totals;      /* NULL, or lanes × d, for the totals of the whole blocks `ahead` */
    tally *tallies;      /* n_blocks, read and updated */
    double *thetas;      /* NULL, or n_blocks × (count + 1) × d: −F before each round and after the last */
    double *paid;        /* NULL, or n_blocks × block: the block's tally of loss after each round */
    double *losses;      /* NULL, or n_blocks × block: each round's own loss */
} block_group;

enum { SCAN_MAX_STEP = 32, NEWTON_TILE = 8 };

/* Rounds that are packed at a time, few enough to stay in L1. */
static inline ptrdiff_t scan_step(ptrdiff_t d) { return d <= 4 ? SCAN_MAX_STEP : d <= 12 ? 16 : 8; }

/* Vectors that a learner's kernel may work in: one point, and two more for each round of an ellipsoid's tile. */
static inline ptrdiff_t pricing_room(ptrdiff_t d) { return d <= ELLIPSOID_DIM_LIMIT ? (2 * NEWTON_TILE + 1) * d : d; }

/* Doubles of aligned scratch memory that the kernels need for blocks of `count` rows. */
static inline ptrdiff_t scan_scratch(ptrdiff_t lanes, ptrdiff_t d, ptrdiff_t count)
{
    return lanes * (pricing_room(d) + d * (2 * (count < scan_step(d) ? count : scan_step(d)) + 3));
}

typedef struct {
    ptrdiff_t lanes;

    /* totals[b] = the sum of block b's rows, for whole blocks of a multiple of SCAN_MAX_STEP rows. The
     * group that this thread will total next starts at row `upcoming`. */
    void (*total)(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, ptrdiff_t n_blocks,
                  ptrdiff_t upcoming, double *totals, double *scratch);

    /* Returns whether it found the group's `totals` on the way. */
    int (*play)(const convex_set *set, const decision_rule *rule, const block_group *group, double *scratch);
} scan_kernels;

DECLARE_ISA_TABLES(scan_kernels)

/* Where a decision is cheap, the time goes into moving rows into lanes, which costs more for eight than four. */
static inline const scan_kernels *kernels_for_learner(int isa, const convex_set *set, const decision_rule *rule)
{
    const int is_flat = set->kind == SET_SIMPLEX || set->kind == SET_BOX || set->kind == SET_L1_BALL;
    const int is_cheap = set->kind == SET_BALL || (is_flat && rule->kind == RULE_LEADER);
    return scan_kernels_for(is_cheap && set->dim >= 4 ? at_most_avx2(isa) : isa);
}

#endif
