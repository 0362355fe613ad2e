"""From the moments, and the rows if the loss needs them again, to an estimate."""

from .._settings import Settings
from ..families._family import Family
from ._basis import Basis
from ._criterion import Criterion, Landscape
from ._huber import HuberNewton
from ._laplace import Laplace
from ._moments import Moments
from ._newton import Estimate, Newton, least_squares
from ._passes import GramianPasses
from ._separation import predicts_every_row
from ._smoothing import Quadratic

METHODS: dict[str, type[Newton]] = {"newton": Newton, "huber": HuberNewton}


def _at_fisher_weights(passes: GramianPasses, estimate: Estimate) -> Estimate:
    """The covariances use them. For the gamma loss they are the prior weights."""
    basis = passes.basis
    return estimate._replace(
        fisher=basis.R, root=Quadratic(basis, basis.R, basis.response).solve(estimate.lambdas)[1]
    )


def find_estimate(
    basis: Basis,
    moments: Moments,
    family: Family,
    settings: Settings,
    passes: GramianPasses | None,
    unit: float,
) -> Estimate:
    """`unit` is the weight of one event."""
    n_samples = moments.factor.n_samples
    start = least_squares(basis, family, Criterion(settings.criterion, n_samples))
    if family.method == "least squares":
        return start
    assert passes is not None
    start = start._replace(
        beta=family.start(start.beta, has_offset=basis.design.structure.offset is not None)
    )
    newton = METHODS[family.method](passes, family, settings, n_samples, unit)
    first = newton.converge(
        *newton.begin(start), None, Landscape.descend if newton.laplace else Landscape.least
    )
    found = first.estimate
    if newton.laplace and found.converged and not predicts_every_row(passes, found, unit):
        found = Laplace(newton, first).minimum().estimate._replace(n_iter=found.n_iter)
    return found if family.is_canonical else _at_fisher_weights(passes, found)
