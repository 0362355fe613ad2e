/* The first pass of the scan: the total of each block, added in round order. */
#ifndef INSTFAST_TOTALS_H
#define INSTFAST_TOTALS_H

#include "online/leaders/scan.h"
#include "online/leaders/tiles.h"

INLINE void prefetch_bytes(uintptr_t address, int count)
{
    UNROLL for (int i = 0; i < count; i += 64)
        PREFETCH((const char *)(address + i));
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
                    sum += load_adjacent(source + i * down, item_size);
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

/* `width` contiguous columns from c on, side by side so that their additions overlap. Prefetches the first
 * quarter of as many columns, at `ahead` and `ahead_across` further on. */
INLINE void total_columns(int width, const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t count,
                          ptrdiff_t n_blocks, ptrdiff_t c, uintptr_t ahead, ptrdiff_t ahead_across, double *totals)
{
    const ptrdiff_t d = rows->n_columns, length = item_size == ANY_TYPES && count > TILE_ROWS ? TILE_ROWS : count;
    const int share = 2 * LANES * (item_size == ANY_TYPES ? 8 : item_size);
    vec sums[COLUMN_TILE] = {0};
    column_tile tile;
    tile_room room;
    for (ptrdiff_t done = 0; done < count; done += length) {
        find_tile(width, rows, item_size, first + done, count, n_blocks, c, length, room, &tile);
        for (ptrdiff_t t = 0; t < length; t += 8, ahead += share)
            UNROLL for (int j = 0; j < width; j++) {
                prefetch_bytes(ahead + j * ahead_across, share);
                UNROLL for (int i = 0; i < 8; i += 2) {
                    vec one, next;
                    load_rounds(&tile, item_size, j, t + i, &one, &next);
                    sums[j] = (sums[j] + one) + next;
                }
            }
    }
    UNROLL for (int j = 0; j < width; j++)
        for (ptrdiff_t b = 0; b < n_blocks && c + j < d; b++)
            totals[b * d + c + j] = LANE(sums[j], b);
}

/* A block's sums of integers below 2⁴³ are exact, so any order gives them, and with no converting or transposing.
 * Returns whether column c is of such integers. */
static int total_integers(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, ptrdiff_t n_blocks, ptrdiff_t c,
                          uintptr_t ahead, double *totals)
{
    const int type = type_of(rows->list[c]);
    const uint64_t bias = (uint64_t)1 << 43;
    if (type != LONGS && type != INTS)
        return 0;
    for (ptrdiff_t b = 0; b < n_blocks; b++) {
        const char *source = rows_address(rows, first + b * count, c);
        uint64_t sum = 0, seen = 0;
        for (ptrdiff_t t = 0; t < count; t += SCAN_MAX_STEP, ahead += 64)
            PREFETCH((const char *)ahead);
        if (type == LONGS)
            for (ptrdiff_t t = 0; t < count; t++) {
                sum += ((const uint64_t *)source)[t];
                seen |= ((const uint64_t *)source)[t] + bias;
            }
        else
            for (ptrdiff_t t = 0; t < count; t++)
                sum += (uint64_t)(int64_t)((const int32_t *)source)[t];
        if (seen >= 2 * bias)
            return 0;
        totals[b * rows->n_columns + c] = (double)(int64_t)sum;
    }
    return 1;
}

static void total_column_tile(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, ptrdiff_t n_blocks,
                              ptrdiff_t c, uintptr_t ahead, ptrdiff_t ahead_across, double *totals)
{
    if (rows->kind == MIXED && !holds_doubles(rows, c)) {
        const int has_one = total_integers(rows, first, count, n_blocks, c, ahead, totals);
        const int has_next = c + 1 == rows->n_columns ||
                             total_integers(rows, first, count, n_blocks, c + 1, ahead + ahead_across, totals);
        if (!has_one && !has_next)
            total_columns(COLUMN_TILE, rows, ANY_TYPES, first, count, n_blocks, c, ahead, ahead_across, totals);
        else if (!has_one || !has_next)
            total_columns(1, rows, ANY_TYPES, first, count, n_blocks, c + has_one, ahead + has_one * ahead_across, 0,
                          totals);
    } else if (rows->item_size == 4) {
        total_columns(COLUMN_TILE, rows, 4, first, count, n_blocks, c, ahead, ahead_across, totals);
    } else {
        total_columns(COLUMN_TILE, rows, 8, first, count, n_blocks, c, ahead, ahead_across, totals);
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
        else if (d == LANES)
            total_narrow_rows(rows, first, count, n_blocks, upcoming, totals);
        else
            total_by_rows(rows, 8, first, count, n_blocks, totals, sums);
        return;
    }
    if (rows->row_stride == rows->item_size) {
        for (ptrdiff_t c = 0; c < d; c += COLUMN_TILE)
            total_column_tile(rows, first, count, n_blocks, c, (uintptr_t)rows_address(rows, upcoming, c),
                              bytes_across(rows, upcoming, c), totals);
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

#endif
