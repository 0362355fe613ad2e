# How much to do between two signal checks, where the cost of a row depends on the set and the data.

cdef inline double now() except? -1:
    from time import perf_counter
    return perf_counter()


cdef inline Py_ssize_t paced(Py_ssize_t count, double started, Py_ssize_t most) except -1:
    """The units of work that should take 20 ms, given that `count` of them began at `started`."""
    return <Py_ssize_t> max(min(count * 0.02 / max(now() - started, 1e-6), 8.0 * count, <double> most), 1.0)
