"""From the raw design to the model's own coordinates, in which every penalty is diagonal."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from ..._core import FloatArray
from ..._data import Levels
from ..._moments import VALUE_NOISE, rank_threshold, triangular, updated
from .._settings import Settings
from ..absorbed._within import LEAST_SHARE
from ..terms._coefficients import INTERCEPT, Coefficients
from ..terms._design import Design
from ..terms._finder import level_name
from ..terms._layout import require_design_fits
from ..terms._margins import Indicators
from ..terms._smooth import Part, Seen, Smooth
from ..terms._structure import Structure
from ._moments import Moments
from ._products import times_sparse


def resolution(precise: bool) -> float:
    """A column is aliased if those before it leave less than this share of it. Householder's rounding stays
    near 1e-15, and NIST's Filip problem needs 1e-9 to count; the root of a Gramian errs by up to 1e-10."""
    return 1e-12 if precise else 1e-8


class Placed(NamedTuple):
    """A part of a smooth, in one linear predictor."""

    label: str
    term: Smooth
    span: slice  # of its raw columns
    free: NDArray[np.intp]  # its unpenalised coordinates
    block: slice  # and its penalised ones
    is_spanned: bool = False  # whether the unpenalised terms leave only rounding of those

    @property
    def is_aliased(self) -> bool:
        return self.is_spanned and not len(self.free)

    @property
    def coordinates(self) -> NDArray[np.intp]:
        return np.concatenate([self.free, np.arange(self.block.start, self.block.stop)])


class Penalty(NamedTuple):
    part: int
    given: float | None


class Basis(NamedTuple):
    """The coordinates are: intercept and θ | the smooths' free columns | each part's penalised columns.

    With several linear predictors, each of the three groups and the raw design stand once for each.
    """

    design: Design
    seen: Seen
    to_raw: FloatArray
    to_reported: FloatArray  # to (intercept, θ), in which the aliased and absent ones are zero
    names: list[str]  # of those
    terms: list[str]  # the label of each one's term
    owners: list[str]  # of each coordinate: a coefficient's name, or a part's label
    n_parametric: int
    n_unpenalised: int
    parts: list[Placed]
    penalties: list[Penalty]
    diagonals: FloatArray  # each penalty is λ Σ diagonal · β²
    aliased: list[str]
    watched: list[int]  # the coordinates that the safeguards cover
    safeguard: FloatArray  # rows E of the fixed penalty ‖E β‖²
    R: FloatArray  # with `response` and `origin`: Σ w (y − origin − xᵀβ)² = ‖response − R β‖²
    response: FloatArray
    origin: float
    parametric: FloatArray  # rows whose Gramian is ΦᵀWΦ for (1, θ − `shifts`); only the first has the 1
    shifts: FloatArray
    n_absorbed: int = 0  # the fixed effects, beside the intercept

    @property
    def has_fixed_effects(self) -> bool:
        return any(not term.is_random for term in self.design.structure.absorbed)

    @property
    def weight(self) -> float:
        return float(self.parametric[0, 0] ** 2)

    @property
    def n_predictors(self) -> int:
        return len(self.to_raw) // self.design.size

    def part_of(self, penalty: int) -> Placed:
        return self.parts[self.penalties[penalty].part]

    def penalty(self, lambdas: FloatArray) -> FloatArray:
        """The diagonal of the smooths' penalty."""
        result: FloatArray = lambdas @ self.diagonals
        return result

    def penalty_rows(self, lambdas: FloatArray) -> FloatArray:
        """Rows whose Gramian is the whole penalty."""
        return np.concatenate([self.safeguard, np.diag(np.sqrt(self.penalty(lambdas)))[self.n_unpenalised :]])

    def for_each(self, classes: list[Any]) -> "Basis":
        """With a linear predictor for each of these classes, and no response."""
        count, size, raw_size = len(classes), self.to_raw.shape[1], self.design.size
        require_design_fits(count * raw_size)
        groups = np.searchsorted([self.n_parametric, self.n_unpenalised], np.arange(size), "right")
        order = np.argsort(np.tile(groups, count), kind="stable")
        places = np.argsort(order).reshape(count, size)

        def repeated(matrix: FloatArray) -> Any:
            return np.kron(np.eye(count), matrix)[:, order]

        def named(names: list[str]) -> list[str]:
            return [f"{level_name(label)}: {name}" for label in classes for name in names]

        labels, owners = iter(named([part.label for part in self.parts])), named(self.owners)
        parts = [
            Placed(
                next(labels),
                part.term,
                slice(part.span.start + index * raw_size, part.span.stop + index * raw_size),
                own[part.free],
                slice(int(own[part.block][0]), int(own[part.block][-1]) + 1),
                part.is_spanned,
            )
            for index, own in enumerate(places)
            for part in self.parts
        ]
        return self._replace(
            to_raw=repeated(self.to_raw),
            to_reported=repeated(self.to_reported),
            names=named(self.names),
            terms=self.terms * count,
            owners=[owners[index] for index in order],
            n_parametric=count * self.n_parametric,
            n_unpenalised=count * self.n_unpenalised,
            parts=parts,
            penalties=[
                p._replace(part=p.part + i * len(self.parts)) for i in range(count) for p in self.penalties
            ],
            diagonals=repeated(self.diagonals),
            watched=places[:, self.watched].ravel().tolist(),
            safeguard=repeated(self.safeguard),
            R=repeated(self.R),
            response=np.zeros(count * len(self.R)),
            origin=0.0,
        )


