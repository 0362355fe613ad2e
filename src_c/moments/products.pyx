"""Sums over rows of products of columns: the pass behind Gramians and cumulants.

A block of rows becomes a panel with the columns

    1 | the inputs minus their shift | projections of those | products

and a plan (instfast/_moments/_plans.py) says which products to form and which columns to dot.
"""

cimport cython
from libc.stdint cimport int64_t

from moments.shifts cimport guess_into
from panel.narrow cimport NARROW_SIDE, narrow_kernels, narrow_kernels_for, narrow_rows
from panel.panel cimport (DOTS, MULTIPLY, PANEL_HELD, TRIANGLE, look_ahead, lookahead, panel_kernels,
                          panel_kernels_for, panel_length, panel_stride, plan_step)
from panel.panel_single cimport (real, single_job, single_kernels_for, single_length, single_look_ahead,
                                 start_single_job)
from runtime.grids cimport contiguous, view
from runtime.memory cimport allocate, release
from runtime.outputs cimport output
from runtime.pacing cimport answer_signals
from runtime.rows cimport rows_view, view_numbers
from runtime.segments cimport segment_sum, sum_segments_of_part
from runtime.tasks cimport find_team

import numpy as np

find_team()

cdef object empty = np.empty

cdef enum:
    MAX_INPUTS = 3

STEP_MULTIPLY = MULTIPLY
STEP_DOTS = DOTS
STEP_TRIANGLE = TRIANGLE
N_HELD = PANEL_HELD


ctypedef struct product_job:
    const panel_kernels *kernels
    single_job single
    rows_view inputs[MAX_INPUTS]
    const double *shift
    const double *projection
    const double *variances  # or NULL; each projection u becomes u² less its variance
    const plan_step *steps
    const narrow_kernels *narrow
    Py_ssize_t n_inputs, n_packed, n_projected, n_columns, n_steps, n_tiles, block_rows, stride
    # Part p is the steps from parts[2 p] and the sums from parts[2 p + 1], up to those of the next part.
    # The steps before the first form products, which serve every part.
    const int64_t *parts
    Py_ssize_t n_parts, first_step, first_sum
    double share_of_dots  # in the cost of a row; every part pays the rest again


cdef void run_steps(const product_job *job, real *panel, Py_ssize_t length, double *sums,
                    lookahead *ahead) noexcept nogil:
    cdef Py_ssize_t i
    if real is float:
        kernels = job.single.kernels
    else:
        kernels = job.kernels
    for i in range(job.n_projected if job.variances != NULL else 0):
        kernels.square_less(panel + (job.n_packed + i) * job.stride, job.variances[i], length)
    kernels.run(job.steps, job.parts[0], panel, job.stride, length, sums, 0, ahead)
    kernels.run(job.steps + job.first_step, job.n_steps - job.first_step, panel, job.stride, length, sums,
                job.first_sum, ahead)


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
                                panel + job.n_packed * job.stride, job.stride, length, &ahead)
        run_steps(job, panel, length, sums, &ahead)
        first += count


cdef int sum_parts(product_job *job, segment_sum work, int n_threads, double *sums) except -1:
    """One pass over the rows for each part of the plan."""
    cdef Py_ssize_t part
    cdef double dots_cost = work.row_cost * job.share_of_dots
    cdef double panel_cost = work.row_cost - dots_cost, cost_per_sum = dots_cost / work.n_sums
    for part in range(job.n_parts):
        job.first_step, job.first_sum = job.parts[2 * part], job.parts[2 * part + 1]
        job.n_steps, work.n_sums = job.parts[2 * part + 2], job.parts[2 * part + 3] - job.first_sum
        work.row_cost = panel_cost + cost_per_sum * work.n_sums
        sum_segments_of_part(&work, n_threads, sums + job.first_sum, part, job.n_parts)
    return 0


cdef void sum_single_segment(const void *context, Py_ssize_t first, Py_ssize_t stop, double *scratch,
                             double *sums) noexcept nogil:
    """The same in float32."""
    cdef const product_job *job = <const product_job *> context
    cdef float *panel = <float *> scratch
    cdef Py_ssize_t i, count, length, n_ones = 0
    cdef lookahead ahead
    while first < stop:
        count = min(job.block_rows, stop - first)
        length = single_length(count)
        if count != n_ones:
            for i in range(length):
                panel[i] = i < count
            n_ones = count
        ahead = single_look_ahead(&job.inputs[0], first + count, count, job.n_tiles)
        job.single.kernels.pack_ahead(&job.inputs[0], first, count, job.single.centring, panel + job.stride,
                                      job.stride, &ahead)
        if job.n_projected:
            job.single.kernels.project(job.single.matrix, job.n_projected, job.n_packed, panel,
                                       panel + job.n_packed * job.stride, job.stride, length, &ahead)
        run_steps(job, panel, length, sums, &ahead)
        first += count


