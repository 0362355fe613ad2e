#include "online/experts/experts.h"
#include "online/experts/rules.h"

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

INLINE void play_hedge(ledger_header *ledger, const loss_rounds rounds, ptrdiff_t n_vecs, vec *memory)
{
    const rows_view rows = *rounds.rows;
    pool p = open_pool(ledger, RULE_hedge, rows.n_columns, n_vecs, memory);
    reweigh_hedge(&p);
    for (ptrdiff_t t = 0; t < rounds.count; t++) {
        record_weights(&p, rounds.weights, t, p.weights, p.total);
        EACH(v, &p) p.row[v] = load_row(&rows, rounds.first + t, v);
        const vec lowest = least_of(&p, p.row);
        const double loss = LANE(lowest, 0) + mean_above(&p, p.weights, p.total, p.row, lowest);
        const double best = learn_hedge(&p, lowest);
        p.ledger.state.hedge.open_loss += loss;
        if (rounds.losses)
            rounds.losses[t] = loss;
        if (rounds.paid)
            rounds.paid[t] = p.ledger.state.hedge.open_loss, rounds.best[t] = best;
    }
    close_pool(&p, ledger);
}

INLINE void play_adaptively(ledger_header *ledger, int rule, const loss_rounds rounds, ptrdiff_t n_vecs, vec *memory)
{
    const rows_view rows = *rounds.rows;
    pool p = open_pool(ledger, rule, rows.n_columns, n_vecs, memory);
    for (ptrdiff_t t = 0; t < rounds.count; t++) {
        record_weights(&p, rounds.weights, t, p.weights, p.total);
        EACH(v, &p) p.row[v] = load_row(&rows, rounds.first + t, v);
        const vec lowest = least_of(&p, p.row);
        const double loss = LANE(lowest, 0) + mean_above(&p, p.weights, p.total, p.row, lowest);
        learn(&p, lowest);
        p.ledger.loss += loss;
        if (rounds.losses)
            rounds.losses[t] = loss;
        if (rounds.paid) {
            const vec best = least_of(&p, p.sums);
            rounds.paid[t] = p.ledger.loss, rounds.best[t] = LANE(best, 0);
        }
    }
    close_pool(&p, ledger);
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
        total = weigh(p, p->present, p->shares);
    }
    EACH(v, p) {
        const vec x = p->row[v];
        FOLD(vec_add, sum, v, any_absent ? p->shares[v] * vec_select(x == x, x, ZERO) : p->weights[v] * x);
        low = vec_min(x, v ? low : ENDLESS);
        high = vec_max(x, v ? high : -ENDLESS);
    }
    sum = pinned(sum); /* so that every copy of this function rounds alike */
    if (any_absent)
        record_weights(p, path, t, p->shares, total);
    else
        record_weights(p, path, t, p->weights, total);
    /* Where all agree, rounding must not pass for a regret: the rules ignore scale. */
    low = min_across(low);
    if (!mask_any(high > low))
        return vec_select(low < INFINITY, low, vec_splat(NAN));
    if (p->rule == RULE_ftl && !mask_any(total != 1)) /* a lone leader need not wait for the division */
        return sum_across(sum);
    return sum_across(sum) / total;
}

/* The default loss on rows from t on whose outcomes are known at once, for as long as nothing in them is missing
 * or overflows. Returns the first row that is left. With so few cases, the state stays in registers. */
INLINE ptrdiff_t play_complete_rows(pool *p, const forecast_rounds *rounds, ptrdiff_t t)
{
    const rows_view rows = *rounds->rows, targets = *rounds->targets;
    const ptrdiff_t first = t, stop = rounds->first + rounds->count;
    double loss = p->ledger.loss;
    for (; t < stop; t++) {
        const vec y = vec_splat(rows_value(&targets, t, 0));
        vec spoilt = y - y;
        EACH(v, p) {
            p->row[v] = load_row(&rows, t, v);
            spoilt += p->row[v] - p->row[v];
        }
        if (mask_any(spoilt != 0))
            break;
        const vec prediction = combination(p, 0, rounds->weights, t), error = prediction - y;
        if (!(fabs(LANE(prediction, 0)) < INFINITY))
            break;
        if (rounds->predictions)
            rounds->predictions[t] = LANE(prediction, 0);
        const vec paid = pinned(error * error);
        loss += LANE(paid, 0);
        EACH(v, p) p->row[v] = pinned((error + error) * (p->row[v] - prediction));
        learn(p, ZERO);
    }
    p->ledger.loss = loss;
    p->ledger.n_rounds += (double)(t - first);
    return t;
}

