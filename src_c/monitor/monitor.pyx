"""The prefix scan behind `monitor`.

Rows are summed about a shift, which moves to the running mean whenever the weight has doubled (an
epoch). Centring then cancels at most one bit, and within an epoch prefixes simply add. A wave of rows
takes three steps, none of which depends on the number of threads:

1. each segment sums its own rows, and keeps a copy at each of its checkpoints;
2. the segments' totals are added in order, which gives the sums before each;
3. the checkpoints' eigenproblems are solved in groups.

Where checkpoints are `dense`, those copies would far outweigh the rows, and passing them between cores
would be slow. Step 1 then keeps none, and step 3 sums each segment again in its own core's cache.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from panel.narrow cimport NARROW_SIDE, narrow_kernels, narrow_kernels_for, narrow_rows
from panel.panel cimport (PANEL_HELD, look_ahead, lookahead, panel_kernels, panel_kernels_for, panel_length,
                          panel_stride)
from runtime.memory cimport allocate, release, whole_lines
from runtime.pacing cimport pause
from runtime.rows cimport rows_number, rows_view, view_rows
from runtime.tasks cimport find_team, pieces, run_tasks, task_function

find_team()


cdef extern from "monitor/monitor.h" nogil:
    enum:
        MONITOR_MAX_COLUMNS
        MONITOR_MAX_CHECKPOINTS

    Py_ssize_t sum_index(Py_ssize_t d, Py_ssize_t i, Py_ssize_t j)
    Py_ssize_t sum_count(Py_ssize_t d)

    ctypedef struct checkpoint:
        const double *before
        const double *since
        double weight

    ctypedef struct spectra:
        double *smallest
        double *largest
        double *trace
        int64_t *rank

    ctypedef struct monitor_kernels:
        int batch
        void (*add_rows)(const rows_view *rows, Py_ssize_t first, Py_ssize_t count, const double *shift,
                         const double *before, double *after, Py_ssize_t step) noexcept nogil
        Py_ssize_t (*scratch_size)(Py_ssize_t d) noexcept nogil
        void (*solve)(const checkpoint *points, Py_ssize_t count, Py_ssize_t d, const double *shift,
                      double threshold, double value_noise, double *scratch, spectra out) noexcept nogil

    const monitor_kernels *monitor_kernels_for(int isa)


MAX_COLUMNS = MONITOR_MAX_COLUMNS

cdef enum:
    MIN_PANEL_ROWS = 8  # fewer are added row by row
    MIN_NARROW_ROWS = 256
    BLOCK_ROWS = 256
    MAX_SEGMENT_ROWS = 8192
    BRIEF_SUMS = 1 << 15  # fewer products are not worth a second thread
    STRETCH_ROWS = 2048  # that a thread takes at once, so that it seldom shares a page of output


ctypedef struct scan_job:
    const monitor_kernels *kernels
    const panel_kernels *tiles
    const narrow_kernels *narrow  # NULL unless it suits the rows
    rows_view rows
    Py_ssize_t d, n_sums
    Py_ssize_t every, phase  # checkpoint c follows row (c + 1) every − phase − 1
    double first_weight, threshold, value_noise
    spectra out
    int64_t *n_samples
    int64_t n_before  # rows, of the state

    bint dense
    Py_ssize_t segment_rows, wave_rows, group_size, scratch_stride
    Py_ssize_t first, stop, first_point, stop_point  # the present wave
    Py_ssize_t n_solved  # of its groups

    double *shift
    double *zeros
    double *total  # the sums before the wave are total + lost
    double *lost
    double *segments  # each segment's sums, and after step 2 the sums before it
    double *points  # each checkpoint's sums since its segment began; if dense, one group's per thread
    double *scratch


ctypedef struct stretches:  # `n_long` tasks of `length` segments, and then one for each segment left
    task_function function
    scan_job *job
    Py_ssize_t length, n_long


ctypedef struct comoments:
    double *origin
    double *offset
    double *centred


cdef inline Py_ssize_t points_within(const scan_job *job, Py_ssize_t n_rows) noexcept nogil:
    return (job.phase + n_rows) // job.every


cdef inline Py_ssize_t rows_at(const scan_job *job, Py_ssize_t point) noexcept nogil:
    return (point + 1) * job.every - job.phase


cdef void add_panels(const scan_job *job, Py_ssize_t first, Py_ssize_t stop, double *panel,
                     double *sums) noexcept nogil:
    """Add rows through the register tiles. Column d of the panel holds ones."""
    cdef const double *held[PANEL_HELD]
    cdef Py_ssize_t count, strip, top, h, d = job.d, stride = panel_stride(BLOCK_ROWS)
    cdef lookahead ahead
    while first < stop:
        count = min(<Py_ssize_t> BLOCK_ROWS, stop - first)
        ahead = look_ahead(&job.rows, first + count, panel_length(count), pieces(job.n_sums, 3 * PANEL_HELD))
        job.tiles.pack_ahead(&job.rows, first, count, job.shift, panel, stride, &ahead)
        first += count
        for strip in range(pieces(d, PANEL_HELD)):
            top = strip * PANEL_HELD
            for h in range(PANEL_HELD):
                held[h] = panel + min(top + h, d) * stride
            job.tiles.dots(held, panel + top * stride, d + 1 - top, stride, panel_length(count),
                           sums + sum_index(d, top, top), &ahead)


cdef void add_narrow(const scan_job *job, Py_ssize_t first, Py_ssize_t stop, double *sums) noexcept nogil:
    cdef double matrix[NARROW_SIDE * NARROW_SIDE]
    cdef Py_ssize_t i, j, d = job.d
    job.narrow.gramian(&job.rows, first, stop, job.shift, matrix)
    for i in range(d):
        sums[sum_index(d, i, d)] += matrix[i + 1]
        for j in range(i, d):
            sums[sum_index(d, i, j)] += matrix[(i + 1) * NARROW_SIDE + j + 1]


cdef void sum_segment(void *context, Py_ssize_t segment, int thread) noexcept nogil:
    cdef const scan_job *job = <scan_job *> context
    cdef Py_ssize_t first = job.first + segment * job.segment_rows
    cdef Py_ssize_t stop = min(first + job.segment_rows, job.stop)
    cdef Py_ssize_t i, until, point, stop_point = points_within(job, stop)
    cdef Py_ssize_t first_point = stop_point if job.dense else points_within(job, first)
    cdef double *panel = job.scratch + thread * job.scratch_stride
    cdef const double *before = job.zeros
    cdef double *after
    for i in range(min(<Py_ssize_t> BLOCK_ROWS, panel_length(stop - first))):
        panel[job.d * panel_stride(BLOCK_ROWS) + i] = 1
    for point in range(first_point, stop_point + 1):
        if point < stop_point:
            until, after = rows_at(job, point), job.points + (point - job.first_point) * job.n_sums
        else:
            until, after = stop, job.segments + segment * job.n_sums
        if 0 < until - first < MIN_PANEL_ROWS:
            job.kernels.add_rows(&job.rows, first, until - first, job.shift, before, after, 0)
        else:
            memcpy(after, before, job.n_sums * sizeof(double))
            if job.narrow and until - first >= MIN_NARROW_ROWS:
                add_narrow(job, first, until, after)
            else:
                add_panels(job, first, until, panel, after)
        first, before = until, after


cdef bint fold_segments(const scan_job *job, Py_ssize_t n_segments) noexcept nogil:
    """Step 2, with Knuth's two-sum so that error ignores T. Returns whether the sums are finite."""
    cdef Py_ssize_t segment, i
    cdef double *sums
    cdef double *total = job.total
    cdef double *lost = job.lost
    cdef double term, rounded, taken, trace = 0
    for segment in range(n_segments):
        sums = job.segments + segment * job.n_sums
        for i in range(job.n_sums):
            term = sums[i]
            sums[i] = total[i] + lost[i]
            rounded = total[i] + term
            taken = rounded - total[i]
            lost[i] += (total[i] - (rounded - taken)) + (term - taken)
            total[i] = rounded
    for i in range(job.d):
        trace += total[sum_index(job.d, i, i)]
    return isfinite(trace)