cdef int sum_in_single(product_job job, segment_sum work, const double[::1] units, int isa, int n_threads,
                       double *sums) except -1:
    """Sum with each packed and projected column divided by its unit, and restore the units."""
    cdef Py_ssize_t i, n_scaled = job.n_packed + job.n_projected
    if job.n_inputs != 1 or units.shape[0] != n_scaled:
        raise ValueError("float32 products need one input, and a unit for each packed and projected column")

    # The unit of each sum is what the steps make of a single row that holds the columns' units.
    cdef double[::1] row = np.zeros(job.n_columns * panel_length(1))
    cdef double[::1] sum_units = np.zeros(work.n_sums)
    cdef product_job one_row = job
    cdef lookahead nothing = look_ahead(&job.inputs[0], 0, 0, 0)
    one_row.stride = panel_length(1)
    cdef double[::1] variances = np.zeros(job.n_projected + 1)
    if job.variances != NULL:
        one_row.variances = &variances[0]
    for i in range(n_scaled):
        row[i * one_row.stride] = units[i]
    run_steps(&one_row, &row[0], one_row.stride, &sum_units[0], &nothing)

    cdef float[::1] _kept = start_single_job(&job.single, &job.inputs[0], job.shift, &units[1], isa,
                                             job.n_projected * job.n_packed)
    for i in range(job.n_projected * job.n_packed):
        job.single.matrix[i] = <float> (job.projection[i] * units[i % job.n_packed]
                                        / units[job.n_packed + i // job.n_packed])
    if job.variances != NULL:
        for i in range(job.n_projected):
            variances[i] = job.variances[i] / units[job.n_packed + i] / units[job.n_packed + i]
        job.variances = &variances[0]
    job.block_rows, job.stride = 2 * job.block_rows, 2 * job.stride  # in the same bytes
    work.function, work.job = sum_single_segment, &job
    work.block_rows, work.row_cost = job.block_rows, work.row_cost / 2
    sum_parts(&job, work, n_threads, sums)
    for i in range(work.n_sums):
        sums[i] *= sum_units[i]
    return 0


def has_single_kernels(int isa):
    return single_kernels_for(isa).pack_ahead != NULL


cdef void sum_narrow(const void *context, Py_ssize_t first, Py_ssize_t stop, double *matrix,
                     double *sums) noexcept nogil:
    """Dots among the packed columns are entries of their Gramian."""
    cdef const product_job *job = <const product_job *> context
    cdef const plan_step *step
    cdef Py_ssize_t i, c, h
    job.narrow.gramian(&job.inputs[0], first, stop, job.shift, matrix)
    for i in range(job.n_steps):
        step = job.steps + i
        for c in range(step.count):
            for h in range(step.height):
                sums[step.target + PANEL_HELD * c + h] += matrix[step.held[h] * NARROW_SIDE + step.first + c]


cdef int check_range(int64_t first, int64_t count, Py_ssize_t size) except -1:
    if first < 0 or count < 0 or count > size - first:
        raise ValueError("the plan reaches outside its panel or its sums")
    return 0


cdef int check_step(const plan_step *step, Py_ssize_t n_columns) except -1:
    cdef Py_ssize_t h
    check_range(step.first, step.count, n_columns)
    check_range(step.factor, 1, n_columns)
    check_range(step.height - 1, 1, PANEL_HELD)
    for h in range(PANEL_HELD):
        check_range(step.held[h], 1, n_columns)
        check_range(step.products[h], 1, n_columns)
    if step.kind == MULTIPLY:
        check_range(step.target, step.count, n_columns)
    if step.kind == TRIANGLE and not step.first <= step.held[0] == step.first + step.count - step.height:
        raise ValueError("a triangle must hold the last columns that it streams")
    return 0


@cython.final
@cython.auto_pickle(False)
cdef class Plan:
    """A checked table of steps.

    `parts` has the (first step, first sum) of each pass over the rows, and of the end. `outputs` has the runs
    (first sum, count) to return, in order.
    """

    cdef const int64_t[:, ::1] table, parts, outputs
    cdef const plan_step *steps
    cdef Py_ssize_t n_steps, n_packed, n_projected, n_columns, n_sums, n_outputs, block_rows
    cdef double row_cost, dots_cost
    cdef bint only_plain_dots

    def __cinit__(self, steps, parts, outputs, Py_ssize_t n_packed, Py_ssize_t n_projected,
                  Py_ssize_t n_columns, Py_ssize_t block_rows):
        cdef Py_ssize_t i
        cdef const plan_step *step
        self.table = np.array(steps, dtype=np.int64).reshape(-1, sizeof(plan_step) // sizeof(int64_t))
        self.parts = np.array(parts, dtype=np.int64).reshape(-1, 2)
        self.outputs = np.array(outputs, dtype=np.int64).reshape(-1, 2)
        self.steps, self.n_steps = <const plan_step *> &self.table[0, 0], self.table.shape[0]
        self.n_packed, self.n_projected, self.n_columns = n_packed, n_projected, n_columns
        self.n_sums, self.block_rows = parts[len(parts) - 1][1], panel_length(min(max(block_rows, 1), 4096))
        check_range(0, n_columns, 1 << 30)
        check_range(n_packed, n_projected, n_columns)
        self.check_parts()
        self.only_plain_dots = n_columns == n_packed and len(parts) == 2
        self.row_cost = (8.0 + n_projected) * n_packed
        for i in range(self.n_steps):
            step = self.steps + i
            check_step(step, n_columns)
            if (step.kind == MULTIPLY) != (i < self.parts[0, 0]):
                raise ValueError("the plan's products, and only they, must come before its first part")
            self.only_plain_dots &= step.kind != MULTIPLY and step.factor == 0
            self.row_cost += step.height * step.count
            self.dots_cost += 0 if step.kind == MULTIPLY else step.height * step.count
        for i in range(self.outputs.shape[0]):
            check_range(0, self.outputs[i, 1], n_columns)
            check_range(self.outputs[i, 0], PANEL_HELD * (self.outputs[i, 1] - 1) + 1, self.n_sums)
            self.n_outputs += self.outputs[i, 1]

    cdef int check_parts(self) except -1:
        cdef Py_ssize_t i, part, last = self.parts.shape[0] - 1
        if last < 1 or self.parts[0, 1] != 0 or self.parts[last, 0] != self.n_steps:
            raise ValueError("the parts do not cover the plan")
        for part in range(last):
            first_step, first_sum = self.parts[part]
            stop_step, stop_sum = self.parts[part + 1]
            check_range(first_step, stop_step - first_step, self.n_steps)
            check_range(first_sum, stop_sum - first_sum, self.n_sums)
            for i in range(first_step, stop_step):
                check_range(self.steps[i].target - first_sum, PANEL_HELD * self.steps[i].count,
                            stop_sum - first_sum)
        return 0

    cdef object gather(self, const double *sums):
        cdef Py_ssize_t i, c
        result = empty(self.n_outputs)
        cdef double *out = output(result, self.n_outputs)
        for i in range(self.outputs.shape[0]):
            for c in range(self.outputs[i, 1]):
                out[c] = sums[self.outputs[i, 0] + PANEL_HELD * c]
            out += self.outputs[i, 1]
            if i % 256 == 255:
                answer_signals()
        return result

    def run(self, tuple inputs, shift, projection, int isa, int n_threads, units=None, variances=None):
        """The plan's sums over the rows of `inputs`, which stand side by side.

        With `units`, a power of two near the size of each packed and projected column, the products
        are float32. With `variances`, the steps see each projection u as u² less its variance.
        """
        cdef product_job job
        cdef segment_sum work
        cdef Py_ssize_t i, n_packed = 1
        if not 1 <= len(inputs) <= MAX_INPUTS:
            raise ValueError("expected one to three inputs")
        job.n_inputs = len(inputs)
        for i in range(job.n_inputs):
            job.inputs[i] = view_numbers(inputs[i])
            n_packed += job.inputs[i].n_columns
            if job.inputs[i].n_rows != job.inputs[0].n_rows:
                raise ValueError("the inputs differ in length")
        if n_packed != self.n_packed:
            raise ValueError("the inputs do not fit the plan")
        job.projection = job.variances = NULL
        if variances is not None:
            job.variances = contiguous(view(variances, 1, self.n_projected))
        if self.n_projected:
            job.projection = contiguous(view(projection, self.n_projected, n_packed))
        job.kernels, job.shift = panel_kernels_for(isa), contiguous(view(shift, 1, n_packed - 1))
        job.steps, job.n_steps = self.steps, self.n_steps
        job.n_tiles = job.kernels.count_tiles(self.steps, self.n_steps) + self.n_projected * n_packed // 12
        job.n_packed, job.n_projected, job.block_rows = n_packed, self.n_projected, self.block_rows
        job.parts, job.n_parts = &self.parts[0, 0], self.parts.shape[0] - 1
        job.first_step, job.first_sum, job.share_of_dots = self.parts[0, 0], 0, self.dots_cost / self.row_cost
        job.n_columns, job.narrow = self.n_columns, narrow_kernels_for(isa)
        job.stride = panel_stride(min(self.block_rows, job.inputs[0].n_rows))

        work.function, work.job, work.n_rows = sum_segment, &job, job.inputs[0].n_rows
        work.n_sums, work.scratch_size = self.n_sums, self.n_columns * job.stride
        work.block_rows, work.row_cost = self.block_rows, self.row_cost
        if (units is None and self.only_plain_dots and job.n_inputs == 1 and narrow_rows(&job.inputs[0])
                and job.narrow.gramian != NULL):
            work.function, work.scratch_size = sum_narrow, NARROW_SIDE * NARROW_SIDE
        cdef double *sums = allocate(1, self.n_sums)
        try:
            if units is None:
                sum_parts(&job, work, n_threads, sums)
            else:
                sum_in_single(job, work, units, isa, n_threads, sums)
            return self.gather(sums)
        finally:
            release(sums)


def guess_mean(array):
    """A point near the column means, from a few rows."""
    cdef rows_view rows = view_numbers(array)
    result = empty(rows.n_columns)
    guess_into(&rows, output(result, rows.n_columns))
    return result
