# The pass of sums.pxi by way of tables (gplm/cells.h), for one predictor. terms/_table_plan.py plans them.

cdef enum:  # the kinds of axis
    EVALUATED, LEVELS, VALUES, BINNED, LOOKED_UP

cdef enum:  # the weights of tables
    BY_CURVATURE, BY_SCORE, BY_SQUARED_SCORE, BY_PRESENCE

cdef enum:
    DENSE_AXIS = -1
    MOST_CELLS = 1 << 24
    UNKNOWN_ROWS = N_TOTALS  # after the totals: not zero if some row had no code

AXES = {"evaluated": EVALUATED, "levels": LEVELS, "values": VALUES, "binned": BINNED, "looked up": LOOKED_UP}
WEIGHTS = {"curvature": BY_CURVATURE, "score": BY_SCORE, "squared score": BY_SQUARED_SCORE,
           "presence": BY_PRESENCE}
AXIS_LIMIT = MOST_AXES


ctypedef struct table_axis:
    int kind, size, width
    int source  # a column of X; the axis of values at which it is looked up; or its first sparse column
    bint is_used
    const value_set *known
    const int *first
    const double *values  # or the edges of bins


ctypedef struct table_job:
    design_job filling  # its sparse terms are the evaluated axes
    design_job dense  # the same without them
    const cell_kernels *kernels
    const table_axis *axes
    const table_group *groups
    const double *predictors  # the cells that give the sparse columns' part of η
    Py_ssize_t n_axes, n_groups, first_dense, first_cell
    bint with_dense, with_squares, with_presence


ctypedef struct table_spread:
    Py_ssize_t first_loop, first_cell, first_sum
    bint is_score


cdef bint fill_axes(const table_job *job, Py_ssize_t first, Py_ssize_t count, row_axes *axes) noexcept nogil:
    """Returns whether some row has no code."""
    cdef const table_axis *axis
    cdef sparse_term *terms = axes.terms
    cdef column_view column
    cdef double x[BASIS_ROWS]
    cdef Py_ssize_t i, t
    cdef bint unknown = False
    for i in range(job.n_axes):
        axis = job.axes + i
        if not axis.is_used:
            continue
        if axis.kind == EVALUATED:
            for t in range(count):
                terms[i].first[t] -= axis.source
        elif axis.kind == LOOKED_UP:
            job.kernels.look_up(terms[axis.source].first, count, axis.first, axis.values, axis.width,
                                terms + i)
        else:
            column = column_of(&job.dense.X, axis.source)
            if axis.kind == LEVELS:
                unknown |= job.kernels.code_levels(column, first, count, axis.size, terms[i].first)
            elif axis.kind == VALUES:
                unknown |= job.kernels.code_values(column, first, count, axis.known, terms[i].first)
            else:
                read_column(column, first, count, 0, x)
                job.dense.bases.locate(x, count, axis.values, axis.size, terms[i].first)
        job.kernels.shorten(terms + i, axes.firsts[i])
    return unknown


cdef void tabulate_segment(const void *context, Py_ssize_t first, Py_ssize_t stop, double *scratch,
                           double *totals) noexcept nogil:
    cdef const table_job *job = <const table_job *> context
    cdef const design_job *dense = &job.dense
    cdef const table_group *group
    cdef const double *weights[BY_PRESENCE + 1]
    cdef double squares[BASIS_ROWS]
    cdef double presence[BASIS_ROWS]
    cdef Py_ssize_t i
    cdef block rows = carve(&job.filling, scratch)
    cdef row_axes axes
    axes.terms, axes.firsts = rows.terms, <uint16_t (*)[BASIS_ROWS]> (rows.terms + job.n_axes)
    weights[BY_CURVATURE], weights[BY_SCORE] = rows.curvature, rows.score
    weights[BY_SQUARED_SCORE], weights[BY_PRESENCE] = squares, presence
    for i in range(job.n_axes):  # the places of a whole block are computed, however short it is
        memset(rows.terms[i].first, 0, sizeof(rows.terms[i].first))
    while first < stop:
        fill_block(&job.filling, first, stop, &rows)
        totals[UNKNOWN_ROWS] += fill_axes(job, first, rows.count, &axes)
        combine(dense, &rows, rows.eta)
        for i in range(job.n_groups if job.predictors != NULL else 0):
            if job.groups[i].weight == BY_SCORE:
                job.kernels.gather(job.groups + i, &axes, rows.count, job.predictors, rows.eta)
        evaluate_block(dense, first, &rows, totals)
        if job.with_squares:
            dense.panel.multiply(rows.score, rows.score, 1, squares, dense.stride, rows.length)
        for i in range(rows.count if job.with_presence else 0):
            presence[i] = rows.working[WEIGHT * dense.stride + i] > 0
        if job.with_dense:
            transpose_dense(dense, &rows)
        if dense.with_gramian and dense.design.n_dense > 1:
            add_dense(dense, &rows, weights[BY_SQUARED_SCORE if dense.squared_scores else BY_CURVATURE],
                      rows.score, totals + job.first_dense)
        for i in range(job.n_groups):
            group = job.groups + i
            job.kernels.scatter(group, &axes, rows.count, weights[group.weight], rows.extra,
                                dense.dense_stride, totals + job.first_cell)
        first += rows.count


