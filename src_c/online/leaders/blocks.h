/* Reading the same rounds of consecutive blocks, one block to a lane. */
#ifndef INSTFAST_BLOCKS_H
#define INSTFAST_BLOCKS_H

#include "runtime/rows.h"
#include "simd/vec.h"

/* Spare lanes repeat the last block. */
INLINE ptrdiff_t block_of(int lane, ptrdiff_t n_blocks) { return lane < n_blocks ? lane : n_blocks - 1; }

INLINE void find_blocks(const rows_view *rows, ptrdiff_t first, ptrdiff_t block_rows, ptrdiff_t n_blocks,
                        const char **blocks)
{
    UNROLL for (int lane = 0; lane < LANES; lane++)
        blocks[lane] = rows_address(rows, first + block_of(lane, n_blocks) * block_rows, 0);
}

enum { COLUMN_TILE = 2, TILE_ROWS = 64 };

/* Room for the same rounds of each block, of a tile of columns that must be converted. */
typedef double tile_room[COLUMN_TILE][LANES][TILE_ROWS];

static void convert_tile(const rows_view *rows, ptrdiff_t first, ptrdiff_t block_rows, ptrdiff_t n_blocks,
                         ptrdiff_t c, ptrdiff_t width, ptrdiff_t count, tile_room room)
{
    for (ptrdiff_t j = 0; j < width; j++)
        for (int lane = 0; lane < LANES; lane++)
            read_column(rows->list[c + j], first + block_of(lane, n_blocks) * block_rows, count, 0, room[j][lane]);
}

/* The bytes from column c to the next, or none after the last. */
INLINE ptrdiff_t bytes_across(const rows_view *rows, ptrdiff_t row, ptrdiff_t c)
{
    return c + 1 < rows->n_columns ? bytes_between(rows_address(rows, row, c), rows_address(rows, row, c + 1)) : 0;
}

/* Point each lane at its block's contiguous floats in column c, and return the bytes to those of the next.
 * MIXED columns are converted for that, `count` ≤ TILE_ROWS rows of them. */
INLINE ptrdiff_t find_tile(const rows_view *rows, ptrdiff_t first, ptrdiff_t block_rows, ptrdiff_t n_blocks,
                           ptrdiff_t c, ptrdiff_t count, tile_room room, const char **blocks)
{
    const ptrdiff_t width = c + 1 < rows->n_columns ? COLUMN_TILE : 1;
    const column_view one = column_of(rows, c), other = column_of(rows, c + width - 1);
    if (rows->kind == MIXED && !(holds_doubles(one) && holds_doubles(other))) {
        convert_tile(rows, first, block_rows, n_blocks, c, width, count, room);
        UNROLL for (int lane = 0; lane < LANES; lane++)
            blocks[lane] = (const char *)room[0][lane];
        return (width - 1) * sizeof room[0];
    }
    UNROLL for (int lane = 0; lane < LANES; lane++)
        blocks[lane] = one.data + (first + block_of(lane, n_blocks) * block_rows) * one.stride;
    return bytes_between(one.data, other.data);
}

/* As `pack`, for a list. */
INLINE void pack_list(const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t block_rows,
                      ptrdiff_t n_blocks, ptrdiff_t count, vec *restrict losses)
{
    const ptrdiff_t d = rows->n_columns;
    const char *blocks[LANES];
    tile_room room;
    for (ptrdiff_t c = 0; c < d; c += COLUMN_TILE) {
        const ptrdiff_t across = find_tile(rows, first, block_rows, n_blocks, c, count, room, blocks);
        for (ptrdiff_t j = 0; j < COLUMN_TILE && c + j < d; j++) {
            vec *column = losses + c + j;
            ptrdiff_t t = 0;
            for (; t + 2 <= count; t += 2)
                load_pair(blocks, j * across + t * item_size, item_size, column + t * d, column + (t + 1) * d);
            if (t < count)
                column[t * d] = load_item(blocks, j * across + t * item_size, item_size);
        }
    }
}

INLINE void pack_items(const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t block_rows,
                       ptrdiff_t n_blocks, ptrdiff_t count, vec *restrict losses)
{
    const ptrdiff_t d = rows->n_columns, down = rows->row_stride, across = rows->column_stride;
    const char *blocks[LANES];
    find_blocks(rows, first, block_rows, n_blocks, blocks);

    if (rows->list) {
        pack_list(rows, item_size, first, block_rows, n_blocks, count, losses);
    } else if (across == item_size && down == d * item_size && count * d % 4 == 0) {
        for (ptrdiff_t i = 0; i < count * d; i += 4)
            load_quad(blocks, i * item_size, item_size, losses + i);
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

#endif
