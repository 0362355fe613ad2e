"""Sums over rows of products of columns: the pass behind Gramians and cumulants.

A block of rows becomes a panel with the columns

    1 | the inputs minus their shift | projections of those | products

and a plan (instfast/stream/_plans.py) says which products to form and which columns to dot.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from panel cimport (PANEL_HELD, look_ahead, lookahead, panel_kernels, panel_kernels_for, panel_length,
                    panel_stride)
from panel_single cimport (fill_single_ones, single_job, single_kernels_for, single_length, single_look_ahead,
                           start_single_job)
from rows cimport rows_value, rows_view, view_rows
from threads cimport segment_sum, sum_segments

import numpy as np

cdef enum:
    MAX_INPUTS = 3
    SHIFT_SAMPLE = 61

# A step is a row of the plan's table: kind, first, count, target, four held columns, four factors.
#   MULTIPLY       columns target.. = the first factor × columns first..
#   DOTS           sums[target..] += columns first.. · each held column
#   WEIGHTED_DOTS  the same, with each held column times its factor
cdef enum:
    MULTIPLY, DOTS, WEIGHTED_DOTS

cdef enum:
    KIND, FIRST, COUNT, TARGET, HELD
    FACTORS = 8
    STEP_WIDTH = 12

STEP_MULTIPLY = MULTIPLY
STEP_DOTS = DOTS
STEP_WEIGHTED_DOTS = WEIGHTED_DOTS
N_HELD = PANEL_HELD


ctypedef struct product_job:
    const panel_kernels *kernels
    single_job single
    rows_view inputs[MAX_INPUTS]
    const double *shift
    const double *projection
    const int64_t *steps
    Py_ssize_t n_inputs, n_packed, n_projected, n_columns, n_steps, n_tiles, block_rows, stride


cdef void run_steps(const product_job *job, double *panel, Py_ssize_t length, double *sums,
                    lookahead *ahead) noexcept nogil:
    cdef const double *held[PANEL_HELD]
    cdef const double *factors[PANEL_HELD]
    cdef const double *columns
    cdef const int64_t *step
    cdef Py_ssize_t i, h, stride = job.stride
    for i in range(job.n_steps):
        step = job.steps + i * STEP_WIDTH
        columns = panel + step[FIRST] * stride
        for h in range(PANEL_HELD):
            held[h], factors[h] = panel + step[HELD + h] * stride, panel + step[FACTORS + h] * stride
        if step[KIND] == MULTIPLY:
            job.kernels.multiply(factors[0], columns, step[COUNT], panel + step[TARGET] * stride, stride,
                                 length)
        elif step[KIND] == DOTS:
            job.kernels.dots(held, columns, step[COUNT], stride, length, sums + step[TARGET], ahead)
        else:
            job.kernels.weighted_dots(held, factors, panel + job.n_columns * stride, columns, step[COUNT],
                                      stride, length, sums + step[TARGET], ahead)


cdef void sum_segment(const void *context, Py_ssize_t first, Py_ssize_t stop, double *panel,
                      double *sums) noexcept nogil:
    cdef const product_job *job = <const product_job *> context
    cdef Py_ssize_t i, column, count, length, n_ones = 0
    cdef lookahead ahead
    while first < stop:
        count = min(job.block_rows, stop - first)
        length = panel_length(count)
        if count != n_ones:
            for i in range(length):
                panel[i] = i < count
            n_ones = count
        ahead = look_ahead(&job.inputs[0], first + count, count, job.n_tiles)
        job.kernels.pack_ahead(&job.inputs[0], first, count, job.shift, panel + job.stride, job.stride,
                               &ahead)
        column = 1 + job.inputs[0].n_columns
        for i in range(1, job.n_inputs):
            job.kernels.pack(&job.inputs[i], first, count, job.shift + column - 1,
                             panel + column * job.stride, job.stride)
            column += job.inputs[i].n_columns
        if job.n_projected:
            job.kernels.project(job.projection, job.n_projected, job.n_packed, panel,
                                panel + job.n_packed * job.stride, job.stride, length)
        run_steps(job, panel, length, sums, &ahead)
        first += count


cdef void sum_single_segment(const void *context, Py_ssize_t first, Py_ssize_t stop, double *panel,
                             double *sums) noexcept nogil:
    """The same in float32, where a panel holds twice the rows."""
    cdef const product_job *job = <const product_job *> context
    cdef Py_ssize_t count, length, n_ones = 0
    cdef lookahead ahead
    while first < stop:
        count = min(2 * job.block_rows, stop - first)
        length = single_length(count)
        if count != n_ones:
            fill_single_ones(panel, count)
            n_ones = count
        ahead = single_look_ahead(&job.inputs[0], first + count, count, job.n_tiles)
        job.single.kernels.pack(&job.inputs[0], first, count, job.single.centring, panel + job.stride,
                                job.stride, &ahead)
        if job.n_projected:
            job.single.kernels.project(job.single.matrix, job.n_projected, job.n_packed, panel,
                                       panel + job.n_packed * job.stride, job.stride, length)
        run_steps(job, panel, length, sums, &ahead)
        first += count


cdef int sum_in_single(product_job job, segment_sum work, const double[::1] units, int isa, int n_threads,
                       double[::1] sums) except -1:
    """Sum with each packed and projected column divided by its unit, and restore the units."""
    cdef Py_ssize_t i, n_scaled = job.n_packed + job.n_projected
    if job.n_inputs != 1 or units.shape[0] != n_scaled:
        raise ValueError("float32 products need one input, and a unit for each packed and projected column")

    # The unit of each sum is what the steps make of a single row that holds the columns' units.
    cdef double[::1] row = np.zeros((job.n_columns + PANEL_HELD) * panel_length(1))
    cdef double[::1] sum_units = np.zeros(work.n_sums)
    cdef product_job one_row = job
    cdef lookahead nothing = look_ahead(&job.inputs[0], 0, 0, 0)
    one_row.stride = panel_length(1)
    for i in range(n_scaled):
        row[i * one_row.stride] = units[i]
    run_steps(&one_row, &row[0], one_row.stride, &sum_units[0], &nothing)

    cdef float[::1] _kept = start_single_job(&job.single, &job.inputs[0], job.shift, &units[1], isa,
                                             job.n_projected * job.n_packed)
    for i in range(job.n_projected * job.n_packed):
        job.single.matrix[i] = <float> (job.projection[i] * units[i % job.n_packed]
                                        / units[job.n_packed + i // job.n_packed])
    job.kernels = &job.single.kernels.products
    work.function, work.job = sum_single_segment, &job
    work.block_rows, work.row_cost = 2 * job.block_rows, work.row_cost / 2
    sum_segments(&work, n_threads, &sums[0])
    for i in range(work.n_sums):
        sums[i] *= sum_units[i]
    return 0


def has_single_kernels(int isa):
    return single_kernels_for(isa).pack != NULL


cdef int check_range(int64_t first, int64_t count, Py_ssize_t size) except -1:
    if first < 0 or count < 0 or count > size - first:
        raise ValueError("the plan reaches outside its panel or its sums")
    return 0


@cython.final
@cython.auto_pickle(False)
cdef class Plan:
    """A checked table of steps, and `outputs`: runs (first sum, count) to return, in order."""

    cdef const int64_t[:, ::1] steps, outputs
    cdef Py_ssize_t n_packed, n_projected, n_columns, n_sums, n_outputs, n_tiles, block_rows
    cdef double row_cost

    def __cinit__(self, steps, outputs, Py_ssize_t n_packed, Py_ssize_t n_projected, Py_ssize_t n_columns,
                  Py_ssize_t n_sums, Py_ssize_t block_rows):
        cdef Py_ssize_t i, h
        cdef const int64_t *step
        self.steps = np.array(steps, dtype=np.int64).reshape(-1, STEP_WIDTH)
        self.outputs = np.array(outputs, dtype=np.int64).reshape(-1, 2)
        self.n_packed, self.n_projected, self.n_columns = n_packed, n_projected, n_columns
        self.n_sums, self.block_rows = n_sums, panel_length(min(max(block_rows, 1), 4096))
        check_range(0, n_columns, 1 << 30)
        check_range(n_packed, n_projected, n_columns)
        self.row_cost = (8.0 + n_projected) * n_packed
        for i in range(self.steps.shape[0]):
            step = &self.steps[i, 0]
            check_range(step[FIRST], step[COUNT], n_columns)
            for h in range(HELD, STEP_WIDTH):
                check_range(step[h], 1, n_columns)
            if step[KIND] == MULTIPLY:
                check_range(step[TARGET], step[COUNT], n_columns)
            else:
                check_range(step[TARGET], PANEL_HELD * step[COUNT], n_sums)
                self.n_tiles += (step[COUNT] + 2) // 3
            self.row_cost += PANEL_HELD * step[COUNT]
        for i in range(self.outputs.shape[0]):
            check_range(0, self.outputs[i, 1], n_columns)
            check_range(self.outputs[i, 0], PANEL_HELD * (self.outputs[i, 1] - 1) + 1, n_sums)
            self.n_outputs += self.outputs[i, 1]

    def run(self, tuple inputs, const double[::1] shift, const double[:, ::1] projection, int isa,
            int n_threads, const double[::1] units=None):
        """The plan's sums over the rows of `inputs`, which stand side by side.

        With `units`, a power of two near the size of each packed and projected column, the products
        are float32.
        """
        cdef product_job job
        cdef segment_sum work
        cdef Py_ssize_t i, c, position = 0, n_packed = 1
        if not 1 <= len(inputs) <= MAX_INPUTS:
            raise ValueError("expected one to three inputs")
        job.n_inputs = len(inputs)
        for i in range(job.n_inputs):
            job.inputs[i] = view_rows(inputs[i])
            n_packed += job.inputs[i].n_columns
            if job.inputs[i].n_rows != job.inputs[0].n_rows:
                raise ValueError("the inputs differ in length")
        if n_packed != self.n_packed or shift is None or shift.shape[0] != n_packed - 1:
            raise ValueError("the inputs or the shift do not fit the plan")
        job.projection = NULL
        if self.n_projected:
            if (projection is None or projection.shape[0] != self.n_projected
                    or projection.shape[1] != n_packed):
                raise ValueError("the projection does not fit the plan")
            job.projection = &projection[0, 0]
        job.kernels, job.shift = panel_kernels_for(isa), &shift[0]
        job.steps, job.n_steps, job.n_tiles = &self.steps[0, 0], self.steps.shape[0], self.n_tiles
        job.n_packed, job.n_projected, job.block_rows = n_packed, self.n_projected, self.block_rows
        job.n_columns = self.n_columns
        job.stride = panel_stride(min(self.block_rows, job.inputs[0].n_rows))

        work.function, work.job, work.n_rows = sum_segment, &job, job.inputs[0].n_rows
        work.n_sums, work.scratch_size = self.n_sums, (self.n_columns + PANEL_HELD) * job.stride
        work.block_rows, work.row_cost = self.block_rows, self.row_cost
        cdef double[::1] sums = np.empty(self.n_sums)
        if units is None:
            sum_segments(&work, n_threads, &sums[0])
        else:
            sum_in_single(job, work, units, isa, n_threads, sums)

        result = np.empty(self.n_outputs)
        cdef double[::1] out = result
        for i in range(self.outputs.shape[0]):
            for c in range(self.outputs[i, 1]):
                out[position + c] = sums[self.outputs[i, 0] + PANEL_HELD * c]
            position += self.outputs[i, 1]
        return result


def guess_mean(array):
    """The column means of a few rows, spread by the golden ratio so that no period aliases with them.

    Summing differences from one row makes the guess exact for a constant column.
    """
    cdef rows_view rows = view_rows(array)
    cdef Py_ssize_t i, c, row, n_sampled = min(rows.n_rows, SHIFT_SAMPLE)
    cdef uint64_t phase = 0
    result = np.zeros(rows.n_columns)
    cdef double[::1] mean = result
    if n_sampled == 0:
        return result
    for i in range(1, n_sampled):
        phase = (phase + 2654435769U) & 0xffffffffU
        row = i if n_sampled == rows.n_rows else <Py_ssize_t> (phase / 4294967296.0 * rows.n_rows)
        for c in range(rows.n_columns):
            mean[c] += rows_value(&rows, row, c) - rows_value(&rows, 0, c)
    for c in range(rows.n_columns):
        mean[c] = rows_value(&rows, 0, c) + mean[c] / n_sampled
    return result
