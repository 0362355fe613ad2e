"""Measures of an answer, whichever side gave it."""

import math

import numpy as np
from scipy.special import xlogy


def _entropies(X):
    """The sum of the columns' entropies, from spacings of ⌊√T / 2⌋ sorted rows either way."""
    T, half = len(X), math.isqrt(len(X)) // 2
    low, high = np.maximum(np.arange(T) - half, 0), np.minimum(np.arange(T) + half, T - 1)
    return sum(np.log((s[high] - s[low]) * T / (high - low)).mean() for s in map(np.sort, X.T))


def information_reduction(X, unmixing, baseline=None):
    """MIR: the nats of mutual information that `unmixing` removes from the channels, or beyond `baseline`.

    With a baseline the channels' own entropies cancel, so they may have ties.
    """

    def information(W):
        return _entropies((W @ X.T).T) - np.linalg.slogdet(W)[1]

    return (_entropies(X) if baseline is None else information(baseline)) - information(unmixing)


_UNIT_DEVIANCES = {
    "gaussian": lambda y, mean: (y - mean) ** 2,
    "binomial": lambda y, mean: -2 * (xlogy(y, mean) + xlogy(1 - y, 1 - mean)),
    "poisson": lambda y, mean: 2 * (xlogy(y, y / mean) - y + mean),
    "Tweedie(1.5)": lambda y, mean: 4 * (np.sqrt(y) - np.sqrt(mean)) ** 2 / np.sqrt(mean),
}


def mean_deviance(family, y, mean):
    return _UNIT_DEVIANCES[family](np.asarray(y), np.asarray(mean)).mean()


def rmse(y, predictions):
    return math.sqrt(mean_deviance("gaussian", y, predictions))


def lasso_objective(X, y, alpha, intercept, coef):
    return rmse(y, X @ coef + intercept) ** 2 / 2 + alpha * np.abs(coef).sum()
