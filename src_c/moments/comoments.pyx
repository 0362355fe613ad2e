"""The state of a Gramian: centring sums, merging them, and reading them.

NumPy would take a dozen calls for each of these, which is most of the time on a short chunk, and it
would warn of an overflow that the caller reports as an error. A state is a CoMoments of
instfast/_moments/_comoments.py.
"""

from libc.math cimport fabs, isfinite

from moments.shifts cimport cancels
from runtime.grids cimport at, entry, grid, view
from runtime.outputs cimport output
from runtime.pacing cimport answer_signals

import numpy as np

cdef object empty = np.empty


ctypedef struct comoments:
    Py_ssize_t d
    double n_samples, weight
    grid origin, offset, centred


cdef comoments view_comoments(object state) except *:
    """The caller keeps `state` alive."""
    cdef comoments sums
    sums.n_samples, sums.weight = state[0], state[1]
    sums.origin = view(state[2], 1, -1)
    sums.d = sums.origin.n_columns
    sums.offset, sums.centred = view(state[3], 1, sums.d), view(state[4], sums.d, sums.d)
    return sums


cdef inline double mean_of(const comoments *sums, Py_ssize_t j) noexcept nogil:
    return entry(sums.origin, j) + entry(sums.offset, j)


cdef enum verdict:
    SOUND, TOO_FAR, NOT_FINITE


cdef int centre_into(grid sums, Py_ssize_t d, double *mean, double *out) except -1 nogil:
    cdef Py_ssize_t i, j, start
    cdef double weight = entry(sums, 0), trace = weight
    cdef bint too_far = False
    for j in range(d):
        if j % 128 == 127:
            answer_signals()
        start = (j + 1) * (j + 2) // 2
        mean[j] = entry(sums, start) / weight if weight > 0 else 0
        too_far |= cancels(mean[j], entry(sums, start), entry(sums, start + j + 1))
        trace += entry(sums, start + j + 1)
        for i in range(j + 1):
            out[j * d + i] = out[i * d + j] = entry(sums, start + i + 1) - mean[i] * mean[j] * weight
    return NOT_FINITE if not isfinite(trace) else TOO_FAR if too_far else SOUND


def centre(triangle, Py_ssize_t d):
    """(Σ w, centred co-moments, mean of z, too far) from the triangle of Σ w z̃ z̃ᵀ, with z̃ = (1, z).

    None if the trace is not finite.
    """
    cdef grid sums = view(triangle, 1, (d + 1) * (d + 2) // 2)
    offset, centred = empty(d), empty((d, d))
    cdef double *mean = output(offset, d)
    cdef double *out = output(centred, d * d)
    with nogil:
        found = centre_into(sums, d, mean, out)
    return None if found == NOT_FINITE else (entry(sums, 0), centred, offset, found == TOO_FAR)


cdef bint bounded(const comoments *sums) noexcept nogil:
    cdef Py_ssize_t j
    cdef double trace = 0, squares = 0
    for j in range(sums.d):
        trace += at(sums.centred, j, j)
        squares += entry(sums.origin, j) * entry(sums.origin, j)
    return isfinite(trace / sums.weight + squares + sums.weight) != 0


def is_finite(state):
    """Whether the mean of the squares is, which bounds every other entry."""
    cdef comoments sums = view_comoments(state)
    return bounded(&sums)


cdef int merge_into(const comoments *first, const comoments *second, double *gap, double *origin,
                    double *offset, double *out) except -1 nogil:
    """Step from the mean of the heavier. `offset` may be `gap`."""
    cdef const comoments *heavy = first if first.weight >= second.weight else second
    cdef const comoments *light = second if heavy == first else first
    cdef Py_ssize_t i, j, d = heavy.d
    cdef double start, weight = heavy.weight + light.weight, pull = heavy.weight / weight * light.weight
    for j in range(d):
        gap[j] = ((entry(light.origin, j) - entry(heavy.origin, j))
                  + (entry(light.offset, j) - entry(heavy.offset, j)))
    for i in range(d):
        if i % 128 == 127:
            answer_signals()
        for j in range(d):
            out[i * d + j] = gap[i] * gap[j] * pull + at(light.centred, i, j) + at(heavy.centred, i, j)
    for j in range(d):
        start = entry(heavy.origin, j)
        offset[j] = entry(heavy.offset, j) + gap[j] * (light.weight / weight)
        origin[j] = start + offset[j]
        offset[j] -= origin[j] - start
    return 0


def merge(earlier, later):
    """(origin, offset, centred) of two states together."""
    cdef comoments first = view_comoments(earlier), second = view_comoments(later)
    cdef Py_ssize_t d = first.d
    if second.d != d:
        raise ValueError("the states differ in their number of columns")
    origins, offsets, centred = empty(d), empty(d), empty((d, d))
    cdef double *origin = output(origins, d)
    cdef double *offset = output(offsets, d)
    cdef double *out = output(centred, d * d)
    with nogil:
        merge_into(&first, &second, offset, origin, offset, out)
    return origins, offsets, centred


def far_from_underflow(state):
    """Whether the mean weight is above 1e-100, and each column's spread or mean above 1e-50."""
    cdef comoments sums = view_comoments(state)
    cdef Py_ssize_t j
    cdef bint far = sums.weight / sums.n_samples > 1e-100
    for j in range(sums.d):
        far &= at(sums.centred, j, j) / sums.weight > 1e-100 or fabs(mean_of(&sums, j)) > 1e-50
    return far


def second_moments(state, bint centred):
    """The covariance, plus mean meanᵀ unless `centred`."""
    cdef comoments sums = view_comoments(state)
    cdef Py_ssize_t i, j, d = sums.d
    cdef double mean
    result = empty((d, d))
    cdef double *out = output(result, d * d)
    with nogil:
        for i in range(d):
            mean = mean_of(&sums, i)
            for j in range(d):
                out[j] = at(sums.centred, i, j) / sums.weight
            for j in range(0 if centred else d):
                out[j] += mean * mean_of(&sums, j)
            out += d
    return result
