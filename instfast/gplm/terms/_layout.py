"""Where each raw column lies: 1 | linear columns | kernel features | the sparse products of margins."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..._core import require_size
from ._margins import Indicators, KernelFeatures, Number, Product

MAX_COLUMNS = 4096

Item = TypeVar("Item")


def require_design_fits(size: int) -> None:
    require_size(
        size, MAX_COLUMNS, "The Gramian of a design", size**2, "Use fewer columns, levels or centers."
    )


def subsets(items: Sequence[Item]) -> Iterator[tuple[Item, ...]]:
    return (chosen for count in range(len(items) + 1) for chosen in combinations(items, count))


class Layout:
    """`n_levels` and `origins` are by column: for every factor, and for every centred number in a product.

    A product with a centred number comes with the product that lacks it, so the columns about one origin are
    combinations of those about any other.
    """

    def __init__(
        self,
        n_linear: int,
        products: Sequence[Product],
        n_levels: Mapping[int, int],
        origins: Mapping[int, float],
    ) -> None:
        self.linear, self.products, self.origins = slice(1, 1 + n_linear), products, dict(origins)
        # A factor without a level yet has only missing values, which its one column then reports.
        self.n_levels = {column: max(count, 1) for column, count in n_levels.items()}
        self.spans: dict[Product, slice] = {(): slice(0, 1)}
        self.size = self.n_dense = self.linear.stop
        for product in products:
            self.spans[product] = slice(self.size, self.size + math.prod(self.shape(product)))
            self.size = self.spans[product].stop
            self.n_dense = self.size if isinstance(product[0], KernelFeatures) else self.n_dense

    def shape(self, product: Product) -> tuple[int, ...]:
        return tuple(
            self.n_levels[margin.column] if isinstance(margin, Indicators) else getattr(margin, "size", 1)
            for margin in product
        )

    def with_levels(self, n_levels: Mapping[int, int]) -> "Layout":
        return Layout(self.linear.stop - 1, self.products, {**self.n_levels, **n_levels}, self.origins)

    def joined(self, later: "Layout") -> "Layout":
        """With room for the levels of both."""
        grown = {column: count for column, count in later.n_levels.items() if count > self.n_levels[column]}
        return self.with_levels(grown) if grown else self

    def is_like(self, other: "Layout") -> bool:
        return self.n_levels == other.n_levels and self.origins == other.origins

    def carrier(self, target: "Layout", codes: Mapping[int, NDArray[Any]] | None = None) -> Any:
        """The sparse T for which (x, y) T is the same row in the target's columns.

        `codes` gives the target's code for each level of some factors. By default a level keeps its own.
        """
        first, dense = np.arange(self.linear.stop), np.ones(self.linear.stop + 1)
        rows, columns, values = [np.r_[first, self.size]], [np.r_[first, target.size]], [dense]
        for product in self.products:
            axes = [np.arange(size) for size in self.shape(product)]
            for axis, margin in enumerate(product):
                if isinstance(margin, Indicators) and codes and margin.column in codes:
                    axes[axis] = np.resize(codes[margin.column], len(axes[axis])).astype(np.intp)
            places = np.ravel_multi_index(np.ix_(*axes), target.shape(product)).ravel()
            for left_out in subsets([m for m in product if isinstance(m, Number) and m.centred]):
                source = self.spans[tuple(margin for margin in product if margin not in left_out)]
                gap = math.prod(self.origins[m.column] - target.origins[m.column] for m in left_out)
                rows.append(np.arange(source.start, source.stop))
                columns.append(target.spans[product].start + places)
                values.append(np.full(len(places), float(gap)))
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
        return csr_array(entries, shape=(self.size + 1, target.size + 1))
