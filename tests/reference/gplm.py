"""The design and the losses of partially linear models, in plain NumPy and SciPy."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.spatial.distance import cdist
from scipy.special import expit, xlogy


def spline_rows(x, n_basis, bounds):
    """Cubic B-splines on even knots over the widened bounds, continued by their tangents."""
    margin = 1e-3 * (bounds[1] - bounds[0])
    low, high = bounds[0] - margin, bounds[1] + margin
    knots = low + (high - low) / (n_basis - 3) * np.arange(-3, n_basis + 1)
    basis, inside = BSpline(knots, np.eye(n_basis), 3), np.clip(x, low, high)
    return basis(inside) + (x - inside)[:, None] * basis(inside, nu=1)


def kernel_rows(points, centres, length_scale, kind):
    """`kind` is 0 for RBF, and ν + 1/2 for Matérn."""
    r = cdist(points / length_scale, centres / length_scale)
    if kind == 0:
        return np.exp(-(r**2) / 2)
    r = np.sqrt(2 * kind - 1) * r
    return {1: 1, 2: 1 + r, 3: 1 + r + r**2 / 3}[kind] * np.exp(-r)


def design_rows(X, formula, n_levels, shift):
    X = np.asarray(X, dtype=np.float64)
    parts = [np.ones((len(X), 1)), X[:, formula.linear] - shift]
    parts += [kernel_rows(X[:, k.columns], k.centres, k.length_scale, k.kind) for k in formula.kernels]
    parts += [spline_rows(X[:, s.columns[0]], s.n_basis, s.bounds) for s in formula.splines]
    parts += [X[:, [c]] == np.arange(size) for c, size in zip(formula.baselines, n_levels, strict=True)]
    return np.hstack(parts)


def loss_terms(loss, eta, y, w, corner=0.0):
    """Each row's score and curvature, and the totals: deviance, Pearson's statistic and clipped rows."""
    pearson = clipped = deviance = np.zeros_like(eta)
    if loss == "squared":
        score, curvature = w * (y - eta), w
        deviance = pearson = w * (y - eta) ** 2
    elif loss == "poisson":
        mu = np.exp(eta)
        score, curvature = w * (y - mu), w * mu
        deviance, pearson = 2 * w * (xlogy(y, y / mu) - y + mu), w * (y - mu) ** 2 / mu
    elif loss == "gamma":
        ratio = y / np.exp(eta)
        score, curvature = w * (ratio - 1), w * ratio
        deviance, pearson = 2 * w * (ratio - 1 - np.log(ratio)), w * (ratio - 1) ** 2
    elif loss == "huber":
        r = np.sqrt(w) * (y - eta)
        psi, clipped = np.clip(r, -corner, corner), np.abs(r) > corner
        score = np.sqrt(w) * psi
        curvature = w * np.where(clipped, 1e-3 * corner / np.maximum(np.abs(r), corner), 1)
        deviance, pearson = np.where(clipped, 2 * corner * np.abs(r) - corner**2, r**2), psi**2
    elif loss == "logistic":
        score, curvature = w * y * expit(-y * eta), w * expit(eta) * expit(-eta)
        deviance = 2 * w * np.logaddexp(0, -y * eta)
    elif loss == "exponential":
        curvature = w * np.exp(-y * eta)
        score, deviance = y * curvature, 2 * curvature
    else:
        assert loss == "given"
        score, curvature = y, w
    return score, curvature, np.array([deviance.sum(), pearson.sum(), clipped.sum()])
