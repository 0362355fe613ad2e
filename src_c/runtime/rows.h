/* A read-only view of the caller's matrix: aligned, native-endian numbers with any strides. */
#ifndef INSTFAST_ROWS_H
#define INSTFAST_ROWS_H

#include <stddef.h>
#include <stdint.h>

/* Integers reach only the kernels that say so. */
enum item_kind { FLOATS, SIGNED_INTEGERS, UNSIGNED_INTEGERS, BOOLEANS };

typedef struct {
    const char *data;
    ptrdiff_t n_rows, n_columns;
    ptrdiff_t row_stride, column_stride; /* in bytes; may be zero or negative */
    ptrdiff_t item_size;                 /* in bytes */
    int kind;
} rows_view;

static inline const char *rows_address(const rows_view *rows, ptrdiff_t row, ptrdiff_t column)
{
    return rows->data + row * rows->row_stride + column * rows->column_stride;
}

static inline double rows_value(const rows_view *rows, ptrdiff_t row, ptrdiff_t column)
{
    const char *address = rows_address(rows, row, column);
    return rows->item_size == 4 ? *(const float *)address : *(const double *)address;
}

/* out = `count` of the rows' integers, from `source` on and `stride` bytes apart. */
static inline void read_integers(const rows_view *rows, const char *restrict source, ptrdiff_t stride,
                                 ptrdiff_t count, double *restrict out)
{
#define READ(type)                                                                                 \
    if (stride == sizeof(type)) /* which the compiler vectorises */                                \
        for (ptrdiff_t i = 0; i < count; i++)                                                      \
            out[i] = (double)((const type *)source)[i];                                            \
    else                                                                                           \
        for (ptrdiff_t i = 0; i < count; i++)                                                      \
            out[i] = (double)*(const type *)(source + i * stride);                                 \
    return
    if (rows->kind == BOOLEANS) { /* any byte but zero is true: Pillow's images hold 255 */
        for (ptrdiff_t i = 0; i < count; i++)
            out[i] = source[i * stride] != 0;
        return;
    }
    switch (rows->kind == SIGNED_INTEGERS ? -rows->item_size : rows->item_size) {
    case -1: READ(int8_t);
    case -2: READ(int16_t);
    case -4: READ(int32_t);
    case -8: READ(int64_t);
    case 1: READ(uint8_t);
    case 2: READ(uint16_t);
    case 4: READ(uint32_t);
    default: READ(uint64_t);
    }
#undef READ
}

/* As `rows_value`, for integers too. */
static inline double rows_number(const rows_view *rows, ptrdiff_t row, ptrdiff_t column)
{
    double value;
    if (rows->kind == FLOATS)
        return rows_value(rows, row, column);
    read_integers(rows, rows_address(rows, row, column), 0, 1, &value);
    return value;
}

#endif
