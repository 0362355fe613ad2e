#include "online/experts/experts.h"
#include "online/experts/weighing.h"

INLINE ptrdiff_t vecs_for(ptrdiff_t d) { return (d + LANES - 1) / LANES; }

INLINE void record_weights(const pool *p, double *path, ptrdiff_t t, const vec *weights, vec total)
{
    if (path)
        EACH(v, p) store_part(path + t * p->d, p->d, v, weights[v] / total);
}

INLINE void add_rows(const loss_rounds *rounds, double *total, ptrdiff_t n_vecs, vec *sums)
{
    const rows_view rows = *rounds->rows;
    for (ptrdiff_t v = 0; v < n_vecs; v++)
        sums[v] = ZERO;
    for (ptrdiff_t t = rounds->first; t < rounds->first + rounds->count; t++)
        for (ptrdiff_t v = 0; v < n_vecs; v++)
            sums[v] += load_row(&rows, t, v);
    for (ptrdiff_t v = 0; v < n_vecs; v++)
        store_part(total, rows.n_columns, v, sums[v]);
}

/* Weighs by the losses so far, and returns the least of their sums. */
INLINE double weigh_hedge(pool *p)
{
    EACH(v, p) p->shares[v] = p->sums[v] + p->extra[v];
    const vec least = least_of(p, p->shares);
    p->total = weigh_exponentially(p, p->shares, least, p->prior, p->weights);
    return LANE(least, 0);
}

INLINE void play_hedge(book_header *book, const loss_rounds rounds, ptrdiff_t n_vecs, vec *memory)
{
    const rows_view rows = *rounds.rows;
    pool p = open_pool(book, RULE_HEDGE, rows.n_columns, n_vecs, memory);
    weigh_hedge(&p);
    for (ptrdiff_t t = 0; t < rounds.count; t++) {
        record_weights(&p, rounds.weights, t, p.weights, p.total);
        EACH(v, &p) p.extra[v] += p.row[v] = load_row(&rows, rounds.first + t, v);
        const vec lowest = least_of(&p, p.row), range = greatest_of(&p, p.row) - lowest;
        const double loss = LANE(lowest, 0) + mean_above(&p, p.weights, p.total, p.row, lowest);
        /* The mixability gap is at most the range, and by Hoeffding's lemma at most η range² / 8. */
        const vec gap = vec_min(p.book.eta / 8 * range * range, range);
        p.book.open_gap += LANE(gap, 0);
        p.book.open_loss += loss;
        const double best = weigh_hedge(&p);
        if (rounds.losses)
            rounds.losses[t] = loss;
        if (rounds.paid)
            rounds.paid[t] = p.book.open_loss, rounds.best[t] = best;
    }
    close_pool(&p, book);
}

INLINE void play_adaptively(book_header *book, const loss_rounds rounds, ptrdiff_t n_vecs, vec *memory)
{
    const rows_view rows = *rounds.rows;
    pool p = open_pool(book, (int)book->rule, rows.n_columns, n_vecs, memory);
    for (ptrdiff_t t = 0; t < rounds.count; t++) {
        record_weights(&p, rounds.weights, t, p.weights, p.total);
        EACH(v, &p) p.row[v] = load_row(&rows, rounds.first + t, v);
        const vec lowest = least_of(&p, p.row);
        const double loss = LANE(lowest, 0) + mean_above(&p, p.weights, p.total, p.row, lowest);
        learn_adaptively(&p, lowest);
        p.book.loss += loss;
        if (rounds.losses)
            rounds.losses[t] = loss;
        if (rounds.paid) {
            const vec best = least_of(&p, p.sums);
            rounds.paid[t] = p.book.loss, rounds.best[t] = LANE(best, 0);
        }
    }
    close_pool(&p, book);
}

/* The loss of forecasts that exceed the target y by `error`. */
INLINE vec cost_of(int cost, double quantile, vec error, double y)
{
    return cost == COST_SQUARED      ? error * error
           : cost == COST_ABSOLUTE   ? vec_abs(error)
           : cost == COST_PERCENTAGE ? vec_abs(error) / fabs(y)
                                     : vec_max((1 - quantile) * error, -quantile * error);
}

INLINE vec slope_of(int cost, double quantile, vec error, double y)
{
    if (cost == COST_SQUARED)
        return error + error;
    if (cost == COST_PINBALL)
        return vec_select(error > 0, vec_splat(1 - quantile), vec_splat(-quantile));
    const vec size = vec_splat(cost == COST_ABSOLUTE ? 1 : 1 / fabs(y));
    return vec_select(error > 0, size, vec_select(error < 0, -size, ZERO));
}

/* The combination of the forecasts in p->row, NaN if there are none. */
INLINE vec combination(const pool *p, int any_absent, double *path, ptrdiff_t t)
{
    vec total = p->total, sum = ZERO, low = ZERO, high = ZERO;
    if (any_absent) {
        EACH(v, p) p->present[v] = vec_select(p->row[v] == p->row[v], p->prior[v], ZERO);
        total = weigh_present(p);
    }
    EACH(v, p) {
        const vec x = p->row[v];
        FOLD(vec_add, sum, v, any_absent ? p->shares[v] * vec_select(x == x, x, ZERO) : p->weights[v] * x);
        low = vec_min(x, v ? low : ENDLESS);
        high = vec_max(x, v ? high : -ENDLESS);
    }
    if (any_absent)
        record_weights(p, path, t, p->shares, total);
    else
        record_weights(p, path, t, p->weights, total);
    /* Where all agree, rounding must not pass for a regret: the rules ignore scale. */
    low = min_across(low);
    if (!mask_any(high > low))
        return vec_select(low < INFINITY, low, vec_splat(NAN));
    if (p->rule == RULE_FTL && !mask_any(total != 1)) /* a lone leader need not wait for the division */
        return sum_across(sum);
    return sum_across(sum) / total;
}

