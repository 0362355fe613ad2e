"""The decision sets in plain NumPy and SciPy."""

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import nnls

from instfast.online import Box, Ellipsoid, L1Ball, LpBall, Polytope, Simplex
from tests.reference.online import simplex_argmax

KINDS = ["ellipsoid", "box", "l1", "lp-round", "lp-square", "polytope", "simplex"]


def random_set(kind, d, rng, scale=1.0):
    if kind == "ellipsoid":
        return Ellipsoid(np.cov(rng.normal(size=(d, 2 * d + 2))).reshape(d, d) / scale**2)
    if kind == "box":
        lower = rng.normal(size=d)
        return Box(scale * lower, scale * (lower + rng.random(d) * (np.arange(d) != 1)))
    if kind == "l1":
        return L1Ball(d, radius=2 * scale)
    if kind == "polytope":
        return Polytope(scale * (rng.normal(size=(3 * d + 1, d)) + 0.2))
    if kind == "simplex":
        return Simplex(d)
    return LpBall(d, 1.4 if kind == "lp-round" else 3.5, radius=2 * scale)


def argmax(W, theta):
    """One row at a time would be the same: each is scaled by its own power of two."""
    theta = np.ldexp(theta, -np.frexp(np.abs(theta).max(axis=1, keepdims=True))[1])
    moving = theta.any(axis=1, keepdims=True)
    if isinstance(W, Simplex):
        return simplex_argmax(theta)
    if isinstance(W, Box):
        return np.where(moving, np.where(theta > 0, W.upper, W.lower), (W.lower + W.upper) / 2)
    if isinstance(W, L1Ball):
        return W.radius * np.sign(theta) * np.eye(W.dim)[np.abs(theta).argmax(axis=1)]
    if isinstance(W, Polytope):
        return np.where(moving, W.vertices[(theta @ W.vertices.T).argmax(axis=1)], W.vertices.mean(axis=0))
    if isinstance(W, Ellipsoid):
        direction = np.linalg.solve(W.Q, theta.T).T
        length = np.sqrt((direction * theta).sum(axis=1, keepdims=True))
        return direction / np.where(moving, length, 1)
    direction = np.sign(theta) * np.abs(theta) ** (1 / (W.p - 1))
    return W.radius * direction / np.where(moving, np.linalg.norm(direction, W.p, 1, keepdims=True), 1)


def excess(W, points):
    """How far each point is outside the set, relative to its size; at most 0 inside."""
    if isinstance(W, Simplex):
        return np.maximum(-points.min(axis=1), np.abs(points.sum(axis=1) - 1))
    if isinstance(W, Box):
        return np.maximum(W.lower - points, points - W.upper).max(axis=1)
    if isinstance(W, Ellipsoid):
        return np.einsum("ti,ij,tj->t", points, W.Q, points) - 1
    if isinstance(W, Polytope):
        size = np.abs(W.vertices).max()
        system = np.vstack([W.vertices.T / size, np.ones(len(W.vertices))])
        return np.array([nnls(system, np.append(point / size, 1))[1] for point in points])
    largest = np.maximum(np.abs(points).max(axis=1), 1e-300)
    return largest * np.linalg.norm(points / largest[:, None], getattr(W, "p", 1), axis=1) / W.radius - 1


def least_curvature(W, normal, step=1e-6):
    """At the point with this unit normal. Radii of curvature are eigenvalues of argmax's derivative."""
    tangents = null_space(normal[None]).T
    derivative = (W.argmax(normal + step * tangents) - W.argmax(normal - step * tangents)) / (2 * step)
    return 1 / np.linalg.eigvalsh(derivative @ tangents.T)[-1]
