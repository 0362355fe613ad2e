"""One smooth term on a grid."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..._core import FloatArray, check_count, finite_array, from_days, public, times_in_days
from ..._data import DURATIONS, matched_by_name
from .._fitting import Fit
from ..terms._compiling import product_rows
from ..terms._finder import Finder, find_column
from ..terms._margins import BSplines, Indicators, KernelFeatures
from ..terms._public import as_list
from ..terms._smooth import Smooth
from ..terms._structure import is_smooth, resolve_smooth
from ._errors import absorbed_inverse, half_width, require_kind, spread

_MOST_POINTS = 1 << 20


@public("instfast.gplm")
@dataclass(frozen=True, kw_only=True, eq=False)
class Effect:
    """One smooth term on a grid, on the scale of the linear predictor.

    Attributes
    ----------
    term : str
    grid : array of shape (m,), or (m, columns) for a term of several columns
        For one column of dates or durations, it holds those; dates with a time zone are in UTC.
        For a random effect, it holds the levels.
    value : array of shape (m,)
    stderr, lower, upper : arrays of shape (m,), or None
        The standard error and pointwise band; None for a loss that has no Bayesian covariance.
    columns : tuple of str
        The names of the grid's columns.
    """

    term: str
    grid: FloatArray
    value: FloatArray
    stderr: FloatArray | None
    lower: FloatArray | None
    upper: FloatArray | None
    columns: tuple[str, ...] = ()


def _spellings(term: Smooth) -> Iterator[str]:
    """Its label, and the same as it would be in an array."""
    yield term.label
    if not isinstance(term.margins[0], Indicators) and term.label.endswith(")"):
        yield f"{term.label.partition('(')[0]}({', '.join(f'x{column}' for column in term.columns)})"


def find_curves(fit: Fit, key: Any) -> list[str]:
    """The labels of the parts of one term, or of the one part that is named."""
    curves, terms = fit.solution().curves, fit.structure.all_smooths
    if key is None:
        if len(terms) != 1:
            labels = [term.label for term in terms]
            raise ValueError(f"term must choose one of {labels}" if terms else "the model has no smooth term")
        return list(curves)
    if is_smooth(key):
        finder = Finder(fit.columns, fit.structure.factors.__contains__, lambda _: "levels.", [])
        key = resolve_smooth(key, finder).label
    matches = []
    if isinstance(key, str):
        plain = key.replace(" ", "")
        if found := [key] * (key in curves) or [label for label in curves if label.replace(" ", "") == plain]:
            return found
        matches = [term for term in terms if plain in (text.replace(" ", "") for text in _spellings(term))]
    if not matches:
        try:
            columns = tuple(find_column(fit.columns, part) for part in as_list(key))
        except ValueError:
            columns = ()
        matches = [term for term in terms if term.columns == columns]
    if len(matches) != 1:
        raise ValueError(f"{key!r} does not name one smooth term; the model has {list(curves)}")
    return [label for label, curve in curves.items() if terms[curve.term] is matches[0]]


def _mesh(term: Smooth, n_points: int | None) -> FloatArray:
    if n_points is None and len(term.columns) > 1:
        raise ValueError(
            f"{term.label} has several columns, so effect needs a grid of shape (m, {len(term.columns)}), or "
            "n_points"
        )
    count = 100 if n_points is None else check_count(n_points, "n_points", minimum=2)
    if count ** len(term.columns) > _MOST_POINTS:
        raise ValueError(
            f"{count} points along each column of {term.label} make more than {_MOST_POINTS:,} in all"
        )
    ends: list[Any] = []
    for margin in term.margins:
        assert isinstance(margin, BSplines | KernelFeatures)
        ends += [margin.bounds] if isinstance(margin, BSplines) else list(np.asarray(margin.centres).T)
    axes = [np.linspace(min(values), max(values), count) for values in ends]
    return (
        axes[0] if len(axes) == 1 else np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))
    )


def _points(fit: Fit, term: Smooth, grid: Any) -> FloatArray:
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
    return points


def _rows_of_levels(fit: Fit, term: Smooth, grid: Any) -> tuple[Any, FloatArray]:
    codes, known = fit.solution().levels[term.columns[0]], fit.levels[term.columns[0]]
    levels = list(codes) if grid is None else [known.find(level) for level in as_list(grid)]
    if absent := [
        level
        for level, own in zip(as_list(codes if grid is None else grid), levels, strict=True)
        if own not in codes
    ]:
        raise ValueError(f"{term.label} has no level {absent[0]!r}")
    rows = np.eye(fit.moments.layout.n_levels[term.columns[0]])[[codes[level] for level in levels]]
    return np.fromiter(levels, object), rows


def _absorbed_effect(fit: Fit, term: Smooth, grid: Any, level: float, kind: str) -> Effect:
    outcome, stack, known = fit.solution().absorbed, fit.stack, fit.levels[term.columns[0]]
    assert outcome is not None
    inverse = absorbed_inverse(fit, kind)
    levels = known.ordered(list(known.codes)) if grid is None else [known.find(own) for own in as_list(grid)]
    if grid is not None and None in levels:
        raise ValueError(f"{term.label} has no level {as_list(grid)[levels.index(None)]!r}")
    start = stack.spans[[own.label for own in stack.terms].index(term.label)].start
    places, count = start + known.lookup(levels)[:-1].astype(np.intp), len(levels)
    rows = csr_array((np.ones(count), places, np.arange(count + 1)), shape=(count, stack.size))
    variances = np.sum((inverse.explained[places] @ spread(fit, kind, raw=True)) ** 2, axis=1)
    value, stderr = (
        outcome.effects[places],
        np.sqrt(variances + fit.solution().scale * inverse.variances(rows)),
    )
    width, names = half_width(fit, kind, level) * stderr, (fit.structure.name(term.columns[0]),)
    return Effect(
        term=term.label,
        grid=np.fromiter(levels, object),
        value=value,
        stderr=stderr,
        lower=value - width,
        upper=value + width,
        columns=names,
    )


def effects(
    fit: Fit, labels: list[str], grid: Any, n_points: int | None, level: float, kind: str
) -> dict[str, Effect]:
    """Of some parts of one term."""
    solution = fit.solution()
    term = fit.structure.all_smooths[solution.curves[labels[0]].term]
    if solution.curves[labels[0]].term >= len(fit.structure.smooths):
        return {term.label: _absorbed_effect(fit, term, grid, level, kind)}
    if isinstance(term.margins[0], Indicators):
        columns, (points, rows) = term.columns[:1], _rows_of_levels(fit, term, grid)
    else:
        columns, points = term.columns, _points(fit, term, _mesh(term, n_points) if grid is None else grid)
        rows = product_rows(term.margins, points.reshape(-1, len(columns)))
        if len(columns) == 1 and (time := dict(fit.columns.times).get(columns[0])):
            points = from_days(points, "timedelta64" if time == DURATIONS else "datetime64")
    has_band = kind != "bayesian" or kind in solution.covariances
    if has_band:
        require_kind(fit, kind)
    whole = spread(fit, kind, raw=True) if has_band and (solution.posterior or kind != "bayesian") else None
    width, found = half_width(fit, kind, level), {}
    for label in labels:
        curve = solution.curves[label]
        value, band = rows @ solution.raw[curve.span], curve.band if whole is None else whole[curve.span].T
        stderr = None if band is None else np.linalg.norm(rows @ band.T, axis=1)
        lower, upper = (None, None) if stderr is None else (value - width * stderr, value + width * stderr)
        names = tuple(map(fit.structure.name, columns))
        found[label] = Effect(
            term=label, grid=points, value=value, stderr=stderr, lower=lower, upper=upper, columns=names
        )
    return found
