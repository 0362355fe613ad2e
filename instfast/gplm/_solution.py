"""What a fit reports: coefficients, covariances and degrees of freedom."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from ._settings import Settings
from .absorbed._outcome import Outcome
from .inference._clusters import Spread
from .inference._covariances import Uncertainty
from .inference._least_eigenvalue import LeastEigenvalue
from .inference._posterior import Posterior
from .solve._basis import Basis
from .solve._newton import Estimate
from .terms._coefficients import empty_cells
from .terms._structure import Structure


class Curve(NamedTuple):
    """One part of a smooth term."""

    term: int  # its place among all the structure's smooths
    span: slice  # of its raw coefficients
    coordinates: NDArray[np.intp]  # an absorbed random effect has neither
    edf: float
    penalties: tuple[float, ...]
    band: FloatArray | None = None  # without a posterior, F with FᵀF the covariance of the raw coefficients
    is_aliased: bool = False  # other terms span all of it


class Solution(NamedTuple):
    """With several linear predictors, the raw design and the coefficients stand once for each."""

    raw: FloatArray  # coefficients of the raw design with this `shift`
    shift: FloatArray
    levels: dict[int, dict[Any, int]]  # each factor's usable levels, with their codes
    empty_cells: dict[str, FloatArray]
    names: list[str]
    terms: list[str]  # the label of each name's term
    coefficients: FloatArray  # the intercept, then θ
    covariances: dict[str, FloatArray]  # of those, by kind
    aliased: list[str]
    owners: list[str]  # of each coordinate, by its name
    curves: dict[str, Curve]
    posterior: Posterior | None  # the hinge has none, nor has a fit that was saved in format 3 or before
    edf: float
    deviance: float
    scale: float
    min_eigenvalue: LeastEigenvalue | float  # format 3 and those before it saved the number
    n_samples: int
    n_groups: int
    n_iter: int
    doubts: dict[str, str]  # by kind, the warning that goes with a covariance
    notes: dict[str, str]  # the warnings of the fit, each with the name of its class
    family: dict[str, Any]  # its fields
    reml: float = np.nan
    log_likelihood: float = np.nan
    n_estimated: int = 0
    absorbed: Outcome | None = None
    is_two_way: bool = False

    def save(self) -> dict[str, Any]:
        curves = {label: curve._asdict() for label, curve in self.curves.items()}
        least = self.min_eigenvalue
        return {
            **self._asdict(),
            "curves": curves,
            "posterior": self.posterior and self.posterior._asdict(),
            "absorbed": self.absorbed and self.absorbed.save(),
            "min_eigenvalue": least.save() if isinstance(least, LeastEigenvalue) else least,
        }

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Solution":
        curves = {label: Curve(**curve) for label, curve in saved["curves"].items()}
        posterior = saved["posterior"] and Posterior(**saved["posterior"])
        least = saved["min_eigenvalue"]
        least = LeastEigenvalue(**least) if isinstance(least, dict) else least
        parts = {"curves": curves, "posterior": posterior, "min_eigenvalue": least}
        return cls(**{**saved, **parts, "absorbed": saved["absorbed"] and Outcome.load(saved["absorbed"])})

    def least_eigenvalue(self) -> float:
        least = self.min_eigenvalue
        return least.value if isinstance(least, LeastEigenvalue) else least


def _curves(basis: Basis, estimate: Estimate, freedom: FloatArray) -> dict[str, Curve]:
    places = {term.label: place for place, term in enumerate(basis.design.structure.smooths)}
    owners = np.array([penalty.part for penalty in basis.penalties])
    return {
        part.label: Curve(
            places[part.term.label],
            part.span,
            part.coordinates,
            float(freedom[part.coordinates].sum()),
            tuple(estimate.lambdas[owners == index].tolist()),
            is_aliased=part.is_aliased,
        )
        for index, part in enumerate(basis.parts)
    }


def _absorbed_curves(structure: Structure, absorbed: Outcome | None) -> dict[str, Curve]:
    found: dict[str, Curve] = {}
    for term, own in zip(structure.absorbed, absorbed.counts if absorbed else (), strict=True):
        if term.is_random:
            place, nothing = len(structure.smooths) + len(found), np.empty(0, np.intp)
            found[term.label] = Curve(place, slice(0), nothing, own.edf, (own.penalty,))
    return found


def summarise(
    basis: Basis,
    estimate: Estimate,
    settings: Settings,
    uncertainty: Uncertainty,
    n_samples: int,
    clusters: Spread | None,
    notes: dict[str, str],
    absorbed: Outcome | None,
) -> Solution:
    freedom, scale, covariances, posterior, doubts = uncertainty
    return Solution(
        raw=basis.to_raw @ estimate.beta,
        shift=basis.design.shift,
        levels={column: dict(codes) for column, codes in basis.seen.levels.items()},
        empty_cells=empty_cells(basis.design.structure, basis.seen),
        names=basis.names,
        terms=basis.terms,
        coefficients=basis.to_reported @ estimate.beta,
        covariances=covariances,
        aliased=basis.aliased,
        owners=basis.owners,
        curves=_curves(basis, estimate, freedom) | _absorbed_curves(basis.design.structure, absorbed),
        posterior=posterior,
        edf=float(freedom.sum()) + (absorbed.edf if absorbed else 0),
        absorbed=absorbed,
        deviance=float(estimate.deviance),
        scale=float(scale),
        min_eigenvalue=LeastEigenvalue.of(basis, settings.fit_intercept),
        n_samples=n_samples,
        n_groups=clusters.n_occupied if clusters else 0,
        is_two_way=bool(clusters and clusters.is_difference),
        n_iter=estimate.n_iter,
        doubts=doubts,
        notes=notes,
        family=dict(vars(estimate.family)),
        reml=estimate.reml,
        log_likelihood=estimate.log_likelihood,
        n_estimated=estimate.n_estimated,
    )
