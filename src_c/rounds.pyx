"""The learners of simd/rules.h as a parallel prefix scan; simd/scan.h fixes the order of the additions.

Whole blocks are taken in waves that fit the cache. A thread plays its span of one wave while it
prefetches and totals its span of the next, so main memory is read once, beside the arithmetic.
Between waves the totals become bases and the tallies are folded, in round order. Where a
row is so dear that a wave would keep a signal waiting, its blocks are played a slice of rows at a time.
"""

cimport cython
from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN, isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from convex cimport SET_BALL, convex_set, row_cost, set_argmax, set_support, view_set
from outputs cimport output
from pacing cimport now, paced
from rows cimport rows_view, view_rows
from threads cimport allocate, pause, release, whole_lines

from numpy import array, empty


cdef extern from "simd/rules.h" nogil:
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


cdef extern from "simd/scan.h" nogil:
    ctypedef struct tally:
        double loss, bound, switches, max_norm, min_mean

    ctypedef struct block_group:
        const rows_view *rows
        Py_ssize_t first, count, block, n_blocks, ahead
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
    const scan_kernels *scan_kernels_for(int isa)


cdef extern from * nogil:
    """
    #ifdef __GNUC__
    #define take_ticket(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
    #else
    #include <intrin.h>
    #define take_ticket(counter) _InterlockedExchangeAdd(counter, 1)
    #endif
    """
    long take_ticket(long *counter)


cdef enum:
    SPAN_VALUES = 1 << 17  # of one thread in one wave
    SLICE_VALUES = 1 << 24  # of one thread between two signal checks, at most
    THREAD_VALUES = 1 << 16  # the least that is worth a thread
    WAVES_PER_SIGNAL_CHECK = 64  # at most


REGULARISED, SHRUNKEN = RULE_REGULARISED, RULE_SHRUNKEN

cdef double NORM_SLACK = 1 + 1e-6  # losses that were normalised in float32 are within their scale


cpdef Py_ssize_t block_rounds(Py_ssize_t d) noexcept nogil:
    """The length of a block. Saved states depend on it, so it is part of their format."""
    return 512 if d <= 8 else 128 if d <= 32 else 64 if d <= 128 else 32


ctypedef struct account:
    int64_t n_rounds
    tally closed, current  # of the finished blocks, and of the block in play
    double *base
    double *lost  # what rounding has dropped from each entry of `base`, and then from the closed loss
    double *partial


ctypedef struct claims:  # on the groups of one span
    long n_taken, n_stolen
    char own_lines[112]


ctypedef struct game:
    const scan_kernels *kernels
    const convex_set *shape
    const decision_rule *rule
    account *books
    rows_view rows
    int64_t rounds_before  # row 0
    Py_ssize_t block, slice_rows, span_blocks, scratch_stride, thetas_offset
    double *weights  # the recorded paths, or NULL
    double *regrets
    double *losses
    double *scratch
    # The wave in play starts at row `first`, and the next one follows it. Each block has played `done` rows.
    Py_ssize_t first, done, n_playing, n_next
    claims *spans
    double *bases
    double *partials  # NULL unless blocks are sliced
    double *totals  # of the next wave
    double *best  # the best loss after each round, while regrets are recorded
    tally *tallies


cdef inline tally no_rounds() noexcept nogil:
    return tally(loss=0, bound=0, switches=0, max_norm=0, min_mean=INFINITY)


cdef inline void add_tally(tally *total, const tally *part) noexcept nogil:
    total.loss += part.loss
    total.bound += part.bound
    total.switches += part.switches
    total.max_norm = max(total.max_norm, part.max_norm)
    total.min_mean = min(total.min_mean, part.min_mean)


cdef inline void add_keeping_digits(double *total, double *lost, double part) noexcept nogil:
    """Knuth's two-sum. Regret is the small difference of two totals, so their error must not grow with T."""
    cdef double rounded = total[0] + part
    cdef double taken = rounded - total[0]
    cdef double rest = lost[0] + ((total[0] - (rounded - taken)) + (part - taken))
    total[0] = rounded + rest
    lost[0] = rest - (total[0] - rounded)


cdef inline void close_block(account *books, Py_ssize_t d, const tally *block) noexcept nogil:
    cdef double loss = books.closed.loss
    add_keeping_digits(&loss, books.lost + d, block.loss)
    add_tally(&books.closed, block)
    books.closed.loss = loss


