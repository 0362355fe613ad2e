# The bases of partially linear models; gplm/bases.h describes them.

cdef extern from "gplm/bases.h" nogil:
    enum:
        BASIS_ROWS
        KERNEL_RBF
        KERNEL_MATERN_5

    ctypedef struct sparse_term:
        double values[BASIS_ROWS][4]
        int first[BASIS_ROWS]
        int width

    ctypedef struct sparse_sums:
        Py_ssize_t size, dense_stride
        double *score
        double *count
        double *with_dense
        double *with_sparse

    ctypedef struct bin_sums:
        Py_ssize_t dense_stride, stride
        double *first

    ctypedef struct basis_kernels:
        void (*spline)(const double *position, Py_ssize_t count, int n_basis, int offset,
                       sparse_term *term) noexcept nogil
        void (*uneven_spline)(const double *x, Py_ssize_t count, const double *table, int n_basis, int offset,
                              sparse_term *term) noexcept nogil
        void (*factor)(const double *codes, Py_ssize_t count, int n_levels, int offset,
                       sparse_term *term) noexcept nogil
        void (*number)(const double *x, Py_ssize_t count, int offset, sparse_term *term) noexcept nogil
        void (*wrap)(double *x, Py_ssize_t count, double low, double period) noexcept nogil
        void (*multiply_out)(const sparse_term *margin, int step, Py_ssize_t count, sparse_term *terms,
                             Py_ssize_t n_terms) noexcept nogil
        void (*kernel)(int kind, const double *inputs, Py_ssize_t n_inputs, const double *centres,
                       Py_ssize_t n_centres, double *out, Py_ssize_t stride, Py_ssize_t length) noexcept nogil
        void (*combine)(const sparse_term *term, Py_ssize_t count, const double *coefficients,
                        double *out) noexcept nogil
        void (*combine_row)(const sparse_term *terms, Py_ssize_t n_terms, Py_ssize_t t, const double *dense,
                            Py_ssize_t n_dense, Py_ssize_t stride, const double *matrix, Py_ssize_t width,
                            double *out) noexcept nogil
        void (*add_scaled)(double multiple, const double *a, Py_ssize_t length, double *out) noexcept nogil
        void (*add_product)(double multiple, const double *a, const double *b, Py_ssize_t width,
                            double *out) noexcept nogil
        void (*accumulate)(const sparse_term *terms, Py_ssize_t n_terms, Py_ssize_t count,
                           const double *dense, Py_ssize_t n_dense, const double *curvature,
                           const double *score, const double *weight, const sparse_sums *sums) noexcept nogil
        void (*add_to_bins)(const double *x, const double *edges, int n_bins, const sparse_term *terms,
                            Py_ssize_t n_terms, Py_ssize_t count, const double *dense, Py_ssize_t n_dense,
                            const double *curvature, const double *score, const bin_sums *sums) noexcept nogil
        void (*locate)(const double *x, Py_ssize_t count, const double *edges, int n_bins,
                       int *found) noexcept nogil

    const basis_kernels *basis_kernels_for(int isa)
