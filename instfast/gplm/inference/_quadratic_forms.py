"""The upper tail of Σ wᵢ zᵢ², for independent standard normal z, alone or over an estimate of its scale.

With K the cumulant generating function of Σ wᵢ zᵢ² − t χ²ᵥ / ν, the tail at t is ∫ exp(K(s)) / s ds / 2πi
along a path that crosses the real axis upwards, just right of 0. Crossing left of 0 gives the tail less 1. A
path through the integrand's saddle point has little cancellation, so tiny tails keep their relative accuracy.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from ..._core import FloatArray

_STEP = 0.07
_NODES = _STEP * np.arange(640).reshape(-1, 64)
_NEGLIGIBLE = -30.0  # the log of the integrand's share of its value at the saddle point
_SETTLED = 1e-4  # the change on doubling the step; the error is about its square


class _Exponent(NamedTuple):
    """K(s) − log s, for a largest weight of 1."""

    weights: FloatArray
    t: float
    df: float

    def _rates(self, s: float) -> tuple[FloatArray, float]:
        return self.weights / (1 - 2 * s * self.weights), self.t / (1 + 2 * s * self.t / self.df)

    def _slope(self, s: float) -> float:
        above, below = self._rates(s)
        return float(above.sum()) - below - 1 / s

    def saddle(self, upper: bool) -> tuple[float, float]:
        """Where the slope is zero, right or left of 0, and the width of the integrand there."""
        if upper:
            ends = 0.25 / (1 + self.weights.sum()), 0.5 - 1e-13
        else:
            ends = -min(len(self.weights) + 2, self.df * (0.5 - 1e-13)), -0.5 / (1 + 2 / self.df)
            ends = ends[0] / self.t, ends[1] / self.t
        s = brentq(self._slope, *ends, xtol=1e-300, rtol=1e-9)
        above, below = self._rates(s)
        return s, (2 * float(above @ above) + 2 * below**2 / self.df + s**-2) ** -0.5

    def __call__(self, s: Any) -> Any:
        below = s * self.t if math.isinf(self.df) else self.df / 2 * _log1p(2 * s * self.t / self.df)
        return -_log1p(-2 * s[:, None] * self.weights).sum(axis=1) / 2 - below - np.log(s)


def _log1p(z: Any) -> Any:
    """NumPy's is slow for complex z, and loses the real part of a small one."""
    x, y = z.real, z.imag
    size = np.where(x > -0.5, np.log1p(np.maximum(x * (2 + x) + y * y, -0.75)), np.log((1 + x) ** 2 + y * y))
    return size / 2 + 1j * np.arctan2(y, 1 + x)


def _integral(exponent: _Exponent, centre: float, width: float, bend: float) -> tuple[float, float]:
    """The relative change on doubling the step, and the trapezoidal rule's value, along the hyperbola
    s = centre + width (i sinh u + bend (cosh u − 1)). Its lower half is the conjugate of its upper half."""
    logs = np.zeros(0, dtype=complex)
    for u in _NODES:
        s = centre + width * (1j * np.sinh(u) + bend * (np.cosh(u) - 1))
        logs = np.append(logs, exponent(s) + np.log(np.cosh(u) - 1j * bend * np.sinh(u)))
        if (ended := logs.real < logs[0].real + _NEGLIGIBLE).any():
            logs = logs[: np.argmax(ended)]
            break
    if logs.real.max() > logs[0].real + 5:
        return math.inf, math.nan
    terms = np.exp(logs - logs[0].real).real
    terms[0] /= 2
    fine, coarse = terms.sum(), 2 * terms[::2].sum()
    return abs(coarse / fine - 1), float(fine * np.exp(logs[0].real) * width * _STEP / math.pi)


def upper_tail(statistic: float, weights: FloatArray, denominator_df: float = math.inf) -> float:
    """P(Σ wᵢ zᵢ² / (χ²ᵥ / ν) ≥ statistic), for weights that are not negative and ν = `denominator_df`."""
    if math.isnan(statistic) or not np.isfinite(weights).all() or not denominator_df > 0:
        return math.nan
    largest = float(weights.max(initial=0))
    if statistic <= 1e-40 * largest:
        return 1.0
    if statistic > 1e100 * largest:
        return 0.0
    exponent = _Exponent(weights[weights > 0] / largest, statistic / largest, denominator_df)
    mean = float(exponent.weights.sum())
    if min(exponent.t, denominator_df) > 1e6 * mean:  # the tail underflows, with the saddle on a pole
        return 0.0
    upper = exponent.t > mean
    centre, width = exponent.saddle(upper)
    # Bending right damps the oscillation of exp(−s t), unless the denominator varies more than the numerator.
    trials = []
    for bend in 0.5, 0.0, -0.5:
        trials.append(_integral(exponent, centre, width, bend))
        if trials[-1][0] < _SETTLED:
            break
    return min(max(min(trials)[1] + (not upper), 0.0), 1.0)
