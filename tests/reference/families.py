"""The laws of the partially linear models, from SciPy's densities, and their REML score by dense algebra."""

import numpy as np
from scipy import optimize, stats
from scipy.special import gammaln, log_expit, log_ndtr, logsumexp, xlogy

# log p and log (1 − p)
LOG_CHANCES = {
    "logit": lambda eta: (log_expit(eta), log_expit(-eta)),
    "probit": lambda eta: (log_ndtr(eta), log_ndtr(-eta)),
    "cloglog": lambda eta: (stats.gumbel_l.logcdf(eta), -np.exp(eta)),
}


def tweedie(y, mean, power, scale, terms=150):
    rate, shape = mean ** (2 - power) / (scale * (2 - power)), (2 - power) / (power - 1)
    j, size = np.arange(1, terms)[:, None], scale * (power - 1) * mean ** (power - 1)
    mixed = stats.poisson.logpmf(j, rate) + stats.gamma.logpdf(np.where(y > 0, y, 1), j * shape, scale=size)
    return np.where(y > 0, logsumexp(mixed, axis=0), -rate)


def log_density(loss, y, eta, w, link="logit", scale=1.0, theta=None, power=None, phi=None):
    """Of each row, with its weight."""
    if loss in ("binomial", "logistic", "beta"):
        p, q = LOG_CHANCES[link](eta)
        if loss == "beta":
            return w * stats.beta.logpdf(y, phi * np.exp(p), phi * np.exp(q))
        return gammaln(w + 1) - gammaln(w * y + 1) - gammaln(w * (1 - y) + 1) + w * (y * p + (1 - y) * q)
    mean = np.exp(eta)
    return {
        "squared": lambda: stats.norm.logpdf(y, eta, np.sqrt(scale / w)),
        "poisson": lambda: w * stats.poisson.logpmf(y, mean),
        "quasipoisson": lambda: w * (y * eta - xlogy(y, y) + y - mean) / scale - np.log(scale / w) / 2,
        "gamma": lambda: stats.gamma.logpdf(y, w / scale, scale=mean * scale / w),
        "negative_binomial": lambda: w * stats.nbinom.logpmf(y, theta, theta / (theta + mean)),
        "tweedie": lambda: tweedie(y, mean, power, scale / w),
    }[loss]()


def derivatives(function, eta, h=3e-3):
    """The first, and minus the second, by differences of the fourth order."""
    a, b, c, d, e = (function(eta + step * h) for step in range(-2, 3))
    return (a - e + 8 * (d - b)) / (12 * h), (a + e - 16 * (b + d) + 30 * c) / (12 * h * h)


def reml(density, X, penalty, beta, scale=1.0):
    """For a diagonal penalty, and the rows' log densities as a function of η. `beta` is a near start."""
    for _ in range(3):
        score, curvature = derivatives(density, X @ beta)
        hessian = (X.T * curvature) @ X + np.diag(penalty) / scale
        beta = beta + np.linalg.solve(hessian, X.T @ score - penalty * beta / scale)
    prior = np.log(penalty[penalty > 0] / scale).sum() + np.sum(penalty == 0) * np.log(2 * np.pi)
    return -density(X @ beta).sum() + (penalty @ beta**2 / scale + np.linalg.slogdet(hessian)[1] - prior) / 2


def beta_summit(y, phi):
    """The highest log density that any mean gives."""
    best = optimize.minimize_scalar(lambda eta: -log_density("beta", y, eta, 1, phi=phi), (-1, 1), tol=1e-10)
    return -best.fun
