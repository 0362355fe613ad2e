# The losses of partially linear models; gplm/losses.h describes them.

cdef extern from "gplm/losses.h" nogil:
    enum:
        LOSS_SQUARED
        LOSS_POISSON
        LOSS_QUASIPOISSON
        LOSS_NEGATIVE_BINOMIAL
        LOSS_TWEEDIE
        LOSS_BINOMIAL
        LOSS_BINARY
        LOSS_BETA
        LOSS_GAMMA
        LOSS_HUBER
        LOSS_QUANTILE
        LOSS_LOGISTIC
        LOSS_EXPONENTIAL
        LOSS_GIVEN
        LOSS_MULTINOMIAL
        MOST_PREDICTORS
        N_TOTALS

    ctypedef struct loss_spec:
        int kind, n_predictors, expected
        double parameters[MOST_PREDICTORS]

    ctypedef struct loss_kernels:
        void (*evaluate)(const loss_spec *loss, const double *eta, const double *y, const double *weight,
                         Py_ssize_t length, Py_ssize_t stride, double *score, double *curvature,
                         double *totals) noexcept nogil

    const loss_kernels *loss_kernels_for(int isa)


cdef inline int read_loss(object loss, loss_spec *spec) except -1:
    """From (the kernel's name, its parameters, whether the curvature is the expected one)."""
    name, parameters, spec.expected = loss
    spec.kind = {
        "squared": LOSS_SQUARED,
        "poisson": LOSS_POISSON,
        "quasipoisson": LOSS_QUASIPOISSON,
        "negative_binomial": LOSS_NEGATIVE_BINOMIAL,
        "tweedie": LOSS_TWEEDIE,
        "binomial": LOSS_BINOMIAL,
        "binary": LOSS_BINARY,
        "beta": LOSS_BETA,
        "gamma": LOSS_GAMMA,
        "huber": LOSS_HUBER,
        "quantile": LOSS_QUANTILE,
        "logistic": LOSS_LOGISTIC,
        "exponential": LOSS_EXPONENTIAL,
        "given": LOSS_GIVEN,
        "multinomial": LOSS_MULTINOMIAL,
    }[name]
    spec.n_predictors = len(parameters) if spec.kind == LOSS_MULTINOMIAL else 1
    if len(parameters) > MOST_PREDICTORS or spec.n_predictors < 1:
        raise ValueError("the loss has an impossible number of parameters")
    for index in range(MOST_PREDICTORS):
        spec.parameters[index] = 0
    for index, value in enumerate(parameters):
        spec.parameters[index] = value
    return 0
