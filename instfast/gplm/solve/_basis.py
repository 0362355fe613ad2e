"""From the raw design to the model's own coordinates, in which each penalty is a multiple of the identity."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray
from ..._data import Levels
from ..._moments import VALUE_NOISE, rank_threshold, triangular
from .._settings import Settings
from ..terms._design import Design, kernel_matrix
from ..terms._knots import spline_columns
from ..terms._structure import KernelTerm, Structure
from ._moments import Moments

INTERCEPT = "intercept"


def resolution(precise: bool) -> float:
    """A column is aliased if those before it leave less than this share of it. Householder's rounding stays
    near 1e-15, and NIST's Filip problem needs 1e-9 to count; the root of a Gramian errs by up to 1e-10."""
    return 1e-12 if precise else 1e-8


class Basis(NamedTuple):
    """The coordinates are: intercept and θ | each spline's linear part | each smooth's penalised part."""

    design: Design
    to_raw: FloatArray
    to_reported: FloatArray  # to (intercept, θ), in which the aliased and absent ones are zero
    names: list[str]  # of θ, aliased or not
    owners: list[str]  # of each coordinate: a coefficient's name, or a smooth's label
    n_parametric: int
    n_unpenalised: int
    blocks: list[slice]  # the penalised part of each smooth
    aliased: list[str]
    safeguard: FloatArray  # rows E of the fixed penalty ‖E β‖²
    R: FloatArray  # with `response` and `origin`: Σ w (y − origin − xᵀβ)² = ‖response − R β‖²
    response: FloatArray
    origin: float
    parametric: FloatArray  # a factor of ΦᵀWΦ for all of (1, θ), with the columns less their `shifts`
    shifts: FloatArray

    @property
    def weight(self) -> float:
        return float(self.parametric[0, 0] ** 2)

    def penalty(self, lambdas: FloatArray) -> FloatArray:
        """The diagonal of the smooths' penalty."""
        result = np.zeros(self.to_raw.shape[1])
        for block, value in zip(self.blocks, lambdas, strict=True):
            result[block] = value
        return result

    def penalty_rows(self, lambdas: FloatArray) -> FloatArray:
        """Rows whose Gramian is the whole penalty."""
        return np.concatenate([self.safeguard, np.diag(np.sqrt(self.penalty(lambdas)))[self.n_unpenalised :]])


def level_name(level: Any) -> str:
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def present_levels(
    design: Design, moments: Moments, levels: Mapping[int, Levels]
) -> dict[int, dict[Any, int]]:
    """For each factor, the codes of the levels that have a row of positive weight."""
    return {
        column: {
            level: code
            for level, code in levels[column].codes.items()
            if code < span.stop - span.start and moments.counts[span.start - design.n_dense + code] > 0
        }
        for column, span in zip(design.structure.baselines, design.factors, strict=True)
    }


def _parametric_columns(
    design: Design, moments: Moments, levels: Mapping[int, Levels], fit_intercept: bool
) -> list[tuple[str, int]]:
    """Each coefficient's name and raw column. Without an intercept, the first factor keeps every level."""
    structure, result = design.structure, []
    present = present_levels(design, moments, levels)
    spans = dict(zip(structure.baselines, design.factors, strict=True))
    linear = {column: design.linear.start + index for index, column in enumerate(structure.linear)}
    for column in structure.parametric:
        if column in linear:
            result.append((structure.name(column), linear[column]))
            continue
        order = levels[column].ordered(list(present[column]))
        baseline = order[0] if structure.baselines[column] is None else structure.baselines[column]
        if (baseline := levels[column].find(given := baseline)) not in order:
            raise ValueError(
                f"the baseline {given!r} is not among the levels of {levels[column].label}: {order}"
            )
        if fit_intercept or column != next(iter(spans)):
            order.remove(baseline)
        result += [
            (f"{structure.name(column)}[{level_name(level)}]", spans[column].start + present[column][level])
            for level in order
        ]
    return result


def _safeguard_rows(spread: FloatArray, floor: float, kind: str | None) -> FloatArray:
    """Rows that raise the eigenvalues of spreadᵀ spread to `floor`, or add `floor` to them all."""
    if kind != "clip":
        return np.eye(spread.shape[1] if kind == "ridge" else 0, spread.shape[1]) * math.sqrt(floor)
    _, singular, directions = np.linalg.svd(triangular(spread))
    result: FloatArray = np.sqrt(np.maximum(floor - singular**2, 0))[:, None] * directions
    return result


def _independent(columns: FloatArray, floors: FloatArray) -> list[int]:
    """Those of the columns, taken in order, whose part outside the ones kept so far exceeds their floor."""
    kept: list[int] = []
    orthonormal = np.zeros(columns.shape[::-1])
    for index, (column, floor) in enumerate(zip(columns.T, floors, strict=True)):
        span = orthonormal[: len(kept)]
        for _ in range(2):
            column = column - (span @ column) @ span
        if (length := np.linalg.norm(column)) > floor:
            orthonormal[len(kept)] = column / length
            kept.append(index)
    return kept


def _embedded(size: int, span: slice, block: FloatArray) -> FloatArray:
    result = np.zeros((size, block.shape[1]))
    result[span] = block
    return result


