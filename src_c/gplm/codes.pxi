# Two passes for sums by a code, such as a cluster or a level: one writes each row's score and curvature, and
# the other adds the rows times given values.

ctypedef struct evaluation_job:
    const design_job *job
    const double *offset  # one more for each row, or NULL
    double *score
    double *curvature


cdef void write_terms(const void *context, Py_ssize_t first, Py_ssize_t stop, double *scratch,
                      double *totals) noexcept nogil:
    cdef const evaluation_job *work = <const evaluation_job *> context
    cdef const design_job *job = work.job
    cdef Py_ssize_t t, a, n = job.X.n_rows
    cdef block rows = carve(job, scratch)
    while first < stop:
        fill_block(job, first, stop, &rows)
        combine(job, &rows, rows.eta)
        if work.offset != NULL:
            for t in range(rows.count):
                rows.eta[t] += work.offset[first + t]
        evaluate_block(job, first, &rows, totals)
        for a in range(job.loss.n_predictors):
            memcpy(work.score + a * n + first, rows.score + a * job.stride, rows.count * sizeof(double))
        for a in range(count_pairs(job)):
            memcpy(work.curvature + a * n + first, rows.curvature + a * job.stride,
                   rows.count * sizeof(double))
        first += rows.count


cdef enum:
    NARROW = 12


# Arrays with an entry for each row have one such run for each predictor, pair, extra value or absorbed term.
ctypedef struct code_job:
    const design_job *job
    const int32_t *codes  # a row whose code is not among the n_codes is left out
    const double *values
    const double *extras
    double *totals  # for each code: Σ value · x for each predictor, and then the sums of the extras
    const double *curvature
    const double *directions  # (predictors × the design's columns) × width
    double *variances  # for each code, Σ curvature · (xᵀd)² for each direction d
    const int32_t *places  # of each absorbed term's level, in the two tables
    const double *multipliers  # or NULL for ones
    const double *explained  # x is the row less its levels' rows of this table
    const double *projected  # the same times the directions
    double *gramian  # NULL, or for a narrow design Σ value² · x xᵀ over all the rows
    double *scratch
    Py_ssize_t n_codes, n_predictors, n_extras, n_directions, width, n_absorbed
    Py_ssize_t scratch_stride, n_tasks
    int shift  # so many low bits of a code do not choose its thread, which keeps small rows on separate lines


cdef inline void add_row(const design_job *job, const block *rows, Py_ssize_t t, double value,
                         double *total) noexcept nogil:
    cdef Py_ssize_t i, a
    cdef const sparse_term *term
    for i in range(job.design.n_dense):
        total[i] += value * rows.dense[i * job.stride + t]
    total += job.design.n_dense
    for i in range(job.design.n_terms):
        term = rows.terms + i
        for a in range(term.width):
            total[term.first[t] + a] += value * term.values[t][a]


cdef inline void subtract_levels(const code_job *work, Py_ssize_t row, double value, const double *table,
                                 Py_ssize_t size, double *target) noexcept nogil:
    cdef Py_ssize_t e, i, n = work.job.X.n_rows
    cdef const double *source
    cdef double multiple
    for e in range(work.n_absorbed):
        source = table + work.places[e * n + row] * size
        multiple = -value * (work.multipliers[e * n + row] if work.multipliers != NULL else 1)
        if size >= 16:
            work.job.bases.add_scaled(multiple, source, size, target)
        else:
            for i in range(size):
                target[i] += multiple * source[i]


cdef inline void add_variances(const code_job *work, const block *rows, Py_ssize_t first, Py_ssize_t t,
                               double *products, double *variances) noexcept nogil:
    cdef const design_job *job = work.job
    cdef Py_ssize_t a, b, width = work.width, size = job.design.n_dense + job.design.n_sparse
    cdef const double *curvature = work.curvature + first + t
    for a in range(work.n_predictors):
        job.bases.combine_row(rows.terms, job.design.n_terms, t, rows.dense, job.design.n_dense, job.stride,
                              work.directions + a * size * width, width, products + a * width)
        subtract_levels(work, first + t, 1, work.projected, width, products + a * width)
        for b in range(a + 1):
            job.bases.add_product(curvature[0] * (1 + (a != b)), products + a * width, products + b * width,
                                  width, variances)
            curvature += job.X.n_rows


