"""The passes of a fit, and the state that it leaves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import Columns, single_threaded_blas
from ._basis import Basis, build_basis, present_levels
from ._diagnostics import warn_about
from ._formula import Formula
from ._hinge import HingeSolver
from ._levels import Levels
from ._moments import Moments, add_rows, require_no_underflow
from ._newton import Estimate, Newton, least_squares
from ._passes import GramianPasses, HouseholderPasses
from ._robust import encode_groups
from ._rows import ModelRows, no_rows
from ._settings import Settings
from ._smoothing import Criterion, Quadratic, estimated_terms, match_radii, radii
from ._solution import Solution, summarise
from ._survey import survey, unknown_in_advance


class Fit:
    """The moments of the rows so far, and the solution, which a stream computes when it is first read."""

    def __init__(
        self,
        formula: Formula,
        settings: Settings,
        levels: dict[int, Levels],
        moments: Moments,
        solution: Solution | None = None,
        classes: list[Any] | None = None,
        given: Formula | None = None,
    ) -> None:
        self.formula, self.settings, self.levels, self.moments = formula, settings, levels, moments
        self.classes, self._solution = classes, solution
        self.given = given or formula  # before the survey filled it in

    @property
    def columns(self) -> Columns:
        return self.formula.columns

    def solution(self) -> Solution:
        if self._solution is None:
            self._solution = _solve(self, None, None, 1)
        return self._solution

    def save(self) -> dict[str, Any]:
        return {
            "formula": self.formula.save(),
            "given": self.given.save(),
            "settings": self.settings._asdict(),
            "levels": {column: levels.save() for column, levels in self.levels.items()},
            "moments": self.moments.save(),
            "solution": None if self._solution is None else self._solution._asdict(),
            "classes": self.classes,
        }

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Fit":
        return cls(
            Formula.load(saved["formula"]),
            Settings(**saved["settings"]),
            {column: Levels(**levels) for column, levels in saved["levels"].items()},
            Moments.load(saved["moments"]),
            None if saved["solution"] is None else Solution(**saved["solution"]),
            saved["classes"],
            Formula.load(saved["given"]),
        )


def _fit_hinge(passes: GramianPasses, newton: Newton, start: Estimate) -> Estimate:
    """The hinge has no likelihood, so penalties that are not given come from the logistic fit."""
    basis = passes.basis
    lambdas = newton.run(start).lambdas if estimated_terms(basis) else start.lambdas
    solver, quadratic = (
        HingeSolver(passes, newton.settings.max_iter),
        Quadratic(basis, basis.R, basis.response),
    )
    for _ in range(20):
        before, lambdas = (
            lambdas,
            match_radii(quadratic, lambdas, lambda values: solver.solve(values).beta, 1e-6),
        )
        if len(radii(basis)) < 2 or np.allclose(lambdas, before, rtol=1e-4, atol=0):
            break
    return solver.solve(lambdas)


def _estimate(basis: Basis, fit: Fit, passes: GramianPasses | None) -> Estimate:
    settings, factor = fit.settings, fit.moments.factor
    estimate = least_squares(basis, Criterion(settings.criterion, factor.n_samples))
    if settings.loss == "squared":
        return estimate
    assert passes is not None
    if fit.classes is not None:
        # Least squares on ±1 is half of the logistic loss's first Newton step from zero.
        multiple = 0 if fit.formula.offset is not None else 1 if settings.loss == "exponential" else 2
        estimate = estimate._replace(beta=multiple * passes.rows.sign * estimate.beta)
    if settings.loss == "hinge":
        newton = Newton(passes, settings._replace(loss="logistic"), factor.n_samples, factor.weight)
        return _fit_hinge(passes, newton, estimate)
    return Newton(passes, settings, factor.n_samples, factor.weight).run(estimate)


def _solve(fit: Fit, rows: ModelRows | None, groups: NDArray[Any] | None, n_threads: int) -> Solution:
    moments, settings = fit.moments, fit.settings
    require_no_underflow(moments, fit.formula)
    with single_threaded_blas():
        basis = build_basis(fit.formula, moments, fit.levels, settings)
        kind = HouseholderPasses if moments.precise else GramianPasses
        passes = None if rows is None else kind(rows, basis, n_threads)
        estimate = _estimate(basis, fit, passes)
        levels = present_levels(basis.design, moments, fit.levels)
        solution = summarise(basis, estimate, moments, settings, levels, passes, groups)
        warn_about(basis, estimate, settings, moments.factor.n_samples, moments.factor.weight)
    return solution


def _require_one_pass(formula: Formula) -> None:
    if needed := unknown_in_advance(formula):
        raise ValueError(
            f"a one-pass stream cannot look ahead, so it needs {' and '.join(needed)}. Give them in "
            "the terms, or call fit with an array or Chunks."
        )


def _orient_classes(rows: ModelRows) -> list[Any]:
    """The classes in sort order; the second is the positive one."""
    assert rows.labels is not None
    seen = list(rows.labels.codes)
    if len(seen) < 2:
        raise ValueError(f"y has only one class, {seen[0]!r}; a classifier needs two")
    if len(rows.weighted_classes) < 2:
        only = seen[1.0 in rows.weighted_classes]
        raise ValueError(f"y has only one class of positive weight, {only!r}; a classifier needs two")
    classes = Levels("y").ordered(seen)
    rows.sign = 1.0 if classes == seen else -1.0
    return classes


def continue_fit(before: Fit | None, rows: ModelRows, settings: Settings, n_threads: int) -> Fit | None:
    """Add rows to the moments, and leave the solution for later."""
    if not rows.has_chunks:
        return before
    if before is not None and before.settings.loss != "squared":
        raise ValueError(f'partial_fit cannot continue a fit with the "{before.settings.loss}" loss')
    given = rows.formula if before is None else before.given
    _require_one_pass(given)
    formula, earlier = (survey(given, rows), None) if before is None else (before.formula, before.moments)
    with single_threaded_blas():
        moments = add_rows(earlier, rows, formula, n_threads)
    return (
        before
        if moments is None or moments is earlier
        else Fit(formula, settings, rows.levels, moments, given=given)
    )


def new_fit(rows: ModelRows, groups: Any, settings: Settings, n_threads: int) -> Fit:
    if not rows.source.rereadable:
        if settings.loss != "squared" or groups is not None:
            rows.source.require_another_pass()
        _require_one_pass(rows.formula)
    codes = None if groups is None else encode_groups(groups)
    with single_threaded_blas():
        formula = survey(rows.formula, rows)
        moments = add_rows(None, rows, formula, n_threads)
    if moments is None:
        raise no_rows()
    if codes is not None and len(codes) != rows.source.n_rows:
        raise ValueError(
            f"groups must have one label per row: got {len(codes)} for {rows.source.n_rows} rows"
        )
    classes = None if rows.labels is None else _orient_classes(rows)
    fit = Fit(formula, settings, rows.levels, moments, classes=classes, given=rows.formula)
    fit._solution = _solve(fit, rows if rows.source.rereadable else None, codes, n_threads)
    return fit
