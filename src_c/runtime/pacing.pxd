# Answering signals, and how much to do between two checks.

from cpython.exc cimport PyErr_CheckSignals


cdef inline int pause(Py_ssize_t n_done, Py_ssize_t n_rows) except -1:
    """Between two waves of work: answer signals, and move the progress bar if there is one."""
    PyErr_CheckSignals()
    if n_done < n_rows:
        from instfast._native.machine import rows_listener
        listener = rows_listener.get()
        if listener is not None:
            listener(n_done)
    return 0


cdef inline int answer_signals() except -1 nogil:
    with gil:
        PyErr_CheckSignals()
    return 0


cdef inline double now() except? -1:
    from time import perf_counter
    return perf_counter()


cdef inline Py_ssize_t paced(Py_ssize_t count, double started, Py_ssize_t most) except -1:
    """The units of work that should take 20 ms, given that `count` of them began at `started`."""
    return <Py_ssize_t> max(min(count * 0.02 / max(now() - started, 1e-6), 8.0 * count, <double> most), 1.0)
