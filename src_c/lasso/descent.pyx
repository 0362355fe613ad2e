"""Coordinate descent for the lasso on second moments: min ½ (yy − 2 cᵀw + wᵀGw) + α ‖w‖₁.

The slope g = c − Gw is kept up to date, as in J. Friedman, T. Hastie and R. Tibshirani, "Regularization
paths for generalized linear models via coordinate descent". A coefficient that stays zero costs O(1).
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport copysign, fabs, sqrt

import numpy as np

cdef enum:
    WORK_BETWEEN_SIGNALS = 10_000_000
    ACTIVE_SWEEPS = 10  # over the non-zero coefficients, for each sweep over all

# Rounding leaves g_j uncertain by about NOISE · √G_jj · size, where size = √yy + Σ |w_k| √G_kk.
cdef double NOISE = 4 * DBL_EPSILON
ROUNDING = NOISE


ctypedef struct descent:
    const double *gram
    const double *cross
    double *coef
    double *slope
    double *spread
    Py_ssize_t *active
    Py_ssize_t p, n_active, work
    double yy, alpha, tol, size, gap, target


cdef inline int count_work(descent *d, Py_ssize_t amount) except -1 nogil:
    d.work += amount
    if d.work > WORK_BETWEEN_SIGNALS:
        d.work = 0
        with gil:
            PyErr_CheckSignals()
    return 0


cdef inline int move_slope(descent *d, Py_ssize_t j, double step) except -1 nogil:
    cdef const double *row = d.gram + j * d.p
    cdef double *slope = d.slope
    cdef Py_ssize_t k
    for k in range(d.p):
        slope[k] -= step * row[k]
    return count_work(d, d.p)


cdef int refresh(descent *d) except -1 nogil:
    """Compute the slope anew, which drops the rounding of its updates, and list the non-zero coefficients."""
    cdef Py_ssize_t j
    d.size, d.n_active = sqrt(d.yy), 0
    for j in range(d.p):
        d.slope[j] = d.cross[j]
    for j in range(d.p):
        if d.coef[j] != 0:
            move_slope(d, j, d.coef[j])
            d.size += fabs(d.coef[j]) * d.spread[j]
            d.active[d.n_active] = j
            d.n_active += 1
    return 0


cpdef double target_gap(double tol, double yy, double objective, double floor) noexcept nogil:
    """scikit-learn's tol · yy, or less where that would pass a close fit of many times the least objective.

    Only tol · yy itself can ask for less than the `floor` that rounding sets.
    """
    return min(tol * yy, max(10 * tol * objective, floor))


cdef bint gap_is_closed(descent *d) noexcept nogil:
    """The dual point is s times the residual r, with s = min(1, α / ‖g‖∞).

    Written as ½ (1 − s)² ‖r‖² + α ‖w‖₁ − s gᵀw, the gap is not a difference of two objectives. A slope
    that passes α by rounding alone does not count, or a column in huge units would keep s near zero.
    """
    cdef double steepest = 0, norm = 0, along = 0, residual = d.yy, s = 1, floor = NOISE * d.size * d.size
    cdef Py_ssize_t j
    for j in range(d.p):
        if d.spread[j] > 0:
            steepest = max(steepest, fabs(d.slope[j]) - NOISE * d.spread[j] * d.size)
        norm += fabs(d.coef[j])
        along += d.coef[j] * d.slope[j]
        residual -= d.coef[j] * (d.cross[j] + d.slope[j])
    if steepest > d.alpha:
        s = d.alpha / steepest
    residual = max(residual, 0.0)
    d.gap = 0.5 * (1 - s) * (1 - s) * residual + d.alpha * norm - s * along
    d.target = target_gap(d.tol, d.yy, 0.5 * residual + d.alpha * norm, floor)
    return d.gap <= max(d.target, floor)


cdef int sweep(descent *d, bint active_only) except -1 nogil:
    """Minimise along each coordinate in turn. Returns whether the coefficients have settled.

    With `active_only`, the slopes of the other coordinates go stale.
    """
    cdef Py_ssize_t i, j, k
    cdef const double *row
    cdef double pull, new, step, largest = 0, largest_step = 0
    cdef bint only_rounding = True
    for i in range(d.n_active if active_only else d.p):
        j = d.active[i] if active_only else i
        if d.spread[j] == 0:
            continue
        row = d.gram + j * d.p
        pull = d.slope[j] + d.coef[j] * row[j]
        new = copysign(fabs(pull) - d.alpha, pull) / row[j] if fabs(pull) > d.alpha else 0.0
        step, d.coef[j] = new - d.coef[j], new
        largest, largest_step = max(largest, fabs(new)), max(largest_step, fabs(step))
        if fabs(step) * d.spread[j] > NOISE * d.size:
            only_rounding = False
        if step != 0 and active_only:
            for k in range(d.n_active):
                d.slope[d.active[k]] -= step * row[d.active[k]]
            count_work(d, 4 * d.n_active)
        elif step != 0:
            move_slope(d, j, step)
    count_work(d, 8 * d.p)
    return only_rounding or largest_step <= d.tol * largest


cdef Py_ssize_t run(descent *d, Py_ssize_t max_sweeps) except -1 nogil:
    """Sweep until the gap closes. Returns the number of sweeps, and leaves the slope fresh."""
    cdef Py_ssize_t stop, done = 0
    refresh(d)
    if gap_is_closed(d):
        return 0
    while done < max_sweeps:
        done += 1
        if sweep(d, False):
            refresh(d)
            if gap_is_closed(d):
                return done
        elif done >= ACTIVE_SWEEPS and 8 * d.n_active <= d.p:  # slow, and sparse enough to repay gathering
            refresh(d)
            stop = min(done + ACTIVE_SWEEPS, max_sweeps)
            while done < stop:
                done += 1
                if sweep(d, True):
                    break
            refresh(d)
    refresh(d)
    return done


def descend(const double[:, ::1] gram not None, const double[::1] cross not None, double yy, double alpha,
            double[::1] coef not None, double tol, Py_ssize_t max_sweeps):
    """Improve `coef` in place. Returns (sweeps, duality gap, the floor from rounding, the target gap)."""
    cdef descent d
    cdef Py_ssize_t j, sweeps, p = coef.shape[0]
    if p == 0 or gram.shape[0] != p or gram.shape[1] != p or cross.shape[0] != p:
        raise ValueError("the moments do not fit the coefficients")
    cdef double[:, ::1] scratch = np.empty((2, p))
    cdef Py_ssize_t[::1] active = np.empty(p, dtype=np.intp)
    d.gram, d.cross, d.coef = &gram[0, 0], &cross[0], &coef[0]
    d.slope, d.spread, d.active = &scratch[0, 0], &scratch[1, 0], &active[0]
    d.p, d.work, d.yy, d.alpha, d.tol = p, 0, yy, alpha, tol
    with nogil:
        for j in range(p):
            d.spread[j] = sqrt(max(gram[j, j], 0.0))
        sweeps = run(&d, max_sweeps)
        gap_is_closed(&d)
    return sweeps, d.gap, NOISE * d.size * d.size, d.target
