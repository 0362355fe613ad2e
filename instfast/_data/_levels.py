"""Categorical values as codes, given out in the order in which the levels first appear."""

import datetime
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from .._core import FloatArray
from ._columns import Column, is_missing, taken
from ._source import passes_differ
from ._suspects import disguise, nearest_spelling
from ._tables import Table

MAX_LEVELS = 4096
UNSEEN = -1  # the code of a level that closed levels were asked to skip
_PIECE_ROWS = 1 << 18


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _form(level: Any) -> type:
    return (
        str
        if isinstance(level, str)
        else datetime.datetime
        if isinstance(level, datetime.datetime)
        else object
    )


def _meaning(level: Any) -> Any:
    """What a reader that guesses types would have made of a level. 2 in one chunk is "2" in the next."""
    if isinstance(level, str):
        for parse in (int, float, datetime.datetime.fromisoformat):
            with suppress(ValueError):
                return _meaning(parse(level))
        return {"true": True, "false": False}.get(level.lower(), level)
    if isinstance(level, float) and abs(level) < 2**23 and float(np.float32(level)) == level:
        return float(str(np.float32(level)))  # as it prints
    is_day = isinstance(level, datetime.datetime) and level.timetz() == datetime.time()
    return level.date() if is_day else level


class Levels:
    """The levels of one column. Unless `closed`, a new level gets the next code."""

    limit: ClassVar[float] = MAX_LEVELS

    def __init__(
        self,
        label: str,
        codes: Mapping[Any, int] | None = None,
        declared: Sequence[Any] = (),
        *,
        closed: bool = False,
        unseen: str | None = None,  # the option of that name, where closed levels are those of a fit
    ) -> None:
        self.label, self.closed, self.unseen = label, closed, unseen
        self.codes: dict[Any, int] = dict(codes or {})
        self.declared = list(declared)
        self._forms: set[type] | None = None
        self._by_meaning: dict[Any, list[Any]] | None = None  # made once the forms are mixed
        self._spellings: dict[Any, str] = {}  # the text that each level of another form has been taken for

    def save(self) -> dict[str, Any]:
        return {"label": self.label, "codes": self.codes, "declared": self.declared}

    def copy(self) -> Self:
        """One that is open."""
        return type(self)(**self.save())

    def absorb(self, later: "Levels") -> Self:
        """Add the levels of another, in place."""
        self.lookup(list(later.codes))
        self.declare(later.declared)
        return self

    def find(self, level: Any) -> Any:
        """The known level that this is, perhaps in another type, or None."""
        if level in self.codes:
            return level
        if self._forms is None:
            self._forms = set(map(_form, self.codes))
        if self._forms <= {form := _form(level)}:
            return None
        if self._by_meaning is None:
            self._by_meaning = {}
            self._index(self.codes)
        twins = [known for known in self._by_meaning.get(_meaning(level), ()) if _form(known) is not form]
        if len(twins) > 1:
            raise self._ambiguous(level, *twins[:2])
        is_spelling = twins and form is str and not self.closed
        if is_spelling and (earlier := self._spellings.setdefault(twins[0], level)) != level:
            raise self._ambiguous(twins[0], earlier, level)
        return twins[0] if twins else None

    def _ambiguous(self, level: Any, first: Any, second: Any) -> ValueError:
        return ValueError(
            f"{self.label} has the level {level!r}, which could be {first!r} or {second!r}; "
            "read the column as text throughout"
        )

    def _index(self, levels: Iterable[Any]) -> None:
        if self._by_meaning is not None:
            for level in levels:
                self._by_meaning.setdefault(_meaning(level), []).append(level)

    def _refuse_unseen(self, level: Any) -> float:
        if self.unseen == "nan":
            return UNSEEN
        if self.unseen is None:
            raise passes_differ(f"{self.label} has the level {level!r}, which the first did not have")
        known = ", ".join(map(repr, list(self.codes)[:10])) + ", …" * (len(self.codes) > 10)
        near = nearest_spelling(level, self.codes)
        raise ValueError(
            f"{self.label} has the level {level!r}, which the fit did not see ({known}). "
            + ("" if near is None else f"Is it {near!r}? ")
            + 'After set_params(unseen="nan"), such rows are predicted as NaN.'
        )

    def _code(self, level: Any) -> float:
        if is_missing(level):
            return np.nan  # reported with its row, as in any other column
        if level in (np.inf, -np.inf) and not isinstance(self, Clusters):
            return np.inf  # likewise, but never dropped
        if (known := self.find(level)) is not None:
            return self.codes[known]
        if self.closed:
            return self._refuse_unseen(level)
        if len(self.codes) == self.limit:
            found = disguise(self.codes) if isinstance(level, str) else None
            cause = f". It holds {found[0]}. {found[1]}" if found else "; is it an identifier or continuous?"
            raise ValueError(f"{self.label} has more than {MAX_LEVELS} levels{cause}")
        self.codes[level] = len(self.codes)
        self._forms = {*(self._forms or ()), _form(level)}
        self._index([level])
        return self.codes[level]

    def lookup(self, levels: Sequence[Any]) -> FloatArray:
        """The code of each level, and a last NaN for the index −1 of a missing value."""
        codes = np.array([*map(self.codes.get, levels), None], dtype=np.float64)
        for place in np.flatnonzero(np.isnan(codes[:-1])).tolist():
            codes[place] = self._code(_plain(levels[place]))
        return codes

    def encode(self, levels: Sequence[Any], indices: NDArray[Any]) -> NDArray[Any]:
        """Each row's code, in the smallest type that holds it: floats, if one is missing."""
        codes = self.lookup(levels)
        largest = np.nanmax(codes, initial=1)
        if not np.isfinite(codes[:-1]).all() or indices.min(initial=0) < 0:
            return taken(codes.astype(np.float32 if largest < 2**24 else np.float64), indices)
        return taken(codes[:-1].astype(np.min_scalar_type(-1 - int(largest))), indices)

    def read(self, column: Column, first: int, stop: int) -> NDArray[Any]:
        """The codes of those rows."""
        parts, step = [np.empty(0, np.int8)], _PIECE_ROWS
        while first < stop:
            levels, indices = column.factorise(first, min(first + step, stop))
            parts.append(self.encode(levels, indices))
            first, step = first + step, max(step, 32 * len(levels))  # looking a level up costs many rows
        return parts[1] if len(parts) == 2 else np.concatenate(parts)

    def declare(self, levels: Sequence[Any]) -> None:
        if levels:
            self.declared = list(dict.fromkeys([*self.declared, *map(_plain, levels)]))

    def ordered(self, levels: Sequence[Any]) -> list[Any]:
        """Declared levels in their order, then the others sorted."""
        present = set(levels)
        declared = [level for level in self.declared if level in present]
        others = present - set(declared)
        forms = [object, datetime.datetime, str]
        return declared + sorted(others, key=lambda level: (forms.index(_form(level)), level))


