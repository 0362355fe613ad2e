"""A fit with absorbed terms: from the sums of the first pass to the estimate and the effects."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ..._core import FloatArray
from ..._data import Levels
from ..._moments import root_of_gramian, triangular
from .._rows import ModelRows
from .._settings import Settings
from ..families._family import Family
from ..families._real import Gaussian
from ..solve._basis import Basis, build_basis
from ..solve._estimating import find_estimate, normal_log_likelihood
from ..solve._likelihood import half_log_determinant, restricted
from ..solve._moments import Moments
from ..solve._newton import Estimate, Minimum, Newton
from ..terms._structure import Structure
from ._cells import Cells
from ._outcome import Counts, Inverse, Outcome, centre, connected_sets, main_term, random_freedom
from ._passes import AbsorbingPasses, Settled
from ._pattern import Pattern
from ._stack import Stack, summed
from ._sums import prior_moments
from ._system import MOST_FACTORED, Solved, System
from ._variances import GAIN, first_guess, lowest, nearest
from ._within import ITERATION_ERROR, about_the_mean, root_within

_RANGE = 20.0  # of log λ, either way from a level's usual curvature
_MOST_ROUNDS = 30
_FINEST = 1e-8  # the least share of y's sum of squares that the first pass can tell to six digits


def _effects(explained: FloatArray, basis: Basis, found: Estimate) -> FloatArray:
    """Those of the response, less those of the fit."""
    raw = basis.to_raw @ found.beta
    raw[0] -= basis.origin
    result: FloatArray = explained @ np.append(-raw, 1)
    return result


class Absorbing:
    """`within` are the moments that the fixed effects leave, from which the basis is built."""

    def __init__(
        self,
        structure: Structure,
        moments: Moments,
        levels: Mapping[int, Levels],
        rows: ModelRows | None,
        settings: Settings,
        n_threads: int,
    ) -> None:
        assert moments.by_level is not None
        self.n_threads = n_threads
        self.rows, self.settings, self.moments = rows, settings, moments
        self.stack = stack = Stack(
            structure.absorbed, {column: len(known.codes) for column, known in levels.items()}
        )
        self.pattern = Pattern(stack, Cells(stack, rows))
        if stack.random and len(self.pattern.others) > MOST_FACTORED:
            raise ValueError(
                f"beside the largest, the absorbed and random factors have {len(self.pattern.others):,} "
                f"levels, and REML takes at most {MOST_FACTORED}. Absorb them all as fixed effects, or leave "
                "one out."
            )
        mean, shift = moments.factor.mean, np.zeros(moments.layout.size + 1)
        shift[moments.layout.linear], shift[-1] = (
            mean[: len(structure.linear)],
            mean[-1] * settings.fit_intercept,
        )
        table = moments.by_level.stacked(
            moments.layout, np.r_[shift[moments.layout.linear], shift[-1]], stack.sizes
        )
        self._cross, self.counts, self._shift = table[:, :-1], table[:, -1].copy(), shift
        self._gramian = (factor := moments.factor.about(shift[1:])).T @ factor
        is_plain = len(stack.terms) == 1 and stack.terms[0].slope is None
        assert is_plain or rows is not None
        self.prior = (
            table[None, :, 0].copy() if rows is None or is_plain else prior_moments(rows, self.pattern)
        )
        self.n_levels = [int(np.count_nonzero(self.counts[span])) for span in stack.spans]
        self.n_fixed = sum(self.n_levels[index] - 1 for index in stack.fixed)  # beside the intercept
        self._is_blurred = self._has_searched = False
        self._last: tuple[System, Solved] | None = None
        self._free = [index for index in stack.random if stack.terms[index].penalty is None]
        self._weights, self._sets = table[:, 0].copy(), connected_sets(self.pattern, self.prior)
        self.within = moments._replace(precise=False)
        if stack.fixed:
            self._fixed = self._solve(
                self._ridges(self.prior, np.full(len(stack.terms), 40.0), as_given=False)
            )
            R = triangular(self._root(self._fixed[1]))
            self.within = moments._replace(
                factor=moments.factor._replace(origin=shift[1:], R=R), precise=False
            )

    def _root(self, solved: Solved) -> FloatArray:
        """Of the raw columns and the response, as the effects leave them."""
        gramian, explained, is_fixed = self._gramian, solved.explained, bool(self.stack.fixed)
        root, last = root_within(
            gramian[:-1, :-1], explained[:-1, :-1], gramian[:-1, -1] - explained[:-1, -1], is_fixed
        )
        rest = max(gramian[-1, -1] - explained[-1, -1] - last @ last, 0)
        if is_fixed:
            last[0] = gramian[0, -1] / root[0, 0]
        return np.block([[root, last[:, None]], [np.zeros(len(gramian) - 1), np.sqrt(rest)]])

    def basis(self, structure: Structure, levels: Mapping[int, Levels]) -> Basis:
        whole = self.moments if self.stack.fixed else None
        return build_basis(structure, self.within, levels, self.settings, whole)._replace(
            n_absorbed=self.n_fixed
        )

    def _usual(self, moments: FloatArray) -> FloatArray:
        """For each term, the logarithm of a level's mean curvature."""
        totals = [self.pattern.moment(moments, index, index).sum() for index in range(len(self.n_levels))]
        return np.log(np.where(np.array(totals) > 0, totals, 1) / np.maximum(self.n_levels, 1))

    def _ridges(self, moments: FloatArray, above: FloatArray, *, as_given: bool = True) -> FloatArray:
        """λ for each term: so many e-folds above its usual curvature, unless it is fixed or given."""
        usual = self._usual(moments)
        ridges = np.exp(usual + above) * [term.is_random for term in self.stack.terms]
        for index in set(self.stack.random) - set(self._free) if as_given else ():
            ridges[index] = self.stack.terms[index].penalty or np.exp(usual[index] - _RANGE)
        return ridges

    def _with(self, ridges: FloatArray, logs: FloatArray) -> FloatArray:
        own = ridges[self._free]
        (ridges := ridges.copy())[self._free] = np.where(logs == np.log(own), own, np.exp(logs))
        return ridges

    def _bounds(self, moments: FloatArray) -> FloatArray:
        return self._usual(moments)[self._free, None] + [-_RANGE, _RANGE]

    def _search(self, score: Callable[[FloatArray], float], logs: FloatArray, bounds: FloatArray) -> Any:
        """Only the first looks far."""
        search, self._has_searched = nearest if self._has_searched else lowest, True
        return search(score, logs, bounds, self.settings.max_iter)

    def _solve(self, ridges: FloatArray) -> tuple[System, Solved]:
        if self._last is None or not np.array_equal(self._last[0].ridges, ridges):
            system = System(self.pattern, self.prior, ridges, self.n_threads)
            self._last = system, system.solve(self._cross, ITERATION_ERROR**2 * self._gramian.diagonal())
        return self._last

    def _dof(self, basis: Basis) -> int:
        return max(self.moments.factor.n_samples - basis.n_unpenalised - basis.n_absorbed, 1)

    def _guessed(self, basis: Basis, found: Estimate, ridges: FloatArray) -> FloatArray:
        effects = _effects(self._solve(ridges)[1].effects, basis, found)
        pattern, logs = self.pattern, []
        for index in self._free:
            own = effects[self.stack.spans[index]]
            curvatures = summed(pattern.codes[index], pattern.moment(self.prior, index, index), len(own))
            logs.append(first_guess(curvatures, own, ridges[index], found.deviance, self._dof(basis)))
        return np.array(logs)

    def _score_of_squares(self, basis: Basis, found: Estimate, ridges: FloatArray, logs: FloatArray) -> float:
        """REML with the scale profiled out, up to a constant."""
        system, solved = self._solve(self._with(ridges, logs))
        reduced = self._reduced(basis, solved)
        rows = np.column_stack([reduced.R, reduced.response])
        factor = triangular(rows, np.pad(basis.penalty_rows(found.lambdas), [(0, 0), (0, 1)]))
        return float(
            self._dof(basis) * np.log(abs(factor[-1, -1]) + 1e-300)
            + half_log_determinant(factor[:-1, :-1])
            + system.volume()
        )

    def _reduced(self, basis: Basis, solved: Solved) -> Basis:
        root = self._root(solved)
        return basis._replace(R=root[:, :-1] @ basis.to_raw, response=root[:, -1])

    def _least_squares(self, basis: Basis, family: Family) -> tuple[Estimate, Settled]:
        """The random effects' penalties and the smooths' are chosen in turn."""
        stack, ridges = self.stack, self._ridges(self.prior, np.zeros(len(self.stack.terms)))
        gain, found = np.inf if self._free else 0.0, None
        for _ in range(_MOST_ROUNDS):
            system, solved = self._solve(ridges) if stack.random else self._fixed
            reduced = self._reduced(basis, solved) if stack.random else basis
            found = find_estimate(reduced, self.moments, family, self.settings, None, 1.0)
            if gain < 1e2 * GAIN:
                break
            score = partial(self._score_of_squares, basis, found, ridges)
            is_first = not self._has_searched
            logs = self._guessed(basis, found, ridges) if is_first else np.log(ridges[self._free])
            logs, gain = self._search(score, logs, self._bounds(self.prior))
            gain += is_first  # the guess has moved them too
            ridges, gain = self._with(ridges, logs), gain * bool(len(basis.penalties))
        assert found is not None
        explained = about_the_mean(stack, solved.effects, self._gramian)
        effects = _effects(explained, basis, found)
        deviance = max(found.deviance - stack.cost(system.ridges, effects), 0.0)
        found = found._replace(
            deviance=deviance,
            pearson=deviance,
            converged=gain < 1e2 * GAIN,
            reml=found.reml + system.volume() - bool(stack.fixed) * np.log(self._gramian[0, 0]) / 2,
            log_likelihood=normal_log_likelihood(self.moments, deviance),
        )
        return found, Settled(found.beta, effects, np.ascontiguousarray(explained[:, :-1]), system)

    def _refined(self, passes: AbsorbingPasses, newton: Newton, best: Minimum) -> Estimate | None:
        """A start at better penalties for the random effects, or None if these will do."""
        ridges, lambdas, near = passes.ridges, best.estimate.lambdas, best.estimate

        def fitted(logs: FloatArray) -> Minimum | None:
            passes.ridges = self._with(ridges, logs)
            local = newton.expand(near.beta)
            return local and newton.converge(near.beta, local, lambdas, None)

        def score(logs: FloatArray) -> float:
            nonlocal near
            if (minimum := fitted(logs)) is None or not minimum.estimate.converged:
                return np.inf
            near, local = minimum.estimate, minimum.local
            volume = half_log_determinant(near.root) + local.volume
            saturated = newton.saturated(local.n_clipped)
            return restricted(newton.basis, saturated, near.beta, lambdas, local.deviance, volume).score

        if not best.estimate.converged:
            return None
        moments = passes.settle(near.beta, newton.family.observed_loss).system.moments
        logs, gain = self._search(score, np.log(ridges[self._free]), self._bounds(moments))
        passes.ridges = ridges if gain < 1e2 * GAIN else self._with(ridges, logs)
        return None if passes.ridges is ridges else near

    def estimate(
        self, basis: Basis, family: Family, unit: float
    ) -> tuple[Estimate, Settled, AbsorbingPasses | None]:
        stack = self.stack
        ridges = self._ridges(self.prior, np.zeros(len(stack.terms)))
        passes = (
            None
            if self.rows is None
            else AbsorbingPasses(self.rows, basis, self.n_threads, self.pattern, ridges)
        )
        found = None
        if family.link.name == "identity":
            found, settled = self._least_squares(basis, Gaussian())
            # A difference of sums has lost the residuals' digits, which only more passes can restore.
            self._is_blurred = bool(found.deviance < _FINEST * self._gramian[-1, -1])
            if passes is not None and (self._is_blurred or family.method != "least squares"):
                found, passes.start, self._is_blurred = None, settled, False
            elif self._is_blurred:
                found = found._replace(pearson=np.nan)
        if found is None:
            assert passes is not None
            refine = partial(self._refined, passes) if self._free else None
            found = find_estimate(basis, self.within, family, self.settings, passes, unit, refine)
            settled = passes.settle(
                found.beta,
                found.family.loss._replace(expected=True) if found.fisher is not None else found.family.loss,
            )
            cost = stack.cost(passes.ridges, settled.effects)
            likelihood = found.log_likelihood
            if cost and np.isfinite(likelihood):
                likelihood += cost / (2 * found.likelihood_scale)
            if family.method == "least squares":
                likelihood = normal_log_likelihood(self.moments, max(found.deviance - cost, 0))
            found = found._replace(deviance=max(found.deviance - cost, 0), log_likelihood=likelihood)
        if len(stack.fixed) > 1:  # their determinant is not known
            found = found._replace(reml=np.nan)
        beta = found.beta.copy()
        beta[0] += centre(settled.effects, self.pattern, self._weights, self._sets)
        return (
            found._replace(beta=beta, converged=found.converged and settled.system.converged),
            settled,
            passes,
        )

    def held(self, settled: Settled, basis: Basis) -> FloatArray | None:
        """Rows for Σ λ ‖Γ β‖², by which the random effects' penalty acts on the coefficients."""
        if not self.stack.random:
            return None
        parts = (
            (settled.system.ridges[i], settled.explained[self.stack.spans[i]]) for i in self.stack.random
        )
        return root_of_gramian(np.sum([ridge * (own.T @ own) for ridge, own in parts], axis=0)) @ basis.to_raw

    def doubts(self, settled: Settled) -> list[str]:
        logs, lows = np.log(settled.system.ridges[self._free]), self._bounds(settled.system.moments)[:, 0]
        found = [
            f"the effects of {self.stack.terms[index].label} vary so much more than the rows within a level "
            "that their variance has stopped at its limit, and is too small. Absorb them as fixed effects."
            for index in np.array(self._free, dtype=np.intp)[logs < lows + 0.5]
        ]
        return (
            found
            + [
                "the fit leaves so little of y that one pass cannot tell the residuals from rounding, so the "
                "standard errors are NaN. Call fit with an array, a file or Chunks."
            ]
            * self._is_blurred
        )

    def outcome(self, settled: Settled, family: Family, spread: FloatArray) -> Outcome:
        """`spread` is a root of the inverse Hessian of the raw columns."""
        stack, system, main = self.stack, settled.system, main_term(self.pattern)
        effects, exact, counts, sets = settled.effects.copy(), self.rows.exact if self.rows else {}, [], {}
        ranks = np.zeros(stack.size if exact else 0)
        for index, (term, span) in enumerate(zip(stack.terms, stack.spans, strict=True)):
            own, has_rows, n_sets = effects[span], self.counts[span] > 0, 1
            curvatures = summed(
                self.pattern.codes[index], self.pattern.moment(system.moments, index, index), len(own)
            )
            size, signs = (
                float((curvatures + system.ridges[index]) @ own**2),
                exact.get(term.column, np.empty(0)),
            )
            if term.is_random:
                edf, signs = random_freedom(settled, spread, index), np.empty(0)
            else:
                edf, own[~has_rows] = self.n_levels[index] - 1, np.nan
                ranks[span][: len(signs)] = signs * family.rises_with_code
            if (main, index) in self._sets:
                n_sets = len(np.unique(self._sets[main, index][1][has_rows]))
            figures = (
                self.n_levels[index],
                int(np.sum(self.counts[span] == 1)),
                int(np.count_nonzero(signs)),
                n_sets,
            )
            counts.append(Counts(*figures, edf, float(system.ridges[index]), size))
        for (a, b), (first, second) in self._sets.items():
            if np.ptp(second[self.counts[stack.spans[b]] > 0]):
                sets[a, b] = first, second
        inverse = Inverse.of(settled) if stack.random or len(stack.fixed) == 1 else None
        return Outcome(effects, ranks, counts, self.rows.n_exact if self.rows else 0, sets, main, inverse)
