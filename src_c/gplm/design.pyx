"""Passes over the design of a partially linear model, which exists one block of rows at a time.

Its columns are: 1 | linear inputs minus their shift | kernel features | splines | factor levels.
The first three groups are a dense panel, and the last two are sparse. A pass can also sum the rows by bins of
some inputs, which are not part of the design.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from gplm.models cimport (BASIS_ROWS, KERNEL_MATERN_5, KERNEL_RBF, LOSS_EXPONENTIAL, LOSS_GAMMA, LOSS_GIVEN,
                          LOSS_HUBER, LOSS_LOGISTIC, LOSS_POISSON, LOSS_SQUARED, N_TOTALS, basis_kernels,
                          basis_kernels_for, bin_sums, loss_kernels, loss_kernels_for, sparse_sums,
                          sparse_term)
from panel.panel cimport (PANEL_HELD, look_ahead, lookahead, panel_kernels, panel_kernels_for, panel_length,
                          panel_stride)
from runtime.rows cimport FLOATS, rows_view, some_columns, view_array, view_rows
from runtime.segments cimport segment_function, segment_sum, sum_segments
from runtime.tasks cimport find_team

import numpy as np

find_team()

LOSSES = {
    "squared": LOSS_SQUARED,
    "poisson": LOSS_POISSON,
    "gamma": LOSS_GAMMA,
    "huber": LOSS_HUBER,
    "logistic": LOSS_LOGISTIC,
    "exponential": LOSS_EXPONENTIAL,
    "given": LOSS_GIVEN,
}

cdef enum:
    SPAN = 126  # dense columns that stay in L2 while every held group passes over them
    MAX_COLUMNS = 16384

cdef enum:  # working columns, after the panel's own
    ETA, RESPONSE, WEIGHT, SCORE, CURVATURE, N_WORKING

cdef double NO_SHIFT[BASIS_ROWS]


ctypedef struct layout:
    # The inputs are the linear columns, those of the kernels, splines, factors and bins, and the offset.
    const int64_t *inputs
    const double *shift
    const double *scale
    const int64_t *kernels  # rows of (kind, inputs, centres)
    const double *centres
    const int64_t *sizes  # of the splines, then of the factors
    const double *tables  # of the splines on uneven knots
    const int64_t *table_sizes  # for each spline; 0 if its knots are even
    const double *edges
    const int64_t *bin_counts  # for each binned input
    Py_ssize_t n_inputs, n_linear, n_kernels, n_splines, n_terms, n_dense, n_sparse, n_binned, n_bins
    bint has_offset


ctypedef struct design_job:
    layout design
    const panel_kernels *panel
    const basis_kernels *bases
    const loss_kernels *losses
    rows_view X, y, weight
    Py_ssize_t stride, dense_stride, n_outputs
    const double *dense_coefficients  # n_outputs × n_dense
    const double *sparse_coefficients  # n_outputs × n_sparse
    double *out
    int loss
    double corner
    bint weighted, squared_scores, with_offset, with_gramian


ctypedef struct block:
    Py_ssize_t count, length
    double *dense
    double *raw  # the inputs that are not linear columns
    double *working
    double *extra  # the dense rows transposed, or the outputs
    sparse_term *terms
    lookahead ahead


cdef Py_ssize_t count_columns(const design_job *job) noexcept nogil:
    return (job.dense_stride + job.design.n_inputs - job.design.n_linear + N_WORKING
            + max(job.n_outputs, job.dense_stride))


cdef block carve(const design_job *job, double *scratch) noexcept nogil:
    """Lay a block out in `scratch`: count_columns columns, and then the sparse terms."""
    cdef block rows
    memset(&rows, 0, sizeof(rows))
    memset(scratch, 0, job.dense_stride * job.stride * sizeof(double))
    rows.dense = scratch
    rows.raw = rows.dense + job.dense_stride * job.stride
    rows.working = rows.raw + (job.design.n_inputs - job.design.n_linear) * job.stride
    rows.extra = rows.working + N_WORKING * job.stride
    rows.terms = <sparse_term *> (scratch + count_columns(job) * job.stride)
    return rows


cdef void pack_inputs(const design_job *job, Py_ssize_t first, block *rows) noexcept nogil:
    """Adjacent columns of X are packed together, which transposes them in registers."""
    cdef const layout *d = &job.design
    cdef rows_view run
    cdef Py_ssize_t t, stop, i = 0
    cdef double *target
    while i < d.n_inputs:
        stop = i + 1
        while stop < d.n_inputs and stop != d.n_linear and d.inputs[stop] == d.inputs[stop - 1] + 1:
            stop += 1
        run = some_columns(&job.X, d.inputs[i], stop - i)
        if i < d.n_linear:
            target = rows.dense + (1 + i) * job.stride
        else:
            target = rows.raw + (i - d.n_linear) * job.stride
        job.panel.pack_ahead(&run, first, rows.count, d.shift + i, target, job.stride, &rows.ahead)
        i = stop
    for i in range(d.n_linear, d.n_inputs):
        target = rows.raw + (i - d.n_linear) * job.stride
        for t in range(rows.length):
            target[t] *= d.scale[i]


cdef void fill_block(const design_job *job, Py_ssize_t first, Py_ssize_t stop, block *rows) noexcept nogil:
    cdef const layout *d = &job.design
    cdef const double *raw = rows.raw
    cdef const double *centres = d.centres
    cdef const double *table = d.tables
    cdef const int64_t *kernel
    cdef Py_ssize_t i, column = 1 + d.n_linear, n_groups = (d.n_dense + PANEL_HELD - 1) // PANEL_HELD
    cdef int offset = 0
    rows.count = min(BASIS_ROWS, stop - first)
    rows.length = panel_length(rows.count)
    rows.ahead = look_ahead(&job.X, first + rows.count, rows.count, (n_groups + 2) * d.n_dense // 6 + 1)
    for i in range(rows.length):
        rows.dense[i] = i < rows.count
    pack_inputs(job, first, rows)
    for i in range(d.n_kernels):
        kernel = d.kernels + 3 * i
        job.bases.kernel(kernel[0], raw, kernel[1], centres, kernel[2], rows.dense + column * job.stride,
                         job.stride, rows.length)
        raw, centres = raw + kernel[1] * job.stride, centres + kernel[1] * kernel[2]
        column += kernel[2]
    for i in range(d.n_terms):
        if i >= d.n_splines:
            job.bases.factor(raw + i * job.stride, rows.count, d.sizes[i], offset, rows.terms + i)
        elif d.table_sizes[i]:
            job.bases.uneven_spline(raw + i * job.stride, rows.count, table, d.sizes[i], offset,
                                    rows.terms + i)
            table += d.table_sizes[i]
        else:
            job.bases.spline(raw + i * job.stride, rows.count, d.sizes[i], offset, rows.terms + i)
        offset += d.sizes[i]


cdef void combine(const design_job *job, block *rows, double *out) noexcept nogil:
    """out[k] = design · coefficients[k], with the offset added to the first."""
    cdef const layout *d = &job.design
    cdef const double *offset = rows.working - job.stride
    cdef Py_ssize_t k, i
    job.panel.project(job.dense_coefficients, job.n_outputs, d.n_dense, rows.dense, out, job.stride,
                      rows.length, &rows.ahead)
    for k in range(job.n_outputs):
        for i in range(d.n_terms):
            job.bases.combine(rows.terms + i, rows.count, job.sparse_coefficients + k * d.n_sparse,
                              out + k * job.stride)
    if d.has_offset and job.with_offset:
        for i in range(rows.count):
            out[i] += offset[i]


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


cdef void weigh_block(const design_job *job, Py_ssize_t first, block *rows, double *totals) noexcept nogil:
    """Fill the score and the curvature."""
    cdef double *working = rows.working
    cdef Py_ssize_t stride = job.stride
    combine(job, rows, working + ETA * stride)
    job.panel.pack(&job.y, first, rows.count, NO_SHIFT, working + RESPONSE * stride, stride)
    if job.weighted:
        job.panel.pack(&job.weight, first, rows.count, NO_SHIFT, working + WEIGHT * stride, stride)
    job.losses.evaluate(job.loss, job.corner, working + ETA * stride, working + RESPONSE * stride,
                        working + WEIGHT * stride if job.weighted else rows.dense, rows.length,
                        working + SCORE * stride, working + CURVATURE * stride, totals)


cdef void take_roots(const design_job *job, block *rows) noexcept nogil:
    """Replace the curvature by the root of the row's weight in the Gramian."""
    cdef double *root = rows.working + CURVATURE * job.stride
    cdef Py_ssize_t t
    if job.squared_scores:
        for t in range(rows.length):
            root[t] = rows.working[SCORE * job.stride + t]
    else:
        for t in range(rows.length):
            root[t] = sqrt(root[t])


