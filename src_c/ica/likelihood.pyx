"""The pass behind ICA's likelihood: sums over rows of functions of the sources y = W (x − mean).

A block of rows becomes a panel with the columns

    x − mean | y | four scores ψ(y) | their slopes ψ′(y)

so the sources never leave the cache. For the curvature, y² takes the place of x − mean.
"""

from panel.panel cimport (PANEL_HELD, look_ahead, lookahead, panel_kernels, panel_kernels_for, panel_length,
                          panel_stride)
from panel.panel_single cimport real, single_job, single_length, single_look_ahead, start_single_job
from runtime.rows cimport rows_view, view_numbers
from runtime.segments cimport segment_sum, sum_segments
from runtime.tasks cimport find_team

import numpy as np

find_team()


cdef extern from "ica/score.h" nogil:
    enum:
        SCORE_COEFFICIENTS
        SCORE_SUMS

    ctypedef struct score_kernels:
        void (*score)(const double *coefficients, const double *y, Py_ssize_t count, double *scores,
                      double *slopes, double *sums) noexcept nogil

    ctypedef struct single_score_kernels:
        void (*score)(const double *coefficients, const float *y, Py_ssize_t count, float *scores,
                      float *slopes, double *sums) noexcept nogil

    const score_kernels *score_kernels_for(int isa)
    const single_score_kernels *single_score_kernels_for(int isa)


cdef enum:
    BLOCK_ROWS = 192  # twice as many in float32


ctypedef struct likelihood_job:
    const panel_kernels *panel
    const score_kernels *scores
    const single_score_kernels *single_scores
    single_job single  # its kernels are NULL for float64 products
    rows_view rows
    const double *mean
    const double *unmixing
    const double *coefficients
    Py_ssize_t n_sources, n_products, n_tiles, stride, block_rows
    bint curvature


cdef void sum_block(const likelihood_job *job, Py_ssize_t first, Py_ssize_t count, real *panel,
                    double *sums) noexcept nogil:
    cdef Py_ssize_t group, h, i, k = job.n_sources, stride = job.stride, length
    cdef real *sources = panel + job.rows.n_columns * stride
    cdef real *scores = sources + k * stride
    cdef real *slopes = scores + PANEL_HELD * stride
    cdef double *products = sums + SCORE_SUMS * k
    cdef const real *held_scores[PANEL_HELD]
    cdef const real *held_slopes[PANEL_HELD]
    cdef lookahead ahead

    if real is float:
        kernels, score = job.single.kernels, job.single_scores.score
        centring, unmixing = job.single.centring, job.single.matrix
        length, ahead = single_length(count), single_look_ahead(&job.rows, first + count, count, job.n_tiles)
    else:
        kernels, score = job.panel, job.scores.score
        centring, unmixing = job.mean, job.unmixing
        length, ahead = panel_length(count), look_ahead(&job.rows, first + count, count, job.n_tiles)
    kernels.pack_ahead(&job.rows, first, count, centring, panel, stride, &ahead)
    kernels.project(unmixing, k, job.rows.n_columns, panel, sources, stride, length, &ahead)
    for i in range(k if job.curvature else 0):
        kernels.multiply(sources + i * stride, sources + i * stride, 1, panel + i * stride, stride, length)
    for group in range((k + PANEL_HELD - 1) // PANEL_HELD):
        for h in range(PANEL_HELD):
            i = PANEL_HELD * group + h
            if i >= k:  # the last group repeats a column, whose sums are dropped
                held_scores[h], held_slopes[h] = scores, slopes
                continue
            held_scores[h], held_slopes[h] = scores + h * stride, slopes + h * stride
            score(job.coefficients + SCORE_COEFFICIENTS * i, sources + i * stride, count, scores + h * stride,
                  slopes + h * stride if job.curvature else NULL, sums + SCORE_SUMS * i)
        kernels.dots(held_scores, sources, k, stride, length, products, &ahead)
        if job.curvature:
            kernels.dots(held_slopes, panel, k, stride, length, products + job.n_products, &ahead)
        products += PANEL_HELD * k


cdef void sum_segment(const void *context, Py_ssize_t first, Py_ssize_t stop, double *panel,
                      double *sums) noexcept nogil:
    cdef const likelihood_job *job = <const likelihood_job *> context
    while first < stop:
        if job.single.kernels == NULL:
            sum_block(job, first, min(job.block_rows, stop - first), panel, sums)
        else:
            sum_block(job, first, min(job.block_rows, stop - first), <float *> panel, sums)
        first += job.block_rows


def score_sums(X, const double[::1] mean not None, const double[:, ::1] unmixing not None,
               const double[:, ::1] coefficients not None, bint curvature, int isa, int n_threads,
               const double[::1] units=None):
    """Each source's sums of ica/score.h, shape (7, k), and a stack of k × k matrices:

    Σ ψᵢ(yᵢ) yⱼ and, with `curvature`, Σ ψᵢ′(yᵢ) yⱼ². With `units`, a power of two near the spread of each
    column, the products are float32.
    """
    cdef likelihood_job job
    cdef segment_sum work
    job.rows = view_numbers(X)
    cdef Py_ssize_t d = job.rows.n_columns, k = unmixing.shape[0], n_matrices = 2 if curvature else 1
    cdef float[::1] _kept
    cdef Py_ssize_t i, n_groups = (k + PANEL_HELD - 1) // PANEL_HELD
    if not 1 <= k <= d or unmixing.shape[1] != d or mean.shape[0] != d:
        raise ValueError("the mean or the unmixing matrix does not fit the rows")
    if coefficients.shape[0] != k or coefficients.shape[1] != SCORE_COEFFICIENTS:
        raise ValueError("expected four coefficients for each source")
    job.panel, job.scores = panel_kernels_for(isa), score_kernels_for(isa)
    job.mean, job.unmixing, job.coefficients = &mean[0], &unmixing[0, 0], &coefficients[0, 0]
    job.n_sources, job.n_products, job.curvature = k, n_groups * PANEL_HELD * k, curvature
    job.n_tiles = n_matrices * n_groups * ((k + 2) // 3) + k * d // 12
    job.stride = panel_stride(BLOCK_ROWS)
    job.single.kernels, job.block_rows = NULL, BLOCK_ROWS
    if units is not None:
        if units.shape[0] != d:
            raise ValueError("expected a unit for each column")
        _kept = start_single_job(&job.single, &job.rows, job.mean, &units[0], isa, k * d)
        for i in range(k * d):
            job.single.matrix[i] = <float> (job.unmixing[i] * units[i % d])
        job.single_scores = single_score_kernels_for(isa)
        job.block_rows, job.stride = 2 * BLOCK_ROWS, 2 * job.stride  # in the same bytes

    work.function, work.job, work.n_rows = sum_segment, &job, job.rows.n_rows
    work.n_sums = SCORE_SUMS * k + n_matrices * job.n_products
    work.scratch_size, work.block_rows = (d + k + 2 * PANEL_HELD) * panel_stride(BLOCK_ROWS), job.block_rows
    work.row_cost = (8.0 + k) * d + (24.0 + n_matrices * k) * k
    sums = np.empty(work.n_sums)
    cdef double[::1] total = sums
    sum_segments(&work, n_threads, &total[0])

    products = sums[SCORE_SUMS * k:].reshape(n_matrices, n_groups, k, PANEL_HELD).swapaxes(2, 3)
    return sums[:SCORE_SUMS * k].reshape(k, SCORE_SUMS).T, products.reshape(n_matrices, -1, k)[:, :k]
