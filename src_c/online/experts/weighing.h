/* The rules that weigh experts, with one expert to a lane.
 *
 * Spare lanes repeat the last expert with a prior of zero, so they change no minimum and get no weight.
 * A round waits for the one before it, so what counts here is the length of the chain of operations.
 */
#ifndef INSTFAST_WEIGHING_H
#define INSTFAST_WEIGHING_H

#include "simd/elementary.h"
#include "online/experts/experts.h"

#define ZERO vec_splat(0)
#define ENDLESS vec_splat(INFINITY)
#define EACH(v, pool) for (ptrdiff_t v = 0; v < (pool)->n_vecs; v++)

INLINE vec vec_add(vec a, vec b) { return a + b; }

/* name(v) holds the reduction of v in every lane. */
#define DEFINE_ACROSS(name, join)                                                                  \
    INLINE vec name(vec v)                                                                         \
    {                                                                                              \
        UNROLL for (int step = 1; step < LANES; step *= 2)                                         \
            v = join(v, swap_lanes(v, step));                                                      \
        return v;                                                                                  \
    }
DEFINE_ACROSS(sum_across, vec_add)
DEFINE_ACROSS(min_across, vec_min)
DEFINE_ACROSS(max_across, vec_max)

/* Folds the v-th value into a running result, at no cost for the first. */
#define FOLD(join, result, v, value) ((result) = (v) ? join(result, value) : (value))

/* eˣ for x ≤ 0, and zero below −600, which keeps subnormal numbers out of later products. It is vec_exp
 * with the series in Estrin's order, whose chain is a third as long. */
INLINE vec decay(vec x)
{
#if LANES == 1
    return x > -600 ? exp(x) : 0;
#else
    const mask alive = x > -600;
    const double rounder = 0x1.8p52 + 1023;
    x = (vec)((mask)x & alive);
    const vec biased = x * 0x1.71547652b82fep0 + rounder, n = biased - rounder;
    const vec r = x - n * LN2_HIGH - n * LN2_LOW, r2 = r * r, r4 = r2 * r2;
    const vec low = (1 + r) + r2 * (1. / 2 + r * (1. / 6));
    const vec middle = (1. / 24 + r * (1. / 120)) + r2 * (1. / 720 + r * (1. / 5040));
    const vec high = (1. / 40320 + r * (1. / 362880)) + r2 * (1. / 3628800 + r * (1. / 39916800));
    const vec sum = (low + r4 * middle) + (r4 * r4) * (high + r4 * (1. / 479001600));
    return sum * (vec)((mask)((bits)biased << 52) & alive);
#endif
}

/* The pool of experts while a book is played. With one vec of experts, all of it can stay in registers. */
typedef struct {
    book_header book;
    int rule;
    ptrdiff_t d, n_vecs;
    double log_d;
    vec total;
    vec *sums, *extra, *weights, *prior;
    vec *row, *present, *shares; /* the round in play, and its prior and weights if some are absent */
} pool;

enum { POOL_VECTORS = 7 };

INLINE vec load_row(const rows_view *rows, ptrdiff_t row, ptrdiff_t v)
{
    const ptrdiff_t first = v * LANES, last = rows->n_columns - 1;
    if (rows->item_size == 8 && rows->column_stride == 8 && first + LANES - 1 <= last)
        return vec_load((const double *)(rows->data + row * rows->row_stride) + first);
    vec values = ZERO;
    UNROLL for (int i = 0; i < LANES; i++)
        LANE(values, i) = rows_value(rows, row, first + i < last ? first + i : last);
    return values;
}

INLINE vec load_part(const double *source, ptrdiff_t d, ptrdiff_t v)
{
    const rows_view row = {(const char *)source, 1, d, 0, 8, 8};
    return load_row(&row, 0, v);
}

