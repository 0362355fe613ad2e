#include "leaders.h"

/* a b + c, fused or not alike wherever it is inlined, which the compiler's own contraction does not promise. */
INLINE vec multiply_add(vec a, vec b, vec c)
{
#if LANES == 8 && defined(__AVX512F__)
    return _mm512_fmadd_pd(a, b, c);
#elif LANES == 4 && defined(__AVX2__)
    return _mm256_fmadd_pd(a, b, c);
#elif defined(FP_FAST_FMA) || defined(__aarch64__)
    for (int i = 0; i < LANES; i++)
        LANE(c, i) = fma(LANE(a, i), LANE(b, i), LANE(c, i));
    return c;
#else
    return a * b + c;
#endif
}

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

static void total(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, ptrdiff_t n_blocks, double *totals,
                  double *scratch)
{
    const ptrdiff_t d = rows->n_columns, length = scan_step(d);
    vec *sums = (vec *)scratch, *losses = sums + d;
    if (rows->column_stride == rows->item_size && d >= LANES) {
        if (rows->item_size == 4)
            total_by_rows(rows, 4, first, count, n_blocks, totals, sums);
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
    vec round, bound, max_square, max_inverse_mean;
    vec max_norm, min_mean, spoiled;     /* from rounds whose squares are out of range */
    vec plain_square, plain_bound;       /* what `rescue` hands back */
    vec plain_inverse_mean;
    vec *base, *partial;
    double diameter, bend;               /* W and 2 / λ */
    uintptr_t ahead;                     /* the next address to prefetch */
    ptrdiff_t ahead_across, ahead_down;  /* its bytes per column and per round */
} scan;

INLINE mask is_unsafe(vec least, vec most) { return (least < SQUARE_LOW) | (most > SQUARE_HIGH); }

INLINE scaled_norm lane_norm(const vec *columns, ptrdiff_t d, int lane)
{
    return norm_of((const double *)columns + lane, d, LANES);
}

/* Measure round t again with scaling, in just the lanes where a square is zero, tiny or huge. */
static void rescue(scan *s, ptrdiff_t t)
{
    step *rounds = &s->rounds;
    const ptrdiff_t d = rounds->d;
    const vec *loss = rounds->losses + t * d, *before = rounds->sums + t * d;
    for (int lane = 0; lane < LANES; lane++) {
        const int after_is_safe = square_is_safe(LANE(rounds->square[t + 1], lane));
        if (after_is_safe && square_is_safe(LANE(rounds->square[t], lane)) &&
            square_is_safe(LANE(s->plain_square, lane)))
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
        const double mean = norm / LANE(s->round, lane);
        LANE(rounds->along[t], lane) = along;
        LANE(s->plain_bound, lane) = curved < flat ? curved : flat;
        LANE(s->plain_square, lane) = LANE(s->plain_inverse_mean, lane) = 0;
        if (size > LANE(s->max_norm, lane))
            LANE(s->max_norm, lane) = size;
        if (mean < LANE(s->min_mean, lane))
            LANE(s->min_mean, lane) = mean;
        if (!isfinite(norm) || !isfinite(size))
            LANE(s->spoiled, lane) = NAN;
    }
}

/* Take in round t, given ‖F‖² after it, ‖f‖² and <f, F> with the sum before it. */
INLINE void measure(scan *s, ptrdiff_t t, vec square, vec loss_square, vec dot)
{
    step *rounds = &s->rounds;
    const vec norm = vec_sqrt(square), inverse = 1 / norm, round = s->round + 1, before = rounds->square[t];
    vec bound = vec_min(loss_square * inverse * s->bend, s->diameter * norm), inverse_mean = round * inverse;
    rounds->square[t + 1] = square;
    rounds->norm[t + 1] = norm;
    rounds->inverse[t + 1] = inverse;
    rounds->along[t] = dot * rounds->inverse[t];
    s->round = round;
    if (mask_any(is_unsafe(vec_min(vec_min(square, before), loss_square),
                           vec_max(vec_max(square, before), loss_square)))) {
        s->plain_square = loss_square, s->plain_bound = bound, s->plain_inverse_mean = inverse_mean;
        rescue(s, t);
        loss_square = s->plain_square, bound = s->plain_bound, inverse_mean = s->plain_inverse_mean;
    }
    s->bound += bound;
    s->max_square = vec_max(loss_square, s->max_square);
    s->max_inverse_mean = vec_max(inverse_mean, s->max_inverse_mean);
}

INLINE void scan_tile(int height, scan *s, ptrdiff_t t, ptrdiff_t d)
{
    const vec *restrict losses = s->rounds.losses + t * d, *restrict base = s->base;
    vec *restrict sums = s->rounds.sums + t * d, *restrict partial = s->partial;
    const ptrdiff_t across = s->ahead_across;
    uintptr_t ahead = s->ahead;
    vec square[2], loss_square[2], dot[2];
    UNROLL for (int i = 0; i < height; i++)
        square[i] = loss_square[i] = dot[i] = vec_splat(0);
    for (ptrdiff_t c = 0; c < d; c++, ahead += across) {
        UNROLL for (int line = 0; line < LANES; line += 4)
            PREFETCH((const char *)(ahead + 16 * line));
        vec part = partial[c], sum = sums[c];
        UNROLL for (int i = 0; i < height; i++) {
            const vec loss = losses[i * d + c];
            dot[i] = multiply_add(loss, sum, dot[i]);
            part += loss;
            sums[(i + 1) * d + c] = sum = base[c] + part;
            square[i] = multiply_add(sum, sum, square[i]);
            loss_square[i] = multiply_add(loss, loss, loss_square[i]);
        }
        partial[c] = part;
    }
    s->ahead += height * s->ahead_down;
    UNROLL for (int i = 0; i < height; i++)
        measure(s, t + i, square[i], loss_square[i], dot[i]);
}

INLINE void scan_rounds(scan *s, ptrdiff_t d)
{
    const ptrdiff_t count = s->rounds.count;
    ptrdiff_t t = 0;
    for (; t + 2 <= count; t += 2)
        scan_tile(2, s, t, d);
    if (t < count)
        scan_tile(1, s, t, d);
}

/* Fill s->rounds with the rounds from `done` on, as many as one step takes. */
static void next_step(scan *s, const block_group *group, ptrdiff_t done)
{
    step *rounds = &s->rounds;
    const ptrdiff_t d = rounds->d, last = rounds->count;
    if (last) {
        memcpy(rounds->sums, rounds->sums + last * d, (size_t)d * sizeof(vec));
        rounds->square[0] = rounds->square[last];
        rounds->norm[0] = rounds->norm[last];
        rounds->inverse[0] = rounds->inverse[last];
    }
    rounds->count = group->count - done < scan_step(d) ? group->count - done : scan_step(d);
    pack(group->rows, group->first + done, group->count, group->n_blocks, rounds->count, rounds->losses);
    switch (d) { /* a constant width unrolls the loop over columns */
    case 2:
        scan_rounds(s, 2);
        break;
    case 3:
        scan_rounds(s, 3);
        break;
    case 4:
        scan_rounds(s, 4);
        break;
    default:
        scan_rounds(s, d);
    }
}

static void start_scan(scan *s, const convex_set *set, const block_group *group, double *scratch)
{
    const rows_view *rows = group->rows;
    const ptrdiff_t d = set->dim, length = group->count < scan_step(d) ? group->count : scan_step(d);
    step *rounds = &s->rounds;
    vec square = vec_splat(0);
    s->base = (vec *)scratch;
    s->partial = s->base + d;
    rounds->losses = s->partial + d;
    rounds->sums = rounds->losses + length * d;
    rounds->d = d;
    rounds->count = 0;
    for (ptrdiff_t c = 0; c < d; c++) {
        vec base = vec_splat(0);
        UNROLL for (int lane = 0; lane < LANES; lane++)
            LANE(base, lane) = group->bases[block_of(lane, group->n_blocks) * d + c];
        s->base[c] = base;
        s->partial[c] = vec_splat(group->partial ? group->partial[c] : 0);
        rounds->sums[c] = base + s->partial[c];
        square = multiply_add(rounds->sums[c], rounds->sums[c], square);
    }
    rounds->square[0] = square;
    rounds->norm[0] = vec_sqrt(square);
    rounds->inverse[0] = 1 / rounds->norm[0];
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
    s->diameter = set->diameter;
    s->bend = set->curvature > 0 ? 2 / set->curvature : INFINITY;

    /* The group ahead is prefetched in memory order, at the pace at which this one is read. */
    const int by_column = rows->row_stride == rows->item_size;
    s->ahead = (uintptr_t)rows_address(rows, group->first + group->ahead, 0);
    s->ahead_across = by_column ? rows->column_stride : 2 * LANES * rows->column_stride;
    s->ahead_down = LANES * rows->row_stride;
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

/* ---- learners ---- */

static void follow_leader(const convex_set *set, const block_group *group, double *scratch)
{
    scan s;
    vec paid[SCAN_MAX_STEP], loss = vec_splat(0), switches = vec_splat(0);
    start_scan(&s, set, group, scratch);
    for (ptrdiff_t b = 0; b < group->n_blocks; b++)
        LANE(loss, b) = group->tallies[b].loss;
    for (ptrdiff_t done = 0; done < group->count; done += s.rounds.count) {
        next_step(&s, group, done);
        switches += leader_kernels[set->kind](set, &s.rounds, paid);
        for (ptrdiff_t t = 0; t < s.rounds.count; t++)
            paid[t] = loss += paid[t];
        if (group->thetas)
            record_thetas(&s.rounds, group, done);
        if (group->paid)
            for (ptrdiff_t b = 0; b < group->n_blocks; b++)
                for (ptrdiff_t t = 0; t < s.rounds.count; t++)
                    group->paid[b * group->count + done + t] = LANE(paid[t], b);
    }
    for (ptrdiff_t b = 0; b < group->n_blocks; b++) {
        group->tallies[b].loss = LANE(loss, b);
        group->tallies[b].switches += LANE(switches, b);
    }
    finish_scan(&s, group);
}

ISA_TABLE(scan_kernels) = {LANES, total, follow_leader};