cdef inline void solve_points(const scan_job *job, const checkpoint *points, Py_ssize_t first,
                              Py_ssize_t count, int thread) noexcept nogil:
    cdef spectra out = spectra(job.out.smallest + first, job.out.largest + first, job.out.trace + first,
                               job.out.rank + first)
    cdef Py_ssize_t point
    for point in range(first, first + count):
        job.n_samples[point] = job.n_before + rows_at(job, point)
    job.kernels.solve(points, count, job.d, job.shift, job.threshold, job.value_noise,
                      job.scratch + thread * job.scratch_stride, out)


cdef void solve_group(void *context, Py_ssize_t group, int thread) noexcept nogil:
    cdef const scan_job *job = <scan_job *> context
    cdef checkpoint points[MONITOR_MAX_CHECKPOINTS]
    cdef Py_ssize_t first = job.first_point + (job.n_solved + group) * job.group_size
    cdef Py_ssize_t i, n_rows, count = min(job.group_size, job.stop_point - first)
    cdef Py_ssize_t segment = (rows_at(job, first) - 1 - job.first) // job.segment_rows
    for i in range(count):
        n_rows = rows_at(job, first + i)
        while n_rows > job.first + (segment + 1) * job.segment_rows:
            segment += 1
        points[i].before = job.segments + segment * job.n_sums
        points[i].since = job.points + (first + i - job.first_point) * job.n_sums
        points[i].weight = job.first_weight + n_rows
    solve_points(job, points, first, count, thread)


