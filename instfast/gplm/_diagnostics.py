"""Watching the parametric Gramian, and warning where the data do not determine the coefficients."""

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.exceptions import ConvergenceWarning

from .._core import FloatArray, public, warn
from ..stream._factor import triangular
from ..stream._spectrum import equilibrate_factor, positive_eigenvalues
from ._basis import INTERCEPT, Basis, resolution
from ._newton import Estimate
from ._settings import LOSSES, Settings


@public("instfast.gplm")
class DesignWarning(UserWarning):
    """Some columns are aliased, or so nearly dependent that this many rows do not determine them."""


@public("instfast.gplm")
class SeparationWarning(UserWarning):
    """Some columns predict part of the response perfectly, so their coefficients have no finite estimate."""


def min_eigenvalue(basis: Basis, fit_intercept: bool, *, precise: bool) -> float:
    """The smallest positive eigenvalue of ΦᵀWΦ / Σw, where Φ includes the intercept's column."""
    factor = basis.parametric / basis.parametric[0, 0]
    mean, spread = factor[0] + basis.shifts, factor[1:]
    first = int(not fit_intercept)
    if first == len(mean):
        return 0.0
    system, _ = equilibrate_factor(mean[first:], spread[:, first:], resolution=resolution(precise))
    positive = positive_eigenvalues(system)
    return float(positive[0]) if len(positive) else 0.0


def _named(owners: list[str], shares: FloatArray) -> list[str]:
    """The columns that carry a fair part of a direction. The intercept is named only on its own."""
    shares = np.where(np.array(owners) == INTERCEPT, 1e-6, 1) * shares
    return [owner for owner, share in zip(owners, shares, strict=True) if share >= 0.2 * shares.max()]


def _warn_if_weak(basis: Basis, n_samples: int, fit_intercept: bool) -> None:
    """Scaled to unit columns, and centred if there is an intercept, the Gramian must stay above 1/n."""
    first = int(fit_intercept)
    columns = triangular(basis.R[:, : basis.n_parametric])[first:, first:]
    if columns.size == 0:
        return
    _, singular, directions = np.linalg.svd(columns / np.linalg.norm(columns, axis=0))
    if (weak := n_samples * singular**2 < 1 - 1e-9).any():
        names = _named(basis.owners[first : basis.n_parametric], np.linalg.norm(directions[weak], axis=0))
        warn(
            f"the columns {names} are too nearly dependent for {n_samples} rows: their standardised "
            f"Gramian has the eigenvalue {singular[-1] ** 2:.2g}, below 1/n. Predictions away from these "
            'rows may be wild. Drop a column, add rows, or set safeguard="clip".',
            DesignWarning,
        )


def _separating(basis: Basis, estimate: Estimate, loss: str, weight: float) -> FloatArray | None:
    """The part of the unpenalised coefficients along which the loss has lost all its curvature."""
    u = basis.n_unpenalised
    if u == 0 or loss == "gamma" or LOSSES[loss].link == "identity":
        return None
    if loss == "hinge":
        objective = estimate.deviance + np.sum((basis.penalty_rows(estimate.lambdas) @ estimate.beta) ** 2)
        if objective < 1e-9 * weight:
            return estimate.beta[:u]
    prior = triangular(basis.R[:, :u], basis.safeguard[:, :u])
    _, singular, directions = np.linalg.svd(solve_triangular(prior, estimate.root[:u, :u].T, trans="T").T)
    floor = 1e-8 * singular[0] ** 2 if loss == "hinge" else 1e-9 * max(1.0, 1e-2 * singular[0] ** 2)
    flat = directions[singular**2 < floor]
    return solve_triangular(prior, flat.T @ (flat @ prior @ estimate.beta[:u])) if len(flat) else None


def warn_about(basis: Basis, estimate: Estimate, settings: Settings, n_samples: int, weight: float) -> None:
    if aliased := [name for name in basis.aliased if name in basis.names]:
        hint = " Rows are samples: the array may be transposed." if n_samples < len(basis.names) else ""
        warn(
            f"the columns {aliased} depend on those before them; their coefficients are set to 0.{hint}",
            DesignWarning,
        )
    if settings.safeguard is None:
        _warn_if_weak(basis, n_samples, settings.fit_intercept)
    if (direction := _separating(basis, estimate, settings.loss, weight)) is not None:
        u = len(direction)
        names = _named(basis.owners[:u], np.abs(direction) * np.linalg.norm(basis.R[:, :u], axis=0))
        warn(
            f"perfect separation by {names}: some responses are predicted exactly, so these coefficients "
            "have no finite estimate and their standard errors mean nothing. Drop the column, or set "
            'safeguard="ridge".',
            SeparationWarning,
        )
    elif not estimate.converged:
        advice = (
            "raise max_iter" if estimate.n_iter >= settings.max_iter else "no step lowers the loss further"
        )
        warn(f"the fit did not converge in {estimate.n_iter} iterations; {advice}", ConvergenceWarning)