def _seen(structure: Structure, moments: Moments, levels: Mapping[int, Levels]) -> Seen:
    seen, present = Seen(moments.layout, moments.tallies.counts, {}, moments.precise), {}
    for column in structure.baselines:
        known, counts = levels[column], seen.sums((Indicators(column),))
        kept = [level for level, code in known.codes.items() if code < len(counts) and counts[code] > 0]
        present[column] = {level: known.codes[level] for level in known.ordered(kept)}
    return seen._replace(levels=present)


def _baselines(structure: Structure, seen: Seen, levels: Mapping[int, Levels]) -> dict[int, Any]:
    found = {}
    for column, given in structure.baselines.items():
        order = list(seen.levels[column])
        found[column] = levels[column].find(order[0] if given is None else given)
        if found[column] not in order:
            raise ValueError(
                f"the baseline {given!r} is not among the levels of {levels[column].label}: {order}"
            )
    return found


def _safeguard_rows(spread: FloatArray, floor: float, kind: str | None) -> FloatArray:
    """Rows that raise the eigenvalues of spreadᵀ spread to `floor`, or add `floor` to them all."""
    if kind != "clip":
        return np.eye(spread.shape[1] if kind == "ridge" else 0, spread.shape[1]) * math.sqrt(floor)
    _, singular, directions = np.linalg.svd(triangular(spread))
    result: FloatArray = np.sqrt(np.maximum(floor - singular**2, 0))[:, None] * directions
    return result


def _independent(R: FloatArray, floors: FloatArray) -> list[int]:
    """Those of the columns, taken in order, whose part outside the ones kept so far exceeds their floor.

    That part is the diagonal of their triangular factor R up to the first column that is left out. From there
    on it is spread over one more row for each such column, and a reflection gathers it.
    """
    R = R.copy()
    short = np.flatnonzero(~(np.abs(R.diagonal()) > floors))
    kept = list(range(short[0] if len(short) else len(R)))
    for index in range(len(kept), len(R)):
        rows = R[len(kept) : index + 1, index:]
        if (length := np.linalg.norm(rows[:, 0])) > floors[index]:
            normal = rows[:, 0] / length
            normal[0] += math.copysign(1, normal[0])
            rows -= np.outer(normal / abs(normal[0]), normal @ rows)
            kept.append(index)
    return kept


def _embedded(size: int, span: slice, block: FloatArray) -> FloatArray:
    result = np.zeros((size, block.shape[1]))
    result[span] = block
    return result


