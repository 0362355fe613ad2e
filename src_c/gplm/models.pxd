# The micro-kernels of partially linear models; gplm/bases.h and gplm/losses.h describe them.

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
        void (*kernel)(int kind, const double *inputs, Py_ssize_t n_inputs, const double *centres,
                       Py_ssize_t n_centres, double *out, Py_ssize_t stride, Py_ssize_t length) noexcept nogil
        void (*combine)(const sparse_term *term, Py_ssize_t count, const double *coefficients,
                        double *out) noexcept nogil
        void (*accumulate)(const sparse_term *terms, Py_ssize_t n_terms, Py_ssize_t count,
                           const double *dense, Py_ssize_t n_dense, const double *root, const double *score,
                           const double *weight, const sparse_sums *sums) noexcept nogil
        void (*add_to_bins)(const double *x, const double *edges, int n_bins, const sparse_term *terms,
                            Py_ssize_t n_terms, Py_ssize_t count, const double *dense, Py_ssize_t n_dense,
                            const double *curvature, const double *score, const bin_sums *sums) noexcept nogil

    const basis_kernels *basis_kernels_for(int isa)


cdef extern from "gplm/losses.h" nogil:
    enum:
        LOSS_SQUARED
        LOSS_POISSON
        LOSS_GAMMA
        LOSS_HUBER
        LOSS_LOGISTIC
        LOSS_EXPONENTIAL
        LOSS_GIVEN
        N_TOTALS

    ctypedef struct loss_kernels:
        void (*evaluate)(int loss, double corner, const double *eta, const double *y, const double *weight,
                         Py_ssize_t length, double *score, double *curvature, double *totals) noexcept nogil

    const loss_kernels *loss_kernels_for(int isa)
