"""The saturated log-likelihood S as a function of the scale φ. The log-likelihood is S − deviance / 2φ."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, gammaln

from ..._core import FloatArray


def stirling(x: FloatArray) -> FloatArray:
    """log x! − x log x + x, which is minus Poisson's saturated log-density, for x > 0."""
    large, small = np.maximum(x, 100), np.minimum(x, 100)
    series = (np.log(2 * np.pi) + np.log(large)) / 2 + (1 / 12 - (1 / large) ** 2 / 360) / large
    result: FloatArray = np.where(x > 100, series, gammaln(small + 1) - small * np.log(small) + small)
    return result


@dataclass
class Saturated:
    """For a scale that is known to be one."""

    constant: float

    def at(self, scale: float) -> float:
        return self.constant

    def scale(self, penalised_deviance: float, n_unpenalised: int) -> float:
        """The one that REML prefers."""
        return 1.0


@dataclass
class NormalSaturated(Saturated):
    """Also the extended quasi-likelihood."""

    n_samples: float

    def at(self, scale: float) -> float:
        return float(self.constant - self.n_samples * np.log(scale) / 2)

    def scale(self, penalised_deviance: float, n_unpenalised: int) -> float:
        return max(penalised_deviance / max(self.n_samples - n_unpenalised, 1), 1e-250)


@dataclass
class ShapedSaturated(Saturated):
    """constant + Σ count · g(log size − log φ)."""

    log_sizes: FloatArray
    counts: FloatArray

    def values(self, logs: FloatArray) -> FloatArray:
        raise NotImplementedError

    def slopes(self, logs: FloatArray) -> FloatArray:
        raise NotImplementedError

    def at(self, scale: float) -> float:
        return float(self.constant + self.counts @ self.values(self.log_sizes - np.log(scale)))

    def scale(self, penalised_deviance: float, n_unpenalised: int) -> float:
        """It solves D / φ = 2 Σ count · g′ − (unpenalised coefficients). With g′ = ½ that is the guess."""
        deviance = max(penalised_deviance, 1e-250)

        def excess(log_scale: float) -> float:
            slope = self.counts @ self.slopes(self.log_sizes - log_scale)
            return float(2 * slope - n_unpenalised - deviance / np.exp(log_scale))

        guess = np.log(deviance / max(self.counts.sum() - n_unpenalised, 1))
        for reach in 1, 3, 9:
            if excess(guess - reach) < 0 < excess(guess + reach):
                return float(np.exp(brentq(excess, guess - reach, guess + reach)))
        return float(np.exp(guess))


class GammaSaturated(ShapedSaturated):
    """A row's shape is k = w / φ, and g = k log k − k − log Γ(k)."""

    def values(self, logs: FloatArray) -> FloatArray:
        return logs - stirling(np.exp(np.minimum(logs, 700)))

    def slopes(self, logs: FloatArray) -> FloatArray:
        shape = np.exp(np.clip(logs, -700, 700))
        return np.where(shape > 1e4, 0.5 + 1 / 12 / shape, shape * (np.log(shape) - digamma(shape)))