def _rounding_rows(factored: FloatArray, columns: list[int], to_raw: FloatArray) -> FloatArray:
    """The root of a Gramian omits directions that hold only rounding. Large coefficients of a smooth would
    fit the residuals along them for free, so these rows charge what those directions may have held."""
    lengths = np.linalg.norm(factored[:, columns], axis=0)
    rows: FloatArray = math.sqrt(rank_threshold(factored.shape[1] - 1)) * lengths[:, None] * to_raw[columns]
    return rows


class _Unpenalised:
    """The intercept, θ and the smooths' free columns, and those of them that the rows determine.

    `factor` is triangular, of all those columns and then the `rest`.
    """

    def __init__(
        self,
        coefficients: Coefficients,
        parts: list[Part],
        watched: list[bool],
        raw: FloatArray,
        rest: FloatArray,
        moments: Moments,
        settings: Settings,
        before: FloatArray | None,
        aliased: Collection[int] = (),
    ) -> None:
        factor, centring = moments.factor, int(settings.fit_intercept)
        self.first = first = 1 - centring  # the coefficient of the first coordinate
        (conditioned, to_reported), actual = coefficients.conditioned(aliased), coefficients.actual
        self.to_reported, self.n_parametric = to_reported[:, first:], len(to_reported) - first
        lines = [_embedded(len(conditioned), part.span, part.free) for part in parts]
        self.to_raw = np.hstack([conditioned[:, first:], *lines])
        self.part = np.repeat(
            np.arange(-1, len(parts)), [self.n_parametric, *(line.shape[1] for line in lines)]
        )
        self.columns = times_sparse(raw, self.to_raw)
        self.watched = centring + np.flatnonzero(np.array([*watched, True])[self.part[centring:]])

        # The safeguards spare the intercept, so they see θ's columns centred. The floor is 1/n on ΦᵀWΦ / Σw.
        self.safeguard = np.zeros((0, len(self.part)))
        if settings.safeguard is not None:
            others = self.watched[self.watched >= self.n_parametric]
            spread = np.hstack([raw @ actual[:, 1:], self.columns[:, others]])[centring:]
            rows = _safeguard_rows(spread, factor.weight / factor.n_samples, settings.safeguard)
            self.safeguard = rows @ block_diag(
                self.to_reported[1:], np.eye(len(self.part) - self.n_parametric)[others - self.n_parametric]
            )

        floors = np.linalg.norm(self.columns, axis=0) * resolution(moments.precise)
        if before is not None:
            floors = np.maximum(floors, np.sqrt(LEAST_SHARE) * np.linalg.norm(before @ self.to_raw, axis=0))
        is_plain = actual[moments.layout.linear, 1:].any(axis=0)
        floors[centring : self.n_parametric] += (
            VALUE_NOISE * np.abs(actual[0, 1:] * is_plain) * np.sqrt(factor.weight)
        )
        self.factor, size = triangular(np.hstack([self.columns, rest])), len(self.part)
        self.kept = np.array(
            _independent(updated(self.factor[:size, :size], self.safeguard), floors), np.intp
        )
        self.dropped = np.setdiff1d(np.arange(len(self.part)), self.kept)
        self.aliased = [int(index) + first for index in self.dropped if index < self.n_parametric]

    def leans_on_aliased(self) -> bool:
        """Whether centring some column has subtracted one that was then left out."""
        return bool(self.to_reported[self.aliased][:, self.kept[self.kept < self.n_parametric]].any())


