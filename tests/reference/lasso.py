"""The lasso from the rows themselves."""

import numpy as np


def centred(X, y, fit_intercept=True):
    return (X - X.mean(axis=0), y - y.mean()) if fit_intercept else (X, y)


def objective(X, y, coef, alpha):
    X, y = centred(X, y)
    return np.mean((y - X @ coef) ** 2) / 2 + alpha * np.abs(coef).sum()


def duality_gap(X, y, coef, alpha):
    """The primal objective less the dual one at the rescaled residual."""
    X, y = centred(X, y)
    residual = y - X @ coef
    dual = residual * min(1, alpha * len(y) / np.abs(X.T @ residual).max())
    return objective(X, y, coef, alpha) - np.mean(y * dual - dual**2 / 2)


def coordinate_descent(X, y, alpha, n_sweeps):
    X, y = centred(X, y)
    coef = np.zeros(X.shape[1])
    for _ in range(n_sweeps):
        for j, column in enumerate(X.T):
            pull = np.mean(column * (y - X @ coef + coef[j] * column))
            coef[j] = np.sign(pull) * max(abs(pull) - alpha, 0) / np.mean(column**2)
    return coef
