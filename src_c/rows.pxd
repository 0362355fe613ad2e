# Views of the caller's arrays, for use without the GIL.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport strcmp


cdef extern from "simd/rows.h" nogil:
    ctypedef struct rows_view:
        const char *data
        Py_ssize_t n_rows, n_columns, row_stride, column_stride, item_size

    const char *rows_address(const rows_view *rows, Py_ssize_t row, Py_ssize_t column)
    double rows_value(const rows_view *rows, Py_ssize_t row, Py_ssize_t column)


cdef inline rows_view view_rows(object array) except *:
    """View a matrix, or a vector as one column. The caller keeps `array` alive."""
    cdef Py_buffer buffer
    cdef rows_view rows
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    try:
        # NumPy gives other formats ("=d", ">d") to unaligned and byte-swapped data.
        if buffer.ndim not in (1, 2) or (strcmp(buffer.format, b"d") and strcmp(buffer.format, b"f")):
            raise TypeError("expected an aligned float32 or float64 array of one or two dimensions")
        rows.data = <const char *> buffer.buf
        rows.item_size = buffer.itemsize
        rows.n_rows = buffer.shape[0]
        rows.row_stride = buffer.strides[0]
        rows.n_columns = buffer.shape[1] if buffer.ndim == 2 else 1
        rows.column_stride = buffer.strides[1] if buffer.ndim == 2 else buffer.itemsize
    finally:
        PyBuffer_Release(&buffer)
    return rows