INLINE void store_part(double *target, ptrdiff_t d, ptrdiff_t v, vec values)
{
    if ((v + 1) * LANES <= d) {
        vec_store(target + v * LANES, values);
        return;
    }
    UNROLL for (int i = 0; i < LANES; i++)
        if (v * LANES + i < d)
            target[v * LANES + i] = LANE(values, i);
}

INLINE pool open_pool(book_header *book, int rule, ptrdiff_t d, ptrdiff_t n, vec *memory)
{
    const pool p = {*book, rule, d, n, log((double)d), vec_splat(book->total), memory, memory + n,
                    memory + 2 * n, memory + 3 * n, memory + 4 * n, memory + 5 * n, memory + 6 * n};
    EACH(v, &p) {
        vec index = ZERO;
        UNROLL for (int i = 0; i < LANES; i++)
            LANE(index, i) = (double)(v * LANES + i);
        p.sums[v] = load_part(book_vector(book, d, SUMS), d, v);
        p.extra[v] = load_part(book_vector(book, d, EXTRA), d, v);
        p.weights[v] = vec_select(index < (double)d, load_part(book_vector(book, d, WEIGHTS), d, v), ZERO);
        p.prior[v] = vec_select(index < (double)d, load_part(book_vector(book, d, PRIOR), d, v), ZERO);
    }
    return p;
}

INLINE void close_pool(const pool *p, book_header *book)
{
    *book = p->book;
    book->total = LANE(p->total, 0);
    EACH(v, p) {
        store_part(book_vector(book, p->d, SUMS), p->d, v, p->sums[v]);
        store_part(book_vector(book, p->d, EXTRA), p->d, v, p->extra[v]);
        store_part(book_vector(book, p->d, WEIGHTS), p->d, v, p->weights[v]);
    }
}

INLINE vec least_of(const pool *p, const vec *values)
{
    vec least = ZERO;
    EACH(v, p) FOLD(vec_min, least, v, values[v]);
    return min_across(least);
}

INLINE vec greatest_of(const pool *p, const vec *values)
{
    vec greatest = ZERO;
    EACH(v, p) FOLD(vec_max, greatest, v, values[v]);
    return max_across(greatest);
}

/* Σ w_k (x_k − origin) / Σ w_k */
INLINE double mean_above(const pool *p, const vec *weights, vec total, const vec *values, vec origin)
{
    vec sum = ZERO;
    EACH(v, p) FOLD(vec_add, sum, v, weights[v] * (values[v] - origin));
    sum = sum_across(sum);
    return LANE(sum, 0) / LANE(total, 0);
}

/* Each weigh_ function fills `weights` and returns their total. An absent expert has a prior of zero. */

/* w ∝ prior · exp(−η (sums − least)). At η = ∞ the leaders share the weight. */
INLINE vec weigh_exponentially(const pool *p, const vec *sums, vec least, const vec *prior, vec *weights)
{
    vec total = ZERO;
    EACH(v, p) {
        weights[v] = p->book.eta < INFINITY ? prior[v] * decay(p->book.eta * (least - sums[v]))
                                            : vec_select(sums[v] == least, prior[v], ZERO);
        FOLD(vec_add, total, v, weights[v]);
    }
    return sum_across(total);
}

/* w ∝ prior · R₊ / (Σ r² + max r²), or the prior if no regret is positive. */
INLINE vec weigh_mlpoly(const pool *p, const vec *prior, vec *weights)
{
    vec total = ZERO;
    EACH(v, p) {
        weights[v] = prior[v] * vec_max(0 - p->sums[v], ZERO) / (p->extra[v] + 1e-300 + p->book.largest);
        FOLD(vec_add, total, v, weights[v]);
    }
    if (!mask_any(total > 0))
        EACH(v, p) FOLD(vec_add, total, v, weights[v] = prior[v]);
    return sum_across(total);
}

INLINE vec boa_rate(vec squares) { return 1 / vec_sqrt(2.2 * squares + 1e-300); }

