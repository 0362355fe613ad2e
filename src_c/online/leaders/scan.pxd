# The micro-kernels of the scan; rules.h and scan.h describe them.

from online.sets.convex cimport convex_set
from runtime.rows cimport rows_view


cdef extern from "online/leaders/rules.h" nogil:
    enum:
        RULE_LEADER
        RULE_REGULARISED
        RULE_SHRUNKEN
        RULE_KINDS

    ctypedef struct decision_rule:
        int kind
        double max_norm, horizon

    double regularised_step(const decision_rule *rule, double t)
    void rule_decide(const decision_rule *rule, const convex_set *shape, const double *theta, double t,
                     double *w)


cdef extern from "online/leaders/scan.h" nogil:
    ctypedef struct tally:
        double loss, bound, switches, max_norm, min_mean

    ctypedef struct block_group:
        const rows_view *rows
        Py_ssize_t first, count, block, n_blocks, ahead, upcoming
        double rounds_before
        const double *bases
        double *partial
        double *totals
        tally *tallies
        double *thetas
        double *paid
        double *losses

    ctypedef struct scan_kernels:
        Py_ssize_t lanes
        void (*total)(const rows_view *rows, Py_ssize_t first, Py_ssize_t count, Py_ssize_t n_blocks,
                      Py_ssize_t upcoming, double *totals, double *scratch) noexcept nogil
        bint (*play)(const convex_set *shape, const decision_rule *rule, const block_group *group,
                     double *scratch) noexcept nogil

    Py_ssize_t scan_scratch(Py_ssize_t lanes, Py_ssize_t d, Py_ssize_t count)
    const scan_kernels *kernels_for_learner(int isa, const convex_set *shape, const decision_rule *rule)
