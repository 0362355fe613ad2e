#include "regularised.h"

/* ---- pack: one block per lane ---- */

/* Spare lanes repeat the last block. */
INLINE ptrdiff_t block_of(int lane, ptrdiff_t n_blocks) { return lane < n_blocks ? lane : n_blocks - 1; }

INLINE vec load_item(const char *const *blocks, ptrdiff_t offset, int item_size)
{
    vec v = vec_splat(0);
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        const char *address = blocks[lane] + offset;
        LANE(v, lane) = item_size == 4 ? *(const float *)address : *(const double *)address;
    }
    return v;
}

/* Two items that are adjacent in memory. */
INLINE void load_pair(const char *const *blocks, ptrdiff_t offset, int item_size, vec *first, vec *second)
{
#if LANES == 4 && defined(__AVX2__)
    vec pairs[2]; /* pairs[i] holds lanes i and i + 2 */
    UNROLL for (int i = 0; i < 2; i++) {
        const char *low = blocks[i] + offset, *high = blocks[i + 2] + offset;
        if (item_size == 4) {
            const __m128 pair = _mm_castsi128_ps(_mm_loadl_epi64((const __m128i_u *)low));
            pairs[i] = _mm256_cvtps_pd(_mm_loadh_pi(pair, (const __m64 *)high));
        } else {
            pairs[i] = _mm256_loadu2_m128d((const double *)high, (const double *)low);
        }
    }
    *first = _mm256_unpacklo_pd(pairs[0], pairs[1]);
    *second = _mm256_unpackhi_pd(pairs[0], pairs[1]);
#else
    *first = load_item(blocks, offset, item_size);
    *second = load_item(blocks, offset + item_size, item_size);
#endif
}

INLINE void pack_items(const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t block_rows,
                       ptrdiff_t n_blocks, ptrdiff_t count, vec *restrict losses)
{
    const ptrdiff_t d = rows->n_columns, down = rows->row_stride, across = rows->column_stride;
    const char *blocks[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++)
        blocks[lane] = rows_address(rows, first + block_of(lane, n_blocks) * block_rows, 0);

    if (across == item_size && down == d * item_size && count * d % 4 == 0) {
        for (ptrdiff_t i = 0; i < count * d; i += 4) {
            load_pair(blocks, i * item_size, item_size, losses + i, losses + i + 1);
            load_pair(blocks, (i + 2) * item_size, item_size, losses + i + 2, losses + i + 3);
        }
    } else if (down == item_size && count % 8 == 0) {
        for (ptrdiff_t c = 0; c < d; c++)
            for (ptrdiff_t t = 0; t < count; t += 8)
                UNROLL for (int i = 0; i < 8; i += 2)
                    load_pair(blocks, c * across + (t + i) * item_size, item_size, losses + (t + i) * d + c,
                              losses + (t + i + 1) * d + c);
    } else {
        for (ptrdiff_t t = 0; t < count; t++)
            for (ptrdiff_t c = 0; c < d; c++)
                losses[t * d + c] = load_item(blocks, t * down + c * across, item_size);
    }
}

/* Lane b of losses[t * d + c] = rows[first + b * block_rows + t][c], for t < count */
static void pack(const rows_view *rows, ptrdiff_t first, ptrdiff_t block_rows, ptrdiff_t n_blocks,
                 ptrdiff_t count, vec *losses)
{
    if (rows->item_size == 4)
        pack_items(rows, 4, first, block_rows, n_blocks, count, losses);
    else
        pack_items(rows, 8, first, block_rows, n_blocks, count, losses);
}

/* ---- first pass: block totals ---- */

INLINE vec load_columns(const char *address, int item_size)
{
    if (item_size == 8)
        return vec_load((const double *)address);
#if LANES == 4 && defined(__AVX2__)
    return _mm256_cvtps_pd(_mm_loadu_ps((const float *)address));
#else
    vec v = vec_splat(0);
    UNROLL for (int lane = 0; lane < LANES; lane++)
        LANE(v, lane) = ((const float *)address)[lane];
    return v;
#endif
}

