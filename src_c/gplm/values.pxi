# The distinct values of columns that have few of them.

cdef enum:
    WAVE_ROWS = 1 << 22  # between two signal checks


@cython.final
@cython.auto_pickle(False)
cdef class Values:
    """A column's values, in the order in which they first occur."""

    cdef value_set known

    def array(self):
        result = np.empty(self.known.count)
        cdef double[::1] out = result
        memcpy(&out[0], self.known.bits, self.known.count * sizeof(double))
        return result


ctypedef struct value_search:
    const cell_kernels *kernels
    column_view column
    value_set *known
    Py_ssize_t first, stop
    int most
    bint has_few


cdef void search_values(void *context, Py_ssize_t task, int thread) noexcept nogil:
    cdef value_search *search = <value_search *> context + task
    <void> thread
    if search.has_few:
        search.has_few = search.kernels.collect(search.column, search.first, search.stop, search.most,
                                                search.known)


def few_values(X, columns, int most, int isa, int n_threads):
    """The Values of each column, or None where there are more than `most`."""
    cdef rows_view rows = view_rows(X)
    cdef Py_ssize_t i, n = len(columns)
    if not all([0 <= column < rows.n_columns for column in columns]):
        raise ValueError("the design reads a column that X does not have")
    found, memory = [Values() for _ in columns], bytearray(n * sizeof(value_search))
    cdef value_search *searches = <value_search *> <char *> memory
    for i in range(n):
        searches[i].kernels, searches[i].column = cell_kernels_for(isa), column_of(&rows, columns[i])
        searches[i].known, searches[i].most = &(<Values> found[i]).known, min(most, MOST_VALUES)
        searches[i].has_few = rows.n_rows > 0
    for first in range(0, rows.n_rows, WAVE_ROWS):
        for i in range(n):
            searches[i].first, searches[i].stop = first, min(first + WAVE_ROWS, rows.n_rows)
        with nogil:
            run_tasks(search_values, searches, n, <int> min(n_threads, n))
        PyErr_CheckSignals()
    return [found[i] if searches[i].has_few else None for i in range(n)]
