"""A model's terms, resolved against the columns of its data."""

from collections.abc import Callable, Hashable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray, times_in_days
from ..._data import Columns
from ._public import Factor, Kernel, Spline, as_list, check_interval, given_knots


class SplineTerm(NamedTuple):
    label: str
    columns: tuple[int, ...]
    penalty: float | None
    n_basis: int
    bounds: tuple[float, float] | None  # None until the data have been surveyed
    knots: FloatArray | str = "even"  # the survey turns "quantile" into an array

    def with_knots(self, knots: FloatArray) -> "SplineTerm":
        """Knots that differ only by rounding, as 0.7 and 7 × 0.1 do, count as one."""
        sizes = np.maximum(np.abs(knots), np.quantile(np.abs(knots), 0.75, method="lower"))
        inner = knots[1:][np.diff(knots) > 1e-13 * sizes[1:]][:-1]
        knots = np.r_[knots[0], inner, knots[-1]]
        gaps = np.diff(knots)
        if gaps.max() > 1e15 * np.quantile(gaps, 0.75, method="lower"):
            raise ValueError(
                f"{self.label} cannot be fitted: its column reaches {max(knots, key=abs):g}, so far from the "
                "other values that they would lose all their digits. Remove that row if it marks a missing "
                "value, or take logarithms."
            )
        return self._replace(n_basis=len(knots) + 2, bounds=(float(knots[0]), float(knots[-1])), knots=knots)


class KernelTerm(NamedTuple):
    label: str
    columns: tuple[int, ...]
    penalty: float | None
    radius: float | None
    kind: int  # 0 for RBF, and ν + 1/2 for Matérn
    length_scale: FloatArray | None  # this and the centres are filled in by the survey
    centres: FloatArray | int | None


class Structure(NamedTuple):
    columns: Columns
    parametric: tuple[int, ...]  # numeric and categorical columns, in the order of their coefficients
    baselines: dict[int, Any]  # of the categorical ones; None is the default
    kernels: tuple[KernelTerm, ...]
    splines: tuple[SplineTerm, ...]
    offset: int | None

    @property
    def linear(self) -> list[int]:
        return [column for column in self.parametric if column not in self.baselines]

    @property
    def smooths(self) -> tuple[KernelTerm | SplineTerm, ...]:
        return self.kernels + self.splines

    @property
    def smoothed(self) -> list[int]:
        return sorted({column for term in self.smooths for column in term.columns})

    @property
    def used(self) -> list[int]:
        return sorted({*self.parametric, *self.smoothed, *([] if self.offset is None else [self.offset])})

    def name(self, column: int) -> str:
        return column_name(self.columns, column)

    def save(self) -> dict[str, Any]:
        terms = {field: [term._asdict() for term in getattr(self, field)] for field in ("kernels", "splines")}
        return {**self._asdict(), **terms, "columns": tuple(self.columns)}

    @classmethod
    def load(cls, saved: dict[str, Any]) -> "Structure":
        return cls(**saved)._replace(
            columns=Columns(*saved["columns"]),
            kernels=tuple(KernelTerm(**term) for term in saved["kernels"]),
            splines=tuple(SplineTerm(**term) for term in saved["splines"]),
        )


def column_name(columns: Columns, column: int) -> str:
    return f"x{column}" if columns.names is None else str(columns.names[column])


def find_column(columns: Columns, key: Hashable) -> int:
    """A name, or else a position."""
    if columns.names is not None and key in columns.names:
        return columns.names.index(key)
    if isinstance(key, Integral) and not isinstance(key, bool):
        if not -columns.size <= int(key) < columns.size:
            raise ValueError(f"column {key} is out of range: X has {columns.size} feature(s)")
        return int(key) % columns.size
    known = "X has no column names" if columns.names is None else f"its columns are {list(columns.names)}"
    raise ValueError(f"{key!r} is not a column of X; {known}")


def smooth_label(columns: Columns, term: Spline | Kernel) -> str:
    letter, keys = ("s", [term.column]) if isinstance(term, Spline) else ("k", as_list(term.columns))
    return f"{letter}({', '.join(column_name(columns, find_column(columns, key)) for key in keys)})"