/* Columns in the lanes, which needs no transposing. The last vector of a row may overlap the one before. */
INLINE void total_by_rows(const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t count,
                          ptrdiff_t n_blocks, double *totals, vec *restrict sums)
{
    const ptrdiff_t d = rows->n_columns, down = rows->row_stride, width = (d + LANES - 1) / LANES;
    for (ptrdiff_t i = 0; i < n_blocks * width; i++)
        sums[i] = vec_splat(0);
    for (ptrdiff_t t = 0; t < count; t += 8)
        for (ptrdiff_t b = 0; b < n_blocks; b++) {
            const char *row = rows_address(rows, first + b * count + t, 0);
            for (ptrdiff_t v = 0; v < width; v++) {
                const char *source = row + (v + 1 < width ? v * LANES : d - LANES) * item_size;
                vec sum = sums[b * width + v];
                UNROLL for (int i = 0; i < 8; i++)
                    sum += load_columns(source + i * down, item_size);
                sums[b * width + v] = sum;
            }
        }
    for (ptrdiff_t b = 0; b < n_blocks; b++)
        for (ptrdiff_t v = 0; v < width; v++)
            vec_store(totals + b * d + (v + 1 < width ? v * LANES : d - LANES), sums[b * width + v]);
}

enum { STRIP = 8 };

INLINE int has_wide_rows(const rows_view *rows)
{
    return rows->item_size == 8 && rows->column_stride == 8 && rows->n_columns >= STRIP * LANES;
}

/* The same for wide rows, with a strip of columns held in registers. These are bound by memory, so this
 * pass prefetches the first quarter of the upcoming group, and the second pass the rest. */
INLINE void total_wide_rows(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, ptrdiff_t n_blocks,
                            ptrdiff_t upcoming, double *totals)
{
    uintptr_t ahead = (uintptr_t)rows_address(rows, upcoming, 0);
    const ptrdiff_t d = rows->n_columns;
    for (ptrdiff_t b = 0; b < n_blocks; b++)
        for (ptrdiff_t next = 0; next < d; next += STRIP * LANES) {
            const ptrdiff_t c = next + STRIP * LANES <= d ? next : d - STRIP * LANES;
            const char *source = rows_address(rows, first + b * count, c);
            vec sums[STRIP];
            UNROLL for (int v = 0; v < STRIP; v++)
                sums[v] = vec_splat(0);
            for (ptrdiff_t t = 0; t < count; t++, ahead += STRIP * sizeof(vec) / 4) {
                PREFETCH((const char *)ahead);
                UNROLL for (int v = 0; v < STRIP; v++)
                    sums[v] += vec_load((const double *)(source + t * rows->row_stride) + v * LANES);
            }
            UNROLL for (int v = 0; v < STRIP; v++)
                vec_store(totals + b * d + c + v * LANES, sums[v]);
        }
}

static void total(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, ptrdiff_t n_blocks,
                  ptrdiff_t upcoming, double *totals, double *scratch)
{
    const ptrdiff_t d = rows->n_columns, length = scan_step(d);
    vec *sums = (vec *)scratch, *losses = sums + d;
    if (rows->column_stride == rows->item_size && d >= LANES) {
        if (rows->item_size == 4)
            total_by_rows(rows, 4, first, count, n_blocks, totals, sums);
        else if (has_wide_rows(rows))
            total_wide_rows(rows, first, count, n_blocks, upcoming, totals);
        else
            total_by_rows(rows, 8, first, count, n_blocks, totals, sums);
        return;
    }
    for (ptrdiff_t c = 0; c < d; c++)
        sums[c] = vec_splat(0);
    for (ptrdiff_t done = 0; done < count; done += length) {
        pack(rows, first + done, count, n_blocks, length, losses);
        for (ptrdiff_t t = 0; t < length; t += 8)
            for (ptrdiff_t c = 0; c < d; c++) {
                vec sum = sums[c];
                UNROLL for (int i = 0; i < 8; i++)
                    sum += losses[(t + i) * d + c];
                sums[c] = sum;
            }
    }
    for (ptrdiff_t b = 0; b < n_blocks; b++)
        for (ptrdiff_t c = 0; c < d; c++)
            totals[b * d + c] = LANE(sums[c], b);
}

