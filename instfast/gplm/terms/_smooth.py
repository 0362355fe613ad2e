"""The seam for smooth terms. A new kind is one subclass of `Smooth`, listed in `_structure.KINDS`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..._core import FloatArray
from ._finder import Finder
from ._layout import Layout
from ._margins import Margin, Product, columns_of


class Seen(NamedTuple):
    """What the first pass has shown."""

    layout: Layout
    counts: FloatArray  # the sum of each sparse column over the rows of positive weight
    levels: Mapping[
        int, Mapping[Any, int]
    ]  # of each factor, those that have such a row: in order, with codes
    precise: bool  # whether no Gramian went into the moments

    def sums(self, product: Product) -> FloatArray:
        """With an axis for each margin."""
        span, first = self.layout.spans[product], self.layout.n_dense
        return self.counts[span.start - first : span.stop - first].reshape(self.layout.shape(product))


class Part(NamedTuple):
    """One curve or surface, as combinations of the raw columns in `span`.

    Every penalty is diagonal: λⱼ Σᵢ diagonals[j, i] γᵢ², for the coefficients γ of the `curved` columns.
    """

    label: str
    span: slice
    free: FloatArray  # orthonormal, which is what the REML score is defined for
    curved: FloatArray
    diagonals: FloatArray
    given: tuple[float | None, ...]  # each λ, unless it is to be estimated


@dataclass(frozen=True)
class Smooth(ABC):
    """A term whose columns have been found. The survey completes its margins."""

    label: str
    margins: Product  # those that its function is of
    penalties: tuple[float | None, ...]

    written_as: ClassVar[tuple[type, ...]]

    @classmethod
    @abstractmethod
    def of(cls, written: Any, finder: Finder) -> Self: ...

    @abstractmethod
    def parts(self, seen: Seen, *, select: bool) -> list[Part]:
        """`select` penalises what would be free."""

    @property
    def products(self) -> list[Product]:
        """The raw columns that it needs."""
        return [self.margins]

    @property
    def inputs(self) -> list[Margin]:
        return [margin for product in self.products for margin in product]

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(column for margin in self.margins for column in columns_of(margin))

    @property
    def follows_its_columns(self) -> bool:
        """Whether it should leave no pattern in the residuals along any one of them."""
        return True

    @property
    def is_watched(self) -> bool:
        """Whether the safeguards and the warning about a weak Gramian cover its free columns."""
        return True

    def typical(self, curvatures: FloatArray) -> float:
        """Of its penalised columns, as a centre for the search of λ."""
        return float(np.mean(curvatures))

    @property
    def constraint(self) -> float | None:
        """A bound on the norm of γ, which then stands in for its penalty."""
        return None
