# Sums over T: segments of rows are shared among threads, and added in row order.

from libc.string cimport memset

from runtime.memory cimport allocate, release, whole_lines
from runtime.pacing cimport pause
from runtime.tasks cimport pieces, run_tasks

# Adds rows first .. stop to `sums`, which starts at zero.
ctypedef void (*segment_function)(
    const void *job, Py_ssize_t first, Py_ssize_t stop, double *scratch, double *sums
) noexcept nogil


ctypedef struct segment_sum:
    segment_function function
    const void *job
    Py_ssize_t n_rows
    Py_ssize_t n_sums
    Py_ssize_t scratch_size  # doubles per thread
    Py_ssize_t block_rows  # segments are whole blocks
    double row_cost  # multiply-adds per row, roughly


ctypedef struct segment_wave:
    const segment_sum *work
    Py_ssize_t first_row, segment_rows, n_segments, sums_stride, scratch_stride
    double *partial
    double *scratch
    double *total
    double *lost


cdef enum:
    FOLD_SLICE = 8192


cdef inline void sum_one_segment(void *job, Py_ssize_t segment, int thread) noexcept nogil:
    cdef const segment_wave *wave = <segment_wave *> job
    cdef Py_ssize_t first = wave.first_row + segment * wave.segment_rows
    cdef double *sums = wave.partial + segment * wave.sums_stride
    memset(sums, 0, wave.work.n_sums * sizeof(double))
    wave.work.function(wave.work.job, first, min(first + wave.segment_rows, wave.work.n_rows),
                       wave.scratch + thread * wave.scratch_stride, sums)


cdef inline void fold_one_slice(void *job, Py_ssize_t piece, int thread) noexcept nogil:
    """Add the segments in row order. Knuth's two-sum keeps what rounding drops, so error ignores T."""
    cdef const segment_wave *wave = <segment_wave *> job
    cdef Py_ssize_t segment, i, stop = min((piece + 1) * FOLD_SLICE, wave.work.n_sums)
    cdef const double *sums
    cdef double *total = wave.total
    cdef double *lost = wave.lost
    cdef double rounded, taken
    <void> thread
    for segment in range(wave.n_segments):
        sums = wave.partial + segment * wave.sums_stride
        for i in range(piece * FOLD_SLICE, stop):
            rounded = total[i] + sums[i]
            taken = rounded - total[i]
            lost[i] += (total[i] - (rounded - taken)) + (sums[i] - taken)
            total[i] = rounded


cdef inline Py_ssize_t choose_segment_rows(const segment_sum *work) noexcept nogil:
    """Long enough to hide the cost of folding, short enough to answer a signal within 0.1 s."""
    cdef double cost = max(work.row_cost, 1.0)
    cdef double rows = min(max(4e6 / cost, 2048.0), 16384.0, 8e8 / cost)
    return max(<Py_ssize_t> rows // work.block_rows, 1) * work.block_rows


cdef inline int sum_segments(const segment_sum *work, int n_threads, double *total) except -1:
    """Sum over all rows into `total`. The segments and their order ignore n_threads, so the bits do."""
    return sum_segments_of_part(work, n_threads, total, 0, 1)


cdef inline int sum_segments_of_part(const segment_sum *work, int n_threads, double *total, Py_ssize_t part,
                                     Py_ssize_t n_parts) except -1:
    """The same for one of several passes over the rows, which the progress bar shows as one."""
    cdef segment_wave wave
    cdef Py_ssize_t i, per_wave, n_left
    wave.work, wave.total, wave.first_row = work, total, 0
    wave.partial = wave.scratch = wave.lost = NULL
    wave.segment_rows = choose_segment_rows(work)
    wave.sums_stride, wave.scratch_stride = whole_lines(work.n_sums), whole_lines(work.scratch_size)
    n_left = pieces(work.n_rows, wave.segment_rows)
    n_threads = <int> max(min(n_threads, n_left), 1)
    # Between two signal checks a thread does about 40 ms of work, and holds about 2 MB of sums.
    per_wave = <Py_ssize_t> min(5e8 / (max(work.row_cost, 1.0) * wave.segment_rows),
                                2.5e5 / max(work.n_sums, 1), 128.0)
    per_wave = min(n_threads * max(per_wave, 1), n_left)
    try:
        wave.scratch = allocate(n_threads, wave.scratch_stride)
        wave.partial = allocate(per_wave, wave.sums_stride)
        wave.lost = allocate(1, work.n_sums)
        memset(total, 0, work.n_sums * sizeof(double))
        memset(wave.lost, 0, work.n_sums * sizeof(double))
        while n_left > 0:
            wave.n_segments = min(per_wave, n_left)
            with nogil:
                run_tasks(sum_one_segment, &wave, wave.n_segments, n_threads)
                run_tasks(fold_one_slice, &wave, pieces(work.n_sums, FOLD_SLICE), n_threads)
            wave.first_row += wave.n_segments * wave.segment_rows
            n_left -= wave.n_segments
            pause((part * work.n_rows + min(wave.first_row, work.n_rows)) // n_parts, work.n_rows)
        for i in range(work.n_sums):
            total[i] += wave.lost[i]
    finally:
        release(wave.scratch)
        release(wave.partial)
        release(wave.lost)
    return 0
