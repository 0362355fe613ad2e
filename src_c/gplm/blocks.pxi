# One block of rows of a design: where it lies in a thread's scratch memory, and how it is filled.

cdef enum:  # the kinds of margin
    EVEN_SPLINE, UNEVEN_SPLINE, INDICATORS, NUMBER

cdef enum:  # the fields of a margin; a product's margins follow one another, and its last varies fastest
    KIND, SIZE, IS_CYCLIC, ENDS_PRODUCT, N_FIELDS

cdef enum:  # working columns, after the panel's own; the predictors, scores and curvatures follow them
    RESPONSE, WEIGHT, SCORE_PRODUCT, HELD

cdef double NO_SHIFT[BASIS_ROWS]


ctypedef struct layout:
    # The inputs are the linear columns, those of the kernels, margins and bins, and the offset.
    const int64_t *inputs
    const double *shift
    const double *scale
    const int64_t *kernels  # rows of (kind, inputs, centres)
    const double *centres
    const int64_t *margins
    const double *tables  # of the splines on uneven knots
    const double *edges
    const int64_t *bin_counts  # for each binned input
    Py_ssize_t n_inputs, n_linear, n_kernels, n_margins, n_terms, n_dense, n_sparse, n_binned, n_bins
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
    const double *transposed  # the same, as the design's columns × the outputs, padded
    double *out
    loss_spec loss
    bint weighted, squared_scores, with_offset, with_gramian


ctypedef struct block:
    Py_ssize_t count, length
    double *dense
    double *raw  # the inputs that are not linear columns
    double *working
    double *eta
    double *score
    double *curvature
    double *extra  # the dense rows transposed, or the outputs
    sparse_term *terms  # and a spare one
    lookahead ahead


cdef Py_ssize_t count_pairs(const design_job *job) noexcept nogil:
    return job.loss.n_predictors * (job.loss.n_predictors + 1) // 2


cdef Py_ssize_t count_columns(const design_job *job) noexcept nogil:
    return (job.dense_stride + job.design.n_inputs - job.design.n_linear + HELD + PANEL_HELD
            + 2 * job.loss.n_predictors + count_pairs(job) + max(job.n_outputs, job.dense_stride))


cdef Py_ssize_t scratch_size(const design_job *job) noexcept nogil:
    return count_columns(job) * job.stride + (job.design.n_terms + 1) * (sizeof(sparse_term) // 8)


cdef block carve(const design_job *job, double *scratch) noexcept nogil:
    """Lay a block out in `scratch`: count_columns columns, and then the sparse terms."""
    cdef block rows
    cdef Py_ssize_t t
    memset(&rows, 0, sizeof(rows))
    memset(scratch, 0, job.dense_stride * job.stride * sizeof(double))
    rows.dense = scratch
    rows.raw = rows.dense + job.dense_stride * job.stride
    rows.working = rows.raw + (job.design.n_inputs - job.design.n_linear) * job.stride
    rows.eta = rows.working + (HELD + PANEL_HELD) * job.stride
    rows.score = rows.eta + job.loss.n_predictors * job.stride
    rows.curvature = rows.score + job.loss.n_predictors * job.stride
    rows.extra = rows.curvature + count_pairs(job) * job.stride
    rows.terms = <sparse_term *> (scratch + count_columns(job) * job.stride)
    for t in range(BASIS_ROWS):
        rows.working[WEIGHT * job.stride + t] = 1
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


cdef Py_ssize_t table_size(const int64_t *margin) noexcept nogil:
    return 17 * (margin[SIZE] - 3) + 1 if margin[KIND] == UNEVEN_SPLINE else 0


cdef void fill_margin(const basis_kernels *bases, const int64_t *margin, const double *table, double *x,
                      Py_ssize_t count, int offset, sparse_term *term) noexcept nogil:
    cdef int size = margin[SIZE]
    if margin[KIND] == INDICATORS:
        bases.factor(x, count, size, offset, term)
    elif margin[KIND] == NUMBER:
        bases.number(x, count, offset, term)
    elif margin[KIND] == EVEN_SPLINE:
        if margin[IS_CYCLIC]:
            bases.wrap(x, count, 0, size - 3)
        bases.spline(x, count, size, offset, term)
    else:
        if margin[IS_CYCLIC]:
            bases.wrap(x, count, table[0], table[size - 3] - table[0])
        bases.uneven_spline(x, count, table, size, offset, term)


cdef void fill_products(const design_job *job, double *raw, block *rows) noexcept nogil:
    """Each starts as its last margin, and is multiplied by the others in turn."""
    cdef const layout *d = &job.design
    cdef const int64_t *margin
    cdef const double *table
    cdef const double *next_table = d.tables
    cdef sparse_term *terms = rows.terms
    cdef sparse_term *spare = rows.terms + d.n_terms
    cdef Py_ssize_t i, last, first = 0, n_terms
    cdef int offset = 0, size
    for last in range(d.n_margins):
        next_table += table_size(d.margins + N_FIELDS * last)
        if not d.margins[N_FIELDS * last + ENDS_PRODUCT]:
            continue
        table, size, n_terms = next_table, 1, 1
        for i in range(last, first - 1, -1):
            margin = d.margins + N_FIELDS * i
            table -= table_size(margin)
            if i == last:
                fill_margin(job.bases, margin, table, raw + i * job.stride, rows.count, offset, terms)
            else:
                fill_margin(job.bases, margin, table, raw + i * job.stride, rows.count, 0, spare)
                job.bases.multiply_out(spare, size, rows.count, terms, n_terms)
                n_terms *= spare.width
            size *= margin[SIZE]
        terms, offset, first = terms + n_terms, offset + size, last + 1


cdef void fill_block(const design_job *job, Py_ssize_t first, Py_ssize_t stop, block *rows) noexcept nogil:
    cdef const layout *d = &job.design
    cdef double *raw = rows.raw
    cdef const double *centres = d.centres
    cdef const int64_t *kernel
    cdef Py_ssize_t i, column = 1 + d.n_linear, n_groups = (d.n_dense + PANEL_HELD - 1) // PANEL_HELD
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
    fill_products(job, raw, rows)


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


cdef void evaluate_block(const design_job *job, Py_ssize_t first, block *rows, double *totals) noexcept nogil:
    """Fill the scores and the curvatures, from the predictors."""
    cdef double *y = rows.working + RESPONSE * job.stride
    cdef double *weight = rows.working + WEIGHT * job.stride
    job.panel.pack(&job.y, first, rows.count, NO_SHIFT, y, job.stride)
    if job.weighted:
        job.panel.pack(&job.weight, first, rows.count, NO_SHIFT, weight, job.stride)
    job.losses.evaluate(&job.loss, rows.eta, y, weight if job.weighted else rows.dense, rows.length,
                        job.stride, rows.score, rows.curvature, totals)


cdef void weigh_block(const design_job *job, Py_ssize_t first, block *rows, double *totals) noexcept nogil:
    combine(job, rows, rows.eta)
    evaluate_block(job, first, rows, totals)


cdef void transpose_dense(const design_job *job, block *rows) noexcept nogil:
    """Packing a panel's columns as rows transposes it back, into `extra`."""
    cdef rows_view columns
    columns.data, columns.kind, columns.list = <const char *> rows.dense, FLOATS, NULL
    columns.item_size = columns.column_stride = 8
    columns.n_rows, columns.n_columns, columns.row_stride = job.dense_stride, rows.length, 8 * job.stride
    job.panel.pack(&columns, 0, job.dense_stride, NO_SHIFT, rows.extra, job.dense_stride)
