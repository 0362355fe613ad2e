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
from .absorbed._absorbing import Absorbing
from .absorbed._outcome import Outcome
from .absorbed._passes import AbsorbingPasses
from .absorbed._residuals import sums_of_rows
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
_FEW_TRIALS = 10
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
        absorbing: Absorbing | None = None,
    ) -> None:
        self.basis, self.moments, self.settings, self.passes = basis, moments, settings, passes
        self.family, self.n_samples = family, moments.factor.n_samples
        self.unit = self._weight_of_an_event()
        self.outcome: Outcome | None = None
        self.findings: list[str] = []
        self.residuals: Residuals | None = None
        self.separation: Separation | None = None
        if absorbing is None:
            self.estimate = found = find_estimate(basis, moments, family, settings, passes, self.unit)
        else:
            found, settled, absorbed = absorbing.estimate(basis, family, self.unit)
            self.estimate, self.passes = found, absorbed
        held = None if absorbing is None else absorbing.held(settled, basis)
        bread, freedom = Bread(basis, found, held), {}
        if absorbing is not None:
            self.outcome = absorbing.outcome(settled, family, basis.to_raw @ bread.inverse)
            self.findings = absorbing.doubts(settled)
            terms = zip(absorbing.stack.terms, self.outcome.counts, strict=True)
            freedom = {term.label if term.is_random else term.column: own.edf for term, own in terms}
            if absorbed is not None:  # random effects cannot run away, so they take no part in separation
                absorbed.show(settled, within=not absorbing.stack.random)
        if self.passes is not None:
            self.separation = find_separation(self.passes, found, self.unit)
            most = most_bins(
                self.n_samples, family.most_bins(found.curvature * self.n_samples / basis.weight)
            )
            edges = sampled_edges(basis.design.structure, self.passes.rows.noted.sample, most)
            if isinstance(self.passes, AbsorbingPasses):
                self.passes.show(settled, within=True)
                self.residuals = read_residuals(self.passes, found, bread, edges, sums_of_rows)
            else:
                self.residuals = read_residuals(self.passes, found, bread, edges)
        self.uncertainty = uncertainty(
            basis, found, self.n_samples, bread, self.residuals, self.separation, freedom
        )

    def _weight_of_an_event(self) -> float:
        """Or one, if that is less or the scale is estimated."""
        if self.passes is None or not self.family.known_scale:
            return 1.0
        noted = self.passes.rows.noted
        mean_weight = self.moments.factor.weight / self.n_samples
        return min(noted.events / noted.n_with_events if noted.events > 0 else mean_weight, 1.0)

    def _in_the_bins(
        self, bins: dict[int, FloatArray], dispersion: float, inflation: float, masses: Any = None
    ) -> Iterator[words.Finding]:
        if not bins:
            return
        known_scale = self.family.known_scale
        scale = max(dispersion, 1e-8 * self.unit * known_scale)  # Newton's method leaves smaller residuals
        for shortfall in ResidualCheck(
            self.basis, self.estimate, self.n_samples, scale, inflation
        ).shortfalls(bins, masses):
            yield words.inadequate_basis(self.basis, shortfall, self.passes is None)

    def in_the_residuals(self) -> Iterator[words.Finding]:
        basis, estimate, n = self.basis, self.estimate, self.n_samples
        yield from (words.Finding(message, words.InferenceWarning) for message in self.findings)
        dof = n - self.uncertainty.freedom.sum() - (self.outcome.edf if self.outcome else 0)
        if (
            basis.n_absorbed
            and self.family.separates == "classes"
            and (each := basis.weight / basis.n_absorbed) < _FEW_TRIALS
        ):
            yield words.few_rows_for_effects(each)
        if estimate.n_off_exact_fit > _MOST_OUTLIERS * n:
            yield words.tied_responses(estimate.n_off_exact_fit / n)
        if dof < 1 or estimate.n_off_exact_fit or (self.separation and self.separation.directions is None):
            return
        if self.passes is None or self.residuals is None:
            if (stream := self.moments.tallies.bins) is not None:
                bins = stream_residuals(stream, basis.design, basis.to_raw @ estimate.beta, most_bins(n))
                yield from self._in_the_bins(bins, self.uncertainty.scale, _UNEQUAL_VARIANCES)
            return
        _, _, dispersion, clustering, sums = self.residuals
        trusts_scale = bool(estimated_terms(basis)) and self.settings.criterion == "reml"
        if trusts_scale and self.unit < _LIGHT and 0 < dispersion < _LIGHT:
            yield words.too_light(dispersion)
            return
        yield from self._in_the_bins(sums.bins, dispersion * n / dof, clustering, sums.masses)
        if self.family.name in ("poisson", "binomial") and (
            ratio := overdispersion(self.passes, estimate, dispersion, n, dof)
        ):
            yield words.overdispersed(
                ratio,
                trusts_scale,
                are_shares=self.family.name == "binomial",
                has_groups=self.residuals.by_group is not None,
            )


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
        absorbing = (
            Absorbing(structure, moments, levels, rows, settings, n_threads) if structure.absorbed else None
        )
        basis = (
            absorbing.basis(structure, levels)
            if absorbing
            else build_basis(structure, moments, levels, settings)
        )
        findings = list(words.about_the_design(basis, settings, moments.factor.n_samples))
        if classes and family.n_predictors > 1:
            basis = basis.for_each(classes[1:])
        kind = HouseholderPasses if moments.precise else GramianPasses
        passes = None if rows is None else kind(rows, basis, n_threads)
        if isinstance(family, Hinge):
            assert passes is not None
            fit: _Fit | QuantileFit = _Fit(basis, moments, Logistic(family.codes), settings, passes)
            estimate = fit_hinge(passes, family, fit.estimate.lambdas, settings.max_iter)
            known = Uncertainty(np.full(len(estimate.beta), np.nan), np.nan, {}, None, {})
        else:
            if isinstance(family, Quantile):
                fit = QuantileFit(basis, moments, family, settings, passes)
            else:
                fit = _Fit(basis, moments, family, settings, passes, absorbing)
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
            basis,
            estimate,
            settings,
            known,
            fit.n_samples,
            clusters,
            notes,
            fit.outcome,
        )
    for finding in findings:
        warn(*finding)
    return solution