cdef void solve_dense_segment(void *context, Py_ssize_t segment, int thread) noexcept nogil:
    """Step 3 for a segment that holds one group of checkpoints."""
    cdef const scan_job *job = <scan_job *> context
    cdef checkpoint points[MONITOR_MAX_CHECKPOINTS]
    cdef Py_ssize_t row = job.first + segment * job.segment_rows
    cdef Py_ssize_t i, until, first = points_within(job, row)
    cdef Py_ssize_t count = min(job.group_size, job.stop_point - first)
    cdef const double *before = job.zeros
    cdef double *after = job.points + thread * job.group_size * job.n_sums
    if job.every == 1:
        job.kernels.add_rows(&job.rows, row, count, job.shift, before, after, job.n_sums)
    for i in range(count):
        until = rows_at(job, first + i)
        if job.every > 1:
            job.kernels.add_rows(&job.rows, row, until - row, job.shift, before, after, 0)
        points[i] = checkpoint(job.segments + segment * job.n_sums, after, job.first_weight + until)
        row, before, after = until, after, after + job.n_sums
    solve_points(job, points, first, count, thread)


cdef void run_stretch(void *context, Py_ssize_t task, int thread) noexcept nogil:
    cdef const stretches *work = <stretches *> context
    cdef Py_ssize_t segment, first = task + min(task, work.n_long) * (work.length - 1)
    for segment in range(first, first + (work.length if task < work.n_long else 1)):
        work.function(work.job, segment, thread)


