"""Logarithms of packing and bracketing numbers. The counts themselves soon overflow."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from ._domain import Result, broadcast, count, finite, nonnegative, positive, real, require, result

# The logarithm of a count as a function of the scale, or a value that holds at every scale.
LogCount = Callable[[FloatArray], ArrayLike] | ArrayLike


def log_count_at(log_count: LogCount, scales: FloatArray, name: str) -> FloatArray:
    """Its checked values, broadcast against the scales. Infinity is allowed: it bounds nothing."""
    values = real(log_count(scales) if callable(log_count) else log_count, name)
    require(values >= 0, values, name, "at least 0, as the logarithm of a count")
    return broadcast(scales=scales, **{name: values})[1]


@np.errstate(all="ignore")
def vc_log_packing_number(
    epsilon: ArrayLike, dimension: ArrayLike, *, width: ArrayLike = 1, norm: ArrayLike = 1
) -> Result:
    """A bound on ln M(ε), and so on ln N(ε), from the VC dimension V: ln 3 + V ln(2e r ln(3e r)).

    Here r = (width / ε)^q. It holds in L_q of every probability measure, the empirical ones included.
    Assumes that all functions take values in one interval of length `width`. The theorem needs V ≥ 2 and
    ε < width / 4, so a smaller V counts as 2 and a larger ε as width / 4, which can only raise the bound.

    Parameters
    ----------
    epsilon : float or array_like
        The separation.
    dimension : int or array_like
        The VC dimension of the functions' subgraphs (the pseudo-dimension).
    width : float or array_like
        The length of the interval.
    norm : float or array_like
        The q of the distance, finite and at least 1.
    """
    epsilon, dimension, width, norm = broadcast(
        epsilon=positive(epsilon, "epsilon"),
        dimension=count(dimension, "dimension", minimum=0),
        width=positive(width, "width"),
        norm=finite(norm, "norm"),
    )
    require(norm >= 1, norm, "norm", "at least 1")
    log_e_r = 1 + norm * np.maximum(np.log(width) - np.log(epsilon), math.log(4))
    per_dimension = math.log(2) + log_e_r + np.log(math.log(3) + log_e_r)
    return result(math.log(3) + np.maximum(dimension, 2) * per_dimension)


@np.errstate(all="ignore")
def lipschitz_log_bracketing_number(
    epsilon: ArrayLike, n_parameters: ArrayLike, *, diameter: ArrayLike, lipschitz: ArrayLike
) -> Result:
    """A bound on ln N[](ε) for a class that is Lipschitz in k parameters: k ln ⌈√k diameter ‖m‖ / ε⌉.

    Assumes |f_a(z) − f_b(z)| ≤ m(z) ‖a − b‖₂ for all parameters a and b. A bracket [L, U] has the size
    ‖U − L‖, in the same L_q norm as ‖m‖.

    Parameters
    ----------
    epsilon : float or array_like
        The size of the brackets.
    n_parameters : int or array_like
        The number k of real parameters.
    diameter : float or array_like
        The Euclidean diameter of their set.
    lipschitz : float or array_like
        ‖m‖ = (E m^q)^(1/q) under the population. `bracketing_tail` needs q = 1, which any larger q bounds.
    """
    epsilon, k, diameter, lipschitz = broadcast(
        epsilon=positive(epsilon, "epsilon"),
        n_parameters=count(n_parameters, "n_parameters"),
        diameter=nonnegative(diameter, "diameter"),
        lipschitz=nonnegative(lipschitz, "lipschitz"),
    )
    # The set lies in a cube whose side is the diameter. A cell of side h gives a bracket of size √k h ‖m‖.
    cells = np.ceil(np.sqrt(k) * diameter * lipschitz / epsilon)
    unrounded = np.log(k) / 2 + np.log(diameter) + np.log(lipschitz) - np.log(epsilon)
    log_cells = np.where(np.isfinite(cells), np.log(np.maximum(cells, 1)), np.logaddexp(unrounded, 0))
    return result(k * log_cells)
