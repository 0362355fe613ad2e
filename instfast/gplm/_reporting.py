"""The printed summary."""

import textwrap

import numpy as np

from ._fitting import Fit
from .inference._errors import default_kind, freedom
from .inference._tables import coefficient_table, information_criterion, tests_of_smooths
from .terms._finder import level_name
from .terms._margins import Indicators


class Report(str):
    """Text that a notebook or prompt shows as it prints."""

    def __repr__(self) -> str:
        return str(self)


Summary = Report  # its name in released pickles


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


def _p_value(value: float) -> str:
    return "" if np.isnan(value) else "<1e-16" if value < 1e-16 else f"{value:.2g}"


def _coefficient_lines(fit: Fit, kind: str | None, level: float) -> list[str]:
    labels, columns = coefficient_table(fit, kind, level)
    shown = {"estimate": map("{:.6g}".format, columns["estimate"])}
    if kind is not None:
        shown |= {
            "std. error": map("{:.4g}".format, columns["stderr"]),
            "z" if np.isinf(freedom(fit, kind)) else "t": map("{:.2f}".format, columns["statistic"]),
            "p": map(_p_value, columns["p_value"]),
            f"{50 * (1 - level):g}%": map("{:.4g}".format, columns["lower"]),
            f"{50 * (1 + level):g}%": map("{:.4g}".format, columns["upper"]),
        }
    rows, aliased = zip(labels, *shown.values(), strict=True), set(fit.solution().aliased)
    return _table(["", *shown], [[row[0], "aliased"] if row[0] in aliased else list(row) for row in rows])


def _baselines(fit: Fit) -> list[str]:
    """The levels that have no coefficient, since the others are measured against them."""
    solution = fit.solution()
    prefix = solution.names[0].removesuffix(solution.terms[0])  # which names the class
    names = (
        f"{term.label}[{level_name(level)}]"
        for term in fit.structure.parametric
        if term.factors == term.columns[:1] == term.columns
        for level in solution.levels[term.columns[0]]
    )
    known = set(solution.names)
    return [name for name in names if prefix + name not in known]


def _smooth_lines(fit: Fit, kind: str | None) -> list[str]:
    solution = fit.solution()
    curves, shown = solution.curves.values(), {}
    if not np.isnan(solution.edf):
        shown["edf"] = [f"{curve.edf:.2f}" for curve in curves]
    shown["penalty"] = [", ".join(map("{:.4g}".format, curve.penalties)) for curve in curves]
    if kind is not None and solution.posterior is not None:
        shown["p"] = [_p_value(test.p_value) for _, test in tests_of_smooths(fit, kind).values()]
    is_random = [isinstance(fit.structure.all_smooths[curve.term].margins[0], Indicators) for curve in curves]
    if any(is_random):
        spreads = (f"{np.sqrt(solution.scale / curve.penalties[0]):.4g}" for curve in curves)
        shown["sd of effects"] = [text * wanted for text, wanted in zip(spreads, is_random, strict=True)]
    rows = zip(solution.curves, *shown.values(), strict=True)
    return [line.rstrip() for line in _table(["smooth", *shown], list(map(list, rows)))]


def _absorbed_lines(fit: Fit) -> list[str]:
    if (outcome := fit.solution().absorbed) is None:
        return []
    lines, main = [], fit.structure.absorbed[outcome.main].label
    for term, own in zip(fit.structure.absorbed, outcome.counts, strict=True):
        figures = {
            f"{own.n_levels:,} levels": True,
            f"{own.n_singletons:,} with one row": own.n_singletons,
            f"{own.n_exact_levels:,} more left out for predicting y exactly": own.n_exact_levels,
            f"{own.n_sets:,} sets that {main} does not connect": own.n_sets > 1,
        }
        lines += [f"absorbed {term.label}: {', '.join(text for text, shown in figures.items() if shown)}"] * (
            not term.is_random
        )
    return lines + [f"rows left out with those levels: {outcome.n_exact_rows:,}"] * bool(outcome.n_exact_rows)


def summary(fit: Fit, title: str, kind: str | None, level: float) -> Report:
    solution, family, kind = fit.solution(), fit.family, default_kind(fit, kind)
    lines = [f"{title}: {fit.settings.loss} loss, {solution.n_samples:,} rows"]
    if family.link.name not in ("identity", "log", "logit"):
        lines[0] += f", {family.link.name} link"
    if fit.classes is not None:
        lines[0] += f", {', '.join(map(repr, fit.classes[1:]))} against {fit.classes[0]!r}"
    if kind is not None:
        lines[0] += f", {kind.replace('bayes', 'Bayes')} standard errors"
        lines[0] += (
            f" ({solution.n_groups:,} clusters{' in the coarser of two ways' * solution.is_two_way})"
            * (kind == "clustered")
        )
    lines += ["", *_coefficient_lines(fit, kind, level)]
    if baselines := _baselines(fit):
        lines.append(f"baseline levels: {', '.join(baselines)}")
    lines += [*_absorbed_lines(fit), ""]
    if solution.curves:
        lines += [*_smooth_lines(fit, kind), ""]
    figures = {"deviance": solution.deviance, "total edf": solution.edf, "scale": solution.scale}
    if family.known_scale:
        del figures["scale"]
    figures |= {**family.parameters, "REML": solution.reml}
    if np.isfinite(solution.log_likelihood):
        figures["AIC"] = information_criterion(fit)
    lines.append(", ".join(f"{name} {value:.6g}" for name, value in figures.items() if not np.isnan(value)))
    lines.append(f"smallest positive eigenvalue of the parametric Gramian: {solution.least_eigenvalue():.4g}")
    if solution.aliased:
        lines.append(f"aliased: {', '.join(solution.aliased)}")
    for note in filter(None, [*solution.notes, solution.doubts.get(kind or "")]):
        lines += ["", *textwrap.wrap(f"Warning: {note}", 100)]
    return Report("\n".join(lines))
