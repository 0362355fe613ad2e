"""The coefficients (intercept, θ): their names, their raw columns, and better conditioned ones for them."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._core import FloatArray, cached_property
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
        self._spans = [(_CONSTANT, slice(0, 1))]
        terms = structure.parametric
        chosen = [column for column, given in structure.baselines.items() if given is not None]
        for index, term in enumerate(terms):
            others = [_CONSTANT] * has_intercept
            if term.factors:
                others += [*terms[:index], *(t for t in terms[index:] if len(t.columns) < len(term.columns))]
            first = len(self._entries)
            self._entries += [(term, cell) for cell in cells(term, others, self._levels, baselines, chosen)]
            self._spans.append((term, slice(first, len(self._entries))))
        self._cell_places = np.array([self._cell_place(cell) for _, cell in self._entries], dtype=np.intp)
        self.names = [self._name(*entry) for entry in self._entries[1:]]
        self.terms = [term.label for term, _ in self._entries[1:]]

    def _name(self, term: Parametric, cell: Cell) -> str:
        levels = {column: f"[{level_name(level)}]" for column, level in cell}
        return ":".join(self._structure.name(column) + levels.get(column, "") for column in term.columns)

    def _origins(self, term: Parametric) -> dict[int, float]:
        if term.is_plain:
            return {term.columns[0]: self._linear[term.columns[0]][1]}
        return {column: self._seen.layout.origins[column] for column in term.numbers}

    def _cell_place(self, cell: Cell) -> int:
        """Among the raw columns of any product of its factors with numbers."""
        place = 0
        for column, level in sorted(cell, key=lambda pair: pair[0]):
            place = place * self._seen.layout.n_levels[column] + self._seen.levels[column][level]
        return place

    def _start(self, term: Parametric, numbers: Collection[int]) -> int:
        if term.is_plain and numbers:
            return self._linear[term.columns[0]][0]
        return int(self._seen.layout.spans[term.product(numbers)].start)

    def _raw(self, centred: Mapping[int, tuple[int, ...]]) -> FloatArray:
        """`centred` gives some coefficients such numbers. Any other is its raw column plus its origin."""
        result = np.zeros((self._seen.layout.size, len(self._entries)))
        for term, span in self._spans:
            origins, alike = self._origins(term), defaultdict(list)
            for index in range(span.start, span.stop):
                alike[centred.get(index, ())].append(index)
            for own, indices in alike.items():
                for dropped in subsets([column for column in origins if column not in own]):
                    start = self._start(term, [column for column in origins if column not in dropped])
                    result[start + self._cell_places[indices], indices] = math.prod(
                        map(origins.__getitem__, dropped)
                    )
        return result

    @cached_property
    def actual(self) -> FloatArray:
        return self._raw({})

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
        if not any(term.numbers for term, _ in self._spans):
            return Conditioned(self.actual, np.eye(len(self._entries)))
        known: dict[_Key, FloatArray | None] = {
            (term.numbers, cell): np.array([[index, 1.0]])
            for index, (term, cell) in enumerate(self._entries)
            if index not in aliased and (index or self.has_intercept)
        }
        to_reported, chosen = np.eye(len(self._entries)), {}
        for index, (term, cell) in enumerate(self._entries):
            if len(term.columns) == len(term.factors):
                continue
            origins = self._origins(term)
            for centred in reversed(list(subsets(term.numbers))):
                lower = [
                    (self._express((n, cell), known), c) for n, c in list(centred_terms(origins, centred))[1:]
                ]
                if len(parts := [(part, c) for part, c in lower if part is not None]) == len(lower):
                    break
            for part, multiple in parts:
                np.add.at(to_reported[:, index], part[:, 0].astype(np.intp), multiple * part[:, 1])
            chosen[index] = centred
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
