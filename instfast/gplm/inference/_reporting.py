"""Intervals, the effect of one smooth, and the printed summary."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from ..._core import FloatArray, check_number, finite_array, from_days, public, times_in_days, warn
from ..._data import DURATIONS, matched_by_name
from .._fitting import Fit
from .._settings import COVARIANCES, LOSSES, check_choice
from ..solve._basis import INTERCEPT, level_name
from ..terms._design import Design, term_rows
from ..terms._public import Kernel, Spline, as_list
from ..terms._structure import KernelTerm, SplineTerm, find_column, smooth_label
from ._diagnostics import InferenceWarning


@public("instfast.gplm")
@dataclass(frozen=True, kw_only=True, eq=False)
class Effect:
    """One smooth term on a grid, on the scale of the linear predictor.

    Attributes
    ----------
    term : str
    grid : array of shape (m,), or (m, columns) for a term of several columns
        For one column of dates or durations, it holds those; dates with a time zone are in UTC.
    value : array of shape (m,)
    stderr, lower, upper : arrays of shape (m,), or None
        The Bayesian standard error and pointwise band; None for a loss that is not a likelihood.
    """

    term: str
    grid: FloatArray
    value: FloatArray
    stderr: FloatArray | None
    lower: FloatArray | None
    upper: FloatArray | None


class Report(str):
    """Text that a notebook or prompt shows as it prints."""

    def __repr__(self) -> str:
        return str(self)


Summary = Report  # its name in released pickles


def covariance(fit: Fit, kind: str) -> FloatArray:
    """Of the intercept and θ."""
    check_choice(kind, "kind", COVARIANCES)
    loss, found = fit.settings.loss, fit.solution().covariances
    if kind in found:
        if doubt := fit.solution().doubts.get(kind):
            warn(doubt, InferenceWarning)
        return found[kind]
    if kind not in (offered := LOSSES[loss].covariances):
        raise ValueError(
            f'the "{loss}" loss has no {kind} covariance; it has {" and ".join(offered) or "none"}'
        )
    if "sandwich" not in found:
        raise ValueError(
            f"the {kind} covariance needs a second pass, which a one-pass stream does not allow; "
            "call fit with an array or Chunks"
        )
    raise ValueError("the clustered covariance needs fit(X, y, groups=...)")


def standard_errors(fit: Fit, kind: str) -> FloatArray:
    result: FloatArray = np.sqrt(np.maximum(covariance(fit, kind).diagonal(), 0))
    return result


def _freedom(fit: Fit, kind: str) -> float:
    """Of Student's t, which is the normal distribution where the scale is known."""
    solution = fit.solution()
    if kind == "clustered":
        return solution.n_groups - 1
    return np.inf if LOSSES[fit.settings.loss].known_scale else solution.n_samples - solution.edf


def half_width(fit: Fit, kind: str, level: float) -> float:
    """In standard errors."""
    if check_number(level, "level", above=0) >= 1:
        raise ValueError(f"level must be below 1, got {level}")
    return float(stdtrit(_freedom(fit, kind), 0.5 + level / 2))


def _find_term(fit: Fit, key: Any) -> KernelTerm | SplineTerm:
    terms = {term.label: term for term in fit.structure.smooths}
    label = smooth_label(fit.columns, key) if isinstance(key, Spline | Kernel) else key
    if isinstance(label, str) and label in terms:
        return terms[label]
    for term in terms.values():  # as it would be called in an array
        if isinstance(label, str) and label == f"{term.label[0]}({', '.join(f'x{c}' for c in term.columns)})":
            return term
    try:
        columns = tuple(find_column(fit.columns, part) for part in as_list(label))
    except ValueError:
        columns = ()
    matches = [term for term in terms.values() if term.columns == columns]
    if len(matches) != 1:
        raise ValueError(f"{label!r} does not name one smooth term; the model has {list(terms)}")
    return matches[0]


