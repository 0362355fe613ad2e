"""The penalties of the absorbed random effects, by Newton's method on differences of the REML score."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy.optimize import minimize_scalar

from ..._core import FloatArray

GAIN = 1e-6  # a step that promises less is the last
_SPACING, _LONGEST = 4e-3, 3.0  # in log λ
_GUESSES = np.array([-10.0, 5])
_LOOKS = np.array([-8.0, -5, -2.5, 0, 3])  # from the middle of the bounds


def first_guess(
    curvatures: FloatArray, effects: FloatArray, ridge: float, deviance: float, dof: float
) -> float:
    """The best log λ for one term of a squared loss, with all else held. The fit so far is at `ridge`."""
    squares = (curvatures + ridge) * effects**2

    def score(log: float) -> float:
        change = np.sum(squares * (np.exp(log) - ridge) / (curvatures + np.exp(log)))
        return float(dof * np.log(max(deviance + change, 1e-300)) + np.log1p(curvatures / np.exp(log)).sum())

    return float(minimize_scalar(score, bounds=np.log(ridge) + _GUESSES, options={"xatol": 1e-2}).x)


def _derivatives(
    score: Callable[[FloatArray], float], logs: FloatArray, here: float
) -> tuple[FloatArray, FloatArray]:
    steps = _SPACING * np.eye(len(logs))
    up, down = (np.array([score(logs + sign * step) - here for step in steps]) for sign in (1, -1))
    hessian = np.diag(up + down)
    for a, b in combinations(range(len(logs)), 2):
        hessian[a, b] = hessian[b, a] = score(logs + steps[a] + steps[b]) - here - up[a] - up[b]
    return (up - down) / (2 * _SPACING), hessian / _SPACING**2


def nearest(
    score: Callable[[FloatArray], float], logs: FloatArray, bounds: FloatArray, most_steps: int
) -> tuple[FloatArray, float]:
    """The nearest minimum within a row of `bounds` for each, and how much lower it is than the start.

    Far from it the score is nearly exponential in log λ, and steps are of length one; those are doubled.
    """
    start = here = score(logs)
    for _ in range(most_steps):
        gradient, hessian = _derivatives(score, logs, here)
        if not np.isfinite(hessian).all():
            break
        is_free = ~((logs <= bounds[:, 0]) & (gradient > 0) | (logs >= bounds[:, 1]) & (gradient < 0))
        values, vectors = np.linalg.eigh(hessian * np.outer(is_free, is_free))
        slopes = (gradient * is_free) @ vectors
        step = -vectors @ (slopes / np.maximum(np.abs(values), np.abs(slopes) / _LONGEST + 1e-300))
        if (promised := -gradient @ step / 2) < GAIN + 1e-14 * abs(here) / _SPACING:
            return np.clip(logs + step * (np.abs(step) < 0.5), *bounds.T), start - here
        best, share = None, 1.0
        while share > 1e-3 and (best is None or (share > 1 and np.abs(step).max() > 0.5)):
            if (value := score(trial := np.clip(logs + share * step, *bounds.T))) < here:
                best, here, share = trial, value, 2 * share if share >= 1 else share
            elif best is None:
                share /= 4
            else:
                break
        if best is None:
            break
        logs = best
        if promised < 1e2 * GAIN or np.abs(step).max() < 1e-2:  # the next step would be its square
            break
    return logs, start - here


def lowest(
    score: Callable[[FloatArray], float], logs: FloatArray, bounds: FloatArray, most_steps: int
) -> tuple[FloatArray, float]:
    """The same, after a coarse look along each λ for other valleys.

    There are two if a column could stand for the effects, but its slope within the levels says otherwise.
    """
    start, (logs, gain) = score(logs), nearest(score, logs, bounds, most_steps)
    best = start - gain
    for index, middle in enumerate(bounds.mean(axis=1)):
        for side in (
            _LOOKS[logs[index] - middle - 1 > _LOOKS][::-1],
            _LOOKS[logs[index] - middle + 1 < _LOOKS],
        ):
            places = [np.where(np.arange(len(logs)) == index, middle + look, logs) for look in side]
            values = [best, *map(score, places)]
            if falls := [place for place in range(len(places)) if values[place + 1] < values[place] - GAIN]:
                place = min(falls, key=lambda own: values[own + 1])
                other, fall = nearest(score, places[place], bounds, most_steps)
                if values[place + 1] - fall < best - GAIN:
                    logs, best = other, values[place + 1] - fall
    return logs, start - best
