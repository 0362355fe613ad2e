"""The coefficients (intercept, θ): their names, their raw columns, and better conditioned ones for them."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray
from ._finder import level_name
from ._layout import subsets
from ._parametric import Cell, Parametric, cells, centred_terms
from ._smooth import Seen
from ._structure import Structure

INTERCEPT = "intercept"
_CONSTANT = Parametric(INTERCEPT, (), ())

_Key = tuple[tuple[int, ...], Cell]  # the product of some numbers, within a cell


class Conditioned(NamedTuple):
    columns: FloatArray  # with the numbers centred wherever that does not change the model
    to_reported: FloatArray  # from their coefficients; its determinant is one


class Coefficients:
    """The first is the intercept, whether or not it is fitted."""

    def __init__(
        self,
        structure: Structure,
        seen: Seen,
        shift: FloatArray,
        baselines: dict[int, Any],
        has_intercept: bool,
    ) -> None:
        self._structure, self._seen, self._baselines = structure, seen, baselines
        self._linear = {column: (1 + index, shift[index]) for index, column in enumerate(structure.linear)}
        self._levels = {column: list(codes) for column, codes in seen.levels.items()}
        self.has_intercept = has_intercept
        self._entries: list[tuple[Parametric, Cell]] = [(_CONSTANT, frozenset())]
        terms, chosen = (
            structure.parametric,
            [c for c, given in structure.baselines.items() if given is not None],
        )
        for index, term in enumerate(terms):
            others = [_CONSTANT] * has_intercept
            if term.factors:
                others += [*terms[:index], *(t for t in terms[index:] if len(t.columns) < len(term.columns))]
            self._entries += [(term, cell) for cell in cells(term, others, self._levels, baselines, chosen)]
        self.names = [self._name(*entry) for entry in self._entries[1:]]
        self.terms = [term.label for term, _ in self._entries[1:]]

    def _name(self, term: Parametric, cell: Cell) -> str:
        levels = {column: f"[{level_name(level)}]" for column, level in cell}
        return ":".join(self._structure.name(column) + levels.get(column, "") for column in term.columns)

    def _origins(self, term: Parametric) -> dict[int, float]:
        if term.is_plain:
            return {term.columns[0]: self._linear[term.columns[0]][1]}
        return {column: self._seen.layout.origins[column] for column in term.numbers}

    def _place(self, term: Parametric, cell: Cell, numbers: Collection[int]) -> int:
        if term.is_plain and numbers:
            return self._linear[term.columns[0]][0]
        layout, place = self._seen.layout, 0
        for column, level in sorted(cell, key=lambda pair: pair[0]):
            place = place * layout.n_levels[column] + self._seen.levels[column][level]
        return int(layout.spans[term.product(numbers)].start + place)

    def _raw(self, centred: list[tuple[int, ...]]) -> FloatArray:
        """A number that is not centred is its raw column plus its origin."""
        result = np.zeros((self._seen.layout.size, len(self._entries)))
        for index, ((term, cell), own) in enumerate(zip(self._entries, centred, strict=True)):
            origins = self._origins(term)
            for dropped in subsets([column for column in origins if column not in own]):
                place = self._place(term, cell, [column for column in origins if column not in dropped])
                result[place, index] = math.prod(origins[column] for column in dropped)
        return result

    def actual(self) -> FloatArray:
        return self._raw([()] * len(self._entries))

    def _express(self, key: _Key, known: dict[_Key, FloatArray | None]) -> FloatArray | None:
        """As rows (a coefficient, its multiple), or None. A baseline is the whole less the other levels."""
        if key not in known:
            (numbers, cell), known[key] = key, None
            for column, level in sorted(cell, key=lambda pair: pair[0]):
                if level == self._baselines[column] and known[key] is None:
                    rest = cell - {(column, level)}
                    others = [rest | {(column, other)} for other in self._levels[column] if other != level]
                    found = [self._express((numbers, part), known) for part in (rest, *others)]
                    if len(parts := [part for part in found if part is not None]) == len(found):
                        known[key] = np.vstack([parts[0], *(part * [1, -1] for part in parts[1:])])
        return known[key]

    def conditioned(self, aliased: Collection[int] = ()) -> Conditioned:
        """A number may be centred if the model, less the `aliased` columns, has all that this subtracts."""
        known: dict[_Key, FloatArray | None] = {
            (term.numbers, cell): np.array([[index, 1.0]])
            for index, (term, cell) in enumerate(self._entries)
            if index not in aliased and (index or self.has_intercept)
        }
        to_reported, chosen = np.eye(len(self._entries)), []
        for index, (term, cell) in enumerate(self._entries):
            origins = self._origins(term)
            for centred in reversed(list(subsets(term.numbers))):
                lower = [
                    (self._express((n, cell), known), c) for n, c in list(centred_terms(origins, centred))[1:]
                ]
                if len(parts := [(part, c) for part, c in lower if part is not None]) == len(lower):
                    break
            for part, multiple in parts:
                np.add.at(to_reported[:, index], part[:, 0].astype(np.intp), multiple * part[:, 1])
            chosen.append(centred)
        return Conditioned(self._raw(chosen), to_reported)


def empty_cells(structure: Structure, seen: Seen) -> dict[str, FloatArray]:
    """For each interaction, the raw columns of combinations of known levels that no row has."""
    found = {}
    for term in structure.parametric:
        if len(term.factors) > 1:
            sums = seen.sums(product := term.product(()))
            empty = np.zeros(sums.shape, dtype=bool)
            grid = np.ix_(*(list(seen.levels[column].values()) for column in term.factors))
            empty[grid] = sums[grid] == 0
            if empty.any():
                found[term.label] = seen.layout.spans[product].start + np.flatnonzero(empty)
    return found
