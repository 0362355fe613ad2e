# The cells of several fixed factors, as an operator on their effects.

cdef extern from "gplm/elimination.h" nogil:
    ctypedef struct cell_graph:
        const int32_t *starts
        const int32_t *places
        const double *weights
        const double *inverse
        Py_ssize_t n_others

    ctypedef struct elimination_kernels:
        void (*sweep)(const cell_graph *graph, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t width,
                      const double *right, const double *others, double *leading, double *out) noexcept nogil

    const elimination_kernels *elimination_kernels_for(int isa)

cdef enum:
    MOST_PIECES = 16


ctypedef struct sweep_job:
    cell_graph graph
    const elimination_kernels *kernels
    const Py_ssize_t *edges
    const double *right
    const double *others
    double *leading
    double *outs
    Py_ssize_t width, out_stride


cdef void sweep_piece(void *context, Py_ssize_t piece, int thread) noexcept nogil:
    cdef const sweep_job *job = <sweep_job *> context
    <void> thread
    job.kernels.sweep(&job.graph, job.edges[piece], job.edges[piece + 1], job.width, job.right, job.others,
                      job.leading, job.outs + piece * job.out_stride)


@cython.final
@cython.auto_pickle(False)
cdef class Graph:
    """`lengths` are the cells of each leading level. `places` has a row for each cell, below `size`.

    The levels are cut into pieces with sums of their own, by the sizes alone, so threads change no bits.
    """

    cdef const int32_t[::1] starts
    cdef const int32_t[:, ::1] places
    cdef const Py_ssize_t[::1] edges
    cdef Py_ssize_t size

    def __cinit__(self, lengths, const int32_t[:, ::1] places not None, Py_ssize_t size):
        starts = np.cumsum(np.r_[0, lengths])
        if (np.min(lengths, initial=0) < 0 or starts[len(lengths)] != places.shape[0] or places.shape[1] < 1
                or places.shape[0] > 0x7fffffff or np.asarray(places).view(np.uint32).max(initial=0) >= size):
            raise ValueError("the cells do not fit the levels")
        n_pieces = 1
        while 2 * n_pieces <= min(MOST_PIECES, places.shape[0] // (size + 16384)):
            n_pieces *= 2
        edges = np.searchsorted(starts, np.arange(n_pieces) * places.shape[0] // n_pieces)
        self.starts, self.places, self.size = starts.astype(np.int32), places, size
        self.edges = np.r_[edges, len(lengths)].astype(np.intp)

    cdef cell_graph view(self, const double[::1] weights, const double[::1] inverse) except *:
        cdef cell_graph graph
        if weights.shape[0] != self.places.shape[0] or inverse.shape[0] != self.starts.shape[0] - 1:
            raise ValueError("the weights do not fit the cells")
        graph.starts, graph.places, graph.n_others = &self.starts[0], &self.places[0, 0], self.places.shape[1]
        graph.weights, graph.inverse = &weights[0], &inverse[0]
        return graph

    def sweep(self, const double[::1] weights not None, const double[::1] inverse not None,
              const double[:, ::1] right, const double[:, ::1] others not None, int isa, int n_threads):
        """(leading, out), as gplm/elimination.h defines them. Without `right`, the first is None."""
        cdef sweep_job job
        cdef Py_ssize_t width = others.shape[1], n_pieces = self.edges.shape[0] - 1
        cdef double[:, ::1] own
        if (others.shape[0] != self.size or not (width == 1 or (width > 0 and width % 4 == 0))
                or (right is not None and (right.shape[0] != inverse.shape[0] or right.shape[1] != width))):
            raise ValueError("the effects do not fit the cells")
        job.graph, job.edges = self.view(weights, inverse), &self.edges[0]
        job.kernels = elimination_kernels_for(isa)
        job.others, job.width, job.out_stride = &others[0, 0], width, whole_lines(self.size * width)
        job.right, job.leading = NULL, NULL
        leading, outs = None, np.zeros((n_pieces, job.out_stride))
        if right is not None:
            own = leading = np.empty((inverse.shape[0], width))
            job.right, job.leading = &right[0, 0], &own[0, 0]
        own = outs
        job.outs = &own[0, 0]
        with nogil:
            run_tasks(sweep_piece, &job, n_pieces, <int> min(n_threads, n_pieces))
        total = outs[0] if n_pieces == 1 else outs.sum(axis=0)
        return leading, total[:self.size * width].reshape(self.size, width)

    def diagonals(self, const double[::1] weights not None, const double[::1] inverse not None):
        """For each place, Σ weight and Σ weight² · inverse over its cells."""
        cdef cell_graph graph = self.view(weights, inverse)
        cdef Py_ssize_t level, cell, e
        cdef double weight
        cdef double *own
        result = np.zeros((self.size, 2))
        cdef double[:, ::1] out = result
        with nogil:
            for level in range(inverse.shape[0]):
                for cell in range(graph.starts[level], graph.starts[level + 1]):
                    weight = graph.weights[cell]
                    for e in range(graph.n_others):
                        own = &out[graph.places[cell * graph.n_others + e], 0]
                        own[0] += weight
                        own[1] += weight * (weight * graph.inverse[level])
        return result.T
