/* The second pass of the scan: running sums, their norms and the tally, for any learner. */
#ifndef INSTFAST_RUNNING_H
#define INSTFAST_RUNNING_H

#include "online/leaders/regularised.h"
#include "online/leaders/totals.h"

typedef struct {
    step rounds;
    vec loss_square[SCAN_MAX_STEP], dot[SCAN_MAX_STEP]; /* ‖f‖², and <f, F> with the sum before it */
    vec round, loss, bound, max_square, max_inverse_mean;
    vec max_norm, min_mean, spoiled; /* from rounds whose squares are out of range */
    vec *base, *partial;
    ptrdiff_t length;                   /* of a full step */
    int totals_ahead;                   /* whether steps in place also total the group ahead */
    int in_place;                       /* whether steps may skip packing */
    double diameter, bend;              /* W and 2 / λ */
    uintptr_t ahead;                    /* the next address to prefetch */
    ptrdiff_t ahead_across, ahead_down; /* its bytes per column and per round */
    const column_view *list;            /* NULL, or the columns, where those bytes differ for each */
    ptrdiff_t ahead_row;                /* the first of the group ahead */
} scan;

/* One round's part in the tally. */
typedef struct {
    vec bound, loss_square, inverse_mean;
} terms;

INLINE scaled_norm lane_norm(const vec *columns, ptrdiff_t d, int lane)
{
    return norm_of((const double *)columns + lane, d, LANES);
}

/* Measure round t again with scaling, in just the lanes where a square is zero, tiny or huge. */
static void rescue(scan *s, ptrdiff_t t, terms *found)
{
    step *rounds = &s->rounds;
    const ptrdiff_t d = rounds->d;
    const vec *loss = rounds->losses + t * d, *before = rounds->sums + t * d;
    for (int lane = 0; lane < LANES; lane++) {
        const int after_is_safe = square_is_safe(LANE(rounds->square[t + 1], lane));
        if (after_is_safe && square_is_safe(LANE(rounds->square[t], lane)) &&
            square_is_safe(LANE(s->loss_square[t], lane)))
            continue;
        if (!after_is_safe) {
            const scaled_norm after = lane_norm(before + d, d, lane);
            LANE(rounds->norm[t + 1], lane) = after.length / after.scale;
        }
        const scaled_norm f = lane_norm(loss, d, lane);
        const double size = f.length / f.scale, norm = LANE(rounds->norm[t + 1], lane);
        double along = 0;
        if (size > 0 && LANE(rounds->norm[t], lane) > 0) {
            const scaled_norm sum = lane_norm(before, d, lane);
            for (ptrdiff_t c = 0; c < d; c++)
                along += (LANE(loss[c], lane) * f.scale) * (LANE(before[c], lane) * sum.scale);
            along = along / sum.length / f.scale;
        }
        const double flat = s->diameter * norm, curved = size / norm * size * s->bend;
        const double mean = norm / (LANE(s->round, lane) + (double)(t + 1));
        LANE(rounds->along[t], lane) = along;
        LANE(found->bound, lane) = curved < flat ? curved : flat;
        LANE(found->loss_square, lane) = LANE(found->inverse_mean, lane) = 0;
        if (size > LANE(s->max_norm, lane))
            LANE(s->max_norm, lane) = size;
        if (mean < LANE(s->min_mean, lane))
            LANE(s->min_mean, lane) = mean;
        if (!isfinite(norm) || !isfinite(size))
            LANE(s->spoiled, lane) = NAN;
    }
}

/* The tally while it is in registers, and 1 / ‖F‖ before the next round. */
typedef struct {
    vec round, loss, bound, max_square, max_inverse_mean, inverse;
} running;

INLINE running resume_tally(const scan *s)
{
    return (running){s->round, s->loss, s->bound, s->max_square, s->max_inverse_mean,
                     s->rounds.norm[0] * (1 / s->rounds.square[0])};
}

INLINE void keep_tally(scan *s, const running *so_far)
{
    s->round = so_far->round, s->loss = so_far->loss, s->bound = so_far->bound;
    s->max_square = so_far->max_square, s->max_inverse_mean = so_far->max_inverse_mean;
}

