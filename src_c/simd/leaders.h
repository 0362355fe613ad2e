/* Where sets and learners meet: the scan fills a `step`, the set's kernel prices its leaders, and the
 * learner keeps the tally. There is one indirect call per step. */
#ifndef INSTFAST_LEADERS_H
#define INSTFAST_LEADERS_H

#include "scan.h"
#include "vec.h"

/* `count` consecutive rounds in each lane. Index t of a sum means "before round t", and goes up to count. */
typedef struct {
    vec square[SCAN_MAX_STEP + 1], norm[SCAN_MAX_STEP + 1]; /* ‖F‖², which may be out of range, and ‖F‖ */
    vec along[SCAN_MAX_STEP]; /* <f, F> / ‖F‖, or 0 where F = 0 */
    vec *losses, *sums;       /* f and F, as [t * d + column] */
    ptrdiff_t count, d;
} step;

/* Sets paid[t] = <f, argmax(−F)>, and returns how many of the rounds changed the leading vertex. */
typedef vec leader_kernel(const convex_set *set, const step *rounds, vec *paid);

static vec ball_leaders(const convex_set *set, const step *rounds, vec *paid)
{
    const double radius = set->parameters[0];
    for (ptrdiff_t t = 0; t < rounds->count; t++)
        paid[t] = -radius * rounds->along[t];
    return vec_splat(0);
}

/* The first column of least sum, or −1 for the centre, in `height` rounds side by side. */
INLINE void simplex_tile(int height, const step *rounds, ptrdiff_t t, vec *leaders)
{
    const ptrdiff_t d = rounds->d;
    const vec *sums = rounds->sums + t * d;
    vec least[4], leader[4], column = vec_splat(0);
    UNROLL for (int i = 0; i < height; i++) {
        least[i] = sums[i * d];
        leader[i] = column;
    }
    for (ptrdiff_t c = 1; c < d; c++) {
        column += 1;
        UNROLL for (int i = 0; i < height; i++) {
            const vec sum = sums[i * d + c];
            leader[i] = vec_select(sum < least[i], column, leader[i]);
            least[i] = vec_min(sum, least[i]);
        }
    }
    const vec centre = vec_splat(d > 1 ? -1 : 0);
    UNROLL for (int i = 0; i < height; i++)
        leaders[t + i] = vec_select(rounds->norm[t + i] == 0, centre, leader[i]);
}

static vec simplex_leaders(const convex_set *set, const step *rounds, vec *paid)
{
    const ptrdiff_t d = set->dim;
    vec leaders[SCAN_MAX_STEP + 1], switches = vec_splat(0);
    ptrdiff_t t = 0;
    for (; t + 3 <= rounds->count; t += 4)
        simplex_tile(4, rounds, t, leaders);
    for (; t <= rounds->count; t++)
        simplex_tile(1, rounds, t, leaders);
    for (t = 0; t < rounds->count; t++) {
        const vec *loss = rounds->losses + t * d;
        const mask at_centre = leaders[t] < 0;
        const vec vertex = vec_max(leaders[t], vec_splat(0));
        vec picked = loss[0];
        UNROLL for (int lane = 0; lane < LANES; lane++)
            LANE(picked, lane) = LANE(loss[(ptrdiff_t)LANE(vertex, lane)], lane);
        if (mask_any(at_centre)) {
            vec mean = vec_splat(0);
            for (ptrdiff_t c = 0; c < d; c++)
                mean += loss[c] / (double)d;
            picked = vec_select(at_centre, mean, picked);
        }
        paid[t] = picked;
        switches += vec_select(leaders[t + 1] != leaders[t], vec_splat(1), vec_splat(0));
    }
    return switches;
}

static const struct {
    leader_kernel *leaders;
    int reads_columns; /* if not, the scan may leave `losses` and `sums` unfilled */
} set_kernels[SET_KINDS] = {[SET_BALL] = {ball_leaders, 0}, [SET_SIMPLEX] = {simplex_leaders, 1}};

#endif
