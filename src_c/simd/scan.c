#include "regularised.h"

/* Into the nearest cache, for what is read within a microsecond or so. */
#ifdef __GNUC__
#define PREFETCH_SOON(address) __builtin_prefetch((const char *)(address), 0, 3)
#else
#define PREFETCH_SOON(address) ((void)(address))
#endif

/* ---- pack: one block per lane ---- */

/* Spare lanes repeat the last block. */
INLINE ptrdiff_t block_of(int lane, ptrdiff_t n_blocks) { return lane < n_blocks ? lane : n_blocks - 1; }

INLINE void find_blocks(const rows_view *rows, ptrdiff_t first, ptrdiff_t block_rows, ptrdiff_t n_blocks,
                        const char **blocks)
{
    UNROLL for (int lane = 0; lane < LANES; lane++)
        blocks[lane] = rows_address(rows, first + block_of(lane, n_blocks) * block_rows, 0);
}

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
    find_blocks(rows, first, block_rows, n_blocks, blocks);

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

/* Rows of exactly one vector, with each block's sum in a register. */
INLINE void total_narrow_rows(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, ptrdiff_t n_blocks,
                              ptrdiff_t upcoming, double *totals)
{
    uintptr_t ahead = (uintptr_t)rows_address(rows, upcoming, 0);
    const char *blocks[LANES];
    vec sums[LANES] = {0};
    find_blocks(rows, first, count, n_blocks, blocks);
    for (ptrdiff_t t = 0; t < count; t += 2, ahead += LANES * sizeof(vec) / 2) {
        PREFETCH((const char *)ahead);
        UNROLL for (int i = 0; i < 2; i++)
            UNROLL for (int b = 0; b < LANES; b++)
                sums[b] += vec_load((const double *)(blocks[b] + (t + i) * rows->row_stride));
    }
    UNROLL for (int b = 0; b < LANES; b++)
        vec_store(totals + block_of(b, n_blocks) * LANES, sums[b]);
}

/* Contiguous columns c and c + 1, side by side so that their additions overlap. */
INLINE void total_two_columns(const rows_view *rows, int item_size, const char *const *blocks, ptrdiff_t count,
                              ptrdiff_t n_blocks, ptrdiff_t c, uintptr_t ahead, double *totals)
{
    const ptrdiff_t d = rows->n_columns, across = rows->column_stride;
    vec sums[2] = {0};
    for (ptrdiff_t t = 0; t < count; t += 8)
        UNROLL for (int j = 0; j < 2; j++) {
            const ptrdiff_t column = (c + j < d ? c + j : c) * across;
            if (ahead)
                PREFETCH((const char *)(ahead + column + t * LANES * item_size / 4));
            UNROLL for (int i = 0; i < 8; i += 2) {
                vec one, next;
                load_pair(blocks, column + (t + i) * item_size, item_size, &one, &next);
                sums[j] = (sums[j] + one) + next;
            }
        }
    UNROLL for (int j = 0; j < 2; j++)
        for (ptrdiff_t b = 0; b < n_blocks && c + j < d; b++)
            totals[b * d + c + j] = LANE(sums[j], b);
}

