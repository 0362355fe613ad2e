/* A read-only view of the caller's matrix: aligned, native-endian floats with any strides. */
#ifndef INSTFAST_ROWS_H
#define INSTFAST_ROWS_H

#include <stddef.h>

typedef struct {
    const char *data;
    ptrdiff_t n_rows, n_columns;
    ptrdiff_t row_stride, column_stride; /* in bytes; may be zero or negative */
    ptrdiff_t item_size;                 /* 4 for float, 8 for double */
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

#endif
