"""A loss for each row of a block, outside a pass, and the histograms that likelihoods keep."""

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int64_t

from gplm.losses cimport N_TOTALS, loss_kernels_for, loss_spec, read_loss
from panel.panel cimport panel_length

import numpy as np

cdef enum:
    SHIFT = 45  # the bits of a double above these name its bin, so an octave has 128

BIN_SHIFT = SHIFT


def evaluate_loss(loss, eta, y, weight, int isa):
    """The scores, the curvatures and the totals. `eta` and the first two have a column for each row."""
    cdef loss_spec spec
    read_loss(loss, &spec)
    cdef Py_ssize_t m = spec.n_predictors, n = len(y), length = panel_length(n + 1)
    columns = np.zeros((2 + 2 * m + m * (m + 1) // 2, length))
    columns[0, :n], columns[1, :n], columns[2:2 + m, :n] = y, 1.0 if weight is None else weight, eta
    totals = np.zeros(N_TOTALS)
    cdef double[:, ::1] view = columns
    cdef double[::1] sums = totals
    with nogil:
        loss_kernels_for(isa).evaluate(&spec, &view[2, 0], &view[0, 0], &view[1, 0], length, length,
                                       &view[2 + m, 0], &view[2 + 2 * m, 0], &sums[0])
    return columns[2 + m:2 + 2 * m, :n], columns[2 + 2 * m:, :n], totals


def histogram(values, masses):
    """Of the positive finite values: the first bin, and for each bin Σ mass · (1, t, t²).

    t is a value's place in its bin, from 0 to 1. `masses` may be None.
    """
    values = np.require(values, np.float64, "CA")
    cdef const int64_t[::1] bits = values.view(np.int64)
    cdef const double[::1] mass = None if masses is None else np.require(masses, np.float64, "CA")
    cdef bint has_masses = masses is not None
    cdef int64_t low = INT64_MAX, high = 0, width = <int64_t> 1 << SHIFT, place
    cdef int64_t infinite = np.float64(INFINITY).view(np.int64)
    cdef Py_ssize_t row
    cdef double t, m, unit = 1.0 / width
    if has_masses and mass.shape[0] != bits.shape[0]:
        raise ValueError("expected one mass per value")
    with nogil:
        for row in range(bits.shape[0]):
            place = bits[row] if bits[row] < infinite else 0
            low, high = min(low, place if place > 0 else INT64_MAX), max(high, place)
    low, high = min(low, high) >> SHIFT, high >> SHIFT
    # Other values go to eight spare bins in turn, which costs less than a branch that cannot be predicted.
    result = np.zeros((high - low + 9, 3))
    cdef double[:, ::1] sums = result
    with nogil:
        for row in range(bits.shape[0]):
            place = (bits[row] >> SHIFT) - low
            place += (high - low + 1 + (row & 7) - place) * ((bits[row] <= 0) | (place < 0) | (place > high - low))
            t, m = (bits[row] & (width - 1)) * unit, mass[row] if has_masses else 1
            sums[place, 0] += m
            sums[place, 1] += m * t
            sums[place, 2] += m * t * t
    return low, result[:high - low + 1]
