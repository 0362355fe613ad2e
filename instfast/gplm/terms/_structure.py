"""A model's terms, resolved against the columns of its data."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..._core import cached_property
from ..._data import Columns
from ._absorbed import Absorbed
from ._finder import Finder, column_name, find_column
from ._kernels import KernelTerm
from ._layout import Layout
from ._margins import Indicators, KernelFeatures, Margin, Number, Product, columns_of
from ._parametric import Parametric
from ._public import Factor, Interaction, Spline, as_list
from ._random import RandomTerm
from ._smooth import Smooth
from ._splines import SplineTerm

KINDS: dict[str, type[Smooth]] = {"kernel": KernelTerm, "spline": SplineTerm, "random": RandomTerm}

_FEW_RANDOM_COLUMNS, _MOST_RANDOM_COLUMNS = 32, 256


@dataclass(frozen=True, eq=False)
class Structure:
    columns: Columns
    parametric: tuple[Parametric, ...]  # in the order of their coefficients
    smooths: tuple[Smooth, ...]
    baselines: dict[int, Any]  # of every factor that has raw columns; None is the default
    offset: int | None
    formula: str | None = None  # which defines the derived columns
    absorbed: tuple[Absorbed, ...] = ()

    @cached_property
    def linear(self) -> list[int]:
        return [term.columns[0] for term in self.parametric if term.is_plain]

    @cached_property
    def products(self) -> list[Product]:
        """In the order of the raw columns. A factor's own indicators show which of its levels have rows."""
        found = [product for term in self.smooths for product in term.products]
        found += [(Indicators(column),) for column in self.baselines]
        found += [product for term in self.parametric for product in term.products]
        return sorted(dict.fromkeys(found), key=lambda product: not isinstance(product[0], KernelFeatures))

    @cached_property
    def margins(self) -> list[Margin]:
        return list(dict.fromkeys(margin for product in self.products for margin in product))

    @cached_property
    def centred(self) -> list[int]:
        return [margin.column for margin in self.margins if isinstance(margin, Number) and margin.centred]

    @cached_property
    def smoothed(self) -> list[int]:
        """The columns along which the residuals should show no pattern."""
        return sorted({c for term in self.smooths if term.follows_its_columns for c in term.columns})

    @cached_property
    def used(self) -> list[int]:
        others = [column for margin in self.margins for column in columns_of(margin)]
        others += [c for term in self.absorbed for c in (term.column, term.slope) if c is not None]
        return sorted({*self.linear, *others, *([] if self.offset is None else [self.offset])})

    @cached_property
    def factors(self) -> list[int]:
        """Every column that is read as levels."""
        return list(dict.fromkeys([*self.baselines, *(term.column for term in self.absorbed)]))

    @cached_property
    def identifiers(self) -> list[int]:
        """Those whose levels have no order and no baseline, and so may be millions."""
        named = {column for term in self.parametric for column in term.factors}
        smooths = (term for term in self.smooths if not isinstance(term, RandomTerm))
        named |= {
            margin.column for term in smooths for margin in term.inputs if isinstance(margin, Indicators)
        }
        return [column for column in self.factors if column not in named]

    @cached_property
    def only_random(self) -> list[int]:
        """Those for which a new level can be predicted."""
        fixed = {term.column for term in self.absorbed if not term.is_random}
        return [column for column in self.identifiers if column not in fixed]

    @cached_property
    def all_smooths(self) -> tuple[Smooth, ...]:
        """With the random effects that have been absorbed last."""
        return (*self.smooths, *(RandomTerm.like(term) for term in self.absorbed if term.is_random))

    def absorbing(self, n_levels: Mapping[int, int]) -> "Structure":
        """A random effect that is too large for columns of its own is absorbed, with all but the least."""
        sizes = {term: n_levels[term.columns[0]] for term in self.smooths if isinstance(term, RandomTerm)}
        if max(sizes.values(), default=0) <= _MOST_RANDOM_COLUMNS:
            return self
        large = [term for term, size in sizes.items() if size > _FEW_RANDOM_COLUMNS]
        gone = {term.columns[0] for term in large} & set(self.identifiers)
        return replace(
            self,
            smooths=tuple(term for term in self.smooths if term not in large),
            baselines={column: own for column, own in self.baselines.items() if column not in gone},
            absorbed=(*self.absorbed, *(term.as_absorbed() for term in large)),
        )

    def name(self, column: int) -> str:
        return column_name(self.columns, column)

    def layout(self, n_levels: Mapping[int, int], origins: Mapping[int, float]) -> Layout:
        return Layout(len(self.linear), self.products, n_levels, origins)

    def with_columns(self, columns: Columns) -> "Structure":
        return self if columns == self.columns else replace(self, columns=columns)

    def with_margins(self, complete: Mapping[Any, Margin]) -> "Structure":
        """A margin keeps the label of its own term."""

        def own(margin: Any) -> Any:
            return replace(complete[margin], label=margin.label) if margin in complete else margin

        smooths = (replace(term, margins=tuple(map(own, term.margins))) for term in self.smooths)
        return replace(self, smooths=tuple(smooths)) if complete else self