def _kernel_columns(term: KernelTerm, precise: bool) -> FloatArray:
    """Coefficients of functions that are orthonormal in the RKHS. A Gramian of kernel features holds the
    squares of these eigenvalues, so it resolves only half of their range."""
    values, vectors = np.linalg.eigh(kernel_matrix(term))
    kept = values > (1e-13 if precise else 1e-6) * values[-1]
    result: FloatArray = vectors[:, kept] / np.sqrt(values[kept])
    return result


def _rounding_rows(factored: FloatArray, columns: range) -> FloatArray:
    """The root of a Gramian omits directions that hold only rounding. Large coefficients of a smooth would
    fit the residuals along them for free, so these rows charge what those directions may have held."""
    rows = np.zeros((len(columns), factored.shape[1]))
    lengths = np.linalg.norm(factored[:, columns], axis=0)
    rows[range(len(columns)), columns] = math.sqrt(rank_threshold(factored.shape[1] - 1)) * lengths
    return rows


def build_basis(
    structure: Structure, moments: Moments, levels: Mapping[int, Levels], settings: Settings
) -> Basis:
    factor, has_intercept = moments.factor, settings.fit_intercept
    mean = factor.mean
    design = Design(structure, moments.n_levels, mean[: len(structure.linear)])
    shift = np.zeros(design.size + 1)
    shift[design.linear], shift[-1] = design.shift, mean[-1] * has_intercept
    factored = factor.about(shift[1:])
    raw, response = factored[:, :-1], factored[:, -1]

    named = _parametric_columns(design, moments, levels, has_intercept)
    names, places = [name for name, _ in named], [0, *(place for _, place in named)]
    parametric = np.zeros((design.size, len(places)))
    parametric[places, range(len(places))] = 1
    reported = np.eye(len(places))
    if has_intercept:
        reported[0, 1:] = -shift[places[1:]]
    else:
        parametric[0, 1:] = shift[places[1:]]
    first = int(not has_intercept)
    parametric, reported, owners = parametric[:, first:], reported[:, first:], [INTERCEPT, *names][first:]

    smooths, lines = [], []
    for term, span in zip(structure.smooths, design.smooths, strict=True):
        if isinstance(term, KernelTerm):
            smooths.append(_embedded(design.size, span, _kernel_columns(term, moments.precise)))
        else:
            counts = design.sparse_part(term, moments.counts)
            columns = _embedded(design.size, span, spline_columns(term, counts))
            lines.append(columns[:, :1])
            smooths.append(columns[:, 1:])
    free = np.hstack([parametric, *lines])
    owners += [term.label for term in structure.splines]
    columns = raw @ free

    # The safeguards spare the intercept, so they see θ's columns centred. The floor is 1/n on ΦᵀWΦ / Σw.
    theta = slice(int(has_intercept), parametric.shape[1])
    rows = _safeguard_rows(
        columns[int(has_intercept) :, theta], factor.weight / factor.n_samples, settings.safeguard
    )
    safeguard = np.zeros((len(rows), free.shape[1]))
    safeguard[:, theta] = rows

    floors = np.linalg.norm(columns, axis=0) * resolution(moments.precise)
    floors[theta] += VALUE_NOISE * np.abs(shift[places[1:]]) * np.sqrt(factor.weight)
    kept = _independent(np.concatenate([columns, safeguard]), floors)
    dropped = sorted(set(range(free.shape[1])) - set(kept))
    for index in dropped:
        if (spline := index - parametric.shape[1]) >= 0:
            # θ has this line already. Leave it the whole trend: keep the curve uncorrelated with the line.
            curves, line = smooths[len(structure.kernels) + spline], columns[1:, index]
            if line.any():
                curves -= np.outer(free[:, index], line @ raw[1:] @ curves / (line @ line))

    to_raw = np.hstack([free[:, kept], *smooths])
    n_parametric, size = sum(index < parametric.shape[1] for index in kept), to_raw.shape[1]
    if size == 0:
        raise ValueError("the model has no terms: give it an intercept, or a column that is not all zero")
    R = raw @ to_raw
    if smooths and not moments.precise:
        rounding = (
            _rounding_rows(factored, range(design.linear.stop, design.smooths[-1].stop))[:, :-1] @ to_raw
        )
        rounding[:, : len(kept)] = 0
        R, response = np.concatenate([R, rounding]), np.pad(response, (0, len(rounding)))
    ends = np.cumsum([len(kept), *(block.shape[1] for block in smooths)]).tolist()
    return Basis(
        design=design,
        to_raw=to_raw,
        to_reported=np.pad(reported[:, kept[:n_parametric]], [(0, 0), (0, size - n_parametric)]),
        names=names,
        owners=[owners[index] for index in kept]
        + [term.label for term, block in zip(structure.smooths, smooths, strict=True) for _ in block.T],
        n_parametric=n_parametric,
        n_unpenalised=len(kept),
        blocks=[slice(*pair) for pair in pairwise(ends)],
        aliased=[
            owners[index] if index < parametric.shape[1] else f"the line in {owners[index]}"
            for index in dropped
        ],
        safeguard=np.pad(safeguard[:, kept], [(0, 0), (0, size - len(kept))]),
        R=R,
        response=response,
        origin=float(shift[-1]),
        parametric=triangular(raw[:, places]),
        shifts=shift[places],
    )
