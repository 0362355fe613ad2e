/* Playing a group of blocks, step by step. */
#include "online/leaders/in_place.h"

/* Fill s->rounds with the rounds from `done` on, as many as one step takes. */
static void next_step(scan *s, const block_group *group, ptrdiff_t done)
{
    step *rounds = &s->rounds;
    const ptrdiff_t d = rounds->d, left = group->count - done;
    rounds->square[0] = rounds->square[rounds->count];
    rounds->norm[0] = rounds->norm[rounds->count];
    if (s->in_place && left >= SCAN_MAX_STEP && step_in_place(s, group, done))
        return;
    for (ptrdiff_t c = 0; c < d; c++)
        rounds->sums[c] = s->base[c] + s->partial[c];
    rounds->count = left < s->length ? left : s->length;
    pack(group->rows, group->first + done, group->block, group->n_blocks, rounds->count, rounds->losses);
    if (scan_packed(s, d))
        measure(s, 1);
    else
        measure(s, 0);
}

static void start_scan(scan *s, const convex_set *set, const block_group *group, int reads_columns, double *scratch)
{
    const rows_view *rows = group->rows;
    const ptrdiff_t d = set->dim;
    const int by_column = rows->row_stride == rows->item_size;
    /* Wide rows need a shorter step to stay in L1, but a column is best read a whole cache line at a time. */
    const ptrdiff_t longest = d > 32 && !by_column ? scan_step(d) / 2 : scan_step(d);
    const ptrdiff_t length = s->length = group->count < longest ? group->count : longest;
    step *rounds = &s->rounds;
    vec square = vec_splat(0);
    s->base = (vec *)scratch;
    s->partial = s->base + d;
    rounds->losses = s->partial + d;
    rounds->sums = rounds->losses + length * d;
    rounds->d = d;
    rounds->count = 0;
    const char *bases[LANES], *partials[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        bases[lane] = (const char *)(group->bases + block_of(lane, group->n_blocks) * d);
        partials[lane] = group->partial ? (const char *)(group->partial + block_of(lane, group->n_blocks) * d) : NULL;
    }
    for (ptrdiff_t c = 0; c < d; c++) {
        const vec base = load_item(bases, 8 * c, 8);
        s->base[c] = base;
        s->partial[c] = group->partial ? load_item(partials, 8 * c, 8) : vec_splat(0);
        rounds->sums[c] = base + s->partial[c];
        square = multiply_add(rounds->sums[c], rounds->sums[c], square);
    }
    rounds->square[0] = square;
    rounds->norm[0] = vec_sqrt(square);
    for (int lane = 0; lane < LANES; lane++) {
        const ptrdiff_t block = block_of(lane, group->n_blocks);
        LANE(s->round, lane) = group->rounds_before + (double)(block * group->block);
        LANE(s->loss, lane) = group->tallies[block].loss;
        LANE(s->bound, lane) = group->tallies[block].bound;
        LANE(s->max_norm, lane) = group->tallies[block].max_norm;
        LANE(s->min_mean, lane) = group->tallies[block].min_mean;
        if (!square_is_safe(LANE(square, lane))) {
            const scaled_norm norm = lane_norm(rounds->sums, d, lane);
            LANE(rounds->norm[0], lane) = norm.length / norm.scale;
        }
    }
    s->max_square = s->max_inverse_mean = s->spoiled = vec_splat(0);
    s->in_place = !reads_columns && !group->thetas &&
                  (by_column || (rows->column_stride == rows->item_size && rows->row_stride == d * rows->item_size));
    s->totals_ahead = s->in_place && group->totals && d > 4 && (by_column || d >= LANES);
    s->diameter = set->diameter;
    s->bend = set->curvature > 0 ? 2 / set->curvature : INFINITY;

    /* The group ahead is prefetched in memory order, at the pace at which this one is read. Where its
     * totals have a loop that prefetches, that takes a quarter. */
    s->list = rows->list;
    s->ahead_row = group->first + group->ahead;
    s->ahead = (uintptr_t)rows_address(rows, s->ahead_row, 0);
    s->ahead_across = by_column ? rows->column_stride : 2 * LANES * rows->column_stride;
    s->ahead_down = LANES * rows->row_stride;
    if (s->totals_ahead || has_wide_rows(rows) || by_column || (d == LANES && rows->column_stride == 8)) {
        s->ahead += group->block * s->ahead_down / 4;
        s->ahead_across -= by_column ? 0 : s->ahead_across / 4;
        s->ahead_down -= s->ahead_down / 4;
    }
}

