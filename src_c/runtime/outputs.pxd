# Arrays that a driver writes. A typed memoryview would cost more than a single round.

from cpython.buffer cimport PyBUF_CONTIG, PyBuffer_Release, PyObject_GetBuffer


cdef inline double *output(object target, Py_ssize_t size) except? NULL:
    """The memory of a C-ordered float64 array of `size` values, or NULL for None."""
    cdef Py_buffer buffer
    if target is None:
        return NULL
    PyObject_GetBuffer(target, &buffer, PyBUF_CONTIG)
    cdef double *memory = <double *> buffer.buf
    cdef bint fits = buffer.itemsize == 8 and buffer.len == 8 * size
    PyBuffer_Release(&buffer)
    if not fits:
        raise ValueError("an array does not fit the rows")
    return memory
