"""Lists of columns as the kernels see them, and the scans that reading needs for gaps, levels and changes."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.math cimport fabs
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from runtime.memory cimport allocate, release
from runtime.outputs cimport output
from runtime.rows cimport (column_of, column_view, read_column, rows_of_list, rows_view, view_array,
                           view_numbers)
from runtime.segments cimport segment_sum, sum_segments
from runtime.tasks cimport find_team, pieces

import numpy as np

find_team()

cdef enum:
    BLOCK_ROWS = 512
    N_CHAINS = 4  # of additions, side by side
    N_CHECKSUMS = 5
    MAX_PARTS = 4


cdef void release_view(object capsule) noexcept:
    release(<double *> PyCapsule_GetPointer(capsule, "rows"))


def view_columns(tuple arrays not None):
    """The capsule that `view_numbers` reads, for vectors of one length. The caller keeps them alive."""
    cdef Py_ssize_t c, d = len(arrays)
    cdef rows_view column
    if not d:
        raise ValueError("expected at least one column")
    cdef rows_view *rows = <rows_view *> allocate(1, pieces(sizeof(rows_view) + d * sizeof(column_view), 8))
    cdef column_view *columns = <column_view *> (rows + 1)
    capsule = PyCapsule_New(rows, "rows", release_view)
    for c in range(d):
        column = view_array(arrays[c])
        if column.n_columns != 1 or (c and column.n_rows != rows.n_rows):
            raise ValueError("the columns differ in shape")
        rows.n_rows, columns[c] = column.n_rows, column_of(&column, 0)
    rows[0] = rows_of_list(columns, d, rows.n_rows)
    return capsule


ctypedef struct gap_job:
    rows_view rows
    uint8_t *marks


cdef void mark_segment(const void *context, Py_ssize_t first, Py_ssize_t stop, double *values,
                       double *n_gaps) noexcept nogil:
    cdef const gap_job *job = <const gap_job *> context
    cdef Py_ssize_t c, t, count
    cdef double *found = values + BLOCK_ROWS
    while first < stop:
        count = min(BLOCK_ROWS, stop - first)
        for t in range(count):
            found[t] = 0
        for c in range(job.rows.n_columns):
            read_column(column_of(&job.rows, c), first, count, 0, values)
            for t in range(count):
                found[t] += 1.0 if values[t] != values[t] else 0.0
        for t in range(count):
            if found[t] != 0:
                job.marks[first + t] = 1
                n_gaps[0] += 1
        first += count


def mark_gaps(rows, uint8_t[::1] marks not None):
    """Set the mark of each row that has a NaN, and return how many have."""
    cdef gap_job job = gap_job(view_numbers(rows), &marks[0])
    cdef segment_sum work
    cdef double n_gaps
    if marks.shape[0] != job.rows.n_rows:
        raise ValueError("expected a mark for each row")
    work.function, work.job, work.n_rows = mark_segment, &job, job.rows.n_rows
    work.n_sums, work.scratch_size, work.block_rows = 1, 2 * BLOCK_ROWS, BLOCK_ROWS
    work.row_cost = 16.0 * (1 + job.rows.n_columns)
    sum_segments(&work, 1, &n_gaps)
    return int(n_gaps)


ctypedef fused item:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


ctypedef fused index:
    int8_t
    int32_t
    int64_t


def look_up(const index[::1] indices not None, const item[::1] table not None, item[::1] out not None):
    """out = table[1 + indices]"""
    cdef Py_ssize_t t = 0, n = indices.shape[0]
    cdef uint64_t place, size = table.shape[0]
    with nogil:
        while t < n == out.shape[0]:
            place = <uint64_t> indices[t] + 1
            if place >= size:
                break
            out[t] = table[place]
            t += 1
    if t < n:
        raise ValueError("the indices do not fit the table or the output")


def mark_used(const index[::1] indices not None, uint8_t[::1] marks not None):
    """marks[1 + indices] = 1"""
    cdef Py_ssize_t t = 0, n = indices.shape[0]
    cdef uint64_t place, size = marks.shape[0]
    cdef uint8_t *flags = &marks[0]
    with nogil:
        while t < n:
            place = <uint64_t> indices[t] + 1
            if place >= size:
                break
            flags[place] = 1
            t += 1
    if t < n:
        raise ValueError("the indices do not fit the marks")


ctypedef struct checksum_job:
    rows_view parts[MAX_PARTS]
    Py_ssize_t first_columns[MAX_PARTS]
    Py_ssize_t n_parts, n_columns
    uint64_t first_row


cdef inline void add_column(const double *values, const double *weights, double *before, Py_ssize_t count,
                            double *sums, Py_ssize_t stride) noexcept nogil:
    cdef double chains[N_CHECKSUMS][N_CHAINS]
    cdef double x
    cdef Py_ssize_t t, i, k
    for k in range(N_CHECKSUMS):
        for i in range(N_CHAINS):
            chains[k][i] = 0
    for t in range(pieces(count, N_CHAINS)):
        for i in range(N_CHAINS):
            x = values[N_CHAINS * t + i]
            chains[0][i] += x
            chains[1][i] += fabs(x)
            chains[2][i] += x * weights[N_CHAINS * t + i]
            chains[3][i] += x * before[N_CHAINS * t + i]
            chains[4][i] += fabs(x * before[N_CHAINS * t + i])
    for t in range(count):
        before[t] += values[t]
    for k in range(N_CHECKSUMS):
        for i in range(N_CHAINS):
            sums[k * stride] += chains[k][i]


cdef void add_checksums(const void *context, Py_ssize_t first, Py_ssize_t stop, double *values,
                        double *sums) noexcept nogil:
    cdef const checksum_job *job = <const checksum_job *> context
    cdef Py_ssize_t part, c, t, count
    cdef double *weights = values + BLOCK_ROWS
    cdef double *before = weights + BLOCK_ROWS
    cdef uint64_t mixed
    while first < stop:
        count = min(BLOCK_ROWS, stop - first)
        for t in range(BLOCK_ROWS):
            mixed = (job.first_row + first + t) * 0x9E3779B97F4A7C15ULL
            weights[t] = <int32_t> (((mixed ^ (mixed >> 32)) * 0xBF58476D1CE4E5B9ULL) >> 33) / 2147483648.0
            values[t] = before[t] = 0
        for part in range(job.n_parts):
            for c in range(job.parts[part].n_columns):
                read_column(column_of(&job.parts[part], c), first, count, 0, values)
                add_column(values, weights, before, count, sums + job.first_columns[part] + c, job.n_columns)
        first += count


def checksums(tuple parts, uint64_t first_row, int n_threads):
    """Σ x, Σ |x|, Σ w x, Σ s x and Σ |s x| for each column of the parts side by side, shape (5, d).

    A row's w in [0, 1) is a hash of its number, and s is the sum of its earlier columns. So only the third
    sum changes with the order of whole rows. A part that is None counts as a column of zeros.
    """
    cdef checksum_job job
    cdef segment_sum work
    job.first_row, job.n_parts, job.n_columns = first_row, 0, 0
    lengths = {len(part) for part in parts if part is not None}
    if len(parts) > MAX_PARTS or len(lengths) > 1:
        raise ValueError("the parts do not fit side by side")
    for part in parts:
        if part is None:
            job.n_columns += 1
            continue
        job.parts[job.n_parts], job.first_columns[job.n_parts] = view_numbers(part), job.n_columns
        job.n_columns += job.parts[job.n_parts].n_columns
        job.n_parts += 1
    work.function, work.job, work.n_rows = add_checksums, &job, max(lengths, default=0)
    work.n_sums, work.scratch_size, work.block_rows = N_CHECKSUMS * job.n_columns, 3 * BLOCK_ROWS, BLOCK_ROWS
    work.row_cost = 24.0 * (1 + job.n_columns)
    result = np.empty((N_CHECKSUMS, job.n_columns))
    sum_segments(&work, n_threads, output(result, work.n_sums))
    return result
