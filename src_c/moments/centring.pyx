"""The small algebra before and after a pass of fourth-order sums: judging a shift, and centring.

NumPy would take a dozen calls for each of these, which is most of the time on a short chunk, and it
would warn of an overflow that the caller reports as an error.
"""

from libc.math cimport INFINITY, fabs, isfinite, sqrt

from runtime.grids cimport at, entry, grid, view
from runtime.outputs cimport output
from moments.shifts cimport cancels

import numpy as np

cdef object empty = np.empty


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


def covariance(sums):
    """The covariance from Σ z̃ z̃ᵀ, with z̃ = (1, z)."""
    cdef grid second = view(sums, -1, -1)
    cdef Py_ssize_t i, j, d = second.n_rows - 1
    if d < 0 or second.n_columns != d + 1:
        raise ValueError("the sums are not a square matrix")
    cdef double n = entry(second, 0)
    result = empty((d, d))
    cdef double *out = output(result, d * d)
    with nogil:
        for i in range(d):
            for j in range(d):
                out[i * d + j] = (at(second, i + 1, j + 1) / n
                                  - entry(second, i + 1) / n * (entry(second, j + 1) / n))
    return result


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
    projection  maps (1, x − origin) to each u, centred
    variances   σ² = ηᵀCη for each direction
    smallest    a lower bound on the spreads of the columns, of each u, and of their products
    """
    cdef grid eta = view(directions, -1, -1)
    cdef Py_ssize_t i, j, k = eta.n_rows, d = eta.n_columns
    cdef grid shift = view(shifts, 1, d), means = view(projected, k + 1, d + 1)
    cdef double variance, sigma, middle, size, least = INFINITY, least_sigma = INFINITY
    cdef bint needs_rest = False
    origins, rests, crosses, projection = empty(d), empty(d), empty((k, d)), empty((k, d + 1))
    bounds, variances = empty(d), empty(k)
    cdef double *origin = output(origins, d)
    cdef double *rest = output(rests, d)
    cdef double *cross = output(crosses, k * d)
    cdef double *spread = output(bounds, d)
    cdef double *row = output(projection, k * (d + 1))
    cdef double *less = output(variances, k)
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
            row[j + 1] = at(eta, i, j)
        sigma = root(variance)
        row[0], less[i] = -middle, 0 if variance < 0 else variance
        least_sigma = min(least_sigma, sigma)
        if sigma > 0:  # column j spreads by at least |Cη|_j / σ
            for j in range(d):
                spread[j] = max(spread[j], fabs(cross[j]) / sigma)
        cross, row = cross + d, row + d + 1
    for j in range(d):
        needs_rest |= fabs(rest[j]) > 1e-13 * spread[j]
        size = max(fabs(entry(shift, j)), fabs(entry(means, j + 1)))
        if spread[j] > 0 or 0 < size < 1e-50:
            least = min(least, spread[j])
    smallest = min(least, least_sigma, least * least_sigma)
    return origins, rests if needs_rest else None, crosses, projection, variances, smallest


def minus_twice_outer(matrices, double divisor, vectors):
    """Each matrix over `divisor`, less twice its vector's outer square. None if that is not finite."""
    cdef grid cross = view(vectors, -1, -1)
    cdef Py_ssize_t n, i, j, k = cross.n_rows, d = cross.n_columns
    stacked = matrices.reshape(k * d, d)
    cdef grid fourth = view(stacked, k * d, d)
    cdef bint finite = True
    result = empty((k, d, d))
    cdef double *out = output(result, k * d * d)
    with nogil:
        for n in range(k):
            for i in range(d):
                for j in range(d):
                    out[j] = at(fourth, n * d + i, j) / divisor - 2 * (at(cross, n, i) * at(cross, n, j))
                    finite &= isfinite(out[j]) != 0
                out += d
    return result if finite else None