cdef void add_own_codes(void *context, Py_ssize_t task, int thread) noexcept nogil:
    """Each thread builds every row and adds those of its own codes, so the order ignores their number."""
    cdef const code_job *work = <code_job *> context
    cdef const design_job *job = work.job
    cdef Py_ssize_t m = work.n_predictors, size = job.design.n_dense + job.design.n_sparse, n = job.X.n_rows
    cdef Py_ssize_t i, t, a, count, first = 0, total_stride = m * size + work.n_extras
    cdef unsigned int code
    cdef double *total
    cdef double *products = work.scratch + thread * work.scratch_stride
    cdef block rows = carve(job, products + m * work.width)
    cdef int own[BASIS_ROWS]
    while first < n:
        count = 0
        for t in range(min(BASIS_ROWS, n - first)):
            own[count], code = t, work.codes[first + t]
            count += (code < work.n_codes) & (((code >> work.shift) & (work.n_tasks - 1)) == task)
        if count:
            fill_block(job, first, n, &rows)
        for i in range(count):
            t = own[i]
            code = work.codes[first + t]
            total = work.totals + code * total_stride
            for a in range(m):
                add_row(job, &rows, t, work.values[a * n + first + t], total + a * size)
            subtract_levels(work, first + t, work.values[first + t], work.explained, size, total)
            for a in range(work.n_extras):
                total[m * size + a] += work.extras[a * n + first + t]
            if work.width:
                add_variances(work, &rows, first, t, products, work.variances + code * work.width)
        first += BASIS_ROWS


cdef inline void gather_run(const int32_t *places, Py_ssize_t count, const double *table, Py_ssize_t size,
                            double *columns, Py_ssize_t stride, int length) noexcept nogil:
    cdef Py_ssize_t t, j
    cdef const double *source
    for t in range(count):
        source = table + places[t] * size
        for j in range(length):
            columns[j * stride + t] -= source[j]


cdef inline void take_out_levels(const code_job *work, Py_ssize_t first, block *rows) noexcept nogil:
    cdef Py_ssize_t e, j, t, n = work.job.X.n_rows, size = work.job.design.n_dense, stride = work.job.stride
    cdef const int32_t *places
    for e in range(work.n_absorbed):
        places, j = work.places + e * n + first, 0
        if work.multipliers != NULL:
            for j in range(size):
                for t in range(rows.count):
                    rows.dense[j * stride + t] -= (work.multipliers[e * n + first + t]
                                                   * work.explained[places[t] * size + j])
            continue
        while j + 3 <= size:
            gather_run(places, rows.count, work.explained + j, size, rows.dense + j * stride, stride, 3)
            j += 3
        if size - j == 2:
            gather_run(places, rows.count, work.explained + j, size, rows.dense + j * stride, stride, 2)
        elif size - j == 1:
            gather_run(places, rows.count, work.explained + j, size, rows.dense + j * stride, stride, 1)


cdef inline void scatter_run(const int32_t *codes, Py_ssize_t count, unsigned int n_codes,
                             const double **columns, double *totals, Py_ssize_t width,
                             int length) noexcept nogil:
    """With a constant `length` the inner loop unrolls, and the additions of a row overlap."""
    cdef Py_ssize_t t, j
    cdef double *target
    cdef const double *own[5]
    for j in range(length):
        own[j] = columns[j]
    for t in range(count):
        if <unsigned int> codes[t] < n_codes:
            target = totals + codes[t] * width
            for j in range(length):
                target[j] += own[j][t]


