"""Symmetric fourth-order tensors stored as their distinct entries.

Entry i ≤ j ≤ k ≤ l is at i + C(j+1, 2) + C(k+2, 3) + C(l+3, 4). In a tensor of moments, index 0 is
the constant 1, so the entries that hold it are the moments of lower order.
"""

from libc.string cimport memcpy

from moments.shifts cimport cancels
from runtime.grids cimport contiguous, entry as entry_of, grid, view
from runtime.outputs cimport output
from runtime.pacing cimport answer_signals
from runtime.tasks cimport find_team, run_tasks

import numpy as np

find_team()

cdef object empty = np.empty

# Below these, the loops are too short to be worth taking the GIL for a signal.
cdef enum:
    LONG_SIDE = 48
    ROWS_PER_CHECK = 256
    THREADED_SIDE = 24
    MAX_DENSE_SIDE = 256


cdef inline Py_ssize_t pair(Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return i + j * (j + 1) // 2


cdef inline Py_ssize_t position(Py_ssize_t i, Py_ssize_t j, Py_ssize_t k, Py_ssize_t m) noexcept nogil:
    return i + j * (j + 1) // 2 + k * (k + 1) * (k + 2) // 6 + m * (m + 1) * (m + 2) * (m + 3) // 24


cdef const double *entries(packed, Py_ssize_t size) except NULL:
    cdef grid values = view(packed, 1, -1)
    if not 0 < size < 10000 or values.n_columns != position(0, 0, 0, size):
        raise ValueError(f"not the distinct entries of a tensor of side {size}")
    return contiguous(values)


def judge(moments, Py_ssize_t d):
    """The mean of z, and whether it is too far from zero to trust the moments."""
    cdef const double *z = entries(moments, d + 1)
    cdef Py_ssize_t j
    cdef bint too_far = False
    offset = empty(d)
    cdef double *mean = output(offset, d)
    for j in range(1, d + 1):
        mean[j - 1] = z[position(0, 0, 0, j)] / z[0]
        too_far |= cancels(mean[j - 1], z[position(0, 0, 0, j)], z[position(0, 0, j, j)])
    return offset, too_far


cdef inline Py_ssize_t triple(Py_ssize_t i, Py_ssize_t j, Py_ssize_t k) noexcept nogil:
    return pair(i, j) + k * (k + 1) * (k + 2) // 6


def translate(moments, offset):
    """The moments of z + offset from those of z, by expanding the product of four binomials."""
    cdef grid offsets = view(offset, 1, -1)
    cdef Py_ssize_t i, j, k, m, size = offsets.n_columns + 1
    cdef double b, c, e, without_i
    cdef const double *z = entries(moments, size)
    result, work = empty(position(0, 0, 0, size)), empty(2 * size + pair(0, size) + triple(0, 0, size))
    cdef double *out = output(result, position(0, 0, 0, size))
    cdef double *step = output(work, len(work))
    # Copies of the lower orders, in which the first index runs through adjacent entries.
    cdef double *one = step + size
    cdef double *two = one + size
    cdef double *three = two + pair(0, size)
    for k in range(size):
        step[k], one[k] = entry_of(offsets, k - 1) if k else 0, z[position(0, 0, 0, k)]
        for j in range(k + 1):
            two[pair(j, k)] = z[position(0, 0, j, k)]
            for i in range(j + 1):
                three[triple(i, j, k)] = z[position(0, i, j, k)]
    with nogil:
        for m in range(size):
            if m >= LONG_SIDE:
                answer_signals()
            for k in range(m + 1):
                for j in range(k + 1):
                    b, c, e = step[j], step[k], step[m]
                    without_i = (z[0] + b * two[pair(k, m)] + c * two[pair(j, m)] + e * two[pair(j, k)]
                                 + b * c * one[m] + b * e * one[k] + c * e * one[j] + b * c * e * one[0])
                    out[0] = without_i
                    for i in range(1, j + 1):
                        out[i] = z[i] + step[i] * without_i + (
                            b * three[triple(i, k, m)] + c * three[triple(i, j, m)]
                            + e * three[triple(i, j, k)] + b * c * two[pair(i, m)] + b * e * two[pair(i, k)]
                            + c * e * two[pair(i, j)] + b * c * e * one[i])
                    z, out = z + j + 1, out + j + 1
    return result


def cumulants_from_moments(moments, Py_ssize_t d):
    """Q_ijkl = M_ijkl − C_ij C_kl − C_ik C_jl − C_il C_jk, from sums about the mean with the constant."""
    cdef Py_ssize_t i, j, k, m, entry = 0
    cdef const double *central = entries(moments, d + 1)
    result, triangle = empty(position(0, 0, 0, d)), empty(pair(0, d + 1))
    cdef double *out = output(result, position(0, 0, 0, d))
    cdef double *cov = output(triangle, pair(0, d + 1))
    with nogil:
        for j in range(d + 1):
            for i in range(j + 1):
                cov[pair(i, j)] = central[position(0, 0, i, j)] / central[0]
        for m in range(1, d + 1):
            if m >= LONG_SIDE:
                answer_signals()
            for k in range(1, m + 1):
                for j in range(1, k + 1):
                    for i in range(1, j + 1):
                        out[entry] = central[position(i, j, k, m)] / central[0] - (
                            cov[pair(i, j)] * cov[pair(k, m)] + cov[pair(i, k)] * cov[pair(j, m)]
                            + cov[pair(i, m)] * cov[pair(j, k)])
                        entry += 1
    return result


def unfold(tensor, Py_ssize_t size, Py_ssize_t first, Py_ssize_t stop):
    """Rows first .. stop of the tensor as a matrix over pairs, where pair i ≤ j is at i + C(j+1, 2)."""
    cdef Py_ssize_t row, column, a, b = 0, c, e, low, high, n_pairs = size * (size + 1) // 2
    cdef const double *packed = entries(tensor, size)
    if not 0 <= first <= stop <= n_pairs:
        raise ValueError("the rows lie outside the unfolded tensor")
    result = np.empty((stop - first, n_pairs))
    cdef double[:, ::1] out = result
    with nogil:
        for row in range(first, stop):
            while (b + 1) * (b + 2) // 2 <= row:
                b += 1
            a = row - b * (b + 1) // 2
            column = 0
            for e in range(size):
                for c in range(e + 1):
                    low, high = max(a, c), min(b, e)  # merge the sorted pairs (a, b) and (c, e)
                    out[row - first, column] = packed[
                        position(min(a, c), min(low, high), max(low, high), max(b, e))]
                    column += 1
    return result


ctypedef struct dense_job:
    const double *packed
    double *out
    Py_ssize_t size, b
    Py_ssize_t places[4][MAX_DENSE_SIDE]  # what an index adds to `position`, by its rank among the four


cdef void fill_matrices(void *context, Py_ssize_t a, int thread) noexcept nogil:
    """The matrices Q[a, b] and Q[b, a], for a ≤ b."""
    cdef const dense_job *job = <dense_job *> context
    cdef Py_ssize_t c, e, middle, n = job.size, b = job.b
    cdef double *matrix = job.out + (b * n + a) * n * n
    cdef const double *top
    <void> thread
    for e in range(n):
        top, middle = job.packed + job.places[3][max(b, e)], min(b, e)
        for c in range(e + 1):
            matrix[e * n + c] = top[min(a, c) + job.places[1][min(max(a, c), middle)]
                                    + job.places[2][max(a, c, middle)]]
    for c in range(n):
        for e in range(c + 1, n):
            matrix[c * n + e] = matrix[e * n + c]
    if a != b:
        memcpy(job.out + (a * n + b) * n * n, matrix, n * n * sizeof(double))


def dense(tensor, Py_ssize_t size, int n_threads):
    """All size⁴ entries."""
    cdef dense_job job
    cdef Py_ssize_t i
    if size > MAX_DENSE_SIDE:
        raise ValueError("the tensor is too large to write out")
    job.packed, job.size = entries(tensor, size), size
    result = empty((size, size, size, size))
    job.out = output(result, size * size * size * size)
    for i in range(size):
        job.places[1][i], job.places[2][i] = position(0, i, 0, 0), position(0, 0, i, 0)
        job.places[3][i] = position(0, 0, 0, i)
    with nogil:
        for i in range(size):
            if i >= LONG_SIDE:
                answer_signals()
            job.b = i
            run_tasks(fill_matrices, &job, i + 1, n_threads if size >= THREADED_SIDE else 1)
    return result


def square(packed, Py_ssize_t size):
    """Symmetric matrices, shape (count, size, size), from their entries i ≤ j at i + C(j+1, 2)."""
    cdef Py_ssize_t n, i, j, n_pairs = size * (size + 1) // 2
    cdef grid triangles = view(packed, 1, -1)
    if not 0 < size < 1 << 30 or triangles.n_columns % n_pairs:
        raise ValueError(f"not the triangles of matrices of side {size}")
    cdef Py_ssize_t count = triangles.n_columns // n_pairs
    result = empty((count, size, size))
    cdef double *out = output(result, count * size * size)
    with nogil:
        for n in range(count):
            for j in range(size):
                if (n * size + j + 1) % ROWS_PER_CHECK == 0 and size >= LONG_SIDE:
                    answer_signals()
                for i in range(j + 1):
                    out[j * size + i] = out[i * size + j] = entry_of(triangles, n * n_pairs + pair(i, j))
            out += size * size
    return result
