"""Margins: the few bases that the kernels can build. Every term is made of their row-wise products."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._core import FloatArray


@dataclass(frozen=True)
class Indicators:
    """One column for each level."""

    column: int


@dataclass(frozen=True)
class Number:
    """The column itself, or its distance from the origin that the layout gives it."""

    column: int
    centred: bool = False


@dataclass(frozen=True)
class BSplines:
    """Cubic ones. If they are cyclic, three more are built than count, and those repeat the first three."""

    column: int
    n_basis: int
    bounds: tuple[float, float] | None  # None until the data have been surveyed
    knots: tuple[float, ...] | str = "even"  # the survey turns "quantile" into their places
    cyclic: bool = False
    label: str = field(default="", compare=False)  # of the term, for messages

    @property
    def size(self) -> int:
        return self.n_basis + 3 * self.cyclic

    def with_knots(self, knots: FloatArray) -> "BSplines":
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
        if self.cyclic and len(knots) < 5:
            raise ValueError(
                f'{self.label} has too few values for cyclic knots at quantiles; use knots="even"'
            )
        places = tuple(knots.tolist())
        n_basis = len(knots) + (-1 if self.cyclic else 2)
        return replace(self, n_basis=n_basis, bounds=(places[0], places[-1]), knots=places)


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """One for each centre. They are dense, so they enter no product."""

    columns: tuple[int, ...]
    kind: int  # 0 for RBF, and ν + 1/2 for Matérn
    length_scale: FloatArray | None  # this and the centres are filled in by the survey
    centres: FloatArray | int | None
    label: str = ""

    @property
    def size(self) -> int:
        return len(np.asarray(self.centres))

    def __eq__(self, other: Any) -> bool:
        return self is other or (
            isinstance(other, KernelFeatures)
            and all(map(np.array_equal, vars(self).values(), vars(other).values()))
        )

    def __hash__(self) -> int:
        return hash(self.columns)


Margin = Indicators | Number | BSplines | KernelFeatures
Product = tuple[Margin, ...]  # the columns of the last vary fastest


def columns_of(margin: Margin) -> tuple[int, ...]:
    return margin.columns if isinstance(margin, KernelFeatures) else (margin.column,)