cdef void transpose_dense(const design_job *job, block *rows) noexcept nogil:
    """Packing a panel's columns as rows transposes it back, into `extra`."""
    cdef rows_view columns
    columns.data, columns.kind, columns.list = <const char *> rows.dense, FLOATS, NULL
    columns.item_size = columns.column_stride = 8
    columns.n_rows, columns.n_columns, columns.row_stride = job.dense_stride, rows.length, 8 * job.stride
    job.panel.pack(&columns, 0, job.dense_stride, NO_SHIFT, rows.extra, job.dense_stride)


cdef Py_ssize_t bin_stride(const design_job *job) noexcept nogil:
    return job.dense_stride + panel_length(job.design.n_sparse + 2)


cdef void add_bins(const design_job *job, block *rows, double *sums) noexcept nogil:
    cdef const layout *d = &job.design
    cdef const double *x = rows.working - (d.has_offset + d.n_binned) * job.stride
    cdef const double *edges = d.edges
    cdef bin_sums bins
    cdef Py_ssize_t i
    bins.dense_stride, bins.stride, bins.first = job.dense_stride, bin_stride(job), sums
    transpose_dense(job, rows)
    for i in range(d.n_binned):
        job.bases.add_to_bins(x + i * job.stride, edges, d.bin_counts[i], rows.terms, d.n_terms, rows.count,
                              rows.extra, d.n_dense, rows.working + CURVATURE * job.stride,
                              rows.working + SCORE * job.stride, &bins)
        edges += d.bin_counts[i]
        bins.first += d.bin_counts[i] * bins.stride


