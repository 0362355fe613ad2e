# The pass of Newton's method: a Gramian, the score and the sums by bins, for each pair of predictors.

cdef enum:
    SPAN = 126  # dense columns that stay in L2 while every held group passes over them

cdef enum:  # the parts of one pair's sums
    DENSE, WITH_DENSE, WITH_SPARSE, SPARSE_SCORE, COUNTS, BINS, END


cdef Py_ssize_t bin_stride(const design_job *job) noexcept nogil:
    return job.dense_stride + panel_length(job.design.n_sparse + 2)


cdef void locate_sums(const design_job *job, Py_ssize_t *starts) noexcept nogil:
    """Where each part of a pair's sums begins. The totals come before the first pair."""
    cdef Py_ssize_t n = job.design.n_sparse * job.with_gramian
    cdef Py_ssize_t n_dense = job.design.n_dense * job.with_gramian
    starts[DENSE] = 0
    starts[WITH_DENSE] = panel_length((job.dense_stride + PANEL_HELD) * n_dense + 1)
    starts[WITH_SPARSE] = starts[WITH_DENSE] + n * job.dense_stride
    starts[SPARSE_SCORE] = starts[WITH_SPARSE] + n * n
    starts[COUNTS] = starts[SPARSE_SCORE] + n
    starts[BINS] = panel_length(starts[COUNTS] + n)
    starts[END] = starts[BINS] + job.design.n_bins * bin_stride(job)


cdef void add_bins(const design_job *job, block *rows, const double *curvature, const double *score,
                   double *sums) noexcept nogil:
    cdef const layout *d = &job.design
    cdef const double *x = rows.working - (d.has_offset + d.n_binned) * job.stride
    cdef const double *edges = d.edges
    cdef bin_sums bins
    cdef Py_ssize_t i
    bins.dense_stride, bins.stride, bins.first = job.dense_stride, bin_stride(job), sums
    for i in range(d.n_binned):
        job.bases.add_to_bins(x + i * job.stride, edges, d.bin_counts[i], rows.terms, d.n_terms, rows.count,
                              rows.extra, d.n_dense, curvature, score, &bins)
        edges += d.bin_counts[i]
        bins.first += d.bin_counts[i] * bins.stride


cdef void add_dense(const design_job *job, block *rows, const double *curvature, const double *score,
                    double *sums) noexcept nogil:
    """sums[0] takes the score's dots, and sums[1 + g] those of held group g with the columns up to it."""
    cdef const double *held[PANEL_HELD]
    cdef Py_ssize_t h, group, span, n = job.design.n_dense, stride = job.stride
    cdef double *weighted = rows.working + HELD * stride
    for h in range(PANEL_HELD):
        held[h] = score
    job.panel.dots(held, rows.dense, n, stride, rows.length, sums, &rows.ahead)
    for h in range(PANEL_HELD):
        held[h] = weighted + h * stride
    for span in range((n + SPAN - 1) // SPAN):
        for group in range(span * SPAN // PANEL_HELD, (n + PANEL_HELD - 1) // PANEL_HELD):
            job.panel.multiply(curvature, rows.dense + group * PANEL_HELD * stride, PANEL_HELD, weighted,
                               stride, rows.length)
            job.panel.dots(held, rows.dense + span * SPAN * stride,
                           min(n, (group + 1) * PANEL_HELD, (span + 1) * SPAN) - span * SPAN, stride,
                           rows.length, sums + PANEL_HELD * ((1 + group) * n + span * SPAN), &rows.ahead)


cdef void add_pair(const design_job *job, block *rows, Py_ssize_t a, Py_ssize_t b, const Py_ssize_t *starts,
                   double *sums) noexcept nogil:
    """With the score of predictor a."""
    cdef const double *score = rows.score + a * job.stride
    cdef const double *curvature = rows.curvature + (a * (a + 1) // 2 + b) * job.stride
    cdef double *product = rows.working + SCORE_PRODUCT * job.stride
    cdef sparse_sums sparse
    if job.design.n_binned:
        add_bins(job, rows, curvature, score, sums + starts[BINS])
    if not job.with_gramian:
        return
    if job.squared_scores:
        job.panel.multiply(score, rows.score + b * job.stride, 1, product, job.stride, rows.length)
        curvature = product
    add_dense(job, rows, curvature, score, sums + starts[DENSE])
    sparse.size, sparse.dense_stride = job.design.n_sparse, job.dense_stride
    sparse.with_dense, sparse.with_sparse = sums + starts[WITH_DENSE], sums + starts[WITH_SPARSE]
    sparse.score, sparse.count = sums + starts[SPARSE_SCORE], sums + starts[COUNTS]
    job.bases.accumulate(rows.terms, job.design.n_terms, rows.count, rows.extra, job.design.n_dense,
                         curvature, score, rows.working + WEIGHT * job.stride, &sparse)


cdef void add_segment(const void *context, Py_ssize_t first, Py_ssize_t stop, double *scratch,
                      double *totals) noexcept nogil:
    cdef const design_job *job = <const design_job *> context
    cdef Py_ssize_t a, b
    cdef Py_ssize_t starts[END + 1]
    cdef double *sums
    cdef block rows = carve(job, scratch)
    locate_sums(job, starts)
    while first < stop:
        fill_block(job, first, stop, &rows)
        weigh_block(job, first, &rows, totals)
        if job.design.n_binned or (job.with_gramian and job.design.n_terms):
            transpose_dense(job, &rows)
        sums = totals + panel_length(N_TOTALS)
        for a in range(job.loss.n_predictors):
            for b in range(a + 1):
                add_pair(job, &rows, a, b, starts, sums)
                sums += starts[END]
        first += rows.count


cdef tuple unpack_pair(const design_job *job, const Py_ssize_t *starts, object sums):
    """The Gramian, the score, the counts and the bins."""
    cdef Py_ssize_t n = job.design.n_dense, m = job.design.n_sparse
    bins = sums[starts[BINS]:starts[END]].reshape(-1, bin_stride(job))
    bins = np.hstack([bins[:, :n], bins[:, job.dense_stride:][:, :m], bins[:, -2:]])
    if not job.with_gramian:
        return np.empty((0, 0)), np.empty(0), np.empty(0), bins
    dots = sums[:(job.dense_stride + PANEL_HELD) * n].reshape(-1, n, PANEL_HELD)
    lower = np.zeros((n + m, n + m))
    lower[:n, :n] = dots[1:].transpose(0, 2, 1).reshape(-1, n)[:n]
    lower[n:, :n] = sums[starts[WITH_DENSE]:starts[WITH_SPARSE]].reshape(m, job.dense_stride)[:, :n]
    lower[n:, n:] = sums[starts[WITH_SPARSE]:starts[SPARSE_SCORE]].reshape(m, m)
    score = np.concatenate([dots[0, :, 0], sums[starts[SPARSE_SCORE]:starts[COUNTS]]])
    return np.where(np.tri(n + m, dtype=bool), lower, lower.T), score, sums[starts[COUNTS]:][:m].copy(), bins
