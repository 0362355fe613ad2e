#include "online/experts/abprod.h"
#include "simd/elementary.h"

/* Only sums run from round to round; the roots, logarithms and exponentials between them fill the
 * lanes. Every round takes the same operations wherever it falls, so chunking changes no bit. */
static void mix(const double *a, const double *b, ptrdiff_t count, double range, double rate,
                prod_state *state, double *shares, double *excesses)
{
    /* Index t is "before round t", and goes up to count. */
    double gap[PROD_MAX_ROUNDS + 1], delta[PROD_MAX_ROUNDS + 1], work[PROD_MAX_ROUNDS + 1];
    double eta[PROD_MAX_ROUNDS + 1];
    const ptrdiff_t length = (count + LANES) / LANES * LANES;
    vec widest = vec_splat(state->widest);
    prod_state now = *state;

    vec_store(gap + length - LANES, vec_splat(0));
    for (ptrdiff_t t = 0; t < count; t++)
        gap[t] = b[t] - a[t];
    for (ptrdiff_t t = 0; t < length; t += LANES) {
        widest = vec_max(vec_abs(vec_load(gap + t)), widest);
        vec_store(delta + t, vec_min(vec_splat(1), vec_max(vec_splat(-1), vec_load(gap + t) / range)));
    }
    for (int lane = 0; lane < LANES; lane++)
        now.widest = fmax(now.widest, LANE(widest, lane));
    for (ptrdiff_t t = 0; t < length && rate == 0; t++) {
        work[t] = now.squares;
        now.squares += delta[t] * delta[t];
    }
    for (ptrdiff_t t = 0; t < length; t += LANES) {
        const vec step =
            rate > 0 ? vec_splat(rate) : vec_min(vec_splat(0.5), 1 / vec_sqrt(1 + vec_load(work + t)));
        vec_store(eta + t, step);
        vec_store(delta + t, vec_log(1 + step * vec_load(delta + t)));
    }
    for (ptrdiff_t t = 0; t < count; t++) { /* w_A ← (w_A (1 + η δ))^(η′/η) */
        work[t] = now.log_weight;
        now.log_weight += delta[t];
        if (rate == 0)
            now.log_weight *= eta[t + 1] / eta[t];
    }
    for (ptrdiff_t t = count; t < length; t++)
        work[t] = now.log_weight;
    /* With a horizon the share is w_A / (w_A + 1 − η), and without one η w_A / (η w_A + 1/4). The exponent
     * is capped where the share is 0 or 1 to rounding, to stay clear of subnormal numbers. */
    for (ptrdiff_t t = 0; t < length; t += LANES) {
        const vec weight = vec_exp(vec_min(vec_splat(300), vec_max(vec_splat(-300), vec_load(work + t))));
        const vec other = rate > 0 ? vec_splat(1 - rate) : 0.25 / vec_load(eta + t);
        vec_store(work + t, weight / (weight + other));
    }
    for (ptrdiff_t t = 0; t < count; t++) {
        shares[t] = t ? work[t] : now.share;
        excesses[t] = now.excess += (1 - shares[t]) * gap[t];
    }
    now.share = work[count];
    *state = now;
}

ISA_TABLE(prod_kernels) = {mix};
