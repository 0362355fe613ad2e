/* The arithmetic of running.h straight from contiguous rows or columns, keeping neither f nor F.
 *
 * Each scan_ function takes a full step. It returns whether every square was safe, and only then adds to the
 * tally. Memory idles in any loop that does not prefetch, so each loop has a share to match its time.
 */
#ifndef INSTFAST_IN_PLACE_H
#define INSTFAST_IN_PLACE_H

#include "online/leaders/running.h"

INLINE void add_two_losses(tile *found, vec first, vec second, vec base, vec *partial)
{
    vec part = *partial;
    const vec between = add_loss(found, 0, first, base + part, base, &part);
    add_loss(found, 1, second, between, base, &part);
    *partial = part;
}

/* Rounds t and t + 1. */
INLINE void add_rows(scan *s, const char *const *blocks, ptrdiff_t t, int item_size, vec *least, vec *most)
{
    const ptrdiff_t d = s->rounds.d, down = d * item_size, across = s->ahead_across;
    const vec *restrict base = s->base;
    vec *restrict partial = s->partial;
    uintptr_t ahead = s->ahead;
    ptrdiff_t c = 0, offset = t * down;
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
        prefetch_column(&ahead, across);
        add_two_losses(&found, load_item(blocks, offset, item_size), load_item(blocks, offset + down, item_size),
                       base[c], partial + c);
    }
    keep_tile(2, s, t, &found, least, most);
}

/* Add 2 × LANES rows of the group ahead, from its row `row` on, to their block's total. */
INLINE void total_rows_ahead(const block_group *group, ptrdiff_t row, int item_size, uintptr_t ahead,
                             vec *restrict sums)
{
    const ptrdiff_t d = group->rows->n_columns, whole = (d - 1) / LANES, down = d * item_size;
    const ptrdiff_t into_block = row & (group->block - 1);
    const char *source = rows_address(group->rows, group->first + group->ahead + row, 0);
    const int starts = into_block == 0, quarter = LANES * LANES * item_size / 2;
    double *totals = into_block + 2 * LANES == group->block ? group->totals + row / group->block * d : NULL;
    for (ptrdiff_t v = 0; v <= whole; v++, ahead += quarter) {
        const ptrdiff_t c = v < whole ? v * LANES : d - LANES;
        vec sum = starts ? vec_splat(0) : sums[v];
        prefetch_bytes(ahead, quarter);
        UNROLL for (int i = 0; i < 2 * LANES; i++)
            sum += load_adjacent(source + c * item_size + i * down, item_size);
        sums[v] = sum;
        if (totals)
            vec_store(totals + c, sum);
    }
}

enum { LEAD_BYTES = 4096 }; /* rows are prefetched this long before they are totalled */

INLINE int scan_across(scan *s, const block_group *group, const char *const *blocks, ptrdiff_t done, int item_size)
{
    const ptrdiff_t d = s->rounds.d, n_rows = LANES * group->block;
    const ptrdiff_t lead = 2 * LANES * (1 + (unsigned)LEAD_BYTES / (2 * LANES * item_size) / d);
    vec least = s->rounds.square[0], most = least;
    for (ptrdiff_t t = 0; t < SCAN_MAX_STEP; t += 2) {
        const ptrdiff_t row = (done + t) * LANES;
        const ptrdiff_t origin = row + lead < n_rows ? group->first + group->ahead : group->upcoming - n_rows;
        if (s->totals_ahead)
            s->ahead = (uintptr_t)group->rows->data + (origin + row + lead) * d * item_size;
        add_rows(s, blocks, t, item_size, &least, &most);
        if (s->totals_ahead)
            total_rows_ahead(group, row, item_size, s->ahead, s->rounds.losses);
    }
    if (any_unsafe(least, most))
        return 0;
    measure(s, 0);
    return 1;
}

/* Add `width` columns from c on to the squares and dot products of every round. */
INLINE void add_columns(int width, scan *s, const block_group *group, ptrdiff_t done, ptrdiff_t c, int item_size,
                        uintptr_t ahead, ptrdiff_t ahead_across)
{
    const vec *restrict base = s->base + c;
    const ptrdiff_t down = s->ahead_down;
    vec partial[COLUMN_TILE];
    column_tile columns;
    tile_room room;
    find_tile(width, group->rows, item_size, group->first + done, group->block, group->n_blocks, c, SCAN_MAX_STEP,
              room, &columns);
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
            prefetch_bytes(ahead + j * ahead_across, 16 * LANES);
            load_rounds(&columns, item_size, j, t, &first, &second);
            add_two_losses(&found, first, second, base[j], partial + j);
        }
        store_tile(2, s, t, &found);
    }
    UNROLL for (int j = 0; j < width; j++)
        s->partial[c + j] = partial[j];
}

