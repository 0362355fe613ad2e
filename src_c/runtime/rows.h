/* A read-only view of the caller's rows: aligned, native-endian numbers with any strides.
 *
 * They are one matrix, or a list of columns that each have their own type and buffer.
 */
#ifndef INSTFAST_ROWS_H
#define INSTFAST_ROWS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A matrix of integers reaches only the kernels that say so. Every kernel reads a list. */
enum item_kind { FLOATS, SIGNED_INTEGERS, UNSIGNED_INTEGERS, BOOLEANS, MIXED };

typedef struct {
    const char *data;
    ptrdiff_t stride, item_size; /* in bytes */
    int kind;
} column_view;

/* A list has a column_stride of zero. It is of FLOATS if its columns are contiguous floats of one size.
 * Any other is MIXED, and has the row_stride and item_size of the doubles that it is converted to. */
typedef struct {
    const char *data;
    ptrdiff_t n_rows, n_columns;
    ptrdiff_t row_stride, column_stride; /* in bytes; may be zero or negative */
    ptrdiff_t item_size;                 /* in bytes */
    int kind;
    const column_view *list; /* NULL for a matrix */
} rows_view;

static inline const char *rows_address(const rows_view *rows, ptrdiff_t row, ptrdiff_t column)
{
    if (rows->list)
        return rows->list[column].data + row * rows->list[column].stride;
    return rows->data + row * rows->row_stride + column * rows->column_stride;
}

/* The bytes from one address to another, which may lie in another buffer. */
static inline ptrdiff_t bytes_between(const char *from, const char *to)
{
    return (ptrdiff_t)((uintptr_t)to - (uintptr_t)from);
}

static inline column_view column_of(const rows_view *rows, ptrdiff_t column)
{
    if (rows->list)
        return rows->list[column];
    const column_view view = {rows_address(rows, 0, column), rows->row_stride, rows->item_size, rows->kind};
    return view;
}

/* A view of `count` ≥ 1 columns, as a matrix if they are adjacent floats. */
static inline rows_view rows_of_list(const column_view *list, ptrdiff_t count, ptrdiff_t n_rows)
{
    const ptrdiff_t gap = count > 1 ? bytes_between(list[0].data, list[1].data) : list->item_size;
    int alike = list->kind == FLOATS, even = 1;
    for (ptrdiff_t c = 1; c < count; c++) {
        alike &= list[c].kind == FLOATS && list[c].item_size == list->item_size && list[c].stride == list->stride;
        even &= bytes_between(list[c - 1].data, list[c].data) == gap;
    }
    rows_view rows = {list->data, n_rows, count, list->stride, 0, list->item_size, FLOATS, list};
    if (alike && even && gap == list->item_size) {
        rows.column_stride = gap;
        rows.list = NULL;
    } else if (!alike || list->stride != list->item_size) {
        rows.kind = MIXED;
        rows.row_stride = rows.item_size = 8;
    }
    return rows;
}

/* Columns first .. first + count alone. */
static inline rows_view some_columns(const rows_view *rows, ptrdiff_t first, ptrdiff_t count)
{
    if (rows->list)
        return rows_of_list(rows->list + first, count, rows->n_rows);
    rows_view some = *rows;
    some.data = rows_address(rows, 0, first);
    some.n_columns = count;
    return some;
}

/* Before AVX-512 no vector instruction converts 64 bits. Each half is exact as the mantissa of 2⁸⁴ or 2⁵². */
static inline double double_of_int64(int64_t value)
{
    const uint64_t bits = (uint64_t)value;
    const uint64_t high_bits = (bits >> 32) ^ 0x4530000080000000u, low_bits = (bits & 0xffffffffu) | 0x4330000000000000u;
    double high, low;
    memcpy(&high, &high_bits, sizeof high);
    memcpy(&low, &low_bits, sizeof low);
    return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
}

#define FOR_ITEM_TYPE(column, READ)                                                                \
    switch ((column).kind * 16 + (column).item_size) {                                             \
    case FLOATS * 16 + 8: READ(double, (double));                                                  \
    case FLOATS * 16 + 4: READ(float, (double));                                                   \
    case SIGNED_INTEGERS * 16 + 8: READ(int64_t, double_of_int64);                                 \
    case SIGNED_INTEGERS * 16 + 4: READ(int32_t, (double));                                        \
    case SIGNED_INTEGERS * 16 + 2: READ(int16_t, (double));                                        \
    case SIGNED_INTEGERS * 16 + 1: READ(int8_t, (double));                                         \
    case UNSIGNED_INTEGERS * 16 + 8: READ(uint64_t, (double));                                     \
    case UNSIGNED_INTEGERS * 16 + 4: READ(uint32_t, (double));                                     \
    case UNSIGNED_INTEGERS * 16 + 2: READ(uint16_t, (double));                                     \
    case UNSIGNED_INTEGERS * 16 + 1: READ(uint8_t, (double));                                      \
    default: READ(uint8_t, !!); /* any byte but zero is true: Pillow's images hold 255 */          \
    }

/* out = `count` of the column's values, from row `first` on, less `shift`. */
static inline void read_column(column_view column, ptrdiff_t first, ptrdiff_t count, double shift,
                               double *restrict out)
{
    const char *restrict source = column.data + first * column.stride;
#define READ(type, convert)                                                                        \
    if (column.stride == sizeof(type)) /* which the compiler vectorises */                         \
        for (ptrdiff_t i = 0; i < count; i++)                                                      \
            out[i] = convert(((const type *)source)[i]) - shift;                                   \
    else                                                                                           \
        for (ptrdiff_t i = 0; i < count; i++)                                                      \
            out[i] = convert(*(const type *)(source + i * column.stride)) - shift;                 \
    return
    FOR_ITEM_TYPE(column, READ)
#undef READ
}

/* One value, of any type. */
static inline double rows_number(const rows_view *rows, ptrdiff_t row, ptrdiff_t column)
{
    const column_view view = column_of(rows, column);
    const char *address = view.data + row * view.stride;
    if (view.kind == FLOATS && view.item_size == 8)
        return *(const double *)address;
#define READ(type, convert) return convert(*(const type *)address)
    FOR_ITEM_TYPE(view, READ)
#undef READ
}

/* The same for a matrix of floats, and nothing else. */
static inline double rows_value(const rows_view *rows, ptrdiff_t row, ptrdiff_t column)
{
    const char *address = rows->data + row * rows->row_stride + column * rows->column_stride;
    return rows->item_size == 4 ? *(const float *)address : *(const double *)address;
}

#endif
