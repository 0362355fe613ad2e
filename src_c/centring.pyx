"""The small algebra before and after a pass: judging a shift, centring sums, merging them.

NumPy would take a dozen calls for each of these, which is most of the time on a short chunk, and it
would warn of an overflow that the caller reports as an error. Typed memoryviews cost too much as well.
"""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.string cimport memcpy

from outputs cimport output
from threads cimport answer_signals

import numpy as np

cdef object empty = np.empty


ctypedef struct grid:
    const char *data
    Py_ssize_t n_rows, n_columns, row_stride, column_stride


cdef inline bint names_double(const char *code) noexcept:
    """Whether a buffer's format is a double in this machine's byte order, however spelt."""
    cdef int one = 1
    if code[0] == (c'<' if (<char *> &one)[0] else c'>') or code[0] == c'=' or code[0] == c'@':
        code += 1
    return code[0] == c'd' and code[1] == 0


cdef grid view(object array, Py_ssize_t n_rows, Py_ssize_t n_columns) except *:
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
        raise ValueError("the sums are not float64 arrays of matching shapes")
    return found


cdef inline double at(grid values, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef double value
    memcpy(&value, values.data + i * values.row_stride + j * values.column_stride, sizeof(double))
    return value


cdef inline double entry(grid vector, Py_ssize_t j) noexcept nogil:
    return at(vector, 0, j)


cdef inline double root(double value) noexcept nogil:
    """Zero for what rounding has made negative. NaN is passed on."""
    return 0 if value < 0 else sqrt(value)


def all_finite(array):
    cdef Py_ssize_t j
    flat = array.ravel("K")
    cdef grid values = view(flat, 1, -1)
    cdef bint finite = True
    for j in range(values.n_columns):
        finite &= isfinite(entry(values, j)) != 0
    return finite


cdef inline bint cancels(double mean, double first, double second) noexcept nogil:
    """Centring Σ z² cancels digits once the mean of z passes its spread."""
    return mean * first > 0.5 * second


def judge(double weight, first, second):
    """From Σ w z and Σ w z²: the mean of z, and whether it is too far from zero to trust the sums."""
    cdef grid sums = view(first, 1, -1), squares = view(second, 1, sums.n_columns)
    cdef Py_ssize_t j
    cdef bint too_far = False
    offset = empty(sums.n_columns)
    cdef double *mean = output(offset, sums.n_columns)
    for j in range(sums.n_columns):
        mean[j] = entry(sums, j) / weight if weight > 0 else 0
        too_far |= cancels(mean[j], entry(sums, j), entry(squares, j))
    return offset, too_far


def centre(triangle, Py_ssize_t d):
    """(Σ w, centred co-moments, mean of z, too far) from the triangle of Σ w z̃ z̃ᵀ, with z̃ = (1, z).

    None if the trace is not finite.
    """
    cdef grid sums = view(triangle, 1, (d + 1) * (d + 2) // 2)
    cdef Py_ssize_t i, j, start
    cdef double weight = entry(sums, 0), trace = weight
    cdef bint too_far = False
    offset, centred = empty(d), empty((d, d))
    cdef double *mean = output(offset, d)
    cdef double *out = output(centred, d * d)
    with nogil:
        for j in range(d):
            if j % 128 == 127:
                answer_signals()
            start = (j + 1) * (j + 2) // 2
            mean[j] = entry(sums, start) / weight if weight > 0 else 0
            too_far |= cancels(mean[j], entry(sums, start), entry(sums, start + j + 1))
            trace += entry(sums, start + j + 1)
            for i in range(j + 1):
                out[j * d + i] = out[i * d + j] = entry(sums, start + i + 1) - mean[i] * mean[j] * weight
    return (weight, centred, offset, too_far) if isfinite(trace) else None


ctypedef struct comoments:
    Py_ssize_t d
    double n_samples, weight
    grid origin, offset, centred


cdef comoments view_comoments(object state) except *:
    """`state` is a CoMoments of instfast/stream/_comoments.py, which the caller keeps alive."""
    cdef comoments sums
    sums.n_samples, sums.weight = state[0], state[1]
    sums.origin = view(state[2], 1, -1)
    sums.d = sums.origin.n_columns
    sums.offset, sums.centred = view(state[3], 1, sums.d), view(state[4], sums.d, sums.d)
    return sums


cdef inline double mean_of(const comoments *sums, Py_ssize_t j) noexcept nogil:
    return entry(sums.origin, j) + entry(sums.offset, j)


def is_finite(state):
    """Whether the mean of the squares is, which bounds every other entry."""
    cdef comoments sums = view_comoments(state)
    cdef Py_ssize_t j
    cdef double trace = 0, squares = 0
    for j in range(sums.d):
        trace += at(sums.centred, j, j)
        squares += entry(sums.origin, j) * entry(sums.origin, j)
    return isfinite(trace / sums.weight + squares + sums.weight) != 0


def far_from_underflow(state):
    """Whether the mean weight is above 1e-100, and each column's spread or mean above 1e-50."""
    cdef comoments sums = view_comoments(state)
    cdef Py_ssize_t j
    cdef bint far = sums.weight / sums.n_samples > 1e-100
    for j in range(sums.d):
        far &= at(sums.centred, j, j) / sums.weight > 1e-100 or fabs(mean_of(&sums, j)) > 1e-50
    return far


def second_moments(state):
    """The covariance plus mean meanᵀ."""
    cdef comoments sums = view_comoments(state)
    cdef Py_ssize_t i, j, d = sums.d
    result = empty((d, d))
    cdef double *out = output(result, d * d)
    with nogil:
        for i in range(d):
            for j in range(d):
                out[i * d + j] = at(sums.centred, i, j) / sums.weight + mean_of(&sums, i) * mean_of(&sums, j)
    return result


def merge(heavier, lighter):
    """(origin, offset, centred) of two states together, by a step from the mean of the heavier."""
    cdef comoments heavy = view_comoments(heavier), light = view_comoments(lighter)
    cdef Py_ssize_t i, j, d = heavy.d
    cdef double weight = heavy.weight + light.weight, pull = heavy.weight / weight * light.weight
    if light.d != d:
        raise ValueError("the states differ in their number of columns")
    origins, offsets, centred = empty(d), empty(d), empty((d, d))
    cdef double *origin = output(origins, d)
    cdef double *offset = output(offsets, d)
    cdef double *gap = offset  # until the co-moments are done
    cdef double *out = output(centred, d * d)
    with nogil:
        for j in range(d):
            gap[j] = ((entry(light.origin, j) - entry(heavy.origin, j))
                      + (entry(light.offset, j) - entry(heavy.offset, j)))
        for i in range(d):
            if i % 128 == 127:
                answer_signals()
            for j in range(d):
                out[i * d + j] = gap[i] * gap[j] * pull + at(light.centred, i, j) + at(heavy.centred, i, j)
        for j in range(d):
            offset[j] = entry(heavy.offset, j) + gap[j] * (light.weight / weight)
            origin[j] = entry(heavy.origin, j) + offset[j]
            offset[j] -= origin[j] - entry(heavy.origin, j)
    return origins, offsets, centred


def spreads(origins, offsets, covariances, double tiny):
    """Standard deviations. Where one is zero and the mean is below `tiny`, the size of the mean."""
    cdef grid origin = view(origins, 1, -1)
    cdef Py_ssize_t j, d = origin.n_columns
    cdef grid offset = view(offsets, 1, d), covariance = view(covariances, d, d)
    cdef double mean
    result = empty(d)
    cdef double *out = output(result, d)
    for j in range(d):
        mean = max(fabs(entry(origin, j)), fabs(entry(offset, j)))
        out[j] = root(at(covariance, j, j))
        if out[j] == 0 and mean < tiny:
            out[j] = mean
    return result


def judge_projections(totals, directions):
    """From Σ z̃ and each Σ u z̃, with u = ηᵀz: their means as rows, the mean of z, and whether the mean
    of some u is too far from zero."""
    cdef grid eta = view(directions, -1, -1)
    cdef Py_ssize_t i, j, k = eta.n_rows, d = eta.n_columns
    cdef grid sums = view(totals, 1, (k + 1) * (d + 1))
    cdef double square
    cdef bint too_far = False
    result = empty((k + 1, d + 1))
    cdef double *means = output(result, sums.n_columns)
    for j in range(sums.n_columns):
        means[j] = entry(sums, j) / entry(sums, 0)
    for i in range(k):
        means += d + 1
        square = 0
        for j in range(d):
            square += means[j + 1] * at(eta, i, j)
        too_far |= cancels(means[0], means[0], square)
    return result, result[0, 1:], too_far


def aim_second_pass(shifts, projected, directions):
    """From the means of `judge_projections` about `shifts`, what the second pass of a contraction needs:

    origin      the mean, rounded
    rest        the part of the mean that `origin` cannot hold, or None if that is nothing beside the spread
    cross       Cη for each direction
    projection  maps (1, x − origin) to each u − σ and then each u + σ, with u centred and σ² = ηᵀCη
    smallest    a lower bound on the spreads of the columns, of each u, and of their products
    """
    cdef grid eta = view(directions, -1, -1)
    cdef Py_ssize_t i, j, k = eta.n_rows, d = eta.n_columns
    cdef grid shift = view(shifts, 1, d), means = view(projected, k + 1, d + 1)
    cdef double variance, sigma, middle, size, least = INFINITY, least_sigma = INFINITY
    cdef bint needs_rest = False
    origins, rests, crosses, projection = empty(d), empty(d), empty((k, d)), empty((2 * k, d + 1))
    bounds = empty(d)
    cdef double *origin = output(origins, d)
    cdef double *rest = output(rests, d)
    cdef double *cross = output(crosses, k * d)
    cdef double *spread = output(bounds, d)
    cdef double *minus = output(projection, 2 * k * (d + 1))
    cdef double *plus = minus + k * (d + 1)
    for j in range(d):
        origin[j] = entry(shift, j) + entry(means, j + 1)
        rest[j] = entry(means, j + 1) - (origin[j] - entry(shift, j))
        spread[j] = 0
    for i in range(k):
        variance = middle = 0
        for j in range(d):
            cross[j] = at(means, i + 1, j + 1) - at(means, i + 1, 0) * entry(means, j + 1)
            variance += cross[j] * at(eta, i, j)
            middle += at(eta, i, j) * rest[j]
            minus[j + 1] = plus[j + 1] = at(eta, i, j)
        sigma = root(variance)
        minus[0], plus[0] = -sigma - middle, sigma - middle
        least_sigma = min(least_sigma, sigma)
        if sigma > 0:  # column j spreads by at least |Cη|_j / σ
            for j in range(d):
                spread[j] = max(spread[j], fabs(cross[j]) / sigma)
        cross, minus, plus = cross + d, minus + d + 1, plus + d + 1
    for j in range(d):
        needs_rest |= fabs(rest[j]) > 1e-13 * spread[j]
        size = max(fabs(entry(shift, j)), fabs(entry(means, j + 1)))
        if spread[j] > 0 or 0 < size < 1e-50:
            least = min(least, spread[j])
    smallest = min(least, least_sigma, least * least_sigma)
    return origins, rests if needs_rest else None, crosses, projection, smallest
