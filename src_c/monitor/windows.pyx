"""Statistics of the window that ends at each row. monitor/windows.h gives the method.

Each series is cut into tasks of a fixed length, so the number of threads changes no bit.
"""

from cpython.buffer cimport PyBUF_CONTIG_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.string cimport memset

from runtime.memory cimport allocate, release, whole_lines
from runtime.outputs cimport output
from runtime.pacing cimport now, paced
from runtime.rows cimport rows_view, view_numbers
from runtime.tasks cimport find_team, pieces, run_tasks, task_function

import numpy as np

find_team()


cdef extern from "monitor/windows.h" nogil:
    enum:
        WINDOW_MAX_COLUMNS
        EPOCH_ROWS
        HEADER
        COVARIANCE
        REGRESSION
        DISTANCE
        SPECTRUM

    ctypedef struct window_results:
        double *mean
        double *covariance
        double *coef
        double *intercept
        double *errors
        double *intercept_error
        double *r2
        double *ahead
        double *smallest
        double *largest
        double *trace
        int64_t *rank
        int64_t *count

    ctypedef struct window_job:
        rows_view parts[2]
        Py_ssize_t d, window, leaf_rows, n_leaves
        const int64_t *lows
        const int64_t *targets
        const double *times
        double *tree
        int statistic, centres
        double rate, min_rows, min_reach, ddof, ridge, threshold, value_noise
        window_results out

    ctypedef struct series_rows:
        int64_t start, first_new, stop

    ctypedef struct window_kernels:
        Py_ssize_t (*scratch_size)(Py_ssize_t d) noexcept nogil
        void (*sum_leaves)(const window_job *job, Py_ssize_t first, Py_ssize_t stop,
                           double *scratch) noexcept nogil
        void (*join_leaves)(const window_job *job) noexcept nogil
        int (*solve)(const window_job *job, series_rows series, const double *seed, Py_ssize_t first,
                     Py_ssize_t stop, double *scratch) noexcept nogil
        void (*advance)(const window_job *job, series_rows series, double *seed,
                        double *scratch) noexcept nogil

    const window_kernels *window_kernels_for(int isa)
    Py_ssize_t summary_size(Py_ssize_t d)
    Py_ssize_t triangle_row(Py_ssize_t d, Py_ssize_t i)


MAX_COLUMNS = WINDOW_MAX_COLUMNS - 1  # beside a response
STATISTICS = {"covariance": COVARIANCE, "regression": REGRESSION, "distance": DISTANCE, "spectrum": SPECTRUM}


def layout(Py_ssize_t d):
    """Where a summary has its mean, and each row of its triangle. The last entry is its size."""
    return [HEADER, *[triangle_row(d, i) for i in range(d + 1)]]


ctypedef struct walk_job:
    window_job job
    const window_kernels *kernels
    const series_rows *series
    const int64_t *tasks  # rows of (series, first, stop)
    double *seeds  # NULL, or a summary for each series
    double *scratch  # for each thread, whose last entry turns 1 if a value is not finite
    Py_ssize_t first_task, scratch_stride, task_leaves


cdef void sum_leaves(void *context, Py_ssize_t task, int thread) noexcept nogil:
    cdef const walk_job *work = <walk_job *> context
    cdef Py_ssize_t first = (work.first_task + task) * work.task_leaves
    work.kernels.sum_leaves(&work.job, first, min(first + work.task_leaves, work.job.n_leaves),
                            work.scratch + thread * work.scratch_stride)


cdef inline double *seed_of(const walk_job *work, Py_ssize_t series) noexcept nogil:
    return work.seeds + series * summary_size(work.job.d) if work.seeds else NULL


cdef void solve(void *context, Py_ssize_t task, int thread) noexcept nogil:
    cdef const walk_job *work = <walk_job *> context
    cdef const int64_t *own = work.tasks + 3 * (work.first_task + task)
    cdef double *scratch = work.scratch + thread * work.scratch_stride
    if not work.kernels.solve(&work.job, work.series[own[0]], seed_of(work, own[0]), own[1], own[2], scratch):
        scratch[work.scratch_stride - 1] = 1


cdef void advance(void *context, Py_ssize_t task, int thread) noexcept nogil:
    cdef const walk_job *work = <walk_job *> context
    task += work.first_task
    if work.series[task].first_new < work.series[task].stop:
        work.kernels.advance(&work.job, work.series[task], seed_of(work, task),
                             work.scratch + thread * work.scratch_stride)


