"""A set's support function, argmax and projection, row by row."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite

cimport online.sets.convex as convex
from online.sets.convex cimport convex_set, row_cost, set_argmax, set_project, set_support, view_set
from runtime.memory cimport allocate, release, whole_lines
from runtime.pacing cimport now, paced
from runtime.rows cimport rows_number, rows_view, view_rows
from runtime.tasks cimport find_team, run_tasks

find_team()

cdef enum:
    OPERATION_SUPPORT, OPERATION_ARGMAX, OPERATION_PROJECT

cdef enum:
    TASK_VALUES = 1 << 15
    WAVE_TASKS = 64  # the most per thread, between two signal checks

BALL, SIMPLEX, ELLIPSOID, BOX = convex.SET_BALL, convex.SET_SIMPLEX, convex.SET_ELLIPSOID, convex.SET_BOX
L1_BALL, LP_BALL, POLYTOPE = convex.SET_L1_BALL, convex.SET_LP_BALL, convex.SET_POLYTOPE
ELLIPSOID_MAX_DIM, POLYTOPE_MAX_DIM = convex.ELLIPSOID_DIM_LIMIT, convex.POLYTOPE_DIM_LIMIT
SUPPORT, ARGMAX, PROJECT = OPERATION_SUPPORT, OPERATION_ARGMAX, OPERATION_PROJECT


ctypedef struct row_job:
    convex_set shape
    rows_view rows
    int operation
    Py_ssize_t first, task_rows, stride
    double *scratch  # per thread: a row, then a flag for a value that is not finite
    double *out


cdef void map_task(void *context, Py_ssize_t task, int thread) noexcept nogil:
    cdef const row_job *job = <row_job *> context
    cdef Py_ssize_t row, c, d = job.shape.dim, first = job.first + task * job.task_rows
    cdef double *point = job.scratch + thread * job.stride
    cdef bint finite = True
    for row in range(first, min(first + job.task_rows, job.rows.n_rows)):
        for c in range(d):
            point[c] = rows_number(&job.rows, row, c)
            finite &= isfinite(point[c]) != 0
        if not finite:
            break
        if job.operation == OPERATION_SUPPORT:
            job.out[row] = set_support(&job.shape, point)
            finite = isfinite(job.out[row]) != 0
        elif job.operation == OPERATION_ARGMAX:
            set_argmax(&job.shape, point, job.out + row * d)
        else:
            set_project(&job.shape, point, job.out + row * d)
    if not finite:
        point[d] = 1


def map_rows(tuple description not None, int operation, rows, double[:, ::1] out not None, int n_threads):
    """Fill `out` with the operation on each row. False if a row or a result is not finite."""
    cdef row_job job
    cdef Py_ssize_t thread, n_tasks, per_thread = 1
    cdef double started
    job.shape, job.rows, job.operation = view_set(description), view_rows(rows), operation
    cdef Py_ssize_t d = job.shape.dim, width = 1 if operation == OPERATION_SUPPORT else d
    if job.rows.n_columns != d or out.shape[0] != job.rows.n_rows or out.shape[1] != width:
        raise ValueError("the rows or the output do not fit the set")
    job.first, job.stride = 0, whole_lines(d + 1)
    job.task_rows = max(TASK_VALUES // row_cost(description, operation == OPERATION_PROJECT), 1)
    n_threads = <int> max(min(n_threads, job.rows.n_rows // job.task_rows), 1)
    job.out, job.scratch = &out[0, 0], allocate(n_threads, job.stride)
    try:
        for thread in range(n_threads):
            job.scratch[thread * job.stride + d] = 0
        while job.first < job.rows.n_rows:
            n_tasks = min((job.rows.n_rows - job.first - 1) // job.task_rows + 1, per_thread * n_threads)
            started = now()
            with nogil:
                run_tasks(map_task, &job, n_tasks, n_threads)
            for thread in range(n_threads):
                if job.scratch[thread * job.stride + d]:
                    return False
            job.first += n_tasks * job.task_rows
            per_thread = paced(per_thread, started, WAVE_TASKS)
            PyErr_CheckSignals()
    finally:
        release(job.scratch)
    return True