/* From a round's squares and norm to its part in the tally. The division does not wait for the root. */
INLINE void measure_round(scan *s, ptrdiff_t t, vec norm, running *so_far, int some_unsafe)
{
    step *rounds = &s->rounds;
    const vec inverse = norm * (1 / rounds->square[t + 1]);
    rounds->along[t] = s->dot[t] * so_far->inverse;
    so_far->inverse = inverse;
    so_far->round += 1;
    terms found = {vec_min(s->loss_square[t] * inverse * s->bend, s->diameter * norm), s->loss_square[t],
                   so_far->round * inverse};
    if (some_unsafe)
        rescue(s, t, &found);
    so_far->bound += found.bound;
    so_far->max_square = vec_max(found.loss_square, so_far->max_square);
    so_far->max_inverse_mean = vec_max(found.inverse_mean, so_far->max_inverse_mean);
}

INLINE vec take_root(step *rounds, ptrdiff_t t) { return rounds->norm[t + 1] = vec_sqrt(rounds->square[t + 1]); }

INLINE void measure(scan *s, int some_unsafe)
{
    running so_far = resume_tally(s);
    for (ptrdiff_t t = 0, count = s->rounds.count; t < count; t++)
        measure_round(s, t, take_root(&s->rounds, t), &so_far, some_unsafe);
    keep_tally(s, &so_far);
}

/* The squares and dot products of one or two rounds, while they are summed over the columns. */
typedef struct {
    vec square[2], loss_square[2], dot[2];
} tile;

/* Add one loss to its column, and return the new sum. */
INLINE vec add_loss(tile *sums, int i, vec loss, vec before, vec base, vec *partial)
{
    *partial += loss;
    const vec after = base + *partial;
    sums->dot[i] = multiply_add(loss, before, sums->dot[i]);
    sums->square[i] = multiply_add(after, after, sums->square[i]);
    sums->loss_square[i] = multiply_add(loss, loss, sums->loss_square[i]);
    return after;
}

INLINE void store_tile(int height, scan *s, ptrdiff_t t, const tile *sums)
{
    UNROLL for (int i = 0; i < height; i++) {
        s->rounds.square[t + i + 1] = sums->square[i];
        s->loss_square[t + i] = sums->loss_square[i];
        s->dot[t + i] = sums->dot[i];
    }
}

INLINE void widen_range(vec square, vec loss_square, vec *least, vec *most)
{
    *least = vec_min(vec_min(square, loss_square), *least);
    *most = vec_max(vec_max(square, loss_square), *most);
}

/* Store a finished tile, and widen the range of the squares seen. */
INLINE void keep_tile(int height, scan *s, ptrdiff_t t, const tile *sums, vec *least, vec *most)
{
    store_tile(height, s, t, sums);
    UNROLL for (int i = 0; i < height; i++)
        widen_range(sums->square[i], sums->loss_square[i], least, most);
    s->ahead += height * s->ahead_down;
}

INLINE int any_unsafe(vec least, vec most) { return mask_any((least < SQUARE_LOW) | (most > SQUARE_HIGH)); }

/* As much as two rounds of one column take up. */
INLINE void prefetch_column(uintptr_t *ahead, ptrdiff_t across)
{
    prefetch_bytes(*ahead, 16 * LANES);
    *ahead += across;
}

INLINE void packed_tile(int height, scan *s, ptrdiff_t t, ptrdiff_t d, vec *least, vec *most)
{
    const vec *restrict losses = s->rounds.losses + t * d, *restrict base = s->base;
    vec *restrict sums = s->rounds.sums + t * d, *restrict partial = s->partial;
    const ptrdiff_t across = s->ahead_across;
    const column_view *list = s->list;
    const ptrdiff_t row = s->ahead_row;
    const uintptr_t into_group = list ? s->ahead - (uintptr_t)(list->data + row * list->stride) : 0;
    uintptr_t ahead = s->ahead;
    tile found = {0};
    for (ptrdiff_t c = 0; c < d; c++) {
        vec part = partial[c], sum = sums[c];
        if (list)
            ahead = (uintptr_t)(list[c].data + row * list[c].stride) + into_group;
        prefetch_column(&ahead, across);
        UNROLL for (int i = 0; i < height; i++)
            sums[(i + 1) * d + c] = sum = add_loss(&found, i, losses[i * d + c], sum, base[c], &part);
        partial[c] = part;
    }
    keep_tile(height, s, t, &found, least, most);
}

/* Scan the packed losses and keep every sum. Returns whether any square is out of the safe range. */
INLINE int scan_packed(scan *s, ptrdiff_t d)
{
    vec least = s->rounds.square[0], most = least;
    const ptrdiff_t count = s->rounds.count;
    ptrdiff_t t = 0;
    for (; t + 2 <= count; t += 2)
        packed_tile(2, s, t, d, &least, &most);
    if (t < count)
        packed_tile(1, s, t, d, &least, &most);
    return any_unsafe(least, most);
}

#endif
