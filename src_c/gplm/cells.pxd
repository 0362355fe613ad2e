# Tables of sums over a block of rows; gplm/cells.h describes them.

from libc.stdint cimport uint16_t, uint64_t

from gplm.bases cimport BASIS_ROWS, sparse_term
from runtime.rows cimport column_view


cdef extern from "gplm/cells.h" nogil:
    enum:
        MOST_AXES
        GROUP_TABLES
        MOST_VALUES

    ctypedef struct row_axes:
        sparse_term *terms
        uint16_t (*firsts)[BASIS_ROWS]

    ctypedef struct cell_table:
        int start, size, n_axes
        int axes[MOST_AXES]
        int strides[MOST_AXES]

    ctypedef struct table_group:
        int weight, n_tables, n_valued, dense_width
        int valued[MOST_AXES]
        int steps[MOST_AXES]
        cell_table tables[GROUP_TABLES]

    ctypedef struct value_set:
        int count
        uint64_t bits[MOST_VALUES]

    ctypedef struct cell_kernels:
        int (*collect)(column_view column, Py_ssize_t first, Py_ssize_t stop, int most,
                       value_set *set) noexcept nogil
        int (*code_values)(column_view column, Py_ssize_t first, Py_ssize_t count, const value_set *set,
                           int *codes) noexcept nogil
        int (*code_levels)(column_view column, Py_ssize_t first, Py_ssize_t count, int n_levels,
                           int *codes) noexcept nogil
        void (*look_up)(const int *codes, Py_ssize_t count, const int *first, const double *values, int width,
                        sparse_term *term) noexcept nogil
        void (*shorten)(const sparse_term *term, uint16_t *firsts) noexcept nogil
        void (*scatter)(const table_group *group, const row_axes *axes, Py_ssize_t count,
                        const double *weight, const double *dense, Py_ssize_t dense_stride,
                        double *cells) noexcept nogil
        void (*gather)(const table_group *group, const row_axes *axes, Py_ssize_t count, const double *cells,
                       double *out) noexcept nogil

    const cell_kernels *cell_kernels_for(int isa)