cdef int require_fit(bint condition) except -1:
    if not condition:
        raise ValueError("the tables do not fit the design")
    return 0


@cython.final
@cython.auto_pickle(False)
cdef class Tabulation:
    """The products of `design` are single margins, which are the first of the `axes`.

    An axis is (kind, size, source, contents). A group is (weight, valued axes, the keys of each table). A
    spread is (table, first sum, {place of an axis in the table: its stride in the sums}, [(looked-up axis,
    stride)]), with the tables counted through all the groups.
    """

    cdef Design design
    cdef list alive, tables
    cdef bytearray axis_memory, group_memory, spread_memory, loop_memory
    cdef table_job job
    cdef Py_ssize_t n_cells, n_sums, n_spreads, n_loops, dense_width

    def __cinit__(self, Design design not None, axes, groups, spreads, Py_ssize_t n_sums):
        cdef Py_ssize_t i
        self.design, self.alive, self.tables, self.n_sums = design, [], [], n_sums
        self.dense_width = 4 if design.design.n_dense <= 4 else panel_length(design.design.n_dense)
        require_fit(design.design.n_terms == design.design.n_margins <= len(axes))
        self.axis_memory = bytearray(len(axes) * sizeof(table_axis))
        self.group_memory = bytearray(len(groups) * sizeof(table_group))
        self.spread_memory = bytearray(len(spreads) * sizeof(table_spread))
        self.job.axes = <table_axis *> <char *> self.axis_memory
        self.job.groups = <table_group *> <char *> self.group_memory
        for kind, size, source, contents in axes:
            self.add_axis(kind, size, source, contents)
        for weight, valued, keys in groups:
            self.add_group(weight, valued, keys)
        for i in range(self.job.n_axes):
            if self.job.axes[i].kind == LOOKED_UP and self.job.axes[i].is_used:
                self.axis(self.job.axes[i].source).is_used = True
        n_loops = sum([1 + len(self.tables[table][2]) + len(looked_up) for table, _, _, looked_up in spreads])
        self.loop_memory = bytearray(n_loops * sizeof(spread_loop))
        for table, first_sum, strides, looked_up in spreads:
            self.add_spread(table, first_sum, strides, looked_up)

    cdef table_axis *axis(self, Py_ssize_t index) except NULL:
        require_fit(0 <= index < self.job.n_axes)
        return <table_axis *> self.job.axes + index

    cdef int add_axis(self, int kind, int size, int source, contents) except -1:
        cdef Py_ssize_t index = self.job.n_axes
        cdef table_axis *axis = <table_axis *> self.job.axes + index
        cdef const int64_t *margin
        cdef const int[::1] first
        cdef const double[::1] values
        axis.kind, axis.size, axis.source = kind, size, source
        require_fit(0 <= kind <= LOOKED_UP and 0 < size <= MAX_COLUMNS and source >= 0)
        require_fit((kind == EVALUATED) == (index < self.design.design.n_terms))
        if kind == EVALUATED:
            margin = self.design.design.margins + N_FIELDS * index
            require_fit(size == margin[SIZE] and margin[KIND] != INDICATORS)
            axis.width = 1 if margin[KIND] == NUMBER else 4
            axis.source = self.job.axes[index - 1].source + self.job.axes[index - 1].size if index else 0
        elif kind == VALUES:
            require_fit(isinstance(contents, Values))
            axis.known = &(<Values> contents).known
            require_fit(size == axis.known.count)
        elif kind == BINNED:
            contents = values = np.array(contents, dtype=np.float64)
            require_fit(size == values.shape[0])
            axis.values = &values[0]
        elif kind == LOOKED_UP:
            axis.width, places = contents[0], np.array(contents[1], dtype=np.intc)
            first, values = places, np.array(contents[2], dtype=np.float64).ravel()
            require_fit(axis.width in (0, 1, 4) and self.axis(source).kind == VALUES
                        and self.axis(source).size == first.shape[0]
                        and values.shape[0] == 4 * first.shape[0] * (axis.width > 0)
                        and 0 <= places.min() <= places.max() <= size - max(axis.width, 1))
            axis.first, axis.values, contents = &first[0], &values[0] if axis.width else NULL, (first, values)
        self.alive.append(contents)
        self.job.n_axes += 1
        return 0

    cdef int add_group(self, int weight, tuple valued, keys) except -1:
        cdef table_group *group = <table_group *> self.job.groups + self.job.n_groups
        cdef cell_table *table
        cdef Py_ssize_t i, stride
        if DENSE_AXIS in valued:
            valued, group.dense_width, self.job.with_dense = valued[:len(valued) - 1], self.dense_width, True
        widths = [self.axis(index).width for index in valued]
        require_fit(0 <= weight <= BY_PRESENCE and 0 < len(keys) <= GROUP_TABLES and 0 not in widths
                    and widths == sorted(widths) and not (weight == BY_SCORE and group.dense_width))
        group.weight, group.n_tables, group.n_valued = weight, len(keys), len(valued)
        self.job.with_squares |= weight == BY_SQUARED_SCORE
        self.job.with_presence |= weight == BY_PRESENCE
        table = group.tables
        for own in keys:
            axes, stride = own + valued, max(group.dense_width, 1)
            require_fit(len(axes) <= MOST_AXES and not any([self.axis(index).width for index in own]))
            layout = [(DENSE_AXIS, self.design.design.n_dense, 1)] if group.dense_width else []
            table.start, table.n_axes = self.n_cells, len(axes)
            for i in reversed(range(len(axes))):
                table.axes[i], table.strides[i], self.axis(axes[i]).is_used = axes[i], stride, True
                if i >= len(own):
                    group.valued[i - len(own)], group.steps[i - len(own)] = axes[i], stride
                layout.append((axes[i], self.axis(axes[i]).size, stride))
                stride *= self.axis(axes[i]).size
                require_fit(self.n_cells + stride <= MOST_CELLS)
            table.size = stride
            self.tables.append((weight, self.n_cells, layout[::-1]))
            self.n_cells += panel_length(stride)
            table += 1
        self.job.n_groups += 1
        return 0

    cdef spread_loop *add_loop(self, Py_ssize_t size, Py_ssize_t cell_stride,
                               Py_ssize_t sum_stride) except NULL:
        require_fit((self.n_loops + 1) * sizeof(spread_loop) <= <size_t> len(self.loop_memory))
        require_fit(0 <= sum_stride < self.n_sums)
        cdef spread_loop *loop = <spread_loop *> <char *> self.loop_memory + self.n_loops
        loop.size, loop.cell_stride, loop.sum_stride = size, cell_stride, sum_stride
        self.n_loops += 1
        return loop

    cdef int add_spread(self, table, Py_ssize_t first_sum, dict strides, looked_up) except -1:
        """The loops over values come first, each with its margins, and then the others by their length."""
        cdef table_spread *own = <table_spread *> <char *> self.spread_memory + self.n_spreads
        cdef const table_axis *margin
        cdef spread_loop *loop
        weight, own.first_cell, layout = self.tables[table]
        own.first_loop, own.first_sum, own.is_score = self.n_loops, first_sum, weight == BY_SCORE
        sources, last_sum, loops = [self.axis(index).source for index, _ in looked_up], first_sum, []
        for place, (index, size, stride) in enumerate(layout):
            loops.append((index not in sources, size, index, stride, strides.get(place, 0)))
        loop = self.add_loop(1, 0, 0)
        for _, size, index, stride, sum_stride in sorted(loops):
            loop = self.add_loop(size, stride, sum_stride)
            last_sum += (size - 1) * sum_stride
            for margin_index, sum_stride in looked_up:
                margin = self.axis(margin_index)
                require_fit(margin.kind == LOOKED_UP)
                if margin.source == index:
                    loop = self.add_loop(max(margin.width, 1), 0, sum_stride)
                    loop.first, loop.values = margin.first, margin.values
                    last_sum += (margin.size - 1) * sum_stride
        require_fit(0 <= first_sum <= last_sum < self.n_sums)
        loop.is_last = True
        self.n_spreads += 1
        return 0

    cdef void spread_all(self, double *cells, double *sums, bint backwards) noexcept:
        cdef const table_spread *spreads = <table_spread *> <char *> self.spread_memory
        cdef const spread_loop *loops = <spread_loop *> <char *> self.loop_memory
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.n_spreads):
                if spreads[i].is_score or not backwards:
                    spread(loops + spreads[i].first_loop, 0, 1, cells + spreads[i].first_cell,
                           sums + spreads[i].first_sum, backwards)

    def sums(self, X, y, weight, dense_coefficients, double[::1] coefficients, loss, bint squared_scores,
             bint with_gramian, double row_cost, int isa, int n_threads):
        """The totals, the dense columns' Gramian and score, and the spread sums; None if a row has no code.

        `coefficients` are laid out as those sums, each in the place of its score. None stands for zeros. If
        the intercept is the only dense column, its sums are left to the tables.
        """
        cdef table_job job = self.job
        cdef Py_ssize_t starts[END + 1]
        cdef Py_ssize_t i, longest, n_segments
        cdef double[::1] predictors, cells, sums
        cdef segment_sum work
        job.filling, job.kernels = self.design.prepare(X, isa), cell_kernels_for(isa)
        for i in range(job.n_axes):
            if job.axes[i].kind not in (EVALUATED, LOOKED_UP):
                require_fit(job.axes[i].source < job.filling.X.n_columns)
        padded = np.append(dense_coefficients, np.zeros(job.filling.design.n_sparse))
        _alive = self.design.attach(&job.filling, padded)
        attach_response(&job.filling, y, weight, loss)
        job.filling.squared_scores, job.filling.with_gramian = squared_scores, with_gramian
        job.dense, job.with_squares = job.filling, job.with_squares or squared_scores
        job.dense.design.n_terms = job.dense.design.n_sparse = job.dense.design.n_bins = 0
        locate_sums(&job.dense, starts)
        job.first_dense = panel_length(UNKNOWN_ROWS + 1)
        job.first_cell = job.first_dense + starts[END]
        if coefficients is not None:
            require_fit(coefficients.shape[0] == self.n_sums)
            predictors = np.zeros(self.n_cells)
            job.predictors = &predictors[0]
            self.spread_all(&predictors[0], &coefficients[0], True)

        work.function, work.job, work.n_rows = tabulate_segment, &job, job.dense.X.n_rows
        work.n_sums, work.row_cost = job.first_cell + self.n_cells, row_cost
        work.scratch_size = scratch_size(&job.filling)
        work.scratch_size += job.n_axes * (sizeof(sparse_term) + 2 * BASIS_ROWS) // 8
        # Equal segments, in fours, that are long enough to hide the folding of their cells.
        longest = <Py_ssize_t> min(max(600 * self.n_cells / row_cost, 16384), 65536, 8e8 / row_cost)
        n_segments = 4 * pieces(work.n_rows, 4 * max(longest, BASIS_ROWS))
        work.block_rows = BASIS_ROWS * max(pieces(work.n_rows, BASIS_ROWS * max(n_segments, 1)), 1)
        found, result = np.empty(work.n_sums), np.zeros(self.n_sums)
        cells, sums = found, result
        sum_segments(&work, n_threads, &cells[0])
        if cells[UNKNOWN_ROWS]:
            return None
        self.spread_all(&cells[job.first_cell], &sums[0], False)
        gramian, score, _, _ = unpack_pair(&job.dense, starts, found[job.first_dense:job.first_cell])
        return found[:N_TOTALS].copy(), gramian, score, result