/* ---- second pass: running sums and their norms, for any learner ---- */

typedef struct {
    step rounds;
    vec loss_square[SCAN_MAX_STEP], dot[SCAN_MAX_STEP]; /* ‖f‖², and <f, F> with the sum before it */
    vec round, bound, max_square, max_inverse_mean;
    vec max_norm, min_mean, spoiled; /* from rounds whose squares are out of range */
    vec *base, *partial;
    ptrdiff_t length;                   /* of a full step */
    int in_place;                       /* whether steps may skip packing */
    double diameter, bend;              /* W and 2 / λ */
    uintptr_t ahead;                    /* the next address to prefetch */
    ptrdiff_t ahead_across, ahead_down; /* its bytes per column and per round */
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

/* From the step's squares to its norms and its part in the tally. The root and the division do not wait
 * for one another. */
INLINE void measure(scan *s, int some_unsafe)
{
    step *rounds = &s->rounds;
    const vec bend = vec_splat(s->bend), diameter = vec_splat(s->diameter);
    vec round = s->round, bound = s->bound, max_square = s->max_square, max_inverse_mean = s->max_inverse_mean;
    vec inverse = rounds->norm[0] * (1 / rounds->square[0]);
    for (ptrdiff_t t = 0, count = rounds->count; t < count; t++) {
        const vec square = rounds->square[t + 1], norm = vec_sqrt(square);
        rounds->along[t] = s->dot[t] * inverse;
        rounds->norm[t + 1] = norm;
        inverse = norm * (1 / square);
        round += 1;
        terms found = {vec_min(s->loss_square[t] * inverse * bend, diameter * norm), s->loss_square[t],
                       round * inverse};
        if (some_unsafe)
            rescue(s, t, &found);
        bound += found.bound;
        max_square = vec_max(found.loss_square, max_square);
        max_inverse_mean = vec_max(found.inverse_mean, max_inverse_mean);
    }
    s->round = round, s->bound = bound, s->max_square = max_square, s->max_inverse_mean = max_inverse_mean;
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

/* Store a finished tile, and widen the range of the squares seen. */
INLINE void keep_tile(int height, scan *s, ptrdiff_t t, const tile *sums, vec *least, vec *most)
{
    UNROLL for (int i = 0; i < height; i++) {
        s->rounds.square[t + i + 1] = sums->square[i];
        s->loss_square[t + i] = sums->loss_square[i];
        s->dot[t + i] = sums->dot[i];
        *least = vec_min(vec_min(sums->square[i], sums->loss_square[i]), *least);
        *most = vec_max(vec_max(sums->square[i], sums->loss_square[i]), *most);
    }
    s->ahead += height * s->ahead_down;
}

INLINE int any_unsafe(vec least, vec most) { return mask_any((least < SQUARE_LOW) | (most > SQUARE_HIGH)); }

/* As much as two rounds of one column take up. */
INLINE void prefetch_column(uintptr_t *ahead, ptrdiff_t across)
{
    UNROLL for (int lane = 0; lane < LANES; lane += 4)
        PREFETCH((const char *)(*ahead + 16 * lane));
    *ahead += across;
}

INLINE void packed_tile(int height, scan *s, ptrdiff_t t, ptrdiff_t d, vec *least, vec *most)
{
    const vec *restrict losses = s->rounds.losses + t * d, *restrict base = s->base;
    vec *restrict sums = s->rounds.sums + t * d, *restrict partial = s->partial;
    const ptrdiff_t across = s->ahead_across;
    uintptr_t ahead = s->ahead;
    tile found = {0};
    for (ptrdiff_t c = 0; c < d; c++) {
        vec part = partial[c], sum = sums[c];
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

INLINE void add_two_losses(tile *found, vec first, vec second, vec base, vec *partial)
{
    vec part = *partial;
    const vec between = add_loss(found, 0, first, base + part, base, &part);
    add_loss(found, 1, second, between, base, &part);
    *partial = part;
}

/* The same arithmetic straight from contiguous rows, an even number of them, keeping neither f nor F. */
INLINE int scan_in_place(scan *s, const block_group *group, ptrdiff_t done, ptrdiff_t d, int item_size)
{
    const ptrdiff_t count = s->rounds.count, down = d * item_size, across = s->ahead_across;
    const vec *restrict base = s->base;
    vec *restrict partial = s->partial, least = s->rounds.square[0], most = least;
    const char *blocks[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++)
        blocks[lane] = rows_address(group->rows, group->first + block_of(lane, group->n_blocks) * group->count, 0);
    for (ptrdiff_t t = 0; t < count; t += 2) {
        uintptr_t ahead = s->ahead;
        ptrdiff_t c = 0, offset = (done + t) * down;
        tile found = {0};
        for (; c + 2 <= d; c += 2, offset += 2 * item_size) {
            vec first[2], second[2];
            load_pair(blocks, offset, item_size, first, first + 1);
            load_pair(blocks, offset + down, item_size, second, second + 1);
            UNROLL for (int j = 0; j < 2; j++) {
                prefetch_column(&ahead, across);
                add_two_losses(&found, first[j], second[j], base[c + j], partial + c + j);
            }
        }
        if (c < d) {
            prefetch_column(&ahead, 0);
            add_two_losses(&found, load_item(blocks, offset, item_size),
                           load_item(blocks, offset + down, item_size), base[c], partial + c);
        }
        keep_tile(2, s, t, &found, &least, &most);
    }
    return any_unsafe(least, most);
}

/* Try a step that keeps only norms. If a square turns out unsafe, undo it and pack from here on. */
static int step_in_place(scan *s, const block_group *group, ptrdiff_t done)
{
    const ptrdiff_t d = s->rounds.d;
    vec *saved = s->rounds.sums;
    for (ptrdiff_t c = 0; c < d; c++)
        saved[c] = s->partial[c];
    s->rounds.count = SCAN_MAX_STEP;
    /* A constant width unrolls the loop over columns. */
    if (group->rows->item_size == 4 ? scan_in_place(s, group, done, d, 4)
        : d == 4                    ? scan_in_place(s, group, done, 4, 8)
                                    : scan_in_place(s, group, done, d, 8)) {
        memcpy(s->partial, saved, (size_t)d * sizeof(vec));
        s->in_place = 0;
    }
    return s->in_place;
}

/* Fill s->rounds with the rounds from `done` on, as many as one step takes. */
static void next_step(scan *s, const block_group *group, ptrdiff_t done)
{
    step *rounds = &s->rounds;
    const ptrdiff_t d = rounds->d, left = group->count - done;
    rounds->square[0] = rounds->square[rounds->count];
    rounds->norm[0] = rounds->norm[rounds->count];
    if (s->in_place && left >= SCAN_MAX_STEP && step_in_place(s, group, done)) {
        measure(s, 0);
        return;
    }
    for (ptrdiff_t c = 0; c < d; c++)
        rounds->sums[c] = s->base[c] + s->partial[c];
    rounds->count = left < s->length ? left : s->length;
    pack(group->rows, group->first + done, group->count, group->n_blocks, rounds->count, rounds->losses);
    if (d == 4 ? scan_packed(s, 4) : scan_packed(s, d))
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
    const char *bases[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++)
        bases[lane] = (const char *)(group->bases + block_of(lane, group->n_blocks) * d);
    for (ptrdiff_t c = 0; c < d; c++) {
        const vec base = load_item(bases, 8 * c, 8);
        s->base[c] = base;
        s->partial[c] = vec_splat(group->partial ? group->partial[c] : 0);
        rounds->sums[c] = base + s->partial[c];
        square = multiply_add(rounds->sums[c], rounds->sums[c], square);
    }
    rounds->square[0] = square;
    rounds->norm[0] = vec_sqrt(square);
    for (int lane = 0; lane < LANES; lane++) {
        const ptrdiff_t block = block_of(lane, group->n_blocks);
        LANE(s->round, lane) = group->rounds_before + (double)(block * group->count);
        LANE(s->bound, lane) = group->tallies[block].bound;
        LANE(s->max_norm, lane) = group->tallies[block].max_norm;
        LANE(s->min_mean, lane) = group->tallies[block].min_mean;
        if (!square_is_safe(LANE(square, lane))) {
            const scaled_norm norm = lane_norm(rounds->sums, d, lane);
            LANE(rounds->norm[0], lane) = norm.length / norm.scale;
        }
    }
    s->max_square = s->max_inverse_mean = s->spoiled = vec_splat(0);
    s->in_place = !reads_columns && !group->thetas && rows->column_stride == rows->item_size &&
                  rows->row_stride == d * rows->item_size;
    s->diameter = set->diameter;
    s->bend = set->curvature > 0 ? 2 / set->curvature : INFINITY;

    /* The group ahead is prefetched in memory order, at the pace at which this one is read. */
    s->ahead = (uintptr_t)rows_address(rows, group->first + group->ahead, 0);
    s->ahead_across = by_column ? rows->column_stride : 2 * LANES * rows->column_stride;
    s->ahead_down = LANES * rows->row_stride;
    if (has_wide_rows(rows)) {
        s->ahead += group->count * s->ahead_down / 4;
        s->ahead_across -= s->ahead_across / 4;
        s->ahead_down -= s->ahead_down / 4;
    }
}

static void finish_scan(const scan *s, const block_group *group)
{
    const vec max_norm = vec_max(vec_sqrt(s->max_square), s->max_norm);
    const vec min_mean = vec_min(1 / s->max_inverse_mean, s->min_mean);
    for (ptrdiff_t b = 0; b < group->n_blocks; b++) {
        group->tallies[b].loss += LANE(s->spoiled, b);
        group->tallies[b].bound = LANE(s->bound, b);
        group->tallies[b].max_norm = LANE(max_norm, b);
        group->tallies[b].min_mean = LANE(min_mean, b);
    }
    if (group->partial)
        for (ptrdiff_t c = 0; c < s->rounds.d; c++)
            group->partial[c] = LANE(s->partial[c], 0);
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
                path[b * group->count + done + t] = LANE(values[t], b);
}

/* ---- learners ---- */

static void play(const convex_set *set, const decision_rule *rule, const block_group *group, double *scratch)
{
    scan s;
    vec paid[SCAN_MAX_STEP], loss = vec_splat(0), switches = vec_splat(0);
    const int leads = rule->kind == RULE_LEADER;
    rule_kernel *const price = leads ? NULL : rule_kernel_for(rule, set);
    pricing job = {.set = set, .rule = rule, .rounds = &s.rounds, .n_lanes = group->n_blocks, .room = (vec *)scratch};
    start_scan(&s, set, group, leads ? set_kernels[set->kind].reads_columns : set->kind != SET_BALL,
               scratch + LANES * pricing_room(set->dim));
    for (ptrdiff_t b = 0; b < group->n_blocks; b++)
        LANE(loss, b) = group->tallies[b].loss;
    for (ptrdiff_t done = 0; done < group->count; done += s.rounds.count) {
        job.before = s.round;
        next_step(&s, group, done);
        if (leads)
            switches += set_kernels[set->kind].leaders(set, &s.rounds, paid);
        else
            price(&job, paid);
        record_path(paid, s.rounds.count, group, done, group->losses);
        for (ptrdiff_t t = 0; t < s.rounds.count; t++)
            paid[t] = loss += paid[t];
        if (group->thetas)
            record_thetas(&s.rounds, group, done);
        record_path(paid, s.rounds.count, group, done, group->paid);
    }
    for (ptrdiff_t b = 0; b < group->n_blocks; b++) {
        group->tallies[b].loss = LANE(loss, b);
        group->tallies[b].switches += LANE(switches, b);
    }
    finish_scan(&s, group);
}

ISA_TABLE(scan_kernels) = {LANES, total, play};
