"""Bounds from moments: Markov, Chebyshev and Bernstein."""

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
    result,
)
from ._inversion import SampleSize, exponential_size, exponential_tail, log_two_over, smallest_size


def _over(moment: FloatArray, epsilon: FloatArray) -> FloatArray:
    """moment / ε, and infinity for 0 / 0: a deviation of 0 or more is certain."""
    return np.where(epsilon > 0, moment / epsilon, np.inf)


def _chebyshev_tail(n: FloatArray, epsilon: FloatArray, variance: FloatArray) -> FloatArray:
    return _over(variance / epsilon, epsilon) / n


def _bernstein_rate(epsilon: FloatArray, variance: FloatArray, scale: FloatArray) -> FloatArray:
    """ε² / (2 variance + 2 scale ε), without the square that would overflow."""
    return epsilon / (_over(variance, epsilon) + scale) / 2


def _bernstein_radius(n: FloatArray, delta: FloatArray, variance: FloatArray, scale: FloatArray) -> Result:
    rate = log_two_over(delta) / n
    return result(scale * rate + np.hypot(scale * rate, np.sqrt(variance) * np.sqrt(2 * rate)))


@np.errstate(all="ignore")
def markov_tail(n: ArrayLike, epsilon: ArrayLike, *, mean: ArrayLike) -> Result:
    """Markov's inequality: P(sample mean ≥ ε) ≤ μ / ε.

    Assumes variables that are never negative; they may be dependent. Averaging does not help, so n changes
    nothing. For a two-sided bound on the deviation of a mean, pass E |Z − E Z| as `mean`.

    Parameters
    ----------
    n : int or array_like
        The number of variables.
    epsilon : float or array_like
        The level, measured from zero.
    mean : float or array_like
        μ, a bound on the variables' average expectation.
    """
    n, epsilon, mean = broadcast(
        n=count(n, "n"), epsilon=nonnegative(epsilon, "epsilon"), mean=nonnegative(mean, "mean")
    )
    return probability(_over(mean, epsilon))


@np.errstate(all="ignore")
def markov_radius(n: ArrayLike, delta: ArrayLike, *, mean: ArrayLike) -> Result:
    """The level at which `markov_tail` is δ: μ / δ.

    Assumes variables that are never negative; they may be dependent. Averaging does not help, so n changes
    nothing. For a two-sided bound on the deviation of a mean, pass E |Z − E Z| as `mean`.

    Parameters
    ----------
    n, mean
        As in `markov_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    n, delta, mean = broadcast(
        n=count(n, "n"), delta=open_unit(delta, "delta"), mean=nonnegative(mean, "mean")
    )
    return result(mean / delta)


@np.errstate(all="ignore")
def markov_sample_size(epsilon: ArrayLike, delta: ArrayLike, *, mean: ArrayLike) -> SampleSize:
    """The smallest n at which `markov_tail` is at most δ: 1 if μ / ε ≤ δ, and otherwise infinity.

    Assumes variables that are never negative; they may be dependent. Averaging does not help, so n changes
    nothing. For a two-sided bound on the deviation of a mean, pass E |Z − E Z| as `mean`.

    Parameters
    ----------
    epsilon, mean
        As in `markov_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    epsilon, delta, mean = broadcast(
        epsilon=positive(epsilon, "epsilon"), delta=open_unit(delta, "delta"), mean=nonnegative(mean, "mean")
    )
    return smallest_size(lambda _: _over(mean, epsilon), delta, np.ones(delta.shape))


@np.errstate(all="ignore")
def chebyshev_tail(n: ArrayLike, epsilon: ArrayLike, *, variance: ArrayLike) -> Result:
    """Chebyshev's inequality: P(|mean − E mean| ≥ ε) ≤ σ² / (n ε²).

    Assumes uncorrelated variables of finite variance.

    Parameters
    ----------
    n : int or array_like
        The number of variables.
    epsilon : float or array_like
        The deviation.
    variance : float or array_like
        σ², a bound on the variables' average variance.
    """
    n, epsilon, variance = broadcast(
        n=count(n, "n"), epsilon=nonnegative(epsilon, "epsilon"), variance=nonnegative(variance, "variance")
    )
    return probability(_chebyshev_tail(n, epsilon, variance))


@np.errstate(all="ignore")
def chebyshev_radius(n: ArrayLike, delta: ArrayLike, *, variance: ArrayLike) -> Result:
    """The deviation at which `chebyshev_tail` is δ: σ / √(n δ).

    Assumes uncorrelated variables of finite variance.

    Parameters
    ----------
    n, variance
        As in `chebyshev_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    n, delta, variance = broadcast(
        n=count(n, "n"), delta=open_unit(delta, "delta"), variance=nonnegative(variance, "variance")
    )
    return result(np.sqrt(variance) / np.sqrt(n) / np.sqrt(delta))


