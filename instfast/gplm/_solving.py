"""From the moments to a solution: estimate, read the residuals, and say what is wrong."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._core import FloatArray, single_threaded_blas, warn
from .._data import Levels
from ._bins import most_bins, sampled_edges, stream_residuals
from ._quantile_fit import QuantileFit
from ._rows import ModelRows
from ._settings import Settings
from ._solution import Solution, summarise
from .families._classes import Hinge, Logistic
from .families._family import Family
from .families._quantile import Quantile
from .inference import _diagnostics as words
from .inference._adequacy import ResidualCheck
from .inference._bread import Bread
from .inference._covariances import Uncertainty, uncertainty
from .inference._dispersion import overdispersion
from .inference._residuals import Residuals, read_residuals
from .solve._basis import Basis, build_basis
from .solve._estimating import find_estimate
from .solve._hinge import fit_hinge
from .solve._moments import Moments, require_no_underflow
from .solve._passes import GramianPasses, HouseholderPasses
from .solve._separation import Separation, find_separation
from .solve._smoothing import estimated_terms
from .terms._structure import Structure

_MOST_OUTLIERS = 0.1  # beside an exact fit; a larger share are not outliers
_LIGHT = 0.25  # of the weight of an event, and of the variance that a loss of known scale assumes
_UNEQUAL_VARIANCES = 2.0  # the allowance for them in a stream, whose bins have no squared residuals


class _Fit:
    """The fit of a loss with curvature, and its checks. `passes` is None for a one-pass stream."""

    def __init__(
        self,
        basis: Basis,
        moments: Moments,
        family: Family,
        settings: Settings,
        passes: GramianPasses | None,
        n_clusters: int,
    ) -> None:
        self.basis, self.moments, self.settings, self.passes = basis, moments, settings, passes
        self.family, self.n_samples = family, moments.factor.n_samples
        self.unit = self._weight_of_an_event()
        self.estimate = found = find_estimate(basis, moments, family, settings, passes, self.unit)
        bread = Bread(basis, found)
        self.residuals: Residuals | None = None
        self.separation: Separation | None = None
        if passes is not None:
            self.separation = find_separation(passes, found, self.unit)
            most = most_bins(
                self.n_samples, family.most_bins(found.curvature * self.n_samples / basis.weight)
            )
            edges = sampled_edges(basis.design.structure, passes.rows.noted.sample, most)
            self.residuals = read_residuals(passes, found, bread, n_clusters, edges)
        self.uncertainty = uncertainty(basis, found, self.n_samples, bread, self.residuals, self.separation)

    def _weight_of_an_event(self) -> float:
        """Or one, if that is less or the scale is estimated."""
        if self.passes is None or not self.family.known_scale:
            return 1.0
        noted = self.passes.rows.noted
        mean_weight = self.moments.factor.weight / self.n_samples
        return min(noted.events / noted.n_with_events if noted.events > 0 else mean_weight, 1.0)

    def _in_the_bins(
        self, bins: dict[int, FloatArray], dispersion: float, inflation: float
    ) -> Iterator[words.Finding]:
        if not bins:
            return
        known_scale = self.family.known_scale
        scale = max(dispersion, 1e-8 * self.unit * known_scale)  # Newton's method leaves smaller residuals
        for shortfall in ResidualCheck(
            self.basis, self.estimate, self.n_samples, scale, inflation
        ).shortfalls(bins):
            yield words.inadequate_basis(self.basis, shortfall, self.passes is None)

    def in_the_residuals(self) -> Iterator[words.Finding]:
        basis, estimate, n = self.basis, self.estimate, self.n_samples
        dof = n - self.uncertainty.freedom.sum()
        if estimate.n_off_exact_fit > _MOST_OUTLIERS * n:
            yield words.tied_responses(estimate.n_off_exact_fit / n)
        if dof < 1 or estimate.n_off_exact_fit or (self.separation and self.separation.directions is None):
            return
        if self.passes is None or self.residuals is None:
            if (stream := self.moments.tallies.bins) is not None:
                bins = stream_residuals(stream, basis.design, basis.to_raw @ estimate.beta, most_bins(n))
                yield from self._in_the_bins(bins, self.uncertainty.scale, _UNEQUAL_VARIANCES)
            return
        _, _, dispersion, clustering, bins = self.residuals
        trusts_scale = bool(estimated_terms(basis)) and self.settings.criterion == "reml"
        if trusts_scale and self.unit < _LIGHT and 0 < dispersion < _LIGHT:
            yield words.too_light(dispersion)
            return
        yield from self._in_the_bins(bins, dispersion * n / dof, clustering)
        if self.family.name in ("poisson", "binomial") and (
            ratio := overdispersion(self.passes, estimate, dispersion, n, dof)
        ):
            yield words.overdispersed(ratio, trusts_scale, are_shares=self.family.name == "binomial")


def solve(
    structure: Structure,
    moments: Moments,
    levels: Mapping[int, Levels],
    family: Family,
    settings: Settings,
    standing: Sequence[str] = (),
    rows: ModelRows | None = None,
    n_threads: int = 1,
    classes: list[Any] | None = None,
) -> Solution:
    """The hinge has no likelihood, so its open penalties and its checks come from the logistic fit.

    `standing` are an earlier fit's warnings about the bases, where the rows can no longer be checked.
    """
    require_no_underflow(moments, structure)
    with single_threaded_blas():
        basis = build_basis(structure, moments, levels, settings)
        findings = list(words.about_the_design(basis, settings, moments.factor.n_samples))
        if classes and family.n_predictors > 1:
            basis = basis.for_each(classes[1:])
        kind = HouseholderPasses if moments.precise else GramianPasses
        passes = None if rows is None else kind(rows, basis, n_threads)
        if isinstance(family, Hinge):
            assert passes is not None
            fit: _Fit | QuantileFit = _Fit(basis, moments, Logistic(family.codes), settings, passes, 0)
            estimate = fit_hinge(passes, family, fit.estimate.lambdas, settings.max_iter)
            known = Uncertainty(np.full(len(estimate.beta), np.nan), np.nan, {}, None, {})
        else:
            groups = rows and rows.source.clusters
            fitter = QuantileFit if isinstance(family, Quantile) else _Fit
            fit = fitter(basis, moments, family, settings, passes, len(groups.codes) if groups else 0)
            estimate, known = fit.estimate, fit.uncertainty

        names = words.separating_terms(basis, fit.separation.runaway) if fit.separation else []
        if isinstance(family, Hinge) and set(names) & {part.label for part in basis.parts}:
            names = []  # the smooth with the widest margin is finite
        if names:
            findings.append(words.separation(basis, names))
        elif not estimate.converged:
            findings.append(words.no_convergence(estimate, settings))
        if rows is not None and not (fit.separation and fit.separation.directions is None):
            doubts = estimate.family.doubts(rows.noted.responses)
            findings += [words.Finding(message, words.InferenceWarning) for message in doubts]
        findings += [words.Finding(message, words.BasisWarning) for message in standing]
        if fit.estimate.converged:
            findings += fit.in_the_residuals()
        clusters = fit.residuals and fit.residuals.by_group
        notes = {message: category.__name__ for message, category in findings}
        solution = summarise(
            basis, estimate, settings, known, fit.n_samples, clusters.n_occupied if clusters else 0, notes
        )
    for finding in findings:
        warn(*finding)
    return solution
