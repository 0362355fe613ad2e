"""The design and the losses of partially linear models, in plain NumPy and SciPy."""

import functools
import itertools

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import cho_solve
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import expit, gammaln, log_softmax, xlogy


def spline_rows(x, n_basis, bounds):
    """Cubic B-splines on even knots over the widened bounds, continued by their tangents."""
    margin = 1e-3 * (bounds[1] - bounds[0])
    low, high = bounds[0] - margin, bounds[1] + margin
    knots = low + (high - low) / (n_basis - 3) * np.arange(-3, n_basis + 1)
    return uneven_spline_rows(x, knots[3:-3])


def uneven_basis(knots):
    steps = np.arange(1, 4)
    outer = knots[0] - (knots[1] - knots[0]) * steps[::-1], knots[-1] + (knots[-1] - knots[-2]) * steps
    return BSpline(np.r_[outer[0], knots, outer[1]], np.eye(len(knots) + 2), 3)


def uneven_spline_rows(x, knots):
    basis, inside = uneven_basis(knots), np.clip(x, knots[0], knots[-1])
    return basis(inside) + (x - inside)[:, None] * basis(inside, nu=1)


def kernel_rows(points, centres, length_scale, kind):
    """`kind` is 0 for RBF, and ν + 1/2 for Matérn."""
    r = cdist(points / length_scale, centres / length_scale)
    if kind == 0:
        return np.exp(-(r**2) / 2)
    r = np.sqrt(2 * kind - 1) * r
    return {1: 1, 2: 1 + r, 3: 1 + r + r**2 / 3}[kind] * np.exp(-r)


def cyclic_rows(x, knots):
    """The B-splines of a period, and three more that repeat the first three a period later."""
    period = knots[-1] - knots[0]
    basis = BSpline(np.r_[knots[-4:-1] - period, knots, knots[1:4] + period], np.eye(len(knots) + 2), 3)
    return basis(np.where((x < knots[0]) | (x > knots[-1]), knots[0] + (x - knots[0]) % period, x))


def margin_rows(X, margin, layout):
    if hasattr(margin, "centres"):
        return kernel_rows(X[:, margin.columns], margin.centres, margin.length_scale, margin.kind)
    x = X[:, margin.column]
    if hasattr(margin, "centred"):
        return x[:, None] - (layout.origins[margin.column] if margin.centred else 0)
    if not hasattr(margin, "knots"):
        return x[:, None] == np.arange(layout.n_levels[margin.column])
    even = isinstance(margin.knots, str)
    if margin.cyclic:
        return cyclic_rows(
            x, np.linspace(*margin.bounds, margin.n_basis + 1) if even else np.array(margin.knots)
        )
    return (
        spline_rows(x, margin.n_basis, margin.bounds)
        if even
        else uneven_spline_rows(x, np.array(margin.knots))
    )


def row_products(*matrices):
    return functools.reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), -1), matrices)


def design_rows(X, structure, layout, shift):
    X = np.asarray(X, dtype=np.float64)
    products = (row_products(*(margin_rows(X, m, layout) for m in product)) for product in layout.products)
    return np.hstack([np.ones((len(X), 1)), X[:, structure.linear] - shift, *products])


def multinomial_terms(eta, y, w):
    """The scores (rows × predictors), the curvatures (rows × predictors × predictors) and the deviance."""
    logs = log_softmax(np.pad(eta, [(0, 0), (1, 0)]), axis=1)
    p, own = np.exp(logs[:, 1:]), y[:, None] == np.arange(logs.shape[1])
    curvature = p[:, :, None] * (np.eye(eta.shape[1]) - p[:, None, :])
    return w[:, None] * (own[:, 1:] - p), w[:, None, None] * curvature, -2 * w @ logs[own]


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


def additive_design(linear, smooth, n_basis=20):
    """The columns, and each P-spline's penalty on them. The splines are centred by dropping a coefficient."""
    blocks, penalties = [np.column_stack([np.ones(len(smooth)), linear])], []
    differences = np.diff(np.eye(n_basis), 2, axis=0)[:, 1:]
    blocks += [spline_rows(x, n_basis, (x.min(), x.max()))[:, 1:] for x in smooth.T]
    ends = np.cumsum([block.shape[1] for block in blocks])
    for first, stop in itertools.pairwise(ends):
        penalties.append(np.zeros((n_basis - 2, ends[-1])))
        penalties[-1][:, first:stop] = differences
    return np.hstack(blocks), penalties


def reml_score(loss, design, penalties, lambdas, y, w, offset):
    """Laplace's approximation up to a constant, at the best scale. A penalty is a matrix of rows."""
    rows = np.vstack([np.sqrt(value) * penalty for value, penalty in zip(lambdas, penalties, strict=True)])
    beta = np.zeros(design.shape[1])
    if loss in ("poisson", "gamma"):
        beta[0] = np.log(w @ y / (w @ np.exp(offset)))

    def penalised(beta):
        with np.errstate(all="ignore"):
            return loss_terms(loss, design @ beta + offset, y, w)[2][0] + np.sum((rows @ beta) ** 2)

    for _ in range(100):
        score, curvature, _ = loss_terms(loss, design @ beta + offset, y, w)
        root = np.linalg.qr(np.vstack([np.sqrt(curvature)[:, None] * design, rows]), mode="r")
        step = cho_solve((root, False), score @ design - rows @ beta @ rows)
        if np.sum((root @ step) ** 2) < 1e-13 * penalised(beta):
            break
        while not penalised(beta + step) <= penalised(beta) * (1 + 1e-12):
            step /= 2
        beta = beta + step
    volume = np.log(np.abs(root.diagonal())).sum() - np.log(lambdas) @ [*map(len, penalties)] / 2
    deviance, n_free = penalised(beta), len(beta) - len(rows)

    def at_scale(log_scale):
        shape = w / np.exp(log_scale)
        saturated = gammaln(shape) - shape * np.log(shape) + shape if loss == "gamma" else -np.log(shape) / 2
        return deviance / 2 / np.exp(log_scale) + saturated.sum() - n_free * log_scale / 2

    if loss in ("poisson", "logistic"):
        return deviance / 2 + volume
    return minimize_scalar(at_scale, np.log(deviance / len(y)) + np.array([-1, 0])).fun + volume
