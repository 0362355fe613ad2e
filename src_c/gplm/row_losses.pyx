"""A loss for each row of a block, outside a pass."""

from gplm.losses cimport N_TOTALS, loss_kernels_for, loss_spec, read_loss
from panel.panel cimport panel_length

import numpy as np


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