cdef void add_dense(const design_job *job, block *rows, double *sums) noexcept nogil:
    """sums[0] takes the score's dots, and sums[1 + g] those of held group g with the columns up to it."""
    cdef const double *held[PANEL_HELD]
    cdef Py_ssize_t h, group, span, n = job.design.n_dense, stride = job.stride
    for h in range(PANEL_HELD):
        held[h] = rows.working + SCORE * stride
    job.panel.dots(held, rows.dense, n, stride, rows.length, sums, &rows.ahead)
    job.panel.multiply(rows.working + CURVATURE * stride, rows.dense, n, rows.dense, stride, rows.length)
    for span in range((n + SPAN - 1) // SPAN):
        for group in range(span * SPAN // PANEL_HELD, (n + PANEL_HELD - 1) // PANEL_HELD):
            for h in range(PANEL_HELD):
                held[h] = rows.dense + (group * PANEL_HELD + h) * stride
            job.panel.dots(held, rows.dense + span * SPAN * stride,
                           min(n, (group + 1) * PANEL_HELD, (span + 1) * SPAN) - span * SPAN, stride,
                           rows.length, sums + PANEL_HELD * ((1 + group) * n + span * SPAN), &rows.ahead)


cdef Py_ssize_t locate_sums(const design_job *job, Py_ssize_t *starts) noexcept nogil:
    """Where each part of the sums begins; the totals come first. Returns their length."""
    cdef Py_ssize_t n = job.design.n_sparse
    starts[0] = panel_length(N_TOTALS)
    starts[1] = starts[0] + panel_length((job.dense_stride + PANEL_HELD) * job.design.n_dense)
    starts[2] = starts[1] + n * job.dense_stride
    starts[3] = starts[2] + n * n
    starts[4] = starts[3] + n
    starts[5] = panel_length(starts[4] + n)
    return starts[5] + job.design.n_bins * bin_stride(job)


cdef void add_segment(const void *context, Py_ssize_t first, Py_ssize_t stop, double *scratch,
                      double *sums) noexcept nogil:
    cdef const design_job *job = <const design_job *> context
    cdef Py_ssize_t t
    cdef Py_ssize_t starts[6]
    cdef sparse_sums sparse
    cdef block rows = carve(job, scratch)
    locate_sums(job, starts)
    sparse.size, sparse.dense_stride = job.design.n_sparse, job.dense_stride
    sparse.with_dense, sparse.with_sparse = sums + starts[1], sums + starts[2]
    sparse.score, sparse.count = sums + starts[3], sums + starts[4]
    if not job.weighted:
        for t in range(BASIS_ROWS):
            rows.working[WEIGHT * job.stride + t] = 1
    while first < stop:
        fill_block(job, first, stop, &rows)
        weigh_block(job, first, &rows, sums)
        if job.design.n_binned:
            add_bins(job, &rows, sums + starts[5])
        if job.with_gramian:
            take_roots(job, &rows)
            add_dense(job, &rows, sums + starts[0])
        if job.with_gramian and job.design.n_terms:
            transpose_dense(job, &rows)
            job.bases.accumulate(rows.terms, job.design.n_terms, rows.count, rows.extra, job.design.n_dense,
                                 rows.working + CURVATURE * job.stride, rows.working + SCORE * job.stride,
                                 rows.working + WEIGHT * job.stride, &sparse)
        first += rows.count


cdef rows_view view_vector(object values, Py_ssize_t n_rows) except *:
    cdef rows_view view = view_array(values)
    if view.n_rows != n_rows or view.n_columns != 1:
        raise ValueError("expected one value per row")
    return view


@cython.final
@cython.auto_pickle(False)
cdef class Design:
    """Input i is (X[:, inputs[i]] − shift[i]) × scale[i]; linear inputs are not scaled.

    `tables` has one for each spline, empty for even knots. `edges` has an array for each binned input.
    """

    cdef layout design
    cdef const int64_t[::1] inputs, kernels, sizes, table_sizes, bin_counts
    cdef const double[::1] shift, scale, centres, tables, edges

    def __cinit__(self, inputs, shift, scale, Py_ssize_t n_linear, kernels, centres, splines, tables,
                  factors, edges, bint has_offset):
        cdef layout *d = &self.design
        table = np.array(kernels, dtype=np.int64).reshape(-1, 3)
        sizes = np.array([*splines, *factors], dtype=np.int64)
        table_sizes = np.array([*map(len, tables)], dtype=np.int64)
        bin_counts = np.array([*map(len, edges)], dtype=np.int64)
        if (n_linear < 0 or np.any(table[:, 1:] < 1) or np.any(table > MAX_COLUMNS) or np.any(sizes < 1)
                or np.any(sizes > MAX_COLUMNS) or np.any(sizes[:len(splines)] < 4)
                or len(tables) != len(splines)
                or np.any((table_sizes > 0) & (table_sizes != 17 * (sizes[:len(splines)] - 3) + 1))
                or np.any((bin_counts < 1) | (bin_counts > MAX_COLUMNS))
                or np.any((table[:, 0] < KERNEL_RBF) | (table[:, 0] > KERNEL_MATERN_5))):
            raise ValueError("a term of the design has an impossible size")
        d.n_linear, d.n_kernels, d.n_splines, d.n_terms = n_linear, len(table), len(splines), len(sizes)
        d.n_binned, d.n_bins = len(bin_counts), bin_counts.sum()
        d.n_inputs = n_linear + table[:, 1].sum() + d.n_terms + d.n_binned + has_offset
        d.n_dense, d.n_sparse, d.has_offset = 1 + n_linear + table[:, 2].sum(), sizes.sum(), has_offset
        if (not len(inputs) == len(shift) == len(scale) == d.n_inputs
                or len(centres) != table[:, 1] @ table[:, 2] or d.n_dense + d.n_sparse > MAX_COLUMNS):
            raise ValueError("the parts of the design do not fit together")
        self.inputs, self.kernels, self.sizes = np.array(inputs, dtype=np.int64), table.ravel(), sizes
        self.shift, self.scale = np.array(shift, dtype=np.float64), np.array(scale, dtype=np.float64)
        self.centres = np.array(centres, dtype=np.float64)
        self.tables, self.table_sizes = np.concatenate([[], *tables]), table_sizes
        self.edges, self.bin_counts = np.concatenate([[], *edges]), bin_counts
        d.tables, d.table_sizes = &self.tables[0], &self.table_sizes[0]
        d.edges, d.bin_counts = &self.edges[0], &self.bin_counts[0]
        d.inputs, d.kernels, d.sizes = &self.inputs[0], &self.kernels[0], &self.sizes[0]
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
        work.scratch_size = count_columns(job) * job.stride + self.design.n_terms * (sizeof(sparse_term) // 8)
        work.row_cost = row_cost + 30.0 * self.design.n_dense + 100.0 * self.design.n_terms
        # Many levels make long sums from little arithmetic; longer segments then hide folding them.
        work.block_rows = BASIS_ROWS * (1 + <Py_ssize_t> min(n_sums / work.row_cost / 6, 2000.0))
        result = np.empty(n_sums)
        cdef double[::1] sums = result
        sum_segments(&work, n_threads, &sums[0])
        return result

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
        row_cost = job.n_outputs * (self.design.n_dense + 20.0 * (1 + self.design.n_terms))
        return self.run(&job, write_products, 1, row_cost, n_threads)[0] == 0

    def sums(self, X, y, weight, coefficients, int loss, double corner, bint squared_scores,
             bint with_gramian, int isa, int n_threads):
        """Σ curvature · x xᵀ (or Σ score² · x xᵀ), Σ score · x and the sparse columns' counts, which are zero
        unless `with_gramian`; the totals; and for each bin, Σ (curvature · x, score, score²)."""
        cdef design_job job = self.prepare(X, isa)
        cdef Py_ssize_t starts[6]
        cdef Py_ssize_t n = self.design.n_dense, m = self.design.n_sparse
        _alive = self.attach(&job, np.ravel(coefficients))
        job.y, job.weighted = view_vector(y, job.X.n_rows), weight is not None
        if job.weighted:
            job.weight = view_vector(weight, job.X.n_rows)
        job.loss, job.corner, job.squared_scores, job.with_offset = loss, corner, squared_scores, True
        job.with_gramian = with_gramian
        row_cost = 0.5 * n * n + ((self.design.n_terms + self.design.n_binned)
                                  * (8.0 * n + 30.0 * self.design.n_terms))
        sums = self.run(&job, add_segment, locate_sums(&job, starts), row_cost, n_threads)

        dots = sums[starts[0]:][:(job.dense_stride + PANEL_HELD) * n].reshape(-1, n, PANEL_HELD)
        lower = np.zeros((n + m, n + m))
        lower[:n, :n] = dots[1:].transpose(0, 2, 1).reshape(-1, n)[:n]
        lower[n:, :n] = sums[starts[1]:starts[2]].reshape(m, job.dense_stride)[:, :n]
        lower[n:, n:] = sums[starts[2]:starts[3]].reshape(m, m)
        score = np.concatenate([dots[0, :, 0], sums[starts[3]:starts[4]]])
        bins = sums[starts[5]:].reshape(-1, bin_stride(&job))
        bins = np.hstack([bins[:, :n], bins[:, job.dense_stride:][:, :m], bins[:, -2:]])
        return (np.tril(lower) + np.tril(lower, -1).T, score, sums[starts[4]:][:m].copy(),
                sums[:N_TOTALS].copy(), bins)


def evaluate_loss(int loss, double corner, eta, y, weight, int isa):
    """Each row's score and curvature, and the totals, for a block of rows."""
    cdef Py_ssize_t n = len(eta), length = panel_length(n + 1)
    columns = np.zeros((5, length))
    columns[0, :n], columns[1, :n], columns[2, :n] = eta, y, 1.0 if weight is None else weight
    totals = np.zeros(N_TOTALS)
    cdef double[:, ::1] view = columns
    cdef double[::1] sums = totals
    with nogil:
        loss_kernels_for(isa).evaluate(loss, corner, &view[0, 0], &view[1, 0], &view[2, 0], length,
                                       &view[3, 0], &view[4, 0], &sums[0])
    return columns[3, :n], columns[4, :n], totals
