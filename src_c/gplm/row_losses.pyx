"""A loss for each row of a block, outside a pass, and the histograms that likelihoods keep."""

from libc.stdint cimport int64_t, uint64_t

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
    cdef const uint64_t[::1] bits = np.require(values, np.float64, ["C", "A"]).view(np.uint64)
    cdef const double[::1] mass = None if masses is None else np.require(masses, np.float64, ["C", "A"])
    cdef bint has_masses = masses is not None
    # Less one, the bits of every other value wrap or lie beyond those of the largest double.
    cdef uint64_t end = 0x7fefffffffffffff, low = end, high = 0, width = <uint64_t> 1 << SHIFT, key, count
    cdef Py_ssize_t row
    cdef double t, m, unit = 1.0 / width
    if has_masses and mass.shape[0] != bits.shape[0]:
        raise ValueError("expected one mass per value")
    with nogil:
        for row in range(bits.shape[0]):
            key = bits[row] - 1
            low, high = min(low, key), max(high, key & -<uint64_t> (key < end))
    count = (high >> SHIFT) - (low >> SHIFT) + 1 if low < end else 0
    low >>= SHIFT
    # Other values go to spare bins in turn, which costs less than a branch that cannot be predicted.
    result = np.zeros((count + 8, 3))
    cdef double[:, ::1] sums = result
    with nogil:
        for row in range(bits.shape[0]):
            key = bits[row] - 1
            t, m = <int64_t> ((key & (width - 1)) + 1) * unit, mass[row] if has_masses else 1
            key = min((key >> SHIFT) - low, count + (row & 7))
            sums[key, 0] += m
            sums[key, 1] += m * t
            sums[key, 2] += m * t * t
    return low, result[:count]
