"""Chernoff's bound, optimised numerically for a given moment generating function."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from ._domain import (
    Result,
    Side,
    broadcast,
    check_side,
    count,
    finite,
    nonnegative,
    open_unit,
    positive,
    probability,
    real,
    result,
)
from ._inversion import (
    SampleSize,
    exponential_size,
    exponential_tail,
    log_two_over,
)

Generating = Callable[[Any], ArrayLike]

_OCTAVES: FloatArray = np.ldexp(1.0, np.arange(-500, 501))
_ZOOM: FloatArray = np.linspace(0, 1, 9)
_ROUNDING = 4 * np.finfo(np.float64).eps
_BLOCK = 1024


def _evaluate(function: Generating, t: FloatArray, name: str) -> FloatArray:
    def at(point: float) -> ArrayLike:
        try:
            return function(point)
        except ArithmeticError:
            return math.nan

    try:
        values: object = function(t)
    except (TypeError, ValueError):  # written for one number at a time, as with `math.exp`
        values = [at(point) for point in t.tolist()]
    array = real(values, name)
    if array.shape not in ((), t.shape):
        raise ValueError(f"{name} must return one number for each t, got shape {array.shape} for {t.shape}")
    return np.broadcast_to(array, t.shape)


class _Cumulant:
    """ψ(t) = ln E exp(t (Z − mean)). Every t gives a valid bound, so a poor search only loosens it."""

    def __init__(
        self, mgf: Generating | None, log_mgf: Generating | None, domain: ArrayLike, mean: float, side: Side
    ) -> None:
        if (mgf is None) == (log_mgf is None):
            raise ValueError("give exactly one of mgf and log_mgf")
        self.name, function = ("log_mgf", log_mgf) if mgf is None else ("mgf", mgf)
        if not callable(function):
            raise ValueError(f"{self.name} must be a function of t, got {function!r}")
        self.function = function
        self.domain = real(domain, "domain")
        if self.domain.shape != (2,) or not self.domain[0] <= 0 <= self.domain[1]:
            raise ValueError(f"domain must be a pair (low, high) with low <= 0 <= high, got {domain!r}")
        self.mean = finite(mean, "mean")
        if self.mean.ndim:
            raise ValueError(f"mean must be one number, that of the variable which {self.name} describes")
        self.signs = check_side(side)
        origin, expected = _evaluate(function, np.zeros(2), self.name)[0], int(mgf is not None)
        if abs(origin - expected) > 1e-9:  # NaN passes: a formula may be 0 / 0 there
            raise ValueError(f"{self.name} must be {expected} at t = 0, got {origin}")

    def __call__(self, t: FloatArray) -> FloatArray:
        """ψ rounded upwards, and infinity wherever the function cannot be trusted."""
        inside = (self.domain[0] < t) & (t < self.domain[1])
        values = np.full(t.shape, np.nan)
        if inside.any():
            values[inside] = _evaluate(self.function, t[inside], self.name)
        if self.name == "mgf":
            values = np.where(values >= np.finfo(np.float64).tiny, np.log(values), np.nan)
        shift = t * self.mean
        # By Jensen ψ ≥ 0, so less than that is cancellation in the formula, or a wrong mean.
        centred = np.maximum(values - shift, 0) + _ROUNDING * (1 + np.abs(values) + np.abs(shift))
        return np.where(np.isfinite(centred), centred, np.inf)

    def _minimum(
        self, objective: Callable[[FloatArray, FloatArray, FloatArray], FloatArray], levels: FloatArray
    ) -> FloatArray:
        """For each level, the minimum of objective(t, ψ(±t), level) over t > 0, on the worse side."""
        flat, worst = levels.reshape(-1, 1), np.full(levels.size, -np.inf)
        for sign in self.signs:
            coarse = self(sign * _OCTAVES)
            for start in range(0, levels.size, _BLOCK):
                block = slice(start, start + _BLOCK)
                level = flat[block]
                best = _OCTAVES[objective(_OCTAVES, coarse, level).argmin(axis=1, keepdims=True)]
                low, high = best / 2, best * 2
                # The objective has one valley. Each round keeps a quarter of the interval around it.
                for _ in range(26):
                    t = low + (high - low) * _ZOOM
                    values = objective(t, self(sign * t), level)
                    index = values.argmin(axis=1, keepdims=True)
                    low = np.take_along_axis(t, np.maximum(index - 1, 0), axis=1)
                    high = np.take_along_axis(t, np.minimum(index + 1, len(_ZOOM) - 1), axis=1)
                worst[block] = np.maximum(worst[block], values.min(axis=1))
        return worst.reshape(levels.shape)

    def rate(self, epsilon: FloatArray) -> FloatArray:
        """I(ε) = sup (t ε − ψ(t))."""
        exponent = self._minimum(
            lambda t, psi, level: np.where(psi < np.inf, psi - t * level, np.inf), epsilon
        )
        return np.where(exponent < 0, -exponent, 0.0)

    def deviation(self, rate: FloatArray) -> FloatArray:
        """The inverse of I: inf (ψ(t) + rate) / t."""
        return self._minimum(lambda t, psi, level: (psi + level) / t, rate)


@np.errstate(all="ignore")
def chernoff_tail(
    n: ArrayLike,
    epsilon: ArrayLike,
    *,
    domain: ArrayLike,
    mgf: Generating | None = None,
    log_mgf: Generating | None = None,
    mean: float = 0,
    side: Side = "both",
) -> Result:
    """Chernoff's bound: P(|sample mean − μ| ≥ ε) ≤ 2 exp(−n I(ε)).

    Assumes independent variables whose E exp(t Z) is at most `mgf(t)` for every t in `domain`. I(ε) is the
    supremum of t ε − ln E exp(±t (Z − μ)) over t > 0, for the sign that makes it smaller. It is as accurate
    as the function given, and counts as 0 below 10⁻¹⁵.

    Parameters
    ----------
    n : int or array_like
        The number of variables.
    epsilon : float or array_like
        The deviation.
    domain : (float, float)
        The open interval of t on which the formula holds; its ends may be infinite. It has no default,
        since a formula such as (1 − t)⁻² stays finite past its pole, and would give a false bound there.
    mgf, log_mgf : callable
        The moment generating function of one variable, or its logarithm, which overflows later. Give one.
    mean : float
        μ, the variables' expectation.
    side : {"both", "upper", "lower"}
        Which deviations count. For one side the factor 2 goes.
    """
    n, epsilon = broadcast(n=count(n, "n"), epsilon=nonnegative(epsilon, "epsilon"))
    cumulant = _Cumulant(mgf, log_mgf, domain, mean, side)
    return probability(exponential_tail(n, cumulant.rate(epsilon), len(cumulant.signs)))


@np.errstate(all="ignore")
def chernoff_radius(
    n: ArrayLike,
    delta: ArrayLike,
    *,
    domain: ArrayLike,
    mgf: Generating | None = None,
    log_mgf: Generating | None = None,
    mean: float = 0,
    side: Side = "both",
) -> Result:
    """The deviation at which `chernoff_tail` is δ: I⁻¹(ln(2/δ) / n), or infinity if there is none.

    Assumes independent variables whose E exp(t Z) is at most `mgf(t)` for every t in `domain`. I(ε) is the
    supremum of t ε − ln E exp(±t (Z − μ)) over t > 0, for the sign that makes it smaller. It is as accurate
    as the function given, and counts as 0 below 10⁻¹⁵.

    Parameters
    ----------
    n, domain, mgf, log_mgf, mean, side
        As in `chernoff_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    n, delta = broadcast(n=count(n, "n"), delta=open_unit(delta, "delta"))
    cumulant = _Cumulant(mgf, log_mgf, domain, mean, side)
    return result(cumulant.deviation(log_two_over(delta, len(cumulant.signs)) / n))


@np.errstate(all="ignore")
def chernoff_sample_size(
    epsilon: ArrayLike,
    delta: ArrayLike,
    *,
    domain: ArrayLike,
    mgf: Generating | None = None,
    log_mgf: Generating | None = None,
    mean: float = 0,
    side: Side = "both",
) -> SampleSize:
    """The smallest n at which `chernoff_tail` is at most δ: ⌈ln(2/δ) / I(ε)⌉, or infinity.

    Assumes independent variables whose E exp(t Z) is at most `mgf(t)` for every t in `domain`. I(ε) is the
    supremum of t ε − ln E exp(±t (Z − μ)) over t > 0, for the sign that makes it smaller. It is as accurate
    as the function given, and counts as 0 below 10⁻¹⁵.

    Parameters
    ----------
    epsilon, domain, mgf, log_mgf, mean, side
        As in `chernoff_tail`.
    delta : float or array_like
        The probability of failure, in (0, 1).
    """
    epsilon, delta = broadcast(epsilon=positive(epsilon, "epsilon"), delta=open_unit(delta, "delta"))
    cumulant = _Cumulant(mgf, log_mgf, domain, mean, side)
    return exponential_size(cumulant.rate(epsilon), delta, len(cumulant.signs))