cdef void run_segments(task_function function, scan_job *job, Py_ssize_t n_segments, Py_ssize_t length,
                       Py_ssize_t n_single, int n_threads) noexcept nogil:
    """Hand out `length` segments at a time, but the last `n_single` singly, so that threads end together."""
    cdef stretches work = stretches(function, job, length, max(n_segments - n_single, 0) // length)
    run_tasks(run_stretch, &work, n_segments - work.n_long * (length - 1), n_threads)


cdef bint run_wave(scan_job *job, int n_threads) except -1:
    cdef Py_ssize_t n_groups, n_segments = pieces(job.stop - job.first, job.segment_rows)
    cdef Py_ssize_t per_check = n_threads * max((1 << 27) // (job.group_size * job.d * job.d * job.d), 1)
    cdef Py_ssize_t length = max(min(STRETCH_ROWS // job.segment_rows, n_segments // (4 * n_threads)), 1)
    cdef bint is_brief = job.dense and (job.stop - job.first) * job.n_sums < BRIEF_SUMS
    job.first_point, job.stop_point = points_within(job, job.first), points_within(job, job.stop)
    with nogil:
        run_segments(sum_segment, job, n_segments, length, 0, 1 if is_brief else n_threads)
        if not fold_segments(job, n_segments):
            return False
        if job.dense:
            run_segments(solve_dense_segment, job, n_segments, length, n_threads * length, n_threads)
            return True
    job.n_solved, n_groups = 0, pieces(job.stop_point - job.first_point, job.group_size)
    while job.n_solved < n_groups:
        PyErr_CheckSignals()
        with nogil:
            run_tasks(solve_group, job, min(per_check, n_groups - job.n_solved), n_threads)
        job.n_solved += per_check
    return True


cdef Py_ssize_t open_epoch(const scan_job *job, comoments state) noexcept nogil:
    """Turn the state into sums about a new shift, and return the row at which that expires."""
    cdef Py_ssize_t i, j, d = job.d
    cdef double weight = job.first_weight + job.stop
    memset(job.total, 0, job.n_sums * sizeof(double))
    memset(job.lost, 0, job.n_sums * sizeof(double))
    for j in range(d):
        job.shift[j] = state.origin[j] + state.offset[j] if weight >= 1 else rows_number(&job.rows, 0, j)
        state.offset[j] += state.origin[j] - job.shift[j]
        state.origin[j] = job.shift[j]
        job.total[sum_index(d, j, d)] = weight * state.offset[j]
        for i in range(j + 1):
            job.total[sum_index(d, i, j)] = (state.centred[j * d + i]
                                             + weight * state.offset[i] * state.offset[j])
    return job.stop + <Py_ssize_t> min(max(weight, 1.0), <double> (job.rows.n_rows - job.stop))


cdef void close_epoch(const scan_job *job, comoments state) noexcept nogil:
    cdef Py_ssize_t i, j, d = job.d
    cdef double weight = job.first_weight + job.stop
    for i in range(job.n_sums):
        job.total[i] += job.lost[i]
    for j in range(d):
        state.offset[j] = job.total[sum_index(d, j, d)] / weight
        for i in range(j + 1):
            state.centred[j * d + i] = state.centred[i * d + j] = (
                job.total[sum_index(d, i, j)] - weight * state.offset[i] * state.offset[j]
            )


cdef void plan_waves(scan_job *job) noexcept nogil:
    """A wave holds a few MB of sums, and ends soon enough to answer a signal."""
    cdef Py_ssize_t n_points = min(max((1 << 19) // job.n_sums // 64 * 64, 64), 8192)
    cdef Py_ssize_t n_segments = min(max((1 << 18) // job.n_sums, 8), 256)
    cdef Py_ssize_t spacing = min(job.every, job.rows.n_rows)
    job.group_size = MONITOR_MAX_CHECKPOINTS if job.d <= 32 else job.kernels.batch
    job.dense = job.every < MIN_PANEL_ROWS and job.group_size == MONITOR_MAX_CHECKPOINTS
    job.segment_rows = min(min(spacing, <Py_ssize_t> MAX_SEGMENT_ROWS) * MONITOR_MAX_CHECKPOINTS,
                           <Py_ssize_t> MAX_SEGMENT_ROWS)
    job.wave_rows = min(n_segments * job.segment_rows, job.rows.n_rows)
    if not job.dense:
        job.wave_rows = min(job.wave_rows, n_points * min(spacing, job.wave_rows))


def scan(X, Py_ssize_t every, int64_t n_before, double weight, double[::1] origin, double[::1] offset,
         double[:, ::1] centred, double threshold, double value_noise, int64_t[::1] n_samples,
         double[::1] smallest, double[::1] largest, double[::1] trace, int64_t[::1] rank, int isa,
         int n_threads):
    """Fill the outputs, and add X to (origin, offset, centred) in place. False means a sum is not finite.

    The state has `n_before` rows, of total `weight`.
    """
    cdef scan_job job
    cdef comoments state
    cdef Py_ssize_t d, n_points, n_segments, epoch_stop
    cdef double *memory = NULL
    job.rows = view_rows(X)
    d = job.d = job.rows.n_columns
    if not (1 <= d <= MONITOR_MAX_COLUMNS and job.rows.n_rows and every > 0
            and n_before >= 0 and weight >= 0):
        raise ValueError("the rows, the checkpoints or the weight are out of range")
    if not origin.shape[0] == offset.shape[0] == centred.shape[0] == centred.shape[1] == d:
        raise ValueError("the state does not fit the rows")
    job.every, job.phase, job.n_sums = every, n_before % every, sum_count(d)
    n_points = points_within(&job, job.rows.n_rows)
    if {n_samples.shape[0], smallest.shape[0], largest.shape[0], trace.shape[0], rank.shape[0]} != {n_points}:
        raise ValueError("the outputs do not fit the checkpoints")
    job.kernels, job.tiles = monitor_kernels_for(isa), panel_kernels_for(isa)
    job.narrow = narrow_kernels_for(isa)
    if job.narrow.gramian == NULL or not narrow_rows(&job.rows):
        job.narrow = NULL
    job.first_weight, job.threshold, job.value_noise = weight, threshold, value_noise
    job.out = spectra(&smallest[0], &largest[0], &trace[0], &rank[0])
    job.n_samples, job.n_before = &n_samples[0], n_before
    state = comoments(&origin[0], &offset[0], &centred[0, 0])

    plan_waves(&job)
    n_segments, n_points = pieces(job.wave_rows, job.segment_rows), job.wave_rows // every + 1
    n_threads = <int> max(min(n_threads, max(n_segments, pieces(n_points, job.group_size))), 1)
    if job.dense:
        n_points = n_threads * job.group_size
    job.scratch_stride = whole_lines(max(job.kernels.scratch_size(d), (d + 1) * panel_stride(BLOCK_ROWS)))
    job.scratch, job.stop = NULL, 0
    try:
        job.scratch = allocate(n_threads, job.scratch_stride)
        memory = allocate(4 + n_segments + n_points, job.n_sums)
        job.shift, job.zeros = memory, memory + job.n_sums
        job.total, job.lost = memory + 2 * job.n_sums, memory + 3 * job.n_sums
        job.segments, job.points = memory + 4 * job.n_sums, memory + (4 + n_segments) * job.n_sums
        memset(job.zeros, 0, job.n_sums * sizeof(double))
        while job.stop < job.rows.n_rows:
            epoch_stop = open_epoch(&job, state)
            while job.stop < epoch_stop:
                job.first = job.stop
                job.stop = min(job.first + job.wave_rows, epoch_stop)
                if not run_wave(&job, n_threads):
                    return False
                pause(job.stop, job.rows.n_rows)
            close_epoch(&job, state)
    finally:
        release(job.scratch)
        release(memory)
    return True