@np.errstate(all="ignore")
def chebyshev_sample_size(epsilon: ArrayLike, delta: ArrayLike, *, variance: ArrayLike) -> SampleSize:
    """The smallest n at which `chebyshev_tail` is at most δ: ⌈σ² / (δ ε²)⌉.

    Assumes uncorrelated variables of finite variance.

    Parameters
    ----------
    epsilon, variance
        As in `chebyshev_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    epsilon, delta, variance = broadcast(
        epsilon=positive(epsilon, "epsilon"),
        delta=open_unit(delta, "delta"),
        variance=nonnegative(variance, "variance"),
    )
    guess = variance / epsilon / epsilon / delta
    return smallest_size(lambda n: _chebyshev_tail(n, epsilon, variance), delta, guess)


@np.errstate(all="ignore")
def bernstein_tail(n: ArrayLike, epsilon: ArrayLike, *, variance: ArrayLike, bound: ArrayLike) -> Result:
    """Bernstein's inequality: P(|mean − E mean| ≥ ε) ≤ 2 exp(−n ε² / (2σ² + 2cε/3)).

    Assumes independent variables with |Z − E Z| ≤ c. A bound on |Z| is not enough: c may be twice that.

    Parameters
    ----------
    n : int or array_like
        The number of variables.
    epsilon : float or array_like
        The deviation.
    variance : float or array_like
        σ², a bound on the variables' average variance. An estimate of it does not do.
    bound : float or array_like
        c, the farthest that a variable can be from its own mean.
    """
    n, epsilon, variance, bound = broadcast(
        n=count(n, "n"),
        epsilon=nonnegative(epsilon, "epsilon"),
        variance=nonnegative(variance, "variance"),
        bound=positive(bound, "bound"),
    )
    return probability(exponential_tail(n, _bernstein_rate(epsilon, variance, bound / 3)))


@np.errstate(all="ignore")
def bernstein_radius(n: ArrayLike, delta: ArrayLike, *, variance: ArrayLike, bound: ArrayLike) -> Result:
    """The deviation at which `bernstein_tail` is δ: a + √(a² + 2σ²ℓ/n), with ℓ = ln(2/δ), a = cℓ / 3n.

    Assumes independent variables with |Z − E Z| ≤ c. A bound on |Z| is not enough: c may be twice that.

    Parameters
    ----------
    n, variance, bound
        As in `bernstein_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    n, delta, variance, bound = broadcast(
        n=count(n, "n"),
        delta=open_unit(delta, "delta"),
        variance=nonnegative(variance, "variance"),
        bound=positive(bound, "bound"),
    )
    return informative(_bernstein_radius(n, delta, variance, bound / 3), bound)


@np.errstate(all="ignore")
def bernstein_sample_size(
    epsilon: ArrayLike, delta: ArrayLike, *, variance: ArrayLike, bound: ArrayLike
) -> SampleSize:
    """The smallest n at which `bernstein_tail` is at most δ: ⌈(2σ² + 2cε/3) ln(2/δ) / ε²⌉.

    Assumes independent variables with |Z − E Z| ≤ c. A bound on |Z| is not enough: c may be twice that.

    Parameters
    ----------
    epsilon, variance, bound
        As in `bernstein_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    epsilon, delta, variance, bound = broadcast(
        epsilon=positive(epsilon, "epsilon"),
        delta=open_unit(delta, "delta"),
        variance=nonnegative(variance, "variance"),
        bound=positive(bound, "bound"),
    )
    return exponential_size(_bernstein_rate(epsilon, variance, bound / 3), delta)


@np.errstate(all="ignore")
def bernstein_moment_tail(
    n: ArrayLike, epsilon: ArrayLike, *, variance: ArrayLike, scale: ArrayLike
) -> Result:
    """Bernstein's inequality from moments: P(|mean − E mean| ≥ ε) ≤ 2 exp(−n ε² / (2v + 2Mε)).

    Assumes independent variables, bounded or not, whose E |Z − E Z|ᵐ average at most m! Mᵐ⁻² v / 2 for every
    whole m ≥ 2.

    Parameters
    ----------
    n : int or array_like
        The number of variables.
    epsilon : float or array_like
        The deviation.
    variance : float or array_like
        v, which is at least the variables' average variance.
    scale : float or array_like
        M.
    """
    n, epsilon, variance, scale = broadcast(
        n=count(n, "n"),
        epsilon=nonnegative(epsilon, "epsilon"),
        variance=nonnegative(variance, "variance"),
        scale=positive(scale, "scale"),
    )
    return probability(exponential_tail(n, _bernstein_rate(epsilon, variance, scale)))


@np.errstate(all="ignore")
def bernstein_moment_radius(
    n: ArrayLike, delta: ArrayLike, *, variance: ArrayLike, scale: ArrayLike
) -> Result:
    """The deviation at which `bernstein_moment_tail` is δ: a + √(a² + 2vℓ/n), ℓ = ln(2/δ), a = Mℓ / n.

    Assumes independent variables, bounded or not, whose E |Z − E Z|ᵐ average at most m! Mᵐ⁻² v / 2 for every
    whole m ≥ 2.

    Parameters
    ----------
    n, variance, scale
        As in `bernstein_moment_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    n, delta, variance, scale = broadcast(
        n=count(n, "n"),
        delta=open_unit(delta, "delta"),
        variance=nonnegative(variance, "variance"),
        scale=positive(scale, "scale"),
    )
    return _bernstein_radius(n, delta, variance, scale)


@np.errstate(all="ignore")
def bernstein_moment_sample_size(
    epsilon: ArrayLike, delta: ArrayLike, *, variance: ArrayLike, scale: ArrayLike
) -> SampleSize:
    """The smallest n at which `bernstein_moment_tail` is at most δ: ⌈(2v + 2Mε) ln(2/δ) / ε²⌉.

    Assumes independent variables, bounded or not, whose E |Z − E Z|ᵐ average at most m! Mᵐ⁻² v / 2 for every
    whole m ≥ 2.

    Parameters
    ----------
    epsilon, variance, scale
        As in `bernstein_moment_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    epsilon, delta, variance, scale = broadcast(
        epsilon=positive(epsilon, "epsilon"),
        delta=open_unit(delta, "delta"),
        variance=nonnegative(variance, "variance"),
        scale=positive(scale, "scale"),
    )
    return exponential_size(_bernstein_rate(epsilon, variance, scale), delta)
