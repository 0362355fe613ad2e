"""Categorical values as codes, given out in the order in which the levels first appear."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray

MAX_LEVELS = 4096


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def is_missing(level: Any) -> bool:
    try:
        return level is None or bool(level != level)
    except TypeError:  # pandas' NA has no truth value
        return True


class Levels:
    """The levels of one column. Unless `closed`, a new level gets the next code."""

    def __init__(
        self,
        label: str,
        codes: Mapping[Any, int] | None = None,
        declared: Sequence[Any] = (),
        *,
        closed: bool = False,
    ) -> None:
        self.label = label
        self.codes = dict(codes or {})
        self.declared = list(declared)
        self.closed = closed

    def save(self) -> dict[str, Any]:
        return {"label": self.label, "codes": self.codes, "declared": self.declared}

    def copy(self, *, closed: bool = False) -> Self:
        return type(self)(**self.save(), closed=closed)

    def merged(self, later: "Levels") -> Self:
        result = self.copy()
        result.lookup(list(later.codes))
        result.declare(later.declared)
        return result

    def _code(self, level: Any) -> float:
        if is_missing(level) or level in (np.inf, -np.inf):
            return np.nan  # reported with its row, as in any other column
        if level not in self.codes:
            if self.closed:
                known = ", ".join(map(repr, list(self.codes)[:10])) + ", …" * (len(self.codes) > 10)
                raise ValueError(f"{self.label} has the level {level!r}, which the fit did not see ({known})")
            if len(self.codes) == MAX_LEVELS:
                raise ValueError(
                    f"{self.label} has more than {MAX_LEVELS} levels; is it an identifier or continuous?"
                )
            self.codes[level] = len(self.codes)
        return float(self.codes[level])

    def lookup(self, levels: Sequence[Any]) -> FloatArray:
        """The code of each level, and a last NaN for the index −1 of a missing value."""
        return np.array([*(self._code(_plain(level)) for level in levels), np.nan], dtype=np.float64)

    def encode(self, values: NDArray[Any]) -> FloatArray:
        levels, indices = factorise(values)
        return self.lookup(levels)[indices]

    def declare(self, levels: Sequence[Any]) -> None:
        self.declared = list(dict.fromkeys([*self.declared, *map(_plain, levels)]))

    def ordered(self, levels: Sequence[Any]) -> list[Any]:
        """Declared levels in their order, then the others sorted."""
        present = set(levels)
        declared = [level for level in self.declared if level in present]
        others = present - set(declared)
        return declared + sorted(others, key=lambda level: (isinstance(level, str), level))


class Labels(Levels):
    """The two classes of a response."""

    def _admit(self, level: Any, code: float) -> None:
        if code == 2:
            raise ValueError(
                f"Only binary classification is supported. y has the classes {list(self.codes)}."
            )

    def _code(self, level: Any) -> float:
        if isinstance(level, float) and np.isfinite(level) and not level.is_integer():
            raise ValueError(f"Unknown label type: y is continuous (it holds {level}); use GPLMRegressor")
        code = super()._code(level)
        self._admit(level, code)
        return code

    def encode(self, values: NDArray[Any]) -> FloatArray:
        if len(self.codes) == 2:  # two comparisons are much faster than a sort
            first, second = (values == level for level in self.codes)
            if (first | second).all():
                return np.asarray(second, dtype=np.float64)
        return super().encode(values)


class ScoredLabels(Labels):
    """The two classes of a fit, and any others of their kind that the rows to score hold."""

    def _admit(self, level: Any, code: float) -> None:
        classes = list(self.codes)[:2]
        if code >= 2 and isinstance(level, str) != isinstance(classes[0], str):
            raise ValueError(
                f"y mixes strings and numbers: it holds {level!r}, and the classes are {classes}"
            )


def factorise(values: NDArray[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct values, and the index of each value among them."""
    if values.dtype.kind == "O":
        seen: dict[Any, int] = {}
        indices = np.fromiter((seen.setdefault(value, len(seen)) for value in values), np.intp, len(values))
        return list(seen), indices
    levels = np.unique(values)
    return levels.tolist(), np.searchsorted(levels, values)


def factorise_series(series: Any) -> tuple[list[Any], NDArray[Any], list[Any]]:
    """The same for a narwhals series, with −1 where a value is missing, and its declared levels."""
    import narwhals.stable.v2 as nw

    native = series.to_native()
    if nw.dependencies.is_pandas_series(native):
        indices, levels = native.factorize()
        return levels.tolist(), indices, native.cat.categories.tolist() if native.dtype == "category" else []
    declared = list(series.dtype.categories) if series.dtype == nw.Enum else []
    if series.dtype in (nw.Enum, nw.Categorical):
        series = series.cast(nw.String)
    levels = series.drop_nulls().unique(maintain_order=True).to_list()
    indices = series.replace_strict(levels, list(range(len(levels))), default=-1, return_dtype=nw.Int32)
    return levels, indices.fill_null(-1).to_numpy(), declared
