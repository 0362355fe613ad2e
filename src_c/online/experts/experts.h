/* Micro-kernels that weigh experts: by their losses, and by their forecasts. */
#ifndef INSTFAST_EXPERTS_H
#define INSTFAST_EXPERTS_H

#include <stdint.h>

#include "runtime/isa.h"
#include "runtime/rows.h"

enum { RULE_HEDGE, RULE_ADAHEDGE, RULE_FLIPFLOP, RULE_FTL, RULE_MLPOLY, RULE_BOA };
enum { COST_SQUARED, COST_ABSOLUTE, COST_PERCENTAGE, COST_PINBALL };

/* A book is an array of doubles: this header, then the vectors below, of one entry per expert each.
 * instfast/online/_book.py names the same fields in the same order. */
typedef struct {
    double rule, cost, quantile, linearize;
    double n_rounds, loss;
    double eta;                   /* infinite while the leaders are followed */
    double hedge_gap, leader_gap; /* summed mixability gaps of the two regimes; Hedge sums bounds on them */
    double hedging;               /* FlipFlop's regime */
    double returns;               /* Σ hedge_gap over the moments at which FlipFlop went back to the leader */
    double open_loss, open_gap;   /* Hedge's, of the block in play */
    double largest;               /* ML-Poly's largest squared regret of one round */
    double total;                 /* of the weights */
} book_header;

enum {
    SUMS,    /* summed losses; for Hedge, of the finished blocks; for forecasts, minus the regrets */
    EXTRA,   /* Hedge: summed losses of the block in play; ML-Poly and BOA: summed squared regrets */
    WEIGHTS, /* of the next round, not normalised */
    PRIOR,   /* positive, at most one */
    N_BOOK_VECTORS
};

static inline double *book_vector(book_header *book, ptrdiff_t d, int which)
{
    return (double *)(book + 1) + which * d;
}

/* Doubles of aligned scratch memory that any kernel needs. */
static inline ptrdiff_t expert_scratch(ptrdiff_t d) { return 8 * ((d + 15) / 16 * 16); }

/* Rows first .. first + count. Each output is NULL, or has its entry for row `first` at the start. */
typedef struct {
    const rows_view *rows;
    ptrdiff_t first, count;
    double *weights;
    double *losses; /* <w_t, f_t> */
    double *paid;   /* the book's loss after each round; for Hedge, its open_loss */
    double *best;   /* the least summed loss after each round; given whenever `paid` is */
} loss_rounds;

typedef struct {
    const rows_view *rows;
    const rows_view *targets; /* NULL: only predict */
    const rows_view *issued;  /* NULL, or the predictions to score in place of the book's own */
    ptrdiff_t first, count;
    double *weights, *predictions; /* NULL, or one entry per row of `rows` */
    /* Outcomes that are known late wait in rows head .. tail of `queue`, as minus the regrets, or as NaN
     * if they teach nothing. It has room for every row, and is NULL if outcomes are known at once. */
    double *queue;
    ptrdiff_t head, tail;
    int64_t delay, block_size, n_issued;
} forecast_rounds;

typedef struct {
    /* total = the sum of the rows, added in the order in which `hedge` adds them. */
    void (*total)(const loss_rounds *rounds, double *total, double *scratch);
    /* Rounds that lie within one block. */
    void (*hedge)(book_header *book, const loss_rounds *rounds, double *scratch);
    /* AdaHedge and FlipFlop. */
    void (*adapt)(book_header *book, const loss_rounds *rounds, double *scratch);
    /* Returns 0 if a value is infinite or overflows. */
    int (*combine)(book_header *book, forecast_rounds *rounds, double *scratch);
    /* Learn from rows that waited in a queue. */
    void (*drain)(book_header *book, const rows_view *queue, double *scratch);
} expert_kernels;

DECLARE_ISA_TABLES(expert_kernels)

/* Four experts fill 256 bits. Spare lanes would only lengthen each round's chain of operations. */
static inline const expert_kernels *kernels_for_experts(int isa, ptrdiff_t d)
{
    return expert_kernels_for(d <= 4 ? at_most_avx2(isa) : isa);
}

#endif
