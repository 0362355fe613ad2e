# The decision sets; online/sets/sets.h describes them.

from cpython.bytes cimport PyBytes_AsString


cdef extern from "online/sets/convex.h" nogil:
    enum:
        SET_BALL
        SET_SIMPLEX
        SET_ELLIPSOID
        SET_BOX
        SET_L1_BALL
        SET_LP_BALL
        SET_POLYTOPE

    ctypedef struct convex_set:
        int kind
        Py_ssize_t dim
        double diameter, curvature
        const double *parameters

cdef extern from "online/sets/ellipsoid.h":
    enum: ELLIPSOID_DIM_LIMIT

cdef extern from "online/sets/polytope.h":
    enum: POLYTOPE_DIM_LIMIT

cdef extern from "online/sets/lp_ball.h":
    pass  # named so that a change to it rebuilds the drivers

cdef extern from "online/sets/sets.h" nogil:
    bint set_is_complete(const convex_set *shape, Py_ssize_t count)
    double set_support(const convex_set *shape, const double *theta)
    void set_argmax(const convex_set *shape, const double *theta, double *w)
    void set_project(const convex_set *shape, const double *point, double *w)


cdef inline convex_set view_set(tuple description) except *:
    """View (kind, dim, diameter, curvature, float64 parameters as bytes), which the caller keeps alive."""
    cdef convex_set shape
    cdef bytes parameters
    shape.kind, shape.dim, shape.diameter, shape.curvature, parameters = description
    shape.parameters = <const double *> PyBytes_AsString(parameters)
    if not (0 < shape.dim < 1 << 40 and set_is_complete(&shape, len(parameters) // 8)):
        raise ValueError("not the description of a set")
    return shape


cdef inline Py_ssize_t row_cost(tuple description, bint projects) except -1:
    """The work of one row, roughly, in units of one value on a ball."""
    cdef Py_ssize_t kind = description[0], dim = description[1], n_parameters = len(description[4]) // 8
    if kind == SET_POLYTOPE and projects:  # a pass over the vertices for each one that the search takes in
        return dim * (n_parameters + dim * dim)
    if kind == SET_LP_BALL:  # powers, which a projection takes inside two nested searches
        return dim * (64 if projects else 4)
    return max(dim, n_parameters // 8)
