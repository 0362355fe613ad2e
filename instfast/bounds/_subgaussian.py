"""Bounds with a Gaussian tail: sub-Gaussian variables, Hoeffding, McDiarmid and DKW."""

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from ._domain import (
    Result,
    broadcast,
    count,
    informative,
    nonnegative,
    open_unit,
    positive,
    probability,
    require,
    result,
)
from ._inversion import SampleSize, exponential_size, exponential_tail, log_two_over

# Every tail here is 2 exp(−k n (ε / scale)²). By Hoeffding's lemma σ is half a width.
_PER_SIGMA, _PER_WIDTH = 0.5, 2.0


@np.errstate(all="ignore")
def _tail(n: ArrayLike, epsilon: ArrayLike, k: float, name: str, scale: ArrayLike) -> Result:
    n, epsilon, scale = broadcast(
        n=count(n, "n"), epsilon=nonnegative(epsilon, "epsilon"), **{name: positive(scale, name)}
    )
    return probability(exponential_tail(n, k * np.square(epsilon / scale)))


@np.errstate(all="ignore")
def _radius(n: ArrayLike, delta: ArrayLike, k: float, name: str, scale: ArrayLike) -> Result:
    n, delta, scale = broadcast(
        n=count(n, "n"), delta=open_unit(delta, "delta"), **{name: positive(scale, name)}
    )
    return informative(scale * np.sqrt(log_two_over(delta) / k / n), scale if k == _PER_WIDTH else np.inf)


@np.errstate(all="ignore")
def _sample_size(epsilon: ArrayLike, delta: ArrayLike, k: float, name: str, scale: ArrayLike) -> SampleSize:
    epsilon, delta, scale = broadcast(
        epsilon=positive(epsilon, "epsilon"), delta=open_unit(delta, "delta"), **{name: positive(scale, name)}
    )
    return exponential_size(k * np.square(epsilon / scale), delta)


@np.errstate(under="ignore")
def _root_mean_square(values: ArrayLike, name: str) -> FloatArray:
    array = nonnegative(values, name)
    if array.ndim == 0 or array.shape[-1] == 0:
        raise ValueError(f"{name} must have an entry per variable on its last axis, got shape {array.shape}")
    largest = np.asarray(array.max(axis=-1))
    require(largest > 0, largest, name, "above 0 for some variable")
    return np.asarray(largest * np.sqrt(np.square(array / largest[..., None]).mean(axis=-1)))


def _scaled_difference(
    n: ArrayLike, differences: ArrayLike | None, scaled_difference: ArrayLike | None
) -> tuple[str, ArrayLike]:
    """√(n Σ cᵢ²), and the name of the argument that gave it."""
    if differences is None and scaled_difference is not None:
        return "scaled_difference", scaled_difference
    if differences is None or scaled_difference is not None:
        raise ValueError("give exactly one of differences and scaled_difference")
    typical, length, n = (
        _root_mean_square(differences, "differences"),
        np.shape(differences)[-1],
        count(n, "n"),
    )
    require(n == length, n, "n", f"the number of differences, {length}")
    return "differences", length * typical


def effective_width(widths: ArrayLike) -> Result:
    """The `width` for Hoeffding's inequality when each variable has a range of its own: √(Σ wᵢ² / n).

    Use it with the same n. A sample size from it assumes that the mix of widths stays as it is.

    Parameters
    ----------
    widths : array_like
        The length of each variable's interval, along the last axis.
    """
    return result(_root_mean_square(widths, "widths"))


def hoeffding_tail(n: ArrayLike, epsilon: ArrayLike, *, width: ArrayLike = 1) -> Result:
    """Hoeffding's inequality: P(|mean − E mean| ≥ ε) ≤ 2 exp(−2 n ε² / width²).

    Assumes independent variables, each within an interval of length `width`.

    Parameters
    ----------
    n : int or array_like
        The number of variables.
    epsilon : float or array_like
        The deviation.
    width : float or array_like
        The length of the interval. If it differs between the variables, pass their `effective_width`.
    """
    return _tail(n, epsilon, _PER_WIDTH, "width", width)


def hoeffding_radius(n: ArrayLike, delta: ArrayLike, *, width: ArrayLike = 1) -> Result:
    """The deviation at which `hoeffding_tail` is δ: width · √(ln(2/δ) / 2n).

    Assumes independent variables, each within an interval of length `width`.

    Parameters
    ----------
    n, width
        As in `hoeffding_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    return _radius(n, delta, _PER_WIDTH, "width", width)


def hoeffding_sample_size(epsilon: ArrayLike, delta: ArrayLike, *, width: ArrayLike = 1) -> SampleSize:
    """The smallest n at which `hoeffding_tail` is at most δ: ⌈width² ln(2/δ) / 2ε²⌉.

    Assumes independent variables, each within an interval of length `width`.

    Parameters
    ----------
    epsilon, width
        As in `hoeffding_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    return _sample_size(epsilon, delta, _PER_WIDTH, "width", width)


def subgaussian_tail(n: ArrayLike, epsilon: ArrayLike, *, sigma: ArrayLike) -> Result:
    """For sub-Gaussian variables, P(|mean − E mean| ≥ ε) ≤ 2 exp(−n ε² / 2σ²).

    Assumes independent variables with E exp(t (Z − E Z)) ≤ exp(σ² t² / 2) for every real t. A bound on
    their tails alone does not give this σ.

    Parameters
    ----------
    n : int or array_like
        The number of variables.
    epsilon : float or array_like
        The deviation.
    sigma : float or array_like
        σ, which is at least the standard deviation. If it differs between the variables, pass the root mean
        square.
    """
    return _tail(n, epsilon, _PER_SIGMA, "sigma", sigma)


def subgaussian_radius(n: ArrayLike, delta: ArrayLike, *, sigma: ArrayLike) -> Result:
    """The deviation at which `subgaussian_tail` is δ: σ √(2 ln(2/δ) / n).

    Assumes independent variables with E exp(t (Z − E Z)) ≤ exp(σ² t² / 2) for every real t. A bound on
    their tails alone does not give this σ.

    Parameters
    ----------
    n, sigma
        As in `subgaussian_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    return _radius(n, delta, _PER_SIGMA, "sigma", sigma)


