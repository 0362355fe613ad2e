"""Loops over rows that have a place in a table, such as their level of a factor with a million of them."""

cimport cython
from libc.stdint cimport int32_t, uint32_t

from runtime.memory cimport whole_lines
from runtime.pacing cimport answer_signals
from runtime.tasks cimport find_team, pieces, run_tasks

import numpy as np

find_team()

cdef enum:
    PIECE = 16384
    BETWEEN_SIGNALS = (1 << 21) - 1


cdef int require_below(const int32_t[::1] places, Py_ssize_t n_rows, Py_ssize_t size) except -1:
    if places.shape[0] != n_rows or (n_rows and np.asarray(places).view(np.uint32).max() >= size):
        raise ValueError("the places do not fit the rows or the table")
    return 0


ctypedef struct lookup_job:
    const int32_t *places
    const double *multipliers
    const double *table
    double *out
    Py_ssize_t n_rows, n_terms, width


cdef void add_piece(void *context, Py_ssize_t piece, int thread) noexcept nogil:
    cdef const lookup_job *job = <lookup_job *> context
    cdef Py_ssize_t e, t, k, width = job.width, first = piece * PIECE, stop = min(first + PIECE, job.n_rows)
    cdef const int32_t *places
    cdef double multiple
    <void> thread
    for e in range(job.n_terms):
        places = job.places + e * job.n_rows
        if width == 1 and job.multipliers == NULL:
            for t in range(first, stop):
                job.out[t] += job.table[places[t]]
            continue
        for t in range(first, stop):
            multiple = 1 if job.multipliers == NULL else job.multipliers[e * job.n_rows + t]
            for k in range(width):
                job.out[t * width + k] += multiple * job.table[places[t] * width + k]


def add_looked_up(const int32_t[:, ::1] places not None, const double[:, ::1] multipliers,
                  const double[:, ::1] table not None, double[:, ::1] out not None, int n_threads):
    """out[t] += Σ multipliers[e, t] · table[places[e, t]] over the terms e. None stands for ones."""
    cdef lookup_job job
    job.n_terms, job.n_rows, job.width = places.shape[0], out.shape[0], out.shape[1]
    for e in range(job.n_terms):
        require_below(places[e], job.n_rows, table.shape[0])
    if table.shape[1] != job.width or (multipliers is not None and np.shape(multipliers) != np.shape(places)):
        raise ValueError("the table or the multipliers do not fit the output")
    job.places, job.table, job.out = &places[0, 0], &table[0, 0], &out[0, 0]
    job.multipliers = NULL
    if multipliers is not None:
        job.multipliers = &multipliers[0, 0]
    with nogil:
        run_tasks(add_piece, &job, pieces(job.n_rows, PIECE), n_threads)


def add_by_place(const int32_t[::1] places not None, const double[::1] values not None,
                 double[::1] out not None):
    """out[places[t]] += values[t]"""
    cdef Py_ssize_t t
    require_below(places, values.shape[0], out.shape[0])
    with nogil:
        for t in range(places.shape[0]):
            out[places[t]] += values[t]


def note_owners(const int32_t[::1] places not None, const int32_t[::1] codes not None,
                int32_t[::1] owners not None):
    """Each place's owner is the code of its rows, or −1 before the first. Returns False at a second code.

    Rows with a negative code are left out.
    """
    cdef Py_ssize_t t
    require_below(places, codes.shape[0], owners.shape[0])
    for t in range(places.shape[0]):
        if codes[t] >= 0 and owners[places[t]] != codes[t]:
            if owners[places[t]] >= 0:
                return False
            owners[places[t]] = codes[t]
    return True


def find_pairs(const int32_t[::1] first not None, Py_ssize_t n_first, const int32_t[::1] second not None,
               Py_ssize_t n_second):
    """Number the distinct pairs of codes, in the order of the first: each row's pair, and their codes."""
    cdef Py_ssize_t t, i, code, n = first.shape[0], count = 0, begin = 0, opened
    require_below(first, n, n_first)
    require_below(second, n, n_second)
    if n > 0x7fffffff:
        raise ValueError("too many rows")
    cdef uint32_t[::1] ends = np.zeros(n_first + 1, np.uint32)
    cdef int32_t[::1] latest = np.full(n_second, -1, np.int32)
    pairs_array, sorted_array = np.empty(n, np.int32), np.empty(n, np.int32)
    codes_array = np.empty((2, n), np.int32)  # pages beyond the count are never touched
    cdef int32_t[::1] pairs = pairs_array, ordered = sorted_array
    cdef int32_t[:, ::1] codes = codes_array
    with nogil:
        for t in range(n):
            ends[first[t] + 1] += 1
        for code in range(n_first):
            ends[code + 1] += ends[code]
        for t in range(n):  # `pairs` first holds each row's rank
            pairs[t] = ends[first[t]]
            ordered[pairs[t]] = second[t]
            ends[first[t]] += 1
            if t & BETWEEN_SIGNALS == BETWEEN_SIGNALS:
                answer_signals()
        for code in range(n_first):
            opened = count
            for i in range(begin, ends[code]):
                if latest[ordered[i]] < opened:
                    latest[ordered[i]], codes[0, count], codes[1, count] = count, code, ordered[i]
                    count += 1
                ordered[i] = latest[ordered[i]]
            begin = ends[code]
        for t in range(n):
            pairs[t] = ordered[pairs[t]]
    return pairs_array, codes_array[:, :count].copy()


cdef inline int32_t find_root(int32_t *parents, int32_t node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def find_sets(const int32_t[::1] first not None, Py_ssize_t n_first, const int32_t[::1] second not None,
              Py_ssize_t n_second):
    """Pairs of codes are edges. For each first code and then each second, the least node that it reaches."""
    cdef Py_ssize_t t
    cdef int32_t a, b
    require_below(first, first.shape[0], n_first)
    require_below(second, first.shape[0], n_second)
    if n_first + n_second > 0x7fffffff:
        raise ValueError("too many codes")
    result = np.arange(n_first + n_second, dtype=np.int32)
    cdef int32_t[::1] parents = result
    with nogil:
        for t in range(first.shape[0]):
            if parents[first[t]] != parents[n_first + second[t]]:  # most edges soon join nothing new
                a = find_root(&parents[0], first[t])
                b = find_root(&parents[0], <int32_t> (n_first + second[t]))
                parents[max(a, b)] = min(a, b)
        for t in range(parents.shape[0]):
            parents[t] = parents[parents[t]]
    return result


include "graph.pxi"