def resolve_smooth(written: Any, finder: Finder) -> Smooth:
    """A bare column is a spline."""
    if isinstance(written, Factor | Interaction):
        what = written.column if isinstance(written, Factor) else written.columns
        kind = "a Factor" if isinstance(written, Factor) else "an Interaction"
        raise ValueError(f"{kind} belongs in linear, not in smooth: {what!r}")
    for known in KINDS.values():
        if isinstance(written, known.written_as):
            return known.of(written, finder)
    return SplineTerm.of(Spline(written), finder)


def is_smooth(written: Any) -> bool:
    return any(isinstance(written, kind.written_as) for kind in KINDS.values())


def _mentions(written: Any) -> Iterator[Any]:
    """The names, places and Factors in a term."""
    if isinstance(written, Interaction) or is_smooth(written):
        yield from as_list(written.columns) if hasattr(written, "columns") else [written.column]
        yield from (key for name in ("by", "slope") if (key := getattr(written, name, None)) is not None)
    else:
        yield written


class Terms(NamedTuple):
    """An estimator's parameters of these names."""

    smooth: Any
    linear: Any
    offset: Hashable | None
    absorb: Any = None

    def _mentions(self) -> list[Any]:
        written = (
            term
            for terms in (self.smooth, self.linear, self.absorb)
            if terms is not None
            for term in as_list(terms)
        )
        return [key for term in written for key in _mentions(term)]

    def keys(self) -> list[Any]:
        """The names and places of the columns that the terms mention."""
        return [self.offset, *(key.column if isinstance(key, Factor) else key for key in self._mentions())]

    def factors(self, columns: Columns) -> set[int]:
        """The columns that are named in a Factor."""
        return {find_column(columns, key) for key in self._mentions() if isinstance(key, Factor)}

    def _smooths(self, finder: Finder) -> list[Smooth]:
        smooths: dict[str, Smooth] = {}
        for written in as_list(() if self.smooth is None else self.smooth):
            if (term := resolve_smooth(written, finder)).label in smooths:
                raise ValueError(f"the smooth term {term.label} is given twice")
            smooths[term.label] = term
        return sorted(smooths.values(), key=lambda term: not isinstance(term, KernelTerm))

    def _parametric(self, finder: Finder, rest: Structure) -> list[Parametric]:
        if self.linear is None:  # the curves by a factor leave its levels' means to it
            taken = set(rest.used) - (
                rest.baselines.keys() - {*rest.identifiers, *(term.column for term in rest.absorbed)}
            )
            unused = (column for column in range(finder.columns.n_real) if column not in taken)
            return [Parametric(finder.name(c), (c,), (c,) * finder.is_factor(c)) for c in unused]
        if any(map(is_smooth, written := as_list(self.linear))):
            raise ValueError(
                "a Spline or Kernel belongs in smooth, not in linear; so do TensorSpline and Random"
            )
        terms = [Parametric.of(term, finder) for term in written]
        if len({frozenset(term.columns) for term in terms}) < len(terms):
            raise ValueError(f"linear names a column twice: {self.linear!r}")
        return terms

    def resolve(
        self, columns: Columns, holds_levels: Callable[[int], bool], describe: Callable[[int], str]
    ) -> Structure:
        finder = Finder(
            columns, holds_levels, describe, [k for k in self._mentions() if isinstance(k, Factor)]
        )
        smooths = tuple(self._smooths(finder))
        offset = None if self.offset is None else finder.numeric(self.offset, "an offset")
        fixed = [finder.find(key) for key in as_list(() if self.absorb is None else self.absorb)]
        if len(set(fixed)) < len(fixed):
            raise ValueError(f"absorb names a column twice: {self.absorb!r}")
        absorbed = tuple(Absorbed(finder.name(column), column) for column in fixed)
        inputs = [margin for term in smooths for margin in term.inputs]
        grouping = [margin.column for margin in inputs if isinstance(margin, Indicators)]
        parametric = self._parametric(
            finder, Structure(columns, (), smooths, dict.fromkeys(grouping), offset, absorbed=absorbed)
        )
        numbers = [c for margin in inputs if not isinstance(margin, Indicators) for c in columns_of(margin)]
        if both := {*grouping, *fixed} & {
            *numbers,
            *(c for term in parametric for c in term.numbers),
            offset,
        }:
            raise finder.both_ways(min(both))
        factors = [*(column for term in parametric for column in term.factors), *grouping]
        baselines = {column: finder.baselines.get(column) for column in factors}
        return Structure(columns, tuple(parametric), smooths, baselines, offset, absorbed=absorbed)
