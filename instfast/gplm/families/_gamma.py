"""The part of REML for the gamma loss that depends on the scale φ alone."""

import operator

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, gammaln

from ..._core import FloatArray
from .._rows import ModelRows


def _bin_weights(rows: ModelRows, _: int) -> FloatArray:
    sums, counts = histogram = np.zeros((2, 150_000))
    for block in (block for batch in rows for block in batch.parts()):
        weights = np.ones(len(block.X)) if block.weight is None else block.weight[block.weight > 0]
        bins = (100 * np.log(weights, dtype=np.float64) + 75_000).astype(int)
        sums += np.bincount(bins, weights, len(sums))
        counts += np.bincount(bins, minlength=len(counts))
    return histogram


def _occupied_bins(histogram: FloatArray, _: int) -> FloatArray:
    return np.compress(histogram[1] > 0, histogram, axis=1)


class GammaScale:
    """A row's shape is w/φ. One pass puts the positive weights in bins 1% wide."""

    def __init__(self, rows: ModelRows, n_unpenalised: int) -> None:
        sums, self.counts = rows.reduce(_bin_weights, operator.add, 1, finish=_occupied_bins)
        self.weights, self.n_unpenalised = sums / self.counts, n_unpenalised

    def cost(self, scale: float) -> float:
        """Minus the saturated log-likelihood, less ½ log φ for each unpenalised coefficient."""
        shape = self.weights / scale
        exact = gammaln(shape) - shape * np.log(shape) + shape
        rows = np.where(shape > 1e4, np.log(2 * np.pi / shape) / 2 + 1 / (12 * shape), exact)
        return float(self.counts @ rows - self.n_unpenalised * np.log(scale) / 2)

    def estimate(self, penalised_deviance: float) -> float:
        """REML's φ solves D = 2 Σ w (log(w/φ) − ψ(w/φ)) − φ · (unpenalised coefficients)."""

        def excess(log_scale: float) -> float:
            scale = np.exp(log_scale)
            shape = self.weights / scale
            gaps = np.where(shape > 1e6, 0.5 / shape, np.log(shape) - digamma(shape))
            return float(
                2 * self.counts @ (self.weights * gaps) - scale * self.n_unpenalised - penalised_deviance
            )

        guess = np.log(max(penalised_deviance, 1e-250) / max(self.counts.sum() - self.n_unpenalised, 1))
        bracketed = excess(guess - 2) < 0 < excess(guess + 1)
        return float(np.exp(brentq(excess, guess - 2, guess + 1) if bracketed else guess))
