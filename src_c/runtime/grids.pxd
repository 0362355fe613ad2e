# Small float64 arrays that a driver reads. A typed memoryview would cost more than the algebra on them.

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memcpy


ctypedef struct grid:
    const char *data
    Py_ssize_t n_rows, n_columns, row_stride, column_stride


cdef inline bint names_double(const char *code) noexcept:
    """Whether a buffer's format is a double in this machine's byte order, however spelt."""
    cdef int one = 1
    if code[0] == (c'<' if (<char *> &one)[0] else c'>') or code[0] == c'=' or code[0] == c'@':
        code += 1
    return code[0] == c'd' and code[1] == 0


cdef inline grid view(object array, Py_ssize_t n_rows, Py_ssize_t n_columns) except *:
    """A float64 matrix, or a vector as one row, of that shape; −1 is any length.

    It need not be aligned: a state may be unpickled over a message's own bytes.
    """
    cdef Py_buffer buffer
    cdef grid found
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    cdef int last = buffer.ndim - 1
    cdef bint fits = 0 <= last <= 1 and names_double(buffer.format)
    found = grid(<const char *> buffer.buf, 1, 0, 0, 0)
    if fits:
        found.n_columns, found.column_stride = buffer.shape[last], buffer.strides[last]
        if last:
            found.n_rows, found.row_stride = buffer.shape[0], buffer.strides[0]
    PyBuffer_Release(&buffer)
    if not fits or n_rows not in (-1, found.n_rows) or n_columns not in (-1, found.n_columns):
        raise ValueError("expected float64 arrays of matching shapes")
    return found


cdef inline double at(grid values, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef double value
    memcpy(&value, values.data + i * values.row_stride + j * values.column_stride, sizeof(double))
    return value


cdef inline double entry(grid vector, Py_ssize_t j) noexcept nogil:
    return at(vector, 0, j)


cdef inline const double *contiguous(grid values) except? NULL:
    if ((values.n_columns > 1 and values.column_stride != 8)
            or (values.n_rows > 1 and values.row_stride != 8 * values.n_columns)):
        raise ValueError("expected an array in C order")
    return <const double *> values.data