/* Many columns would evict one another's cache lines, so each is read to the end of the step.
 * The group ahead is totalled a tile of whole columns at a time, while the next tile is prefetched. */
INLINE int scan_down(scan *s, const block_group *group, ptrdiff_t done, int item_size)
{
    const rows_view *rows = group->rows;
    const ptrdiff_t d = rows->n_columns, later = group->first + group->ahead;
    const uintptr_t into_later = s->ahead - (uintptr_t)rows_address(rows, later, 0);
    const ptrdiff_t n_steps = group->block / SCAN_MAX_STEP, step_bytes = SCAN_MAX_STEP * s->ahead_down;
    const ptrdiff_t turn = done / SCAN_MAX_STEP * ((d + COLUMN_TILE - 1) / COLUMN_TILE);
    ptrdiff_t totalled = turn / n_steps * COLUMN_TILE, part = turn % n_steps;
    vec least = s->rounds.square[0], most = least;
    for (ptrdiff_t t = 0; t < SCAN_MAX_STEP; t++)
        s->rounds.square[t + 1] = s->loss_square[t] = s->dot[t] = vec_splat(0);
    for (ptrdiff_t c = 0; c < d; c += COLUMN_TILE) {
        /* The tile to prefetch, and its first row. */
        const ptrdiff_t next = totalled + COLUMN_TILE, wanted = !s->totals_ahead ? c : next < d ? next : 0;
        const ptrdiff_t row = s->totals_ahead && next >= d ? group->upcoming : later;
        const uintptr_t ahead =
            (uintptr_t)rows_address(rows, row, wanted) + (s->totals_ahead ? (uintptr_t)(part * step_bytes) : into_later);
        const ptrdiff_t ahead_across = bytes_across(rows, row, wanted);
        if (c + COLUMN_TILE > d)
            add_columns(1, s, group, done, c, item_size, ahead, ahead_across);
        else if (item_size == ANY_TYPES && holds_doubles(rows, c))
            add_columns(COLUMN_TILE, s, group, done, c, 8, ahead, ahead_across);
        else
            add_columns(COLUMN_TILE, s, group, done, c, item_size, ahead, ahead_across);
        if (s->totals_ahead && ++part == n_steps) {
            total_column_tile(rows, later, group->block, LANES, totalled, ahead + step_bytes, ahead_across,
                              group->totals);
            totalled = next, part = 0;
        }
    }
    s->ahead += step_bytes;
    for (ptrdiff_t t = 0; t < SCAN_MAX_STEP; t++)
        widen_range(s->rounds.square[t + 1], s->loss_square[t], &least, &most);
    if (any_unsafe(least, most))
        return 0;
    measure(s, 0);
    return 1;
}

INLINE int scan_in_place(scan *s, const block_group *group, ptrdiff_t done, int item_size)
{
    const ptrdiff_t d = s->rounds.d;
    const int by_column = item_size == ANY_TYPES || group->rows->row_stride == item_size;
    const char *blocks[LANES];
    find_blocks(group->rows, group->first + done, group->block, group->n_blocks, blocks);
    vec *saved = s->rounds.sums;
    for (ptrdiff_t c = 0; c < d; c++)
        saved[c] = s->partial[c];
    if (by_column ? scan_down(s, group, done, item_size) : scan_across(s, group, blocks, done, item_size))
        return 1;
    memcpy(s->partial, saved, (size_t)d * sizeof(vec));
    return 0;
}

/* Try a step that keeps only norms. If a square turns out unsafe, undo it and pack from here on. */
static int step_in_place(scan *s, const block_group *group, ptrdiff_t done)
{
    s->rounds.count = SCAN_MAX_STEP;
    s->in_place = group->rows->kind == MIXED    ? scan_in_place(s, group, done, ANY_TYPES)
                  : group->rows->item_size == 4 ? scan_in_place(s, group, done, 4)
                                                : scan_in_place(s, group, done, 8);
    return s->in_place;
}

#endif
