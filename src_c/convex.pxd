# The decision sets; simd/sets.h describes them.

from cpython.bytes cimport PyBytes_AsString


cdef extern from "simd/sets.h" nogil:
    enum:
        SET_BALL
        SET_SIMPLEX
        SET_KINDS

    ctypedef struct convex_set:
        int kind
        Py_ssize_t dim
        double diameter, curvature
        const double *parameters

    Py_ssize_t set_parameter_count(const convex_set *shape)
    double set_support(const convex_set *shape, const double *theta)
    void set_argmax(const convex_set *shape, const double *theta, double *w)
    void set_project(const convex_set *shape, const double *point, double *w)


cdef inline convex_set view_set(tuple description) except *:
    """View (kind, dim, diameter, curvature, float64 parameters as bytes), which the caller keeps alive."""
    cdef convex_set shape
    cdef bytes parameters
    shape.kind, shape.dim, shape.diameter, shape.curvature, parameters = description
    if not (0 <= shape.kind < SET_KINDS and 0 < shape.dim < 1 << 40
            and len(parameters) == 8 * set_parameter_count(&shape)):
        raise ValueError("not the description of a set")
    shape.parameters = <const double *> PyBytes_AsString(parameters)
    return shape
