"""From the moments, and the rows if the loss needs them again, to an estimate."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..._moments import triangular
from .._settings import Settings
from ..families._family import Family
from ..families._positive import Gamma, QuasiPoisson
from ..families._saturated import NormalSaturated
from ._basis import Basis
from ._criterion import Criterion, Landscape
from ._extra import ExtraSearch
from ._huber import HuberNewton
from ._laplace import Laplace
from ._likelihood import half_log_determinant, restricted
from ._moments import Moments
from ._newton import TOL, Estimate, Minimum, Newton, least_squares
from ._passes import GramianPasses
from ._separation import predicts_every_row
from ._start import calibrated, is_long

METHODS: dict[str, type[Newton]] = {"newton": Newton, "least squares": Newton, "huber": HuberNewton}

_MOST_REFINEMENTS = 12
_ROUGH_TOL = 1e-4


def _normal(moments: Moments) -> NormalSaturated:
    n = moments.factor.n_samples
    return NormalSaturated((moments.tallies.log_weight - n * np.log(2 * np.pi)) / 2, n)


def normal_log_likelihood(moments: Moments, deviance: float) -> float:
    """At its own best scale, deviance / n."""
    saturated = _normal(moments)
    return saturated.at(saturated.scale(deviance, 0)) - moments.factor.n_samples / 2


def _with_normal_likelihood(basis: Basis, estimate: Estimate, moments: Moments) -> Estimate:
    deviance, volume = estimate.deviance, half_log_determinant(estimate.root)
    return estimate._replace(
        reml=restricted(basis, _normal(moments), estimate.beta, estimate.lambdas, deviance, volume).score,
        log_likelihood=normal_log_likelihood(moments, deviance),
        n_estimated=1,
    )


def _at_fisher_weights(newton: Newton, estimate: Estimate) -> Estimate:
    """The covariances use them. For the gamma loss they are the prior weights."""
    basis, family, fisher = newton.basis, estimate.family, newton.basis.R
    if not isinstance(family, Gamma) or basis.design.structure.absorbed:
        local = newton.passes.expand(estimate.beta, family.loss._replace(expected=True))
        if local is None:
            return estimate._replace(converged=False)
        fisher = newton._weighted(local)
        if family.loss.expected:
            estimate = estimate._replace(weighted=fisher, curvature=local.curvature)
    return estimate._replace(fisher=fisher, root=triangular(fisher, basis.penalty_rows(estimate.lambdas)))


def _finished(newton: Newton, minimum: Minimum) -> Estimate:
    """With the likelihood, and with the weights and the scale of the covariances."""
    basis, (estimate, local, _, _), family = newton.basis, minimum, minimum.estimate.family
    found = estimate if family.is_canonical else _at_fisher_weights(newton, estimate)
    if not (family.has_likelihood or isinstance(family, QuasiPoisson)):
        return found
    saturated, volume = (
        newton.saturated(local.n_clipped),
        half_log_determinant(estimate.root, local.negative) + local.volume,
    )
    reml, scale = restricted(basis, saturated, found.beta, found.lambdas, found.deviance, volume)
    pearson = found.pearson
    if family.scale_estimate == "fletcher":
        pearson /= 1 + max(local.n_clipped / newton.n_samples, -0.9)
    return found._replace(
        pearson=pearson,
        reml=reml,
        likelihood_scale=scale,
        log_likelihood=saturated.at(scale) - found.deviance / (2 * scale)
        if family.has_likelihood
        else np.nan,
        n_estimated=(not family.known_scale) + (family.extra(newton.responses) is not None),
    )


def _with_nearest_penalties(newton: Newton, near: Minimum) -> Minimum:
    if newton.laplace:
        return Laplace(newton, near).nearest()
    reach = Landscape.descend if newton.free else None
    return (
        near
        if reach is None
        else newton.converge(near.estimate.beta, near.local, near.estimate.lambdas, reach)
    )


def _minimum(newton: Newton, start: Estimate) -> Minimum:
    """`n_iter` leaves out the searches that refine the penalties and the family's own parameter."""
    reach, search = Landscape.descend if newton.laplace else Landscape.least, None
    beta, local = newton.begin(start)
    if (extra := newton.family.extra(newton.responses)) is not None:
        best = newton.converge(beta, local, None, Landscape.descend, tol=1.0)
        search = ExtraSearch(newton, extra)
        beta, local = best.estimate.beta, search.rough(best)
    rough = newton.laplace and search is None and is_long(newton.passes, newton.n_samples)
    best = newton.converge(beta, local, None, reach, _ROUGH_TOL if rough else TOL)
    first = best.estimate
    if not first.converged or not (newton.laplace or search):
        return best
    if predicts_every_row(newton.passes, first, newton.unit):
        return newton.converge(first.beta, best.local, first.lambdas, None) if rough else best
    if newton.laplace:
        best = Laplace(newton, best, rough=rough).minimum()
    if search is not None:
        best = search.minimum(best, partial(_with_nearest_penalties, newton))
        if not best.estimate.converged:
            return best
    return best._replace(estimate=best.estimate._replace(n_iter=first.n_iter))


def find_estimate(
    basis: Basis,
    moments: Moments,
    family: Family,
    settings: Settings,
    passes: GramianPasses | None,
    unit: float,
    refine: Callable[[Newton, Minimum], Estimate | None] | None = None,
) -> Estimate:
    """`unit` is the weight of one event. `refine` may change the passes' penalties, for a new start."""
    n_samples = moments.factor.n_samples
    criterion = Criterion(settings.criterion, n_samples - basis.n_absorbed)
    if family.method == "least squares" and (passes is None or not basis.design.structure.absorbed):
        return _with_normal_likelihood(basis, least_squares(basis, family, criterion), moments)
    assert passes is not None
    # On many rows the penalties hardly move a start, so their first guess will do.
    start = least_squares(
        basis, family, criterion, Landscape.at if is_long(passes, n_samples) else Landscape.least
    )
    beta = family.start(start.beta, has_offset=basis.design.structure.offset is not None)
    if is_long(passes, n_samples) and family.method == "newton":
        beta = calibrated(passes, beta, family.loss, n_samples)
    start = start._replace(beta=beta)
    newton = METHODS[family.method](passes, family, settings, n_samples, unit)
    if family.method == "least squares":
        newton.fixed_likelihood = _normal(moments)
    best = _minimum(newton, start)
    for _ in range(min(settings.max_iter, _MOST_REFINEMENTS)):
        if refine is None or (better := refine(newton, best)) is None:
            return _finished(newton, best)
        best = _minimum(newton, better)
    return _finished(newton, best)._replace(converged=False)