INLINE int play_forecasts(ledger_header *ledger, int rule, forecast_rounds *place, ptrdiff_t n_vecs, vec *memory)
{
    forecast_rounds rounds = *place;
    const rows_view rows = *rounds.rows;
    const int cost = (int)ledger->cost, linearize = ledger->linearize != 0;
    pool p = open_pool(ledger, rule, rows.n_columns, n_vecs, memory);
    const int is_default = cost == COST_SQUARED && linearize && rounds.targets && !rounds.issued && !rounds.queue;
    for (ptrdiff_t t = rounds.first; t < rounds.first + rounds.count; t++) {
        if (is_default && (t = play_complete_rows(&p, &rounds, t)) == rounds.first + rounds.count)
            break;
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
            const vec paid = cost_of(cost, p.ledger.quantile, prediction - y, y);
            const vec slope = slope_of(cost, p.ledger.quantile, prediction - y, y);
            p.ledger.loss += LANE(paid, 0);
            p.ledger.n_rounds += 1;
            EACH(v, &p) {
                const vec x = p.row[v];
                p.row[v] = linearize ? slope * (x - prediction)
                                     : cost_of(cost, p.ledger.quantile, x - y, y) - paid;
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
            learn(&p, ZERO);
        }
    }
    close_pool(&p, ledger);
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

static void hedge(ledger_header *ledger, const loss_rounds *rounds, double *scratch)
{
    vec registers[POOL_VECTORS];
    if (rounds->rows->n_columns <= LANES)
        play_hedge(ledger, *rounds, 1, registers);
    else
        play_hedge(ledger, *rounds, vecs_for(rounds->rows->n_columns), (vec *)scratch);
}

static void adapt(ledger_header *ledger, const loss_rounds *rounds, double *scratch)
{
    vec registers[POOL_VECTORS];
    const int rule = (int)ledger->rule;
    if (LANES > 1 && rounds->rows->n_columns <= LANES)
        play_adaptively(ledger, rule, *rounds, 1, registers);
    else
        play_adaptively(ledger, rule, *rounds, vecs_for(rounds->rows->n_columns), (vec *)scratch);
}

#define COMBINE(name, numbers, vector)                                                             \
    static int combine_##name(ledger_header *ledger, forecast_rounds *rounds)                      \
    {                                                                                              \
        vec registers[POOL_VECTORS] = {0};                                                         \
        return play_forecasts(ledger, RULE_##name, rounds, 1, registers);                          \
    }
EXPERT_RULES(COMBINE)

static int combine(ledger_header *ledger, forecast_rounds *rounds, double *scratch)
{
#define NAME(name, numbers, vector) combine_##name,
    static int (*const in_registers[])(ledger_header *, forecast_rounds *) = {EXPERT_RULES(NAME)};
    const int rule = (int)ledger->rule;
    if (LANES > 1 && rounds->rows->n_columns <= LANES)
        return in_registers[rule](ledger, rounds);
    return play_forecasts(ledger, rule, rounds, vecs_for(rounds->rows->n_columns), (vec *)scratch);
}

static void drain(ledger_header *ledger, const rows_view *queue, double *scratch)
{
    pool p = open_pool(ledger, (int)ledger->rule, queue->n_columns, vecs_for(queue->n_columns), (vec *)scratch);
    for (ptrdiff_t t = 0; t < queue->n_rows; t++) {
        if (isnan(rows_value(queue, t, 0)))
            continue;
        EACH(v, &p) p.row[v] = load_row(queue, t, v);
        learn(&p, ZERO);
    }
    close_pool(&p, ledger);
}

ISA_TABLE(expert_kernels) = {total, hedge, adapt, combine, drain};
