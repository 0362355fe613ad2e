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


def ball_project(w, radius=1.0):
    return w * (radius / np.maximum(norms(w), radius))[:, None]


def earlier_sums(F):
    """The summed loss before each round, and after the last."""
    return np.vstack([np.zeros(F.shape[1]), np.cumsum(F, axis=0, dtype=float)])


def regularised_leaders(F, project, max_norm=1.0):
    """FTRL's decision in each round, and in the next."""
    t = np.arange(len(F) + 1)[:, None]
    return project(-earlier_sums(F) / (max_norm * np.sqrt(np.maximum(t, 1))))


def shrunken_leaders(F, radius=1.0, max_norm=1.0, horizon=None):
    """FTSL's decision in each round, and in the next."""
    sums, t = earlier_sums(F) / max_norm, np.arange(1, len(F) + 2)
    return -radius * sums / np.hypot(norms(sums), np.sqrt(np.where(t == horizon, t, t + 2)))[:, None]