INLINE void total_by_columns(const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t count,
                             ptrdiff_t n_blocks, ptrdiff_t upcoming, double *totals)
{
    const char *blocks[LANES];
    find_blocks(rows, first, count, n_blocks, blocks);
    for (ptrdiff_t c = 0; c < rows->n_columns; c += 2)
        total_two_columns(rows, item_size, blocks, count, n_blocks, c, (uintptr_t)rows_address(rows, upcoming, 0),
                          totals);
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
        else if (d == LANES)
            total_narrow_rows(rows, first, count, n_blocks, upcoming, totals);
        else
            total_by_rows(rows, 8, first, count, n_blocks, totals, sums);
        return;
    }
    if (rows->row_stride == rows->item_size) {
        if (rows->item_size == 4)
            total_by_columns(rows, 4, first, count, n_blocks, upcoming, totals);
        else
            total_by_columns(rows, 8, first, count, n_blocks, upcoming, totals);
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
    vec round, loss, bound, max_square, max_inverse_mean;
    vec max_norm, min_mean, spoiled; /* from rounds whose squares are out of range */
    vec *base, *partial;
    ptrdiff_t length;                   /* of a full step */
    int totals_ahead;                   /* whether steps in place also total the group ahead */
    int pays;                           /* whether steps in place add up the leader's loss on the ball */
    int in_place;                       /* whether steps may skip packing */
    double diameter, bend;              /* W and 2 / λ */
    double radius;                      /* if it pays */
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

/* From a round's squares to its norm and its part in the tally. The root and the division do not wait
 * for one another. */
INLINE void measure_round(scan *s, ptrdiff_t t, running *so_far, int some_unsafe, int pays)
{
    step *rounds = &s->rounds;
    const vec square = rounds->square[t + 1], norm = vec_sqrt(square), inverse = norm * (1 / square);
    if (pays) /* as `ball_leaders` and `play` would */
        so_far->loss -= rounded_product(s->dot[t] * so_far->inverse, s->radius);
    else
        rounds->along[t] = s->dot[t] * so_far->inverse;
    rounds->norm[t + 1] = norm;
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

INLINE void measure(scan *s, int some_unsafe)
{
    running so_far = resume_tally(s);
    for (ptrdiff_t t = 0, count = s->rounds.count; t < count; t++)
        measure_round(s, t, &so_far, some_unsafe, 0);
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

/* ---- the same arithmetic straight from contiguous rows or columns, keeping neither f nor F ----
 *
 * These take a full step. They return whether every square was safe, and only then add to the tally. */

enum { LAG = 4 }; /* rounds are measured this far behind, so that the divider works beside the sums */

/* Rounds t and t + 1. */
INLINE void tile_in_place(scan *s, const char *const *blocks, ptrdiff_t t, ptrdiff_t d, int item_size,
                          ptrdiff_t column_stride, int by_column, vec *least, vec *most)
{
    const ptrdiff_t down = by_column ? item_size : d * item_size, across = s->ahead_across;
    const vec *restrict base = s->base;
    vec *restrict partial = s->partial;
    uintptr_t ahead = s->ahead;
    ptrdiff_t c = 0, offset = t * down;
    tile found = {0};
    for (; !by_column && c + 2 <= d; c += 2, offset += 2 * item_size) {
        vec first[2], second[2];
        load_pair(blocks, offset, item_size, first, first + 1);
        load_pair(blocks, offset + down, item_size, second, second + 1);
        UNROLL for (int j = 0; j < 2; j++) {
            prefetch_column(&ahead, across);
            add_two_losses(&found, first[j], second[j], base[c + j], partial + c + j);
        }
    }
    for (; c < d; c++, offset += column_stride) {
        vec first, second;
        if (by_column)
            load_pair(blocks, offset, item_size, &first, &second);
        else
            first = load_item(blocks, offset, item_size), second = load_item(blocks, offset + down, item_size);
        prefetch_column(&ahead, across);
        add_two_losses(&found, first, second, base[c], partial + c);
    }
    keep_tile(2, s, t, &found, least, most);
}

/* With so few columns the divider is a large part of the work. */
INLINE int scan_narrow(scan *s, const char *const *blocks, int item_size, ptrdiff_t column_stride, int by_column,
                       int pays)
{
    vec least = s->rounds.square[0], most = least;
    running so_far = resume_tally(s);
    for (ptrdiff_t t = 0; t < SCAN_MAX_STEP; t += 2) {
        tile_in_place(s, blocks, t, 4, item_size, column_stride, by_column, &least, &most);
        if (t >= LAG)
            UNROLL for (int i = 0; i < 2; i++)
                measure_round(s, t + i - LAG, &so_far, 0, pays);
    }
    if (any_unsafe(least, most))
        return 0;
    for (ptrdiff_t t = SCAN_MAX_STEP - LAG; t < SCAN_MAX_STEP; t++)
        measure_round(s, t, &so_far, 0, pays);
    keep_tally(s, &so_far);
    return 1;
}

/* Add a tile's worth of the group ahead, from its row `row` on, to its block's total. */
INLINE void total_rows_ahead(const block_group *group, ptrdiff_t row, int item_size, vec *restrict sums)
{
    const ptrdiff_t d = group->rows->n_columns, width = (d + LANES - 1) / LANES, down = d * item_size;
    const ptrdiff_t into_block = row & (group->block - 1);
    const char *source = rows_address(group->rows, group->first + group->ahead + row, 0);
    if (into_block == 0)
        for (ptrdiff_t v = 0; v < width; v++)
            sums[v] = vec_splat(0);
    for (ptrdiff_t v = 0; v < width; v++) {
        const char *column = source + (v + 1 < width ? v * LANES : d - LANES) * item_size;
        vec sum = sums[v];
        UNROLL for (int i = 0; i < 2 * LANES; i++)
            sum += load_columns(column + i * down, item_size);
        sums[v] = sum;
    }
    if (into_block + 2 * LANES == group->block)
        for (ptrdiff_t v = 0; v < width; v++)
            vec_store(group->totals + row / group->block * d + (v + 1 < width ? v * LANES : d - LANES), sums[v]);
}

INLINE int scan_across(scan *s, const block_group *group, const char *const *blocks, ptrdiff_t done, int item_size)
{
    vec least = s->rounds.square[0], most = least;
    for (ptrdiff_t t = 0; t < SCAN_MAX_STEP; t += 2) {
        tile_in_place(s, blocks, t, s->rounds.d, item_size, item_size, 0, &least, &most);
        if (s->totals_ahead)
            total_rows_ahead(group, (done + t) * LANES, item_size, s->rounds.losses);
    }
    if (any_unsafe(least, most))
        return 0;
    measure(s, 0);
    return 1;
}

/* Add `width` columns from c on to the squares and dot products of every round. */
INLINE void add_columns(int width, scan *s, const char *const *blocks, ptrdiff_t c, int item_size,
                        ptrdiff_t column_stride, uintptr_t ahead)
{
    const vec *restrict base = s->base + c;
    const ptrdiff_t down = s->ahead_down;
    vec partial[2];
    UNROLL for (int j = 0; j < width; j++)
        partial[j] = s->partial[c + j];
    for (ptrdiff_t t = 0; t < SCAN_MAX_STEP; t += 2, ahead += 2 * down) {
        tile found;
        UNROLL for (int i = 0; i < 2; i++) {
            found.square[i] = s->rounds.square[t + i + 1];
            found.loss_square[i] = s->loss_square[t + i];
            found.dot[i] = s->dot[t + i];
        }
        UNROLL for (int j = 0; j < width; j++) {
            vec first, second;
            UNROLL for (int lane = 0; lane < LANES; lane += 4)
                PREFETCH_SOON(ahead + j * column_stride + 16 * lane);
            load_pair(blocks, (c + j) * column_stride + t * item_size, item_size, &first, &second);
            add_two_losses(&found, first, second, base[j], partial + j);
        }
        store_tile(2, s, t, &found);
    }
    UNROLL for (int j = 0; j < width; j++)
        s->partial[c + j] = partial[j];
}

/* Many columns would evict one another's cache lines, so each is read to the end of the step.
 * The group ahead is totalled two whole columns at a time, while the next two are prefetched. */
INLINE int scan_down(scan *s, const block_group *group, const char *const *blocks, ptrdiff_t done, int item_size)
{
    const rows_view *rows = group->rows;
    const ptrdiff_t d = rows->n_columns, stride = rows->column_stride, n_pairs = (d + 1) / 2;
    const ptrdiff_t n_steps = group->block / SCAN_MAX_STEP, turn = done / SCAN_MAX_STEP * n_pairs;
    ptrdiff_t totalled = turn / n_steps * 2, part = turn % n_steps;
    const char *blocks_ahead[LANES];
    vec least = s->rounds.square[0], most = least;
    find_blocks(rows, group->first + group->ahead, group->block, s->totals_ahead ? LANES : 1, blocks_ahead);
    for (ptrdiff_t t = 0; t < SCAN_MAX_STEP; t++)
        s->rounds.square[t + 1] = s->loss_square[t] = s->dot[t] = vec_splat(0);
    for (ptrdiff_t c = 0; c < d; c += 2) {
        uintptr_t ahead = s->ahead + c * stride;
        if (s->totals_ahead)
            ahead = (uintptr_t)blocks_ahead[0] + part * SCAN_MAX_STEP * s->ahead_down +
                    (totalled + 2 < d ? (totalled + 2) * stride : group->block * s->ahead_down);
        if (c + 1 < d)
            add_columns(2, s, blocks, c, item_size, stride, ahead);
        else
            add_columns(1, s, blocks, c, item_size, stride, ahead);
        if (s->totals_ahead && ++part == n_steps) {
            total_two_columns(rows, item_size, blocks_ahead, group->block, LANES, totalled, 0, group->totals);
            totalled += 2, part = 0;
        }
    }
    s->ahead += SCAN_MAX_STEP * s->ahead_down;
    for (ptrdiff_t t = 0; t < SCAN_MAX_STEP; t++)
        widen_range(s->rounds.square[t + 1], s->loss_square[t], &least, &most);
    if (any_unsafe(least, most))
        return 0;
    measure(s, 0);
    return 1;
}

INLINE int scan_in_place(scan *s, const block_group *group, ptrdiff_t done, int item_size)
{
    const ptrdiff_t stride = group->rows->column_stride;
    const int by_column = group->rows->row_stride == item_size;
    const char *blocks[LANES];
    find_blocks(group->rows, group->first + done, group->block, group->n_blocks, blocks);
    if (s->rounds.d != 4)
        return by_column ? scan_down(s, group, blocks, done, item_size) : scan_across(s, group, blocks, done, item_size);
    if (s->pays)
        return by_column ? scan_narrow(s, blocks, item_size, stride, 1, 1)
                         : scan_narrow(s, blocks, item_size, item_size, 0, 1);
    return by_column ? scan_narrow(s, blocks, item_size, stride, 1, 0)
                     : scan_narrow(s, blocks, item_size, item_size, 0, 0);
}

/* Try a step that keeps only norms. If a square turns out unsafe, undo it and pack from here on. */
static int step_in_place(scan *s, const block_group *group, ptrdiff_t done)
{
    const ptrdiff_t d = s->rounds.d;
    vec *saved = s->rounds.sums;
    for (ptrdiff_t c = 0; c < d; c++)
        saved[c] = s->partial[c];
    s->rounds.count = SCAN_MAX_STEP;
    s->in_place = group->rows->item_size == 4 ? scan_in_place(s, group, done, 4) : scan_in_place(s, group, done, 8);
    if (!s->in_place)
        memcpy(s->partial, saved, (size_t)d * sizeof(vec));
    return s->in_place;
}

/* Fill s->rounds with the rounds from `done` on, as many as one step takes. Returns whether their loss
 * is paid already. */
static int next_step(scan *s, const block_group *group, ptrdiff_t done)
{
    step *rounds = &s->rounds;
    const ptrdiff_t d = rounds->d, left = group->count - done;
    rounds->square[0] = rounds->square[rounds->count];
    rounds->norm[0] = rounds->norm[rounds->count];
    if (s->in_place && left >= SCAN_MAX_STEP && step_in_place(s, group, done))
        return s->pays;
    for (ptrdiff_t c = 0; c < d; c++)
        rounds->sums[c] = s->base[c] + s->partial[c];
    rounds->count = left < s->length ? left : s->length;
    pack(group->rows, group->first + done, group->block, group->n_blocks, rounds->count, rounds->losses);
    if (d == 4 ? scan_packed(s, 4) : scan_packed(s, d))
        measure(s, 1);
    else
        measure(s, 0);
    return 0;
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

    /* The group ahead is prefetched in memory order, at the pace at which this one is read. */
    s->ahead = (uintptr_t)rows_address(rows, group->first + group->ahead, 0);
    s->ahead_across = by_column ? rows->column_stride : 2 * LANES * rows->column_stride;
    s->ahead_down = LANES * rows->row_stride;
    if (s->totals_ahead) {
        s->ahead += 2 * s->ahead_down + 4096;
    } else if (has_wide_rows(rows) || by_column || (d == LANES && rows->column_stride == 8)) {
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

/* ---- learners ---- */

static int play(const convex_set *set, const decision_rule *rule, const block_group *group, double *scratch)
{
    scan s;
    vec paid[SCAN_MAX_STEP], switches = vec_splat(0);
    const int leads = rule->kind == RULE_LEADER;
    rule_kernel *const price = leads ? NULL : rule_kernel_for(rule, set);
    pricing job = {.set = set, .rule = rule, .rounds = &s.rounds, .n_lanes = group->n_blocks, .room = (vec *)scratch};
    start_scan(&s, set, group, leads ? set_kernels[set->kind].reads_columns : set->kind != SET_BALL,
               scratch + LANES * pricing_room(set->dim));
    s.pays = leads && set->kind == SET_BALL && set->dim == 4 && !group->losses;
    s.radius = s.pays ? set->parameters[0] : 0;
    for (ptrdiff_t done = 0; done < group->count; done += s.rounds.count) {
        job.before = s.round;
        if (next_step(&s, group, done))
            continue;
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
