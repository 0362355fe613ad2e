"""The coefficients and the terms with their tests, as columns of numbers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.special import stdtr

from ..._core import FloatArray
from ..._moments import inverse_of_triangle, triangular
from .._fitting import Fit
from .._solution import Curve
from ..terms._margins import Indicators, columns_of
from ._errors import covariance, freedom, half_width, posterior_of, spread, standard_errors
from ._penalty_uncertainty import corrected_df
from ._smooth_tests import Significance, curve_test, smooth_tests, wald_test

_UNTESTED = Significance(np.nan, np.nan, np.nan)


class Table(NamedTuple):
    labels: list[str]
    columns: dict[str, FloatArray]


def is_intercept(fit: Fit) -> NDArray[np.bool_]:
    count = len(fit.solution().names)
    return np.arange(count) % (count // fit.family.n_predictors) == 0  # type: ignore[no-any-return]


def coefficient_table(fit: Fit, kind: str | None, level: float) -> Table:
    solution = fit.solution()
    columns: dict[str, Any] = {"estimate": solution.coefficients}
    if kind is not None:
        errors, width = standard_errors(fit, kind), half_width(fit, kind, level)
        with np.errstate(all="ignore"):
            ratios = solution.coefficients / errors
        columns |= {
            "stderr": errors,
            "lower": solution.coefficients - width * errors,
            "upper": solution.coefficients + width * errors,
            "statistic": ratios,
            "p_value": 2 * stdtr(freedom(fit, kind), -np.abs(ratios)),
        }
    has_fixed_effects = any(not term.is_random for term in fit.structure.absorbed)
    shown = np.flatnonzero((fit.settings.fit_intercept and not has_fixed_effects) | ~is_intercept(fit))
    return Table(
        [solution.names[index] for index in shown], {name: own[shown] for name, own in columns.items()}
    )


def _aliased(fit: Fit) -> NDArray[np.bool_]:
    solution, size = fit.solution(), len(fit.solution().names) // fit.family.n_predictors
    prefix = len(solution.names[0]) - len(solution.terms[0])  # which names the class
    aliased = set(solution.aliased)
    return np.resize([name[prefix:] in aliased for name in solution.names[:size]], len(solution.names))


def parametric_tests(fit: Fit, kind: str) -> dict[str, tuple[float, Significance]]:
    """With each term's number of coefficients. With several classes, a test covers them all."""
    solution, matrix, found = fit.solution(), covariance(fit, kind), {}
    terms, is_estimated = np.array(solution.terms), ~is_intercept(fit) & ~_aliased(fit)
    for term in fit.structure.parametric:
        own = np.flatnonzero((terms == term.label) & is_estimated)
        block = matrix[np.ix_(own, own)]
        # The totals of g clusters span fewer than g directions.
        testable = (
            len(own) and np.isfinite(block).all() and (kind != "clustered" or len(own) < solution.n_groups)
        )
        test = wald_test(solution.coefficients[own], block, freedom(fit, kind)) if testable else _UNTESTED
        found[term.label] = float(len(own)), test
    return found


def tests_of_smooths(fit: Fit, kind: str) -> dict[str, tuple[float, Significance]]:
    """With each one's degrees of freedom. A test of a random effect assumes the model's variances."""
    curves = fit.solution().curves
    tested = {label: own for label, own in curves.items() if len(own.coordinates) and not own.is_aliased}
    tests = _tests(fit, tested, kind)
    return {label: (curve.edf, tests.get(label, _UNTESTED)) for label, curve in curves.items()}


def _tests(fit: Fit, curves: dict[str, Curve], kind: str) -> dict[str, Significance]:
    posterior = posterior_of(fit, "a test of a smooth")
    if (
        not curves
        or not posterior.scale > 0
        or (
            "SeparationWarning" in fit.solution().notes.values()
            and not np.isfinite(covariance(fit, kind)).any()
        )
    ):
        return {}
    model, is_robust = posterior.as_fit(freedom(fit, "bayesian")), kind in posterior.middles
    random, plain = np.zeros(len(posterior.beta), dtype=bool), []
    for label, curve in curves.items():
        random[curve.coordinates] = is_random = isinstance(
            fit.structure.all_smooths[curve.term].margins[0], Indicators
        )
        plain += [label] * (is_random or not is_robust)
    tests = dict(
        zip(plain, smooth_tests(model, [curves[label].coordinates for label in plain], random), strict=True)
    )
    root = spread(fit, kind) if is_robust else None
    for label, curve in curves.items():
        if root is not None and label not in tests:
            own = root[curve.coordinates]
            tests[label] = curve_test(model, curve.coordinates, own @ own.T, freedom(fit, kind))
    return tests


def term_table(fit: Fit, kind: str) -> Table:
    rows = [*parametric_tests(fit, kind).items(), *tests_of_smooths(fit, kind).items()]
    values = np.reshape([(edf, *test) for _, (edf, test) in rows], (-1, 4))
    return Table(
        [label for label, _ in rows], dict(zip(("edf", "df", "statistic", "p_value"), values.T, strict=True))
    )


def information_criterion(fit: Fit) -> float:
    solution, posterior = fit.solution(), posterior_of(fit, "the AIC")
    size = solution.edf
    if posterior.is_estimated.any() and posterior.scale > 0:
        size = corrected_df(posterior.as_fit(freedom(fit, "bayesian")), posterior.is_estimated)
        size += solution.absorbed.edf if solution.absorbed else 0
    return 2 * (size + solution.n_estimated - solution.log_likelihood)


def importances(fit: Fit) -> FloatArray:
    """Without the terms that read a column, the penalised deviance would rise by their βᵀV⁻¹β."""
    solution, structure, posterior = fit.solution(), fit.structure, posterior_of(fit, "feature_importances_")
    reads = {term.label: term.columns for term in structure.parametric}
    term_of = dict(zip(solution.names, solution.terms, strict=True))
    by_coordinate = [reads.get(term_of.get(owner, ""), ()) for owner in solution.owners]
    for curve in solution.curves.values():
        columns = tuple(
            column for margin in structure.all_smooths[curve.term].inputs for column in columns_of(margin)
        )
        for coordinate in curve.coordinates:
            by_coordinate[coordinate] = columns
    members: list[set[int]] = [set() for _ in range(fit.columns.n_real)]
    for coordinate, columns in enumerate(by_coordinate):
        for real in (real for column in columns for real in fit.columns.reads(column)):
            members[real].add(coordinate)
    inverse, rises = inverse_of_triangle(posterior.root), np.zeros(len(members))
    for column, own in enumerate(map(sorted, members)):
        if own:
            rises[column] = np.sum(
                solve_triangular(triangular(inverse[own].T), posterior.beta[own], trans="T") ** 2
            )
    for term, counts in zip(
        structure.absorbed, solution.absorbed.counts if solution.absorbed else (), strict=True
    ):
        for column in (column for column in (term.column, term.slope) if column is not None):
            rises[list(fit.columns.reads(column))] += counts.size
    result: FloatArray = rises / (rises.sum() or 1)
    return result