INLINE int play_forecasts(book_header *book, int rule, forecast_rounds *place, ptrdiff_t n_vecs, vec *memory)
{
    forecast_rounds rounds = *place;
    const rows_view rows = *rounds.rows;
    const int cost = (int)book->cost, linearize = book->linearize != 0;
    pool p = open_pool(book, rule, rows.n_columns, n_vecs, memory);
    for (ptrdiff_t t = rounds.first; t < rounds.first + rounds.count; t++) {
        int any_absent = 0, any_present = 1;
        EACH(v, &p) {
            p.row[v] = load_row(&rows, t, v);
            any_absent |= mask_any(p.row[v] - p.row[v] != 0);
        }
        if (any_absent) {
            any_present = 0;
            EACH(v, &p) {
                if (mask_any(vec_abs(p.row[v]) == INFINITY))
                    return 0;
                any_present |= mask_any(p.row[v] == p.row[v]);
            }
        }
        vec prediction = any_absent ? combination(&p, 1, rounds.weights, t)
                                    : combination(&p, 0, rounds.weights, t);
        if (rounds.predictions)
            rounds.predictions[t] = LANE(prediction, 0);
        const double y = rounds.targets ? rows_value(rounds.targets, t, 0) : NAN;
        if (fabs(y) == INFINITY || (any_present && !(fabs(LANE(prediction, 0)) < INFINITY)))
            return 0;

        const int scored = any_present && y == y;
        if (scored) {
            if (rounds.issued)
                prediction = vec_splat(rows_value(rounds.issued, t, 0));
            const vec paid = cost_of(cost, p.book.quantile, prediction - y, y);
            const vec slope = slope_of(cost, p.book.quantile, prediction - y, y);
            p.book.loss += LANE(paid, 0);
            p.book.n_rounds += 1;
            EACH(v, &p) {
                const vec x = p.row[v];
                p.row[v] = linearize ? slope * (x - prediction)
                                     : cost_of(cost, p.book.quantile, x - y, y) - paid;
                if (any_absent)
                    p.row[v] = vec_select(x == x, p.row[v], ZERO);
            }
        }

        ptrdiff_t n_due = scored;
        if (rounds.queue) {
            EACH(v, &p) {
                if (scored && mask_any(p.row[v] - p.row[v] != 0))
                    return 0;
                store_part(rounds.queue + rounds.tail * p.d, p.d, v, scored ? p.row[v] : vec_splat(NAN));
            }
            rounds.tail++, rounds.n_issued++;
            n_due = rounds.n_issued % rounds.block_size ? 0 : rounds.tail - rounds.head - rounds.delay;
        }
        for (; n_due > 0; n_due--) {
            if (rounds.queue) {
                const double *waiting = rounds.queue + rounds.head++ * p.d;
                if (waiting[0] != waiting[0])
                    continue;
                EACH(v, &p) p.row[v] = load_part(waiting, p.d, v);
            }
            learn(&p);
        }
    }
    close_pool(&p, book);
    *place = rounds;
    return 1;
}

/* Each entry has a copy for one vec of experts, whose pool is held in registers. */

static void total(const loss_rounds *rounds, double *sums, double *scratch)
{
    vec registers[1];
    if (rounds->rows->n_columns <= LANES)
        add_rows(rounds, sums, 1, registers);
    else
        add_rows(rounds, sums, vecs_for(rounds->rows->n_columns), (vec *)scratch);
}

static void hedge(book_header *book, const loss_rounds *rounds, double *scratch)
{
    vec registers[POOL_VECTORS];
    if (rounds->rows->n_columns <= LANES)
        play_hedge(book, *rounds, 1, registers);
    else
        play_hedge(book, *rounds, vecs_for(rounds->rows->n_columns), (vec *)scratch);
}

static void adapt(book_header *book, const loss_rounds *rounds, double *scratch)
{
    vec registers[POOL_VECTORS];
    if (rounds->rows->n_columns <= LANES)
        play_adaptively(book, *rounds, 1, registers);
    else
        play_adaptively(book, *rounds, vecs_for(rounds->rows->n_columns), (vec *)scratch);
}

static int combine(book_header *book, forecast_rounds *rounds, double *scratch)
{
    vec registers[POOL_VECTORS] = {0};
    const int rule = (int)book->rule;
    if (LANES == 1 || rounds->rows->n_columns > LANES)
        return play_forecasts(book, rule, rounds, vecs_for(rounds->rows->n_columns), (vec *)scratch);
    if (rule == RULE_MLPOLY)
        return play_forecasts(book, RULE_MLPOLY, rounds, 1, registers);
    if (rule == RULE_FTL)
        return play_forecasts(book, RULE_FTL, rounds, 1, registers);
    if (rule == RULE_BOA)
        return play_forecasts(book, RULE_BOA, rounds, 1, registers);
    return play_forecasts(book, rule == RULE_ADAHEDGE ? RULE_ADAHEDGE : RULE_FLIPFLOP, rounds, 1, registers);
}

static void drain(book_header *book, const rows_view *queue, double *scratch)
{
    pool p = open_pool(book, (int)book->rule, queue->n_columns, vecs_for(queue->n_columns), (vec *)scratch);
    for (ptrdiff_t t = 0; t < queue->n_rows; t++) {
        if (isnan(rows_value(queue, t, 0)))
            continue;
        EACH(v, &p) p.row[v] = load_row(queue, t, v);
        learn(&p);
    }
    close_pool(&p, book);
}

ISA_TABLE(expert_kernels) = {total, hedge, adapt, combine, drain};
