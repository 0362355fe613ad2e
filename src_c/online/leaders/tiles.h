/* Reading two columns at a time down the same rounds of consecutive blocks, whatever their types.
 *
 * An `item_size` is 4 or 8 where all columns are contiguous floats of that size, and ANY_TYPES otherwise.
 */
#ifndef INSTFAST_TILES_H
#define INSTFAST_TILES_H

#include "online/leaders/blocks.h"

enum { COLUMN_TILE = 2, TILE_ROWS = 64, ANY_TYPES = 0 };
enum { DOUBLES, SINGLES, LONGS, INTS, RARE_TYPE }; /* all but the last are converted in registers */

typedef struct {
    const char *blocks[COLUMN_TILE][LANES];
    ptrdiff_t across; /* for one type, the bytes from the first column's blocks to the second's */
    int types[COLUMN_TILE];
} column_tile;

typedef double tile_room[COLUMN_TILE][LANES][TILE_ROWS];

INLINE int type_of(column_view column)
{
    if (column.stride != column.item_size || column.item_size < 4)
        return RARE_TYPE;
    if (column.kind == FLOATS)
        return column.item_size == 8 ? DOUBLES : SINGLES;
    return LANES == 1 || column.kind != SIGNED_INTEGERS ? RARE_TYPE : column.item_size == 8 ? LONGS : INTS;
}

/* Whether columns c and c + 1, or the last, need no converting. */
INLINE int holds_doubles(const rows_view *rows, ptrdiff_t c)
{
    return type_of(rows->list[c]) == DOUBLES && type_of(rows->list[c + (c + 1 < rows->n_columns)]) == DOUBLES;
}

static void convert_blocks(column_view column, ptrdiff_t first, ptrdiff_t block_rows, ptrdiff_t n_blocks,
                           ptrdiff_t count, double room[LANES][TILE_ROWS])
{
    for (int lane = 0; lane < LANES; lane++)
        read_column(column, first + block_of(lane, n_blocks) * block_rows, count, 0, room[lane]);
}

/* `width` columns from c on, where the last may stand twice. Of a rare type, `count` ≤ TILE_ROWS rows are
 * converted into `room`. */
INLINE void find_tile(int width, const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t block_rows,
                      ptrdiff_t n_blocks, ptrdiff_t c, ptrdiff_t count, tile_room room, column_tile *tile)
{
    const column_view columns[COLUMN_TILE] = {column_of(rows, c), column_of(rows, c + (c + 1 < rows->n_columns))};
    tile->across = bytes_between(columns[0].data, columns[1].data);
    const int n_found = item_size == ANY_TYPES ? width : 1;
    UNROLL for (int j = 0; j < n_found; j++) {
        const int is_rare = item_size == ANY_TYPES && type_of(columns[j]) == RARE_TYPE;
        tile->types[j] = is_rare ? DOUBLES : type_of(columns[j]);
        if (is_rare)
            convert_blocks(columns[j], first, block_rows, n_blocks, count, room[j]);
        UNROLL for (int lane = 0; lane < LANES; lane++) {
            const ptrdiff_t row = first + block_of(lane, n_blocks) * block_rows;
            tile->blocks[j][lane] = is_rare ? (const char *)room[j][lane] : columns[j].data + row * columns[j].stride;
        }
    }
}

#if LANES > 1
INLINE void load_int32_pair(const char *const *blocks, ptrdiff_t offset, vec *first, vec *second)
{
    vec raw = vec_splat(0);
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        double pair;
        memcpy(&pair, blocks[lane] + offset, sizeof pair);
        LANE(raw, lane) = pair;
    }
    const vec low = (vec)(((bits)raw & 0xffffffffu) ^ 0x4330000080000000u) - (0x1p52 + 0x1p31);
    const vec high = (vec)(((bits)raw >> 32) ^ 0x4330000080000000u) - (0x1p52 + 0x1p31);
    *first = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? low : high;
    *second = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? high : low;
}
#endif

/* Rounds t and t + 1 of the tile's column j. */
INLINE void load_rounds(const column_tile *tile, int item_size, int j, ptrdiff_t t, vec *first, vec *second)
{
    if (item_size != ANY_TYPES) {
        load_pair(tile->blocks[0], j * tile->across + t * item_size, item_size, first, second);
    } else if (tile->types[j] == SINGLES) {
        load_pair(tile->blocks[j], 4 * t, 4, first, second);
#if LANES > 1
    } else if (tile->types[j] == INTS) {
        load_int32_pair(tile->blocks[j], 4 * t, first, second);
#endif
    } else {
        load_pair(tile->blocks[j], 8 * t, 8, first, second);
#if LANES > 1
        if (tile->types[j] == LONGS) {
            *first = vec_of_int64(*first);
            *second = vec_of_int64(*second);
        }
#endif
    }
}

/* The bytes from column c to the next, or none after the last. */
INLINE ptrdiff_t bytes_across(const rows_view *rows, ptrdiff_t row, ptrdiff_t c)
{
    return c + 1 < rows->n_columns ? bytes_between(rows_address(rows, row, c), rows_address(rows, row, c + 1)) : 0;
}

static void pack_list(const rows_view *rows, ptrdiff_t first, ptrdiff_t block_rows, ptrdiff_t n_blocks,
                      ptrdiff_t count, vec *restrict losses)
{
    const ptrdiff_t d = rows->n_columns;
    column_tile tile;
    tile_room room;
    for (ptrdiff_t c = 0; c < d; c += COLUMN_TILE) {
        find_tile(COLUMN_TILE, rows, ANY_TYPES, first, block_rows, n_blocks, c, count, room, &tile);
        UNROLL for (int j = 0; j < COLUMN_TILE; j++)
            for (ptrdiff_t t = 0; t + 2 <= count && c + j < d; t += 2)
                load_rounds(&tile, ANY_TYPES, j, t, losses + t * d + c + j, losses + (t + 1) * d + c + j);
    }
    for (ptrdiff_t c = 0; c < d && count % 2; c++)
        for (int lane = 0; lane < LANES; lane++)
            LANE(losses[(count - 1) * d + c], lane) =
                rows_number(rows, first + block_of(lane, n_blocks) * block_rows + count - 1, c);
}

/* Lane b of losses[t * d + c] = rows[first + b * block_rows + t][c], for t < count */
static void pack(const rows_view *rows, ptrdiff_t first, ptrdiff_t block_rows, ptrdiff_t n_blocks,
                 ptrdiff_t count, vec *losses)
{
    if (rows->list)
        pack_list(rows, first, block_rows, n_blocks, count, losses);
    else if (rows->item_size == 4)
        pack_items(rows, 4, first, block_rows, n_blocks, count, losses);
    else
        pack_items(rows, 8, first, block_rows, n_blocks, count, losses);
}

#endif