/* w ∝ prior · η exp(η R). Experts with Σ r² = 0 keep their prior, and the others share the rest. */
INLINE vec weigh_boa(const pool *p, const vec *prior, vec *weights)
{
    vec least = ZERO, total = ZERO, shared = ZERO;
    int any_untried = 0;
    EACH(v, p) {
        weights[v] = boa_rate(p->extra[v]);
        const mask tried = (prior[v] > 0) & (p->extra[v] > 0);
        FOLD(vec_min, least, v, vec_select(tried, weights[v] * p->sums[v], ENDLESS));
        any_untried |= mask_any((prior[v] > 0) & (p->extra[v] == 0));
    }
    least = min_across(least);
    EACH(v, p) {
        const mask tried = (prior[v] > 0) & (p->extra[v] > 0);
        const vec score = vec_select(tried, weights[v] * p->sums[v], ENDLESS);
        weights[v] = prior[v] * weights[v] * decay(least - score);
        FOLD(vec_add, total, v, weights[v]);
        shared += vec_select(tried, prior[v], ZERO);
    }
    total = sum_across(total);
    if (!any_untried)
        return total;
    const vec scale = sum_across(shared) / total;
    EACH(v, p) {
        weights[v] = vec_select((prior[v] > 0) & (p->extra[v] > 0), weights[v] * scale, prior[v]);
        FOLD(vec_add, total, v, weights[v]);
    }
    return sum_across(total);
}

/* Fills p->shares with the weights of the experts in p->present. */
INLINE vec weigh_present(const pool *p)
{
    if (p->rule == RULE_MLPOLY)
        return weigh_mlpoly(p, p->present, p->shares);
    if (p->rule == RULE_BOA)
        return weigh_boa(p, p->present, p->shares);
    EACH(v, p) p->shares[v] = vec_select(p->present[v] > 0, p->sums[v], ENDLESS);
    return weigh_exponentially(p, p->shares, least_of(p, p->shares), p->present, p->shares);
}

/* Book a mixability gap, change regime if it is time, and set η = ln d / Δ. */
INLINE void retune(pool *p, double gap)
{
    const double phi = 2.37, alpha = 1.243;
    book_header *book = &p->book;
    if (p->rule == RULE_ADAHEDGE || book->hedging) {
        book->hedge_gap += gap;
        if (p->rule == RULE_FLIPFLOP && book->hedge_gap > alpha * book->leader_gap) {
            book->hedging = 0;
            book->returns += book->hedge_gap;
            book->eta = INFINITY;
            return;
        }
    } else {
        book->leader_gap += gap;
        if (!(book->leader_gap > phi / alpha * book->hedge_gap))
            return;
        book->hedging = 1;
    }
    book->eta = book->hedge_gap > 0 ? p->log_d / book->hedge_gap : INFINITY;
}

/* The mixability gap of the losses f in p->row is <w, f> + ln <w, exp(−η f)> / η, for any origin of f. */

/* With x = −η f within ±1/8, it is (log1p <w, expm1 x> − <w, x>) / η by short series. This is the usual
 * case while experts compete, as η then falls like 1/√t. */
#define SERIES_REACH 0.125

