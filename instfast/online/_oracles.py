"""The best fixed weights for forecasts, in hindsight."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import FloatArray, public
from .._data import SUPERVISED, RowSource
from ._forecasts import checked_loss, require_targets, require_usable


@public("instfast.online")
@dataclass(frozen=True, eq=False, kw_only=True)
class Oracle:
    """Fixed weights that were chosen in hindsight.

    Attributes
    ----------
    weights : array of shape (n_experts,)
    names : tuple or None
        The experts' names in that order, if the forecasts were a data frame.
    mean_loss : float
    n_rounds : int
        The rows that were judged: those with a target and every forecast.
    """

    weights: FloatArray
    names: tuple[Hashable, ...] | None
    mean_loss: float
    n_rounds: int


def _mean_loss(errors: FloatArray, loss: str, quantile: float) -> Any:
    if loss == "pinball":
        return np.maximum((1 - quantile) * errors, -quantile * errors).mean(axis=0)
    return (np.square(errors) if loss == "squared" else np.abs(errors)).mean(axis=0)


def _complete_errors(source: RowSource, loss: str) -> FloatArray:
    """Forecast − target, over |target| for the percentage loss, in the rows without a gap."""
    parts = []
    for batch in (block for part in source for block in part.blocks()):
        require_targets(batch)
        require_usable(batch, loss)
        y = np.asarray(batch.y, dtype=np.float64)[:, None]
        errors = (batch.X - y) / np.abs(y) if loss == "percentage" else batch.X - y
        parts.append(errors[~np.isnan(errors).any(axis=1)])
    if not sum(map(len, parts)):
        raise ValueError("no row has a target and every expert's forecast, so there is nothing to judge")
    return np.concatenate(parts)


def _oracle(
    choose: Callable[[FloatArray, str, float], FloatArray], forecasts: Any, y: Any, loss: str, quantile: float
) -> Oracle:
    loss, quantile = checked_loss(loss, quantile)
    source = RowSource(forecasts, y, roles=SUPERVISED, name="forecasts", times=False)
    with np.errstate(over="ignore"):
        errors = _complete_errors(source, loss)
        if not np.isfinite(_mean_loss(errors, loss, quantile)).all():
            raise ValueError("the values are too large: their losses overflow float64. Rescale the data.")
    weights = choose(errors, loss, quantile)
    return Oracle(
        weights=weights,
        names=source.columns.names if source.columns else None,
        mean_loss=float(_mean_loss(errors @ weights, loss, quantile)),
        n_rounds=len(errors),
    )


def _best_vertex(errors: FloatArray, loss: str, quantile: float) -> FloatArray:
    # In units of the best expert's errors, the squares that decide cannot underflow.
    exponent = np.frexp(np.abs(errors).max(axis=0).min())[1]
    with np.errstate(over="ignore"):
        best = _mean_loss(np.ldexp(errors, -exponent), loss, quantile).argmin()
    return np.eye(1, errors.shape[1], int(best)).ravel()


def _best_mixture(errors: FloatArray, loss: str, quantile: float) -> FloatArray:
    from scipy.optimize import linprog, nnls

    # The solvers' tolerances are absolute, so the errors of the best expert are brought near one.
    scale = np.abs(errors).mean(axis=0).min()
    if scale == 0:
        return _best_vertex(errors, "absolute", quantile)
    n, d = errors.shape
    errors = errors / scale
    if loss == "squared":
        # Over v = s w ≥ 0 with w on the simplex, ‖E v‖² + (Σ v − 1)² is least at the w with least ‖E w‖².
        factor = np.linalg.qr(errors, mode="r") / np.sqrt(n)
        weights = nnls(np.vstack([factor, np.ones(d)]), np.r_[np.zeros(len(factor)), 1], maxiter=100 * d)[0]
    else:
        # The dual has one constraint per expert, and the weights are their multipliers:
        # the largest z with z ≤ Σ_t a_t E_tk for every k, and −quantile ≤ a_t ≤ 1 − quantile.
        # Each constraint is divided by its expert's size, as the solver refuses coefficients beyond 1e15.
        sizes = np.abs(errors).mean(axis=0)
        narrow = max(min(quantile, 1 - quantile), 1e-12)  # the unit of a, or a bound would pass for zero
        bounds = [(-quantile / narrow, (1 - quantile) / narrow)] * n + [(-np.inf, np.inf)]
        constraints = np.c_[-errors.T, np.ones(d)] / sizes[:, None]
        dual = linprog(np.r_[np.zeros(n), -1], constraints, np.zeros(d), bounds=bounds)
        if not dual.success:
            raise RuntimeError(f"SciPy did not find the best combination: {dual.message}")
        weights = np.maximum(-dual.ineqlin.marginals, 0) / sizes
    return np.asarray(weights / weights.sum())


@public("instfast.online")
def best_expert(forecasts: Any, y: Any = None, *, loss: str = "squared", quantile: float = 0.5) -> Oracle:
    """The expert with the least loss, on the rows that have a target and every forecast.

    Parameters
    ----------
    forecasts : array or data frame of shape (n, n_experts), or chunks {"X": forecasts, "y": y}
        Their errors are held in memory.
    y : array of shape (n,)
    loss, quantile
        As for `ForecastCombiner`.

    Returns
    -------
    Oracle
        With weight one on that expert. Ties go to the lowest index.
    """
    return _oracle(_best_vertex, forecasts, y, loss, quantile)


@public("instfast.online")
def best_convex_combination(
    forecasts: Any, y: Any = None, *, loss: str = "squared", quantile: float = 0.5
) -> Oracle:
    """The fixed mixture with the least loss, on the rows that have a target and every forecast.

    Parameters
    ----------
    forecasts : array or data frame of shape (n, n_experts), or chunks {"X": forecasts, "y": y}
        Their errors are held in memory.
    y : array of shape (n,)
    loss, quantile
        As for `ForecastCombiner`.

    Returns
    -------
    Oracle
    """
    return _oracle(_best_mixture, forecasts, y, loss, quantile)
