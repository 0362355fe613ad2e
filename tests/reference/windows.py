"""Each window on its own, in two passes."""

import numpy as np


def windows(n, window=None, halflife=None, times=None, by=None, sample_weight=None):
    """For each row: the rows of the window that ends at it, their own weights, and their fades."""
    by, own = np.zeros(n) if by is None else by, np.ones(n) if sample_weight is None else sample_weight
    for t in range(n):
        rows = np.flatnonzero(by[: t + 1] == by[t])
        ages = np.arange(len(rows))[::-1] if times is None else times[t] - times[rows]
        inside = ages < (window or np.inf)
        yield rows[inside], own[rows[inside]], 2.0 ** (-ages[inside] / (halflife or np.inf))


def centred(Z, w):
    """The mean, and the rows less it. The first subtraction is exact for values near one another."""
    near = Z[np.argmax(w)]
    offset = w @ (Z - near) / w.sum()
    return near + offset, Z - near - offset


def covariance(Z, w, ddof=0):
    mean, Z = centred(Z, w)
    return mean, (Z.T * w) @ Z / (w.sum() - ddof * (w @ w) / w.sum())


def distance(Z, w, x):
    gap = centred(np.vstack([Z, x]), np.r_[w, 0])[1][-1]
    return gap @ np.linalg.pinv(covariance(Z, w)[1], 1e-11) @ gap


def regression(X, y, own, fades, fit_intercept=True, ridge=0):
    w, d = own * fades, X.shape[1]
    mean, Z = centred(np.c_[X, y], w) if fit_intercept else (np.zeros(d + 1), np.c_[X, y])
    Z = Z * np.sqrt(w)[:, None]
    design = np.vstack([Z[:, :d], np.sqrt(ridge) * np.eye(d)])
    coef, _, rank, _ = np.linalg.lstsq(design, np.r_[Z[:, d], np.zeros(d)], 1e-9)
    misfit, fades = np.sum((Z[:, d] - Z[:, :d] @ coef) ** 2), fades[own > 0]
    inverse = np.linalg.pinv(design.T @ design, 1e-13)
    null = np.linalg.svd(design)[2][rank:] if rank < d else np.empty((0, d))
    unknown = np.where((np.abs(null @ np.c_[np.eye(d), mean[:d]]) > 1e-8).any(axis=0), np.nan, 0)
    with np.errstate(all="ignore"):
        noise = misfit / (fades.sum() ** 2 / (fades @ fades) - rank - fit_intercept)
        return {
            "coef": coef,
            "intercept": mean[d] - mean[:d] @ coef,
            "rank": rank,
            "r2": 1 - misfit / (Z[:, d] @ Z[:, d]),
            "stderr": np.sqrt(noise * inverse.diagonal()) + unknown[:d],
            "intercept_stderr": np.sqrt(noise * (mean[:d] @ inverse @ mean[:d] + 1 / w.sum())) * fit_intercept
            + unknown[d],
        }
