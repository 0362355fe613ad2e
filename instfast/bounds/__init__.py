"""Concentration inequalities with their constants.

An inequality NAME comes as `NAME_tail(n, epsilon, ...)`, a bound on the probability of a deviation of
`epsilon` or more; `NAME_radius(n, delta, ...)`, the deviation at which that bound is `delta`; and
`NAME_sample_size(epsilon, delta, ...)`, the smallest n at which it is at most `delta`. Arguments
broadcast, and scalars give scalars.
"""

from ._chernoff import chernoff_radius, chernoff_sample_size, chernoff_tail
from ._matrix import matrix_chernoff_radius, matrix_chernoff_sample_size, matrix_chernoff_tail
from ._maxima import expected_maximum_bound, nemirovski_bound, nemirovski_constant, union_bound
from ._moments import (
    bernstein_moment_radius,
    bernstein_moment_sample_size,
    bernstein_moment_tail,
    bernstein_radius,
    bernstein_sample_size,
    bernstein_tail,
    chebyshev_radius,
    chebyshev_sample_size,
    chebyshev_tail,
    markov_radius,
    markov_sample_size,
    markov_tail,
)
from ._subgaussian import (
    dkw_radius,
    dkw_sample_size,
    dkw_tail,
    effective_width,
    hoeffding_radius,
    hoeffding_sample_size,
    hoeffding_tail,
    mcdiarmid_radius,
    mcdiarmid_sample_size,
    mcdiarmid_tail,
    subgaussian_radius,
    subgaussian_sample_size,
    subgaussian_tail,
)

__all__ = [
    "bernstein_moment_radius",
    "bernstein_moment_sample_size",
    "bernstein_moment_tail",
    "bernstein_radius",
    "bernstein_sample_size",
    "bernstein_tail",
    "chebyshev_radius",
    "chebyshev_sample_size",
    "chebyshev_tail",
    "chernoff_radius",
    "chernoff_sample_size",
    "chernoff_tail",
    "dkw_radius",
    "dkw_sample_size",
    "dkw_tail",
    "effective_width",
    "expected_maximum_bound",
    "hoeffding_radius",
    "hoeffding_sample_size",
    "hoeffding_tail",
    "markov_radius",
    "markov_sample_size",
    "markov_tail",
    "matrix_chernoff_radius",
    "matrix_chernoff_sample_size",
    "matrix_chernoff_tail",
    "mcdiarmid_radius",
    "mcdiarmid_sample_size",
    "mcdiarmid_tail",
    "nemirovski_bound",
    "nemirovski_constant",
    "subgaussian_radius",
    "subgaussian_sample_size",
    "subgaussian_tail",
    "union_bound",
]