def build_basis(
    structure: Structure,
    moments: Moments,
    levels: Mapping[int, Levels],
    settings: Settings,
    whole: Moments | None = None,
) -> Basis:
    """For one linear predictor. If the moments are what fixed effects leave, `whole` are those before."""
    mean, seen = moments.factor.mean, _seen(structure, moments, levels)
    design = Design(structure, moments.layout, mean[: len(structure.linear)])
    shift = np.zeros(design.size + 1)
    shift[design.linear], shift[-1] = design.shift, mean[-1] * settings.fit_intercept
    factored = moments.factor.about(shift[1:])
    raw, response = factored[:, :-1], factored[:, -1]

    before = factored if whole is None else whole.factor.about(shift[1:])
    baselines = _baselines(structure, seen, levels)
    coefficients = Coefficients(structure, seen, design.shift, baselines, settings.fit_intercept)
    owned = [(term, part) for term in structure.smooths for part in term.parts(seen, select=settings.select)]
    parts, names = [part for _, part in owned], [INTERCEPT, *coefficients.names]
    curves = [_embedded(design.size, part.span, part.curved) for part in parts]
    rest = np.column_stack([*(raw[:, part.span] @ part.curved for part in parts), response])
    watched = [term.is_watched for term, _ in owned]
    given = coefficients, parts, watched, raw, rest, moments, settings, whole and before[:, :-1]
    if (free := _Unpenalised(*given)).leans_on_aliased():
        free = _Unpenalised(*given, free.aliased)
    kept, n_parametric = free.kept, int(np.sum(free.kept < free.n_parametric))

    for index in free.dropped[free.dropped >= free.n_parametric]:
        # The model has this line already. To leave it the whole trend, make the curve uncorrelated with it.
        if (line := before[1:, :-1] @ free.to_raw[:, index]).any():
            own = curves[free.part[index]]
            own -= np.outer(free.to_raw[:, index], line @ before[1:, :-1] @ own / (line @ line))
    to_raw = np.hstack([free.to_raw[:, kept], *curves])
    if (size := to_raw.shape[1]) == 0:
        raise ValueError("the model has no terms: give it an intercept, or a column that is not all zero")

    factor = free.factor
    if len(free.dropped):
        factor = triangular(np.column_stack([free.columns[:, kept], raw @ to_raw[:, len(kept) :], response]))
    ends = np.cumsum([len(kept), *(curve.shape[1] for curve in curves)]).tolist()
    least = 1e-10 if moments.precise else math.sqrt(rank_threshold(design.size))
    placed = []
    for index, ((term, part), curve) in enumerate(zip(owned, curves, strict=True)):
        block, own = slice(*ends[index : index + 2]), np.flatnonzero(free.part[kept] == index)
        # Column by column, as one far value can outweigh the rest of a block.
        sizes = np.linalg.norm(before[:, part.span] @ curve[part.span], axis=0)
        left = np.linalg.norm(factor[len(kept) :, block], axis=0)
        is_spanned = bool(sizes.any() and np.all(left <= least * sizes))
        placed.append(Placed(part.label, term, part.span, own, block, is_spanned))
    if parts and not moments.precise:
        smoothed = sorted({column for part in parts for column in range(design.size)[part.span]})
        rounding = _rounding_rows(before, smoothed, to_raw[:, len(kept) :])
        tail = np.s_[len(kept) :, len(kept) :]
        factor[tail] = updated(factor[tail], np.c_[rounding, np.zeros(len(rounding))])
    owners = [*names[free.first :], *(parts[index].label for index in free.part[free.n_parametric :])]
    shifts, parametric = (
        np.r_[0, coefficients.actual[0, 1:]],
        times_sparse(raw[:, 1:], coefficients.actual[1:]),
    )
    parametric[0, 0] = raw[0, 0]
    return Basis(
        design=design,
        seen=seen,
        to_raw=to_raw,
        to_reported=np.pad(free.to_reported[:, kept[:n_parametric]], [(0, 0), (0, size - n_parametric)]),
        names=names,
        terms=[INTERCEPT, *coefficients.terms],
        owners=[owners[index] for index in kept] + [part.label for part in parts for _ in part.curved.T],
        n_parametric=n_parametric,
        n_unpenalised=len(kept),
        parts=placed,
        penalties=[Penalty(index, value) for index, part in enumerate(parts) for value in part.given],
        diagonals=block_diag(np.empty((0, len(kept))), *(part.diagonals for part in parts)),
        aliased=[owners[i] if i < free.n_parametric else f"the line in {owners[i]}" for i in free.dropped],
        watched=np.flatnonzero(np.isin(kept, free.watched)).tolist(),
        safeguard=np.pad(free.safeguard[:, kept], [(0, 0), (0, size - len(kept))]),
        R=factor[:, :-1],
        response=factor[:, -1],
        origin=float(shift[-1]),
        parametric=parametric,
        shifts=shifts,
    )
