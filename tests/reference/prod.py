"""(A,B)-prod's mixing weight, round by round."""

import numpy as np


def shares(losses_a, losses_b, loss_range, horizon=None):
    """A's share of each decision."""
    result, squares = [], 0.0
    eta = 0.5 * np.sqrt(np.log(horizon) / horizon) if horizon else 0.5
    w_a, w_b = (eta, 1 - eta) if horizon else (0.5, 0.5)
    for delta in np.clip((losses_b - losses_a) / loss_range, -1, 1):
        result.append(w_a / (w_a + w_b) if horizon else eta * w_a / (eta * w_a + w_b / 2))
        squares += delta**2
        following = eta if horizon else min(0.5, (1 + squares) ** -0.5)
        w_a, eta = (w_a * (1 + eta * delta)) ** (following / eta), following
    return np.array(result)
