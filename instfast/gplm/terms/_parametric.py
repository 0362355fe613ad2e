"""The terms of θ: columns, factors and their products, and the coefficients that each of them gets."""

import itertools
import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from ._finder import Finder
from ._layout import subsets
from ._margins import Indicators, Number, Product
from ._public import Interaction

_MOST_FACTORS = 8

Cell = frozenset[tuple[int, Any]]  # a level for each of some factors


class Parametric(NamedTuple):
    label: str
    columns: tuple[int, ...]
    factors: tuple[int, ...]  # those of them that have levels, in increasing order

    @classmethod
    def of(cls, written: Any, finder: Finder) -> "Parametric":
        columns = tuple(map(finder.find, written.columns if isinstance(written, Interaction) else [written]))
        label = ":".join(map(finder.name, columns))
        if len(set(columns)) < len(columns):
            raise ValueError(f'{label} names a column twice; for a square, use a formula with "I(x^2)"')
        if len(columns) > _MOST_FACTORS:
            raise ValueError(f"an Interaction takes at most {_MOST_FACTORS} columns, got {label}")
        return cls(label, columns, tuple(sorted(filter(finder.is_factor, columns))))

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(sorted(column for column in self.columns if column not in self.factors))

    @property
    def is_plain(self) -> bool:
        """One number, which is a dense column."""
        return len(self.columns) == 1 and not self.factors

    def product(self, numbers: Collection[int]) -> Product:
        """Of the factors, and of some of the numbers."""
        return (*map(Indicators, self.factors), *(Number(column, centred=True) for column in sorted(numbers)))

    @property
    def products(self) -> list[Product]:
        return [] if self.is_plain else list(filter(None, map(self.product, subsets(self.numbers))))


def cells(
    term: Parametric,
    others: list[Parametric],
    levels: dict[int, list[Any]],
    baselines: dict[int, Any],
    chosen: Collection[int],
) -> Iterator[Cell]:
    """Those that get a coefficient, with the first factor varying fastest.

    A factor leaves out its baseline if the rest of the term lies within one of the `others`, among which an
    intercept is the term of no columns. If it stays, and the user has `chosen` it, it comes last, so that it
    is the one to go if the term depends on others.
    """
    if not term.factors:
        yield frozenset()
        return
    spanned = [set(other.factors) for other in others if other.numbers == term.numbers]
    factors = [column for column in reversed(term.columns) if column in term.factors]
    contrasted = [f for f in factors if any(set(factors) - {f} <= span for span in spanned)]
    choices = [
        [(f, level) for level in levels[f] if f not in contrasted or level != baselines[f]] for f in factors
    ]
    last = {(f, baselines[f]) for f in factors if f in chosen and len(term.columns) > 1}
    choices = [sorted(own, key=last.__contains__) for own in choices]
    left_out = frozenset((f, baselines[f]) for f in factors) if spanned else None
    yield from (cell for cell in map(frozenset, itertools.product(*choices)) if cell != left_out)


def centred_terms(
    origins: dict[int, float], centred: Collection[int]
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Π (x − origin) over the `centred` numbers, times the others, as multiples of plain products."""
    for dropped in subsets(list(centred)):
        yield tuple(c for c in origins if c not in dropped), math.prod(-origins[c] for c in dropped)