cdef bint play_group(const game *job, block_group *group, double *scratch) noexcept nogil:
    """Returns whether the totals ahead were found too."""
    cdef Py_ssize_t b, t, row, d = job.shape.dim
    cdef const double *theta
    group.rows, group.block, group.rounds_before = &job.rows, job.block, job.rounds_before + group.first
    group.thetas = scratch + job.thetas_offset if job.weights or job.regrets else NULL
    group.paid = job.regrets + group.first if job.regrets else NULL
    group.losses = job.losses + group.first if job.losses else NULL
    cdef bint totalled = job.kernels.play(job.shape, job.rule, group, scratch)
    if group.thetas == NULL:
        return totalled
    for b in range(group.n_blocks):
        for t in range(group.count):
            row, theta = group.first + b * job.block + t, group.thetas + (b * (group.count + 1) + t) * d
            if job.weights:
                rule_decide(job.rule, job.shape, theta, job.rounds_before + row, job.weights + row * d)
            if job.regrets:
                job.best[row - job.first] = 0 - set_support(job.shape, theta + d)
    return totalled


cdef void finish_regrets(const game *job, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    """Turn the losses within one block into regrets, once the blocks before it are closed."""
    cdef Py_ssize_t row
    cdef double earlier = job.books.closed.loss
    if job.regrets:
        for row in range(first, first + count):
            job.regrets[row] = (earlier + job.regrets[row]) - job.best[row - job.first]
            if not isfinite(job.regrets[row]):
                job.books.closed.loss = NAN


cdef void restate_regret(const game *job, Py_ssize_t row, const double *base) noexcept nogil:
    """Closing a block restores dropped digits, so its last regret is taken from the closed totals."""
    cdef Py_ssize_t c
    cdef double *theta = job.books.partial + job.shape.dim
    if job.regrets:
        for c in range(job.shape.dim):
            theta[c] = 0 - base[c]
        job.regrets[row] = job.books.closed.loss + set_support(job.shape, theta)


cdef void play_part(game *job, Py_ssize_t count) noexcept nogil:
    """Play the next `count` rows, which lie within one block."""
    cdef account *books = job.books
    cdef block_group group
    cdef Py_ssize_t c
    group.first, group.count, group.n_blocks, group.ahead = job.first, count, 1, 0
    group.bases, group.partial, group.tallies = books.base, books.partial, &books.current
    group.totals = NULL
    play_group(job, &group, job.scratch)
    finish_regrets(job, job.first, count)
    job.first += count
    if (job.rounds_before + job.first) % job.block == 0:
        close_block(books, job.shape.dim, &books.current)
        books.current = no_rounds()
        for c in range(job.shape.dim):
            add_keeping_digits(books.base + c, books.lost + c, books.partial[c])
            books.partial[c] = 0
        restate_regret(job, job.first - 1, books.base)


cdef int play_parts(game *job, Py_ssize_t stop) except -1:
    """Play up to row `stop`, which is within the present block."""
    while job.first < stop:
        with nogil:
            play_part(job, min(job.slice_rows, stop - job.first))
        if job.first < stop:
            pause(job.first, job.rows.n_rows)
    return 0


cdef void play_and_total(const game *job, Py_ssize_t b, Py_ssize_t then, double *scratch) noexcept nogil:
    """Play the group from block b on, and total its like in the next wave. Block `then` will follow."""
    cdef Py_ssize_t i, row, upcoming, d = job.shape.dim, lanes = job.kernels.lanes
    cdef block_group group
    if b < job.n_playing:
        group.first, group.n_blocks = job.first + b * job.block + job.done, min(lanes, job.n_playing - b)
        group.count = min(job.slice_rows, job.block - job.done)
        group.ahead = job.n_playing * job.block if b < job.n_next else 0
        group.bases, group.tallies = job.bases + b * d, job.tallies + b
        group.partial = job.partials + b * d if job.partials else NULL
        group.totals = job.totals + b * d if b + lanes <= job.n_next and not job.partials else NULL
        if job.done == 0:
            for i in range(group.n_blocks):
                group.tallies[i] = no_rounds()
            if group.partial:
                memset(group.partial, 0, group.n_blocks * d * sizeof(double))
        if play_group(job, &group, scratch):
            return
    if b < job.n_next and job.done == 0:
        row = job.first + (job.n_playing + b) * job.block
        upcoming = row + (then - b) * job.block
        job.kernels.total(&job.rows, row, job.block, min(lanes, job.n_next - b),
                          upcoming if 0 <= upcoming < job.rows.n_rows else row, job.totals + b * d, scratch)


cdef void play_spans(const game *job, Py_ssize_t own, int n_threads) noexcept nogil:
    """Play one's own span from its start, then what is left of the next few from their ends. A slow core
    thus gives up much the same groups in every wave, and each stays with the cache that totalled it."""
    cdef double *scratch = job.scratch + own * job.scratch_stride
    cdef Py_ssize_t i, span, lanes = job.kernels.lanes, n_groups = job.span_blocks // lanes
    cdef Py_ssize_t first = own * job.span_blocks, b = first, restart = first + job.n_next
    while take_ticket(&job.spans[own].n_taken) < n_groups:
        play_and_total(job, b, b + lanes if b + lanes < first + job.span_blocks else restart, scratch)
        b += lanes
    for i in range(1, min(n_threads, 4)):
        span = (own + i) % n_threads
        while take_ticket(&job.spans[span].n_taken) < n_groups:
            b = (span + 1) * job.span_blocks - (take_ticket(&job.spans[span].n_stolen) + 1) * lanes
            play_and_total(job, b, restart, scratch)


cdef void play_wave(game *job, Py_ssize_t stop, int n_threads) noexcept nogil:
    """Play the present wave, or its next slice, and prepare the next wave, which ends by row `stop`."""
    cdef Py_ssize_t span, b, c, d = job.shape.dim
    cdef double *base = job.books.base
    job.n_next = min((stop - job.first) // job.block - job.n_playing, n_threads * job.span_blocks)
    for span in range(n_threads):
        job.spans[span].n_taken = job.spans[span].n_stolen = 0
    if n_threads == 1:
        play_spans(job, 0, 1)
    else:
        for span in prange(n_threads, num_threads=n_threads, schedule="static"):
            play_spans(job, span, n_threads)
    if job.n_playing and job.done + job.slice_rows < job.block:
        job.done += job.slice_rows
        return
    job.done = 0
    for b in range(job.n_playing):
        finish_regrets(job, job.first + b * job.block, job.block)
        close_block(job.books, d, job.tallies + b)
        restate_regret(job, job.first + (b + 1) * job.block - 1,
                       job.bases + (b + 1) * d if b + 1 < job.n_playing else base)
    for b in range(job.n_next):
        for c in range(d):
            job.bases[b * d + c] = base[c]
            add_keeping_digits(base + c, job.books.lost + c, job.totals[b * d + c])
    job.first += job.n_playing * job.block
    job.n_playing = job.n_next


cdef int play_rows(game *job, Py_ssize_t cost, int n_threads) except -1:
    cdef Py_ssize_t d = job.shape.dim, n = job.rows.n_rows, lanes = job.kernels.lanes, block = block_rounds(d)
    cdef Py_ssize_t head = min((block - job.rounds_before % block) % block, n)
    cdef Py_ssize_t n_blocks = (n - head) // block, stop = head + n_blocks * block
    cdef Py_ssize_t wave_blocks, sums_size, spans_size, tallies_size, best_size, _wave, n_waves = 2
    cdef double started
    job.block, job.first, job.done, job.n_playing = block, 0, 0, 0
    job.slice_rows = max(SLICE_VALUES // (lanes * cost), 1)
    job.span_blocks = max(SPAN_VALUES // (lanes * block * cost), 1) * lanes
    n_threads = <int> max(min(n_threads, n // max(THREAD_VALUES // cost, 1), n_blocks // lanes), 1)
    job.span_blocks = min(job.span_blocks, (max(n_blocks - 1, 0) // (n_threads * lanes) + 1) * lanes)
    wave_blocks = min(n_threads * job.span_blocks, n_blocks)
    job.thetas_offset = job.scratch_stride = whole_lines(scan_scratch(lanes, d, n))
    if job.weights or job.regrets:
        job.scratch_stride += whole_lines(max(min(lanes, n_blocks), 1) * (min(block, n) + 1) * d)
    sums_size = whole_lines(wave_blocks * d)
    tallies_size = whole_lines(wave_blocks * <Py_ssize_t> (sizeof(tally) // sizeof(double)))
    best_size = max(wave_blocks, 1) * block if job.regrets else 0
    spans_size = whole_lines(n_threads * <Py_ssize_t> (sizeof(claims) // sizeof(double)))
    job.scratch = allocate(
        1, n_threads * job.scratch_stride + spans_size + 3 * sums_size + tallies_size + best_size
    )
    job.spans = <claims *> (job.scratch + n_threads * job.scratch_stride)
    job.bases = <double *> job.spans + spans_size
    job.partials = job.bases + sums_size if job.slice_rows < block else NULL
    job.totals = job.bases + 2 * sums_size
    job.tallies = <tally *> (job.totals + sums_size)
    job.best = job.totals + sums_size + tallies_size
    try:
        if n == 1:  # too short to be worth giving up the GIL
            play_part(job, 1)
            return 0
        play_parts(job, head)
        while job.first < stop:
            started = now()
            with nogil:
                for _wave in range(n_waves):
                    if job.first < stop:
                        play_wave(job, stop, n_threads)
            n_waves = paced(n_waves, started, WAVES_PER_SIGNAL_CHECK)
            pause(job.first, stop)
        play_parts(job, n)
    finally:
        release(job.scratch)
    return 0


@cython.final
@cython.auto_pickle(False)
cdef class Ledger:
    """Everything that a learner keeps of the rounds so far. It never changes; playing makes a new one.

    `rule` is (kind, max_norm, horizon), or None to follow the leader.
    """

    cdef tuple description
    cdef convex_set shape
    cdef decision_rule rule
    cdef account books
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
        self.books.closed = self.books.current = no_rounds()
        memset(self.books.base, 0, (4 * d + 1) * sizeof(double))
        if saved is not None:
            base, lost, partial = (array(saved[name], dtype=float) for name in ("base", "lost", "partial"))
            if base.shape[0] != d or lost.shape[0] != d + 1 or partial.shape[0] != d or saved["n_rounds"] < 0:
                raise ValueError("the saved rounds do not fit the set")
            memcpy(self.books.base, &base[0], d * sizeof(double))
            memcpy(self.books.lost, &lost[0], (d + 1) * sizeof(double))
            memcpy(self.books.partial, &partial[0], d * sizeof(double))
            self.books.n_rounds = saved["n_rounds"]
            self.books.closed, self.books.current = saved["closed"], saved["current"]
            self.settle()

    def __dealloc__(self):
        release(self.books.base)

    cdef int make_room(self) except -1:
        self.books.base = allocate(1, 4 * self.shape.dim + 1)  # base, lost, partial, θ = −(base + partial)
        self.books.lost = self.books.base + self.shape.dim
        self.books.partial = self.books.lost + self.shape.dim + 1
        return 0

    cdef bint settle(self) noexcept:
        """Derive θ and the best loss, and say whether all is finite."""
        cdef Py_ssize_t c
        cdef double *theta = self.books.partial + self.shape.dim
        cdef bint finite = True
        cdef bint projects = self.rule.kind == RULE_REGULARISED and self.shape.kind != SET_BALL
        cdef double step = regularised_step(&self.rule, self.books.n_rounds) if projects else 1
        for c in range(self.shape.dim):
            theta[c] = 0 - (self.books.base[c] + self.books.partial[c])
            finite &= isfinite(theta[c] * step) != 0
        self.best_loss = 0 - set_support(&self.shape, theta)
        return finite and isfinite(self.books.closed.loss + self.books.current.loss - self.best_loss)

    def saved(self):
        cdef Py_ssize_t d = self.shape.dim
        base, lost, partial = empty(d), empty(d + 1), empty(d)
        memcpy(output(base, d), self.books.base, d * sizeof(double))
        memcpy(output(lost, d + 1), self.books.lost, (d + 1) * sizeof(double))
        memcpy(output(partial, d), self.books.partial, d * sizeof(double))
        return {"n_rounds": self.books.n_rounds, "base": base, "lost": lost, "partial": partial,
                "closed": self.books.closed, "current": self.books.current}

    @property
    def n_rounds(self):
        return self.books.n_rounds

    @property
    def loss(self):
        return self.books.closed.loss + self.books.current.loss

    @property
    def statistics(self):
        """The tally of all rounds, as a dict."""
        cdef tally total = self.books.closed
        add_tally(&total, &self.books.current)
        return total

    cdef bint over_scale(self) noexcept:
        return max(self.books.closed.max_norm, self.books.current.max_norm) > self.rule.max_norm * NORM_SLACK

    cdef bint breaks_assumption(self) noexcept:
        return self.over_scale() or self.books.n_rounds > self.rule.horizon

    @property
    def exceeds_max_norm(self):
        return self.over_scale()

    def decision(self):
        w = empty(self.shape.dim)
        rule_decide(&self.rule, &self.shape, self.books.partial + self.shape.dim, self.books.n_rounds,
                    output(w, self.shape.dim))
        return w

    def leader(self):
        """The best fixed point so far."""
        w = empty(self.shape.dim)
        set_argmax(&self.shape, self.books.partial + self.shape.dim, output(w, self.shape.dim))
        return w

    def played(self, rows, int isa, int n_threads, weights=None, regrets=None, losses=None):
        """The ledger after `rows`, or None if a sum is not finite. Fills the paths that are given."""
        cdef game job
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
        cdef game job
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

    cdef Ledger after(self, game *job, int isa, int n_threads):
        cdef Ledger new = Ledger.__new__(Ledger)  # skips reading the description again
        new.description, new.shape, new.rule = self.description, self.shape, self.rule
        new.make_room()
        memcpy(new.books.base, self.books.base, (3 * self.shape.dim + 1) * sizeof(double))
        new.books.closed, new.books.current = self.books.closed, self.books.current
        new.books.n_rounds = self.books.n_rounds + job.rows.n_rows
        job.kernels, job.shape, job.books = scan_kernels_for(isa), &self.shape, &new.books
        job.rule, job.rounds_before = &self.rule, self.books.n_rounds
        cdef bint projects = self.rule.kind == RULE_REGULARISED
        play_rows(job, row_cost(self.description, projects) if job.rows.n_rows > 1 else 1, n_threads)
        return new if new.settle() else None