def effect(fit: Fit, key: Any, grid: Any, level: float) -> Effect:
    term, solution = _find_term(fit, key), fit.solution()
    if grid is None:
        if len(term.columns) > 1:
            raise ValueError(
                f"{term.label} has several columns, so effect needs a grid of shape (m, {len(term.columns)})"
            )
        ends = np.asarray(term.bounds if isinstance(term, SplineTerm) else term.centres)
        grid = np.linspace(ends.min(), ends.max(), 100)
    if fit.columns.names is not None and hasattr(grid, "columns"):
        names = [fit.columns.names[column] for column in term.columns]
        grid = matched_by_name(
            grid.select(names) if hasattr(grid, "column_names") else grid[names], "grid", None
        )
    points = np.atleast_1d(finite_array(times_in_days(grid), "grid"))
    if points.shape[1:] != (len(term.columns),) and not points.ndim == len(term.columns) == 1:
        raise ValueError(
            f"the grid for {term.label} must have shape (m, {len(term.columns)}), got {points.shape}"
        )

    spans = Design(fit.structure, solution.n_levels, solution.shift).smooths
    span = spans[[smooth.label for smooth in fit.structure.smooths].index(term.label)]
    rows = term_rows(term, points.reshape(-1, len(term.columns)))
    value = rows @ solution.raw[span]
    width = half_width(fit, "bayesian", level)
    if len(term.columns) == 1 and (kind := dict(fit.columns.times).get(term.columns[0])):
        points = from_days(points, "timedelta64" if kind == DURATIONS else "datetime64")
    if term.label not in solution.bands:
        return Effect(term=term.label, grid=points, value=value, stderr=None, lower=None, upper=None)
    stderr = np.linalg.norm(rows @ solution.bands[term.label].T, axis=1)
    return Effect(
        term=term.label,
        grid=points,
        value=value,
        stderr=stderr,
        lower=value - width * stderr,
        upper=value + width * stderr,
    )


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [
        max(len(row[index]) for row in [header, *rows] if index < len(row)) for index in range(len(header))
    ]
    return [
        "  ".join(
            [
                row[0].ljust(widths[0]),
                *(cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=False)),
            ]
        )
        for row in [header, *rows]
    ]


def _coefficient_lines(fit: Fit, kind: str | None, level: float) -> list[str]:
    solution = fit.solution()
    rows = [
        [name, f"{value:.6g}"]
        for name, value in zip([INTERCEPT, *solution.names], solution.coefficients, strict=True)
    ]
    header = ["", "estimate"]
    if kind is not None:
        errors, width, freedom = standard_errors(fit, kind), half_width(fit, kind, level), _freedom(fit, kind)
        header += [
            "std. error",
            "z" if np.isinf(freedom) else "t",
            "p",
            f"{50 * (1 - level):g}%",
            f"{50 * (1 + level):g}%",
        ]
        with np.errstate(all="ignore"):
            ratios = solution.coefficients / errors
        for row, value, error, ratio in zip(rows, solution.coefficients, errors, ratios, strict=True):
            p = 2 * stdtr(freedom, -abs(ratio))
            row += [f"{error:.4g}", f"{ratio:.2f}", "<1e-16" if p < 1e-16 else f"{p:.2g}"]
            row += [f"{value - width * error:.4g}", f"{value + width * error:.4g}"]
    rows = [[row[0], "aliased"] if row[0] in solution.aliased else row for row in rows]
    return _table(header, rows[int(not fit.settings.fit_intercept) :])


def _baselines(fit: Fit) -> list[str]:
    """The levels that have no coefficient, since the others are measured against them."""
    solution = fit.solution()
    names = (
        f"{fit.structure.name(column)}[{level_name(level)}]"
        for column, codes in solution.levels.items()
        for level in codes
    )
    return [name for name in names if name not in solution.names]


def summary(fit: Fit, title: str, kind: str | None, level: float) -> Report:
    solution = fit.solution()
    if kind is None:
        kind = "clustered" if "clustered" in solution.covariances else next(iter(solution.covariances), None)
    lines = [f"{title}: {fit.settings.loss} loss, {solution.n_samples:,} rows"]
    if fit.classes is not None:
        lines[0] += f", {fit.classes[1]!r} against {fit.classes[0]!r}"
    if kind is not None:
        lines[0] += f", {kind.replace('bayes', 'Bayes')} standard errors"
        lines[0] += f" ({solution.n_groups:,} clusters)" * (kind == "clustered")
    lines += ["", *_coefficient_lines(fit, kind, level)]
    if baselines := _baselines(fit):
        lines.append(f"baseline levels: {', '.join(baselines)}")
    lines.append("")
    has_edf = not np.isnan(solution.edf)
    if smooths := [
        [label, *[f"{edf:.2f}"] * has_edf, f"{solution.penalties[label]:.4g}"]
        for label, edf in solution.term_edf.items()
    ]:
        lines += [*_table(["smooth", *["edf"] * has_edf, "penalty"], smooths), ""]
    figures = {"deviance": solution.deviance, "total edf": solution.edf, "scale": solution.scale}
    if LOSSES[fit.settings.loss].known_scale:
        del figures["scale"]
    lines.append(", ".join(f"{name} {value:.6g}" for name, value in figures.items() if not np.isnan(value)))
    lines.append(f"smallest positive eigenvalue of the parametric Gramian: {solution.min_eigenvalue:.4g}")
    if solution.aliased:
        lines.append(f"aliased: {', '.join(solution.aliased)}")
    for note in filter(None, [*solution.notes, solution.doubts.get(kind or "")]):
        lines += ["", *textwrap.wrap(f"Warning: {note}", 100)]
    return Report("\n".join(lines))
