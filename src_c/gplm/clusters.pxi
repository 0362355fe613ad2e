# The pass that sums the rows by cluster. Each thread builds every row and adds those of its own clusters, so
# a cluster's rows are added in order however many threads there are.

ctypedef struct cluster_job:
    const design_job *job
    const int64_t *codes
    const double *directions  # (predictors × the design's columns) × width
    double *scores  # for each cluster, Σ score · x
    double *variances  # and Σ curvature · (xᵀd)² for each direction d
    double *scratch
    Py_ssize_t width, scratch_stride, n_tasks
    int shift  # so many low bits of a code do not choose its thread, which keeps small rows on separate lines


cdef void add_scores(const design_job *job, const block *rows, Py_ssize_t t, double score,
                     double *total) noexcept nogil:
    cdef Py_ssize_t i, a
    cdef const sparse_term *term
    for i in range(job.design.n_dense):
        total[i] += score * rows.dense[i * job.stride + t]
    total += job.design.n_dense
    for i in range(job.design.n_terms):
        term = rows.terms + i
        for a in range(term.width):
            total[term.first[t] + a] += score * term.values[t][a]


cdef void add_own_clusters(void *context, Py_ssize_t task, int thread) noexcept nogil:
    cdef const cluster_job *work = <cluster_job *> context
    cdef const design_job *job = work.job
    cdef Py_ssize_t m = job.loss.n_predictors, size = job.design.n_dense + job.design.n_sparse
    cdef Py_ssize_t t, a, b, code, first = 0, width = work.width
    cdef double *products = work.scratch + thread * work.scratch_stride
    cdef block rows = carve(job, products + m * width)
    cdef const double *curvature
    cdef double totals[N_TOTALS]
    memset(totals, 0, sizeof(totals))
    while first < job.X.n_rows:
        fill_block(job, first, job.X.n_rows, &rows)
        weigh_block(job, first, &rows, totals)
        for t in range(rows.count):
            code, curvature = work.codes[first + t], rows.curvature + t
            if work.n_tasks > 1 and <unsigned int> (code >> work.shift) % <unsigned int> work.n_tasks != task:
                continue
            for a in range(m):
                add_scores(job, &rows, t, rows.score[a * job.stride + t], work.scores + (code * m + a) * size)
                job.bases.combine_row(rows.terms, job.design.n_terms, t, rows.dense, job.design.n_dense,
                                      job.stride, work.directions + a * size * width, width,
                                      products + a * width)
                for b in range(a + 1):
                    job.bases.add_product(curvature[0] * (1 + (a != b)), products + a * width,
                                          products + b * width, width, work.variances + code * width)
                    curvature += job.stride
        first += rows.count
