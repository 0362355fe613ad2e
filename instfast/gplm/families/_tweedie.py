"""Amounts with exact zeros: a Poisson number of gamma variables, of variance φ μᵖ / w."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp

from ..._core import FloatArray
from ..._data import Batch
from ._family import Extra
from ._loss import Loss
from ._positive import NonNegative, near_the_mean
from ._responses import Histogram, Responses
from ._saturated import Saturated, ShapedSaturated, stirling

_LOWEST, _HIGHEST = 1.01, 1.99
_EDGE = 25.0  # beyond ± this, the series is a line in log λ


def log_series(log_rates: FloatArray, power: float) -> FloatArray:
    """log(y · density) at μ = y, by Dunn and Smyth's series over the number j of gamma variables.

    With their rate λ = w y²⁻ᵖ / (φ (2 − p)) and shape α, a term is αj · Poisson(j; λ) · Poisson(αj; αλ). The
    terms form a bell about λ. A wide one is summed at a stride, which errs by exp(−2π² (width / stride)²).
    """
    shape, rates = (2 - power) / (power - 1), np.exp(log_rates)[:, None]
    stride = np.maximum(np.floor(np.sqrt(rates / (1 + shape)) / 1.5), 1)
    places = np.round(rates) + stride * np.arange(-24, 33)
    j = np.maximum(places, 1)
    distance = j * np.log1p((j - rates) / rates) - (j - rates)
    terms = np.log(shape * j * stride) - stirling(j) - stirling(shape * j) - (1 + shape) * distance
    result: FloatArray = logsumexp(np.where(places > 0, terms, -np.inf), axis=1)
    return result


@lru_cache(maxsize=4)
def _tabulated(power: float) -> CubicSpline:
    """The grid is finer where single terms stand out, as they do ever more towards a power of 1."""
    fine = np.linspace(-2, 6, int(160 / max(power - 1, 0.01)), endpoint=False)
    grid = np.r_[np.linspace(-_EDGE, -2, 500, endpoint=False), fine, np.linspace(6, _EDGE, 100)]
    return CubicSpline(grid, log_series(grid, power))


@dataclass
class TweedieSaturated(ShapedSaturated):
    power: float

    def values(self, logs: FloatArray) -> FloatArray:
        inside = np.clip(logs, -_EDGE, _EDGE)
        result: FloatArray = _tabulated(self.power)(inside) + (logs - inside) * self.slopes(logs)
        return result

    def slopes(self, logs: FloatArray) -> FloatArray:
        result: FloatArray = _tabulated(self.power)(np.clip(logs, -_EDGE, _EDGE), 1)
        return result


@dataclass(frozen=True)
class Tweedie(NonNegative):
    power: float = 1.5
    is_open: bool = False  # whether the fit estimates it

    name = "tweedie"
    options = ("power",)

    @classmethod
    def of(cls, settings: Any) -> Self:
        return cls(is_open=True) if settings.power is None else cls(settings.power)

    @property
    def loss(self) -> Loss:
        return Loss(self.name, (self.power,))

    @property
    def is_canonical(self) -> bool:
        return False

    @property
    def scale_estimate(self) -> str:
        return "reml" if self.is_open else "fletcher"

    @property
    def parameters(self) -> dict[str, float]:
        return {"power": self.power}

    def on_link_scale(self, block: Batch) -> FloatArray:
        return near_the_mean(block)

    def summarise(self, block: Batch) -> Responses:
        """−Σ log y and the values of w y²⁻ᵖ, where y > 0. The deviance holds all there is to a zero."""
        assert block.y is not None
        rows = np.flatnonzero(block.y > 0 if block.weight is None else (block.y > 0) & (block.weight > 0))
        logs = np.log(block.y[rows], dtype=np.float64)
        sizes = np.exp((2 - self.power) * logs) * (1 if block.weight is None else block.weight[rows])
        return Responses(-float(logs.sum()), Histogram.of(sizes), block.weight is not None)

    def carried(self, responses: Responses, earlier: Self) -> Responses | None:
        """Without weights, the sizes at one power give those at another."""
        if responses.is_weighted:
            return None
        sizes, counts = responses.nodes
        exponent = (2 - self.power) / (2 - earlier.power)
        return responses._replace(histogram=Histogram.of(sizes**exponent, counts))

    def saturated(self, responses: Responses, total: float) -> Saturated:
        sizes, counts = responses.nodes
        return TweedieSaturated(responses.constant, np.log(sizes / (2 - self.power)), counts, self.power)

    def extra(self, responses: Responses) -> Extra | None:
        if not self.is_open:
            return None
        return Extra(self.power, _LOWEST, _HIGHEST, 0.1, lambda power: replace(self, power=power))

    def doubts(self, responses: Responses) -> list[str]:
        if not self.is_open or _LOWEST < self.power < _HIGHEST:
            return []
        advice = (
            'y looks like counts, or multiples of one amount; use loss="quasipoisson" or "negative_binomial"'
            if self.power == _LOWEST
            else 'the variance grows at least as the square of the mean; without zeros, use loss="gamma"'
        )
        return [f"the power has stopped at its limit of {self.power}: {advice}, or give a power."]
