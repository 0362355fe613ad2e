# The Gramian of a few columns; panel/narrow.h describes it.

from runtime.rows cimport rows_view


cdef extern from "panel/narrow.h" nogil:
    enum:
        NARROW_SIDE

    ctypedef struct narrow_kernels:
        void (*gramian)(const rows_view *rows, Py_ssize_t first, Py_ssize_t stop, const double *shift,
                        double *matrix) noexcept nogil

    bint narrow_rows(const rows_view *rows)
    const narrow_kernels *narrow_kernels_for(int isa)
