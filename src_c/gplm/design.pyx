"""Passes over the design of a partially linear model, which exists one block of rows at a time.

Its columns are: 1 | linear inputs minus their shift | kernel features | row-wise products of margins.
The first three groups are a dense panel, and the products are sparse. A margin is a spline's B-splines, a
factor's indicators or a number. A pass can also sum the rows by bins of some inputs, which are not part of
the design.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memcpy, memset

from gplm.bases cimport (BASIS_ROWS, KERNEL_MATERN_5, KERNEL_RBF, basis_kernels, basis_kernels_for, bin_sums,
                         sparse_sums, sparse_term)
from gplm.cells cimport (GROUP_TABLES, MOST_AXES, MOST_VALUES, cell_kernels, cell_kernels_for, cell_table,
                         row_axes, table_group, value_set)
from gplm.losses cimport N_TOTALS, loss_kernels, loss_kernels_for, loss_spec, read_loss
from panel.panel cimport (PANEL_HELD, look_ahead, lookahead, panel_kernels, panel_kernels_for, panel_length,
                          panel_stride)
from runtime.memory cimport allocate, release, whole_lines
from runtime.rows cimport (FLOATS, column_of, column_view, read_column, rows_view, some_columns, view_array,
                           view_rows)
from runtime.segments cimport segment_function, segment_sum, sum_segments
from runtime.tasks cimport find_team, pieces, run_tasks

import numpy as np

find_team()

include "blocks.pxi"
include "sums.pxi"
include "values.pxi"
include "spreading.pxi"
include "tabulation.pxi"
include "codes.pxi"

MARGINS = {"even": EVEN_SPLINE, "uneven": UNEVEN_SPLINE, "indicators": INDICATORS, "number": NUMBER}

cdef enum:
    MAX_COLUMNS = 16384


cdef void write_products(const void *context, Py_ssize_t first, Py_ssize_t stop, double *scratch,
                         double *checksum) noexcept nogil:
    cdef const design_job *job = <const design_job *> context
    cdef Py_ssize_t t, k
    cdef double value, nan_if_bad = 0
    cdef block rows = carve(job, scratch)
    while first < stop:
        fill_block(job, first, stop, &rows)
        combine(job, &rows, rows.extra)
        for t in range(rows.count):
            for k in range(job.n_outputs):
                value = job.out[(first + t) * job.n_outputs + k] = rows.extra[k * job.stride + t]
                nan_if_bad += 0 * value
        first += rows.count
    checksum[0] = nan_if_bad


cdef void write_wide_products(const void *context, Py_ssize_t first, Py_ssize_t stop, double *scratch,
                              double *checksum) noexcept nogil:
    """The same with the vectors along the outputs, which suits many of them and a sparse design."""
    cdef const design_job *job = <const design_job *> context
    cdef const layout *d = &job.design
    cdef Py_ssize_t t, width = panel_length(job.n_outputs)
    cdef double nan_if_bad = 0
    cdef block rows = carve(job, scratch)
    while first < stop:
        fill_block(job, first, stop, &rows)
        for t in range(rows.count):
            job.bases.combine_row(rows.terms, d.n_terms, t, rows.dense, d.n_dense, job.stride, job.transposed,
                                  width, rows.extra)
            if d.has_offset and job.with_offset:
                rows.extra[0] += rows.working[t - job.stride]
            nan_if_bad += 0 * rows.extra[0]
            memcpy(job.out + (first + t) * job.n_outputs, rows.extra, job.n_outputs * sizeof(double))
        first += rows.count
    checksum[0] = nan_if_bad


cdef void write_rows(const void *context, Py_ssize_t first, Py_ssize_t stop, double *scratch,
                     double *unused) noexcept nogil:
    cdef const design_job *job = <const design_job *> context
    cdef const layout *d = &job.design
    cdef Py_ssize_t t, i, a
    cdef double *row
    cdef block rows = carve(job, scratch)
    <void> unused
    while first < stop:
        fill_block(job, first, stop, &rows)
        for t in range(rows.count):
            row = job.out + (first + t) * (d.n_dense + d.n_sparse)
            for i in range(d.n_dense):
                row[i] = rows.dense[i * job.stride + t]
            for i in range(d.n_terms):
                for a in range(rows.terms[i].width):
                    row[d.n_dense + rows.terms[i].first[t] + a] = rows.terms[i].values[t][a]
        first += rows.count


cdef rows_view view_vector(object values, Py_ssize_t n_rows) except *:
    cdef rows_view view = view_array(values)
    if view.n_rows != n_rows or view.n_columns != 1:
        raise ValueError("expected one value per row")
    return view


cdef object padded_transpose(object matrix):
    result = np.zeros((matrix.shape[1], panel_length(len(matrix))))
    result[:, :len(matrix)] = matrix.T
    return result


cdef int attach_response(design_job *job, object y, object weight, object loss) except -1:
    read_loss(loss, &job.loss)
    if job.n_outputs != job.loss.n_predictors:
        raise ValueError("the coefficients do not fit the loss")
    job.y, job.weighted, job.with_offset = view_vector(y, job.X.n_rows), weight is not None, True
    if job.weighted:
        job.weight = view_vector(weight, job.X.n_rows)
    return 0


@cython.final
@cython.auto_pickle(False)
cdef class Design:
    """Input i is (X[:, inputs[i]] − shift[i]) × scale[i]; linear inputs are not scaled.

    Each of the `products` is a list of margins (kind, size, whether it is cyclic). `tables` are those of the
    splines on uneven knots, joined. `edges` has an array for each binned input.
    """

    cdef layout design
    cdef const int64_t[::1] inputs, kernels, margins, bin_counts
    cdef const double[::1] shift, scale, centres, tables, edges

    def __cinit__(self, inputs, shift, scale, Py_ssize_t n_linear, kernels, centres, products, tables, edges,
                  bint has_offset):
        cdef layout *d = &self.design
        margins, n_sparse, n_terms, n_tabled = [], 0, 0, 0
        for product in products:
            n_columns = n_runs = 1
            for place, (kind, size, is_cyclic) in enumerate(product, 1):
                is_spline = kind in (EVEN_SPLINE, UNEVEN_SPLINE)
                if kind not in MARGINS.values() or size < (4 if is_spline else 1):
                    raise ValueError("a term of the design has an impossible size")
                margins += kind, size, is_cyclic, place == len(product)
                n_columns *= size
                n_runs *= 4 if is_spline and place < len(product) else 1
                n_tabled += 17 * (size - 3) + 1 if kind == UNEVEN_SPLINE else 0
            n_sparse, n_terms = n_sparse + n_columns, n_terms + n_runs
        table = np.array(kernels, dtype=np.int64).reshape(-1, 3)
        bin_counts = np.array([*map(len, edges)], dtype=np.int64)
        if (n_linear < 0 or np.any(table[:, 1:] < 1) or np.any(table > MAX_COLUMNS) or not all(products)
                or n_sparse > MAX_COLUMNS or np.any((bin_counts < 1) | (bin_counts > MAX_COLUMNS))
                or np.any((table[:, 0] < KERNEL_RBF) | (table[:, 0] > KERNEL_MATERN_5))):
            raise ValueError("a term of the design has an impossible size")
        d.n_linear, d.n_kernels, d.n_terms = n_linear, len(table), n_terms
        d.n_margins, d.n_binned, d.n_bins = len(margins) // N_FIELDS, len(bin_counts), bin_counts.sum()
        d.n_inputs = n_linear + table[:, 1].sum() + d.n_margins + d.n_binned + has_offset
        d.n_dense, d.n_sparse, d.has_offset = 1 + n_linear + table[:, 2].sum(), n_sparse, has_offset
        if (not len(inputs) == len(shift) == len(scale) == d.n_inputs or len(tables) != n_tabled
                or len(centres) != table[:, 1] @ table[:, 2] or d.n_dense + d.n_sparse > MAX_COLUMNS):
            raise ValueError("the parts of the design do not fit together")
        self.inputs, self.kernels = np.array(inputs, dtype=np.int64), table.ravel()
        self.margins, self.tables = np.array(margins, dtype=np.int64), np.array(tables, dtype=np.float64)
        self.shift, self.scale = np.array(shift, dtype=np.float64), np.array(scale, dtype=np.float64)
        self.centres = np.array(centres, dtype=np.float64)
        self.edges, self.bin_counts = np.concatenate([[], *edges]), bin_counts
        d.tables, d.edges, d.bin_counts = &self.tables[0], &self.edges[0], &self.bin_counts[0]
        d.inputs, d.kernels, d.margins = &self.inputs[0], &self.kernels[0], &self.margins[0]
        d.shift, d.scale, d.centres = &self.shift[0], &self.scale[0], &self.centres[0]

    cdef design_job prepare(self, X, int isa) except *:
        cdef design_job job
        cdef Py_ssize_t i
        memset(&job, 0, sizeof(job))
        job.design, job.X = self.design, view_rows(X)
        for i in range(self.design.n_inputs):
            if not 0 <= self.inputs[i] < job.X.n_columns:
                raise ValueError("the design reads a column that X does not have")
        job.panel, job.bases = panel_kernels_for(isa), basis_kernels_for(isa)
        job.losses = loss_kernels_for(isa)
        job.stride, job.dense_stride = panel_stride(BASIS_ROWS), panel_length(self.design.n_dense)
        return job

    cdef object attach(self, design_job *job, coefficients):
        """Point the job at (k, size) coefficients. The caller keeps the result alive."""
        matrix = np.atleast_2d(np.asarray(coefficients, dtype=np.float64))
        if len(matrix) == 0 or matrix.shape[1:] != (self.design.n_dense + self.design.n_sparse,):
            raise ValueError("the coefficients do not fit the design")
        cdef const double[::1] dense = matrix[:, :self.design.n_dense].flatten()
        cdef const double[::1] sparse = matrix[:, self.design.n_dense:].flatten()
        job.n_outputs, job.dense_coefficients, job.sparse_coefficients = len(matrix), &dense[0], &sparse[0]
        return dense, sparse

    cdef object run(self, design_job *job, segment_function function, Py_ssize_t n_sums, double row_cost,
                    int n_threads):
        cdef segment_sum work
        work.function, work.job, work.n_rows, work.n_sums = function, job, job.X.n_rows, n_sums
        work.scratch_size = scratch_size(job)
        work.row_cost = row_cost + 30.0 * self.design.n_dense + 100.0 * self.design.n_terms
        # Many levels make long sums from little arithmetic; longer segments then hide folding them.
        work.block_rows = BASIS_ROWS * (1 + <Py_ssize_t> min(n_sums / work.row_cost / 6, 2000.0))
        result = np.empty(n_sums)
        cdef double[::1] sums = result
        sum_segments(&work, n_threads, &sums[0])
        return result

    def margin(self, X, int isa):
        """For a design of one margin, each row's first column and its values, padded to four."""
        cdef design_job job = self.prepare(X, isa)
        cdef Py_ssize_t t, a, first = 0
        if job.design.n_margins != 1:
            raise ValueError("the design has other margins")
        firsts, values = np.empty(job.X.n_rows, np.intc), np.zeros((job.X.n_rows, 4))
        cdef int[::1] own_first = firsts
        cdef double[:, ::1] own_values = values
        cdef double[::1] scratch = np.empty(scratch_size(&job))
        cdef block rows = carve(&job, &scratch[0])
        while first < job.X.n_rows:
            fill_block(&job, first, job.X.n_rows, &rows)
            for t in range(rows.count):
                own_first[first + t] = rows.terms.first[t]
                for a in range(rows.terms.width):
                    own_values[first + t, a] = rows.terms.values[t][a]
            first += rows.count
        return firsts, values

    def rows(self, X, int isa, int n_threads):
        """The design itself, for a few rows."""
        cdef design_job job = self.prepare(X, isa)
        result = np.zeros((job.X.n_rows, self.design.n_dense + self.design.n_sparse))
        cdef double[:, ::1] out = result
        job.out = &out[0, 0]
        self.run(&job, write_rows, 1, 0, n_threads)
        return result

    def multiply(self, X, coefficients, double[:, ::1] out not None, bint with_offset, int isa,
                 int n_threads):
        """out = design @ coefficientsᵀ, plus the offset in its first column. Returns whether it is finite."""
        cdef design_job job = self.prepare(X, isa)
        _alive = self.attach(&job, coefficients)
        if out.shape[0] != job.X.n_rows or out.shape[1] != job.n_outputs:
            raise ValueError("the output has the wrong shape")
        job.out, job.with_offset = &out[0, 0], with_offset
        cdef const double[:, ::1] transposed
        if job.n_outputs >= 6 and 0 < self.design.n_terms and self.design.n_dense <= 16 * self.design.n_terms:
            transposed = padded_transpose(coefficients)
            job.transposed = &transposed[0, 0]
            row_cost = job.n_outputs * (8.0 + self.design.n_dense + 4.0 * self.design.n_terms)
            return self.run(&job, write_wide_products, 1, row_cost, n_threads)[0] == 0
        row_cost = job.n_outputs * (self.design.n_dense + 20.0 * (1 + self.design.n_terms))
        return self.run(&job, write_products, 1, row_cost, n_threads)[0] == 0

    def sums(self, X, y, weight, coefficients, loss, bint squared_scores, bint with_gramian, int isa,
             int n_threads):
        """The totals, and for each pair of predictors: Σ curvature · x xᵀ (or Σ score² · x xᵀ), Σ score · x
        and the sparse columns' counts, which are empty unless `with_gramian`; and for each bin,
        Σ (curvature · x, score, score²)."""
        cdef design_job job = self.prepare(X, isa)
        cdef Py_ssize_t starts[END + 1]
        cdef Py_ssize_t n = self.design.n_dense, first = panel_length(N_TOTALS)
        _alive = self.attach(&job, coefficients)
        attach_response(&job, y, weight, loss)
        job.squared_scores, job.with_gramian = squared_scores, with_gramian
        locate_sums(&job, starts)
        row_cost = count_pairs(&job) * (0.5 * n * n + ((self.design.n_terms + self.design.n_binned)
                                                       * (8.0 * n + 30.0 * self.design.n_terms)))
        sums = self.run(&job, add_segment, first + count_pairs(&job) * starts[END], row_cost, n_threads)
        pairs = [unpack_pair(&job, starts, part) for part in sums[first:].reshape(count_pairs(&job), -1)]
        return sums[:N_TOTALS].copy(), pairs

    def evaluate(self, X, y, weight, const double[::1] offset, coefficients, loss, int isa, int n_threads):
        """The scores and the curvatures, with a column for each row, and the totals. `offset` may be None."""
        cdef design_job job = self.prepare(X, isa)
        cdef evaluation_job terms
        cdef segment_sum work
        _alive = self.attach(&job, coefficients)
        attach_response(&job, y, weight, loss)
        if offset is not None and offset.shape[0] != job.X.n_rows:
            raise ValueError("expected one offset per row")
        result, totals = np.empty((job.n_outputs + count_pairs(&job), job.X.n_rows)), np.empty(N_TOTALS)
        cdef double[:, ::1] out = result
        cdef double[::1] sums = totals
        terms.job, terms.offset = &job, NULL
        if offset is not None:
            terms.offset = &offset[0]
        terms.score, terms.curvature = &out[0, 0], &out[job.n_outputs, 0]
        work.function, work.job, work.n_rows, work.n_sums = write_terms, &terms, job.X.n_rows, N_TOTALS
        work.scratch_size, work.block_rows = scratch_size(&job), BASIS_ROWS
        work.row_cost = job.n_outputs * (100.0 + 30.0 * self.design.n_dense + 100.0 * self.design.n_terms)
        sum_segments(&work, n_threads, &sums[0])
        return result[:job.n_outputs], result[job.n_outputs:], totals

    def add_by_code(self, X, const int32_t[::1] codes not None, const double[:, ::1] values not None,
                    const double[:, ::1] extras not None, double[:, ::1] totals not None, tuple spread,
                    tuple absorbed, double[:, ::1] gramian, int isa, int n_threads):
        """Add to each code's totals, as `code_job` describes them.

        `spread` is None or (curvature, directions, variances), with a width that is a multiple of 8.
        `absorbed` is None or (places, multipliers, explained, projected). A narrow design may have a
        `gramian`.
        """
        cdef design_job job = self.prepare(X, isa)
        cdef code_job work
        cdef Py_ssize_t n = job.X.n_rows, m = values.shape[0]
        cdef Py_ssize_t size = self.design.n_dense + self.design.n_sparse
        cdef const double[:, ::1] curvature, directions
        cdef double[:, ::1] variances
        memset(&work, 0, sizeof(work))
        if (not n == codes.shape[0] == values.shape[1] == extras.shape[1] or m < 1
                or totals.shape[1] != m * size + extras.shape[0]):
            raise ValueError("the totals do not fit the rows")
        work.job, work.codes, work.values, work.extras = &job, &codes[0], &values[0, 0], &extras[0, 0]
        work.totals, work.n_codes = &totals[0, 0], min(totals.shape[0], 0x7fffffff)
        work.n_predictors, work.n_extras = m, extras.shape[0]
        if spread is not None:
            curvature, directions, variances = spread
            work.width = directions.shape[1]
            if (curvature.shape[0] != m * (m + 1) // 2 or curvature.shape[1] != n or work.width % 8
                    or directions.shape[0] != m * size or variances.shape[0] != totals.shape[0]
                    or variances.shape[1] != work.width):
                raise ValueError("the variances do not fit the rows")
            work.curvature, work.directions = &curvature[0, 0], &directions[0, 0]
            work.variances = &variances[0, 0]
            work.n_directions = np.flatnonzero(np.any(directions, axis=0)).max(initial=-1) + 1
        if absorbed is not None:
            attach_absorbed(&work, size, absorbed[0], absorbed[1], absorbed[2], absorbed[3])
        cdef bint is_narrow = m == 1 and self.is_narrow and work.n_extras <= NARROW
        if gramian is not None:
            if not is_narrow or gramian.shape[0] != size or gramian.shape[1] != size:
                raise ValueError("the Gramian does not fit the design")
            work.gramian = &gramian[0, 0]
        work.n_tasks = 1
        while not is_narrow and 2 * work.n_tasks <= min(n_threads, n // 4096, work.n_codes):
            work.n_tasks *= 2
        work.shift = 3 if work.n_codes > 256 * work.n_tasks else 0
        work.scratch_stride = whole_lines(scratch_size(&job) + m * work.width)
        work.scratch = allocate(work.n_tasks, work.scratch_stride)
        with nogil:
            if is_narrow:
                add_narrow(&work)
            else:
                run_tasks(add_own_codes, &work, work.n_tasks, <int> work.n_tasks)
        release(work.scratch)

    @property
    def is_narrow(self):
        return self.design.n_terms == 0 and self.design.n_dense <= NARROW
