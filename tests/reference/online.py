"""Follow the leader and its sets, in plain NumPy."""

import numpy as np


def norms(rows):
    """Euclidean norms that neither underflow nor overflow."""
    return np.hypot.reduce(np.abs(rows), axis=-1)


def ball_argmax(theta, radius=1.0):
    norm = norms(theta)[:, None]
    return radius * (theta / np.where(norm > 0, norm, 1))


def simplex_argmax(theta):
    d = theta.shape[1]
    return np.where(theta.any(axis=1)[:, None], np.eye(d)[theta.argmax(axis=1)], 1 / d)


def simplex_project(w):
    ranked = -np.sort(-w, axis=1)
    levels = (ranked.cumsum(axis=1) - 1) / np.arange(1, w.shape[1] + 1)
    return np.maximum(w - levels.max(axis=1, keepdims=True), 0)


def follow_the_leader(F, argmax, diameter, curvature):
    F = np.asarray(F, dtype=float)
    sums = np.vstack([np.zeros(F.shape[1]), F.cumsum(axis=0)])
    leaders = argmax(-sums)
    loss = (leaders[:-1] * F).sum(axis=1).cumsum()
    best = (leaders * sums).sum(axis=1)[1:]
    size, norm = norms(F), norms(sums[1:])
    with np.errstate(all="ignore"):
        curved = 2 * size * (size / norm) / curvature
    return {
        "weights": leaders[:-1],
        "next": leaders[-1],
        "loss": loss[-1],
        "best_loss": best[-1],
        "regret_path": loss - best,
        "max_norm": size.max(),
        "min_mean": (norm / np.arange(1, len(F) + 1)).min(),
        "switches": (leaders[1:] != leaders[:-1]).any(axis=1).sum(),
        "bound": np.fmin(diameter * norm, curved).sum(),
    }