def subgaussian_sample_size(epsilon: ArrayLike, delta: ArrayLike, *, sigma: ArrayLike) -> SampleSize:
    """The smallest n at which `subgaussian_tail` is at most δ: ⌈2σ² ln(2/δ) / ε²⌉.

    Assumes independent variables with E exp(t (Z − E Z)) ≤ exp(σ² t² / 2) for every real t. A bound on
    their tails alone does not give this σ.

    Parameters
    ----------
    epsilon, sigma
        As in `subgaussian_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    return _sample_size(epsilon, delta, _PER_SIGMA, "sigma", sigma)


def mcdiarmid_tail(
    n: ArrayLike,
    epsilon: ArrayLike,
    *,
    differences: ArrayLike | None = None,
    scaled_difference: ArrayLike | None = None,
) -> Result:
    """McDiarmid's inequality: P(|f − E f| ≥ ε) ≤ 2 exp(−2 ε² / Σ cᵢ²).

    Assumes that f is a function of n independent variables, and that changing variable i alone moves it by at
    most cᵢ.

    Parameters
    ----------
    n : int or array_like
        The number of variables.
    epsilon : float or array_like
        The deviation.
    differences : array_like, optional
        c₁, …, cₙ, along the last axis.
    scaled_difference : float or array_like, optional
        In place of `differences`, a number s with every cᵢ ≤ s / n. For a mean it is the variables' width.
    """
    return _tail(n, epsilon, _PER_WIDTH, *_scaled_difference(n, differences, scaled_difference))


def mcdiarmid_radius(
    n: ArrayLike,
    delta: ArrayLike,
    *,
    differences: ArrayLike | None = None,
    scaled_difference: ArrayLike | None = None,
) -> Result:
    """The deviation at which `mcdiarmid_tail` is δ: √(Σ cᵢ² ln(2/δ) / 2).

    Assumes that f is a function of n independent variables, and that changing variable i alone moves it by at
    most cᵢ.

    Parameters
    ----------
    n, differences, scaled_difference
        As in `mcdiarmid_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    return _radius(n, delta, _PER_WIDTH, *_scaled_difference(n, differences, scaled_difference))


def mcdiarmid_sample_size(
    epsilon: ArrayLike, delta: ArrayLike, *, scaled_difference: ArrayLike
) -> SampleSize:
    """The smallest n at which `mcdiarmid_tail` is at most δ: ⌈s² ln(2/δ) / 2ε²⌉.

    Assumes that f is a function of n independent variables, and that for every n, changing one of them moves
    it by at most s / n. Differences that do not shrink with n have no sample size.

    Parameters
    ----------
    epsilon
        As in `mcdiarmid_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    scaled_difference : float or array_like
        s. For a mean it is the variables' width.
    """
    return _sample_size(epsilon, delta, _PER_WIDTH, "scaled_difference", scaled_difference)


def dkw_tail(n: ArrayLike, epsilon: ArrayLike) -> Result:
    """Dvoretzky, Kiefer and Wolfowitz, with Massart's constant: P(sup |Fₙ − F| ≥ ε) ≤ 2 exp(−2 n ε²).

    Assumes independent draws from one distribution function F, continuous or not. Fₙ is the empirical one.

    Parameters
    ----------
    n : int or array_like
        The number of variables.
    epsilon : float or array_like
        The deviation.
    """
    return hoeffding_tail(n, epsilon)


def dkw_radius(n: ArrayLike, delta: ArrayLike) -> Result:
    """The deviation at which `dkw_tail` is δ: √(ln(2/δ) / 2n).

    Assumes independent draws from one distribution function F, continuous or not. Fₙ is the empirical one.

    Parameters
    ----------
    n
        As in `dkw_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    return hoeffding_radius(n, delta)


def dkw_sample_size(epsilon: ArrayLike, delta: ArrayLike) -> SampleSize:
    """The smallest n at which `dkw_tail` is at most δ: ⌈ln(2/δ) / 2ε²⌉.

    Assumes independent draws from one distribution function F, continuous or not. Fₙ is the empirical one.

    Parameters
    ----------
    epsilon
        As in `dkw_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    return hoeffding_sample_size(epsilon, delta)
