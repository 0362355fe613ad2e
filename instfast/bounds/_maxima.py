"""Many quantities at once: the union bound, the expected maximum and Nemirovski's inequality."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ._domain import Result, broadcast, count, flag, nonnegative, probability, require, result


def union_bound(tail: ArrayLike, n_events: ArrayLike) -> Result:
    """The probability that any of N events happens is at most N · tail.

    Assumes nothing about their dependence. For a radius or a sample size that holds for a whole finite
    class, give its function `delta / n_events`.

    Parameters
    ----------
    tail : float or array_like
        A bound on the probability of each event, in [0, 1]. If they have different bounds, pass the mean.
    n_events : int or array_like
        N.
    """
    tail = nonnegative(tail, "tail")
    tail, n_events = broadcast(
        tail=require(tail <= 1, tail, "tail", "at most 1"), n_events=count(n_events, "n_events")
    )
    return probability(n_events * tail)


@np.errstate(all="ignore")
def expected_maximum_bound(n_variables: ArrayLike, *, sigma: ArrayLike, absolute: bool = False) -> Result:
    """For N sub-Gaussian variables, E max Zⱼ ≤ σ √(2 ln N), and E max |Zⱼ| ≤ σ √(2 ln 2N).

    Assumes E exp(t Zⱼ) ≤ exp(σ² t² / 2) for every real t, and so means of zero. The variables may be
    dependent. A bound on their tails alone does not give this σ.

    Parameters
    ----------
    n_variables : int or array_like
        N, the size of the class.
    sigma : float or array_like
        σ. For centred means of n independent terms within intervals of length w, it is w / (2√n).
    absolute : bool
        Whether to bound the largest absolute value.
    """
    absolute = flag(absolute, "absolute")
    size, sigma = broadcast(n_variables=count(n_variables, "n_variables"), sigma=nonnegative(sigma, "sigma"))
    return result(sigma * np.sqrt(2 * (np.log(size) + (math.log(2) if absolute else 0))))


@np.errstate(all="ignore")
def nemirovski_bound(n: ArrayLike, dimension: ArrayLike, *, second_moment: ArrayLike) -> Result:
    """Nemirovski's inequality for a mean: E ‖Σ ξᵢ / n‖² ≤ K · second_moment / n.

    Assumes independent vectors ξᵢ of mean zero, and an L_q norm with 2 ≤ q ≤ ∞. In d dimensions K is
    e (2 ln d − 1) for d ≥ 3, and d below that, where the comparison with the Euclidean norm gives it.
    The square root of the result bounds the expected norm.

    Parameters
    ----------
    n : int or array_like
        The number of vectors.
    dimension : int or array_like
        Their dimension d.
    second_moment : float or array_like
        A bound on the mean of E ‖ξᵢ‖² over the vectors, in the same norm.
    """
    n, dimension, moment = broadcast(
        n=count(n, "n"),
        dimension=count(dimension, "dimension"),
        second_moment=nonnegative(second_moment, "second_moment"),
    )
    constant = np.where(dimension < 3, dimension, math.e * (2 * np.log(dimension) - 1))
    return result(constant * (moment / n))
