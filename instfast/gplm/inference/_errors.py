"""Covariances of a fit, by kind, and the widths of intervals."""

import numpy as np
from scipy.special import stdtrit

from ..._core import FloatArray, check_number, warn
from .._fitting import Fit
from .._settings import check_choice
from ..absorbed._outcome import Inverse
from ..families._family import COVARIANCES
from ._diagnostics import InferenceWarning
from ._posterior import Posterior


class _Unstated(str):
    """A default that can be told from the same word when a caller writes it."""


UNSTATED_KIND: str = _Unstated("bayesian")


def warn_if_groups_are_ignored(fit: Fit, kind: str) -> None:
    if kind is UNSTATED_KIND and "clustered" in fit.solution().covariances:
        warn(
            "the fit had groups, but this method's default errors treat the rows as independent, and may be "
            'far too small. Pass kind="clustered" to allow for the groups, or kind="bayesian" to keep these.',
            InferenceWarning,
        )


def default_kind(fit: Fit, kind: str | None) -> str | None:
    """None only if the loss has no covariance."""
    found = fit.solution().covariances
    return kind if kind is not None else "clustered" if "clustered" in found else next(iter(found), None)


def require_kind(fit: Fit, kind: str) -> None:
    check_choice(kind, "kind", COVARIANCES)
    if kind in (found := fit.solution().covariances):
        return
    if kind not in (offered := fit.family.covariances):
        raise ValueError(
            f'the "{fit.settings.loss}" loss has no {kind} covariance; it has '
            f"{' and '.join(offered) or 'none'}"
        )
    if "sandwich" not in found:
        raise ValueError(
            f"the {kind} covariance needs a second pass, which a one-pass stream does not allow; "
            "call fit with an array or Chunks"
        )
    raise ValueError("the clustered covariance needs fit(X, y, groups=...)")


def covariance(fit: Fit, kind: str) -> FloatArray:
    """Of the intercept and θ."""
    require_kind(fit, kind)
    if doubt := fit.solution().doubts.get(kind):
        warn(doubt, InferenceWarning)
    return fit.solution().covariances[kind]


def standard_errors(fit: Fit, kind: str) -> FloatArray:
    result: FloatArray = np.sqrt(np.maximum(covariance(fit, kind).diagonal(), 0))
    return result


def saved_too_early(what: str) -> str:
    return f"this model was saved by a release that did not keep what {what} needs; fit it again"


def posterior_of(fit: Fit, what: str) -> Posterior:
    if not fit.family.covariances:
        raise ValueError(f'the "{fit.settings.loss}" loss has no covariance, which {what} needs')
    if (posterior := fit.solution().posterior) is None:
        raise ValueError(saved_too_early(what))
    return posterior


def spread(fit: Fit, kind: str, *, raw: bool = False) -> FloatArray:
    """F, for which F Fᵀ is the covariance of the model's coordinates, or of the raw coefficients."""
    covariance(fit, kind)
    posterior = posterior_of(fit, "a standard error of a curve or a prediction")
    return posterior.to_raw @ posterior.spread(kind) if raw else posterior.spread(kind)


def lost_columns(fit: Fit, kind: str) -> FloatArray:
    """As raw coefficients, the columns whose coefficients are fitted and yet have no error."""
    solution, posterior = fit.solution(), posterior_of(fit, "a standard error")
    is_lost = np.isnan(solution.covariances[kind].diagonal())
    is_lost[0] &= all(term.is_random for term in fit.structure.absorbed)  # or it is the fixed effects' mean
    names = {name for name, lost in zip(solution.names, is_lost, strict=True) if lost}
    result: FloatArray = posterior.to_raw[:, [owner in names for owner in solution.owners]].T.copy()
    for own in result.reshape(-1, fit.moments.layout.size):  # a dummy is zero where it was before its shift
        own[0] += own[fit.moments.layout.linear] @ solution.shift
    return result


def absorbed_inverse(fit: Fit, kind: str) -> Inverse:
    outcome = fit.solution().absorbed
    assert outcome is not None
    if outcome.inverse is None:
        raise ValueError(
            "the fixed effects of several factors have no standard errors, so predictions have none"
        )
    if kind != "bayesian":
        raise ValueError(
            f'absorbed effects have no {kind} errors, so neither have predictions. kind="bayesian" gives '
            "those that trust the model."
        )
    return outcome.inverse


def freedom(fit: Fit, kind: str) -> float:
    """Of Student's t, which is the normal distribution where the scale is known."""
    solution = fit.solution()
    if kind == "clustered":
        return solution.n_groups - 1
    return np.inf if fit.family.known_scale else solution.n_samples - solution.edf


def half_width(fit: Fit, kind: str, level: float) -> float:
    """In standard errors."""
    if check_number(level, "level", above=0) >= 1:
        raise ValueError(f"level must be below 1, got {level}")
    return float(stdtrit(freedom(fit, kind), 0.5 + level / 2))
