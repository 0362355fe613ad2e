"""The state of the learners of rules.h, which waves.pxi advances."""

cimport cython
from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy, memset

from online.leaders.scan cimport (RULE_KINDS, RULE_LEADER, RULE_REGULARISED, RULE_SHRUNKEN, decision_rule,
                                  kernels_for_learner, regularised_step, rule_decide, tally)
from online.sets.convex cimport SET_BALL, convex_set, row_cost, set_argmax, set_support, view_set
from runtime.memory cimport allocate, release
from runtime.outputs cimport output
from runtime.rows cimport rows_view, view_rows
from runtime.tasks cimport find_team

from numpy import array, empty

find_team()

include "waves.pxi"

REGULARISED, SHRUNKEN = RULE_REGULARISED, RULE_SHRUNKEN

cdef double NORM_SLACK = 1 + 1e-6  # losses that were normalised in float32 are within their scale


cpdef Py_ssize_t block_rounds(Py_ssize_t d) noexcept nogil:
    """The length of a block. Saved states depend on it, so it is part of their format."""
    return 512 if d <= 8 else 128 if d <= 32 else 64 if d <= 128 else 32


@cython.final
@cython.auto_pickle(False)
cdef class Ledger:
    """Everything that a learner keeps of the rounds so far. It never changes; playing makes a new one.

    `rule` is (kind, max_norm, horizon), or None to follow the leader.
    """

    cdef tuple description
    cdef convex_set shape
    cdef decision_rule rule
    cdef leader_ledger ledger
    cdef readonly double best_loss

    def __init__(self, tuple description not None, dict saved=None, tuple rule=None):
        cdef const double[::1] base, lost, partial
        self.description, self.shape = description, view_set(description)
        self.rule = decision_rule(kind=RULE_LEADER, max_norm=INFINITY, horizon=INFINITY)
        if rule is not None:
            self.rule.kind, self.rule.max_norm, self.rule.horizon = rule
            if not 0 <= self.rule.kind < (RULE_KINDS if self.shape.kind == SET_BALL else RULE_SHRUNKEN):
                raise ValueError("the rule does not fit the set")
        cdef Py_ssize_t d = self.shape.dim
        self.make_room()
        self.ledger.closed = self.ledger.current = no_rounds()
        memset(self.ledger.base, 0, (4 * d + 1) * sizeof(double))
        if saved is not None:
            base, lost, partial = (array(saved[name], dtype=float) for name in ("base", "lost", "partial"))
            if base.shape[0] != d or lost.shape[0] != d + 1 or partial.shape[0] != d or saved["n_rounds"] < 0:
                raise ValueError("the saved rounds do not fit the set")
            memcpy(self.ledger.base, &base[0], d * sizeof(double))
            memcpy(self.ledger.lost, &lost[0], (d + 1) * sizeof(double))
            memcpy(self.ledger.partial, &partial[0], d * sizeof(double))
            self.ledger.n_rounds = saved["n_rounds"]
            self.ledger.closed, self.ledger.current = saved["closed"], saved["current"]
            self.settle()

    def __dealloc__(self):
        release(self.ledger.base)

    cdef int make_room(self) except -1:
        self.ledger.base = allocate(1, 4 * self.shape.dim + 1)  # base, lost, partial, θ = −(base + partial)
        self.ledger.lost = self.ledger.base + self.shape.dim
        self.ledger.partial = self.ledger.lost + self.shape.dim + 1
        return 0

    cdef bint settle(self) noexcept:
        """Derive θ and the best loss, and say whether all is finite."""
        cdef Py_ssize_t c
        cdef double *theta = self.ledger.partial + self.shape.dim
        cdef bint finite = True
        cdef bint projects = self.rule.kind == RULE_REGULARISED and self.shape.kind != SET_BALL
        cdef double step = regularised_step(&self.rule, self.ledger.n_rounds) if projects else 1
        for c in range(self.shape.dim):
            theta[c] = 0 - (self.ledger.base[c] + self.ledger.partial[c])
            finite &= isfinite(theta[c] * step) != 0
        self.best_loss = 0 - set_support(&self.shape, theta)
        return finite and isfinite(self.ledger.closed.loss + self.ledger.current.loss - self.best_loss)

    def saved(self):
        cdef Py_ssize_t d = self.shape.dim
        base, lost, partial = empty(d), empty(d + 1), empty(d)
        memcpy(output(base, d), self.ledger.base, d * sizeof(double))
        memcpy(output(lost, d + 1), self.ledger.lost, (d + 1) * sizeof(double))
        memcpy(output(partial, d), self.ledger.partial, d * sizeof(double))
        return {"n_rounds": self.ledger.n_rounds, "base": base, "lost": lost, "partial": partial,
                "closed": self.ledger.closed, "current": self.ledger.current}

    @property
    def n_rounds(self):
        return self.ledger.n_rounds

    @property
    def loss(self):
        return self.ledger.closed.loss + self.ledger.current.loss

    @property
    def tally(self):
        """The tally of all rounds, as a dict."""
        cdef tally total = self.ledger.closed
        add_tally(&total, &self.ledger.current)
        return total

    cdef bint over_scale(self) noexcept:
        cdef double largest = max(self.ledger.closed.max_norm, self.ledger.current.max_norm)
        return largest > self.rule.max_norm * NORM_SLACK

    cdef bint breaks_assumption(self) noexcept:
        return self.over_scale() or self.ledger.n_rounds > self.rule.horizon

    @property
    def exceeds_max_norm(self):
        return self.over_scale()

    def decision(self):
        w = empty(self.shape.dim)
        rule_decide(&self.rule, &self.shape, self.ledger.partial + self.shape.dim, self.ledger.n_rounds,
                    output(w, self.shape.dim))
        return w

    def leader(self):
        """The best fixed point so far."""
        w = empty(self.shape.dim)
        set_argmax(&self.shape, self.ledger.partial + self.shape.dim, output(w, self.shape.dim))
        return w

    def played(self, rows, int isa, int n_threads, weights=None, regrets=None, losses=None):
        """The ledger after `rows`, or None if a sum is not finite. Fills the paths that are given."""
        cdef scan_job job
        job.rows = view_rows(rows)
        if job.rows.n_columns != self.shape.dim:
            raise ValueError("the rows do not fit the set")
        job.weights = output(weights, job.rows.n_rows * self.shape.dim)
        job.regrets = output(regrets, job.rows.n_rows)
        job.losses = output(losses, job.rows.n_rows)
        return self.after(&job, isa, n_threads)

    def played_round(self, loss, int isa):
        """The ledger after one loss vector, or None unless that is d finite, aligned floats. None too
        for the round that first breaks an assumption."""
        cdef scan_job job
        cdef rows_view column
        try:
            column = view_rows(loss)
        except (TypeError, ValueError):
            return None
        if column.n_rows != self.shape.dim or loss.ndim != 1:
            return None
        job.rows, job.weights, job.regrets, job.losses = column, NULL, NULL, NULL
        job.rows.n_rows, job.rows.row_stride = 1, 0
        job.rows.n_columns, job.rows.column_stride = column.n_rows, column.row_stride
        cdef Ledger new = self.after(&job, isa, 1)
        return None if new is None or new.breaks_assumption() > self.breaks_assumption() else new

    cdef Ledger after(self, scan_job *job, int isa, int n_threads):
        cdef Ledger new = Ledger.__new__(Ledger)  # skips reading the description again
        new.description, new.shape, new.rule = self.description, self.shape, self.rule
        new.make_room()
        memcpy(new.ledger.base, self.ledger.base, (3 * self.shape.dim + 1) * sizeof(double))
        new.ledger.closed, new.ledger.current = self.ledger.closed, self.ledger.current
        new.ledger.n_rounds = self.ledger.n_rounds + job.rows.n_rows
        job.kernels = kernels_for_learner(isa, &self.shape, &self.rule)
        job.shape, job.ledger = &self.shape, &new.ledger
        job.rule, job.rounds_before = &self.rule, self.ledger.n_rounds
        cdef bint projects = self.rule.kind == RULE_REGULARISED
        cdef Py_ssize_t cost = row_cost(self.description, projects) if job.rows.n_rows > 1 else 1
        play_rows(job, block_rounds(self.shape.dim), cost, n_threads)
        return new if new.settle() else None