cdef int run_all(task_function function, walk_job *work, Py_ssize_t n_tasks, int n_threads) except -1:
    cdef Py_ssize_t count, per_thread = max(4096 // summary_size(work.job.d), 1)
    cdef double started
    work.first_task = 0
    while work.first_task < n_tasks:
        count, started = min(per_thread * n_threads, n_tasks - work.first_task), now()
        with nogil:
            run_tasks(function, work, count, n_threads)
        work.first_task += count
        per_thread = paced(per_thread, started, 4096)
        PyErr_CheckSignals()
    return 0


cdef const void *per_row(object values, Py_ssize_t n_rows, object dtype) except? NULL:
    cdef Py_buffer buffer
    if values is None:
        return NULL
    if values.dtype != dtype or values.shape != (n_rows,) or not values.flags.aligned:
        raise ValueError("expected a value for each row")
    PyObject_GetBuffer(values, &buffer, PyBUF_CONTIG_RO)
    PyBuffer_Release(&buffer)
    return buffer.buf


cdef window_results view_results(dict out, Py_ssize_t n, Py_ssize_t d, int statistic) except *:
    needed = {COVARIANCE: ["covariance"], DISTANCE: ["distance", "rank", "n_samples"]}.get(statistic, [])
    if not all([name in out for name in needed]) or (statistic == COVARIANCE and "distance" in out):
        raise ValueError("the results do not fit the statistic")
    return window_results(
        output(out.get("mean"), n * d), output(out.get("covariance"), n * d * d),
        output(out.get("coef"), n * (d - 1)), output(out.get("intercept"), n),
        output(out.get("stderr"), n * (d - 1)), output(out.get("intercept_stderr"), n),
        output(out.get("r2"), n), output(out.get("prediction" if statistic == REGRESSION else "distance"), n),
        output(out.get("min_eigenvalue"), n), output(out.get("max_eigenvalue"), n),
        output(out.get("trace"), n), <int64_t *> output(out.get("rank"), n),
        <int64_t *> output(out.get("n_samples"), n))


cdef object cut_tasks(series, Py_ssize_t task_rows):
    counts = -((series[:, 1] - series[:, 2]) // task_rows)
    owners = np.repeat(np.arange(len(series)), counts)
    firsts = series[owners, 1] + task_rows * (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners])
    return np.column_stack([owners, firsts, np.minimum(firsts + task_rows, series[owners, 2])])


def run(earlier, new, series, seeds, Py_ssize_t window, lows, times, double rate, targets,
        Py_ssize_t n_results, dict out not None, dict settings not None, int isa, int n_threads):
    """Fill `out` for the new rows of each series, and advance the `seeds` in place, if windows never end.

    `earlier` and `new` are numbered as one, and have the weights as their last column. A row of `series` is
    (start, first new row, stop). Returns whether every value and sum was finite.
    """
    cdef walk_job work
    cdef window_job *job = &work.job
    memset(&work, 0, sizeof(work))
    job.parts[0], job.parts[1] = view_numbers(earlier), view_numbers(new)
    cdef Py_ssize_t thread, d = job.parts[1].n_columns - 1, n = job.parts[0].n_rows + job.parts[1].n_rows
    job.d, job.window, job.rate = d, window, rate
    job.statistic, job.centres = settings["statistic"], settings["centres"]
    job.min_rows, job.min_reach = settings["min_rows"], settings["min_reach"]
    job.ddof, job.ridge = settings["ddof"], settings["ridge"]
    job.threshold, job.value_noise = settings["threshold"], settings["value_noise"]
    job.lows = <const int64_t *> per_row(lows, n, np.int64)
    job.targets = <const int64_t *> per_row(targets, n, np.int64)
    job.times = <const double *> per_row(times, n, np.float64)
    cdef const int64_t[:, ::1] table = series
    spans = None if lows is None else np.arange(n) - lows
    if (not (job.statistic == REGRESSION) < d <= WINDOW_MAX_COLUMNS or job.parts[0].n_columns != d + 1
            or job.statistic not in STATISTICS.values() or window < 0
            or (job.statistic == DISTANCE and not job.centres)
            or table.shape[1] != 3 or series.min() < 0 or series.max() > n or (np.diff(series) < 0).any()
            or (lows is not None and (spans.min() < 0 or (np.diff(lows) < 0).any()))
            or (series[:, 1].min() < job.parts[0].n_rows or n_results != job.parts[1].n_rows
                if targets is None else targets.max() >= n_results)):
        raise ValueError("the rows, the series or the windows do not fit together")
    job.out = view_results(out, n_results, d, job.statistic)
    work.kernels, work.series = window_kernels_for(isa), <const series_rows *> &table[0, 0]
    work.seeds = output(seeds, table.shape[0] * summary_size(d))

    cdef Py_ssize_t task_rows = EPOCH_ROWS * (16 if d <= 32 else 4 if d <= 128 else 1)
    cdef const int64_t[:, ::1] tasks = cut_tasks(series, task_rows)
    longest = spans.max() if lows is not None else min(window or n, (series[:, 2] - series[:, 0]).max())
    job.leaf_rows = max(64, 2 * d)
    job.n_leaves = n // job.leaf_rows if longest > task_rows // 16 else 0
    work.tasks, work.task_leaves = &tasks[0, 0], pieces(task_rows, job.leaf_rows)
    work.scratch_stride = whole_lines(work.kernels.scratch_size(d) + 1)
    n_threads = <int> max(min(n_threads, n // EPOCH_ROWS), 1)
    try:
        work.scratch = allocate(n_threads, work.scratch_stride)
        job.tree = allocate(2 * job.n_leaves, summary_size(d))
        for thread in range(n_threads):
            work.scratch[(thread + 1) * work.scratch_stride - 1] = 0
        run_all(sum_leaves, &work, pieces(job.n_leaves, work.task_leaves), n_threads)
        with nogil:
            work.kernels.join_leaves(job)
        run_all(solve, &work, tasks.shape[0], n_threads)
        run_all(advance, &work, table.shape[0] if work.seeds else 0, n_threads)
        return not any([work.scratch[(thread + 1) * work.scratch_stride - 1] for thread in range(n_threads)])
    finally:
        release(work.scratch)
        release(job.tree)