class Clusters(Levels):
    """The labels of groups, which may be millions and have no order."""

    limit = math.inf

    def lookup(self, levels: Sequence[Any]) -> FloatArray:
        types = set(map(type, levels))
        if not self.closed and types in ({str}, {int}, {tuple}):
            if self._forms is None:
                self._forms = set(map(_form, self.codes))
            if self._forms <= {form := _form(levels[0])}:  # so none is missing, or has a twin
                codes, self._forms = self.codes, {form}
                return np.array([*(codes.setdefault(level, len(codes)) for level in levels), np.nan])
        return super().lookup(levels)

    def declare(self, levels: Sequence[Any]) -> None:
        pass


class Coded(Table):
    """A column as the codes of its levels."""

    is_costly = True

    def __init__(self, column: Column, levels: Levels) -> None:
        self._column, self._levels, self.shape = column, levels, column.shape
        self.row_bytes = 4 if isinstance(levels, Clusters) else 1  # or a little more
        if column.shape[:1] != (0,) and not (levels.closed or isinstance(levels, Clusters)):
            levels.declare(column.declared())

    def read(self, first: int, stop: int) -> Any:
        return self._levels.read(self._column, first, stop)


class SameCodes(Table):
    """Groups whose codes are those of a column of X, and are taken from there."""

    def __init__(self, column: int, n_rows: int) -> None:
        self.column, self.shape = column, (n_rows,)