INLINE double small_gap(const pool *p, vec origin)
{
    vec linear = ZERO, rest = ZERO;
    const vec scale = 1 / p->total;
    EACH(v, p) {
        const vec x = p->book.eta * (origin - p->row[v]), x2 = x * x, x4 = x2 * x2, w = p->weights[v] * scale;
        const vec low = (1. / 2 + x * (1. / 6)) + x2 * (1. / 24 + x * (1. / 120));
        const vec high = (1. / 720 + x * (1. / 5040)) + x2 * (1. / 40320 + x * (1. / 362880));
        FOLD(vec_add, linear, v, w * x);
        FOLD(vec_add, rest, v, (w * x2) * (low + x4 * (high + x4 * (1. / 3628800))));
    }
    /* With q = <w, expm1 x>, log1p q − <w, x> = rest − (q − log1p q), and |q| < 0.134. */
    const vec sum = sum_across(linear + rest), second_order = sum_across(rest);
    const double q = LANE(sum, 0), q2 = q * q, q4 = q2 * q2, q8 = q4 * q4;
    const double a = (1. / 2 - q * (1. / 3)) + q2 * (1. / 4 - q * (1. / 5));
    const double b = (1. / 6 - q * (1. / 7)) + q2 * (1. / 8 - q * (1. / 9));
    const double c = (1. / 10 - q * (1. / 11)) + q2 * (1. / 12 - q * (1. / 13));
    const double d = (1. / 14 - q * (1. / 15)) + q2 * (1. / 16 - q * (1. / 17));
    return (LANE(second_order, 0) - q2 * ((a + q4 * b) + q8 * (c + q4 * d))) * (p->book.hedge_gap / p->log_d);
}

/* Losses are taken above their least and sums above theirs, so the gap is exactly zero when all losses
 * agree, or when a lone leader at η = ∞ stays in front. */
INLINE double any_gap(const pool *p)
{
    const vec lowest = least_of(p, p->row), leader = least_of(p, p->sums);
    vec *lags = p->shares;
    EACH(v, p) lags[v] = (p->sums[v] - leader) + (p->row[v] - lowest);
    const vec advance = least_of(p, lags);
    double gap = mean_above(p, p->weights, p->total, p->row, lowest) - LANE(advance, 0);
    if (p->book.eta < INFINITY) {
        const vec after = weigh_exponentially(p, lags, advance, p->prior, lags);
        if (LANE(after, 0) != LANE(p->total, 0))
            gap += log(LANE(after, 0) / LANE(p->total, 0)) * (p->book.hedge_gap / p->log_d);
    }
    return gap;
}

/* One round of AdaHedge or FlipFlop on the losses in p->row, which lie around `origin`. */
INLINE void learn_adaptively(pool *p, vec origin)
{
    vec reach = ZERO;
    EACH(v, p) FOLD(vec_max, reach, v, vec_abs(p->row[v] - origin));
    const int is_small = p->book.eta < INFINITY && !mask_any(p->book.eta * reach > SERIES_REACH);
    const double gap = is_small ? small_gap(p, origin) : any_gap(p);
    if (!(gap <= 0))
        retune(p, gap);
    EACH(v, p) p->sums[v] += p->row[v];
    p->total = weigh_exponentially(p, p->sums, least_of(p, p->sums), p->prior, p->weights);
}

/* One round of any rule for forecasts. p->row holds −r: each expert's loss less the combination's. */
INLINE void learn(pool *p)
{
    if (p->rule == RULE_MLPOLY) {
        vec largest = ZERO;
        EACH(v, p) {
            const vec square = p->row[v] * p->row[v];
            p->sums[v] += p->row[v];
            p->extra[v] += square;
            FOLD(vec_max, largest, v, square);
        }
        if (mask_any(largest > p->book.largest)) {
            largest = max_across(largest);
            p->book.largest = LANE(largest, 0);
        }
        p->total = weigh_mlpoly(p, p->prior, p->weights);
    } else if (p->rule == RULE_BOA) {
        EACH(v, p) {
            const vec square = p->row[v] * p->row[v];
            p->extra[v] += square;
            p->sums[v] = (p->sums[v] + p->row[v]) + boa_rate(p->extra[v]) * square;
        }
        p->total = weigh_boa(p, p->prior, p->weights);
    } else if (p->rule == RULE_FTL) {
        EACH(v, p) p->sums[v] += p->row[v];
        p->total = weigh_exponentially(p, p->sums, least_of(p, p->sums), p->prior, p->weights);
    } else {
        learn_adaptively(p, ZERO);
    }
}

#endif
