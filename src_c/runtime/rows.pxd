# Views of the caller's arrays, for use without the GIL.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport strcmp


cdef extern from "runtime/rows.h" nogil:
    ctypedef struct rows_view:
        const char *data
        Py_ssize_t n_rows, n_columns, row_stride, column_stride, item_size

    const char *rows_address(const rows_view *rows, Py_ssize_t row, Py_ssize_t column)
    double rows_value(const rows_view *rows, Py_ssize_t row, Py_ssize_t column)


cdef inline bint holds_native_floats(const Py_buffer *buffer) noexcept:
    """Whether the items are aligned floats or doubles in this machine's byte order, however spelt."""
    cdef int axis, one = 1
    cdef char native = c'<' if (<char *> &one)[0] else c'>'
    cdef const char *code = buffer.format
    cdef size_t offsets = <size_t> buffer.buf
    if code[0] == native or code[0] == c'=' or code[0] == c'@':
        code += 1
    if strcmp(code, b"d") and strcmp(code, b"f"):
        return False
    for axis in range(buffer.ndim):
        if buffer.shape[axis] > 1:
            offsets |= <size_t> buffer.strides[axis]
    return buffer.len == 0 or offsets % <size_t> buffer.itemsize == 0


cdef inline rows_view view_rows(object array) except *:
    """View a matrix, or a vector as one column. The caller keeps `array` alive."""
    cdef Py_buffer buffer
    cdef rows_view rows
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    try:
        if buffer.ndim not in (1, 2) or not holds_native_floats(&buffer):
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
