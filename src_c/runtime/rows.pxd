# Views of the caller's arrays, for use without the GIL.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport strchr


cdef extern from "runtime/rows.h" nogil:
    enum:
        FLOATS
        SIGNED_INTEGERS
        UNSIGNED_INTEGERS
        BOOLEANS

    ctypedef struct column_view:
        pass

    ctypedef struct rows_view:
        const char *data
        Py_ssize_t n_rows, n_columns, row_stride, column_stride, item_size
        int kind
        const column_view *list

    const char *rows_address(const rows_view *rows, Py_ssize_t row, Py_ssize_t column)
    column_view column_of(const rows_view *rows, Py_ssize_t column)
    rows_view rows_of_list(const column_view *list, Py_ssize_t count, Py_ssize_t n_rows)
    rows_view some_columns(const rows_view *rows, Py_ssize_t first, Py_ssize_t count)
    void read_column(column_view column, Py_ssize_t first, Py_ssize_t count, double shift, double *out)
    double rows_number(const rows_view *rows, Py_ssize_t row, Py_ssize_t column)
    double rows_value(const rows_view *rows, Py_ssize_t row, Py_ssize_t column)


cdef inline int kind_of_items(const Py_buffer *buffer) noexcept:
    """−1 unless they are aligned floats, doubles or integers in this machine's byte order, however spelt."""
    cdef int axis, one = 1
    cdef char native = c'<' if (<char *> &one)[0] else c'>'
    cdef const char *code = buffer.format
    cdef size_t offsets = <size_t> buffer.buf
    if code[0] == native or code[0] == c'=' or code[0] == c'@':
        code += 1
    if code[0] == 0 or code[1] != 0 or not strchr(b"dfbhilqBHILQ?", code[0]):
        return -1
    for axis in range(buffer.ndim):
        if buffer.shape[axis] > 1:
            offsets |= <size_t> buffer.strides[axis]
    if buffer.len and offsets % <size_t> buffer.itemsize:
        return -1
    if strchr(b"df", code[0]):
        return FLOATS
    if code[0] == c'?':
        return BOOLEANS
    return SIGNED_INTEGERS if strchr(b"bhilq", code[0]) else UNSIGNED_INTEGERS


cdef inline rows_view view_array(object array) except *:
    """View a matrix, or a vector as one column. The caller keeps `array` alive."""
    cdef Py_buffer buffer
    cdef rows_view rows
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    try:
        rows.kind = kind_of_items(&buffer)
        if buffer.ndim not in (1, 2) or rows.kind < 0:
            raise TypeError("expected an aligned array of floats or integers, of one or two dimensions")
        rows.data, rows.list = <const char *> buffer.buf, NULL
        rows.item_size = buffer.itemsize
        rows.n_rows = buffer.shape[0]
        rows.row_stride = buffer.strides[0]
        rows.n_columns = buffer.shape[1] if buffer.ndim == 2 else 1
        rows.column_stride = buffer.strides[1] if buffer.ndim == 2 else buffer.itemsize
    finally:
        PyBuffer_Release(&buffer)
    return rows


cdef inline rows_view view_numbers(object rows) except *:
    """The same for an array or a list of columns, whose `view` is a capsule from columns.pyx."""
    if PyObject_CheckBuffer(rows):
        return view_array(rows)
    return (<rows_view *> PyCapsule_GetPointer(getattr(rows, "view", None), "rows"))[0]


cdef inline rows_view view_rows(object array) except *:
    """The same for a kernel that reads no matrix of integers."""
    cdef rows_view rows = view_numbers(array)
    if rows.kind != FLOATS and rows.list == NULL:
        raise TypeError("expected an array of float32 or float64")
    return rows


cdef inline rows_view view_floats(object array) except *:
    """The same for `rows_value`."""
    cdef rows_view rows = view_array(array)
    if rows.kind != FLOATS:
        raise TypeError("expected an array of float32 or float64")
    return rows
