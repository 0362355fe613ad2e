"""The mixing weight of (A,B)-prod; online/experts/abprod.h describes it."""

from cpython.buffer cimport (PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_WRITABLE, PyBuffer_Release,
                             PyObject_GetBuffer)
from libc.string cimport strcmp


cdef extern from "online/experts/abprod.h" nogil:
    enum:
        PROD_MAX_ROUNDS

    ctypedef struct prod_state:
        double log_weight, squares, share, excess, widest

    ctypedef struct prod_kernels:
        void (*mix)(const double *a, const double *b, Py_ssize_t count, double width, double rate,
                    prod_state *state, double *shares, double *excesses) noexcept nogil

    const prod_kernels *prod_kernels_for(int isa)


cdef double *doubles(object array, Py_ssize_t *size) except NULL:
    """The data of a contiguous float64 array. A typed memoryview would cost more than a whole round."""
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE | PyBUF_FORMAT)
    cdef bint fits = strcmp(buffer.format, b"d") == 0 and buffer.len > 0
    size[0] = buffer.len // sizeof(double)
    PyBuffer_Release(&buffer)
    if not fits:
        raise TypeError("expected a float64 array that is not empty")
    return <double *> buffer.buf


def blend(a, b, double share):
    """Overwrite b with b + share (a − b), and return it."""
    cdef Py_ssize_t i, size = 0, other = 0
    cdef const double *first = doubles(a, &size)
    cdef double *second = doubles(b, &other)
    if size != other:
        raise ValueError("the decisions differ in length")
    for i in range(size):
        second[i] += share * (first[i] - second[i])
    return b


def mix(table, double width, double rate, tuple before, int isa):
    """The state after the rounds whose losses for A and B are table[0] and table[1].

    Fills table[2] with A's share in each round, and table[3] with the excess after it.
    """
    cdef const prod_kernels *kernels = prod_kernels_for(isa)
    cdef Py_ssize_t count, n = 0
    cdef prod_state state
    cdef double *row = doubles(table, &n)
    n //= 4
    cdef const double *stop = row + n
    state.log_weight, state.squares, state.share, state.excess, state.widest = before
    with nogil:
        while row < stop:
            count = min(PROD_MAX_ROUNDS, stop - row)
            kernels.mix(row, row + n, count, width, rate, &state, row + 2 * n, row + 3 * n)
            row += count
    return state.log_weight, state.squares, state.share, state.excess, state.widest
