"""The matrix Chernoff bound, for the relative error of a mean of positive semidefinite matrices."""

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from ._domain import (
    Result,
    Side,
    broadcast,
    check_side,
    count,
    informative,
    nonnegative,
    open_unit,
    positive,
    probability,
    require,
)
from ._inversion import SampleSize, smallest_float, smallest_size

# h(x) / x² = Σ (−x)ᵏ / ((k + 1)(k + 2)), highest power first.
_SERIES = [(-1) ** k / ((k + 1) * (k + 2)) for k in range(15, -1, -1)]


def _rate(x: FloatArray) -> FloatArray:
    """h(x) = (1 + x) ln(1 + x) − x, which cancels near 0. No eigenvalue is negative, so h = ∞ below −1."""
    direct = (1 + x) * np.log1p(x) - x
    return np.select(
        [x < -1, x == -1, np.abs(x) < 0.1], [np.inf, 1.0, x * x * np.polyval(_SERIES, x)], direct
    )


def _share(min_eigenvalue: FloatArray, bound: FloatArray) -> FloatArray:
    """λ / B. Once the expectation is whitened to the identity, no term exceeds its inverse."""
    share = min_eigenvalue / bound
    require(share <= 1 + 1e-9, min_eigenvalue, "min_eigenvalue", "at most bound")
    require(share > 0, min_eigenvalue, "min_eigenvalue", "within float64's range of bound")
    return share


def _tail(n: FloatArray, rates: list[FloatArray], share: FloatArray, rank: FloatArray) -> FloatArray:
    return np.asarray(sum(np.exp(np.log(rank) - n * share * rate) for rate in rates))


def _rates(epsilon: FloatArray, signs: tuple[int, ...]) -> list[FloatArray]:
    return [_rate(sign * epsilon) for sign in signs]


@np.errstate(all="ignore")
def matrix_chernoff_tail(
    n: ArrayLike,
    epsilon: ArrayLike,
    *,
    min_eigenvalue: ArrayLike,
    rank: ArrayLike,
    bound: ArrayLike,
    side: Side = "both",
) -> Result:
    """The matrix Chernoff bound: ρ exp(−n h(−ε) λ/B) + ρ exp(−n h(ε) λ/B).

    Assumes independent positive semidefinite matrices with no eigenvalue above B. Their mean Ĝ has
    expectation G. The event is that vᵀĜv / vᵀGv is ε or more from 1 for some v in the range of G; outside
    it, every eigenvalue of Ĝ is within a factor 1 ± ε of G's. h(x) is (1 + x) ln(1 + x) − x. An ε of 1 or
    more says nothing about the lower side.

    Parameters
    ----------
    n : int or array_like
        The number of variables.
    epsilon : float or array_like
        The relative deviation.
    min_eigenvalue : float or array_like
        λ, the smallest positive eigenvalue of G.
    rank : int or array_like
        ρ, the rank of G.
    bound : float or array_like
        B. For the Gramian of rows with ‖φ‖ ≤ R it is R².
    side : {"both", "upper", "lower"}
        Which deviations count. The lower side is the term with h(−ε).
    """
    n, epsilon, min_eigenvalue, rank, bound = broadcast(
        n=count(n, "n"),
        epsilon=nonnegative(epsilon, "epsilon"),
        min_eigenvalue=positive(min_eigenvalue, "min_eigenvalue"),
        rank=count(rank, "rank"),
        bound=positive(bound, "bound"),
    )
    share, signs = _share(min_eigenvalue, bound), check_side(side)
    return probability(_tail(n, _rates(epsilon, signs), share, rank))


@np.errstate(all="ignore")
def matrix_chernoff_radius(
    n: ArrayLike,
    delta: ArrayLike,
    *,
    min_eigenvalue: ArrayLike,
    rank: ArrayLike,
    bound: ArrayLike,
    side: Side = "both",
) -> Result:
    """The smallest relative deviation at which `matrix_chernoff_tail` is at most δ.

    Assumes independent positive semidefinite matrices with no eigenvalue above B. Their mean Ĝ has
    expectation G. The event is that vᵀĜv / vᵀGv is ε or more from 1 for some v in the range of G; outside
    it, every eigenvalue of Ĝ is within a factor 1 ± ε of G's. h(x) is (1 + x) ln(1 + x) − x. An ε of 1 or
    more says nothing about the lower side.

    Parameters
    ----------
    n, min_eigenvalue, rank, bound, side
        As in `matrix_chernoff_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    n, delta, min_eigenvalue, rank, bound = broadcast(
        n=count(n, "n"),
        delta=open_unit(delta, "delta"),
        min_eigenvalue=positive(min_eigenvalue, "min_eigenvalue"),
        rank=count(rank, "rank"),
        bound=positive(bound, "bound"),
    )
    share, signs = _share(min_eigenvalue, bound), check_side(side)
    radius = smallest_float(lambda x: _tail(n, _rates(x, signs), share, rank) <= delta, delta.shape)
    return informative(radius, 1 if side == "lower" else 1 / share)  # every ratio lies in [0, B / λ]


@np.errstate(all="ignore")
def matrix_chernoff_sample_size(
    epsilon: ArrayLike,
    delta: ArrayLike,
    *,
    min_eigenvalue: ArrayLike,
    rank: ArrayLike,
    bound: ArrayLike,
    side: Side = "both",
) -> SampleSize:
    """The smallest n at which `matrix_chernoff_tail` is at most δ.

    Assumes independent positive semidefinite matrices with no eigenvalue above B. Their mean Ĝ has
    expectation G. The event is that vᵀĜv / vᵀGv is ε or more from 1 for some v in the range of G; outside
    it, every eigenvalue of Ĝ is within a factor 1 ± ε of G's. h(x) is (1 + x) ln(1 + x) − x. An ε of 1 or
    more says nothing about the lower side.

    Parameters
    ----------
    epsilon, min_eigenvalue, rank, bound, side
        As in `matrix_chernoff_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    epsilon, delta, min_eigenvalue, rank, bound = broadcast(
        epsilon=positive(epsilon, "epsilon"),
        delta=open_unit(delta, "delta"),
        min_eigenvalue=positive(min_eigenvalue, "min_eigenvalue"),
        rank=count(rank, "rank"),
        bound=positive(bound, "bound"),
    )
    share, signs = _share(min_eigenvalue, bound), check_side(side)
    rates = _rates(epsilon, signs)
    guess = (np.log(rank) - np.log(delta)) / share / np.min(rates, axis=0)
    return smallest_size(lambda n: _tail(n, rates, share, rank), delta, guess)