def _kernel_term(term: Kernel, label: str, columns: tuple[int, ...]) -> KernelTerm:
    centres = term.centers
    if centres is not None:
        is_count = isinstance(centres, Integral)
        centres = (
            int(centres)
            if is_count
            else np.array(times_in_days(centres), dtype=np.float64).reshape(-1, len(columns))
        )
    scale = (
        None
        if term.length_scale is None
        else np.ones(len(columns)) * np.asarray(times_in_days(term.length_scale), float)
    )
    kind = 0 if term.kernel == "rbf" else int(term.nu + 0.5)
    return KernelTerm(label, columns, term.penalty, term.radius, kind, scale, centres)


def _spline_term(term: Spline, label: str, column: int) -> SplineTerm:
    bounds = None if term.bounds is None else check_interval(term.bounds, "bounds")
    result = SplineTerm(label, (column,), term.penalty, int(term.n_basis), bounds, term.knots)
    return result if (knots := given_knots(term)) is None else result.with_knots(knots)


class Terms(NamedTuple):
    """An estimator's parameters of these names."""

    smooth: Any
    linear: Any
    offset: Hashable | None

    def keys(self) -> list[Any]:
        """The names and places of the columns that the terms mention."""
        keys = [self.offset]
        for term in (
            term for terms in (self.smooth, self.linear) if terms is not None for term in as_list(terms)
        ):
            keys += as_list(term.columns) if isinstance(term, Kernel) else [getattr(term, "column", term)]
        return keys

    def factors(self, columns: Columns) -> set[int]:
        """The columns that are named in a Factor."""
        chosen = (term.column for term in as_list(self.linear) if isinstance(term, Factor))
        return {find_column(columns, key) for key in chosen}

    def resolve(
        self, columns: Columns, is_categorical: Callable[[int], bool], describe: Callable[[int], str]
    ) -> Structure:
        return _resolve(columns, is_categorical, describe, *self)


def _resolve(
    columns: Columns,
    is_categorical: Callable[[int], bool],
    describe: Callable[[int], str],
    smooth: Any,
    linear: Any,
    offset: Hashable | None,
) -> Structure:
    def numeric(key: Hashable, role: str) -> int:
        if is_categorical(column := find_column(columns, key)):
            raise ValueError(
                f"column {columns.label(column)} is categorical, so it cannot be {role}: it holds "
                f"{describe(column)}"
            )
        return column

    kernels, splines, labels = [], [], set()
    for term in as_list(() if smooth is None else smooth):
        if isinstance(term, Factor):
            raise ValueError(f"a Factor belongs in linear, not in smooth: {term.column!r}")
        term = term if isinstance(term, Spline | Kernel) else Spline(term)
        if (label := smooth_label(columns, term)) in labels:
            raise ValueError(f"the smooth term {label} is given twice")
        labels.add(label)
        if isinstance(term, Kernel):
            kernels.append(
                _kernel_term(term, label, tuple(numeric(key, "smoothed") for key in as_list(term.columns)))
            )
        else:
            splines.append(_spline_term(term, label, numeric(term.column, "smoothed")))
    offset_column = None if offset is None else numeric(offset, "an offset")
    structure = Structure(columns, (), {}, tuple(kernels), tuple(splines), offset_column)

    if linear is None:
        parametric = sorted(set(range(columns.size)) - set(structure.used))
        chosen = {}
    else:
        terms = as_list(linear)
        if any(isinstance(term, Spline | Kernel) for term in terms):
            raise ValueError("a Spline or Kernel belongs in smooth, not in linear")
        parametric = [
            find_column(columns, term.column if isinstance(term, Factor) else term) for term in terms
        ]
        chosen = {
            find_column(columns, term.column): term.baseline for term in terms if isinstance(term, Factor)
        }
        if len(set(parametric)) < len(parametric):
            raise ValueError(f"linear names a column twice: {linear!r}")
        if both := set(chosen) & set(structure.used):
            raise ValueError(f"column {columns.label(min(both))} cannot be both a Factor and a number")
    baselines = {
        column: chosen.get(column) for column in parametric if column in chosen or is_categorical(column)
    }
    return structure._replace(parametric=tuple(parametric), baselines=baselines)