cdef void scatter(const int32_t *codes, Py_ssize_t count, unsigned int n_codes, const double **columns,
                  Py_ssize_t n_columns, double *totals, Py_ssize_t width) noexcept nogil:
    """Add each row of the columns to its code's row of the totals."""
    while n_columns >= 5:
        scatter_run(codes, count, n_codes, columns, totals, width, 5)
        columns, totals, n_columns = columns + 5, totals + 5, n_columns - 5
    if n_columns == 4:
        scatter_run(codes, count, n_codes, columns, totals, width, 4)
    elif n_columns == 3:
        scatter_run(codes, count, n_codes, columns, totals, width, 3)
    elif n_columns == 2:
        scatter_run(codes, count, n_codes, columns, totals, width, 2)
    elif n_columns == 1:
        scatter_run(codes, count, n_codes, columns, totals, width, 1)


cdef void add_narrow_variances(const code_job *work, Py_ssize_t first, block *rows) noexcept nogil:
    cdef const design_job *job = work.job
    cdef Py_ssize_t i, j, k = 0, t, count, size = job.design.n_dense
    cdef double direction[NARROW]
    cdef const double *columns[NARROW]
    cdef double *product
    while k < work.n_directions:
        count = min(size, work.n_directions - k)
        for i in range(count):
            columns[i] = product = rows.extra + i * job.stride
            for j in range(size):
                direction[j] = work.directions[j * work.width + k + i]
            job.panel.project(direction, 1, size, rows.dense, product, job.stride, rows.length, &rows.ahead)
            for t in range(rows.count):
                product[t] *= product[t] * work.curvature[first + t]
        scatter(work.codes + first, rows.count, work.n_codes, columns, count, work.variances + k, work.width)
        k += count


cdef void add_narrow(const code_job *work) noexcept nogil:
    """The same for a few dense columns, a few extras and one predictor, on one thread."""
    cdef const design_job *job = work.job
    cdef Py_ssize_t n = job.X.n_rows, size = job.design.n_dense, stride = job.stride
    cdef Py_ssize_t i, j, first = 0, width = size + work.n_extras
    cdef block rows = carve(job, work.scratch)
    cdef double *values = rows.working + SCORE_PRODUCT * stride
    cdef const double *held[PANEL_HELD]
    cdef const double *columns[2 * NARROW]
    cdef double dots[NARROW * PANEL_HELD]
    while first < n:
        fill_block(job, first, n, &rows)
        take_out_levels(work, first, &rows)
        add_narrow_variances(work, first, &rows)
        memset(values, 0, rows.length * sizeof(double))
        memcpy(values, work.values + first, rows.count * sizeof(double))
        job.panel.multiply(values, rows.dense, size, rows.dense, stride, rows.length)
        for j in range(size):
            columns[j] = rows.dense + j * stride
        for j in range(work.n_extras):
            columns[size + j] = work.extras + j * n + first
        if work.n_codes:
            scatter(work.codes + first, rows.count, work.n_codes, columns, width, work.totals, width)
        for j in range(size if work.gramian != NULL else 0):
            for i in range(PANEL_HELD):
                held[i] = rows.dense + j * stride
            memset(dots, 0, sizeof(dots))
            job.panel.dots(held, rows.dense, size, stride, rows.length, dots, &rows.ahead)
            for i in range(size):
                work.gramian[j * size + i] += dots[PANEL_HELD * i]
        first += rows.count


cdef int attach_absorbed(code_job *work, Py_ssize_t size, const int32_t[:, ::1] places,
                         const double[:, ::1] multipliers, const double[:, ::1] explained,
                         const double[:, ::1] projected) except -1:
    cdef Py_ssize_t n = work.job.X.n_rows, e = places.shape[0]
    if (places.shape[1] != n or explained.shape[1] != size or work.n_predictors != 1
            or (multipliers is not None and (multipliers.shape[0] != e or multipliers.shape[1] != n))
            or (work.width and (projected.shape[0] != explained.shape[0] or projected.shape[1] != work.width))
            or np.asarray(places).view(np.uint32).max(initial=0) >= explained.shape[0]):
        raise ValueError("the absorbed terms do not fit the rows")
    work.n_absorbed, work.places, work.explained = e, &places[0, 0], &explained[0, 0]
    if multipliers is not None:
        work.multipliers = &multipliers[0, 0]
    if work.width:
        work.projected = &projected[0, 0]
    return 0
