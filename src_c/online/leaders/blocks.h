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

INLINE void pack_items(const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t block_rows,
                       ptrdiff_t n_blocks, ptrdiff_t count, vec *restrict losses)
{
    const ptrdiff_t d = rows->n_columns, down = rows->row_stride, across = rows->column_stride;
    const char *blocks[LANES];
    find_blocks(rows, first, block_rows, n_blocks, blocks);

    if (across == item_size && down == d * item_size && count * d % 4 == 0) {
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

#endif