static void finish_scan(const scan *s, const block_group *group)
{
    const vec max_norm = vec_max(vec_sqrt(s->max_square), s->max_norm);
    const vec min_mean = vec_min(1 / s->max_inverse_mean, s->min_mean);
    for (ptrdiff_t b = 0; b < group->n_blocks; b++) {
        group->tallies[b].loss = LANE(s->loss, b) + LANE(s->spoiled, b);
        group->tallies[b].bound = LANE(s->bound, b);
        group->tallies[b].max_norm = LANE(max_norm, b);
        group->tallies[b].min_mean = LANE(min_mean, b);
    }
    for (ptrdiff_t b = 0, d = s->rounds.d; group->partial && b < group->n_blocks; b++)
        for (ptrdiff_t c = 0; c < d; c++)
            group->partial[b * d + c] = LANE(s->partial[c], b);
}

static void record_thetas(const step *rounds, const block_group *group, ptrdiff_t done)
{
    for (ptrdiff_t b = 0; b < group->n_blocks; b++) {
        double *thetas = group->thetas + (b * (group->count + 1) + done) * rounds->d;
        for (ptrdiff_t i = 0; i < (rounds->count + 1) * rounds->d; i++)
            thetas[i] = 0 - LANE(rounds->sums[i], b);
    }
}

/* One value per round and block, if the path is wanted. */
static void record_path(const vec *values, ptrdiff_t count, const block_group *group, ptrdiff_t done, double *path)
{
    if (path)
        for (ptrdiff_t b = 0; b < group->n_blocks; b++)
            for (ptrdiff_t t = 0; t < count; t++)
                path[b * group->block + done + t] = LANE(values[t], b);
}

static int play(const convex_set *set, const decision_rule *rule, const block_group *group, double *scratch)
{
    scan s;
    vec paid[SCAN_MAX_STEP], switches = vec_splat(0);
    const int leads = rule->kind == RULE_LEADER;
    rule_kernel *const price = leads ? NULL : rule_kernel_for(rule, set);
    pricing job = {.set = set, .rule = rule, .rounds = &s.rounds, .n_lanes = group->n_blocks, .room = (vec *)scratch};
    start_scan(&s, set, group, leads ? set_kernels[set->kind].reads_columns : set->kind != SET_BALL,
               scratch + LANES * pricing_room(set->dim));
    for (ptrdiff_t done = 0; done < group->count; done += s.rounds.count) {
        job.before = s.round;
        next_step(&s, group, done);
        if (leads)
            switches += set_kernels[set->kind].leaders(set, &s.rounds, paid);
        else
            price(&job, paid);
        record_path(paid, s.rounds.count, group, done, group->losses);
        vec loss = s.loss;
        for (ptrdiff_t t = 0; t < s.rounds.count; t++)
            paid[t] = loss += paid[t];
        s.loss = loss;
        if (group->thetas)
            record_thetas(&s.rounds, group, done);
        record_path(paid, s.rounds.count, group, done, group->paid);
    }
    for (ptrdiff_t b = 0; b < group->n_blocks; b++)
        group->tallies[b].switches += LANE(switches, b);
    finish_scan(&s, group);
    return s.totals_ahead && s.in_place;
}

ISA_TABLE(scan_kernels) = {LANES, total, play};
