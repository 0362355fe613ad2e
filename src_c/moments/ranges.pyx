"""The least and the greatest value in some columns."""

from libc.math cimport INFINITY, NAN

from runtime.pacing cimport pause
from runtime.rows cimport column_of, read_column, rows_value, rows_view, view_floats, view_rows
from runtime.tasks cimport find_team, pieces, run_tasks

import numpy as np

find_team()

cdef enum:
    BLOCK_ROWS = 256  # whose columns are read one after another, from cache
    TASK_VALUES = 1 << 16
    WAVE_TASKS = 64  # of one thread between two signal checks
    PADDING = 16  # so that threads share no cache line


ctypedef struct range_job:
    rows_view rows, weights
    const Py_ssize_t *columns
    Py_ssize_t n_columns, first, task_rows
    bint is_weighted
    double *found  # for each thread: the lows, the highs, the number of rows, and padding


cdef void widen(void *context, Py_ssize_t task, int thread) noexcept nogil:
    cdef const range_job *job = <range_job *> context
    cdef Py_ssize_t c, t, n_kept, k = job.n_columns, first = job.first + task * job.task_rows
    cdef Py_ssize_t stop = min(first + job.task_rows, job.rows.n_rows)
    cdef Py_ssize_t kept[BLOCK_ROWS]
    cdef double values[BLOCK_ROWS]
    cdef double *found = job.found + thread * (2 * k + PADDING)
    cdef double value, low, high
    cdef bint has_nan
    while first < stop:
        n_kept = 0
        for t in range(first, min(first + BLOCK_ROWS, stop)):
            kept[n_kept] = t - first
            n_kept += not job.is_weighted or rows_value(&job.weights, t, 0) != 0
        for c in range(k):
            low, high, has_nan = found[c], found[k + c], False
            read_column(column_of(&job.rows, job.columns[c]), first, min(BLOCK_ROWS, stop - first), 0, values)
            for t in range(n_kept):
                value = values[kept[t]]
                low, high = value if value < low else low, value if value > high else high
                has_nan |= value != value
            found[c], found[k + c] = NAN if has_nan else low, high
        found[2 * k] += n_kept
        first += BLOCK_ROWS


def column_ranges(X, const Py_ssize_t[::1] columns not None, weights, int n_threads):
    """(number of rows, lows, highs), of the rows whose weight is not zero. A NaN makes its low NaN."""
    cdef range_job job
    cdef Py_ssize_t n_tasks, k = columns.shape[0]
    job.rows, job.is_weighted = view_rows(X), weights is not None
    if job.is_weighted:
        job.weights = view_floats(weights)
    if not k or not 0 <= min(columns) <= max(columns) < job.rows.n_columns or (
            job.is_weighted and (job.weights.n_rows, job.weights.n_columns) != (job.rows.n_rows, 1)):
        raise ValueError("the columns or the weights do not fit the rows")
    job.columns, job.n_columns, job.first = &columns[0], k, 0
    job.task_rows = max(TASK_VALUES // k, BLOCK_ROWS)
    n_threads = <int> max(min(n_threads, pieces(job.rows.n_rows, job.task_rows)), 1)
    found = np.zeros((n_threads, 2 * k + PADDING))
    found[:, :k], found[:, k:2 * k] = INFINITY, -INFINITY
    cdef double[:, ::1] each = found
    job.found = &each[0, 0]
    while job.first < job.rows.n_rows:
        n_tasks = min(pieces(job.rows.n_rows - job.first, job.task_rows), <Py_ssize_t> n_threads * WAVE_TASKS)
        with nogil:
            run_tasks(widen, &job, n_tasks, n_threads)
        job.first += n_tasks * job.task_rows
        pause(job.first, job.rows.n_rows)
    # Adding zero drops its sign, which would depend on the order.
    return int(found[:, 2 * k].sum()), found[:, :k].min(axis=0) + 0.0, found[:, k:2 * k].max(axis=0) + 0.0
