# Sums are taken about a shift near the mean, which one pass can only guess.

from libc.stdint cimport uint64_t

from runtime.rows cimport FLOATS, rows_address, rows_number, rows_view

cdef enum:
    SHIFT_SAMPLE = 61


cdef inline void guess_into(const rows_view *rows, double *mean) noexcept nogil:
    """The column means of a few rows, spread by the golden ratio so that no period aliases with them.

    Summing differences from one row makes the guess exact for a constant column.
    """
    cdef Py_ssize_t i, c, row, d = rows.n_columns, n_sampled = min(rows.n_rows, SHIFT_SAMPLE)
    cdef uint64_t phase = 0
    cdef const double *first = <const double *> rows.data
    cdef const double *values
    for c in range(d):
        mean[c] = 0
    for i in range(1, n_sampled):
        phase = (phase + 2654435769U) & 0xffffffffU
        row = i if n_sampled == rows.n_rows else <Py_ssize_t> (phase / 4294967296.0 * rows.n_rows)
        if rows.kind == FLOATS and rows.item_size == rows.column_stride == 8:  # which the compiler vectorises
            values = <const double *> rows_address(rows, row, 0)
            for c in range(d):
                mean[c] += values[c] - first[c]
        else:
            for c in range(d):
                mean[c] += rows_number(rows, row, c) - rows_number(rows, 0, c)
    for c in range(d if n_sampled else 0):
        mean[c] = rows_number(rows, 0, c) + mean[c] / n_sampled


cdef inline bint cancels(double mean, double first, double second) noexcept nogil:
    """Centring Σ z² cancels digits once the mean of z passes its spread."""
    return mean * first > 0.5 * second
